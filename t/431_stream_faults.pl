# Faults that a running client must outlast.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

my $pair = Walferry::Test->new;
my $SENDER = 'SELECT active_pid FROM pg_replication_slots WHERE NOT temporary';

# Without a key, a change that is applied twice shows.
sub started
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql('CREATE TABLE t (n int)');
	$s->sync;
	return $s;
}

sub streaming
{
	my ($s, @args) = @_;
	my $run = $s->start('run', @args);
	$s->source_sql('INSERT INTO t VALUES (0)');
	$s->wait_for_catchup;
	return $run;
}

sub ends_equal
{
	my ($s, $run) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$s->wait_for_catchup;
	$s->is_equal;
	is($run->stop, 0, 'the same run has lasted');
	$s->finish;
	return;
}

subtest 'the target blocks for longer than wal_sender_timeout' => sub {
	my $s = started('blocked');
	$s->source_sql('ALTER DATABASE ' . $s->dbname . q{ SET wal_sender_timeout = '2s'});
	my $run = streaming($s);
	my $sender = $s->source_sql($SENDER);

	my $blocker = $s->target_session;
	$blocker->query_safe('BEGIN; LOCK t');
	$s->source_sql('INSERT INTO t VALUES (1)');
	$s->wait_for_target(q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted});
	$s->source_sql(q{INSERT INTO t SELECT generate_series(1, 30000)});
	$s->wait_for_target(q{SELECT bool_or(now() - xact_start > '2.5s') FROM pg_stat_activity WHERE wait_event_type = 'Lock'});
	$run->wait_for_log(qr/waiting on the target for a lock held by process \d+/);
	$blocker->query_safe('COMMIT');
	$blocker->quit;
	$s->wait_for_catchup;
	is($s->source_sql($SENDER), $sender, 'the source has kept the connection');
	ends_equal($s, $run);
};

# Mounting a small file system takes root.  Instead the table's empty file becomes a link to
# /dev/full, so that the kernel fails the server's writes with ENOSPC.
subtest q{the target's disk fills} => sub {
	plan skip_all => 'there is no /dev/full' if !-c '/dev/full';
	my $s = started('full');
	my $file = $s->target->data_dir . '/' . $s->target_sql(q{SELECT pg_relation_filepath('t')});

	rename $file, "$file.real" or die "could not rename $file: $!";
	symlink '/dev/full', $file or die "could not link $file: $!";
	my $run = $s->start('run');
	$s->source_sql('INSERT INTO t VALUES (1)');
	$run->wait_for_log(qr/No space left on device.*No space left on device/s);
	like($s->walferry('status')->{stdout}, qr/No space left on device/, 'status shows why it waits');
	$s->source_sql('INSERT INTO t VALUES (2)');
	rename "$file.real", $file or die "could not rename $file.real: $!";
	ends_equal($s, $run);
};

for my $side (qw(source target))
{
	subtest "the connection to the $side goes silent" => sub {
		my $s = started("silent_$side");
		my $node = $s->$side;
		my $proxy = Walferry::Test::Process->start([ $^X, 't/lib/proxy.pl', $node->host . '/.s.PGSQL.' . $node->port ]);
		$proxy->wait_for_log(qr/port \d+\n/);
		my ($port) = $proxy->stderr =~ /port (\d+)/;
		my $run = streaming($s, '--network-timeout', 1, "--$side", "host=127.0.0.1 port=$port user=postgres dbname=" . $s->dbname);

		# The server still has the old sessions, with the slot and the name's lock.
		$proxy->signal('USR1')->wait_for_log(qr/silenced/);
		$s->source_sql('INSERT INTO t VALUES (1)');
		$run->wait_for_log(qr/silent/);
		$s->wait_for_catchup;
		pass('it takes over from its own dead sessions');

		my $seen = length $run->stderr;
		$proxy->signal('STOP');
		$s->source_sql('INSERT INTO t VALUES (2)');
		wait_until('the silence to be noticed', sub { substr($run->stderr, $seen) =~ /silent/ });
		$proxy->signal('CONT');
		ends_equal($s, $run);
		$proxy->kill9;
	};
}

for my $when (qw(before after))
{
	subtest "the session that holds a copy's snapshot ends $when pg_dump" => sub {
		my $s = $pair->scenario("snapshot $when");
		my $end = $s->sql_program('source', <<~'SQL');
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction' AND datname = current_database();
			DO $$ BEGIN
			  WHILE EXISTS (SELECT FROM pg_ls_dir('pg_snapshots')) LOOP PERFORM pg_sleep(0.01); END LOOP;
			END $$
			SQL
		my $done = $s->tempdir . '/done';
		my @steps = (qq{[ "\$1" = --version -o -e $done ] || { touch $done; $end >&2; }}, 'pg_dump "$@"');
		my $pg_dump = $s->program(join "\n", $when eq 'before' ? @steps : reverse @steps);

		$s->source_sql('CREATE TABLE t AS SELECT generate_series(1, 1000) AS n');
		like($s->sync('--pg-dump', $pg_dump)->{stderr}, qr/Trying again/, 'by another attempt');
		$s->is_equal;
		$s->finish;
	};
}

