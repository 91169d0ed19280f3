# resync copies the named tables again, and no others.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;

subtest 'with and without a run' => sub {
	my $s = $pair->scenario('resync');
	$s->source_sql(<<~'SQL');
		CREATE TABLE parent (id int PRIMARY KEY);
		CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF parts DEFAULT;
		CREATE SCHEMA "Back.Office"; CREATE TABLE "Back.Office".parent (id int);
		INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1);
		INSERT INTO parts VALUES (1), (11); INSERT INTO "Back.Office".parent VALUES (1);
		SQL
	$s->walferry_exits([ 'resync', 'child' ], 1, qr/walferry run/, 'there must be a replication');
	$s->sync;
	$s->walferry_exits([ 'resync', 'child', 'absent' ], 2, qr/the source has no table absent/);
	$s->walferry_exits([ 'resync', 'parent' ], 2, qr/in schema Back\.Office and in public/);

	$s->target_sql('UPDATE parent SET id = 3 WHERE id = 2; DELETE FROM parts; INSERT INTO child VALUES (3); DELETE FROM "Back.Office".parent');
	$s->source_sql('INSERT INTO parent VALUES (4); INSERT INTO child VALUES (4)');
	is($s->walferry_ok([ 'resync', 'public.parent', 'parts' ])->{stdout}, "copied 3 tables again\n", 'a partitioned table means its leaves');
	$s->is_equal('they are in step', except => [ 'public.child', 'Back.Office.parent' ]);
	is($s->target_sql('TABLE child ORDER BY 1'), "1\n3\n4", 'a table that refers to one is not touched');

	my $run = $s->start('run');
	my $script = $s->config('INSERT INTO child VALUES (1)');
	my $load = $s->pgbench('--no-vacuum', '--rate=300', '--time=600', "--file=$script");
	$s->wait_for_target('SELECT count(*) > 10 FROM child');
	$s->walferry_ok([ 'resync', 'child', '"Back.Office".parent' ], 'the running client copies, under writes');
	is($s->target_sql('SELECT count(*) FROM child WHERE id = 3'), 0, 'the copy is there on return');
	$load->kill9;
	$s->wait_for_source(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
	$s->wait_for_catchup;
	$s->is_equal('copy and stream meet with no gap or overlap');
	is($run->stop, 0, 'the run ends cleanly');
	$s->finish;
};

subtest 'the way out of an update without identity, where the table is not copied unasked' => sub {
	my $s = $pair->scenario('identity');
	$s->source_sql('CREATE TABLE log (n int); CREATE TABLE other (n int); INSERT INTO log VALUES (1), (2)');
	$s->sync('--two-way');
	$s->source_sql('BEGIN; INSERT INTO other VALUES (1); UPDATE log SET n = 3 WHERE n = 1; INSERT INTO log VALUES (4); COMMIT');

	my $stop = $s->walferry_exits([ 'run', '--until', 'now' ], 4, qr/no replica identity/);
	my ($remedy, $table) = $stop->{stderr} =~ /(ALTER TABLE (\S+) REPLICA IDENTITY FULL).*walferry resync/;
	ok($remedy, 'the hint has both steps');
	is($s->target_sql('SELECT count(*) FROM other'), 0, 'nothing of the transaction is applied');

	$s->source_sql($remedy);
	$s->walferry_ok([ 'resync', $table ]);
	$s->is_equal('the rest of that transaction arrives too');
	$s->source_sql('UPDATE log SET n = 5 WHERE n = 2');
	$s->sync;
	$s->is_equal('and later updates apply');
	$s->finish;
};

subtest 'leaves that share a target' => sub {
	my $s = $pair->scenario('shared');
	$s->source_sql(<<~'SQL');
		CREATE TABLE parts (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF parts DEFAULT;
		INSERT INTO parts VALUES (1, 's'), (11, 's');
		SQL
	$s->target_sql('CREATE TABLE flat (number int PRIMARY KEY)');
	my @config = ('--config', $s->config('tables: {public.parts: {target: public.flat, rename: {id: number}, exclude-columns: [secret]}}'));
	$s->sync(@config);
	$s->target_sql('UPDATE flat SET number = 2 WHERE number = 1');
	$s->walferry_exits([ 'verify', @config ], 3);
	$s->walferry_ok([ 'resync', @config, 'low' ]);
	is($s->target_sql('TABLE flat ORDER BY 1'), "1\n11", 'the rows of the other leaf are not lost');
	$s->walferry_ok([ 'verify', @config ]);
	$s->finish;
};

subtest 'a forgotten --config' => sub {
	my $s = $pair->scenario('forgotten');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); CREATE UNLOGGED TABLE scratch (n int)');
	$s->sync('--config', $s->config('tables: {t: {target: u}}'));

	$s->walferry_exits($_, 2, qr/runs with a config/) for [ 'resync', 't' ], ['cutover'], [ 'schema-diff', '--apply', '--drop' ];
	is($s->target_sql(q{SELECT string_agg(target_table || ' ' || status, ', ' ORDER BY target_table), to_regclass('u') FROM walferry_state.tables}),
		'scratch ready, u ready|u', 'nothing is marked or dropped');
	like($s->walferry_ok(['check'])->{stdout}, qr/^warning: .* runs with a config/m, 'check says so too');
	$s->finish;
};

done_testing();
