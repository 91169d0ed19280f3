# The publications of --decoder pgoutput: they follow the config and the schema,
# and never make the application's writes fail.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(capture apply);

my $pair = Walferry::Test->new;
my $version = $pair->source->safe_psql('postgres', 'SHOW server_version_num');
my @PGOUTPUT = ('--decoder', 'pgoutput', '--ddl', 'stop');

sub published
{
	my ($s) = @_;
	return $s->source_sql(
		"SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables");
}

subtest 'a table without identity' => sub {
	my $s = $pair->scenario('keyless');
	$s->source_sql(<<~'SQL');
		CREATE TABLE keyed (id int PRIMARY KEY);
		CREATE TABLE lines (line text);
		CREATE TABLE scratch (id int PRIMARY KEY DEFERRABLE);
		INSERT INTO lines VALUES ('a');
		SQL
	$s->walferry_exits([ 'capture', '--trail', $s->tempdir . '/trail', '--until', 'now', @PGOUTPUT ],
		1, qr/public\.lines.*public\.scratch.*insert-only/s, 'is refused by name for a trail');
	is($s->source_sql("UPDATE lines SET line = 'b' RETURNING line"), 'b', 'and can be updated');
	is($s->source_sql('SELECT count(*) FROM pg_replication_slots'), 0, 'no slot is left');

	my @flags = ('--config', $s->config(<<~'YAML'));
		exclude: [public.scratch]
		tables: {public.lines: {insert-only: true}}
		YAML
	$s->sync(@PGOUTPUT, @flags);
	is(published($s), 'keyed lines', 'the publications follow the config');
	$s->source_sql(<<~'SQL');
		DELETE FROM scratch;
		UPDATE lines SET line = 'c';
		TRUNCATE lines;
		INSERT INTO lines VALUES ('d'), ('d');
		SQL
	$s->sync(@flags);
	$s->is_equal('inserts and truncates arrive', except => ['public.scratch']);

	$s->walferry_ok(['drop']);
	is($s->source_sql('SELECT count(*) FROM pg_publication'), 0, 'drop removes them');
	$s->finish;
};

subtest 'the schema changes while it streams' => sub {
	my $s = $pair->scenario('later');
	$s->source_sql(<<~'SQL');
		CREATE TABLE t (id int PRIMARY KEY, n int);
		CREATE TABLE parts (id int, n int) PARTITION BY RANGE (id);
		CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
		ALTER TABLE part1 REPLICA IDENTITY FULL;
		INSERT INTO t VALUES (1, 1), (2, 2);
		SQL
	my $run = $s->start('run', @PGOUTPUT);
	$s->wait_for_catchup;
	$s->source_sql('INSERT INTO t VALUES (3, 3)');
	$s->wait_for_catchup;

	$s->source_sql('BEGIN; CREATE TABLE later (id int PRIMARY KEY);'
		  . ' INSERT INTO later VALUES (1), (2); COMMIT');
	$s->wait_for_target('SELECT count(*) FROM later', 2);
	$s->source_sql('DELETE FROM later WHERE id = 1');
	$s->wait_for_catchup;
	$s->is_equal('a new table is copied, then streamed');
	unlike($run->stderr, qr/Trying again/, 'with no pause as after a failure');

	$s->source_sql('ALTER TABLE t DROP CONSTRAINT t_pkey');
	$s->wait_for_source(q{SELECT NOT pubupdate FROM pg_publication_tables JOIN pg_publication USING (pubname) WHERE tablename = 't'});
	is($s->source_sql('UPDATE t SET n = 7 WHERE id = 1 RETURNING n'), 7, 'a table that has lost its key can soon be updated');
	is($run->stop, 0, 'and has not stopped the run');

	$s->source_sql(<<~'SQL');
		ALTER TABLE t ADD PRIMARY KEY (id);
		CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (10) TO (20);
		INSERT INTO parts VALUES (1, 1), (11, 1);
		UPDATE parts SET n = 2;
		ALTER TABLE part2 REPLICA IDENTITY FULL;
		SQL
	$s->sync;
	$s->is_equal('what was not published meanwhile is copied');
	$s->finish;
};

