# Three sources with the same keys feed one database.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(:all);

my $pair = Walferry::Test->new;
my @regions = qw(eu us asia);
my %shard = map { $_ => $pair->scenario($_) } @regions;
my $hub = $shard{eu};
my %decoder = (eu => (decoders())[0], us => 'pgoutput', asia => (decoders())[0]);
my %args = map {
	$_ => [ '--target', $hub->target_conninfo, '--config', $shard{$_}->config("decoder: $decoder{$_}\nadd-columns: {region: $_}") ]
} @regions;

sub sync
{
	my ($region) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $shard{$region}->sync(@{ $args{$region} });
}

# The columns are those that each source has, unless they are given.
sub is_gathered
{
	my ($name, %columns) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($got, $expected) = (q{}, q{});
	for my $region (@regions)
	{
		my $tables = $shard{$region}->source_sql(<<~'SQL');
			SELECT table_name, string_agg(column_name, ', ') FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1
			SQL
		for (split /\n/, $tables)
		{
			my ($table, $list) = split /[|]/;
			my $mapped = $list =~ s/(\w+)/$columns{$1} \/\/ $1/ger;
			$got .= "$region $table\n" . $hub->target_sql("SELECT ROW($mapped)::text FROM $table WHERE region = '$region' ORDER BY 1");
			$expected .= "$region $table\n" . $shard{$region}->source_sql("SELECT ROW($list)::text FROM $table ORDER BY 1");
		}
	}
	return is($got, $expected, $name);
}

sub on_each
{
	my ($sql, $name, %columns) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $region (@regions)
	{
		$shard{$region}->source_sql($sql =~ s/REGION/$region/gr);
		sync($region);
		is_gathered("$name, in $region", %columns);
	}
	return;
}

$shard{$_}->source_sql(<<~"SQL") for @regions;
	CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, name text);
	CREATE UNIQUE INDEX ON users (lower(email)) WHERE id > 0;
	CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users MATCH FULL, n int) PARTITION BY RANGE (id);
	CREATE TABLE orders0 PARTITION OF orders FOR VALUES FROM (0) TO (100);
	CREATE TABLE events (what text);
	ALTER TABLE events REPLICA IDENTITY FULL;
	INSERT INTO users SELECT g, g || '\@a.b', '$_' FROM generate_series(1, 5) g;
	INSERT INTO orders VALUES (1, 1, length('$_')), (2, NULL, 0);
	INSERT INTO events VALUES ('same'), ('same');
	SQL
my @runs = map { $shard{$_}->start('run', '--until', 'now', @{ $args{$_} }) } @regions;
is($_->wait_for_exit, 0, 'they start together') or diag $_->stderr for @runs;
is_gathered('the copies');
is( $hub->target_sql(q{SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN ('users'::regclass, 'orders'::regclass) AND contype <> 'n' ORDER BY 1}),
	"FOREIGN KEY (user_id, region) REFERENCES users(id, region)\nPRIMARY KEY (id, region)\nPRIMARY KEY (id, region)\nUNIQUE (email, region)",
	'the keys have the column');

on_each(<<~'SQL', 'changes');
	UPDATE users SET name = 'REGION too' WHERE id < 3;
	UPDATE users SET id = 10 WHERE id = 4;
	DELETE FROM users WHERE id = 5;
	DELETE FROM events WHERE ctid = '(0,1)';
	TRUNCATE orders;
	INSERT INTO orders VALUES (3, 2, length('REGION'));
	SQL
on_each(<<~'SQL', 'a migration');
	ALTER TABLE users ADD home text NOT NULL DEFAULT 'REGION';
	CREATE TABLE tags (id int PRIMARY KEY, user_id int REFERENCES users, tag text);
	CREATE UNIQUE INDEX tags_tag ON tags (tag);
	CREATE TABLE orders1 PARTITION OF orders FOR VALUES FROM (100) TO (200);
	INSERT INTO tags VALUES (1, 1, 'same');
	INSERT INTO orders VALUES (100, 1, 1);
	SQL
on_each('ALTER TABLE tags ALTER id TYPE bigint USING id + 1; ALTER TABLE orders ALTER n TYPE numeric USING n / 2.0', 'a rewrite');

