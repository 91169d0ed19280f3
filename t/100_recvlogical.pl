# The plugin behind a walsender, as pg_recvlogical reads it.

use strict;
use warnings;

use JSON::PP;
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

my $node = new_cluster('source');
my $json = JSON::PP->new->utf8;

sub recvlogical
{
	my ($db, @args) = @_;
	return [ 'pg_recvlogical', '--no-loop', '-d', $node->connstr($db), '-S', $db, @args ];
}

sub new_database
{
	my ($db, $encoding) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $db TEMPLATE template0 ENCODING '$encoding'");
	$node->safe_psql($db, 'CREATE EXTENSION walferry; CREATE TABLE item (id int PRIMARY KEY, body text)');
	my $result = Walferry::Test::Process->run(recvlogical($db, '--create-slot', '-P', 'walferry'));
	is($result->{exit}, 0, "$db: the slot is created") or diag $result->{stderr};
	return;
}

sub drain
{
	my ($db, @options) = @_;
	my $end = $node->safe_psql($db, 'SELECT pg_current_wal_flush_lsn()');
	my $result = Walferry::Test::Process->run(
		recvlogical($db, '--start', '-f', q{-}, '-E', $end, map { ('-o', $_) } @options));
	$node->poll_query_until($db, 'SELECT NOT bool_or(active) FROM pg_replication_slots') or die 'slot in use';
	$result->{lines} = [ map { $json->decode($_) } split /\n/, $result->{stdout} ];
	return $result;
}

sub field
{
	my ($name, $result) = @_;
	return [ map { $_->{$name} // () } @{ $result->{lines} } ];
}

new_database('utf8', 'UTF8');
$node->safe_psql(
	'utf8', <<'SQL');
ALTER DATABASE utf8 SET IntervalStyle = 'iso_8601';
CREATE TABLE span (length interval);
INSERT INTO item VALUES (1, E'two\nlines \U0001F600');
INSERT INTO span VALUES ('1 day');
INSERT INTO span VALUES ('2 days');
SQL
my $result = drain('utf8');
is_deeply(
	field('op', $result),
	[ (qw(begin relation insert commit)) x 2, qw(begin insert commit) ],
	'each line is one message');
is_deeply(
	field('new', $result),
	[ { id => 1, body => "two\nlines \x{1F600}" }, { length => '1 day' }, { length => '2 days' } ],
	'values arrive, under the pinned settings in every transaction');

$node->safe_psql('utf8', 'DELETE FROM item');
is_deeply(field('key', drain('utf8', 'numbers-as-strings')), [ ['id'], { id => '1' } ],
	'the next reader goes on from there, and an option needs no value');
like(drain('utf8', 'colour=red')->{stderr}, qr/unknown option "colour"/, 'an unknown option is refused');

# Each database gets the same word, spelled in its own bytes.
for my $case (
	[ 'LATIN1', '\x636166e9', "caf\x{E9}" ],
	[ 'EUC_JP', '\xc6fc22cbdc', "\x{65E5}\"\x{672C}" ],
	[ 'EUC_JIS_2004', '\xaea2', "\x{2000B}" ],
	[ 'SQL_ASCII', '\x636166c3a9', "caf\x{E9}" ])
{
	my ($encoding, $bytes, $word) = @$case;
	my $db = lc $encoding;
	new_database($db, $encoding);
	$node->safe_psql(
		$db, <<"SQL");
SELECT format('ALTER TABLE item RENAME body TO %I', convert_from('$bytes', '$encoding')) \\gexec
INSERT INTO item VALUES (1, convert_from('$bytes', '$encoding'));
SQL
	is( $node->safe_psql(
			$db, <<"SQL"), 't', "$encoding: the SQL functions give the name and value back");
SELECT new_row ->> word = word FROM walferry.peek_changes('$db'), convert_from('$bytes', '$encoding') word
SQL
	is_deeply(field('new', drain($db)), [ { id => 1, $word => $word } ], "$encoding: the stream is UTF-8");
	$node->safe_psql($db, "CREATE TABLE doc AS SELECT json_build_array(convert_from('$bytes', '$encoding')) AS j");
	is_deeply(field('new', drain($db, 'nested-json')), [ { j => [$word] } ], "$encoding: and so is nested JSON");
}

# Bytes that have no Unicode meaning: a message shows them in hex, and a row stops the stream.
new_database('win1252', 'WIN1252');
for my $case ([ 'sql_ascii', 'SQL_ASCII', qr/invalid byte sequence/ ], [ 'win1252', 'WIN1252', qr/no equivalent/ ])
{
	my ($db, $encoding, $error) = @$case;
	my $text = "convert_from('\\x6181', '$encoding')";

	$node->safe_psql($db, "SELECT pg_logical_emit_message(true, $text, $text); CREATE TABLE bad (body text)");
	my ($message) = grep { $_->{op} eq 'message' } @{ drain($db, 'messages')->{lines} };
	is_deeply([ @$message{qw(prefix prefix_hex content content_hex)} ], [ undef, '6181', undef, '6181' ],
		"$encoding: a message that is not text");

	$node->safe_psql($db, "INSERT INTO bad VALUES ($text)");
	my $stderr = drain($db)->{stderr};
	like($stderr, $error, "$encoding: a value that is not text is an error");
	like($stderr, qr/column "body" of table "public\.bad"/, "$encoding: which names the column");
	my ($lsn) = $stderr =~ m{commits at LSN (\w+/\w+)};
	$node->safe_psql($db, "INSERT INTO bad VALUES ('fine'); SELECT walferry.advance_slot('$db', '$lsn')");
	is_deeply(field('new', drain($db)), [ { body => 'fine' } ], "$encoding: and the LSN that passes over it");
}

{
	local $ENV{PGOPTIONS} = '-c client_min_messages=debug1';
	new_database('buffered', 'UTF8');
	my %uses = (
		'no option' => [0],
		'the compact format' => [ 0, 'format=compact' ],
		'the option' => [ 1, 'send-buffer' ],
		"the client's request" => [ 1, 'exclude-tables=walferry.large_values_in_pieces,walferry.send_buffer' ]);
	for my $case (sort keys %uses)
	{
		my ($used, @options) = @{ $uses{$case} };
		$node->safe_psql('buffered', 'INSERT INTO item SELECT coalesce(max(id), 0) + 1 FROM item');
		is(drain('buffered', @options)->{stderr} =~ /uses the send buffer/ ? 1 : 0,
			$used, "with $case, the WAL sender's methods are " . ($used ? 'replaced' : 'left alone'));
	}
}

# The planner calls the first function. It cannot inline the second, so that is called for each row.
new_database('filtered', 'UTF8');
$node->safe_psql('filtered', join ';', map { "INSERT INTO item VALUES ($_)" } 1 .. 5);
my $overlap = '(make_time(id * 1 * 1 * 1 * 1 * 1 * 1 * 1 * 1 * 1 * 1, 0, 0), make_interval(hours => 1))'
  . ' OVERLAPS (make_time(0, 0, 0), make_time(4, 30, 0))';
is_deeply([ map { $_->{id} } @{ field('new', drain('filtered', "row-filter=item WHERE id > round(1.5) AND $overlap")) } ],
	[ 3, 4 ], 'a row filter calls built-in functions that are written in SQL');

done_testing();
