-- Pairs of units. A view's rule, a default and a domain's constraint stand for their objects.
SELECT DISTINCT coalesce(r.ev_class, a.adrelid, k.contypid,
 CASE c.relkind WHEN 'c' THEN c.reltype END, d.objid),
coalesce(o.oid, e.oid, CASE f.relkind WHEN 'c' THEN f.reltype END, d.refobjid)
FROM pg_depend d
LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid, r.ev_type) = (d.classid, d.objid, '1')
LEFT JOIN pg_attrdef a ON (a.tableoid, a.oid) = (d.classid, d.objid)
LEFT JOIN pg_constraint k ON (k.tableoid, k.oid, k.conrelid) = (d.classid, d.objid, 0)
LEFT JOIN pg_class f ON (f.tableoid, f.oid) = (d.refclassid, d.refobjid)
LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (d.refclassid, d.refobjid)
LEFT JOIN pg_type e ON e.oid = coalesce(nullif(t.typelem, 0), t.oid)
LEFT JOIN pg_class o ON o.oid = e.typrelid AND o.relkind <> 'c'
WHERE d.objid >= 16384 AND d.refobjid >= 16384
AND (d.deptype = 'n' OR d.deptype = 'a' AND (c.relkind IN ('r', 'p', 'f') OR d.classid = 'pg_opclass'::regclass))
