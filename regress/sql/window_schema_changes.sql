\i regress/setup.psql
CREATE TYPE mood AS ENUM ('sad');
CREATE TABLE item (id int PRIMARY KEY, gone int, code varchar(3), m mood);
ALTER TABLE item REPLICA IDENTITY FULL;
SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'item');
SELECT walferry.create_subscription('sub', 's'), walferry.subscribe('sub', 'item', 'v'), walferry.activate_subscription('sub');
GRANT SELECT ON v TO pg_monitor;
\pset null -

INSERT INTO item VALUES (1, 1, 'a');
ALTER TABLE item ADD added int DEFAULT 5, DROP gone;
ALTER TABLE item RENAME code TO sku;
ALTER TABLE item RENAME TO renamed;
ALTER TABLE renamed ADD gone text DEFAULT 'another column';
INSERT INTO renamed VALUES (2, 'b');
SELECT walferry.extend_window('sub');
SELECT column_name, source_column FROM walferry.published_columns;

-- A new type is followed by stored rows, by logged ones and by the view.
INSERT INTO renamed VALUES (3, 'c');
ALTER TABLE renamed ALTER id TYPE bigint, ALTER sku TYPE varchar(9);
INSERT INTO renamed VALUES (5000000000, 'ninechars');
SELECT walferry.extend_window('sub');
SELECT id, pg_typeof(id), gone, code, missing_columns$ FROM v ORDER BY cscn$;
SELECT has_table_privilege('pg_monitor', 'v', 'SELECT'), views FROM walferry.subscriptions;
SELECT walferry.purge_window('sub');

-- An identity that is lowered later shows as missing values.
ALTER TABLE renamed REPLICA IDENTITY DEFAULT;
UPDATE renamed SET sku = 'z' WHERE id = 1;
SELECT walferry.extend_window('sub');
SELECT operation$, id, code, missing_columns$ FROM v ORDER BY rsid$;

ALTER TABLE renamed SET UNLOGGED;
SELECT walferry.capture_changes('s');
ALTER TABLE renamed SET LOGGED;

ALTER TABLE renamed ALTER m TYPE text;
SELECT walferry.extend_window('sub');

-- Changes outlive their table, and a column's type.
INSERT INTO renamed VALUES (6, 'last', 'x');
SET client_min_messages = warning;
DROP TABLE renamed;
DROP TYPE mood CASCADE;
SELECT walferry.capture_changes('s');
SELECT code FROM walferry.changes_s_item WHERE id = 6;
SELECT walferry.drop_subscription('sub'), walferry.drop_change_table('s', 'walferry.changes_s_item');
SELECT walferry.drop_change_set('s');
