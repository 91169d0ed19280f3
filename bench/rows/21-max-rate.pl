# How closely a copy and a comparison keep to --max-rate.

use strict;
use warnings;

use List::Util      qw(sum);
use Walferry::Bench qw(row race report timed_command);
use Walferry::Bench::Client;

my $RATE = 20 * 1024 * 1024;
my $WITHIN_PERCENT = 10;

sub percent_off
{
	my ($bytes, $seconds) = @_;
	return 100 * abs($bytes / $seconds / $RATE - 1);
}

row('max-rate' => sub {
	my $client = Walferry::Bench::Client->new('copy', config => "max-rate: $RATE\n",
		source_sql => 'ALTER TABLE ledger DROP CONSTRAINT ledger_pkey; DROP INDEX ledger_account_at_idx, ledger_trace_idx');
	my $site = $client->site;
	my @tables = split /\n/, $site->source_sql(q{SELECT tablename FROM pg_tables WHERE schemaname = 'public'});
	my $stored = $site->source_sql(q{SELECT sum(pg_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace});
	my $file = $site->source->basedir . '/rows';
	my $sent = sum(map { $site->source_sql("COPY $_ TO '$file' (FORMAT binary)"); -s $file } @tables);

	my %copies = race(walferry => sub { $site->create_target($_[0]); percent_off($sent, $client->measure_sync($_[0])) });
	my %comparisons = race(walferry => sub {
		my (undef, undef, @flags) = $client->run_command($_[0]);
		return percent_off($stored, timed_command('walferry', 'verify', @flags));
	});
	report('copy, distance from --max-rate', \%copies, unit => '%', limit => $WITHIN_PERCENT);
	report('verify, distance from --max-rate', \%comparisons, unit => '%', limit => $WITHIN_PERCENT);
});
