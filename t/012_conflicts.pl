# Every pair of conflict and resolution, and worked examples.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $LOG = 'FROM walferry_state.conflicts';

# Rows 1 to 3 meet the conflict with an incoming value of 50, where the target
# has 40, 50 and 60, or no row; the source had 10 before, or no row.
my %CHANGE = (
	'insert-exists' => "INSERT INTO %s SELECT g, 50, 'new' FROM generate_series(1, 3) g",
	'update-missing' => "UPDATE %s SET n = 50, note = 'new'",
	'delete-missing' => 'DELETE FROM %s',
	'update-exists' => "UPDATE %s SET n = 50, note = 'new'",
	'delete-exists' => 'DELETE FROM %s');
my ($KEPT, $TAKEN) = ('40:own 50:own 60:own', '50:new 50:new 50:new');
my %FOUND = (
	overwrite => $TAKEN,
	discard => $KEPT,
	ignore => $KEPT,
	max => '50:new 50:own 60:own',
	'max-eq' => '50:new 50:new 60:own',
	min => '40:own 50:own 50:new',
	'min-eq' => '40:own 50:new 50:new');
my %EXPECTED = (
	'insert-exists' => \%FOUND,
	'update-missing' => { overwrite => $TAKEN, discard => q{}, ignore => q{} },
	'delete-missing' => { discard => q{}, ignore => q{} },
	'update-exists' => { %FOUND, delta => '80:new 90:new 100:new' },
	'delete-exists' => { overwrite => q{}, discard => $KEPT, ignore => $KEPT });

sub rule
{
	my ($use) = @_;
	return '[{use: delta, columns: [n]}, {use: overwrite}]' if $use eq 'delta';
	return $use =~ /^m/ ? "{use: $use, by: n}" : $use;
}

sub rows
{
	my ($s, $table) = @_;
	return $s->target_sql("SELECT string_agg(n || ':' || note, ' ' ORDER BY id) FROM $table");
}

# Sets up a table for each [name, conflict, resolution], up to the source's change.
sub meet_conflicts
{
	my ($s, @cases) = @_;
	my ($config, $setup, $damage, $changes) = ("tables:\n", q{}, q{}, q{});
	for (@cases)
	{
		my ($table, $conflict, $use) = @$_;
		$config .= "  public.$table: {compare: [n], conflicts: {$conflict: " . rule($use) . "}}\n";
		$setup .= "CREATE TABLE $table (id int PRIMARY KEY, n int, note text);"
		  . "ALTER TABLE $table REPLICA IDENTITY FULL;";
		$setup .= "INSERT INTO $table SELECT g, 10, 'old' FROM generate_series(1, 3) g;"
		  if $conflict ne 'insert-exists';
		$damage .= "DELETE FROM $table;";
		$damage .= "INSERT INTO $table SELECT g, 30 + 10 * g, 'own' FROM generate_series(1, 3) g;"
		  if $conflict =~ /exists/;
		$changes .= sprintf "$CHANGE{$conflict};", $table;
	}
	my @config = ('--config', $s->config($config));
	$s->source_sql($setup);
	$s->sync(@config);
	$s->target_sql($damage);
	$s->source_sql($changes);
	return @config;
}

subtest 'conflicts that are settled' => sub {
	my $s = $pair->scenario('settled');
	my @cases = map {
		my $conflict = $_;
		map { [ "${conflict}_$_" =~ tr/-/_/r, $conflict, $_ ] } sort keys %{ $EXPECTED{$conflict} }
	} sort keys %EXPECTED;

	$s->sync(meet_conflicts($s, @cases));
	for (@cases)
	{
		my ($table, $conflict, $use) = @$_;
		my $resolution = $use eq 'delta' ? 'delta,overwrite' : $use;
		is(rows($s, $table), $EXPECTED{$conflict}{$use}, "$conflict, $use: rows");
		is( $s->target_sql("SELECT conflict, resolution, count(*) $LOG WHERE table_name = '$table' GROUP BY 1, 2"),
			$use eq 'ignore' ? q{} : "$conflict|$resolution|3",
			"$conflict, $use: log");
	}
	is($s->target_sql('SELECT sum(count) FROM walferry_state.conflict_counts'), 3 * @cases, 'ignored ones are counted too');
	is( $s->target_sql(
				"SELECT op, schema_name, key, old_row, new_row, target_row, columns, lsn > '0/0', xid > 0,"
			  . " commit_time <= time $LOG WHERE table_name = 'update_exists_max' ORDER BY id LIMIT 1"),
		'update|public|{"id": "1"}|{"n": "10", "id": "1", "note": "old"}|{"n": "50", "id": "1", "note": "new"}'
		  . '|{"n": "40", "id": "1", "note": "own"}|["n"]|t|t|t',
		'an entry has the key and all three rows');
	$s->finish;
};

