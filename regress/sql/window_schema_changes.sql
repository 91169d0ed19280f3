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

-- A job that captures twice in one transaction gets past the rewrite of a change table.
ALTER TABLE renamed ALTER id TYPE numeric;
INSERT INTO renamed VALUES (4.5);
BEGIN;
SELECT walferry.extend_window('sub');
SELECT walferry.extend_bounded_window('sub', 10);
SELECT id FROM v;
SELECT walferry.purge_window('sub');
COMMIT;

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

-- A value gets the cast that the source's row got, whether it was stored or only logged by then.
CREATE TABLE typed (id int, padded char(5), flag boolean, bits bit(3), small real, inexact float8, price numeric,
                    prices numeric[], address inet, code text);
ALTER TABLE typed REPLICA IDENTITY FULL;
SELECT walferry.create_change_set('s'), walferry.create_change_table('s', 'typed');
INSERT INTO typed VALUES (1, 'ab', true, '101', 0.1, 0.1::float8 + 0.2::float8, 1.5, '{1.5,NULL}', '10.0.0.1', 'abc');
SELECT walferry.capture_changes('s');
INSERT INTO typed SELECT g, padded, flag, bits, small, inexact, price, prices, address, code
FROM typed, generate_series(2, 3000) g;
INSERT INTO typed VALUES (0);
ALTER TABLE typed ALTER padded TYPE text, ALTER flag TYPE text, ALTER bits TYPE int USING bits::int, ALTER small TYPE float8,
    ALTER inexact TYPE numeric, ALTER price TYPE int, ALTER prices TYPE int[], ALTER address TYPE text,
    ALTER code TYPE varchar(3);
SELECT walferry.capture_changes('s');
CREATE VIEW captured AS
SELECT id, padded, flag, bits, small, inexact, price, prices, address, code FROM walferry.changes_s_typed;
(TABLE typed EXCEPT ALL TABLE captured) UNION ALL (TABLE captured EXCEPT ALL TABLE typed) LIMIT 4;
DROP VIEW captured;

-- A logged value is not cut to fit.
ALTER TABLE typed ALTER code TYPE text;
INSERT INTO typed (code) VALUES ('too long');
ALTER TABLE typed ALTER code TYPE varchar(3) USING left(code, 3);
SELECT walferry.capture_changes('s');

-- A new change table is the way out, although the slot still has rows of the old type.
CREATE TYPE grade AS ENUM ('abc', 'too');
ALTER TABLE typed ALTER code TYPE grade USING code::grade;
SELECT walferry.capture_changes('s');
SELECT walferry.drop_change_table('s', 'typed'), walferry.create_change_table('s', 'typed');
INSERT INTO typed (code) VALUES ('abc');
SELECT walferry.capture_changes('s');
SELECT code FROM walferry.changes_s_typed;

-- The type in between has no cast to the last one.
ALTER TABLE typed ALTER bits TYPE jsonb USING to_jsonb(bits);
ALTER TABLE typed ALTER bits TYPE json;
INSERT INTO typed (bits) VALUES ('7');
ALTER TABLE typed ALTER bits TYPE int USING bits::text::int;
SELECT walferry.capture_changes('s');
SELECT bits FROM walferry.changes_s_typed WHERE bits IS NOT NULL;

-- The column is gone before its change table could follow, so a cast would round what the source kept whole.
ALTER TABLE typed ALTER price TYPE numeric;
INSERT INTO typed (price) VALUES (1.5);
ALTER TABLE typed DROP price;
SELECT walferry.capture_changes('s');
SELECT walferry.drop_change_set('s');
