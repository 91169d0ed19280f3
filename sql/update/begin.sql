-- An update script is this file, the hand-written from-VERSION.sql, the extension's own script as
-- replace.awk rewrites it, and end.sql.

\echo Use "ALTER EXTENSION walferry UPDATE" to load this file. \quit

-- The update locks tables that the application's DDL writes to. It gives up before the deadlock
-- detector could choose the application's transaction as the victim.
SELECT set_config('lock_timeout', greatest(setting::integer / 4, 1)::text, true)
FROM pg_settings WHERE name = 'deadlock_timeout';

-- What end.sql needs to know of the old version. Unlogged, so that no publication sends these rows.
CREATE UNLOGGED TABLE walferry.update_functions AS
SELECT p.oid, p.ctid AS place, p.proname, p.proowner, p.proacl
FROM pg_proc p
JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'walferry';

CREATE UNLOGGED TABLE walferry.update_relations AS
SELECT relname, relowner, relacl FROM pg_class WHERE relnamespace = 'walferry'::regnamespace AND relacl IS NOT NULL;
