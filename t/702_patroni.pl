# A switchover of a Patroni cluster on etcd, set up as docs/replicate/failover.md says.

use strict;
use warnings;

use JSON::PP                qw(encode_json);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

plan skip_all => 'needs patroni and etcd: tools/install-packages failover' if !have_program('patroni') || !have_program('etcd');

my $folder = PostgreSQL::Test::Utils::tempdir();
my $prefix = $ENV{WALFERRY_TEST_BARE_PREFIX};

sub free_address { return '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port(); }

my ($clients, $peers) = (free_address(), free_address());
my $etcd = Walferry::Test::Process->start(
	[
		'etcd', '--data-dir', "$folder/etcd", '--enable-v2', '--listen-client-urls', "http://$clients", '--advertise-client-urls', "http://$clients",
		'--listen-peer-urls', "http://$peers", '--initial-advertise-peer-urls', "http://$peers", '--initial-cluster', "default=http://$peers"
	]);
$etcd->wait_for_log(qr/ready to serve client requests/);

# The cluster objects give the members their ports and run psql; Patroni starts and stops them.
sub start_member
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $prefix);
	my ($address, $api) = ('127.0.0.1:' . $node->port, free_address());
	my %account = (username => 'postgres');

	append_to_file("$folder/$name.yml", encode_json({
		scope => 'walferry', name => $name, etcd => { host => $clients }, watchdog => { mode => 'off' },
		restapi => { listen => $api, connect_address => $api },
		bootstrap => {
			initdb => [ 'no-sync', { auth => 'trust' }, { encoding => 'UTF8' }, 'no-locale' ],
			dcs => { loop_wait => 1, retry_timeout => 10, ttl => 60, postgresql => { parameters => { wal_level => 'logical', fsync => 'off' } } } },
		postgresql => {
			listen => $address, connect_address => $address, data_dir => $node->data_dir, bin_dir => "$prefix/bin", pgpass => "$folder/$name.pgpass",
			authentication => { superuser => {%account}, replication => {%account} }, basebackup => [ { checkpoint => 'fast' }, 'no-sync' ],
			parameters => { unix_socket_directories => $node->host } } }));
	my $patroni = Walferry::Test::Process->start([ 'patroni', "$folder/$name.yml" ], env => { PGHOST => $node->host, PGPORT => $node->port });
	$patroni->wait_for_log(qr/no action\. I am/);
	return $node, $patroni;
}

sub patronictl
{
	my ($stdin, @args) = @_;
	my $result = Walferry::Test::Process->run([ 'patronictl', '-c', "$folder/one.yml", @args, '--force' ], stdin => $stdin);
	return is($result->{exit}, 0, "patronictl $args[0]") || diag("$result->{stdout}$result->{stderr}");
}

my ($one, $first) = start_member('one');
my ($two, $second) = start_member('two');
my $s = Walferry::Test::Scenario->new($one, new_cluster('target', side => 'target'), 'patroni');
my $name = $s->name;
my ($before, $after) = map { s/\bwalferry:/$name:/r =~ s/\bshop\b/$name/r =~ s/name: walferry/name: $name/r } slurp_file('docs/replicate/failover.md') =~ /^```yaml\n(.*?)^```/msg;

$s->pgbench_init;
wait_until('the database on the replica', sub { $two->psql($name, q{}, extra_params => [ '-c', 'SELECT' ]) == 0 });
patronictl($before, qw(edit-config --apply -));
wait_until('the setting', sub { slurp_file($one->data_dir . '/patroni.dynamic.json') =~ /ignore_slots/ });
my $run = $s->start('run', '--source', $s->conninfo_of($two, $one));
$s->wait_for_catchup;
patronictl($after, qw(edit-config --apply -));

my $load = $s->pgbench(qw(-n -c 2 -R 100 -T 600));
$second->wait_for_log(qr/Logical slot $name is safe to be used after a failover/);
my $copies = $s->target_sql('SELECT array_agg(copy_lsn) FROM walferry_state.tables');
patronictl(q{}, qw(switchover --leader one --candidate two));
$load->wait_for_exit;
$s->fail_over(source => $two);
$s->wait_for_source('SELECT NOT pg_is_in_recovery()');

$s->source_sql('ALTER TABLE pgbench_tellers ADD c int DEFAULT 1');
is($s->pgbench(qw(-n -t 100))->result->{exit}, 0, 'the new leader takes writes');
$s->wait_for_catchup;
$s->is_equal('the running client follows the switchover, and loses nothing');
is($s->target_sql('SELECT array_agg(copy_lsn) FROM walferry_state.tables'), $copies, 'without a copy');
is($run->stop, 0, 'the run ends well');
$_->stop for $first, $second, $etcd;

done_testing();
