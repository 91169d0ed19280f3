# The run verb: --until, bad connections, and targets that are laid out differently.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new(tcp => 1);
my @RUN = ('run', '--until', 'now');

subtest '--until' => sub {
	my $s = $pair->scenario('until');
	$s->source_sql('CREATE TABLE t (id serial PRIMARY KEY)');
	$s->sync;
	$s->source_sql('INSERT INTO t DEFAULT VALUES');
	my $between = $s->source_sql('SELECT pg_current_wal_insert_lsn()');
	my $within = $s->source_sql(
		q{INSERT INTO t DEFAULT VALUES; SELECT '0/0'::pg_lsn, pg_current_wal_insert_lsn() - '0/0' - 8}) =~ s/.*\|//r;
	$s->source_sql('SET synchronous_commit = off; INSERT INTO t DEFAULT VALUES');

	$s->walferry_ok([ 'run', '--until', $between ]);
	is($s->target_sql('SELECT max(id) FROM t'), 1, 'an LSN: nothing after it is applied');
	$s->walferry_ok([ 'run', '--until', sprintf '%X/%X', $within >> 32, $within & 0xFFFF_FFFF ]);
	$s->sync;
	$s->is_equal('now: nothing is lost, even after an LSN within a commit record', sequences => 1);
	is( $s->source_sql("SELECT confirmed_flush_lsn, active FROM pg_replication_slots WHERE slot_name = '" . $s->name . q{'}),
		$s->target_sql('SELECT position, false FROM walferry_state.replications'),
		'the slot is at the stored position, and free');

	my $run = $s->start('run', '--until', 'FFFF/0');
	$s->source_sql('INSERT INTO t DEFAULT VALUES');
	$s->wait_for_catchup;
	is($run->stop, 1, 'a signal before --until is reached is a failure');
	$s->finish;
};

subtest 'a backlog over TCP' => sub {
	my $s = $pair->scenario('tcp');
	my @source = ('--source', $s->source_conninfo . ' host=127.0.0.1');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync(@source);

	# The plugin puts off sending during the backlog, and is not called again after its last commit.
	$s->source_sql(<<'SQL');
DO $$ BEGIN FOR i IN 1..3000 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$;
SQL
	$pair->source->safe_psql('postgres', 'CREATE TABLE filler AS SELECT generate_series(1, 20000)');
	my $run = $s->start('run', @source);
	$s->wait_for_catchup;
	$s->is_equal('its last packet is not held back');
	$s->finish;
};

subtest 'bad connections' => sub {
	my $s = $pair->scenario('connections');
	my $nowhere = 'host=' . $s->tempdir . ' port=1';
	$s->walferry_exits([ @RUN, '--source', $nowhere ], 1, qr/could not connect to the source.*hint: Check --source/s);
	$s->walferry_exits([ @RUN, '--target', $s->target_conninfo . ' dbname=nothing' ],
		1, qr/could not connect to the target.*"nothing" does not exist/);
	for my $conninfo (
		"$nowhere password=top secret", 'postgresql://u:secret@[::1',
		'postgresql://u:top@secret@nowhere.invalid:1/db', 'postgresql://u.invalid:secret/top@nowhere.invalid:1/db')
	{
		my $result = $s->walferry_exits([ @RUN, '--target', $conninfo ], 2, qr/connection string of the target/);
		unlike($result->{stderr}, qr/secret/, 'the password is not shown');
	}
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'no slot is left');
	$s->finish;
};

subtest 'a target with a layout of its own' => sub {
	my $s = $pair->scenario('layout');
	$s->source_sql(<<'SQL');
CREATE TABLE wider (id int PRIMARY KEY, n int, word varchar(5));
CREATE TABLE split (id int PRIMARY KEY, n int);
CREATE TABLE split_keyless (id int, n int);
CREATE TABLE unindexed (id int PRIMARY KEY, n int);
CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, n int);
CREATE TABLE bare ();
CREATE TABLE parent (id int PRIMARY KEY);
ALTER TABLE split_keyless REPLICA IDENTITY FULL;
ALTER TABLE deferred REPLICA IDENTITY FULL;
SQL
	$s->target_sql(<<'SQL');
CREATE TABLE wider (word text, extra int DEFAULT 7, n numeric(9,1), id bigint PRIMARY KEY);
CREATE TABLE split (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE split_keyless (id int, n int) PARTITION BY HASH (id);
CREATE TABLE keyless_0 PARTITION OF split_keyless FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE keyless_1 PARTITION OF split_keyless FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE unindexed (id int, n int);
SQL
	$s->sync;
	$s->target_sql('CREATE TABLE child (id int REFERENCES parent); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)');
	for my $table (qw(wider split split_keyless unindexed deferred))
	{
		$s->source_sql("INSERT INTO $table SELECT g, g FROM generate_series(1, 20) g");
	}
	$s->sync;
	$s->source_sql("UPDATE $_ SET n = -n WHERE id % 2 = 0; UPDATE $_ SET id = id + 101 WHERE id < 6; DELETE FROM $_ WHERE id % 3 = 0")
	  for qw(wider split split_keyless unindexed);
	$s->source_sql('UPDATE deferred SET id = 21 - id; INSERT INTO bare SELECT FROM generate_series(1, 3); TRUNCATE parent');
	$s->sync;

	for my $table (qw(wider split split_keyless unindexed deferred))
	{
		my $rows = "SELECT id, n::int FROM $table ORDER BY 1";
		is($s->target_sql($rows), $s->source_sql($rows), "$table is equal");
	}
	is($s->target_sql('SELECT min(extra), (SELECT count(*) FROM bare) FROM wider'), '7|3', 'defaults fill its own columns');
	is($s->target_sql('SELECT count(*), (SELECT count(*) FROM child) FROM parent'), '0|1', 'TRUNCATE does not cascade');
	is($s->target_sql('SELECT count(*) FROM walferry_state.conflicts'), 0, 'no conflict');
	$s->finish;
};

subtest 'a key that the config names' => sub {
	my $s = $pair->scenario('named key');
	my @config = ('--config', $s->config('tables: {public.t: {key: [id], target: other.u, rename: {n: m}, exclude-columns: [secret]}}'));
	$s->source_sql("CREATE TABLE t (id int, n int, secret text); ALTER TABLE t REPLICA IDENTITY FULL;"
		  . "INSERT INTO t VALUES (1, 1, 'x'), (NULL, 2, 'x')");
	$s->sync(@config);
	$s->target_sql('UPDATE other.u SET m = 0');
	$s->source_sql("UPDATE t SET n = n + 10, secret = 'y'; INSERT INTO t VALUES (3, 3, 'z')");
	$s->sync(@config);
	is($s->target_sql('SELECT id, m FROM other.u ORDER BY 1'), "1|11\n3|3\n|12", 'rows are found by it alone');
	$s->walferry_exits($_, 2, qr/runs with a config/, "$_->[0] needs the config") for ['verify'], \@RUN;
	is($s->target_sql(q{SELECT to_regclass('t')}), q{}, 'so the excluded column is not copied');
	$s->sync('--config', $s->config('jobs: 2'));
	is($s->target_sql('SELECT count(secret) FROM t'), 3, 'until another config says so');
	$s->finish;
};

subtest 'more tables than prepared statements' => sub {
	my $s = $pair->scenario('many');
	my $each = sub { 'DO $$ BEGIN FOR i IN 1..360 LOOP EXECUTE format($q$' . $_[0] . '$q$, i); END LOOP; END $$' };
	$s->source_sql($each->('CREATE TABLE t%s (id int PRIMARY KEY, n int); INSERT INTO t%1$s VALUES (1), (2)'));
	$s->sync;
	$s->source_sql($each->('INSERT INTO t%s VALUES (3); UPDATE t%1$s SET n = 1; DELETE FROM t%1$s WHERE id = 1'));
	$s->sync;
	$s->is_equal('all are equal');
	$s->finish;
};

done_testing();
