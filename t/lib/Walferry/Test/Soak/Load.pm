package Walferry::Test::Soak::Load;

# The application of a soak's round: tellers and a script of DDL on the source, and a reader of the
# bank's invariants on the target.  None of them may fail, unless its server goes down or is fenced.
#
#   new($s, %options)       creates the tables.  slow => 1: the target is slow to write them;
#                           for_feed => 1: only DDL that Walferry::Test::Replay can follow
#   tend                    starts what is not running; dies if one has failed, or an invariant is broken
#   server_lost($side)      call it while that server is down
#   start_ddl               runs the script's next few steps, unless some are running
#   in_ddl                  whether they are
#   progress                what the reader last saw of the replication: {phase, position, waiting}.
#                           "waiting" lists the tables that are not ready, and unfinished DDL
#   expect_fence
#   stop                    ends all, and leaves no transaction open or prepared
#   abandon                 likewise, without a last look at what the reader saw
#   checks, transactions    how often the reader has seen the invariants hold; the source's commits

use strict;
use warnings;

use Carp                       qw(croak);
use PostgreSQL::Test::Utils    qw(slurp_file);
use Walferry::Test::Process;
use Walferry::Test::RandomDdl  qw(ddl_setup ddl_transaction);
use Walferry::Test::RandomFeed qw(start_tables random_step);

my $STEPS = 150;

# The reader comes before the tables, and gives way to DDL.
my $READER_MAY_MEET = qr/lock timeout|does not exist|current transaction is aborted/;

sub _pick { my @choices = @_; return $choices[ rand @choices ]; }

sub _bank_ddl
{
	my ($step) = @_;
	my $table = _pick(qw(accounts accounts tellers ledger));
	return _pick(
		"ALTER TABLE accounts ALTER balance TYPE @{[ _pick(qw(int bigint numeric)) ]}" . _pick(q{}, ' USING balance + 0'),
		"ALTER TABLE $table DROP IF EXISTS extra, ADD extra int DEFAULT " . _pick($step, '(random() * 9)::int'),
		"ALTER TABLE $table DROP IF EXISTS extra",
		"CREATE INDEX IF NOT EXISTS by_id_$step ON tellers (id)",
		"VACUUM FULL $table",
		"VACUUM $table");
}

sub _script
{
	my ($s, $for_feed) = @_;
	my $tables = $for_feed || rand() < 0.3 ? start_tables($s) : undef;
	my @steps;

	$s->source_sql(ddl_setup()) if !$tables;
	for my $step (1 .. $STEPS)
	{
		my $sql = rand() < 0.1 ? _bank_ddl($step) . ";\nBEGIN; COMMIT;" : $tables ? random_step($tables, 1) : ddl_transaction();
		push @steps, $sql =~ s/ROLLBACK;\z/ROLLBACK; BEGIN; COMMIT;/r =~ s/COMMIT;\z/UPDATE script SET step = $step; COMMIT;/r;
	}
	return \@steps;
}

sub new
{
	my ($class, $s, %options) = @_;
	my $status = slurp_file('client/state/status.sql') =~ s/\$1/'@{[ $s->name ]}'/gr =~ s/\$2/''/gr;
	my $check = $s->config(<<~"SQL");
		SELECT 'progress', phase, position - '0/0', concat_ws(' ',
		  (SELECT string_agg(lineage[2], ' ') FROM walferry_state.tables WHERE status NOT IN ('ready', 'ignored') OR copy_lsn > position),
		  (SELECT string_agg(key, ' ') FROM walferry_state.notes WHERE key ~ '^ddl (validate|refresh) '))
		FROM walferry_state.replications;
		BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = 50;
		LOCK tellers, accounts, ledger IN ACCESS SHARE MODE;
		WITH status (json) AS ($status), @{[ slurp_file('t/soak/invariants.sql') ]};
		COMMIT;
		SELECT pg_sleep(0.2);
		SQL

	$s->source_sql(slurp_file('t/soak/bank.sql'));
	$s->source_sql('ALTER TABLE accounts ADD CHECK (slow(number))') if $options{slow};
	return bless {
		s => $s,
		check => $check,
		steps => _script($s, $options{for_feed}),
		seed => int rand 1e9,
		checks => 0
	}, $class;
}

