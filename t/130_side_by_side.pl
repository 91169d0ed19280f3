# Change windows and key logs in a database that is also replicated, or dumped.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my $s;

my $TABLES = <<'SQL';
CREATE TABLE item (id int PRIMARY KEY, price int);
ALTER TABLE item REPLICA IDENTITY FULL;
CREATE TABLE part (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE part_1 PARTITION OF part DEFAULT;
CREATE TABLE walferry_log_book (id int PRIMARY KEY);
INSERT INTO item VALUES (0, 0);
SQL
my $WINDOWS = <<'SQL';
CREATE EXTENSION IF NOT EXISTS walferry;
SELECT walferry.create_change_set('shop');
SELECT walferry.create_change_table('shop', 'item');
SELECT walferry.create_subscription('warehouse', 'shop');
SELECT walferry.subscribe('warehouse', 'item', 'item_changes');
SELECT walferry.activate_subscription('warehouse');
SQL
my $WRITES = <<'SQL';
INSERT INTO item SELECT max(id) + 1, 1 FROM item;
INSERT INTO part SELECT max(id) FROM item;
INSERT INTO walferry_log_book SELECT max(id) FROM item;
SQL
my $OURS = q{SELECT relname FROM pg_class WHERE relname ~ '^(walferry_log_[0-9a-f]{16}|item_changes)'
  UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '^walferry_log' UNION ALL SELECT tgname FROM pg_trigger WHERE tgname ~ '^walferry_log'};
my @USERS_TABLES = (only => [qw(public.item public.part_1 public.walferry_log_book)]);

sub replica_sql { return $s->target->safe_psql($s->dbname . '_replica', shift); }

sub add_key_logs
{
	my ($host, $port, $db) = ($s->source->host, $s->source->port, $s->dbname);
	$s->target_sql("CREATE DATABASE ${db}_replica");
	return replica_sql(<<"SQL");
CREATE EXTENSION walferry; CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink;
CREATE SERVER src FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname '$db');
CREATE USER MAPPING FOR CURRENT_USER SERVER src OPTIONS (user 'postgres');
SELECT walferry.add_table_to_replica('src', 'public', 'item');
SELECT walferry.add_table_to_replica('src', 'public', 'part');
SQL
}

sub refreshes
{
	my ($name) = @_;
	replica_sql(q{SELECT walferry.refresh_increment('src'); SELECT walferry.clean_current_increment_log('src')});
	return is(replica_sql('TABLE item ORDER BY id'), $s->source_sql('TABLE item ORDER BY id'), $name);
}

my %WAYS = (
	plugin => sub { $s->sync->{stderr} },
	pgoutput => sub { $s->sync('--decoder', 'pgoutput')->{stderr} },
	trail => sub {
		my @trail = ('--trail', $s->tempdir . '/trail');
		return $s->walferry_ok([ 'capture', @trail, '--until', 'now' ])->{stderr}
		  . $s->walferry_ok([ 'apply', @trail, '--until', 'end' ])->{stderr};
	});

for my $case ('plugin before', 'plugin after', 'pgoutput after', 'trail before')
{
	my ($way, $when) = split q{ }, $case;
	my $follow = $WAYS{$way};
	my $label = "$way, set up $when the copy";
	$s = $pair->scenario($case);
	$s->source_sql($TABLES);
	$follow->() if $when eq 'after';
	$s->source_sql($WINDOWS);
	add_key_logs();
	$s->source_sql($WRITES);
	is( join("\n", $follow->() =~ /warning: (.*)/g),
		$when eq 'after' ? q{} : 'left out view public.item_changes: change windows are not copied; set them up on the target',
		"$label: the warnings");

	# The new type makes the window's view anew.
	$s->source_sql("ALTER TABLE item ALTER price TYPE bigint; $WRITES");
	is($s->source_sql(q{SELECT walferry.extend_window('warehouse')}), 2, "$label: the window fills");
	replica_sql('ALTER TABLE item ALTER price TYPE bigint');
	refreshes("$label: the key log works");
	unlike($follow->(), qr/warning/, "$label: their upkeep is not replicated");
	$s->is_equal("$label: the rows", @USERS_TABLES);
	is($s->target_sql($OURS), q{}, "$label: the target gets none of their objects");
	$s->walferry_ok(['schema-diff']);

	if ($way eq 'plugin')
	{
		$s->walferry_ok([qw(cutover --fence)]);
		refreshes("$label: a key log can be cleaned behind the fence");
	}
	$s->walferry_ok(['drop']);
	$s->source_sql($WRITES);
	is($s->source_sql(q{SELECT walferry.extend_window('warehouse')}), 3, "$label: the window outlives drop");
	$s->finish;
}

$s = $pair->scenario('on both sides');
$s->source_sql($TABLES);
$s->sync;
$s->both_sql($WINDOWS);
$s->source_sql("SELECT walferry.drop_change_set('shop', force => true); $WRITES");
$s->sync;
$s->walferry_ok([qw(schema-diff --drop)]);
is($s->target_sql(q{SELECT walferry.extend_window('warehouse'); SELECT id FROM item_changes}),
	"1\n1", "the target's own window stays, and shows what was applied");

$s->source_sql(q{SELECT walferry.create_slot('feed')});
$s->walferry_ok(['drop']);
is($s->source_sql(q{SELECT count(*) FROM walferry.slots WHERE slot_name = 'feed'}), 1, 'drop leaves the extension and its slots');
$s->source_sql(q{SELECT walferry.drop_slot('feed')});
$s->target_sql(q{SELECT walferry.drop_change_set('shop', force => true)});
$s->finish;

$s = $pair->scenario('dumped');
$s->source_sql($TABLES . $WINDOWS);
add_key_logs();
$s->source_sql("$WRITES SELECT walferry.extend_window('warehouse')");
system_or_bail('pg_dump', '--file', $s->tempdir . '/dump', $s->source_conninfo);
system_or_bail('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '--file', $s->tempdir . '/dump', $s->target_conninfo);
$s->is_equal('a dump restores', @USERS_TABLES);
is($s->target_sql("$WRITES SELECT count(*) FROM item_changes"), 0, 'it takes writes, and its window is empty');
$s->target_sql("DROP TABLE walferry.changes_shop_item CASCADE; $WINDOWS $WRITES");
is($s->target_sql(q{SELECT walferry.extend_window('warehouse')}), 1, 'the windows can be set up again');
$s->target_sql(q{SELECT walferry.drop_change_set('shop', force => true)});

my $replica = $s->dbname . '_replica';
system_or_bail('pg_dump', '--file', $s->tempdir . '/replica', $s->target->connstr($replica));
$s->target_sql("DROP DATABASE $replica; CREATE DATABASE $replica");
system_or_bail('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '--file', $s->tempdir . '/replica', $s->target->connstr($replica));
$s->source_sql($WRITES);
like(
	($s->target->psql($replica, q{SELECT walferry.refresh_increment('src')}))[2],
	qr/no table is replicated from server "src"/,
	"a key log's restored target does not pass for fresh");
replica_sql(q{SELECT walferry.add_table_to_replica('src', 'public', 'item', replace => true)});
$s->source_sql($WRITES);
refreshes('and its tables can be added again');
$s->finish;

done_testing();
