# Metrics, the health check, the JSON log, a run's warnings, and what contrib/monitoring ships.

use strict;
use warnings;

use HTTP::Tiny;
use JSON::PP                qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new(source_conf => 'max_slot_wal_keep_size = 1GB');
my $http = HTTP::Tiny->new(proxy => undef, http_proxy => undef, keep_alive => 0);
my $s = $pair->scenario('monitoring');
my $name = $s->name;
my $odd = qq{"a""b\\c\nd"};

$s->walferry_exits([ 'run', '--metrics-address', 'http' ], 2, qr/metrics/, 'a port is a number');
$s->source_sql(<<~"SQL");
	CREATE TABLE t (id int PRIMARY KEY, n int);
	CREATE TABLE $odd (id int PRIMARY KEY);
	INSERT INTO t SELECT generate_series(1, 100);
	SQL
my $run = $s->start(qw(run --metrics-address 0 --log-format json --long-transaction 1));
$run->wait_for_log(qr/serving metrics/);
my ($url, $port) = $run->stderr =~ m{(http://127\.0\.0\.1:(\d+))/metrics};
ok($port, 'without a host it listens on loopback');
$s->walferry_exits([ 'run', '--metrics-address', "127.0.0.1:$port" ], 1, qr/could not listen/);

sub samples
{
	my $page = $http->get("$url/metrics")->{content};
	return { map { s/\{name="$name",?/{/r =~ s/\{\}//r } $page =~ /^walferry_(.*) (\S+)$/mg };
}

sub wait_for_sample
{
	my ($sample, $condition) = @_;
	return wait_until($sample,
		sub { my $all = samples(); defined $all->{$sample} && $condition->($all->{$sample}) && $all });
}

$s->wait_for_catchup;
$s->target_sql('DELETE FROM t WHERE id = 100');
$s->source_sql(<<~"SQL");
	INSERT INTO $odd VALUES (1), (2);
	UPDATE t SET n = 1 WHERE id <= 7;
	DELETE FROM t WHERE id > 97;
	SQL
$s->wait_for_catchup;
wait_for_sample('rows_total{schema="public",table="t",op="delete"}', sub { shift == 3 });
my $samples = wait_for_sample('lag_bytes', sub { shift == 0 });
my %expected = (
	'state{state="streaming"}' => 1,
	'rows_total{schema="public",table="t",op="update"}' => 7,
	'rows_total{schema="public",table="a\"b\\\\c\nd",op="insert"}' => 2,
	'conflicts_total{conflict="delete-missing"}' => 1,
	copy_tables => 2,
	copy_tables_done => 2,
	copy_rows_total => 100,
	reconnects_total => 0);
is_deeply({ %$samples{ keys %expected } }, \%expected, 'the metrics count what happened');
cmp_ok($samples->{$_}, '>', 0, $_) for qw(batch_duration_seconds_count safe_wal_bytes);
is($http->get("$url/health")->{status}, 200, 'a streaming run is healthy');
is($http->get("$url/other")->{status}, 404, 'nothing else is served');
is($http->post("$url/metrics")->{status}, 405, 'and nothing is taken');

my $page = $http->get("$url/metrics")->{content};
my %served = map { $_ => 1 } $page =~ /^(?:# TYPE )?(walferry_\w+)/mg;
my @queries = map { $_->{expr} }
  map { @{ $_->{targets} } } @{ decode_json(slurp_file('contrib/monitoring/dashboard.json'))->{panels} };
my $shipped = join "\n", @queries, slurp_file('contrib/monitoring/alerts.yml');
my $manual = slurp_file('docs/operate/monitoring.md');
is_deeply([ grep { !$served{$_} } $shipped =~ /(walferry_\w+)/g ],
	[], 'alerts and dashboard use only metrics that are served');

# Prometheus adds the first two.
my %labels = map { $_ => 1 } qw(job instance), $page =~ /[{,](\w+)="/g;
my $files = join "\n", map { slurp_file("contrib/monitoring/$_") } qw(dashboard.json alerts.yml);
my @named = map { split /, / } grep { defined }
  $files =~ /\b(?:by|on|ignoring) \(([^)]+)\)|\{\{(\w+)\}\}|\{(\w+)=|\$labels[.](\w+)/g;
is_deeply([ grep { !$labels{$_} } @named ], [], 'and only their labels');
is_deeply([ grep { $manual !~ /`$_`/ } $page =~ /^# TYPE (\w+)/mg ], [], 'each metric is in the manual');

SKIP:
{
	skip 'promtool is not installed', 4 if !have_program('promtool');
	my $rules = join q{}, "groups:\n- name: dashboard\n  rules:\n",
	  map { "  - {record: panel, expr: '" . s/\$__rate_interval/5m/gr . "'}\n" } @queries;
	for my $args (
		[qw(check metrics)],
		[qw(check rules contrib/monitoring/alerts.yml)],
		[qw(test rules contrib/monitoring/alerts_test.yml)],
		[ qw(check rules --lint=none), $s->config($rules) ])
	{
		my $result = Walferry::Test::Process->run([ 'promtool', @$args ], stdin => $page);
		is($result->{exit}, 0, "promtool @$args") or diag($result->{stdout}, $result->{stderr});
	}
}

# An open transaction keeps the slot's WAL, which grows up to the limit.
$s->source_sql("BEGIN; INSERT INTO t VALUES (200); PREPARE TRANSACTION 'slow'");
$run->wait_for_log(qr/a long transaction on the source.*slow/);
is(samples()->{long_transactions}, 1, 'a long transaction is warned about');
unlike($run->stderr, qr/about to be lost/, 'with WAL to spare');
$s->source_sql(
	'SELECT pg_switch_wal(); CREATE TEMP TABLE a (); SELECT pg_switch_wal();'
	  . "ALTER SYSTEM SET max_slot_wal_keep_size = '16MB'; SELECT pg_reload_conf()");
$run->wait_for_log(qr/about to be lost.*max_slot_wal_keep_size/);
is(decode_json($s->walferry('status', '--json')->{stdout})->{slot}{wal},
	'at-risk', 'run and status warn before the WAL is lost');
$s->source_sql("ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf(); COMMIT PREPARED 'slow'");

$s->target->stop;
$s->source_sql('INSERT INTO t VALUES (201)');
wait_for_sample('reconnects_total', sub { shift > 0 });
is($http->get("$url/health")->{status}, 503, 'without its target it is not healthy');
$s->target->start;
$s->wait_for_catchup;
is($http->get("$url/health")->{status}, 200, 'and then it is again');

# The thread that watches the source reads this view.
my $blocker = $s->source_session;
$blocker->query_safe('BEGIN; ALTER VIEW pg_catalog.pg_prepared_xacts OWNER TO postgres');
$s->wait_for_source('SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
$s->target_sql('ALTER TABLE t ADD CHECK (id < 300)');
$s->source_sql('INSERT INTO t VALUES (300)');
is($run->wait_for_exit, 4, 'a watcher that gets no answer does not hold up the exit');
$blocker->quit;

my @entries = map { decode_json($_) } split /\n/, $run->stderr;
is_deeply([ grep { $_->{time} !~ /\A\d{4}-.*Z\z/ || !$_->{level} || !$_->{message} } @entries ],
	[], 'each line of the log is JSON with time, level and message');
ok((grep { $_->{level} eq 'warning' && $_->{detail} && $_->{hint} } @entries),
	'detail and hint are fields');
is_deeply([ @{ $entries[-1] }{qw(level sqlstate)} ], [ 'error', '23514' ], 'and so is the SQLSTATE');
$s->finish;

$s = $pair->scenario('capture');
$name = $s->name;
$s->source_sql("CREATE TABLE t AS SELECT E'two\\nlines' FROM generate_series(1, 100)");
my $capture = $s->start(qw(capture --metrics-address 0 --trail), $s->tempdir . '/trail');
$capture->wait_for_log(qr/capturing from/);
($url) = $capture->stderr =~ m{(http://127\.0\.0\.1:\d+)/metrics};
is(samples()->{copy_rows_total}, 100, 'capture counts the rows that it copies');
$s->finish;

done_testing();
