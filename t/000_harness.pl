# The other tests rest on the comparison, so show that it sees each kind of
# difference.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

my $s = Walferry::Test->new->scenario('harness');
my $reset = <<'SQL';
DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
CREATE TABLE parent (n numeric, t text, f float8);
CREATE TABLE child () INHERITS (parent);
CREATE SEQUENCE counter;
INSERT INTO parent VALUES (1.5, '', 0.1), (1.5, '', 0.1), (2, 'x', 0.1);
SQL

$s->both_sql($reset);
$s->both_sql('ALTER DATABASE ' . $s->dbname . ' SET extra_float_digits = -3');
$s->is_equal('equal databases are equal', sequences => 1);

for my $case (
	[ 'digits', 'UPDATE parent SET n = 2.0 WHERE n = 2', qr/target: .*2\.0/ ],
	[ 'NULL for an empty string', q{UPDATE parent SET t = nullif(t, '')}, qr/2 more on the source/ ],
	[ 'the last bit of a float', 'UPDATE parent SET f = 0.10000000000000002', qr/0\.10000000000000002/ ],
	[ 'one duplicate fewer', q{DELETE FROM parent WHERE ctid = '(0,1)'}, qr/1 more on the source/ ],
	[
		'a row in the child instead of the parent',
		'WITH d AS (DELETE FROM parent WHERE n = 2 RETURNING *) INSERT INTO child TABLE d',
		qr/public\.child: 1 distinct/
	],
	[ 'a column name', 'ALTER TABLE parent RENAME t TO u', qr/columns f, n, u/ ],
	[ 'a missing table', 'DROP TABLE child', qr/child is missing on the target/ ],
	[ 'an extra table', 'CREATE TABLE extra ()', qr/extra is missing on the source/ ],
	[ 'a sequence', q{SELECT nextval('counter')}, qr/public\.counter/ ])
{
	my ($name, $change, $pattern) = @$case;
	$s->target_sql("$reset $change");
	like(join("\n", $s->differences(sequences => 1)), $pattern, "sees $name");
}

is_deeply(
	Walferry::Test::Process->run([ 'sh', '-c', 'cat; echo err >&2; exit 3' ], stdin => 'out'),
	{ exit => 3, stdout => 'out', stderr => "err\n" },
	'a process gives its exit code and output');
is(Walferry::Test::Process->start([ 'sleep', '600' ])->kill9,
	137, 'a killed process does not look successful');

$s->finish;
done_testing();
