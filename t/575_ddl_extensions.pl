# Extensions that make tables of their own while a run is going: PostGIS, whose
# configuration table has the user's rows, and pg_repack.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Schema qw(is_in_step omissions_of warnings_of);

my $pair = Walferry::Test->new;

sub have_extension
{
	my ($name) = @_;
	my $query = "SELECT count(*) FROM pg_available_extensions WHERE name = '$name'";
	return !grep { !$_->safe_psql('postgres', $query) } $pair->source, $pair->target;
}

for my $decoder (decoders())
{
	subtest "PostGIS with $decoder" => sub {
		plan skip_all => 'a server lacks PostGIS' if !have_extension('postgis');
		my $s = $pair->scenario("postgis $decoder");
		my @config = ('--config', $s->config('schemas: {gis: maps}'));
		my $OWN = 'SELECT string_agg(auth_name, $$ $$ ORDER BY srid) FROM gis.spatial_ref_sys WHERE srid > 910000';
		$s->source_sql('CREATE SCHEMA gis');
		$s->sync('--decoder', $decoder, @config);
		$s->source_sql(<<~'SQL');
			CREATE EXTENSION postgis SCHEMA gis;
			INSERT INTO gis.spatial_ref_sys VALUES (910001, 'early', 1, 'x', '+proj=longlat');
			SQL
		$s->sync(@config);
		is($s->target_sql($OWN), 'early', 'the rows that were there arrive');
		$s->source_sql(q{INSERT INTO gis.spatial_ref_sys VALUES (910002, 'late', 2, 'x', '+proj=longlat')});
		$s->sync(@config);
		$s->is_equal('and later ones, and the extension keeps its own');
		$s->finish;
	};
}

for my $yaml ('{}', 'exclude: [repack.*]')
{
	subtest "pg_repack with the config $yaml" => sub {
		plan skip_all => 'pg_repack is not installed' if !have_extension('pg_repack');
		my $s = $pair->scenario('repack');
		$s->source_sql(<<~'SQL');
			CREATE EXTENSION pg_repack;
			CREATE TABLE t (id int PRIMARY KEY, n int, v text); CREATE INDEX ON t (n);
			INSERT INTO t SELECT g, 0, md5(g::text) FROM generate_series(1, 20000) g;
			SQL
		my $run = $s->start('run', '--config', $s->config($yaml));
		$s->wait_for_phase('stream');
		my $copy = q{SELECT copy_lsn FROM walferry_state.tables WHERE target_table = 't'};
		my $copied = $s->target_sql($copy);

		my $script = $s->tempdir . '/busy.sql';
		PostgreSQL::Test::Utils::append_to_file($script, <<~'SQL');
			\set id random(1, 20000)
			UPDATE t SET n = n + 1 WHERE id = :id;
			DELETE FROM t WHERE id = :id + 1;
			INSERT INTO t VALUES (:id + 1, 0, 'again');
			SQL
		my $load = $s->pgbench(qw(--no-vacuum --time 600 --rate 200 --file), $script);
		$s->wait_for_source('SELECT max(n) > 0 FROM t');
		for my $flags ([], ['--only-indexes'])
		{
			my $repack = Walferry::Test::Process->run(
				[ 'pg_repack', '--host', $s->source->host, '--port', $s->source->port, '--dbname', $s->dbname, '--no-kill-backend', '--table', 't', @$flags ]);
			is($repack->{exit}, 0, "pg_repack @$flags succeeds") or diag($repack->{stderr});
		}
		$load->kill9;
		$s->wait_for_source(q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'}, 0);
		$s->source_sql('ALTER TABLE t ALTER n SET NOT NULL');

		is_in_step($s, 'afterwards');
		is($s->target_sql($copy), $copied, 'the table has not been copied again');
		is(warnings_of($s) . omissions_of($s), q{}, 'nothing has been warned of');
		is($run->stop, 0, 'the run ends well');
		$s->finish;
	};
}

for my $case (map { ([ $_, 'before' ], [ $_, 'during' ]) } decoders())
{
	my ($decoder, $start) = @$case;
	subtest "$decoder, first run $start a pg_repack that is half done" => sub {
		plan skip_all => 'pg_repack is not installed' if !have_extension('pg_repack');
		my $s = $pair->scenario('half repacked');
		$s->source_sql('CREATE EXTENSION pg_repack; CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)');
		$s->sync('--decoder', $decoder) if $start eq 'before';

		# pg_repack waits for older transactions before it swaps the files.
		my $older = $s->source_session;
		$older->query_safe('BEGIN; SELECT 1');
		my $repack = Walferry::Test::Process->start(
			[ 'pg_repack', '--host', $s->source->host, '--port', $s->source->port, '--dbname', $s->dbname, '--table', 't' ]);
		$s->wait_for_source(q{SELECT count(*) FROM pg_tables WHERE tablename ~ '^table_\d'}, 1);
		$s->source_sql('UPDATE t SET n = 1');
		$s->sync('--decoder', $decoder);
		$s->source_sql('UPDATE t SET n = 2');
		$older->query_safe('COMMIT');
		$older->quit;
		is($repack->result->{exit}, 0, 'pg_repack succeeds');
		$s->sync;
		$s->is_equal;
		is(warnings_of($s), q{}, 'nothing has been warned of');
		$s->finish;
	};
}

done_testing();