subtest 'pg_dump loses its connection, and says something else' => sub {
	my $s = $pair->scenario('dump');
	my $done = $s->tempdir . '/done';
	my $fail = q{echo 'pg_dump: error: invalid client encoding "UTF8" specified' >&2; exit 1};
	my $pg_dump = sub { $s->program(qq{[ "\$1" = --version @_ ] || { touch $done; $fail; }\npg_dump "\$@"}) };

	$s->source_sql('CREATE TABLE t AS SELECT generate_series(1, 1000) AS n');
	$s->walferry_exits([ 'run', '--pg-dump', $pg_dump->() ], 1, qr/invalid client encoding/, 'a failure that comes again ends the run');
	unlink $done;
	$s->sync('--pg-dump', $pg_dump->("-o -e $done"));
	$s->is_equal;
	$s->finish;
};

subtest 'a signal at the first start, in a statement that outlasts its cancellation' => sub {
	plan skip_all => 'from 17 on the recorder starts with event triggers off, so none can hold it up' if $pair->source->pg_version >= 17;
	my $s = $pair->scenario('outlasts');
	$s->source_sql(<<~'SQL');
		CREATE FUNCTION outlast() RETURNS event_trigger LANGUAGE plpgsql AS
		  'BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END';
		CREATE EVENT TRIGGER outlast ON ddl_command_end WHEN TAG IN ('CREATE SCHEMA') EXECUTE FUNCTION outlast();
		ALTER EVENT TRIGGER outlast ENABLE ALWAYS;
		SQL
	my $stream = $s->start('stream', '--to', $s->tempdir . '/feed');
	$s->wait_for_source(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1);
	is($stream->stop, 0, 'the cleanup does not wait for the locks of that session');
	is($s->source_sql(q{SELECT to_regnamespace('walferry')}), q{}, 'and nothing is left');
	$s->finish;
};

subtest 'a first run dies while it removes what it had set up' => sub {
	my $s = $pair->scenario('half undone');
	my $pg_dump = $s->program('[ "$1" = --version ] || kill -KILL $PPID; exec pg_dump "$@"');

	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->walferry_exits([ 'run', '--pg-dump', $pg_dump ], 137);
	$s->source_sql('SELECT walferry.recorder_stop(NULL)');
	$s->sync;
	$s->source_sql('CREATE VIEW v AS TABLE t');
	$s->sync;
	is($s->target_sql(q{SELECT to_regclass('v')}), 'v', 'the next one has DDL recorded again');
	$s->finish;
};

subtest 'a run that starts while verify applies the changes' => sub {
	my $s = started('stand_in');
	my $blocker = $s->target_session;

	$blocker->query_safe('BEGIN; LOCK t IN SHARE MODE');
	$s->source_sql('INSERT INTO t VALUES (1)');
	my $verify = $s->start('verify');
	$s->wait_for_target(q{SELECT count(*) > 0 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted});
	my $run = $s->start('run');
	$run->wait_for_log(qr/waiting until it is done/);
	$blocker->quit;
	is($verify->wait_for_exit, 0, 'verify ends');
	ends_equal($s, $run);
};

subtest 'two runs at once, and a hot spare' => sub {
	my $s = $pair->scenario('two');
	$s->source_sql('CREATE TABLE t AS SELECT generate_series(1, 1000) AS n');
	my @runs = map { $s->start('run') } 1, 2;
	$s->wait_for_catchup;
	my $spare = $s->start('run', '--standby');
	$spare->wait_for_log(qr/waiting as a hot spare/);

	my $loser = wait_until('one to give up', sub { (grep { !$_->running } @runs)[0] });
	my ($winner) = grep { $_ != $loser } @runs;
	is($loser->wait_for_exit, 1, 'one is refused');
	like($loser->stderr, qr/another walferry is already running/, 'and told why');
	ok($winner->running && $spare->running, 'which disturbs neither the other nor the spare');

	my $script = $s->config('INSERT INTO t VALUES (1)');
	my $load = $s->pgbench('--no-vacuum', '--rate=500', '--transactions=400', "--file=$script");
	$s->wait_for_target('SELECT count(*) > 1020 FROM t');
	$winner->kill9;
	is($load->wait_for_exit, 0, 'the load ends');
	ends_equal($s, $spare);
};

done_testing();
