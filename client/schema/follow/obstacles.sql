-- The indexes and constraints that may be in the way if column $2 of table $1 gets the type $3. Each
-- has its label, its definition, the DROP, its table, and the DDL that gives it to an empty table
-- walferry_probe. That DDL is null for a foreign key, which is listed only if its other side has a
-- type of another category. A partition's own copies go with their parent's.
WITH a AS (
  SELECT attrelid, attnum, typcategory FROM pg_attribute JOIN pg_type t ON t.oid = to_regtype($3)
  WHERE attrelid = to_regclass($1) AND attname = $2 AND atttypid <> t.oid)
SELECT format('index %s', i.oid::regclass), pg_get_indexdef(i.oid), format('DROP INDEX %s', i.oid::regclass),
       a.attrelid::regclass,
       'CREATE INDEX ON pg_temp.walferry_probe' ||
         substr(pg_get_indexdef(i.oid), strpos(pg_get_indexdef(i.oid), format(' %s USING ', a.attrelid::regclass))
                                        + length(a.attrelid::regclass::text) + 1)
FROM a, pg_class i
WHERE i.relkind IN ('i', 'I') AND NOT i.relispartition AND i.oid IN (
  SELECT objid FROM pg_depend
  WHERE (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, 'pg_class'::regclass, a.attrelid, a.attnum))
UNION ALL
SELECT format('constraint %I of %s', conname, conrelid::regclass), pg_get_constraintdef(c.oid),
       format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), conrelid::regclass,
       CASE WHEN contype <> 'f' THEN 'ALTER TABLE pg_temp.walferry_probe ADD ' || pg_get_constraintdef(c.oid) END
FROM a, pg_constraint c
WHERE coninhcount = 0 AND conparentid = 0 AND (
  contype IN ('c', 'u', 'x') AND conrelid = a.attrelid AND a.attnum = ANY (conkey)
  OR contype = 'f' AND EXISTS (
    SELECT FROM pg_attribute other JOIN pg_type t ON t.oid = other.atttypid
    WHERE t.typcategory <> a.typcategory AND (
      conrelid = a.attrelid AND (other.attrelid, other.attnum) = (confrelid, confkey[array_position(conkey, a.attnum)])
      OR confrelid = a.attrelid AND (other.attrelid, other.attnum) = (conrelid, conkey[array_position(confkey, a.attnum)]))))
