# Values that the client turns into their binary form must arrive as their text would.

use strict;
use warnings;

use List::Util qw(pairs);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Copy qw(add_gate hold_gate wait_at_gate);

my $pair = Walferry::Test->new(target_conf => 'log_statement = mod');

# Enough for COPY, however slow the round trip.
my $ROWS = 20_000;

sub copies_in
{
	my ($table, $format) = @_;
	return scalar(() = slurp_file($pair->target->logfile) =~ /COPY "public"\."$table" .* \(FORMAT $format\)/g);
}

subtest 'random values' => sub {
	my $s = $pair->scenario('random');
	my $sign = 'sign(random() - 0.5)';
	my $moment = q{timestamp '0001-01-01' + random() * interval '3652000 days'};
	my @columns = pairs(
		'boolean' => 'random() < 0.5',
		'smallint' => "$sign * 32767 ^ random()",
		'positive' => '2147483647 ^ random()',
		'bigint' => q{('x' || left(md5(random()::text), 16))::bit(64)::bigint >> (random() * 63)::int},
		'real' => "$sign * 10 ^ (random() * 70 - 35)",
		'float8' => "$sign * 10 ^ (random() * 600 - 300)",
		'numeric' => "round(($sign * 10 ^ (random() * 60 - 30))::numeric, (random() * 40)::int)",
		'numeric(12,2)' => "$sign * 10 ^ (random() * 12 - 3)",
		'date' => $moment,
		'timestamp' => "$moment + random() * interval '1 s'",
		'timestamp(2)' => $moment,
		'timestamptz' => "($moment) AT TIME ZONE 'UTC'",
		'uuid' => 'md5(random()::text)',
		'bytea' => q{decode(left(md5(random()::text), 2 * (random() * 16)::int), 'hex')},
		'text' => q{repeat(chr(1 + (random() * 300)::int), (random() * 3)::int)},
		'varchar(9)' => q{repeat('é ', (random() * 4)::int)},
		'char(5)' => q{repeat('\\', (random() * 5)::int)},
		'json' => q{'{"a" :  ' || random() || '}'},
		'jsonb' => q{'[' || random() || ', "\n"]'},
		'mood' => q{(ARRAY['so so', 'fine'])[1 + random()::int]});
	my $names = join ', ', map { "c$_" } 0 .. $#columns;
	my $values = join ', ', map { "CASE WHEN random() > 0.05 THEN (${\ $_->value})::${\ $_->key} END" } @columns;
	$s->source_sql(q{CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE mood AS ENUM ('so so', 'fine');}
		  . 'CREATE TABLE random (id int PRIMARY KEY, '
		  . join(', ', map { "c$_ " . $columns[$_]->key } 0 .. $#columns) . ')');
	$s->sync;

	$s->source_sql("SELECT setseed(0.17); INSERT INTO random SELECT g, $values FROM generate_series(1, $ROWS) g");
	$s->sync;
	$s->is_equal('inserted');
	ok(copies_in('random', 'binary') && !copies_in('random', 'text'), 'all by binary COPY');

	$s->source_sql("SELECT setseed(0.18); UPDATE random SET ($names) = ($values) WHERE id % 4 = 0");
	$s->sync;
	$s->is_equal('updated');
	$s->finish;
};

# Each is a column, because an array is binary only if all its values can be.
subtest 'edges, and text that the source never cast' => sub {
	my $s = $pair->scenario('edges');
	my @moments = (
		'0001-01-01 00:00:00', '9999-12-31 23:59:59.999999', '2000-02-29 12:00:00.5', '1900-03-01 00:00:00',
		'1999-12-31 23:59:59.995', '10000-01-01 00:00:00', '0001-01-01 00:00:00 BC', '2026-01-01 24:00:00',
		'2026-01-01 23:59:60', '2026-01-01 00:00:00.1234567', '2026-01-01T00:00:00', '2026-01-01', 'infinity');
	my @numbers = (qw(0 -0 -0.00 007 1. .5 +5 1e3 0.005 -0.005 9999.995 10000 0.00001 NaN), ' 5');
	my %edges = (
		boolean => [qw(t f true 0)],
		smallint => [qw(32767 -32767 -32768 -0 +1 007)],
		integer => [qw(2147483647 -2147483647 -2147483648)],
		bigint => [qw(9223372036854775807 -9223372036854775807 -9223372036854775808 999999999999999999 0000000000000000001)],
		real => [ @numbers, qw(3.4028235e+38 1e-45 1.0000000596046448 -Infinity) ],
		float8 => [ @numbers, qw(1.7976931348623157e+308 5e-324 Infinity) ],
		numeric => [ @numbers, '9' x 999, '9' x 1001, '0.' . '0' x 990 . '1' ],
		'numeric(8,2)' => \@numbers,
		date => [ qw(0001-01-01 9999-12-31 2000-02-29 2100-03-01 2026-1-1 -infinity), '0001-01-01 BC' ],
		timestamp => [ @moments, '2026-01-01 00:00:00+00' ],
		'timestamp(2)' => \@moments,
		timestamptz => [ (map { s/(:[\d.]+)( BC)?\z/"$1+00" . ($2 \/\/ q{})/er } @moments), '2026-01-01 00:00:00+02', '2026-01-01 00:00:00' ],
		uuid => [qw(00000000-0000-0000-0000-000000000000 FFFFFFFF-ffff-ffff-ffff-ffffffffffff 0123456789abcdef0123456789abcdef)],
		bytea => [ '\x', '\x00ff', '\xFF', '\x00 ff', 'ab', q{} ]);
	my @columns;
	for my $type (sort keys %edges)
	{
		push @columns, map { { type => $type, text => "'$_'" } } @{ $edges{$type} };
	}
	my $each = sub { my ($code) = @_; join ', ', map { $code->("c$_", $columns[$_]) } 0 .. $#columns };

	$s->source_sql('CREATE TABLE edges (id int PRIMARY KEY, ' . $each->(sub { "$_[0] text" }) . ')');
	$s->target_sql('CREATE TABLE edges (id int PRIMARY KEY, ' . $each->(sub { "$_[0] $_[1]{type}" }) . ')');
	$s->sync;
	$s->source_sql('INSERT INTO edges VALUES (1, ' . $each->(sub { $_[1]{text} }) . ')');
	$s->sync;
	is( $s->target_sql('TABLE edges'),
		$s->target_sql('SELECT 1, ' . $each->(sub { "$_[1]{text}::$_[1]{type}" })),
		'each is what the target makes of its text');
	$s->finish;
};

subtest 'a value without a binary form among others' => sub {
	my $s = $pair->scenario('declined');
	$s->source_sql('CREATE TABLE mixed (id int PRIMARY KEY, day date)');
	$s->sync;
	$s->source_sql(<<~"SQL");
		INSERT INTO mixed SELECT g, CASE WHEN g % 9000 = 0 THEN 'infinity' ELSE date '2026-01-01' + g END
		FROM generate_series(1, $ROWS) g
		SQL
	$s->sync;
	$s->is_equal('inserted');
	ok(copies_in('mixed', 'binary') && copies_in('mixed', 'text'), 'partly as text');
	$s->source_sql(q{UPDATE mixed SET day = day + 1});
	$s->sync;
	$s->is_equal('updated');
	$s->finish;
};

# Eight bytes of a bigint also pass for a float8, and for a numeric that is zero.
for my $type (qw(float8 numeric))
{
	my $s = $pair->scenario("retyped to $type");
	add_gate($s);
	$s->source_sql(<<~'SQL');
		CREATE TABLE slow (id int CHECK (gate(id)));
		CREATE TABLE t (id int PRIMARY KEY, copied bigint, streamed bigint);
		INSERT INTO slow SELECT generate_series(-1, 5000);
		INSERT INTO t VALUES (0, 7, 7);
		ANALYZE;
		SQL
	my $rows = 'SELECT md5(string_agg(t::text, $$ $$ ORDER BY id)) FROM t';
	my $gate = hold_gate($s);
	my $run = $s->start('run', '--jobs', 1);
	wait_at_gate($s);
	$s->target_sql("ALTER TABLE t ALTER copied TYPE $type");
	$gate->quit;
	$s->wait_for_catchup;
	is($s->target_sql($rows), $s->source_sql($rows), "a column that becomes $type during the copy");

	$s->source_sql('INSERT INTO t VALUES (-1, 7, 7)');
	$s->wait_for_catchup;
	$s->target_sql("ALTER TABLE t ALTER streamed TYPE $type");
	$s->source_sql("INSERT INTO t SELECT g, 7, 7 FROM generate_series(1, $ROWS) g");
	$s->wait_for_catchup;
	is($s->target_sql($rows), $s->source_sql($rows), "a column that becomes $type while streaming");
	$s->finish;
}

done_testing();
