# The decoding process does not grow with the size of a transaction, or with their number.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

plan skip_all => 'needs /proc/PID/status' unless -r "/proc/$$/status";

my $node = new_cluster('source', conf => "logical_decoding_work_mem = 1MB\nshared_buffers = 2MB");

$node->safe_psql('postgres', 'CREATE TABLE item (id int, n numeric, tags text[], span interval, body text)');

my %readers;
for my $format (qw(json compact))
{
	$node->safe_psql('postgres', "SELECT pg_create_logical_replication_slot('$format', 'walferry')");
	$readers{$format} = Walferry::Test::Process->start(
		[
			'pg_recvlogical', '--no-loop', '-d', $node->connstr('postgres'),
			'-S', $format, '-o', "format=$format", '--start', '-f', '/dev/null'
		]);
}

# Writes one large transaction and many small ones. Returns each walsender's peak size in kB.
sub peaks_after
{
	my ($rows) = @_;
	my $row = q{g, g / 7.0, ARRAY[g::text, 'x'], g * interval '1 s', repeat('é', 200)};
	my $lsn = $node->safe_psql(
		'postgres', <<"SQL");
INSERT INTO item SELECT $row FROM generate_series(1, $rows) g;
DO \$\$ BEGIN FOR g IN 1 .. $rows / 10 LOOP INSERT INTO item SELECT $row; COMMIT; END LOOP; END \$\$;
TRUNCATE item;
SELECT pg_current_wal_flush_lsn();
SQL
	$node->poll_query_until('postgres', "SELECT count(*) = 2 FROM pg_stat_replication WHERE sent_lsn >= '$lsn'")
	  or die 'the readers did not catch up';

	my %peaks;
	for my $format (keys %readers)
	{
		my $pid = $node->safe_psql('postgres',
			"SELECT active_pid FROM pg_replication_slots WHERE slot_name = '$format'");
		($peaks{$format}) = slurp_file("/proc/$pid/status") =~ /^VmHWM:\s+(\d+) kB/m or die 'no VmHWM';
	}
	return \%peaks;
}

# The first round is large enough to fill the server's own buffers. The second is about 100 MB of
# output, in which a leak of 32 bytes a row would show.
my $small = peaks_after(20_000);
my $large = peaks_after(200_000);
for my $format (sort keys %readers)
{
	cmp_ok($large->{$format} - $small->{$format}, '<', 5000, "$format: ten times the rows take no more memory");
	$readers{$format}->kill9;
}

done_testing();
