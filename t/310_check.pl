# "check" reports everything in one pass, and each fix that it prints works.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;

# The findings by their id, and under "exit" the exit code.
sub check
{
	my ($s, @args) = @_;
	my $result = $s->walferry('check', '--json', @args);
	my %found = (exit => $result->{exit});
	for my $finding (@{ decode_json($result->{stdout})->{findings} })
	{
		my $all = $found{ $finding->{id} } //= { map { $_ => $finding->{$_} } qw(severity message) };
		push @{ $all->{$_} }, @{ $finding->{$_} } for qw(detail fix);
	}
	return \%found;
}

sub summary
{
	my ($found) = @_;
	return { map { $_ => ref $found->{$_} ? $found->{$_}{severity} : $found->{$_} } keys %$found };
}

sub fixes
{
	my ($found, @ids) = @_;
	return join "\n", grep { /;/ } map { @{ $found->{$_}{fix} } } @ids;
}

{
	my $s = $pair->scenario('clean');
	my $everything = 'SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_namespace),'
	  . ' (SELECT count(*) FROM pg_replication_slots)';
	$s->source_sql('CREATE TABLE t (id serial PRIMARY KEY, v text)');
	my @before = ($s->source_sql($everything), $s->target_sql($everything));

	is($s->walferry_ok(['check'])->{stdout}, "0 problems, 0 warnings\n", 'nothing to report');
	is_deeply([ $s->source_sql($everything), $s->target_sql($everything) ],
		\@before, 'and nothing is changed');
	is(walferry('check', '--source', $s->source_conninfo)->{exit}, 0, 'the source alone');
	is(walferry('check', '--target', $s->target_conninfo)->{exit}, 0, 'the target alone');

	is_deeply(summary(check($s, '--target', $s->source_conninfo)),
		{ exit => 3, 'same-database' => 'problem' }, 'the same database twice');
	is_deeply(summary(check($s, '--target', $s->target_conninfo . '_gone')),
		{ exit => 3, connection => 'problem' }, 'a side that cannot be reached');
	is_deeply(summary(check($s, '--pg-dump', $s->tempdir . '/none')),
		{ exit => 3, 'pg-dump' => 'problem' }, 'a missing pg_dump');

	my $old = $s->config("#!/bin/sh\necho 'pg_dump (PostgreSQL) 12.4'\n");
	chmod 0755, $old;
	like($s->walferry_exits([ 'check', '--pg-dump', $old ], 3)->{stdout},
		qr/pg_dump.*12/s, 'a pg_dump that is too old');

	$s->source_sql("SELECT pg_create_physical_replication_slot('taken')");
	is_deeply(summary(check($s, '--name', 'taken')),
		{ exit => 3, slot => 'problem', failover => 'warning' }, 'a slot name that is taken');
	$s->source_sql("SELECT pg_drop_replication_slot('taken')");

	$s->source_sql("BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'forgotten'");
	my $found = wait_until('the transaction to be old',
		sub { my $now = check($s); $now->{'open-transaction'} && $now });
	is($found->{exit}, 0, 'an old open transaction is a warning');
	$s->source_sql(fixes($found, 'open-transaction'));
	is_deeply(check($s), { exit => 0 }, 'its fix ends it');
	$s->finish;
}