sub _psql
{
	my ($self, $side, $name, $script, @flags) = @_;
	my $conninfo = "${side}_conninfo";
	return Walferry::Test::Process->start(
		[ qw(psql -XAtq), @flags, '--dbname', $self->{s}->$conninfo . " application_name=$name" ],
		stdin => $script);
}

# DDL comes in spells, since a copy that it overtakes again and again never ends.
sub start_ddl
{
	my ($self) = @_;
	my $count = 1 + int rand 4;

	return if $self->in_ddl;
	my $done = $self->{s}->source_sql('SELECT step FROM script');
	my @steps = grep { defined } @{ $self->{steps} }[ $done .. $done + $count - 1 ];
	$self->{ddl} = $self->_psql('source', 'ddl', join("\nSELECT pg_sleep(0.2);\n", @steps), '--set=ON_ERROR_STOP=1');
	return;
}

sub in_ddl
{
	my ($self) = @_;
	my $ddl = $self->{ddl} or return 0;

	croak 'the DDL failed: ' . $ddl->stderr if !$ddl->running && $ddl->wait_for_exit;
	return $ddl->running;
}

sub progress
{
	my ($self) = @_;
	my %progress = (phase => q{}, position => 0, waiting => q{});

	@progress{qw(phase position waiting)} = ($1, $2 || 0, $3)
	  if $self->{reader} && $self->{reader}->stdout =~ /.*^progress\|(\w*)\|(\d*)\|([^\n]*)\n/ms;
	return \%progress;
}

# The tellers that had prepared these are gone.
sub _settle_prepared
{
	my ($self) = @_;
	return $self->{s}->source_sql(<<~'SQL');
		SELECT format('%s PREPARED %L', CASE transaction::text::bigint % 3 WHEN 0 THEN 'ROLLBACK' ELSE 'COMMIT' END, gid)
		FROM pg_prepared_xacts WHERE database = current_database() \gexec
		SQL
}

sub _start_tellers
{
	my ($self) = @_;
	$self->_settle_prepared;
	return $self->{s}->pgbench(qw(--no-vacuum --client 3 --rate 8 --time 3600 --file t/soak/teller.sql --random-seed), $self->{seed}++);
}

sub _check_reader
{
	my ($self) = @_;
	my $reader = $self->{reader} or return 0;
	my $seen = $reader->stdout;

	croak "a reader of the target saw an invariant $1" if $seen =~ /^(broken.*)\n/m;
	return scalar(() = $seen =~ /^held$/mg);
}

sub _end_reader
{
	my ($self) = @_;
	$self->{reader}->kill9 if $self->{reader};
	$self->{checks} += $self->_check_reader;
	delete $self->{reader};
	return;
}

sub tend
{
	my ($self) = @_;
	my $tellers = $self->{tellers} //= $self->_start_tellers;
	my $reader = $self->{reader} //= $self->_psql('target', 'reader', "\\i $self->{check}\n" x 10_000);
	my @errors = grep { !$self->{fenced} || !/walferry|Run was aborted/ } $tellers->stderr =~ /^.*error.*$/mg;

	croak "a teller failed: @errors" if @errors;
	croak 'the tellers have gone' if !$tellers->running && !$self->{fenced};
	croak 'the reader has gone'   if !$reader->running;
	$self->in_ddl;
	@errors = grep { !/$READER_MAY_MEET/ } $reader->stderr =~ /(?:ERROR|FATAL):.*\n/g;
	croak "the reader failed: @errors" if @errors;
	$self->_check_reader;
	return;
}

sub server_lost
{
	my ($self, $side) = @_;
	return $self->_end_reader if $side eq 'target';
	$_->kill9 for grep { defined } delete @$self{qw(tellers ddl)};
	return;
}

sub expect_fence { return shift->{fenced} = 1; }

sub stop
{
	my ($self) = @_;
	$self->_end_reader;
	return $self->abandon;
}

sub abandon
{
	my ($self) = @_;
	$_->kill9 for grep { defined } delete @$self{qw(tellers ddl reader)};
	$self->{s}->wait_for_source(q{SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name IN ('pgbench', 'ddl')}, 0);
	return $self->_settle_prepared;
}

sub checks { return shift->{checks}; }

sub transactions
{
	my ($self) = @_;
	return $self->{s}->source_sql('SELECT sum(commits) + (SELECT step FROM script) FROM tellers');
}

1;
