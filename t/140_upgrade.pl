# What release 0.1.0 began goes on with the current client and library, both
# before ALTER EXTENSION walferry UPDATE and after it; and the update gives the
# same extension as a fresh install.  tools/build-release provides the release.

use strict;
use warnings;

use Cwd                     qw(abs_path);
use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use Test::More;
use Walferry::Test;
use Walferry::Test::Copy  qw(schema_of add_gate hold_gate wait_at_gate statuses);
use Walferry::Test::Trail qw(capture apply);

if (!-d 'release')
{
	my $reason = 'release 0.1.0 is built from git history, which a tarball or a shallow clone lacks';
	die "$reason, and CI may not skip this test" if $ENV{WALFERRY_TEST_NO_SKIP};
	plan skip_all => $reason;
}

my $version = slurp_file('VERSION') =~ s/\s+//r;
my $current_server = $ENV{WALFERRY_TEST_SOURCE_PREFIX};

# Both clusters run from this link, which leads to the release's library first and to the current one later.
my $server = PostgreSQL::Test::Utils::tempdir() . '/server';
symlink abs_path('release/server'), $server or die "could not link $server: $!";
local @ENV{qw(WALFERRY_TEST_SOURCE_PREFIX WALFERRY_TEST_TARGET_PREFIX)} = ($server, $server);
my $pair = Walferry::Test->new;
$_->safe_psql('postgres', 'CREATE ROLE loader LOGIN; CREATE ROLE etl LOGIN') for $pair->source, $pair->target;

sub with_old_client
{
	my ($code) = @_;
	local $ENV{PATH} = abs_path('release/bin') . ":$ENV{PATH}";
	return $code->();
}

sub install_current_library
{
	$_->stop for $pair->source, $pair->target;
	unlink $server or die "could not remove $server: $!";
	symlink $current_server, $server or die "could not link $server: $!";
	$_->start for $pair->source, $pair->target;
	return;
}

my $TABLES = <<'SQL';
CREATE TYPE mood AS ENUM ('ok');
CREATE TABLE item (id int PRIMARY KEY, name text NOT NULL, m mood, body text);
ALTER TABLE item ALTER body SET STORAGE EXTERNAL;
CREATE TABLE event (n int, what text);
ALTER TABLE event REPLICA IDENTITY FULL;
CREATE VIEW names AS SELECT id, name FROM item;
INSERT INTO item SELECT g, 'first', 'ok', repeat('x', 3000) FROM generate_series(1, 20) g;
INSERT INTO event VALUES (0, 'first'), (0, 'first');
SQL

my $writes = 0;

sub some_rows
{
	my $n = ++$writes;
	return <<~"SQL";
		INSERT INTO item (id, name) VALUES (100 + $n, 'new'), (-$n, 'brief');
		UPDATE item SET name = 'write $n' WHERE id % 3 = $n % 3;
		DELETE FROM item WHERE id = -$n;
		INSERT INTO event VALUES ($n, 'new'), ($n, 'new');
		UPDATE event SET what = 'write $n' WHERE n = 0;
		SQL
}

sub some_ddl
{
	my $n = ++$writes;
	return <<~"SQL" . some_rows();
		ALTER TYPE mood ADD VALUE 'mood $n';
		ALTER TABLE item ADD added_$n int DEFAULT $n;
		ALTER TABLE item RENAME added_$n TO column_$n;
		CREATE INDEX ON item (column_$n);
		CREATE TABLE table_$n (id int PRIMARY KEY, m mood);
		INSERT INTO table_$n VALUES ($n, 'mood $n');
		ALTER TABLE table_$n ALTER id TYPE bigint USING id * 2;
		SQL
}

sub is_same_database
{
	my ($s, $label) = @_;
	$s->is_equal("$label: the rows are equal");
	return is(schema_of($s, 'target'), schema_of($s, 'source'), "$label: and the schemas");
}

# Each of these runs under 0.1.0 and leaves work undone.  It returns its scenario, and a function
# that makes more changes, goes on, and compares.

