# Executes the commands of docs/migrate/migrating.md, in order, on a server of three databases under a write load.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(is_same_script);
use Walferry::Test::Process;

my $pair = Walferry::Test->new;
my ($source, $target) = ($pair->source, $pair->target);
my @databases = qw(shop billing wiki);
my %env = (WALFERRY_SOURCE => $source->connstr('postgres'), WALFERRY_TARGET => $target->connstr('postgres'));
my @commands = grep { !/^export WALFERRY_(?:SOURCE|TARGET)=/ }
  map { split /\n/ } slurp_file('docs/migrate/migrating.md') =~ /^```sh\n(.*?)^```/gms;
my (@background, %verbs);

# One pg_dumpall reads both. Rows are sorted, since updates leave them in another order.
sub dump_of
{
	my ($node) = @_;
	my $result = Walferry::Test::Process->run([ "$ENV{WALFERRY_TEST_TARGET_PREFIX}/bin/pg_dumpall", '--exclude-database=template1', '--dbname', $node->connstr('postgres') ]);
	BAIL_OUT($result->{stderr}) if $result->{exit};
	my $script = $result->{stdout} =~ s/^(COPY .*\n)((?s).*?)(?=^\\\.$)/$1 . join q{}, sort split m{^}, $2/gemr;

	# Versions differ in who owns a new schema public, and in how they print a view and a membership.
	if ($source->pg_version->major ne $target->pg_version->major)
	{
		$script =~ s/^ALTER SCHEMA public OWNER.*|^REVOKE USAGE ON SCHEMA public FROM PUBLIC;|(?<= )orders\.| WITH INHERIT TRUE| GRANTED BY postgres//mg;
		$script =~ s/^GRANT (?:ALL|CREATE) ON SCHEMA public TO PUBLIC;/public is open/mg;
	}
	return join "\n", grep { /\S/ && !/\A(?:--|\\(?:un)?restrict)/ } split /\n/, $script;
}

$source->safe_psql('postgres', <<~'SQL');
	CREATE ROLE owners; CREATE ROLE app LOGIN PASSWORD 'secret' CONNECTION LIMIT 50; CREATE ROLE admin LOGIN CREATEDB IN ROLE owners;
	ALTER ROLE app SET statement_timeout = '5min';
	CREATE DATABASE shop OWNER owners; CREATE DATABASE billing; CREATE DATABASE wiki TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
	REVOKE CONNECT ON DATABASE billing FROM PUBLIC; GRANT CONNECT ON DATABASE billing TO app;
	ALTER DATABASE shop SET work_mem = '9MB'; ALTER ROLE app IN DATABASE wiki SET search_path = public, pg_temp;
	COMMENT ON DATABASE shop IS 'orders';
	SQL
$source->safe_psql($_, <<~'SQL') for @databases;
	CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now(), n int);
	CREATE VIEW recent AS SELECT id FROM orders;
	ALTER TABLE orders OWNER TO owners, ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON orders TO app USING (true);
	GRANT SELECT, INSERT, UPDATE (n) ON orders TO app; GRANT USAGE ON SEQUENCE orders_id_seq TO app;
	ALTER DEFAULT PRIVILEGES FOR ROLE owners GRANT SELECT ON TABLES TO app;
	SELECT lo_from_bytea(1, 'large');
	SQL
my $script = PostgreSQL::Test::Utils::tempdir() . '/load.sql';
PostgreSQL::Test::Utils::append_to_file($script, 'INSERT INTO orders DEFAULT VALUES; UPDATE orders SET n = 1 WHERE id = lastval() / 2');
my @applications = map {
	Walferry::Test::Process->start([ qw(pgbench --no-vacuum --rate=100 --time=600), "--file=$script", $source->connstr($_) . ' user=app' ])
} @databases;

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
		$process->wait_for_log(qr/$_: streaming changes/) for @databases;
		push @background, $process;
		next;
	}
	is($process->wait_for_exit, 0, $command) or diag($process->stdout, $process->stderr);

	if ($verb eq 'status')
	{
		$source->safe_psql('wiki', 'CREATE ROLE later; GRANT SELECT ON recent TO later; CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)');
	}
	if ($command =~ /--fence/)
	{
		like($_->result->{stderr}, qr/has fenced/, 'the application wrote until the fence') for splice @applications;
	}
}

ok($verbs{$_}, "the page has $_") for qw(check run verify cutover drop);
my $dump = dump_of($target);
is_same_script($dump, dump_of($source), 'pg_dumpall of the two servers agrees');
unlike($dump, qr/walferry/, 'nothing of walferry is left');
is($_->safe_psql('postgres', 'SELECT count(*) FROM pg_replication_slots'), 0, 'nor a slot') for $source, $target;
done_testing();
