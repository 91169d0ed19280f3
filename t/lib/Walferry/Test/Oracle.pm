package Walferry::Test::Oracle;

# An Oracle source for a target cluster, as the foreign server "src".  It is the
# server that ORACLE_DBSERVER, ORACLE_USER and ORACLE_PASSWORD name if
# WALFERRY_TEST_ORACLE is set, and otherwise the stand-in of t/oracle/.  Either
# is reached only through the wrapper.
#
#   new($target)
#   schema             the user's name in lower case
#   run(@statements)   each in a transaction of its own
#   call($statement)   the target's SQL that runs it
#   rows($query)       the lines of a query of one column, sorted
#   stand_in           its cluster; undef for a real server
#   stand_in_sql($sql) as the superuser there

use strict;
use warnings;

use Carp                    qw(croak);
use PostgreSQL::Test::Utils qw(slurp_file);
use Walferry::Test          qw(new_cluster);

sub _literal { my ($text) = @_; return q{'} . $text =~ s/'/''/gr . q{'}; }

sub _start_stand_in
{
	my ($self) = @_;
	my $node = $self->{stand_in} = new_cluster('oracle', conf => 'track_commit_timestamp = on');

	$node->safe_psql('postgres', 'CREATE DATABASE oracle; CREATE USER app; CREATE USER reader');
	$self->stand_in_sql(slurp_file('t/oracle/server.sql')
		  . 'CREATE SCHEMA AUTHORIZATION app; GRANT USAGE ON SCHEMA app TO reader; GRANT SELECT ON gv$instance, gv$pdbs TO app');
	$self->{target}->safe_psql('postgres', slurp_file('t/oracle/wrapper.sql'));
	return (sprintf("host '%s', port '%s', dbname 'oracle'", $node->host, $node->port), 'app', q{});
}

sub _use_real_server
{
	my ($self) = @_;
	my ($server, $user, $password) = map { $ENV{"ORACLE_$_"} // croak "ORACLE_$_ is not set" } qw(DBSERVER USER PASSWORD);

	$self->{target}->safe_psql('postgres', 'CREATE EXTENSION oracle_fdw');
	return ('dbserver ' . _literal($server), $user, $password);
}

sub new
{
	my ($class, $target) = @_;
	my $self = bless { target => $target }, $class;
	my ($address, $user, $password) = $ENV{WALFERRY_TEST_ORACLE} ? $self->_use_real_server : $self->_start_stand_in;

	# On standard input and without logging, since the logs are kept.
	local $ENV{PGOPTIONS} = '-c log_statement=none -c log_min_error_statement=panic';
	my $result = Walferry::Test::Process->run([ qw(psql -X -v ON_ERROR_STOP=1 -d), $target->connstr('postgres') ], stdin => <<~"SQL");
		CREATE SERVER src FOREIGN DATA WRAPPER oracle_fdw OPTIONS ($address, isolation_level 'read_committed', nchar 'on');
		CREATE USER MAPPING FOR CURRENT_USER SERVER src OPTIONS (user @{[ _literal($user) ]}, password @{[ _literal($password) ]});
		SQL
	croak $result->{stderr} if $result->{exit};

	$self->{schema} = lc $user;
	croak "the schema of $user is not empty; the tests need one of their own"
	  if length $self->rows('SELECT table_name FROM all_tables WHERE owner = USER');
	return $self;
}

sub schema   { return shift->{schema}; }
sub stand_in { return shift->{stand_in}; }

sub stand_in_sql
{
	my ($self, $sql) = @_;
	return $self->{stand_in}->safe_psql('oracle', $sql);
}

sub call
{
	my (undef, $statement) = @_;
	return "SELECT oracle_execute('src', " . _literal($statement) . ");\n";
}

sub run
{
	my ($self, @statements) = @_;
	return $self->{target}->safe_psql('postgres', join q{}, map { $self->call($_) } @statements);
}

sub rows
{
	my ($self, $query) = @_;
	return $self->{target}->safe_psql('postgres',
		'CREATE FOREIGN TABLE pg_temp.r (line text) SERVER src OPTIONS ("table" ' . _literal("($query)") . '); SELECT line FROM r ORDER BY line');
}

1;
