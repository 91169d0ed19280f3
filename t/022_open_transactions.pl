# Transactions that the source sends while they are open.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(trail_of capture apply);

my $pair = Walferry::Test->new(source_conf => 'logical_decoding_work_mem = 64kB');
plan skip_all => 'a source sends them from version 14 on' if $pair->source->pg_version < 14;

my $WRITING = q{SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction' AND backend_xid IS NOT NULL};
my $next = 0;

sub rows
{
	my ($table) = @_;
	$next += 2000;
	return "INSERT INTO $table (id, v) SELECT g, md5(g::text) FROM generate_series($next, $next + 1999) g;";
}

sub prepare
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql("CREATE TABLE $_ (id int PRIMARY KEY, v text)") for qw(a b small);
	return $s;
}

# A commit gets the WAL flushed, and so sent.
sub pass_small
{
	my ($s) = @_;
	$s->source_sql('INSERT INTO small SELECT count(*) FROM small');
	return $s->wait_for_catchup;
}

sub begin
{
	my ($s, $sql) = @_;
	my $session = $s->source_session;
	return ($session, $session->query_safe("BEGIN; $sql SELECT pg_current_xact_id()::xid"));
}

sub end
{
	my ($s, $session, $sql) = @_;
	$session->query_safe($sql);
	$session->quit;
	return pass_small($s);
}

