package Walferry::Bench::Client;

# walferry as a contestant, with its default settings.
#
#   new($workload, %options)   those of Walferry::Bench::Site, and config => YAML
#   drain($workload, %options) a contestant; also damage => SQL for the target,
#                              conflicts => how many that must cause,
#                              delay => a round trip to the target, in ms
#   copy($workload, %options)  a contestant

use strict;
use warnings;

use Carp                    qw(croak);
use List::Util              qw(max);
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Walferry::Bench         qw(rounds timed_command);
use Walferry::Bench::Site;
use Walferry::Test::Process qw(wait_until);

sub new
{
	my ($class, $workload, %options) = @_;
	my $self = bless {
		site => Walferry::Bench::Site->new($workload, %options),
		flags => [],
		peak_kb => 0
	}, $class;

	if (defined $options{config})
	{
		my $path = $self->site->source->basedir . '/config.yaml';
		append_to_file($path, $options{config});
		$self->{flags} = [ '--config', $path ];
	}
	return $self;
}

sub site { return shift->{site}; }

# The largest resident set of any timed run so far, or of a pg_dump that it started.
sub peak_megabytes { return shift->{peak_kb} / 1024; }

sub run_command
{
	my ($self, $round, $port) = @_;
	return (
		'walferry', 'run', '--name', "round$round",
		'--source', $self->site->source_conninfo,
		'--target', $self->site->target_conninfo($round, $port),
		@{ $self->{flags} });
}

# The seconds that "run --until now" takes.
sub sync
{
	my ($self, $round, $port) = @_;
	my $file = $self->site->source->basedir . '/peak_kb';
	my $seconds = timed_command('time', '--format=%M', "--output=$file",
		$self->run_command($round, $port), '--until', 'now');

	$self->{peak_kb} = max($self->{peak_kb}, slurp_file($file) =~ /(\d+)/);
	return $seconds;
}

sub measure_sync
{
	my ($self, $round, $port) = @_;
	return $self->site->measure($round, sub { $self->sync($round, $port) });
}

# Returns the port on which the target seems that far away.
sub _start_proxy
{
	my ($self, $milliseconds) = @_;
	my $proxy = Walferry::Test::Process->start(
		[ 'delay-proxy', $self->site->target->port, $milliseconds ]);

	Walferry::Bench::at_end_of_row(sub { $proxy->stop });
	return wait_until('the proxy', sub { ($proxy->stdout =~ /(\d+)\n/)[0] });
}

sub drain
{
	my ($class, $workload, %options) = @_;
	my $self = $class->new($workload, %options);
	my $site = $self->site;
	my $port = $options{delay} && $self->_start_proxy($options{delay});
	my $conflicts = $site->scaled($options{conflicts} // 0);

	for my $round (rounds())
	{
		$site->create_target($round);
		$self->sync($round);
		$site->target_sql($round, $site->scaled($options{damage})) if $options{damage};
	}
	$site->write_backlog;

	return sub {
		my ($round) = @_;
		my $seconds = $self->measure_sync($round, $port);
		my $logged = $site->target_sql($round, 'SELECT count(*) FROM walferry_state.conflicts');
		croak "$logged conflicts were logged, not $conflicts" if $logged != $conflicts;
		return $seconds;
	};
}

sub copy
{
	my ($class, @args) = @_;
	my $self = $class->new(@args);

	return sub {
		my ($round) = @_;
		$self->site->create_target($round);
		return $self->measure_sync($round);
	};
}

1;
