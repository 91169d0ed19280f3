# verify --schema and cutover compare the whole catalog. The target is damaged in one way at a time.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(schema_of is_same_script);

my $pair = Walferry::Test->new;
$_->safe_psql('postgres', 'CREATE ROLE keeper; CREATE ROLE reader') for $pair->source, $pair->target;

my $schema = <<~'SQL';
	CREATE SCHEMA app AUTHORIZATION keeper;
	CREATE SCHEMA empty;
	CREATE EXTENSION citext; CREATE EXTENSION hstore;
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (a int, b int);
	CREATE TYPE span AS RANGE (subtype = float8);
	CREATE DOMAIN positive AS int CONSTRAINT above CHECK (VALUE > 0);
	CREATE COLLATION plain (locale = 'C');
	CREATE SEQUENCE counter INCREMENT 2;
	CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 1 CONSTRAINT small CHECK (n < 9), s text COLLATE "C", u int);
	CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, t int CONSTRAINT up REFERENCES t) WITH (fillfactor = 70);
	CREATE TABLE lonely (id int PRIMARY KEY);
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE part PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE UNIQUE INDEX once ON t (u);
	CREATE INDEX quick ON t (s);
	CREATE STATISTICS together ON n, u FROM t;
	CREATE VIEW v WITH (security_barrier) AS SELECT id FROM t WHERE n > 0;
	CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t;
	CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT $1';
	CREATE FUNCTION hidden() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1';
	ALTER FUNCTION hidden OWNER TO keeper;
	REVOKE EXECUTE ON FUNCTION hidden FROM PUBLIC;
	CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT 1';
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION pass();
	CREATE RULE never AS ON DELETE TO child DO INSTEAD NOTHING;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	CREATE POLICY hide ON t AS RESTRICTIVE TO reader USING (id > 1);
	CREATE POLICY show ON t USING (n = 1);
	GRANT SELECT ON child TO reader;
	GRANT UPDATE (n) ON t TO reader;
	GRANT USAGE ON SEQUENCE counter TO reader;
	GRANT USAGE ON SCHEMA app TO reader;
	ALTER TABLE child OWNER TO keeper;
	COMMENT ON TABLE t IS 'table'; COMMENT ON COLUMN t.n IS 'column'; COMMENT ON FUNCTION f IS 'function';
	CREATE FUNCTION to_int(pair) RETURNS int LANGUAGE sql AS 'SELECT $1.a';
	CREATE CAST (pair AS int) WITH FUNCTION to_int(pair);
	CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = '0');
	CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq);
	CREATE OPERATOR FAMILY family USING hash;
	CREATE OPERATOR CLASS class FOR TYPE int USING hash AS OPERATOR 1 =, FUNCTION 1 hashint4(int);
	CREATE CONVERSION convert FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8;
	CREATE TEXT SEARCH DICTIONARY words (template = simple, accept = false);
	CREATE TEXT SEARCH CONFIGURATION search (copy = simple);
	CREATE ACCESS METHOD pile TYPE TABLE HANDLER heap_tableam_handler;
	CREATE FOREIGN DATA WRAPPER wrapper;
	CREATE SERVER far FOREIGN DATA WRAPPER wrapper OPTIONS (host 'a');
	CREATE USER MAPPING FOR reader SERVER far OPTIONS (password 'hunter2');
	CREATE FOREIGN TABLE remote (id int) SERVER far OPTIONS (name 'r');
	CREATE FUNCTION noted() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
	CREATE EVENT TRIGGER note ON ddl_command_end WHEN TAG IN ('CREATE LANGUAGE') EXECUTE FUNCTION noted();
	ALTER DEFAULT PRIVILEGES FOR ROLE keeper GRANT SELECT ON TABLES TO reader;
	ALTER DEFAULT PRIVILEGES FOR ROLE keeper REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	REVOKE SELECT ON pg_catalog.pg_am FROM PUBLIC;
	REVOKE EXECUTE ON FUNCTION citext_hash FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION pg_catalog.pg_reload_conf TO reader;
	REVOKE EXECUTE ON FUNCTION total FROM PUBLIC;
	CREATE VIEW totals AS SELECT total(id), to_tsvector('search', 'a') FROM lonely;
	INSERT INTO t VALUES (1);
	SQL
my $database = <<~'SQL';
	REVOKE TEMPORARY ON DATABASE :"DBNAME" FROM PUBLIC;
	GRANT CREATE ON DATABASE :"DBNAME" TO keeper;
	ALTER DATABASE :"DBNAME" SET work_mem = '7MB';
	ALTER ROLE reader IN DATABASE :"DBNAME" SET search_path = app, "$user";
	ALTER ROLE reader IN DATABASE :"DBNAME" SET default_transaction_read_only = on;
	COMMENT ON DATABASE :"DBNAME" IS 'database';
	SQL

