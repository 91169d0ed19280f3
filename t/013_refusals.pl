# Changes that the target refuses: stopping, on-error and skip.

use strict;
use warnings;

use Test::More;
use Walferry::Test;

my $pair = Walferry::Test->new;
my @RUN = ('run', '--until', 'now');
my $IDS = 'SELECT string_agg(id::text, \' \' ORDER BY id) FROM t';
my $LOG = "SELECT conflict, resolution, key->>'id', sqlstate FROM walferry_state.conflicts ORDER BY id";

# The target refuses rows 3 and 6.
sub refusing
{
	my ($label) = @_;
	my $s = $pair->scenario($label);
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, word text); CREATE TABLE side (id int)');
	$s->sync;
	$s->target_sql('ALTER TABLE t ADD CHECK (id <> 3), ALTER word TYPE varchar(4)');
	$s->source_sql(<<'SQL');
INSERT INTO t VALUES (1, 'a');
BEGIN; INSERT INTO t VALUES (2, 'b'); TRUNCATE side; INSERT INTO t VALUES (3, 'c'), (4, 'd'); COMMIT;
INSERT INTO t VALUES (5, 'e'), (6, 'too long');
INSERT INTO t VALUES (7, 'g');
SQL
	return $s;
}

subtest 'stop, then skip' => sub {
	my $s = refusing('stop');
	my ($lsn) = $s->walferry_exits(\@RUN, 4, qr/insert of public\.t: .*check constraint/)->{stderr} =~ /--lsn (\w+\/\w+)/;
	is($s->target_sql($IDS), '1', 'the transaction before it is applied, and none of its own rows');

	$s->walferry_ok([ 'skip', '--lsn', $lsn ]);
	$s->walferry_exits(\@RUN, 4, qr/value too long/, 'a value is never cut to fit');
	is($s->target_sql($LOG), "skipped|skip|2|\nskipped|skip||\nskipped|skip|3|\nskipped|skip|4|", 'skipped changes are logged');
	$s->target_sql('ALTER TABLE t ALTER word TYPE text');
	$s->sync;
	is($s->target_sql($IDS), '1 5 6 7', 'it goes on once the target is mended');
	$s->finish;
};

subtest 'discard-row' => sub {
	my $s = refusing('row');
	$s->sync('--config', $s->config('on-error: discard-row'));
	is($s->target_sql($IDS), '1 2 4 5 7', 'the other rows are applied');
	is($s->target_sql($LOG), "refused|discard-row|3|23514\nrefused|discard-row|6|22001", 'the refused ones are logged');
	$s->finish;
};

subtest 'discard-transaction' => sub {
	my $s = refusing('transaction');
	my @config = ('--config', $s->config('on-error: discard-transaction'));
	$s->sync(@config);
	is($s->target_sql($IDS), '1 7', 'the other transactions are applied');
	is( $s->target_sql($LOG) =~ s/refused\|discard-transaction\|//gr,
		"2|23514\n|23514\n3|23514\n4|23514\n5|22001\n6|22001",
		'all changes of the refused ones are logged');

	$s->source_sql(<<'SQL');
ALTER TABLE t ADD pad text;
SQL
	$s->target_sql('ALTER TABLE t ADD IF NOT EXISTS pad text; TRUNCATE walferry_state.conflicts');
	$s->source_sql(<<'SQL');
INSERT INTO t SELECT g, CASE g WHEN 139 THEN 'too long' END, repeat('x', 1000000) FROM generate_series(100, 140) g;
INSERT INTO t VALUES (8, 'h');
SQL
	$s->sync(@config);
	is($s->target_sql($IDS), '1 7 8', 'so is one that is larger than a batch');
	is($s->target_sql('SELECT count(*), count(DISTINCT key) FROM walferry_state.conflicts'), '41|41', 'with each change logged once');
	$s->finish;
};

subtest 'what on-error does not discard' => sub {
	my $s = $pair->scenario('triggers');
	my @config = ('--config', $s->config('on-error: discard-row'));
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, n int)');
	$s->sync(@config);
	$s->target_sql(<<'SQL');
