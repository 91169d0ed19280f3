# schema-diff, on a source without the extension.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema);

my $pair = Walferry::Test->new;
my $s = $pair->scenario('diff');

$s->source_sql(<<'SQL');
CREATE EXTENSION citext;
CREATE SCHEMA "s 1";
CREATE TYPE mood AS ENUM ('ok');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, m mood, gone text, s serial,
  twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TYPE "s 1".wrapped AS (t t, p positive[]);
CREATE FUNCTION all_of() RETURNS SETOF t LANGUAGE sql AS 'SELECT * FROM t';
CREATE TABLE p (id int, y int, t int REFERENCES t, c citext DEFAULT 'c', PRIMARY KEY (id, y)) PARTITION BY LIST (y);
CREATE TABLE p1 PARTITION OF p (c DEFAULT 'own') FOR VALUES IN (1);
CREATE INDEX p_c ON p (c);
CREATE TABLE "s 1".old (id int NOT NULL CONSTRAINT old_id UNIQUE);
ALTER TABLE "s 1".old REPLICA IDENTITY USING INDEX old_id;
CREATE VIEW v AS SELECT id, n FROM t;
CREATE VIEW w AS SELECT count(*) FROM v;
CREATE MATERIALIZED VIEW m AS SELECT sum(n) FROM v;
CREATE INDEX ON m (sum);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass AFTER INSERT ON p FOR EACH ROW EXECUTE FUNCTION pass();
COMMENT ON TABLE t IS 'a table';
SQL

my $result = $s->walferry_exits(['schema-diff'], 3, qr/differs/, 'an empty target differs');
is($s->target_sql('SELECT count(*) FROM pg_class WHERE oid >= 16384'), 0, 'printing changes nothing');
$s->target_sql($result->{stdout});
is_same_schema($s, 'the printed DDL builds the whole schema');
is($s->walferry_ok(['schema-diff'])->{stdout}, q{}, 'equal schemas print nothing');

$s->source_sql(q{INSERT INTO t (n, m) VALUES (1, 'ok'); INSERT INTO p VALUES (1, 1, 1); REFRESH MATERIALIZED VIEW m});
$s->sync('--ddl', 'stop');
is($s->source_sql(q{SELECT count(*) FROM pg_extension WHERE extname = 'walferry'}), 0, '--ddl stop makes no extension');

$s->source_sql(<<'SQL');
BEGIN;
DROP VIEW v CASCADE;
ALTER TABLE t ALTER n TYPE bigint, ADD CHECK (n > 0);
CREATE VIEW v AS SELECT id, n FROM t;
CREATE VIEW w AS SELECT count(*) FROM v;
CREATE MATERIALIZED VIEW m AS SELECT sum(n) FROM v WITH NO DATA;
CREATE INDEX ON m (sum);
COMMIT;
ALTER TYPE mood ADD VALUE 'bad' BEFORE 'ok';
ALTER TABLE t ADD since timestamptz NOT NULL DEFAULT now(), ALTER m SET DEFAULT 'bad', DROP gone;
INSERT INTO t (n) VALUES (2);
ALTER TABLE p ADD extra int NOT NULL DEFAULT 3;
DROP TABLE "s 1".old;
DROP INDEX p_c;
ALTER DOMAIN positive SET DEFAULT 1;
CREATE OR REPLACE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
SQL
$s->walferry_exits([qw(run --until now --ddl stop)], 4, qr/ADD COLUMN "?since"? timestamp with time zone.*schema-diff/s,
	'a table that no longer fits stops the run, with the DDL that mends it');

$s->source_sql(<<'SQL');
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
CREATE TABLE fresh (id serial PRIMARY KEY);
INSERT INTO fresh DEFAULT VALUES;
SQL
$result = $s->walferry_ok([qw(schema-diff --apply)]);
like($result->{stdout}, qr/^-- with --drop: DROP TABLE "s 1"."old"$/m, 'what only the target has is a comment');
is($s->target_sql(q{SELECT count(gone), '"s 1".old'::regclass, 'p_c'::regclass FROM t}), '0|"s 1".old|p_c',
	'--apply drops nothing');
