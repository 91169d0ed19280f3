\i regress/setup.psql
CREATE TABLE item (id int PRIMARY KEY);
CREATE VIEW set_slots AS SELECT count(*) FROM walferry.slots WHERE slot_name ~ '^walferry_set_';
BEGIN;
INSERT INTO item VALUES (0);
SELECT walferry.create_change_set('s');
ROLLBACK;

-- A rollback leaves the slot. Dropping the set removes it, and creating the set takes it over.
BEGIN;
SELECT walferry.create_change_set('s');
ROLLBACK;
TABLE set_slots;
SELECT walferry.drop_change_set('s');
TABLE set_slots;
BEGIN;
SELECT walferry.create_change_set('s');
ROLLBACK;
INSERT INTO item VALUES (1);
SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'item');
TABLE set_slots;

-- A drop that is rolled back keeps the slot and its changes.
INSERT INTO item VALUES (2);
BEGIN;
SELECT walferry.drop_change_set('s');
ROLLBACK;
SELECT walferry.capture_changes('s');
SELECT id FROM walferry.changes_s_item;

-- A publication of all tables does not stand in the way of a purge.
CREATE PUBLICATION everything FOR ALL TABLES;
SELECT walferry.purge('s');
DROP PUBLICATION everything;

-- A gap is an error.
\set VERBOSITY terse
INSERT INTO item VALUES (3);
SELECT count(*) FROM walferry.change_sets, walferry.get_changes(slot_name);
SELECT walferry.capture_changes('s');
SELECT walferry.drop_slot(slot_name) FROM walferry.change_sets;
SELECT walferry.capture_changes('s');
SELECT wal_at_risk FROM walferry.change_sets;
SELECT walferry.drop_change_set('s');
