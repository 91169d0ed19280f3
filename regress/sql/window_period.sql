\i regress/setup.psql
CREATE TABLE a (id int PRIMARY KEY);
CREATE TABLE b (id int PRIMARY KEY);
CREATE TABLE late (id int PRIMARY KEY);
SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'a'), walferry.create_change_table('s', 'b');
SELECT walferry.create_subscription('sub', 's'), walferry.subscribe('sub', 'a', 'va'), walferry.subscribe('sub', 'b', 'vb'),
       walferry.activate_subscription('sub');
CREATE VIEW state AS
SELECT phase, ARRAY(SELECT id FROM va UNION ALL SELECT id FROM vb ORDER BY 1), stored_rows,
       EXISTS (SELECT FROM walferry.slots l WHERE l.slot_name = s.slot_name) AS has_slot
FROM walferry.change_sets s JOIN walferry.change_set_details USING (name);

\set VERBOSITY terse
SELECT walferry.set_begin_time('missing', now());
SELECT walferry.set_begin_time('s', '2020-01-01');
SELECT walferry.set_end_time('s', '2020-01-01');
SELECT walferry.set_begin_time('s', '2999-01-01'), walferry.set_end_time('s', '3000-01-01');
SELECT walferry.set_end_time('s', '2999-01-01');
SELECT walferry.set_begin_time('s', '3001-01-01');
SELECT begin_time, end_time FROM walferry.change_set_details;

-- A set that waits stores nothing, and its slot follows.
INSERT INTO a VALUES (1);
SELECT walferry.extend_window('sub');
SELECT captured_lsn AS passed FROM walferry.change_sets \gset
SELECT walferry.capture_changes('s');
SELECT confirmed_lsn = :'passed' FROM walferry.slots JOIN walferry.change_sets USING (slot_name);
INSERT INTO a VALUES (2);
SELECT walferry.set_begin_time('s', clock_timestamp());
SELECT walferry.extend_window('sub');
TABLE state;

-- The time of the commit decides, for the whole transaction. A publication does not stand in the way.
CREATE PUBLICATION stored FOR TABLE walferry.changes_s_a;
INSERT INTO a VALUES (3);
BEGIN;
INSERT INTO a VALUES (4);
SELECT walferry.set_begin_time('s', clock_timestamp());
INSERT INTO b VALUES (5);
COMMIT;
SELECT walferry.extend_window('sub');
TABLE state;
DROP PUBLICATION stored;
SELECT walferry.set_begin_time('s', '2999-01-01');
SELECT walferry.set_begin_time('s', begin_time) FROM walferry.change_set_details;

INSERT INTO b VALUES (6);
BEGIN;
INSERT INTO a VALUES (7);
SELECT walferry.set_end_time('s', clock_timestamp());
INSERT INTO b VALUES (8);
COMMIT;

-- An end that is rolled back keeps the slot, and can be lifted.
BEGIN;
SELECT walferry.extend_window('sub'), walferry.capture_changes('s'), walferry.purge('s');
TABLE state;
ROLLBACK;
BEGIN;
SELECT walferry.set_end_time('s', NULL), walferry.extend_window('sub');
TABLE state;
ROLLBACK;

-- The background capture returns once the set has ended and its slot is gone.
CALL walferry.run_capture('s', pause => '1 ms');
INSERT INTO a VALUES (9);
SELECT walferry.extend_window('sub');
TABLE state;
SELECT s.lag_bytes, s.wal_at_risk, u.lag_bytes, u.backlog_rows FROM walferry.change_sets s, walferry.subscriptions u;
SELECT walferry.set_end_time('s', NULL);
SELECT walferry.create_change_table('s', 'late');
SELECT walferry.purge_window('sub'), walferry.purge('s');
DROP VIEW state;
SELECT walferry.drop_change_set('s', force => true);

-- One capture can pass both times.
SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'a');
INSERT INTO a VALUES (10);
SELECT walferry.set_begin_time('s', clock_timestamp());
INSERT INTO a VALUES (11);
SELECT walferry.set_end_time('s', clock_timestamp());
INSERT INTO a VALUES (12);
CALL walferry.run_capture('s', duration => '0');
SELECT id, phase FROM walferry.changes_s_a, walferry.change_set_details;

-- Rows outside the period are not converted to a column's new type.
CREATE TABLE code (n text PRIMARY KEY);
SELECT walferry.create_change_set('typed'), walferry.create_change_table('typed', 'code');
INSERT INTO code VALUES ('before');
SELECT walferry.set_begin_time('typed', clock_timestamp());
INSERT INTO code VALUES ('1');
SELECT walferry.set_end_time('typed', clock_timestamp());
INSERT INTO code VALUES ('after');
DELETE FROM code;
ALTER TABLE code ALTER n TYPE int USING n::int;
SELECT walferry.capture_changes('typed');
SELECT n, phase FROM walferry.changes_typed_code, walferry.change_set_details WHERE name = 'typed';
SELECT walferry.drop_change_set('typed');

CALL walferry.run_capture('missing');
CALL walferry.run_capture('s', pause => '0');
CALL walferry.run_capture('s', pause => NULL);
CALL walferry.run_capture('s', duration => '-1 s');
BEGIN;
CALL walferry.run_capture('s');
ROLLBACK;
SELECT walferry.drop_change_set('s');
