# format=wal2json against the real wal2json, on the same WAL.

use strict;
use warnings;

use JSON::PP;
use List::Util qw(pairs);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

# An ANALYZE between two readings of the WAL would be one more transaction.
my $node = new_cluster('source', conf => 'autovacuum = off');
my $libraries = $node->safe_psql('postgres', q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'});
my $have_peer = -e "$libraries/wal2json.so";
srand 1;

if ($node->safe_psql('postgres', q{SELECT current_setting('output_plugin_libraries', true)}))
{
	$node->append_conf('postgresql.conf', q{output_plugin_libraries = 'walferry, wal2json'});
	$node->restart;
}

sub literal
{
	my ($text) = @_;
	return q{'} . $text =~ s/'/''/gr . q{'};
}

sub pick
{
	my (@items) = @_;
	return $items[ rand @items ];
}

sub peek
{
	my ($db, $slot, @options) = @_;
	my $list = join ', ', map { literal($_) } @options;
	return "pg_logical_slot_peek_binary_changes('${db}_$slot', NULL, NULL, VARIADIC ARRAY[$list]::text[])";
}

sub new_database
{
	my ($db, $encoding) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $db TEMPLATE template0 ENCODING '$encoding'");
	$node->safe_psql($db, "SELECT pg_create_logical_replication_slot('${db}_ours', 'walferry')");
	$node->safe_psql($db, "SELECT pg_create_logical_replication_slot('${db}_real', 'wal2json')") if $have_peer;
	return;
}

# Each message with its LSN and XID, as bytes.
sub is_same
{
	my ($db, $settings, @options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($ours, $real) = map {
		[ split /\n/, $node->safe_psql($db, "SET client_min_messages = error; $settings; SELECT lsn, xid, encode(data, 'escape') FROM $_") ]
	} peek($db, 'ours', format => 'wal2json', @options), peek($db, 'real', @options);
	die 'wal2json has sent nothing' if !@$real && !grep { $_ eq 'include-transaction' } @options;
	return is_deeply($ours, $real, "$db: " . join(q{ }, $settings, map { "$_->[0]=$_->[1]" } pairs @options));
}

sub recvlogical
{
	my ($slot, $end, @options) = @_;
	my $result = Walferry::Test::Process->run(
		[ 'pg_recvlogical', '--no-loop', '-d', $node->connstr('cases'), '-S', $slot, '--start', '-f', q{-}, '-E', $end, map { ('-o', $_) } @options ]);
	die $result->{stderr} if $result->{exit} != 0;
	return $result->{stdout};
}

my $long = q{(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 80) g)};
my %values = (
	'smallint' => [ -32_768, 7 ],
	'bigint' => [ '-9223372036854775808', 0 ],
	'oid' => [4_000_000_000],
	'real' => [qw(1.1 NaN -Infinity 1e-30)],
	'double precision' => [qw(0.1 -0 Infinity 1.234567890123456e100)],
	'numeric(8,3)' => [qw(-1.5 NaN)],
	'boolean' => [qw(t f)],
	'bytea' => [ '\x00ff22', q{} ],
	'text' => [ qq{"\\/\t\n\r\b\f\x01\x7f}, "caf\xc3\xa9", q{} ],
	'character(4)' => ['a'],
	'varchar(9)[]' => ['{a,"b c",NULL}'],
	'"char"' => ['x'],
	'name' => ['n'],
	'bit(3)' => ['101'],
	'uuid' => ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
	'json' => [qq{{"a":\n[1, "\\u00e9"]}}],
	'jsonb' => ['{"b": null}'],
	'date' => [qw(2001-02-03 infinity)],
	'timestamp(3)' => ['2001-02-03 04:05:06.789'],
	'timestamptz' => ['2001-07-03 04:05:06+02'],
	'interval day to second' => ['1 day 2 hours'],
	'money' => ['1.5'],
	'regclass' => ['plain'],
	'point' => ['(0.1,2)'],
	'amount' => [qw(2.5 NaN)],
	'small_amount' => ['1'],
	'flag' => ['t'],
	'blob' => ['\x01'],
	'"Mood"' => ['calm'],
	'"Mood"[]' => ['{calm}'],
	'other.pair' => ['(1,"x y")']);
my @types = sort keys %values;

sub random_value
{
	my ($type) = @_;
	return 'NULL' if rand() < 0.15;
	return $long if $type eq 'text' && rand() < 0.5;
	return literal(pick(@{ $values{$type} }));
}

my $schema = <<~'SQL';
	CREATE SCHEMA other;
	CREATE DOMAIN amount AS numeric(6, 2);
	CREATE DOMAIN small_amount AS amount;
	CREATE DOMAIN flag AS boolean;
	CREATE DOMAIN blob AS bytea;
	CREATE TYPE "Mood" AS ENUM ('calm');
	CREATE TYPE other.pair AS (a int, b text);
	CREATE TABLE plain (id serial PRIMARY KEY, gone int, body text NOT NULL DEFAULT 'it''s', twice int GENERATED ALWAYS AS (id * 2) STORED);
	SQL

sub write_cases
{
	my $sql = $schema . <<~"SQL";
		ALTER TABLE plain DROP gone, ALTER body SET STORAGE EXTERNAL;
		CREATE TABLE other."a.b, c" (b int, a int, v text, PRIMARY KEY (a, b) INCLUDE (v));
		CREATE TABLE "*" (id int, PRIMARY KEY (id) DEFERRABLE);
		CREATE TABLE empty ();
		CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE leaf PARTITION OF tree DEFAULT;
		CREATE TABLE long_key (id text PRIMARY KEY, n int);
		ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;
		CREATE MATERIALIZED VIEW seen AS SELECT id FROM plain;
		CREATE UNIQUE INDEX ON seen (id);
		INSERT INTO plain (body) VALUES ($long), (DEFAULT);
		UPDATE plain SET id = id + 10;
		REFRESH MATERIALIZED VIEW CONCURRENTLY seen;
		INSERT INTO long_key VALUES ($long, 1);
		UPDATE long_key SET n = 2;
		DELETE FROM long_key;
		BEGIN;
		INSERT INTO other."a.b, c" VALUES (1, 2, NULL);
		SELECT pg_logical_emit_message(true, 'kept', 'in "one"'), pg_logical_emit_message(false, 'other', '\\x610062'::bytea);
		SAVEPOINT s;
		UPDATE other."a.b, c" SET v = 'v';
		RELEASE s;
		INSERT INTO plain DEFAULT VALUES;
		ALTER SEQUENCE plain_id_seq RENAME TO numbers;
		INSERT INTO plain DEFAULT VALUES;
		COMMIT;
		INSERT INTO "*" VALUES (1);
		DELETE FROM "*";
		INSERT INTO empty DEFAULT VALUES;
		INSERT INTO tree VALUES (1);
		TRUNCATE tree, other."a.b, c";
		ALTER TABLE plain ALTER body TYPE varchar(9000);
		SELECT pg_replication_origin_create('far'), pg_replication_origin_session_setup('far');
		DELETE FROM plain;
		SELECT pg_replication_origin_session_reset();
		SQL
	for my $number (0 .. $#types)
	{
		$sql .= "CREATE TABLE type$number (v $types[$number]);\n";
		$sql .= "INSERT INTO type$number VALUES (" . literal($_) . ");\n" for @{ $values{ $types[$number] } };
	}
	return $node->safe_psql('cases', $sql);
}

sub write_random_changes
{
	my $sql = $schema;
	my $id = 0;
	for my $table (map { "t$_" } 1 .. 10)
	{
		my @columns = ('text', map { pick(@types) } 0 .. rand 5);
		my $key = pick(', PRIMARY KEY (id)', ', PRIMARY KEY (u, id)', q{});
		$sql .= "CREATE TABLE $table (id int, u int NOT NULL UNIQUE, " . join(', ', map { "c$_ $columns[$_]" } 0 .. $#columns) . "$key);\n";
		$sql .= "ALTER TABLE $table ALTER c0 SET STORAGE EXTERNAL;\n";
		for my $identity ('DEFAULT', 'FULL', 'NOTHING', "USING INDEX ${table}_u_key")
		{
			$sql .= "BEGIN; ALTER TABLE $table REPLICA IDENTITY $identity;\n";
			for (1 .. 3)
			{
				my $column = int rand @columns;
				$id++;
				$sql .= "INSERT INTO $table VALUES ($id, $id, " . join(', ', map { random_value($_) } @columns) . ");\n";
				$sql .= "UPDATE $table SET " . pick('id = -id', 'u = -u', "c$column = " . random_value($columns[$column])) . " WHERE id = $id;\n";
				$sql .= pick("DELETE FROM $table WHERE abs(id) = $id;", "ALTER TABLE $table ADD x$id int DEFAULT $id;", 'COMMIT; BEGIN;') . "\n";
			}
			$sql .= "COMMIT;\n";
		}
	}
	return $node->safe_psql('random', $sql);
}

new_database('cases', 'UTF8');
write_cases();

SKIP:
{
	skip 'wal2json is not installed for this server', 1 if !$have_peer && !$ENV{WALFERRY_TEST_NO_SKIP};
	my @on = map { "include-$_" } qw(transaction schemas types typmod);
	my @off = ('pretty-print', 'write-in-chunks', map { "include-$_" } qw(xids timestamp origin lsn type-oids domain-data-type column-positions not-null default pk));
	my $foreign = q{SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 0; SET search_path = other};

	new_database('random', 'UTF8');
	write_random_changes();
	new_database('latin', 'LATIN1');
	$node->safe_psql('latin', q{CREATE TABLE U&"t\00E9" (U&"\00E8" text); INSERT INTO U&"t\00E9" VALUES (chr(255))});

	# Only releases after 2.5 know this option, and their format 1 has "pk" under any replica identity.
	my $is_later = $node->psql('latin', 'SELECT FROM ' . peek('latin', 'real', 'numeric-data-types-as-string' => 'on')) == 0;

	for my $version (2, 1)
	{
		@off = grep { $_ ne 'include-pk' } @off if $is_later && $version == 1;
		my @version = ('format-version' => $version);
		is_same($_, q{}, @version) for qw(cases random latin);
		is_same('cases', q{}, @version, $_ => 'off') for @on;
		is_same('cases', q{}, @version, $_ => 'on') for @off;
		is_same('cases', $foreign =~ s/; SET search_path.*//r, @version, map { $_ => 'on' } @off);
		is_same('cases', $foreign, @version, 'filter-tables' => join ',', map { "public.type$_" } grep { $types[$_] eq '"Mood"' } 0 .. $#types);
		is_same('cases', q{}, @version, @$_)
		  for [ actions => 'update, truncate' ], [ actions => q{} ], [ 'add-tables' => q{} ],
		  [ 'add-tables' => 'other.a\.b\,\ c, *.leaf,public.\*' ], [ 'add-tables' => 'other.*', 'add-tables' => 'public.tree' ],
		  [ 'filter-tables' => 'other.*', 'filter-tables' => '*.plain' ], [ 'filter-origins' => '1, 2' ],
		  [ 'add-msg-prefixes' => 'kept,x' ], [ 'filter-msg-prefixes' => 'kept' ];
		is_same(pick(qw(cases random)), q{}, @version, map { $_ => pick(qw(on off)) } @on, @off) for 1 .. 25;
	}

	my $end = $node->safe_psql('cases', 'SELECT pg_current_wal_flush_lsn()');
	$node->safe_psql('cases', "SELECT pg_copy_logical_replication_slot('cases_$_', 'copy_$_')") for qw(ours real);
	is(recvlogical('copy_ours', $end, 'format=wal2json', 'include-lsn'), recvlogical('copy_real', $end, 'include-lsn'), 'through a WAL sender');
}

# wal2json writes these without escaping them.
new_database('quoted', 'UTF8');
$node->safe_psql('quoted', <<~'SQL');
	CREATE SCHEMA "S";
	CREATE DOMAIN "S".d AS text;
	CREATE TABLE t (v "S".d PRIMARY KEY DEFAULT 'a"\b', n numeric DEFAULT 'NaN');
	INSERT INTO t DEFAULT VALUES;
	SQL
my $data = $node->safe_psql('quoted',
		q{SELECT convert_from(data, 'UTF8') FROM }
	  . peek('quoted', 'ours', format => 'wal2json', 'format-version' => 2, 'include-transaction' => 0, 'include-default' => 1, 'numeric-data-types-as-string' => 1));
is_deeply(
	decode_json($data)->{columns},
	[
		{ name => 'v', type => '"S".d', value => 'a"\b', default => q{'a"\b'::text} },
		{ name => 'n', type => 'numeric', value => 'NaN', default => q{'NaN'::numeric} }
	],
	'names and defaults are always valid JSON');

for ([ 'format-version', 3 ], [ 'add-tables', 't' ], [ 'add-tables', 'a.b,' ], [ actions => 'merge' ], [ 'filter-origins', 'far' ], [ 'include-pk', 'some' ])
{
	my (undef, undef, $stderr) = $node->psql('quoted', 'SELECT FROM ' . peek('quoted', 'ours', format => 'wal2json', @$_));
	like($stderr, qr/invalid value for option "$_->[0]"/, "@$_ is refused");
}
my (undef, undef, $stderr) = $node->psql('quoted', 'SELECT FROM ' . peek('quoted', 'ours', format => 'wal2json', 'include-tables' => 't'));
like($stderr, qr/unknown option "include-tables".*add-tables/s, q{and so is another format's option});

# As "make install-wal2json" leaves it.
my $folder = PostgreSQL::Test::Utils::tempdir();
symlink "$libraries/walferry.so", "$folder/wal2json.so" or die "could not link: $!";
is( $node->safe_psql('quoted', <<~"SQL"), qq{stand_in\n{"change":[{"kind":"delete","schema":"public","table":"t","oldkeys":{"keynames":["v"],"keytypes":["\\"S\\".d"],"keyvalues":["a\\"\\\\b"]}}]}},
	SET dynamic_library_path = '$folder';
	SELECT slot_name FROM pg_create_logical_replication_slot('stand_in', 'wal2json');
	DELETE FROM t;
	SELECT data FROM pg_logical_slot_get_changes('stand_in', NULL, NULL, 'send-buffer', 'off');
	SQL
	'under the name wal2json, that is the default format');

done_testing();
