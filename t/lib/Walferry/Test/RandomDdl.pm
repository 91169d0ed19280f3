package Walferry::Test::RandomDdl;

# A random mix of DDL and DML.  It follows rand(), which the caller seeds.
#
#   ddl_setup()         the SQL that prepares a database for it
#   ddl_transaction()   the SQL of one transaction, which prints "t" for each command that made sense

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(ddl_setup ddl_transaction);

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

# Names come from small pools, so that they are used again. What does not make
# sense at that point fails on the source, and is left at that.
sub name   { my ($prefix, $count) = @_; return $prefix . int rand $count; }
sub table  { return name('t', 5); }
sub column { return name('c', 4); }
sub number { return int rand 40; }

my @ddl = (
	sub { 'CREATE TABLE ' . table() . ' (id int PRIMARY KEY, ' . column() . ' int)' },
	sub {
		my ($table, $part) = (table(), table());
		"CREATE TABLE $table (id int PRIMARY KEY, c0 int) PARTITION BY RANGE (id);"
		  . " CREATE TABLE $part PARTITION OF $table DEFAULT";
	},
	sub {
		my $table = table();
		"CREATE TABLE $table AS SELECT * FROM " . table() . "; ALTER TABLE $table ADD PRIMARY KEY (id)";
	},
	sub { 'CREATE TABLE ' . table() . ' PARTITION OF ' . table() . ' FOR VALUES FROM (100) TO (200)' },
	sub { 'ALTER TABLE ' . table() . pick(' DETACH PARTITION ' . table(), ' ATTACH PARTITION ' . table() . ' DEFAULT') },
	sub { rand() < 0.4 ? 'DROP TABLE ' . table() . ' CASCADE' : 'TRUNCATE ' . table() },
	sub { 'ALTER TABLE ' . table() . ' RENAME TO ' . table() },
	(
		sub {
			'ALTER TABLE ' . table() . ' ADD ' . column() . q{ }
			  . pick('int', 'int NOT NULL DEFAULT ' . number(), 'int DEFAULT (random() * 40)::int',
				'text DEFAULT extract(microseconds FROM now())::int', 'serial', 'int GENERATED ALWAYS AS (id * 2) STORED',
				'small');
		}) x 3,
	sub { 'ALTER TABLE ' . table() . ' DROP ' . column() . ' CASCADE' },
	sub { 'ALTER TABLE ' . table() . ' RENAME ' . column() . ' TO ' . column() },
	(
		sub {
			my $column = column();
			'ALTER TABLE ' . table() . " ALTER $column "
			  . pick('TYPE bigint', 'TYPE text', "TYPE int USING ${column}::int + 1", 'SET NOT NULL',
				'DROP NOT NULL', 'SET DEFAULT ' . number(), 'DROP DEFAULT');
		}) x 3,
	sub { 'CREATE ' . pick(q{}, 'UNIQUE') . ' INDEX ' . name('i', 4) . ' ON ' . table() . ' (' . column() . ', id)' },
	sub { pick('DROP INDEX ', 'ALTER INDEX ' . name('i', 4) . ' RENAME TO ') . name('i', 4) },
	sub {
		'ALTER TABLE ' . table() . ' ADD CONSTRAINT ' . name('k', 3) . q{ }
		  . pick('CHECK (' . column() . '::int >= 0)', 'FOREIGN KEY (id) REFERENCES ' . table() . ' ON DELETE CASCADE');
	},
	sub { 'ALTER TABLE ' . table() . ' DROP CONSTRAINT ' . name('k', 3) },
	sub { 'ALTER TABLE ' . table() . ' REPLICA IDENTITY ' . pick('FULL', 'DEFAULT') },
	sub { 'CREATE OR REPLACE VIEW ' . name('v', 2) . ' AS SELECT id, ' . column() . ' FROM ' . table() },
	sub { 'DROP VIEW ' . name('v', 2) },
	sub { 'ALTER DOMAIN small SET DEFAULT ' . number() });

my @dml = (
	(sub { 'INSERT INTO ' . table() . ' (id) SELECT generate_series(' . number() . ', 40, 3) ON CONFLICT DO NOTHING' }) x 2,
	(sub { 'UPDATE ' . table() . ' SET ' . column() . ' = ' . number() . ' WHERE id % 4 = ' . int rand 4 }) x 2,
	sub { 'DELETE FROM ' . table() . ' WHERE id % 7 = ' . int rand 7 });

sub ddl_transaction
{
	return join "\n", 'BEGIN;',
	  (map { 'SELECT attempt($$' . pick(rand() < 0.5 ? @ddl : @dml)->() . '$$);' } 0 .. rand 8),
	  rand() < 0.1 ? 'ROLLBACK;' : 'COMMIT;';
}

my $SETUP = <<'SQL';
CREATE DOMAIN small AS int DEFAULT 1;
CREATE TABLE t0 (id int PRIMARY KEY, c0 int);
CREATE FUNCTION attempt(command text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE command;
  RETURN true;
EXCEPTION WHEN OTHERS THEN
  RETURN false;
END $$;
SQL

sub ddl_setup { return $SETUP; }

1;