for my $conflict (sort keys %EXPECTED)
{
	subtest "$conflict, error" => sub {
		my $s = $pair->scenario('error');
		my @config = meet_conflicts($s, [ 't', $conflict, 'error' ]);
		$s->walferry_exits([ 'run', '--until', 'now', @config ], 4, qr/public\.t: conflict $conflict/);
		is(rows($s, 't'), $conflict =~ /exists/ ? $KEPT : q{}, 'nothing has changed');
		is($s->target_sql("SELECT count(*) $LOG"), 0, 'nothing is logged');
		$s->finish;
	};
}

subtest 'worked examples' => sub {
	my $s = $pair->scenario('examples');
	my @config = ('--config', $s->config(<<'YAML'));
tables:
  public.stock: {conflicts: {update-exists: [{use: delta, columns: [n, price]}]}}
  public.groups:
    conflicts:
      update-exists:
        - {use: max, by: d1, columns: [d1]}
        - {use: max, by: i2, columns: [i2]}
        - {use: overwrite}
  public.typed: {compare: all, conflicts: {update-exists: discard}}
  public.ordered: {conflicts: {insert-exists: {use: max, by: level}}}
YAML
	$s->source_sql(<<'SQL');
CREATE EXTENSION citext;
CREATE TYPE level AS ENUM ('low', 'high');
CREATE TABLE stock (id int PRIMARY KEY, n int, price money, note text);
CREATE TABLE groups (id int PRIMARY KEY, d1 date, i2 int, note text);
CREATE TABLE typed (id int PRIMARY KEY, n numeric, word citext, doc json, v int);
CREATE TABLE ordered (id int PRIMARY KEY, level level);
CREATE TABLE plain (id int PRIMARY KEY, n int);
ALTER TABLE stock REPLICA IDENTITY FULL;
ALTER TABLE groups REPLICA IDENTITY FULL;
ALTER TABLE typed REPLICA IDENTITY FULL;
INSERT INTO stock VALUES (1, 100, 1, 'a'), (2, NULL, 1, 'a'), (3, -2000000000, 1, 'a');
INSERT INTO groups SELECT g, '2020-06-01', 5, 'old' FROM generate_series(1, 2) g;
INSERT INTO typed SELECT g, 9007199254740993.0, 'Word', '{"a":1}', 0 FROM generate_series(1, 3) g;
INSERT INTO plain VALUES (1, 1);
SQL
	$s->sync(@config);
	$s->target_sql(<<'SQL');
UPDATE stock SET n = (ARRAY[200, 7, -2100000000])[id], price = 3;
UPDATE groups SET d1 = '2021-01-01', i2 = 6, note = 'own' WHERE id = 1;
UPDATE groups SET d1 = '2019-01-01', i2 = 9, note = 'own' WHERE id = 2;
UPDATE typed SET n = 9007199254740993.000, word = 'WORD' WHERE id = 1;
UPDATE typed SET n = 9007199254740992 WHERE id = 2;
UPDATE typed SET doc = '{"a": 1}' WHERE id = 3;
INSERT INTO ordered VALUES (1, 'low'), (2, 'high');
UPDATE plain SET n = 7;
SQL
	$s->source_sql(<<'SQL');
UPDATE stock SET n = (ARRAY[95, 5, 2000000000])[id], price = 1.5, note = 'b';
UPDATE groups SET i2 = 8, note = 'new';
UPDATE typed SET v = 1;
INSERT INTO ordered VALUES (1, 'high'), (2, 'low');
UPDATE plain SET n = 2;
SQL
	$s->sync(@config);
	is( $s->target_sql('SELECT n, price::numeric, note FROM stock ORDER BY id'),
		"195|3.50|b\n12|3.50|b\n1900000000|3.50|b",
		'delta adds the difference, and counts a null as 0');
	is( $s->target_sql('SELECT d1, i2, note FROM groups ORDER BY id'),
		"2021-01-01|8|new\n2020-06-01|9|new",
		'each group is settled on its own');
	is( $s->target_sql("SELECT key->>'id', columns $LOG WHERE table_name = 'typed' ORDER BY id"),
		qq{2|["n"]\n3|["doc"]},
		'values are compared by type, and as text where it has no equality');
	is($s->target_sql('SELECT level FROM ordered ORDER BY id'), "high\nhigh", 'max uses the order of the type');
	is($s->target_sql("SELECT n, (SELECT count(*) $LOG WHERE table_name = 'plain') FROM plain"),
		'2|0', 'a differing row is no conflict without compare');
	$s->finish;
};

