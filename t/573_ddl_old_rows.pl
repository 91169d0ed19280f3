# DDL that changes old rows gives them the source's values, in place where that
# is sure and otherwise by a copy.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(omissions_of);

my $pair = Walferry::Test->new;

# Returns whether a table has been copied again.
sub follow
{
	my ($s, $sql, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $copies = 'SELECT source_oid, copy_lsn FROM walferry_state.tables ORDER BY 1';
	my $before = $s->target_sql($copies);
	$s->source_sql($sql);
	$s->sync;
	$s->is_equal("$test_name: the rows agree");
	return $s->target_sql($copies) ne $before;
}

sub in_place { my @args = @_; return ok(!follow(@args), "$args[2]: with no copy"); }

my $s = $pair->scenario('using');
$s->source_sql(<<'SQL');
CREATE TABLE housing (id int PRIMARY KEY, v int, "using" int, w int DEFAULT 1, x int);
INSERT INTO housing VALUES (1, 2, 3, 4, 5);
SQL
$s->sync;
in_place($s, 'ALTER TABLE housing ALTER v TYPE bigint', 'a name that has "using" in it');
in_place($s, 'ALTER TABLE housing /* without using */ ALTER "using" TYPE bigint', 'a comment, and a column of that name');
in_place($s, 'ALTER TABLE housing ALTER w TYPE bigint \; CREATE INDEX ON housing USING btree (w)', 'USING in another statement');
follow($s, 'ALTER TABLE housing ALTER x TYPE bigint, ALTER v TYPE numeric(9)USING(v*2)', 'USING without a space');
follow($s, 'ALTER TABLE housing ALTER x TYPE numeric \; ALTER TABLE housing ALTER w TYPE bigint USING w * 2', 'in a later statement');
in_place($s, 'ALTER TABLE housing ADD c int DEFAULT 1; ALTER TABLE housing ALTER c DROP DEFAULT; VACUUM FULL housing;
  ALTER TABLE housing ALTER x SET NOT NULL; CLUSTER housing USING housing_pkey; ALTER TABLE housing RENAME w TO y',
	'DDL after VACUUM FULL and CLUSTER');
$s->finish;

$s = $pair->scenario('casts');
my $CAST = <<'SQL';
CREATE FUNCTION spell(TYPE) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'wrong' $$;
CREATE CAST (TYPE AS text) WITH FUNCTION spell(TYPE) AS ASSIGNMENT;
SQL
$s->source_sql(<<'SQL');
CREATE TABLE t (id int PRIMARY KEY, a int, b bigint, c text, d text, e varchar(9), early timestamp, late timestamp);
INSERT INTO t VALUES (1, 10, 20, '\x41', 'x', 'y', '2020-06-01 12:00', '2020-06-01 12:00'), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE p (id int PRIMARY KEY, c text) PARTITION BY LIST (id);
CREATE TABLE p1 PARTITION OF p DEFAULT;
INSERT INTO p VALUES (1, '\x41');
CREATE DOMAIN word AS text;
SQL
$s->sync;
$s->target_sql($CAST =~ s/TYPE/int/gr);
in_place($s, 'ALTER TABLE t ALTER a TYPE text', 'a cast that only the target has');
$s->source_sql($CAST =~ s/TYPE/bigint/gr . 'CREATE CAST (text AS bytea) WITHOUT FUNCTION AS ASSIGNMENT');
$s->sync;
$s->target_sql('DROP CAST (bigint AS text); DROP CAST (text AS bytea)');
follow($s, 'ALTER TABLE t ALTER b TYPE text', 'one that only the source has');
follow($s, 'ALTER TABLE t ALTER c TYPE bytea; ALTER TABLE p ALTER c TYPE bytea',
	'one by which the source keeps the bytes');
in_place($s, 'ALTER TABLE t ALTER d TYPE word, ALTER e TYPE text', 'the same bytes on both sides');
in_place($s, q{SET TimeZone = UTC; ALTER TABLE t ALTER early TYPE timestamptz}, 'a timestamp in UTC');
follow($s, q{SET TimeZone = 'Asia/Tokyo'; ALTER TABLE t ALTER late TYPE timestamptz}, 'and in another zone');
$s->target_sql('CREATE CAST (text AS bytea) WITHOUT FUNCTION AS IMPLICIT');
in_place($s, q{SET TimeZone = 'Asia/Tokyo'; ALTER TABLE t ADD f bytea DEFAULT '\x41', ADD g timestamp DEFAULT now(),
  ADD h timestamptz[] DEFAULT '{2020-06-01 12:00}', ADD i text DEFAULT 5::bigint}, 'the values that new columns start with');
$s->finish;

$s = $pair->scenario('trail');
my @trail = ('--trail', $s->tempdir . '/trail');
my $BYTES = 'CREATE CAST (text AS bytea) WITHOUT FUNCTION AS ASSIGNMENT';
$s->source_sql(q{CREATE TABLE t (id int PRIMARY KEY, c text); INSERT INTO t VALUES (1, '\x41');} . $BYTES);
$s->walferry_ok([ 'capture', @trail, '--until', 'now' ]);
$s->walferry_ok([ 'apply', @trail, '--until', 'end' ]);
$s->target_sql('DROP CAST (text AS bytea)');
$s->source_sql("ALTER TABLE t ALTER c TYPE bytea");
$s->walferry_ok([ 'capture', @trail, '--until', 'now' ]);
$s->walferry_exits([ 'apply', @trail, '--until', 'end' ], 4, qr/cannot give column "c".*the source's casts/s,
	'a trail has no copy for a cast that the target lacks');
$s->target_sql($BYTES);
$s->walferry_ok([ 'apply', @trail, '--until', 'end' ]);
$s->is_equal('and goes on once it has the cast');
$s->finish;

# The next record of a table carries the DDL that was not recorded.
$s = $pair->scenario('late');
my $unrecorded = sub {
	return join q{}, (map { "ALTER EVENT TRIGGER walferry_$_ DISABLE;" } qw(table_rewrite sql_drop ddl_command_end)),
	  shift . q{;}, map { "ALTER EVENT TRIGGER walferry_$_ ENABLE ALWAYS;" } qw(table_rewrite sql_drop ddl_command_end);
};
$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, a int, b int DEFAULT 1, c int, d int, e int); INSERT INTO t VALUES (1, 2, 3, 4, 5, 6)');
$s->sync;
follow($s, $unrecorded->('ALTER TABLE t ALTER a TYPE int USING a * 100') . 'COMMENT ON TABLE t IS $$t$$', 'a rewrite that keeps the type');
follow($s, $unrecorded->('ALTER TABLE t ALTER b TYPE int USING b * 100') . 'ALTER TABLE t ALTER b SET NOT NULL', 'of a column with a default');
follow($s, $unrecorded->('ALTER TABLE t ALTER c TYPE bigint USING c * 100') . 'ALTER TABLE t ALTER c SET NOT NULL', 'a change of type');
follow($s, $unrecorded->('ALTER TABLE t ADD r float8 DEFAULT random()') . 'ALTER TABLE t ADD s int', 'a volatile default');
follow($s, $unrecorded->('ALTER TABLE t DROP e, ADD e int; UPDATE t SET e = 7') . 'ALTER TABLE t DROP s', 'a column that is replaced');
$s->finish;

