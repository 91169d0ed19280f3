# Every cell of the matrix in docs/reference/combining.md. A few scenarios have many features on at once, and
# each feature shows that it was at work. They go through their steps together, so that two failovers
# serve them all: one in the middle of their copies, and one under their running clients.

use strict;
use warnings;

use File::Path qw(remove_tree);
use List::Util qw(any);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Replay qw(feed_of is_replayed);
use Walferry::Test::Trail  qw(trail_of source_now);

my @IN_ALL = qw(resume DDL failover);
my @SCENARIOS = (
	[qw(server two-way mapping parallel streaming decoder)],
	[qw(two-way mapping parallel streaming)],
	[qw(server filters masks mapping parallel)],
	[qw(trail filters masks mapping parallel decoder)],
	[qw(trail feed filters streaming)],
	[qw(feed filters streaming decoder)],
	[qw(feed masks)]);

# Other mixtures can be tried, as with CASES="trail,masks feed,decoder".
@SCENARIOS = map { [ split /,/ ] } split q{ }, $ENV{CASES} if $ENV{CASES};

# The verb, the config, and any flags.
my $WHERE = 'tables: {items: {where: id > 0}}';
my $MASK = 'tables: {items: {mask: {card: null}}}';
my %REFUSALS = (
	'feed parallel' => [ [ 'stream', q{}, qw(--apply-jobs 2) ] ],
	'feed mapping' => [ map { [ 'stream', $_ ] } 'schemas: {public: b}', map { "tables: {items: {$_}}" } 'target: b', 'rename: {card: b}' ],
	'trail two-way' => [ [ 'capture', q{}, '--two-way' ], [ 'apply', 'two-way: true' ] ],
	'feed two-way' => [ [ 'stream', q{}, '--two-way' ], [ 'stream', 'two-way: true' ] ],
	'filters two-way' => [ [ 'run', $WHERE, '--two-way' ] ],
	'masks two-way' => [ [ 'run', $MASK, '--two-way' ] ],
	'server trail' => [ [ 'capture', 'all-databases: true' ] ],
	'feed server' => [ [ 'stream', 'all-databases: true' ] ]);

my $ROWS = 2400;
my $FILTER = 'id % 4 <> 0';

