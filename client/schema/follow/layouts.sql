-- The layout of each of the tables $1; see layout.h. The recorder gives the same values, a column at
-- a time, and without "access" and "width". It takes no lock.
SELECT c.oid, jsonb_build_object(
    'place', jsonb_build_array(n.nspname, c.relname, c.relpersistence,
                               ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1)),
    'file', c.relfilenode::int8, 'toast', c.reltoastrelid::int8, 'width', c.relnatts, 'access', jsonb_strip_nulls(jsonb_build_object('acl', c.relacl::text[])),
    'columns', (
        SELECT jsonb_object_agg(a.attnum, jsonb_build_array(
            a.attname, a.atttypid::int8, a.atttypmod, a.xmin::text::int8, a.atthasmissing,
            coalesce(f.oid::int8, 0), coalesce(f.xmin::text::int8, 0), a.attgenerated))
        FROM pg_attribute a LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (c.oid, a.attnum)
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY ($1) AND c.relkind IN ('r', 'p')
