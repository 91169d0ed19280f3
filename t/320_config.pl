# The config against the source's catalog: each fault has its file and line, before any write.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $s = $pair->scenario('config');

$s->source_sql(<<~'SQL');
	CREATE DOMAIN cents AS numeric(12, 2);
	CREATE TABLE accounts (id int PRIMARY KEY, amount cents, seen date, note text, doc json);
	ALTER TABLE accounts REPLICA IDENTITY FULL;
	CREATE TABLE plain (id int PRIMARY KEY, n int);
	CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF parted DEFAULT;
	ALTER TABLE parted REPLICA IDENTITY FULL;
	ALTER TABLE low REPLICA IDENTITY FULL;
	CREATE TABLE people (id int, email text, name text, handle text GENERATED ALWAYS AS (lower(email)) STORED,
	  initial text GENERATED ALWAYS AS (left(name, 1)) STORED, PRIMARY KEY (id, handle));
	CREATE SCHEMA other;
	CREATE TABLE other.plain (id int PRIMARY KEY);
	CREATE VIEW seen AS SELECT 1 AS one;
	SQL

sub entry { my ($table, $text) = @_; return "tables:\n  $table:\n    $text\n"; }
sub rule { my ($text) = @_; return entry('accounts', "conflicts: {update-exists: $text}"); }

for my $case (
	[ entry('acounts', 'compare: all'), 2, qr/public\.acounts does not exist.*\n.*public\.accounts\?/ ],
	[ "\ninclude: [public.plain, public.palin]", 2, qr/public\.palin does not exist/ ],
	[ 'schemas: {nowhere: public}', 1, qr/schema "nowhere" does not exist/ ],
	[ 'schemas: {other: public}', 1, qr/other\.plain and public\.plain both go to public\.plain/ ],
	[ entry('plain', 'target: accounts'), 2, qr/both go to public\.accounts/ ],
	[ entry('accounts', 'exclude-columns: [Note]'), 3, qr/"Note" .* does not exist.*\n.*"note"\?/ ],
	[ entry('accounts', 'rename: {nope: x}'), 3, qr/"nope" .* does not exist/ ],
	[ entry('accounts', 'compare: {delete: {except: [nope]}}'), 3, qr/"nope" .* does not exist/ ],
	[ entry('accounts', 'key: [nope]'), 3, qr/"nope" .* does not exist/ ],
	[ entry('accounts', 'exclude-columns: [id]'), 3, qr/"id" .* is part of its key/ ],
	[ entry('people', 'exclude-columns: [email]'), 3, qr/"handle" .* key, and generated from an excluded/ ],
	[ entry('people', '{exclude-columns: name, rename: {initial: i}}'), 3, qr/"initial" .* generated from an excluded/ ],
	[ entry('accounts', 'rename: {note: seen}'), 3, qr/"seen" .* another is renamed to/ ],
	[ entry('accounts', '{compare: [note], exclude-columns: note}'), 3, qr/"note" .* is excluded/ ],
	[ rule('{use: delta, columns: [note]}'), 3, qr/"note" .* is not a number/ ],
	[ rule('{use: delta, columns: [id]}'), 3, qr/"id" .* is a key/ ],
	[ rule('[{use: error, columns: [doc, note]}, delta]'), 3, qr/"seen" .* is not a number/ ],
	[ rule('{use: max, by: doc}'), 3, qr/"doc" .* no ordering/ ],
	[ 'conflicts: {insert-exists: {use: max, by: id0}}', 1, qr/"id0" .* does not exist/ ],
	[ entry('plain', 'compare: all'), 3, qr/"compare" needs REPLICA IDENTITY FULL/ ],
	[ entry('plain', 'key: [n]'), 3, qr/"key" needs REPLICA IDENTITY FULL/ ],
	[
		entry('plain', 'conflicts: {update-exists: {use: delta, columns: n}}'),
		3, qr/"update-exists" needs REPLICA IDENTITY FULL/
	],
	[ entry('parted', 'compare: changed'), 3, qr/FULL.*\n.*public\.high does not have it\.\n.*hint/ ])
{
	my ($yaml, $line, $pattern) = @$case;
	my $config = $s->config($yaml);
	$s->walferry_exits([ 'run', '--until', 'now', '--config', $config ],
		2, qr/error: \Q$config\E:$line: .*$pattern/, "refused: $pattern");
}
is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'no slot was made');
is($s->target_sql("SELECT count(*) FROM pg_class WHERE oid >= 16384"), 0, 'nothing was written');

my $result = $s->walferry_exits(
	[ 'check', '--config', $s->config(entry('plain', '{compare: all, key: [x]}') . '  gone:') ], 2);
like($result->{stdout}, qr/^3 problems, 0 warnings$/m, 'check lists all faults at once');

my $sound = <<~'YAML';
	include: [public.accounts, public.seen, plain]
	conflicts: {update-missing: discard}
	tables:
	  accounts:
	    rename: {note: seen, seen: note}
	    exclude-columns: [doc]
	    compare: {except: [doc]}
	    conflicts:
	      update-exists:
	        - {use: max, by: seen, columns: [seen, note]}
	        - delta
	YAML
my $config = $s->config($sound);
is($s->walferry_ok([ 'check', '--config', $config ])->{stdout},
	"0 problems, 0 warnings\n", 'a sound config passes');
like(
	$s->walferry_ok([ 'check', '--config', $s->config('include: [pubic.*]') ])->{stdout},
	qr/:1: pattern pubic\.\* matches no table/,
	'a pattern that matches nothing is a warning');

like(
	$s->walferry_ok([ 'check', '--two-way', '--config', $config ])->{stdout},
	qr/^warning: .* cannot converge if both sides update the same row\n  public\.plain\n  fix/m,
	'--two-way names the tables whose updates are not settled');
unlike(
	$s->walferry_ok([ 'check', '--two-way', '--config', $s->config($sound =~ s/max/max-eq/r) ])
	  ->{stdout},
	qr/update the same row\n  public\.accounts$/m,
	'and max-eq settles them as max does');
like($s->walferry_ok([ 'check', '--two-way' ])->{stdout},
	qr/"update-missing: overwrite" cannot converge/, 'nor is the default for a missing row');

my @plain = ('--config', $s->config("include: [plain]\n" . entry('other.plain', 'on-error: stop')));
$s->sync(@plain);
$s->walferry_exits(
	[ 'run', '--until', 'now', '--config', $s->config(entry('plain', 'exclude-columns: m')) ],
	2, qr/:3: column "m".*If it has been renamed/s, 'a later run checks the config too');
$s->source_sql('DROP TABLE other.plain');
$s->walferry_exits([ 'run', '--until', 'now', @plain ],
	0, qr/warning: .*other\.plain no longer exists.*without an entry is copied whole/s, 'but goes on when a table has been dropped');
$s->finish;

done_testing();
