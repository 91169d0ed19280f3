# What recording DDL costs a command on the source, and what applying a record costs.

use strict;
use warnings;

use Carp            qw(croak);
use List::Util      qw(pairs sum);
use Walferry::Bench qw(row race report);
use Walferry::Bench::Client;
use Walferry::Bench::Report qw(median);
use Walferry::Test::Process;

my $TIMES = 3;
my $PLUS_MS = 20;
my $COMMENTS = 300;

# Each gives the commands to time, and those that undo them.
my @COMMANDS = (
	"$COMMENTS comments" => [ [ map { "COMMENT ON COLUMN wide.c$_ IS 'a column'" } 1 .. $COMMENTS ], map { "COMMENT ON COLUMN wide.c$_ IS NULL" } 1 .. $COMMENTS ],
	'ADD COLUMN on 400 partitions' => [ ['ALTER TABLE parted ADD n int'], 'ALTER TABLE parted DROP n' ],
	'RENAME on 400 partitions' => [ ['ALTER TABLE parted RENAME TO renamed'], 'ALTER TABLE renamed RENAME TO parted' ],
	'GRANT on 400 partitions' => [ ['GRANT SELECT ON parted TO PUBLIC'], 'REVOKE SELECT ON parted FROM PUBLIC' ]);

# The milliseconds of the timed commands, in a new session that has run the others first.
sub time_commands
{
	my ($site, $before, $timed, $after) = @_;
	my $script = join "\n", (map { "$_;" } @$before), '\timing on', (map { "$_;" } @$timed), '\timing off', map { "$_;" } @$after;
	my $result = Walferry::Test::Process->run([ qw(psql -Xq -v ON_ERROR_STOP=1), $site->source_conninfo ], stdin => $script);
	croak $result->{stderr} if $result->{exit};
	return sum($result->{stdout} =~ /^Time: ([\d.]+)/mg);
}

sub started_client
{
	my $client = Walferry::Bench::Client->new('ddl');
	$client->site->create_target(1);
	$client->sync(1);
	return $client;
}

row('ddl-recording' => sub {
	my %sites = (walferry => started_client()->site, 'no recorder' => Walferry::Bench::Client->new('ddl')->site);

	for my $command (pairs @COMMANDS)
	{
		my ($timed, @undo) = @{ $command->value };
		for my $first (0, @$timed == 1 ? 1 : ())
		{
			my @before = $first ? () : (@$timed, @undo);
			my $contestant = sub { my ($site) = @_; return sub { time_commands($site, \@before, $timed, \@undo) }; };
			my %times = race(map { $_ => $contestant->($sites{$_}) } sort keys %sites);

			report($command->key . ($first ? ', first in its session' : q{}), \%times,
				unit => 'ms', limit => int($TIMES * median(@{ $times{'no recorder'} }) + $PLUS_MS * @$timed));
		}
	}
});

sub apply_comments
{
	my ($table) = @_;
	my $client = started_client();
	return sub {
		my ($round) = @_;
		$client->site->source_sql(join q{}, map { "COMMENT ON COLUMN $table.c1 IS '$round $_';" } 1 .. $COMMENTS);
		return $client->measure_sync(1);
	};
}

row('ddl-apply' => sub {
	report("applying $COMMENTS comments, 300 columns", { race(walferry => apply_comments('wide'), '3 columns' => apply_comments('narrow')) }, slower => 1.5);
});
