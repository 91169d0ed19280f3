# --copy-from: the rows come from a standby, and the stream from the source.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(capture apply);

my $pair = Walferry::Test->new(source_conf => q{log_statement = 'all'});
my $standby = new_standby($pair->source, 'reader');
my $s = $pair->scenario('standby');
my @from = ('--copy-from', $s->conninfo_of($standby));
my $READS = qr/COPY .*pgbench_\w+.* TO STDOUT/;

# A commit that was copied and streamed, or neither, shows in the history, which has no key.
sub under_load
{
	my ($code) = @_;
	my $load = $s->pgbench(qw(-n -c 2 -T 600));
	$s->wait_for_source(q{SELECT count(*) = 2 FROM pg_stat_activity WHERE application_name = 'pgbench'});
	$code->();
	$load->stop;
	return $s->wait_for_source(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
}

$s->pgbench_init;
$pair->source->wait_for_catchup($standby, 'replay', $pair->source->lsn('flush'));
$s->walferry_exits([ qw(run --until now --copy-from), $s->source_conninfo ], 1, qr/not a standby of the source/, 'a primary is refused');
like($s->walferry_exits([ 'check', '--copy-from', $s->conninfo_of($standby) =~ s/dbname=\w+/dbname=postgres/r ], 3)->{stdout},
	qr/not a standby of the source.*database postgres/s, 'and check finds another database');

under_load(sub {
	$s->sync(@from);
	$s->source_sql('ALTER TABLE pgbench_tellers ALTER tbalance TYPE bigint USING tbalance + 1');
	$s->walferry_ok([ 'resync', @from, 'pgbench_history' ]) for 1 .. 3;
});
$s->sync(@from);
$s->is_equal('the first copy and later ones meet the stream exactly');
is($s->target_sql('SELECT count(*) FROM walferry_state.conflicts'), 0, 'with no conflict');
like(slurp_file($standby->logfile), $READS, 'the standby has sent the rows');
unlike(slurp_file($pair->source->logfile), $READS, 'and the source none');
$s->finish;

$s = $pair->scenario('trail');
@from = ('--copy-from', $s->conninfo_of($standby));
$s->pgbench_init;
$pair->source->wait_for_catchup($standby, 'replay', $pair->source->lsn('flush'));
under_load(sub { capture($s, @from) });
capture($s, @from);
apply($s);
$s->is_equal('so does the copy of a trail');

$standby->safe_psql('postgres', 'ALTER SYSTEM SET hot_standby_feedback = off');
$standby->restart;
like($s->walferry_exits([ 'check', '--name', 'other', @from ], 3)->{stdout}, qr/would cancel the copy.*hot_standby_feedback/s, 'a standby without feedback is refused');
$s->finish;

done_testing();