# How grave it is, a word of the difference, and the damage.
my @damages = map { [ split / \| /, $_, 3 ] } split /\n/, <<~'SQL';
	minor | empty | DROP SCHEMA empty
	minor | hstore | DROP EXTENSION hstore
	grave | mood | DROP TYPE mood; CREATE TYPE mood AS ENUM ('sad')
	grave | span | DROP TYPE span
	grave | positive | ALTER DOMAIN positive DROP CONSTRAINT above
	grave | counter | ALTER SEQUENCE counter INCREMENT 1
	grave | DROP NOT NULL\|SET NOT NULL | ALTER TABLE t ALTER n DROP NOT NULL
	grave | DEFAULT | ALTER TABLE t ALTER n SET DEFAULT 2
	grave | small | ALTER TABLE t DROP CONSTRAINT small
	grave | up | ALTER TABLE child DROP CONSTRAINT up
	grave | GENERATED | ALTER TABLE child ALTER id SET GENERATED BY DEFAULT
	grave | once | DROP INDEX once
	minor | quick | DROP INDEX quick
	minor | fillfactor | ALTER TABLE child SET (fillfactor = 80)
	minor | together | DROP STATISTICS together
	grave | "v" | CREATE OR REPLACE VIEW v WITH (security_barrier) AS SELECT id FROM t
	grave | security_barrier | ALTER VIEW v RESET (security_barrier)
	minor | "m" | DROP MATERIALIZED VIEW m
	grave | public.f | CREATE OR REPLACE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 2'
	grave | public.p | DROP PROCEDURE p
	grave | hidden | ALTER FUNCTION hidden OWNER TO postgres
	grave | REVOKE | GRANT EXECUTE ON FUNCTION hidden TO PUBLIC
	grave | guard | DROP TRIGGER guard ON t
	grave | guard | ALTER TABLE t DISABLE TRIGGER guard
	grave | never | DROP RULE never ON child
	grave | ROW LEVEL | ALTER TABLE t DISABLE ROW LEVEL SECURITY
	grave | FORCE | ALTER TABLE t NO FORCE ROW LEVEL SECURITY
	grave | hide | DROP POLICY hide ON t
	grave | show | ALTER POLICY show ON t USING (true)
	grave | wide | CREATE POLICY wide ON t USING (true)
	minor | GRANT | REVOKE SELECT ON child FROM reader
	grave | REVOKE | GRANT INSERT ON child TO reader
	grave | REVOKE | GRANT SELECT ON child TO reader WITH GRANT OPTION
	minor | GRANT | REVOKE UPDATE (n) ON t FROM reader
	grave | REVOKE | GRANT SELECT (s) ON t TO reader
	grave | REVOKE | GRANT UPDATE ON SEQUENCE counter TO reader
	grave | REVOKE | GRANT CREATE ON SCHEMA app TO reader
	minor | OWNER | ALTER TABLE child OWNER TO postgres
	minor | COMMENT | COMMENT ON TABLE t IS NULL
	minor | COMMENT | COMMENT ON COLUMN t.n IS 'other'
	minor | COMMENT | COMMENT ON FUNCTION f IS NULL
	grave | plain | DROP COLLATION plain
	grave | CAST | DROP CAST (pair AS int)
	grave | total | CREATE OR REPLACE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = '1')
	grave | === | DROP OPERATOR === (int, int)
	grave | family | DROP OPERATOR FAMILY family USING hash
	grave | class | DROP OPERATOR CLASS class USING hash
	minor | convert | DROP CONVERSION convert
	grave | words | ALTER TEXT SEARCH DICTIONARY words (accept = true)
	grave | search | ALTER TEXT SEARCH CONFIGURATION search DROP MAPPING FOR email
	grave | pile | DROP ACCESS METHOD pile
	grave | remote | DROP FOREIGN TABLE remote
	grave | remote | ALTER FOREIGN TABLE remote OPTIONS (SET name 'other')
	grave | far | ALTER SERVER far OPTIONS (SET host 'b')
	grave | REVOKE | GRANT USAGE ON FOREIGN SERVER far TO reader
	grave | note | ALTER EVENT TRIGGER note DISABLE
	minor | DEFAULT PRIVILEGES | ALTER DEFAULT PRIVILEGES FOR ROLE keeper REVOKE SELECT ON TABLES FROM reader
	grave | DEFAULT PRIVILEGES | ALTER DEFAULT PRIVILEGES FOR ROLE keeper GRANT EXECUTE ON FUNCTIONS TO PUBLIC
	grave | TEMPORARY | GRANT TEMPORARY ON DATABASE :"DBNAME" TO PUBLIC
	minor | CREATE ON DATABASE | REVOKE CREATE ON DATABASE :"DBNAME" FROM keeper
	minor | work_mem | ALTER DATABASE :"DBNAME" SET work_mem = '8MB'
	minor | search_path | ALTER ROLE reader IN DATABASE :"DBNAME" RESET ALL
	minor | COMMENT | COMMENT ON DATABASE :"DBNAME" IS NULL
	grave | pg_am | GRANT SELECT ON pg_catalog.pg_am TO PUBLIC
	grave | citext_hash | GRANT EXECUTE ON FUNCTION citext_hash TO PUBLIC
	grave | pg_authid | GRANT SELECT ON pg_catalog.pg_authid TO reader
	grave | foreign key | ALTER TABLE child DISABLE TRIGGER ALL
	minor | read_only | ALTER ROLE reader IN DATABASE :"DBNAME" RESET default_transaction_read_only
	minor | own | CREATE TABLE own (id int)
	minor | own | CREATE AGGREGATE own(int) (sfunc = int4pl, stype = int)
	grave | "u" | ALTER TABLE t DROP u CASCADE
	grave | "s" | ALTER TABLE t ALTER s TYPE varchar(5)
	grave | part | ALTER TABLE parts DETACH PARTITION part
	grave | lonely | DROP TABLE lonely CASCADE
	SQL

