# Migrations with no superuser, over TLS with SCRAM, and through a pooler.

use strict;
use warnings;

use JSON::PP                qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file append_to_file system_or_bail);
use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new(tcp => 1, conf => 'password_encryption = scram-sha-256');
my $password = 'correct-h0rse';
my %grants = slurp_file('docs/migrate/privileges.md') =~ /^```sql\n-- (source|target)\n(.*?)^```/msg;

my $schema = <<~'SQL';
	CREATE TABLE parents (id serial PRIMARY KEY, name text UNIQUE);
	CREATE TABLE children (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent int REFERENCES parents);
	CREATE VIEW names AS SELECT name FROM parents;
	INSERT INTO parents (name) SELECT 'p' || generate_series(1, 100);
	INSERT INTO children (parent) SELECT id FROM parents;
	SQL

sub changes
{
	return "INSERT INTO children (parent) VALUES (1); UPDATE parents SET name = name || '+';"
	  . 'DELETE FROM children WHERE id = (SELECT min(id) FROM children)';
}

sub as_role
{
	my ($s, $role) = @_;
	return ('--source', $s->source_conninfo . " user=$role", '--target', $s->target_conninfo . " user=$role");
}

# The manual's grants, under another role's name.
sub grant_as_documented
{
	my ($s, $role) = @_;
	my $database = $s->dbname;
	my %sql = map { $_ => $grants{$_} =~ s/\bferry\b/$role/gr =~ s/\bshop\b/$database/r } keys %grants;

	$sql{target} =~ s/GRANT SET ON .*/ALTER ROLE $role SET session_replication_role = replica/
	  if $s->target_sql('SHOW server_version_num') < 150_000;
	$s->source_sql($sql{source});
	$s->target_sql($sql{target});
	return;
}

for my $decoder (qw(walferry pgoutput))
{
	my $s = $pair->scenario("least $decoder");
	my $role = "least_$decoder";
	my @role = (as_role($s, $role), '--ddl', 'stop');
	my $owning = "GRANT CREATE ON DATABASE @{[ $s->dbname ]} TO $role; GRANT app_$decoder TO $role";

	$s->source_sql("CREATE ROLE app_$decoder; GRANT CREATE ON SCHEMA public TO app_$decoder;"
		  . "SET ROLE app_$decoder; $schema");
	grant_as_documented($s, $role);
	$s->source_sql($owning) if $decoder eq 'pgoutput';

	like($s->walferry_ok([ 'check', @role, '--decoder', $decoder ])->{stdout},
		qr/role app_$decoder\n.*^0 problems, 2 warnings$/ms, 'only the owner, which is missing and cannot be given tables, is remarked on');
	like($s->sync(@role, '--decoder', $decoder)->{stderr}, qr/app_$decoder/, 'and is left out');
	$s->source_sql(changes());
	$s->sync(@role);
	$s->walferry_ok([ 'verify', @role ]);
	$s->walferry_ok([ 'resync', @role, 'public.children' ]);
	is_deeply(decode_json($s->walferry('status', '--json', as_role($s, $role))->{stdout})->{problems},
		[], 'status sees both sides');

	$s->source_sql(changes() . ";$owning");
	$s->walferry_ok([ 'cutover', '--fence', @role ]);
	$s->walferry_ok([ 'drop', as_role($s, $role) ]);
	$s->is_equal("$decoder: a migration with the documented grants");
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'and no slot is left');
	$s->finish;
}

