
-- Key-log refresh: its tables. All of it runs on the target, with the caller's rights and the
-- caller's user mapping.
--
-- None of this is dumped: the source's log is cleaned after the dump, so a restored copy would
-- miss changes without knowing.

CREATE TABLE walferry.key_log_table (
    log_name name PRIMARY KEY,          -- of the log and its trigger function, on the source
    server name NOT NULL,
    schema_name name NOT NULL,
    table_name name NOT NULL,
    key_columns text[] NOT NULL,
    fingerprint text,                   -- of both tables at the last refresh; NULL before the load
    refreshed_at timestamptz,
    merged_rows bigint,
    deleted_rows bigint,
    UNIQUE (schema_name, table_name)
);

-- Runs of log entries that are merged and not yet cleaned. A run has no gaps, since a gap can be
-- a source transaction that has yet to commit.
CREATE TABLE walferry.key_log_merged (
    log_name name NOT NULL REFERENCES walferry.key_log_table ON DELETE CASCADE,
    first_id bigint NOT NULL,
    last_id bigint NOT NULL,
    merged_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    PRIMARY KEY (log_name, first_id)
);

CREATE VIEW walferry.key_log_merged_id AS
SELECT log_name, generate_series(first_id, last_id) AS id FROM walferry.key_log_merged;

-- A table on either side. The first five arrays have an element per column.
CREATE TYPE walferry.key_log_shape AS (
    columns text[],
    types text[],
    collations text[],                  -- NULL for the type's own
    not_null boolean[],
    generated boolean[],
    key_columns text[],                 -- NULL if there is no usable key
    key_operators text[],               -- equality as the key's index has it
    reference text,                     -- how a query names just this table's rows
    owner text,
    is_logging boolean,
    fingerprint text,                   -- changes with whatever can change rows unseen by the log
    database text,                      -- tells one running database from another
    timeline integer,                   -- a new one may have lost transactions that the other side has seen
    key_collations text[],              -- COLLATE clauses, as the key's index has them
    key_orderings text[],               -- and its less-than operators
    key_equalities text[],              -- the same on two servers if they tell the same values apart
    key_is_exact boolean[],             -- whether only identical values are equal
    is_log_exposed boolean,             -- its trigger does not check the log, and others could gain by that
    details jsonb                       -- the dialect's own
);

-- A comma-separated list. In the template, %1$ is a name and %2$ its position.
CREATE FUNCTION walferry.key_log_list(template text, names text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(format(template, name, position), ', ' ORDER BY position)
    FROM unnest(names) WITH ORDINALITY AS u (name, position)
$$;

-- The same for a condition on the key, where %3$ is the column's collation and equality operator.
CREATE FUNCTION walferry.key_log_match(template text, shape walferry.key_log_shape) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(format(template, name, position, clause || ' ' || operator), ' AND ')
    FROM unnest(shape.key_columns, shape.key_collations, shape.key_operators)
         WITH ORDINALITY AS u (name, clause, operator, position)
$$;

-- A query for each key that a log has from an id on. DISTINCT compares as ORDER BY does, and so as
-- the key's index does. The type's default equality could take two of its keys for one.
CREATE FUNCTION walferry.key_log_distinct_keys(log text, shape walferry.key_log_shape, from_id bigint) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SELECT DISTINCT %s FROM %s WHERE id >= %s ORDER BY %s',
                  walferry.key_log_list('k%2$s %1$s AS k%2$s', shape.key_collations), log, from_id,
                  walferry.key_log_list('k%2$s USING %1$s', shape.key_orderings))
$$;

-- Runs a statement that can set off the user's code, such as a CHECK or an event trigger, under the
-- session's default search_path, which that code expects. The statement must qualify every name
-- outside pg_catalog. Returns the counts that it selects, or else its row count.
CREATE FUNCTION walferry.key_log_execute(statement text, selects_counts boolean DEFAULT false) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counts bigint[];
    row_count bigint;
BEGIN
    PERFORM set_config('search_path', concat_ws(', ', 'pg_catalog', nullif(set_config('search_path', NULL, true), '')), true);
    IF selects_counts THEN
        EXECUTE statement INTO counts;
        RETURN counts;
    END IF;
    EXECUTE statement;
    GET DIAGNOSTICS row_count = ROW_COUNT;
    RETURN ARRAY[row_count];
END
$$;

-- The wrapper of a server picks the dialect D, which is a file with these functions:
--
--   D_check_server     refuses a server that cannot serve
--   D_describe         gives a key_log_shape
--   D_setup_sql, D_create_log, D_drop_log, D_has_log
--   D_open_snapshot    gives the "connection" that the next three take, until D_close_snapshot
--   D_entries          gives a FROM item of the log's id and key; "whole" says that all rows will be wanted
--   D_source_rows      gives one of the rows, as of those entries, whose keys are logged from an id on; or of all
--   D_log_ids, D_clean
--   D_tables           lists a schema
--   D_counters         lists a table's columns that take their values from a counter
--   D_fold             optional: gives the target's spelling of a name
CREATE FUNCTION walferry.key_log_dialects() RETURNS TABLE (server name, wrapper name, dialect text)
LANGUAGE sql STABLE AS $$
    SELECT s.srvname, w.fdwname, substring(p.proname FROM '^(postgres|mysql|oracle)_fdw_handler$')
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    LEFT JOIN pg_proc p ON p.oid = w.fdwhandler
$$;

CREATE FUNCTION walferry.key_log_routine(server text, name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('walferry.%I', d.dialect || '_' || name) FROM walferry.key_log_dialects() d
    WHERE d.server = $1 AND d.dialect IS NOT NULL
$$;

-- The target's name for a schema or table that the user gave.
CREATE FUNCTION walferry.key_log_fold(server text, INOUT name text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF to_regproc(walferry.key_log_routine(server, 'fold')) IS NOT NULL THEN
        EXECUTE format('SELECT %s($1)', walferry.key_log_routine(server, 'fold')) INTO name USING name;
    END IF;
END
$$;
