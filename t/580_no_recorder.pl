# A source like Heroku's: none of walferry's files, and a role that may not create event triggers.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema warnings_of);

my $COPIES = q{SELECT source_oid, copy_lsn FROM walferry_state.tables WHERE status = 'ready' ORDER BY 1};
my $TABLES = <<'SQL';
CREATE TABLE t (id serial PRIMARY KEY, n int, word varchar(5), old text NOT NULL DEFAULT 'old');
CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (100) TO (200);
CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (200) TO (300);
INSERT INTO t (n, word) VALUES (1, 'a'), (2, 'b');
INSERT INTO p VALUES (1, 1), (101, 2), (201, 3);
GRANT SELECT ON t TO reader;
SQL

my ($s, @owner);

sub new_pair
{
	my @options = @_;
	my $pair = Walferry::Test->new(@options);
	$_->safe_psql('postgres', 'CREATE ROLE app LOGIN REPLICATION; CREATE ROLE reader') for $pair->source, $pair->target;
	return $pair;
}

sub deploy
{
	my ($sql) = @_;
	return $s->source_sql("SET ROLE app; $sql");
}

sub begin
{
	my ($pair, $label, @flags) = @_;
	$s = $pair->scenario($label, createdb => 'OWNER app');
	@owner = ('--source', $s->source_conninfo . ' user=app');
	deploy($TABLES);
	return $s->sync(@owner, @flags);
}

