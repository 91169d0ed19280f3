# The console in Chromium: a whole move, from the wizard to the cutover.  Screenshots of each page
# go into the folder of the logs.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Browser;
use Walferry::Test::Server qw(tcp);

plan skip_all => 'no chromedriver' if !have_program('chromedriver');

my $pair = Walferry::Test->new(tcp => 1);
my $s = $pair->scenario('console');
my $server = Walferry::Test::Server->new;
my $browser = Walferry::Test::Browser->new;
my $name = $s->name;
my $markup = '<img src=x id=planted>';

# Waits for the text, and then looks at the page in both sizes.
sub shows
{
	my ($page, $pattern) = @_;
	$browser->wait_for_text($pattern);
	for my $look ([ 360, 'dark' ], [ 1200, 'light' ])
	{
		$browser->emulate(@$look);
		$browser->screenshot("$ENV{TESTLOGDIR}/console-$page-$look->[1].png");
		ok($browser->run('return document.documentElement.scrollWidth <= innerWidth && !document.getElementById("planted")'),
			"$page fits $look->[0] pixels, and its text is text");
	}
	return;
}

$s->source_sql(<<~"SQL");
	CREATE TABLE orders (id bigint PRIMARY KEY, note text, paid bool);
	CREATE TABLE "$markup" (id int PRIMARY KEY);
	CREATE TABLE "left, out" (id int PRIMARY KEY);
	INSERT INTO orders SELECT i, md5(i::text) FROM generate_series(1, 5000) i;
	SQL
$s->target_sql("CREATE TABLE orders (id bigint PRIMARY KEY, note text, paid bool); INSERT INTO orders VALUES (-1)");

$browser->visit($server->url);
$browser->type(token => "wrong\n");
shows('sign-in', qr/The token is wrong/);
$browser->type(token => $server->token . "\n");
shows('empty', qr/no replications yet/);

# The wizard's first page, by keyboard.
$browser->press(qw(Tab Enter));
$browser->wait_for_text(qr/Connection string/);
$browser->press('Tab', $name, 'Tab', tcp($s, 'source'), ('Tab') x 3, tcp($s, 'target') . '_none');
shows('connections', qr/Connected to PostgreSQL.*3 tables.*does not exist/s);
$browser->type(target => tcp($s, 'target'));
$browser->click($_) for 'walferry', 'New replication', 'Next', 'public.left, out';
shows('choice', qr/2 of 3 tables.*\Q$markup/s);
$browser->click('Next');
$browser->choose('delete-missing', 'ignore');
shows('rules', qr/Conflict rules/);
$browser->click('Save and check');
shows('check', qr/1 problem must be fixed.*Copy.*delete-missing: ignore.*walferry run --config/s);
$browser->click('Back') for 1, 2;
$browser->choose('existing-rows', 'truncate');
$browser->click($_) for 'Next', 'Save and check', 'Start';
$server->wait_for("replications/$name", activity => 'streaming');
is($s->target_sql(q{SELECT count(*), to_regclass('"left, out"') FROM orders}), '5000|', 'the run is as the wizard was told');

wait_until('both charts', sub { $s->source_sql('UPDATE orders SET paid = true WHERE id < 50'); $browser->run('return document.querySelectorAll(".line").length') >= 2 });
shows('overview', qr/streaming.*Position\s+\w+\/\w+/s);
$browser->click('Tables');
shows('tables', qr/\Q$markup\E.*public.orders\s+ready\s+5,000/s);
is($browser->run('return document.activeElement.textContent'), 'Tables', 'the focus outlasts updates');

$s->target_sql("INSERT INTO orders VALUES (9007199254740993, '$markup', true)");
$s->source_sql("INSERT INTO orders VALUES (9007199254740993, 'from the source', true); ALTER TABLE orders ADD total numeric");
$browser->click('Conflicts');
shows('conflicts', qr/insert-exists.*9007199254740993.*from the source\s+\Q$markup/s);
$browser->click('Schema');
$browser->click('Compare the schemas');
shows('schema', qr/ADD.*total.*lacked nothing/s);

