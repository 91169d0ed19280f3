# status, conflicts, skip and drop.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $nowhere = 'host=' . PostgreSQL::Test::Utils::tempdir_short();

sub status
{
	my ($s, @args) = @_;
	return decode_json($s->walferry('status', '--json', @args)->{stdout});
}

# All that walferry might leave in a database.
sub leftovers
{
	my ($s) = @_;
	my $sql = <<~'SQL';
		SELECT string_agg(what, ',' ORDER BY what) FROM (
			SELECT 'slot' FROM pg_replication_slots WHERE database = current_database()
			UNION SELECT 'schema' FROM pg_namespace WHERE nspname ~ 'walferry'
			UNION SELECT 'publication' FROM pg_publication
			UNION SELECT 'trigger' FROM pg_trigger WHERE NOT tgisinternal
			UNION SELECT 'event trigger' FROM pg_event_trigger) l (what)
		SQL
	return $s->source_sql($sql) . '|' . $s->target_sql($sql);
}

{
	my $s = $pair->scenario('operate');
	my $name = $s->name;
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY, n numeric);
		CREATE TABLE "new
		line" (id int PRIMARY KEY);
		INSERT INTO t SELECT g, g FROM generate_series(1, 300) g;
		INSERT INTO "new
		line" VALUES (1);
		SQL

	is(status($s)->{phase}, 'none', 'status before the first run');
	$s->walferry_exits(['conflicts'], 1, qr/\Q$name\E/, 'conflicts needs a replication');
	$s->sync;

	$s->target_sql(qq{DELETE FROM t; DELETE FROM "new\nline"});
	$s->source_sql(<<~'SQL');
		DELETE FROM t WHERE id > 50;
		UPDATE t SET n = 0.10000000000000000000001 WHERE id = 1;
		DELETE FROM "new
		line";
		SQL
	my $behind = status($s);
	is($behind->{phase}, 'stream', 'the phase');
	ok(!$behind->{running}, 'no run is going');
	cmp_ok($behind->{lag_bytes}, '>', 10_000, 'the lag in bytes');
	cmp_ok($behind->{retained_wal_bytes}, '>=', $behind->{lag_bytes}, 'the retained WAL');
	is_deeply(
		[ map { [ @$_{qw(table status rows_copied)} ] } @{ $behind->{tables} } ],
		[ [ "new\nline", 'ready', 1 ], [ 't', 'ready', 300 ] ],
		'each table');

	my $run = $s->start('run');
	$s->wait_for_catchup;
	my $now = wait_until('no lag', sub { my $got = status($s); $got->{lag_bytes} == 0 && $got });
	ok($now->{running} && $now->{slot}{active}, 'a run is going');
	is($now->{lag_seconds}, 0, 'without lag');
	is_deeply($now->{conflicts}, { 'delete-missing' => 251, 'update-missing' => 1 }, 'conflicts');
	like(
		$s->walferry_ok(['status'])->{stdout},
		qr/^phase +stream, running\n.*^ +public\.new\\nline: ready.*^conflicts +delete-missing: 251/ms,
		'the same in words');

	my $half = status($s, '--source', $nowhere);
	is_deeply([ @$half{qw(phase lag_bytes)} ], [ 'stream', undef ], 'the target alone');
	like($half->{problems}[0], qr/could not connect to the source/, 'says what is missing');
	$half = status($s, '--target', $nowhere);
	ok(!defined $half->{phase} && $half->{running} && defined $half->{lag_bytes}, 'the source alone');
	$s->walferry_exits([ 'status', '--source', $nowhere, '--target', $nowhere ], 1);

	my $list = sub { [ split /\n/, $s->walferry('conflicts', @_)->{stdout} ] };
	my $lines = $list->('--json');
	is(scalar(grep { decode_json($_)->{resolution} } @$lines), 252, 'the log as JSON Lines');
	like($lines->[250], qr/"update-missing".*0\.10000000000000000000001/, 'with exact digits');
	is(scalar @{ $list->() }, 252, 'and one line to an entry in words');
	like("@{ $list->('--table', 'public.new*') }",
		qr/\A\S+Z  \S+  delete-missing  discard  public\.new\\nline  delete  \S+ ?\S*\z/, 'by table');

	$s->target_sql("UPDATE walferry_state.conflicts SET time = '2001-02-03 04:05Z' WHERE op = 'update'");
	is(scalar @{ $list->('--since', '1 hour') }, 251, 'by age');
	is(scalar @{ $list->('--before', '2 days ago') }, 1, 'with or without "ago"');
	is(scalar @{ $list->('--since', '2001-02-03 05:00+01', '--before', '2001-02-03T04:06') },
		1, 'by time');
	$s->walferry_exits([ 'conflicts', '--prune', '--before', '2026' ], 2, qr/invalid value "2026"/);
	is_deeply($list->('--prune', '--before', '7 days'), ['entries pruned: 1'], 'pruning');
	is(scalar @{ $list->() }, 251, 'keeps the rest');
	is(status($s)->{conflicts}{'update-missing'}, 1, 'and the counts');

	$s->walferry_exits(['drop'], 1, qr/a run is still going/, 'drop refuses during a run');

	$s->target_sql('ALTER TABLE t ADD CHECK (id < 1000)');
	$s->source_sql('INSERT INTO t VALUES (1000, 0); INSERT INTO t VALUES (999, 0)');
	is($run->wait_for_exit, 4, 'the target refuses a change');
	my $stopped = status($s);
	my $lsn = $stopped->{last_error}{lsn};
	is($stopped->{last_error}{exit_code}, 4, 'status has the error');
	cmp_ok($stopped->{lag_seconds}, '>', 0, 'and the lag in seconds');
	like($run->stderr, qr/\Q$lsn\E/, 'at the LSN in the log');
	like($s->walferry('status')->{stdout}, qr/^last error .*\n.*\n  LSN +\Q$lsn\E$/m, 'in words too');

	$s->walferry_exits([ 'skip', '--lsn', $stopped->{position} ], 1, qr/already been passed/);
	$s->walferry_exits([ 'skip', '--lsn', 'FF/0' ], 1, qr/did not stop at.*\n.*\Q$lsn\E/);
	$s->walferry_ok([ 'skip', '--lsn', $lsn ]) for 1, 2;
	$s->sync;
	is($s->target_sql('SELECT string_agg(id::text, $$,$$ ORDER BY id) FROM t'),
		'1,999', 'only that transaction is skipped');
	like($list->('--json')->[-1], qr/"skipped".*1000/, 'and it is in the log');
	is(status($s)->{last_error}, undef, 'the error is gone');

	$s->source_sql("SELECT pg_drop_replication_slot('$name')");
	like(status($s)->{problems}[0], qr/slot .* is missing/, 'status notices a lost slot');
	like($s->walferry_exits(['check'], 3)->{stdout}, qr/slot .* is missing/, 'and so does check');
	$s->walferry_ok(['drop']);
	is(leftovers($s), '|', 'drop does without it');
	$s->finish;
}

