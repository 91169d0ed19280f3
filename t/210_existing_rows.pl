# --existing-rows, and targets that are partitioned in their own way.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(slots);

my $pair = Walferry::Test->new;

sub occupied
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->both_sql(<<~'SQL');
		CREATE TABLE parent (id int PRIMARY KEY, v text, g int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
		CREATE TABLE log (v text, j json);
		ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE vacant (id int PRIMARY KEY);
		SQL
	$s->source_sql(<<~'SQL');
		INSERT INTO parent VALUES (1, 'source'), (2, 'source');
		INSERT INTO child (parent) VALUES (1), (2);
		INSERT INTO log VALUES ('a', '{}'), ('a', '{}'), ('a', '{}'), ('b', NULL);
		INSERT INTO vacant VALUES (1);
		CREATE TABLE absent AS SELECT 1 AS id;
		ALTER TABLE absent ADD PRIMARY KEY (id);
		SQL
	$s->target_sql(<<~'SQL');
		INSERT INTO parent VALUES (1, 'target'), (9, 'target');
		INSERT INTO child (parent) VALUES (9);
		INSERT INTO log VALUES ('a', '{}'), ('z', NULL);
		CREATE TABLE own (parent int REFERENCES parent ON DELETE CASCADE);
		INSERT INTO own VALUES (1);
		SQL
	return $s;
}

sub rows_of
{
	my ($s, @tables) = @_;
	return $s->target_sql(join q{},
		map { "SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM $_ t;" } @tables);
}

{
	my $s = occupied('error');
	my $before = rows_of($s, qw(parent child log vacant));
	my $result = $s->walferry('run', '--until', 'now');
	isnt($result->{exit}, 0, 'rows on the target are refused');
	like($result->{stderr}, qr/child.*log.*parent.*--existing-rows/s, 'by name, with the remedy');
	is(rows_of($s, qw(parent child log vacant)), $before, 'no row has changed');
	is(slots($s) . $s->target_sql(q{SELECT to_regclass('absent')}),
		q{}, 'there is no slot and no new table');

	$s->sync('--existing-rows', 'truncate');
	$s->is_equal('truncate replaces the rows', except => ['public.own']);
	is(rows_of($s, 'own'), '(1)', 'and spares a table that refers to them');
	$s->finish;
}

{
	my $s = occupied('merge');
	$s->sync('--existing-rows', 'merge');
	is( rows_of($s, qw(parent child log vacant absent own)),
		join("\n",
			'(1,source,2) (2,source,4) (9,target,18)',
			'(1,1) (2,2)', '(a,{}) (a,{}) (a,{}) (b,) (z,)',
			'(1)', '(1)', '(1)'),
		'merge overwrites by key, and tops up a table without one');
	$s->finish;
}

{
	my $s = occupied('keep');
	like(
		$s->sync('--existing-rows', 'keep')->{stderr},
		qr/left out the rows of public\.absent/,
		'keep says which new tables stay empty');
	$s->source_sql(q{INSERT INTO parent VALUES (3, 'later'); INSERT INTO absent VALUES (2)});
	$s->sync;
	is( rows_of($s, qw(parent vacant absent)),
		"(1,target,2) (3,later,6) (9,target,18)\n\n(2)",
		'keep copies nothing, and streams');
	$s->finish;
}

{
	my $s = $pair->scenario('broken key');
	$s->both_sql('CREATE TABLE parent (id int PRIMARY KEY)');
	$s->source_sql(<<~'SQL');
		CREATE TABLE child (id int PRIMARY KEY REFERENCES parent);
		SET session_replication_role = replica;
		INSERT INTO child VALUES (1);
		SQL
	like(
		$s->sync->{stderr},
		qr/left out the validation of foreign key .*child_id_fkey/,
		'a foreign key that rows break is reported');
	is($s->target_sql(q{SELECT convalidated FROM pg_constraint WHERE contype = 'f'}),
		'f', 'and holds for new rows');
	$s->finish;
}

{
	my $s = $pair->scenario('repartitioned');
	$s->source_sql(<<~'SQL');
		CREATE TABLE m (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
		CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);
		CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (20);
		INSERT INTO m SELECT g, 'v' FROM generate_series(0, 19) g;
		SQL
	$s->target_sql(<<~'SQL');
		CREATE TABLE m (id int PRIMARY KEY, v text) PARTITION BY HASH (id);
		CREATE TABLE h0 PARTITION OF m FOR VALUES WITH (modulus 2, remainder 0);
		CREATE TABLE h1 PARTITION OF m FOR VALUES WITH (modulus 2, remainder 1);
		INSERT INTO m VALUES (99, 'old');
		SQL
	my $same = sub { is(rows_of($s, 'm'), $s->source_sql(
		q{SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM m t}), $_[0]) };

	$s->sync('--existing-rows', 'truncate', '--ddl', 'stop');
	$same->('partitions that the target lacks go to their parent');
	$s->source_sql(<<~'SQL');
		CREATE TABLE m3 PARTITION OF m FOR VALUES FROM (20) TO (30);
		INSERT INTO m VALUES (25, 'new');
		UPDATE m SET id = 26 WHERE id = 1;
		SQL
	$s->sync;
	$same->('and so does a later one');
	$s->target_sql(q{DELETE FROM m WHERE id = 2; INSERT INTO m VALUES (1, 'stray')});
	$s->walferry_ok([ 'resync', 'public.m1' ]);
	$same->('copying one again loses none of the others');
	$s->finish;
}

done_testing();
