
-- Key-log refresh: what the dialects of other engines share.
--
-- They read through temporary foreign tables. One statement gives the log's entries and the rows, so
-- that one snapshot covers both. Its result is kept in pg_temp.walferry_fetched, where "kind" tells an
-- entry from a row, "id" is an entry's, and the table's columns are c1, c2 and so on. A shape's details
-- have the "columns", each with its "name" and "place".

-- The foreign table pg_temp.walferry_remote, until it is detached or fetched.
CREATE FUNCTION walferry.key_log_attach(server text, definitions text, options text) RETURNS void
LANGUAGE sql AS $$
    SELECT walferry.key_log_execute(format('CREATE FOREIGN TABLE pg_temp.walferry_remote (%s) SERVER %I OPTIONS (%s)', definitions, server, options))
$$;

CREATE FUNCTION walferry.key_log_detach() RETURNS void
LANGUAGE sql AS $$ SELECT walferry.key_log_execute('DROP FOREIGN TABLE pg_temp.walferry_remote') $$;

CREATE FUNCTION walferry.key_log_drop_fetched() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_temp.walferry_fetched') IS NOT NULL THEN
        PERFORM walferry.key_log_execute('DROP TABLE pg_temp.walferry_fetched');
    END IF;
END
$$;

CREATE FUNCTION walferry.key_log_fetch() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.key_log_drop_fetched();
    PERFORM walferry.key_log_execute('CREATE TEMP TABLE walferry_fetched AS TABLE pg_temp.walferry_remote');
    PERFORM walferry.key_log_detach();
END
$$;

-- A FROM item of the fetched rows "f" whose keys are logged from an id on, or of all.
CREATE FUNCTION walferry.key_log_fetched_rows(select_list text, target walferry.key_log_shape, from_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(SELECT * FROM (SELECT %s FROM pg_temp.walferry_fetched f WHERE kind = ''row'' OFFSET 0) r %s) source', select_list,
                  CASE WHEN from_id IS NOT NULL THEN
                      format('WHERE EXISTS (SELECT FROM pg_temp.walferry_entries l WHERE l.id >= %s AND %s)', from_id,
                             walferry.key_log_match('r.%1$I %3$s l.k%2$s', target)) END)
$$;

-- From the columns of all unique indexes: the known key if it is still one, and otherwise the best.
CREATE FUNCTION walferry.key_log_choose_key(t walferry.key_log_table, index_columns jsonb) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT coalesce(t.key_columns, array_agg(name ORDER BY place))
    FROM jsonb_to_recordset(index_columns) AS c (index text, is_primary boolean, place integer, name text, is_usable boolean)
    GROUP BY is_primary, index
    HAVING bool_and(is_usable IS TRUE) AND coalesce(array_agg(name) <@ t.key_columns AND array_agg(name) @> t.key_columns, true)
    ORDER BY is_primary DESC, index LIMIT 1
$$;

-- The key's columns in its order, each with its name in the log.
CREATE FUNCTION walferry.key_log_key(source walferry.key_log_shape) RETURNS TABLE (c jsonb, k text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT c, 'k' || place FROM unnest(source.key_columns) WITH ORDINALITY AS u (name, place)
    JOIN jsonb_array_elements(source.details -> 'columns') c ON c ->> 'name' = name ORDER BY place
$$;

-- How long this session would wait for a lock, or NULL if without end.
CREATE FUNCTION walferry.key_log_lock_seconds() RETURNS integer
LANGUAGE sql STABLE AS $$
    SELECT ceil(min(setting::integer) / 1000.0)::integer FROM pg_settings WHERE name IN ('lock_timeout', 'statement_timeout') AND setting <> '0'
$$;

CREATE FUNCTION walferry.key_log_refuse_value(t walferry.key_log_table, "column" text, key text, reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE data_exception USING
        MESSAGE = format('column "%s" of %I.%I on server "%s" has a value that PostgreSQL cannot hold, in the row with %s',
                         "column", t.schema_name, t.table_name, t.server, key),
        DETAIL = reason, HINT = 'Change that value on the source, and try again.';
END
$$;