sub begin_replication
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql($TABLES);
	$s->sync;
	$s->source_sql(some_ddl());
	$s->sync;
	$s->source_sql(some_ddl());

	# A row that is copied again gets a new xmin.
	my $untouched = 'SELECT xmin FROM event WHERE n > 0 ORDER BY n LIMIT 1';
	my $xmin = $s->target_sql($untouched);
	return $s, sub {
		$s->source_sql(some_ddl());
		unlike($s->sync->{stderr}, qr/not replicated|not be recorded/, "$label: all DDL is recorded");
		is_same_database($s, $label);
		is($s->target_sql($untouched), $xmin, "$label: an unaltered table is not copied again");
	};
}

sub begin_two_way
{
	my $s = $pair->scenario('two way');
	my @forward = ('--two-way');
	my @backward = (@forward, '--name', 'back', '--source', $s->target_conninfo, '--target', $s->source_conninfo);

	# An echo would be a row too many in event, which has no key.
	my $write = sub {
		$s->source_sql("INSERT INTO event VALUES (1, 'source')");
		$s->target_sql("INSERT INTO event VALUES (1, 'target')");
	};
	$s->source_sql($TABLES);
	$s->sync(@forward);
	$s->sync(@backward, '--existing-rows', 'keep');
	$write->();
	$s->sync(@forward);

	my $rounds = 1;
	return $s, sub {
		$write->();
		$s->source_sql(some_rows() =~ s/.* event .*//gr);
		$s->sync(@$_) for \@backward, \@forward, \@backward;
		$s->is_equal('two-way: the rows are equal');
		is($s->source_sql('SELECT count(*) FROM event WHERE n = 1'), 2 * ++$rounds, 'two-way: nothing has echoed');
	};
}

sub begin_copy
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	add_gate($s);
	$s->source_sql($TABLES . <<~'SQL');
		CREATE TABLE slow (id int PRIMARY KEY CHECK (gate(id)), item int REFERENCES item, pad text);
		INSERT INTO slow SELECT g, 1, repeat('x', 100) FROM generate_series(2000, -1, -1) g;
		SQL
	my $gate = hold_gate($s);
	my $run = $s->start('run', '--jobs', 2, '--split-size', '64kB');
	wait_at_gate($s);
	wait_until('the other tables', sub { statuses($s) eq 'event=ready item=ready slow=copying' });
	$run->kill9;
	$gate->quit;

	my $xmin = $s->target_sql('SELECT DISTINCT xmin::text FROM event');
	return $s, sub {
		$s->source_sql('UPDATE slow SET item = 2 WHERE id < 9; UPDATE item SET name = name || id');
		$s->sync;
		$s->source_sql(some_ddl() =~ s/.* event .*//gr);
		$s->sync;
		is_same_database($s, $label);
		is($s->target_sql('SELECT DISTINCT xmin::text FROM event'), $xmin, "$label: a finished table is kept");
	};
}

sub begin_trail
{
	my $s = $pair->scenario('trail');
	$s->source_sql($TABLES);
	capture($s);
	apply($s);
	$s->source_sql(some_ddl());
	capture($s);
	$s->source_sql(some_ddl());
	return $s, sub {
		$s->source_sql(some_ddl());
		capture($s);
		apply($s);
		is_same_database($s, 'trail');
	};
}

# With the manual's own grants and job.
sub begin_change_set
{
	my $s = $pair->scenario('change set');
	my ($publish, $subscribe) = slurp_file('docs/sql/change-windows.md') =~ /^```sql\n(.*?)^```/msg;
	my $as_etl = sub { $s->source_sql("SET SESSION AUTHORIZATION etl; $_[0]") };
	my $write = sub {
		my $n = ++$writes;
		$s->source_sql("INSERT INTO item VALUES ($n, 'new', 1), (-$n, 'brief', 1);"
			  . "UPDATE item SET price = price + 1; DELETE FROM item WHERE id = -$n");
	};

	$s->source_sql(<<~"SQL");
		CREATE EXTENSION walferry;
		CREATE SCHEMA AUTHORIZATION etl;
		CREATE TABLE item (id integer PRIMARY KEY, name text, price numeric);
		$publish
		CREATE TYPE span AS RANGE (subtype = int);
		CREATE TABLE spans (s span PRIMARY KEY);
		SELECT walferry.create_change_table(change_set => 'shop', source => 'spans', columns => NULL, capture => 'both');
		GRANT EXECUTE ON FUNCTION walferry.create_change_set(text), walferry.alter_change_set(text, boolean),
		    walferry.create_change_table(text, regclass, text[], text) TO loader;
		CREATE VIEW uses_a_function AS SELECT walferry.extend_window(name => 'warehouse');
		SQL
	$as_etl->($subscribe);
	$write->();
	$as_etl->('CALL load_items()');
	$write->();
	$as_etl->(q{SELECT walferry.extend_window('warehouse')});
	$write->();

	my $length = 100;
	return $s, sub {
		$s->source_sql('ALTER TABLE item ALTER name TYPE varchar(' . ++$length . ')');
		$write->();
		$as_etl->('CALL load_items()');
		is($s->source_sql('TABLE etl.item_copy ORDER BY id'), $s->source_sql('TABLE item ORDER BY id'),
			'change set: the rows are equal');
		cmp_ok($s->source_sql(q{SELECT walferry.purge('shop')}), '>', 0, 'change set: purge works');
	};
}

# As a role that has just the manual's grants, and a password, which dblink demands of it.
sub begin_key_log
{
	my $s = $pair->scenario('key log');
	my ($host, $port, $db) = ($s->source->host, $s->source->port, $s->dbname);
	my ($grants) = slurp_file('docs/sql/key-log.md') =~ /^```sql\n(GRANT .*?)^```/ms;
	my $as_loader = sub { $s->target_sql("SET SESSION AUTHORIZATION loader; $_[0]") };
	my $add = sub { $as_loader->("SELECT walferry.add_table_to_replica('src', 'public', '$_[0]')") };
	my $refresh = sub { $as_loader->(q{SELECT sum(merged) FROM walferry.refresh_increment('src')}) };

	my $hba = $s->source->data_dir . '/pg_hba.conf';
	my $rules = slurp_file($hba);
	unlink $hba or die "could not remove $hba: $!";
	$s->source->append_conf('pg_hba.conf', "local all loader md5\n$rules");
	$s->source->reload;
	$s->source_sql(<<~'SQL');
		ALTER ROLE loader PASSWORD 'secret';
		ALTER SCHEMA public OWNER TO loader;
		SET ROLE loader;
		CREATE TABLE item (id int PRIMARY KEY, name text);
		INSERT INTO item SELECT g, 'first' FROM generate_series(1, 20) g;
		SQL
	$s->target_sql(<<~"SQL");
		CREATE EXTENSION walferry;
		CREATE EXTENSION postgres_fdw;
		CREATE EXTENSION dblink;
		CREATE SERVER src FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname '$db');
		CREATE USER MAPPING FOR loader SERVER src OPTIONS (user 'loader', password 'secret');
		GRANT USAGE ON FOREIGN SERVER src TO loader;
		GRANT CREATE ON SCHEMA public TO loader;
		$grants
		SQL
	$add->('item');
	$s->source_sql(q{UPDATE item SET name = 'merged' WHERE id = 1});
	$refresh->();
	$s->source_sql(q{UPDATE item SET name = 'waiting' WHERE id = 2});

	return $s, sub {
		my $n = ++$writes;
		$s->source_sql(<<~"SQL");
			SET ROLE loader;
			UPDATE item SET id = 100 + $n WHERE id = (SELECT max(id) FROM item);
			CREATE TABLE table_$n (id int PRIMARY KEY);
			INSERT INTO table_$n VALUES (1);
			SQL
		$add->("table_$n");
		$s->source_sql("INSERT INTO table_$n VALUES (2)");
		cmp_ok($refresh->(), '<', 5, 'key log: only changed rows are fetched');
		cmp_ok($as_loader->(q{SELECT walferry.clean_current_increment_log('src')}), '>', 0, 'key log: it is cleaned');
		my @tables = ('public.item', "public.table_$n");
		$s->is_equal('key log: the rows are equal', only => \@tables);
	};
}

