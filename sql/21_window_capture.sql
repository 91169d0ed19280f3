
-- Change windows: from the slot into the change tables.
--
-- Moving a slot is not undone by a rollback or a crash, and storing rows is. So capture only peeks,
-- and stores the rows and the new position in one transaction, under the set's lock. The slot
-- follows later, to a position that is known to be committed and flushed.

CREATE FUNCTION walferry.store_changes(locked walferry.change_set, upto_lsn pg_lsn, tables walferry.change_table[])
RETURNS bigint[] LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'walferry_store_changes';

CREATE FUNCTION walferry.check_set_slot(locked walferry.change_set) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    problem text;
BEGIN
    SELECT CASE WHEN wal_status = 'lost' OR restart_lsn IS NULL THEN 'has lost WAL that it needs'
                WHEN confirmed_flush_lsn > locked.captured_lsn THEN 'was advanced by something else' END
    INTO problem
    FROM pg_replication_slots
    WHERE slot_name = locked.slot_name AND plugin = 'walferry' AND database = current_database();
    IF NOT FOUND THEN
        problem := 'does not exist';
    END IF;
    IF problem IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('change set "%s" has missed changes', locked.name),
            DETAIL = format('Its slot "%s" %s.', locked.slot_name, problem),
            HINT = 'Disable the set to read what it has stored. Then drop it, create it again, and reload its subscribers.';
    END IF;
END
$$;

-- Lets the slot catch up with what earlier transactions stored, or drops it if they ended the set.
-- Returns how far the WAL is flushed.
CREATE FUNCTION walferry.release_wal(locked walferry.change_set) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
DECLARE
    flushed_lsn pg_lsn := walferry.flush_wal();
BEGIN
    IF locked.captured_by = pg_current_xact_id() THEN
        RETURN flushed_lsn;
    END IF;
    IF locked.phase = 'ended' THEN
        PERFORM pg_drop_replication_slot(slot_name) FROM walferry.slots WHERE slot_name = locked.slot_name;
    ELSE
        PERFORM pg_replication_slot_advance(slot_name, locked.captured_lsn)
        FROM pg_replication_slots
        WHERE slot_name = locked.slot_name AND wal_status <> 'lost' AND confirmed_flush_lsn < locked.captured_lsn;
    END IF;
    RETURN flushed_lsn;
END
$$;

