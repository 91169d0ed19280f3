# Tables without a replica identity: they neither stop the run nor fail the application's updates.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $COPY = q{SELECT copy_lsn FROM walferry_state.tables WHERE target_table = 'log'};
my $TABLES = <<'SQL';
CREATE TABLE keyed (id int PRIMARY KEY);
CREATE TABLE log (n int UNIQUE, word text); INSERT INTO log VALUES (1, 'a'), (2, 'b');
SQL

for my $decoder (decoders())
{
	subtest "migrations, $decoder" => sub {
		my $s = $pair->scenario('migrations');
		$s->source_sql($TABLES);
		$s->sync('--decoder', $decoder);
		for my $sql (
			q{UPDATE log SET word = 'c'; DELETE FROM log WHERE n = 1; INSERT INTO log VALUES (1, 'again')},
			'BEGIN; CREATE TABLE pairs (a int, b int); INSERT INTO pairs VALUES (1, 1), (1, 1); UPDATE pairs SET b = 2; COMMIT',
			'CREATE TABLE scratch (a int); INSERT INTO scratch VALUES (1); DELETE FROM scratch; DROP TABLE scratch; INSERT INTO keyed VALUES (1)',
			'DELETE FROM pairs WHERE ctid = (SELECT min(ctid) FROM pairs); ALTER TABLE pairs ADD PRIMARY KEY (a); UPDATE pairs SET b = 3',
			'ALTER TABLE keyed DROP CONSTRAINT keyed_pkey; UPDATE keyed SET id = 2; ALTER TABLE keyed ADD PRIMARY KEY (id); UPDATE keyed SET id = 3',
			'ALTER TABLE keyed DROP CONSTRAINT keyed_pkey; UPDATE keyed SET id = 4')
		{
			$s->source_sql($sql);
			$s->sync;
			$s->is_equal($sql);
		}
		$s->source_sql(q{UPDATE log SET word = 'd'});
		$s->walferry_ok(['verify'], 'verify has it copied first');
		$s->source_sql(q{UPDATE log SET word = 'e'});
		$s->walferry_ok([ qw(cutover --fence --on-stop), $s->sql_program(source => q{UPDATE log SET word = 'last' WHERE n = 1}) ]);
		$s->is_equal('a cutover has the last update');
		$s->finish;
	};

	subtest "an application, $decoder" => sub {
		my $s = $pair->scenario('application');
		$s->source_sql($TABLES);
		my $run = $s->start('run', '--decoder', $decoder);
		$s->wait_for_catchup;
		$s->source_sql(q{UPDATE log SET word = 'c'});
		$s->wait_for_target(q{SELECT count(*) FROM log WHERE word = 'c'}, 2);
		$s->wait_for_target(q{SELECT bool_and(status = 'ready') FROM walferry_state.tables});

		my $copy = $s->target_sql($COPY);
		$s->source_sql(q{UPDATE log SET word = 'd'; INSERT INTO keyed VALUES (1)});
		$s->wait_for_target('SELECT count(*) FROM keyed', 1);
		is($s->target_sql($COPY), $copy, 'the next copy waits for its turn, and other tables do not');
		like($s->walferry_ok(['status'])->{stdout}, qr/public.log.*REPLICA IDENTITY FULL/s, 'status says how to avoid the copies');

		$s->source_sql('ALTER TABLE log REPLICA IDENTITY FULL');
		$s->walferry_ok(['verify']);
		$copy = $s->target_sql($COPY);
		$s->source_sql(q{UPDATE log SET word = 'e'});
		$s->wait_for_target(q{SELECT count(*) FROM log WHERE word = 'e'}, 2);
		is($s->target_sql($COPY), $copy, 'and that does');
		is($run->stop, 0, 'the run has gone on throughout');
		$s->finish;
	};
}

my $s = $pair->scenario('merged');
$s->source_sql($TABLES);
$s->target_sql(q{CREATE TABLE log (n int UNIQUE, word text); INSERT INTO log VALUES (9, 'own')});
$s->sync(qw(--existing-rows merge));
$s->source_sql(q{UPDATE log SET word = 'c'});
$s->walferry_exits([qw(run --until now)], 4, undef, 'a table that has rows from elsewhere is not emptied');
is($s->target_sql('SELECT word FROM log WHERE n = 9'), 'own', 'and keeps them');
$s->finish;

done_testing();
