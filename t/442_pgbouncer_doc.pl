# Executes the PgBouncer recipe of docs/migrate/cutover.md under pgbench.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
plan skip_all => 'pgbouncer is not installed' if !have_program('pgbouncer');

my $s = Walferry::Test->new->scenario('pooled');
my $folder = PostgreSQL::Test::Utils::tempdir_short();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $page = slurp_file('docs/migrate/cutover.md') =~ s{/etc/pgbouncer}{$folder}gr;
local $ENV{POOLER} = "host=$folder port=$port dbname=pgbouncer user=postgres";

my %program = reverse $page =~ /^```sh\n#!.*\n(# (\w+)\n(?s:.*?))^```/gm;
$_ = $s->program($_) for values %program;
my ($flags) = $page =~ /^walferry cutover (.*--on-stop.*)/m;
my @cutover = ('cutover', map { m{\A\./(\w+)} ? $program{$1} : $_ } split q{ }, $flags);

append_to_file("$folder/databases.ini", "[databases]\nshop = " . $s->source_conninfo . "\n");
append_to_file("$folder/databases.new", "[databases]\nshop = " . $s->target_conninfo . "\n");
my $pooler = Walferry::Test::Process->start([ 'pgbouncer', $s->config(<<~"INI") ]);
	%include $folder/databases.ini
	[pgbouncer]
	listen_port = $port
	unix_socket_dir = $folder
	auth_type = any
	admin_users = postgres
	pool_mode = transaction
	INI
$pooler->wait_for_log(qr/process up/);

$s->source_sql(<<~'SQL');
	CREATE TABLE commits (id serial PRIMARY KEY);
	CREATE TABLE total (id int PRIMARY KEY, n int, done bool);
	INSERT INTO total VALUES (1, 0, false);
	SQL
my $run = $s->start('run');
$s->wait_for_catchup;

# pgbench reports only if it ends by itself, so it has a number of transactions, and dawdles until told.
my $script = $s->config(<<~'SQL');
	BEGIN;
	INSERT INTO commits DEFAULT VALUES;
	UPDATE total SET n = n + 1 RETURNING done \gset
	COMMIT;
	\if NOT :done
	\sleep 200 ms
	\endif
	SQL
my $load = Walferry::Test::Process->start(
	[ qw(pgbench --no-vacuum --client=4 --transactions=1000), "--file=$script", "host=$folder port=$port dbname=shop" ]);
$s->wait_for_source('SELECT n > 4 FROM total');

my $spoiling = $s->program("$program{pause}\nfalse");
$s->walferry_exits([ @cutover, '--on-stop', $spoiling ], 1, qr/not up/, 'a cutover that is called off');
my $before = $s->source_sql('SELECT n FROM total');
$s->wait_for_source("SELECT n > $before FROM total");

$s->walferry_ok(\@cutover);
$s->target_sql('UPDATE total SET done = true');
my $result = $load->result;
is("$result->{exit} $result->{stderr}", '0 ', 'pgbench sees no error');
like($result->{stdout}, qr{processed: 4000/4000}, 'and commits all');
is($s->target_sql('SELECT count(*), (SELECT n FROM total) FROM commits'), '4000|4000', 'of which none is lost');
cmp_ok($s->source_sql('SELECT n FROM total'), '<', 4000, 'the last went to the target');
$pooler->stop;
$s->finish;
done_testing();
