# The two halves of a trail: capture against the plugin alone, apply against run.

use strict;
use warnings;

use Walferry::Bench qw(row race report rounds timed_command);
use Walferry::Bench::Client;
use Walferry::Bench::Recvlogical;
use Walferry::Bench::Site;

sub on_trail
{
	my ($site, $round, @args) = @_;
	return timed_command('walferry', @args, '--name', "round$round",
		'--trail', $site->source->basedir . "/trail$round");
}

sub capture
{
	my ($site, $round) = @_;
	return on_trail($site, $round, 'capture', '--source', $site->source_conninfo, '--until', 'now');
}

sub apply
{
	my ($site, $round) = @_;
	return on_trail($site, $round, 'apply', '--target', $site->target_conninfo($round), '--until', 'end');
}

row(trail => sub {
	my $site = Walferry::Bench::Site->new('oltp');

	for my $round (rounds())
	{
		$site->create_target($round);
		capture($site, $round);
		apply($site, $round);
	}
	my $reader = Walferry::Bench::Recvlogical->new($site, 'walferry');
	my $end_lsn = $site->write_backlog;

	my %captures = race(
		walferry => sub { $site->settle; capture($site, shift) },
		pg_recvlogical => $reader->drain('walferry', $end_lsn));

	# The comparison after each apply vouches for its capture too.
	my %applies = race(
		walferry => sub {
			my ($round) = @_;
			$site->measure($round, sub { apply($site, $round) });
		},
		run => Walferry::Bench::Client->drain('oltp'));

	report('capture, oltp', \%captures, faster => 1);
	report('apply, oltp', \%applies, faster => 1);
});
