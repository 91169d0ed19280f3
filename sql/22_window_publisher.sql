
-- Change windows: the publisher's functions.

-- The same for a given database and set, so that a slot left by a rollback is found again.
CREATE FUNCTION walferry.set_slot_name(set_name text) RETURNS name
LANGUAGE sql STABLE AS $$
    SELECT format('walferry_set_%s_%s', left(regexp_replace(lower(set_name COLLATE "C"), '[^a-z0-9]', '_', 'g'), 30),
                  left(encode(sha256(convert_to(oid || ' ' || set_name, getdatabaseencoding())), 'hex'), 12))::name
    FROM pg_database WHERE datname = current_database()
$$;

-- A change set is a slot, which can read every table and fill the disk.
CREATE FUNCTION walferry.check_publisher() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (SELECT rolsuper OR rolreplication FROM pg_roles WHERE oid = walferry.caller()) THEN
        RAISE insufficient_privilege USING MESSAGE = 'must have the REPLICATION attribute to publish changes';
    END IF;
END
$$;

CREATE FUNCTION walferry.create_change_set(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    slot name := walferry.set_slot_name(name);
    start_lsn pg_lsn;
BEGIN
    PERFORM walferry.check_publisher(), walferry.check_name('change set', name);
    PERFORM pg_advisory_xact_lock(hashtext('walferry.change_set'), hashtext(slot));
    IF EXISTS (SELECT FROM walferry.change_set s WHERE s.name = name) THEN
        RAISE duplicate_object USING MESSAGE = format('change set "%s" already exists', name);
    END IF;

    PERFORM walferry.check_own_publications();

    -- A slot outlives the rollback of an earlier call. If it still works, it is as good as new.
    PERFORM pg_drop_replication_slot(slot) FROM walferry.slots s WHERE s.slot_name = slot AND s.wal_status = 'lost';
    SELECT s.confirmed_lsn INTO start_lsn FROM walferry.slots s WHERE s.slot_name = slot;
    IF NOT FOUND THEN
        IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
            RAISE active_sql_transaction USING MESSAGE = 'cannot create a change set in a transaction that has written',
                DETAIL = 'The server cannot create its slot there.', HINT = 'Call it in a transaction of its own.';
        END IF;
        start_lsn := walferry.create_slot(slot);
    END IF;

    INSERT INTO walferry.change_set (name, owner, slot_name, captured_lsn, captured_by, purged_lsn, captured_at)
    VALUES (name, walferry.caller(), slot, start_lsn, pg_current_xact_id(), start_lsn, now());
END
$$;

CREATE FUNCTION walferry.alter_change_set(name text, enabled boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM walferry.lock_change_set(name, must_own => true);
    IF enabled IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'enabled must be true or false';
    END IF;
    UPDATE walferry.change_set s SET enabled = enabled WHERE s.name = name;
END
$$;

CREATE FUNCTION walferry.comment_on_change_set(name text, description text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM walferry.lock_change_set(name, must_own => true);
    UPDATE walferry.change_set s SET description = description WHERE s.name = name;
END
$$;

CREATE FUNCTION walferry.check_not_ended(locked walferry.change_set) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF locked.phase = 'ended' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('change set "%s" has ended', locked.name),
            DETAIL = 'It has passed over the changes since its end time.', HINT = 'Create another set.';
    END IF;
END
$$;

-- Checks a new begin and end time, one of which is as it was. Capture cannot go back to apply them.
CREATE FUNCTION walferry.check_period(locked walferry.change_set, begin_time timestamptz, end_time timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    changed timestamptz := coalesce(nullif(begin_time, locked.begin_time), nullif(end_time, locked.end_time));
    reached timestamptz := coalesce(locked.captured_at, now());
BEGIN
    PERFORM walferry.check_not_ended(locked);
    IF end_time <= begin_time THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the end time must be later than the begin time',
            DETAIL = format('They would be %s and %s.', end_time, begin_time);
    ELSIF changed < reached THEN
        RAISE invalid_parameter_value USING MESSAGE = format('change set "%s" is already past %s', locked.name, changed),
            HINT = format('Pass %s or a later time.', reached);
    END IF;
END
$$;

CREATE FUNCTION walferry.set_begin_time(change_set text, begin_time timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    locked walferry.change_set := walferry.lock_change_set(change_set, must_own => true);
BEGIN
    IF begin_time IS NOT DISTINCT FROM locked.begin_time THEN
        RETURN;
    END IF;
    PERFORM walferry.check_period(locked, begin_time, locked.end_time);
    IF EXISTS (SELECT FROM walferry.change_table t WHERE t.change_set = change_set AND t.captured_rows > 0) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('change set "%s" has already begun', change_set),
            DETAIL = 'Its subscribers would miss the changes until the new begin time.',
            HINT = 'To pause capture, use walferry.alter_change_set().';
    END IF;
    UPDATE walferry.change_set s
    SET begin_time = begin_time, phase = CASE WHEN begin_time IS NULL THEN 'capturing' ELSE 'waiting' END
    WHERE s.name = change_set;
END
$$;

CREATE FUNCTION walferry.set_end_time(change_set text, end_time timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    locked walferry.change_set := walferry.lock_change_set(change_set, must_own => true);
BEGIN
    IF end_time IS NOT DISTINCT FROM locked.end_time THEN
        RETURN;
    END IF;
    PERFORM walferry.check_period(locked, locked.begin_time, end_time);
    UPDATE walferry.change_set s SET end_time = end_time WHERE s.name = change_set;
END
$$;

CREATE FUNCTION walferry.check_source(source regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE c.oid = source AND c.relkind IN ('r', 'p') AND c.relpersistence = 'p'
                     AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'walferry')) THEN
        RAISE wrong_object_type USING MESSAGE = format('cannot capture changes of %s', coalesce(source::text, 'NULL')),
            DETAIL = 'Only a user''s logged table, plain or partitioned, has its changes in the WAL.';
    END IF;
    IF NOT has_table_privilege(walferry.caller(), source, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', source);
    END IF;
END
$$;

-- Says what the WAL will not hold. Each partition has a replica identity of its own.
CREATE FUNCTION walferry.check_images(source regclass, columns text[], capture text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lacking record;
    hint text;
BEGIN
    SELECT i.relation, i.identifies_rows,
           EXISTS (SELECT FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
                   WHERE c.oid = i.relation AND c.reltoastrelid <> 0 AND a.attstorage <> 'p'
                     AND a.attname = ANY (columns) AND a.attname <> ALL (i.key_columns)) AS can_toast
    INTO lacking
    FROM walferry.replica_identities i
    WHERE i.relation IN (SELECT source UNION SELECT relid FROM pg_partition_tree(source))
      AND i.identity <> 'full' AND NOT columns <@ coalesce(i.key_columns, '{}')
    ORDER BY 2, 3 DESC, 1 LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    hint := format('Run ALTER TABLE %s REPLICA IDENTITY FULL', lacking.relation);
    IF capture <> 'new' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('capturing old values of %s needs REPLICA IDENTITY FULL', lacking.relation),
            DETAIL = 'Without it the WAL holds no more of an old row than its key.',
            HINT = hint || ', or pass capture => ''new''.';
    ELSIF NOT lacking.identifies_rows THEN
        RAISE WARNING 'updates and deletes of % will not say which row they changed', lacking.relation
            USING DETAIL = 'The table has no replica identity.', HINT = hint || ', or add a primary key.';
    ELSIF lacking.can_toast THEN
        RAISE NOTICE 'updates of % will lack large values that they leave unchanged', lacking.relation
            USING DETAIL = 'The column missing_columns$ names them.', HINT = hint || ' to capture them too.';
    END IF;
END
$$;

-- ANALYZE runs as the table's owner, a superuser, and a type that is not built in can bring anyone's
-- code along, such as a range's subtype_diff.
CREATE FUNCTION walferry.keep_analyze_off_user_types(storage regclass) RETURNS void
LANGUAGE sql AS $$
    SELECT walferry.execute_ddl(format('ALTER TABLE %s %s', storage,
                                       string_agg(format('ALTER %I SET STATISTICS 0', attname), ', ')))
    FROM pg_attribute WHERE attrelid = storage AND atttypid >= 16384 AND attstattarget IS DISTINCT FROM 0
    HAVING count(*) > 0
$$;

CREATE FUNCTION walferry.create_storage(set_name text, source regclass, columns text[]) RETURNS regclass
LANGUAGE plpgsql AS $$
DECLARE
    stem text := 'changes_' || set_name || '_' || (SELECT relname FROM pg_class WHERE oid = source);
    storage text;
    attempt integer := 1;
BEGIN
    WHILE octet_length(stem) > 56 LOOP
        stem := left(stem, -1);
    END LOOP;
    LOOP
        storage := format('walferry.%I', stem || coalesce('_' || nullif(attempt, 1), ''));
        EXIT WHEN to_regclass(storage) IS NULL;
        attempt := attempt + 1;
    END LOOP;

    -- A row can lack any value, so a NOT NULL domain gives way to its base type.
    PERFORM walferry.execute_ddl(format('CREATE TABLE %s (%s) USING heap', storage, concat_ws(', ',
        (SELECT string_agg(format('%I %s', name, type), ', ' ORDER BY position) FROM walferry.control_column),
        (SELECT string_agg(format('%I %s%s', a.attname,
                                  CASE WHEN b.not_null THEN format_type(b.type, b.typmod)
                                       ELSE format_type(a.atttypid, a.atttypmod) END,
                                  walferry.collate_clause(a.attcollation)), ', ' ORDER BY c.position)
         FROM unnest(columns) WITH ORDINALITY AS c (name, position)
         JOIN pg_attribute a ON a.attrelid = source AND a.attname = c.name
         CROSS JOIN walferry.base_type(a.atttypid, a.atttypmod) b))));
    PERFORM walferry.execute_ddl(format('CREATE INDEX ON %s (cscn$)', storage));
    PERFORM walferry.keep_analyze_off_user_types(storage::regclass);

    -- A default that was not set for this very schema must not show the source's rows to more roles.
    PERFORM walferry.revoke_default_privileges(storage::regclass, ARRAY(
        SELECT a.grantee FROM pg_default_acl d, aclexplode(d.defaclacl) a, pg_class c
        WHERE d.defaclobjtype = 'r' AND c.oid = source
          AND (d.defaclnamespace = 'walferry'::regnamespace
               OR NOT c.relrowsecurity AND has_table_privilege(a.grantee, source, 'SELECT'))));
    RETURN storage::regclass;
END
$$;

-- Returns the change table. The extension's owner keeps it, since capture and purge would run
-- whatever another owner attached to it.
CREATE FUNCTION walferry.create_change_table(change_set text, source regclass, columns text[] DEFAULT NULL,
                                             capture text DEFAULT 'both') RETURNS regclass
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    locked walferry.change_set := walferry.lock_change_set(change_set, must_own => true);
    storage regclass;
BEGIN
    PERFORM walferry.check_publisher(), walferry.check_source(source), walferry.check_not_ended(locked);
    capture := lower(capture COLLATE "C");
    IF capture IS NULL OR capture NOT IN ('old', 'new', 'both') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid value for capture: "%s"', capture),
            HINT = 'Use ''old'', ''new'' or ''both''.';
    END IF;
    IF EXISTS (SELECT FROM walferry.change_table t WHERE t.change_set = change_set AND t.source = source) THEN
        RAISE duplicate_object USING MESSAGE = format('change set "%s" already captures %s', change_set, source);
    END IF;

    EXECUTE format('LOCK TABLE %s IN ACCESS SHARE MODE', source);
    columns := walferry.choose_columns(columns,
        ARRAY(SELECT a.attname::text FROM pg_attribute a
              WHERE a.attrelid = source AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated <> 'v'
              ORDER BY a.attnum), source);
    PERFORM walferry.check_images(source, columns, capture);
    PERFORM walferry.check_own_publications();

    storage := walferry.create_storage(change_set, source, columns);
    PERFORM walferry.execute_ddl(format('GRANT SELECT ON %s TO %s WITH GRANT OPTION', storage, locked.owner));
    INSERT INTO walferry.change_table (storage, change_set, source, source_attnums, capture, start_lsn)
    VALUES (storage, change_set, source,
            ARRAY(SELECT a.attnum FROM unnest(columns) WITH ORDINALITY AS c (name, position)
                  JOIN pg_attribute a ON a.attrelid = source AND a.attname = c.name ORDER BY c.position),
            capture, pg_current_wal_insert_lsn());
    RETURN storage;
END
$$;

-- "relation" is the source or the change table, since the source may have been dropped.
CREATE FUNCTION walferry.find_storage(set_name text, relation regclass) RETURNS regclass
LANGUAGE plpgsql AS $$
DECLARE
    found_storage regclass := (SELECT storage FROM walferry.change_table
                               WHERE change_set = set_name AND relation IN (source, storage));
BEGIN
    IF found_storage IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('change set "%s" does not capture %s', set_name, relation);
    END IF;
    RETURN found_storage;
END
$$;

CREATE FUNCTION walferry.rename_change_table(change_set text, source regclass, new_name text) RETURNS regclass
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := parse_ident(new_name);
    name text := parts[cardinality(parts)];
    storage regclass;
BEGIN
    PERFORM walferry.lock_change_set(change_set, must_own => true);
    storage := walferry.find_storage(change_set, source);
    PERFORM walferry.check_name('change table', name);
    IF parts NOT IN (ARRAY[name], ARRAY['walferry', name]) THEN
        RAISE invalid_name USING MESSAGE = format('cannot name a change table "%s"', new_name),
            DETAIL = 'Change tables are in the schema walferry.';
    END IF;

    -- The DDL recorder, the key log and the update script create tables here later.
    IF name ~ '^(ddl_|recorder_|recording_|known_|key_log_|update_)' THEN
        RAISE reserved_name USING MESSAGE = format('cannot name a change table "%s"', new_name),
            DETAIL = format('The prefix "%s" is reserved for walferry''s own tables.', substring(name FROM '^(key_log_|[a-z]+_)'));
    END IF;
    IF to_regclass(format('walferry.%I', name)) IS DISTINCT FROM storage THEN
        PERFORM walferry.check_own_publications(), walferry.lock_change_tables(change_set, is_shared => false);
        PERFORM walferry.execute_ddl(format('ALTER TABLE %s RENAME TO %I', storage, name));
    END IF;
    RETURN storage;
END
$$;

CREATE FUNCTION walferry.capture_changes(change_set text) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT walferry.capture(locked) FROM walferry.lock_change_set($1, must_own => true) locked
$$;

-- Captures in a loop. A procedure that commits can have neither SECURITY DEFINER nor a search_path,
-- so it names each schema. It catches no error, since that could leave the slot acquired.
CREATE PROCEDURE walferry.run_capture(change_set text, pause interval DEFAULT '10 seconds', duration interval DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    stop_time pg_catalog.timestamptz := pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) duration;
    wake_time pg_catalog.timestamptz;
    has_ended boolean;
BEGIN
    IF (pause OPERATOR(pg_catalog.>) '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'pause must be greater than zero';
    ELSIF duration OPERATOR(pg_catalog.<) '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'duration must not be negative', HINT = 'Pass NULL for no limit.';
    END IF;
    LOOP
        -- At a stricter level, each subscriber's capture could make this one fail.
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

        -- Read first, because it takes one more capture to drop the slot of a set that has ended.
        has_ended := (SELECT s.phase OPERATOR(pg_catalog.=) 'ended' FROM walferry.change_set_details s
                      WHERE s.name OPERATOR(pg_catalog.=) change_set);
        PERFORM walferry.capture_changes(change_set);
        COMMIT;

        wake_time := pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) pause;
        EXIT WHEN has_ended OR wake_time OPERATOR(pg_catalog.>) stop_time;

        -- A statement keeps its snapshot while it sleeps, which holds back VACUUM and CREATE INDEX CONCURRENTLY.
        WHILE pg_catalog.clock_timestamp() OPERATOR(pg_catalog.<) wake_time LOOP
            PERFORM pg_catalog.pg_sleep_until(least(wake_time, pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) '1 second'));
            COMMIT;
        END LOOP;
    END LOOP;
END
$$;

-- The server refuses a DELETE from a published table that has no replica identity, and a publication
-- of all tables, or of their schema, takes in change tables. Without one, logging the purged rows would be a waste.
CREATE FUNCTION walferry.allow_purge(storage regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class c, pg_publication p
               WHERE c.oid = storage AND c.relreplident = 'd' AND p.pubdelete
                 AND (p.puballtables OR c.oid IN (SELECT relid FROM pg_get_publication_tables(p.pubname::text)))) THEN
        PERFORM walferry.execute_ddl(format('ALTER TABLE %s REPLICA IDENTITY FULL', storage));
    END IF;
END
$$;

-- One horizon for the whole set, so that a later subscriber never starts on part of a transaction.
CREATE FUNCTION walferry.purge(change_set text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    locked walferry.change_set := walferry.lock_change_set(change_set, must_own => true);
    horizon pg_lsn := least(locked.captured_lsn,
                            (SELECT min(s.window_start) FROM walferry.subscription s WHERE s.change_set = change_set));
    storage regclass;
    purged bigint;
    total bigint := 0;
BEGIN
    FOR storage IN SELECT t.storage FROM walferry.change_table t WHERE t.change_set = change_set LOOP
        PERFORM walferry.allow_purge(storage);
        EXECUTE format('DELETE FROM %s WHERE cscn$ <= $1', storage) USING horizon;
        GET DIAGNOSTICS purged = ROW_COUNT;
        UPDATE walferry.change_table t SET purged_rows = t.purged_rows + purged WHERE t.storage = storage;
        total := total + purged;
    END LOOP;
    UPDATE walferry.change_set s SET purged_lsn = horizon WHERE s.name = change_set;
    PERFORM walferry.release_wal(locked);
    RETURN total;
END
$$;

CREATE FUNCTION walferry.refuse_if_subscribed(what text, subscriptions text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(subscriptions) > 0 THEN
        RAISE dependent_objects_still_exist USING MESSAGE = format('%s has subscriptions', what),
            DETAIL = format('They are %s.', subscriptions),
            HINT = 'Drop them first, or pass force => true to drop their views and unread changes too.';
    END IF;
END
$$;

CREATE FUNCTION walferry.remove_change_table(removed regclass, force boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.lock_change_tables(change_set, is_shared => false) FROM walferry.change_table WHERE storage = removed;
    DELETE FROM walferry.subscribed_table WHERE storage = removed;
    DELETE FROM walferry.change_table WHERE storage = removed;
    IF EXISTS (SELECT FROM pg_class WHERE oid = removed AND relnamespace = 'walferry'::regnamespace) THEN
        PERFORM walferry.execute_ddl(format('DROP TABLE %s %s', removed, CASE WHEN force THEN 'CASCADE' END));
    END IF;
END
$$;

CREATE FUNCTION walferry.drop_change_table(change_set text, source regclass, force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    storage regclass;
BEGIN
    PERFORM walferry.lock_change_set(change_set, must_own => true);
    storage := walferry.find_storage(change_set, source);
    IF force IS NOT TRUE THEN
        PERFORM walferry.refuse_if_subscribed(format('change table %s', storage),
            ARRAY(SELECT DISTINCT t.subscription FROM walferry.subscribed_table t WHERE t.storage = storage ORDER BY 1));
    END IF;
    PERFORM walferry.remove_change_table(storage, force);
END
$$;

CREATE FUNCTION walferry.drop_change_set(name text, force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    slot name := walferry.set_slot_name(name);
    subscriptions text[];
BEGIN
    -- Only the slot is there if create_change_set() was rolled back.
    PERFORM pg_advisory_xact_lock(hashtext('walferry.change_set'), hashtext(slot));
    IF NOT EXISTS (SELECT FROM walferry.change_set s WHERE s.name = name)
       AND EXISTS (SELECT FROM walferry.slots s WHERE s.slot_name = slot) THEN
        PERFORM walferry.check_publisher();
        PERFORM pg_drop_replication_slot(slot);
        RETURN;
    END IF;

    PERFORM walferry.lock_change_set(name, must_own => true);
    subscriptions := ARRAY(SELECT s.name FROM walferry.subscription s WHERE s.change_set = name ORDER BY 1);
    IF force IS NOT TRUE THEN
        PERFORM walferry.refuse_if_subscribed(format('change set "%s"', name), subscriptions);
    END IF;
    PERFORM walferry.remove_change_table(t.storage, force) FROM walferry.change_table t WHERE t.change_set = name;
    PERFORM walferry.remove_subscription(s) FROM unnest(subscriptions) s;
    DELETE FROM walferry.change_set s WHERE s.name = name;
END
$$;

-- Dropping a slot cannot be rolled back, so it waits for the commit.
CREATE FUNCTION walferry.drop_set_slot() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_RELID = 'walferry.change_set'::regclass THEN
        PERFORM pg_drop_replication_slot(s.slot_name) FROM walferry.slots s
        WHERE s.slot_name = OLD.slot_name
          AND NOT EXISTS (SELECT FROM walferry.change_set c WHERE c.slot_name = s.slot_name);
    END IF;
    RETURN NULL;
END
$$;

CREATE CONSTRAINT TRIGGER drop_slot AFTER DELETE ON walferry.change_set
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION walferry.drop_set_slot();
ALTER TABLE walferry.change_set ENABLE ALWAYS TRIGGER drop_slot;
