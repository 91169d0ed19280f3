-- The tables that hold values of the type $1, within whatever arrays, domains, ranges and composites.
WITH RECURSIVE holder (oid) AS (
    SELECT $1::oid
  UNION
    SELECT coalesce(c.reltype, d.objid) FROM holder
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_type'::regclass, holder.oid) AND d.classid IN ('pg_type'::regclass, 'pg_class'::regclass)
    LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid))
SELECT c.oid FROM holder JOIN pg_class c ON c.reltype = holder.oid WHERE c.relkind = 'r'
