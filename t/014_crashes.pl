# Exactly once under load: pgbench_history has no key, so a change that is lost
# or doubled shows, and a keyed one that is repeated is logged as a conflict.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $s = $pair->scenario('crashes');
my @LOAD = ('--no-vacuum', '--client', 2, '--time', 3600, '--rate', 1000);
my $BALANCED = <<'SQL';
SELECT (SELECT sum(abalance) FROM pgbench_accounts) = total
  AND (SELECT sum(tbalance) FROM pgbench_tellers) = total
  AND (SELECT sum(bbalance) FROM pgbench_branches) = total
FROM (SELECT coalesce(sum(delta), 0) FROM pgbench_history) h (total)
SQL

sub wait_for_progress
{
	my $rows = $s->target_sql('SELECT count(*) FROM pgbench_history');
	$s->wait_for_target("SELECT count(*) > $rows + 50 FROM pgbench_history");
	is($s->target_sql($BALANCED), 't', 'the target shows a state that the source had');
	return;
}

$s->pgbench_init('--scale', 1);
my $load = $s->pgbench(@LOAD);
my $run = $s->start('run');
$s->wait_for_phase('stream');

for (1 .. 4)
{
	wait_for_progress();
	$run->kill9;
	$run = $s->start('run');
}
for (1 .. 2)
{
	wait_for_progress();
	$pair->target->stop('immediate');
	$pair->target->start;
	wait_for_progress();
	$pair->source->stop('immediate');
	$pair->source->start;
	$load->wait_for_exit;
	$load = $s->pgbench(@LOAD);
}
wait_for_progress();
ok($run->running, 'the client has reconnected by itself');

for my $signal (qw(TERM INT))
{
	$run->signal($signal);
	is($run->wait_for_exit, 0, "SIG$signal ends it cleanly");
	$run = $s->start('run');
	wait_for_progress();
}

$load->stop;
$s->wait_for_source("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
$s->wait_for_catchup;
$s->is_equal('nothing is lost or doubled');
is($s->target_sql('SELECT count(*) FROM walferry_state.conflicts'), 0, 'nothing is repeated');

# A fast shutdown waits until the client has confirmed all WAL.
$pair->source->restart;
$s->source_sql('DELETE FROM pgbench_accounts WHERE aid = 1');
$s->wait_for_catchup;
is($run->stop, 0, 'it lets the source shut down, and goes on afterwards');

# The client dies within a transaction that is larger than its memory.
$s->source_sql('CREATE TABLE wide (n int, body text); CREATE TABLE last (n int)');
$s->sync;
my $blocker = $s->target_session;
$blocker->query_safe('BEGIN; LOCK last');
$s->source_sql(<<'SQL');
BEGIN;
INSERT INTO wide SELECT g, repeat('x', 1000000) FROM generate_series(1, 80) g;
INSERT INTO last VALUES (1);
COMMIT;
SQL
$run = $s->start('run');
$s->wait_for_target("SELECT count(*) FROM pg_locks WHERE relation = 'last'::regclass AND NOT granted", 1);
is($s->target_sql('SELECT count(*) FROM wide'), 0, 'its earlier parts are not visible');
$run->kill9;
$blocker->quit;
$s->sync;
is($s->target_sql('SELECT count(*), sum(length(body)) FROM wide'), '80|80000000', 'it arrives once');

$s->finish;
done_testing();
