
-- Starting and stopping the recording.

-- Brings recorder_objects up to date, and records nothing. It locks nothing of the user's.
CREATE OR REPLACE FUNCTION walferry.recorder_learn() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this oid;
    chunk oid[];
BEGIN
    FOR this IN SELECT DISTINCT catalog FROM walferry.recorder_objects LOOP
        EXECUTE format('DELETE FROM walferry.recorder_objects WHERE ctid = ANY (ARRAY(
                            SELECT ctid FROM walferry.recorder_objects WHERE catalog = $1 AND (SELECT true FROM %s WHERE %s LIMIT 1) IS NULL
                            FOR UPDATE SKIP LOCKED))', this::regclass,
                       CASE this WHEN 'pg_attribute'::regclass THEN '(attrelid, attnum) = (object, number) AND NOT attisdropped' ELSE 'oid = object' END)
        USING this;
    END LOOP;

    FOR this IN SELECT oid FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r'
                  AND (relname = 'pg_class' OR walferry.recorder_describer(oid) IS NOT NULL) LOOP
        FOR chunk IN EXECUTE format(
            'SELECT array_agg(oid) FROM (SELECT oid, row_number() OVER () FROM %s WHERE %s) o GROUP BY row_number / 500', this::regclass,
            CASE this WHEN 'pg_class'::regclass THEN 'relkind = ''S''' WHEN 'pg_namespace'::regclass THEN 'true'
                      WHEN 'pg_type'::regclass THEN 'oid >= 16384 AND typtype <> ''b''' ELSE 'oid >= 16384' END)
        LOOP
            PERFORM walferry.recorder_examine(walferry.recorder_find_objects(this, chunk), false);
        END LOOP;
    END LOOP;

    FOR chunk IN
        SELECT array_agg(oid) FROM (
            SELECT c.oid, row_number() OVER () FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT walferry.recorder_is_reserved(n.nspname)
              AND (SELECT true FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e') LIMIT 1) IS NULL) r
        GROUP BY row_number / 100
    LOOP
        PERFORM walferry.recorder_examine(walferry.recorder_find_parts(chunk, '{}', chunk), false);
    END LOOP;
END
$$;

-- A record becomes DDL on the target, so only the owner may write one, whatever is granted. Row
-- security would do the same, but would fail a pg_dump by any other role.
CREATE OR REPLACE FUNCTION walferry.recorder_guard() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = 'only walferry''s recorder of DDL may write to this table';
END
$$;

-- Takes the place of the recorder that the extension of release 0.1.0 had. The triggers are exchanged
-- in one transaction, so each command is recorded by the one or the other.
CREATE OR REPLACE FUNCTION walferry.recorder_take_over() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    trigger name;
BEGIN
    LOCK TABLE walferry.ddl_records;
    INSERT INTO walferry.recorder_names SELECT name, 'walferry.recorder_names'::regclass, owns_extension FROM walferry.recording_names
    ON CONFLICT DO NOTHING;
    DELETE FROM walferry.recording_names;
    FOR trigger IN SELECT evtname FROM pg_event_trigger WHERE evtfoid = to_regproc('walferry.ddl_on_event') LOOP
        EXECUTE format('ALTER EXTENSION walferry DROP EVENT TRIGGER %I', trigger);
        EXECUTE format('DROP EVENT TRIGGER %I', trigger);
    END LOOP;
    ALTER TABLE walferry.ddl_records DISABLE ROW LEVEL SECURITY;
    ALTER EXTENSION walferry DROP TABLE walferry.ddl_records;
    IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, 'walferry.ddl_records_id_seq'::regclass, 'e')) THEN
        ALTER EXTENSION walferry DROP SEQUENCE walferry.ddl_records_id_seq;
    END IF;
END
$$;

