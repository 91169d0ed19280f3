
-- Key-log refresh: bringing one target table up to a snapshot of the source.
--
-- The rows of all changed keys are deleted, and then those that the source has are inserted. The
-- table never holds an old and a new row side by side, so unique values can change hands freely.

CREATE FUNCTION walferry.key_log_open_snapshot(server text, tables walferry.key_log_table[], OUT connection text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2)', walferry.key_log_routine(server, 'open_snapshot')) INTO connection USING server, tables;
END
$$;

CREATE FUNCTION walferry.key_log_close_snapshot(server text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s()', walferry.key_log_routine(server, 'close_snapshot'));
END
$$;

CREATE FUNCTION walferry.key_log_source_rows(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                             target walferry.key_log_shape, from_id bigint, OUT item text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2, $3, $4, $5)', walferry.key_log_routine(t.server, 'source_rows'))
    INTO item USING connection, t, source, target, from_id;
END
$$;

CREATE FUNCTION walferry.key_log_describe_source(connection text, t walferry.key_log_table) RETURNS walferry.key_log_shape
LANGUAGE plpgsql AS $$
DECLARE
    shape walferry.key_log_shape;
BEGIN
    EXECUTE format('SELECT * FROM %s($1, $2)', walferry.key_log_routine(t.server, 'describe')) INTO shape USING connection, t;
    RETURN shape;
END
$$;

CREATE FUNCTION walferry.key_log_describe_target(t walferry.key_log_table) RETURNS walferry.key_log_shape
LANGUAGE plpgsql SET quote_all_identifiers = off AS $$
DECLARE
    shape text;
BEGIN
    EXECUTE walferry.postgres_describe_query(t) INTO shape;
    RETURN shape::walferry.key_log_shape;
END
$$;

CREATE FUNCTION walferry.key_log_check_source(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name text := format('%I.%I on server "%s"', t.schema_name, t.table_name, t.server);
BEGIN
    IF source.reference IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('there is no logged table %s', name),
            HINT = CASE WHEN t.key_columns IS NULL THEN 'Give the schema and the table as they are in the catalog, without quotes.'
                        ELSE 'If it was dropped or renamed, remove the table from the replica.' END;
    ELSIF source.key_columns IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no key', name) || coalesce(' on ' || t.key_columns::text, ''),
            DETAIL = 'Key-log refresh needs a primary key, or a unique index on NOT NULL columns.',
            HINT = 'Add one. To change the key of a replicated table, remove the table from the replica first.';
    END IF;
END
$$;

CREATE FUNCTION walferry.key_log_check_logging(t walferry.key_log_table, source walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    is_postgres boolean := (SELECT d.dialect = 'postgres' FROM walferry.key_log_dialects() d WHERE d.server = t.server);
BEGIN
    IF NOT source.is_logging THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('changes to %I.%I on server "%s" are not being logged', t.schema_name, t.table_name, t.server),
            DETAIL = format(CASE WHEN is_postgres THEN 'One of its triggers %s_* is missing, or is not ENABLE ALWAYS.'
                                 ELSE 'One of the objects %s* is missing or cannot be seen, or a key column has changed.' END, t.log_name),
            HINT = CASE WHEN is_postgres THEN 'Enable it, and the next refresh reloads the table. Or remove' ELSE 'Remove' END ||
                   ' the table from the replica and add it again.';
    END IF;
END
$$;

-- A narrower type on the target would round values without a word. A type's schema may differ.
CREATE FUNCTION walferry.key_log_check_target(t walferry.key_log_table, source walferry.key_log_shape,
                                              target walferry.key_log_shape) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name text := format('%I.%I', t.schema_name, t.table_name);
    schema_prefix CONSTANT text := '^("([^"]|"")*"|[^".]*)\.';
    misfit record;
BEGIN
    IF target.reference IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('there is no logged table %s on the target', name),
            HINT = 'Remove the table from the replica, and add it again.';
    END IF;

    SELECT s.name, s.type, g.type AS target_type INTO misfit
    FROM unnest(source.columns, source.types) AS s (name, type)
    LEFT JOIN unnest(target.columns, target.types) AS g (name, type) ON g.name = s.name
    WHERE regexp_replace(s.type, schema_prefix, '') IS DISTINCT FROM regexp_replace(g.type, schema_prefix, '');
    IF FOUND THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('target table %s has no column "%s" of type %s', name, misfit.name, misfit.type),
            HINT = format(CASE WHEN misfit.target_type IS NULL THEN 'Run ALTER TABLE %s ADD %I %s.'
                               ELSE 'Run ALTER TABLE %s ALTER %I TYPE %s.' END, name, misfit.name, misfit.type);
    END IF;

    IF target.key_columns IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('target table %s lacks the source''s key', name),
            HINT = format('Run ALTER TABLE %s ADD PRIMARY KEY (%s).', name, walferry.key_log_list('%1$I', t.key_columns));
    END IF;

    -- Otherwise a new row could take the place of one that the source still has.
    SELECT k.name INTO misfit
    FROM unnest(t.key_columns, source.key_equalities, target.key_equalities, target.key_is_exact)
         AS k (name, on_source, on_target, is_exact)
    WHERE k.on_source <> k.on_target AND NOT k.is_exact;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the key of target table %s compares column "%s" differently from the source''s', name, misfit.name),
            HINT = 'Create the target table yourself, with a unique index that has the operator class and collation of the source''s.';
    END IF;
END
$$;

-- Copies the log to pg_temp.walferry_entries, noting which entries no refresh has merged yet.
CREATE FUNCTION walferry.key_log_fetch_entries(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                               target walferry.key_log_shape, whole boolean)
RETURNS void LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    entries text;
BEGIN
    EXECUTE format('SELECT %s($1, $2, $3, $4, $5)', walferry.key_log_routine(t.server, 'entries'))
    INTO entries USING connection, t, source, target, whole;
    PERFORM walferry.key_log_execute(format($sql$
        CREATE TEMP TABLE walferry_entries AS
        SELECT source.*, m.id IS NULL AS is_new
        FROM %s LEFT JOIN walferry.key_log_merged_id m ON m.log_name = %L AND m.id = source.id$sql$,
        entries, t.log_name));
    ANALYZE pg_temp.walferry_entries;
END
$$;

-- The source has run its triggers and checked its foreign keys, and here a cascade from the delete
-- would destroy rows. Returns the value to restore, if it changed session_replication_role.
CREATE FUNCTION walferry.key_log_silence_triggers(t walferry.key_log_table) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    target regclass := format('%I.%I', t.schema_name, t.table_name);
    previous text := current_setting('session_replication_role');
BEGIN
    IF previous = 'replica' OR NOT EXISTS (
        SELECT FROM pg_trigger
        WHERE tgrelid IN (SELECT target UNION SELECT relid FROM pg_partition_tree(target)) AND tgenabled = 'O'
        UNION ALL
        SELECT FROM pg_rewrite WHERE ev_class = target AND ev_enabled = 'O') THEN
        RETURN NULL;
    END IF;
    SET LOCAL session_replication_role = replica; -- some hosted services allow this, but not set_config()
    RETURN previous;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE insufficient_privilege USING
        MESSAGE = format('cannot keep the triggers and foreign keys of %s from firing', target),
        HINT = format('Run GRANT SET ON PARAMETER session_replication_role TO %I, or before PostgreSQL 15 '
                      'ALTER ROLE %1$I SET session_replication_role = replica.', current_user);
END
$$;

-- Deletes the rows of the keys logged from an id on, or all rows. Their keys and the target's own
-- columns are kept in pg_temp.walferry_deleted. The settings leave the planner only index probes.
CREATE FUNCTION walferry.key_log_delete_rows(target walferry.key_log_shape, own_columns text[], from_id bigint)
RETURNS bigint LANGUAGE plpgsql SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on AS $$
DECLARE
    deleted bigint;
BEGIN
    deleted := (walferry.key_log_execute(format(
        'CREATE TEMP TABLE walferry_deleted AS WITH d AS (DELETE FROM %s r %s RETURNING %s) TABLE d',
        target.reference,
        CASE WHEN from_id IS NOT NULL THEN
            format('USING (%s) l WHERE %s', walferry.key_log_distinct_keys('pg_temp.walferry_entries', target, from_id),
                   walferry.key_log_match('r.%1$I %3$s l.k%2$s', target)) END,
        walferry.key_log_list('r.%1$I', target.key_columns || own_columns))))[1];
    ANALYZE pg_temp.walferry_deleted;
    RETURN deleted;
END
$$;

-- A row that comes back keeps its values of the target's own columns; a new row gets their defaults.
CREATE FUNCTION walferry.key_log_insert_rows(source_rows text, target walferry.key_log_shape, copied_columns text[],
                                             own_columns text[], OUT returned bigint, OUT added bigint)
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    SELECT counts[1], counts[2] INTO returned, added FROM walferry.key_log_execute(format($sql$
        WITH s AS MATERIALIZED (SELECT * FROM %1$s),
        returned AS (
            INSERT INTO %2$s (%4$s) OVERRIDING SYSTEM VALUE
            SELECT %5$s FROM s JOIN pg_temp.walferry_deleted d ON %3$s RETURNING 1),
        added AS (
            INSERT INTO %2$s (%6$s) OVERRIDING SYSTEM VALUE
            SELECT %6$s FROM s WHERE NOT EXISTS (SELECT FROM pg_temp.walferry_deleted d WHERE %3$s) RETURNING 1)
        SELECT ARRAY[(SELECT count(*) FROM returned), (SELECT count(*) FROM added)]$sql$,
        source_rows, regexp_replace(target.reference, '^ONLY ', ''), walferry.key_log_match('s.%1$I %3$s d.%1$I', target),
        walferry.key_log_list('%1$I', copied_columns || own_columns),
        concat_ws(', ', walferry.key_log_list('s.%1$I', copied_columns), walferry.key_log_list('d.%1$I', own_columns)),
        walferry.key_log_list('%1$I', copied_columns)), selects_counts => true) counts;
END
$$;

CREATE FUNCTION walferry.key_log_replace_rows(connection text, t walferry.key_log_table, source walferry.key_log_shape,
                                              target walferry.key_log_shape, from_id bigint,
                                              OUT merged bigint, OUT deleted bigint)
LANGUAGE plpgsql AS $$
DECLARE
    writable text[] := ARRAY(SELECT name FROM unnest(target.columns, target.generated) AS c (name, generated) WHERE NOT generated);
    copied_columns text[] := ARRAY(SELECT name FROM unnest(writable) name WHERE name = ANY (source.columns));
    own_columns text[] := ARRAY(SELECT name FROM unnest(writable) name WHERE name <> ALL (source.columns));
    previous_role text := walferry.key_log_silence_triggers(t);
BEGIN
    deleted := walferry.key_log_delete_rows(target, own_columns, from_id);
    SELECT i.returned + i.added, deleted - i.returned INTO merged, deleted
    FROM walferry.key_log_insert_rows(walferry.key_log_source_rows(connection, t, source, target, from_id),
                                      target, copied_columns, own_columns) i;
    PERFORM walferry.key_log_execute('DROP TABLE pg_temp.walferry_deleted');
    IF previous_role IS NOT NULL THEN
        EXECUTE format('SET LOCAL session_replication_role = %L', previous_role);
    END IF;
END
$$;

-- Of the target it covers what loses copied values wholesale: a new table, a TRUNCATE or other
-- rewrite, and a column that was dropped and added again.
CREATE FUNCTION walferry.key_log_fingerprint(t walferry.key_log_table, source walferry.key_log_shape,
                                             target walferry.key_log_shape) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT encode(sha256(convert_to(concat_ws(' ', source.fingerprint, source.timeline, target.timeline,
               relation::oid, pg_relation_filenode(relation),
               ARRAY(SELECT a.attnum FROM pg_attribute a
                     WHERE a.attrelid = relation AND a.attname = ANY (source.columns) ORDER BY 1)), 'UTF8')), 'hex')
    FROM CAST(format('%I.%I', t.schema_name, t.table_name) AS regclass) relation
$$;

CREATE FUNCTION walferry.key_log_merge(connection text, t walferry.key_log_table, OUT merged bigint, OUT deleted bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    source walferry.key_log_shape := walferry.key_log_describe_source(connection, t);
    target walferry.key_log_shape := walferry.key_log_describe_target(t);
    fingerprint text;
    reload boolean;
    asked boolean;
    from_id bigint;
BEGIN
    PERFORM walferry.key_log_check_source(t, source), walferry.key_log_check_logging(t, source),
            walferry.key_log_check_target(t, source, target);
    IF source.is_log_exposed THEN
        RAISE WARNING 'the log of %.% on server "%" can lend its owner''s rights to the owner of that table or schema',
                      t.schema_name, t.table_name, t.server
            USING DETAIL = 'Release 0.1.0 created it.',
                  HINT = 'Remove the table from the replica, and add it again with replace => true.';
    END IF;

    -- After a change that the log cannot show, even the ids may be those of another log.
    fingerprint := walferry.key_log_fingerprint(t, source, target);
    reload := fingerprint IS DISTINCT FROM t.fingerprint;
    IF reload THEN
        DELETE FROM walferry.key_log_merged m WHERE m.log_name = t.log_name;
    END IF;

    -- An entry can ask for a reload. The log is then read again, since a dialect may fetch the rows with it.
    LOOP
        PERFORM walferry.key_log_fetch_entries(connection, t, source, target, reload);
        EXECUTE 'SELECT min(id), coalesce(bool_or(num_nulls(' || walferry.key_log_list('k%2$s', t.key_columns) || ') > 0), false)
                 FROM pg_temp.walferry_entries WHERE is_new' INTO from_id, asked;
        EXIT WHEN reload OR NOT asked;
        reload := true;
        PERFORM walferry.key_log_execute('DROP TABLE pg_temp.walferry_entries');
    END LOOP;
    IF reload OR from_id IS NOT NULL THEN
        SELECT * INTO merged, deleted
        FROM walferry.key_log_replace_rows(connection, t, source, target, CASE WHEN NOT reload THEN from_id END);
    ELSE
        SELECT 0, 0 INTO merged, deleted;
    END IF;

    EXECUTE $sql$
        INSERT INTO walferry.key_log_merged (log_name, first_id, last_id)
        SELECT $1, min(id), max(id)
        FROM (SELECT id, id - dense_rank() OVER (ORDER BY id) AS run FROM pg_temp.walferry_entries WHERE is_new) e
        GROUP BY run$sql$ USING t.log_name;
    PERFORM walferry.key_log_execute('DROP TABLE pg_temp.walferry_entries');
    UPDATE walferry.key_log_table k
    SET fingerprint = fingerprint, refreshed_at = clock_timestamp(), merged_rows = merged, deleted_rows = deleted
    WHERE k.log_name = t.log_name;
END
$$;

-- The tables are locked by now, so refreshes of a table take their snapshots in the order in which
-- they commit. The settings are those under which the source's text is read.
CREATE FUNCTION walferry.key_log_refresh(server text, tables walferry.key_log_table[])
RETURNS TABLE (schema_name name, table_name name, merged bigint, deleted bigint)
LANGUAGE plpgsql SET row_security = off SET lc_monetary = 'C' SET xmloption = content SET array_nulls = on
SET jit = off AS $$
DECLARE
    connection text;
    t walferry.key_log_table;
BEGIN
    connection := walferry.key_log_open_snapshot(server, tables);
    FOREACH t IN ARRAY tables LOOP
        RETURN QUERY SELECT t.schema_name, t.table_name, m.* FROM walferry.key_log_merge(connection, t) m;
    END LOOP;
    PERFORM walferry.key_log_close_snapshot(server);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    -- A connection outlives the transaction, and would go on holding locks on the source.
    PERFORM walferry.key_log_close_snapshot(server);
    RAISE;
END
$$;
