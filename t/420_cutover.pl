# cutover: what the stream does not carry, the fence, and the way back.

use strict;
use warnings;

use Test::More;
use Text::ParseWords qw(shellwords);
use Walferry::Test;

my $pair = Walferry::Test->new;

sub is_fenced
{
	my ($node, $s, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my (undef, undef, $error) = $node->psql($s->dbname, $sql);
	return like($error, qr/walferry cutover has fenced/, "fenced: $sql");
}

subtest 'what the stream does not carry' => sub {
	my $s = $pair->scenario('extras');

	# Once default privileges have been revoked, the owner's own are spelled out.
	my $has_defaults = $pair->source->pg_version >= 18;
	my $acl = $has_defaults ? q{coalesce(lomacl, acldefault('L', lomowner))} : 'lomacl';
	my $objects = <<~"SQL";
		SELECT oid, md5(lo_get(oid)), lomowner::regrole, $acl, obj_description(oid, 'pg_largeobject')
		FROM pg_largeobject_metadata WHERE oid NOT IN (7, 8) ORDER BY oid
		SQL
	$s->both_sql('CREATE ROLE keeper; CREATE ROLE "a reader"');
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id serial PRIMARY KEY);
		CREATE UNLOGGED TABLE scratch (n int);
		CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.t';
		CREATE VIEW between_them AS SELECT 0::bigint AS n;
		CREATE MATERIALIZED VIEW a_outer AS TABLE between_them;
		CREATE MATERIALIZED VIEW z_inner AS SELECT total() AS n;
		CREATE OR REPLACE VIEW between_them AS TABLE z_inner;
		CREATE MATERIALIZED VIEW unfilled AS TABLE t WITH NO DATA;
		SQL
	$s->sync;
	$s->source_sql(<<~'SQL');
		INSERT INTO t SELECT FROM generate_series(1, 3);
		INSERT INTO scratch VALUES (1);
		REFRESH MATERIALIZED VIEW z_inner; REFRESH MATERIALIZED VIEW a_outer;
		SELECT lo_from_bytea(g, int4send(g)) FROM generate_series(1001, 1210) g;
		SELECT lo_create(1), lo_from_bytea(2, convert_to(repeat('0123456789', 250000), 'UTF8')), lo_create(3), lo_put(3, 1048575, 'x');
		ALTER LARGE OBJECT 2 OWNER TO keeper;
		GRANT SELECT ON LARGE OBJECT 2 TO "a reader" WITH GRANT OPTION;
		COMMENT ON LARGE OBJECT 2 IS 'it''s large';
		CREATE ROLE only_here; SELECT lo_from_bytea(8, 'x'); ALTER LARGE OBJECT 8 OWNER TO only_here;
		SQL
	$s->target_sql(q{SELECT lo_from_bytea(7, 'own')});
	$s->source_sql('ALTER DEFAULT PRIVILEGES GRANT SELECT ON LARGE OBJECTS TO keeper, PUBLIC') if $has_defaults;

	my $result = $s->walferry_exits(['cutover'], 0, qr/large objects were left out: .*only_here/);
	unlike($result->{stderr}, qr/later changes/, 'an unlogged table is no longer left behind');
	like($result->{stdout}, qr/214 in all, 214 copied.*^equal: .*writes were not stopped/ms, 'the report');
	$s->is_equal('sequences, unlogged tables and materialized views', sequences => 1);
	is($s->target_sql($objects), $s->source_sql($objects), 'large objects, with owners, grants and comments');

	$s->source_sql(q{SELECT lo_put(2, 2400000, 'y'), lo_unlink(1001), lo_unlink(1210); COMMENT ON LARGE OBJECT 1 IS 'new'});
	like($s->walferry_ok(['cutover'])->{stdout}, qr/212 in all, 2 copied, 2 removed/, 'a repeat sends only what changed');
	is($s->target_sql($objects), $s->source_sql($objects), 'and they are equal again');

	$s->source_sql(q{SELECT lo_from_bytea(7, 'other')});
	$s->walferry_exits([ 'cutover', '--fence' ], 1, qr/large object of its own.*The fence is not up/s);
	is($s->target_sql(q{SELECT lo_get(7) = 'own'}), 't', q{the target's own is kept});
	$s->walferry_ok([ 'cutover', '--existing-rows', 'merge' ]);
	is($s->target_sql(q{SELECT lo_get(7) = 'other'}), 't', 'unless it may be replaced');
	$s->finish;
};

subtest 'the fence' => sub {
	my $s = $pair->scenario('fence');
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE leaf PARTITION OF parts DEFAULT;
		CREATE TABLE tmp_x (id int);
		SQL
	my @config = ('--config', $s->config('exclude: [public.tmp_*]'));
	my $run = $s->start('run', @config);
	$s->wait_for_catchup;
	my $open = $s->source_session(on_error_stop => 0);
	$open->query_safe('INSERT INTO t VALUES (1)');

	$s->target_sql('INSERT INTO t VALUES (99)');
	my $early = $s->walferry_exits([ 'cutover', '--fence', '--json', @config ], 3, qr/The fence is not up/, 'rows that differ are found before the stop');
	like($early->{stdout}, qr/"fenced":false/, 'and a program can tell that writes go on');
	$s->target_sql('DELETE FROM t WHERE id = 99');
	my $result = $s->walferry_exits([ 'cutover', '--fence', @config, '--on-stop', $s->sql_program(target => 'INSERT INTO t VALUES (99)') ],
		3, qr/The fence is still up/, 'a cutover that fails in the stop says so');
	like($result->{stdout}, qr/extra +\(id\) = \(99\)/, 'and why it failed');
	is_fenced($s->source, $s, $_)
	  for 'INSERT INTO t VALUES (2)', 'UPDATE parts SET id = 1', 'DELETE FROM leaf', 'TRUNCATE t',
	  "COPY t FROM STDIN;\n\\.", 'SET session_replication_role = replica; INSERT INTO t VALUES (2)';
	$open->query('INSERT INTO t VALUES (2)');
	$open->quit;
	is($s->source_sql('INSERT INTO tmp_x VALUES (1); TABLE t'), 1, 'an open session is stopped too, and an excluded table is not');

	$s->walferry_ok([ 'verify', '--repair', @config ]);
	like($s->walferry_ok([ 'cutover', '--fence', '--no-verify', @config ])->{stdout},
		qr/not verified.*writes were stopped for \d+\.\d+ s/s, 'a repeat goes through');
	is($s->target_sql(q{SELECT count(*) FROM pg_trigger WHERE tgname ~ '^walferry_fence'}), 0, 'the fence is not replicated');

	my $reader = $s->source_session;
	$reader->query_safe('BEGIN; TABLE t');
	my $unfence = $s->start('cutover', '--unfence');
	$unfence->wait_for_log(qr/takes writes again/);
	$s->source_sql('INSERT INTO t VALUES (4)');
	$reader->quit;
	like($unfence->result->{stdout}, qr/the fence is lifted/, '--unfence frees writes even before a reader ends');
	is($s->source_sql(q{SELECT count(*) FROM pg_namespace WHERE nspname ~ '^walferry_fence'}), 0, 'leaves nothing behind');
	like($s->walferry_ok([ 'cutover', '--unfence' ])->{stdout}, qr/has no fence/, 'and can be repeated');
	$s->source_sql('INSERT INTO t VALUES (3)');
	$s->wait_for_catchup;
	$s->is_equal('replication goes on', except => ['public.tmp_x']);
	$s->finish;
};

subtest 'once the target has taken over' => sub {
	my $s = $pair->scenario('taken_over');
	my $written = 'SELECT (SELECT count(*) FROM scratch), lo_get(1) = \'new\', t.last_value, d.last_value FROM t_id_seq t, down d';
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id serial PRIMARY KEY);
		CREATE UNLOGGED TABLE scratch (n int);
		CREATE SEQUENCE down INCREMENT -1;
		CREATE SEQUENCE unused;
		CREATE SEQUENCE late;
		INSERT INTO t DEFAULT VALUES;
		SELECT nextval('down'), nextval('late'), lo_from_bytea(1, 'old');
		SQL
	$s->sync;
	like($s->walferry_ok([ 'cutover', '--fence' ])->{stdout}, qr/^stop the run before/m, 'DDL would still follow');
	$s->target_sql(q{INSERT INTO t DEFAULT VALUES; INSERT INTO scratch VALUES (1); SELECT nextval('down'), nextval('unused'), lo_put(1, 0, 'new')});
	$s->source_sql(q{SELECT setval('late', 40)});

	$s->sync;
	is($s->target_sql(q{SELECT nextval('unused'), nextval('late')}), '2|41', 'sequences only go forward');
	$s->walferry_exits([ 'cutover', '--fence' ], 3, qr/earlier cutover is still up.*would undo it/s, 'a repeat does not advise a repair');
	$s->walferry_exits($_, 1, qr/the target has taken over/) for [ 'verify', '--repair' ], [ 'resync', 't' ];
	$s->walferry_exits([ 'cutover', '--fence', '--reverse', '--no-verify' ], 3, qr/despite --no-verify/, 'no way back starts without those rows');
	is($s->target_sql($written), '1|t|2|-2', q{none of these has undone the application's writes});

	$s->walferry_ok([ 'cutover', '--unfence' ]);
	$s->walferry_exits([ 'cutover', '--fence' ], 3, qr/not up.*--repair/s, 'a later cutover is not a repeat');
	$s->walferry_ok([ 'verify', '--repair' ], 'so a cutover that was called off can be repaired');
	is($s->target_sql($written), '0|f|2|-2', 'and is made afresh, but for the sequences');
	$s->finish;
};

subtest 'what the running client does not know of' => sub {
	my $s = $pair->scenario('unknown');
	my ($narrow, $same, $wide) = map { $s->config("{ddl: stop, include: [$_]}") } 'a', 'a, b, new*', '"*"';
	my @cutover = ('cutover', '--fence', '--no-verify', '--config');
	$s->source_sql(join q{;}, map { "CREATE TABLE $_ (id int PRIMARY KEY, n int); INSERT INTO $_ VALUES (1)" } qw(a b c));
	$s->sync('--config', $same);
	my $run = $s->start('run', '--config', $same);
	$run->wait_for_log(qr/streaming changes/);

	$s->walferry_exits([ @cutover, $wide ], 1, qr/public\.c is not part of the running replication.*fence is not up/s);
	$s->walferry_exits([ @cutover, $narrow ], 1, qr/leaves out table public\.b.*fence is not up/s);
	$s->source_sql('CREATE TABLE new_and_empty (id int PRIMARY KEY)');
	$s->walferry_exits([ @cutover, $same ], 1, qr/new_and_empty is not part of/);
	$run->stop;
	unlike($s->walferry_ok([ @cutover, $same ])->{stdout}, qr/^schema:/m, 'on its own it copies the new table');

	$s->source_sql('CREATE UNIQUE INDEX ON a (n)');
	$s->walferry_exits([ @cutover, $same ], 3, qr/CREATE UNIQUE INDEX/, 'a repeat finds a missing index, and leaves the target alone');

	$s->walferry_ok([ 'cutover', '--unfence' ]);
	$s->target_sql('ALTER TABLE a ADD CHECK (id < 2)');
	$s->source_sql('INSERT INTO a VALUES (2)');
	$s->walferry_exits([ @cutover, $s->config('{ddl: stop, include: [a, b, new*], on-error: discard-row}') ],
		0, qr/skipped or discarded \(1 in all\)/, 'and so is a discarded row');
	$s->finish;
};

subtest 'writers that are open when the fence goes up' => sub {
	my $s = $pair->scenario('writers');
	$s->source_sql('CREATE TABLE a (id int); CREATE TABLE b (id int)');
	$s->sync;

	# While a trigger cannot be added to one table, writers get into the other behind its trigger.
	my $blocker = $s->source_session;
	my $writer = $s->source_session;
	$blocker->query_safe('BEGIN; LOCK b IN ROW EXCLUSIVE MODE');
	my $cutover = $s->start('cutover', '--fence', '--no-verify');
	$cutover->wait_for_log(qr/waiting for the transactions that use public\.b/);
	$s->source_sql(q{BEGIN; INSERT INTO a VALUES (1); PREPARE TRANSACTION 'late'});
	$writer->query_safe('BEGIN; INSERT INTO a VALUES (2)');
	$blocker->query_safe('COMMIT');

	$cutover->wait_for_log(qr/waiting for writers .* a prepared transaction, process \d+/);
	is_fenced($s->source, $s, 'INSERT INTO a VALUES (3)');
	is($cutover->stop, 1, 'a signal ends the wait');
	like($cutover->stderr, qr/The fence is still up/, 'and the user is told');

	$cutover = $s->start('cutover', '--fence', '--no-verify');
	$cutover->wait_for_log(qr/waiting for writers/);
	$writer->query_safe('COMMIT');
	$s->source_sql(q{COMMIT PREPARED 'late'});
	is($cutover->wait_for_exit, 0, 'cutover ends after them');
	is($s->target_sql('TABLE a ORDER BY 1'), "1\n2", 'with their rows');
	$_->quit for $blocker, $writer;
	$s->finish;
};

subtest 'the way back' => sub {
	my $s = $pair->scenario('back');
	$s->source_sql(q{CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE bag (n int); INSERT INTO bag VALUES (1); SELECT lo_from_bytea(1, 'old')});
	my $run = $s->start('run');
	$s->wait_for_catchup;

	$s->walferry_exits([ 'cutover', '--fence', '--reverse', '--config', $s->config('tables: {public.bag: {rename: {n: m}}}') ],
		2, qr/cannot turn this config round.*The fence is not up/s);
	my @cutover = ('cutover', '--fence', '--reverse', '--target', $s->target_conninfo . ' password=hunter2');
	my $result = $s->walferry_ok(\@cutover);
	unlike($result->{stdout} . $result->{stderr}, qr/hunter2/, 'no password is printed');
	my ($command) = $result->{stdout} =~ /^  walferry run (.*)$/m;
	my @back = shellwords($command);
	is($run->wait_for_exit, 0, 'the forward run ends');
	like($s->walferry_ok(\@cutover)->{stdout}, qr/\Q$command\E/, 'a repeat prints the command again');

	$s->target_sql(q{INSERT INTO t DEFAULT VALUES; ALTER TABLE bag ADD m int; INSERT INTO bag VALUES (2, 2); SELECT lo_put(1, 0, 'new')});
	$s->sync(@back);
	$s->is_equal('the printed command applies through the fence, and copies nothing');
	is_fenced($s->source, $s, 'INSERT INTO bag VALUES (3)');
	$s->walferry_exits([ 'run', '--until', 'now' ], 1, qr/has ended with cutover --reverse/, 'nothing can echo');
	$s->walferry_exits([ 'verify', '--repair' ], 1, qr/cannot repair/, 'nor be repaired from the old database');

	$s->walferry_ok([ 'cutover', '--fence', @back ], 'cutting back');
	$s->is_equal('brings the sequences', sequences => 1);
	is($s->source_sql(q{INSERT INTO bag VALUES (3); SELECT lo_get(1) = 'new'}), 't', 'and the large objects, and opens the old database');
	is_fenced($s->target, $s, 'INSERT INTO bag VALUES (3)');
	$s->finish;
};

subtest 'without a superuser, and with pgoutput' => sub {
	my $s = $pair->scenario('plain_roles');
	my $name = $s->dbname;
	$s->both_sql(<<~"SQL");
		CREATE ROLE ferry LOGIN REPLICATION; ALTER ROLE ferry SET session_replication_role = replica;
		GRANT CREATE ON DATABASE $name TO ferry; GRANT CREATE ON SCHEMA public TO ferry;
		SQL
	$s->source_sql(q{SET ROLE ferry; CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES; SELECT lo_from_bytea(1, 'x')});
	my ($old, $new) = map { "$_ user=ferry" } $s->source_conninfo, $s->target_conninfo;
	my @forth = ('--source', $old, '--target', $new);
	$s->sync(@forth, '--decoder', 'pgoutput');

	$s->target_sql('DELETE FROM t');
	$s->walferry_ok([ 'verify', '--repair', @forth ]);
	$s->walferry_ok([ 'cutover', '--fence', '--reverse', @forth ]);
	is_fenced($s->source, $s, 'DELETE FROM t');
	$s->target_sql('INSERT INTO t DEFAULT VALUES');
	$s->sync('--name', $s->name . '_reverse', '--source', $new, '--target', $old);
	$s->is_equal;
	$s->walferry_ok([ 'cutover', '--unfence', @forth ]);
	$s->finish;
};

subtest 'from a standby' => sub {
	plan skip_all => 'a standby decodes from PostgreSQL 16 on' if $pair->source->pg_version < 16;
	my $s = $pair->scenario('standby');
	$s->source_sql('CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES');
	$s->source->backup('base');
	my $standby = PostgreSQL::Test::Cluster->new('standby', install_path => $s->source->install_path);
	$standby->init_from_backup($s->source, 'base', has_streaming => 1);
	$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
	$standby->start;
	my @source = ('--source', $standby->connstr($s->dbname));
	my $nudge = $s->pgbench('--no-vacuum', '--rate=20', '--time=600', '--file=' . $s->config('SELECT pg_log_standby_snapshot()'));

	like($s->walferry_ok([ 'check', @source ])->{stdout}, qr/^warning: the source is a standby/m, 'check names its limits');
	$s->sync(@source);
	$s->walferry_exits([ 'cutover', '--fence', @source ], 2, qr/takes no --fence/);
	like($s->walferry_ok([ 'cutover', @source ])->{stdout}, qr/ready only if that had replayed/, 'it may lag behind its primary');
	$s->is_equal;
	like($s->walferry_ok([ 'drop', @source ])->{stdout}, qr/on both sides/, 'drop writes nothing to it');
	$nudge->stop;
	$standby->stop;
	$s->finish;
};

done_testing();