{
	my $s = $pair->scenario('no grants');
	my @role = (as_role($s, 'nobody'), '--ddl', 'stop');
	$s->both_sql('CREATE ROLE nobody LOGIN; REVOKE ALL ON SCHEMA public FROM PUBLIC');
	$s->source_sql("$schema; ALTER TABLE children ENABLE ROW LEVEL SECURITY;"
		  . 'CREATE SEQUENCE loose; CREATE TABLE ready (id int PRIMARY KEY)');
	$s->target_sql('CREATE TABLE ready (id int PRIMARY KEY)');

	my @findings = @{ decode_json($s->walferry_exits([ 'check', '--json', @role ], 3)->{stdout})->{findings} };
	my %ids = map { $_->{id} => 1 } @findings;
	is_deeply(
		[ sort keys %ids ],
		[qw(replication-privilege row-security source-privilege target-privilege)],
		'check finds each missing privilege in one pass');
	for my $finding (@findings)
	{
		my $side = $finding->{id} eq 'target-privilege' ? 'target_sql' : 'source_sql';
		$s->$side(join "\n", map { s/\A.*: //r } @{ $finding->{fix} });
	}
	$s->walferry_ok([ 'check', @role ], 'its fixes are enough for check');
	$s->sync(@role);
	$s->is_equal('and for the run');

	$s->source_sql('SELECT lo_create(0)');
	like($s->walferry_ok([ 'check', @role ])->{stdout}, qr/^warning: .* may not read large objects/m,
		'large objects of another role');
	my @ddl = (@role, '--ddl', 'replicate');
	my ($fix) = $s->walferry_exits([ 'check', @ddl ], 3)->{stdout} =~ /fix: .*"walferry (--generate.*?)"/;
	$s->source_sql(walferry(split q{ }, $fix)->{stdout});
	$s->walferry_ok([ 'check', @ddl ], 'a superuser starts the recording of DDL');
	$s->sync(@ddl);
	$s->source_sql('ALTER TABLE parents ADD COLUMN added int DEFAULT 7');
	$s->sync(@ddl);
	is($s->target_sql('SELECT sum(added) FROM parents'), 700, 'which the role then follows');

  SKIP:
	{
		skip 'this server has no output_plugin_libraries', 3
		  if !$s->source_sql("SELECT 1 FROM pg_settings WHERE name = 'output_plugin_libraries'");
		$s->source_sql("ALTER DATABASE @{[ $s->dbname ]} SET output_plugin_libraries = pgoutput");
		like($s->walferry_exits([ 'check', @role ], 3)->{stdout},
			qr/does not allow walferry\n  fix: ALTER SYSTEM/, 'a plugin that is not allowed');
		$s->walferry_ok(['check'], 'is no problem for a role that may allow it');
	}
	$s->walferry_exits([ 'drop', as_role($s, 'nobody') ], 0, qr/administrator/, 'drop says what it must leave');
	$s->finish;
}

{
	my $s = $pair->scenario('tls');
	my $folder = $s->tempdir;
	system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes),
		qw(-days 2 -subj /CN=127.0.0.1 -keyout), "$folder/key", '-out', "$folder/cert");
	chmod 0600, "$folder/key";
	$s->both_sql("CREATE ROLE secure SUPERUSER LOGIN PASSWORD '$password'");
	$s->source_sql($schema);
	for my $node ($s->source, $s->target)
	{
		$node->append_conf('postgresql.conf',
			"ssl = on\nssl_cert_file = '$folder/cert'\nssl_key_file = '$folder/key'");
		unlink $node->data_dir . '/pg_hba.conf';
		$node->append_conf('pg_hba.conf',
			"local all postgres trust\nhostssl all secure 127.0.0.1/32 scram-sha-256");
		$node->restart;
	}

	# It notes its arguments, which is what a process list would show.
	my $pg_dump = $s->config(qq{#!/bin/sh\necho "\$@" >>$folder/arguments\nexec pg_dump "\$@"\n});
	chmod 0755, $pg_dump;

	my @tls = ('sslmode=verify-full', "sslrootcert=$folder/cert", 'channel_binding=require');
	my $source = join q{ }, 'host=127.0.0.1', 'port=' . $s->source->port, 'dbname=' . $s->dbname,
	  "user=secure password=$password", @tls;
	my $target = sprintf 'postgresql://secure:%s@127.0.0.1:%d/%s?%s',
	  $password, $s->target->port, $s->dbname, join '&', @tls;
	my @sides = ('--source', $source, "--target=$target", '--verbose');

	my $run = $s->start('run', @sides, '--pg-dump', $pg_dump);
	$s->wait_for_phase('stream');
	$s->source_sql(changes());
	$s->wait_for_catchup;
	$s->is_equal('a run over TLS with SCRAM');
	like(
		Walferry::Test::Process->run([ qw(ps -ww -o args= -p), $run->pid ])->{stdout},
		qr/--source x+ --target=x+ --verbose/,
		'the process list shows no password');
	unlike(slurp_file("$folder/arguments"), qr/\A\z|$password/, "nor do pg_dump's arguments");

	my @results = map { $s->walferry($_, @sides) } qw(check status verify conflicts);
	is_deeply([ map { $_->{exit} } @results ], [ 0, 0, 0, 0 ], 'the other verbs connect too');
	push @results, map { $s->walferry_exits([ 'run', @sides, '--source', $_->[0] ], @$_[ 1, 2 ]) }
	  [ "$source password=$password-wrong", 1, qr/authentication failed/ ],
	  [ "$source sslmode=disable", 1, qr/pg_hba/ ],
	  [ "$source password='$password", 2, qr/not valid/ ],
	  [ $target =~ s/\@/%zz\@/r, 2, qr/not valid/ ];
	push @results, $run->signal('TERM')->result,
	  Walferry::Test::Process->run([ 'pg_dump', $s->target_conninfo ]);
	unlike(join(q{}, map { @$_{qw(stdout stderr)} } @results),
		qr/$password/, 'no output, log or stored state has it');
	$s->finish;
}

SKIP:
{
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	skip 'pgbouncer is not installed', 4 if !have_program('pgbouncer');
	my $s = $pair->scenario('pooler');
	my $folder = PostgreSQL::Test::Utils::tempdir_short();
	my $port = PostgreSQL::Test::Cluster::get_free_port();

	# From 1.23 on it passes replication connections through.
	my ($minor) = Walferry::Test::Process->run([qw(pgbouncer --version)])->{stdout} =~ /1\.(\d+)/;
	skip 'this pgbouncer takes replication connections', 4 if $minor >= 23;

	for my $ignored (q{}, 'replication')
	{
		my $pooler = Walferry::Test::Process->start([ 'pgbouncer', $s->config(<<~"INI") ]);
			[databases]
			pooled = @{[ $s->source_conninfo ]}
			[pgbouncer]
			listen_port = $port
			unix_socket_dir = $folder
			auth_type = any
			ignore_startup_parameters = $ignored
			INI
		$pooler->wait_for_log(qr/process up/);
		like(
			$s->walferry_exits([ 'check', '--source', "host=$folder port=$port dbname=pooled" ], 3)
			  ->{stdout},
			qr/^  fix: .*pooler/m,
			'a pooler that ' . ($ignored ? 'drops' : 'refuses') . ' the replication parameter');
		$pooler->stop;
	}
	$s->finish;
}

done_testing();