subtest 'rows in the way of many that come and go' => sub {
	my $s = $pair->scenario('many');
	my %in_the_way = (
		first => 'VALUES (-9998)',
		last => 'VALUES (10000)',
		crowded => 'SELECT generate_series(-9997, 9999, 2) UNION ALL VALUES (9998)');
	my @tables = sort keys %in_the_way;

	$s->source_sql("CREATE TABLE $_ (id int PRIMARY KEY)") for @tables;
	$s->sync;
	for my $table (@tables)
	{
		$s->target_sql("INSERT INTO $table $in_the_way{$table}");
		$s->source_sql("BEGIN; INSERT INTO $table SELECT generate_series(-9998, 10000, 2); DELETE FROM $table; COMMIT");
		$s->sync;
		is( $s->target_sql("SELECT conflict, (SELECT count(*) FROM $table WHERE id % 2 = 0) $LOG WHERE table_name = '$table'"),
			'insert-exists|0', "$table: it is found, overwritten and deleted");
	}
	$s->finish;
};

subtest 'compare without a rule' => sub {
	my $s = $pair->scenario('unsettled');
	my @run = ('run', '--until', 'now', '--config', $s->config('tables: {public.t: {compare: [n]}}'));
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL;'
		  . 'INSERT INTO t VALUES (1, 1), (2, 2)');
	$s->walferry_ok(\@run);
	$s->target_sql('UPDATE t SET n = 9 WHERE id = 2');
	$s->source_sql('INSERT INTO t VALUES (3, 3); UPDATE t SET n = n + 10; INSERT INTO t VALUES (4, 4)');

	my $stderr = $s->walferry_exits(\@run, 4, qr/public\.t: conflict update-exists/)->{stderr};
	like($stderr, $_, "it names $_") for qr/Key: \{"id": "2"\}/, qr/columns \["n"\]/, qr{LSN \w+/\w+};
	is($s->target_sql('TABLE t ORDER BY id'), "1|1\n2|9\n3|3", 'only the transactions before it are applied');
	$s->target_sql('UPDATE t SET n = 2 WHERE id = 2');
	$s->walferry_ok(\@run);
	$s->is_equal('it goes on once the row is mended');
	$s->finish;
};

subtest 'a missing row with unchanged TOASTed values' => sub {
	my $s = $pair->scenario('refill');
	$s->source_sql(<<'SQL');
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
CREATE TABLE whole (LIKE t INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO t SELECT g, 0, repeat(md5(g::text), 100) FROM generate_series(1, 3) g;
INSERT INTO whole TABLE t;
SQL
	$s->sync;
	$s->target_sql('TRUNCATE t, whole');
	$s->source_sql('UPDATE t SET n = 1; UPDATE whole SET n = 1; DELETE FROM whole WHERE id = 3');
	$s->sync;
	$s->is_equal('they come from the old row, or from the source');

	$s->target_sql('DELETE FROM t WHERE id = 1');
	$s->source_sql('UPDATE t SET n = 2 WHERE id = 1; DELETE FROM t WHERE id = 1');
	$s->walferry_exits([ 'run', '--until', 'now' ], 4, qr/source no longer has the row/);
	is($s->target_sql('SELECT count(*) FROM t WHERE id = 1'), 0, 'no null is invented');
	$s->finish;
};

done_testing();
