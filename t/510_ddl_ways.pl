# DDL arrives however it was issued, and what is not replicated is said.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_in_step is_same_schema warnings_of);

my $pair = Walferry::Test->new;
my $s = $pair->scenario('ways');

$s->both_sql('CREATE ROLE app LOGIN');
$s->source_sql(<<'SQL');
CREATE SCHEMA app AUTHORIZATION app;
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE busy (id int PRIMARY KEY, v int, w int);
INSERT INTO t VALUES (1, 'a');
SQL

# DDL that is open while the run starts, and DDL before the copy's snapshot is
# applied from.
my $early = $s->source_session;
$early->query_safe('BEGIN; ALTER TABLE busy RENAME w TO x');
my $run = $s->start('run');
$run->wait_for_log(qr/waiting for transactions with DDL/);
my $blocker = $s->target_session;
$blocker->query_safe('BEGIN; CREATE SCHEMA app');
$early->query_safe('COMMIT');
$s->wait_for_target(
	q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid'}, 1);
$s->source_sql(<<'SQL');
CREATE TABLE during (id int PRIMARY KEY);
INSERT INTO during VALUES (1);
CREATE INDEX CONCURRENTLY IF NOT EXISTS during_pkey ON during (id);
SQL
$early->query_until(qr/sent/, <<'SQL');
\echo sent
ALTER TABLE t ADD r float8 DEFAULT random(); ALTER TABLE busy RENAME x TO y;
SQL
$blocker->query_safe('ROLLBACK');
$early->query_safe('SELECT 1');
$_->quit for $early, $blocker;
is_in_step($s, 'DDL during the start and the copy');

$s->source_sql(<<'SQL');
CREATE TABLE one (id int PRIMARY KEY) \; INSERT INTO one VALUES (1) \; ALTER TABLE one ADD v int DEFAULT 2 \; UPDATE one SET v = 3;
DO $$ BEGIN
  FOR i IN 1..3 LOOP
    EXECUTE format('ALTER TABLE one ADD c%s int DEFAULT %s', i, i);
    INSERT INTO one (id) VALUES (i + 1);
  END LOOP;
  BEGIN
    ALTER TABLE one DROP v;
    RAISE EXCEPTION 'undone';
  EXCEPTION WHEN raise_exception THEN NULL;
  END;
END $$;
CREATE FUNCTION triple() RETURNS void LANGUAGE sql AS 'ALTER TABLE one ALTER v TYPE bigint USING v * 3';
SELECT triple();
BEGIN;
INSERT INTO t VALUES (2, 'b');
SAVEPOINT s;
ALTER TABLE t RENAME v TO never; CREATE TABLE never (); DROP TABLE one;
ROLLBACK TO s;
ALTER TABLE t RENAME v TO word;
UPDATE t SET word = 'c';
CREATE TYPE e AS ENUM ('x'); CREATE TABLE brief (e e); INSERT INTO brief VALUES ('x'); DROP TABLE brief;
PREPARE TRANSACTION 'ddl';
COMMIT PREPARED 'ddl';
BEGIN; DROP TABLE t; ROLLBACK;

SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'; SET IntervalStyle = sql_standard; SET extra_float_digits = -10;
SET quote_all_identifiers = on; SET session_replication_role = replica;
ALTER TABLE t ADD day date DEFAULT '03/02/2001', ADD span interval DEFAULT '-1 day +2 hours', ADD f float8 DEFAULT pi();
RESET ALL;

SET ROLE app;
SET search_path = app, pg_catalog;
CREATE FUNCTION format_type(oid, int) RETURNS text LANGUAGE sql AS 'SELECT 1 / 0 || ''''';
CREATE TYPE kind AS ENUM ('k');
CREATE TABLE t (id serial PRIMARY KEY, k kind);
INSERT INTO t (k) VALUES ('k');
CREATE TEMP TABLE pg_class (id serial PRIMARY KEY);
CREATE TEMP VIEW glance AS SELECT * FROM t;
ALTER TABLE t ADD n int;
DROP TABLE pg_temp.pg_class;
SQL
is_in_step($s, 'one query, blocks, functions, savepoints, odd settings');

# Commands that overlap, and ones whose snapshot is older than the catalog.
my @sessions = map { $s->source_session } 1 .. 2;
$sessions[0]->query_safe('BEGIN; CREATE INDEX first ON busy (v)');
$sessions[1]->query_safe('BEGIN; CREATE INDEX second ON busy (y); COMMIT');
$sessions[0]->query_safe('COMMIT; DROP INDEX second');
$sessions[0]->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$sessions[1]->query_safe('ALTER TABLE busy ADD a int; ALTER TABLE busy RENAME v TO u');
$sessions[0]->query_safe('ALTER TABLE busy RENAME a TO b; DROP INDEX first; COMMIT');
$s->source_sql('CREATE INDEX first ON busy (b); ALTER TABLE busy ADD c int');
$_->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1') for @sessions;
$sessions[0]->query_safe('ALTER TABLE busy ADD d int');
$sessions[1]->query_safe('ALTER TABLE one ADD d int');
$sessions[0]->query_safe('ALTER TABLE busy ADD e int');
$sessions[1]->query_safe('ALTER TABLE one ADD e int');
$_->query_safe('COMMIT') for @sessions;
$_->quit for @sessions;
is_in_step($s, 'concurrent DDL at every isolation level');
is(warnings_of($s), q{}, 'nothing has been warned of');
is($s->source_sql('SELECT count(*) FROM walferry.ddl_records'), 0, 'no record is kept');

# The target's own objects and settings stay, and its DDL is not done twice.
$s->target_sql(<<'SQL');
ALTER TABLE t ADD mine int DEFAULT 1, ALTER word TYPE varchar(99), ADD ahead int;
CREATE INDEX mine ON t (mine);
CREATE VIEW on_one AS SELECT id FROM one;
SQL
$s->source_sql(<<'SQL');
ALTER TABLE t ADD ahead int, ALTER word SET DEFAULT 'w';
ALTER TABLE t RENAME TO u;
INSERT INTO u (id, ahead) VALUES (9, 9);
SQL
$s->wait_for_catchup;
is( $s->target_sql(<<'SQL'), 'w|character varying|1|9|mine', 'what only the target has is left alone');
SELECT word, pg_typeof(word), mine, ahead, 'mine'::regclass FROM u WHERE id = 9
SQL

$s->target_sql('CREATE TABLE own (id int PRIMARY KEY); INSERT INTO own VALUES (1)');
$s->source_sql(<<'SQL');
CREATE TABLE own (id int PRIMARY KEY);
ALTER TABLE own ADD r float8 NOT NULL DEFAULT random();
DROP TABLE own;
SQL
$s->wait_for_catchup;
is($s->target_sql('SELECT id FROM own'), 1, 'a table of its own outlives a namesake on the source');

$s->source_sql('DROP TABLE one');
is($run->wait_for_exit, 4, 'a drop that would take a view of the target with it stops the run');
like($run->stderr, qr/could not drop table "public.one".*view public.on_one depends/s, 'and says why');
$s->target_sql('DROP VIEW on_one');

$s->source_sql(<<'SQL');
CREATE ROLE stranger;
CREATE ACCESS METHOD other TYPE INDEX HANDLER bthandler;
CREATE OPERATOR FAMILY loose USING other;
CREATE TABLE given (id int PRIMARY KEY);
ALTER TABLE given OWNER TO stranger;
INSERT INTO given VALUES (1);
SQL
my $result = $s->sync;
my $status = $s->walferry('status')->{stdout};
for my $pattern (
	qr/not replicated: CREATE ACCESS METHOD of access method other/,
	qr/could not create operator family public.loose/,
	qr/role "stranger" does not exist/)
{
	like($result->{stderr}, $pattern, "the log has $pattern");
	like($status, $pattern, 'and so has status');
}
is($s->target_sql(q{SELECT to_regclass('one'), id FROM given}), '|1', 'the run has gone on');

$s->source_sql(<<'SQL');
BEGIN;
CREATE FUNCTION lent() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1';
ALTER FUNCTION lent OWNER TO stranger;
COMMIT;
SQL
$s->walferry_exits([qw(run --until now)], 4, qr/role "stranger" does not exist/,
	'a SECURITY DEFINER function is never left to the applying role');
$s->target_sql('CREATE ROLE stranger');

# A recorder that breaks must not break the user's command.
$s->source_sql(<<'SQL');
ALTER TABLE walferry.recorder_objects ADD CONSTRAINT broken CHECK (false) NOT VALID;
ALTER TABLE given ADD missed int;
ALTER TABLE walferry.recorder_objects DROP CONSTRAINT broken;
ALTER TABLE given ADD seen int;
SQL
like($s->sync->{stderr}, qr/ALTER TABLE, which could not be recorded/, 'a failure to record is a warning');
$s->is_equal('the next command makes up for it', only => ['public.given']);
$s->finish;

$s = $pair->scenario('firing');
my $FIRING = <<'SQL';
CREATE TABLE t (id int PRIMARY KEY);
CREATE TRIGGER plain BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE TRIGGER audit BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE RULE notice AS ON DELETE TO t DO ALSO NOTIFY t;
ALTER TABLE t ENABLE ALWAYS TRIGGER audit, ENABLE REPLICA RULE notice;
SQL
for my $way (qw(copied streamed))
{
	$s->source_sql("DROP TABLE IF EXISTS t; $FIRING");
	my $warned = join q{ }, $s->sync->{stderr} =~ /warning: look at (.*): it fires on the target/g;
	is(join(q{ }, sort $warned =~ /(plain|audit|notice)/g), 'audit notice', "$way: what fires for replicated rows is warned of");
	is_same_schema($s, "$way: and is as on the source");
}
$s->finish;

# The schema follows when the client is started long after the DDL.
$s = $pair->scenario('backlog');
$s->source_sql(q{CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, e e); INSERT INTO t VALUES (1, 'a')});
$s->sync;
$s->source_sql(<<'SQL');
ALTER TYPE e ADD VALUE 'b';
ALTER TABLE t ADD n int DEFAULT 1;
UPDATE t SET e = 'b';
ALTER TABLE t RENAME n TO m;
SQL
$s->walferry_ok([qw(resync public.t)]);
$s->sync;
is_same_schema($s, 'resync ahead of the stream: the schemas agree');
$s->is_equal;
$s->finish;

done_testing();
