# A source whose WAL is no longer the one that was read, and slots and keys amid DDL.

use strict;
use warnings;

use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(trail_of capture);

my $pair = Walferry::Test->new(source_conf => 'autovacuum = off');
my $source = $pair->source;
my $image = $source->backup_dir . '/image';
my @RUN = qw(run --until now);

# Of a stopped server, with its slots.
sub take_image
{
	$source->stop;
	remove_tree($image);
	system_or_bail('cp', '-Rp', $source->data_dir, $image);
	$source->start;
	return;
}

sub restore_image
{
	my ($promote) = @_;
	$source->stop;
	remove_tree($source->data_dir);
	system_or_bail('cp', '-Rp', $image, $source->data_dir);
	$source->set_standby_mode if $promote;
	$source->start;
	$source->promote if $promote;
	return;
}

# In another database, so that the stream has nothing to send.
sub write_elsewhere
{
	my ($rows) = @_;
	$source->safe_psql('postgres', "CREATE TABLE filler AS SELECT generate_series(1, $rows); DROP TABLE filler");
	return;
}

sub follow_advice
{
	my ($s, @flags) = @_;
	$s->walferry_ok(['drop']);
	$s->sync('--existing-rows', 'truncate', @flags);
	$s->is_equal('starting again, as advised, makes them equal');
	return;
}

for my $case ([ promoted => 'walferry' ], [ restored => 'walferry' ], [ restored => 'pgoutput' ])
{
	my ($how, $decoder) = @$case;
	subtest "a source that was $how without its last commits, $decoder" => sub {
		my $s = $pair->scenario($how);
		$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
		$s->sync('--decoder', $decoder);
		take_image();
		$s->source_sql('INSERT INTO t VALUES (2)');
		$s->sync;

		restore_image($how eq 'promoted');
		$s->source_sql('INSERT INTO t VALUES (3)');
		write_elsewhere(20_000);
		$s->source_sql('INSERT INTO t VALUES (4)');
		my $fork = $how eq 'promoted' ? qr/timeline forked/ : qr/WAL forked/;
		$s->walferry_exits([@RUN], 1, qr/$fork.*walferry drop/s, 'run refuses');
		$s->walferry_exits([ 'cutover', '--no-verify' ], 1, $fork, 'so does cutover');
		my $check = $s->walferry_exits(['check'], 3, undef, 'check finds it');
		like($check->{stdout}, $fork, 'and names it');
		is($s->target_sql('SELECT array_agg(id ORDER BY id) FROM t'), '{1,2}', 'nothing was applied');
		follow_advice($s, '--decoder', $decoder);
		$s->finish;
	};
}

subtest 'new commits where the old WAL had none' => sub {
	my $s = $pair->scenario('gap');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;
	$s->source_sql('INSERT INTO t VALUES (1)');
	$s->sync;
	take_image();
	write_elsewhere(10_000);
	$s->sync;

	restore_image();
	$s->source_sql('INSERT INTO t VALUES (2)');
	write_elsewhere(20_000);
	$s->walferry_exits([@RUN], 1, qr/WAL forked.*has a commit at/s, 'run does not pass over them');
	$s->finish;
};

subtest 'new commits before the stream has had any' => sub {
	my $s = $pair->scenario('first');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;
	write_elsewhere(10);
	$s->sync;
	take_image();
	write_elsewhere(10_000);
	$s->sync;

	restore_image();
	$s->source_sql('INSERT INTO t VALUES (1)');
	write_elsewhere(20_000);
	$s->walferry_exits([@RUN], 1, qr/WAL forked.*has a commit at/s, 'run does not pass over them');
	$s->finish;
};

subtest 'a promotion or a crash that loses nothing' => sub {
	my $s = $pair->scenario('whole');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;
	$s->source_sql("INSERT INTO t VALUES ($_)") for 1 .. 3;
	$s->sync;

	# The slot goes back to where it was last saved.
	$source->stop('immediate');
	$source->start;
	$s->source_sql('INSERT INTO t VALUES (4)');
	$s->sync;
	for my $id (5, 6)
	{
		take_image();
		restore_image('promote');
		$s->source_sql("INSERT INTO t VALUES ($id)");
		$s->sync;
	}
	$s->is_equal('the run goes on');
	$s->finish;
};

