# walferry serve as a supervisor: a replication's life through the API, kills of the run and of the
# server, jobs, and a hundred replications.

use strict;
use warnings;

use IO::Socket::INET;
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Server qw(tcp);

my $pair = Walferry::Test->new(tcp => 1);
my $server = Walferry::Test::Server->new;
my $s = $pair->scenario('served');
my $name = $s->name;
my $yes = \1;

sub run_of
{
	my ($wanted) = @_;
	my %children = $server->children;
	return grep { $children{$_} =~ / run .*--name $wanted / } keys %children;
}

sub is_gone
{
	my ($pid) = @_;
	return (eval { slurp_file("/proc/$pid/stat") } // ') Z') =~ /\) Z/;
}

sub slots { return $s->source_sql('SELECT count(*) FROM pg_replication_slots WHERE database = current_database()'); }

$s->source_sql(<<~'SQL');
	CREATE TABLE t (id bigint PRIMARY KEY, v text);
	CREATE TABLE u (id int PRIMARY KEY);
	INSERT INTO t SELECT i, i FROM generate_series(1, 1000) i;
	SQL
my $path = $server->create($s, source => tcp($s, 'source') . ' password=hush_hush', jobs => 2);

subtest 'from created to streaming' => sub {
	is($server->api(GET => $path)->{state}, 'created', 'it is created');
	is($server->api(POST => "$path/check")->{state}, 'running', 'a job begins');
	my $check = $server->wait_for_job("$name-1");
	is_deeply([ @$check{qw(state exit_code)}, $check->{result}{problems} ], [ 'succeeded', 0, 0 ], "and has the verb's result");
	is(slots(), 0, 'nothing has started yet');

	$server->api(POST => "$path/start");
	$server->wait_for($path, state => 'streaming', activity => 'streaming');
	$s->source_sql('ALTER TABLE t ADD n int; UPDATE t SET n = 1');
	$s->wait_for_catchup;
	$s->is_equal;
	my $one = $server->api(GET => $path);
	is_deeply([ $one->{status}{phase}, $one->{config}{jobs} ], [ 'stream', 2 ], 'it has status and config');
	unlike(join("\n", $server->children, map { $server->request(GET => $_)->{content} } $path, 'replications', "$path/log"),
		qr/hush/, 'the password is in no argument and no answer');
	is(walferry('status', '--config', $one->{config_path})->{exit}, 0, 'the command line can use its file');
};

subtest 'pages' => sub {
	my $first = $server->api(GET => "$path/tables?limit=1");
	my $rest = $server->api(GET => "$path/tables?limit=1&offset=$first->{next_offset}");
	is_deeply([ (map { $_->{items}[0]{table} } $first, $rest), $rest->{next_offset} ], [ 't', 'u', undef ], 'of tables');

	my @ids = map { "900719925474099$_" } 3, 5, 7;
	$s->target_sql("INSERT INTO t VALUES ($_, 'there')") for @ids;
	$s->source_sql("INSERT INTO t VALUES ($_, 'here')")  for @ids;
	$s->wait_for_catchup;
	$first = $server->api(GET => "$path/conflicts?limit=2");
	$rest = $server->api(GET => "$path/conflicts?limit=2&offset=$first->{next_offset}");
	is_deeply([ map { $_->{key}{id} } @{ $first->{items} }, @{ $rest->{items} } ], [ reverse @ids ], 'of conflicts');
	is($rest->{next_offset}, undef, 'which end');

	my $entry = wait_until('the log', sub { $server->api(GET => "$path/log?contains=schema+change")->{items}[0] });
	like($entry->{message}, qr/ALTER TABLE.*ADD/, 'the log has the schema change');
	like($server->api(GET => "$path/log?contains=POST")->{items}[0]{message}, qr{/start from 127.0.0.1: 200}, 'and the actions');
	my $sample = wait_until('a rate',
		sub { $s->source_sql('UPDATE t SET n = n + 1'); (grep { $_->{changes_per_second} } @{ $server->api(GET => "$path/history")->{items} })[0] });
	ok(defined $sample->{lag_seconds}, 'the history has rate and lag');
};

subtest 'a run that is killed starts again, and one that needs a person does not' => sub {
	kill 'KILL', run_of($name);
	$server->wait_for($path, restarts => 1, activity => 'streaming');

	my $other = $pair->scenario('refused');
	$other->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	my $refused = $server->create($other, include => ['public.none']);
	$server->api(POST => "$refused/start");
	my $one = $server->wait_for($refused, state => 'stopped');
	is($one->{error}{exit_code}, 2, 'a wrong config stops it');
	$server->api(PUT => $refused, { %{ $one->{config} }, include => ['public.t'] });
	$server->api(POST => "$refused/start");
	$server->wait_for($refused, activity => 'streaming');

	$other->target_sql('ALTER TABLE t ADD CHECK (id <> 2)');
	$other->source_sql('INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)');
	$one = $server->wait_for($refused, state => 'stopped');
	like("$one->{error}{exit_code} $one->{error}{remedy}", qr/^4 .*walferry skip/s, 'so does a refused change');
	is($server->api(GET => $path)->{activity}, 'streaming', 'the other goes on');

	my $page = $server->request(GET => '/metrics')->{content};
	like($page, qr/^walferry_server_state\{name="${\$other->name}",state="stopped"\} 1$/m, 'the metrics say so');

	$server->process->kill9;
	$server->start->wait_for($path, activity => 'streaming');
	is_deeply([ @{ $server->api(GET => $refused) }{qw(state error)}, run_of($other->name) ], [ 'stopped', $one->{error} ], 'it stays stopped under a new server');
	is($server->job($refused, 'skip', { lsn => $one->{error}{lsn} })->{state}, 'succeeded', 'a skip');
	$other->wait_for_target('SELECT array_agg(id) FROM t', '{3}');

	$server->wait_for($refused, activity => 'streaming');
	$page = $server->request(GET => '/metrics')->{content};
	is(scalar(() = $page =~ /^walferry_changes_total\{/mg), 2, 'one page of metrics covers both');
  SKIP:
	{
		skip 'no promtool', 1 if !have_program('promtool');
		my $lint = Walferry::Test::Process->run([qw(promtool check metrics)], stdin => $page);
		is("$lint->{exit}$lint->{stdout}$lint->{stderr}", '0', 'and Prometheus takes it');
	}
	ok($server->api(DELETE => $refused)->{result}{slot_dropped}, 'DELETE drops the slot');
	is_deeply([ glob $server->dir . '/' . $other->name . '*' ], [], 'and leaves no file');
	$other->finish;
};

subtest 'kills of the server' => sub {
	is_deeply([ walferry(qw(serve --listen 0 --dir), $server->dir)->{stderr} =~ /(another server has)/ ], ['another server has'], 'a folder has one server');
	for my $round (1 .. 3)
	{
		my @before = wait_until('a run', sub { (run_of($name))[0] });
		$s->source_sql('UPDATE t SET n = n + 1');
		$server->process->kill9;
		$server->start;
		wait_until('a new run', sub { run_of($name) });
		ok(is_gone(@before), "round $round: the old run is gone before a new one begins");
	}
	$s->wait_for_catchup;
	$s->is_equal;

	is($server->api(POST => "$path/stop")->{state}, 'paused', 'it is paused');
	is(scalar run_of($name), 0, 'and its run has ended by then');
	$server->process->kill9;
	is($server->start->api(GET => $path)->{state}, 'paused', 'that outlasts the server');
	$server->api(POST => "$path/start");
	my $run = wait_until('a run', sub { (run_of($name))[0] });
	is($server->process->stop, 0, 'a signal ends the server');
	ok(is_gone($run), 'and its run');
	$server->start->wait_for($path, activity => 'streaming');
};

subtest 'a run that is stuck does not look well' => sub {
	my $reader = $s->target_session;
	$reader->query_safe('BEGIN; LOCK u');
	$s->source_sql('INSERT INTO u VALUES (5)');
	ok(wait_until('lag', sub { $server->api(GET => "$path?status=false")->{lag_seconds} > 2 }), 'its lag grows');
	$reader->quit;
	$server->wait_for($path, lag_seconds => 0);
	kill 'STOP', run_of($name);
	is($server->wait_for($path, activity => 'silent')->{lag_seconds}, undef, 'and a frozen one has none');
	kill 'CONT', run_of($name);
};

subtest 'verify, repair and resync' => sub {
	$s->target_sql('DELETE FROM t WHERE id = 7');
	my $job = $server->job($path, 'verify', { tables => ['t'] });
	is_deeply([ @$job{qw(state exit_code)}, $job->{result}{tables}[0]{differences}[0]{key} ], [ 'failed', 3, { id => 7 } ], 'verify names the row');
	is($server->job($path, 'verify', { repair => $yes })->{result}{repaired_rows}, 1, 'and repairs it');
	$s->target_sql('INSERT INTO u VALUES (1)');
	is($server->job($path, 'resync', { tables => ['u'] })->{state}, 'succeeded', 'resync');
	$s->is_equal;
	is($server->request(POST => "$path/$_->[0]", $_->[1])->{status}, 400, "bad options of $_->[0]")
	  for [ resync => {} ], [ skip => { lsn => 'x' } ], [ cutover => { 'on-stop' => '/bin/true' } ],
	  [ cutover => { rehearse => 'yes' } ], [ verify => { tables => [1] } ], [ check => { source => 'x' } ];
};

subtest 'a cutover can be cancelled, and outlives the server' => sub {
	ok(defined $server->job($path, 'cutover', { rehearse => $yes, fence => $yes })->{result}{rehearsal}, 'a rehearsal');
	is($server->api(GET => $path)->{state}, 'streaming', 'changes nothing');

	# The fence's triggers wait for this lock.
	my $writer = $s->source_session;
	my $reach_fence = sub {
		my $id = $server->api(POST => "$path/cutover", { fence => $yes })->{id};
		wait_until('the fence', sub { grep { $_->{message} =~ /step: prepare/ } @{ $server->api(GET => "jobs/$id")->{log} } });
		return $id;
	};
	$writer->query_safe('BEGIN; LOCK t IN ROW EXCLUSIVE MODE');
	my $id = $reach_fence->();
	is($server->api(GET => $path)->{state}, 'cutting-over', 'it is cutting over');
	is($server->request(@$_)->{status}, 409, "@$_ is refused meanwhile")
	  for [ POST => "$path/stop" ], [ POST => "$path/verify" ], [ DELETE => $path ];
	$server->api(DELETE => "jobs/$id");
	is($server->wait_for_job($id)->{state}, 'failed', 'a cancelled one fails');

	$id = $reach_fence->();
	my %children = $server->children;
	kill 'KILL', grep { $children{$_} =~ / cutover / } keys %children;
	$server->wait_for_job($id);
	like($server->api(GET => $path)->{error}{cause}, qr/may still refuse writes/, 'one that is killed needs a person');
	is($server->job($path, 'cutover', { unfence => $yes })->{state}, 'succeeded', 'who lifts its fence');
	is($server->api(GET => $path)->{error}, undef, 'and then all is well');

	$id = $reach_fence->();
	$server->process->kill9;
	is($server->start->api(GET => $path)->{state}, 'cutting-over', 'a new server finds the job going on');
	$server->process->kill9;
	$writer->query_safe("INSERT INTO t VALUES (0, 'last'); COMMIT");
	$writer->quit;
	my $job = $server->start->wait_for_job($id);
	is_deeply([ $job->{state}, !!$job->{result}{ready} ], [ 'succeeded', 1 ], 'and its outcome') or diag explain $job;
	is($server->api(GET => $path)->{state}, 'done', 'the replication is done');
	wait_until('the run to end', sub { !run_of($name) });
	is($server->request(POST => "$path/$_->[0]", $_->[1])->{status}, 409, "$_->[0] could write to the target, and is refused")
	  for ['start'], ['verify'], ['cutover'], [ resync => { tables => ['t'] } ], [ 'schema-diff' => { apply => $yes } ];
	$s->is_equal;
	$server->job($path, 'cutover', { unfence => $yes });
	is($server->api(GET => $path)->{state}, 'paused', 'until the fence is lifted');
};

subtest "DELETE leaves another's slot alone, and says when it cannot drop" => sub {
	my $config = $server->api(GET => $path)->{config};
	for my $side (qw(source target))
	{
		$server->api(PUT => $path, { %$config, $side => tcp($s, $side) . '_none' });
		my $answer = $server->request(DELETE => $path);
		like("$answer->{status} $answer->{content}", qr/^424 .*the $side does not.*force/, "without the $side it is refused");
	}
	my $stranger = $pair->scenario('stranger');
	$server->api(PUT => $path, { %$config, target => tcp($stranger, 'target') });
	$server->api(POST => "$path/start");
	like($server->request(DELETE => $path)->{json}{error}{cause}, qr/does not know/, 'and so it is with another target');
	isnt($server->api(GET => $path)->{state}, 'paused', 'a refusal changes nothing');
	$server->api(DELETE => "$path?force=true");
	is(slots(), 1, 'force only forgets');

	$server->create($s, target => tcp($stranger, 'target'));
	$server->api(POST => "$path/start");
	wait_until('an error', sub { $server->api(GET => $path)->{error} });
	$server->api(DELETE => $path);
	is(slots(), 1, 'a namesake that could not start drops nothing');
	$stranger->finish;
};

subtest 'a config that is put into the folder' => sub {
	my $spool = $s->tempdir . '/spool';
	append_to_file($server->dir . "/$name.yaml",
		sprintf "\xEF\xBB\xBFSource: %s\r\ntarget: %s\r\nspool: %s\r\n", $s->source_conninfo, $s->target_conninfo, $spool);
	is($server->api(GET => 'replications')->{items}[0]{name}, $name, 'is listed');
	$server->api(PUT => $path, { %{ $server->api(GET => $path)->{config} }, jobs => 3 });
	like(slurp_file($server->dir . "/$name.yaml"), qr/^spool: \Q$spool\E$/m, "keeps the keys that the API lacks");
	$server->api(POST => "$path/start");
	$server->wait_for($path, activity => 'streaming');
	$server->api(DELETE => $path);
	is(slots(), 0, 'and runs');
};

subtest 'the way back' => sub {
	my $back = $pair->scenario('back');
	$back->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	my $forward = $server->create($back);
	is($server->request(POST => "$forward/cutover")->{status}, 409, 'a cutover needs a start');
	$server->api(POST => "$forward/start");
	$server->wait_for($forward, activity => 'streaming');
	$back->walferry_ok([qw(cutover --fence --reverse)], 'one from the command line');
	is($server->wait_for($forward, state => 'done')->{error}, undef, 'ends the run for good');

	my $reverse = $server->create($back, name => $back->name . '_reverse', source => tcp($back, 'target'), target => tcp($back, 'source'));
	$server->api(POST => "$reverse/start");
	$back->target_sql('INSERT INTO t VALUES (1)');
	$back->wait_for_source('SELECT count(*) = 1 FROM t');
	$server->api(DELETE => $_) for $forward, $reverse;
	is($back->target_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'and the server can run the other, and drop it');
};

subtest "the manual's example, a lost slot, and a cutover from the command line" => sub {
	my $shop = $pair->scenario('shop');
	$shop->source_sql('CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE tmp_a (id int); INSERT INTO t VALUES (1)');
	my ($example) = slurp_file('docs/operate/server.md') =~ /^```sh\n(api\(\).*?)^```/ms;
	my %hosts = (old => 'source', new => 'target');
	$example =~ s{postgresql://app:secret\@(old|new)\.example/shop}{tcp($shop, $hosts{$1})}ge == 2 or die 'no databases';
	$example =~ s{http://127\.0\.0\.1:8543}{$server->url}e or die 'no address';
	my $result = Walferry::Test::Process->run([ qw(bash -e -c), $example ], env => { TOKEN => $server->token, no_proxy => '127.0.0.1' });
	is($result->{exit}, 0, 'the example runs') or diag $result->{stdout}, $result->{stderr};
	is($server->wait_for_job('shop-2')->{state}, 'succeeded', 'up to its cutover');
	is($shop->target_sql(q{SELECT id, to_regclass('tmp_a') FROM t}), '1|', 'with the tables that it has chosen');
	$server->api(DELETE => 'replications/shop');

	$shop->target_sql('DROP TABLE t');
	my $again = $server->create($shop, include => ['t']);
	$server->api(POST => "$again/start");
	$server->wait_for($again, activity => 'streaming');
	$shop->walferry_ok([ 'cutover', '--config', $server->api(GET => $again)->{config_path} ]);
	$server->wait_for($again, state => 'done');
	$server->job($again, 'cutover', { unfence => $yes });
	is($shop->target_sql(q{SELECT value FROM walferry_state.notes WHERE key = 'cut-over'}), 'called off', 'a cutover without a fence can be called off');

	$shop->wait_for_source('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()', q{});
	$server->api(POST => "$again/start");
	my $one = $server->wait_for($again, state => 'stopped');
	like("$one->{restarts} $one->{error}{cause}", qr/^0 .*slot.*is missing/, 'a lost slot needs a person at once');
	$server->api(DELETE => "$again?force=true");
	$shop->finish;
};

subtest 'a hundred replications, whose source does not answer' => sub {
	my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 512);
	my $conninfo = 'host=127.0.0.1 user=a dbname=a port=' . $silent->sockport;
	for my $number (100 .. 199)
	{
		$server->create($s, name => "r$number", source => $conninfo, target => $conninfo);
		$server->api(POST => "replications/r$number/start");
	}
	my $waiting = IO::Socket::INET->new('127.0.0.1:' . $server->port);
	print {$waiting} "GET /api/v1/replications/r100 HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer ${\$server->token}\r\n\r\n";
	wait_until('a status to be asked for', sub { grep { / status / } $server->children });
	my $items = $server->api(GET => 'replications')->{items};
	ok((grep { / status / } $server->children), 'the listing does not wait for them');
	is_deeply([ map { "$_->{name} $_->{activity}" } @$items ], [ map { "r$_ connecting" } 100 .. 199 ], 'and has them all');
	is($server->process->stop, 0, 'the server ends while a request waits');
	like(join(q{}, readline $waiting), qr/the server is shutting down/, 'which is told so');
};

done_testing();
