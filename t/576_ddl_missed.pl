# DDL that the recorder has missed never ends in exit 0 with wrong rows.

use strict;
use warnings;

use IPC::Run ();
use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema omissions_of warnings_of);

my $pair = Walferry::Test->new;
my @EVENTS = qw(table_rewrite sql_drop ddl_command_end);
my $COPIES = 'SELECT source_oid, copy_lsn FROM walferry_state.tables ORDER BY 1';
my $TABLE = 'CREATE TABLE t (id int PRIMARY KEY, cents int, note text); INSERT INTO t VALUES (1, 5, $$a$$);';
my $INSTALL = walferry(qw(--generate recorder-sql))->{stdout};
my $REWRITE = 'ALTER TABLE t ALTER cents TYPE int USING cents * 100';

sub unrecorded
{
	my ($s, $sql) = @_;
	return $s->source_sql(
		join q{}, (map { "ALTER EVENT TRIGGER walferry_$_ DISABLE;" } @EVENTS),
		"$sql;", map { "ALTER EVENT TRIGGER walferry_$_ ENABLE ALWAYS;" } @EVENTS);
}

sub is_mended
{
	my ($s, $test_name, @flags) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$s->sync(@flags);
	return $s->is_equal($test_name);
}

sub is_refused
{
	my ($s, $pattern, $test_name, @flags) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $s->walferry_exits([ qw(run --until now), @flags ], 4, qr/DDL that was not recorded.*$pattern/s, $test_name);
}

for my $decoder (decoders())
{
	my $s = $pair->scenario($decoder);
	$s->source_sql($TABLE . <<~'SQL');
		CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
		INSERT INTO p VALUES (1), (2);
		SQL
	$s->sync('--decoder', $decoder);

	unrecorded($s, $REWRITE);
	is_mended($s, "$decoder: a rewritten table is copied again");
	unrecorded($s, 'CREATE TABLE fresh (id int PRIMARY KEY)');
	is_mended($s, "$decoder: a new table is created");

	for my $sql (
		'ALTER TABLE t ALTER cents TYPE numeric USING cents / 3.0',
		'ALTER TABLE t ADD c int DEFAULT 1',
		'ALTER TABLE t ADD d int DEFAULT 2; INSERT INTO t (id, d) VALUES (2, 3)',
		'ALTER TABLE t DROP note',
		'ALTER TABLE t RENAME c TO e; UPDATE t SET e = 5',
		'ALTER TABLE t RENAME TO u; ALTER TABLE fresh RENAME TO t',
		'ALTER TABLE p DETACH PARTITION p1',
		'DROP TABLE p2')
	{
		unrecorded($s, $sql);
		is_mended($s, "$decoder: followed: $sql");
	}
	$s->source_sql('ALTER TABLE u ADD later int DEFAULT 2');
	is_mended($s, "$decoder: the recorder catches up with the next command");
	is_same_schema($s, "$decoder: the schemas agree");
	$s->finish;
}

my $s = $pair->scenario('innocent');
$s->source_sql($TABLE . 'CREATE TABLE fixed (id int PRIMARY KEY, a int); INSERT INTO fixed VALUES (1, 1)');
$s->sync;
my $copies = $s->target_sql($COPIES);
$s->source_sql(<<'SQL');
ALTER TABLE fixed ADD b int DEFAULT 1, ADD c int DEFAULT 2; ALTER TABLE fixed ALTER b DROP DEFAULT;
VACUUM FULL; CLUSTER t USING t_pkey; TRUNCATE t;
ALTER TABLE t RENAME note TO word; ALTER TABLE fixed ALTER a SET STATISTICS -1;
ALTER SCHEMA public RENAME TO other; ALTER SCHEMA other RENAME TO public;
ALTER TABLE fixed ALTER a TYPE bigint; VACUUM FULL fixed;
SQL
is_mended($s, 'recorded DDL, VACUUM FULL, CLUSTER and TRUNCATE');
is($s->target_sql($COPIES) . warnings_of($s), $copies, 'are not taken for DDL that was missed');

$s->target_sql('ALTER TABLE t ALTER cents TYPE numeric');
$s->source_sql('INSERT INTO t VALUES (1, 5)');
unrecorded($s, $REWRITE);
is_mended($s, 'a target with a type of its own');
is($s->target_sql('SELECT pg_typeof(cents) FROM t'), 'numeric', 'keeps it');

$s->target_sql('CREATE VIEW own AS SELECT cents FROM t');
unrecorded($s, 'ALTER TABLE t ALTER cents TYPE bigint USING cents + 1');
is_refused($s, qr/TYPE bigint.*walferry resync/s, 'DDL that the target refuses is printed');
$s->walferry_ok([qw(resync public.t)]);
is_mended($s, 'and resync does without it');
$s->finish;

$s = $pair->scenario('name handed on');
$s->source_sql($TABLE);
$s->sync;
for my $looked (0, 1)
{
	unrecorded($s, "ALTER TABLE t RENAME cents TO cents$looked");
	$s->sync if $looked;
	$s->source_sql('ALTER TABLE t ADD cents int DEFAULT 8');
	is_mended($s, 'a record that also has the rename which was missed');
}
$s->finish;

$s = $pair->scenario('cutover');
$s->source_sql($TABLE);
my $run = $s->start('run');
$s->wait_for_phase('stream');
unrecorded($s, 'ALTER TABLE t ALTER cents TYPE numeric USING cents / 3.0');
$s->walferry_ok([qw(cutover --fence --no-verify)], 'cutover follows it');
$s->is_equal('and has the running client copy the table');
is($run->stop, 0, 'the run ends well');
$s->finish;

$s = $pair->scenario('single user');
my @reader = ('--source', $s->source_conninfo . ' user=reader');
$s->target_sql(q{CREATE ROLE reader});
$s->source_sql($TABLE . <<"SQL");
CREATE ROLE reader LOGIN REPLICATION; ALTER TABLE t OWNER TO reader; GRANT CREATE ON DATABASE @{[ $s->dbname ]} TO reader;
$INSTALL
SQL
$s->sync(@reader, qw(--ddl replicate));
$s->source->stop;
IPC::Run::run([ 'postgres', '--single', '-D', $s->source->data_dir, $s->dbname ], \"$REWRITE\n", '>&', \my $output);
$s->source->start;
is($s->source_sql('SELECT cents FROM t'), 500, 'single-user mode rewrites the table') or diag($output);
is_mended($s, 'which a role without rights on the recorder notices', @reader);
$s->finish;

$s = $pair->scenario('dropped recorder');
my $STOP = 'SELECT walferry.recorder_stop(NULL)';
$s->source_sql($TABLE);
$s->sync;
$s->source_sql("DROP SCHEMA walferry CASCADE; $REWRITE");
is_mended($s, 'without the recorder');
like(omissions_of($s), qr/no longer records DDL/, 'whose loss is noted');
$s->source_sql("$REWRITE; $INSTALL");
is_mended($s, 'when the recorder starts afresh');
$s->source_sql('COMMENT ON TABLE t IS $$t$$');
$s->sync;
$s->source_sql("$STOP; $REWRITE; $INSTALL ALTER TABLE t ADD c int");
is_mended($s, 'also if it has recorded more by then');
$s->finish;

$s = $pair->scenario('two way');
$s->source_sql($TABLE);
$s->sync('--two-way');
unrecorded($s, $REWRITE);
is_refused($s, qr/could undo writes on the target.*walferry resync/s, 'one side of a pair is not copied unasked', '--two-way');
$s->walferry_ok([qw(resync public.t)]);
is_mended($s, 'but by resync', '--two-way');
$s->finish;

done_testing();