subtest 'the sender of the last run confirms its position late' => sub {
	my $s = $pair->scenario('late');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;
	my $blocker = $s->target_session;
	$blocker->query_safe('BEGIN; LOCK t IN SHARE MODE');
	$s->source_sql('INSERT INTO t VALUES (1)');
	my $run = $s->start('run');
	$s->wait_for_target(q{SELECT count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted});

	my $sender = $s->source_sql('SELECT active_pid FROM pg_replication_slots WHERE database = current_database()');
	kill 'STOP', $sender;
	$blocker->quit;
	$s->wait_for_target('SELECT count(*) FROM t', 1);
	$run->stop;
	$s->source_sql('INSERT INTO t VALUES (2)');
	$run = $s->start(@RUN);
	$source->wait_for_log(qr/is active for PID $sender/);

	# The sender may die before it reads that confirmation, so it is made here.
	$run->signal('STOP');
	kill 'CONT', $sender;
	$s->wait_for_source('SELECT NOT active FROM pg_replication_slots WHERE database = current_database()');
	$s->source_sql(sprintf q{SELECT pg_replication_slot_advance('%s', '%s')}, $s->name, $s->target_sql('SELECT position FROM walferry_state.replications'));
	$run->signal('CONT');
	is($run->wait_for_exit, 0, 'a transaction that is therefore not sent again is not missed') or diag $run->stderr;
	$s->finish;
};

for my $how (qw(promoted restored))
{
	subtest "capture from a source that was $how" => sub {
		my $s = $pair->scenario("trail_$how");
		$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
		capture($s);
		$s->source_sql('INSERT INTO t VALUES (1)');
		capture($s);
		$source->stop('immediate');
		$source->start;
		capture($s);

		take_image();
		$s->source_sql('INSERT INTO t VALUES (2)');
		capture($s);
		restore_image($how eq 'promoted');
		$s->source_sql('INSERT INTO t VALUES (3)');
		write_elsewhere(20_000);
		$s->walferry_exits([ qw(capture --until now --trail), trail_of($s) ], 1, qr/forked.*empty folder/s, 'capture refuses');
		$s->finish;
	};
}

sub begin_writer
{
	my ($s, $sql) = @_;
	my $session = $s->source_session;
	my $xid = $session->query_safe("BEGIN; $sql; SELECT pg_current_xact_id()::xid");
	return { session => $session, xid => $xid };
}

sub commit
{
	my ($writer) = @_;
	$writer->{session}->query_safe('COMMIT');
	$writer->{session}->quit;
	return;
}

for my $ddl ('ALTER TABLE t ADD v int', 'DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v int)')
{
	subtest "while the slot is made: $ddl" => sub {
		my $s = $pair->scenario('amid_ddl');
		$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)');
		my $waits_for = sub {
			$s->wait_for_source("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND transactionid = '$_[0]{xid}'");
		};

		my $first = begin_writer($s, 'INSERT INTO other VALUES (1)');
		my $run = $s->start('run', '--ddl', 'stop');
		$waits_for->($first);
		my $next = begin_writer($s, 'INSERT INTO other VALUES (2)');
		$s->source_sql($ddl);
		commit($first);
		$waits_for->($next);
		my $third = begin_writer($s, 'INSERT INTO t VALUES (1, 42)');
		commit($next);
		$run->wait_for_log(qr/making the slot again|streaming changes/);
		commit($third);

		$s->wait_for_phase('stream');
		$s->wait_for_catchup;
		$s->is_equal('the row has its new column');
		$s->finish;
	};
}

subtest 'pgoutput, and a key that is added by an older transaction' => sub {
	my $s = $pair->scenario('late_key');
	$s->source_sql('CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL');
	$s->source_sql(q{INSERT INTO t VALUES (1, 'kept')});
	$s->sync('--decoder', 'pgoutput');

	my $migration = begin_writer($s, 'SET LOCAL application_name = migration');
	$s->source_sql(q{INSERT INTO t VALUES (1, 'duplicate')});
	$migration->{session}->query_safe(q{DELETE FROM t WHERE v = 'duplicate'; ALTER TABLE t ADD PRIMARY KEY (id)});
	commit($migration);
	$s->sync;
	$s->is_equal('the surviving row stays');

	$s->source_sql(q{UPDATE t SET v = 'later'});
	$s->sync;
	$s->is_equal('and is updated');
	$s->finish;
};

done_testing();
