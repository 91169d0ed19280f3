package Walferry::Test::Soak::Round;

# One replication from its first copy to its cutover, under load and faults.  The seed picks its
# features, its load and the order of its faults; their timing is the machine's.
#
#   new($pair, $seed, \%totals)   %totals has a hash of counts under "faults", "phases" and "work"
#   description
#   play                          dies, or fails a test, if a promise is broken
#   keep_evidence                 puts both databases and the round's files among the logs
#   finish
#
# The other methods are for Walferry::Test::Soak::Faults.

use strict;
use warnings;

use Carp                    qw(croak);
use POSIX                   qw(strftime);
use PostgreSQL::Test::Utils ();
use Test::More;
use Time::HiRes qw(sleep time);
use Walferry::Test;
use Walferry::Test::Replay       qw(feed_of is_replayed);
use Walferry::Test::Schema       qw(is_same_schema);
use Walferry::Test::Soak::Faults qw(inject);
use Walferry::Test::Soak::Load;
use Walferry::Test::Trail qw(trail_of);

my %FAULTS_IN = (copy => 10, stream => 44, cutover => 6);

# What the clients' logs show to have happened.
my %WORK = (
	'resumed copies' => qr/going on with /,
	'batches over several connections' => qr/changes over [2-9] connections/,
	'open transactions streamed' => qr/while it is open/,
	'written ahead' => qr/was written ahead/);

my $CONNECTION_FAILED = qr/could not connect|lost the connection|terminating connection/;

sub _pick { my @choices = @_; return $choices[ rand @choices ]; }

sub new
{
	my ($class, $pair, $seed, $totals) = @_;
	my @decoders = decoders();

	srand $seed;
	my %features = (
		$decoders[ $seed % @decoders ] => 1,
		$seed % 3 ? (run => 1, spool => rand() < 0.3) : (trail => 1),
		map { $_ => rand() < 0.5 } 'parallel apply', 'open transactions', 'long copy', 'feed', 'proxy');
	return bless {
		s => $pair->scenario("seed $seed"),
		seed => $seed,
		decoder => $decoders[ $seed % @decoders ],
		has => \%features,
		totals => $totals,
		clients => {},
		faults => 0
	}, $class;
}

sub scenario { return shift->{s}; }
sub load     { return shift->{load}; }
sub proxy    { return shift->{proxy}; }

sub description
{
	my ($self) = @_;
	return "seed $self->{seed}: " . join ', ', grep { $self->{has}{$_} } sort keys %{ $self->{has} };
}

# Writes to the log, with a time like the servers'.
sub record
{
	my ($self, $text) = @_;
	my $now = time;
	printf "# %s.%03d %s\n", strftime('%T', gmtime $now), 1000 * ($now - int $now), $text;
	return;
}

sub count_fault
{
	my ($self, $kind) = @_;
	$self->record("hit: $kind");
	$self->{faults}++;
	$self->{totals}{faults}{$kind}++;
	$self->{totals}{phases}{ $self->{phase} }++;
	return;
}

sub _source_conninfo
{
	my ($self) = @_;
	my $s = $self->{s};

	return $s->source_conninfo if !$self->{has}{proxy};
	$self->{proxy} = Walferry::Test::Process->start([ $^X, 't/lib/proxy.pl', $s->source->host . '/.s.PGSQL.' . $s->source->port ]);
	$self->{proxy}->wait_for_log(qr/port \d+\n/);
	return sprintf 'host=127.0.0.1 port=%d user=postgres dbname=%s', $self->{proxy}->stderr =~ /port (\d+)/, $s->dbname;
}

# The flags of each verb that is kept running.
sub _services
{
	my ($self) = @_;
	my ($s, $has) = @$self{qw(s has)};
	my @read = ('--decoder', $self->{decoder}, $has->{'long copy'} ? qw(--max-rate 100kB --split-size 16kB --snapshot-age 1) : ());
	my @write = ('--apply-jobs', $has->{'parallel apply'} ? 3 : _pick(1, 2), '--batch-rows', _pick(50_000, 50_000, 500, $has->{'parallel apply'} ? () : 1));
	my @trail = ('--trail', trail_of($s));

	return {
		$has->{feed} ? (stream => [ @read, '--name', $s->name . '_feed', '--to', feed_of($s), qw(--rotate-size 500kB) ]) : (),
		$has->{trail}
		? (capture => [ @read, @trail, qw(--segment-size 200kB) ], apply => [ @write, @trail ])
		: (run => [ @read, @write, $has->{spool} ? ('--spool', $s->tempdir . '/spool') : () ])
	};
}

