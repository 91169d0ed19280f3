\i regress/setup.psql
CREATE SCHEMA before;
CREATE TYPE colour AS ENUM ('red');
CREATE TABLE before.item (id int, gone int, c colour);
ALTER TABLE before.item REPLICA IDENTITY FULL;
BEGIN;
INSERT INTO before.item VALUES (1, 1, 'red');
ALTER TABLE before.item DROP gone, ADD unit text DEFAULT 'kg';
UPDATE before.item SET id = 2;
ALTER SCHEMA before RENAME TO after;
INSERT INTO after.item VALUES (3);
ALTER TYPE colour RENAME TO color;
INSERT INTO after.item VALUES (4);
ALTER TABLE after.item ADD PRIMARY KEY (id), ADD twice int GENERATED ALWAYS AS (id * 2) STORED;
INSERT INTO after.item VALUES (5);

-- This leaves the description as it was, so it is not sent again.
CREATE INDEX ON after.item (unit);
INSERT INTO after.item VALUES (6);
COMMIT;
DROP SCHEMA after CASCADE;
SELECT stream();
CALL consume();

-- Enough short-lived tables for the cache to be trimmed, round a partition that outlives them.
CREATE TABLE root (id int) PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF root DEFAULT;
INSERT INTO root VALUES (1);
DO $$
BEGIN
    FOR i IN 1 .. 520 LOOP
        CREATE TABLE brief AS SELECT 1;
        DROP TABLE brief;
        COMMIT;
    END LOOP;
END
$$;
INSERT INTO root VALUES (2);
ALTER TABLE root RENAME TO renamed;
INSERT INTO leaf VALUES (3);
SELECT m::json ->> 'table', count(*) FROM changes('partition-root', 'on') m GROUP BY 1 ORDER BY 1;
