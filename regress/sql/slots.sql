\i regress/setup.psql
CREATE TABLE item (id int PRIMARY KEY, n numeric, body text);
CREATE TABLE whole (id int);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO item VALUES (1, 1.50, NULL), (2, 2, toasted());
UPDATE item SET n = 3 WHERE id = 2;
SELECT pg_current_wal_lsn() AS after_update \gset
INSERT INTO whole VALUES (1);
DELETE FROM whole;
TRUNCATE item, whole;

SELECT op, schema_name, table_name, key, new_row - 'body', old_row, unchanged FROM walferry.peek_changes('regress');
SELECT count(DISTINCT lsn), count(DISTINCT xid::text) FROM walferry.peek_changes('regress');
SELECT count(*) FROM walferry.peek_changes('regress', upto_lsn => :'after_update');

-- A limit counts changes, and never splits a transaction.
SELECT n, (SELECT count(*) FROM walferry.peek_changes('regress', upto_changes => n))
FROM unnest('{1,2,3,4,6,2147483647}'::int[]) n;
SELECT slot_name, active, lag_bytes > 0, retained_bytes >= lag_bytes, wal_status, wal_at_risk FROM walferry.slots;

SELECT op, key FROM walferry.get_changes('regress', upto_changes => 1);
SELECT op, key FROM walferry.get_changes('regress', upto_lsn => '0/1');
SELECT op, key FROM walferry.get_changes('regress', upto_lsn => :'after_update');
SELECT walferry.advance_slot('regress', lsn) = lsn FROM walferry.peek_changes('regress', upto_changes => 1);
SELECT op, table_name FROM walferry.get_changes('regress');
SELECT op, table_name FROM walferry.get_changes('regress');

-- With nothing to return, the slot still moves on and frees WAL.
CREATE TABLE no_rows ();
SELECT pg_current_wal_flush_lsn() AS after_ddl \gset
SELECT count(*) FROM walferry.get_changes('regress');
SELECT confirmed_lsn >= :'after_ddl' FROM walferry.slots;

SELECT FROM pg_create_physical_replication_slot('regress_other');
SELECT walferry.drop_slot('regress_other');
SELECT walferry.advance_slot('regress_other', '1/0');
SELECT FROM pg_drop_replication_slot('regress_other');
SELECT walferry.get_changes('missing');
SELECT walferry.peek_changes('regress', upto_changes => 0);
SELECT walferry.advance_slot('regress', NULL);
SELECT walferry.create_slot(NULL);
SELECT walferry.drop_slot('regress');
SELECT count(*) FROM walferry.slots;

-- Decoding would make the server forget that this transaction gave the table a new file.
SELECT FROM walferry.create_slot('regress');
BEGIN;
CREATE TABLE brand_new AS SELECT 1;
TRUNCATE brand_new;
SELECT count(*) FROM walferry.peek_changes('regress');
TRUNCATE whole;
SELECT count(*) FROM walferry.peek_changes('regress');
ROLLBACK;
