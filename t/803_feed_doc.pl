# Runs the consumer of docs/feed/feed.md, and its recipe for psql.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;
use Walferry::Test::Replay qw(:all);

my $pair = Walferry::Test->new;
my $page = slurp_file('docs/feed/feed.md');

my $s = $pair->scenario('consumer');
$s->source_sql(<<~'SQL');
	CREATE TABLE t (id int PRIMARY KEY, a text, b text, gone int); ALTER TABLE t ALTER b SET STORAGE EXTERNAL;
	INSERT INTO t VALUES (1, 'a', repeat('b', 3000)), (2, 'a', 'b');
	CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1); CREATE TABLE w (id int PRIMARY KEY); INSERT INTO w VALUES (1)
	SQL
stream($s);
$s->source_sql(<<~'SQL');
	UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; ALTER TABLE t DROP gone, ADD n numeric DEFAULT 1.50;
	ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME TO x; ALTER TABLE u ALTER id TYPE int USING id + 1; TRUNCATE w
	SQL
stream($s);
my ($consumer) = $page =~ /^```python\n(.*?)^```/ms;
my $result = Walferry::Test::Process->run([ 'python3', $s->config($consumer) ], stdin => feed_text($s) . '{"op":');
is($result->{stdout}, qq(public.u {"id": 2}\npublic.x {"b": "@{[ 'b' x 3000 ]}", "c": "a", "id": 3, "n": "1.50"}\n), 'the consumer has the tables')
  or diag $result->{stderr};
$s->finish;

$s = $pair->scenario('psql');
$s->both_sql(<<~'SQL');
	CREATE TYPE mood AS ENUM ('ok');
	CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, m mood, twice int GENERATED ALWAYS AS (id * 2) STORED);
	CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE, j json, at timestamptz); ALTER TABLE child REPLICA IDENTITY FULL;
	CREATE TABLE counted (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, big text, m mood);
	ALTER TABLE counted ALTER big SET STORAGE EXTERNAL; CREATE TABLE retyped (id serial PRIMARY KEY, a text DEFAULT 'x')
	SQL
my ($recipe) = $page =~ /^```sh\n(walferry stream [^\n]*--format sql.*?)^```/ms;
my $run_recipe = sub {
	return Walferry::Test::Process->run([ 'bash', '-c', 'cd "$FOLDER" && ' . $recipe ],
		env => { FOLDER => $s->tempdir, SOURCE => $s->source_conninfo, TARGET => $s->target_conninfo . q{ options='-c session_replication_role=replica'} });
};
for my $sql (<<~'ROWS', <<~'CHANGES')
	INSERT INTO parent (m) VALUES ('ok'), (NULL); INSERT INTO child SELECT id, '{}', now() FROM parent, generate_series(1, 2);
	INSERT INTO counted (big, m) SELECT repeat('x', 3000), 'ok' FROM generate_series(1, 3); INSERT INTO retyped DEFAULT VALUES;
	CREATE SCHEMA "o'd"; CREATE TABLE "o'd"."a ""b" ("x
	\! y" text PRIMARY KEY); INSERT INTO "o'd"."a ""b" VALUES (E'\n\\q\n:a '' é')
	ROWS
	UPDATE counted SET id = DEFAULT WHERE id = 1; UPDATE counted SET n = DEFAULT WHERE id = 2; UPDATE counted SET m = NULL WHERE id = 3;
	ALTER TABLE retyped ALTER a DROP DEFAULT, ALTER a TYPE int USING 1, ALTER id TYPE bigint;
	UPDATE parent SET m = 'ok'; UPDATE child SET j = '[]' WHERE ctid = '(0,1)'; DELETE FROM parent WHERE id = 2;
	ALTER TABLE "o'd"."a ""b" SET SCHEMA public; ALTER TABLE "a ""b" ADD id serial; ALTER TABLE "a ""b" DROP CONSTRAINT "a ""b_pkey", ADD PRIMARY KEY (id)
	CHANGES
{
	$s->source_sql($sql);
	$result = $run_recipe->();
	is($result->{exit}, 0, 'psql runs the statements') or diag $result->{stderr};
	$s->is_equal;
}
like($s->target_sql(q{SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'retyped'::regclass}), qr/nextval/, 'a default that fits stays');

SKIP:
{
	my $table = 'CREATE TABLE computed (a int, id int GENERATED ALWAYS AS (a + 1) STORED PRIMARY KEY)';
	skip 'pgoutput may not send generated columns', 3 if !grep { $_ eq 'walferry' } decoders();
	$s->source_sql("$table; INSERT INTO computed VALUES (1); UPDATE computed SET a = 2");
	like($run_recipe->()->{stderr}, qr/has the generated column "id", which is missing here.*pg_dump/s, 'a generated key is asked for');
	$s->target_sql($table);
	is($run_recipe->()->{exit}, 0, 'and the file still has the transaction');
	$s->is_equal;
}
$s->finish;

done_testing();