{
	my $s = $pair->scenario('tables');
	$s->source_sql(<<~'SQL');
		CREATE ROLE only_here;
		CREATE TABLE "Key""less" (v int);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
		CREATE TABLE parted (id int) PARTITION BY RANGE (id);
		CREATE TABLE leaf PARTITION OF parted DEFAULT;
		ALTER TABLE parted REPLICA IDENTITY FULL;
		CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
		CREATE TABLE wide (id int PRIMARY KEY, n bigint, extra text);
		ALTER TABLE wide OWNER TO only_here;
		SQL
	$s->target_sql(<<~'SQL');
		CREATE TABLE wide (id int PRIMARY KEY, n int, own int NOT NULL);
		INSERT INTO wide VALUES (1, 1, 1);
		SQL

	my $found = check($s);
	is_deeply(
		summary($found),
		{
			exit => 3,
			(map { $_ => 'problem' } qw(missing-column existing-rows)),
			map { $_ => 'warning' } qw(no-identity unlogged column-type unfilled-column missing-role)
		},
		'everything in one pass');
	is_deeply($found->{'no-identity'}{detail},
		[ 'public.Key"less', 'public.deferred', 'public.leaf' ], 'each leaf without an identity');

	is(check($s, '--decoder', 'pgoutput')->{'not-publishable'}, undef, 'pgoutput takes those');
	my $strict = check($s, '--decoder', 'pgoutput', '--two-way');
	is($strict->{'not-publishable'}{severity}, 'problem', 'but not in a two-way pair');
	my $config = $s->config(<<~'YAML');
		exclude: [deferred, parted, scratch, wide]
		tables: {'"Key""less"': {insert-only: true}}
		YAML
	is_deeply(check($s, '--decoder', 'pgoutput', '--config', $config),
		{ exit => 0 }, 'unless they are excluded or insert-only');

	$s->walferry_exits([ 'run', '--until', 'now' ], 1, qr/has no column "extra"/, 'run checks first');
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'and leaves no slot');

	$s->source_sql(fixes($found, qw(no-identity unlogged)));
	$s->target_sql(fixes($found, qw(missing-column column-type unfilled-column missing-role)));
	is_deeply(check($s, '--existing-rows', 'truncate'), { exit => 0 }, 'the fixes work');
	$s->finish;
}

{
	my $s = $pair->scenario(
		'lacking',
		source_createdb => "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0",
		target_createdb => "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");

	# What a server with another package or locale would have.
	$s->source_sql(<<~'SQL');
		CREATE EXTENSION citext;
		UPDATE pg_extension SET extname = 'elsewhere' WHERE extname = 'citext';
		CREATE DOMAIN names AS citext[];
		CREATE COLLATION pg_catalog.rare FROM "C";
		CREATE DOMAIN pg_catalog.newer AS int;
		CREATE TABLE t (id newer PRIMARY KEY, v text COLLATE rare, w names);
		SQL
	my $found = check($s);
	is_deeply(
		summary($found),
		{ exit => 3, encoding => 'warning', map { $_ => 'problem' } qw(missing-extension missing-type) },
		'encodings, extensions and types');
	is_deeply($found->{'missing-type'}{detail}, [ 'type newer', 'collation rare' ], 'by name');
	is(scalar @{ $found->{encoding}{fix} }, 2, 'both encodings are remarked on');
	$s->source_sql('ALTER TABLE t DROP COLUMN w');
	is(check($s)->{'missing-extension'}{severity}, 'warning', 'an extension that no table uses');
	$s->finish;
}

{
	my $s = $pair->scenario('database', target_createdb => "LC_CTYPE 'C.UTF-8' TEMPLATE template0", source_createdb => "LC_CTYPE 'C' TEMPLATE template0");
	my $name = $s->dbname;
	my $settings = "ALTER DATABASE $name SET TimeZone = 'Asia/Tokyo'; ALTER ROLE postgres IN DATABASE $name SET app.secret = 'hunter2'";
	my $plain = <<~"SQL";
		ALTER DATABASE $name SET search_path = "\$user", "My, ""App""", public;
		ALTER DATABASE $name SET temp_tablespaces = '';
		ALTER ROLE postgres IN DATABASE $name SET app.greeting = 'it''s a=b';
		SQL
	my $stored = "SELECT s FROM pg_db_role_setting, pg_database d, unnest(setconfig) s"
	  . " WHERE d.oid = setdatabase AND datname = '$name' AND s !~ 'hunter2' ORDER BY 1";

	$s->source_sql($settings);
	my $found = check($s);
	is_deeply(summary($found), { exit => 0, map { $_ => 'warning' } qw(locale database-settings) }, 'what belongs to the database');
	is_deeply([ sort @{ $found->{'database-settings'}{detail} } ], [ 'TimeZone', 'app.secret, for role postgres' ], 'settings by name');

	$settings .= "; ALTER DATABASE $name SET app.queue = 'amqp://app:hunter2\@queue'";
	$s->source_sql("$settings; $plain");
	unlike($s->walferry_ok(['check'])->{stdout}, qr/hunter2/, 'no secret is shown');
	$s->target_sql(fixes(check($s), 'database-settings'));
	is($s->target_sql($stored), $s->source_sql($stored), 'the fixes set the others');
	is_deeply([ sort @{ check($s)->{'database-settings'}{detail} } ], [ 'app.queue', 'app.secret, for role postgres' ], 'and leave the secrets to be set');
	$s->target_sql($settings);
	is(check($s)->{'database-settings'}, undef, 'until the target has them');
	$s->finish;
}

