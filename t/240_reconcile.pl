# Tables that come, go or are renamed between runs, by the config or without DDL replication.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(schema_of add_gate hold_gate wait_at_gate statuses slots);

# Few locks, so that a few hundred tables are many.
my $pair = Walferry::Test->new(
	conf => "max_locks_per_transaction = 10\nmax_connections = 30\n"
	  . "max_wal_senders = 5\nmax_prepared_transactions = 0");

for my $flags ([ '--ddl', 'stop' ], [])
{
	my $s = $pair->scenario('config');
	$s->source_sql(<<~'SQL');
		CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE a (id int PRIMARY KEY);
		CREATE TABLE b (id serial PRIMARY KEY REFERENCES a, m mood);
		CREATE VIEW both_ways AS SELECT id FROM a JOIN b USING (id);
		INSERT INTO a VALUES (1), (2), (3);
		INSERT INTO b VALUES (1, 'ok');
		SQL
	my @without = ('--config', $s->config('exclude: [public.b]'));
	my @with = ('--config', $s->config('exclude: []'));
	$s->sync(@$flags, @without);
	is(statuses($s), 'a=ready b=ignored', 'an excluded table is tracked');

	$s->source_sql('INSERT INTO b VALUES (2)');
	like($s->sync(@with)->{stderr}, qr/copying 1 table/, 'once included, it alone is copied');
	$s->is_equal;
	is(schema_of($s, 'target'), schema_of($s, 'source'), 'with all that belongs to it');

	$s->source_sql('DELETE FROM b WHERE id = 1; INSERT INTO b VALUES (3)');
	$s->sync(@without);
	is(statuses($s) . ' ' . $s->target_sql('SELECT sum(id) FROM b'),
		'a=ready b=ignored 3', 'excluded again, it gets no change');
	$s->sync(@with);
	$s->is_equal('and comes back afresh');
	unlike($s->sync->{stderr}, qr/copying/, 'then there is nothing to copy');

	$s->sync('--config', $s->config('tables: {public.b: {target: moved}}'));
	is($s->target_sql('SELECT sum(id) FROM moved'), 5, 'a new target gets a copy');
	$s->finish;
}

{
	my $s = $pair->scenario('no ddl');
	$s->source_sql(<<~'SQL');
		CREATE TABLE again (id int PRIMARY KEY);
		CREATE TABLE old_name (id int PRIMARY KEY);
		CREATE TABLE live (id int PRIMARY KEY);
		CREATE TABLE m (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
		CREATE TABLE m1 PARTITION OF m FOR VALUES IN (1);
		CREATE INDEX ON m (v);
		INSERT INTO again VALUES (1); INSERT INTO old_name VALUES (1); INSERT INTO live VALUES (1);
		SQL
	$s->sync('--ddl', 'stop');
	$s->source_sql(<<~'SQL');
		INSERT INTO again VALUES (2);
		DROP TABLE again;
		CREATE TABLE again (id int PRIMARY KEY);
		INSERT INTO again VALUES (3);
		ALTER TABLE old_name RENAME TO new_name;
		INSERT INTO new_name VALUES (2);
		CREATE TABLE brief (id int PRIMARY KEY);
		INSERT INTO brief VALUES (1);
		DROP TABLE brief;
		CREATE TABLE m2 PARTITION OF m FOR VALUES IN (2);
		INSERT INTO m VALUES (1), (2);
		CREATE TABLE next (id int PRIMARY KEY);
		INSERT INTO next VALUES (5);
		ALTER TABLE live RENAME TO retired;
		ALTER TABLE next RENAME TO live;
		SQL
	unlike($s->sync->{stderr}, qr/left out/, 'nothing is left out');
	is( statuses($s),
		'again=ignored again=ready brief=ignored live=ready m1=ready m2=ready new_name=ready retired=ready',
		'new, dropped and renamed tables are tracked');
	$s->is_equal('recreated, swapped and new ones are copied',
		except => [qw(public.old_name public.new_name)]);
	is($s->target_sql('SELECT sum(id) FROM old_name'), 3, 'a renamed one goes on as before');
	is( schema_of($s, 'target', '--table=m*'),
		schema_of($s, 'source', '--table=m*'),
		'a new partition is attached, with its indexes');

	$s->target_sql('ALTER TABLE old_name RENAME TO new_name');
	$s->source_sql('INSERT INTO new_name VALUES (3)');
	unlike($s->sync->{stderr}, qr/copying/, 'renamed on the target too, it needs no copy');
	$s->is_equal;
	$s->finish;
}

{
	my $s = $pair->scenario('stale');
	add_gate($s);
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY CHECK (gate(id)));
		INSERT INTO t VALUES (1), (-1);
		ALTER TABLE t ADD CONSTRAINT only_new CHECK (id > 0) NOT VALID;
		COMMENT ON CONSTRAINT only_new ON t IS 'kept';
		SQL
	$s->sync;
	$s->target_sql('INSERT INTO t VALUES (7)');
	my $gate = hold_gate($s);
	my $resync = $s->start('resync', 'public.t');
	wait_at_gate($s);
	$resync->kill9;
	$gate->quit;
	is($s->target_sql('SELECT count(*) FROM t'), 3, 'a killed resync leaves the old rows');
	$s->sync;
	$s->is_equal('and the next run does it');
	is(schema_of($s, 'target'), schema_of($s, 'source'), 'past a check that old rows break');
	$s->finish;
}

{
	my $s = $pair->scenario('misfit partition');
	$s->source_sql(<<~'SQL');
		CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
		SQL
	$s->sync('--ddl', 'stop');
	$s->source_sql(<<~'SQL');
		ALTER TABLE p ADD extra int;
		CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
		INSERT INTO p VALUES (1, 1), (2, 2);
		SQL
	$s->walferry_exits([ 'run', '--until', 'now' ], 4, qr/schema-diff/,
		'a new partition that does not fit its parent stops the run');
	$s->walferry_ok([ 'schema-diff', '--apply' ]);
	$s->sync;
	$s->is_equal('it goes on once the target is mended');
	$s->finish;
}

{
	my $s = $pair->scenario('many');
	$s->source_sql(
		q{SELECT format('CREATE TABLE t%s (id int PRIMARY KEY, v text)', g) FROM generate_series(100, 420) g \gexec});
	$s->target_sql('CREATE TYPE t420 AS ENUM ()');
	$s->walferry_exits([ 'run', '--until', 'now' ], 1, qr/could not create table public\.t420/,
		'a table fails after others have been created');
	$s->sync('--config', $s->config('exclude: [public.t420]'));
	$s->is_equal('excluding it lets the copy go on', except => ['public.t420']);
	is($s->target_sql(q{SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'}),
		320, 'with every index');
	$s->finish;
}

{
	my $s = $pair->scenario('too many');
	$s->source_sql(<<~'SQL');
		SELECT format('CREATE TABLE t%s (); ALTER TABLE t%1$s REPLICA IDENTITY FULL', g)
		FROM generate_series(1, 3000) g \gexec
		SQL
	my $result = $s->walferry('run', '--until', 'now', '--ddl', 'stop');
	ok( $result->{exit} != 0 && $result->{stderr} =~ /max_locks_per_transaction on the source/,
		'more tables than the source can lock are refused, with the remedy');
	is(slots($s), q{}, 'which leaves no slot');
	$s->finish;
}

done_testing();
