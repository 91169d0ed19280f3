package Walferry::Test::Soak::Faults;

# The faults of a soak.
#
#   inject($round [, @kinds])   one at random.  It tells the round of each that has hit a live client
#                               or one of its connections, and leaves nothing paused or down

use strict;
use warnings;

use Exporter                qw(import);
use PostgreSQL::Test::Utils qw(slurp_file);
use Time::HiRes             qw(sleep);
use Walferry::Test::Process qw(wait_until);

our @EXPORT_OK = qw(inject);

my $SESSIONS = q{FROM pg_stat_activity WHERE application_name = 'walferry' AND backend_type <> 'parallel worker'};

sub _pick { my @choices = @_; return $choices[ rand @choices ]; }

sub _sql
{
	my ($round, $side, $sql) = @_;
	return $round->scenario->$side->safe_psql('postgres', $sql);
}

# Half of the time the WAL sender, which is one session among many.
sub _one_session
{
	my ($side) = @_;
	my $first = $side eq 'source' && rand() < 0.5 ? q{backend_type <> 'walsender',} : q{};
	return "SELECT pid $SESSIONS ORDER BY $first md5(pid || '@{[ rand ]}') LIMIT 1";
}

sub _signal_client
{
	my ($round, $signal) = @_;
	my $client = _pick($round->clients) or return 0;
	return $round->end_client($client, $signal);
}

sub _stop_server
{
	my ($round, $side, $mode) = @_;
	my $node = $round->scenario->$side;

	return 0 if !_sql($round, $side, "SELECT count(*) $SESSIONS");
	$round->disturb;
	$node->stop($mode);
	$round->load->server_lost($side);
	$node->start;
	return 1;
}

sub _terminate
{
	my ($round, $side) = @_;
	$round->disturb;
	return _sql($round, $side, 'SELECT pg_terminate_backend(pid) FROM (' . _one_session($side) . ') s') eq 't';
}

sub _cut
{
	my ($round) = @_;
	my $proxy = $round->proxy or return 0;
	my $seen = length $proxy->stderr;

	$round->disturb;
	$proxy->signal('USR2');
	wait_until('the proxy to cut', sub { substr($proxy->stderr, $seen) =~ /\n/ });
	return substr($proxy->stderr, $seen) =~ /cut [1-9]/;
}

# Z for a process that has gone, too.
sub _process_state
{
	my ($pid) = @_;
	return (eval { slurp_file("/proc/$pid/stat") } // q{}) =~ /[)] (\w) / ? $1 : 'Z';
}

# Half of the time one of the other faults comes meanwhile.
sub _pause
{
	my ($round, $pid, @others) = @_;

	kill 'STOP', $pid;
	my $hit = wait_until("process $pid to stop", sub { _process_state($pid) =~ /([TZ])/ && $1 }) eq 'T';
	my $ok = eval {
		sleep rand 0.3;
		inject($round, @others) if $hit && rand() < 0.5;
		sleep rand() < 0.15 ? 1 + rand 1.5 : rand 0.3;
		1;
	};
	my $error = $@;
	kill 'CONT', $pid if $hit;
	die $error if !$ok;
	return $hit;
}

sub _pause_client
{
	my ($round) = @_;
	my $client = _pick($round->clients) or return 0;
	return _pause($round, $client->{process}->pid, grep { /crash|terminate|cut/ } kinds());
}

# The backend may hold any lock of its server, so no SQL is run meanwhile.
sub _pause_backend
{
	my ($round, $side) = @_;
	my $pid = _sql($round, $side, _one_session($side)) or return 0;
	my %before = map { $_->{process}->pid => 1 } $round->clients;
	my $hit = _pause($round, $pid, 'KILL');

	# The paused backend may have kept the locks of a killed client.
	$round->excuse_refusal(grep { !$before{ $_->{process}->pid } } $round->all_clients);
	return $hit;
}

# Each kind's weight, and its function with the arguments.
my %KINDS = (
	'KILL' => [ 5, \&_signal_client, 'KILL' ],
	'TERM' => [ 3, \&_signal_client, 'TERM' ],
	'source crash' => [ 2, \&_stop_server, 'source', 'immediate' ],
	'target crash' => [ 2, \&_stop_server, 'target', 'immediate' ],
	'source restart' => [ 1, \&_stop_server, 'source', 'fast' ],
	'client pause' => [ 3, \&_pause_client ],
	'source backend pause' => [ 2, \&_pause_backend, 'source' ],
	'target backend pause' => [ 2, \&_pause_backend, 'target' ],
	'source backend terminated' => [ 3, \&_terminate, 'source' ],
	'target backend terminated' => [ 3, \&_terminate, 'target' ],
	'proxy cut' => [ 3, \&_cut ]);

sub kinds
{
	my @kinds = sort keys %KINDS;
	return @kinds;
}

sub inject
{
	my ($round, @kinds) = @_;
	my $kind = _pick(map { ($_) x $KINDS{$_}[0] } @kinds ? @kinds : kinds());
	my (undef, $function, @arguments) = @{ $KINDS{$kind} };

	$round->record("trying: $kind");
	$round->count_fault($kind) if $function->($round, @arguments);
	return;
}

1;
