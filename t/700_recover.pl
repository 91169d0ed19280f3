# run --recover, and failovers that need it or do without, with real standbys.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema warnings_of);

my $pair = Walferry::Test->new;
my @RUN = qw(run --until now);
my $TABLES = <<'SQL';
CREATE TYPE mood AS ENUM ('ok');
CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE, m mood);
CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE);
CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
CREATE TABLE gone (id int PRIMARY KEY);
INSERT INTO t SELECT g, g, 'ok' FROM generate_series(1, 5000) g;
INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO bag VALUES (1), (1), (2);
SQL

sub lose_slot
{
	my ($s) = @_;
	return $s->wait_for_source(q{SELECT pg_drop_replication_slot('} . $s->name . q{')}, q{});
}

for my $decoder (decoders())
{
	subtest "a lost slot, $decoder" => sub {
		my $s = $pair->scenario('lost');
		$s->source_sql($TABLES);
		$s->sync('--decoder', $decoder);
		is(decode_json($s->sync(qw(--recover --json))->{stdout})->{rows_mended}, 0, 'a healthy replication has nothing to recover');

		lose_slot($s);
		$s->source_sql(<<~'SQL');
			DELETE FROM t WHERE id = 1; UPDATE t SET n = -n WHERE id = 2; UPDATE t SET n = 2 WHERE id = 3;
			DELETE FROM bag WHERE ctid = '(0,1)';
			ALTER TYPE mood ADD VALUE 'new'; INSERT INTO t VALUES (0, 0, 'new');
			CREATE TYPE kind AS ENUM ('a'); ALTER TABLE t ADD k kind DEFAULT 'a'; CREATE INDEX ON t (k); ALTER TABLE child RENAME TO kid;
			CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1); DROP TABLE gone;
			ALTER INDEX child_pkey RENAME TO kid_pkey;
			SQL
		$s->walferry_exits([@RUN], 1, qr/slot.*is missing.*--recover/s, 'run refuses, and names the way');

		my $untouched = 'SELECT count(*), min(xmin::text), max(xmin::text), min(ctid) FROM t WHERE id > 3';
		my $before = $s->target_sql($untouched);
		is(decode_json($s->sync(qw(--recover --json))->{stdout})->{rows_mended}, 6, 'only the rows that differ are mended');
		is($s->target_sql($untouched), $before, 'and no other is written');
		$s->is_equal('the rows agree');
		is_same_schema($s, 'and so do the schemas, though DDL was lost too');

		$s->source_sql('ALTER TABLE kid ADD c int DEFAULT 1; UPDATE t SET n = n + 10000');
		$s->sync;
		$s->is_equal('the stream goes on');
		$s->finish;
	};
}

