# Migrations as Rails, Django, Flyway and online schema-change tools write them: first under a
# running client, then all at once as a backlog.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_in_step is_same_schema warnings_of);

my $SETUP = <<'SQL';
CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
CREATE TABLE users (id serial PRIMARY KEY, name varchar(50), age varchar, born timestamp(6), prefs json, score numeric(8, 3));
CREATE TABLE posts (id serial PRIMARY KEY, user_id int REFERENCES users, title text, state int NOT NULL DEFAULT 0, at timestamp);
INSERT INTO users (name, age, born, prefs, score)
  SELECT 'u' || g, g, '2001-07-01 12:00'::timestamp + g * interval '1 day', '{"b": 1,  "a": null}', g / 7.0 FROM generate_series(1, 20) g;
INSERT INTO posts (user_id, title, at) SELECT g, 't' || g % 10, '2020-03-29 02:30' FROM generate_series(1, 20) g;
SQL

my @MIGRATIONS = (
	'Rails: columns with defaults' => <<'SQL',
BEGIN;
ALTER TABLE "users" ADD "admin" boolean DEFAULT FALSE NOT NULL, ADD "note" text DEFAULT '', ADD "meta" jsonb DEFAULT '{"a": null}',
  ADD "nothing" jsonb DEFAULT 'null', ADD "tags" varchar[] DEFAULT '{}', ADD grid int[] DEFAULT '[0:1][1:1]={{1},{NULL}}',
  ADD code char(4) DEFAULT 'a', ADD word text DEFAULT 'NULL', ADD blob bytea DEFAULT '\x005c', ADD price money DEFAULT 1.5,
  ADD area box DEFAULT '(1,1),(0,0)', ADD ip inet DEFAULT '10.0.0.1', ADD "created_at" timestamp(6) DEFAULT CURRENT_TIMESTAMP NOT NULL;
INSERT INTO schema_migrations VALUES ('1');
COMMIT;
SQL
	'Rails: change_column' => <<'SQL',
SET timezone = 'UTC';
BEGIN;
ALTER TABLE "users" ALTER COLUMN "born" TYPE timestamptz, ALTER COLUMN "name" TYPE text;
ALTER TABLE "users" ALTER COLUMN "prefs" TYPE jsonb, ALTER COLUMN "score" TYPE decimal(8, 1);
UPDATE "users" SET "age" = '0' WHERE id = 3;
COMMIT;
SET timezone = 'Europe/Berlin';
ALTER TABLE "posts" ALTER COLUMN "at" TYPE timestamptz;
ALTER TABLE "users" ALTER COLUMN "age" TYPE integer USING CAST("age" AS integer);
SQL
	'Rails: rename_table, a join table, an enum' => <<'SQL',
BEGIN;
ALTER TABLE "posts" RENAME TO "articles";
ALTER INDEX "posts_pkey" RENAME TO "articles_pkey";
ALTER TABLE "public"."posts_id_seq" RENAME TO "articles_id_seq";
CREATE TABLE "articles_users" ("article_id" bigint NOT NULL, "user_id" bigint NOT NULL);
ALTER TABLE articles_users REPLICA IDENTITY FULL;
INSERT INTO articles_users SELECT id, user_id FROM articles;
CREATE TYPE status AS ENUM ('draft', 'live');
ALTER TABLE articles ALTER state DROP DEFAULT;
ALTER TABLE articles ALTER state TYPE status USING (CASE state WHEN 0 THEN 'draft' ELSE 'live' END)::status;
ALTER TABLE articles ALTER state SET DEFAULT 'draft';
INSERT INTO articles (user_id) VALUES (1);
COMMIT;
ALTER TABLE "users" DISABLE TRIGGER ALL; ALTER TABLE "articles" DISABLE TRIGGER ALL;
INSERT INTO articles (user_id) VALUES (2);
ALTER TABLE "users" ENABLE TRIGGER ALL; ALTER TABLE "articles" ENABLE TRIGGER ALL;
SELECT setval('articles_id_seq', 100);
SQL
	'Rails: a unique index that fails at first' => <<'SQL',
\set ON_ERROR_STOP off
CREATE UNIQUE INDEX CONCURRENTLY index_articles_on_title ON articles (title);
\set ON_ERROR_STOP on
UPDATE articles SET title = title || id;
DROP INDEX CONCURRENTLY IF EXISTS index_articles_on_title;
CREATE UNIQUE INDEX CONCURRENTLY index_articles_on_title ON articles (title);
\set ON_ERROR_STOP off
CREATE UNIQUE INDEX CONCURRENTLY index_users_on_note ON users (note);
\set ON_ERROR_STOP on
UPDATE users SET note = id;
REINDEX INDEX CONCURRENTLY index_users_on_note;
ALTER TABLE users ADD CONSTRAINT note_key UNIQUE USING INDEX index_users_on_note;
ALTER TABLE users ALTER note DROP DEFAULT;
ALTER TABLE users ADD CONSTRAINT filled CHECK (name IS NOT NULL) NOT VALID;
ALTER TABLE users VALIDATE CONSTRAINT filled;
ALTER TABLE users ALTER name SET NOT NULL;
ALTER TABLE users DROP CONSTRAINT filled;
SQL
	'Django: AddField and AlterField' => <<'SQL',
BEGIN;
ALTER TABLE "articles" ADD COLUMN "slug" varchar(50) DEFAULT 'x' NOT NULL;
ALTER TABLE "articles" ALTER COLUMN "slug" DROP DEFAULT;
ALTER TABLE "articles" ADD COLUMN "editor_id" integer DEFAULT 1 NOT NULL
  CONSTRAINT "editor_fk" REFERENCES "users"("id") DEFERRABLE INITIALLY DEFERRED; SET CONSTRAINTS "editor_fk" IMMEDIATE;
ALTER TABLE "articles" ALTER COLUMN "editor_id" DROP DEFAULT;
ALTER TABLE "articles" ALTER COLUMN "title" SET DEFAULT '';
UPDATE "articles" SET "title" = 'untitled' || id WHERE "title" IS NULL; SET CONSTRAINTS ALL IMMEDIATE;
ALTER TABLE "articles" ALTER COLUMN "title" SET NOT NULL;
ALTER TABLE "articles" ALTER COLUMN "title" DROP DEFAULT;
CREATE INDEX "slug_like" ON "articles" ("slug" varchar_pattern_ops);
COMMIT;
SQL
	'Django: BigAutoField, and serial to identity' => <<'SQL',
BEGIN;
SET CONSTRAINTS "editor_fk" IMMEDIATE; ALTER TABLE "articles" DROP CONSTRAINT "editor_fk";
ALTER TABLE "users" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;
DROP SEQUENCE IF EXISTS "users_id_seq" CASCADE;
CREATE SEQUENCE "users_id_seq";
ALTER TABLE "users" ALTER COLUMN "id" SET DEFAULT nextval('"users_id_seq"');
SELECT setval('"users_id_seq"', MAX("id")) FROM "users";
ALTER SEQUENCE "users_id_seq" OWNED BY "users"."id";
ALTER TABLE "articles" ALTER COLUMN "editor_id" TYPE bigint USING "editor_id"::bigint;
ALTER TABLE "articles" ADD CONSTRAINT "editor_fk" FOREIGN KEY ("editor_id") REFERENCES "users" ("id") DEFERRABLE INITIALLY DEFERRED;
COMMIT;
BEGIN;
ALTER TABLE articles ALTER id DROP DEFAULT;
DROP SEQUENCE articles_id_seq;
ALTER TABLE articles ALTER id ADD GENERATED BY DEFAULT AS IDENTITY (RESTART 200);
INSERT INTO users (name) VALUES ('big');
INSERT INTO articles (title, slug, editor_id) VALUES ('new', 'n', 21);
COMMIT;
SQL
	'Flyway: a new primary key' => <<'SQL',
BEGIN;
ALTER TABLE articles ADD uuid uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE articles_users ADD article_uuid uuid;
UPDATE articles_users j SET article_uuid = a.uuid FROM articles a WHERE a.id = j.article_id;
ALTER TABLE articles_users DROP article_id;
ALTER TABLE articles DROP id;
ALTER TABLE articles RENAME uuid TO id;
ALTER TABLE articles ADD PRIMARY KEY (id);
ALTER TABLE articles_users ADD PRIMARY KEY (article_uuid, user_id), ADD FOREIGN KEY (article_uuid) REFERENCES articles;
COMMIT;
DELETE FROM articles_users WHERE user_id = 4;
SQL
	'Flyway: duplicates go before a key comes' => <<'SQL',
CREATE TABLE tags (name text, n int);
ALTER TABLE tags REPLICA IDENTITY FULL;
INSERT INTO tags VALUES ('a', 1), ('a', 1), ('b', 2);
BEGIN;
DELETE FROM tags a USING tags b WHERE a.ctid < b.ctid AND a.name = b.name;
ALTER TABLE tags ADD PRIMARY KEY (name);
COMMIT;
BEGIN;
ALTER TABLE tags DROP CONSTRAINT tags_pkey;
UPDATE tags SET name = upper(name);
ALTER TABLE tags ADD PRIMARY KEY (name, n);
COMMIT;
SQL
	'a shadow table takes the place of the old one' => <<'SQL',
CREATE TABLE _tags_new (LIKE tags INCLUDING ALL);
ALTER TABLE _tags_new ALTER n TYPE bigint;
CREATE FUNCTION mirror() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO _tags_new VALUES (NEW.*) ON CONFLICT DO NOTHING; RETURN NULL; END $$;
CREATE TRIGGER mirror AFTER INSERT ON tags FOR EACH ROW EXECUTE FUNCTION mirror();
INSERT INTO tags VALUES ('c', 3);
INSERT INTO _tags_new SELECT * FROM tags ON CONFLICT DO NOTHING;
BEGIN;
ALTER TABLE tags RENAME TO _tags_old; ALTER TABLE _tags_new RENAME TO tags;
INSERT INTO tags VALUES ('d', 4);
COMMIT;
DROP TABLE _tags_old; DROP FUNCTION mirror;
BEGIN;
ALTER TABLE tags RENAME TO tags_old;
CREATE TABLE tags (LIKE tags_old INCLUDING ALL) PARTITION BY RANGE (n);
ALTER TABLE tags ATTACH PARTITION tags_old FOR VALUES FROM (MINVALUE) TO (10);
CREATE TABLE tags_10 PARTITION OF tags FOR VALUES FROM (10) TO (20);
UPDATE tags SET n = 11 WHERE name = 'd';
COMMIT;
SQL
	'clean, and migrate again' => "DROP SCHEMA public CASCADE; CREATE SCHEMA public; $SETUP");

