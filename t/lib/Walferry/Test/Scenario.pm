package Walferry::Test::Scenario;

# A fresh database on each side, and a replication name of its own.
#
#   name, dbname                 the --name; the database on both sides
#   source, target               the clusters
#   source_conninfo, target_conninfo
#   source_sql($sql), target_sql($sql), both_sql($sql)
#                                psql -At, each statement on its own; dies on
#                                an error; the database's defaults for
#                                timeouts and output formats are overridden
#   source_file($path)           a script, under the database's output formats
#   source_session, target_session
#                                a PostgreSQL::Test::BackgroundPsql
#   fail_over($side, $node)      from now on that cluster is the "source" or the "target"
#   conninfo_of(@nodes)          its database, on any of these clusters
#   tempdir                      a folder for this scenario
#   config($yaml)                write a file; returns its path
#
#   walferry($verb, @args)       returns {exit, stdout, stderr}.  Adds --source,
#                                --target and --name unless @args has them or
#                                the verb needs none.  A last argument that is a
#                                hash holds options of Walferry::Test::Process
#   start($verb, @args)          likewise, in the background; returns the Process
#   pgbench_init(@args)          pgbench --initialize on the source
#   pgbench(@args)               pgbench on the source; returns the Process
#
#   wait_for_source($sql [, $expected]), wait_for_target($sql [, $expected])
#                                poll until the query gives $expected, or "t"
#   wait_for_phase($phase)
#   wait_for_catchup             until all that the source has committed is applied
#   differences(%options)        see Walferry::Test::Compare; empty when equal
#   finish                       kill its processes, drop its slots and databases
#
# These count as tests:
#
#   walferry_ok([$verb, @args], $test_name)                 returns the result
#   walferry_exits([$verb, @args], $code, $stderr_pattern, $test_name)
#   sync(@args)                  run --until now exits 0
#   is_equal($test_name, %options)                          no differences

use strict;
use warnings;

use Carp                    qw(croak);
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Test::More;
use Walferry::Test::Compare;
use Walferry::Test::Process qw(wait_until);

my $scenarios = 0;

sub new
{
	my ($class, $source, $target, $label, %options) = @_;
	my $name = substr 's' . ++$scenarios . '_' . lc($label) =~ s/\W+/_/agr, 0, 30;
	my $self = bless {
		source => $source,
		target => $target,
		label => $label,
		name => $name,
		processes => [],
		runs => []
	}, $class;

	print "### Scenario $name\n";
	for my $side (qw(source target))
	{
		my $clauses = $options{"${side}_createdb"} // $options{createdb} // q{};
		$self->{$side}->safe_psql('postgres', "CREATE DATABASE $name $clauses");
	}
	return $self;
}

sub name            { return shift->{name}; }
sub dbname          { return shift->{name}; }
sub source          { return shift->{source}; }
sub target          { return shift->{target}; }
sub source_conninfo { return shift->_conninfo('source'); }
sub target_conninfo { return shift->_conninfo('target'); }

sub fail_over
{
	my ($self, $side, $node) = @_;
	$self->{$side} = $node;
	return;
}

sub conninfo_of
{
	my ($self, @nodes) = @_;
	return sprintf 'host=%s port=%s user=postgres dbname=%s', join(',', map { $_->host } @nodes),
	  join(',', map { $_->port } @nodes), $self->{name};
}

sub _conninfo
{
	my ($self, $side) = @_;
	return $self->{$side}->connstr . " user=postgres dbname=$self->{name}";
}

sub _sql
{
	my ($self, $side, $sql) = @_;
	return Walferry::Test::Compare::query($self->{$side}, $self->{name}, $sql);
}

sub source_sql { my ($self, $sql) = @_; return $self->_sql('source', $sql); }
sub target_sql { my ($self, $sql) = @_; return $self->_sql('target', $sql); }

sub both_sql
{
	my ($self, $sql) = @_;
	$self->_sql($_, $sql) for qw(source target);
	return;
}

sub source_file
{
	my ($self, $path) = @_;
	local $ENV{PGOPTIONS} = Walferry::Test::Compare::no_timeouts($self->source);
	return $self->source->safe_psql($self->{name}, slurp_file($path));
}

sub source_session
{
	my ($self, %options) = @_;
	return $self->source->background_psql($self->{name}, %options);
}

sub target_session
{
	my ($self, %options) = @_;
	return $self->target->background_psql($self->{name}, %options);
}

sub tempdir
{
	my ($self) = @_;
	return $self->{tempdir} //= PostgreSQL::Test::Utils::tempdir($self->{name});
}

sub config
{
	my ($self, $yaml) = @_;
	my $path = $self->tempdir . '/config' . ++$self->{configs} . '.yaml';
	append_to_file($path, $yaml);
	return $path;
}

sub _spawn
{
	my ($self, @args) = @_;
	my $process = Walferry::Test::Process->start(@args);
	push @{ $self->{processes} }, $process;
	return $process;
}

sub _spawn_walferry
{
	my ($self, $verb, @args) = @_;
	my $options = ref $args[-1] eq 'HASH' ? pop @args : {};
	my %defaults = (
		name => $self->{name},
		$verb eq 'apply' || $verb eq 'stream' && grep({ $_ eq '--trail' } @args) ? () : (source => $self->source_conninfo),
		$verb eq 'capture' || $verb eq 'stream' || grep({ $_ eq '--to' } @args) ? () : (target => $self->target_conninfo));

	for my $flag (sort keys %defaults)
	{
		unshift @args, "--$flag", $defaults{$flag}
		  if !grep { /\A--$flag(?:=|\z)/ } @args;
	}
	return $self->_spawn([ 'walferry', $verb, @args ], %$options);
}

