# A feed's messages, and how it follows DDL: with either decoder, with and without the recorder.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;
use Walferry::Test::Replay qw(:all);
use Walferry::Test::Trail  qw(trail_of capture);

my $pair = Walferry::Test->new;

# The ops of the messages about rows that have come since the last call.
sub news
{
	my ($s, $replay) = @_;
	my @messages = $replay->messages;
	my @new = @messages[ $s->{seen} // 0 .. $#messages ];
	$s->{seen} = @messages;
	return @new;
}

sub reloads
{
	my @messages = @_;
	return join q{ }, sort map { $_->{table} } grep { $_->{op} eq 'reload' } @messages;
}

for my $decoder (decoders())
{
	subtest "messages and values, with $decoder" => sub {
		my $s = $pair->scenario("values_$decoder");
		$s->source_sql(<<~'SQL');
			CREATE DOMAIN price AS numeric(8, 2); CREATE DOMAIN yes AS boolean; CREATE TYPE mood AS ENUM ('ok');
			CREATE TABLE "o""dd" (b text, "a b" int, p price, y yes, f float8, n numeric, j json, raw bytea, at timestamptz,
			  list int[], m mood, twice int GENERATED ALWAYS AS ("a b" * 2) STORED, PRIMARY KEY ("a b", b));
			CREATE TABLE nothing (); ALTER TABLE nothing REPLICA IDENTITY FULL;
			CREATE PROCEDURE fill(k int) LANGUAGE sql AS $$
			  INSERT INTO "o""dd" VALUES (E'\\N\t"é😀\n\x01', k, 1.5, true, 1e300, 'NaN', '{"a": 1}', '\x00', '2020-01-01 00:00+02', '{1,NULL}', 'ok');
			  INSERT INTO "o""dd" (b, "a b") VALUES ('', k);
			  INSERT INTO nothing DEFAULT VALUES $$;
			CALL fill(1);
			SQL
		stream($s, '--decoder', $decoder);
		$s->source_sql('TRUNCATE "o""dd"; CALL fill(1)');
		stream($s);

		my @lines = split /\n/, feed_text($s);
		my $payload = sub {
			my ($op) = @_;
			return [ sort map { /\A[{]"op":"$op",(.*),"xid"/ } @lines ];
		};
		is(scalar @{ $payload->('row') }, 3, 'each existing row comes');
		is_deeply($payload->('insert'), $payload->('row'), 'as the same text from the copy and from the WAL');
		like($payload->('row')->[2], qr/"key":[{]"a b":1,"b":.*"p":1[.]50,"y":true,"f":1e[+]300,"n":"NaN"/, 'in the plugin\'s format');
		is( join(q{ }, map { decode_json($_)->{op} } @lines),
			'schema relation schema relation row row row copied begin truncate commit begin insert insert insert commit',
			'in order');
		my ($begin, @changes) = map { decode_json($_) } @lines[ -5 .. -2 ];
		is_deeply([ map { [ @$_{qw(xid lsn time seq)} ] } @changes ],
			[ map { [ @$begin{qw(xid lsn time)}, $_ ] } 1 .. 3 ], 'with positions');
		$s->finish;
	};

	for my $ddl (qw(replicate stop))
	{
		subtest "DDL with $decoder, --ddl $ddl" => sub {
			my $s = $pair->scenario("ddl_${decoder}_$ddl");
			my $step = sub {
				my ($name, $sql, $reloads) = @_;
				$s->source_sql($sql);
				stream($s, '--decoder', $decoder, '--ddl', $ddl);
				my @new = news($s, is_replayed($s, $name));
				is(reloads(@new), $reloads, "$name: it reloads only what it must") if defined $reloads;
				return @new;
			};

			$step->('the copy', <<~'SQL', q{});
				CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TYPE pair AS (a int, b text);
				CREATE TABLE t (id int PRIMARY KEY, v varchar(5), gone int, m mood, big text);
				ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
				INSERT INTO t SELECT g, 'v', g, 'ok', repeat('x', 3000) FROM generate_series(1, 5) g;
				CREATE TABLE u (id int PRIMARY KEY, p pair[]); INSERT INTO u VALUES (1, ARRAY[(1, 'x')::pair]);
				CREATE TABLE whole (a int, b text); ALTER TABLE whole REPLICA IDENTITY FULL;
				INSERT INTO whole VALUES (1, 'x'), (1, 'x');
				CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
				CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1);
				SQL
			$step->('rows', <<~'SQL', q{});
				UPDATE t SET id = id + 10 WHERE id < 3; DELETE FROM t WHERE id = 3; UPDATE t SET v = 'w';
				UPDATE whole SET a = 2 WHERE ctid = '(0,1)'; TRUNCATE parts; INSERT INTO parts VALUES (2); VACUUM FULL u
				SQL
			$step->('new columns', <<~'SQL', q{});
				ALTER TABLE t ADD plain int, ADD filled boolean NOT NULL DEFAULT true, ADD list text[] DEFAULT '{a,"b c"}';
				UPDATE t SET plain = 1 WHERE id = 4; ALTER TABLE u ADD at timestamptz DEFAULT now(); ALTER TYPE mood ADD VALUE 'good' BEFORE 'sad'
				SQL
			$step->('new names', <<~'SQL', q{});
				ALTER TABLE t RENAME v TO word; ALTER TABLE t ALTER word TYPE text; UPDATE t SET word = 'long' WHERE id = 4;
				CREATE SCHEMA s; ALTER TABLE u SET SCHEMA s; ALTER TABLE s.u DROP at; ALTER TYPE mood RENAME TO feeling
				SQL
			$step->('a dropped column', 'ALTER TABLE t DROP gone; UPDATE t SET plain = 2; ALTER SCHEMA s RENAME TO z');
			$step->('a rewrite', 'ALTER TABLE t ALTER plain TYPE int USING plain + id', 't');
			$step->('a rewrite of the key', 'ALTER TABLE t ALTER id TYPE bigint USING -id; UPDATE t SET plain = 0 WHERE id = -4', 't');
			$step->('a conversion', 'ALTER TABLE t ALTER plain TYPE numeric(5, 1); ALTER TABLE whole ADD r float8 DEFAULT random()', 't whole');
			$step->('types', q{ALTER TYPE feeling RENAME VALUE 'ok' TO 'fine'; ALTER TYPE pair ADD ATTRIBUTE c int}, 't u');
			$step->('another key', 'ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (plain, id); UPDATE t SET word = id', 't');
			$step->('a column under an old name', 'ALTER TABLE t DROP list; ALTER TABLE t ADD list text[]; UPDATE t SET list = ARRAY[word] WHERE id = -4');
			my @new = $step->('new tables', <<~'SQL');
				CREATE TABLE fresh (id serial PRIMARY KEY, m feeling); INSERT INTO fresh (m) VALUES ('sad');
				CREATE TABLE made AS SELECT 1 AS id; CREATE TABLE empty (id int);
				CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (10) TO (20); INSERT INTO parts VALUES (11); DROP TABLE part1
				SQL
			is_deeply([ map { [ $_->{op}, $_->{key} ] } grep { ($_->{table} // q{}) eq 'fresh' } @new ],
				[ [ schema => ['id'] ], [ relation => ['id'] ], [ insert => { id => '#1' } ] ], 'a new table needs no copy')
			  if $decoder eq 'walferry' && $ddl eq 'replicate';
			$step->('a table without a key', 'UPDATE made SET id = 2; INSERT INTO made VALUES (3)');
			$step->('swapped names', <<~'SQL');
				BEGIN; ALTER TABLE t RENAME TO x; ALTER TABLE fresh RENAME TO t; ALTER TABLE x RENAME TO fresh; COMMIT;
				INSERT INTO t DEFAULT VALUES; DROP TABLE whole; CREATE TABLE whole (id int PRIMARY KEY); INSERT INTO whole VALUES (7)
				SQL
			$s->finish;
		};
	}

	subtest "DDL that is undone or lies deep, with $decoder" => sub {
		my $s = $pair->scenario("undone_$decoder");
		my $multirange = $s->source->pg_version >= 14;
		$s->source_sql(<<~'SQL' . ($multirange ? q{CREATE TABLE spans (id int PRIMARY KEY, v size_multirange); INSERT INTO spans VALUES (1, '{[s,l]}')} : q{}));
			CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int); CREATE TYPE size AS ENUM ('s', 'l'); CREATE TYPE size_range AS RANGE (subtype = size);
			CREATE TABLE moods (id int PRIMARY KEY, v mood); CREATE TABLE pairs (id int PRIMARY KEY, v pair); CREATE TABLE t (id int PRIMARY KEY, v text);
			CREATE TABLE toastless (id int PRIMARY KEY);
			SQL
		stream($s, '--decoder', $decoder, '--ddl', 'stop');

		# The server refuses this for a table in a publication.
		$s->source_sql("TRUNCATE $_; ALTER TABLE $_ SET UNLOGGED; INSERT INTO $_ VALUES (1); ALTER TABLE $_ SET LOGGED")
		  for $decoder eq 'walferry' ? qw(t toastless) : ();
		$s->source_sql(<<~'SQL');
			ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; INSERT INTO moods VALUES (1, 'fine'); ALTER TYPE mood RENAME VALUE 'fine' TO 'ok';
			ALTER TYPE pair ADD ATTRIBUTE b int; INSERT INTO pairs VALUES (1, (1, 2)); ALTER TYPE pair DROP ATTRIBUTE b;
			ALTER TYPE size RENAME VALUE 's' TO 'small'
			SQL
		stream($s);
		is_replayed($s, 'the tables are reloaded');
		$s->finish;
	};

	subtest "filters and masks, with $decoder" => sub {
		my $s = $pair->scenario("subset_$decoder");
		my $config = sub {
			my ($where, $excluded) = @_;
			$where = 'true' if $decoder eq 'pgoutput' && $s->source->pg_version < 15;
			my $path = $s->config(<<~"YAML");
				decoder: $decoder
				exclude: [other]
				tables:
				  public.t: {where: '$where', mask: {card: {value: masked}}, exclude-columns: [$excluded]}
				YAML
			return ([ '--config', $path ],
				upserts => 1,
				queries => { 'public.other' => undef, 'public.t' => "SELECT id, 'masked' AS card, v FROM t WHERE $where" });
		};
		$s->source_sql(<<~'SQL');
			CREATE TABLE other (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, card text, note text, v int);
			INSERT INTO t SELECT g, 'secret', 'secret', g FROM generate_series(1, 9) g
			SQL
		my ($flags, %expected) = $config->('id < 5', 'note');
		stream($s, @$flags);
		$s->source_sql('UPDATE t SET id = 0 WHERE id = 9; UPDATE t SET id = 20 WHERE id = 1; INSERT INTO other VALUES (1)');
		stream($s, @$flags);
		is_replayed($s, 'rows enter and leave', %expected);

		($flags, %expected) = $config->('id > 2', 'note');
		stream($s, @$flags);
		is_replayed($s, 'another filter reloads the table', %expected);

		my $run = $s->start('stream', '--to', feed_of($s), @$flags);
		$run->wait_for_log(qr/streaming from/);
		$s->source_sql('ALTER TABLE t RENAME note TO remark; UPDATE t SET v = 0');
		is($run->wait_for_exit, 4, 'the rename of an excluded column stops it');
		like($run->stderr, qr/public.t.note is now called public.t.remark/, 'by name');
		($flags, %expected) = $config->('id > 2', 'remark');
		stream($s, @$flags);
		is_replayed($s, 'until the config has the new name', %expected);
		unlike(feed_text($s), qr/secret/, 'and nothing has slipped through');
		$s->finish;
	};

	for my $ddl (qw(replicate stop))
	{
		subtest "excluded columns in a backlog, with $decoder, --ddl $ddl" => sub {
			my $s = $pair->scenario("withheld_${decoder}_$ddl");
			my $flags = sub {
				my (%excluded) = @_;
				my $tables = join q{}, map { "  public.$_: {exclude-columns: [$excluded{$_}]}\n" } sort keys %excluded;
				return ('--config', $s->config("decoder: $decoder\nddl: $ddl\ntables:\n$tables"));
			};
			my @plain = qw(renamed dropped moved back derived swapped freed);
			my %excluded = map { $_ => 's' } @plain, 'parts';

			# Under this identity a publication has no column list, so pgoutput sends every column.
			$s->source_sql(join q{}, map { <<~"SQL" } @plain);
				CREATE TABLE $_ (id int PRIMARY KEY, s text, b text); ALTER TABLE $_ REPLICA IDENTITY FULL; INSERT INTO $_ VALUES (1, 'secret', 'b');
				SQL
			$s->source_sql(<<~'SQL');
				UPDATE freed SET s = 'free'; ALTER TABLE derived ADD g text GENERATED ALWAYS AS (s || 'x') STORED;
				CREATE TABLE parts (id int PRIMARY KEY, s text, b text) PARTITION BY RANGE (id);
				CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1, 'secret', 'b')
				SQL
			stream($s, $flags->(%excluded));
			$s->source_sql(<<~'SQL');
				INSERT INTO renamed VALUES (2, 'secret', 'b'); UPDATE renamed SET b = 'c'; ALTER TABLE renamed RENAME s TO z;
				INSERT INTO dropped VALUES (2, 'secret', 'b'); ALTER TABLE dropped DROP s;
				ALTER TABLE dropped ADD s text; INSERT INTO dropped VALUES (3, 'b', 'secret'); ALTER TABLE dropped DROP s;
				INSERT INTO moved VALUES (2, 'secret', 'b'); ALTER TABLE moved RENAME TO gone;
				ALTER TABLE back RENAME s TO z; INSERT INTO back VALUES (2, 'secret', 'b'); ALTER TABLE back RENAME z TO s;
				INSERT INTO derived VALUES (2, 'secret', 'b'); ALTER TABLE derived DROP g;
				ALTER TABLE derived ADD h text GENERATED ALWAYS AS (s) STORED; DELETE FROM derived WHERE id = 1; ALTER TABLE derived DROP h;
				INSERT INTO swapped VALUES (2, 'secret', 'b'); ALTER TABLE swapped RENAME s TO z; ALTER TABLE swapped RENAME b TO s;
				ALTER TABLE swapped RENAME z TO b; INSERT INTO swapped VALUES (3, 'secret', 'b');
				ALTER TABLE freed ADD n int; INSERT INTO freed VALUES (2, 'free', 'b');
				CREATE TABLE fresh (id int PRIMARY KEY, s text, b text); INSERT INTO fresh VALUES (1, 'secret', 'b'); ALTER TABLE fresh RENAME s TO z;
				INSERT INTO parts VALUES (2, 'secret', 'b'); ALTER TABLE parts DETACH PARTITION part1; INSERT INTO part1 VALUES (3, 'secret', 'b')
				SQL
			delete @excluded{qw(dropped moved freed)};
			%excluded = (%excluded, renamed => 'z', gone => 's', swapped => 'b', fresh => 'z');
			$s->walferry_exits([ 'stream', '--to', feed_of($s), '--until', 'now', $flags->(%excluded) ],
				4, qr/public.parts.s is now called public.part1.s.*Put "s" under "exclude-columns" of public.part1/s);
			stream($s, $flags->(%excluded, part1 => 's'), $ddl eq 'stop' ? 'gone' : ());
			is_replayed($s, 'the config of today goes on',
				queries => { 'public.swapped' => 'SELECT id, s FROM swapped', map { ("public.$_" => "SELECT id, b FROM $_") } qw(renamed gone back derived fresh part1) });
			unlike(feed_text($s), qr/secret/, 'and no excluded value has come');
			stream($s, $flags->(%excluded), 'part1');
			like(feed_text($s), qr/"op":"row","schema":"public","table":"part1".*secret/, 'until its table is named');
			$s->finish;
		};

		subtest "excluded columns with no copy to fall back on, with $decoder, --ddl $ddl" => sub {
			my $s = $pair->scenario("uncopied_${decoder}_$ddl");
			my $flags = sub { ('--config', $s->config("decoder: $decoder\nddl: $ddl\ntables:\n  public.t: {exclude-columns: [$_[0]]}\n")) };
			$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, s text, b text, g text GENERATED ALWAYS AS (s) STORED); ALTER TABLE t REPLICA IDENTITY FULL');
			stream($s, '--snapshot', 'never', $flags->('s'));
			$s->source_sql(<<~'SQL');
				INSERT INTO t VALUES (1, 'secret', 'b'); ALTER TABLE t RENAME s TO y; INSERT INTO t VALUES (2, 'secret', 'b');
				ALTER TABLE t RENAME y TO z; ALTER TABLE t ALTER g DROP EXPRESSION; UPDATE t SET b = 'c' WHERE id = 1
				SQL
			$s->walferry_exits([ 'stream', '--to', feed_of($s), '--until', 'now', $flags->('z') ], 4, qr/public.t.g may have values that were generated/);
			stream($s, $flags->('z, g'));
			is_replayed($s, 'every change comes', queries => { 'public.t' => 'SELECT id, b FROM t' });
			unlike(feed_text($s), qr/secret/, 'without them');
			$s->finish;
		};
	}

	subtest "a partition that is detached before its first copy, with $decoder" => sub {
		my $s = $pair->scenario("detached_$decoder");
		my $flags = sub { ('--config', $s->config("decoder: $decoder\ntables: {" . join(', ', map { "$_: {exclude-columns: [s]}" } @_) . '}')) };
		$s->source_sql('CREATE TABLE parts (id int PRIMARY KEY, s text) PARTITION BY RANGE (id)');
		stream($s, $flags->('parts'));
		$s->source_sql(q{CREATE TABLE part PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1, 'secret'); ALTER TABLE parts DETACH PARTITION part});
		$s->walferry_exits([ 'stream', '--to', feed_of($s), '--until', 'now', $flags->('parts') ], 4, qr/public.parts.s is now called public.part.s/)
		  if $decoder eq 'pgoutput';
		stream($s, $flags->(qw(parts part)));
		is_replayed($s, 'its rows come', queries => { 'public.part' => 'SELECT id FROM part' });
		unlike(feed_text($s), qr/secret/, 'without the excluded column');
		$s->finish;
	};

	subtest "--snapshot never, with $decoder" => sub {
		my $s = $pair->scenario("never_$decoder");
		$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)');
		stream($s, '--snapshot', 'never', '--decoder', $decoder);
		$s->source_sql(<<~'SQL');
			INSERT INTO t VALUES (2, 2); ALTER TABLE t ALTER v TYPE text USING v + 1; UPDATE t SET v = 'x' WHERE id = 2;
			CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)
			SQL
		stream($s);
		my $replay = is_replayed($s, 'only later rows come', queries => { 'public.t' => 'SELECT * FROM t WHERE id = 2' });
		ok((grep { $_->{stale} } $replay->messages), 'a rewrite is told of');
		stream($s, 't');
		is_replayed($s, 'a table that is named is loaded');
		for my $sql ('CREATE TABLE unkeyed AS SELECT 1 AS x', 'UPDATE unkeyed SET x = 2')
		{
			$s->source_sql($sql);
			stream($s, '--snapshot', 'never');
			is_replayed($s, 'a later table needs no key');
		}
		$s->finish;
	};

	subtest "from a trail, with $decoder" => sub {
		my $s = $pair->scenario("trail_$decoder");
		my $follow = sub {
			my ($name, $sql) = @_;
			$s->source_sql($sql);
			capture($s, '--decoder', $decoder);
			$s->walferry_ok([ 'stream', '--trail', trail_of($s), '--to', feed_of($s), '--until', 'end' ]);
			return is_replayed($s, $name);
		};
		$follow->('the copy', <<~'SQL');
			CREATE DOMAIN price AS int; CREATE TABLE t (id int PRIMARY KEY, p price); INSERT INTO t VALUES (1, 2)
			SQL
		$follow->('changes and DDL', <<~'SQL');
			UPDATE t SET id = 2; ALTER TABLE t ADD v int DEFAULT 4; INSERT INTO t VALUES (3, 3);
			CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)
			SQL
		$follow->('a later copy', 'ALTER TABLE t ALTER id TYPE text USING id + 5; UPDATE t SET v = 1; DROP TABLE u');
		$follow->('a row type', q{CREATE TABLE inner_t (a int PRIMARY KEY); CREATE TABLE outer_t AS SELECT 1 AS id, '(1)'::inner_t AS v; ALTER TABLE outer_t ADD PRIMARY KEY (id)});
		$s->source_sql('ALTER TABLE inner_t ADD c int');
		capture($s);
		$s->walferry_ok([ 'stream', '--trail', trail_of($s), '--to', feed_of($s), '--until', 'end' ]);
		like((split /\n/, feed_text($s))[-3], qr/"table":"outer_t".*"stale":true/, 'makes its users stale when it changes');
		$s->walferry_exits([ 'stream', '--to', feed_of($s) ], 2, qr/was started with --trail/);
		$s->finish;
	};
}

done_testing();
