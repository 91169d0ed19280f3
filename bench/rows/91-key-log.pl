# Key-log refresh: the same number of changed keys in a small and a large table, and what the log
# costs the source's writers.

use strict;
use warnings;

use Carp            qw(croak);
use Walferry::Bench qw(row race report timed timed_command);
use Walferry::Bench::Site;
use PostgreSQL::Test::Utils qw(append_to_file);

my $ORDERS = q{('source', 'public', 'orders')};
my $DIGEST = 'SELECT count(*), sum(hashtextextended(orders::text, 0)) FROM orders';

sub orders_site
{
	my ($rows) = @_;
	my $site = Walferry::Bench::Site->new('orders', conf => "wal_level = replica\n");
	$site->source_sql($site->scaled("INSERT INTO orders SELECT * FROM new_orders(1, /*scale*/$rows)"));
	return $site;
}

sub replicated_site
{
	my ($rows) = @_;
	my $site = orders_site($rows);
	my $port = $site->source->port;

	$site->create_target(1);
	$site->target_sql(1, $site->setup_script . <<"SQL");
CREATE EXTENSION walferry;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION dblink;
CREATE SERVER source FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '$port', dbname 'bench');
CREATE USER MAPPING FOR CURRENT_USER SERVER source OPTIONS (user 'postgres');
SELECT walferry.add_table_to_replica$ORDERS;
SQL
	return $site;
}

# The changed keys are spread evenly over the table.
sub refresher
{
	my ($site, $rows) = @_;
	my $step = $rows / 10_000;
	return sub {
		$site->source_sql("UPDATE orders SET amount = amount + 1 WHERE id % $step = 0");
		$site->settle(1);
		my $seconds = timed(sub { $site->target_sql(1, "SELECT walferry.refresh_increment$ORDERS") });
		croak 'the tables differ' if $site->source_sql($DIGEST) ne $site->target_sql(1, $DIGEST);
		$site->target_sql(1, "SELECT walferry.clean_current_increment_log$ORDERS");
		return $seconds;
	};
}

sub bulk_writer
{
	my ($site) = @_;
	return sub {
		$site->source_sql('VACUUM');
		$site->settle;
		return timed(sub { $site->source_sql('UPDATE orders SET amount = amount + 1') });
	};
}

sub single_row_writer
{
	my ($site) = @_;
	my $script = $site->source->basedir . '/update.sql';

	append_to_file($script, $site->scaled(<<'SQL'));
\set id random(1, /*scale*/100000)
UPDATE orders SET amount = amount + 1 WHERE id = :id;
SQL
	return sub {
		$site->settle;
		return timed_command('pgbench', '-n', '-M', 'prepared', '-f', $script, '--random-seed=1',
			'-t', $site->scaled('/*scale*/10000'), $site->source_conninfo);
	};
}

row('key-log' => sub {
	my ($small, $large) = map { replicated_site($_) } 100_000, 1_000_000;
	my $plain = orders_site(100_000);

	my %refreshes = race(
		walferry => refresher($large, 1_000_000),
		'a tenth of the rows' => refresher($small, 100_000));
	report($large->scaled('key-log refresh, /*scale*/10000 keys of /*scale*/1000000'), \%refreshes, slower => 2);

	my %single = race(walferry => single_row_writer($small), 'no log' => single_row_writer($plain));
	report($small->scaled('key log, /*scale*/10000 single-row commits'), \%single, slower => 1.5);
	my %bulk = race(walferry => bulk_writer($small), 'no log' => bulk_writer($plain));
	report($small->scaled('key log, one update of /*scale*/100000 rows'), \%bulk, slower => 5);
});
