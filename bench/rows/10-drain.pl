# Draining a backlog, against the built-in subscription and pglogical.

use strict;
use warnings;

use List::Util      qw(pairs);
use Walferry::Bench qw(row race peer report);
use Walferry::Bench::Client;
use Walferry::Bench::Pglogical;
use Walferry::Bench::Subscription;

for my $entry (pairs oltp => 2.5, insert => 1.3, update => 1.15, queue => 2.5, keyless => 10)
{
	my ($workload, $goal) = @$entry;

	row($workload => sub {
		my %times = race(
			walferry => Walferry::Bench::Client->drain($workload),
			peer('built-in' => sub { Walferry::Bench::Subscription->drain($workload) }),

			# pglogical cannot update a table that has no key.
			$workload eq 'keyless'
			? ()
			: peer(pglogical => sub { Walferry::Bench::Pglogical->drain($workload) }));
		report($workload, \%times, faster => $goal, chart => 1);
	});
}