# All that the catalogs say of the extension, without OIDs.
my $CATALOG = <<'SQL';
SET search_path = pg_catalog;
SELECT extversion, extnamespace::regnamespace, extrelocatable, extconfig::regclass[], extcondition, nspacl
FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'walferry';

CREATE TEMP VIEW object AS
SELECT tableoid AS classid, oid AS objid FROM pg_class WHERE relnamespace = 'walferry'::regnamespace
UNION SELECT classid, objid FROM pg_depend
WHERE refobjid IN ('walferry'::regnamespace, (SELECT oid FROM pg_extension WHERE extname = 'walferry'))
UNION SELECT tableoid, oid FROM pg_extension WHERE extname = 'walferry';

SELECT pg_describe_object(classid, objid, 0),
       EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (o.classid, o.objid, 'e')) AS is_member,
       ARRAY(SELECT (objsubid, description) FROM pg_description WHERE (classoid, objoid) = (classid, objid) ORDER BY 1)
FROM object o ORDER BY 1;

SELECT p.oid::regprocedure::text, proowner::regrole, proacl, i.initprivs, pg_get_functiondef(p.oid)
FROM pg_proc p LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid) = (p.tableoid, p.oid)
WHERE pronamespace = 'walferry'::regnamespace ORDER BY 1;

