-- A stand-in for oracle_fdw, made of postgres_fdw, that reaches the database of server.sql. Its table
-- is a query, whose columns map by position and come as text, each time from a new snapshot.
-- oracle_execute takes part in the local transaction.
--
-- It takes the real one's options, and those of postgres_fdw that it sets itself.

CREATE SCHEMA wrapper;
GRANT USAGE ON SCHEMA wrapper TO PUBLIC;
CREATE EXTENSION dblink SCHEMA wrapper;
CREATE FUNCTION oracle_fdw_handler() RETURNS fdw_handler LANGUAGE c AS '$libdir/postgres_fdw', 'postgres_fdw_handler';

CREATE FUNCTION oracle_fdw_validator(options text[], catalog oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    option text;
BEGIN
    FOREACH option IN ARRAY options LOOP
        IF option !~ '^(dbserver|isolation_level|nchar|nls_lang|user|password|host|port|dbname|password_required|schema_name|table_name)=|'
                     '^table=\(.*\)$|^prefetch=([1-9]\d?\d?|1000)$|^max_long=[1-9]\d{0,8}$' THEN
            RAISE fdw_invalid_option_name USING MESSAGE = format('invalid option "%s"', option);
        END IF;
    END LOOP;
END
$$;

CREATE FOREIGN DATA WRAPPER oracle_fdw HANDLER oracle_fdw_handler VALIDATOR oracle_fdw_validator;

CREATE FUNCTION wrapper.describe() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT f.ftrelid::regclass AS name, o.option_value AS query, s.srvoptions
             FROM pg_event_trigger_ddl_commands() JOIN pg_foreign_table f ON f.ftrelid = objid
             JOIN pg_foreign_server s ON s.oid = f.ftserver, pg_options_to_table(f.ftoptions) o WHERE o.option_name = 'table' LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (schema_name ''sys'', table_name %L)', c.name, (
            SELECT view FROM wrapper.dblink(
                (SELECT string_agg(o, ' ') || ' user=postgres' FROM unnest(c.srvoptions) o WHERE o ~ '^(host|port|dbname)='),
                (SELECT format('SELECT sys.describe(%L, %L, %L)', c.query, array_agg(attname ORDER BY attnum),
                               array_agg(format_type(atttypid, atttypmod) ORDER BY attnum))
                 FROM pg_attribute WHERE attrelid = c.name AND attnum > 0)) AS r (view text)));
    END LOOP;
END
$$;
CREATE EVENT TRIGGER describe ON ddl_command_end WHEN TAG IN ('CREATE FOREIGN TABLE') EXECUTE FUNCTION wrapper.describe();

CREATE FUNCTION oracle_diag(name DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT format('oracle_fdw %s, PostgreSQL %s, Oracle client %s, ORACLE_HOME=/opt', coalesce(current_setting('oracle.wrapper', true), '2.10.0'),
                  current_setting('server_version'), coalesce(current_setting('oracle.client', true), '19.21.0.0.0'))
$$;

CREATE FUNCTION oracle_execute(server name, stmt text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE pg_temp.calls (statement text) SERVER %I OPTIONS (schema_name ''sys'')', server);
    EXECUTE 'INSERT INTO pg_temp.calls VALUES ($1)' USING stmt;
    DROP FOREIGN TABLE pg_temp.calls;
END
$$;
