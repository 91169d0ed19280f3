# A seeded random mix of DDL and DML, while the client is killed again and again.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::RandomDdl qw(ddl_setup ddl_transaction);
use Walferry::Test::Schema    qw(is_same_schema warnings_of);

my $pair = Walferry::Test->new;

# Each way gives the command that is killed, and the commands that catch up.
sub commands
{
	my ($s, $way) = @_;
	my @run = ('run', '--decoder', $way);
	my @trail = ('--trail', $s->tempdir . '/trail');

	return ([@run], [ @run, '--until', 'now' ]) if $way ne 'trail';
	return ([ 'capture', @trail ], [ 'capture', @trail, '--until', 'now' ], [ 'apply', @trail, '--until', 'end' ]);
}

sub mix
{
	my ($way, $seed, $rounds) = @_;
	my $s = $pair->scenario("$way $seed");
	my ($follow, @catch_up) = commands($s, $way);
	my $succeeded = 0;

	srand $seed;
	$s->source_sql(ddl_setup());
	$s->walferry_ok($_) for @catch_up;
	for my $round (1 .. $rounds)
	{
		for (1 .. 3)
		{
			my $client = $s->start(@$follow);
			my $script = join "\n", map { ddl_transaction() } 1 .. 15;

			note $script;
			$succeeded += () = $s->source_sql($script) =~ /^t$/mg;
			is($client->kill9, 137, 'the client lasts until it is killed') or diag $client->stderr;
		}
		$s->walferry_ok($_) for @catch_up;
		is_same_schema($s, "$way, seed $seed, round $round: the schemas agree");
		$s->is_equal("$way, seed $seed, round $round: the rows agree");
	}
	cmp_ok($succeeded, '>', 20 * $rounds, 'many of the commands made sense');
	is(warnings_of($s), q{}, 'nothing has been warned of');
	is($s->target_sql('SELECT count(*) FROM walferry_state.conflicts'), 0, 'there was no conflict');
	return $s->finish;
}

for my $seed (1 .. $ENV{WALFERRY_TEST_SEEDS} // 1)
{
	mix('walferry', $seed, 4) if has_plugin();
	mix('pgoutput', 1000 + $seed, has_plugin() ? 2 : 4);
	mix('trail', 2000 + $seed, 2);
}

done_testing();
