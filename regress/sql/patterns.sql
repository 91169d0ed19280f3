\i regress/setup.psql
CREATE SCHEMA "o.ther";
CREATE TABLE "o.ther".item AS SELECT 1;
CREATE TABLE item AS SELECT 1;
CREATE TABLE items AS SELECT 1;
CREATE TABLE "Item" AS SELECT 1;
CREATE TABLE "ítem" AS SELECT 1;
CREATE TABLE "it*" AS SELECT 1;
CREATE TABLE "a, ""b"" " AS SELECT 1;
CREATE TABLE "two words" AS SELECT 1;

CREATE FUNCTION tables(VARIADIC options text[]) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('<%s.%s>', m::json ->> 'schema', m::json ->> 'table'), ' ')
    FROM changes(VARIADIC options) m
$$;
SELECT p, tables('include-tables', p)
FROM unnest(ARRAY['*', 'item', 't.item', 'Item', 'ITEM', 't.it*', 't."it*"', 't.?tem', 't.??tem', 't.*t*m*s',
                  '"o.ther".*', 'o?ther.i"te"m', '  t.items , two words ', '"a, ""b"" "', '*.*m']) p;
SELECT tables('exclude-tables', 't.*tem*, *o*.*');
SELECT tables('include-tables', 't.item*', 'exclude-tables', 'items');
DROP SCHEMA "o.ther" CASCADE;
CALL consume();

-- Of walferry's own tables the compact format shows the client's signals, whatever the patterns say.
BEGIN;
CREATE SCHEMA walferry_state;
CREATE TABLE walferry.own AS SELECT 1 AS id;
CREATE TABLE walferry.ddl_example AS SELECT 2 AS id;
CREATE TABLE walferry_state.markers AS SELECT 3 AS id;
CREATE TABLE walferry_state.conflicts AS SELECT 4 AS id;
DROP TABLE walferry.own, walferry.ddl_example, walferry_state.markers, walferry_state.conflicts;
DROP SCHEMA walferry_state;
COMMIT;
SELECT changes();
SELECT stream('format', 'compact', 'include-tables', 'own, conflicts', 'exclude-columns', '*.*');
