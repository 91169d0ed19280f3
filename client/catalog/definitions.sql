-- The definition of each of the tables $1; definition.h has the fields. It takes no lock. It is a
-- format for IS_IDENTITY_INDEX. A rewrite by ALTER TABLE makes another TOAST table, which TRUNCATE
-- and VACUUM FULL do not. TRUNCATE numbers the new files of a table without one and of its index in a
-- row, while a rewrite takes OIDs for its types in between.
SELECT c.oid, jsonb_strip_nulls(jsonb_build_object(
    'oid', c.oid::int8, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), 'table', c.relname,
    'identity', c.relreplident, 'key', coalesce(k.key, '{}'), 'width', c.relnatts, 'file', c.relfilenode::int8,
    'marks', hashtextextended(concat_ws(' ', c.relpersistence, c.reltoastrelid, c.relreplident, k.key, a.marks), 0),
    'hides_rewrite', c.reltoastrelid = 0 AND NOT EXISTS (SELECT FROM pg_index JOIN pg_class x ON x.oid = indexrelid
      WHERE indrelid = c.oid AND x.relfilenode::int8 = c.relfilenode::int8 + 1) OR NULL,
    'columns', coalesce(a.columns, '[]')))
FROM pg_class c
LEFT JOIN LATERAL (SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i WHERE %s LIMIT 1) k (key) ON true,
LATERAL (
  SELECT string_agg(concat_ws(' ', a.attnum, a.xmin, f.oid), ' ' ORDER BY a.attnum),
         jsonb_agg(jsonb_build_object(
           'number', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
           'type_id', jsonb_build_array(a.atttypid::int8, a.atttypmod), 'not_null', a.attnotnull OR NULL,
           'generated', a.attgenerated <> '' OR NULL, 'always', a.attidentity = 'a' OR NULL,
           'default', CASE WHEN a.attgenerated = '' THEN pg_get_expr(f.adbin, 0) END,
           'missing', CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END) ORDER BY a.attnum)
           FILTER (WHERE NOT a.attisdropped AND a.attgenerated <> 'v')
  FROM pg_attribute a LEFT JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)
  WHERE a.attrelid = c.oid AND a.attnum > 0) a (marks, columns)
WHERE c.oid = ANY ($1)