{
	my $s = $pair->scenario('owners');
	my $name = $s->dbname;
	my @options = ('--ddl', 'stop', '--target', $s->target_conninfo . ' user=mover');
	my %folders = map { $_ => $s->tempdir . "/$_" } qw(source target);

	mkdir $_ for values %folders;
	$s->source_sql(<<~"SQL");
		CREATE ROLE "App";
		CREATE TABLESPACE "Fast" LOCATION '$folders{source}';
		CREATE TABLE t (id int PRIMARY KEY) TABLESPACE "Fast";
		ALTER TABLE t OWNER TO "App";
		SQL
	$s->target_sql(<<~"SQL");
		CREATE ROLE mover LOGIN; ALTER ROLE mover SET session_replication_role = replica;
		REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		GRANT CREATE ON DATABASE $name TO mover; GRANT CREATE ON SCHEMA public TO mover;
		SQL
	my $found = check($s, @options);
	is_deeply(
		summary($found),
		{ exit => 0, map { $_ => 'warning' } qw(missing-role owner missing-tablespace) },
		'owners and tablespaces');
	$s->target_sql(fixes($found, qw(missing-role owner missing-tablespace)) =~ s/'[.]{3}'/'$folders{target}'/r);
	is_deeply(check($s, @options), { exit => 0 }, 'the fixes work');
	$s->sync(@options);
	is($s->target_sql(q{SELECT tableowner, tablespace FROM pg_tables WHERE tablename = 't'}),
		'App|Fast', 'and the table gets both');
	$s->finish;
}