for my $decoder (qw(walferry pgoutput))
{
	my $s = $pair->scenario("drop $decoder");
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
	$s->sync('--decoder', $decoder);
	$s->walferry_ok([ 'cutover', '--fence', '--no-verify' ]);
	ok(status($s)->{fenced}, 'status shows the fence');
	like($s->walferry_ok(['drop'])->{stdout}, qr/takes writes again/, 'drop says that it lifts it');
	is(leftovers($s), '|', 'nothing is left');
	$s->is_equal('but the data');
	is($s->source_sql('INSERT INTO t VALUES (2) RETURNING id'), 2, 'the source takes writes');
	like($s->walferry_ok(['drop'], 'drop can be repeated')->{stdout}, qr/found no replication/, 'and claims nothing');
	$s->finish;
}

{
	my $s = $pair->scenario('reversed');
	my @back = (
		'--source', $s->target_conninfo, '--target', $s->source_conninfo,
		'--name', $s->name . '_reverse');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;
	$s->walferry_ok([ 'cutover', '--fence', '--reverse' ]);
	is_deeply([ @{ status($s) }{qw(reversed_by problems)} ], [ $back[-1], [] ], 'status after --reverse');
	$s->walferry_ok(['drop']);
	$s->target_sql('INSERT INTO t VALUES (1)');
	$s->sync(@back);
	$s->is_equal('drop spares the way back');
	$s->walferry_ok([ 'drop', @back ]);
	is(leftovers($s), '|', 'which goes under its own name');
	$s->finish;
}

