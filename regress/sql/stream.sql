\i regress/setup.psql
CREATE TABLE item (id int PRIMARY KEY, n numeric(6,2), body text);
BEGIN;
INSERT INTO item VALUES (1, 1.5, 'one'), (2, NULL, NULL);
UPDATE item SET n = 'NaN' WHERE id = 1;
UPDATE item SET id = 3 WHERE id = 2;
SAVEPOINT undone;
INSERT INTO item VALUES (4);
ROLLBACK TO undone;
DELETE FROM item WHERE id = 1;
COMMIT;
BEGIN;
INSERT INTO item VALUES (5);
ROLLBACK;
TRUNCATE item;
SELECT stream();

-- Begin and commit both give the end of the commit record, and begin its time.
SELECT m ->> 'op', (m ->> 'lsn')::pg_lsn = max(lsn) OVER (PARTITION BY xid::text), m ->> 'xid' = xid::text,
       (m ->> 'time')::timestamptz BETWEEN now() - interval '1 hour' AND now()
FROM pg_logical_slot_peek_changes('regress', NULL, NULL), CAST(data AS jsonb) m
WHERE m ? 'lsn' ORDER BY 1;
CALL consume();

-- Nothing here is a change to a table.
CREATE TABLE empty (id int);
CREATE TEMP TABLE scratch AS SELECT 1;
CREATE UNLOGGED TABLE unlogged AS SELECT 1;
CREATE MATERIALIZED VIEW summary AS SELECT random() AS r;
CREATE UNIQUE INDEX ON summary (r);
REFRESH MATERIALIZED VIEW summary;
REFRESH MATERIALIZED VIEW CONCURRENTLY summary;
SELECT count(*) FROM stream();

-- Nor is a rewrite.
INSERT INTO item VALUES (1, 1, toasted());
CALL consume();
ALTER TABLE item ALTER id TYPE bigint;
VACUUM FULL item;
SELECT count(*) FROM stream();

CREATE TABLE no_columns ();
INSERT INTO no_columns DEFAULT VALUES;
SELECT stream();