for my $decoder (decoders())
{
	subtest "$decoder: written ahead, or given up" => sub {
		my $s = prepare($decoder);
		my $run = $s->start('run', '--decoder', $decoder, '--verbose');
		my $ahead = sub {
			my @open = begin($s, @_);
			pass_small($s);
			$s->wait_for_target($WRITING, 1);
			return @open;
		};
		$s->wait_for_catchup;

		my ($session, $xid) = $ahead->(rows('a'));
		pass_small($s) for 1 .. 3;
		is($s->target_sql('SELECT count(*) FROM a'), 0, 'small ones pass one that stays open, which does not show');
		$s->source_sql(q{INSERT INTO b VALUES (1, 'before')});
		end($s, $session, q{UPDATE b SET v = 'after'; UPDATE a SET id = -id; COMMIT});
		like($run->stderr, qr/transaction $xid was written ahead/, 'it is committed as it was written');
		$s->source_sql(q{UPDATE a SET v = 'later' WHERE id % 100 = 0});

		($session) = $ahead->(rows('a'));
		end($s, $session, 'ROLLBACK');
		$s->wait_for_target($WRITING, 0);

		($session) = $ahead->(rows('a') . 'SAVEPOINT outer_one;' . rows('b') . 'SAVEPOINT inner_one;' . rows('a') . 'RELEASE inner_one;' . rows('b'));
		end($s, $session, 'ROLLBACK TO outer_one;' . rows('b') . 'COMMIT');

		($session) = $ahead->(rows('a'));
		end($s, $session, q{ALTER TABLE a ADD c int DEFAULT 1; SAVEPOINT s; ALTER TABLE a ADD d int;} . rows('a') . 'ROLLBACK TO s;' . rows('a') . 'TRUNCATE b; COMMIT');
		is($run->stderr =~ /only at their commit until/ ? 'pgoutput' : 'walferry', $decoder, 'only the plugin is trusted with DDL among other transactions');
		if ($decoder eq 'pgoutput')
		{
			$run->wait_for_log(qr/open again/);
			($session) = $ahead->(rows('a'));
			$session->query_safe('ALTER TABLE a ADD e int;' . rows('a'));
			pass_small($s);
			end($s, $session, 'ROLLBACK');
			wait_until('open transactions after an abort', sub { pass_small($s); $run->stderr =~ /open again.*commit until.*open again/s });
			pass('and pgoutput is again, once that transaction has committed or aborted');
		}
		$run->kill9;
		$run = $s->start('run', '--verbose');
		$s->wait_for_catchup;

		my @several = map { (begin($s, rows($_)))[0] } qw(a b a);
		$_->query_safe(rows('b')) for @several;
		end($s, $several[$_], $_ == 2 ? 'ROLLBACK' : 'COMMIT') for 1, 2, 0;
		$s->is_equal('aborts, savepoints, DDL and several at once');

		# Only the target has this index, so the small transaction would wait for the open one.
		$s->source_sql('TRUNCATE b');
		pass_small($s);
		$s->target_sql('CREATE UNIQUE INDEX ON b (v)');
		($session, $xid) = $ahead->(q{INSERT INTO b VALUES (1, 'same');} . rows('b'));
		$s->source_sql(q{INSERT INTO b VALUES (2, 'same')});
		pass_small($s);
		like($run->stderr, qr/transaction $xid is not written ahead: another session waits/, 'it gives way to one that commits first');
		end($s, $session, 'ROLLBACK');

		($session) = $ahead->(rows('a'));
		$run->kill9;
		$session->query_safe(rows('a'));
		$run = $s->start('run', '--verbose');
		$session->query_safe(rows('a'));
		pass_small($s);
		$s->wait_for_target($WRITING, 1);
		$session->query_safe('COMMIT');
		$run->kill9;
		$session->quit;
		$s->sync;
		$s->is_equal('a kill while it is open, and at its commit');
		is($s->target_sql('TABLE walferry_state.conflicts'), q{}, 'no conflict');

		$s->target_sql(q{INSERT INTO a VALUES (-1, 'in the way')});
		$s->source_sql('BEGIN;' . rows('a') . q{INSERT INTO a VALUES (-1, 'wins'); COMMIT});
		$s->sync;
		is($s->target_sql('SELECT conflict, lsn > $$0/1$$, commit_time > $$2001-01-01$$ FROM walferry_state.conflicts'), 'insert-exists|t|t', 'a conflict is logged with its commit');

		# The server spills the value's chunks before it sends the change, and may then say nothing of its rollback.
		$s->source_sql('ALTER TABLE b ALTER v SET STORAGE EXTERNAL');
		$s->target_sql('DROP INDEX b_v_idx');
		$s->source_sql(<<~'SQL');
			BEGIN; INSERT INTO b VALUES (-1, repeat('x', 5000000));
			SAVEPOINT s; UPDATE b SET v = v || 'z' WHERE id = -1; ROLLBACK TO s;
			UPDATE b SET id = -2 WHERE id = -1; COMMIT
			SQL
		note $s->sync->{stderr};
		$s->is_equal('a rollback of which the source does not tell');

$s->source_sql(rows('a'));
		like($s->sync({ env => { TMPDIR => $s->tempdir . '/missing' } })->{stderr}, qr/read only at their commit/, 'without room it does without');
		$s->is_equal;
		$s->finish;
	};

	subtest "$decoder: another transaction between the blocks of one with DDL" => sub {
		my $s = prepare("between $decoder");
		$s->source_sql(q{CREATE TYPE mood AS ENUM ('p', 'q'); CREATE TABLE m (id int PRIMARY KEY, mood mood)});
		$s->sync('--decoder', $decoder);
		my ($session) = begin($s, (join q{}, map { "ALTER TYPE mood RENAME VALUE $_;" } q{'p' TO 'x'}, q{'q' TO 'p'}, q{'x' TO 'q'}) . rows('a'));
		$s->source_sql(q{INSERT INTO m VALUES (1, 'p')});
		$session->query_safe(q{INSERT INTO m VALUES (2, 'q'); COMMIT});
		$session->quit;
		$s->sync;
		$s->is_equal('has its own labels');
		$s->finish;
	};

	subtest "$decoder: capture" => sub {
		my $s = prepare("capture $decoder");
		capture($s, '--decoder', $decoder);
		my @sessions = map { (begin($s, rows($_) . 'SAVEPOINT s;' . rows($_)))[0] } qw(a b a);
		$_->query_safe(rows('b')) for @sessions;
like(capture($s, '--verbose')->{stderr}, qr/sends transaction \d+ while it is open/, 'gets them while they are open');
		$sessions[$_]->query_safe(('ROLLBACK TO s; COMMIT', 'COMMIT', 'ROLLBACK')[$_]) for 0 .. 2;
		$_->quit for @sessions;
		$s->source_sql('BEGIN; SAVEPOINT s;' . rows('a') . 'ROLLBACK TO s; CREATE TABLE c (id int PRIMARY KEY, v text);' . rows('c') . 'COMMIT');
		capture($s);
		apply($s);
		$s->is_equal;
		$s->finish;
	};
}

done_testing();
