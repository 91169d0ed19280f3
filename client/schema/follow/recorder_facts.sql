-- What decides whether DDL can be recorded on the source; the columns are those of Standing in recorder.c.
WITH routine AS (
  SELECT p.oid, proname, has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE') AS callable,
         pg_has_role(proowner, 'USAGE') AS owned
  FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname = 'walferry')
SELECT coalesce((SELECT coalesce(substring(obj_description(oid, 'pg_proc') FROM '^version ([0-9]{1,6})$')::integer, 1)
                 FROM routine WHERE proname = 'recorder_on_event'), 0),
       current_setting('is_superuser')::boolean,
       EXISTS (SELECT FROM routine WHERE proname = 'recorder_on_event' AND owned),
       EXISTS (SELECT FROM routine WHERE proname = $1 AND callable AND EXISTS (
         SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, routine.oid, 'e'))),
       (SELECT count(*) = 3 FROM pg_event_trigger JOIN routine r ON r.oid = evtfoid
        WHERE proname IN ('recorder_on_event', 'ddl_on_event') AND evtenabled = 'A' AND evtevent <> 'ddl_command_start'),
       EXISTS (SELECT FROM pg_event_trigger JOIN routine r ON r.oid = evtfoid WHERE proname = 'ddl_on_event'),
       EXISTS (SELECT FROM pg_settings WHERE name = 'event_triggers' AND reset_val = 'off'
               AND source NOT IN ('user', 'database user', 'client')),
       (SELECT min(pubname) FROM pg_publication WHERE puballtables)
