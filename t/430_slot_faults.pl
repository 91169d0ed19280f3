# A slot or a side that is no longer what the stored position belongs to.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my @RUN = ('run', '--until', 'now');

sub started
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql('CREATE TABLE t (n int); INSERT INTO t VALUES (1)');
	$s->sync;
	$s->source_sql('INSERT INTO t VALUES (2)');
	return $s;
}

# The run must refuse, apply nothing, and give a hint that works.
sub refuses_and_recovers
{
	my ($s, $pattern) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $before = $s->target_sql('TABLE t');

	$s->source_sql('INSERT INTO t VALUES (3)');
	my $refusal = $s->walferry_exits(\@RUN, 1, $pattern);
	$s->walferry_exits(['verify'], 1, $pattern);
	$s->walferry_exits([ 'cutover', '--fence' ], 1, qr/$pattern.*The fence is not up/s);
	is($s->target_sql('TABLE t'), $before, 'nothing is applied across the gap');

	my ($before_run, $command) = $refusal->{stderr} =~ /(.*?)"walferry (run [^"]+)"/s;
	my $run = [ split q{ }, $command ];
	$s->walferry_ok([split], "the hint's $_") for $before_run =~ /"walferry ([^"]+)"/g;
	$s->walferry_ok([ @$run, '--until', 'now' ], "the hint's @$run");
	$s->is_equal;
	$s->finish;
	return;
}

sub fill_wal
{
	my ($segments) = @_;
	$pair->source->safe_psql('postgres', 'CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal();' x $segments);
	return;
}

subtest 'the slot is dropped' => sub {
	my $s = started('dropped');
	$s->wait_for_source('SELECT NOT active FROM pg_replication_slots');
	$s->source_sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	refuses_and_recovers($s, qr/slot "\w+" is missing/);
};

subtest 'the slot is recreated further on' => sub {
	my $s = started('recreated');
	my $name = $s->name;
	$s->wait_for_source('SELECT NOT active FROM pg_replication_slots');
	$s->source_sql(<<~"SQL");
		SELECT pg_drop_replication_slot('$name');
		SELECT set_config(name, 'walferry', false) FROM pg_settings WHERE name = 'output_plugin_libraries';
		SELECT pg_create_logical_replication_slot('$name', 'walferry');
		SQL
	refuses_and_recovers($s, qr/is ahead of the stored position/);
};

subtest 'the slot is invalidated' => sub {
	my $s = started('invalidated');
	$s->source_sql('ALTER SYSTEM SET max_slot_wal_keep_size = 1; SELECT pg_reload_conf()');
	wait_until(
		'the slot to be lost',
		sub {
			fill_wal(2);
			$s->source_sql('CHECKPOINT; SELECT wal_status FROM pg_replication_slots') eq 'lost';
		});
	$s->source_sql('ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf()');
	refuses_and_recovers($s, qr/has been invalidated/);
};

subtest 'the target is restored from an older backup' => sub {
	my $s = started('restored');
	my $name = $s->dbname;
	$s->target->safe_psql('postgres', "CREATE DATABASE backup TEMPLATE $name");
	$s->sync;
	$s->target->safe_psql('postgres', "DROP DATABASE $name WITH (FORCE); ALTER DATABASE backup RENAME TO $name");
	refuses_and_recovers($s, qr/is ahead of the stored position.*restored from a backup/s);
};

subtest q{another cluster is at the source's address} => sub {
	my $s = started('impostor');
	my $name = $s->name;
	my $source = $s->source;
	my $data = $source->data_dir;

	$source->stop;
	rename $data, "$data.real" or die "could not rename $data: $!";
	{
		local $ENV{PATH} = $source->config_data('--bindir') . ":$ENV{PATH}";
		PostgreSQL::Test::Utils::system_or_bail('initdb', '--no-sync', '--auth=trust', '--username=postgres', $data);
	}
	PostgreSQL::Test::Utils::system_or_bail('cp', "$data.real/postgresql.conf", $data);
	$source->start;
	$source->safe_psql('postgres', "CREATE DATABASE $name");
	$s->source_sql("CREATE TABLE t (n int); SELECT pg_create_logical_replication_slot('$name', 'pgoutput')");
	$s->walferry_exits($_, 1, qr/the source is not the cluster/) for \@RUN, ['verify'], [ 'resync', 't' ], [ 'cutover', '--fence' ];
	is($s->target_sql('TABLE t'), 1, 'the target is untouched');

	$source->stop;
	rename $data, "$data.other" or die "could not rename $data: $!";
	rename "$data.real", $data or die "could not rename $data.real: $!";
	$source->start;
	$s->sync;
	$s->is_equal('with the right one back, the replication goes on');
	$s->finish;
};

subtest 'another database fills the WAL while ours is idle' => sub {
	my $s = started('idle');
	my $run = $s->start('run');
	$s->wait_for_catchup;
	fill_wal(2);
	my $end = $s->source_sql('SELECT pg_current_wal_lsn()');

	# A slot lets go of WAL only at a record of running transactions, which a checkpoint writes.
	$s->wait_for_source("CHECKPOINT; SELECT restart_lsn >= '$end' FROM pg_replication_slots");
	pass('the slot follows');
	$run->kill9;
	$s->source_sql('INSERT INTO t VALUES (3)');
	$s->sync;
	$s->is_equal('and never passes the stored position');
	$s->finish;
};

done_testing();
