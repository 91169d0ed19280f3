# The plugin's options are parsed inside the server, so no text may crash it or reach an internal error.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

srand($ENV{SEED} // 1);
my $node = new_cluster('source');

my $TABLES = [ 'public.t', '*.*', '"a b".t?, t', 'public.t.v', 'a\\ b.*,public.t' ];
my %OPTIONS = (
	json => {
		(map { $_ => $TABLES } qw(include-tables exclude-tables exclude-columns)),
		(map { $_ => [qw(true off 1)] } qw(numbers-as-strings messages partition-root positions nested-json streaming send-buffer)),
		'origin' => [qw(any none)],
		'operations' => ['insert, "update",delete'],
		'table-starts' => ['16384 100 16390 99999999999'],
		'row-filter' => [
			q{public.t WHERE id > 1 AND v LIKE 'a%'}, q{t WHERE round(id / 2.0) IN (1, 2) OR (j->>'k')::int IS NULL},
			q{*.* where CASE WHEN v COLLATE "C" < 'b' THEN true ELSE (ARRAY[id])[1] = 3 END}
		]
	},
	wal2json => {
		(map { $_ => $TABLES } qw(add-tables filter-tables add-msg-prefixes filter-msg-prefixes)),
		(map { $_ => [qw(true off 1)] } qw(include-pk include-default include-types include-lsn pretty-print write-in-chunks)),
		'format-version' => [ 1, 2 ],
		'actions' => ['insert,truncate'],
		'filter-origins' => ['1, 2']
	});
my @PIECES = ((split //, q{"'\\.,*?()[] ;$-:9}), "\t", 'é', ' WHERE ', 'SELECT ', '::', '/*', '9' x 30, 'x' x 70, '(' x 3000);

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

sub mutated
{
	my ($text) = @_;
	substr $text, rand length $text, rand 3, pick(@PIECES, q{}) while rand() < 0.4;
	utf8::decode($text) or return mutated(q{});
	utf8::encode($text);
	return $text;
}

sub random_call
{
	my $format = pick(qw(json json wal2json));
	my @names = map { pick(sort keys %{ $OPTIONS{$format} }) } 0 .. rand 2;
	my @words = (format => $format, map { ($_, mutated(pick(@{ $OPTIONS{$format}{$_} }))) } @names);
	return sprintf "SELECT 'read', count(*) FROM pg_logical_slot_peek_changes('s', NULL, NULL, %s);\n", join ', ', map { q{'} . s/'/''/gr . q{'} } @words;
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (id int PRIMARY KEY, v text, j jsonb);
	SELECT pg_create_logical_replication_slot('s', 'walferry');
	INSERT INTO t SELECT g, chr(96 + g), jsonb_build_object('k', g) FROM generate_series(1, 4) g;
	UPDATE t SET id = 5 WHERE id = 1; DELETE FROM t WHERE id = 2;
	SELECT pg_logical_emit_message(true, 'p', 'm'); TRUNCATE t;
	SQL

my $calls = $ENV{CALLS} // 2000;
my $script = join q{}, "\\set VERBOSITY sqlstate\n", (map { random_call() } 1 .. $calls), "SELECT 'alive';\n";
my (undef, $out, $errors) = $node->psql('postgres', $script, on_error_stop => 0);
my $read = () = $out =~ /^read/mg;
my @refusals = $errors =~ /ERROR: +(\w{5})/g;

like($out, qr/alive\z/, 'the session lives');
is($read + @refusals, $calls, 'each call has a result or an error');
cmp_ok($read, '>', $calls / 4, 'many are accepted');
cmp_ok(scalar @refusals, '>', $calls / 10, 'and many refused');
is_deeply([ grep { /^XX/ } @refusals ], [], 'none with an internal error');

done_testing();