$s->walferry_ok(['schema-diff'], 'and that is no difference');
$s->walferry_exits([qw(schema-diff --drop)], 3, undef, 'unless --drop is given');
$s->sync('--ddl', 'stop');
$s->walferry_ok([qw(schema-diff --apply --drop)]);
is_same_schema($s, 'with --drop the schemas agree');
$s->is_equal('old rows have the value of the source, and new tables are copied', except => ['public.m']);

$s->source_sql(<<'SQL');
ALTER INDEX t_pkey RENAME TO "T key";
ALTER TABLE t RENAME CONSTRAINT t_n_check TO above_zero;
ALTER TABLE p RENAME CONSTRAINT p_t_fkey TO p_refers;
ALTER INDEX m_sum_idx RENAME TO by_sum;
SQL
$s->walferry_exits([qw(verify --schema)], 3, undef, 'a constraint or an index that has another name is a difference');
like($s->walferry_ok([qw(schema-diff --apply)])->{stdout}, qr/\A(ALTER .* RENAME .*\n){4}\z/, 'they are renamed, and not built again');
is( $s->target_sql(
		q{SELECT string_agg(conname, ',' ORDER BY conname COLLATE "C"), 'by_sum'::regclass FROM pg_constraint
		  WHERE conrelid IN ('t'::regclass, 'p'::regclass) AND contype <> 'n'}),
	'T key,above_zero,p_pkey,p_refers|by_sum',
	"to the source's names");

$s->source_sql('ALTER TABLE fresh ADD filled int; UPDATE fresh SET filled = 7; ALTER TABLE fresh ALTER filled SET NOT NULL');
like($s->walferry_ok([qw(schema-diff --apply)])->{stdout}, qr/"filled" without NOT NULL/, 'a column that was filled before it got NOT NULL is added');
$s->sync('--ddl', 'stop');
$s->walferry_ok([qw(schema-diff --apply)]);
is($s->target_sql(q{SELECT filled, attnotnull FROM fresh, pg_attribute WHERE attrelid = 'fresh'::regclass AND attname = 'filled'}),
	'7|t', 'and gets its values, and then its NOT NULL');

$s->source_sql('CREATE TABLE first (); ALTER TABLE fresh ADD CHECK (id < 5)');
$s->target_sql('INSERT INTO fresh VALUES (9, 0)');
$s->walferry_exits([qw(schema-diff --apply)], 1, qr/violated by some row/, 'DDL that the target refuses');
is($s->target_sql(q{SELECT to_regclass('first')}), q{}, 'leaves nothing half done');
$s->finish;

$s = $pair->scenario('mapped');
my @config = ('--config', $s->config(<<'YAML'));
exclude: [public.tmp_*]
tables:
  public.accounts: {target: gz.balances, rename: {num: amount}, exclude-columns: [card]}
YAML
$s->source_sql(<<'SQL');
CREATE TABLE accounts (id serial PRIMARY KEY, num int CHECK (num > 0), card text);
CREATE INDEX ON accounts (num);
CREATE VIEW nums AS SELECT num FROM accounts;
CREATE TABLE tmp_a (id int);
SQL
$s->target_sql('CREATE TABLE tmp_b (id int)');
$s->walferry_ok([ qw(schema-diff --apply --drop), @config ]);
is( $s->target_sql(
		q{INSERT INTO gz.balances (amount) VALUES (5) RETURNING *; TABLE nums; SELECT to_regclass('tmp_a'), to_regclass('tmp_b')}),
	"1|5\n5\n|tmp_b",
	'the mapping applies, and what it leaves out is not touched');
is($s->walferry_ok([ qw(schema-diff --drop), @config ])->{stdout}, q{}, 'nothing is left to do');
$s->finish;

done_testing();
