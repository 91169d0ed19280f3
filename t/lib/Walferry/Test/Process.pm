package Walferry::Test::Process;

# A child process whose output goes to files.  Any that is still running when
# the test ends is killed.
#
#   start(\@command, %options)   env => {NAME => value, or undef to unset},
#                                stdin => text
#   run(\@command, %options)     start and wait; returns {exit, stdout, stderr}
#   pid, running, stdout, stderr
#   wait_for_log($pattern)       wait until stderr matches; dies if it exits first
#   signal($name)
#   wait_for_exit                returns the exit code, or 128 + the signal
#   block_until_exit             likewise, but returns at once and never times out
#   stop, kill9                  SIGTERM or SIGKILL, then wait_for_exit
#   result                       wait_for_exit; returns {exit, stdout, stderr}
#
# A sanitizer's report on the process fails the test, whatever the exit code.

use strict;
use warnings;

use Carp                    qw(croak);
use Exporter                qw(import);
use POSIX                   qw(WNOHANG);
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(wait_until);

my $TIMEOUT = $ENV{WALFERRY_TEST_TIMEOUT} || 120;
my $owner = $$;
my $folder;
my @children;

sub wait_until
{
	my ($what, $condition, $longest_pause) = @_;
	my $deadline = time + $TIMEOUT;
	my $pause = 0.002;

	while (time < $deadline)
	{
		my $value = $condition->();
		return $value if $value;
		sleep $pause;
		$pause *= 1.5 if $pause < ($longest_pause // 0.1);
	}
	croak "timed out waiting for $what";
}

sub start
{
	my ($class, $command, %options) = @_;
	$folder //= PostgreSQL::Test::Utils::tempdir('output');
	my $files = "$folder/" . @children;

	append_to_file("$files.0", $options{stdin} // q{});
	append_to_file("$files.$_", q{}) for 1, 2;
	print "# Starting: @$command\n";

	my $pid = fork // croak "could not fork: $!";
	_exec_child($command, $files, $options{env} // {}) if $pid == 0;

	my $self = bless { pid => $pid, files => $files, command => "@$command" },
	  $class;
	push @children, $self;
	return $self;
}

# Redirects by descriptor, because the test's STDOUT and STDERR may be tied.
sub _exec_child
{
	my ($command, $files, $changes) = @_;
	my %env = (%ENV, %$changes);
	local %ENV = map { $_ => $env{$_} } grep { defined $env{$_} } keys %env;

	for my $fd (0 .. 2)
	{
		my $mode = $fd ? POSIX::O_WRONLY | POSIX::O_APPEND : POSIX::O_RDONLY;
		my $file = POSIX::open("$files.$fd", $mode);
		POSIX::dup2($file, $fd);
		POSIX::close($file);
	}
	exec { $command->[0] } @$command or return POSIX::_exit(127);
}

sub run
{
	my ($class, @args) = @_;
	return $class->start(@args)->result;
}

sub pid    { return shift->{pid}; }
sub stdout { return slurp_file(shift->{files} . '.1'); }
sub stderr { return slurp_file(shift->{files} . '.2'); }

sub running
{
	my ($self) = @_;
	return $self->_reap(WNOHANG);
}

sub block_until_exit
{
	my ($self) = @_;
	$self->_reap(0);
	return $self->{exit};
}

# Returns whether the process is still running.
sub _reap
{
	my ($self, $flags) = @_;
	return 0 if defined $self->{exit};
	return 1 if waitpid($self->{pid}, $flags) == 0;

	$self->{exit} = $? & 127 ? 128 + ($? & 127) : $? >> 8;
	print "# Exit $self->{exit}: $self->{command}\n", $self->stderr;

	my ($reports) = ($ENV{ASAN_OPTIONS} // q{}) =~ /log_path=([^:]+)/;
	fail("no sanitizer report from: $self->{command}")
	  if defined $reports && -e "$reports.$self->{pid}";
	return 0;
}

# wait_until, with the process's log added to a failure.
sub _wait
{
	my ($self, $what, $condition) = @_;
	return if eval { wait_until($what, $condition, 0.02) };
	croak "$@$self->{command} wrote:\n" . $self->stderr;
}

sub wait_for_log
{
	my ($self, $pattern) = @_;
	return $self->_wait(
		"$pattern in the log",
		sub {
			my $running = $self->running;
			return 1 if $self->stderr =~ $pattern;
			croak "exit $self->{exit} without logging $pattern" if !$running;
			return 0;
		});
}

sub wait_for_exit
{
	my ($self) = @_;
	$self->_wait('the process to exit', sub { !$self->running });
	return $self->{exit};
}

sub result
{
	my ($self) = @_;
	my $exit = $self->wait_for_exit;
	return { exit => $exit, stdout => $self->stdout, stderr => $self->stderr };
}

sub signal
{
	my ($self, $name) = @_;
	kill $name, $self->{pid} if $self->running;
	return $self;
}

sub stop  { return shift->signal('TERM')->wait_for_exit; }
sub kill9 { return shift->signal('KILL')->wait_for_exit; }

END
{
	local $?;    ## no critic (RequireInitializationForLocalVars)
	if ($$ == $owner)
	{
		$_->kill9 for grep { $_->running } @children;
	}
}

1;
