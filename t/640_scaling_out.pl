# Several processes on one database: its tables split over runs, and a hot spare.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(:all);

my $pair = Walferry::Test->new;

sub start_writer
{
	my ($s, $sql) = @_;
	my $script = $s->tempdir . '/writer.sql';
	write_bytes($script, $sql);
	return $s->pgbench('--no-vacuum', '--time', 600, '--rate', 200, '--file', $script);
}

sub stop_writer
{
	my ($s, $writer) = @_;
	is($writer->stop, 143, 'the writer was running');
	return $s->wait_for_source(
		"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", 0);
}

subtest 'tables split over two runs' => sub {
	my $s = $pair->scenario('split');
	$s->source_sql(<<~'SQL');
		CREATE TYPE kind AS ENUM ('a', 'b');
		CREATE TABLE orders (id serial PRIMARY KEY, kind kind DEFAULT 'a');
		CREATE TABLE events (id serial PRIMARY KEY, kind kind DEFAULT 'b');
		SQL
	my $writer = start_writer($s, <<~'SQL');
		BEGIN;
		INSERT INTO orders DEFAULT VALUES;
		INSERT INTO events DEFAULT VALUES;
		COMMIT;
		SQL
	my @parts = (
		[ '--name', 'big', '--config', $s->config("include: [public.events]\n") ],
		[ '--name', 'rest', '--config', $s->config("exclude: [public.events]\n") ]);

	$s->sync(@$_) for @parts;
	my @runs = map { $s->start('run', @$_) } @parts;
	my $so_far = $s->source_sql('SELECT count(*) + 50 FROM orders');
	$s->wait_for_target("SELECT (SELECT count(*) FROM orders) > $so_far"
		  . " AND (SELECT count(*) FROM events) > $so_far");
	is($runs[0]->stop, 0, 'one part is stopped');
	$s->wait_for_target('SELECT (SELECT count(*) FROM orders) > (SELECT count(*) + 10 FROM events)');
	stop_writer($s, $writer);
	is($runs[1]->stop, 0, 'the other has gone ahead of it');

	$s->sync(@$_) for @parts;
	$s->is_equal('drained, the parts make the whole', sequences => 1);
	$s->walferry_ok([ 'verify', @$_ ]) for @parts;
	$s->finish;
};

subtest 'a hot spare apply' => sub {
	my $s = $pair->scenario('spare');
	my @trail = ('--trail', trail_of($s));
	$s->source_sql('CREATE TABLE lines (at timestamptz)');
	my $writer = start_writer($s, 'INSERT INTO lines VALUES (now())');
	$s->start('capture', @trail);
	my $first = $s->start('apply', @trail);
	$s->wait_for_catchup;

	my $spare = $s->start('apply', @trail, '--standby');
	$spare->wait_for_log(qr/spare|waiting/);
	$s->wait_for_catchup;
	unlike($spare->stderr, qr/applying from/, 'waits while the first one works');
	is($first->kill9, 137);
	$s->wait_for_catchup;
	stop_writer($s, $writer);
	$s->wait_for_catchup;
	$s->is_equal('and takes over, with no row lost or doubled');
	$s->finish;
};

done_testing();
