# --roles, --create-database and --all-databases.

use strict;
use warnings;

use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Compare;

my $pair = Walferry::Test->new(target_conf => "log_statement = 'all'");
my ($source, $target) = ($pair->source, $pair->target);

sub sql
{
	my ($node, $database, $sql) = @_;
	return Walferry::Test::Compare::query($node, $database, $sql);
}

subtest 'roles and a database' => sub {
	my $s = $pair->scenario('roles', source_createdb => q{TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'});
	my $roles = <<~'SQL';
		SELECT rolname, rolcanlogin, rolcreatedb, rolinherit, rolconnlimit, rolvaliduntil, rolpassword, shobj_description(a.oid, 'pg_authid'),
		  (SELECT setconfig FROM pg_db_role_setting WHERE setrole = a.oid),
		  (SELECT array_agg((roleid::regrole, admin_option) ORDER BY roleid::regrole::text) FROM pg_auth_members WHERE member = a.oid)
		FROM pg_authid a WHERE rolname IN ('team', 'A "member"', 'later') ORDER BY 1
		SQL
	$s->source_sql(<<~'SQL');
		CREATE ROLE team NOINHERIT CREATEDB; COMMENT ON ROLE team IS 'it''s a team';
		CREATE ROLE "A ""member""" LOGIN PASSWORD 'secret' CONNECTION LIMIT 5 VALID UNTIL '2100-01-01';
		GRANT team TO "A ""member""" WITH ADMIN OPTION; GRANT pg_monitor TO team;
		ALTER ROLE "A ""member""" SET search_path = "$user", public;
		CREATE ROLE known LOGIN;
		CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO team;
		SQL
	sql($target, 'postgres', 'CREATE ROLE known; DROP DATABASE ' . $s->dbname);
	$s->walferry_ok([qw(check --roles --create-database)]);
	my $run = $s->start(qw(run --roles --create-database --verbose));
	$run->wait_for_log(qr/streaming changes/);
	$s->source_sql(q{CREATE ROLE later PASSWORD 'secret' IN ROLE team; GRANT SELECT ON t TO later; CREATE POLICY p ON t TO later USING (true)});
	$s->wait_for_catchup;

	is($s->target_sql($roles), $s->source_sql($roles), 'attributes, passwords, settings and memberships');
	is($s->target_sql(q{SELECT has_table_privilege('later', 't', 'SELECT'), count(*) FROM pg_policy}), 't|1', 'a later role comes before its DDL');
	is($s->target_sql(q{SELECT rolcanlogin FROM pg_roles WHERE rolname = 'known'}), 'f', 'an existing role is not changed');
	like($s->walferry_exits([qw(verify --schema)], 3)->{stdout}, qr/^schema: role "known": .*LOGIN/m, 'but listed');
	is($s->target_sql('SHOW server_encoding'), 'LATIN1', q{the database is like the source's});
	my $hash = $s->source_sql(q{SELECT right(rolpassword, 30) FROM pg_authid WHERE rolname = 'later'});
	unlike($run->stderr . slurp_file($target->logfile), qr/\Q$hash\E/, 'no log has a hash');
	sql($target, 'postgres', 'ALTER ROLE known LOGIN');

	my $taking = 'ALTER ROLE team NOCREATEDB; REVOKE team FROM later';
	$s->source_sql($taking);
	$s->walferry_exits([qw(cutover --fence)], 3, qr/REVOKE team FROM later.*NOCREATEDB.*not up/s, 'rights that the source has taken away');
	$s->target_sql($taking);
	$s->finish;
};

subtest 'without a superuser' => sub {
	my $s = $pair->scenario('modest');
	my $name = $s->dbname;
	$s->both_sql('CREATE ROLE ferry LOGIN REPLICATION CREATEROLE CREATEDB; ALTER ROLE ferry SET session_replication_role = replica');
	$s->source_sql(<<~"SQL");
		CREATE ROLE plain LOGIN PASSWORD 'secret'; CREATE ROLE mighty SUPERUSER;
		ALTER DATABASE $name OWNER TO ferry; SET ROLE ferry; CREATE TABLE t (id int PRIMARY KEY); GRANT SELECT ON t TO plain;
		SQL
	sql($target, 'postgres', "DROP DATABASE $name");
	my @sides = ('--source', $s->source_conninfo . ' user=ferry', '--target', $s->target_conninfo . ' user=ferry');
	my $log = $s->sync(@sides, qw(--roles --create-database --decoder pgoutput))->{stderr};
	like($log, qr/has to run: ALTER ROLE mighty .*SUPERUSER/, 'the SQL for what it may not do');
	like($log, qr/ALTER ROLE "plain" PASSWORD '\.\.\.'/, 'and for a password that it cannot read');
	is($s->target_sql(q{SELECT has_table_privilege('plain', 't', 'SELECT')}), 't', 'the rest is there');
	$s->target_sql('ALTER ROLE mighty SUPERUSER');
	$s->walferry_ok([ 'drop', @sides ]);

	# From 16 on it is a member of the roles that it has created, which the source's is not.
	$s->both_sql('REASSIGN OWNED BY ferry TO postgres; DROP OWNED BY ferry; DROP ROLE ferry');
	$s->finish;
};

subtest 'all databases' => sub {
	my $s = $pair->scenario('server');
	my @names = ('db_a', 'db_B b', 'db_c');
	my @all = ('--config', $s->config('{all-databases: true, include-databases: [db_*], exclude-databases: db_scratch}'));
	my $table = 'CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES';
	my $takes_writes = sub {
		return scalar grep { eval { sql($source, $_, 'DELETE FROM t WHERE false'); 1 } } @names;
	};
	for my $name (@names[ 0, 1 ], 'db_scratch')
	{
		sql($source, 'postgres', qq{CREATE DATABASE "$name"});
		sql($source, $name, $table);
	}

	$s->walferry_exits([qw(check --all-databases --exclude-databases db_scrach)], 2, qr/no database "db_scrach"/);
	$s->walferry_ok([ 'check', @all ]);
	my $slots = sql($source, 'postgres', 'SHOW max_replication_slots');
	sql($source, 'postgres', "SELECT pg_create_physical_replication_slot('filler' || g) FROM generate_series(2, $slots) g");
	like($s->walferry_exits([ 'check', @all ], 3)->{stdout}, qr/^the servers\nproblem: .*max_replication_slots/ms, 'check counts the slots of all');
	sql($source, 'postgres', 'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');

	my $run = $s->start('run', @all);
	$run->wait_for_log(qr/db_B b.*streaming changes/);
	sql($source, 'postgres', 'CREATE DATABASE db_c');
	sql($source, 'db_c', $table);
	$run->wait_for_log(qr/db_c.*streaming changes/);
	my $status = decode_json($s->walferry_ok([ 'status', '--json', @all ])->{stdout});
	is_deeply([ sort map {"$_->{database} $_->{phase}"} @{ $status->{databases} } ], [ sort map {"$_ stream"} @names ], 'one status, with a later database too');
	$s->walferry_ok([ 'verify', '--schema', @all ]);

	my $spoil = $s->program(q{psql -Xq -d '} . $s->target_conninfo . q{ dbname=db_c' -c 'DELETE FROM t'});
	my $failed = decode_json($s->walferry_exits([ qw(cutover --fence --json --on-stop), $spoil, @all ], 3, qr/db_c: the source and the target differ/)->{stdout});
	is(scalar(grep { $_->{ready} } $failed, @{ $failed->{databases} }), 0, 'one that differs makes none ready');
	is($takes_writes->(), 3, 'and all take writes again');
	$s->walferry_ok([ qw(verify --repair), @all ]);

	like($s->walferry_ok([ qw(cutover --fence), @all ])->{stdout}, qr/all databases are ready\n\z/, 'then all are');
	is($takes_writes->(), 0, 'and fenced');
	is(sql($target, $_, 'INSERT INTO t DEFAULT VALUES; SELECT sum(id) FROM t'), 3, "$_ has its rows and sequences") for @names;
	is($run->stop, 0, 'the run ends cleanly');
	$s->walferry_ok([ 'drop', @all ]);
	is(sql($source, 'postgres', 'SELECT count(*) FROM pg_replication_slots'), 0, 'no slot is left');
	is(sql($target, 'postgres', q{SELECT count(*) FROM pg_database WHERE datname = 'db_scratch'}), 0, 'the excluded one stays behind');
	$s->finish;
};

done_testing();
