# The hash of an enum differs between clusters, so such partitions hold other rows on the target.
# Their DDL must leave each table that an application reads as it is on the source.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $FILL = 'INSERT INTO gauge SELECT k, %d FROM unnest(enum_range(NULL::tide)) k';

sub partition
{
	my ($name, $modulus, $remainder) = @_;
	return "CREATE TABLE $name PARTITION OF gauge FOR VALUES WITH (MODULUS $modulus, REMAINDER $remainder);";
}

for my $decoder (decoders())
{
	my $s = $pair->scenario("hashed $decoder");
	my $round = 0;
	my $step = sub {
		my ($name, $sql, @tables) = @_;
		my $rows = join(q{;}, map { "SELECT * FROM $_ ORDER BY 1, 2" } 'gauge', @tables);

		$round++;
		$s->source_sql("$sql;" . sprintf($FILL, $round) . q{; DELETE FROM gauge WHERE id = 1 AND kind = 'ebb'});
		$s->sync('--decoder', $decoder);
		is($s->target_sql($rows), $s->source_sql($rows), "$decoder: $name");
	};

	$s->source_sql('CREATE TABLE other (id int PRIMARY KEY)');
	$s->sync('--decoder', $decoder);
	$step->('a new table', <<~'SQL' . partition('g0', 2, 0) . partition('g1', 2, 1));
		CREATE TYPE tide AS ENUM ('ebb', 'flood', 'slack', 'spring', 'neap', 'king', 'rip', 'bore', 'high', 'low', 'a', 'b');
		CREATE TABLE gauge (kind tide, id int, PRIMARY KEY (kind, id)) PARTITION BY HASH (kind);
		SQL
	isnt($s->target_sql('SELECT kind FROM g0 ORDER BY 1'), $s->source_sql('SELECT kind FROM g0 ORDER BY 1'), 'whose partitions differ');
	$step->('a change to a partition', 'ALTER TABLE g0 SET (fillfactor = 70); ALTER TABLE g1 RENAME TO old');
	$step->('a rewrite', 'ALTER TABLE gauge ALTER id TYPE bigint USING id + 100');
	$step->(
		'a partition is split',
		'BEGIN; ALTER TABLE gauge DETACH PARTITION old;' . partition('g1', 4, 1) . partition('g3', 4, 3) . 'COMMIT',
		'old');
	$step->(
		'and the old one comes back',
		'BEGIN; DROP TABLE g1, g3; ALTER TABLE gauge ATTACH PARTITION old FOR VALUES WITH (MODULUS 2, REMAINDER 1); COMMIT');
	$step->('TRUNCATE', 'TRUNCATE gauge');

	$s->source_sql('DROP TABLE gauge');
	$s->sync('--decoder', $decoder);
	$s->is_equal('the whole table is dropped');
	$s->finish;
}

done_testing();