$shard{eu}->source_sql('ALTER TABLE users RENAME name TO label');
sync('eu');
$shard{us}->source_sql(q{UPDATE users SET name = 'before its own rename'});
sync('us');
{
	my $late = $pair->scenario('late');
	$late->source_sql('CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, name text)');
	$late->walferry_exits(
		[ 'run', '--until', 'now', '--target', $hub->target_conninfo, '--config', $late->config('add-columns: {region: late}') ],
		1, qr/cannot join while.*has not had the rename in public[.]users/s, 'no source joins amid a rename');
}
is_gathered('changes follow a rename by another source', name => 'label');
$shard{us}->walferry_ok([ $_, 'users', @{ $args{us} } ]) for qw(resync verify);
$shard{$_}->source_sql('ALTER TABLE users RENAME name TO label') for qw(us asia);
on_each('ALTER TABLE users DROP home; DROP TABLE tags; UPDATE users SET label = id', 'dropping');
is($hub->target_sql(q{SELECT to_regclass('tags'), count(*) FROM pg_attribute WHERE attname = 'home'}), '|0', 'the last source drops them');

{
	my $turn = $hub->target_session;
	$turn->query_safe('SELECT pg_advisory_lock(2002873362, 0)');
	$shard{$_}->source_sql(q{BEGIN; UPDATE users SET label = 'at once'; ALTER TABLE users RENAME label TO title; ALTER TABLE users RENAME title TO label; COMMIT}) for @regions;
	my @runs = map { $shard{$_}->start('run', qw(--until now), @{ $args{$_} }) } @regions;
	$hub->wait_for_target(q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted}, scalar @regions);
	$turn->quit;
	is($_->wait_for_exit, 0, 'the sources migrate at once') for @runs;
	unlike(join(q{}, map { $_->stderr } @runs), qr/deadlock/, 'and each waits for its turn with no lock');
	is_gathered('migrations at once');
}

# One source has all of it while another still writes in the old way.
$shard{$_}->source_sql(<<~"SQL") for @regions;
	CREATE TABLE m (id serial PRIMARY KEY, a text, b text, n int, price numeric(10, 1), x text);
	INSERT INTO m (a, b, n, price, x) VALUES ('a $_', 'b $_', 1, 1.5, 'x $_');
	CREATE TABLE old (id int PRIMARY KEY);
	CREATE TYPE mood AS ENUM ('p', 'q');
	CREATE TABLE moods (id int PRIMARY KEY, mood mood, n int);
	SQL
sync($_) for @regions;
for my $region (@regions)
{
	$shard{$region}->source_sql(<<~"SQL");
		INSERT INTO m (a, b, n, price, x) VALUES ('early', 'bird', 2, 2.5, 'x');
		INSERT INTO old VALUES (1);
		INSERT INTO moods VALUES (1, 'p', 1);
		ALTER TYPE mood RENAME VALUE 'p' TO 'was p';
		ALTER TYPE mood ADD VALUE 'p';
		ALTER TABLE moods ALTER n SET NOT NULL;
		ALTER TABLE moods ALTER n DROP NOT NULL;
		INSERT INTO moods VALUES (2, 'p', NULL);
		ALTER TABLE m ADD c int NOT NULL DEFAULT 5;
		ALTER TABLE m ALTER c DROP DEFAULT;
		ALTER TABLE m RENAME a TO swap;
		ALTER TABLE m RENAME b TO a;
		UPDATE m SET swap = swap || ' swapped';
		ALTER TABLE m RENAME swap TO b;
		BEGIN;
		ALTER TABLE m ADD n2 bigint;
		UPDATE m SET n2 = n * 10;
		ALTER TABLE m DROP n;
		ALTER TABLE m RENAME n2 TO n;
		COMMIT;
		ALTER TABLE m RENAME x TO x_old;
		ALTER TABLE m ADD x text DEFAULT 'fresh';
		ALTER TABLE m ALTER price TYPE numeric(10, 2);
		ALTER TABLE m ALTER price TYPE numeric(12, 4);
		UPDATE m SET price = 1.2345, x = '$region' WHERE id = 1;
		CREATE UNIQUE INDEX CONCURRENTLY m_n ON m (n);
		ALTER TABLE m ADD CONSTRAINT m_unique UNIQUE USING INDEX m_n;
		ALTER TABLE old RENAME TO older;
		CREATE TABLE old (id int CONSTRAINT new_pkey PRIMARY KEY, since date);
		INSERT INTO old VALUES (2, '2001-01-01');
		CREATE TABLE k (id int PRIMARY KEY);
		INSERT INTO k VALUES (1);
		ALTER TABLE k RENAME TO k2;
		ALTER TABLE orders DETACH PARTITION orders1;
		SQL
	sync($region);
	is($hub->target_sql('SELECT count(*) FROM orders WHERE id = 100'), $region eq 'asia' ? 0 : 3, "the last detaches, not $region");
}
is_gathered('migrations that build on each other');
$shard{us}->walferry_ok([ 'verify', '--schema', @{ $args{us} } ]);
$shard{us}->walferry_exits([ 'schema-diff', '--drop', @{ $args{us} } ], 2, qr/cannot be combined/, 'nothing is dropped for one source');