-- Starts to record for a replication of this name, or with '' for whichever the administrator means.
-- DDL that is open meanwhile is not recorded, so recorder_learn is to be called once that has ended.
-- It does not wait long for such DDL, since later commands would wait behind it.
CREATE OR REPLACE FUNCTION walferry.recorder_start(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '250ms' AS $$
DECLARE
    event text;
    relation regclass;
BEGIN
    IF (SELECT count(*) < 4 FROM pg_event_trigger WHERE evtfoid = 'walferry.recorder_on_event'::regproc AND evtenabled = 'A') THEN
        PERFORM walferry.recorder_learn();
    END IF;
    DELETE FROM walferry.recorder_names WHERE home <> 'walferry.recorder_names'::regclass;
    IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, 'walferry.ddl_records'::regclass, 'e')) THEN
        PERFORM walferry.recorder_take_over();
    END IF;
    INSERT INTO walferry.recorder_names SELECT $1, 'walferry.recorder_names'::regclass, coalesce(bool_or(owns_extension), false)
    FROM walferry.recorder_names ON CONFLICT DO NOTHING;

    FOREACH relation IN ARRAY '{walferry.ddl_records,walferry.recorder_names,walferry.recorder_objects}'::regclass[] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'recorder_guard');
        EXECUTE format('CREATE TRIGGER recorder_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s
                            WHEN (NOT has_table_privilege(%1$L::regclass, ''TRIGGER WITH GRANT OPTION'')) EXECUTE FUNCTION walferry.recorder_guard();
                        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER recorder_guard; GRANT SELECT ON %1$s TO PUBLIC', relation);
        ALTER TABLE walferry.ddl_records ALTER body SET STORAGE EXTERNAL; -- compressing it would take longer than the command
    END LOOP;

    FOREACH event IN ARRAY '{ddl_command_start,table_rewrite,sql_drop,ddl_command_end}'::text[] LOOP
        IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'walferry_' || event) THEN
            EXECUTE format('CREATE EVENT TRIGGER %I ON %I %s EXECUTE FUNCTION walferry.recorder_on_event()', 'walferry_' || event, event,
                           CASE event WHEN 'ddl_command_start' THEN 'WHEN TAG IN (''GRANT'', ''REVOKE'')' END);
        END IF;
        IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'walferry_' || event AND evtenabled = 'A') THEN
            EXECUTE format('ALTER EVENT TRIGGER %I ENABLE ALWAYS', 'walferry_' || event);
        END IF;
    END LOOP;
END
$$;