sub follows
{
	my ($sql, $copies) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my %before = map { split /\|/ } split /\n/, $s->target_sql($COPIES);
	deploy($sql);
	$s->sync(@owner);
	$s->is_equal("the rows: $sql");
	my %after = map { split /\|/ } split /\n/, $s->target_sql($COPIES);
	return is(scalar(grep { ($before{$_} // $after{$_}) ne $after{$_} } keys %after), $copies, "$copies copied again");
}

my $hosted = new_pair(bare => 1);
my $own = has_plugin() ? new_pair() : undef;

for my $pair ($hosted, $own // ())
{
	my $decoder = $pair == $hosted ? 'pgoutput' : 'walferry';
	subtest "deploys, $decoder" => sub {
		like(begin($pair, 'deploys')->{stderr}, qr/using the decoder $decoder.*DDL will not be replicated/s, 'the first run says what it has chosen');

		follows(q{INSERT INTO t (n) VALUES (3); ALTER TABLE t RENAME n TO m; INSERT INTO t (m) VALUES (4); UPDATE t SET m = m + 1}, 0);
		follows(q{INSERT INTO t (m) VALUES (5); ALTER TABLE t RENAME TO u; ALTER SEQUENCE t_id_seq RENAME TO u_id_seq; INSERT INTO u (m) VALUES (6)}, 0);
		follows(q{BEGIN; INSERT INTO u (m) VALUES (7); ALTER TABLE u ADD c int NOT NULL DEFAULT 1, ADD d text;
			ALTER TABLE u ALTER c SET DEFAULT 2; INSERT INTO u (m) VALUES (8); COMMIT}, 0);
		follows(q{INSERT INTO p VALUES (2); ALTER TABLE p ADD at timestamptz DEFAULT now(); INSERT INTO p VALUES (102)}, 0);
		follows(q{ALTER TABLE u ALTER word TYPE varchar(20); UPDATE u SET word = 'much longer'}, 0);
		follows(q{INSERT INTO u (old) VALUES ('last'); ALTER TABLE u DROP old; INSERT INTO u (m) VALUES (9)}, 0);
		follows(q{INSERT INTO p VALUES (3); ALTER TABLE p DETACH PARTITION p1; INSERT INTO p1 VALUES (5000)}, 0);
		follows(q{INSERT INTO p VALUES (103); DROP TABLE p2; CREATE TABLE p4 PARTITION OF p FOR VALUES FROM (0) TO (200); INSERT INTO p VALUES (103)}, 0);
		follows(q{ALTER TABLE p RENAME TO q; ALTER TABLE q RENAME n TO m; UPDATE q SET m = 7}, 0);
		follows(q{CREATE SCHEMA a; ALTER TABLE u SET SCHEMA a; UPDATE a.u SET m = 1}, 0);
		follows(q{ALTER SCHEMA a RENAME TO b; UPDATE b.u SET m = id}, 0);
		follows(q{REVOKE SELECT ON b.u FROM reader; GRANT INSERT ON q TO reader}, 0);
		follows(q{VACUUM FULL b.u; TRUNCATE p1}, 0);
		follows(q{ALTER TABLE b.u ADD e int}, 0);

		follows(q{UPDATE b.u SET m = m + 1; ALTER TABLE b.u ALTER m TYPE numeric USING m / 3.0; INSERT INTO b.u (m) VALUES (0.5)}, 1);
		follows(q{ALTER TABLE q ALTER m TYPE int USING m * 100}, 2);
		follows(q{ALTER TABLE b.u ADD r float8 DEFAULT random(), ADD s serial}, 1);
		follows(q{UPDATE b.u SET e = 1; ALTER TABLE b.u RENAME c TO x; ALTER TABLE b.u RENAME e TO c; ALTER TABLE b.u RENAME x TO e; UPDATE b.u SET e = e + 5}, 1);
		follows(q{ALTER TABLE b.u DROP d; ALTER TABLE b.u ADD d text; UPDATE b.u SET d = id}, 1);
		follows(q{ALTER TABLE b.u ADD brief int; UPDATE b.u SET brief = 1, m = 2; ALTER TABLE b.u DROP brief}, 1);

		follows(q{CREATE TABLE next (id int CONSTRAINT next_key PRIMARY KEY, other text); INSERT INTO next VALUES (1, 'next')}, 0);
		follows(q{ALTER TABLE p1 RENAME TO former; ALTER TABLE next RENAME TO p1; INSERT INTO p1 VALUES (2); INSERT INTO former VALUES (3)}, 0);
		follows(q{DROP TABLE p1; ALTER TABLE former RENAME TO p1; INSERT INTO p1 VALUES (4)}, 0);
		follows(q{ALTER TABLE p1 RENAME n TO m; UPDATE p1 SET id = id + 1000; ALTER TABLE q ATTACH PARTITION p1 DEFAULT}, 0);
		is_same_schema($s, 'the schemas agree');
		$s->finish;
	};
}

subtest 'a migration that drops what a new type cannot have' => sub {
	begin($hosted, 'obstacles');
	deploy(<<~'SQL');
		CREATE TABLE note (id int PRIMARY KEY, owner int REFERENCES t, doc jsonb, code text CHECK (code <> ''), n int);
		CREATE INDEX ON note USING gin (doc);
		CREATE INDEX ON note (code text_pattern_ops);
		INSERT INTO note VALUES (1, 1, '{}', '12', 1);
		SQL
	$s->sync(@owner);
	$s->target_sql('CREATE INDEX own ON note ((n + 1)) WHERE n > 0');
	follows(<<~'SQL' =~ s/\n/ /gr, 1);
		ALTER TABLE note DROP CONSTRAINT note_owner_fkey, DROP CONSTRAINT note_code_check;
		DROP INDEX note_doc_idx, note_code_idx;
		ALTER TABLE note ALTER owner TYPE text, ALTER doc TYPE json, ALTER code TYPE int USING code::int, ALTER n TYPE bigint;
		INSERT INTO note VALUES (2, 'nobody', '[ ]', 3, 2);
		SQL
	is(scalar(() = warnings_of($s) =~ /dropped (?:index|constraint) /g), 4, 'the target drops them too, and says so');
	$s->target_sql('DROP INDEX own');

	deploy('ALTER TABLE note RENAME TO memo; ALTER INDEX note_pkey RENAME TO memo_pkey');
	$s->walferry_ok([ qw(cutover --strict), @owner ]);
	is_same_schema($s, "and a cutover gives its keys the source's names");
	$s->finish;
};

subtest 'several changes in one backlog' => sub {
	begin($hosted, 'backlog');
	follows(q{ALTER TABLE p ADD d int DEFAULT 81; ALTER TABLE t ADD d int}, 0);
	follows(q{ALTER TABLE p DETACH PARTITION p1; ALTER TABLE p ADD e int DEFAULT 89; ALTER TABLE p RENAME d TO f}, 0);
	follows(q{ALTER TABLE p ADD g int DEFAULT 19; ALTER TABLE p DETACH PARTITION p2; VACUUM FULL p}, 1);
	follows(q{INSERT INTO p VALUES (202); ALTER TABLE p DROP n; CREATE TABLE p5 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)}, 0);
	follows(q{ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t RENAME c TO k; ALTER TABLE t ADD c int}, 1);
	follows(q{ALTER TABLE t ADD x int; UPDATE t SET x = 1; ALTER TABLE t DROP x; ALTER TABLE t ADD x int}, 1);
	follows(q{ALTER TABLE t ADD y int GENERATED ALWAYS AS (n * 2) STORED}, 1);
	follows(q{ALTER TABLE t ALTER y DROP EXPRESSION; UPDATE t SET y = 99 WHERE id = 1}, 1);

	follows(q{CREATE TYPE state AS ENUM ('pending', 'done'); CREATE TYPE pair AS (x int, y int);
		ALTER TABLE t ADD s state DEFAULT 'pending', ADD pairs pair[]; UPDATE t SET pairs = '{"(1,2)"}'}, 0);
	follows(q{ALTER TYPE state ADD VALUE 'lost' BEFORE 'done'; INSERT INTO t (s) VALUES ('lost')}, 0);
	follows(q{INSERT INTO t (n) VALUES (5); ALTER TYPE state RENAME VALUE 'pending' TO 'queued'; INSERT INTO t (n) VALUES (6)}, 0);
	follows(q{ALTER TYPE state RENAME VALUE 'lost' TO 'failed'; ALTER TYPE state RENAME VALUE 'queued' TO 'lost'; INSERT INTO t (n) VALUES (7)}, 1);
	follows(q{ALTER TYPE pair DROP ATTRIBUTE y; ALTER TYPE pair ADD ATTRIBUTE y int}, 1);
	is_same_schema($s, 'the schemas agree');

	follows(q{CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY REFERENCES parent);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)}, 0);
	follows(q{CREATE TABLE rebuilt (id bigint PRIMARY KEY, n int); INSERT INTO rebuilt VALUES (1, 2);
		DROP TABLE parent CASCADE; ALTER TABLE rebuilt RENAME TO parent}, 0);

	deploy('ALTER TABLE t ALTER old DROP NOT NULL; INSERT INTO t (old) VALUES (NULL)');
	$s->walferry_exits([ qw(run --until now), @owner ], 4, qr/schema-diff/, 'a constraint is left to schema-diff');
	$s->finish;
};

subtest 'a running client' => sub {
	begin($hosted, 'running');
	my $run = $s->start('run', @owner);
	$s->wait_for_catchup;
	deploy('ALTER TABLE t ALTER n TYPE int USING n * 100; DROP TABLE p3; ALTER TABLE p RENAME TO q');
	wait_until('DDL that no row follows', sub { !eval { $s->differences } && !$@ });
	deploy(q{ALTER TABLE t ADD c int NOT NULL DEFAULT 1; ALTER TABLE t ALTER c SET DEFAULT 2; INSERT INTO t (n) VALUES (3)});
	$s->wait_for_target(q{SELECT attnotnull FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'c'});
	$s->wait_for_catchup;
	$s->is_equal('it follows by itself');
	is_same_schema($s, 'the schemas agree');

	# The look at the catalog can remove a refusal's cause just as apply gives up, after two attempts.
	$s->target_sql(<<~'SQL');
		CREATE SEQUENCE attempts;
		GRANT USAGE ON attempts TO app;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
		  AS $$BEGIN IF nextval('public.attempts') <= 2 THEN RAISE check_violation; END IF; RETURN NEW; END$$;
		CREATE TRIGGER refuse BEFORE INSERT ON p1 FOR EACH ROW EXECUTE FUNCTION refuse();
		ALTER TABLE p1 ENABLE ALWAYS TRIGGER refuse;
		SQL
	deploy('INSERT INTO q VALUES (2)');
	$s->wait_for_catchup;
	$s->is_equal('a refusal whose cause is gone by then does not stop it');
	is($s->target_sql('SELECT last_value FROM attempts'), 3, 'though the row was refused twice');

	$s->target_sql('CREATE VIEW own AS SELECT n FROM t');
	deploy('ALTER TABLE t ALTER n TYPE bigint USING n + 1');
	is($run->wait_for_exit, 4, 'and stops where it cannot');
	like($run->stderr, qr/DDL that was not recorded.*ALTER COLUMN "?n"? TYPE bigint.*schema-diff/s, 'with the SQL');
	is($s->target_sql('SELECT count(*) FROM t'), 3, 'leaving the table as it was');
	$s->target_sql('DROP VIEW own');
	$s->sync(@owner);
	$s->is_equal('and goes on once the way is clear');

	$s->target_sql('CREATE VIEW own AS TABLE t');
	deploy('DROP TABLE t');
	$s->sync(@owner);
	like(warnings_of($s), qr/dropped table public.t, and the target keeps it/, 'a dropped table that something needs stays');
	$s->finish;
};

for my $flags ([], [qw(--ddl stop)])
{
	subtest "a cutover needs nobody: @$flags" => sub {
		begin($hosted, 'cutover', @$flags);
		$s->target_sql('GRANT SELECT ON p1 TO reader');
		deploy(<<~'SQL');
			REVOKE SELECT ON t FROM reader; ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME word TO name;
			ALTER TABLE u ALTER n TYPE numeric USING n / 3.0; DROP TABLE p3;
			SQL
		$s->walferry_exits([ qw(cutover --fence), @owner ], 3, qr/not up/, q{a grant of the target's own is not revoked});
		$s->target_sql('REVOKE SELECT ON p1 FROM reader');
		$s->walferry_ok([ qw(cutover --fence), @owner ]);
		$s->walferry_ok([ 'drop', @owner ]);
		is($s->target_sql('DROP TABLE p3; SELECT count(*) FROM p'), 2, 'under --ddl stop a partition is only detached') if @$flags;
		$s->is_equal('the rows agree');
		is_same_schema($s, 'and the schemas');
		$s->finish;
	};
}

subtest 'schema-diff knows a rename' => sub {
	begin($hosted, 'renames', qw(--ddl stop));
	deploy('INSERT INTO t (n) VALUES (3); ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME n TO m; ALTER TABLE p RENAME n TO m;'
		  . 'ALTER TABLE u ADD c int; INSERT INTO u (m) VALUES (4)');
	my $copies = $s->target_sql($COPIES);
	$s->walferry_exits([ qw(run --until now), @owner ], 4, qr/schema-diff/, '--ddl stop stops');
	my $printed = $s->walferry_exits([ 'schema-diff', @owner ], 3)->{stdout} =~ tr/"//dr;
	is_deeply([ grep { !/^--/ } split /\n/, $printed ],
		[ 'ALTER TABLE public.t RENAME COLUMN n TO m;', 'ALTER TABLE public.p RENAME COLUMN n TO m;', 'ALTER TABLE public.t RENAME TO u;' ],
		'it prints the renames first');
	$s->walferry_ok([ qw(schema-diff --apply), @owner ]);
	$s->sync(@owner);
	$s->is_equal('--apply makes them, and the rest');
	is($s->target_sql($COPIES), $copies, 'without a copy');

	deploy('ALTER TABLE u RENAME TO v; ALTER TABLE v RENAME m TO k; INSERT INTO v (k) VALUES (5)');
	$s->target_sql($s->walferry('schema-diff', @owner)->{stdout});
	$s->walferry_ok([ 'schema-diff', @owner ], 'what it prints can be run by hand');
	$s->sync(@owner);
	$s->is_equal('and the run goes on');

	deploy('ALTER TABLE v ALTER k TYPE int USING k * 2');
	$s->sync(@owner);
	$s->is_equal('a rewrite is copied again under --ddl stop too');
	$s->finish;
};

for my $rename ('ALTER TABLE t RENAME word TO name; ALTER TABLE t ADD word text', 'ALTER TABLE t RENAME TO u; CREATE TABLE t (LIKE u)')
{
	subtest "an excluded column is not let through: $rename" => sub {
		$s = $hosted->scenario('excluded', createdb => 'OWNER app');
		@owner = ('--source', $s->source_conninfo . ' user=app', '--config', $s->config('{tables: {public.t: {exclude-columns: [word]}}}'));
		deploy($TABLES);
		$s->sync(@owner);
		deploy("$rename; INSERT INTO t VALUES (9, 9, 'x', 'y')");
		$s->walferry_exits([ qw(run --until now), @owner ], 4, qr/excluded column public.t.word is now called.*"exclude-columns"/s);
		$s->walferry_exits([ qw(schema-diff --apply), @owner ], 4, qr/excludes column "word".*under its new name/s);
		is($s->target_sql(q{SELECT count(*) FROM pg_attribute WHERE attrelid = 't'::regclass AND attname IN ('word', 'name')}), 0, 'and the target has no such column');
		$s->finish;
	};
}

done_testing();
