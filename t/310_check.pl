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
		my $all = $found{ $finding->{id} } //= { severity => $finding->{severity} };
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
		{ exit => 3, slot => 'problem' }, 'a slot name that is taken');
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

	my $strict = check($s, '--decoder', 'pgoutput');
	is($strict->{'not-publishable'}{severity}, 'problem', 'pgoutput refuses those');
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

	$s->source_sql($settings);
	my $found = check($s);
	is_deeply(summary($found), { exit => 0, map { $_ => 'warning' } qw(locale database-settings) }, 'what belongs to the database');
	is_deeply([ sort @{ $found->{'database-settings'}{detail} } ], [ 'TimeZone', 'app.secret, for role postgres' ], 'settings, without their values');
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
	$node->safe_psql('postgres', fixes($found, qw(wal-level slots senders locks)));
	$node->restart;
	is_deeply(check($s, @source), { exit => 0 }, 'the fixes work');

	my $empty = $s->tempdir;
	is_deeply(
		summary(check($s, '--source', "$source[1] options='-c dynamic_library_path=$empty'")),
		{ exit => 3, 'plugin-missing' => 'problem' },
		'a plugin that is not installed');

	$node->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('s' || g) FROM generate_series(1, 3) g");
	is_deeply(summary(check($s, @source)), { exit => 0, slots => 'warning' }, 'the last free slot');

	$node->stop;
	$node->set_standby_mode;
	$node->start;
	is(check($s, '--target', $source[1])->{'target-standby'}{severity}, 'problem', 'a standby as the target');
	is(check($s, @source, '--decoder', 'pgoutput')->{'source-standby'}{severity}, 'problem', 'and as the source');
	$node->stop;
	$s->finish;
}

done_testing();
