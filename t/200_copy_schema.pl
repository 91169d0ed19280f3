# What the copy brings over besides rows, and what it leaves out.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(schema_of slots);

my $pair = Walferry::Test->new;

{
	my $s = $pair->scenario('every kind');
	$s->source_sql('CREATE ROLE alice; CREATE ROLE bob');
	$s->target_sql('CREATE ROLE alice; CREATE ROLE bob');
	$s->source_sql(<<~'SQL');
		CREATE EXTENSION citext;
		CREATE SCHEMA "App; 1" AUTHORIZATION alice;
		GRANT USAGE ON SCHEMA public, "App; 1" TO bob;
		ALTER DEFAULT PRIVILEGES FOR ROLE alice GRANT SELECT ON TABLES TO bob;
		CREATE TYPE mood AS ENUM ('sad', 'ok');
		CREATE TYPE pair AS (a int, b mood);
		CREATE TYPE span AS RANGE (subtype = float8);
		CREATE DOMAIN small AS int CHECK (VALUE < 100);
		ALTER DOMAIN small ADD CONSTRAINT later CHECK (VALUE > -5) NOT VALID;
		CREATE COLLATION plain (locale = 'C');
		CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS $x$ SELECT $1 * 2; /* ';
		\restrict */ $x$;
		ALTER FUNCTION twice OWNER TO alice;
		REVOKE ALL ON FUNCTION twice FROM PUBLIC;
		CREATE OPERATOR ### (rightarg = int, function = twice);
		CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
		CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := 0; RETURN NEW; END';
		CREATE SEQUENCE tickets INCREMENT -3 MAXVALUE 1000 START 1000;
		CREATE SEQUENCE unused START 5;
		CREATE TABLE "App; 1"."it's" (
		  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s serial, t int DEFAULT nextval('tickets'),
		  n small, m mood[], p pair, r span, c citext UNIQUE, o text COLLATE plain,
		  g int GENERATED ALWAYS AS (twice(n)) STORED, EXCLUDE USING gist (r WITH &&)) WITH (fillfactor = 80);
		ALTER TABLE "App; 1"."it's" OWNER TO alice, ALTER o SET STATISTICS 50, ENABLE ROW LEVEL SECURITY;
		GRANT SELECT (n), UPDATE ON "App; 1"."it's" TO bob WITH GRANT OPTION;
		INSERT INTO "App; 1"."it's" (n, m, p, r, c) VALUES (1, '{ok}', '(1,sad)', '[1,2)', 'Aa'), (2, NULL, NULL, NULL, 'b');
		CREATE POLICY few ON "App; 1"."it's" TO bob USING (n < 5);
		CREATE TRIGGER stamp BEFORE INSERT ON "App; 1"."it's" FOR EACH ROW EXECUTE FUNCTION stamp();
		CREATE STATISTICS both_ways ON n, s FROM "App; 1"."it's";
		COMMENT ON COLUMN "App; 1"."it's".n IS 'a; comment';
		COMMENT ON CONSTRAINT "it's_pkey" ON "App; 1"."it's" IS 'key';

		-- Large enough for its keys to be built as indexes, side by side.
		CREATE TABLE big (id int, u int NOT NULL, d int, pad text, CONSTRAINT big_key PRIMARY KEY (id) INCLUDE (d),
		  UNIQUE (u) WITH (fillfactor = 70), UNIQUE (d) DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO big SELECT g, g, g, repeat('x', 900) FROM generate_series(1, 10000) g;
		CREATE INDEX big_twice ON big (twice(id));
		ALTER TABLE big REPLICA IDENTITY USING INDEX big_u_key, CLUSTER ON big_twice;

		CREATE TABLE events (id int, k int REFERENCES big, PRIMARY KEY (id, k)) PARTITION BY RANGE (id);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10) PARTITION BY HASH (k);
		CREATE TABLE events_1a PARTITION OF events_1 FOR VALUES WITH (modulus 1, remainder 0);
		CREATE TABLE events_rest PARTITION OF events DEFAULT;
		CREATE INDEX ON events (k);
		INSERT INTO events SELECT g, g FROM generate_series(1, 20) g;
		CREATE TABLE notes (id int, k int, FOREIGN KEY (id, k) REFERENCES events);
		ALTER TABLE notes REPLICA IDENTITY FULL;
		CREATE TABLE child_notes (extra text) INHERITS (notes);
		INSERT INTO notes VALUES (1, 1);
		INSERT INTO child_notes VALUES (2, 2, repeat(md5('x'), 20000));
		CREATE TABLE bare ();
		INSERT INTO bare SELECT FROM generate_series(1, 3);

		CREATE VIEW by_key AS SELECT id, u FROM big GROUP BY id;
		CREATE MATERIALIZED VIEW counts AS SELECT count(*) AS n FROM by_key;
		CREATE MATERIALIZED VIEW doubled AS SELECT n * 2 AS n FROM counts;
		CREATE UNIQUE INDEX ON counts (n);
		CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS one WITH NO DATA;
		CREATE RULE quiet AS ON DELETE TO by_key DO INSTEAD NOTHING;
		SQL
	$s->source_sql(
		q{SET client_min_messages = error; CREATE PUBLICATION theirs FOR TABLE big});

	my $result = $s->sync;
	unlike($result->{stderr}, qr/left out/, 'nothing is left out');
	$s->is_equal('rows, materialized views and sequences arrive', sequences => 1);
	is( schema_of($s, 'target'),
		schema_of($s, 'source', '--no-publications'),
		'the schemas are the same, but for the publication');
	is( $s->target_sql(
			q{SELECT (SELECT count(*) FROM pg_extension WHERE extname = 'walferry'),
			  (SELECT count(*) FROM pg_event_trigger), (SELECT count(*) FROM walferry_state.steps),
			  (SELECT count(*) FROM pg_stats WHERE tablename = 'big')}),
		'0|0|0|4',
		'without objects of walferry, with no step left, and analyzed');
	$s->finish;
}