$s->target_sql("ALTER TABLE orders ADD CONSTRAINT positive CHECK (id > 0)");
$s->source_sql("INSERT INTO orders VALUES (-5, '$markup')");
$server->create($s, name => 'a_first_by_name');
$browser->click('walferry');
shows('list', qr/1 needs attention.*$name.*stopped.*a_first_by_name/s);
$browser->click($name);
$browser->click('Log');
shows('stopped', qr/positive.*Skip the transaction.*needs a person/s);
like($browser->run('return document.querySelector(".remedy").textContent'), qr/\A(?!.*(?:walferry|--)).*"Skip the transaction" passes over/s,
	'the remedy names a button, and no command');
$browser->click('Skip the transaction');
like($browser->confirm, qr/never get/, 'a skip asks first');
$browser->wait_for_text(qr/$name\s+streaming/);
$browser->click($_) for 'Schema', 'Compare the schemas';
$browser->wait_for_text(qr/surplus.*DROP CONSTRAINT "positive"/);
$browser->click('Run it, and drop the surplus');
$browser->confirm;
$browser->wait_for_text(qr/The DDL was run/);
is($s->target_sql(q{SELECT count(*) FROM pg_constraint WHERE conname = 'positive'}), 0, 'what only the target has can be dropped');

$server->api(POST => "replications/$name/stop");
$s->wait_for_source("SELECT NOT active FROM pg_replication_slots WHERE slot_name = '$name'");
$s->source_sql("SELECT pg_drop_replication_slot('$name')");
$browser->click('Resume');
shows('slot-lost', qr/stopped.*slot.*is missing.*source's connection string is right\. The setting "recover": true makes/s);
$browser->click('Make a new slot and mend the rows');
$s->wait_for_target('SELECT count(*) = 1 FROM orders WHERE id = -5');
$server->wait_for("replications/$name", activity => 'streaming');
$s->target_sql('DELETE FROM orders WHERE id = -5');

$browser->click('Verify');
$browser->wait_for_text(qr/Compare the rows/);
$browser->click('Verify');
shows('verify', qr/id = -5\s+missing on the target/);
$browser->click('Repair');
$browser->confirm;
$browser->wait_for_text(qr/Repaired 1 row/);

my $config = $server->api(GET => "replications/$name")->{config};
$browser->click('Settings');
$browser->type(config => '{"tables": {"orders": {"mask": {"note": "hash"}}}}');
$browser->click($_) for 'Pause', 'Resume';
$browser->wait_for_text(qr/changes that are not saved/);
is($server->api(GET => "replications/$name")->{state}, 'paused', 'nothing starts beside a mask that is not saved');
$browser->click('Discard');
unlike($browser->run('return document.getElementById("config").value'), qr/mask/, 'the edit can be discarded');
$server->api(PUT => "replications/$name", { %$config, tables => { orders => { mask => { note => 'null' } } } });
$browser->click('Cutover');
$browser->wait_for_text(qr/masks in place of real values: orders/);
$server->api(PUT => "replications/$name", $config);
$browser->click('Resume');
$server->wait_for("replications/$name", activity => 'streaming');

$browser->click('Rehearse');
shows('rehearsal', qr/Writes would stop for about/);
$browser->type(confirm => 'another');
is($browser->run('return document.querySelector(".danger").getAttribute("aria-disabled")'), 'true', 'the cutover wants the name');
$browser->type(confirm => $name);
$browser->click('Cut over');
shows('cutover', qr/$name\s+done.*The target is ready/s);
is($s->target_sql('SELECT md5(array_agg(o ORDER BY id)::text) FROM orders o'),
	$s->source_sql('SELECT md5(array_agg(o ORDER BY id)::text) FROM orders o'), 'the tables are equal');

$browser->click('Settings');
$browser->type(confirm => $name);
shows('settings', qr/As JSON.*lifts the cutover's fence/s);
$browser->click('Drop the replication');
$browser->wait_for_text(qr/1 replication\./);
is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'it is dropped');

$browser->visit($server->url . '/#token=' . $server->token('read-token'));
unlike($browser->wait_for_text(qr/read only.*a_first_by_name/s), qr/New replication/, 'the other token only looks');
is_deeply([ grep { !/status of (?:401|424)/ } $browser->errors ], [], 'no script has failed, and the policy has blocked nothing');
$server->process->stop;
shows('unreachable', qr/The server does not answer.*a_first_by_name/s);
$browser->quit;

done_testing();