{
	my $s = $pair->scenario('drop halves');
	my $other = $pair->scenario('bystander');
	my $name = $s->name;
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync;

	my $before = leftovers($s);
	$s->walferry_exits([ 'drop', '--source', $s->source_conninfo . ' user=mistyped' ],
		1, qr/mistyped/, 'a server that refuses the role is not gone');
	$s->walferry_exits([ 'drop', '--source', $nowhere, '--target', $nowhere ], 1);
	$other->walferry_exits([ 'drop', '--name', $name ], 0, qr/slot "$name" stays/);
	unlike($s->walferry_exits([ 'drop', '--name', 'mistyped' ], 0, qr/still has the slot "$name"/)->{stdout},
		qr/Dropped/, 'a wrong name is not taken for success');
	$s->walferry_exits([ 'drop', '--source', $other->source_conninfo ], 1, qr/not in the database/);
	is(leftovers($s), $before, 'none of these touches it');

	$s->walferry_exits([ 'drop', '--source', $nowhere ], 0, qr/its slot keeps WAL/);
	is(leftovers($s), $before =~ s/\|.*/|/r, 'without the source, the state goes');
	$s->walferry_exits([ 'drop', '--target', $s->target_conninfo . '_gone' ], 0, qr/state stays/);
	is(leftovers($s), '|', 'without the target, the slot goes');

	$s->source_sql("SELECT pg_create_logical_replication_slot('$name', 'pgoutput')");
	$s->walferry_exits(['drop'], 0, qr/walferry did not make it/);
	is(leftovers($s), 'slot|', "a subscription's slot of the same name stays");

	$s->source_sql("SELECT pg_drop_replication_slot('$name')");
	$s->sync;
	$s->target_sql("UPDATE walferry_state.replications SET source_system = '1'");
	$s->walferry_exits(['drop'], 0, qr/not the cluster/);
	is(leftovers($s), $before =~ s/\|.*/|/r, 'another cluster than the first is left alone');
	$_->finish for $s, $other;
}

{
	my $s = $pair->scenario('moving slot');
	$s->source_sql('CREATE TABLE t (id serial PRIMARY KEY)');
	my $run = $s->start('run');
	$s->wait_for_catchup;

	# The lock on the view stops each verb between reading the position and reading the slot.
	for my $verb (['check'], ['status'], [ 'resync', 't' ], ['cutover'])
	{
		# The run reads that view too, until it streams.
		$s->source_sql('INSERT INTO t DEFAULT VALUES');
		$s->wait_for_catchup;
		my $locker = $s->source_session;
		$locker->query_safe('SET allow_system_table_mods = on; BEGIN; ALTER VIEW pg_replication_slots RESET (security_barrier)');
		my $process = $s->start(@$verb);
		$s->wait_for_source(q{SELECT count(*) > 0 FROM pg_locks WHERE relation = 'pg_replication_slots'::regclass AND NOT granted});
		my $lsn = $s->source_sql('INSERT INTO t DEFAULT VALUES RETURNING pg_current_wal_insert_lsn()');
		$s->wait_for_source("SELECT confirmed_flush_lsn > '$lsn' FROM pg_get_replication_slots() WHERE slot_name = '" . $s->name . q{'});
		$locker->quit;
		is($process->wait_for_exit, 0, "$verb->[0] does not take a slot that moves on for one that is ahead");
		$s->wait_for_catchup;
	}
	$s->finish;
}

SKIP:
{
	my ($library) = glob '/usr/lib*{,/*}/faketime/libfaketime.so.1';
	skip 'libfaketime is not installed', 1 if !$library && !$ENV{WALFERRY_TEST_NO_SKIP};

	my $skewed = Walferry::Test->new;
	{
		local @ENV{qw(LD_PRELOAD FAKETIME)} = ($library, '+3h');
		$skewed->source;
	}
	my $s = $skewed->scenario('clock');
	my $ahead = sub { $s->target_sql("SELECT round(extract(epoch FROM $_[0] - now()) / 3600)") };
	is($ahead->(q{'} . $s->source_sql('SELECT now()') . q{'::timestamptz}), 3, 'a source whose clock is ahead');

	my $run = $s->start('run');
	$s->wait_for_phase('stream');
	wait_until(
		'an idle position',
		sub {
			$s->source->safe_psql('postgres', 'SELECT pg_current_xact_id(), pg_logical_emit_message(true, $$$$, $$$$)');
			return $s->target_sql('SELECT commit_time IS NOT NULL FROM walferry_state.replications') eq 't';
		});
	is($ahead->('(SELECT commit_time FROM walferry_state.replications)'), 3, 'lag is counted by its clock');
	$s->finish;
}

done_testing();