SKIP:
{
	skip 'needs PostgreSQL 17', 1 if $pair->source->pg_version < 17;
	subtest 'SET EXPRESSION' => sub {
		$s = $pair->scenario('expression');
		my $FUNCTION = q{CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * FACTOR';};
		$s->source_sql($FUNCTION =~ s/FACTOR/2/r . <<~'SQL');
			CREATE TABLE p (id int PRIMARY KEY, s int GENERATED ALWAYS AS (f(id)) STORED) PARTITION BY LIST (id);
			CREATE TABLE p1 PARTITION OF p DEFAULT;
			CREATE TABLE t (LIKE p INCLUDING ALL);
			INSERT INTO p VALUES (1); INSERT INTO t VALUES (1);
			SQL
		$s->sync;
		in_place($s, $FUNCTION =~ s/FACTOR/3/r . 'ALTER TABLE p ALTER s SET EXPRESSION AS (f(id)); ALTER TABLE t ALTER s SET EXPRESSION AS (f(id))',
			'the same expression');
		follow($s, 'ALTER TABLE t ALTER s TYPE bigint, ALTER s SET EXPRESSION AS (id + 7); INSERT INTO t VALUES (2)', 'along with a change of type');
		$s->target_sql('ALTER TABLE t ALTER s DROP EXPRESSION');
		follow($s, 'ALTER TABLE t ALTER s SET EXPRESSION AS (id + 8)', 'a column that the target does not compute');
		$s->finish;
	};
}

$s = $pair->scenario('foreign partitions');
SKIP:
{
	skip 'a server lacks file_fdw', 6
	  if grep { !$_->safe_psql('postgres', q{SELECT count(*) FROM pg_available_extensions WHERE name = 'file_fdw'}) } $s->source, $s->target;
	$s->source_sql(<<~'SQL');
		CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
		CREATE TABLE meter (day int) PARTITION BY LIST (day);
		CREATE FOREIGN TABLE one PARTITION OF meter FOR VALUES IN (1) SERVER files OPTIONS (program 'echo 1');
		CREATE FOREIGN TABLE two (day int) SERVER files OPTIONS (program 'echo 2');
		SQL
	$s->sync;
	$s->source_sql('ALTER TABLE meter DETACH PARTITION one; ALTER TABLE meter ATTACH PARTITION two FOR VALUES IN (2)');
	$s->sync;
	is($s->target_sql('TABLE meter'), 2, 'a foreign partition is detached and attached');
	is(omissions_of($s), q{}, 'with nothing left out');
	$s->source_sql('DROP FOREIGN TABLE two');
	$s->sync;
	is($s->target_sql('SELECT count(*) FROM meter'), 0, 'and dropped');
}
$s->finish;

# The new table has a name that the waiting DDL has too, so that runs first.
$s = $pair->scenario('new_referrer');
$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
$s->sync;
$s->source_sql(<<'SQL');
ALTER TABLE t ADD child float8 DEFAULT random();
CREATE TABLE child (id int PRIMARY KEY REFERENCES t);
SQL
$s->sync;
is($s->target_sql(q{SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated}),
	1, 'a new table gets its foreign key to one that waits for a copy');
$s->finish;

done_testing();
