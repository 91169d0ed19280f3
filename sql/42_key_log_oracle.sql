
-- Key-log refresh: the dialect of Oracle, through oracle_fdw. It has not been run against Oracle.
--
-- The wrapper keeps one transaction on the source for as long as ours lasts, with a savepoint for each
-- subtransaction. That transaction is READ COMMITTED, so a load sees what was written before its log
-- began, and it only reads. Whatever writes runs in an autonomous transaction, since DDL commits, and
-- would take the wrapper's savepoints with it.
--
-- The log is the table's materialized view log, where SEQUENCE$$ is an entry's id. A table has only one,
-- which materialized views purge. Where it may be taken, or there is no primary key, the log is a table L,
-- with the trigger L and the sequence LS. Either log has a comment that begins with L's name, and that
-- gets its signature once every writer from before the log has ended.
--
-- An insert by direct path goes past a materialized view log, but Oracle takes that path only into a
-- table without triggers. So beside such a log there is a trigger L too, which does nothing.
--
-- A shape's details have the "table" and its "log". Of its "columns", each has Oracle's name as "source",
-- a template to "select" it, the type as which it is "fetched", and its type in a log if it can be "logged".

-- As IMPORT FOREIGN SCHEMA does it.
CREATE FUNCTION walferry.oracle_fold(name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN name = upper(name COLLATE "C") THEN lower(name COLLATE "C") ELSE name END COLLATE "default"
$$;

-- Oracle's names cannot hold a double quote.
CREATE FUNCTION walferry.oracle_name(VARIADIC parts text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT '"' || array_to_string(parts, '"."') || '"' $$;

CREATE FUNCTION walferry.oracle_literal(value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT '''' || replace(value, '''', '''''') || '''' $$;

-- A list of the names that fold to this one.
CREATE FUNCTION walferry.oracle_spellings(name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '(' || string_agg(DISTINCT walferry.oracle_literal(spelling), ', ') || ')'
    FROM unnest(ARRAY[name, upper(name COLLATE "C") COLLATE "default"]) spelling WHERE walferry.oracle_fold(spelling) = name
$$;

CREATE FUNCTION walferry.oracle_attach(server text, query text, definitions text, options text DEFAULT 'prefetch ''200''') RETURNS void
LANGUAGE sql AS $$ SELECT walferry.key_log_attach(server, definitions, format('"table" %L, %s', '(' || query || ')', options)) $$;

-- A query's rows, as objects of text. The names are given to its columns by position.
CREATE FUNCTION walferry.oracle_read(server text, query text, names text) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.oracle_attach(server, query, walferry.key_log_list('%1$I text', string_to_array(names, ' ')));
    RETURN QUERY EXECUTE 'SELECT to_jsonb(r) FROM pg_temp.walferry_remote r';
    PERFORM walferry.key_log_detach();
END
$$;

CREATE FUNCTION walferry.oracle_block(declarations text, statements text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(E'DECLARE\n    PRAGMA AUTONOMOUS_TRANSACTION;\n    %s\nBEGIN\n    %s;\nEND;', declarations,
                  array_to_string(statements || 'COMMIT'::text, E';\n    '))
$$;

CREATE FUNCTION walferry.oracle_wrapper_schema(server text) RETURNS regnamespace
LANGUAGE sql STABLE AS $$
    SELECT p.pronamespace::regnamespace
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw JOIN pg_proc p ON p.oid = w.fdwhandler WHERE s.srvname = server
$$;

CREATE FUNCTION walferry.oracle_run(server text, block text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s.oracle_execute($1, $2)', walferry.oracle_wrapper_schema(server)) USING server::name, block;
END
$$;

-- Oracle silently replaces a character that the client's character set lacks.
CREATE FUNCTION walferry.oracle_check_server(server text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    options text[] := (SELECT s.srvoptions || w.fdwoptions
                       FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw WHERE s.srvname = server);
    versions text;
BEGIN
    EXECUTE format('SELECT substring(%s.oracle_diag() FROM ''^.*Oracle client [\d.]+'')', walferry.oracle_wrapper_schema(server)) INTO versions;
    IF coalesce(regexp_match(versions, '^oracle_fdw (\d+)\.(\d+)')::integer[] < '{2,8}' OR versions ~ 'Oracle client 21\.', true) THEN
        RAISE feature_not_supported USING MESSAGE = 'key-log refresh needs oracle_fdw 2.8 or later, and another Oracle client than 21',
            DETAIL = format('The others silently empty CLOBs or change national characters. This is %s.', versions);
    ELSIF getdatabaseencoding() <> 'UTF8' OR EXISTS (SELECT FROM unnest(options) o WHERE o ~ '^nls_lang=' AND o !~* '\.AL32UTF8$') THEN
        RAISE feature_not_supported USING MESSAGE = 'key-log refresh from Oracle needs a database in UTF8, and no other nls_lang';
    ELSIF NOT EXISTS (SELECT FROM unnest(options) o WHERE o = 'isolation_level=read_committed') THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('server "%s" does not use the isolation level read_committed', server),
            DETAIL = 'A load would read a snapshot from before its log, and miss changes.',
            HINT = format('Run ALTER SERVER %I OPTIONS (%s isolation_level ''read_committed'').', server,
                          CASE WHEN EXISTS (SELECT FROM unnest(options) o WHERE o ~ '^isolation_level=') THEN 'SET' ELSE 'ADD' END);
    END IF;
END
$$;

-- The wrapper reads values as text, in formats that it sets and a logon trigger can change again.
CREATE FUNCTION walferry.oracle_check_session(server text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    changed text;
BEGIN
    SELECT string_agg(format('%s is "%s"', name, r ->> 'value'), ', ') INTO changed
    FROM walferry.oracle_read(server, 'SELECT parameter, value FROM nls_session_parameters', 'name value') r
    JOIN (VALUES ('NLS_DATE_FORMAT', '^YYYY-MM-DD HH24:MI:SS( BC)?$'), ('NLS_TIMESTAMP_FORMAT', '^YYYY-MM-DD HH24:MI:SS\.FF9?( BC)?$'),
                 ('NLS_TIMESTAMP_TZ_FORMAT', '^YYYY-MM-DD HH24:MI:SS\.FF9?TZH:TZM( BC)?$'), ('NLS_NUMERIC_CHARACTERS', '^\.'),
                 ('NLS_CALENDAR', '^GREGORIAN$'), ('NLS_COMP', '^BINARY$')) v (name, pattern)
      ON name = r ->> 'name' AND r ->> 'value' !~* pattern;
    IF changed IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the session on server "%s" would change values or compare them loosely: %s', server, changed),
            HINT = 'Have no logon trigger change these for the mapped user, and set NLS_COMP=BINARY in the environment of PostgreSQL.';
    END IF;
END
$$;

-- The tables "t" whose changes can be logged.
CREATE FUNCTION walferry.oracle_tables_clause(schema text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format($sql$FROM all_tables t
        WHERE t.owner IN %s AND t.temporary = 'N' AND t.secondary = 'N' AND t.nested = 'NO' AND t.dropped = 'NO'
          AND COALESCE(t.iot_type, 'IOT') = 'IOT'
          AND NOT EXISTS (SELECT 1 FROM all_external_tables x WHERE x.owner = t.owner AND x.table_name = t.table_name)
          AND NOT EXISTS (SELECT 1 FROM all_mviews x WHERE x.owner = t.owner AND x.container_name = t.table_name)
          AND NOT EXISTS (SELECT 1 FROM all_mview_logs x WHERE x.log_owner = t.owner AND x.log_table = t.table_name)$sql$,
        walferry.oracle_spellings(schema))
$$;

CREATE FUNCTION walferry.oracle_tables(server text, schema text) RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT DISTINCT walferry.oracle_fold(r ->> 'name')
    FROM walferry.oracle_read(server, 'SELECT t.table_name ' || walferry.oracle_tables_clause(schema), 'name') r
$$;

-- NULL if there is no such table. "condition" finds it in most of the dictionary's views.
CREATE FUNCTION walferry.oracle_find_table(t walferry.key_log_table) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb;
BEGIN
    SELECT r || jsonb_build_object('condition', format('t.owner = %s AND t.table_name = %s',
                                                       walferry.oracle_literal(r ->> 'owner'), walferry.oracle_literal(r ->> 'name')))
    INTO STRICT listed FROM walferry.oracle_read(t.server, format($sql$
        SELECT t.owner, t.table_name, USER AS mapped_user,
               (SELECT x.value FROM nls_database_parameters x WHERE x.parameter = 'NLS_CHARACTERSET') AS charset
        %s AND t.table_name IN %s$sql$, walferry.oracle_tables_clause(t.schema_name), walferry.oracle_spellings(t.table_name)),
        'owner name user charset') r;
    RETURN listed;
EXCEPTION
    WHEN no_data_found THEN
        RETURN NULL;
    WHEN too_many_rows THEN
        RAISE ambiguous_alias USING
            MESSAGE = format('server "%s" has tables %I.%I in both upper and lower case', t.server, t.schema_name, t.table_name),
            HINT = 'Rename one of them.';
END
$$;

-- How a row of ALL_TAB_COLUMNS travels; NULL for a type that is not known. A time with more than six
-- digits of a second stays text, since PostgreSQL would round it. A log's columns are as wide as can be,
-- so that a widened key neither fails a write nor is rounded. The wrapper's buffer for a NUMBER goes by its
-- precision, and is too short for some scales, unless it is an expression.
CREATE FUNCTION walferry.oracle_map_column(c jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    kind text := regexp_replace(c ->> 'type', '\(\d+\)', '', 'g');
    digits integer := c ->> 'precision';
    scale integer := c ->> 'scale';
    length integer := c ->> 'length';
    type text := CASE
        WHEN kind = 'FLOAT' OR kind = 'NUMBER' AND digits IS NULL THEN 'numeric'
        WHEN kind = 'NUMBER' AND scale > 0 THEN format('numeric(%s,%s)', greatest(digits, scale), scale)
        WHEN kind = 'NUMBER' THEN CASE WHEN digits - scale <= 4 THEN 'smallint' WHEN digits - scale <= 9 THEN 'integer'
                                       WHEN digits - scale <= 18 THEN 'bigint' ELSE format('numeric(%s,0)', digits - scale) END
        WHEN kind = 'BINARY_FLOAT' THEN 'real'
        WHEN kind = 'BINARY_DOUBLE' THEN 'double precision'
        WHEN kind = 'DATE' THEN 'timestamp(0) without time zone'
        WHEN kind ~ '^(TIMESTAMP|INTERVAL DAY)' AND scale > 6 THEN 'text'
        WHEN kind ~ '^TIMESTAMP' THEN format('timestamp%s %s time zone', '(' || nullif(scale, 6) || ')',
                                             CASE kind WHEN 'TIMESTAMP' THEN 'without' ELSE 'with' END)
        WHEN kind ~ '^INTERVAL' THEN 'interval'
        WHEN kind IN ('CHAR', 'NCHAR') THEN format('character(%s)', greatest(length, 1))
        WHEN kind IN ('VARCHAR2', 'NVARCHAR2') THEN format('character varying(%s)', greatest(length, 1))
        WHEN kind IN ('CLOB', 'NCLOB', 'LONG', 'XMLTYPE', 'ROWID') THEN 'text'
        WHEN kind IN ('RAW', 'BLOB', 'LONG RAW') THEN 'bytea'
        WHEN kind = 'JSON' THEN 'json' END;
BEGIN
    RETURN CASE WHEN type IS NOT NULL THEN jsonb_strip_nulls(jsonb_build_object(
        'kind', kind, 'type', type,
        'fetched', CASE WHEN kind = 'NUMBER' THEN 'numeric' WHEN type ~ '^(character|json)' THEN 'text' ELSE type END,
        'select', CASE kind WHEN 'NUMBER' THEN '%s + 0' WHEN 'NCLOB' THEN 'TO_CLOB(%s)' WHEN 'ROWID' THEN 'ROWIDTOCHAR(%s)'
                            WHEN 'TIMESTAMP WITH LOCAL TIME ZONE' THEN CASE type WHEN 'text' THEN 'SYS_EXTRACT_UTC(%s)' ELSE '%s' END
                            WHEN 'XMLTYPE' THEN 'XMLSERIALIZE(CONTENT %s AS CLOB)'
                            WHEN 'JSON' THEN 'JSON_SERIALIZE(%s RETURNING CLOB)' ELSE '%s' END,
        'logged', CASE WHEN kind IN ('NUMBER', 'FLOAT') THEN 'NUMBER'
                       WHEN kind IN ('CHAR', 'VARCHAR2') AND length <= 4000 THEN 'VARCHAR2(4000)'
                       WHEN kind IN ('NCHAR', 'NVARCHAR2') AND length <= 2000 THEN 'NVARCHAR2(2000)'
                       WHEN kind = 'RAW' THEN 'RAW(2000)'
                       WHEN kind IN ('DATE', 'BINARY_FLOAT', 'BINARY_DOUBLE') THEN kind
                       WHEN kind IN ('TIMESTAMP', 'TIMESTAMP WITH LOCAL TIME ZONE') THEN replace(kind, 'TIMESTAMP', 'TIMESTAMP(9)') END)) END;
END
$$;

CREATE FUNCTION walferry.oracle_columns(t walferry.key_log_table, listed jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    has_nchar boolean := (SELECT bool_or(o ~* '^nchar=(on|yes|true)$') FROM pg_foreign_server, unnest(srvoptions) o WHERE srvname = t.server);
    columns jsonb := '[]';
    name text;
    problem text;
    mapped jsonb;
    c jsonb;
BEGIN
    FOR c IN SELECT r FROM walferry.oracle_read(t.server,
                 'SELECT t.column_id, t.column_name, t.data_type, t.data_type_owner, t.data_precision, t.data_scale, t.char_length, t.nullable'
                 ' FROM all_tab_columns t WHERE ' || (listed ->> 'condition'), 'id name type type_owner precision scale length nullable') r
             ORDER BY (r ->> 'id')::integer, r ->> 'name' LOOP
        name := walferry.oracle_fold(c ->> 'name');
        mapped := walferry.oracle_map_column(c);
        problem := CASE
            WHEN mapped IS NULL OR c ->> 'type_owner' NOT IN ('SYS', 'PUBLIC') THEN format('the type %s, which is not supported', c ->> 'type')
            WHEN octet_length(name) > 63 THEN 'a name of more than 63 bytes'
            WHEN columns @> jsonb_build_array(jsonb_build_object('name', name)) THEN 'a twin in the other letter case'
            WHEN listed ->> 'charset' IN ('AL32UTF8', 'UTF8') THEN NULL
            WHEN mapped ->> 'kind' = 'NCLOB' THEN 'the type NCLOB, which can be read only from a database in Unicode'
            WHEN mapped ->> 'kind' IN ('NCHAR', 'NVARCHAR2') AND NOT has_nchar THEN 'national characters, which need the server option nchar ''on''' END;
        IF problem IS NOT NULL THEN
            RAISE feature_not_supported USING
                MESSAGE = format('column "%s" of %I.%I on server "%s" has %s', name, t.schema_name, t.table_name, t.server, problem);
        END IF;
        columns := columns || (mapped || jsonb_build_object(
            'name', name, 'source', walferry.oracle_name(c ->> 'name'), 'place', jsonb_array_length(columns) + 1, 'not_null', c ->> 'nullable' = 'N'));
    END LOOP;
    RETURN columns;
END
$$;

-- A constraint that can be deferred has an index that is not unique, and leaves its columns nullable.
CREATE FUNCTION walferry.oracle_index_columns(t walferry.key_log_table, listed jsonb, columns jsonb) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT jsonb_agg(r || jsonb_build_object('name', c -> 'name', 'is_primary', r ->> 'kind' = 'P',
                                             'is_usable', (c @> '{"not_null": true}' OR r ->> 'kind' = 'P') AND c ? 'logged'))
    FROM walferry.oracle_read(t.server, format($sql$
        SELECT t.constraint_type AS kind, 'C' || t.constraint_name AS index_name, c.position AS place, c.column_name
        FROM all_constraints t JOIN all_cons_columns c ON c.owner = t.owner AND c.constraint_name = t.constraint_name
        WHERE %1$s AND t.constraint_type IN ('P', 'U') AND t.status = 'ENABLED' AND t.validated = 'VALIDATED'
        UNION ALL
        SELECT 'I', 'I' || i.owner || '.' || i.index_name, c.column_position, c.column_name
        FROM all_tables t JOIN all_indexes i ON i.table_owner = t.owner AND i.table_name = t.table_name
        JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
        WHERE %1$s AND i.uniqueness = 'UNIQUE' AND i.status <> 'UNUSABLE'$sql$, listed ->> 'condition'), 'kind index place name') r
    LEFT JOIN jsonb_array_elements(columns) c ON c ->> 'source' = walferry.oracle_name(r ->> 'name')
$$;

-- The objects of this replica's log. A "version" changes when entries may have been lost or not made.
CREATE FUNCTION walferry.oracle_log_parts(t walferry.key_log_table) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT r FROM walferry.oracle_read(t.server, format($sql$
        SELECT 'MATERIALIZED VIEW LOG' AS kind, o.owner, o.object_name, m.master, c.comments,
               o.object_id || ' ' || o.data_object_id || ' ' || TO_CHAR(m.last_purge_date, 'YYYYMMDDHH24MISS') AS version,
               (SELECT COUNT(*) FROM all_base_table_mviews x WHERE x.owner = m.log_owner AND x.master = m.master) AS readers
        FROM all_mview_logs m JOIN all_tab_comments c ON c.owner = m.log_owner AND c.table_name = m.log_table
        JOIN all_objects o ON o.owner = m.log_owner AND o.object_name = m.log_table AND o.object_type = 'TABLE'
        WHERE m.log_owner IN %1$s AND m.master IN %2$s
        UNION ALL
        SELECT o.object_type, o.owner, o.object_name, g.table_name, c.comments,
               o.object_id || ' ' || o.data_object_id || ' ' || TO_CHAR(o.last_ddl_time, 'YYYYMMDDHH24MISS'), 0
        FROM all_objects o LEFT JOIN all_tab_comments c ON c.owner = o.owner AND c.table_name = o.object_name
        LEFT JOIN all_triggers g ON g.owner = o.owner AND g.trigger_name = o.object_name AND g.status = 'ENABLED'
        WHERE o.owner IN %1$s AND o.object_name IN (%3$s, %4$s) AND o.object_type IN ('TABLE', 'TRIGGER', 'SEQUENCE')$sql$,
        walferry.oracle_spellings(t.schema_name), walferry.oracle_spellings(t.table_name),
        walferry.oracle_literal(upper(t.log_name)), walferry.oracle_literal(upper(t.log_name) || 'S')),
        'kind owner name master comment version readers') r
    WHERE r ->> 'kind' <> 'MATERIALIZED VIEW LOG' OR starts_with(r ->> 'comment', t.log_name)
$$;

CREATE FUNCTION walferry.oracle_has_log(connection text, t walferry.key_log_table) RETURNS boolean
LANGUAGE sql AS $$ SELECT count(*) > 0 FROM walferry.oracle_log_parts(t) $$;

-- The log with its "reference", its "id" column and the "master" of its enabled trigger; NULL if a part is missing.
CREATE FUNCTION walferry.oracle_log(t walferry.key_log_table) RETURNS jsonb
LANGUAGE plpgsql AS $body$
DECLARE
    parts jsonb;
    versions text;
    log jsonb;
BEGIN
    SELECT jsonb_object_agg(r ->> 'kind', r), string_agg(r ->> 'version', ' ' ORDER BY r ->> 'kind') INTO parts, versions
    FROM walferry.oracle_log_parts(t) r;
    log := coalesce(parts -> 'MATERIALIZED VIEW LOG' || '{"id": "\"SEQUENCE$$\""}',
                    CASE WHEN parts ? 'SEQUENCE' THEN parts -> 'TABLE' || '{"id": "id"}' END);
    IF log ->> 'readers' <> '0' THEN
        RAISE object_in_use USING
            MESSAGE = format('a materialized view now uses the log of %I.%I on server "%s"', t.schema_name, t.table_name, t.server),
            DETAIL = 'Each would remove entries that the other needs.',
            HINT = 'Remove the table from the replica, which leaves the log to the view, and add it again with replace => true.';
    END IF;
    RETURN log || jsonb_build_object('reference', walferry.oracle_name(log ->> 'owner', log ->> 'name'), 'version', versions,
                                     'master', parts -> 'TRIGGER' -> 'master');
END
$body$;

-- Changes with any DDL, a load by direct path, and a restart, none of which a log shows. A restart can
-- lose commits that a refresh has seen, and comes with every recovery and failover. From 12.1 on it can be
-- that of a pluggable database alone.
CREATE FUNCTION walferry.oracle_version(t walferry.key_log_table, listed jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    objects text := format('all_objects o WHERE o.owner = %s AND o.object_name = %s AND o.object_type LIKE ''TABLE%%''',
                           walferry.oracle_literal(listed ->> 'owner'), walferry.oracle_literal(listed ->> 'name'));
    state jsonb;
BEGIN
    SELECT r INTO state FROM walferry.oracle_read(t.server, format($sql$
        SELECT (SELECT COUNT(*) || ' ' || SUM(o.object_id) || ' ' || SUM(o.data_object_id) || ' ' ||
                       TO_CHAR(MAX(o.last_ddl_time), 'YYYYMMDDHH24MISS') FROM %1$s) AS segments,
               (SELECT COUNT(*) || ' ' || MAX(d.scn) FROM all_sumdelta d WHERE d."TABLEOBJ#" IN (SELECT o.object_id FROM %1$s)) AS loads,
               (SELECT COUNT(*) || ' ' || TO_CHAR(MAX(i.startup_time), 'YYYYMMDDHH24MISS') FROM gv$instance i) AS started,
               (SELECT MIN(i.version) FROM gv$instance i) AS release_number,
               (SELECT COUNT(*) FROM all_objects o WHERE o.owner = %2$s AND o.object_name IN (%3$s, %4$s) AND o.last_ddl_time = SYSDATE) AS recent
        FROM dual$sql$, objects, walferry.oracle_literal(listed ->> 'owner'), walferry.oracle_literal(listed ->> 'name'),
        walferry.oracle_literal(upper(t.log_name))), 'segments loads started release recent') r;
    IF NOT starts_with(state ->> 'release', '11.') THEN
        SELECT state || r INTO state FROM walferry.oracle_read(t.server,
            $sql$SELECT COUNT(*) || ' ' || TO_CHAR(MAX(p.open_time), 'YYYYMMDDHH24MISS') AS opened FROM gv$pdbs p$sql$, 'opened') r;
    END IF;

    -- Rows that are read after the second of the last DDL has passed have all that its time stands for.
    PERFORM pg_sleep(1) WHERE state ->> 'recent' <> '0';
    RETURN state - 'recent';
EXCEPTION WHEN fdw_table_not_found THEN
    RAISE insufficient_privilege USING MESSAGE = format('cannot tell whether server "%s" has been restarted', t.server),
        HINT = format('Run GRANT SELECT ON sys.gv_$instance TO %s there, and from 12.1 on likewise on sys.gv_$pdbs.',
                      walferry.oracle_name(listed ->> 'user'));
END
$$;

CREATE FUNCTION walferry.oracle_describe(connection text, t walferry.key_log_table) RETURNS walferry.key_log_shape
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := walferry.oracle_find_table(t);
    shape walferry.key_log_shape;
    log jsonb;
    columns jsonb;
    indexes jsonb;
BEGIN
    IF listed IS NULL THEN
        RETURN shape;
    END IF;
    PERFORM walferry.oracle_check_session(t.server);
    log := walferry.oracle_log(t);
    shape.fingerprint := concat_ws(' ', log ->> 'version', walferry.oracle_version(t, listed));
    columns := walferry.oracle_columns(t, listed);
    shape.fingerprint := shape.fingerprint || columns;
    indexes := walferry.oracle_index_columns(t, listed, columns);

    SELECT array_agg(c ->> 'name'), array_agg(c ->> 'type'), array_agg((c -> 'not_null')::boolean)
    INTO shape.columns, shape.types, shape.not_null FROM jsonb_array_elements(columns) c;
    shape.reference := walferry.oracle_name(listed ->> 'owner', listed ->> 'name');
    shape.key_columns := walferry.key_log_choose_key(t, indexes);
    shape.details := jsonb_build_object('table', listed, 'log', log, 'columns', columns);
    shape.key_equalities := ARRAY(SELECT CASE WHEN c ->> 'type' ~ '^(text|character )' THEN 'texteq' WHEN c ->> 'type' ~ '^character' THEN 'bpchareq' END
                                  FROM walferry.key_log_key(shape));

    -- The number is the format of the log.
    SELECT shape.details || jsonb_build_object(
               'signature', format('%s 1-%s', t.log_name,
                                   left(encode(sha256(convert_to(string_agg(concat(c -> 'source', c -> 'logged'), ' '), 'UTF8')), 'hex'), 32)),
               'key_is_primary', array_agg(c ->> 'name' ORDER BY c ->> 'name') =
                   ARRAY(SELECT i ->> 'name' FROM jsonb_array_elements(indexes) i WHERE i ->> 'kind' = 'P' ORDER BY 1))
    INTO shape.details FROM walferry.key_log_key(shape);
    shape.is_logging := coalesce(log -> 'comment' = shape.details -> 'signature' AND log -> 'master' = listed -> 'name', false);
    RETURN shape;
END
$$;

CREATE FUNCTION walferry.oracle_immediately(statement text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'EXECUTE IMMEDIATE ' || walferry.oracle_literal(statement) $$;

-- New writes wait behind a lock that is asked for, so there is always a limit.
CREATE FUNCTION walferry.oracle_lock_seconds() RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT least(coalesce(walferry.key_log_lock_seconds(), 10), 100000) $$;

-- The trigger goes first. A materialized view log that has come to have readers only loses our comment.
CREATE FUNCTION walferry.oracle_drop_statements(t walferry.key_log_table) RETURNS text[]
LANGUAGE sql AS $$
    SELECT walferry.oracle_immediately('ALTER SESSION SET ddl_lock_timeout = ' || walferry.oracle_lock_seconds()) || ARRAY(
        SELECT walferry.oracle_immediately(CASE
                   WHEN r ->> 'readers' <> '0' THEN format('COMMENT ON TABLE %s IS ''''', name)
                   WHEN r ->> 'kind' = 'MATERIALIZED VIEW LOG' THEN 'DROP MATERIALIZED VIEW LOG ON ' || walferry.oracle_name(r ->> 'owner', r ->> 'master')
                   WHEN r ->> 'kind' = 'TABLE' THEN format('DROP TABLE %s PURGE', name)
                   WHEN r ->> 'kind' = 'TRIGGER' THEN 'DROP TRIGGER ' || name
                   ELSE 'DROP SEQUENCE ' || name END)
        FROM walferry.oracle_log_parts(t) r, walferry.oracle_name(r ->> 'owner', r ->> 'name') name ORDER BY r ->> 'kind' DESC)
$$;

-- A trigger that does not compile fails every write. So it is enabled only once it has compiled, and
-- names the log in dynamic SQL, which a dropped log does not invalidate. Text is compared as bytes,
-- since the writer's session may ignore letter case.
CREATE FUNCTION walferry.oracle_trigger_statements(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    log text := walferry.oracle_name(source.details -> 'table' ->> 'owner', upper(t.log_name));
    sequence text := walferry.oracle_name(source.details -> 'table' ->> 'owner', upper(t.log_name) || 'S');
    key record;
BEGIN
    SELECT string_agg(format('%s %s', k, c ->> 'logged'), ', ') AS definitions,
           walferry.oracle_immediately(format('INSERT INTO %s (id, %s) VALUES (%s.NEXTVAL, %s)',
                                              log, string_agg(k, ', '), sequence, string_agg(':' || k, ', '))) AS insertion,
           string_agg(old, ', ') AS old, string_agg(new, ', ') AS new,
           string_agg(format(CASE WHEN c ->> 'kind' ~ 'CHAR' THEN 'UTL_RAW.CAST_TO_RAW(%s) <> UTL_RAW.CAST_TO_RAW(%s)' ELSE '%s <> %s' END,
                             old, new), ' OR ') AS changed
    INTO key FROM walferry.key_log_key(source), concat(':OLD.', c ->> 'source') old, concat(':NEW.', c ->> 'source') new;
    RETURN ARRAY[
        format('CREATE SEQUENCE %s CACHE 1000', sequence),
        format('CREATE TABLE %s (id NUMBER(18) NOT NULL, %s) SEGMENT CREATION IMMEDIATE PCTFREE 0', log, key.definitions),
        format($sql$CREATE TRIGGER %1$s AFTER INSERT OR UPDATE OR DELETE ON %2$s FOR EACH ROW DISABLE
BEGIN
    IF DELETING OR %3$s THEN
        %4$s USING %5$s;
    END IF;
    IF NOT DELETING THEN
        %4$s USING %6$s;
    END IF;
EXCEPTION WHEN OTHERS THEN
    IF SQLCODE NOT IN (-942, -2289) THEN
        RAISE;
    END IF;
END;$sql$, log, source.reference, key.changed, key.insertion, key.old, key.new),
        format('ALTER TRIGGER %s ENABLE', log)];
END
$$;

-- Only the table's owner sees for sure whether it has such a log, or a view that would begin to use one.
CREATE FUNCTION walferry.oracle_can_have_mview_log(t walferry.key_log_table, source walferry.key_log_shape) RETURNS boolean
LANGUAGE sql AS $$
    SELECT source.details @> '{"key_is_primary": true}' AND listed -> 'user' = listed -> 'owner' AND (
        SELECT r ->> 'claims' = '0' FROM walferry.oracle_read(t.server, format($sql$
            SELECT (SELECT COUNT(*) FROM all_mview_logs x WHERE x.log_owner = t.owner AND x.master = t.table_name) +
                   (SELECT COUNT(*) FROM all_dependencies x
                    WHERE x.referenced_owner = t.owner AND x.referenced_name = t.table_name AND x.type = 'MATERIALIZED VIEW') AS claims
            FROM all_tables t WHERE %s$sql$, listed ->> 'condition'), 'claims') r)
    FROM (SELECT source.details -> 'table') s (listed)
$$;

-- Oracle names a materialized view log's table itself, and without our comment nothing would find it again.
-- Another user sees a trigger in ALL_OBJECTS only with DEBUG. The lock waits for writers from before the log.
CREATE FUNCTION walferry.oracle_create_block(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := source.details -> 'table';
    statements text[] := walferry.oracle_drop_statements(t);
    name text := walferry.oracle_name(listed ->> 'owner', upper(t.log_name));
    comment CONSTANT text := 'EXECUTE IMMEDIATE ''COMMENT ON TABLE '' || log_reference || %s';
BEGIN
    IF walferry.oracle_can_have_mview_log(t, source) THEN
        statements := statements || ARRAY[
            walferry.oracle_immediately(format('CREATE TRIGGER %s AFTER INSERT ON %s BEGIN NULL; END;', name, source.reference)),
            walferry.oracle_immediately(format('CREATE MATERIALIZED VIEW LOG ON %s WITH PRIMARY KEY, SEQUENCE', source.reference)),
            format($sql$BEGIN
        SELECT '"' || m.log_owner || '"."' || m.log_table || '"' INTO log_reference FROM all_mview_logs m WHERE m.log_owner = %s AND m.master = %s;
        %s;
    EXCEPTION WHEN OTHERS THEN
        %s;
        RAISE;
    END$sql$, walferry.oracle_literal(listed ->> 'owner'), walferry.oracle_literal(listed ->> 'name'),
                   format(comment, walferry.oracle_literal(' IS ' || walferry.oracle_literal(t.log_name))),
                   walferry.oracle_immediately('DROP MATERIALIZED VIEW LOG ON ' || source.reference))];
    ELSE
        statements := statements || ARRAY(SELECT walferry.oracle_immediately(s) FROM unnest(walferry.oracle_trigger_statements(t, source)) s)
                      || ('log_reference := ' || walferry.oracle_literal(name));
    END IF;
    statements := statements || ARRAY(
        SELECT format('IF USER <> %s THEN %s; END IF', walferry.oracle_literal(listed ->> 'user'),
                      walferry.oracle_immediately(format('GRANT %s TO %s', privilege, walferry.oracle_name(listed ->> 'user'))))
        FROM unnest(ARRAY['SELECT, DELETE ON ' || name, 'SELECT ON ' || walferry.oracle_name(listed ->> 'owner', upper(t.log_name) || 'S'),
                          'DEBUG ON ' || source.reference]) privilege
        WHERE listed -> 'user' <> listed -> 'owner');
    RETURN walferry.oracle_block('log_reference VARCHAR2(300);', statements || ARRAY[
        walferry.oracle_immediately(format('LOCK TABLE %s IN SHARE MODE WAIT %s', source.reference, walferry.oracle_lock_seconds())), 'COMMIT',
        format(comment, walferry.oracle_literal(' IS ' || walferry.oracle_literal(source.details ->> 'signature')))]);
END
$$;

-- For SQL*Plus or SQLcl.
CREATE FUNCTION walferry.oracle_setup_sql(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN source.is_logging THEN E'-- The log is in place.\n'
                ELSE E'SET DEFINE OFF\n' || walferry.oracle_create_block(t, source) || E'\n/\n' END
$$;

CREATE FUNCTION walferry.oracle_create_log(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'key-log refresh from Oracle has not been run against an Oracle server'
        USING DETAIL = 'It is written from the documentation, and tested only against a stand-in.',
              HINT = 'Run "make check-oracle" against a test server first, and walferry.compare_replica() before you switch.';
    IF EXISTS (SELECT FROM jsonb_array_elements(source.details -> 'columns') c WHERE c ->> 'kind' ~ 'LOB$') THEN
        RAISE WARNING 'a LOB of %.% that is written through its locator, without an INSERT or UPDATE of its row, may not be logged',
                      t.schema_name, t.table_name
            USING HINT = 'If the application does that, call walferry.compare_replica() after writes have stopped.';
    END IF;
    PERFORM walferry.oracle_run(t.server, walferry.oracle_create_block(t, source)) WHERE NOT source.is_logging;
END
$$;

CREATE FUNCTION walferry.oracle_drop_log(t walferry.key_log_table) RETURNS void
LANGUAGE sql AS $$ SELECT walferry.oracle_run(t.server, walferry.oracle_block('', walferry.oracle_drop_statements(t))) $$;

CREATE FUNCTION walferry.oracle_open_snapshot(server text, tables walferry.key_log_table[]) RETURNS text
LANGUAGE sql AS $$ SELECT server $$;

CREATE FUNCTION walferry.oracle_close_snapshot() RETURNS void
LANGUAGE sql AS $$ SELECT walferry.key_log_drop_fetched() $$;

-- The view of the entries, and the rows of their keys or all rows. A logged key without a row is only an
-- entry. The set operator takes no LOBs, so it has just the keys, and the rows are joined to it.
CREATE FUNCTION walferry.oracle_view(source walferry.key_log_shape, whole boolean) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    log jsonb := source.details -> 'log';
    key record;
BEGIN
    SELECT string_agg(format('l.%s AS %s', CASE WHEN log ->> 'kind' = 'TABLE' THEN k ELSE c ->> 'source' END, k), ', ') AS logged,
           string_agg('p.' || (c ->> 'source'), ', ') AS present, string_agg(format('r.%s = u.%s', c ->> 'source', k), ' AND ') AS match
    INTO key FROM walferry.key_log_key(source);
    RETURN format($sql$SELECT %1$s u.kind, u.id, %2$s
        FROM (SELECT CAST('entry' AS VARCHAR2(5)) AS kind, l.%3$s AS id, %4$s FROM %5$s l
              UNION ALL SELECT 'row', NULL, %6$s FROM %7$s p %8$s) u
        LEFT JOIN %7$s r ON u.id IS NULL AND %9$s$sql$,
        CASE WHEN NOT whole THEN '/*+ FIRST_ROWS(100) */' END,
        (SELECT string_agg(format('%s AS c%s', format(e ->> 'select', coalesce('u.' || m.k, 'r.' || (e ->> 'source'))), e ->> 'place'),
                           ', ' ORDER BY (e -> 'place')::integer)
         FROM jsonb_array_elements(source.details -> 'columns') e LEFT JOIN walferry.key_log_key(source) m ON m.c = e),
        log ->> 'id', key.logged, log ->> 'reference', key.present, source.reference,
        CASE WHEN NOT whole THEN format('WHERE (%s) IN (SELECT %s FROM %s l)', key.present, key.logged, log ->> 'reference') END, key.match);
END
$$;

-- The wrapper's error for a NUL names neither the row nor our column.
CREATE FUNCTION walferry.oracle_refuse_nul(t walferry.key_log_table, source walferry.key_log_shape, view text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key text := (SELECT string_agg(format('%s || REPLACE(%s, CHR(0), ''\0'')', walferry.oracle_literal(quote_ident(c ->> 'name') || ' = '),
                                          format(CASE c ->> 'kind' WHEN 'RAW' THEN 'RAWTOHEX(%s)' ELSE 'TO_CHAR(%s)' END, 'v.c' || (c ->> 'place'))),
                                   ' || '', '' || ') FROM walferry.key_log_key(source));
    suspect text := (SELECT 'CASE ' || string_agg(format('WHEN INSTR(v.c%s, CHR(0)) > 0 THEN %1$s', c ->> 'place'), ' ') || ' END'
                     FROM jsonb_array_elements(source.details -> 'columns') c WHERE c ->> 'kind' ~ 'CHAR|CLOB');
    found_row jsonb;
BEGIN
    IF suspect IS NULL THEN
        RETURN;
    END IF;
    FOR found_row IN SELECT * FROM walferry.oracle_read(t.server,
            format('SELECT %s AS place, %s AS row_key FROM (%s) v WHERE v.id IS NULL AND %1$s IS NOT NULL AND ROWNUM = 1', suspect, key, view), 'place key') LOOP
        PERFORM walferry.key_log_refuse_value(t, source.columns[(found_row ->> 'place')::integer], found_row ->> 'key', 'It has a NUL character.');
    END LOOP;
END
$$;

-- A key with a NUL that is only in the log was that of a row which has been mended since, and never
-- arrived. Its entry gets no key, and so asks for a reload. The wrapper has a buffer for each value of
-- each row that it prefetches.
CREATE FUNCTION walferry.oracle_entries(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                        target walferry.key_log_shape, whole boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    view text := walferry.oracle_view(source, whole);
    list record;
BEGIN
    SELECT string_agg(format('c%s %s', e ->> 'place', e ->> 'fetched'), ', ' ORDER BY (e -> 'place')::integer) AS definitions,
           string_agg(format(CASE WHEN m.k IS NOT NULL AND e ->> 'kind' ~ 'CHAR'
                                  THEN 'CASE WHEN v.id IS NULL OR INSTR(v.c%1$s, CHR(0)) = 0 THEN v.c%1$s END AS c%1$s' ELSE 'v.c%1$s' END,
                             e ->> 'place'), ', ' ORDER BY (e -> 'place')::integer) AS columns,
           CASE WHEN bool_or(e ->> 'kind' ~ '^LONG') THEN 'prefetch ''1'', max_long ''16777216'''
                WHEN bool_or(e ->> 'kind' ~ 'LOB|XML|JSON') THEN 'prefetch ''20''' ELSE 'prefetch ''200''' END AS options
    INTO list FROM jsonb_array_elements(source.details -> 'columns') e LEFT JOIN walferry.key_log_key(source) m ON m.c = e;
    BEGIN
        PERFORM walferry.oracle_attach(t.server, format('SELECT v.kind, v.id, %s FROM (%s) v', list.columns, view),
                                       'kind text, id numeric, ' || list.definitions, list.options);
        PERFORM walferry.key_log_fetch();
    EXCEPTION WHEN character_not_in_repertoire THEN
        PERFORM walferry.oracle_refuse_nul(t, source, view);
        RAISE;
    END;
    ANALYZE pg_temp.walferry_fetched (kind, id);
    RETURN (SELECT format('(SELECT id::bigint, %s FROM pg_temp.walferry_fetched f WHERE kind = ''entry'') source',
                          string_agg(format('f.c%s::%s AS %s', c ->> 'place', c ->> 'type', k), ', ')) FROM walferry.key_log_key(source));
END
$$;

CREATE FUNCTION walferry.oracle_source_rows(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                            target walferry.key_log_shape, from_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT walferry.key_log_fetched_rows(string_agg(format('f.c%s::%s AS %I', c ->> 'place', c ->> 'type', c ->> 'name'), ', '), target, from_id)
    FROM jsonb_array_elements(source.details -> 'columns') c
$$;

-- Attaches the "id" and the "place" of each entry.
CREATE FUNCTION walferry.oracle_attach_log(t walferry.key_log_table, OUT log jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    log := walferry.oracle_log(t);
    IF log IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('the log of %I.%I on server "%s" is gone', t.schema_name, t.table_name, t.server),
            HINT = 'Remove the table from the replica and add it again.';
    END IF;
    PERFORM walferry.oracle_attach(t.server, format('SELECT l.%s AS id, ROWIDTOCHAR(l.ROWID) AS place FROM %s l', log ->> 'id', log ->> 'reference'),
                                   'id numeric, place text', 'prefetch ''1000''');
END
$$;

CREATE FUNCTION walferry.oracle_log_ids(t walferry.key_log_table) RETURNS SETOF bigint
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.oracle_attach_log(t);
    RETURN QUERY EXECUTE 'SELECT id::bigint FROM pg_temp.walferry_remote';
    PERFORM walferry.key_log_detach();
END
$$;

-- A log has no index, so it is read once, and its entries are deleted by ROWID. The id is compared too,
-- since a new entry can take the ROWID of a deleted one. A constructor takes at most 999 arguments.
CREATE FUNCTION walferry.oracle_clean(t walferry.key_log_table, first_ids bigint[], last_ids bigint[]) RETURNS bigint
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    log jsonb := walferry.oracle_attach_log(t);
    batch record;
    total bigint := 0;
BEGIN
    PERFORM walferry.key_log_fetch();
    FOR batch IN EXECUTE $sql$
        SELECT string_agg(id::text, ', ') AS ids, string_agg(walferry.oracle_literal(place), ', ') AS places, count(*)
        FROM (SELECT id::bigint, place, row_number() OVER () - 1 AS number FROM pg_temp.walferry_fetched
              WHERE id::bigint IN (SELECT generate_series(first_id, last_id) FROM unnest($1, $2) AS u (first_id, last_id))) e
        GROUP BY number / 999$sql$ USING first_ids, last_ids
    LOOP
        PERFORM walferry.oracle_run(t.server, walferry.oracle_block(
            format(E'walferry_ids sys.odcinumberlist := sys.odcinumberlist(%s);\n    walferry_places sys.odcivarchar2list := sys.odcivarchar2list(%s);',
                   batch.ids, batch.places),
            ARRAY[format('FORALL walferry_i IN 1 .. walferry_ids.COUNT DELETE FROM %s l'
                         ' WHERE l.ROWID = CHARTOROWID(walferry_places(walferry_i)) AND l.%s = walferry_ids(walferry_i)',
                         log ->> 'reference', log ->> 'id')]));
        total := total + batch.count;
    END LOOP;
    PERFORM walferry.key_log_drop_fetched();
    RETURN total;
END
$$;

-- An identity is a default from a sequence too. LAST_NUMBER is past the values that a sequence has cached.
CREATE FUNCTION walferry.oracle_counters(t walferry.key_log_table) RETURNS TABLE (column_name text, last_value numeric, step bigint)
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := walferry.oracle_find_table(t);
    sequence text[];
    c jsonb;
BEGIN
    FOREACH c IN ARRAY ARRAY(SELECT walferry.oracle_read(t.server,
            'SELECT t.column_name, t.data_default FROM all_tab_columns t WHERE ' || (listed ->> 'condition'), 'name default') WHERE listed IS NOT NULL) LOOP
        sequence := regexp_match(c ->> 'default', '^\s*(?:"([^"]+)"\.)?"([^"]+)"\."?nextval"?\s*$', 'i');
        CONTINUE WHEN sequence IS NULL;
        RETURN QUERY
            SELECT walferry.oracle_fold(c ->> 'name'), min((r ->> 'next')::numeric - (r ->> 'step')::numeric), coalesce(min((r ->> 'step')::bigint), 1)
            FROM walferry.oracle_read(t.server, format(
                'SELECT s.last_number, s.increment_by FROM all_sequences s WHERE s.sequence_owner = %s AND s.sequence_name = %s',
                walferry.oracle_literal(coalesce(sequence[1], listed ->> 'owner')), walferry.oracle_literal(sequence[2])), 'next step') r;
    END LOOP;
END
$$;
