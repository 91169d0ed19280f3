package Walferry::Bench::Pglogical;

# pglogical as a contestant.  It batches inserts only when a conflict is an
# error; binary transfer and asynchronous commits are its defaults.

use strict;
use warnings;

use Walferry::Bench qw(rounds timed);
use Walferry::Bench::Site;
use Walferry::Test::Process qw(wait_until);

my $CONF = <<'CONF';
shared_preload_libraries = 'pglogical'
pglogical.conflict_resolution = error
pglogical.batch_inserts = on
CONF

sub _new_site
{
	my ($workload) = @_;
	my $site = Walferry::Bench::Site->new($workload, conf => $CONF);
	my $conninfo = $site->source_conninfo;

	$site->allow_plugins('pglogical', 'pglogical_output');
	$site->source_sql(<<~"SQL");
		CREATE EXTENSION pglogical;
		SELECT pglogical.create_node('source', '$conninfo');
		SELECT pglogical.replication_set_add_table(
		         CASE WHEN relhasindex THEN 'default' ELSE 'default_insert_only' END, oid)
		FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
		SQL
	return $site;
}

sub _create_node
{
	my ($site, $round) = @_;
	my $conninfo = $site->target_conninfo($round);
	return $site->target_sql($round,
		"CREATE EXTENSION pglogical; SELECT pglogical.create_node('round$round', '$conninfo')");
}

sub _subscribe
{
	my ($site, $round, $copy) = @_;
	my $conninfo = $site->source_conninfo;

	$site->target_sql($round, <<~"SQL");
		SELECT pglogical.create_subscription('round$round', '$conninfo',
		         synchronize_structure => $copy, synchronize_data => $copy)
		SQL
	return $site->wait_for_target($round,
		q{SELECT sync_status = 'r' FROM pglogical.local_sync_status WHERE sync_relname IS NULL});
}

sub drain
{
	my ($class, $workload) = @_;
	my $site = _new_site($workload);

	for my $round (rounds())
	{
		$site->create_loaded_target($round);
		_create_node($site, $round);
		_subscribe($site, $round, 'false');
		$site->target_sql($round, "SELECT pglogical.alter_subscription_disable('round$round', true)");
	}
	wait_until('the senders to end',
		sub { $site->source_sql('SELECT bool_or(active) FROM pg_replication_slots') eq 'f' });
	$site->write_backlog;

	return sub {
		my ($round) = @_;
		my $drain = sub {
			$site->target_sql($round, "SELECT pglogical.alter_subscription_enable('round$round', true)");
			$site->wait_for_backlog_end($round);
		};
		return $site->measure($round, sub { timed($drain) });
	};
}

sub copy
{
	my ($class, $workload) = @_;
	my $site = _new_site($workload);

	return sub {
		my ($round) = @_;
		my $copy = sub { _subscribe($site, $round, 'true') };
		$site->create_target($round);
		_create_node($site, $round);
		return $site->measure($round, sub { timed($copy) });
	};
}

1;
