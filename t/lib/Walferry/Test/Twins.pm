package Walferry::Test::Twins;

# Two targets of one scenario's source: one is applied to in batches, the other
# with --batch-rows 1.  The first is the scenario's own.
#
#   new($scenario)
#   target_sql($sql)    on both; returns both results
#   sync(@args)         run --until now for both
#   is_same($sql, $test_name)
#                       the query gives the same on both; returns that
#   log_query           the conflict log, without what may differ
#   finish

use strict;
use warnings;

use Test::More;
use Walferry::Test::Compare;

sub new
{
	my ($class, $scenario) = @_;
	my $twin = $scenario->name . '_twin';
	$scenario->target->safe_psql('postgres', "CREATE DATABASE $twin");
	return bless { scenario => $scenario, twin => $twin }, $class;
}

sub target_sql
{
	my ($self, $sql) = @_;
	my $scenario = $self->{scenario};
	return map { Walferry::Test::Compare::query($scenario->target, $_, $sql) }
	  $scenario->dbname, $self->{twin};
}

sub sync
{
	my ($self, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $scenario = $self->{scenario};
	my $conninfo = $scenario->target_conninfo . " dbname=$self->{twin}";

	$scenario->sync(@args);
	$scenario->sync(@args, '--batch-rows', 1, '--name', $self->{twin}, '--target', $conninfo);
	return;
}

sub is_same
{
	my ($self, $sql, $test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($batched, $in_order) = $self->target_sql($sql);
	is_deeply([ split /\n/, $batched ], [ split /\n/, $in_order ], $test_name);
	return $batched;
}

sub log_query
{
	return <<'SQL';
SELECT conflict, resolution, op, table_name, key, md5(new_row::text), md5(old_row::text),
  md5(target_row::text), columns, lsn, xid, sqlstate
FROM walferry_state.conflicts ORDER BY id;
SELECT conflict, count FROM walferry_state.conflict_counts ORDER BY 1;
SQL
}

sub finish
{
	my ($self) = @_;
	$self->{scenario}->finish;
	$self->{scenario}->target->safe_psql('postgres', "DROP DATABASE $self->{twin} WITH (FORCE)");
	return;
}

1;
