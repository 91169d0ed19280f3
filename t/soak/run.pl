# The soak; run it with "make soak".  It plays rounds until one of these is reached:
#
#   FAULTS=200       so many faults; the default if none of the three is given
#   ROUNDS=1         so many rounds
#   DURATION=60      so many seconds
#
#   SEED=1           the first round's seed; each round has the next
#   KEEP_GOING=1     go on after a round that fails

use strict;
use warnings;

use List::Util qw(any sum0);
use Test::More;
use Walferry::Test;
use Walferry::Test::Soak::Round;

my %limit = map { $_ => $ENV{$_} } grep { $ENV{$_} } qw(FAULTS ROUNDS DURATION);
%limit = (FAULTS => 200) if !%limit;

# The target keeps what it commits without waiting in memory for long, so that a crash loses it.
my $pair = Walferry::Test->new(conf => "jit = off\nmax_wal_size = 128MB", target_conf => 'wal_writer_delay = 2s');
my %totals = map { $_ => {} } qw(faults phases work);
my ($rounds, @failed) = (0);

sub faults { return sum0 values %{ $totals{faults} }; }

sub listed
{
	my ($counts, @keys) = @_;
	return join ', ', map { ($counts->{$_} // 0) . " $_" } @keys ? @keys : sort keys %$counts;
}

sub is_done
{
	my %reached = (FAULTS => faults(), ROUNDS => $rounds, DURATION => time - $^T);
	return any { $reached{$_} >= $limit{$_} } keys %limit;
}

for (my $seed = $ENV{SEED} || 1; !$rounds || !is_done(); $seed++)    ## no critic (ProhibitCStyleForLoops)
{
	my $round = Walferry::Test::Soak::Round->new($pair, $seed, \%totals);
	my $tests = Test::More->builder->current_test;

	note sprintf '%d s, %d faults; %s', time - $^T, faults(), $round->description;
	eval { $round->play; 1 } or fail("seed $seed: $@");
	$rounds++;
	if (any { !$_ } (Test::More->builder->summary)[ $tests .. Test::More->builder->current_test - 1 ])
	{
		push @failed, $seed;
		diag "To play this round again: make soak SEED=$seed ROUNDS=1";
		$round->keep_evidence;
		last if !$ENV{KEEP_GOING};
	}
	$round->finish;
}
done_testing();

my %work = %{ $totals{work} };
my ($cutovers, $transactions, $checks) = map { $_ // 0 } delete @work{qw(cutover transactions checks)};
note 'faults by phase: ' . listed($totals{phases});
note 'work: ' . listed(\%work);
note sprintf '%s: %d faults (%s), %d rounds, %d cutovers, %d transactions, %d checks of the invariants, %d s',
  @failed ? "FAILED with seed @failed" : 'passed', faults(), listed($totals{faults}), $rounds, $cutovers, $transactions, $checks, time - $^T;
