# Row filters, operations and schema-only; and on-error by SQLSTATE, and the limits of the conflict log.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(:all);

my $pair = Walferry::Test->new;

sub is_filtered
{
	my ($s, $table, $where, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $query = "SELECT id, md5(t::text) FROM $table t WHERE %s ORDER BY 1, 2";
	return is($s->target_sql(sprintf $query, 'true'), $s->source_sql(sprintf $query, $where), $name);
}

# Rows move between tenants and keys, with values that the WAL then lacks.
sub random_changes
{
	my ($table, $count) = @_;
	my $sql = q{};
	for (1 .. $count)
	{
		my ($id, $other, $tenant) = (int rand 40, int rand 40, int rand 3);
		my $body = sprintf q{repeat('%s', %d)}, int rand 1000, rand() < 0.5 ? 1 : 3000;
		my $free = "NOT EXISTS (SELECT FROM $table WHERE id = $other)";
		my @choices = (
			("INSERT INTO $table SELECT $other, $tenant, 0, $body WHERE $free") x 2,
			("UPDATE $table SET tenant = $tenant WHERE id = $id") x 3,
			"UPDATE $table SET n = n + 1 WHERE id BETWEEN $id AND $id + 5",
			"UPDATE $table SET body = $body WHERE id = $id",
			"UPDATE $table SET id = $other, tenant = $tenant WHERE id = $id AND $free",
			"DELETE FROM $table WHERE id = $id");
		$sql .= "$choices[rand @choices];\n";
	}
	return $sql;
}

my %where = (
	in_key => 'tenant = 1',
	whole_row => 'tenant = 1 AND length(body) % 2 = 0',
	keyless => 'tenant <> 0',
	any_column => 'tenant = 1',
	toasted => q{tenant <> 0 AND left(body, 1) < '6'});

for my $way ((map { [ $_, 'run' ] } decoders()), [ (decoders())[0], 'trail' ])
{
	my ($decoder, $verb) = @$way;
	subtest "random changes, with $decoder and $verb" => sub {
		my $s = $pair->scenario("random_$decoder");
		plan skip_all => 'publications have no filters' if $decoder eq 'pgoutput' && $s->source->pg_version < 15;
		my @tables = grep { $decoder eq 'walferry' || !/any_column|toasted/ } sort keys %where;
		srand 18;
		for my $table (@tables)
		{
			my $key = $table eq 'keyless' ? q{} : $table eq 'in_key' ? ', PRIMARY KEY (id, tenant)' : ', PRIMARY KEY (id)';
			$s->source_sql(
				"CREATE TABLE $table (id int, tenant int, n int, body text $key); ALTER TABLE $table ALTER body SET STORAGE EXTERNAL;"
				  . ($table =~ /whole_row|keyless/ ? "ALTER TABLE $table REPLICA IDENTITY FULL;" : q{})
				  . random_changes($table, 100));
		}
		my @config = ('--config', $s->config("decoder: $decoder\ntables:\n" . join q{}, map { "  $_: {where: \"$where{$_}\"}\n" } @tables));
		for my $round (0 .. 4)
		{
			my @batch = $round == 2 ? ('--batch-rows', 1) : ();
			$s->source_sql(join q{}, map { random_changes($_, 150) } @tables) if $round > 0;
			if ($verb eq 'run') { $s->sync(@config, @batch); }
			else                { capture($s, @config); apply($s, @config, @batch); }
			is_filtered($s, $_, $where{$_}, "$_ in round $round") for @tables;
		}
		is($s->target_sql('TABLE walferry_state.conflict_counts'), q{}, 'nothing is a conflict');
		$s->walferry_ok([ 'verify', @config ]);

		@config = ('--config', $s->config("tables: {in_key: {where: tenant = 2}}"));
		$s->source_sql(random_changes('in_key', 20));
		if ($verb eq 'run') { $s->sync(@config); }
		else
		{
			$s->walferry_exits([ 'apply', '--trail', trail_of($s), '--until', 'end', @config ], 2, qr/not captured with this "where"/, 'apply cannot filter');
			capture($s, @config);
			apply($s, @config);
		}
		is_filtered($s, 'in_key', 'tenant = 2', 'a changed filter has the table copied again');
		is_filtered($s, 'keyless', 'true', 'and so has one that is removed');
		$s->finish;
	};
}

subtest 'DDL, repair, a row at which the filter fails, and cutover' => sub {
	my $s = $pair->scenario('life');
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY, d int) PARTITION BY RANGE (id);
		CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (100);
		INSERT INTO t SELECT g, 1 + g % 4 FROM generate_series(0, 99) g;
		CREATE TABLE loose AS SELECT id + 200 AS id, d FROM t;
		ALTER TABLE loose ADD PRIMARY KEY (id);
		SQL
	my @config = ('--config', $s->config('tables: {t: {where: 4 / d = 1}}'));
	$s->sync(@config);
	$s->source_sql(<<~'SQL');
		CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (100) TO (200);
		INSERT INTO t SELECT g, 1 + g % 4 FROM generate_series(100, 199) g;
		ALTER TABLE t ATTACH PARTITION loose FOR VALUES FROM (200) TO (300);
		SQL
	$s->sync(@config);
	is_filtered($s, 't', 'd > 2', 'new and attached partitions');
	$s->source_sql('ALTER TABLE t ALTER d TYPE bigint USING 5 - d');
	$s->sync(@config);
	is_filtered($s, 't', 'd > 2', 'a rewrite');
	$s->target_sql('DELETE FROM t WHERE id < 10; INSERT INTO t VALUES (3, 1)');
	$s->walferry_exits([ 'verify', @config ], 3, qr/differ/, 'verify finds rows on both sides of the filter');
	$s->walferry_ok([ 'verify', '--repair', @config ]);
	is_filtered($s, 't', 'd > 2', 'and repairs them');

	$s->source_sql('UPDATE t SET d = 0 WHERE id = 5');
	$s->walferry_exits([ 'run', '--until', 'now', @config ], 4, qr/division by zero.*id = 5.*Change the table's "where"/s, 'the row is named');
	@config = ('--config', $s->config('tables: {t: {where: d > 2}}'));
	$s->sync(@config);
	$s->source_sql('UPDATE t SET d = 3 WHERE id < 50');
	$s->walferry_exits([ 'cutover', '--reverse', @config ], 2, qr/cannot turn this config round/, 'no way back');
	$s->walferry_ok([ 'cutover', '--fence', @config ]);
	is_filtered($s, 't', 'd > 2', 'the way forward, and a cutover');
	$s->finish;
}
  if has_plugin();

subtest 'a publication never makes updates fail' => sub {
	my $s = $pair->scenario('published');
	plan skip_all => 'publications have no filters' if $s->source->pg_version < 15;
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, tenant int); INSERT INTO t VALUES (1, 1), (2, 2)');
	my @config = ('--config', $s->config("decoder: pgoutput\ntables: {t: {where: tenant = 1}}"));
	$s->walferry_exits([ 'run', '--until', 'now', @config ], 2, qr/yaml:2: .*outside its replica identity.*ALTER TABLE \S+ REPLICA IDENTITY FULL;/s, 'refused');
	is($s->source_sql('SELECT count(*) FROM pg_publication'), 0, 'before anything is made');
	$s->walferry_exits([ qw(run --until now --config), $s->config("decoder: pgoutput\ntables: {t: {where: id > round(1.5)}}") ],
		2, qr/round\(numeric\) is written in SQL/, 'so is a function at which pgoutput would crash the server');
	$s->source_sql('ALTER TABLE t REPLICA IDENTITY FULL');
	$s->sync(@config);
	$s->source_sql('ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET tenant = 1');
	$s->walferry_exits([ 'run', '--until', 'now', @config ], 1, qr/outside its replica identity/, 'the update works, and the run says why it cannot');
	$s->source_sql('ALTER TABLE t REPLICA IDENTITY FULL');
	$s->sync(@config);
	is_filtered($s, 't', 'tenant = 1', 'nothing is lost');

	$s->sync('--config', my $dividing = $s->config('tables: {t: {where: 1 / tenant = 1}}'));
	$s->source_sql('INSERT INTO t VALUES (3, 0), (4, 1)');
	$s->walferry_exits([ 'run', '--until', 'now', '--config', $dividing ], 4, qr/division by zero.*pg_drop_replication_slot/s, 'a row that fails');
	$s->wait_for_source('SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()');
	$s->source_sql(q{SELECT pg_drop_replication_slot('} . $s->name . q{')});
	$s->sync(@config, '--recover');
	is_filtered($s, 't', 'tenant = 1', 'the way forward');
	$s->finish;
};

