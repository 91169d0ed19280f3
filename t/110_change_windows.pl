# Change windows with concurrent sessions and crashes. The job is the manual's own.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

# With this delay, an asynchronous commit stays unflushed until something asks for it.
my $node = new_cluster('source', conf => "wal_writer_delay = 10s\nwal_writer_flush_after = 1GB");
my ($publish, $subscribe) = slurp_file('docs/sql/change-windows.md') =~ /^```sql\n(.*?)^```/msg;

sub sql { return $node->safe_psql('postgres', shift); }
sub etl { return $node->safe_psql('postgres', shift, extra_params => [ '-U', 'etl' ]); }

sub start_psql
{
	my ($user, $sql) = @_;
	return Walferry::Test::Process->start(
		[ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-d', $node->connstr('postgres'), '-U', $user ],
		stdin => $sql);
}

sub wait_for_lock
{
	return $node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted')
	  || die 'nobody waits';
}

sub copy_is_equal
{
	my ($name) = @_;
	etl('CALL load_items()');
	return is(sql('TABLE etl.item_copy ORDER BY id'), sql('TABLE item ORDER BY id'), $name);
}

sub crash
{
	$node->stop('immediate');
	return $node->start;
}

sql(<<'SQL');
CREATE EXTENSION walferry;
CREATE ROLE etl LOGIN;
CREATE SCHEMA AUTHORIZATION etl;
CREATE TABLE item (id integer PRIMARY KEY, name text, price numeric);
ALTER TABLE item ALTER name SET STORAGE EXTERNAL;
SQL
sql($publish);
etl($subscribe);

sql(<<'SQL');
INSERT INTO item VALUES (9, 'truncated', 0);
TRUNCATE item;
INSERT INTO item VALUES (1, repeat('large', 2000), 1.50), (2, 'two', NULL), (3, 'three', 3);
UPDATE item SET price = 2 WHERE id = 1;
DELETE FROM item WHERE id = 2;
UPDATE item SET id = 2 WHERE id = 1;
INSERT INTO item VALUES (1, 'again', 1);
SQL
copy_is_equal('the example job follows every kind of change');

my $writer = $node->background_psql('postgres');
$writer->query_safe(q{BEGIN; INSERT INTO item VALUES (10, 'slow', 0)});
sql(q{INSERT INTO item VALUES (11, 'quick', 0)});
copy_is_equal('a window leaves out an open transaction') for 1 .. 2;
$writer->query_safe(q{INSERT INTO item VALUES (12, 'slow', 0); COMMIT});
copy_is_equal('and gets all of it after its commit');
$writer->quit;

# The job would hide a doubled change, so a second subscription keeps a tally of what it sees.
sql(<<'SQL');
CREATE TABLE tick (id bigserial PRIMARY KEY);
CREATE TABLE seen (id bigint);
SELECT walferry.create_change_table('shop', 'tick');
SELECT walferry.create_subscription('tally', 'shop');
SELECT walferry.subscribe('tally', 'tick', 'tick_changes');
SELECT walferry.activate_subscription('tally');
CREATE PROCEDURE tally() LANGUAGE sql AS $$
    SELECT walferry.extend_window('tally');
    INSERT INTO seen SELECT id FROM tick_changes;
    SELECT walferry.purge_window('tally');
$$;
SQL
my $tick = 'INSERT INTO tick DEFAULT VALUES;';

sub seen_once
{
	my ($name) = @_;
	return is(sql('CALL tally(); TABLE seen ORDER BY id'), sql('TABLE tick ORDER BY id'), $name);
}

for my $ending (qw(COMMIT ROLLBACK))
{
	my $first = $node->background_psql('postgres');
	sql($tick);
	$first->query_safe('BEGIN; CALL tally()');
	sql($tick);
	my $waiting = start_psql('postgres', 'CALL tally()');
	wait_for_lock();
	$first->query_safe($ending);
	$first->quit;
	is($waiting->wait_for_exit, 0, "a second call waits for the first one's $ending");
	seen_once('and nothing is lost or doubled');
}

my $stale = start_psql('postgres', <<"SQL");
$tick
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT 1;
\\! psql -Xq -d "@{[ $node->connstr('postgres') ]}" -c "SELECT walferry.capture_changes('shop')"
CALL tally();
SQL
like($stale->result->{stderr}, qr/could not serialize/, 'a call with an outdated snapshot fails');
seen_once('and doubles nothing');

# Whichever of the position, the rows and the slot the crash takes back, they must still agree.
for my $case (
	[ 'an asynchronous capture', "SET synchronous_commit = off; $tick CALL tally();" ],
	[ 'two of them', "SET synchronous_commit = off; $tick CALL tally(); $tick CALL tally();" ],
	[ 'a slot that is saved', "$tick CALL tally(); BEGIN; CALL tally(); CHECKPOINT; ROLLBACK;" ],
	[ 'an open transaction', "$tick BEGIN; CALL tally(); CALL tally(); CHECKPOINT;" ])
{
	sql($case->[1]);
	crash();
	sql($tick);
	seen_once("a crash after $case->[0]");
}

# A third subscription reads small windows and leaves capture to the background. The role that captures
# has only the manual's grants, and a default isolation level that the procedure must not use.
my ($capture_grants) = slurp_file('docs/sql/change-windows.md') =~ /^```sql\n(GRANT [^`]*run_capture.*?)^```/ms;
sql(<<"SQL");
CREATE ROLE publisher LOGIN REPLICATION;
ALTER ROLE publisher SET default_transaction_isolation = serializable;
UPDATE walferry.change_set SET owner = 'publisher';
GRANT USAGE ON SCHEMA walferry TO publisher;
$capture_grants
SQL
sql(<<'SQL');
CREATE TABLE batched (id bigint, commit_lsn pg_lsn, batch xid8 DEFAULT pg_current_xact_id());
SELECT walferry.create_subscription('batches', 'shop');
SELECT walferry.subscribe('batches', 'tick', 'tick_batch'), walferry.subscribe('batches', 'item', 'item_batch');
SELECT walferry.activate_subscription('batches');
SELECT walferry.extend_window('batches'), walferry.purge_window('batches');
INSERT INTO batched SELECT id FROM tick;
CREATE PROCEDURE batch() LANGUAGE sql AS $$
    SELECT walferry.extend_bounded_window('batches', max_rows => 40, capture => false);
    INSERT INTO batched SELECT id, cscn$ FROM tick_batch UNION ALL SELECT NULL, cscn$ FROM item_batch;
    SELECT walferry.purge_window('batches');
$$;
SQL

my $sleeper = start_psql('publisher', q{CALL walferry.run_capture('shop', pause => '1 hour')});
my $sleeping = q{FROM pg_stat_activity WHERE usename = 'publisher' AND wait_event = 'PgSleep'};
$node->poll_query_until('postgres', "SELECT count(*) = 1 $sleeping") or die $sleeper->stderr;
my $newer = sql('SELECT pg_current_xact_id()');
ok($node->poll_query_until('postgres', "SELECT age(backend_xmin) < age('$newer'::xid) $sleeping"),
	'a long pause of the background capture does not hold back VACUUM');
sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE usename = 'publisher'});
$sleeper->wait_for_exit;

my $background = start_psql('publisher', q{CALL walferry.run_capture('shop', pause => '20 ms')});
my $job = $node->background_psql('postgres');
$job->query_safe('BEGIN; CALL batch()');
my $written = sql("$tick SELECT pg_current_wal_lsn()");
ok($node->poll_query_until('postgres', "SELECT confirmed_lsn >= '$written' FROM walferry.slots"),
	'with capture in the background, the slot moves while a job is open');
$job->query_safe('COMMIT');

# The job has a change table in hand when capture comes to alter it, and reads its view only then.
$job->query_safe(q{BEGIN; SELECT walferry.extend_bounded_window('batches', capture => false)});
sql('ALTER TABLE item ALTER name TYPE varchar');
wait_for_lock();
$job->query_safe('CALL batch(); COMMIT');
ok($node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM walferry.published_columns WHERE data_type = 'character varying'}),
	'a change of type waits for such a job');

# The job has yet to read the change table, and to update its rows of the catalog.
sql(<<'SQL');
CREATE TABLE spare (id integer PRIMARY KEY);
SELECT walferry.create_change_table('shop', 'spare'), walferry.create_subscription('spare', 'shop');
SELECT walferry.subscribe('spare', 'spare', 'spare_changes'), walferry.activate_subscription('spare');
SQL
for my $call (q{rename_change_table('shop', 'spare', 'spare_ct')}, q{drop_change_table('shop', 'spare', force => true)})
{
	$job->query_safe(q{BEGIN; SELECT walferry.extend_bounded_window('spare', capture => false)});
	my $publisher = start_psql('postgres', "SELECT walferry.$call");
	$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted})
	  or die "$call does not wait for the job before it starts";
	$job->query_safe(q{TABLE spare_changes; SELECT walferry.purge_window('spare'); COMMIT});
	unlike($publisher->result->{stderr}, qr/ERROR/, "and so does $call");
}
$job->quit;
sql(q{SELECT walferry.drop_subscription('spare')});

# Writers, all jobs, background capture, rollbacks and purges all at once, ended by a crash.
my %scripts = (
	write => <<"SQL",
\\set id random(1, 50)
BEGIN;
$tick
INSERT INTO item VALUES (:id, 'n', :id) ON CONFLICT (id) DO UPDATE SET price = item.price + 1;
DELETE FROM item WHERE id = :id AND price > 60;
COMMIT;
SQL
	tally => 'CALL tally();',
	undo => "BEGIN;\nCALL tally();\nROLLBACK;",
	batch => 'CALL batch();',
	undo_batch => "BEGIN;\nCALL batch();\nROLLBACK;",
	load => "SET ROLE etl;\nCALL load_items();\nRESET ROLE;",
	purge => q{SELECT walferry.purge('shop');});
my @arguments;
for my $name (sort keys %scripts)
{
	my $path = $node->basedir . "/$name.sql";
	append_to_file($path, $scripts{$name});
	push @arguments, '-f', $path . ($name eq 'write' ? '@30' : '@1');
}
my $pgbench = Walferry::Test::Process->start(
	[ 'pgbench', '-n', '-c', '4', '-T', '100', '--random-seed=1', @arguments, $node->connstr('postgres') ]);
$node->poll_query_until('postgres', 'SELECT count(*) > 1500 FROM seen') or die $pgbench->stderr;
unlike($pgbench->stderr, qr/ERROR/, 'no call fails under load');
ok($background->running, 'nor does the background capture') or diag $background->stderr;
crash();
$_->wait_for_exit for $pgbench, $background;
seen_once('every change is seen once under load');
copy_is_equal('and the example job is right');

sql(<<'SQL');
DO $$ BEGIN
    WHILE (SELECT backlog_rows > 0 FROM walferry.subscriptions WHERE name = 'batches') LOOP
        CALL batch();
        COMMIT;
    END LOOP;
END $$;
SELECT walferry.drop_subscription('batches');
SQL
is(sql('SELECT id FROM batched WHERE id IS NOT NULL ORDER BY id'), sql('TABLE tick ORDER BY id'),
	'bounded windows too have every change once');
is(sql('SELECT batch FROM batched WHERE commit_lsn IS NOT NULL GROUP BY 1 HAVING count(*) > 40'), q{}, 'none is too large');
is(sql('SELECT commit_lsn FROM batched GROUP BY 1 HAVING count(DISTINCT batch) > 1'), q{}, 'and none splits a transaction');

# Dropping the slot cannot be undone, so the end must be durable by then.
sql(<<"SQL");
SELECT walferry.create_change_set('brief'), walferry.create_change_table('brief', 'tick');
$tick
SELECT walferry.set_end_time('brief', clock_timestamp());
$tick
SET synchronous_commit = off;
CALL walferry.run_capture('brief', pause => '1 ms');
SQL
crash();
is(sql(<<'SQL'), "1\n1", 'a set that has ended keeps its rows through a crash, and no slot');
SELECT FROM walferry.capture_changes('brief');
SELECT count(*) FROM walferry.changes_brief_tick;
SELECT count(*) FROM walferry.slots;
SELECT FROM walferry.drop_change_set('brief');
SQL
seen_once('and the other set goes on');

SKIP:
{
	skip 'needs /proc/PID/status', 2 unless -r "/proc/$$/status";

	sql(q{ALTER SYSTEM SET shared_buffers = '2MB'; ALTER SYSTEM SET logical_decoding_work_mem = '1MB'});
	$node->restart;
	my @peaks;
	for my $rows (20_000, 200_000)
	{
		sql("INSERT INTO tick SELECT FROM generate_series(1, $rows)");
		push @peaks, sql(<<'SQL');
SELECT FROM walferry.capture_changes('shop');
SELECT substring(pg_read_file('/proc/self/status', 0, 9000) FROM 'VmHWM:\s+(\d+) kB');
SQL
	}

	# The messages fill work_mem, 4 MB, before they go to a file.
	cmp_ok($peaks[1] - $peaks[0], '<', 8000, 'ten times the backlog takes no more memory than work_mem');
	is(sql('CALL tally(); SELECT count(*), count(DISTINCT id) FROM seen'),
		sql('SELECT count(*), count(*) FROM tick'), 'and all of it arrives');
}

# The server frees a slot's WAL in steps, at the records that a checkpoint writes.
sql('CHECKPOINT; CALL tally();' x 4 . q{ALTER SYSTEM SET max_slot_wal_keep_size = '16MB'});
$node->restart;
is(sql('SELECT wal_at_risk FROM walferry.change_sets'), 'f', 'a set that keeps up is not at risk');
sql("$tick SELECT pg_switch_wal();" x 3);
is(sql('SELECT wal_at_risk FROM walferry.change_sets'), 't', 'one that falls behind is');
sql('CHECKPOINT');
like(start_psql('postgres', 'CALL tally()')->result->{stderr}, qr/has missed changes.*lost WAL/s, 'lost WAL is an error');
is(sql(q{SELECT FROM walferry.drop_change_set('shop', true); SELECT count(*) FROM pg_replication_slots}),
	0, 'and the set can still be dropped, with its slot');

done_testing();