-- A view pins the types of the columns it reads, so the subscribers' views are made anew.
CREATE FUNCTION walferry.alter_storage(altered regclass, alteration text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    views walferry.subscribed_table[] :=
        ARRAY(SELECT ROW(v.*)::walferry.subscribed_table FROM walferry.live_window_view v WHERE storage = altered);
    names text[] := ARRAY(SELECT view::text FROM unnest(views));
    grants text[] := ARRAY(
        SELECT format('GRANT SELECT ON %s TO %s%s', v.view,
                      CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM unnest(views) v JOIN pg_class c ON c.oid = v.view, aclexplode(c.relacl) a
        WHERE a.privilege_type = 'SELECT');
    old_file oid := pg_relation_filenode(altered);
BEGIN
    IF cardinality(names) > 0 THEN
        PERFORM walferry.execute_ddl('DROP VIEW ' || array_to_string(names, ', '));
    END IF;
    PERFORM walferry.execute_ddl(format('ALTER TABLE %s %s', altered, alteration));
    IF pg_relation_filenode(altered) <> old_file THEN
        PERFORM set_config('walferry.rewritten_table', altered::text, true);
    END IF;
    FOR i IN 1 .. cardinality(views) LOOP
        UPDATE walferry.subscribed_table t
        SET view = walferry.create_window_view(names[i], s, t.storage, t.columns)
        FROM walferry.subscription s WHERE t.view = views[i].view AND s.name = t.subscription;
    END LOOP;
    PERFORM walferry.execute_ddl(array_to_string(grants, '; '));
END
$$;

-- Gives stored columns the types that their sources have now. A cast that involves any but the
-- built-in types could be anyone's code, which must not run with these rights.
-- store_changes() calls this between decoding and storing.
CREATE FUNCTION walferry.follow_types(set_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first_user_oid CONSTANT oid := 16384;
    changed record;
BEGIN
    FOR changed IN
        SELECT c.storage, c.name, a.attcollation, present.type, present.typmod,
               greatest(stored.type, present.type) < first_user_oid AS is_built_in
        FROM walferry.stored_column c
        JOIN pg_attribute a ON a.attrelid = c.source AND a.attnum = c.source_attnum AND NOT a.attisdropped
        CROSS JOIN walferry.base_type(c.atttypid, c.atttypmod) stored
        CROSS JOIN walferry.base_type(a.atttypid, a.atttypmod) present
        WHERE c.change_set = set_name AND (c.atttypid, c.atttypmod) <> (a.atttypid, a.atttypmod)
          AND (stored.type, stored.typmod) <> (present.type, present.typmod)
    LOOP
        PERFORM walferry.lock_change_tables(set_name, is_shared => false);
        BEGIN
            IF NOT changed.is_built_in THEN
                RAISE datatype_mismatch USING MESSAGE = 'only changes between built-in types are followed';
            END IF;
            -- The cast names no length, so that a value that is too long is refused, not cut.
            PERFORM walferry.alter_storage(changed.storage, format('ALTER %1$I TYPE %2$s%3$s USING %1$I::%4$s',
                changed.name, format_type(changed.type, changed.typmod),
                walferry.collate_clause(changed.attcollation), format_type(changed.type, -1)));
        EXCEPTION WHEN data_exception OR datatype_mismatch OR cannot_coerce OR dependent_objects_still_exist THEN
            RAISE datatype_mismatch USING
                MESSAGE = format('column "%s" of change table %s cannot follow its source to type %s',
                                 changed.name, changed.storage, format_type(changed.type, changed.typmod)),
                DETAIL = format('The cause: %s.', SQLERRM),
                HINT = 'Remove the cause, or drop the change table with walferry.drop_change_table() and create it again.';
        END;
    END LOOP;
END
$$;

-- A source is known by its OID, so the table that a migration puts in its place is not captured.
-- No error: the source's last changes, and those of the set's other tables, must still be read.
CREATE FUNCTION walferry.warn_of_silent_sources(tables walferry.change_table[]) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    silent record;
BEGIN
    -- pg_partition_tree() would lock the partitions for as long as a subscriber's job runs.
    FOR silent IN
        WITH RECURSIVE member (storage, relation) AS (
            SELECT t.storage, t.source::oid FROM unnest(tables) t
            UNION ALL
            SELECT m.storage, i.inhrelid FROM member m
            JOIN pg_class p ON p.oid = m.relation AND p.relkind = 'p' JOIN pg_inherits i ON i.inhparent = p.oid)
        SELECT m.storage, c.oid::regclass AS unlogged
        FROM member m LEFT JOIN pg_class c ON c.oid = m.relation
        WHERE c.oid IS NULL OR c.relkind = 'r' AND c.relpersistence <> 'p'
    LOOP
        IF silent.unlogged IS NULL THEN
            RAISE WARNING 'the source of change table % has been dropped', silent.storage
                USING DETAIL = 'A new table of the same name is not captured.',
                      HINT = 'Once its changes are read, drop it with walferry.drop_change_table().';
        ELSE
            RAISE WARNING 'change table % misses the changes of %, which is unlogged', silent.storage, silent.unlogged
                USING HINT = 'Run ALTER TABLE ... SET LOGGED, and reload its subscribers.';
        END IF;
    END LOOP;
END
$$;

-- Stores all that has been committed so far, and returns the number of rows. The settings are those
-- under which values are converted to a column's new type.
CREATE FUNCTION walferry.capture(locked walferry.change_set) RETURNS bigint
LANGUAGE plpgsql SET DateStyle = ISO SET TimeZone = UTC SET IntervalStyle = postgres
SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C' AS $$
DECLARE
    rewritten text := current_setting('walferry.rewritten_table', true);
    upto_lsn pg_lsn;
    upto_time timestamptz;
    tables walferry.change_table[];
    counts bigint[];
BEGIN
    IF locked.phase = 'ended' THEN
        PERFORM walferry.release_wal(locked);
        RETURN 0;
    ELSIF NOT locked.enabled THEN
        RETURN 0;
    ELSIF rewritten <> '' THEN
        -- Decoding would be refused: see reader_check.c. The rollback would undo the rewrite, so a job
        -- that captures twice would fail at every run.
        RAISE WARNING 'change set "%" captures no more in this transaction', locked.name
            USING DETAIL = format('Change table %s was rewritten in it, to follow a change of type.', rewritten),
                  HINT = 'The next transaction gets the changes that are waiting.';
        RETURN 0;
    END IF;
    PERFORM walferry.check_set_slot(locked);
    upto_lsn := walferry.release_wal(locked);
    upto_time := clock_timestamp();

    tables := ARRAY(SELECT t FROM walferry.change_table t WHERE t.change_set = locked.name);
    IF EXISTS (SELECT FROM unnest(tables) t WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = t.storage)) THEN
        RAISE undefined_table USING MESSAGE = format('a change table of set "%s" was dropped by hand', locked.name),
            HINT = 'Remove it from the set with walferry.drop_change_table().';
    END IF;
    IF locked.phase = 'capturing' OR upto_time >= locked.begin_time THEN
        counts := walferry.store_changes(locked, upto_lsn, tables);
    END IF;
    PERFORM walferry.warn_of_silent_sources(tables);

    UPDATE walferry.change_table t SET captured_rows = t.captured_rows + counts[i]
    FROM generate_subscripts(counts, 1) i WHERE t.storage = tables[i].storage AND counts[i] > 0;
    UPDATE walferry.change_set SET captured_lsn = upto_lsn, captured_by = pg_current_xact_id(), captured_at = upto_time
    WHERE name = locked.name;
    RETURN (SELECT coalesce(sum(n), 0) FROM unnest(counts) n);
END
$$;
