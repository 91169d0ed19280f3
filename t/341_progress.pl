# --max-rate, and what status and the metrics say of long work.

use strict;
use warnings;

use HTTP::Tiny;
use JSON::PP qw(decode_json);
use Test::More;
use Time::HiRes qw(time);
use Walferry::Test;
use Walferry::Test::Copy qw(add_gate hold_gate);

my $pair = Walferry::Test->new;
my $s = $pair->scenario('progress');
my $http = HTTP::Tiny->new(proxy => undef, http_proxy => undef, keep_alive => 0);

sub wait_for_progress
{
	my ($work, $slower) = @_;
	return wait_until("$work to wait for $slower", sub {
		my $pace = decode_json($s->walferry(qw(status --json))->{stdout})->{progress}{$work};
		$pace && $pace->{slower} eq $slower && $pace;
	});
}

$s->source_sql(q{CREATE TABLE t (id int PRIMARY KEY, pad text); INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 20000) g});
$s->walferry_exits([qw(run --max-rate fast)], 2, qr/max-rate/, 'a rate is a size');

my $run = $s->start(qw(run --max-rate 256kB --metrics-address 0));
my $copy = wait_for_progress(copy => 'max-rate');
my ($url) = $run->stderr =~ m{(http://\S+/metrics)};
cmp_ok($copy->{bytes_per_second}, '<', 512 * 1024, 'status has the rate of the copy');
like($s->walferry('status')->{stdout}, qr{^copy .*/s, .*--max-rate holds it back}m, 'in words too');
like($http->get($url)->{content}, qr/^walferry_progress_slower\{.*work="copy",side="max-rate"\} 1$/m, 'and so have the metrics');
is($run->stop, 0, 'a signal ends the wait');
$s->sync;

# No machine is so slow that this fails.
my $started = time;
$s->walferry_ok([qw(verify --max-rate 20MB)]);
cmp_ok(time - $started, '>', 0.9, 'verify keeps to the rate');
$s->target_sql('DELETE FROM t WHERE id = 7777');
like($s->walferry_exits([qw(verify --max-rate 1GB)], 3)->{stdout}, qr/7777/, 'and finds a row all the same');
$s->walferry_ok([qw(verify --repair --max-rate 1GB)]);

$s->target_sql(<<'SQL');
CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_catalog.pg_sleep(0.005); RETURN NEW; END';
CREATE TRIGGER slowly BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION slowly();
ALTER TABLE t ENABLE ALWAYS TRIGGER slowly;
SQL
$s->source_sql(q{DO $$ BEGIN FOR i IN 1..10000 LOOP UPDATE t SET pad = 'y' WHERE id = i; COMMIT; END LOOP; END $$});
$run = $s->start(qw(run --batch-rows 20));
cmp_ok(wait_for_progress(catch_up => 'target')->{bytes_per_second}, '>', 0, 'a backlog waits for a slow target');
is($run->stop, 0, 'the run ends well');
$s->finish;

$s = $pair->scenario('indexes');
add_gate($s);
$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (-1); CREATE INDEX ON t (gate(id))');
my $gate = hold_gate($s);
$run = $s->start(qw(run --until now));
ok(exists wait_for_progress(indexes => 'target')->{seconds_left}, 'index builds have their own figures');
$gate->quit;
is($run->wait_for_exit, 0, 'and the copy ends');
is(decode_json($s->walferry(qw(status --json))->{stdout})->{progress}{indexes}, undef, 'with its figures');
$s->finish;

done_testing();
