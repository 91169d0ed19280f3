# What verify finds and mends, on databases that no replication joins.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;

# The tables that differ or were repaired, by name.
sub findings
{
	my ($s, $code, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $report = decode_json($s->walferry_exits([ 'verify', '--json', @args ], $code)->{stdout});
	return { map { $_->{table} => $_ } grep { !$_->{equal} || $_->{repaired} } @{ $report->{tables} } };
}

sub keys_of
{
	my ($table) = @_;
	return [ sort map { "$_->{kind} $_->{key}{id}" } @{ $table->{differences} } ];
}

subtest 'keys in a table that is split among workers' => sub {
	my $s = $pair->scenario('keys');
	my $table = 'CREATE TABLE big (id int PRIMARY KEY, body text) WITH (fillfactor = 10); CREATE TABLE same AS SELECT 1 AS n;';
	$s->source_sql("$table INSERT INTO big SELECT g, md5(g::text) FROM generate_series(1, 30000) g");
	$s->target_sql("$table INSERT INTO big SELECT g, md5(g::text) FROM generate_series(30000, 1, -1) g");

	my $result = $s->walferry_exits(['verify'], 0, qr/no replication .* as they are/);
	is($result->{stdout}, "equal: 2 tables, 30001 rows, compared as they are\n", 'the summary');

	$s->target_sql(<<~'SQL');
		DELETE FROM big WHERE id IN (1, 30000);
		UPDATE big SET body = NULL WHERE id = 15000;
		UPDATE big SET body = md5((15 - id)::text) WHERE id IN (7, 8);
		INSERT INTO big VALUES (40000, 'x');
		SQL
	like($s->walferry_exits(['verify'], 3, qr/differ/)->{stdout},
		qr/^public\.big: 2 missing, 1 extra, 3 changed\n  missing \(id\) = \(1\)\n  changed \(id\) = \(7\)\n/,
		'the text names the keys');
	my @expected = ('changed 15000', 'changed 7', 'changed 8', 'extra 40000', 'missing 1', 'missing 30000');
	is_deeply(keys_of(findings($s, 3)->{big}), \@expected, 'and so does the JSON');
	$s->walferry_ok([ 'verify', 'public.same' ], 'only the named table is compared');
	$s->walferry_exits([ 'verify', 'public.absent' ], 2, qr/the source has no table public\.absent/);

	my $newest = $s->target_sql('SELECT max(xmin::text::bigint) FROM big');
	is_deeply(keys_of(findings($s, 0, '--repair')->{big}), \@expected, 'the repair lists what it mended');
	$s->is_equal;
	is($s->target_sql("SELECT count(*) FROM big WHERE xmin::text::bigint > $newest"), 5, 'it wrote no other row');

	$s->target_sql('TRUNCATE big');
	like($s->walferry_exits(['verify'], 3)->{stdout}, qr/30000 missing.*  and 29900 more\n/s, 'a long list is cut');
	$s->walferry_ok([ 'verify', '--repair' ]);
	$s->is_equal;
	$s->finish;
};

subtest 'values that a careless comparison takes for equal' => sub {
	my $s = $pair->scenario('near');
	my %cases = (
		scale => [ 'a numeric', '1.5', '1.50' ],
		sign => [ 'a numeric', '1', '-1' ],
		halves => [ 'a bigint', '1', '4294967296' ],
		empty => [ 'a text', q{''}, 'NULL' ],
		blank => [ 'a bpchar', q{'x'}, q{'x '} ],
		border => [ 'a text, b text', q{'ab', 'c'}, q{'a', 'bc'} ],
		shifted => [ 'a int, b int', '1, NULL', 'NULL, 1' ],
		last_bit => [ 'a float8', '0.1', '0.10000000000000002' ],
		span => [ 'a interval', q{'1 day'}, q{'24 hours'} ],
		area => [ 'a box', q{'(0,0),(2,2)'}, q{'(0,0),(1,4)'} ],
		spacing => [ 'a json', q{'{"a":1}'}, q{'{"a": 1}'} ],
		bounds => [ 'a int[]', q{'{1}'}, q{'[0:0]={1}'} ],
		hollow => [ 'a twin', 'ROW(NULL, NULL)', 'NULL' ]);

	for my $side (0, 1)
	{
		my $sql = join ';', 'CREATE TYPE twin AS (x int, y int)', map {
			"CREATE TABLE $_ ($cases{$_}[0]); INSERT INTO $_ VALUES ($cases{$_}[1 + $side])"
		} sort keys %cases;
		$side ? $s->target_sql($sql) : $s->source_sql($sql);
	}
	is_deeply([ sort keys %{ findings($s, 3) } ], [ sort keys %cases ], 'each is found');
	$s->walferry_ok([ 'verify', '--repair' ]);
	$s->is_equal;
	$s->finish;
};

subtest 'the same values, stored differently' => sub {
	my $s = $pair->scenario(
		'alike',
		source_createdb => q{TEMPLATE template0 ENCODING 'WIN1252' LOCALE 'C'},
		target_createdb => q{TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'});
	my $rows = <<~'SQL';
		INSERT INTO t (id, name, code, amount, at, doc, words, mood, f) VALUES
		  (1, E'\u20AC', 'ab', 1.5, '2026-01-02 03:04', E'{"\u00E9": [1, {"\u00E9": {}, "ab": 2}], "ab": 2}', E'\u20AC \u00E9', 'ok', 'NaN'),
		  (2, E'\u00E9', '', NULL, 'infinity', '[]', '', NULL, '-0');
		SQL
	$s->source_sql(<<~"SQL");
		CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE t (id int, name varchar(9) COLLATE "POSIX" PRIMARY KEY, code char(4), amount numeric(6,1), at timestamp,
		  doc json, words tsvector, mood mood, f float8, twice int GENERATED ALWAYS AS (id * 2) STORED);
		$rows
		UPDATE t SET f = 'Infinity'::float8 - 'Infinity' WHERE id = 1;
		SQL
	$s->target_sql(<<~"SQL");
		CREATE DOMAIN price AS numeric(10,3);
		CREATE TABLE t (own serial, f float8, mood text, words tsvector, doc jsonb, at timestamptz, amount price, code char(6),
		  name text COLLATE "C" PRIMARY KEY, id bigint, twice bigint GENERATED ALWAYS AS (id * 2) STORED);
		$rows
		SQL
	$s->walferry_ok(['verify'], 'encoding, collation, column order and types may differ');

	$s->target_sql(q{UPDATE t SET doc = jsonb_set(doc, ARRAY[E'\u00E9', '1', 'ab'], '3') WHERE id = 1});
	is_deeply(findings($s, 0, '--repair')->{t}{differences},
		[ { kind => 'changed', key => { name => "\x{20AC}" }, count => 1 } ],
		'a change deep in a document is found');
	$s->target_sql(q{UPDATE t SET words = E'\u20AC:1 \u00E9' WHERE id = 1});
	is(findings($s, 3)->{t}{changed}, 1, 'and one in a tsvector');
	$s->finish;
};

subtest 'duplicates without a key' => sub {
	my $s = $pair->scenario('keyless');
	$s->both_sql('CREATE TABLE bag (n int, "a\b" text); CREATE TABLE nothing ()');
	$s->source_sql(q{INSERT INTO bag SELECT 1, E'\t\\\\"' FROM generate_series(1, 5); INSERT INTO bag VALUES (2, NULL); INSERT INTO nothing DEFAULT VALUES});
	$s->target_sql(q{INSERT INTO bag SELECT 1, E'\t\\\\"' FROM generate_series(1, 3); INSERT INTO bag SELECT 2 FROM generate_series(1, 4)});
	my $found = findings($s, 3);
	is_deeply(
		[ sort { $a->{count} <=> $b->{count} } @{ $found->{bag}{differences} } ],
		[
			{ kind => 'missing', count => 2, row => { n => '1', 'a\b' => qq{\t\\"} } },
			{ kind => 'extra', count => 3, row => { n => '2', 'a\b' => undef } }
		],
		'copies are counted');
	is($found->{nothing}{missing}, 1, 'a row without columns counts too');
	$s->walferry_ok([ 'verify', '--repair' ]);
	$s->is_equal;
	$s->finish;
};

subtest 'repairs that one UPDATE cannot make' => sub {
	my $s = $pair->scenario('repair');
	$s->both_sql(<<~'SQL');
		CREATE TABLE seats (id int PRIMARY KEY, seat text UNIQUE);
		CREATE TABLE tickets (id int REFERENCES seats ON DELETE CASCADE);
		CREATE TABLE serials (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY,
		  square int GENERATED ALWAYS AS (n * n) STORED);
		CREATE TABLE strict (id int PRIMARY KEY, n int);
		SQL
	$s->source_sql(<<~'SQL');
		INSERT INTO seats VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO tickets VALUES (1);
		INSERT INTO serials OVERRIDING SYSTEM VALUE VALUES (1, 5), (2, 6);
		SQL
	$s->target_sql(<<~'SQL');
		ALTER TABLE seats ADD note text DEFAULT 'new';
		INSERT INTO seats VALUES (1, 'b', 'one'), (2, 'a', 'two'), (4, 'c', 'four'); INSERT INTO tickets VALUES (1);
		INSERT INTO serials OVERRIDING SYSTEM VALUE VALUES (1, 9);
		SQL
	$s->walferry_ok([ 'verify', '--repair' ]);
	is($s->target_sql('TABLE seats ORDER BY id'), "1|a|one\n2|b|two\n3|c|new", 'unique values change hands, and own columns stay');
	$s->is_equal('identity columns are set, and nothing cascades', except => ['public.seats']);

	$s->source_sql('INSERT INTO strict VALUES (1, -1); INSERT INTO tickets VALUES (2)');
	$s->target_sql('ALTER TABLE strict ADD CHECK (n > 0); INSERT INTO strict VALUES (2, 2)');
	my $found = findings($s, 3, '--repair');
	like($found->{strict}{problem}, qr/could not be repaired: .*check constraint/, 'a refused repair is a finding');
	is($s->target_sql('TABLE strict'), '2|2', 'it leaves that table as it was');
	ok($found->{tickets}{repaired}, 'and the others are mended');
	$s->finish;
};

subtest 'what the target lacks' => sub {
	my $s = $pair->scenario('lacks');
	$s->source_sql(<<~'SQL');
		CREATE TABLE gone (id int); CREATE TABLE narrow (id int, lost int);
		CREATE TABLE unfit AS SELECT 'x' AS n;
		CREATE TABLE parts (id int) PARTITION BY LIST (id);
		SQL
	$s->target_sql(<<~'SQL');
		CREATE TABLE narrow (id int); CREATE TABLE unfit AS SELECT 1 AS n; CREATE TABLE own AS SELECT 1;
		CREATE TABLE parts (id int) PARTITION BY LIST (id);
		CREATE TABLE stray PARTITION OF parts FOR VALUES IN (1); CREATE TABLE spare PARTITION OF parts FOR VALUES IN (2);
		INSERT INTO parts VALUES (1);
		SQL
	my $found = findings($s, 3, '--repair');
	is_deeply([ sort keys %$found ], [qw(gone narrow stray unfit)], 'these are findings');
	like($found->{gone}{problem}, qr/lacks the table/, 'a table');
	like($found->{narrow}{problem}, qr/lacks column "lost"/, 'a column');
	like($found->{unfit}{problem}, qr/cannot be compared: .*invalid input/, 'a type that cannot hold the value');
	like($found->{stray}{problem}, qr/only the target has this partition/, 'a partition with rows of its own');
	$s->finish;
};

subtest 'the mapping' => sub {
	my $s = $pair->scenario('mapping');
	$s->source_sql(<<~'SQL');
		CREATE TABLE accounts (id int, num int, secret text); INSERT INTO accounts VALUES (1, 10, 's'), (2, 20, 's');
		CREATE TABLE tmp_x AS SELECT 1;
		CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY RANGE (id);
		CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE events_high (what text, id int NOT NULL);
		ALTER TABLE events ATTACH PARTITION events_high DEFAULT;
		INSERT INTO events VALUES (1, 'low'), (11, 'high'), (12, 'high');
		SQL
	$s->target_sql(<<~'SQL');
		CREATE SCHEMA gz; CREATE TABLE gz.balances (amount int, id int); INSERT INTO gz.balances VALUES (10, 1), (21, 2);
		CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO events VALUES (1, 'low'), (11, 'wrong'), (3, 'extra');
		SQL
	my $config = $s->config(<<~'YAML');
		exclude: [public.tmp_*]
		tables:
		  public.accounts: {target: gz.balances, rename: {num: amount}, exclude-columns: [secret], key: [id]}
		YAML
	my $found = findings($s, 0, '--config', $config, '--repair');
	is_deeply(keys_of($found->{balances}), ['changed 2'], 'target, rename, exclude-columns and key');
	is_deeply(keys_of($found->{events}), [ 'changed 11', 'extra 3', 'missing 12' ], 'leaves that share a target');
	is($s->target_sql('TABLE gz.balances ORDER BY id; TABLE events ORDER BY id'),
		"10|1\n20|2\n1|low\n11|high\n12|high", 'both are mended');
	$s->walferry_exits([ 'verify', '--config', $config, 'tmp_x' ], 2, qr/left out by the config/);
	$s->finish;
};

done_testing();