for my $decoder (decoders())
{
	subtest "operations and schema-only, with $decoder" => sub {
		my $s = $pair->scenario("operations_$decoder");
		$s->source_sql("CREATE TABLE $_ (id int PRIMARY KEY, n int); INSERT INTO $_ VALUES (1, 0), (2, 0)") for qw(archive journal bare);
		my @config = ('--config', $s->config(<<~"YAML"));
			decoder: $decoder
			tables:
			  archive: {operations: [insert, update]}
			  journal: {operations: insert}
			  bare: {schema-only: true}
			YAML
		my $rows = sub { $s->target_sql(join ';', map { "SELECT string_agg(t::text, '' ORDER BY id) FROM $_ t" } qw(archive journal bare)) };
		$s->sync(@config);
		$s->target_sql('INSERT INTO bare VALUES (9, 9)');
		$s->source_sql("UPDATE $_ SET n = 1; DELETE FROM $_ WHERE id = 1; TRUNCATE $_; INSERT INTO $_ VALUES (3, 0); UPDATE $_ SET n = 3") for qw(archive journal bare);
		$s->sync(@config);
		is($rows->(), "(1,1)(2,1)(3,3)\n(1,0)(2,0)(3,0)\n(9,9)", 'only those arrive');
		$s->walferry_ok([ 'verify', '--repair', @config ]);
		$s->source_sql("ALTER TABLE $_ ALTER n TYPE bigint") for qw(archive bare);
		$s->sync(@config);
		$s->walferry_ok([ 'resync', 'archive', 'bare', @config ]);
		is($rows->(), "(1,1)(2,1)(3,3)\n(1,0)(2,0)(3,0)\n(9,9)", 'a repair, a rewrite and a resync keep the rest');
		is($s->target_sql('SELECT pg_typeof(n) FROM bare'), 'bigint', 'DDL arrives');
		$s->source_sql('DROP TABLE journal');
		$s->sync(@config);
		is($s->target_sql('SELECT count(*) FROM journal'), 3, 'a table that keeps its rows is not dropped');
		@config = ('--config', $s->config(read_bytes($config[1]) =~ s/.*journal.*//r));
		$s->sync(@config);
		$s->target_sql('DELETE FROM archive WHERE id = 3');
		$s->walferry_exits([ 'verify', @config ], 3, qr/differ/, 'a missing row still counts');
		$s->finish;
	};
}

subtest 'on-error by SQLSTATE, and the limits of the conflict log' => sub {
	my $s = $pair->scenario('errors');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, a int, b int)');
	my @config = ('--config', $s->config('on-error: {23514: discard-row, 23: discard-transaction, 23502: stop}'));
	my $log = sub { $s->target_sql("SELECT $_[0] FROM walferry_state.conflicts") };
	$s->sync(@config);
	$s->target_sql('ALTER TABLE t ADD CHECK (a > 0), ADD UNIQUE (a), ALTER b SET NOT NULL');
	$s->source_sql('INSERT INTO t VALUES (1, 1, 0), (2, -1, 0); INSERT INTO t VALUES (3, 3, 0), (4, 1, 0)');
	$s->sync(@config);
	is($s->target_sql('SELECT id FROM t'), 1, 'the closest rule decides');
	$s->target_sql(q{UPDATE walferry_state.conflicts SET time = time - interval '2 days' WHERE sqlstate = '23514'});
	$s->source_sql('INSERT INTO t VALUES (6, 6, 0)');
	$s->sync(@config, '--conflict-log-age', '24h');
	is($log->('DISTINCT sqlstate, resolution'), '23505|discard-transaction', 'old entries go');
	$s->source_sql('INSERT INTO t SELECT g, -1, 0 FROM generate_series(101, 200) g');
	$s->sync(@config, '--conflict-log-size', '8kB');
	is($log->(q{count(*) BETWEEN 10 AND 40, max(key ->> 'id')}), 't|200', 'the newest that fit stay');
	$s->source_sql('INSERT INTO t VALUES (5, 5, NULL)');
	$s->walferry_exits([ 'run', '--until', 'now', @config ], 4, qr/not-null/, 'a rule may stop');
	$s->finish;
};

done_testing();
