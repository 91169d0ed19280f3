# Key-log refresh from Oracle: against a stand-in, or under "make check-oracle" against a real server.

use strict;
use warnings;

use Digest::MD5 qw(md5_hex);
use JSON::PP    qw(decode_json);
use Test::More;
use Walferry::Test;
use Walferry::Test::Oracle;

my $node = new_cluster('target', side => 'target');
my $oracle = Walferry::Test::Oracle->new($node);
my $schema = $oracle->schema;

sub ora { my @statements = @_; return $oracle->run(@statements); }
sub pg  { return $node->safe_psql('postgres', "SET TimeZone = 'UTC'; SET client_min_messages = error; SET search_path = \"$schema\", public;\n" . shift); }

sub call_sql { my ($function, $table) = @_; return "SELECT * FROM walferry.$function('$schema', '$table');"; }
sub add      { return pg(call_sql('add_table_to_replica', shift)); }
sub refresh  { return pg(call_sql('refresh_increment', shift)); }
sub clean    { return pg(call_sql('clean_current_increment_log', shift)); }
sub log_name { return uc pg("SELECT log_name FROM walferry.replicated_tables WHERE table_name = '" . shift() . q{'}); }
sub spawn    { return Walferry::Test::Process->start([ qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $node->connstr('postgres') ], stdin => shift); }

sub fails
{
	my ($sql, $pattern, $name) = @_;
	return like(($node->psql('postgres', $sql))[2], $pattern, $name);
}

sub is_equal
{
	my ($table, $columns, $name) = @_;
	my @columns = split /, /, $columns;
	return is(
		pg("SELECT concat('<', " . join(q{, '|', }, @columns) . ", '>') FROM $table ORDER BY 1"),
		$oracle->rows("SELECT '<' || " . join(q{ || '|' || }, @columns) . " || '>' AS line FROM $table"), $name);
}

sub logs
{
	return $oracle->rows(q{SELECT object_type AS line FROM all_objects WHERE owner = USER AND object_type <> 'INDEX'
		AND (object_name LIKE 'WALFERRY%' OR object_name LIKE 'MLOG%')}) =~ tr/\n/ /r;
}

sub drop_tables
{
	my @tables = @_;
	pg('SELECT walferry.remove_table_from_replica(schema_name, table_name) FROM walferry.replicated_tables');
	is(logs(), q{}, 'removing leaves nothing');
	ora(map { "DROP TABLE $_ CASCADE CONSTRAINTS PURGE" } @tables);
	return pg("DROP SCHEMA IF EXISTS \"$schema\" CASCADE");
}

pg('CREATE EXTENSION walferry');

# A table without a primary key gets triggers.
for my $kind ([ 'a materialized view log', 'PRIMARY KEY', 'TABLE TRIGGER' ], [ 'a trigger', 'UNIQUE', 'SEQUENCE TABLE TRIGGER' ])
{
	my ($label, $constraint, $objects) = @$kind;

	subtest "keys, through $label" => sub {
		ora("CREATE TABLE k (a NUMBER(9) NOT NULL, b VARCHAR2(9) NOT NULL, v NUMBER, $constraint (a, b))",
			map { "INSERT INTO k VALUES ($_)" } q{1, 'x', 1}, q{1, 'y', 2}, q{2, 'x', 3});
		my (undef, $loaded, $notice) = $node->psql('postgres', "SELECT walferry.add_table_to_replica(upper('$schema'), 'K')");
		is($loaded, 3, 'it is loaded, under a name in lower case');
		like($notice, qr/NOTICE: .*has not been run against an Oracle server/, 'with a notice');
		is(logs(), $objects, 'and has that kind of log');

		ora(q{UPDATE k SET b = 'X' WHERE v = 1}, q{UPDATE k SET b = 'y ' WHERE v = 2}, 'UPDATE k SET a = 3 WHERE v = 3');
		pg('BEGIN;' . call_sql('refresh_increment', 'k') . call_sql('clean_current_increment_log', 'k') . 'ROLLBACK');
		is(pg('SELECT backlog FROM walferry.replicated_tables'), 6, 'a rollback leaves the log');
		is(refresh('K'), '3|3', 'keys that differ only in case or a space are different keys');
		is_equal('k', 'a, b, v', 'and arrive');
		is(refresh('k'), '0|0', 'a second refresh does nothing');

		# The lock keeps the transaction open for as long as the test wants.
		my $gate = spawn('SELECT 1 FROM pg_advisory_lock(1); SELECT pg_sleep(600);');
		wait_until('the gate', sub { $gate->stdout });
		my $late = spawn('BEGIN;' . $oracle->call(q{INSERT INTO k VALUES (7, 'late', 7)}) . 'SELECT pg_advisory_lock(1); COMMIT;');
		wait_until('the insert', sub { $late->stdout });
		ora(q{INSERT INTO k VALUES (8, 'early', 8)});
		is(refresh('k'), '1|0', 'an open transaction is not seen');
		is(pg('BEGIN;' . call_sql('clean_current_increment_log', 'k') . 'ROLLBACK'), 7, 'nor waited for');
		is(clean('k'), 0, 'cleaning can be repeated');
		pg(q{SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted});
		$late->wait_for_exit;
		is(refresh('k'), '1|0', 'the transaction is merged when it has committed');
		is_equal('k', 'a, b, v', 'equal');

		ora('INSERT INTO k SELECT 100 * x.a + y.a, x.b || y.b, 0 FROM k x, k y WHERE x.v < 4 AND y.v < 4',
			q{INSERT INTO k SELECT 1000 * x.a + y.a, x.b || '-' || y.b, 0 FROM k x, k y WHERE LENGTH(x.b) + LENGTH(y.b) < 9});
		ora(('UPDATE k SET v = v + 1') x 6);
		refresh('k');
		cmp_ok(clean('k'), '>', 1000, 'more entries than one statement takes are cleaned');
		is(pg('SELECT backlog, uncleaned FROM walferry.replicated_tables'), '0|0', 'all of them');

		ora('TRUNCATE TABLE k', q{INSERT INTO k VALUES (1, 'after', 1)});
		refresh('k');
		is_equal('k', 'a, b, v', 'TRUNCATE is noticed');
		ora(q{INSERT /*+ APPEND */ INTO k SELECT 2, 'direct', 2 FROM dual});
		refresh('k');
		is_equal('k', 'a, b, v', 'and so is a load by direct path');

		ora('ALTER TABLE k ADD w NUMBER(3) DEFAULT 5');
		fails(call_sql('refresh_increment', 'k'), qr/ALTER TABLE \S+k ADD w smallint/, 'a new column is asked for');
		pg('ALTER TABLE k ADD w smallint');
		refresh('k');
		is_equal('k', 'a, b, v, w', 'and then filled');
		ora('ALTER TABLE k DROP COLUMN w', 'ALTER TABLE k ADD w NUMBER(3) DEFAULT 6');
		refresh('k');
		is_equal('k', 'a, b, v, w', 'also when it is dropped and added again');
		drop_tables('k');
	};
}

subtest 'types' => sub {
	my @cases = (
		[ 'NUMBER(4)', -9999, 'smallint', -9999 ],
		[ 'NUMBER(18)', 9 x 18, 'bigint', 9 x 18 ],
		[ 'NUMBER(38)', 9 x 38, 'numeric(38,0)', 9 x 38 ],
		[ 'NUMBER(5,-2)', 9999900, 'integer', 9999900 ],
		[ 'NUMBER(2,5)', '-0.00099', 'numeric(5,5)', '-0.00099' ],
		[ 'NUMBER(9,2)', '-0.5', 'numeric(9,2)', '-0.50' ],
		[ 'NUMBER', '1.' . 3 x 37, 'numeric', '1.' . 3 x 37 ],
		[ 'BINARY_FLOAT', '1.2345678', 'real', '1.2345678' ],
		[ 'BINARY_DOUBLE', '0.30000000000000004', 'double precision', '0.30000000000000004' ],
		[ 'DATE', q{'9999-12-31 23:59:59 AD'}, 'timestamp(0) without time zone', '9999-12-31 23:59:59' ],
		[ 'DATE', q{'0044-03-15 11:00:00 BC'}, 'timestamp(0) without time zone', '0044-03-15 11:00:00 BC' ],
		[ 'TIMESTAMP(6)', q{TIMESTAMP '2024-02-29 01:02:03.456789'}, 'timestamp without time zone', '2024-02-29 01:02:03.456789' ],
		[ 'TIMESTAMP(9)', q{'2024-02-29 01:02:03.456789012 AD'}, 'text', '2024-02-29 01:02:03.456789012 AD' ],
		[
			'TIMESTAMP(3) WITH TIME ZONE', q{TO_TIMESTAMP_TZ('2037-07-01 12:00:00.123 +02:00', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM')},
			'timestamp(3) with time zone', '2037-07-01 10:00:00.123+00'
		],
		[ 'INTERVAL DAY(2) TO SECOND(6)', q{INTERVAL '1 02:03:04.5' DAY TO SECOND}, 'interval', '1 day 02:03:04.5' ],
		[ 'INTERVAL YEAR(2) TO MONTH', q{INTERVAL '1-2' YEAR TO MONTH}, 'interval', '1 year 2 mons' ],
		[ 'CHAR(3)', q{'a'}, 'character(3)', 'a  ' ],
		[ 'NVARCHAR2(3)', qq{'\xF0\x9F\x98\x80 '}, 'character varying(3)', "\xF0\x9F\x98\x80 " ],
		[ 'VARCHAR2(3)', q{''}, 'character varying(3)', 'null' ],
		[ 'CLOB', 'EMPTY_CLOB()', 'text', q{} ],
		[ 'NCLOB', qq{'\xC3\xA9'}, 'text', "\xC3\xA9" ],
		[ 'RAW(3)', q{HEXTORAW('00FF')}, 'bytea', '\x00ff' ],
		[ 'BLOB', q{HEXTORAW('0001')}, 'bytea', '\x0001' ],
		[ 'LONG', q{'long'}, 'text', 'long' ],
		[ 'XMLTYPE', q{'<a>b</a>'}, 'text', '<a>b</a>' ],
		[
			'TIMESTAMP(6) WITH LOCAL TIME ZONE', q{TO_TIMESTAMP_TZ('2024-01-01 00:30:00.5 +01:00', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM')},
			'timestamp with time zone', '2023-12-31 23:30:00.5+00'
		]);
	my $values = join ', ', map { $_->[1] } @cases;

	ora('CREATE TABLE types (id NUMBER(9) PRIMARY KEY' . join(q{}, map { ", c$_ $cases[$_][0]" } 0 .. $#cases) . ')', "INSERT INTO types VALUES (1, $values)");
	fails(call_sql('add_table_to_replica', 'types'), qr/WARNING: .*through its locator/, 'the limit of LOBs is told');
	ora("INSERT INTO types VALUES (2, $values)", 'INSERT INTO types (id) VALUES (3)');
	refresh('types');
	is(pg(q{SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'types'::regclass AND attnum > 1 ORDER BY attnum}),
		join("\n", map { $_->[2] } @cases), 'each has its type');
	is(pg("\\pset null null\nTABLE types ORDER BY id"), join("\n", (map { join '|', $_, map { $_->[3] } @cases } 1, 2), 3 . '|null' x @cases), 'and its value');

	ora(qq{UPDATE types SET c19 = 'a\xC3\xA9' WHERE id = 1}, ('UPDATE types SET c19 = c19 || c19 WHERE id = 1') x 20);
	refresh('types');
	is(pg('SELECT md5(c19) FROM types WHERE id = 1'), md5_hex("a\xC3\xA9" x 2**20), 'a long value arrives whole');

	ora(q{CREATE TABLE "Odd's %s" ("Mixed" DATE NOT NULL, "lower" RAW(4) NOT NULL, "A B" CHAR(2) NOT NULL, UNIQUE ("Mixed", "lower", "A B"))});
	add(q{Odd''s %s});
	ora(q{INSERT INTO "Odd's %s" VALUES ('2024-01-02 03:04:05 AD', HEXTORAW('00'), 'a')}, q{UPDATE "Odd's %s" SET "A B" = 'b'});
	refresh(q{Odd''s %s});
	is(pg(q{SELECT "Mixed", lower, "a b" FROM "Odd's %s"}), '2024-01-02 03:04:05|\x00|b ', 'odd names, and keys of other types');

	ora('CREATE TABLE odd (id VARCHAR2(9) PRIMARY KEY, t VARCHAR2(9))');
	add('odd');
	ora(q{INSERT INTO odd VALUES ('fine', 'a')}, q{INSERT INTO odd VALUES ('bad', CHR(0))});
	fails(call_sql('refresh_increment', 'odd'), qr/column "t".*row with id = bad/, 'a NUL names its row');
	ora(q{UPDATE odd SET t = NULL, id = 'b' || CHR(0) WHERE id = 'bad'});
	fails(call_sql('refresh_increment', 'odd'), qr/column "id".*row with id = b\\0/, 'also in the key');
	ora(q{UPDATE odd SET id = 'mended' WHERE id <> 'fine'});
	refresh('odd');
	is_equal('odd', 'id, t', 'once it is mended, the refresh goes on');

	ora('CREATE TABLE files (id NUMBER PRIMARY KEY, f BFILE)', 'CREATE TABLE twins (id NUMBER PRIMARY KEY, "id" NUMBER)');
	fails(call_sql('add_table_to_replica', 'files'), qr/column "f".*type BFILE/, 'another type is refused');
	fails(call_sql('add_table_to_replica', 'twins'), qr/twin/, 'and so are columns that fold to one name');
	drop_tables(qw(types odd files twins), q{"Odd's %s"});
};

subtest 'a log that is taken, and logs that fail' => sub {
	ora('CREATE TABLE t (id NUMBER(4) PRIMARY KEY)', 'INSERT INTO t VALUES (1)');
	add('t');
	ora('CREATE MATERIALIZED VIEW mv REFRESH FAST AS SELECT id FROM t', 'INSERT INTO t VALUES (2)');
	fails(call_sql('refresh_increment', 't'), qr/materialized view now uses the log/, 'a materialized view stops the refresh');
	pg(call_sql('remove_table_from_replica', 't') . "SELECT walferry.add_table_to_replica('$schema', 't', true)");
	is(logs(), 'SEQUENCE TABLE TABLE TRIGGER', 'it keeps the log, and we go on with a trigger');

	my $log = log_name('t');
	ora('DROP MATERIALIZED VIEW mv', 'DROP MATERIALIZED VIEW LOG ON t', "ALTER TRIGGER $log DISABLE", 'INSERT INTO t VALUES (3)');
	fails(call_sql('refresh_increment', 't'), qr/not being logged/, 'a disabled trigger stops the refresh');
	ora("ALTER TRIGGER $log ENABLE");
	refresh('t');
	is_equal('t', 'id', 'and what it missed arrives');

	ora('ALTER TABLE t MODIFY id NUMBER(18)', 'INSERT INTO t VALUES (123456789012)');
	pg('ALTER TABLE t ALTER id TYPE bigint');
	refresh('t');
	is_equal('t', 'id', 'a key can be widened');
	ora("DROP TABLE $log PURGE", 'INSERT INTO t VALUES (4)');
	fails(call_sql('refresh_increment', 't'), qr/not being logged/, 'a dropped log stops the refresh, and no write');
	pg(call_sql('remove_table_from_replica', 't') . 'DROP TABLE t');

	my $writer = spawn('BEGIN;' . $oracle->call('INSERT INTO t VALUES (5)') . 'SELECT pg_sleep(600);');
	wait_until('the insert', sub { $writer->stdout });
	fails("SET lock_timeout = '1s'; SET statement_timeout = '2min';" . call_sql('add_table_to_replica', 't'), qr/lock timeout|ORA-00054|ORA-04021/, 'adding waits only for lock_timeout');
	pg(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});

	pg(q{ALTER SERVER src OPTIONS (DROP isolation_level)});
	fails(call_sql('add_table_to_replica', 't'), qr/ADD isolation_level 'read_committed'/, 'a serializable server is refused');
	pg(q{ALTER SERVER src OPTIONS (ADD isolation_level 'read_committed')});
	drop_tables('t');
};

subtest 'a role with few rights, and a DBA who runs the DDL' => sub {
	plan skip_all => 'needs a second user and a DBA' if !$oracle->stand_in;
	my $as = 'SET ROLE loader;';
	pg(<<~'SQL');
		CREATE ROLE loader;
		GRANT USAGE ON FOREIGN SERVER src TO loader;
		CREATE USER MAPPING FOR loader SERVER src OPTIONS (user 'reader', password_required 'false');
		GRANT CREATE ON DATABASE postgres TO loader;
		GRANT USAGE ON SCHEMA walferry TO loader;
		GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA walferry TO loader;
		GRANT SELECT, INSERT, UPDATE, DELETE ON walferry.key_log_table, walferry.key_log_merged TO loader;
		GRANT SELECT ON walferry.key_log_merged_id, walferry.replicated_tables TO loader;
		SQL
	ora('CREATE TABLE few (id NUMBER PRIMARY KEY, n NCLOB)', 'GRANT SELECT ON few TO reader');
	fails($as . call_sql('add_table_to_replica', 'few'), qr/GRANT SELECT ON sys.gv_\$instance TO "READER"/, 'a grant is asked for');
	$oracle->stand_in_sql(q{GRANT SELECT ON gv$instance, gv$pdbs TO reader; UPDATE nls_session_parameters SET value = 'LINGUISTIC' WHERE value = 'BINARY'});
	fails($as . call_sql('add_table_to_replica', 'few'), qr/NLS_COMP is "LINGUISTIC"/, 'a changed session is refused');
	$oracle->stand_in_sql(q{UPDATE nls_session_parameters SET value = 'BINARY' WHERE value = 'LINGUISTIC'; UPDATE nls_database_parameters SET value = 'US7ASCII'});
	fails($as . call_sql('add_table_to_replica', 'few'), qr/only from a database in Unicode/, 'and so is text that Oracle would change');
	$oracle->stand_in_sql(q{UPDATE nls_database_parameters SET value = 'AL32UTF8'});

	ora(pg($as . call_sql('source_setup_sql', 'few')) =~ m{^SET DEFINE OFF\n(.*)\n/$}s);
	pg($as . call_sql('add_table_to_replica', 'few'));
	ora(map { "INSERT INTO few (id) VALUES ($_)" } 1, 2);
	is(pg($as . call_sql('refresh_increment', 'few') . call_sql('clean_current_increment_log', 'few')), "2|0\n2", 'after the DBA it works');

	$oracle->stand_in_sql('UPDATE gv$pdbs SET open_time = open_time + interval \'1 s\'');
	is(refresh('few'), '2|0', 'a pluggable database that was opened again is reloaded');
	fails("SET oracle.$_;" . call_sql('refresh_increment', 'few'), qr/needs oracle_fdw 2.8/, "$_ is refused") for q{wrapper = '2.7.0'}, q{client = '21.3'};
	drop_tables('few');
};

subtest 'a migration under writers, with crashes' => sub {
	ora('CREATE TABLE account (id NUMBER(9) PRIMARY KEY, balance NUMBER(9))', 'CREATE TABLE keyless (n NUMBER)',
		'CREATE TABLE entry (id NUMBER GENERATED BY DEFAULT AS IDENTITY NOT NULL UNIQUE, note VARCHAR2(32))',
		map { "INSERT INTO account VALUES ($_, 100)" } 1 .. 40);
	srand 1;
	my $write = sub {
		my ($first) = @_;
		my $script = q{};
		for my $number (1 .. 3000)
		{
			my ($from, $to) = map { $first + int rand 20 } 1, 2;
			$script .= join q{}, 'BEGIN;',
			  (map { $oracle->call($_) } "UPDATE account SET balance = balance - 1 WHERE id IN ($from, -$from)",
				"INSERT INTO entry (note) VALUES ('" . md5_hex($number) . q{')}, "UPDATE account SET balance = balance + 1, id = -id WHERE id IN ($to, -$to)"),
			  rand() < 0.1 ? 'ROLLBACK;' : 'COMMIT;', "SELECT pg_sleep(0.2);\n";
		}
		return spawn("SET application_name = writer; $script");
	};
	my $refresh = q{SELECT walferry.refresh_increment('src'); SELECT walferry.clean_current_increment_log('src');};
	my @writers = map { $write->($_) } 1, 21;

	is(pg("SELECT table_name, problem ~ 'no key' FROM walferry.add_schema_to_replica(upper('$schema'))"), "account|\nentry|\nkeyless|t", 'a schema is added');
	for my $round (1 .. 5)
	{
		ok($writers[0]->running && $writers[1]->running, 'the writers are at work');
		if ($round == 2 && $oracle->stand_in)
		{
			$oracle->stand_in->stop('immediate');
			fails($refresh, qr/connect/, 'a dead source is an error');
			$_->wait_for_exit for @writers;
			$oracle->stand_in->start;
			@writers = map { $write->($_) } 1, 21;
		}
		if ($round == 4)
		{
			pg("SET synchronous_commit = off; $refresh");
			$node->stop('immediate');
			$node->start;
			@writers = map { $write->($_) } 1, 21;
		}
		pg($refresh);
		is(pg('SELECT count(*), sum(balance) FROM account'), '40|4000', "round $round shows one snapshot");
	}
	is(pg("SELECT sum(missing + extra + changed) FROM walferry.compare_replica('$schema', 'account')"), 0, 'rows that wait are no differences');
	$_->kill9 for @writers;
	wait_until('the writers to be gone', sub { pg(q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'writer'}) == 0 });
	pg($refresh);
	is_equal('account', 'id, balance', 'in the end the accounts are equal');
	is_equal('entry', 'id, note', 'and the entries');
	is(pg('SELECT sum(backlog), sum(uncleaned) FROM walferry.replicated_tables'), '0|0', 'the logs are empty');

	ora(q{INSERT INTO entry (note) VALUES ('last')});
	pg(q{SELECT walferry.set_replica_sequences('src')});
	cmp_ok(pg('INSERT INTO entry DEFAULT VALUES RETURNING id'), '>', $oracle->rows('SELECT MAX(id) AS id FROM entry'), 'and the identity goes on past the source');
	drop_tables(qw(account entry keyless));
};

# With the PL/SQL grammar of ANTLR's collection, as Debezium builds it.  It knows only upper case, and no
# number in ALTER SESSION.
subtest 'all that walferry has sent is PL/SQL' => sub {
	plan skip_all => 'the server has parsed it' if !$oracle->stand_in;
	plan skip_all => 'no Java or no grammar' if !have_program('java') || !have_program('plsql-classpath');
	my $classpath = Walferry::Test::Process->run(['plsql-classpath'])->{stdout} =~ s/\n//r;
	my $parse = sub {
		my ($script) = @_;
		return Walferry::Test::Process->run(
			[ qw(java -XX:TieredStopAtLevel=1 -cp), $classpath, qw(org.antlr.v4.gui.TestRig io.debezium.ddl.parser.oracle.generated.PlSql sql_script) ],
			stdin => uc $script);
	};

	# One of each that differs in more than its literals and names.
	my %by_shape = map { s/(?:'[^' ]*'|"[^"]*"|\d+|, )+//gr => $_ }
	  @{ decode_json($oracle->stand_in_sql('SELECT json_agg(statement ORDER BY length(statement) DESC) FROM statements')) };
	my $script = join q{}, map { s{;?\z}{;\n/\n}r } grep { !/^ALTER SESSION SET \w+ = \d+$/ } sort values %by_shape;

	like($script, qr/^\s*$_/m, "it has $_") for 'CREATE MATERIALIZED VIEW LOG', 'CREATE TRIGGER', 'INSERT INTO', 'FORALL', 'UNION ALL SELECT .row';
	my $result = $parse->("${script}BEGIN PERFORM 1; END;");
	is($result->{stderr} =~ /^line (\d+):/ ? $1 : $result->{stderr}, 1 + $script =~ tr/\n//, 'the first error is in the PL/pgSQL that follows it')
	  or diag($result->{stderr} =~ s/ expecting.*//gr, $script);
};

done_testing();