-- Only a table's owner may publish it. This lets the client's role add the records to a publication of its own.
CREATE OR REPLACE FUNCTION walferry.recorder_publish(publication name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = publication AND starts_with(pubname, 'walferry_inserts_')
                   AND pg_has_role(session_user, pubowner, 'MEMBER')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('publication %I is not one of walferry''s and of this role', publication);
    END IF;
    EXECUTE format('ALTER PUBLICATION %I ADD TABLE walferry.ddl_records', publication);
END
$$;

-- Removes the recorder with the last name, or with NULL at once. The administrator's name goes with the
-- last replication that shows on this server. True if release 0.1.0 had created the extension for it.
CREATE OR REPLACE FUNCTION walferry.recorder_stop(name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '250ms' AS $$
DECLARE
    owned boolean := (SELECT bool_or(owns_extension) FROM walferry.recorder_names);
    opened boolean := obj_description('walferry.recorder_names'::regclass, 'pg_class') IS NOT NULL;
    trigger name;
BEGIN
    DELETE FROM walferry.recorder_names r WHERE $1 IS NULL OR r.name = $1 OR r.home <> 'walferry.recorder_names'::regclass OR r.name = ''
        AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE plugin = 'walferry' AND database = current_database() AND NOT temporary AND slot_name <> $1)
        AND NOT EXISTS (SELECT FROM pg_publication WHERE pubname ~ '^walferry_changes_' AND pubname <> 'walferry_changes_' || $1);
    IF EXISTS (SELECT FROM walferry.recorder_names) THEN
        RETURN false;
    END IF;
    FOR trigger IN SELECT evtname FROM pg_event_trigger WHERE evtfoid = 'walferry.recorder_on_event'::regproc LOOP
        EXECUTE format('DROP EVENT TRIGGER %I', trigger);
    END LOOP;

    BEGIN
        LOCK TABLE walferry.ddl_records, walferry.recorder_names, walferry.recorder_objects;
    EXCEPTION WHEN lock_not_available THEN
        RAISE WARNING 'the recording has stopped, but an open transaction has used its tables'
            USING HINT = 'Stop it again once that has ended, to remove them.';
        RETURN coalesce(owned, false);
    END;
    DROP TABLE walferry.recorder_names;
    DROP TRIGGER IF EXISTS recorder_guard ON walferry.recorder_objects;
    -- The functions of the extension of release 0.1.0 need this table.
    IF to_regclass('walferry.recording_names') IS NULL THEN
        DROP TABLE walferry.ddl_records;
    ELSIF NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, 'walferry.ddl_records'::regclass, 'e')) THEN
        DROP TRIGGER IF EXISTS recorder_guard ON walferry.ddl_records;
        REVOKE SELECT ON walferry.ddl_records FROM PUBLIC;
        ALTER TABLE walferry.ddl_records ENABLE ROW LEVEL SECURITY;
        ALTER EXTENSION walferry ADD TABLE walferry.ddl_records;
    END IF;
    EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
             WHERE pronamespace = 'walferry'::regnamespace AND starts_with(proname, 'recorder_'));
    DROP TABLE walferry.recorder_objects;
    IF opened THEN
        REVOKE USAGE ON SCHEMA walferry FROM PUBLIC;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid, deptype) = ('pg_namespace'::regclass, 'walferry'::regnamespace, 'n')) THEN
        DROP SCHEMA walferry;
    END IF;
    RETURN coalesce(owned, false);
END
$$;

DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        -- Descriptions must not depend on the session, and reading them must stay a matter of index
        -- lookups with plans that are made once. A short lock_timeout of the user's must lose no record.
        SELECT format('ALTER FUNCTION walferry.%I() SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
            SET IntervalStyle = postgres SET TimeZone = ''UTC'' SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = ''C''
            SET standard_conforming_strings = on SET quote_all_identifiers = off SET array_nulls = on SET lock_timeout = 0
            SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_indexscan = on
            SET enable_nestloop = on SET enable_tidscan = on SET enable_bitmapscan = off SET max_parallel_workers_per_gather = 0', routine)
        FROM unnest('{recorder_on_event,recorder_learn}'::text[]) routine
      UNION ALL
        -- Default privileges are undone.
        SELECT DISTINCT format('REVOKE %s FROM %s CASCADE', what, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT 'CREATE ON SCHEMA walferry', nspacl, nspowner FROM pg_namespace WHERE nspname = 'walferry'
              UNION ALL
              SELECT 'ALL ON walferry.' || relname, relacl, relowner FROM pg_class c
              WHERE relnamespace = 'walferry'::regnamespace AND relname IN ('ddl_records', 'recorder_names', 'recorder_objects')
                AND NOT relhastriggers AND NOT relrowsecurity
              UNION ALL
              SELECT 'ALL ON FUNCTION ' || oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner
              FROM pg_proc WHERE pronamespace = 'walferry'::regnamespace AND starts_with(proname, 'recorder_')
             ) o (what, acl, owner), aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE statement;
    END LOOP;

    GRANT EXECUTE ON FUNCTION walferry.recorder_publish TO PUBLIC;

-- Whoever dumps the database must be able to read the tables. They hold nothing that the catalogs hide.
    IF NOT has_schema_privilege('public', 'walferry', 'USAGE') THEN
        GRANT USAGE ON SCHEMA walferry TO PUBLIC;
        COMMENT ON TABLE walferry.recorder_names IS 'The recorder has opened this schema to PUBLIC, and closes it when it goes.';
    END IF;
END
$$;

-- The client reads this, and runs this script again over a lower version.
COMMENT ON FUNCTION walferry.recorder_on_event() IS 'version 1';
