
-- Key-log refresh: the dialect of MySQL and MariaDB, through mysql_fdw.
--
-- The wrapper has no transactions and runs no query of ours. So the source gets views, of which one
-- statement returns log entries and rows from one snapshot. The wrapper also ends a scan without an
-- error at a value that overflows its buffer, and when the connection is lost. So values travel as
-- ASCII, long ones in pieces, and a view counts what it has sent.
--
-- Beside the log L, whose name the triggers L_insert, L_update and L_delete share, there are:
--
--   L_state    a view: what the log and the views were made for, and when the server started
--   L_all      a view of the entries and all rows
--   L_new      a view of the entries and the rows of their keys
--   L_clean    a table of one row, whose trigger deletes the entries that an update lists
--
-- A row of L_all and L_new has a "kind":
--
--   entry      the log's "id", with the key in its columns
--   row        the columns as c1, c2 and so on; a long value is the "marker" +column:key's digest:pieces
--   piece      number "id" of the value that has this marker
--   count      "id" is the number of entries and rows, and "marker" the view's signature
--
-- A shape's details have the "columns", each with the templates that encode and decode it.

CREATE FUNCTION walferry.mysql_name(VARIADIC parts text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg('`' || replace(part, '`', '``') || '`', '.' ORDER BY place)
    FROM unnest(parts) WITH ORDINALITY AS u (part, place)
$$;

CREATE FUNCTION walferry.mysql_attach(server text, schema text, "table" text, definitions text) RETURNS void
LANGUAGE sql AS $$ SELECT walferry.key_log_attach(server, definitions, format('dbname %L, table_name %L', schema, "table")) $$;

-- Rows with these values, as objects of text. The source's own comparison ignores letter case.
CREATE FUNCTION walferry.mysql_read(server text, schema text, "table" text, columns text, wanted jsonb DEFAULT '{}')
RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.mysql_attach(server, schema, "table", walferry.key_log_list('%1$I text', string_to_array(columns, ' ')));
    RETURN QUERY EXECUTE format(
        'WITH r AS MATERIALIZED (SELECT * FROM pg_temp.walferry_remote WHERE %s) SELECT to_jsonb(r) FROM r WHERE to_jsonb(r) @> $1',
        coalesce((SELECT string_agg(format('%I = %L', key, value), ' AND ') FROM jsonb_each_text(wanted)), 'true'))
    USING wanted;
    PERFORM walferry.key_log_detach();
END
$$;

CREATE FUNCTION walferry.mysql_catalog(t walferry.key_log_table, view text, columns text, names text DEFAULT 'table_schema table_name')
RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT walferry.mysql_read(t.server, 'information_schema', view, names || ' ' || columns,
                               jsonb_build_object(split_part(names, ' ', 1), t.schema_name, split_part(names, ' ', 2), t.table_name))
$$;

-- A statement can only be the init_command of a connection. The option is set in a subtransaction
-- that is rolled back, so no other session ever sees it. The wrapper cannot be interrupted, so
-- MariaDB is given the session's timeouts, in a comment that only it reads.
CREATE FUNCTION walferry.mysql_execute(t walferry.key_log_table, statements text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    prefix text := '/*M! SET STATEMENT lock_wait_timeout = ' || walferry.key_log_lock_seconds() || ' FOR */ ';
    action text := (SELECT CASE WHEN 'init_command' IN (SELECT option_name FROM pg_options_to_table(srvoptions)) THEN 'SET' ELSE 'ADD' END
                    FROM pg_foreign_server WHERE srvname = t.server);
BEGIN
    IF NOT (SELECT pg_has_role(srvowner, 'USAGE') FROM pg_foreign_server WHERE srvname = t.server) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only the owner of server "%s" can change the log of %I.%I', t.server, t.schema_name, t.table_name),
            HINT = 'Call this as that role, or run on the source what walferry.source_setup_sql() returns.';
    END IF;
    FOREACH statement IN ARRAY statements LOOP
        BEGIN
            PERFORM walferry.key_log_execute(format('ALTER SERVER %I OPTIONS (%s init_command %L)', t.server, action, concat(prefix, statement)));
            PERFORM walferry.mysql_read(t.server, 'information_schema', 'ENGINES', 'engine');
            RAISE SQLSTATE 'WF001';
        EXCEPTION
            WHEN SQLSTATE 'WF001' THEN NULL;
            WHEN fdw_unable_to_establish_connection THEN
                RAISE fdw_error USING
                    MESSAGE = format('server "%s" did not run a statement: %s', t.server, regexp_replace(SQLERRM, '^failed to connect to MySQL: ', '')),
                    DETAIL = format('The statement began: %s', left(statement, 100)),
                    HINT = CASE WHEN SQLERRM ~ 'Lock wait' THEN 'Try again when the table has no long transaction.' ELSE
                           'Grant the mapped user what it lacks, or run on the source what walferry.source_setup_sql() returns.' END;
        END;
    END LOOP;
END
$$;

-- How a row of information_schema.COLUMNS travels: its "type" here, and templates for the source's
-- expression ("text" or "bytes") and for ours ("decode"). NULL for a type that is not known.
CREATE FUNCTION walferry.mysql_map_column(c jsonb, is_json boolean) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    kind text := c ->> 'data_type';
    charset text := c ->> 'character_set_name';
    unsigned boolean := c ->> 'column_type' ~ ' unsigned';
    digits text := CASE WHEN c ->> 'datetime_precision' <> '6' THEN '(' || (c ->> 'datetime_precision') || ')' ELSE '' END;
    raw CONSTANT text := 'CAST(%1$s AS BINARY)'; -- NULL beyond max_allowed_packet, which shows as missing pieces
    type text := CASE
        WHEN kind IN ('tinyint', 'year') OR kind = 'smallint' AND NOT unsigned THEN 'smallint'
        WHEN kind IN ('smallint', 'mediumint') OR kind = 'int' AND NOT unsigned THEN 'integer'
        WHEN kind = 'int' OR kind = 'bigint' AND NOT unsigned THEN 'bigint'
        WHEN kind = 'bigint' THEN 'numeric(20,0)'
        WHEN kind = 'decimal' THEN format('numeric(%s,%s)', c ->> 'numeric_precision', c ->> 'numeric_scale')
        WHEN kind = 'float' THEN 'real'
        WHEN kind = 'double' THEN 'double precision'
        WHEN kind = 'bit' THEN format('bit(%s)', c ->> 'numeric_precision')
        WHEN kind IN ('date', 'uuid') THEN kind
        WHEN kind = 'datetime' THEN format('timestamp%s without time zone', digits)
        WHEN kind = 'timestamp' THEN format('timestamp%s with time zone', digits)
        WHEN kind = 'time' THEN 'interval'
        WHEN kind IN ('inet4', 'inet6') THEN 'inet'
        WHEN kind = 'json' OR is_json THEN 'json'
        WHEN kind ~ '(binary|blob|point|linestring|polygon|geometry|collection)$' OR charset = 'binary' THEN 'bytea'
        WHEN kind IN ('char', 'varchar') THEN format('character varying(%s)', greatest((c ->> 'character_maximum_length')::bigint, 1))
        WHEN kind ~ 'text$' OR kind IN ('enum', 'set') THEN 'text' END;
BEGIN
    IF type IS NULL OR type !~ '^[a-z ]+(\([\d,]+\))?[a-z ]*$' OR charset !~ '^\w+$' THEN
        RETURN NULL;
    END IF;
    RETURN jsonb_build_object('type', type) || CASE
        WHEN type = 'bytea' THEN jsonb_build_object('bytes', CASE WHEN kind ~ 'blob$' THEN '%1$s' ELSE raw END, 'decode', '%s')

        -- A character that does not convert there and back would be changed. It becomes invalid UTF-8 instead.
        WHEN type IN ('json', 'text') OR kind IN ('char', 'varchar') THEN jsonb_build_object(
            'converted', coalesce(charset !~ '^utf8', false),
            'bytes', CASE WHEN coalesce(charset, 'utf8') ~ '^utf8' THEN raw ELSE format(
                'IF(CAST(CONVERT(CONVERT(%%1$s USING utf8mb4) USING %s) AS BINARY) <=> %s,'
                ' CAST(CONVERT(%%1$s USING utf8mb4) AS BINARY), 0xFF)', charset, raw) END,
            'decode', 'convert_from(%s, ''UTF8'')::' || CASE type WHEN 'json' THEN 'json' ELSE 'text' END)

        -- A float prints with too few digits, and a timestamp in the session's time zone.
        WHEN kind IN ('float', 'double') THEN jsonb_build_object('text', '%1$s + 0e0', 'decode', '%s::float8::' || type)
        WHEN kind = 'timestamp' THEN jsonb_build_object(
            'text', 'IF(%1$s IS NULL, NULL, IF(UNIX_TIMESTAMP(%1$s) > 0, CONCAT(UNIX_TIMESTAMP(%1$s)), ''0000-00-00''))',
            'decode', 'walferry.mysql_timestamp(%s)')
        WHEN kind = 'bit' THEN jsonb_build_object('text', format('LPAD(BIN(%%1$s), %s, 0)', c ->> 'numeric_precision'), 'decode', '%s::' || type)
        ELSE jsonb_build_object('text', '%1$s', 'decode', '%s::' || type) END;
END
$$;

-- From seconds since 1970. A zero date fails as that of any other type does.
CREATE FUNCTION walferry.mysql_timestamp(value text) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT CASE value WHEN '0000-00-00' THEN value::timestamptz ELSE to_timestamp(value::float8) END
$$;

CREATE FUNCTION walferry.mysql_columns(t walferry.key_log_table) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    checks text[] := '{}';
    columns jsonb := '[]';
    mapped jsonb;
    c jsonb;
BEGIN
    -- MariaDB's JSON is a text with this check.
    IF walferry.mysql_has_catalog(t, 'INNODB_SYS_TABLES') THEN
        checks := ARRAY(SELECT r ->> 'check_clause'
                        FROM walferry.mysql_catalog(t, 'CHECK_CONSTRAINTS', 'check_clause', 'constraint_schema table_name') r);
    END IF;
    FOR c IN SELECT r FROM walferry.mysql_catalog(t, 'COLUMNS',
                 'ordinal_position column_name data_type column_type is_nullable character_maximum_length numeric_precision '
                 'numeric_scale datetime_precision character_set_name collation_name') r
             ORDER BY (r ->> 'ordinal_position')::integer LOOP
        mapped := walferry.mysql_map_column(c, c ->> 'data_type' = 'longtext' AND
            ARRAY[format('json_valid(%s)', walferry.mysql_name(c ->> 'column_name')), format('json_valid("%s")', c ->> 'column_name')] && checks);
        IF mapped IS NULL OR octet_length(c ->> 'column_name') > 63 THEN
            RAISE feature_not_supported USING MESSAGE = format('column "%s" of %I.%I on server "%s" has %s', c ->> 'column_name',
                t.schema_name, t.table_name, t.server,
                CASE WHEN mapped IS NULL THEN format('the type %s, which is not supported', c ->> 'column_type')
                     ELSE 'a name of more than 63 bytes' END);
        END IF;
        columns := columns || (mapped || jsonb_build_object(
            'name', c ->> 'column_name', 'place', jsonb_array_length(columns) + 1, 'not_null', c ->> 'is_nullable' = 'NO',
            'definition', concat(c ->> 'column_type', ' COLLATE ' || (c ->> 'collation_name')),
            'long', mapped ? 'bytes' AND coalesce((c ->> 'character_maximum_length')::bigint > 4000, true)));
    END LOOP;
    RETURN columns;
END
$$;

CREATE FUNCTION walferry.mysql_has_catalog(t walferry.key_log_table, view text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT count(*) > 0 FROM walferry.mysql_read(t.server, 'information_schema', 'TABLES', 'table_schema table_name',
                                                 jsonb_build_object('table_schema', 'information_schema', 'table_name', view))
$$;

-- Which of the log's tables and views exist, by their endings.
CREATE FUNCTION walferry.mysql_log_parts(t walferry.key_log_table) RETURNS text[]
LANGUAGE sql AS $$
    SELECT coalesce(array_agg(substr(r ->> 'table_name', length(t.log_name) + 1)), '{}')
    FROM walferry.mysql_read(t.server, 'information_schema', 'TABLES', 'table_schema table_name',
                             jsonb_build_object('table_schema', t.schema_name)) r
    WHERE starts_with(r ->> 'table_name', t.log_name)
$$;

CREATE FUNCTION walferry.mysql_has_log(connection text, t walferry.key_log_table) RETURNS boolean
LANGUAGE sql AS $$ SELECT cardinality(walferry.mysql_log_parts(t)) > 0 $$;

-- TRUNCATE fires no trigger, nor does anything that is done to a partition. Each gives InnoDB's table
-- a new id. Its names have other characters than ASCII's letters and digits encoded, on some servers.
CREATE FUNCTION walferry.mysql_storage(t walferry.key_log_table) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    view text := CASE WHEN walferry.mysql_has_catalog(t, 'INNODB_SYS_TABLES') THEN 'INNODB_SYS_TABLES' ELSE 'INNODB_TABLES' END;
    pattern text := regexp_replace(t.schema_name || '/' || t.table_name, '[^A-Za-z0-9_]', '(@[0-9A-Za-z]{2,4}|[^A-Za-z0-9_])', 'g');
    ids text;
    problem text;
BEGIN
    BEGIN
        SELECT string_agg(r ->> 'table_id', ' ' ORDER BY r ->> 'table_id') INTO ids
        FROM walferry.mysql_read(t.server, 'information_schema', view, 'table_id name') r
        WHERE r ->> 'name' ~* ('^' || pattern || '(@@@)?(#p#.*)?$');
    EXCEPTION WHEN fdw_unable_to_create_execution THEN
        IF SQLERRM !~ 'PROCESS' THEN
            RAISE;
        END IF;
        problem := SQLERRM;
    END;
    IF ids IS NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot tell whether %I.%I on server "%s" has been truncated', t.schema_name, t.table_name, t.server),
            DETAIL = coalesce(problem, format('information_schema.%s does not list it.', view)),
            HINT = 'Run GRANT PROCESS ON *.* there for the mapped user, and connect again.';
    END IF;
    RETURN ids;
END
$$;

CREATE FUNCTION walferry.mysql_check_server(server text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE feature_not_supported USING MESSAGE = 'key-log refresh from MySQL needs a database in UTF8';
    ELSIF NOT EXISTS (SELECT FROM pg_foreign_server WHERE srvname = server AND 'character_set=utf8mb4' = ANY (srvoptions)) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('server "%s" does not use the character set utf8mb4', server),
            HINT = format('Run ALTER SERVER %I OPTIONS (ADD character_set ''utf8mb4'').', server);
    END IF;
END
$$;

CREATE FUNCTION walferry.mysql_check_table(t walferry.key_log_table, kind text, engine text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name text := format('%I.%I on server "%s"', t.schema_name, t.table_name, t.server);
    cascading text;
BEGIN
    IF kind <> 'BASE TABLE' THEN
        RAISE feature_not_supported USING MESSAGE = format('table %s is of the type %s, which is not supported', name, kind);
    ELSIF engine IS DISTINCT FROM 'InnoDB' THEN
        RAISE feature_not_supported USING MESSAGE = format('table %s has the engine %s, which has no snapshots', name, engine),
            HINT = 'Change it to InnoDB.';
    END IF;
    SELECT string_agg(r ->> 'constraint_name', ', ') INTO cascading
    FROM walferry.mysql_catalog(t, 'REFERENTIAL_CONSTRAINTS', 'constraint_name update_rule delete_rule', 'constraint_schema table_name') r
    WHERE NOT ARRAY[r ->> 'update_rule', r ->> 'delete_rule'] <@ '{RESTRICT,NO ACTION}';
    IF cascading IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('table %s has a cascading foreign key: %s', name, cascading),
            DETAIL = 'The rows that CASCADE and SET NULL change fire no trigger, so the log would miss them.',
            HINT = 'Make it RESTRICT, and have the application or a trigger of the parent change the rows.';
    END IF;
END
$$;

CREATE FUNCTION walferry.mysql_find_key(t walferry.key_log_table, columns jsonb) RETURNS text[]
LANGUAGE sql AS $$
    SELECT walferry.key_log_choose_key(t, jsonb_agg(jsonb_build_object(
               'index', r -> 'index_name', 'is_primary', r ->> 'index_name' = 'PRIMARY', 'place', r -> 'seq_in_index',
               'name', r -> 'column_name', 'is_usable', c @> '{"not_null": true, "long": false}')))
    FROM walferry.mysql_catalog(t, 'STATISTICS', 'index_name non_unique seq_in_index column_name') r
    LEFT JOIN jsonb_array_elements(columns) c ON c -> 'name' = r -> 'column_name'
    WHERE r ->> 'non_unique' = '0'
$$;

-- A restart counts as a change, since a crash can lose what a refresh has seen.
CREATE FUNCTION walferry.mysql_describe(connection text, t walferry.key_log_table) RETURNS walferry.key_log_shape
LANGUAGE plpgsql AS $$
DECLARE
    listed jsonb := (SELECT r FROM walferry.mysql_catalog(t, 'TABLES', 'table_type engine create_time') r WHERE r ->> 'table_type' <> 'VIEW');
    shape walferry.key_log_shape;
    columns jsonb;
    state jsonb;
    triggers text[];
BEGIN
    IF listed IS NULL THEN
        RETURN shape;
    END IF;
    PERFORM walferry.mysql_check_table(t, listed ->> 'table_type', listed ->> 'engine');
    columns := walferry.mysql_columns(t);
    SELECT array_agg(c ->> 'name'), array_agg(c ->> 'type'), array_agg((c -> 'not_null')::boolean)
    INTO shape.columns, shape.types, shape.not_null FROM jsonb_array_elements(columns) c;
    shape.reference := walferry.mysql_name(t.schema_name, t.table_name);
    shape.key_columns := walferry.mysql_find_key(t, columns);
    shape.details := jsonb_build_object('columns', columns);
    shape.key_equalities := ARRAY(SELECT CASE WHEN c ->> 'type' ~ '^(text|character)' THEN 'texteq' END FROM walferry.key_log_key(shape));

    IF walferry.mysql_log_parts(t) @> '{"",_state,_clean,_all,_new}' THEN
        SELECT * INTO state FROM walferry.mysql_read(t.server, t.schema_name, t.log_name || '_state', 'log views started now');
    END IF;

    -- Each ALTER renews this time. Rows that are read after its second has passed have all that it stands for.
    IF (state ->> 'now')::timestamp - (listed ->> 'create_time')::timestamp BETWEEN '-1 s' AND '0 s' THEN
        PERFORM pg_sleep(1);
    END IF;
    triggers := ARRAY(SELECT r ->> 'created'
                      FROM walferry.mysql_catalog(t, 'TRIGGERS', 'trigger_name created', 'event_object_schema event_object_table') r
                      WHERE starts_with(r ->> 'trigger_name', t.log_name) ORDER BY r ->> 'trigger_name');

    -- The number is the format of the log and the views.
    shape.details := shape.details || jsonb_build_object('state', state, 'views', '1-' || left(encode(sha256(convert_to(columns::text, 'UTF8')), 'hex'), 32),
        'log', (SELECT '1-' || left(encode(sha256(convert_to(string_agg(concat_ws(' ', c -> 'name', c -> 'definition'), ' '), 'UTF8')), 'hex'), 32)
                FROM walferry.key_log_key(shape)));
    shape.is_logging := cardinality(triggers) = 3 AND coalesce(state -> 'log' = shape.details -> 'log', false);
    shape.fingerprint := concat_ws(' ', walferry.mysql_storage(t), listed ->> 'create_time', state ->> 'started', shape.details ->> 'views', triggers);
    RETURN shape;
END
$$;

-- A column's value as it travels, unless it is long.
CREATE FUNCTION walferry.mysql_encode(c jsonb, value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'CONVERT(' || format(coalesce('HEX(' || (c ->> 'bytes') || ')', 'CONCAT(' || (c ->> 'text') || ')'), value) || ' USING ascii)'
$$;

-- How many pieces a long value has, and the one of a number. 30,000 bytes fit the wrapper's buffer as
-- hex. Text that must be converted is cut first, or all of it would be converted for each piece.
CREATE FUNCTION walferry.mysql_pieces(c jsonb, value text, number text, OUT count text, OUT piece text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('CEIL(CHAR_LENGTH(%s) / 7500)', value), format(c ->> 'bytes', format('SUBSTRING(%s, %s * 7500 + 1, 7500)', value, number))
    WHERE c @> '{"converted": true}'
    UNION ALL
    SELECT format('CEIL(LENGTH(%s) / 30000)', value), format('SUBSTRING(%s, %s * 30000 + 1, 30000)', format(c ->> 'bytes', value), number)
    WHERE NOT c @> '{"converted": true}'
$$;

-- The view L_all, or L_new. Keys are matched by their collation, for the index, and then exactly.
-- Three digits of base 33 number the pieces of 1 GB.
CREATE FUNCTION walferry.mysql_view_sql(t walferry.key_log_table, source walferry.key_log_shape, whole boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    log text := walferry.mysql_name(t.schema_name, t.log_name);
    digit text := (SELECT string_agg(format('SELECT %s AS n', n), ' UNION ALL ') FROM generate_series(0, 32) n);
    nulls text := repeat(', NULL', cardinality(source.columns));
    number CONSTANT text := '((a.n * 33 + b.n) * 33 + c.n)';
    key record;
    list record;
    rows text;
BEGIN
    SELECT format('SHA2(CONCAT_WS('','', %s), 256)', string_agg(walferry.mysql_encode(c, 'l.' || k), ', ')) AS logged,
           format('SHA2(CONCAT_WS('','', %s), 256)', string_agg(walferry.mysql_encode(c, name), ', ')) AS present,
           string_agg(format('%s = l.%s AND %s = %s', name, k, walferry.mysql_encode(c, name), walferry.mysql_encode(c, 'l.' || k)), ' AND ') AS match
    INTO key FROM walferry.key_log_key(source), concat('r.', walferry.mysql_name(c ->> 'name')) name;
    rows := CASE WHEN whole THEN source.reference || ' r' ELSE format(
        '(SELECT MAX(id) AS id FROM %1$s l GROUP BY %2$s) d STRAIGHT_JOIN %1$s l ON l.id = d.id STRAIGHT_JOIN %3$s r ON %4$s',
        log, key.logged, source.reference, key.match) END;

    SELECT string_agg(format('%s AS c%s', CASE WHEN m.k IS NULL THEN 'NULL' ELSE walferry.mysql_encode(c, 'l.' || m.k) END, place), ', ' ORDER BY place) AS entry,
           string_agg(CASE WHEN long THEN format('IF(%1$s > 1, CONVERT(CONCAT(''+%2$s:'', %3$s, '':'', %1$s) USING ascii), %4$s)',
                                                 p.count, place, key.present, walferry.mysql_encode(c, name))
                           ELSE walferry.mysql_encode(c, name) END, ', ' ORDER BY place) AS row,
           string_agg(format('SELECT %s AS n', place), ' UNION ALL ') FILTER (WHERE long) AS long_places,
           format('CASE w.n %s END', string_agg(format('WHEN %s THEN %s', place, p.count), ' ') FILTER (WHERE long)) AS pieces,
           format('CASE w.n %s END', string_agg(format('WHEN %s THEN %s', place, p.piece), ' ') FILTER (WHERE long)) AS piece
    INTO list FROM jsonb_array_elements(source.details -> 'columns') e (value)
    LEFT JOIN walferry.key_log_key(source) m (key_column, k) ON m.key_column = e.value,
    LATERAL (SELECT value, (value -> 'place')::integer, (value -> 'long')::boolean, 'r.' || walferry.mysql_name(value ->> 'name')) x (c, place, long, name),
    walferry.mysql_pieces(c, name, number) p;

    RETURN concat_ws(E'\nUNION ALL ',
        format(E'CREATE OR REPLACE VIEW %s AS\nSELECT ''entry'' AS kind, l.id, NULL AS marker, NULL AS piece, %s FROM %s l',
               walferry.mysql_name(t.schema_name, t.log_name || CASE WHEN whole THEN '_all' ELSE '_new' END), list.entry, log),
        format('SELECT ''row'', NULL, NULL, NULL, %s FROM %s', list.row, rows),
        CASE WHEN list.long_places IS NOT NULL THEN format(
            'SELECT ''piece'', %7$s, CONVERT(CONCAT(''+'', w.n, '':'', %1$s, '':'', %2$s) USING ascii), CONVERT(HEX(%8$s) USING ascii)%3$s'
            ' FROM %4$s STRAIGHT_JOIN (%5$s) w ON %2$s > 1 STRAIGHT_JOIN (%6$s) a ON a.n * 1089 < %2$s'
            ' STRAIGHT_JOIN (%6$s) b ON (a.n * 33 + b.n) * 33 < %2$s STRAIGHT_JOIN (%6$s) c ON %7$s < %2$s',
            key.present, list.pieces, nulls, rows, list.long_places, digit, number, list.piece) END,
        format('SELECT ''count'', (SELECT COUNT(*) FROM %s) + (SELECT COUNT(*) FROM %s), CONVERT(%L USING ascii), NULL%s',
               log, rows, source.details ->> 'views', nulls));
END
$$;

-- The state comes last, and says that the rest is there. UUID_SHORT holds the time of the server's start.
CREATE FUNCTION walferry.mysql_view_statements(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[walferry.mysql_view_sql(t, source, true), walferry.mysql_view_sql(t, source, false),
                 format('CREATE OR REPLACE VIEW %s AS SELECT %L AS log, %L AS views, UUID_SHORT() >> 24 AS started, NOW() AS now',
                        walferry.mysql_name(t.schema_name, t.log_name || '_state'), source.details ->> 'log', source.details ->> 'views')]
$$;

-- The triggers go first, so that no write finds the log missing.
CREATE FUNCTION walferry.mysql_drop_statements(t walferry.key_log_table) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(format('DROP %s IF EXISTS %s', kind, walferry.mysql_name(t.schema_name, t.log_name || ending)) ORDER BY place)
    FROM unnest('{TRIGGER,TRIGGER,TRIGGER,VIEW,VIEW,VIEW,TABLE,TABLE}'::text[], '{_insert,_update,_delete,_state,_all,_new,_clean,""}'::text[])
         WITH ORDINALITY AS u (kind, ending, place)
$$;

-- A key column that is renamed or widened, or a log that is dropped, must not make writes fail. An
-- entry without a key asks for a reload instead. Cleaning deletes id by id, since a range would wait
-- for the entry of an open transaction that follows it.
CREATE FUNCTION walferry.mysql_create_statements(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    log text := walferry.mysql_name(t.schema_name, t.log_name);
    cleaner text := walferry.mysql_name(t.schema_name, t.log_name || '_clean');
    key record;
BEGIN
    SELECT string_agg(format('%s %s NULL', k, c ->> 'definition'), ', ') AS definitions,
           format('INSERT INTO %s (%s) VALUES (%s);', log, string_agg(k, ', '), string_agg('OLD.' || name, ', ')) AS log_old,
           format('INSERT INTO %s (%s) VALUES (%s);', log, string_agg(k, ', '), string_agg('NEW.' || name, ', ')) AS log_new,
           string_agg(format('%s <> %s', walferry.mysql_encode(c, 'OLD.' || name), walferry.mysql_encode(c, 'NEW.' || name)), ' OR ') AS changed
    INTO key FROM walferry.key_log_key(source), walferry.mysql_name(c ->> 'name') name;
    RETURN walferry.mysql_drop_statements(t) || ARRAY[
        format('CREATE TABLE %s (id BIGINT AUTO_INCREMENT PRIMARY KEY, %s) ENGINE = InnoDB COMMENT = ''walferry: changed keys''', log, key.definitions),
        format('CREATE TABLE %s (n INT PRIMARY KEY, runs TEXT, removed BIGINT) ENGINE = InnoDB', cleaner),
        format('INSERT INTO %s VALUES (1, NULL, 0)', cleaner),
        format($sql$CREATE TRIGGER %1$s BEFORE UPDATE ON %1$s FOR EACH ROW BEGIN
    DECLARE next_id, last_id BIGINT;
    SET NEW.removed = 0;
    WHILE LENGTH(NEW.runs) > 0 DO
        SET next_id = LEFT(NEW.runs, 20), last_id = SUBSTRING(NEW.runs, 21, 20), NEW.runs = SUBSTRING(NEW.runs, 41);
        WHILE next_id <= last_id DO
            DELETE FROM %2$s WHERE id = next_id;
            SET NEW.removed = NEW.removed + ROW_COUNT(), next_id = next_id + 1;
        END WHILE;
    END WHILE;
END$sql$, cleaner, log)] || ARRAY(
        SELECT format($sql$CREATE TRIGGER %1$s AFTER %2$s ON %3$s FOR EACH ROW BEGIN
    DECLARE EXIT HANDLER FOR 1146 BEGIN END;
    BEGIN
        DECLARE EXIT HANDLER FOR 1054, 1264, 1265, 1292, 1366, 1406 INSERT INTO %4$s () VALUES ();
        %5$s
    END;
END$sql$, walferry.mysql_name(t.schema_name, t.log_name || '_' || lower(event)), event, source.reference, log, body)
        FROM (VALUES ('INSERT', key.log_new), ('UPDATE', format('IF %s THEN %s END IF; %s', key.changed, key.log_old, key.log_new)),
                     ('DELETE', key.log_old)) v (event, body)) || walferry.mysql_view_statements(t, source);
END
$$;

-- For the mysql client. A log that is in order needs only its views.
CREATE FUNCTION walferry.mysql_setup_sql(t walferry.key_log_table, source walferry.key_log_shape) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT E'SET NAMES utf8mb4;\nDELIMITER //\n' || array_to_string(
        CASE WHEN source.is_logging THEN walferry.mysql_view_statements(t, source) ELSE walferry.mysql_create_statements(t, source) END,
        E'//\n') || E'//\nDELIMITER ;\n'
$$;

CREATE FUNCTION walferry.mysql_create_log(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE sql AS $$
    SELECT walferry.mysql_execute(t, walferry.mysql_create_statements(t, source)) WHERE NOT source.is_logging
$$;

CREATE FUNCTION walferry.mysql_drop_log(t walferry.key_log_table) RETURNS void
LANGUAGE sql AS $$
    SELECT walferry.mysql_execute(t, walferry.mysql_drop_statements(t)) WHERE walferry.mysql_has_log(t.server, t)
$$;

CREATE FUNCTION walferry.mysql_open_snapshot(server text, tables walferry.key_log_table[]) RETURNS text
LANGUAGE sql AS $$ SELECT server $$;

CREATE FUNCTION walferry.mysql_close_snapshot() RETURNS void
LANGUAGE sql AS $$ SELECT walferry.key_log_drop_fetched() $$;

CREATE FUNCTION walferry.mysql_refuse_incomplete() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE connection_failure USING MESSAGE = 'the rows from MySQL are incomplete',
        DETAIL = 'The connection was lost, the table was altered meanwhile, or a text is longer than the source''s max_allowed_packet.',
        HINT = 'Nothing is lost. Try again, in a new session if this one does not connect.';
END
$$;

CREATE FUNCTION walferry.mysql_join_pieces(wanted text) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    value bytea;
    pieces bigint;
BEGIN
    EXECUTE 'SELECT string_agg(decode(piece, ''hex''), '''' ORDER BY id), count(piece) FROM pg_temp.walferry_fetched WHERE marker = $1'
    INTO value, pieces USING wanted;
    IF pieces <> split_part(wanted, ':', 3)::bigint THEN
        PERFORM walferry.mysql_refuse_incomplete();
    END IF;
    RETURN value;
END
$$;

-- Our expression for a column of the fetched row "f".
CREATE FUNCTION walferry.mysql_decode(c jsonb) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(c ->> 'decode', format(CASE
        WHEN (c -> 'long')::boolean THEN 'CASE WHEN starts_with(f.c%1$s, ''+'') THEN walferry.mysql_join_pieces(f.c%1$s) ELSE decode(f.c%1$s, ''hex'') END'
        WHEN c ? 'bytes' THEN 'decode(f.c%1$s, ''hex'')' ELSE 'f.c%1$s' END, c ->> 'place'))
$$;

-- Looks for the row only once a column is known to have one that does not fit.
CREATE FUNCTION walferry.mysql_check_values(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key text := (SELECT string_agg(format('%L || %s', quote_ident(c ->> 'name') || ' = ', format(
                     CASE WHEN c ? 'bytes' THEN 'quote_literal(encode(decode(f.c%s, ''hex''), ''escape''))'
                          WHEN c ->> 'type' ~ 'with time zone' THEN '''FROM_UNIXTIME('' || f.c%s || '')''' ELSE 'f.c%s' END,
                     c ->> 'place')), ' || '', '' || ') FROM walferry.key_log_key(source));
    c jsonb;
    suspect record;
BEGIN
    FOR c IN SELECT value FROM jsonb_array_elements(source.details -> 'columns') WHERE value ->> 'type' ~ '^(date|time|text|character|json)' LOOP
        BEGIN
            EXECUTE format('SELECT count(%s) FROM pg_temp.walferry_fetched f WHERE kind = ''row''', walferry.mysql_decode(c));
            CONTINUE;
        EXCEPTION WHEN data_exception THEN
            NULL;
        END;
        BEGIN
            FOR suspect IN EXECUTE format('SELECT ctid, %s AS key FROM pg_temp.walferry_fetched f WHERE kind = ''row''', key) LOOP
                EXECUTE format('SELECT %s FROM pg_temp.walferry_fetched f WHERE ctid = $1', walferry.mysql_decode(c)) USING suspect.ctid;
            END LOOP;
        EXCEPTION WHEN data_exception THEN
            PERFORM walferry.key_log_refuse_value(t, c ->> 'name', suspect.key, SQLERRM);
        END;
    END LOOP;
END
$$;

-- Reads a view into pg_temp.walferry_fetched, and gives its entries. A key that does not fit was that
-- of a row which has been mended since, or is reported as a row's. So it only asks for a reload.
CREATE FUNCTION walferry.mysql_entries(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                       target walferry.key_log_shape, whole boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    complete boolean;
    keys text;
BEGIN
    IF source.details -> 'state' -> 'views' <> source.details -> 'views' THEN
        PERFORM walferry.mysql_execute(t, walferry.mysql_view_statements(t, source));
    END IF;
    PERFORM walferry.mysql_attach(t.server, t.schema_name, t.log_name || CASE WHEN whole THEN '_all' ELSE '_new' END,
                                  'kind text, id bigint, marker text, piece text, ' || walferry.key_log_list('c%2$s text', source.columns));
    PERFORM walferry.key_log_fetch();
    PERFORM walferry.key_log_execute('CREATE INDEX ON pg_temp.walferry_fetched (marker) WHERE marker IS NOT NULL');
    ANALYZE pg_temp.walferry_fetched (kind, id, marker);
    EXECUTE 'SELECT count(*) FILTER (WHERE kind IN (''entry'', ''row'')) = min(id) FILTER (WHERE kind = ''count'' AND marker = $1)
             FROM pg_temp.walferry_fetched' INTO complete USING source.details ->> 'views';
    IF complete IS NOT TRUE THEN
        PERFORM walferry.mysql_refuse_incomplete();
    END IF;
    PERFORM walferry.mysql_check_values(t, source);

    SELECT string_agg(format('%s AS %s', walferry.mysql_decode(c), k), ', ') INTO keys FROM walferry.key_log_key(source);
    BEGIN
        EXECUTE format('SELECT count(e) FROM (SELECT %s FROM pg_temp.walferry_fetched f WHERE kind = ''entry'') e', keys);
    EXCEPTION WHEN data_exception THEN
        SELECT string_agg(format('NULL::%s AS %s', c ->> 'type', k), ', ') INTO keys FROM walferry.key_log_key(source);
    END;
    RETURN format('(SELECT id, %s FROM pg_temp.walferry_fetched f WHERE kind = ''entry'') source', keys);
END
$$;

CREATE FUNCTION walferry.mysql_source_rows(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                           target walferry.key_log_shape, from_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT walferry.key_log_fetched_rows(string_agg(format('%s AS %I', walferry.mysql_decode(c), c ->> 'name'), ', '), target, from_id)
    FROM jsonb_array_elements(source.details -> 'columns') c
$$;

CREATE FUNCTION walferry.mysql_log_ids(t walferry.key_log_table) RETURNS SETOF bigint
LANGUAGE sql AS $$ SELECT (r ->> 'id')::bigint FROM walferry.mysql_read(t.server, t.schema_name, t.log_name, 'id') r $$;

-- Each update is one transaction there, of at most 1,000 runs of 100 ids.
CREATE FUNCTION walferry.mysql_clean(t walferry.key_log_table, first_ids bigint[], last_ids bigint[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    batch text;
    removed bigint;
    total bigint := 0;
BEGIN
    PERFORM walferry.mysql_attach(t.server, t.schema_name, t.log_name || '_clean', 'n integer, runs text, removed bigint');
    FOR batch IN
        SELECT string_agg(lpad(id::text, 20, '0') || lpad(least(id + 99, last_id)::text, 20, '0'), '')
        FROM (SELECT id, last_id, row_number() OVER () - 1 AS place
              FROM unnest(first_ids, last_ids) AS u (first_id, last_id), generate_series(first_id, last_id, 100) id) r
        GROUP BY place / 1000
    LOOP
        EXECUTE 'UPDATE pg_temp.walferry_remote SET runs = $1' USING batch;
        EXECUTE 'SELECT removed FROM pg_temp.walferry_remote' INTO STRICT removed;
        total := total + removed;
    END LOOP;
    PERFORM walferry.key_log_detach();
    RETURN total;
END
$$;

CREATE FUNCTION walferry.mysql_tables(server text, schema text) RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT r ->> 'table_name' FROM walferry.mysql_read(server, 'information_schema', 'TABLES', 'table_schema table_name table_type',
                                                       jsonb_build_object('table_schema', schema)) r
    WHERE r ->> 'table_type' IN ('BASE TABLE', 'SYSTEM VERSIONED')
$$;

CREATE FUNCTION walferry.mysql_counters(t walferry.key_log_table) RETURNS TABLE (column_name text, last_value numeric, step bigint)
LANGUAGE plpgsql AS $$
DECLARE
    next numeric := (SELECT r ->> 'auto_increment' FROM walferry.mysql_catalog(t, 'TABLES', 'auto_increment') r);
BEGIN
    RETURN QUERY SELECT r ->> 'column_name', next - 1, 1::bigint FROM walferry.mysql_catalog(t, 'COLUMNS', 'column_name extra') r
                 WHERE r ->> 'extra' ~ 'auto_increment';
END
$$;