SELECT relname, relkind, relpersistence, relreplident, relrowsecurity, relforcerowsecurity, reloptions, relowner::regrole,
       coalesce(relacl, acldefault('r', relowner)), coalesce(i.initprivs, acldefault('r', relowner)),
       pg_get_viewdef(c.oid), pg_get_indexdef(c.oid),
       (SELECT (seqtypid::regtype, seqstart, seqincrement, seqmax, seqmin, seqcache) FROM pg_sequence WHERE seqrelid = c.oid),
       ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attidentity,
                     attgenerated, attstorage, attacl, pg_get_expr(adbin, adrelid))::text
             FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
       ARRAY(SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
       ARRAY(SELECT concat(tgenabled, pg_get_triggerdef(oid)) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1),
       ARRAY(SELECT p::text FROM pg_policies p WHERE (schemaname, tablename) = ('walferry', relname) ORDER BY 1)
FROM pg_class c LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (c.tableoid, c.oid, 0)
WHERE relnamespace = 'walferry'::regnamespace ORDER BY 1;

SELECT evtname, evtevent, evtfoid::regproc, evtenabled, evttags FROM pg_event_trigger ORDER BY 1;
SQL

my %installations = (
	'a bare extension' => 'CREATE EXTENSION walferry',
	'an extension with grants, which records DDL' => <<~'SQL');
		CREATE EXTENSION walferry;
		GRANT USAGE ON SCHEMA walferry TO loader, etl;
		GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA walferry TO loader;
		GRANT SELECT ON walferry.key_log_table, walferry.slots TO loader;
		GRANT EXECUTE ON FUNCTION walferry.create_slot, walferry.start_ddl_recording TO etl WITH GRANT OPTION;
		GRANT EXECUTE ON FUNCTION walferry.format_version TO PUBLIC;
		SELECT walferry.start_ddl_recording('recording');
		SQL

sub install
{
	my ($label) = @_;
	my $s = $pair->scenario('installation');
	$s->source_sql($installations{$label});
	return $s;
}

my $VERSION = q{SELECT extversion FROM pg_extension WHERE extname = 'walferry'};

sub update_extension
{
	my ($s) = @_;
	for my $sql (qw(source_sql target_sql))
	{
		$s->$sql('ALTER EXTENSION walferry UPDATE') if $s->$sql($VERSION) eq '0.1.0';
	}
	return;
}

my (@both_rounds, @late, @new_client, @old_client, %updated);
with_old_client(
	sub {
		is(walferry('--version')->{stdout}, "walferry 0.1.0\n", 'the release is built');
		@both_rounds = map { [ $_->() ] } sub { begin_replication('replication') }, \&begin_two_way,
		  sub { begin_copy('copy') }, \&begin_trail, \&begin_change_set, \&begin_key_log;
		@late = begin_copy('copy resumed after the update');
		@new_client = begin_replication('new client');
		@old_client = begin_replication('old client');
	});
$updated{$_} = install($_) for keys %installations;

# What a script, a dump or SELECT * can rely on in change windows.
my $WINDOW_INTERFACE = <<'SQL';
SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid), proacl FROM pg_proc
WHERE pronamespace = 'walferry'::regnamespace
  AND proname ~ '^((create|alter|drop)_change_|(create|activate|drop)_subscription|(extend|purge)_window|(subscribe|purge|capture_changes)$)'
