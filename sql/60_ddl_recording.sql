
-- Starting and stopping the recording of DDL, for a superuser to call or to grant. The recorder is no
-- part of the extension: these install it from ddl_recorder_sql(), which the build makes of recorder/.
-- They run as a replica, so that the user's event triggers do not fire for their DDL.

-- The recorder always learns how the objects are when it starts, whatever "learn" says.
CREATE FUNCTION walferry.start_ddl_recording(name text, learn boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET session_replication_role = replica
SET client_min_messages = warning AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('walferry extension', 0));
    IF to_regproc('walferry.recorder_start') IS NULL THEN
        EXECUTE walferry.ddl_recorder_sql();
    END IF;
    PERFORM walferry.recorder_start($1);
END
$$;

CREATE FUNCTION walferry.learn_objects() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regproc('walferry.recorder_learn') IS NOT NULL THEN
        PERFORM walferry.recorder_learn();
    END IF;
END
$$;

-- True if that was the last name, and the client had created the extension.
CREATE FUNCTION walferry.stop_ddl_recording(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET session_replication_role = replica
SET client_min_messages = warning AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('walferry extension', 0));
    IF $1 IS NULL OR to_regproc('walferry.recorder_stop') IS NULL THEN
        RETURN false;
    END IF;
    RETURN walferry.recorder_stop($1);
END
$$;
