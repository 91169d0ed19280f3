# A seeded random mix of DDL and DML, while the client is killed again and again.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_same_schema warnings_of);

my $pair = Walferry::Test->new;

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

# Names come from small pools, so that they are used again. What does not make
# sense at that point fails on the source, and is left at that.
sub name   { my ($prefix, $count) = @_; return $prefix . int rand $count; }
sub table  { return name('t', 5); }
sub column { return name('c', 4); }
sub number { return int rand 40; }

my @ddl = (
	sub { 'CREATE TABLE ' . table() . ' (id int PRIMARY KEY, ' . column() . ' int)' },
	sub {
		my ($table, $part) = (table(), table());
		"CREATE TABLE $table (id int PRIMARY KEY, c0 int) PARTITION BY RANGE (id);"
		  . " CREATE TABLE $part PARTITION OF $table DEFAULT";
	},
	sub {
		my $table = table();
		"CREATE TABLE $table AS SELECT * FROM " . table() . "; ALTER TABLE $table ADD PRIMARY KEY (id)";
	},
	sub { 'CREATE TABLE ' . table() . ' PARTITION OF ' . table() . ' FOR VALUES FROM (100) TO (200)' },
	sub { 'ALTER TABLE ' . table() . pick(' DETACH PARTITION ' . table(), ' ATTACH PARTITION ' . table() . ' DEFAULT') },
	sub { rand() < 0.4 ? 'DROP TABLE ' . table() . ' CASCADE' : 'TRUNCATE ' . table() },
	sub { 'ALTER TABLE ' . table() . ' RENAME TO ' . table() },
	(
		sub {
			'ALTER TABLE ' . table() . ' ADD ' . column() . q{ }
			  . pick('int', 'int NOT NULL DEFAULT ' . number(), 'int DEFAULT (random() * 40)::int',
				'text DEFAULT extract(microseconds FROM now())::int', 'serial', 'int GENERATED ALWAYS AS (id * 2) STORED',
				'small');
		}) x 3,
	sub { 'ALTER TABLE ' . table() . ' DROP ' . column() . ' CASCADE' },
	sub { 'ALTER TABLE ' . table() . ' RENAME ' . column() . ' TO ' . column() },
	(
		sub {
			my $column = column();
			'ALTER TABLE ' . table() . " ALTER $column "
			  . pick('TYPE bigint', 'TYPE text', "TYPE int USING ${column}::int + 1", 'SET NOT NULL',
				'DROP NOT NULL', 'SET DEFAULT ' . number(), 'DROP DEFAULT');
		}) x 3,
	sub { 'CREATE ' . pick(q{}, 'UNIQUE') . ' INDEX ' . name('i', 4) . ' ON ' . table() . ' (' . column() . ', id)' },
	sub { pick('DROP INDEX ', 'ALTER INDEX ' . name('i', 4) . ' RENAME TO ') . name('i', 4) },
	sub {
		'ALTER TABLE ' . table() . ' ADD CONSTRAINT ' . name('k', 3) . q{ }
		  . pick('CHECK (' . column() . '::int >= 0)', 'FOREIGN KEY (id) REFERENCES ' . table() . ' ON DELETE CASCADE');
	},
	sub { 'ALTER TABLE ' . table() . ' DROP CONSTRAINT ' . name('k', 3) },
	sub { 'ALTER TABLE ' . table() . ' REPLICA IDENTITY ' . pick('FULL', 'DEFAULT') },
	sub { 'CREATE OR REPLACE VIEW ' . name('v', 2) . ' AS SELECT id, ' . column() . ' FROM ' . table() },
	sub { 'DROP VIEW ' . name('v', 2) },
	sub { 'ALTER DOMAIN small SET DEFAULT ' . number() });

my @dml = (
	(sub { 'INSERT INTO ' . table() . ' (id) SELECT generate_series(' . number() . ', 40, 3) ON CONFLICT DO NOTHING' }) x 2,
	(sub { 'UPDATE ' . table() . ' SET ' . column() . ' = ' . number() . ' WHERE id % 4 = ' . int rand 4 }) x 2,
	sub { 'DELETE FROM ' . table() . ' WHERE id % 7 = ' . int rand 7 });

sub transaction
{
	return join "\n", 'BEGIN;',
	  (map { 'SELECT attempt($$' . pick(rand() < 0.5 ? @ddl : @dml)->() . '$$);' } 0 .. rand 8),
	  rand() < 0.1 ? 'ROLLBACK;' : 'COMMIT;';
}

my $SETUP = <<'SQL';
CREATE DOMAIN small AS int DEFAULT 1;
CREATE TABLE t0 (id int PRIMARY KEY, c0 int);
CREATE FUNCTION attempt(command text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE command;
  RETURN true;
EXCEPTION WHEN OTHERS THEN
  RETURN false;
END $$;
SQL

# Each way gives the command that is killed, and the commands that catch up.
sub commands
{
	my ($s, $way) = @_;
	my @run = ('run', '--decoder', $way);
	my @trail = ('--trail', $s->tempdir . '/trail');

	return ([@run], [ @run, '--until', 'now' ]) if $way ne 'trail';
	return ([ 'capture', @trail ], [ 'capture', @trail, '--until', 'now' ], [ 'apply', @trail, '--until', 'end' ]);
}

sub mix
{
	my ($way, $seed, $rounds) = @_;
	my $s = $pair->scenario("$way $seed");
	my ($follow, @catch_up) = commands($s, $way);
	my $succeeded = 0;

	srand $seed;
	$s->source_sql($SETUP);
	$s->walferry_ok($_) for @catch_up;
	for my $round (1 .. $rounds)
	{
		for (1 .. 3)
		{
			my $client = $s->start(@$follow);
			my $script = join "\n", map { transaction() } 1 .. 15;

			note $script;
			$succeeded += () = $s->source_sql($script) =~ /^t$/mg;
			is($client->kill9, 137, 'the client lasts until it is killed') or diag $client->stderr;
		}
		$s->walferry_ok($_) for @catch_up;
		is_same_schema($s, "$way, seed $seed, round $round: the schemas agree");
		$s->is_equal("$way, seed $seed, round $round: the rows agree");
	}
	cmp_ok($succeeded, '>', 20 * $rounds, 'many of the commands made sense');
	is(warnings_of($s), q{}, 'nothing has been warned of');
	is($s->target_sql('SELECT count(*) FROM walferry_state.conflicts'), 0, 'there was no conflict');
	return $s->finish;
}

for my $seed (1 .. $ENV{WALFERRY_TEST_SEEDS} // 1)
{
	mix('walferry', $seed, 4) if has_plugin();
	mix('pgoutput', 1000 + $seed, has_plugin() ? 2 : 4);
	mix('trail', 2000 + $seed, 2);
}

done_testing();
