# What newer servers allow: a standby as the source (16), and a slot that fails over (17).

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema);

my $pair = Walferry::Test->new;
plan skip_all => 'needs PostgreSQL 16' if $pair->source->pg_version < 16;
my $IDLE = q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'};


my $reader = new_standby($pair->source, 'reader');
for my $decoder (decoders())
{
	subtest "a standby as the source, $decoder" => sub {
		my $s = $pair->scenario('standby');
		my @standby = ('--source', $s->conninfo_of($reader), '--primary', $s->source_conninfo);
		$s->pgbench_init;
		$s->source->wait_for_catchup($reader, 'replay', $s->source->lsn('flush'));
		my $load = $s->pgbench(qw(-n -R 100 -T 600));
		$s->sync(@standby, '--decoder', $decoder);
		$s->source_sql(<<~'SQL');
			ALTER TABLE pgbench_tellers ADD c int DEFAULT 1; ALTER TABLE pgbench_branches ALTER filler TYPE text USING 'x';
			CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1); CREATE INDEX ON pgbench_tellers (c);
			SQL
		$s->sync(@standby);
		$load->stop;
		$s->wait_for_source($IDLE);
		$s->source_sql('UPDATE fresh SET id = 2');
		$s->sync(@standby);
		$s->is_equal('the rows agree');
		is_same_schema($s, 'and the schemas');
		is($s->source_sql(q{SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical'}), 0, 'the primary has no slot');
		$s->walferry_ok([ 'verify', @standby ]);
		$s->walferry_ok([ 'drop', @standby ]);
		is($s->source_sql('SELECT (SELECT count(*) FROM pg_event_trigger) + (SELECT count(*) FROM pg_publication)'), 0, 'drop cleans the primary');
		$s->finish;
	};
}

subtest 'a standby whose primary has the recorder from an administrator' => sub {
	plan skip_all => 'only the plugin needs nothing else on the primary' if !has_plugin();
	my $s = $pair->scenario('administrator');
	my @standby = ('--source', $s->conninfo_of($reader));
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY);' . walferry(qw(--generate recorder-sql))->{stdout});
	$s->source->wait_for_catchup($reader, 'replay', $s->source->lsn('flush'));
	my $run = $s->start('run', @standby);
	wait_until('the slot', sub { $s->source_sql('SELECT pg_log_standby_snapshot(), pg_current_xact_id()'); $run->stderr =~ /streaming/ });
	$s->source_sql('CREATE INDEX followed ON t (id); INSERT INTO t VALUES (1)');
	$s->wait_for_catchup;
	is_same_schema($s, 'DDL arrives without --primary');
	is($run->stop, 0, 'the run ends well');
	$s->walferry_ok([ 'drop', @standby ]);
	$s->finish;
};
$reader->stop;

for my $decoder ($pair->source->pg_version >= 17 ? decoders() : ())
{
	subtest "a failover slot, $decoder" => sub {
		my $primary = new_cluster("first_$decoder");
		my $s = Walferry::Test::Scenario->new($primary, $pair->target, 'failover');
		my $name = "second_$decoder";
		$s->pgbench_init;
		my $standby = new_standby($primary, $name, 'sync_replication_slots = on');
		my @source = ('--source', $s->conninfo_of($standby, $primary));

		my ($fix) = $s->walferry('check', @source)->{stdout} =~ /(ALTER SYSTEM SET synchronized_standby_slots.*?reload_conf\(\);)/;
		like($fix, qr/$name/, 'check gives the setting');
		$s->source_sql($fix);
		unlike($s->walferry('check', @source)->{stdout}, qr/has standbys/, 'and is content with it');

		my $run = $s->start('run', @source, '--decoder', $decoder);
		my $load = $s->pgbench(qw(-n -c 2 -R 200 -T 600));
		$s->wait_for_catchup;
		wait_until('the slot on the standby', sub {
			$s->source_sql('SELECT pg_log_standby_snapshot()');
			$standby->safe_psql('postgres', 'SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary');
		});
		my $copies = $s->target_sql('SELECT array_agg(copy_lsn) FROM walferry_state.tables');
		$primary->stop('immediate');
		$load->wait_for_exit;
		$run->wait_for_log(qr/source is a standby now/);
		$standby->promote;
		$s->fail_over(source => $standby);

		$s->source_sql('ALTER TABLE pgbench_tellers ADD c int DEFAULT 1');
		$s->pgbench(qw(-n -t 100))->result;
		$s->wait_for_catchup;
		$s->is_equal('the running client follows the promotion, and loses nothing');
		is($s->target_sql('SELECT array_agg(copy_lsn) FROM walferry_state.tables'), $copies, 'without a copy');
		is($run->stop, 0, 'the run ends well');
		$s->finish;
		$standby->stop;
	};
}

done_testing();