subtest 'DDL replication' => sub {
	my $s = $pair->scenario('ddl');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync('--decoder', 'pgoutput', '--ddl', 'replicate');
	$s->source_sql(<<~'SQL');
		ALTER TABLE t ADD COLUMN n int DEFAULT 5;
		INSERT INTO t VALUES (1, 2);
		CREATE TABLE later (id int PRIMARY KEY);
		INSERT INTO later VALUES (1);
		SQL
	$s->sync;
	$s->is_equal('a new table has the rows from before it was published');
	$s->finish;
};

subtest 'excluded columns' => sub {
	plan skip_all => 'column lists need PostgreSQL 15' if $version < 150_000;
	my $s = $pair->scenario('columns');
	my @flags = ('--config', $s->config(<<~'YAML'));
		tables:
		  public.cards: {exclude-columns: [secret]}
		  public.whole: {exclude-columns: [secret]}
		YAML
	$s->source_sql(<<~'SQL');
		CREATE TABLE cards (id int PRIMARY KEY, secret text, n int);
		CREATE TABLE whole (LIKE cards INCLUDING ALL);
		ALTER TABLE whole REPLICA IDENTITY FULL;
		SQL
	$s->target_sql("CREATE TABLE $_ (id int PRIMARY KEY, n int)") for qw(cards whole);
	$s->sync(@PGOUTPUT, @flags);
	is($s->source_sql('SELECT tablename, attnames FROM pg_publication_tables ORDER BY 1'),
		"cards|{id,n}\nwhole|{id,secret,n}", 'stay on the source where the identity allows');

	$s->both_sql('ALTER TABLE cards ADD COLUMN added int');
	$s->source_sql(<<~'SQL');
		INSERT INTO cards VALUES (1, 'x', 1, 9);
		INSERT INTO whole VALUES (1, 'x', 1);
		UPDATE cards SET n = 2;
		UPDATE whole SET n = 2;
		SQL
	$s->sync(@flags);
	is($s->target_sql('TABLE cards; TABLE whole'), "1|2|9\n1|2", 'a later column is not missed');
	$s->finish;
};

subtest 'a generated key' => sub {
	plan skip_all => 'PostgreSQL 18 sends it' if $version >= 180_000;
	my $s = $pair->scenario('generated');
	$s->source_sql('CREATE TABLE t (a text, k text GENERATED ALWAYS AS (lower(a)) STORED PRIMARY KEY)');
	$s->walferry_exits([ 'run', '--until', 'now', @PGOUTPUT ],
		1, qr/public\.t has a generated column in its key/, 'is refused by name');
	$s->finish;
};

subtest 'no superuser, through a trail' => sub {
	my $s = $pair->scenario('owner');
	my $name = $s->dbname;
	my @source = ('--source', $s->source_conninfo . ' user=app');
	$s->source_sql(<<~"SQL");
		CREATE ROLE app LOGIN REPLICATION;
		GRANT CREATE ON DATABASE $name TO app;
		CREATE TABLE t (id serial PRIMARY KEY, n int);
		ALTER TABLE t OWNER TO app;
		INSERT INTO t (n) VALUES (1), (2);
		SQL
	capture($s, @source, '--decoder', 'pgoutput');
	$s->source_sql(<<~'SQL');
		UPDATE t SET n = n + 1;
		CREATE TABLE later (id int PRIMARY KEY);
		ALTER TABLE later OWNER TO app;
		INSERT INTO later VALUES (1);
		SQL
	capture($s, @source);
	apply($s);
	$s->is_equal('the owner of the tables can capture them', sequences => 1);
	$s->finish;
};

done_testing();
