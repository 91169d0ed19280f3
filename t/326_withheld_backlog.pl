# Changes that wait in the WAL have a column under the name that it had then. What the config kept
# back reaches no trail, spool or target, though the config of today no longer names it.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Copy  qw(add_gate hold_gate wait_at_gate);
use Walferry::Test::Trail qw(:all);

my $pair = Walferry::Test->new;
my @PLAIN = qw(renamed dropped moved back derived swapped freed masked vanished);
my $EXCLUDED = '{exclude-columns: [s]}';
my $MASKED = '{mask: {s: null}}';
my %BEFORE = ((map { $_ => $EXCLUDED } @PLAIN, 'parts'), masked => $MASKED, vanished => $MASKED);
my %AFTER = (
	(map { $_ => $EXCLUDED } qw(gone back derived parts part1)),
	(map { $_ => '{exclude-columns: [z]}' } qw(renamed fresh)),
	swapped => '{exclude-columns: [b]}');

my $BACKLOG = <<'SQL';
INSERT INTO renamed VALUES (2, 'secret', 'b'); UPDATE renamed SET b = 'c'; ALTER TABLE renamed RENAME s TO z;
INSERT INTO dropped VALUES (2, 'secret', 'b'); ALTER TABLE dropped DROP s;
ALTER TABLE dropped ADD s text; INSERT INTO dropped VALUES (3, 'b', 'secret'); ALTER TABLE dropped DROP s;
INSERT INTO moved VALUES (2, 'secret', 'b'); ALTER TABLE moved RENAME TO gone;
INSERT INTO derived VALUES (2, 'secret', 'b'); ALTER TABLE derived DROP g;
ALTER TABLE derived ADD h text GENERATED ALWAYS AS (s) STORED; DELETE FROM derived WHERE id = 1; ALTER TABLE derived DROP h;
INSERT INTO freed VALUES (2, 'free', 'b');
INSERT INTO masked VALUES (2, 'secret', 'b'); ALTER TABLE masked DROP s;
INSERT INTO vanished VALUES (2, 'secret', 'b'); DROP TABLE vanished;
CREATE TABLE fresh (id int PRIMARY KEY, s text, b text); INSERT INTO fresh VALUES (1, 'secret', 'b'); ALTER TABLE fresh RENAME s TO z;
INSERT INTO parts VALUES (2, 'secret', 'b'); ALTER TABLE parts DETACH PARTITION part1; INSERT INTO part1 VALUES (3, 'secret', 'b');
SQL

# A run stops at these, since it replays each rename under the config of today.
my $NAMES_REUSED = <<'SQL';
ALTER TABLE back RENAME s TO z; INSERT INTO back VALUES (2, 'secret', 'b'); ALTER TABLE back RENAME z TO s;
INSERT INTO swapped VALUES (2, 'secret', 'b'); ALTER TABLE swapped RENAME s TO z; ALTER TABLE swapped RENAME b TO s;
ALTER TABLE swapped RENAME z TO b; INSERT INTO swapped VALUES (3, 'secret', 'b')
SQL

sub config
{
	my ($s, %entries) = @_;
	return ('--config', $s->config(join q{}, "tables:\n", map { "  $_: $entries{$_}\n" } sort keys %entries));
}

# Under this identity a publication has no column list, so pgoutput sends every column.
sub prepare
{
	my $s = $pair->scenario(shift);
	$s->source_sql(join q{}, map { <<~"SQL" } @PLAIN);
		CREATE TABLE $_ (id int PRIMARY KEY, s text, b text); ALTER TABLE $_ REPLICA IDENTITY FULL; INSERT INTO $_ VALUES (1, 'secret', 'b');
		SQL
	$s->source_sql(<<~'SQL');
		UPDATE freed SET s = 'free'; ALTER TABLE derived ADD g text GENERATED ALWAYS AS (s || 'x') STORED;
		CREATE TABLE parts (id int PRIMARY KEY, s text, b text) PARTITION BY RANGE (id);
		CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1, 'secret', 'b')
		SQL
	return $s;
}

# Of the values that the tests write, those that are anywhere in a trail.
sub values_in
{
	my ($folder) = @_;
	my $text = walferry('print-trail', '--trail', $folder)->{stdout};
	return join q{ }, grep { $text =~ /"${_}x?"/ } qw(free later secret);
}

