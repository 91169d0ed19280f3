# Change windows and key logs need logged tables, which a publication can take in.  Its subscriber
# must not stop unannounced.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;

sub errors_of
{
	my ($s, $side, $sql) = @_;
	my (undef, undef, $stderr) = $s->$side->psql($s->dbname, $sql);
	return $stderr;
}

# The target subscribes to the source.
sub subscribed
{
	my ($label, $published) = @_;
	my $s = $pair->scenario($label);
	my $conninfo = $s->source_conninfo =~ s/'/''/gr;
	$s->both_sql('CREATE TABLE item (id serial PRIMARY KEY)');
	$s->source_sql("CREATE PUBLICATION everything FOR $published");
	$s->target_sql('CREATE SUBSCRIPTION ' . $s->name . " CONNECTION '$conninfo' PUBLICATION everything");
	$s->wait_for_target(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
	return $s;
}

sub goes_on
{
	my ($s, $name) = @_;
	my $id = $s->source_sql('INSERT INTO item DEFAULT VALUES RETURNING id');
	$s->wait_for_target('SELECT max(id) FROM item', $id);
	return $s->is_equal($name, only => ['public.item']);
}

# Makes a database of the source cluster the server "src".
sub key_log_sql
{
	my ($s, $dbname) = @_;
	my ($host, $port) = ($s->source->host, $s->source->port);
	return <<~"SQL";
		CREATE EXTENSION IF NOT EXISTS walferry;
		CREATE EXTENSION IF NOT EXISTS postgres_fdw;
		CREATE EXTENSION IF NOT EXISTS dblink;
		CREATE SERVER src FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname '$dbname');
		CREATE USER MAPPING FOR CURRENT_USER SERVER src OPTIONS (user 'postgres');
		SQL
}

my $REFUSAL = qr/ERROR: +publication everything would include .*list its tables.*allow_publication/s;

subtest q{the extension's own tables} => sub {
	my $s = subscribed('windows', 'ALL TABLES');
	like(errors_of($s, 'source', 'CREATE EXTENSION walferry'),
		qr/WARNING: +publication everything now includes/, 'creating the extension warns');
	like(errors_of($s, 'source', q{SELECT walferry.create_change_set('s')}), $REFUSAL, 'a change set is refused');

	$s->source->safe_psql('postgres', 'CREATE TABLE remote (id int PRIMARY KEY)');
	$s->source_sql(key_log_sql($s, 'postgres'));
	like(errors_of($s, 'source', q{SELECT walferry.add_table_to_replica('src', 'public', 'remote')}),
		$REFUSAL, q{and so is a key log's target});
	goes_on($s, 'the subscriber goes on');

	$s->source_sql('BEGIN; DROP PUBLICATION everything; CREATE PUBLICATION everything FOR TABLE item; COMMIT');
	is(errors_of($s, 'source', q{SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'item')}),
		q{}, 'a publication that lists its tables is no obstacle');
	goes_on($s, 'the subscriber goes on');
	is($s->source_sql(q{SELECT walferry.capture_changes('s')}), 1, 'and so does capture');

	$s->source_sql('BEGIN; DROP PUBLICATION everything; CREATE PUBLICATION everything FOR ALL TABLES; COMMIT');
	like(errors_of($s, 'source', q{SELECT walferry.rename_change_table('s', 'item', 'item_ct')}),
		$REFUSAL, 'a published change table keeps the name that its subscribers know');
};

for my $published ('ALL TABLES', $pair->source->pg_version >= 15 ? 'TABLES IN SCHEMA public' : ())
{
	subtest "a log on a source that publishes $published" => sub {
		my $s = subscribed('key log', $published);
		my $replica = $pair->scenario('replica');
		my $add = q{SELECT walferry.add_table_to_replica('src', 'public', 'item')};
		$replica->target_sql(key_log_sql($s, $s->dbname));

		my $error = errors_of($replica, 'target', $add);
		like($error, $REFUSAL, 'it is refused');
		goes_on($s, 'the subscriber goes on');

		my ($log) = $error =~ /(public\.walferry_log_\w+)/ or return;
		$s->target_sql("CREATE TABLE $log (k1 int, id bigint PRIMARY KEY)");
		like(errors_of($replica, 'target', "SET walferry.allow_publication = on; $add"),
			qr/\A[^\n]*WARNING: +publication everything/, 'with leave it only warns');
		goes_on($s, 'a subscriber that has the log goes on');
		is($replica->target_sql(q{SELECT merged FROM walferry.refresh_increment('src')}), 1, 'and so does the refresh');
	};
}

done_testing();
