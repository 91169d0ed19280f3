# Key-log refresh from a source without logical decoding or the extension.

use strict;
use warnings;

use File::Path              qw(remove_tree);
use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new(source_conf => 'wal_level = replica');
my $s;

sub begin_scenario
{
	my ($label, $source_sql) = @_;
	$s->finish if $s;
	$s = $pair->scenario($label);
	my ($host, $port, $db) = ($s->source->host, $s->source->port, $s->dbname);
	$s->source_sql($source_sql);
	return $s->target_sql(<<"SQL");
CREATE EXTENSION walferry;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION dblink;
CREATE SERVER src FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname '$db');
CREATE USER MAPPING FOR CURRENT_USER SERVER src OPTIONS (user 'postgres');
SQL
}

sub call_sql
{
	my ($function, $table, $more) = @_;
	return "SELECT * FROM walferry.$function('src', 'public', '$table'" . ($more ? ", $more);" : ');');
}
sub add     { my @args = @_; return $s->target_sql(call_sql('add_table_to_replica', @args)); }
sub refresh { return $s->target_sql(call_sql('refresh_increment', shift)); }
sub clean   { return $s->target_sql(call_sql('clean_current_increment_log', shift)); }
sub backlog { return $s->target_sql('SELECT backlog, uncleaned FROM walferry.replicated_tables'); }

sub refreshes
{
	my ($table, $counts, $name) = @_;
	is(refresh($table), $counts, "$name: the counts");
	return $s->is_equal("$name: the rows", only => ["public.$table"]);
}

sub fails
{
	my ($sql, $pattern, $name) = @_;
	my (undef, undef, $stderr) = $s->target->psql($s->dbname, $sql);
	return like($stderr, $pattern, $name);
}

# Everything that is not the system's, by name.
sub objects
{
	my ($side) = @_;
	return $s->$side->safe_psql($s->dbname, <<'SQL');
SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind <> 't' AND relname !~ '^pg_toast'
UNION ALL SELECT proname FROM pg_proc WHERE oid >= 16384
UNION ALL SELECT tgname FROM pg_trigger WHERE oid >= 16384 ORDER BY 1
SQL
}

begin_scenario('changes', <<'SQL');
CREATE TABLE item (id int PRIMARY KEY, code text UNIQUE, n numeric(6,2));
INSERT INTO item SELECT g, 'c' || g, g FROM generate_series(1, 5) g;
CREATE ROLE app;
GRANT ALL ON item TO app;
SQL
my $untouched = objects('source');
is(add('item'), 5, 'the target table is created and loaded');
$s->target_sql(q{ALTER TABLE item ADD UNIQUE (code)});
my $target_objects = objects('target');
refreshes('item', '0|0', 'no changes');

$s->source_sql(<<'SQL');
SET ROLE app;
INSERT INTO item VALUES (6, 'c6', 6), (7, 'c7', 7);
DELETE FROM item WHERE id IN (1, 7);
UPDATE item SET id = 20 WHERE id = 2;
RESET ROLE;
SET session_replication_role = replica;
UPDATE item SET n = 0 WHERE id = 3;
SQL
is(backlog(), '7|0', 'the view shows the backlog, with both keys of a key update');
is(clean('item'), 0, 'nothing is cleaned before it is merged');
is( $s->target_sql(
		'BEGIN;' . call_sql('refresh_increment', 'item') . call_sql('clean_current_increment_log', 'item') . 'ROLLBACK'),
	"3|2\n0",
	'nor by the transaction that merged it');
refreshes('item', '3|2', 'after that rollback');
refreshes('item', '0|0', 'repeated');
is(backlog(), '0|7', 'merged entries are no backlog');
is($s->target_sql('BEGIN;' . call_sql('clean_current_increment_log', 'item') . 'ROLLBACK'), 7, 'they are cleaned');
is(clean('item'), 0, 'cleaning again after a rollback does no harm');
is(backlog(), '0|0', 'the log is empty');

$s->source_sql(<<'SQL');
UPDATE item SET code = 'spare' WHERE id = 3;
UPDATE item SET code = 'c3' WHERE id = 4;
UPDATE item SET code = 'c4' WHERE id = 3;
SQL
refreshes('item', '2|0', 'unique values change hands');
clean('item');

my $late = $s->source_session;
$s->source_sql('UPDATE item SET n = 1 WHERE id = 4');
$late->query_safe('BEGIN; UPDATE item SET n = 2 WHERE id = 5');
$s->source_sql('UPDATE item SET n = 3 WHERE id = 6');
refreshes('item', '2|0', 'round an open transaction');
$late->query_safe('COMMIT');
is(clean('item'), 2, 'cleaning spares the lower id that committed late');
refreshes('item', '1|0', 'the late commit');