# On the target, a change that makes "v" negative takes a while, as if it waited for the disk.
my $SCHEMA = <<"SQL";
CREATE FUNCTION slow(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS \$\$BEGIN
  PERFORM pg_catalog.pg_sleep(0.001) WHERE \$1 < 0 AND current_setting('cluster_name') = 'target'; RETURN true; END\$\$;
CREATE TABLE items (id int PRIMARY KEY, card text, v int CHECK (slow(v)), pad text) WITH (fillfactor = 10);
INSERT INTO items SELECT g, 'secret' || g + 1000, g, md5(g::text) FROM generate_series(1, $ROWS) g
SQL

sub pair_name { my @features = @_; return join q{ }, sort @features; }

# The verdict on each pair, and the message of each that the page explains.
sub read_page
{
	my (@columns, %verdicts, %messages);

	for my $line (grep { /\A[|]/ } split /\n/, slurp_file('docs/reference/combining.md'))
	{
		my (undef, $head, @cells) = map { s/\A\s+|\s+\z//gr } split /[|]/, $line;
		@columns = @cells if $head eq q{};
		if (my ($row) = $head =~ /\A[*][*](.+)[*][*]\z/)
		{
			$verdicts{ pair_name($row, $columns[$_]) } = $cells[$_] for 0 .. $#cells;
		}
		$messages{ pair_name(split /, /, $head) } = $cells[0] =~ s/`//gr if $head =~ /, / && @cells == 2;
	}
	return (\%verdicts, \%messages);
}

my ($verdicts, $messages) = read_page();
my $pairs_that = sub { my ($verdict) = @_; [ grep { $verdicts->{$_} eq $verdict } sort keys %$verdicts ] };
my %covered;
for my $features (map { [ @$_, @IN_ALL ] } @SCENARIOS)
{
	for my $one (@$features)
	{
		$covered{ pair_name($one, $_) } = 1 for grep { $_ ne $one } @$features;
	}
}
is(keys %$verdicts, 13 * 12 / 2, 'the page has every pair');
is_deeply([ sort keys %covered ], $pairs_that->('works'), 'those that work are those of the scenarios') if !$ENV{CASES};
is_deeply([ sort keys %REFUSALS ], $pairs_that->('refused'), 'each refusal is tried');
is_deeply($pairs_that->('n/a'), ['masks streaming'], 'and the scenarios with masks show that they are not streamed');
is_deeply([ sort keys %$messages ], [ grep { $verdicts->{$_} ne 'works' } sort keys %$verdicts ], 'the page explains all but those that work');

my $CONF = "max_replication_slots = 60\nmax_wal_senders = 60\nmax_connections = 200\nlogical_decoding_work_mem = 64kB";
my $target = new_cluster('target', side => 'target', conf => "$CONF\ncluster_name = 'target'");
my @sources = map { new_cluster("source$_", conf => $CONF, start => $_ == 1) } 1 .. 3;
my $version = $sources[0]->pg_version;

subtest 'refusals' => sub {
	my $s = Walferry::Test::Scenario->new($sources[0], $target, 'refusals');
	my %flags = (
		run => [qw(--until now)],
		capture => [ qw(--until now --trail), trail_of($s) ],
		apply => [ qw(--until end --trail), trail_of($s) ],
		stream => [ qw(--until now --to), feed_of($s) ]);

	$s->source_sql('CREATE TABLE items (id int PRIMARY KEY, card text)');
	for my $pair (sort keys %REFUSALS)
	{
		for my $attempt (@{ $REFUSALS{$pair} })
		{
			my ($verb, $yaml, @more) = @$attempt;
			$s->walferry_exits([ $verb, @{ $flags{$verb} }, @more, $yaml ? ('--config', $s->config($yaml)) : () ],
				2, qr/\Q$messages->{$pair}/, "$pair: $verb @more$yaml");
		}
	}
	$s->walferry_exits([ 'stream', '--trail', trail_of($s), @$_ ], 2, qr/$_->[0] has no effect on a feed from a trail/)
	  for [qw(--decoder pgoutput)], [qw(--ddl stop)], [ '--source', $s->source_conninfo ];
	$s->walferry_exits([qw(run --until now --spool-size 1GB)], 2, qr/--spool-size has no effect without --spool/);
	$s->walferry_exits([ qw(run --until now --decoder pgoutput --config), $s->config(q{tables: {items: {where: card = 'x'}}}) ],
		2, qr/\A(?!.*has a "where".*has a "where").*has a "where"/s, 'a filter that pgoutput cannot have is refused once');
	is($s->source_sql('SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_event_trigger)'), 0, 'none has left anything');

	my @capture = ('capture', @{ $flags{capture} }, '--config', $s->config('recover: true'));
	$s->walferry_ok([@capture]);
	$s->wait_for_source(q{SELECT pg_drop_replication_slot('} . $s->name . q{')}, q{});
	$s->walferry_exits([@capture], 1, qr/capture into an empty folder/, 'a capture does not wait for a recovery that cannot come');
	$s->finish;
};

subtest 'a server, of whose databases only one has what the config names' => sub {
	my ($bare, $s) = map { Walferry::Test::Scenario->new($sources[0], $target, "named_$_") } 1, 2;
	my $flags = sub {
		my $yaml = "schemas: {shop: store}\ninclude: [shop.items, public.*]\ntables: {shop.$_[0]: {mask: {card: null}}}";
		return (qw(--all-databases --include-databases *_named_* --config), $s->config($yaml));
	};

	$s->source_sql(q{CREATE SCHEMA shop; CREATE TABLE shop.items (id int PRIMARY KEY, card text); INSERT INTO shop.items VALUES (1, 'secret')});
	$s->walferry_exits([ qw(run --until now), $flags->('itmes') ], 2, qr/table shop.itmes does not exist/);
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'a name that none has is refused before the first copy');
	$s->sync($flags->('items'));
	is($s->target_sql('TABLE store.items'), '1|', 'the entry holds where its table is');
	$s->walferry_ok([ 'verify', $flags->('items') ]);
	$_->finish for $bare, $s;
};

# A scenario has its features, "dbs" with one Walferry::Test::Scenario for each database, and in
# "logs" all that its clients have said.
sub prepare
{
	my ($number, @features) = @_;
	my %has = map { $_ => 1 } @features;
	my $self = { label => "@features", has => \%has, logs => q{} };

	$has{decoder} = 1 if !has_plugin();
	delete $has{streaming} if $version < 14;
	delete $has{filters} if $version < 15 && $has{decoder};
	$self->{dbs} = [ map { Walferry::Test::Scenario->new($sources[0], $target, "mix${number}_$_") } 1 .. ($has{server} ? 2 : 1) ];
	$self->{s} = $self->{dbs}[0];
	$_->source_sql($SCHEMA) for @{ $self->{dbs} };
	return $self;
}

sub config
{
	my ($self, $back) = @_;
	my $has = $self->{has};
	my @entry = (
		$has->{filters} ? "where: $FILTER" : (),
		$has->{masks} ? 'mask: {card: {keep-last: 4}}' : (),
		$has->{mapping} ? $back ? 'target: items, rename: {amount: v}' : 'target: goods, rename: {v: amount}' : ());
	my @lines = (
		'decoder: ' . ($has->{decoder} ? 'pgoutput' : 'walferry'),
		'apply-jobs: ' . ($has->{parallel} ? 3 : 1),
		$has->{server} ? ('all-databases: true', 'include-databases: [' . join(', ', map { $_->dbname } @{ $self->{dbs} }) . ']') : (),
		$has->{'two-way'} ? ('two-way: true', 'conflicts: {insert-exists: error, update-missing: error, delete-missing: error}') : (),
		@entry ? 'tables: {' . ($back ? 'goods' : 'items') . ': {' . join(', ', @entry) . '}}' : ());
	return ('--config', $self->{s}->config(join "\n", @lines, 'jobs: 2', 'verbose: true'));
}

# The arguments of the client that reads the source, and of any that comes after it.
sub reader
{
	my ($self) = @_;
	my ($s, $has) = @$self{qw(s has)};
	my @verb = $has->{trail} ? ('capture', '--trail', trail_of($s)) : $has->{feed} ? ('stream', '--to', feed_of($s)) : 'run';
	push @verb, '--spool', $s->tempdir . '/spool' if $verb[0] eq 'run';
	return (@verb, '--source', $s->conninfo_of(@sources), config($self));
}

sub follower
{
	my ($self, $until) = @_;
	my ($s, $has) = @$self{qw(s has)};

	if ($has->{'two-way'})
	{
		return ('run', '--name', 'back' . $s->name, '--source', $s->target_conninfo, '--target', $s->conninfo_of(@sources),
			qw(--existing-rows keep), config($self, $has->{mapping}), $until ? qw(--until now) : ());
	}
	return if !$has->{trail};
	return ($has->{feed} ? ('stream', '--to', feed_of($s)) : ('apply', config($self)), '--trail', trail_of($s), $until ? qw(--until end) : ());
}

my @all = map { prepare($_, @{ $SCENARIOS[$_] }) } 0 .. $#SCENARIOS;
my @dbs = map { @{ $_->{dbs} } } @all;

sub ends_well
{
	my ($self, $process, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($process->wait_for_exit, 0, "$self->{label}: $what") or BAIL_OUT($process->stderr);
	$self->{logs} .= $process->stderr;
	return;
}

sub catch_up_all
{
	my ($what) = @_;
	my @readers = map { $_->{s}->start(reader($_), qw(--until now)) } @all;
	ends_well($all[$_], $readers[$_], $what) for 0 .. $#all;

	my @followed = grep { follower($_) } @all;
	my @followers = map { $_->{s}->start(follower($_, 'until')) } @followed;
	ends_well($followed[$_], $followers[$_], "$what, on the other side") for 0 .. $#followed;
	return;
}

# The crashed primary's files make a standby that has every commit, and the slots.
sub fail_over
{
	my ($old, $new) = @_;
	my $conf = slurp_file($new->data_dir . '/postgresql.conf');

	$old->stop('immediate');
	remove_tree($new->data_dir);
	rename $old->data_dir, $new->data_dir or BAIL_OUT("could not move the data directory: $!");
	$new->append_conf('postgresql.conf', $conf);
	$new->set_standby_mode;
	$new->start;
	$new->promote;
	$_->fail_over(source => $new) for @dbs;
	return;
}

# Rows change, go, and enter and leave the filter.
sub change_rows
{
	my ($round) = @_;
	$_->source_sql(<<~"SQL") for @dbs;
		UPDATE items SET v = v + 1, card = card || '$round' WHERE id % 500 = $round;
		DELETE FROM items WHERE id % 700 = $round;
		UPDATE items SET id = id + $round * 100001 WHERE id BETWEEN $round * 10 AND $round * 10 + 7
		SQL
	return;
}

sub has_confirmed
{
	my ($s, $lsn, $side) = @_;
	my $sql = ($side // 'source') . '_sql';
	return $s->$sql("SELECT bool_and(confirmed_flush_lsn >= '$lsn') FROM pg_replication_slots WHERE database = current_database() AND NOT temporary") eq 't';
}

# Gives up at once if one of the scenario's clients has ended.
sub wait_for
{
	my ($self, $what, $condition) = @_;
	return wait_until("$what in: $self->{label}", sub {
		$_->running or BAIL_OUT("$self->{label}: a client has ended\n" . $_->stderr) for @{ $self->{running} };
		$condition->();
	});
}

sub wait_for_slots
{
	my $lsn = source_now($dbs[0]);
	for my $self (@all)
	{
		wait_for($self, 'the slots', sub { !any { !has_confirmed($_, $lsn) } @{ $self->{dbs} } });
	}
	return;
}

sub target_table { return shift->{has}{mapping} ? 'goods' : 'items'; }

# A trail's or feed's slot moves on when the parts under one snapshot are on disk.
sub has_a_part
{
	my ($self) = @_;
	my $s = $self->{s};

	if (!$self->{has}{trail} && !$self->{has}{feed})
	{
		return eval { $s->target_sql('SELECT count(*) FROM ' . target_table($self)) };
	}
	$self->{begun} //= source_now($s) if $self->{running}[0]->stderr =~ /copying 1 table/;
	return $self->{begun} && has_confirmed($s, $self->{begun});
}

note 'The copies are killed half way, and go on after a failover.';
my @copying = $version >= 14 ? @all : ();
$_->{running} = [ $_->{s}->start(reader($_), qw(--max-rate 8kB --snapshot-age 1)) ] for @copying;
wait_until('a part of each copy', sub {
	for my $self (grep { @{ $_->{running} } } @copying)
	{
		$self->{running}[0]->running or BAIL_OUT($self->{running}[0]->stderr);
		shift(@{ $self->{running} })->kill9 if has_a_part($self);
	}
	return !any { @{ $_->{running} } } @copying;
});
change_rows(1);
fail_over(@sources[ 0, 1 ]);
change_rows(2);
catch_up_all('the copy ends');
ok($_->{logs} =~ /going on with (?:copying|public.items)/, "$_->{label}: it went on within its table") for @copying;

note 'A backlog of DDL and of small transactions.';
$_->source_sql(<<~'SQL') for @dbs;
	ALTER TABLE items ADD note text DEFAULT 'old'; CREATE TABLE extra (id int PRIMARY KEY); INSERT INTO extra VALUES (1);
	SET synchronous_commit = off;
	DO $$BEGIN FOR i IN 1001 .. 2200 LOOP UPDATE items SET v = -i, note = 'new' WHERE id = i; COMMIT; END LOOP; END$$
	SQL
for my $self (@all)
{
	$self->{running} = [ map { $self->{s}->start(@$_) } grep { @$_ } [ reader($self) ], [ follower($self) ] ];
}
wait_for_slots();

note 'One large transaction commits, and another is open at the second failover.';
my $large = sub {
	my ($first) = @_;
	my @sessions = map { $_->source_session } @dbs;
	$_->query_safe("BEGIN; INSERT INTO items SELECT g, 'secret' || g, 0, 'x' FROM generate_series($first, $first + 799) g") for @sessions;
	wait_for_slots();
	return @sessions;
};
for my $session ($large->(20_000))
{
	$session->query_safe('UPDATE items SET v = 1 WHERE id BETWEEN 20000 AND 20009; COMMIT');
	$session->quit;
}
my @lost = $large->(30_000);
fail_over(@sources[ 1, 2 ]);
$_->quit for @lost;
change_rows(3);
$_->source_sql('ALTER TABLE extra ADD n int DEFAULT 5; INSERT INTO extra VALUES (2, 6)') for @dbs;
wait_for_slots();
for my $self (grep { $_->{has}{'two-way'} } @all)
{
	my $table = target_table($self);
	for my $s (@{ $self->{dbs} })
	{
		$s->target_sql("ALTER TABLE extra ADD back int; INSERT INTO extra VALUES (3, 7, 8); UPDATE $table SET note = 'back' WHERE id < 900");
		wait_for($self, 'the way back', sub { $s->source_sql(q{SELECT count(*) FROM items WHERE note = 'back'}) });
	}
}
for my $self (@all)
{
	ends_well($self, $_->signal('TERM'), 'a client has outlasted the failover') for @{ $self->{running} };
}
catch_up_all('the rest arrives');

sub check_tables
{
	my ($self, $s) = @_;
	my $has = $self->{has};
	my $card = $has->{masks} ? q{lpad(right(card, 4), length(card), '*')} : 'card';
	my $items = "SELECT id, $card AS card, v, pad, note FROM items" . ($has->{filters} ? " WHERE $FILTER" : q{});
	my $digest = sub { "SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM ($_[0]) t; SELECT * FROM extra ORDER BY id" };
	my $mapped = $has->{mapping} ? 'SELECT id, card, amount, pad, note FROM goods' : 'TABLE items';

	return is_replayed($s, 'the feed gives the tables', upserts => $has->{filters}, queries => { 'public.items' => $items }) if $has->{feed};
	is($s->target_sql($digest->($mapped)), $s->source_sql($digest->($items)), 'the target has the tables');
	is($s->target_sql('TABLE walferry_state.conflicts'), q{}, 'with no conflict');
	is($s->source_sql('TABLE walferry_state.conflicts'), q{}, 'and no echo') if $has->{'two-way'};
	return;
}

is($dbs[0]->source_sql('SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)::int'), 3, 'the source has failed over twice');
for my $self (@all)
{
	my ($has, $logs) = @$self{qw(has logs)};

	subtest $self->{label} => sub {
		for my $s (@{ $self->{dbs} })
		{
			my $prefix = $has->{server} ? quotemeta($s->dbname) . '.*' : q{};

			check_tables($self, $s);
			is($s->source_sql('SELECT plugin FROM pg_replication_slots WHERE database = current_database()'),
				$has->{decoder} ? 'pgoutput' : 'walferry', 'the slot has the decoder');
			ok($logs =~ /${prefix}applied \d+ changes over [23] connections/, 'several connections wrote') if $has->{parallel};
			ok($logs =~ /${prefix}sends transaction \d+ while it is open/, 'a transaction came while it was open') if $has->{streaming};
		}
		ok($logs =~ /does not use --spool/, 'the copy says that it has no spool') if $has->{'two-way'};
		is(join(q{}, $logs =~ /(.*(?:while it is open|secret).*)/), q{}, 'no value waited in a file or came into the log') if $has->{masks};
		is(join(q{}, $logs =~ /(.*(?:afresh|starts? over|recovering).*)/), q{}, 'nothing began again');
		ok($logs =~ /applying the spool/, 'the spool has outlasted the failover') if !any { $has->{$_} } qw(trail feed two-way);
	};
}

done_testing();
