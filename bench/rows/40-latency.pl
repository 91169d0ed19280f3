# The delay from a commit on the source to the write on the target, at 50
# transactions a second.  A column that only the target has notes the time.

use strict;
use warnings;

use Carp            qw(croak);
use List::Util      qw(max);
use Walferry::Bench qw(row race peer report scale timed_command);
use Walferry::Bench::Client;
use Walferry::Bench::Report qw(median);
use Walferry::Bench::Subscription;
use Walferry::Test::Process;

my $CONF = 'track_commit_timestamp = on';
my $ADD_ARRIVAL = 'ALTER TABLE pings ADD arrived timestamptz DEFAULT clock_timestamp()';

# Rounds follow each other on one replication, in the first round's database.
sub trickle
{
	my ($site) = @_;
	my $transactions = max(10, int(250 * scale()));

	$site->source_sql('INSERT INTO backlog_end VALUES (1)');
	$site->wait_for_backlog_end(1);

	return sub {
		my ($round) = @_;
		my $rows = "FROM pings WHERE round = $round";

		timed_command('pgbench', '--no-vacuum', '--rate=50', "--transactions=$transactions",
			"--random-seed=$round", "--define=round=$round",
			'--file=bench/workloads/trickle/pgbench.sql', $site->source_conninfo);
		$site->wait_for_target(1, "SELECT count(*) = $transactions $rows");

		my %committed = split /[|\n]/,
		  $site->source_sql("SELECT id, extract(epoch FROM pg_xact_commit_timestamp(xmin)) $rows");
		my %arrived = split /[|\n]/, $site->target_sql(1, "SELECT id, extract(epoch FROM arrived) $rows");
		return 1000 * median(
			map { ($arrived{$_} // croak "row $_ is missing") - $committed{$_} } keys %committed);
	};
}

sub following_walferry
{
	my $client = Walferry::Bench::Client->new('trickle', conf => $CONF);

	$client->site->create_target(1);
	$client->sync(1);
	$client->site->target_sql(1, $ADD_ARRIVAL);
	my $run = Walferry::Test::Process->start([ $client->run_command(1) ]);
	Walferry::Bench::at_end_of_row(sub { $run->stop });
	return trickle($client->site);
}

sub following_subscription
{
	my $site = Walferry::Bench::Subscription->new_site('trickle', conf => $CONF);

	$site->create_loaded_target(1);
	$site->target_sql(1, $ADD_ARRIVAL);
	Walferry::Bench::Subscription->subscribe($site, 1, 'copy_data = false');
	return trickle($site);
}

row(latency => sub {
	my %delays = race(
		walferry => following_walferry(),
		peer('built-in' => \&following_subscription));
	report('delay at 50 transactions a second', \%delays, unit => 'ms', above => 2);
});
