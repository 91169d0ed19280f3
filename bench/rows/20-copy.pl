# The initial copy, from an empty target to finished indexes.

use strict;
use warnings;

use Walferry::Bench qw(row race peer report timed_command);
use Walferry::Bench::Client;
use Walferry::Bench::Pglogical;
use Walferry::Bench::Site;
use Walferry::Bench::Subscription;

sub pgcopydb
{
	my @flags = @_;
	my $site = Walferry::Bench::Site->new('copy');

	return sub {
		my ($round) = @_;
		my @command = (
			'pgcopydb', 'clone', '--dir', $site->source->basedir . "/pgcopydb$round",
			'--source', $site->source_conninfo,
			'--target', $site->target_conninfo($round), @flags);
		$site->create_target($round);
		return $site->measure($round, sub { timed_command(@command) });
	};
}

row(copy => sub {
	my %times = race(
		walferry => Walferry::Bench::Client->copy('copy'),
		peer('built-in' => sub { Walferry::Bench::Subscription->copy('copy') }),
		peer(pglogical => sub { Walferry::Bench::Pglogical->copy('copy') }),

		# A split table cannot be loaded frozen, so which is better depends on the machine.
		peer(pgcopydb => sub { pgcopydb() }),
		peer('pgcopydb, split' => sub { pgcopydb('--split-tables-larger-than', '64MB') }));

	report('copy', { %times{ grep { !/pgcopydb/ } keys %times } }, faster => 2, chart => 1);
	report('copy, against pgcopydb', { %times{ grep { /walferry|pgcopydb/ } keys %times } },
		faster => 1.3, chart => 1);
});
