package Walferry::Test::Schema;

# Compares the schemas of a scenario's two databases with pg_dump.
#
#   is_same_schema($s, $test_name)      counts as a test
#   is_in_step($s, $test_name)          waits for the background run, then
#                                       compares schemas and rows
#   warnings_of($s)                     what the replication has warned of
#   omissions_of($s)                    what it has left out

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use Test::More;
use Walferry::Test::Process;

our @EXPORT_OK = qw(is_same_schema is_in_step warnings_of omissions_of);

sub _dump
{
	my ($side, $conninfo) = @_;
	my $result = Walferry::Test::Process->run(
		[
			$ENV{"WALFERRY_TEST_${side}_PREFIX"} . '/bin/pg_dump', '--schema-only',
			'--no-publications', '--exclude-schema=walferry*', $conninfo
		]);
	croak "pg_dump failed: $result->{stderr}" if $result->{exit};
	return join q{}, grep { !/\A(?:--|\\|\n)|EXTENSION.* walferry\b|pg_attver/ }
	  split /^/, $result->{stdout} =~ s/^\w+ EVENT TRIGGER walferry_[^;]*;\n//mgr;
}

# Versions spell some definitions differently, so the source's schema takes a
# detour through a database of the target's version.
sub _source_dump
{
	my ($s) = @_;
	my $dump = _dump('SOURCE', $s->source_conninfo);
	return $dump if $s->source->pg_version == $s->target->pg_version;

	$s->target->safe_psql('postgres',
		'DROP DATABASE IF EXISTS detour; CREATE DATABASE detour');
	$s->target->safe_psql('detour', $dump);
	return _dump('TARGET', $s->target->connstr('detour') . ' user=postgres');
}

sub is_same_schema
{
	my ($s, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($expected, $found) = (_source_dump($s), _dump('TARGET', $s->target_conninfo));
	my %surplus;

	# A newer server makes up names for what an older one does not have.
	if ($s->source->pg_version != $s->target->pg_version)
	{
		s/ CONSTRAINT \w+_not_null\d*\b|^ +multirange_type_name.*\n//mg for $expected, $found;
	}
	$surplus{$_}++ for split /\n/, $expected;
	$surplus{$_}-- for split /\n/, $found;
	return ok($expected eq $found, $test_name) || diag(
		join "\n",
		map    { ($surplus{$_} > 0 ? 'source: ' : 'target: ') . $_ }
		  grep { $surplus{$_} } sort keys %surplus);
}

sub is_in_step
{
	my ($s, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$s->wait_for_catchup;
	$s->wait_for_target(
		<<~'SQL');
		SELECT NOT EXISTS (SELECT FROM walferry_state.tables WHERE status NOT IN ('ready', 'ignored'))
		   AND NOT EXISTS (SELECT FROM walferry_state.notes WHERE key ~ '^ddl (validate|refresh) ')
		SQL
	is_same_schema($s, "$test_name: the schemas agree");
	return $s->is_equal("$test_name: the rows agree");
}

sub warnings_of
{
	my ($s) = @_;
	return $s->target_sql('SELECT message FROM walferry_state.warnings ORDER BY id');
}

sub omissions_of
{
	my ($s) = @_;
	return $s->target_sql("SELECT value FROM walferry_state.notes WHERE key ~ '^omitted ' ORDER BY 1");
}

1;