ORDER BY 1, 2;
SELECT relname, attname, atttypid::regtype, relacl FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE c.oid = ANY ('{walferry.change_sets, walferry.published_columns, walferry.subscriptions, etl.item_changes}'::regclass[])
ORDER BY 1, attnum;
SQL
my $old_windows = $both_rounds[-2][0];
my $old_dump = $old_windows->tempdir . '/dump';
system_or_bail('pg_dump', '--file', $old_dump, $old_windows->source_conninfo);

subtest 'the current client with the old library' => sub {
	my ($s, $go_on) = @new_client;
	my $RECORDERS = 'SELECT DISTINCT evtfoid::regproc FROM pg_event_trigger';
	my $migration = $s->source_session;
	$migration->query_safe('BEGIN; CREATE VIEW earlier AS SELECT 1');
	my $run = $s->start('run');
	$run->wait_for_log(qr/waiting for transactions with DDL/);
	$s->source_sql('CREATE VIEW meanwhile AS SELECT 1');
	is($s->source_sql($RECORDERS), 'walferry.ddl_on_event', 'the old recorder stays while a migration is open');
	$migration->query_safe('CREATE VIEW later AS SELECT 1; COMMIT');
	$migration->quit;
	$s->wait_for_source($RECORDERS, 'walferry.recorder_on_event');
	$s->wait_for_catchup;
	is($run->stop, 0, 'and then the new one takes over');
	$go_on->();
};

install_current_library();
my ($replication, $change_set, $key_log) = map { $_->[0] } @both_rounds[ 0, -2, -1 ];
is($replication->source_sql($VERSION), '0.1.0', 'the extension is still the old one');
subtest 'before the update' => sub { $_->[1]->() for @both_rounds };

subtest 'the old client with the current library' => sub { with_old_client($old_client[1]) };

subtest 'the update' => sub {
	my $run = $replication->start('run');
	$replication->wait_for_catchup;

	my $old_recorder = $updated{'an extension with grants, which records DDL'};
	my $migration = $old_recorder->source_session;
	$migration->query_safe('BEGIN; CREATE TABLE during (id int PRIMARY KEY)');
	my (undef, undef, $error) = $old_recorder->source->psql($old_recorder->dbname, 'ALTER EXTENSION walferry UPDATE');
	like($error, qr/lock timeout/, 'it yields to DDL in progress');
	$migration->query_safe('COMMIT');
	$migration->quit;

	my $windows = "$WINDOW_INTERFACE TABLE etl.item_changes; TABLE walferry.changes_shop_item;"
	  . 'SELECT name, views, window_start, window_end, window_rows, backlog_rows FROM walferry.subscriptions';
	$change_set->source_sql(<<~'SQL');
		INSERT INTO item VALUES (1000, 'in the window', 0);
		SELECT walferry.extend_window('warehouse');
		INSERT INTO item VALUES (1001, 'stored', 0);
		SELECT walferry.capture_changes('shop');
		INSERT INTO item VALUES (1002, 'in the slot', 0);
		SQL
	my $before = $change_set->source_sql($windows);
	update_extension($_->[0]) for @both_rounds, \@late;
	is($change_set->source_sql($windows), $before, 'it keeps the functions, views, grants and rows of change windows');
	is($replication->source_sql($VERSION), $version, 'and then succeeds');
	$replication->source_sql(some_ddl());
	$replication->wait_for_catchup;
	is($run->stop, 0, 'a run goes on through it');
	unlike($run->stderr, qr/not replicated|not be recorded/, 'without a warning');
};