{
	my $s = $pair->scenario('partly there');
	$s->source_sql(<<~'SQL');
		CREATE TYPE mood AS ENUM ('sad', 'ok');
		CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
		COMMENT ON FUNCTION f IS 'of the source';
		CREATE TABLE there (id serial PRIMARY KEY, m mood, n int, g int GENERATED ALWAYS AS (n + 1) STORED);
		CREATE INDEX not_brought ON there (n);
		CREATE TABLE missing (id int PRIMARY KEY REFERENCES there, m mood DEFAULT 'ok');
		CREATE VIEW v AS SELECT id FROM there;
		INSERT INTO there (m, n) VALUES ('ok', 5);
		INSERT INTO missing VALUES (1);
		SQL
	$s->target_sql(<<~'SQL');
		CREATE TYPE mood AS ENUM ('sad', 'ok');
		CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 2';
		CREATE TABLE there (own text DEFAULT 'mine', g int, n numeric, m mood, id bigint PRIMARY KEY);
		CREATE INDEX missing_pkey ON there (own);
		SQL
	$s->sync;
	is($s->target_sql('TABLE there; TABLE missing; TABLE v'),
		"mine|6|5|ok|1\n1|ok\n1", 'columns are matched by name, and the rest is created');
	is( $s->target_sql(
			q{SELECT f(), obj_description('f'::regproc), to_regclass('not_brought')}),
		'2||',
		'what the target has stays as it is');
	is( $s->target_sql(
			q{SELECT conname FROM pg_constraint WHERE conrelid = 'missing'::regclass
			  AND contype IN ('p', 'f') ORDER BY 1}),
		"missing_id_fkey\nmissing_pkey1",
		'a key whose name is taken gets another');
	$s->finish;
}

{
	my $s = $pair->scenario('left out');
	my $folder = $s->tempdir;
	$s->source_sql(<<~"SQL");
		CREATE ROLE carol;
		CREATE TABLESPACE fast LOCATION '$folder';
		CREATE TABLE t (id int PRIMARY KEY USING INDEX TABLESPACE fast) TABLESPACE fast;
		ALTER TABLE t OWNER TO carol;
		CREATE TABLE u (id int PRIMARY KEY);
		GRANT SELECT ON u TO carol, bob;
		CREATE UNLOGGED TABLE scratch AS SELECT 1 AS id;
		CREATE FOREIGN DATA WRAPPER far;
		CREATE SERVER away FOREIGN DATA WRAPPER far;
		CREATE USER MAPPING FOR bob SERVER away OPTIONS (password 'hunter2');
		INSERT INTO t VALUES (1);
		SQL
	my $log = $s->sync->{stderr};
	like($log, qr/left out the owner of table public\.t: .*"carol"/, 'an owner is listed');
	like($log, qr/left out grants on table public\.u: .*"carol"/, 'so is a grant');
	like($log, qr/left out the tablespace of table public\.t, .*t_pkey: .*"fast"/,
		'a tablespace');
	like($log, qr/left out the later changes to public\.scratch/, 'an unlogged table');
	like($log, qr/left out user mapping .*: it holds a password/, 'and a password');
	$s->is_equal('the rows arrive all the same');
	is($s->target_sql(q{SELECT has_table_privilege('bob', 'u', 'SELECT')}),
		't', 'and so do the other grants');
	like($s->walferry('status')->{stdout}, qr/carol/, 'status keeps the warnings');
	$s->finish;
}

