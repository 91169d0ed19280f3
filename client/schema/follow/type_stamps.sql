-- Each enum, composite type and domain of the user's, with a text that changes with its name and members.
SELECT t.oid, hashtextextended(concat_ws(' ', t.xmin, t.typnamespace::regnamespace,
    (SELECT string_agg(concat(oid, enumlabel), ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = t.oid),
    (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = t.typrelid),
    (SELECT sum(xmin::text::int8) FROM pg_constraint WHERE contypid = t.oid)), 0)
FROM pg_type t
WHERE t.oid >= 16384 AND (t.typtype IN ('e', 'd') OR t.typtype = 'c' AND (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (t.tableoid, t.oid, 'e'))
  AND t.typnamespace::regnamespace::text !~ '^(pg_|walferry$)'
ORDER BY 1