$hub->target_sql(q{DELETE FROM users WHERE id = 3; UPDATE users SET label = 'x' WHERE id = 2; INSERT INTO users VALUES (7, 'x', 'x', 'us')});
$shard{us}->walferry_ok([ 'verify', '--repair', @{ $args{us} } ]);
$shard{asia}->walferry_ok([ 'resync', 'users', @{ $args{asia} } ]);
$shard{eu}->walferry_exits([ 'verify', @{ $args{eu} } ], 3, qr/differ/, 'each has mended its own rows only');
$shard{eu}->walferry_ok([ 'resync', '--merge', 'users', @{ $args{eu} } ]);
is_gathered('all are mended');
is($shard{eu}->walferry('schema-diff', @{ $args{eu} })->{stdout}, q{}, 'schema-diff expects the column');
is($hub->target_sql('TABLE walferry_state.conflicts'), q{}, 'there was no conflict');

$shard{eu}->walferry_exits([ 'run', '--until', 'now', '--config', $hub->config('add-columns: {region: us}') ],
	2, qr/"add-columns" of .* cannot be changed/, 'a source keeps its marks');
$shard{asia}->walferry_ok([ 'drop', @{ $args{asia} } ]);
$shard{eu}->source_sql('TRUNCATE events');
sync('eu');
is_gathered('the rows of a replication that has ended stay');

my $far = $pair->scenario('far');
$far->source_sql(q{CREATE TABLE events (what text); INSERT INTO events VALUES ('copied')});
capture($far);
$far->source_sql(q{INSERT INTO events VALUES ('streamed')});
capture($far);
apply($far, '--target', $hub->target_conninfo, '--config', $far->config('add-columns: {region: far}'));
is($hub->target_sql(q{SELECT what FROM events WHERE region = 'far' ORDER BY 1}), "copied\nstreamed", 'a trail gets its marks in apply');

# The first creates the tables and ends its copy while the second has its orders, but not their users.
my ($first, $slow) = map { $pair->scenario($_) } qw(first slow);
$_->source_sql(<<~'SQL') for $first, $slow;
	CREATE TABLE users (id int PRIMARY KEY, name text);
	CREATE TABLE orders (id int, user_id int REFERENCES users) PARTITION BY LIST (id);
	CREATE TABLE orders0 PARTITION OF orders (PRIMARY KEY (id)) DEFAULT;
	INSERT INTO users SELECT g, repeat('x', 100) FROM generate_series(1, 4000) g;
	INSERT INTO orders VALUES (1, 4000);
	SQL
my $gather = sub {
	my ($shard, $rate) = @_;
	return $shard->start(qw(run --until now --max-rate), $rate, '--target', $first->target_conninfo,
		'--config', $shard->config('add-columns: {region: ' . $shard->name . '}'));
};
@runs = $gather->($first, '200kB');
$runs[0]->wait_for_log(qr/copying/);
push @runs, $gather->($slow, '100kB');
is($_->wait_for_exit, 0, 'copies overlap') or diag $_->stderr for @runs;
is($first->target_sql(q{SELECT count(*) FROM pg_constraint WHERE conrelid = 'orders'::regclass AND contype = 'f'}),
	1, "and a foreign key waits for the other's");

done_testing();
