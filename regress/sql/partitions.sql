\i regress/setup.psql
CREATE TABLE event (id int, zone int, note text, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
CREATE TABLE shuffled (note text, gone int, zone int NOT NULL, id int NOT NULL);
ALTER TABLE shuffled DROP gone;
ALTER TABLE event ATTACH PARTITION shuffled FOR VALUES IN (1);
CREATE TABLE middle PARTITION OF event FOR VALUES IN (2) PARTITION BY RANGE (id);
CREATE TABLE deep PARTITION OF middle DEFAULT;
BEGIN;
INSERT INTO event VALUES (1, 1, 'a'), (2, 2, 'b');
UPDATE event SET zone = 2 WHERE id = 1;
COMMIT;
SELECT changes();
SELECT stream('partition-root', 'on');
SELECT changes('include-tables', 'middle');
SELECT changes('include-tables', 'deep, shuffled', 'exclude-tables', 'middle');
CALL consume();

-- The root is named only when all of it is truncated.
TRUNCATE middle;
TRUNCATE event;
SELECT changes();
SELECT changes('partition-root', 'on');
SELECT changes('partition-root', 'on', 'include-tables', 'deep');
CALL consume();

-- A relation message always tells the identity of the changes that follow it.
ALTER TABLE deep REPLICA IDENTITY FULL;
BEGIN;
INSERT INTO event VALUES (1, 1, 'a'), (2, 2, 'b');
DELETE FROM event;
COMMIT;
SELECT stream('partition-root', 'on');
CALL consume();

-- Ancestors are followed through renames, detaching and attaching.
INSERT INTO deep VALUES (1, 2, 'in event');
ALTER TABLE event RENAME TO renamed;
INSERT INTO deep VALUES (2, 2, 'in renamed');
ALTER TABLE renamed DETACH PARTITION middle;
INSERT INTO deep VALUES (3, 2, 'in middle');
ALTER TABLE renamed ATTACH PARTITION middle FOR VALUES IN (2);
INSERT INTO deep VALUES (4, 2, 'in renamed');
SELECT changes('partition-root', 'on');
SELECT changes('include-tables', 'renamed');