sub _start
{
	my ($self, $verb, @args) = @_;
	my $process = $self->{s}->start(
		$verb, @{ $self->{services}{$verb} // [] },
		$verb eq 'apply' ? () : ('--source', $self->{source}),
		qw(--verbose --jobs 2), @args, { env => { PGAPPNAME => undef } });

	$self->record("started $verb as process " . $process->pid);
	return $self->{clients}{$verb} = { verb => $verb, process => $process };
}

sub all_clients
{
	my ($self) = @_;
	return map { $self->{clients}{$_} } sort keys %{ $self->{clients} };
}

sub clients
{
	my ($self) = @_;
	return grep { $_->{process}->running } $self->all_clients;
}

# These cannot tell the session of their predecessor from that of a client which is alive.
sub excuse_refusal
{
	my ($self, @clients) = @_;
	$_->{may_be_refused} = 1 for @clients;
	return;
}

# From now on the running clients have an excuse for a lost connection.
sub disturb
{
	my ($self) = @_;
	$_->{disturbed} = 1 for $self->clients;
	return;
}

# A verb that keeps running may give up only before it has first connected.
sub _may_exit
{
	my ($self, $client, $exit, $log) = @_;
	my $service = $self->{services}{ $client->{verb} };
	my $signal = $client->{signal} // q{};
	my ($error) = $log =~ /.*\berror: ([^\n]*)/s;

	return 1 if $exit == 0 && ($signal || !$service);
	return 1 if $signal && $exit == ($signal eq 'KILL' ? 137 : 143);
	return 0 if $exit != 1;
	return 1 if $client->{may_be_refused} && $error =~ /\Aanother /;
	return 1 if $signal eq 'TERM' && !$service && $error =~ /signal|interrupted/;
	return $client->{disturbed} && $error =~ $CONNECTION_FAILED && !($service && $log =~ /Trying again|ing changes from/);
}

sub _reap
{
	my ($self, $client) = @_;
	my ($verb, $result) = ($client->{verb}, $client->{process}->result);
	my $work = $self->{totals}{work};

	delete $self->{clients}{$verb};
	$self->record("$verb has ended with $result->{exit}");
	croak "$verb ended with $result->{exit}:\n$result->{stdout}" . join q{}, grep { defined } (split /^/, $result->{stderr})[ -8 .. -1 ]
	  if !$self->_may_exit($client, @$result{qw(exit stderr)});
	$work->{$_} += () = $result->{stderr} =~ /$WORK{$_}/g for keys %WORK;
	$self->{succeeded}{$verb}++ if $result->{exit} == 0;
	return $result->{exit};
}

# Returns whether the signal has ended it.  Like a supervisor, this starts the next one at once.
sub end_client
{
	my ($self, $client, $signal) = @_;
	my $verb = $client->{verb};

	$client->{signal} = $signal;
	$client->{process}->signal($signal);
	my $exit = $self->_reap($client);
	my $hit = $exit > 128 || $client->{process}->stderr =~ /signal|interrupted/;
	my @again = $verb eq 'capture' && $self->{phase} eq 'stream' && rand() < 0.2 ? _pick(qw(accounts tellers ledger)) : ();

	$self->_start($verb, @again) if $self->{services}{$verb};
	return $hit;
}

sub _tend
{
	my ($self) = @_;
	$self->_reap($_) for grep { !$_->{process}->running } values %{ $self->{clients} };
	$self->_start($_) for grep { !$self->{clients}{$_} } sort keys %{ $self->{services} };
	return $self->{load}->tend;
}

sub _wait
{
	my ($self, $what, $condition) = @_;
	return wait_until($what, sub { $self->_tend; $condition->() });
}

# Until the target has all that is committed now, and no table that matches is being copied.
sub _wait_until_ready
{
	my ($self, $tables) = @_;
	my ($lsn) = split /\n/, $self->{s}->source_sql(q{SELECT pg_current_wal_insert_lsn() - '0/0'; SELECT pg_current_xact_id()});

	return $self->_wait(
		"the tables $tables to be ready",
		sub {
			my $progress = $self->{load}->progress;
			$progress->{position} >= $lsn && $progress->{waiting} !~ $tables;
		});
}

sub _fault_after
{
	my ($self, $seconds) = @_;
	$self->{load}->start_ddl if rand() < 0.4;
	sleep $seconds;
	$self->_tend;
	return inject($self);
}

# Ends early when the copy does.
sub _copy
{
	my ($self) = @_;
	my $copied = sub { $self->{load}->progress->{phase} eq 'stream' };

	$self->{phase} = 'copy';
	$self->_tend;
	$self->_fault_after(rand($self->{has}{'long copy'} ? 1.2 : 0.4)) while $self->{faults} < $FAULTS_IN{copy} && !$copied->();
	return $self->_wait('the first copy', $copied);
}

sub _has_job
{
	my ($self) = @_;
	return $self->{clients}{verify} || $self->{clients}{resync};
}

# Faults come in bursts, and after each the target must get further.
sub _stream
{
	my ($self) = @_;
	my $goal = $self->{faults} + $FAULTS_IN{stream};

	$self->{phase} = 'stream';
	while ($self->{faults} < $goal)
	{
		my ($verb, @args) = @{ _pick(['verify'], [ 'resync', _pick(qw(accounts tellers ledger)) ]) };
		$self->_start($verb, @args) if $self->{has}{run} && rand() < 0.4 && !$self->_has_job;
		$self->_fault_after(rand 0.5) for 0 .. rand 5;

		my $position = $self->_wait('the reader', sub { $self->{load}->progress->{position} });
		$self->_wait("the position to pass $position", sub { $self->{load}->progress->{position} > $position });
		next if rand() > 0.2;

		# A calm, in which copies and comparisons get to their end.
		$self->_start('verify') if $self->{has}{run} && !$self->_has_job;
		$self->_wait('verify or resync', sub { !$self->_has_job });
		$self->_wait_until_ready(qr/accounts|tellers|ledger/);
	}
	$self->_wait('DDL, verify or resync', sub { !$self->_has_job && !$self->{load}->in_ddl });
	return $self->_wait_until_ready(qr/./);
}

# The tellers go on until the fence stops them.
sub _cut_over
{
	my ($self) = @_;
	my $goal = $self->{faults} + $FAULTS_IN{cutover};

	$self->{phase} = 'cutover';
	$self->{load}->expect_fence;
	until ($self->{succeeded}{cutover})
	{
		my $cutover = $self->_start('cutover', '--fence')->{process};
		while ($self->{faults} < $goal)
		{
			sleep rand 1;
			last if !$cutover->running;
			inject($self);
			$self->_tend;
		}
		$self->_wait('the cutover', sub { !$self->{clients}{cutover} });
	}
	$self->{s}->is_equal("seed $self->{seed}: the rows are equal as soon as cutover says so", sequences => 1);
	return;
}

sub _stop_services
{
	my ($self) = @_;
	for my $client (values %{ $self->{clients} })
	{
		$client->{signal} = 'TERM';
		$client->{process}->signal('TERM');
	}
	$self->_reap($_) for values %{ $self->{clients} };
	return;
}

sub _drain
{
	my ($self, $verb, $until) = @_;
	my $client = $self->_start($verb, '--until', $until);

	delete $self->{services}{$verb};
	return $self->_reap($client);
}

sub play
{
	my ($self) = @_;
	my ($s, $has, $label) = ($self->{s}, $self->{has}, "seed $self->{seed}");

	$s->source_sql('ALTER DATABASE ' . $s->dbname . q{ SET logical_decoding_work_mem = '64kB'}) if $has->{'open transactions'};
	$self->{load} = Walferry::Test::Soak::Load->new($s, slow => $has->{'parallel apply'}, for_feed => $has->{feed});
	$self->{source} = $self->_source_conninfo;
	$self->{services} = $self->_services;
	$self->_copy;
	$self->_stream;

	# A cutover would mend what the stream had left out.
	is_same_schema($s, "$label: the schemas are equal");
	$self->_cut_over if $has->{run};
	$self->{load}->stop;
	$self->_stop_services;
	if ($has->{trail})
	{
		$self->_drain(capture => 'now');
		$self->_drain(apply => 'end');
		$s->is_equal("$label: the rows are equal", sequences => 1);
	}
	if ($has->{feed})
	{
		$self->_drain(stream => 'now');
		is_replayed($s, "$label: the feed gives the same rows");
	}
	is($s->target_sql('TABLE walferry_state.conflicts'), q{}, "$label: no change came twice or found no row");
	croak 'the reader has never seen a table ready' if !$self->{load}->checks;

	my $work = $self->{totals}{work};
	$work->{$_} += $self->{succeeded}{$_} // 0 for qw(verify resync cutover);
	$work->{transactions} += $self->{load}->transactions;
	$work->{checks} += $self->{load}->checks;
	return;
}

sub keep_evidence
{
	my ($self) = @_;
	my $s = $self->{s};
	my $prefix = "$PostgreSQL::Test::Utils::log_path/" . $s->name;

	$_->{process}->signal('STOP') for $self->clients;
	for my $side (qw(source target))
	{
		my $conninfo = "${side}_conninfo";
		print $s->$side->safe_psql('postgres', 'SELECT pid, application_name, state, wait_event, pg_blocking_pids(pid), left(query, 200) FROM pg_stat_activity; TABLE pg_replication_slots'), "\n";
		Walferry::Test::Process->run([ "$ENV{WALFERRY_TEST_TARGET_PREFIX}/bin/pg_dump", '--lock-wait-timeout=1s', "--file=${prefix}_$side.sql", $s->$conninfo ]);
	}
	$_->{process}->kill9 for $self->clients;
	Walferry::Test::Process->run([ 'tar', '--create', "--file=$prefix.tar", '--directory', $s->tempdir, q{.} ]);
	return;
}

sub finish
{
	my ($self) = @_;

	$_->{process}->kill9 for $self->clients;
	$self->{proxy}->kill9 if $self->{proxy};
	$self->{load}->abandon if $self->{load};
	return $self->{s}->finish;
}

1;
