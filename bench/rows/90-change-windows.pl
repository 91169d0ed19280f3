# Taking a backlog into a change window, against decoding it plus a plain INSERT ... SELECT.

use strict;
use warnings;

use Carp            qw(croak);
use Walferry::Bench qw(row race report timed);
use Walferry::Bench::Site;

# Each run gets a backlog of its own, so that none has to read past the WAL of another.
sub time_on_backlog
{
	my ($site, $sql) = @_;
	my $rows = $site->scaled('/*scale*/1000000');

	$site->source_sql("INSERT INTO orders SELECT * FROM new_orders(1, $rows)");
	$site->settle;
	my $seconds = timed(sub { $site->source_sql($sql) });
	my $same = $site->source_sql(<<'SQL');
SELECT (SELECT (count(*), sum(hashtext((id, customer, amount, placed, note)::text))) FROM taken)
     = (SELECT (count(*), sum(hashtext(orders::text))) FROM orders)
SQL
	croak 'the rows that were taken in differ from the source' if $same ne 't';
	return $seconds;
}

sub time_window
{
	my ($site) = @_;
	$site->source_sql(<<'SQL');
SELECT walferry.create_change_set('bench');
SELECT walferry.create_change_table('bench', 'orders');
SELECT walferry.create_subscription('bench', 'bench');
SELECT walferry.subscribe('bench', 'orders', 'taken');
SELECT walferry.activate_subscription('bench');
SQL
	my $seconds = time_on_backlog($site, q{SELECT walferry.extend_window('bench')});
	$site->source_sql(<<'SQL');
SELECT walferry.drop_subscription('bench');
SELECT walferry.drop_change_set('bench');
TRUNCATE orders;
SQL
	return $seconds;
}

sub time_decode_and_insert
{
	my ($site) = @_;
	$site->source_sql(q{CREATE TABLE taken (LIKE orders); SELECT walferry.create_slot('bench')});
	my $seconds = time_on_backlog($site, <<'SQL');
SELECT count(*) FROM pg_logical_slot_peek_changes('bench', NULL, NULL);
INSERT INTO taken SELECT * FROM orders;
SQL
	$site->source_sql(q{SELECT walferry.drop_slot('bench'); DROP TABLE taken; TRUNCATE orders});
	return $seconds;
}

row('change-windows' => sub {
	my $site = Walferry::Bench::Site->new('orders',
		source_sql => 'CREATE EXTENSION walferry; ALTER TABLE orders REPLICA IDENTITY FULL;');
	my %times = race(
		walferry => sub { time_window($site) },
		'decode and insert' => sub { time_decode_and_insert($site) });
	report('change window, ' . $site->scaled('/*scale*/1000000') . ' changes', \%times, slower => 2);
});
