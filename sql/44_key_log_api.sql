
-- Key-log refresh: the functions and the view that users see.

CREATE FUNCTION walferry.key_log_check_server(server text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wrapper record;
BEGIN
    SELECT * INTO wrapper FROM walferry.key_log_dialects() d WHERE d.server = $1;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('server "%s" does not exist', server),
            HINT = 'Create it with CREATE SERVER ... FOREIGN DATA WRAPPER postgres_fdw, and a user mapping.';
    ELSIF wrapper.dialect IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('foreign-data wrapper "%s" of server "%s" is not supported', wrapper.wrapper, server),
            DETAIL = 'Key-log refresh works only through postgres_fdw, mysql_fdw and oracle_fdw.';
    END IF;
    EXECUTE format('SELECT %s($1)', walferry.key_log_routine(server, 'check_server')) USING server;
END
$$;

-- For the calls that name no server: the table's, or else the only one.
CREATE FUNCTION walferry.key_log_server_of(schema text, "table" text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    servers text[] := coalesce((SELECT array_agg(server) FROM walferry.key_log_table
                                WHERE schema_name = walferry.key_log_fold(server, schema) AND table_name = walferry.key_log_fold(server, "table")),
                               ARRAY(SELECT server FROM walferry.key_log_dialects() WHERE dialect IS NOT NULL ORDER BY 1));
BEGIN
    IF cardinality(servers) = 0 THEN
        RAISE undefined_object USING MESSAGE = 'there is no server of postgres_fdw, mysql_fdw or oracle_fdw',
            HINT = 'Create one with CREATE SERVER, and a user mapping.';
    ELSIF cardinality(servers) > 1 THEN
        RAISE ambiguous_parameter USING MESSAGE = format('there are several servers: %s', array_to_string(servers, ', ')),
            HINT = 'Name the server before the schema.';
    END IF;
    RETURN servers[1];
END
$$;

CREATE FUNCTION walferry.key_log_drop_log(t walferry.key_log_table) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s($1)', walferry.key_log_routine(t.server, 'drop_log')) USING t;
END
$$;

CREATE FUNCTION walferry.key_log_has_log(t walferry.key_log_table, OUT has_log boolean)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2)', walferry.key_log_routine(t.server, 'has_log')) INTO has_log USING t.server::text, t;
END
$$;

-- After a failure, which is the error that counts.
CREATE FUNCTION walferry.key_log_abandon_log(t walferry.key_log_table) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.key_log_drop_log(t) WHERE walferry.key_log_has_log(t);
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'could not remove log "%" from server "%": %', t.log_name, t.server, SQLERRM
        USING HINT = format('Call walferry.remove_table_from_replica(%L, %L, %L), or it will keep growing.',
                            t.server, t.schema_name, t.table_name);
END
$$;

-- Each replica has a log of its own. The name can be worked out again, so that a log which a
-- rollback left on the source is found.
CREATE FUNCTION walferry.key_log_new_table(server text, schema text, "table" text) RETURNS walferry.key_log_table
LANGUAGE plpgsql AS $$
DECLARE
    t walferry.key_log_table;
BEGIN
    IF schema IS NULL OR "table" IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the schema and the table must not be null';
    END IF;
    IF octet_length(schema) > 63 OR octet_length("table") > 63 THEN
        RAISE name_too_long USING MESSAGE = format('the name of "%s.%s" has more than 63 bytes', schema, "table");
    END IF;
    t.server := server;
    t.schema_name := walferry.key_log_fold(server, schema);
    t.table_name := walferry.key_log_fold(server, "table");
    SELECT 'walferry_log_' || left(encode(sha256(convert_to(
               ROW(c.system_identifier, d.oid, t.server, t.schema_name, t.table_name)::text, getdatabaseencoding())), 'hex'), 16)
    INTO t.log_name FROM pg_control_system() c, pg_database d WHERE d.datname = current_database();
    RETURN t;
END
$$;

CREATE FUNCTION walferry.key_log_refuse_unknown(server text, schema text, "table" text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('table "%s.%s" is not replicated from server "%s"', schema, "table", server),
        HINT = 'The view walferry.replicated_tables lists those that are.';
END
$$;

CREATE FUNCTION walferry.key_log_lock_server(server_name text) RETURNS walferry.key_log_table[]
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.key_log_check_server(server_name);
    RETURN ARRAY(SELECT t FROM walferry.key_log_table t WHERE t.server = server_name
                 ORDER BY t.schema_name, t.table_name FOR NO KEY UPDATE);
END
$$;

CREATE FUNCTION walferry.key_log_lock_table(server_name text, schema text, "table" text) RETURNS walferry.key_log_table
LANGUAGE plpgsql AS $$
DECLARE
    locked walferry.key_log_table;
BEGIN
    PERFORM walferry.key_log_check_server(server_name);
    SELECT * INTO locked FROM walferry.key_log_table t
    WHERE t.server = server_name AND t.schema_name = walferry.key_log_fold(server_name, schema)
      AND t.table_name = walferry.key_log_fold(server_name, "table") FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM walferry.key_log_refuse_unknown(server_name, schema, "table");
    END IF;
    RETURN locked;
END
$$;

CREATE FUNCTION walferry.key_log_create_target(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c record;
    definitions text[];
BEGIN
    FOR c IN SELECT * FROM unnest(source.columns, source.types, source.collations, source.not_null)
                           AS c (name, type, collation_name, not_null) LOOP
        -- This also proves that the source's text is no more than a type's name.
        IF to_regtype(c.type) IS NULL THEN
            RAISE undefined_object USING MESSAGE = format('type %s of column "%s" does not exist on the target', c.type, c.name),
                HINT = 'Create the type, or its extension, first.';
        END IF;
        definitions := definitions || format('%I %s%s%s', c.name, c.type,
            walferry.collate_clause(c.collation_name::regcollation), CASE WHEN c.not_null THEN ' NOT NULL' END);
    END LOOP;

    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = t.schema_name) THEN
        PERFORM walferry.key_log_execute(format('CREATE SCHEMA %I', t.schema_name));
    END IF;
    PERFORM walferry.key_log_execute(format('CREATE TABLE %I.%I (%s, PRIMARY KEY (%s))', t.schema_name, t.table_name,
        array_to_string(definitions, ', '), walferry.key_log_list('%1$I', t.key_columns)));
END
$$;

CREATE FUNCTION walferry.key_log_prepare_target(t walferry.key_log_table, source walferry.key_log_shape, replace boolean)
RETURNS void LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
    target walferry.key_log_shape := walferry.key_log_describe_target(t);
    has_rows boolean;
BEGIN
    IF target.reference IS NULL THEN
        PERFORM walferry.key_log_create_target(t, source);
        RETURN;
    END IF;
    IF target.database = source.database THEN
        RAISE invalid_parameter_value USING MESSAGE = format('server "%s" is this very database', t.server);
    END IF;
    PERFORM walferry.key_log_check_target(t, source, target);
    EXECUTE format('SELECT EXISTS (SELECT FROM %s)', target.reference) INTO has_rows;
    IF has_rows AND replace IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('target table %I.%I already holds rows', t.schema_name, t.table_name),
            HINT = 'Pass replace => true to replace them with the source''s.';
    END IF;
END
$$;

-- Returns the number of rows loaded. All that can be checked is, before the source is touched.
CREATE FUNCTION walferry.add_table_to_replica(server text, schema text, "table" text, replace boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t walferry.key_log_table := walferry.key_log_new_table(server, schema, "table");
    source walferry.key_log_shape;
BEGIN
    PERFORM walferry.key_log_check_server(server);
    source := walferry.key_log_describe_source(server, t);
    PERFORM walferry.key_log_check_source(t, source);
    PERFORM walferry.check_own_publications();
    IF (SELECT d.dialect = 'postgres' FROM walferry.key_log_dialects() d WHERE d.server = t.server) THEN
        PERFORM walferry.check_publications(
            'SELECT * FROM ' || walferry.postgres_rows(server, walferry.publications_query(schema), 'names text, is_read boolean'),
            format('the log %I.%I on server "%s"', schema, t.log_name, server));
    END IF;
    t.key_columns := source.key_columns;
    INSERT INTO walferry.key_log_table SELECT t.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING MESSAGE = format('table %I.%I is already replicated', t.schema_name, t.table_name);
    END IF;
    PERFORM walferry.key_log_prepare_target(t, source, replace);

    -- This commits, and waits for the table's writers: what the load does not see will be logged.
    BEGIN
        EXECUTE format('SELECT %s($1, $2)', walferry.key_log_routine(server, 'create_log')) USING t, source;
        RETURN (SELECT merged FROM walferry.key_log_refresh(server, ARRAY[t]));
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        PERFORM walferry.key_log_abandon_log(t);
        RAISE;
    END;
END
$$;

-- A table that cannot be added does not keep the others out.
CREATE FUNCTION walferry.add_schema_to_replica(server text, schema text, replace boolean DEFAULT false)
RETURNS TABLE (table_name text, loaded bigint, problem text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    names text[];
    added text[] := '{}';
    hint text;
BEGIN
    PERFORM walferry.key_log_check_server(server);
    schema := walferry.key_log_fold(server, schema);
    EXECUTE format('SELECT array_agg(name ORDER BY name) FROM %s($1, $2) name WHERE name !~ ''^walferry_log_[0-9a-f]{16}''',
                   walferry.key_log_routine(server, 'tables')) INTO names USING server, schema;
    IF names IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('schema "%s" on server "%s" has no tables', schema, server),
            HINT = 'Give it as it is in the catalog, without quotes, and check that the mapped user can see them.';
    END IF;
    FOREACH table_name IN ARRAY names LOOP
        CONTINUE WHEN EXISTS (SELECT FROM walferry.key_log_table k WHERE (k.server, k.schema_name, k.table_name) = (server, schema, table_name));
        BEGIN
            SELECT walferry.add_table_to_replica(server, schema, table_name, replace), NULL INTO loaded, problem;
            added := added || table_name;
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            SELECT NULL, SQLERRM INTO loaded, problem;
            RAISE WARNING 'table "%" is left out: %', table_name, problem USING HINT = coalesce(nullif(hint, ''), 'Mend that, and call this again.');
        END;
        RETURN NEXT;
    END LOOP;
EXCEPTION WHEN query_canceled THEN
    PERFORM walferry.key_log_abandon_log(walferry.key_log_new_table(server, schema, name)) FROM unnest(added) name;
    RAISE;
END
$$;

CREATE FUNCTION walferry.source_setup_sql(server text, schema text, "table" text, OUT script text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t walferry.key_log_table := walferry.key_log_new_table(server, schema, "table");
    source walferry.key_log_shape;
BEGIN
    PERFORM walferry.key_log_check_server(server);
    SELECT coalesce(min(k.log_name::text), t.log_name), min(k.key_columns) INTO t.log_name, t.key_columns
    FROM walferry.key_log_table k WHERE (k.server, k.schema_name, k.table_name) = (t.server, t.schema_name, t.table_name);
    source := walferry.key_log_describe_source(server, t);
    PERFORM walferry.key_log_check_source(t, source);
    t.key_columns := source.key_columns;
    EXECUTE format('SELECT %s($1, $2)', walferry.key_log_routine(server, 'setup_sql')) INTO script USING t, source;
END
$$;

CREATE FUNCTION walferry.refresh_increment(server text, schema text, "table" text, OUT merged bigint, OUT deleted bigint)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.merged, r.deleted FROM walferry.key_log_refresh($1, ARRAY[walferry.key_log_lock_table($1, $2, $3)]) r
$$;

-- With nothing to refresh it fails, or the job of a restored target would go on in vain.
CREATE FUNCTION walferry.refresh_increment(server text)
RETURNS TABLE (schema_name name, table_name name, merged bigint, deleted bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables walferry.key_log_table[] := walferry.key_log_lock_server(server);
BEGIN
    IF cardinality(tables) = 0 THEN
        RAISE undefined_object USING MESSAGE = format('no table is replicated from server "%s"', server),
            HINT = 'Call walferry.add_table_to_replica(), also after restoring this database from a dump.';
    END IF;
    RETURN QUERY SELECT * FROM walferry.key_log_refresh(server, tables);
END
$$;

-- The source commits at once, so only what an earlier transaction merged may go, and only when
-- that is on disk. If this transaction rolls back, the next call deletes the same ids in vain.
CREATE FUNCTION walferry.key_log_clean(t walferry.key_log_table) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    runs_per_query CONSTANT integer := 50000;
    first_ids bigint[];
    last_ids bigint[];
    removed bigint;
    total bigint := 0;
BEGIN
    LOOP
        WITH runs AS (
            DELETE FROM walferry.key_log_merged
            WHERE log_name = t.log_name AND first_id = ANY (ARRAY(
                SELECT first_id FROM walferry.key_log_merged
                WHERE log_name = t.log_name AND merged_by <> pg_current_xact_id() LIMIT runs_per_query))
            RETURNING first_id, last_id)
        SELECT array_agg(first_id), array_agg(last_id) INTO first_ids, last_ids FROM runs;
        EXIT WHEN first_ids IS NULL;

        PERFORM walferry.flush_wal();
        EXECUTE format('SELECT %s($1, $2, $3)', walferry.key_log_routine(t.server, 'clean')) INTO removed USING t, first_ids, last_ids;
        total := total + removed;
    END LOOP;
    RETURN total;
END
$$;

CREATE FUNCTION walferry.clean_current_increment_log(server text, schema text, "table" text) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.key_log_clean(walferry.key_log_lock_table($1, $2, $3))
$$;

CREATE FUNCTION walferry.clean_current_increment_log(server text) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(walferry.key_log_clean(t)), 0)::bigint FROM unnest(walferry.key_log_lock_server($1)) t
$$;

-- The target table and its rows stay.
CREATE FUNCTION walferry.remove_table_from_replica(server text, schema text, "table" text, local_only boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    t walferry.key_log_table;
BEGIN
    IF local_only IS NOT TRUE THEN
        PERFORM walferry.key_log_check_server(server);
    END IF;
    DELETE FROM walferry.key_log_table k
    WHERE k.server = server AND k.schema_name = walferry.key_log_fold(server, schema) AND k.table_name = walferry.key_log_fold(server, "table")
    RETURNING * INTO t;
    IF NOT FOUND THEN
        t := walferry.key_log_new_table(server, schema, "table");
        IF local_only OR NOT walferry.key_log_has_log(t) THEN
            PERFORM walferry.key_log_refuse_unknown(server, schema, "table");
        END IF;
    END IF;
    IF local_only IS NOT TRUE THEN
        PERFORM walferry.key_log_drop_log(t);
    END IF;
END
$$;

-- The same without the server.

CREATE FUNCTION walferry.add_table_to_replica(schema text, "table" text, replace boolean DEFAULT false) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.add_table_to_replica(walferry.key_log_server_of($1, $2), $1, $2, $3)
$$;

CREATE FUNCTION walferry.add_schema_to_replica(schema text, replace boolean DEFAULT false)
RETURNS TABLE (table_name text, loaded bigint, problem text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM walferry.add_schema_to_replica(walferry.key_log_server_of($1, NULL), $1, $2)
$$;

CREATE FUNCTION walferry.source_setup_sql(schema text, "table" text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.source_setup_sql(walferry.key_log_server_of($1, $2), $1, $2)
$$;

CREATE FUNCTION walferry.refresh_increment(schema text, "table" text, OUT merged bigint, OUT deleted bigint)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM walferry.refresh_increment(walferry.key_log_server_of($1, $2), $1, $2)
$$;

CREATE FUNCTION walferry.clean_current_increment_log(schema text, "table" text) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.clean_current_increment_log(walferry.key_log_server_of($1, $2), $1, $2)
$$;

CREATE FUNCTION walferry.remove_table_from_replica(schema text, "table" text, local_only boolean DEFAULT false) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.remove_table_from_replica(walferry.key_log_server_of($1, $2), $1, $2, $3)
$$;

-- STABLE, so that a query of the view which leaves this column out does not contact the source.
CREATE FUNCTION walferry.key_log_backlog(t walferry.key_log_table) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off AS $$
DECLARE
    backlog bigint;
BEGIN
    PERFORM walferry.key_log_check_server(t.server);
    EXECUTE format('SELECT count(*) FROM %s($1) source (id) WHERE NOT EXISTS (
                        SELECT FROM walferry.key_log_merged_id m WHERE m.log_name = $1.log_name AND m.id = source.id)',
                   walferry.key_log_routine(t.server, 'log_ids'))
    INTO backlog USING t;
    RETURN backlog;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'could not read the log of "%.%" on server "%": %', t.schema_name, t.table_name, t.server, SQLERRM;
    RETURN NULL;
END
$$;

CREATE VIEW walferry.replicated_tables AS
SELECT t.server, t.schema_name, t.table_name, t.key_columns, t.log_name, t.refreshed_at, t.merged_rows, t.deleted_rows,
       walferry.key_log_backlog(t) AS backlog,
       (SELECT coalesce(sum(m.last_id - m.first_id + 1), 0)::bigint
        FROM walferry.key_log_merged m WHERE m.log_name = t.log_name) AS uncleaned
FROM walferry.key_log_table t;
