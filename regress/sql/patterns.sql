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

-- Only the compact format shows the extension's own tables.
CREATE TABLE walferry.own AS SELECT 1 AS id;
DROP TABLE walferry.own;
SELECT stream();
SELECT stream('format', 'compact', 'include-tables', 'own');
