# Executes the commands of docs/migrating.md, in order, under a write load.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

my $s = Walferry::Test->new->scenario('migrating');
my %env = (WALFERRY_SOURCE => $s->source_conninfo, WALFERRY_TARGET => $s->target_conninfo);
my @commands = grep { !/^export WALFERRY_(?:SOURCE|TARGET)=/ }
  map { split /\n/ } slurp_file('docs/migrating.md') =~ /^```sh\n(.*?)^```/gms;
my (@background, %verbs);

$s->source_sql('CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now())');
my $script = $s->config('INSERT INTO orders DEFAULT VALUES');
my $application = $s->pgbench('--no-vacuum', '--rate=200', '--time=600', "--file=$script");

for my $command (@commands)
{
	my ($verb) = $command =~ /^walferry (\S+)/;
	BAIL_OUT("this would not stay within the test's clusters: $command") if !$verb || $command =~ m{://|host=};
	$verbs{$verb} = 1;

	if ($verb eq 'drop')
	{
		is($_->stop, 0, 'a run in the background ends cleanly') for splice @background;
	}
	my $detached = $command =~ s/ &$//;
	my $process = Walferry::Test::Process->start([ 'sh', '-c', "exec $command" ], env => \%env);
	if ($detached)
	{
		my $side = $command =~ /_reverse/ ? 'wait_for_target' : 'wait_for_source';
		$s->$side('SELECT bool_or(active) FROM pg_replication_slots');
		push @background, $process;
		next;
	}
	is($process->wait_for_exit, 0, $command) or diag($process->stdout, $process->stderr);

	if ($command eq 'walferry cutover --fence')
	{
		like($application->result->{stderr}, qr/has fenced/, 'the application wrote until the fence');
		$s->is_equal('and the target has all of it');
	}
}

ok($verbs{$_}, "the page has $_") for qw(check run verify cutover drop);
$s->is_equal('the migration is complete', sequences => 1);
for my $side (qw(source_sql target_sql))
{
	is($s->$side(q{SELECT slot_name FROM pg_replication_slots UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ~ '^walferry'}),
		q{}, 'nothing of walferry is left');
}
$s->finish;
done_testing();
