# A column that is generated from an excluded one would give that away, so both stay out.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(:all);

my $pair = Walferry::Test->new;
my $CONFIG = "tables: {people: {exclude-columns: [email]}}\n";
my $LATER = 'ALTER TABLE people ADD email_uc text GENERATED ALWAYS AS (upper(email)) STORED UNIQUE';

sub prepare
{
	my $s = $pair->scenario(shift);
	$s->source_sql(<<~'SQL');
		CREATE TABLE people (id int PRIMARY KEY, email text, n int,
		  email_lc text GENERATED ALWAYS AS (lower(email)) STORED,
		  twice int GENERATED ALWAYS AS (2 * n) STORED);
		CREATE INDEX ON people (email_lc);
		INSERT INTO people VALUES (1, 'Hidden1', 1);
		SQL
	return $s;
}

# Each step writes on the source, and then moves the changes.
sub follow
{
	my ($s, $move) = @_;
	my $rows = 'SELECT * FROM people ORDER BY id';

	$move->();
	is($s->target_sql($rows), '1|1|2', 'the copy leaves out both');
	$s->target_sql('INSERT INTO people VALUES (2, 0)');
	$s->source_sql(q{INSERT INTO people VALUES (2, 'Hidden2', 2); UPDATE people SET email = 'Hidden3', n = 3 WHERE id = 1});
	$move->();
	is($s->target_sql($rows), "1|3|6\n2|2|4", 'and so do the changes');
	like($s->target_sql('SELECT c FROM walferry_state.conflicts c'), qr/\A(?!.*hidden).*insert-exists/is, 'and the conflict log');

	$s->source_sql("$LATER; INSERT INTO people VALUES (4, 'Hidden4', 4)");
	$move->();
	is($s->target_sql($rows), "1|3|6\n2|2|4\n4|4|8", 'one that is added later stays out too');
	return;
}

for my $decoder (qw(walferry pgoutput))
{
	for my $way (qw(run capture apply))
	{
		my $s = prepare("$way $decoder");
		my @config = ('--config', $s->config($CONFIG));
		my @decoder = ('--decoder', $decoder);
		my %moves = (
			run => sub { $s->sync(@decoder, @config) },
			capture => sub { capture($s, @decoder, @config); apply($s, @config) },
			apply => sub { capture($s, @decoder); apply($s, @config) });

		follow($s, $moves{$way});
		$s->walferry_ok([ 'verify', @config ], "$way with $decoder: verify does not miss them");
		unlike(walferry('print-trail', '--trail', trail_of($s))->{stdout}, qr/hidden/i, 'nor are they in the trail')
		  if $way eq 'capture';
		$s->finish;
	}
}

subtest 'a column that ceases to be generated' => sub {
	my $s = prepare('ungenerated');
	$s->sync('--config', $s->config($CONFIG));
	$s->source_sql(q{ALTER TABLE people ALTER email_lc DROP EXPRESSION; UPDATE people SET n = 5});
	$s->walferry_exits([ qw(run --until now --config), $s->config($CONFIG) ], 4, qr/people.email_lc may have values that were generated/);
	$s->sync('--config', $s->config($CONFIG =~ s/email/email, email_lc/r));
	is($s->target_sql('SELECT * FROM people'), '1|5|10', 'stays out once the config names it');
	$s->finish;
};

done_testing();
