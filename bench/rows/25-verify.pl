# Verifying two equal databases, against copying one.

use strict;
use warnings;

use Walferry::Bench qw(row race report timed_command);
use Walferry::Bench::Client;

# It fails unless verify exits 0.
sub verify_copy
{
	my $client = Walferry::Bench::Client->new('copy');
	my (undef, undef, @flags) = $client->run_command(1);

	$client->site->create_target(1);
	$client->measure_sync(1);
	return sub { timed_command('walferry', 'verify', @flags) };
}

row(verify => sub {
	my %times = race(
		walferry => verify_copy(),
		q{walferry's copy} => Walferry::Bench::Client->copy('copy'));

	report('verify', \%times, faster => 1);
});