{
	my $s = $pair->scenario('refused');
	$s->source_sql(<<~'SQL');
		CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE a (id int PRIMARY KEY);
		CREATE TABLE b (id int PRIMARY KEY, note text);
		SQL
	my $untouched = sub {
		is( slots($s)
			  . $s->target_sql(
				q{SELECT to_regnamespace('walferry_state'), to_regclass('a'), to_regtype('mood')}),
			'||',
			"$_[0]: no slot, and nothing on the target");
	};

	$s->target_sql('CREATE TABLE b (id int PRIMARY KEY)');
	my $result = $s->walferry('run', '--until', 'now');
	ok($result->{exit} != 0 && $result->{stderr} =~ /\bnote\b/, 'a missing column is named');
	$untouched->('a missing column');

	$s->target_sql('DROP TABLE b; CREATE TYPE b AS ENUM ()');
	$s->walferry_exits([ 'run', '--until', 'now' ], 1,
		qr/could not create table public\.b on the target: type "b" already exists/);
	$untouched->('a table that cannot be created');

	$s->target_sql('DROP TYPE b');
	for my $case ([ 'echo "pg_dump (PostgreSQL) 12.1"', qr/too old/ ],
		[ '[ "$1" = --version ] && echo "pg_dump (PostgreSQL) 99.0" || echo PGDMP', qr/damaged/ ])
	{
		my $program = $s->config("#!/bin/sh\n$case->[0]\n");
		chmod 0755, $program;
		$result = $s->walferry('run', '--until', 'now', '--pg-dump', $program);
		ok($result->{exit} != 0 && $result->{stderr} =~ $case->[1], "pg_dump: $case->[1]");
		$untouched->('a bad pg_dump');
	}
	$s->finish;
}

{
	my $s = $pair->scenario('latin1', source_createdb => 'ENCODING LATIN1 TEMPLATE template0');
	$s->source_sql(<<~'SQL');
		CREATE TYPE U&"s\00e4ule" AS ENUM (U&'\00fc');
		CREATE TABLE U&"caf\00e9" (U&"cl\00e9" text PRIMARY KEY DEFAULT U&'\00df', j jsonb, a text[]);
		CREATE TABLE as_text (k U&"s\00e4ule" PRIMARY KEY, t text);
		INSERT INTO U&"caf\00e9" VALUES (U&'\00e5\00ff', U&'"\00e9"', ARRAY[U&'\00f1']);
		INSERT INTO as_text VALUES (U&'\00fc', U&'\00a3');
		SQL
	$s->sync;
	$s->is_equal('LATIN1 becomes UTF8, in binary and as text');
	is($s->target_sql('SELECT convert_to(t, $$UTF8$$), octet_length(t) FROM as_text'),
		'\xc2a3|2', 'and is stored so');
	$s->finish;
}

SKIP:
{
	my $s = $pair->scenario('extension');
	my $setting = $s->source_sql(
		q{SELECT min(name) FROM pg_settings WHERE name IN ('extension_destdir', 'extension_control_path')}
	);
	skip 'these servers cannot load an extension from another folder', 3
	  if !$setting
	  || $ENV{WALFERRY_TEST_SOURCE_PREFIX} ne $ENV{WALFERRY_TEST_TARGET_PREFIX};

	my $root = $s->tempdir;
	my $shared = $s->source_sql(q{SELECT setting FROM pg_config WHERE name = 'SHAREDIR'});
	my ($folder, $value) =
	  $setting eq 'extension_destdir'
	  ? ("$root$shared/extension", $root)
	  : ("$root/extension", "$root:\$system");
	PostgreSQL::Test::Utils::system_or_bail('mkdir', '-p', $folder);
	append_to_file("$folder/units.control", "default_version = '1'\n");
	append_to_file("$folder/units--1.sql", <<~'SQL');
		CREATE TABLE units (id serial PRIMARY KEY, name text, standard bool NOT NULL DEFAULT false);
		CREATE TABLE unit_cache (n int PRIMARY KEY);
		INSERT INTO units (name, standard) VALUES ('metre', true);
		SELECT pg_extension_config_dump('units', 'WHERE NOT standard');
		SELECT pg_extension_config_dump('units_id_seq', '');
		SQL
	$s->both_sql('ALTER DATABASE ' . $s->dbname . " SET $setting = '$value'");
	$s->source_sql(
		q{CREATE EXTENSION units; INSERT INTO units (name) VALUES ('cubit'); INSERT INTO unit_cache VALUES (1)}
	);
	$s->sync;
	$s->is_equal('a configuration table gets the rows of the user',
		only => [ 'public.units', 'public.units_id_seq' ], sequences => 1);
	is($s->target_sql('SELECT count(*) FROM unit_cache'), 0, 'its other tables get none');
	$s->finish;
}

SKIP:
{
	skip 'no program to make a terminal with', 3 if !have_program('script');
	my $s = $pair->scenario('terminal');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
	my $result = Walferry::Test::Process->run(
		[ 'script', '-qec', 'walferry run --until now --name ' . $s->name, '/dev/null' ],
		env => {
			SHELL => '/bin/sh',
			TERM => 'xterm',
			WALFERRY_SOURCE => $s->source_conninfo,
			WALFERRY_TARGET => $s->target_conninfo
		});
	like($result->{stdout}, qr/tables \d\/1 +\[[#-]{20}\] +\d+%/, 'a terminal gets bars');
	unlike($s->walferry_ok([ 'resync', 'public.t' ])->{stderr}, qr/\[[#-]{20}\]|\e/,
		'a file gets none');
	$s->finish;
}

done_testing();