{
	my $s = $pair->scenario('settings');
	my $node = new_cluster('unready',
		conf => "wal_level = replica\nmax_replication_slots = 0\nmax_wal_senders = 0\n"
		  . "max_connections = 10\nmax_prepared_transactions = 0\nmax_locks_per_transaction = 10");
	my @source = ('--source', $node->connstr('postgres'));

	$node->safe_psql('postgres', q{SELECT format('CREATE TABLE t%s (id int PRIMARY KEY)', generate_series(1, 101)) \gexec});
	my $found = check($s, @source);
	is_deeply(
		summary($found),
		{ exit => 3, locks => 'warning', map { $_ => 'problem' } qw(wal-level slots senders) },
		'settings of the server');
	like($s->walferry('check', @source)->{stdout},
		qr/^problem: wal_level is "replica".*\n  fix: ALTER SYSTEM SET wal_level = logical;/m,
		'in words');

	# As Aurora does below wal_level = logical.
	my $function = 'pg_catalog.pg_current_wal_insert_lsn';
	$node->safe_psql('postgres', <<~"SQL");
		ALTER FUNCTION $function RENAME TO set_aside;
		CREATE FUNCTION $function() RETURNS pg_lsn LANGUAGE plpgsql AS 'BEGIN RAISE object_not_in_prerequisite_state; END';
		SQL
	is_deeply(summary(check($s, @source)), summary($found), 'also where the WAL functions are refused');
	$node->safe_psql('postgres', "DROP FUNCTION $function; ALTER FUNCTION pg_catalog.set_aside RENAME TO pg_current_wal_insert_lsn");

	# As PostgreSQL 19 answers, which raises the level for a slot by itself.
	$node->safe_psql('postgres', <<~'SQL');
		ALTER FUNCTION current_setting(text, bool) RENAME TO set_aside;
		CREATE FUNCTION pg_catalog.current_setting(text, bool) RETURNS text LANGUAGE sql
		  AS $$SELECT CASE $1 WHEN 'effective_wal_level' THEN 'replica' ELSE set_aside($1, $2) END$$;
		SQL
	is(check($s, @source)->{'wal-level'}, undef, 'a server with effective_wal_level needs no restart');
	$node->safe_psql('postgres', 'DROP FUNCTION current_setting(text, bool); ALTER FUNCTION set_aside RENAME TO current_setting');

	$node->safe_psql('postgres', fixes($found, qw(wal-level slots senders locks)));
	$node->restart;
	is_deeply(check($s, @source), { exit => 0 }, 'the fixes work');

	$node->safe_psql('postgres', "CREATE ROLE reader LOGIN REPLICATION; REVOKE EXECUTE ON FUNCTION $function FROM PUBLIC");
	like($s->walferry_exits([ 'check', '--source', "$source[1] user=reader" ], 3)->{stdout},
		qr/^problem: .*pg_current_wal_insert_lsn.*^problem: the role may not read tables/ms, 'a revoked function is one finding among others');

	if ($node->pg_version >= 18)
	{
		$node->safe_psql('postgres', "ALTER SYSTEM SET idle_replication_slot_timeout = '1h'");
		$node->restart;
		$found = check($s, @source);
		is_deeply(summary($found), { exit => 0, 'slot-timeout' => 'warning' }, 'a timeout for idle slots');
		$node->safe_psql('postgres', fixes($found, 'slot-timeout'));
		$node->restart;
		is_deeply(check($s, @source), { exit => 0 }, 'its fix works');
	}

	my $empty = $s->tempdir;
	is_deeply(
		summary(check($s, qw(--decoder walferry --source), "$source[1] options='-c dynamic_library_path=$empty'")),
		{ exit => 3, 'plugin-missing' => 'problem' },
		'a plugin that is not installed');

	$node->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('s' || g) FROM generate_series(1, 3) g");
	is_deeply(summary(check($s, @source)), { exit => 0, slots => 'warning', failover => 'warning' }, 'the last free slot');

	$node->safe_psql('postgres', 'CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)');
	$node->stop;
	$node->set_standby_mode;
	$node->start;
	is(check($s, '--target', $source[1])->{'target-standby'}{severity}, 'problem', 'a standby as the target');
	is(check($s, @source, '--decoder', 'pgoutput')->{'source-standby'}{severity},
		$node->safe_psql('postgres', 'SHOW server_version_num') < 160000 ? 'problem' : 'warning', 'and as the source');
	is(check($s, @source)->{unlogged}{severity}, 'problem', 'where an unlogged table cannot be read');
	is(check($s, @source, '--config', $s->config('exclude: [scratch]'))->{unlogged}, undef, 'unless it is excluded');
	$node->stop;
	$s->finish;
}

{
	my $s = $pair->scenario('synchronous');
	my $node = new_cluster('synchronous', conf => 'synchronous_commit = local');
	my @source = ('--source', $node->connstr('postgres'));
	delete local $ENV{PGAPPNAME};
	my $set = sub {
		my ($names) = @_;
		$node->safe_psql('postgres', "ALTER SYSTEM SET synchronous_standby_names = '$names'; SELECT pg_reload_conf()");
		$node->poll_query_until('postgres', "SELECT current_setting('synchronous_standby_names') = '$names'");
	};
	my %lists = (
		wildcard => [ '*', 'a, *', '"*"', 'FIRST 1 (a,*)', 'any 2(*)', '2 ("x,y", *)' ],
		named => [ 'WalFerry', 'ANY 1 (a, "walferry")', 'walferry, *' ],
		none => [ q{}, 'a', '"a*"', '"x,*"', 'FIRST 1 (walferry2, "a, walferry")' ]);

	for my $kind (sort keys %lists)
	{
		for my $names (@{ $lists{$kind} })
		{
			$set->($names);
			my $message = check($s, @source)->{'synchronous-standby'}{message};
			is(!$message ? 'none' : $message =~ /would take/ ? 'wildcard' : 'named', $kind, "synchronous standbys '$names'");
		}
	}
	$set->('FIRST 1 (mine)');
	is(check($s, '--source', "$source[1] application_name=mine")->{'synchronous-standby'}{severity}, 'warning', 'a name of the conninfo');

	$set->('*');
	$s->walferry_exits([ 'run', @source, qw(--ddl stop --until now) ], 0, qr/for a synchronous standby.*Name the real standbys/s, 'a first run warns');
	$node->stop;
	$s->finish;
}

done_testing();