# The refresh must wait for the truncation, and not read an empty table under an older snapshot.
$late->query_safe(q{BEGIN; TRUNCATE item; INSERT INTO item VALUES (3, 'kept', 0), (30, 'new', 0)});
my $refresher = $s->target_session;
$refresher->query_until(qr/sent/, "\\echo sent\n" . call_sql('refresh_increment', 'item') . "\n");
$s->wait_for_source('SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
$late->query_safe('COMMIT');
is($refresher->query_safe('SELECT'), '2|4', 'TRUNCATE during a refresh: the counts');
refreshes('item', '0|0', 'TRUNCATE is merged once');
$_->quit for $late, $refresher;

$s->source_sql('ALTER TABLE item ADD unit text DEFAULT $$kg$$');
fails(call_sql('refresh_increment', 'item'), qr/Run ALTER TABLE public\.item ADD unit text/, 'a new column stops it');
$s->target_sql('ALTER TABLE item ADD unit text');
refreshes('item', '2|0', 'the new column is loaded');
$s->source_sql('ALTER TABLE item ALTER n TYPE numeric(9,4) USING n + 0.0001');
is( $s->target_sql(<<"SQL"), 't', 'a narrower type stops it, and leaves no connection open');
DO \$\$ BEGIN PERFORM walferry.refresh_increment('src'); RAISE 'no error'; EXCEPTION WHEN datatype_mismatch THEN END \$\$;
SELECT dblink_get_connections() IS NULL;
SQL
$s->target_sql('ALTER TABLE item ALTER n TYPE numeric(9,4)');
refreshes('item', '2|0', 'the rewritten column is loaded');
$s->target_sql('TRUNCATE item');
refreshes('item', '2|0', 'a truncated target is loaded again');
$s->target_sql('ALTER TABLE item DROP unit; ALTER TABLE item ADD unit text');
refreshes('item', '2|0', 'and so is a column that the target lost');

$s->source_sql('ALTER TABLE item DISABLE TRIGGER USER; DELETE FROM item WHERE id = 3');
fails(call_sql('refresh_increment', 'item'), qr/not being logged/, 'disabled triggers stop it');
$s->source_sql(
	q{SELECT format('ALTER TABLE item ENABLE ALWAYS TRIGGER %I', tgname) FROM pg_trigger WHERE NOT tgisinternal \gexec});
refreshes('item', '1|1', 'what they missed is loaded');

for my $case (
	[ 'key column', 'ALTER TABLE item RENAME id TO ident', 'ALTER TABLE item RENAME ident TO id', 'item' ],
	[ 'schema', 'ALTER SCHEMA public RENAME TO other', 'ALTER SCHEMA other RENAME TO public', 'other.item' ])
{
	my ($what, $rename, $undo, $table) = @$case;
	$s->source_sql("UPDATE item SET n = 0; $rename; UPDATE $table SET n = n + 1; $undo");
	refreshes('item', '1|0', "writes go on under a renamed $what");
}

$s->target_sql(call_sql('remove_table_from_replica', 'item'));
is(objects('source'), $untouched, 'removal leaves nothing on the source');
is(objects('target'), $target_objects, 'nor on the target');
is($s->target_sql('SELECT count(*) FROM walferry.key_log_table UNION SELECT count(*) FROM walferry.key_log_merged'),
	0, 'nor in its records');
fails(call_sql($_, 'item'), qr/is not replicated/, "$_ refuses a table that is not replicated")
  for qw(refresh_increment clean_current_increment_log remove_table_from_replica);
fails(call_sql('add_table_to_replica', 'item'), qr/already holds rows/, 'rows on the target are not overwritten');
$s->target_sql('BEGIN;' . call_sql('add_table_to_replica', 'item', 'replace => true') . 'ROLLBACK');
isnt(objects('source'), $untouched, 'a rollback leaves the log');
$s->target_sql(call_sql('remove_table_from_replica', 'item'));
is(objects('source'), $untouched, 'and removal finds it');

my $types = q{CREATE EXTENSION citext; CREATE DOMAIN code AS citext NOT NULL;};
begin_scenario('shapes', $types . <<'SQL');
CREATE TABLE "Odd ""%s\ name" ("a b" int, "K$1'%" code, id float8, span interval, day date, j json, a text[],
    twice int GENERATED ALWAYS AS ("a b" * 2) STORED, PRIMARY KEY ("K$1'%", "a b"));
INSERT INTO "Odd ""%s\ name" VALUES (1, 'Ash', 0.1::float8 + 0.2, '-1 day +2 hours', '2026-01-02', '{"a":  1}', '{NULL}'),
    (2, 'Ash', NULL, NULL, NULL, NULL, NULL);
SELECT format('ALTER DATABASE %I SET %s', current_database(), setting)
FROM unnest('{DateStyle = German, extra_float_digits = -3, IntervalStyle = sql_standard}'::text[]) setting \gexec

CREATE TABLE event (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF event FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF event FOR VALUES FROM (10) TO (20);
INSERT INTO event VALUES (1, 1), (2, 2), (11, 11);

CREATE TABLE parent (id int NOT NULL UNIQUE, n int);
INSERT INTO parent VALUES (1, 1), (2, 2);
CREATE TABLE keyless (id int UNIQUE);
CREATE TABLE checked (id int PRIMARY KEY);
INSERT INTO checked VALUES (1);
SQL
my $odd = 'Odd "%s\ name';
fails(call_sql('add_table_to_replica', $odd), qr/type public\.code .* does not exist/, 'a missing type is named');
$s->target_sql($types);
add($odd);
$s->source_sql(q{UPDATE "Odd ""%s\ name" SET "K$1'%" = 'ASH' WHERE "a b" = 1});
refreshes($odd, '1|0', 'a quoted composite key, equal but spelled anew');
$s->source_sql(q{TRUNCATE "Odd ""%s\ name"});
refreshes($odd, '0|2', 'TRUNCATE with a NOT NULL domain in the key');

add('event');
for my $case (
	[ 'a row moves between partitions', 'UPDATE event SET id = 12 WHERE id = 2', '1|1' ],
	[ 'a partition is truncated', 'TRUNCATE low', '2|1' ],
	[ 'one is created', 'CREATE TABLE rest PARTITION OF event DEFAULT; INSERT INTO event VALUES (50, 0)', '3|0' ],
	[ 'the new one is written', 'UPDATE rest SET n = 1', '1|0' ],
	[ 'one is detached', 'ALTER TABLE event DETACH PARTITION high', '1|2' ])
{
	my ($name, $sql, $counts) = @$case;
	$s->source_sql($sql);
	is(refresh('event'), $counts, "$name: the counts");
	is($s->target_sql('TABLE event ORDER BY 1'), $s->source_sql('TABLE event ORDER BY 1'), "$name: the rows");
}

$s->target_sql(<<'SQL');
CREATE TABLE parent (note text DEFAULT 'fresh', n int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
SQL
add('parent');
$s->target_sql(q{UPDATE parent SET note = 'mine'; INSERT INTO child VALUES (1)});
$s->source_sql('UPDATE parent SET n = 9 WHERE id = 1; INSERT INTO parent VALUES (3, 3)');
is($s->target_sql('BEGIN;' . call_sql('refresh_increment', 'parent') . 'SHOW session_replication_role; COMMIT'),
	"2|0\norigin", 'a refresh leaves the replication role as it was');
is($s->target_sql('TABLE parent ORDER BY id; TABLE child'),
	"mine|9|1\nmine|2|2\nfresh|3|3\n1", 'the target keeps its own columns, and nothing cascades');

$untouched = objects('source');
$s->target_sql(<<'SQL');
CREATE TABLE checked (id int PRIMARY KEY CHECK (id > 1));
CREATE FOREIGN DATA WRAPPER oracle_fdw;
CREATE SERVER other FOREIGN DATA WRAPPER oracle_fdw;
SQL
fails(call_sql('add_table_to_replica', $_->[0]), $_->[1], "refused: $_->[0]")
  for [ 'keyless', qr/has no key/ ], [ 'missing', qr/there is no logged table/ ],
  [ 'parent', qr/already replicated/ ], [ 'checked', qr/violates check constraint/ ];
fails(q{SELECT walferry.add_table_to_replica('other', 'a', 'b')}, qr/"oracle_fdw" .* not supported/, 'refused: a wrapper');
fails(q{SELECT walferry.refresh_increment('absent')}, qr/server "absent" does not exist/, 'refused: no server');
is(objects('source'), $untouched, 'a refusal leaves nothing on the source');
fails('BEGIN; DROP EXTENSION dblink;' . call_sql('refresh_increment', 'parent'),
	qr/CREATE EXTENSION dblink/, 'dblink is asked for');

$s->target_sql('DROP SERVER src CASCADE');
is($s->target_sql('SELECT count(*), count(backlog) FROM walferry.replicated_tables'),
	'3|0', 'the view works without the source');
$s->target_sql(call_sql('remove_table_from_replica', 'parent', 'local_only => true'));
is($s->target_sql('SELECT count(*) FROM walferry.replicated_tables'), 2, 'and so does removal');

# Ordinary roles on both sides, with the manual's grants.
begin_scenario('roles', <<'SQL');
CREATE ROLE keeper LOGIN PASSWORD 'secret';
GRANT CREATE ON SCHEMA public TO keeper;
SET ROLE keeper;
CREATE TABLE item AS SELECT 1 AS id;
ALTER TABLE item ADD PRIMARY KEY (id);
SQL
unlink $s->source->data_dir . '/pg_hba.conf';
$s->source->append_conf('pg_hba.conf', "local all keeper md5\nlocal all all trust");
$s->source->restart;
my ($grants) = slurp_file('docs/sql/key-log.md') =~ /^```sql\n(GRANT.*?)^```/ms;
$s->target_sql(<<"SQL");
CREATE ROLE loader;
GRANT CREATE ON SCHEMA public TO loader;
GRANT USAGE ON FOREIGN SERVER src TO loader;
CREATE USER MAPPING FOR loader SERVER src OPTIONS (user 'keeper', password 'secret');
$grants
SQL
sub as_loader { return 'SET ROLE loader;' . call_sql(shift, 'item'); }
$s->target_sql(as_loader('add_table_to_replica'));
$s->source_sql('INSERT INTO item VALUES (2)');
is($s->target_sql(as_loader('refresh_increment') . as_loader('clean_current_increment_log')),
	"1|0\n1", 'an ordinary role can add, refresh and clean');
$s->source_sql('UPDATE item SET id = id; ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY');
fails(as_loader('refresh_increment'), qr/row-level security/, 'hidden rows are not taken for deleted ones');
$s->target_sql('CREATE TABLE child (id int REFERENCES item ON DELETE CASCADE)');
fails(as_loader('refresh_increment'), qr/GRANT SET ON PARAMETER/, 'it stops before a foreign key could fire');

# As in a failover to a standby that lags, or a recovery to a point in time.
sub lose_transactions
{
	my ($node, $work) = @_;
	my ($data, $saved) = ($node->data_dir, $s->tempdir . '/saved');
	$node->stop;
	system_or_bail('cp', '-a', $data, $saved);
	$node->start;
	$work->();
	$node->stop;
	remove_tree($data);
	system_or_bail('mv', $saved, $data);
	$node->set_standby_mode;
	$node->start;
	return $node->promote;
}

begin_scenario('failover', 'CREATE TABLE item (id serial PRIMARY KEY); INSERT INTO item DEFAULT VALUES');
add('item');
lose_transactions($s->source, sub { $s->source_sql('INSERT INTO item VALUES (10)'); refresh('item'); });
$s->source_sql('INSERT INTO item VALUES (20)');
refreshes('item', '2|1', 'a source that has lost a merged change, and uses its log id again');
$s->source_sql('CHECKPOINT');
refreshes('item', '0|0', 'is loaded only once');
lose_transactions($s->target, sub { $s->source_sql('INSERT INTO item VALUES (30)'); refresh('item'); clean('item'); });
refreshes('item', '3|0', 'a target that has lost a change whose entry is cleaned');

# pgbench's transactions keep the three sums equal, so any one snapshot has them so.
begin_scenario('pgbench', 'SELECT');
$s->pgbench_init;
$s->source_sql('ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY');
my @tables = map { "pgbench_$_" } qw(branches accounts tellers history);
my $pgbench = $s->pgbench('-n', '-c', '2', '-R', '400', '-T', '100', '--random-seed=1');
$s->wait_for_source('SELECT count(*) > 0 FROM pgbench_history');
add($_) for @tables;
for my $round (1 .. 5)
{
	my $seen = $s->target_sql('SELECT count(*) FROM pgbench_history');
	$s->wait_for_source("SELECT count(*) > $seen + 50 FROM pgbench_history");
	is( $s->target_sql(<<'SQL'), "4\n1", "round $round under pgbench is one snapshot");
SELECT count(*) FROM walferry.refresh_increment('src') WHERE merged > 0;
SELECT FROM walferry.clean_current_increment_log('src');
SELECT count(DISTINCT total) FROM (
    SELECT sum(abalance) FROM pgbench_accounts UNION ALL SELECT sum(bbalance) FROM pgbench_branches
    UNION ALL SELECT sum(tbalance) FROM pgbench_tellers UNION ALL SELECT sum(delta) FROM pgbench_history) s (total);
SQL
}
ok($pgbench->running, 'pgbench met no error');
$pgbench->stop;
$s->wait_for_source(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
$s->target_sql(q{SELECT walferry.refresh_increment('src')});
$s->is_equal('the final refresh makes the tables equal', only => [ map { "public.$_" } @tables ]);

$s->source_sql('UPDATE pgbench_accounts SET abalance = 1 WHERE aid % 20 = 0');
is( $s->target_sql(
		'BEGIN;' . call_sql('refresh_increment', 'pgbench_accounts')
		  . q{SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'pgbench_accounts'; COMMIT}),
	"5000|0\n0",
	'a refresh does not scan the target');
$s->finish;

done_testing();