is($change_set->source_sql(<<'SQL'), "2\n1000\n1001\nOld set|capturing|Old job", 'an old change set takes the new calls');
SELECT FROM walferry.comment_on_change_set('shop', 'Old set'), walferry.comment_on_subscription('warehouse', 'Old job'),
            walferry.set_end_time('shop', now() + '1 day'), walferry.rename_change_table('shop', 'item', 'item_ct');
CALL walferry.run_capture('shop', duration => '0');
SELECT walferry.extend_bounded_window('warehouse', max_rows => 2);
SELECT id FROM etl.item_changes ORDER BY 1;
SELECT s.description, phase, u.description FROM walferry.change_set_details s, walferry.subscription_details u;
SQL

my $new_dump = $change_set->tempdir . '/updated';
system_or_bail('pg_dump', '--file', $new_dump, $change_set->source_conninfo);
for my $case ([ 'of 0.1.0', $old_dump, 'changes_shop_item' ], [ 'after the update', $new_dump, 'item_ct' ])
{
	my ($label, $dump, $table) = @$case;
	my $s = $pair->scenario('restored');
	system_or_bail('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '--file', $dump, $s->source_conninfo);
	my $sql = <<~"SQL";
		SELECT count(*) > 0, has_table_privilege('etl', 'walferry.$table', 'SELECT'),
		       has_function_privilege('etl', 'walferry.extend_window(text)', 'EXECUTE') FROM walferry.$table
		SQL
	is($s->source_sql($sql), 't|t|t', "a dump $label restores, with its change table and grants");
}

subtest 'after the update' => sub { $_->[1]->() for @both_rounds, \@late };

is( $change_set->source_sql(
		q{SELECT attname FROM pg_attribute WHERE attrelid = 'walferry.changes_shop_spans'::regclass AND attstattarget = 0 AND attnum > 0}),
	's',
	q{ANALYZE passes over a user's type in an old change table});

subtest q{an old key log in another role's schema} => sub {
	my $warnings = sub {
		my $sql = "SET SESSION AUTHORIZATION loader; $_[0]; SELECT walferry.refresh_increment('src', 'public', 'item')";
		return ($key_log->target->psql($key_log->dbname, $sql))[2];
	};
	is($warnings->('SELECT'), q{}, 'in its own, a refresh is silent');
	$key_log->source_sql('ALTER SCHEMA public OWNER TO etl; GRANT ALL ON SCHEMA public TO loader');
	like($warnings->('SELECT'), qr/WARNING: .*can lend its owner's rights.*add it again/s, 'there it warns');
	is($warnings->(<<~'SQL'), q{}, 'until the table is added again');
		SELECT walferry.remove_table_from_replica('src', 'public', 'item');
		SELECT walferry.add_table_to_replica('src', 'public', 'item', replace => true)
		SQL
};

$replication->walferry_ok(['drop']);
is($replication->source_sql($VERSION), q{}, 'drop removes the extension that 0.1.0 created');

# The old version is also given a function to lose, and lacks one that it must gain.
for my $label (sort keys %installations)
{
	$updated{$label}->source_sql(<<~'SQL');
		BEGIN;
		ALTER FUNCTION walferry.drop_slot VOLATILE;
		CREATE FUNCTION walferry.retired() RETURNS int LANGUAGE sql AS 'SELECT 1';
		GRANT EXECUTE ON FUNCTION walferry.retired TO loader;
		ALTER EXTENSION walferry ADD FUNCTION walferry.retired;
		ALTER EXTENSION walferry DROP FUNCTION walferry.key_log_list;
		DROP FUNCTION walferry.key_log_list;
		ALTER EXTENSION walferry UPDATE;
		COMMIT;
		SQL
	is_deeply(
		[ split /\n/, $updated{$label}->source_sql($CATALOG) ],
		[ split /\n/, install($label)->source_sql($CATALOG) ],
		"$label is the same updated as installed afresh");
}

done_testing();
