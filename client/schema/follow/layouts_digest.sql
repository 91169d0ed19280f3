-- A text that changes with the layout of any table. With a recorder ($1), files and privileges do
-- not count: records keep the first current, and replicate the second.
WITH t AS (
  SELECT c.oid, concat_ws(' ', c.oid, nspname, relname, relpersistence,
                          CASE WHEN NOT $1 THEN concat(relfilenode, relacl) END) AS place
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid >= 16384 AND nspname !~ '^walferry_fence')
SELECT concat_ws(' ', (SELECT sum(hashtextextended(place, 0)) FROM t),
  (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attnum > 0 AND attrelid IN (SELECT oid FROM t)),
  (SELECT sum(oid::int8) FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM t)),
  (SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhrelid IN (SELECT oid FROM t)))
