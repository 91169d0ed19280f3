# A new object gets exactly the source's privileges, and what DDL leaves out is
# kept for cutover, as grave or minor.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(omissions_of warnings_of);

my $pair = Walferry::Test->new;
$_->safe_psql('postgres', 'CREATE ROLE reader; CREATE ROLE keeper; CREATE ROLE nosy') for $pair->source, $pair->target;
$pair->source->safe_psql('postgres', 'CREATE ROLE stranger');

my $PRIVILEGES = <<'SQL';
SELECT name, grantee::regrole::text, string_agg(privilege_type, ',' ORDER BY privilege_type) FROM (
  SELECT relname, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
  FROM pg_class WHERE relkind IN ('r', 'v', 'S') AND relnamespace = 'app'::regnamespace
  UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = 'app.shut'::regclass
  UNION ALL SELECT proname, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE pronamespace = 'app'::regnamespace
  UNION ALL SELECT typname, coalesce(typacl, acldefault('T', typowner)) FROM pg_type WHERE typname = 'mood'
  UNION ALL SELECT nspname, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace WHERE nspname = 'app'
) o (name, acl), aclexplode(acl) WHERE privilege_type <> 'MAINTAIN' GROUP BY 1, 2 ORDER BY 1, 2
SQL

for my $way (qw(streamed compared))
{
	my $s = $pair->scenario($way);
	$s->sync if $way eq 'streamed';
	$s->target_sql(<<~'SQL');
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO nosy, reader;
		ALTER DEFAULT PRIVILEGES REVOKE TRIGGER ON TABLES FROM postgres;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO nosy, PUBLIC;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO nosy;
		ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
		ALTER DEFAULT PRIVILEGES REVOKE ALL ON TYPES FROM PUBLIC;
		SQL
	$s->source_sql(<<~'SQL');
		CREATE SCHEMA app AUTHORIZATION keeper;
		CREATE TABLE app.shut (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s serial, shown text);
		GRANT SELECT (shown) ON app.shut TO reader;
		CREATE VIEW app.v AS TABLE app.shut;
		CREATE TYPE app.mood AS ENUM ();
		CREATE FUNCTION app.open() RETURNS int LANGUAGE sql AS 'SELECT 1';
		SET ROLE keeper;
		ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
		ALTER DEFAULT PRIVILEGES REVOKE REFERENCES ON TABLES FROM keeper;
		ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO reader;
		ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
		CREATE TABLE app.kept (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
		CREATE FUNCTION app.closed() RETURNS int LANGUAGE sql AS 'SELECT 1';
		SQL
	$way eq 'streamed' ? $s->sync : $s->walferry_ok([qw(schema-diff --apply)]);
	is($s->target_sql($PRIVILEGES), $s->source_sql($PRIVILEGES), "$way: the default privileges of either side do not show");
	unlike(warnings_of($s), qr/refused|another role/, 'and nothing was refused') if $way eq 'streamed';
	$s->finish;
}

my $s = $pair->scenario('losses');
my @config = ('--config', $s->config(<<'YAML'));
exclude: [hr.*]
tables:
  public.t: {exclude-columns: [card]}
YAML
$s->source_sql(<<'SQL');
CREATE SCHEMA hr;
CREATE TABLE hr.staff (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY, v int, card text);
CREATE TABLE granted (id int PRIMARY KEY);
GRANT SELECT ON granted TO reader;
CREATE FUNCTION lost(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1';
CREATE TYPE pair AS (a int);
CREATE DOMAIN gone AS int;
SQL
$s->sync(@config);
$s->target_sql(<<'SQL');
DROP FUNCTION lost; DROP DOMAIN gone;
GRANT SELECT ON granted TO keeper WITH GRANT OPTION;
SET ROLE keeper; GRANT SELECT ON granted TO reader;
SQL

my @cases = (
	[ 'ALTER TABLE t ADD CONSTRAINT positive CHECK (lost(v) > 0)', qr/constraint "positive"/ ],
	[ 'CREATE UNIQUE INDEX once ON t (lost(v))', qr/index "once"/ ],
	[ 'CREATE INDEX fast ON t (lost(v))', qr/index "fast"/ ],
	[ 'CREATE VIEW staff AS TABLE hr.staff', qr/view "public.staff"/ ],
	[ 'ALTER TABLE t ADD CONSTRAINT one_card UNIQUE (card)', qr/constraint "one_card"/ ],
	[ q{CREATE FUNCTION boss() RETURNS hr.staff LANGUAGE sql AS 'TABLE hr.staff'}, qr/function "public.boss"/ ],
	[ 'CREATE POLICY hide ON t AS RESTRICTIVE USING (card IS NULL)', qr/policy "hide"/ ],
	[ 'CREATE POLICY theirs ON t AS RESTRICTIVE TO stranger USING (false)', qr/policy "theirs"/ ],
	[ 'GRANT SELECT ON t TO stranger', qr/GRANT SELECT ON TABLE "public"."t" TO "stranger"/ ],
	[ 'REVOKE SELECT ON granted FROM reader', qr/REVOKE SELECT ON TABLE "public"."granted" FROM "reader"/ ],
	[ 'CREATE AGGREGATE total (int) (sfunc = int4pl, stype = int, finalfunc = lost)', qr/aggregate public.total/ ],
	[ 'CREATE ACCESS METHOD other TYPE INDEX HANDLER bthandler', qr/method other: CREATE ACCESS METHOD other TYPE/ ],
	[ 'CREATE TYPE hr.shell', qr/hr.shell/ ],
	[
		'ALTER DEFAULT PRIVILEGES FOR ROLE keeper IN SCHEMA public GRANT SELECT ON TABLES TO stranger',
		qr/FOR ROLE "keeper" IN SCHEMA "public" GRANT SELECT ON TABLES TO "stranger"/
	],
	[
		'ALTER DEFAULT PRIVILEGES FOR ROLE stranger REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC',
		qr/FOR ROLE "stranger" REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC/
	],
	[ 'REVOKE USAGE ON LANGUAGE sql FROM PUBLIC', qr/REVOKE USAGE ON LANGUAGE sql/ ],
	[
		q{CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w;
		  CREATE USER MAPPING FOR reader SERVER far OPTIONS (token 'hunter2')},
		qr/CREATE USER MAPPING of user mapping reader on server far/
	],
	[
		'ALTER TABLE walferry.recorder_objects ADD CONSTRAINT broken CHECK (false) NOT VALID;
		  GRANT INSERT ON t TO reader; ALTER TABLE walferry.recorder_objects DROP CONSTRAINT broken',
		qr/GRANT, which could not be recorded/
	]);
$s->source_sql($_->[0]) for @cases;
$s->sync(@config);
my $omitted = omissions_of($s);
like($omitted, $_->[1], "left out: $_->[1]") for @cases;
unlike(warnings_of($s), qr/hunter2/, 'no warning has the options of a user mapping');

$s->source_sql('ALTER TYPE pair ADD ATTRIBUTE b gone');
$s->walferry_exits([ qw(run --until now), @config ], 4, qr/could not alter type "public.pair"/,
	'a change of what values consist of is never passed over');
$s->target_sql('CREATE DOMAIN gone AS int');
$s->sync(@config);
$s->finish;

$s = $pair->scenario('validation');
$s->source_sql(<<'SQL');
CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
INSERT INTO a VALUES (1); INSERT INTO b VALUES (1);
SQL
$s->sync;
$s->target_sql('INSERT INTO b VALUES (2)');
$s->source_sql('ALTER TABLE a ADD r float8 DEFAULT random(); ALTER TABLE b ADD FOREIGN KEY (id) REFERENCES a');
$s->sync;
like(omissions_of($s), qr/VALIDATE CONSTRAINT b_id_fkey/, 'a foreign key that fails after a copy is left out');
$s->finish;

$s = $pair->scenario('half applied');
$s->both_sql(q{CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY)});
$s->target_sql('INSERT INTO t VALUES (0)');
$s->source_sql('ALTER TABLE t ADD CHECK (id > 0)');
$s->walferry_exits([qw(schema-diff --apply)], 1, qr/Nothing has been applied/, 'schema-diff says that it has applied nothing');
$s->source_sql(q{ALTER TYPE mood ADD VALUE 'bad'});
$s->walferry_exits([qw(schema-diff --apply)], 1, qr/Nothing but new enum values has been applied/, 'or only enum values');
$s->finish;

done_testing();