CREATE TABLE audit (id serial, what text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.n = 13 THEN RAISE 'unlucky'; END IF;
  INSERT INTO public.audit (what) VALUES (concat(TG_NAME, ' ', TG_OP, NEW.n));
  RETURN NULL;
END $$;
CREATE TRIGGER ordinary AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit();
CREATE CONSTRAINT TRIGGER replica AFTER INSERT OR UPDATE OR DELETE ON t INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION audit();
ALTER TABLE t ENABLE REPLICA TRIGGER replica;
SQL
	$s->source_sql('INSERT INTO t VALUES (1, 1); UPDATE t SET n = 2; UPDATE t SET n = 3; DELETE FROM t;'
		  . 'INSERT INTO t VALUES (2, 13)');
	$s->walferry_exits([ @RUN, @config ], 4, qr/insert of public\.t: unlucky/);
	is( $s->target_sql("SELECT string_agg(what, ', ' ORDER BY id) FROM audit"),
		'replica INSERT1, replica UPDATE2, replica UPDATE3, replica DELETE',
		'a replica trigger gets every change in order, and an ordinary one none');
	$s->finish;
};

subtest 'an update onto a taken key' => sub {
	my $s = $pair->scenario('taken');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
	$s->sync;
	$s->target_sql('INSERT INTO t VALUES (2)');
	$s->source_sql('UPDATE t SET id = 2');
	$s->walferry_exits(\@RUN, 4, qr/update of public\.t: duplicate key/);
	is($s->target_sql($IDS), '1 2', 'both rows stay');
	$s->finish;
};

subtest 'a column that the target lacks' => sub {
	my $s = $pair->scenario('misfit');
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY)');
	$s->sync('--ddl', 'stop');
	$s->source_sql('ALTER TABLE t ADD "N" numeric(6,2); INSERT INTO t VALUES (1, 2)');
	my ($mend) = $s->walferry_exits([ @RUN, '--ddl', 'stop' ], 4, qr/does not fit/)->{stderr} =~ /(ALTER TABLE .*?;)/;
	$s->target_sql($mend);
	$s->sync('--ddl', 'stop');
	$s->is_equal('the DDL in the message mends it');

	$s->target_sql('ALTER TABLE t ALTER "N" SET NOT NULL');
	for my $change ('ALTER id TYPE bigint; INSERT INTO t VALUES (5000000000, 1)', 'DROP "N"; INSERT INTO t VALUES (2)')
	{
		$s->source_sql("ALTER TABLE t $change");
		($mend) = $s->walferry_exits(\@RUN, 4, qr/ALTER TABLE/)->{stderr} =~ /(ALTER TABLE .*?;)/;
		$s->target_sql($mend);
		$s->sync;
		$s->is_equal("likewise after $change");
	}

	$s->target_sql('ALTER TABLE t ADD wide numeric(9,3), ADD whole numeric(12), ADD at timestamp(6)');
	$s->source_sql(q{ALTER TABLE t ADD wide numeric(6,2), ADD whole int, ADD at timestamp(3); UPDATE t SET wide = 0.25});
	unlike($s->sync->{stderr}, qr/may be rounded/, 'a wider type rounds nothing');
	$s->both_sql('ALTER TABLE t DROP wide, DROP whole, DROP at');

	$s->target_sql('ALTER TABLE t ADD price numeric(6,1)');
	$s->source_sql('ALTER TABLE t ADD price numeric(6,2); INSERT INTO t VALUES (3, 0.25)');
	like($s->sync->{stderr}, qr/warning: .*"price".* may be rounded/, 'rounding is not silent');
	$s->finish;
};

subtest 'a transaction that cannot be decoded' => sub {
	my $s = $pair->scenario('undecodable', source_createdb => "TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'");
	$s->source_sql('CREATE TABLE t (id int PRIMARY KEY, word text)');
	$s->sync;
	$s->source_sql(q{INSERT INTO t VALUES (1, 'a'); INSERT INTO t VALUES (2, E'\xff'); INSERT INTO t VALUES (3, 'c')});
	my ($lsn) = $s->walferry_exits(\@RUN, 4, qr/skip --lsn/)->{stderr} =~ /--lsn (\w+\/\w+)/;
	$s->walferry_ok([ 'skip', '--lsn', $lsn ]);
	$s->sync;
	is($s->target_sql($IDS), '1 3', 'only that one is passed over');
	is($s->target_sql('SELECT conflict, lsn FROM walferry_state.conflicts'), "skipped|$lsn", 'and logged');
	$s->finish;
};

done_testing();