my $pair = Walferry::Test->new(target_conf => "timezone = 'Asia/Tokyo'");
my $s = $pair->scenario('live');
$s->source_sql($SETUP);
my $run = $s->start('run');
$s->wait_for_phase('stream');
for (my $i = 0; $i < @MIGRATIONS; $i += 2)
{
	$s->source_sql($MIGRATIONS[ $i + 1 ]);
	is_in_step($s, $MIGRATIONS[$i]);
}
is(warnings_of($s), q{}, 'nothing has been warned of');
is($run->stop, 0, 'the run ends well');
$s->finish;

$s = $pair->scenario('backlog');
$s->source_sql($SETUP);
$s->sync;
$s->source_sql($MIGRATIONS[ 2 * $_ + 1 ]) for 0 .. @MIGRATIONS / 2 - 2;
$s->sync;
is_same_schema($s, 'as a backlog: the schemas agree');
$s->is_equal('and the rows');

$s->source_sql(<<'SQL');
BEGIN;
CREATE TABLE scratch (n int); INSERT INTO scratch VALUES (1); DELETE FROM scratch; DROP TABLE scratch;
CREATE TABLE late_key (n int); INSERT INTO late_key VALUES (1); UPDATE late_key SET n = 2;
ALTER TABLE late_key ADD PRIMARY KEY (n);
UPDATE users SET age = 1;
ALTER TABLE users ADD n int REFERENCES late_key;
COMMIT;
SQL
$s->sync;
$s->is_equal('new tables without a key are filled and updated');
is($s->walferry_ok(['schema-diff'])->{stdout}, q{}, 'and the foreign key to one is there');

$s->source_sql('CREATE TABLE joined (n int); INSERT INTO joined VALUES (1); UPDATE joined SET n = 2');
$s->sync;
$s->is_equal('also in a later transaction');
$s->finish;

done_testing();
