# DDL replication beside the user's event triggers and built-in subscriptions.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
$_->safe_psql('postgres', 'CREATE ROLE operator LOGIN REPLICATION') for $pair->source, $pair->target;

my $AUDIT = <<'SQL';
CREATE TABLE ddl_log (id serial PRIMARY KEY, tag text);
GRANT ALL ON ddl_log, ddl_log_id_seq TO operator;
CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO ddl_log (tag) VALUES (tg_tag); END $$;
CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note();
SQL
my $LOGGED = 'SELECT count(*) FROM ddl_log';
my $RECORDING = q{SELECT count(*) FROM pg_event_trigger WHERE evtname ~ '^walferry'};

my ($s, @operator);
SKIP:
{
	skip 'needs the extension', 4 if !has_plugin();
	$s = $pair->scenario('granted');
	@operator = ('--source', $s->source_conninfo . ' user=operator');
	$s->source_sql(<<~"SQL");
		CREATE EXTENSION walferry;
		GRANT USAGE ON SCHEMA walferry TO operator;
		GRANT EXECUTE ON FUNCTION walferry.start_ddl_recording, walferry.stop_ddl_recording, walferry.learn_objects TO operator;
		$AUDIT
		SQL
	$s->sync(@operator, qw(--ddl replicate));
	is($s->source_sql($RECORDING), 4, 'a role that is no superuser starts the recording past an event trigger');
	$s->walferry_ok([ 'drop', @operator ]);
	is($s->source_sql("$RECORDING; $LOGGED"), "0\n0", 'and stops it, and the trigger has not fired');
	$s->finish;
}

SKIP:
{
	skip 'needs PostgreSQL 17', 3 if $pair->source->pg_version < 17;
	$s = $pair->scenario('always');
	$s->source_sql("$AUDIT ALTER EVENT TRIGGER note ENABLE ALWAYS");
	$s->sync(qw(--ddl replicate));
	$s->walferry_ok(['drop']);
	is($s->source_sql($LOGGED), 0, 'nor does one fire that is enabled ALWAYS');
	$s->finish;
}

$s = $pair->scenario('compared');
@operator = ('--target', $s->target_conninfo . ' user=operator');
$s->both_sql("GRANT CREATE ON SCHEMA public TO operator; $AUDIT");
$s->source_sql('CREATE TABLE a ()');
$s->walferry_ok([qw(schema-diff --apply)]);
is($s->target_sql($LOGGED), 0, 'schema-diff fires no event trigger as a superuser');
$s->source_sql('SET ROLE operator; CREATE TABLE b ()');
$s->walferry_exits([ qw(schema-diff --apply), @operator ], 0, qr/event triggers fire for this DDL \(note\)/,
	'another role is told that they fire');
is($s->target_sql($LOGGED), 1, 'and they find their tables');
if ($s->target->pg_version >= 15)
{
	$s->target_sql('GRANT SET ON PARAMETER session_replication_role TO operator');
	$s->source_sql('SET ROLE operator; CREATE TABLE c ()');
	$s->walferry_ok([ qw(schema-diff --apply), @operator ]);
	is($s->target_sql($LOGGED), 1, 'unless the role may be a replica');
}
$s->finish;

$s = $pair->scenario('published');
my $subscriber = sub { return $s->target->safe_psql('subscriber', shift) };
my $rows = 0;

sub subscriber_goes_on
{
	my ($test_name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$s->source_sql('INSERT INTO t VALUES (' . ++$rows . ')');
	my $failure = qr/logical replication target relation "\S+" does not exist|schema "walferry" does not exist/;
	wait_until('the subscriber',
		sub { $subscriber->('SELECT count(*) FROM t') == $rows || slurp_file($s->target->logfile) =~ $failure });
	return is($subscriber->('SELECT count(*) FROM t'), $rows, $test_name);
}

$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES');
$s->target->safe_psql('postgres', 'CREATE DATABASE subscriber');
$subscriber->('CREATE TABLE t (id int PRIMARY KEY)');
$subscriber->(q{CREATE SUBSCRIPTION builtin CONNECTION '} . $s->source_conninfo . q{' PUBLICATION everything});
subscriber_goes_on('a built-in subscription works');

like($s->walferry_ok(['check'])->{stdout}, qr/cannot be replicated: .*"everything" is FOR ALL TABLES/, 'check foresees it');
$s->walferry_exits([qw(run --until now --ddl replicate)], 1, qr/"everything" is FOR ALL TABLES.*on each subscriber/s,
	'--ddl replicate is refused');
like($s->sync->{stderr}, qr/DDL will not be replicated: .*"everything" is FOR ALL TABLES/, 'without the flag it is a warning');
$s->source_sql('CREATE INDEX ON t (id)');
subscriber_goes_on('the subscriber goes on');

# The hint's way forward.
my ($tables) = slurp_file('docs/replicate/schema-changes.md') =~ /^```sql\n(CREATE SCHEMA walferry;.*?)^```/ms;
$subscriber->($tables);
$s->source_sql('SET walferry.allow_publication = on;' . walferry(qw(--generate recorder-sql))->{stdout});
$s->sync(qw(--ddl replicate));
$s->source_sql('CREATE INDEX followed ON t (id)');
subscriber_goes_on('also with the recording, once it has the tables');
$s->sync;
is($s->target_sql(q{SELECT to_regclass('followed')}), 'followed', 'and then DDL is replicated');
$s->walferry_ok(['drop']);
subscriber_goes_on('and after drop');
$subscriber->('DROP SUBSCRIPTION builtin');
$s->finish;

$s = $pair->scenario('published later');
$s->sync;
my (undef, undef, $warning) = $s->source->psql($s->dbname, 'CREATE PUBLICATION later FOR ALL TABLES');
like($warning, qr/WARNING.*walferry.*subscriber/s, 'whoever publishes all tables later is warned');
like($s->sync->{stderr}, qr/"later" is FOR ALL TABLES, so each of its subscribers needs/, 'and so is the next run');
$s->finish;

done_testing();
