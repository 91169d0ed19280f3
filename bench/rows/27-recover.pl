# run --recover with one row in a thousand different, against copying the database.

use strict;
use warnings;

use Walferry::Bench qw(row race report timed_command);
use Walferry::Bench::Client;

my $SCALE = 5;
my $WRITTEN = q{SELECT n_tup_ins + n_tup_upd + n_tup_del FROM pg_stat_user_tables WHERE relname = 'ledger'};

row(recover => sub {
	my $client = Walferry::Bench::Client->new('copy', scale => $SCALE);
	my $site = $client->site;
	my (@written, $rows);

	# Each round copies, loses its slot, and recovers.
	my %times = race(
		q{walferry's copy} => sub { $site->create_target($_[0]); $client->measure_sync($_[0]) });
	$rows = $site->source_sql('SELECT count(*) FROM ledger');
	$site->source_sql(<<~'SQL');
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
		UPDATE ledger SET amount = amount + 1 WHERE id % 2000 = 0;
		DELETE FROM ledger WHERE id % 4000 = 1;
		INSERT INTO ledger SELECT -id, account, at, amount, md5(note)::uuid FROM ledger WHERE id % 4000 = 2;
		SQL
	$site->forget_source;
	%times = (%times, race(walferry => sub {
		my ($round) = @_;
		my $before = $site->target_sql($round, $WRITTEN);
		my $seconds = $site->measure($round, sub { timed_command($client->run_command($round), qw(--recover --until now)) });
		push @written, 100 * ($site->target_sql($round, $WRITTEN) - $before) / $rows;
		return $seconds;
	}));
	report('recover, 0.1% of 10,000,000 rows', \%times, faster => 1);
	report('rows that it writes', { walferry => \@written }, unit => '%', limit => 1);
});