sub has_the_rest
{
	my ($s, @more) = @_;
	my $rows = join ' UNION ALL ', @more,
	  map { "SELECT '$_', id, b FROM $_" } qw(renamed dropped gone back derived masked fresh part1);
	my $dump = Walferry::Test::Process->run([ "$ENV{WALFERRY_TEST_TARGET_PREFIX}/bin/pg_dump", $s->target_conninfo ]);

	is($s->target_sql("$rows ORDER BY 1, 2"), $s->source_sql("$rows ORDER BY 1, 2"), 'the target has the other columns');
	like($dump->{stdout}, qr/\A(?!.*secret).*COPY public.swapped/s, 'and none of those values');
	return;
}

for my $decoder (decoders())
{
	for my $ddl (qw(replicate stop))
	{
		subtest "a trail, with $decoder, --ddl $ddl" => sub {
			my $s = prepare("trail_${decoder}_$ddl");
			my @capture = ('capture', '--trail', trail_of($s), qw(--until now));

			capture($s, '--decoder', $decoder, '--ddl', $ddl, config($s, %BEFORE));
			$s->source_sql($BACKLOG . $NAMES_REUSED);
			$s->walferry_exits([ @capture, config($s, %AFTER, part1 => '{}') ],
				4, qr/public.parts.s is now called public.part1.s.*Put "s" under "exclude-columns" of public.part1/s);
			capture($s, config($s, %AFTER));
			is(values_in(trail_of($s)), 'free', 'only the column that the config has let go is in the trail');
			if ($ddl eq 'replicate')
			{
				$s->target_sql('CREATE TABLE freed (id int PRIMARY KEY, s text, b text)');
				apply($s, config($s, derived => $EXCLUDED));
				has_the_rest($s, q{SELECT 'swapped', id, s FROM swapped});
			}

			my $capture = $s->start('capture', '--trail', trail_of($s), config($s, %AFTER));
			$capture->wait_for_log(qr/capturing from/);
			$s->source_sql(q{ALTER TABLE back RENAME s TO y; INSERT INTO back VALUES (7, 'secret', 'later')});
			wait_for_capture($s);
			$capture->stop;
			is(values_in(trail_of($s)), 'free later', 'a rename while capture runs lets nothing through');
			capture($s, config($s, %AFTER, back => '{exclude-columns: [y]}'));
			capture($s, config($s, %AFTER, back => '{}'), 'back');
			is(values_in(trail_of($s)), 'free later secret', 'the column can still be had on purpose');
			$s->finish;
		};
	}

	subtest "a partition that is created and detached between two starts, with $decoder" => sub {
		my $s = prepare("partition_$decoder");
		my @capture = ('capture', '--trail', trail_of($s), qw(--until now));

		capture($s, '--decoder', $decoder, config($s, %BEFORE));
		$s->source_sql(<<~'SQL');
			CREATE TABLE part2 PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (20, 'secret', 'b');
			ALTER TABLE parts DETACH PARTITION part2; INSERT INTO part2 VALUES (21, 'secret', 'later')
			SQL
		$s->walferry(@capture, config($s, %BEFORE));
		$s->walferry_exits([ @capture, config($s, %BEFORE) ], 4, qr/public.parts.s is now called public.part2.s/);
		capture($s, config($s, %BEFORE, part2 => $EXCLUDED));
		is(values_in(trail_of($s)), 'later', 'its rows come without the column');
		$s->finish;
	};

	subtest "a target, with $decoder" => sub {
		my $s = prepare("target_$decoder");

		$s->sync('--decoder', $decoder, config($s, %BEFORE));
		$s->source_sql($BACKLOG);
		$s->sync(config($s, %AFTER, swapped => $EXCLUDED, freed => $EXCLUDED));
		has_the_rest($s);
		$s->finish;
	};

	subtest "a spool, with $decoder" => sub {
		my $s = prepare("spool_$decoder");
		my @flags = (qw(--jobs 1 --spool), $s->tempdir . '/spool');

		add_gate($s);
		$s->source_sql('CREATE TABLE zz (id int PRIMARY KEY CHECK (gate(id)), b text); INSERT INTO zz VALUES (-1)');
		my $gate = hold_gate($s);
		my $run = $s->start('run', '--decoder', $decoder, @flags, config($s, %BEFORE));
		wait_at_gate($s);
		$run->kill9;
		$s->target_sql(q{SELECT pg_terminate_backend(pid) FROM pg_locks WHERE objid = 7 AND NOT granted});
		$s->source_sql($BACKLOG . q{INSERT INTO zz VALUES (1, 'later')});
		$run = $s->start('run', @flags, config($s, %AFTER, swapped => $EXCLUDED, freed => $EXCLUDED));
		wait_for_capture($s);
		is(values_in(glob $s->tempdir . '/spool/*'), 'later', 'the spool has the changes without those values');
		$s->finish;
	};
}

done_testing();
