# Batched apply leaves the same rows and the same log as applying each change
# on its own, under a seeded random workload, on targets that have diverged.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Twins;

my $pair = Walferry::Test->new;
my @tables = qw(keyed spelled keyless parted toasted toasted_full handed counted);

my $SCHEMA = <<'SQL';
CREATE FUNCTION big(seed int) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT repeat(md5(seed::text), 70) $$;
CREATE TABLE keyed (id int, part text, v int, PRIMARY KEY (id, part));
CREATE TABLE spelled (id numeric PRIMARY KEY, v int);
CREATE TABLE keyless (id int, v int, note json);
CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE parted_high PARTITION OF parted DEFAULT;
CREATE TABLE toasted (id int PRIMARY KEY, v int, a text, b text);
CREATE TABLE toasted_full (id int PRIMARY KEY, v int, a text, b text);
CREATE TABLE handed (id int PRIMARY KEY, v int UNIQUE);
CREATE TABLE counted (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, v int);
ALTER TABLE toasted ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
ALTER TABLE toasted_full ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
ALTER TABLE toasted_full REPLICA IDENTITY FULL;
ALTER TABLE keyless REPLICA IDENTITY FULL;
SQL

my $KEYS = 200;

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

# Few keys get most of the changes, so that there is much to fold.
sub key { return int($KEYS * rand()**2); }

sub insert
{
	my ($table, $id) = @_;
	my $v = int rand($table eq 'handed' ? 2 * $KEYS : $table eq 'keyless' ? 3 : 100);
	my %values = (
		keyed => "($id, 'p', $v)",
		spelled => '(' . $id . pick(q{}, '.0', '.00') . ", $v)",
		keyless => "($id, nullif($v, 0), '[$v]')",
		toasted => "($id, $v, big($v), big(-$v))",
		toasted_full => "($id, $v, big($v), big(-$v))",
		counted => "($id, DEFAULT, $v)");
	my $values = $values{$table} // "($id, $v)";
	return "INSERT INTO $table VALUES $values ON CONFLICT DO NOTHING;";
}

sub where
{
	my ($table, $id) = @_;
	return "WHERE id = $id" if $table ne 'keyless' || rand() < 0.3;
	return "WHERE ctid = (SELECT min(ctid) FROM keyless WHERE id = $id)";
}

sub update
{
	my ($table, $id) = @_;
	my ($v, $other) = (int rand 100, key());
	my $where = where($table, $id);

	return "UPDATE $table SET id = $other $where AND NOT EXISTS (SELECT FROM $table WHERE id = $other);"
	  if rand() < 0.05;
	return "UPDATE handed SET v = $other $where AND NOT EXISTS (SELECT FROM handed WHERE v = $other);"
	  if $table eq 'handed';
	my %also = (
		keyless => ['v = 1'],
		spelled => ['id = id * 1.0'],
		counted => ['n = DEFAULT'],
		toasted => [ "a = big($v)", "b = big($v)", 'a = NULL' ],
		toasted_full => [ "a = big($v)", "b = big($v)" ]);
	my $set = pick($table eq 'keyless' ? 'v = (v + 1) % 3' : "v = $v", @{ $also{$table} // [] });
	return "UPDATE $table SET $set $where;";
}

sub change
{
	my ($table, $id, $dice) = (pick(@tables), key(), rand);
	return insert($table, $id) if $dice < 0.3;
	return update($table, $id) if $dice < 0.8;
	return "TRUNCATE $table;" if $dice > 0.9995;
	return "DELETE FROM $table " . where($table, $id) . q{;};
}

sub workload
{
	my ($transactions) = @_;
	return join "\n", map {
		join "\n", 'BEGIN;', (map { change() } 0 .. rand 8), rand() < 0.05 ? 'ROLLBACK;' : 'COMMIT;'
	} 1 .. $transactions;
}

# Without on-error the run must not stop.  So the target loses no row whose
# TOASTed values only the source has, and gains none that a key update or a
# unique value could collide with.
sub damage
{
	my ($discards) = @_;
	my @sql;
	for my $table (@tables)
	{
		for (1 .. 6)
		{
			push @sql, "DELETE FROM $table WHERE id = " . key() . q{;} if $table ne 'toasted';
			push @sql, "UPDATE $table SET v = -id - 1 WHERE id = " . key() . q{;};
			push @sql, insert($table, key()) if $table ne 'counted' && ($discards || $table eq 'keyless');
		}
	}
	return join "\n", @sql;
}

my %conflicts;
for my $seed (1 .. $ENV{WALFERRY_TEST_SEEDS} // 3)
{
	srand $seed;
	my $on_error = (qw(stop stop discard-row discard-transaction))[ $seed % 4 ];
	my $discards = $on_error ne 'stop';
	my $s = $pair->scenario("seed $seed");
	my $twins = Walferry::Test::Twins->new($s);

	# A discarded insert leaves a row missing.
	my @config = ('--config', $s->config(<<"YAML"));
on-error: $on_error
tables: {public.toasted: {conflicts: {update-missing: discard}}}
YAML
	$s->source_sql(join "\n", $SCHEMA, map { insert(pick(@tables), int rand $KEYS) } 1 .. 1000);
	$twins->sync(@config);

	# It shows whether a row was updated or replaced.
	$twins->target_sql(<<'SQL');
ALTER TABLE keyed ADD extra text DEFAULT 'old';
ALTER TABLE keyed ALTER extra SET DEFAULT 'new';
SQL
	for my $round (0 .. 2)
	{
		$twins->target_sql(damage($discards)) if $round > 0;
		$s->source_sql(workload(250));
		$twins->sync(@config);
		$twins->is_same(
			join("\n", map { "SELECT '$_', left(t::text, 40), md5(t::text) FROM $_ t ORDER BY 2, 3;" } @tables),
			"seed $seed, round $round: the same rows");
		my $log = $twins->is_same($twins->log_query, "seed $seed, round $round: the same log");
		$conflicts{$_}++ for $log =~ /^([a-z-]+)\|/mg;
		next if $round > 0;
		is($log, q{}, 'no conflict without damage');
		$s->is_equal('equal without damage', except => ['public.keyed']);
	}
	$twins->finish;
}

ok($conflicts{$_}, "the workloads met $_") for qw(insert-exists update-missing delete-missing refused);

done_testing();
