-- listing.c has the fields in this order. It is a format for IS_IDENTITY_INDEX and HASHES_OIDS.
SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'u',
       c.relrowsecurity AND row_security_active(c.oid), c.relreplident,
       EXISTS (SELECT FROM pg_index i WHERE %s),
       c.relpages, e.oid IS NOT NULL, e.extcondition[array_position(e.extconfig, c.oid)],
       coalesce(lineage.names, json_build_array(n.nspname, c.relname)), lineage.hashed
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
LEFT JOIN pg_extension e ON e.oid = d.refobjid,
-- pg_partition_ancestors would look past the caller's snapshot.
LATERAL (WITH RECURSIVE up (oid, depth) AS (
           SELECT c.oid, 0 WHERE c.relispartition
           UNION ALL SELECT inhparent, depth + 1 FROM up, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = up.oid OFFSET 0) i)
         SELECT json_agg(word ORDER BY depth, part), max(depth) FILTER (WHERE by_oid)
         FROM up,
              LATERAL (SELECT relname, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), %s
                       FROM pg_class WHERE oid = up.oid OFFSET 0) a (relname, nspname, by_oid),
              LATERAL (VALUES (1, a.nspname), (2, a.relname)) w (part, word)) lineage (names, hashed)
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384
  AND (e.oid IS NULL OR c.oid = ANY (e.extconfig))
