# One capture feeds two targets through SeaweedFS's S3 store, with rclone as the pump.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;
use Walferry::Test::Trail qw(:all);

for my $program (qw(weed rclone))
{
	plan skip_all => "$program is not on the PATH" if !have_program($program);
}

my $pair = Walferry::Test->new;
my $s = $pair->scenario('everything');
my $reports = $pair->scenario('reports');
my $folder = $s->tempdir;
my $sockets = PostgreSQL::Test::Utils::tempdir_short();
my %port = map { $_ => PostgreSQL::Test::Cluster::get_free_port() }
  map { ("$_.port", "$_.port.grpc") } qw(master volume filer s3);

write_bytes("$folder/s3.json", <<'JSON');
{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}]}]}
JSON
write_bytes("$folder/rclone.conf", <<"CONF");
[store]
type = s3
provider = SeaweedFS
env_auth = false
access_key_id = dummy
secret_access_key = dummy-secret
region = us-east-1
endpoint = http://127.0.0.1:$port{'s3.port'}
CONF
mkdir "$folder/store";

# Neither program may pick up a proxy, credentials or settings from outside.
my %environment = (
	env => {
		(map { $_ => undef } grep { /_proxy\z|\A(?:AWS|RCLONE|WEED)_/i } keys %ENV),
		HOME => $folder,
		AWS_EC2_METADATA_DISABLED => 'true',

		# A new master makes one volume at once, and more only after a pause.
		WEED_MASTER_VOLUME_GROWTH_COPY_1 => 1
	});

my $store = Walferry::Test::Process->start(
	[
		'weed', '-logtostderr', 'server', '-s3', "-dir=$folder/store", "-s3.config=$folder/s3.json",
		'-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false', '-master.peers=none',
		'-s3.port.iceberg=0', '-master.volumeSizeLimitMB=16', '-volume.max=30',
		'-volume.minFreeSpace=16MiB', '-volume.preStopSeconds=0',
		"-filer.localSocket=$sockets/filer", "-s3.localSocket=$sockets/s3",
		map { "-$_=$port{$_}" } sort keys %port
	],
	%environment);

# It names these after our ports, and has no flag to put them elsewhere.
END
{
	local $?;    ## no critic (RequireInitializationForLocalVars)
	if ($store)
	{
		$store->kill9;
		unlink map { "/tmp/seaweedfs-$_-grpc-$port{\"$_.port.grpc\"}.sock" } qw(master volume filer s3);
	}
}

sub rclone
{
	my @args = @_;
	return Walferry::Test::Process->run(
		[ 'rclone', '--config', "$folder/rclone.conf", '--retries=1', '--low-level-retries=2', @args ],
		%environment);
}

# SeaweedFS answers some uploads that run side by side with an internal error.
# Like any pump, this one tries again in its next round.
sub pump
{
	my ($verb, $from, $to) = @_;
	my $result = rclone($verb, '--transfers=1', '--immutable', '--include', '*.trail', $from, $to);
	note("rclone failed: $result->{stderr}") if $result->{exit} != 0;
	return;
}

sub prune
{
	my ($lowest) = $s->target_sql(
		sprintf q{SELECT least(position, '%s') FROM walferry_state.replications},
		$reports->target_sql('SELECT position FROM walferry_state.replications'));
	return like(walferry('prune-trail', '--trail', trail_of($s), '--before', $lowest)->{stdout},
		qr/\Aremoved [1-9]/, 'the segments that both targets have are pruned');
}

$s->source_sql(<<'SQL');
CREATE TABLE accounts (id serial PRIMARY KEY, balance int, card text);
CREATE TABLE audit (line text);
INSERT INTO accounts (balance, card) SELECT g, md5(g::text) FROM generate_series(1, 5000) g;
SQL
$reports->target_sql('CREATE TABLE balances (id int PRIMARY KEY, amount int)');
my @reports_flags = ('--trail', "$folder/reports", '--config', $reports->config(<<'YAML'));
include: [public.accounts]
tables:
  public.accounts: {target: public.balances, rename: {balance: amount}, exclude-columns: [card]}
YAML

my $capture =
  $s->start('capture', '--trail', trail_of($s), '--segment-size', '32kB', '--segment-age', 1);
$s->start('apply', '--trail', "$folder/everything");
$reports->start('apply', @reports_flags);
$capture->wait_for_log(qr/capturing from/);
wait_until(
	'the store',
	sub {
		$store->running or BAIL_OUT('weed has ended: ' . $store->stderr);

		# An empty object would be taken before the store has a volume to write to.
		return rclone('copyto', "$folder/s3.json", 'store:trails/ready')->{exit} == 0;
	},
	0.5);

for my $round (1 .. 2)
{
	my $verb = $round == 1 ? 'copy' : 'sync';
	prune() if $round == 2;
	$s->source_sql(<<~"SQL");
		UPDATE accounts SET balance = balance + 1, card = md5(card) WHERE id % 3 = $round;
		DELETE FROM accounts WHERE id % 100 = $round;
		INSERT INTO audit VALUES ('round $round');
		SQL
	my $arrived = "SELECT position >= '" . source_now($s) . "' FROM walferry_state.replications";
	wait_until(
		'both targets',
		sub {
			pump($verb, trail_of($s), 'store:trails/shop');
			pump($verb, 'store:trails/shop', "$folder/$_") for qw(everything reports);
			return 2 == grep {
				(eval { $_->target_sql($arrived) } // q{}) eq 't'
			} $s, $reports;
		});
	$s->is_equal("round $round: the full target is equal");
	is( $reports->target_sql('TABLE balances ORDER BY id'),
		$s->source_sql('SELECT id, balance FROM accounts ORDER BY id'),
		'and so is the mapped one');
}
my $first = '000000000001.trail';
like(rclone('lsf', 'store:trails/shop')->{stdout}, qr/\A(?!$first)\d+[.]trail$/m, 'sync prunes the store');
ok(!-e "$folder/$_/$first", "and the folder of $_") for qw(everything reports);
is($reports->target_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"),
	'balances', 'which has nothing else');
is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 1, 'one slot feeds both');

$_->finish for $s, $reports;
done_testing();
