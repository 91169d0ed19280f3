# The recorder takes no lock of its own, and replicates the rarer kinds of objects.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema warnings_of);

my $pair = Walferry::Test->new(bare => 1);
$_->safe_psql('postgres', 'CREATE ROLE reader') for $pair->source, $pair->target;

my $s = $pair->scenario('locks');
$s->source_sql(<<'SQL');
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE DOMAIN amount AS int;
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
CREATE TABLE free (id int PRIMARY KEY, a int, b int);
CREATE TABLE busy (id serial PRIMARY KEY, m mood DEFAULT 'sad' CHECK (m <> 'ok'), n amount, free int REFERENCES free,
  g int GENERATED ALWAYS AS (twice(id)) STORED);
CREATE INDEX busy_index ON busy (twice(n)) WHERE m = 'sad';
CREATE POLICY only_sad ON busy USING (m = 'sad');
CREATE VIEW joined AS SELECT a, b, m FROM free JOIN busy ON busy.free = free.id;
CREATE SCHEMA other;
INSERT INTO free VALUES (1, 1, 2); INSERT INTO busy (free) VALUES (1);
SQL
$s->sync;
is($s->source_sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'walferry'}), 0, 'the server has no file of walferry');

my $holder = $s->source_session;
$holder->query_safe('BEGIN; LOCK TABLE busy');
for my $sql (
	# From version 18 on these take a lock themselves.
	$s->source->pg_version < 18 ? ('GRANT SELECT ON busy TO reader', 'GRANT UPDATE (m) ON busy TO reader') : (),
	'GRANT INSERT ON ALL TABLES IN SCHEMA public TO reader',
	q{ALTER TYPE mood RENAME VALUE 'sad' TO 'low'},
	q{ALTER TYPE mood ADD VALUE 'glad'},
	'ALTER TYPE mood RENAME TO feeling',
	'ALTER DOMAIN amount SET SCHEMA other',
	'ALTER FUNCTION twice RENAME TO double',
	'ALTER INDEX busy_index RENAME TO renamed_index',
	'ALTER SEQUENCE busy_id_seq RENAME TO renamed_sequence',
	'ALTER TABLE free RENAME a TO x; ALTER TABLE free RENAME b TO a; ALTER TABLE free RENAME x TO b',
	'ALTER TABLE free RENAME id TO key',
	'ALTER TABLE free RENAME TO idle',
	'ALTER TABLE idle ADD c int DEFAULT 3',
	q{COMMENT ON VIEW joined IS 'a view'},
	'ALTER VIEW joined RENAME TO both_tables',
	'ALTER SCHEMA other RENAME TO another')
{
	my ($status, undef, $error) = $s->source->psql($s->dbname, "SET statement_timeout = '20s'; $sql");
	is("$status$error", 0, "beside a locked table: $sql");
}
$holder->quit;
$s->source_sql('INSERT INTO idle VALUES (2, 3, 4)');
$s->sync;
$s->is_equal('the rows agree');
is_same_schema($s, 'and the schemas');
is(warnings_of($s), q{}, 'no record was lost');
$s->finish;