sub differences
{
	my ($s, @args) = @_;
	my $result = $s->walferry('verify', '--schema', '--json', @args);
	my $list = eval { decode_json($result->{stdout})->{schema} } // BAIL_OUT($result->{stderr});
	is($result->{exit}, 3, 'verify exits 3') if @$list && $result->{exit} != 3;
	return @$list;
}

sub messages
{
	my (@differences) = @_;
	return join "\n", map { $_->{message} } @differences;
}

subtest 'one damage at a time' => sub {
	my $s = $pair->scenario('damage');
	$s->source_sql($schema . $database);
	$s->sync;
	like($s->walferry_ok(['cutover'])->{stdout}, qr/^catalog: \d+ mended/m, q{the cutover brings the database's own grants and settings});
	is(messages(differences($s)), q{}, 'no false alarm');
	is_same_script(schema_of($s, 'target'), schema_of($s, 'source'), 'and pg_dump agrees');

	for my $damage (@damages)
	{
		my ($weight, $word, $sql) = @$damage;
		$s->target_sql($sql);
		my @found = differences($s);
		my $grave = grep { $_->{grave} } @found;
		my $pattern = join q{|}, map { quotemeta } split /\\\|/, $word;
		ok(messages(@found) =~ /$pattern/ && ($grave ? 'grave' : 'minor') eq $weight, "$weight: $sql") or diag(messages(@found));
		last if $s->walferry_ok([qw(schema-diff --apply --drop)], 'schema-diff mends it')->{exit};
	}
	is(messages(differences($s)), q{}, 'nothing is left');

	$s->target_sql(q{ALTER USER MAPPING FOR reader SERVER far OPTIONS (SET password 'other')});
	like(messages(differences($s)), qr/\A(?!.*hunter2).*MAPPING/si, 'a user mapping is compared, and its password is not shown');
	$s->finish;
};

for my $ddl (qw(replicate stop))
{
	subtest "what comes after the copy, with --ddl $ddl" => sub {
		my $s = $pair->scenario("later $ddl");
		my ($tables, $rest) = $schema =~ /\A(.*?)(^CREATE UNIQUE INDEX.*)/ms;
		$s->source_sql($tables);
		$s->sync('--ddl', $ddl);
		$s->source_sql(($rest =~ s/^ALTER TABLE t ENABLE.*//gmr) . $database);
		$s->walferry_ok([qw(cutover --fence --strict)], 'the cutover mends all that walferry has left out');
		$s->walferry_ok(['drop']);
		is_same_script(schema_of($s, 'target'), schema_of($s, 'source'), 'and pg_dump agrees');
		$s->finish;
	};
}

subtest 'a policy for a role that comes late' => sub {
	my $s = $pair->scenario('late_role');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON t USING (true)');
	$s->sync;
	$s->source_sql('CREATE ROLE late; GRANT SELECT ON t TO late; CREATE POLICY hide ON t AS RESTRICTIVE TO late USING (id > 1)');
	$s->walferry_exits([qw(cutover --fence)], 3, qr/CREATE POLICY "hide".*not up/s, 'is refused without the role');
	$s->target_sql('CREATE ROLE late');
	$s->walferry_ok([qw(cutover --fence --strict)]);
	is($s->target_sql('SET ROLE late; TABLE t'), 2, 'and then hides the row');
	$s->finish;
};

for my $ddl ('REVOKE SELECT ON t FROM reader', 'ALTER TABLE t RENAME TO u', 'ALTER TABLE t RENAME n TO m',
	'ALTER TABLE t ALTER n TYPE numeric USING n / 3.0', 'DROP TABLE part')
{
	subtest "without DDL replication: $ddl" => sub {
		my $s = $pair->scenario('unreplicated');
		$s->source_sql(<<~'SQL');
			CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1); GRANT SELECT ON t TO reader;
			CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts DEFAULT;
			INSERT INTO parts VALUES (1);
			SQL
		$s->sync(qw(--ddl stop));
		$s->source_sql($ddl);
		$s->walferry_ok([qw(cutover --fence --no-verify)]);
		$s->walferry_ok(['drop']);
		is($s->target_sql('DROP TABLE part; SELECT count(*) FROM parts'), 0, 'the partition is detached') if $ddl =~ /DROP/;
		$s->is_equal('ready is true');
		is_same_script(schema_of($s, 'target'), schema_of($s, 'source'), 'of the catalog too');
		$s->finish;
	};
}

subtest 'schema-diff mends in one go' => sub {
	my $s = $pair->scenario('one_go');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 1); CREATE SCHEMA app AUTHORIZATION keeper');
	$s->sync(qw(--ddl stop));
	isnt($s->target->psql($s->dbname, 'CREATE UNIQUE INDEX CONCURRENTLY u ON t (n)'), 0, 'an index is left invalid');
	$s->source_sql('DELETE FROM t WHERE id = 2; CREATE UNIQUE INDEX u ON t (n); ALTER SCHEMA app OWNER TO reader; GRANT USAGE ON SCHEMA app TO keeper');
	$s->sync;
	$s->walferry_ok([qw(schema-diff --apply)]);
	is(messages(differences($s)), q{}, 'that, and a grant to the former owner');
	$s->finish;
};

subtest 'names that the config changes' => sub {
	my $s = $pair->scenario('mapped');
	my @config = ('--config', $s->config('{schemas: {public: np}, tables: {public.acct: {target: np.accounts}}}'));
	$s->source_sql('CREATE EXTENSION citext; CREATE TABLE acct (id int PRIMARY KEY, e citext, at timestamp, t text); CREATE INDEX ON acct (e citext_pattern_ops)');
	$s->sync(@config);
	$s->source_sql(<<~'SQL');
		BEGIN; CREATE EXTENSION hstore; ALTER TABLE acct ADD h hstore CHECK (h ? 'a'), ADD more citext[]; COMMIT;
		CREATE VIEW v AS SELECT EXTRACT(year FROM at) AS year, TRIM(BOTH 'x' FROM t) AS t, id IS DISTINCT FROM id AS odd FROM acct;
		SQL
	unlike($s->walferry_ok([ qw(cutover --fence), @config ])->{stdout}, qr/^schema: (?!schema)/m, q{an extension's objects stay in its schema});
	is($s->target_sql('SELECT count(*) FROM np.v'), 0, 'and FROM is not always followed by a table');
	$s->finish;
};

subtest 'what is listed' => sub {
	my $s = $pair->scenario('listed');
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY);
		CREATE SCHEMA old; CREATE TABLE old.r (id serial PRIMARY KEY, t int REFERENCES t, gone int); CREATE VIEW old.v AS SELECT id FROM old.r;
		CREATE TABLE tmp_x (id int); GRANT SELECT ON tmp_x TO reader; CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (tmp_x);
		CREATE PUBLICATION feed FOR TABLE t;
		CREATE SUBSCRIPTION fed CONNECTION 'host=/nonexistent' PUBLICATION p WITH (connect = false, slot_name = NONE);
		SQL
	$s->source_sql(q{SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')});
	$s->target_sql('CREATE TABLE own (id int)');
	my @config = ('--config', $s->config('{exclude: [public.tmp_*], schemas: {old: new}, tables: {old.r: {exclude-columns: [gone]}}}'));
	$s->sync(@config);
	$s->walferry_exits([ qw(cutover --fence --strict), @config ], 3, qr/own.*only on the target.*not up/s, '--strict refuses any difference');
	my $result = decode_json($s->walferry_ok([ qw(cutover --fence --json), @config ])->{stdout});
	is_deeply([ map { $_->{object} } @{ $result->{schema} } ], ['table "public.own"'], 'filters and names are no differences');
	is_deeply($result->{left_behind}, [ 'logical slot theirs', 'publication feed', 'subscription fed' ], 'what stays behind');
	$s->source_sql(q{DROP SUBSCRIPTION fed; SELECT pg_drop_replication_slot('theirs')});
	$s->finish;
};

done_testing();