# The path of a shell script with these lines.
sub program
{
	my ($self, $lines) = @_;
	my $path = $self->config("#!/bin/sh\nset -e\n$lines\n");
	chmod 0755, $path or croak "could not change the mode of $path: $!";
	return $path;
}

# The path of a program that runs this SQL on the "source" or the "target".
sub sql_program
{
	my ($self, $side, $sql) = @_;
	return $self->program(
		"psql -XAtq -v ON_ERROR_STOP=1 -d '" . $self->_conninfo($side) . "' -f " . $self->config($sql));
}

sub start
{
	my ($self, $verb, @args) = @_;
	my $process = $self->_spawn_walferry($verb, @args);
	push @{ $self->{runs} }, $process if $verb eq 'run';
	return $process;
}

sub walferry
{
	my ($self, @args) = @_;
	return $self->_spawn_walferry(@args)->result;
}

sub walferry_exits
{
	my ($self, $args, $code, $pattern, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result = $self->walferry(@$args);
	my $matches = !defined $pattern || $result->{stderr} =~ $pattern;

	ok($result->{exit} == $code && $matches,
		$test_name // "$self->{label}: $args->[0] exits $code")
	  or diag("expected exit $code"
		  . (defined $pattern ? " and $pattern" : q{})
		  . ", got exit $result->{exit}:\n$result->{stdout}$result->{stderr}");
	return $result;
}

sub walferry_ok
{
	my ($self, $args, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $self->walferry_exits($args, 0, undef, $test_name);
}

sub sync
{
	my ($self, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $self->walferry_ok([ 'run', '--until', 'now', @args ]);
}

sub pgbench
{
	my ($self, @args) = @_;
	return $self->_spawn([ 'pgbench', @args, $self->source_conninfo ], env => { PGAPPNAME => 'pgbench' });
}

sub pgbench_init
{
	my ($self, @args) = @_;
	my $result = $self->pgbench('--initialize', '--quiet', @args)->result;
	croak "pgbench failed: $result->{stderr}" if $result->{exit};
	return;
}

# A failing query counts as "not yet": its table or its server may be on the way.
sub _gives
{
	my ($self, $side, $sql, $expected) = @_;
	$self->{last_answer} = eval { $self->_sql($side, $sql) } // $@;
	return $self->{last_answer} eq ($expected // 't');
}

sub _wait_for
{
	my ($self, $sql, $condition) = @_;
	return if eval { wait_until($sql, $condition) };
	croak "$@The last answer was: $self->{last_answer}\n"
	  . join q{}, map { $_->stderr } @{ $self->{runs} };
}

sub wait_for_source
{
	my ($self, $sql, $expected) = @_;
	return $self->_wait_for($sql,
		sub { $self->_gives('source', $sql, $expected) });
}

sub wait_for_target
{
	my ($self, $sql, $expected) = @_;
	return $self->_wait_for($sql,
		sub { $self->_gives('target', $sql, $expected) });
}

# Gives up at once when the last background run has ended.
sub _wait_for_state
{
	my ($self, $predicate) = @_;
	my $sql = "SELECT $predicate FROM walferry_state.replications"
	  . " WHERE name = '$self->{name}'";
	my @runs = @{ $self->{runs} };

	return $self->_wait_for(
		$sql,
		sub {
			my $ended = @runs && !grep { $_->running } @runs;
			return 1 if $self->_gives('target', $sql);
			croak "the run ended before $predicate" if $ended;
			return 0;
		});
}

sub wait_for_phase
{
	my ($self, $phase) = @_;
	return $self->_wait_for_state("phase = '$phase'");
}

sub wait_for_catchup
{
	my ($self) = @_;
	$self->wait_for_phase('stream');

	# The commit that follows gets the position flushed.
	my ($lsn) = split /\n/,
	  $self->source_sql(
		'SELECT pg_current_wal_insert_lsn(); SELECT pg_current_xact_id()');
	return $self->_wait_for_state("phase = 'stream' AND position >= '$lsn'");
}

sub differences
{
	my ($self, %options) = @_;
	return Walferry::Test::Compare::differences($self->source, $self->target,
		$self->{name}, %options);
}

sub is_equal
{
	my ($self, $test_name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @differences = $self->differences(%options);
	return ok(!@differences, $test_name // "$self->{label}: both sides are equal")
	  || diag(join "\n", @differences);
}

sub finish
{
	my ($self) = @_;
	my $name = $self->{name};

	$_->kill9 for @{ $self->{processes} };
	for my $node ($self->source, $self->target)
	{
		# Dropping a database drops its slots, once their senders have gone.
		my $sql = <<~"SQL";
			SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = '$name';
			DROP DATABASE IF EXISTS $name WITH (FORCE)
			SQL
		wait_until(
			"database $name to be dropped",
			sub {
				my ($status, undef, $error) = $node->psql('postgres', $sql);
				croak $error if $status && $error !~ /slot|being accessed/;
				return !$status;
			});
	}
	return;
}

1;