subtest 'what was done in the gap, and on the target' => sub {
	my $s = $pair->scenario('gap');
	$s->source_sql($TABLES . <<~'SQL');
		GRANT SELECT ON t TO PUBLIC;
		CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
		CREATE TABLE made (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO made VALUES (1);
		CREATE TABLE called (id int PRIMARY KEY, g int GENERATED ALWAYS AS (f(id)) STORED); INSERT INTO called VALUES (1);
		SQL
	$s->sync;
	$s->target_sql('REVOKE SELECT ON t FROM PUBLIC; REVOKE TEMPORARY ON DATABASE ' . $s->dbname . ' FROM PUBLIC');
	lose_slot($s);
	$s->source_sql(<<~'SQL');
		DELETE FROM bag WHERE n = 1; ALTER TABLE bag ADD UNIQUE (n); CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM bag;
		ALTER TABLE made ALTER g DROP EXPRESSION; UPDATE made SET g = 7;
		CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT -$1'; UPDATE called SET id = id;
		SQL
	$s->walferry_exits([ @RUN, '--recover' ], 4, qr/generated column of public.called.*schema-diff/s, 'a row that cannot be mended stops it');
	$s->target_sql(q{CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT -$1'});
	$s->sync;
	$s->is_equal('the rows agree, of a new materialized view too');
	is($s->target_sql(q{SELECT count(*) FROM pg_constraint WHERE conname = 'bag_n_key'}), 1, 'a constraint comes after the rows');
	is($s->target_sql(q{SELECT has_table_privilege('public', 't', 'SELECT') OR has_database_privilege('public', current_database(), 'TEMP')}),
		'f', 'what was revoked on the target stays so');
	like(warnings_of($s), qr/catalogs differ/, 'and is warned of');
	$s->finish;
};

subtest 'a restored source gives an OID to another table' => sub {
	my $s = Walferry::Test->new->scenario('restored');
	my ($source, $image) = ($s->source, $s->source->backup_dir . '/image');
	$s->sync;
	$source->stop;
	PostgreSQL::Test::Utils::system_or_bail('cp', '-Rp', $source->data_dir, $image);
	$source->start;
	my $oid = $s->source_sql(q{CREATE TABLE prices (id int PRIMARY KEY); GRANT SELECT ON prices TO PUBLIC; SELECT 'prices'::regclass::oid});
	$s->sync;
	$source->stop;
	rename $source->data_dir, "$image.lost" and rename $image, $source->data_dir or BAIL_OUT("could not restore the source: $!");
	$source->start;
	is($s->source_sql(q{CREATE TABLE salaries (id int PRIMARY KEY); INSERT INTO salaries VALUES (1); SELECT 'salaries'::regclass::oid}), $oid, 'it has the OID');
	$s->sync('--recover');
	$s->is_equal('the rows agree');
	is_same_schema($s, 'and it has nothing of the other table');
	$s->finish;
};

subtest 'a recovery that is killed' => sub {
	my $s = $pair->scenario('killed');
	$s->source_sql($TABLES);
	$s->sync;
	lose_slot($s);
	$s->source_sql('UPDATE t SET m = NULL WHERE id < 9; INSERT INTO bag VALUES (3)');
	my $holder = $s->target_session;
	$holder->query_safe('BEGIN; SELECT FROM t WHERE id = 8 FOR UPDATE');
	my $run = $s->start(@RUN, '--recover');
	$s->wait_for_target(q{SELECT count(*) > 0 FROM pg_locks WHERE NOT granted});
	is($s->target_sql('SELECT count(m) FROM t'), 5000, 'the target is readable meanwhile');
	$run->kill9;
	$holder->quit;

	$s->walferry_exits([qw(cutover --no-verify)], 1, qr/recovery.*has not finished/, 'a cutover does not take it for done');
	$s->source_sql('INSERT INTO bag VALUES (4)');
	$s->sync;
	$s->is_equal('the next run finishes it, without the flag');
	$s->finish;
};

subtest 'what is not recovered' => sub {
	my $s = $pair->scenario('merged');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)');
	$s->target_sql('CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (9, 9)');
	$s->sync(qw(--existing-rows merge));
	lose_slot($s);
	$s->source_sql('UPDATE t SET n = 2');
	$s->sync('--recover');
	is($s->target_sql('TABLE t ORDER BY 1'), "1|2\n9|9", 'rows from elsewhere stay');
	like(warnings_of($s), qr/has rows from elsewhere too/, 'with a warning');

	$s->walferry_ok([qw(cutover --no-verify)]);
	lose_slot($s);
	$s->walferry_exits([ @RUN, '--recover' ], 1, qr/cannot be recovered.*cutover/, 'nor is a target that has taken over');
	$s->finish;
};

subtest 'the source fails over to a standby that lacks its last commits' => sub {
	my $own = Walferry::Test->new;
	my $s = $own->scenario('forked');
	my $primary = $s->source;
	$s->pgbench_init('--foreign-keys');
	my $standby = new_standby($primary, 'lagging');
	like($s->walferry('check')->{stdout}, qr/has standbys.*(--recover|synchronized_standby_slots)/s, 'check warns');

	my $run = $s->start('run', '--recover', '--source', $s->conninfo_of($standby, $primary));
	$s->wait_for_catchup;
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	$standby->stop;
	$s->pgbench(qw(-n -t 200))->result;
	$s->source_sql('ALTER TABLE pgbench_tellers ADD lost int; CREATE TABLE lost (id int PRIMARY KEY)');
	$s->wait_for_catchup;
	$primary->stop('immediate');
	$standby->start;
	$run->wait_for_log(qr/source is a standby now/);
	$standby->promote;
	$s->fail_over(source => $standby);

	my $load = $s->pgbench(qw(-n -c 2 -R 200 -T 600));
	$run->wait_for_log(qr/recovered: mended/);
	$load->stop;
	$s->wait_for_source(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
	$s->walferry_ok(['verify']);
	$s->is_equal('the running client has recovered, under load');
	is_same_schema($s, 'and has undone the DDL that was lost');
	is($run->stop, 0, 'and is still running');
	$s->finish;
};

for my $synchronous (1, 0)
{
	subtest 'the target fails over to ' . ($synchronous ? 'a synchronous standby' : 'one that has fallen behind') => sub {
		my $primary = new_cluster("leader$synchronous", side => 'target');
		my $s = Walferry::Test::Scenario->new($pair->source, $primary, 'target');
		my $standby = new_standby($primary, "spare$synchronous");
		like($s->walferry('check')->{stdout}, qr/none is synchronous/, 'check warns') if !$synchronous;
		$primary->safe_psql('postgres', q{ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()}) if $synchronous;
		$s->pgbench_init;

		my @target = ('--target', $s->conninfo_of($primary, $standby));
		my $run = $s->start('run', @target);
		$s->wait_for_catchup;
		$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
		$standby->stop if !$synchronous;
		my $load = $s->pgbench(qw(-n -c 2 -R 200 -T 600));
		$s->wait_for_target('SELECT count(*) > 100 FROM pgbench_history');
		my $position = $s->target_sql('SELECT position FROM walferry_state.replications');
		$s->wait_for_source("SELECT confirmed_flush_lsn >= '$position' FROM pg_replication_slots WHERE slot_name = '" . $s->name . q{'});
		$primary->stop('immediate');
		$standby->start if !$synchronous;
		$standby->promote;
		$s->fail_over(target => $standby);

		if (!$synchronous)
		{
			is($run->wait_for_exit, 1, 'the run stops');
			like($run->stderr, qr/ahead of the stored position.*--recover/s, 'and names the way');
			$run = $s->start('run', '--recover', @target);
			$run->wait_for_log(qr/recovered: mended/);
		}
		$load->stop;
		$s->wait_for_source(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
		$s->wait_for_catchup;
		$s->is_equal('nothing is lost');
		is($run->stop, 0, 'and the run goes on');
		$s->finish;
		$standby->stop;
	};
}

done_testing();
