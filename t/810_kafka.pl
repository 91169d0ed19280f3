# A feed into Apache Kafka's broker, read as committed.

use strict;
use warnings;

use IO::Select;
use IO::Socket::INET;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Kafka;
use Walferry::Test::RandomFeed qw(start_tables random_step);
use Walferry::Test::Replay     qw(replay_topics);
use Walferry::Test::Trail      qw(trail_of capture wait_for_capture);

plan skip_all => 'needs "tools/install-packages kafka" and "tools/fetch-program kafka"' if !Walferry::Test::Kafka::available();

my $pair = Walferry::Test->new;
my $kafka = Walferry::Test::Kafka->new(secure => 1);
my @TO = ('--to', $kafka->url);

sub scenario
{
	my ($label, $rows) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, 'row' FROM generate_series(1, $rows) g");
	return $s;
}

sub stream
{
	my ($s, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $s->walferry_ok([ 'stream', @TO, '--until', 'now', @args ]);
}

sub values_of { my ($s) = @_; return map { $_->{value} } $kafka->records($s->name . '.public.t'); }

subtest 'random work, with kills of the client and of the broker' => sub {
	my $s = $pair->scenario('random');
	srand($ENV{WALFERRY_TEST_SEED} // 1);
	my $tables = start_tables($s);
	my $run = $s->start('stream', @TO);
	$run->wait_for_log(qr/streaming from/);
	for my $step (1 .. 40)
	{
		$s->source_sql(random_step($tables, 1));
		$kafka->kill9 if $step == 20;
		if ($step == 24)
		{
			$kafka->start;
			wait_for_capture($s);
		}
		next if $step % 9;
		is($run->kill9, 137, "it runs until step $step") or diag $run->stderr;
		$run = $s->start('stream', @TO);
	}
	$run->kill9;
	stream($s);

	# A renamed table has its changes in its new topic before its rows.
	replay_topics($kafka, $s->name, upserts => 1)->matches($s, 'each partition replays by itself');
	like($s->walferry_ok([ 'status', @TO ])->{stdout}, qr/phase +stream, not running.*ready/s, 'status');
	$s->finish;
};

subtest 'tables whose names give one topic' => sub {
	my $s = scenario('shared', 1);
	my $refused = sub { $s->walferry_exits([ 'stream', @TO, '--until', 'now' ], 4, qr/would share the topic "\w+.public.a_b".*Rename one/s) };
	$s->source_sql('CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE "a+b" (id int PRIMARY KEY); INSERT INTO "a b" VALUES (1)');
	$refused->();
	$s->source_sql('DROP TABLE "a+b"');
	stream($s);
	$s->source_sql('CREATE TABLE a_b (id int PRIMARY KEY); INSERT INTO a_b VALUES (2); ALTER TABLE t RENAME TO "a*b"; TRUNCATE "a*b"');
	$refused->();
	$s->source_sql('ALTER TABLE a_b RENAME TO c; ALTER TABLE "a*b" RENAME TO t');
	stream($s);
	is_deeply([ grep { !/"table":"a b"/ } map { $_->{value} } $kafka->records($s->name . '.public.a_b') ], [], 'the topic has one table');
	replay_topics($kafka, $s->name)->matches($s, 'and the others come under their new names');
	$s->finish;
};

subtest 'a copy and a transaction that outlast one of Kafka\'s' => sub {
	my $rows = 60_000;
	my $s = scenario('long', $rows);

	# Few records at a time make it slow enough to be caught halfway.
	my @slow = (@TO, map { ('--kafka', $_) } qw(transaction.timeout.ms=2000 queue.buffering.max.messages=40));
	my $interrupt = sub {
		my ($op) = @_;
		my $run = $s->start('stream', @slow);
		wait_until("a committed $op", sub { grep { /"op":"$op"/ } values_of($s) });
		$run->kill9;
		my $before = grep { /"op":"$op"/ } values_of($s);
		stream($s);
		my @all = grep { /"op":"$op"/ } values_of($s);
		my %ids = map { /"id":(\d+)/ => 1 } @all;
		my %places = map { /"seq":(\d+)/ => 1 } @all;
		ok($before < $rows, "it was killed amid the ${op}s");
		is_deeply([ scalar @all, scalar keys %ids, scalar keys %places ], [ ($rows) x 3 ], 'and each is there once');
		return;
	};
	$interrupt->('row');
	$s->source_sql(q{BEGIN; ALTER TABLE t ADD w int; UPDATE t SET v = 'again'; COMMIT});
	$interrupt->('update');
	is(scalar(grep { /"op":"(?:schema|reload)"/ } values_of($s)), 6, 'as is each change of the table in each partition');
	$s->finish;
};

subtest 'a second writer' => sub {
	my $s = scenario('second', 1);
	my $first = $s->start('stream', @TO, '--heartbeat', 1);
	wait_until('a heartbeat', sub { grep { $_->{value} =~ /"op":"heartbeat"/ } $kafka->records($s->name . '.walferry-heartbeat') });
	$s->walferry_exits([ 'stream', @TO, '--state', $s->tempdir . '/a' ], 1, qr/another "walferry stream" has the feed/, 'is refused beside one that lives');
	$first->stop;
	$s->walferry_ok([ 'drop', @TO ]);

	# From a trail, only Kafka stands between two writers.
	capture($s);
	my @flags = (@TO, '--trail', trail_of($s), '--topic-prefix', 'fenced', '--heartbeat', 1, '--state');
	$first = $s->start('stream', @flags, $s->tempdir . '/a');
	$first->wait_for_log(qr/streaming from/);
	my $later = $s->start('stream', @flags, $s->tempdir . '/b');
	$later->wait_for_log(qr/streaming from/);
	$s->source_sql('INSERT INTO t VALUES (2)');
	capture($s);
	is($first->wait_for_exit, 1, 'fences one that it does not know of');
	like($first->stderr, qr/Kafka has fenced this writer/, 'which says so');
	wait_until('the insert', sub { grep { $_->{value} =~ /"op":"insert"/ } $kafka->records('fenced.public.t') });
	is($later->stop, 0, 'and goes on');
	replay_topics($kafka, 'fenced')->matches($s, 'with each change once');
	$s->finish;
};

subtest 'a record that is too large' => sub {
	my $s = scenario('large', 1);
	stream($s);
	$s->source_sql(q{INSERT INTO t VALUES (2, 'before'), (3, repeat('x', 1500000))});
	my @flags = (@TO, '--until', 'now');
	my @raised = qw(--kafka message.max.bytes=2000000);
	my $message = qr/too large for the topic "\w+[.]public[.]t".*max[.]message[.]bytes/s;
	$s->walferry_exits([ 'stream', @flags ], 4, $message, 'for the client');
	$s->walferry_exits([ 'stream', @flags, @raised ], 4, $message, 'for the broker');
	$kafka->tool('kafka.admin.ConfigCommand', qw(--alter --add-config max.message.bytes=2000000 --topic), $s->name . '.public.t');
	stream($s, @raised);
	replay_topics($kafka, $s->name)->matches($s, 'is not lost');
	$s->finish;
};

subtest 'TLS and SASL' => sub {
	my $s = scenario('secure', 3);
	my @flags = ('--to', $kafka->secure_url, $kafka->secure_flags, '--verbose');
	my $password = Walferry::Test::Kafka::password();
	my $refused = $s->walferry_exits([ 'stream', @flags, '--kafka', "sasl.password=not-$password" ], 1, qr/authentication/i, 'a wrong password');
	my $run = $s->start('stream', @flags, '--kafka', "sasl.password=$password");
	$run->wait_for_log(qr/streaming from/);
	unlike(slurp_file('/proc/' . $run->pid . '/cmdline') . $run->stderr . $refused->{stderr}, qr/$password/, 'no list or log has the password');
	is($run->stop, 0, 'the right one');
	$s->source_sql('DELETE FROM t WHERE id = 1');
	$s->walferry_ok([ 'stream', @flags, '--until', 'now', '--config', $s->config("kafka: {sasl.password: $password}\n") ], 'from the config');
	replay_topics($kafka, $s->name)->matches($s, 'the rows arrive');
	$s->walferry_exits([ 'stream', @TO, qw(--kafka no.such=1) ], 2, qr/no property "no.such"/);
	$s->finish;
};

# Passes connections on to the broker until the process ends, but closes one at the first request of each of these
# kinds.  Returns the kinds that did not come.
sub relay
{
	my ($listener, $process, @kinds) = @_;
	my $sockets = IO::Select->new($listener);
	my (%other, %is_client);

	while ($process->running)
	{
		for my $socket ($sockets->can_read(0.05))
		{
			if ($socket == $listener)
			{
				my ($client, $broker) = (scalar $listener->accept, IO::Socket::INET->new($kafka->sasl_address));
				@other{ $client, $broker } = ($broker, $client);
				$is_client{$client} = 1;
				$sockets->add($client, $broker);
				next;
			}
			next if !$socket->opened;
			my $open = sysread $socket, my $data, 1 << 16;
			my $cut = $open && $is_client{$socket} && @kinds && unpack('x4 n', $data) == $kinds[0] && shift @kinds;
			next if $open && !$cut && $other{$socket}->print($data);
			$sockets->remove($socket, $other{$socket});
			$_->close for $socket, $other{$socket};
		}
	}
	return @kinds;
}

subtest 'a connection that is lost amid SASL is no wrong password' => sub {
	local $SIG{PIPE} = 'IGNORE';
	my ($handshake, $authenticate) = (17, 36);
	my $s = scenario('lost', 3);
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 8);
	my @properties = ('security.protocol=SASL_PLAINTEXT', 'sasl.mechanism=PLAIN', 'sasl.username=feed', 'sasl.password=' . Walferry::Test::Kafka::password());
	my $run = $s->start('stream', qw(--until now --to), 'kafka://127.0.0.1:' . $listener->sockport, map { ('--kafka', $_) } @properties);

	is_deeply([ relay($listener, $run, $handshake, $authenticate) ], [], 'connections are cut at both steps');
	is($run->wait_for_exit, 0, 'the feed tries again') or diag $run->stderr;
	replay_topics($kafka, $s->name)->matches($s, 'the rows arrive');
	$s->finish;
};

subtest 'a dead broker, and a missing topic' => sub {
	my $s = scenario('missing', 1);
	$kafka->kill9;
	$s->walferry_exits([ 'stream', @TO, qw(--network-timeout 1) ], 1, qr/could not reach Kafka.*Connection refused/s);
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'no slot is left');
	$kafka->start('auto.create.topics.enable' => 'false');
	my $run = $s->start('stream', @TO);
	$run->wait_for_log(qr/Kafka has no topic "\w+[.]public[.]t".*Trying again/s);
	$kafka->tool('org.apache.kafka.tools.TopicCommand', '--create', '--topic', $s->name . $_) for qw(.public.t .walferry-heartbeat);
	$run->wait_for_log(qr/streaming from/);
	replay_topics($kafka, $s->name)->matches($s, 'it goes on once the topic is there');
	$s->finish;
};

done_testing();
