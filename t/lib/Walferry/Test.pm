package Walferry::Test;

# A source and a target cluster for a TAP file.  Run it with
# "make tap T=t/NNN_topic.pl"; logs end up in build/log/.
#
#   use Test::More;
#   use Walferry::Test;
#
#   my $pair = Walferry::Test->new;
#   my $s = $pair->scenario('updates');       # a fresh database on each side
#   $s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
#   $s->sync;                                 # run --until now, must exit 0
#   my $run = $s->start('run');               # in the background
#   $s->source_sql('INSERT INTO t VALUES (1)');
#   $s->wait_for_catchup;
#   $s->is_equal('the insert arrives');
#   is($run->stop, 0, 'SIGTERM ends the run');
#   $s->finish;
#   done_testing();
#
# Walferry::Test::Scenario and Walferry::Test::Process list their methods.
#
#   new(%options)       conf, source_conf, target_conf: lines for postgresql.conf;
#                       tcp => 1: listen on 127.0.0.1 too; bare => 1: the source has
#                       none of walferry's files
#   source, target      the PostgreSQL::Test::Cluster objects; each starts at
#                       its first use.  The superuser is "postgres"
#   scenario($label, %options)
#                       createdb, source_createdb, target_createdb: options
#                       for CREATE DATABASE
#
# Exported:
#
#   walferry(@args)     run the client with just these arguments; returns
#                       {exit, stdout, stderr}.  A last argument that is a hash
#                       holds options of Walferry::Test::Process
#   wait_until($what, $code)
#                       poll until $code returns true; dies at the timeout
#   new_cluster($name, %options)
#                       one more started cluster; conf and tcp as above,
#                       side => 'target' for the target's server version,
#                       start => 0 to leave it stopped
#   new_standby($primary, $name, $conf)
#                       a started standby, with a physical slot of its name
#   has_plugin()        false under "make tap BARE=1"
#   decoders()          those that the source has
#   have_program($name) whether it is on the PATH; in CI its absence is fatal
#
# The working directory is a copy of the source tree, and the client and the
# source server's programs come first on the PATH.

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use File::Spec;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils ();
use Test::More ();
use Walferry::Test::Process qw(wait_until);
use Walferry::Test::Scenario;

## no critic (ProhibitAutomaticExportation)
our @EXPORT = qw(walferry wait_until new_cluster new_standby has_plugin decoders have_program);
## use critic

## no critic (RequireLocalizedPunctuationVars)

# PostgreSQL::Test::Utils has cleared this.
$ENV{PGUSER} = 'postgres';

# It also sends stderr to the log alone, which would hide why a test died.
$SIG{__DIE__} = sub { Test::More::diag("died: @_") if defined $^S && !$^S };

## use critic

sub walferry
{
	my @args = @_;
	my $options = ref $args[-1] eq 'HASH' ? pop @args : {};
	return Walferry::Test::Process->run([ 'walferry', @args ], %$options);
}

sub have_program
{
	my ($name) = @_;
	return 1 if grep { -x "$_/$name" } File::Spec->path;
	croak "$name is not on the PATH, and CI may not skip its tests"
	  if $ENV{WALFERRY_TEST_NO_SKIP};
	return 0;
}

sub new_cluster
{
	my ($name, %options) = @_;
	my $side = uc($options{side} // 'source');
	my $prefix = $ENV{"WALFERRY_TEST_${side}_PREFIX"}
	  // croak 'run this file through "make tap"';
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $prefix);

	PostgreSQL::Test::Utils::system_or_bail('cp', '-Rp', "$prefix/template",
		$node->data_dir);
	mkdir $_ for $node->backup_dir, $node->archive_dir;
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		'port = ' . $node->port,
		"unix_socket_directories = '" . $node->host . "'",
		'restart_after_crash = off',
		'log_replication_commands = on',
		$options{tcp} ? "listen_addresses = '127.0.0.1'" : (),
		$options{conf} // ());
	$node->start if $options{start} // 1;
	return $node;
}

sub has_plugin
{
	return $ENV{WALFERRY_TEST_SOURCE_PREFIX} ne $ENV{WALFERRY_TEST_BARE_PREFIX};
}

sub decoders
{
	return (has_plugin() ? 'walferry' : (), 'pgoutput');
}

sub new_standby
{
	my ($primary, $name, $conf) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $primary->install_path);

	$primary->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('$name', true)");
	$primary->backup($name);
	$node->init_from_backup($primary, $name, has_streaming => 1);
	$node->append_conf('postgresql.conf', join "\n", "primary_slot_name = '$name'", 'hot_standby_feedback = on',
		"primary_conninfo = '" . $primary->connstr . " user=postgres dbname=postgres application_name=$name'", $conf // ());
	$node->start;
	return $node;
}

my $pairs = 0;

sub new
{
	my ($class, %options) = @_;
	my $suffix = ++$pairs > 1 ? $pairs : q{};
	return bless { options => \%options, suffix => $suffix }, $class;
}

sub _cluster
{
	my ($self, $side) = @_;
	my $options = $self->{options};
	return $self->{$side} //= new_cluster(
		$side . $self->{suffix},
		side => $side eq 'source' && $options->{bare} ? 'bare' : $side,
		tcp => $options->{tcp},
		conf => join("\n", grep { defined } @$options{ 'conf', "${side}_conf" }));
}

sub source { return shift->_cluster('source'); }
sub target { return shift->_cluster('target'); }

sub scenario
{
	my ($self, $label, %options) = @_;
	return Walferry::Test::Scenario->new($self->source, $self->target,
		$label // 'scenario', %options);
}

1;