$s = $pair->scenario('kinds');
$s->sync;
for my $sql (
	<<~'SQL',
	CREATE SCHEMA other;
	CREATE COLLATION plain (locale = 'C');
	CREATE TYPE pair AS (a int, b int);
	CREATE FUNCTION to_pair(int) RETURNS pair IMMUTABLE LANGUAGE sql AS 'SELECT $1, $1';
	CREATE CAST (int AS pair) WITH FUNCTION to_pair AS ASSIGNMENT;
	CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = '0', combinefunc = int4pl, parallel = safe);
	CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq, commutator = ===, restrict = eqsel, hashes);
	CREATE OPERATOR CLASS same_ops FOR TYPE int USING hash AS OPERATOR 1 ===, FUNCTION 1 hashint4(int);
	CREATE TEXT SEARCH DICTIONARY words (template = simple, accept = false);
	CREATE TEXT SEARCH CONFIGURATION talk (copy = english);
	ALTER TEXT SEARCH CONFIGURATION talk ALTER MAPPING FOR asciiword WITH words, english_stem;
	CREATE FOREIGN DATA WRAPPER wrapper OPTIONS (level '1');
	CREATE SERVER far VERSION '1' FOREIGN DATA WRAPPER wrapper OPTIONS (place 'here');
	CREATE FOREIGN TABLE remote (id int OPTIONS (called 'key') NOT NULL) SERVER far OPTIONS (called 'it');
	ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	CREATE TABLE t (id int PRIMARY KEY, word text COLLATE plain, v tsvector GENERATED ALWAYS AS (to_tsvector('talk', word)) STORED);
	CREATE INDEX ON t USING hash (id same_ops);
	CREATE VIEW sums AS SELECT total(id)::pair FROM t WHERE id === 1;
	INSERT INTO t VALUES (1, 'running dogs');
	SQL
	<<~'SQL',
	ALTER COLLATION plain RENAME TO bytes; ALTER AGGREGATE total(int) SET SCHEMA other; ALTER OPERATOR === (int, int) SET (join = eqjoinsel);
	ALTER TEXT SEARCH DICTIONARY words (accept = true); ALTER TEXT SEARCH CONFIGURATION talk DROP MAPPING FOR email;
	ALTER SERVER far OPTIONS (SET place 'there', ADD size '2'); GRANT USAGE ON FOREIGN SERVER far TO reader;
	ALTER FOREIGN TABLE remote ADD n int, OPTIONS (DROP called); ALTER FOREIGN TABLE remote RENAME id TO key;
	ALTER DEFAULT PRIVILEGES IN SCHEMA other GRANT USAGE ON SEQUENCES TO reader; COMMENT ON CAST (int AS pair) IS 'a cast';
	INSERT INTO t VALUES (2, 'running cats');
	SQL
	<<~'SQL')
	DROP VIEW sums; DROP TABLE t; DROP CAST (int AS pair); DROP AGGREGATE other.total(int); DROP OPERATOR FAMILY same_ops USING hash;
	DROP OPERATOR === (int, int); DROP COLLATION bytes; DROP TEXT SEARCH DICTIONARY words CASCADE; DROP FOREIGN DATA WRAPPER wrapper CASCADE;
	ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM reader; ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO PUBLIC;
	SQL
{
	my ($label) = $sql =~ /(\w+)/;
	$s->source_sql($sql);
	$s->sync;
	is_same_schema($s, "$label: the schemas agree");
	$s->is_equal("$label: and the rows");
}
is(warnings_of($s), q{}, 'without a warning');

my $OURS = q{SELECT (SELECT count(*) FROM pg_event_trigger) + (SELECT count(*) FROM pg_namespace WHERE nspname ~ 'walferry') + (SELECT count(*) FROM pg_publication)};
$s->walferry_ok(['drop']);
is($s->source_sql($OURS), 0, 'drop leaves nothing');
$s->finish;

$s = $pair->scenario('administrator', createdb => 'OWNER reader');
my @client = ('--source', $s->source_conninfo . ' user=reader');
$s->source_sql('ALTER ROLE reader LOGIN REPLICATION; SET ROLE reader; CREATE TABLE t (id int PRIMARY KEY)');
$s->source_sql(walferry(qw(--generate recorder-sql))->{stdout});
unlike($s->sync(@client)->{stderr}, qr/will not be replicated/, q{an administrator's recorder serves an ordinary role});
$s->source_sql('SET ROLE reader; CREATE TYPE mood AS ENUM ($$ok$$); CREATE TABLE u (id int PRIMARY KEY, m mood); INSERT INTO u VALUES (1, $$ok$$)');
$s->sync(@client);
is_same_schema($s, 'DDL arrives');
$s->is_equal('and rows');

$s->source_sql('ALTER TABLE walferry.recorder_objects RENAME TO gone');
is(($s->source->psql($s->dbname, 'SET ROLE reader; ALTER TABLE t ADD c int DEFAULT 1'))[0], 0, q{a broken recorder does not fail the user's DDL});
$s->source_sql('ALTER TABLE walferry.gone RENAME TO recorder_objects; INSERT INTO t VALUES (1)');
$s->sync(@client);
$s->is_equal('and the client makes up for it');
$s->finish;

done_testing();
