
-- Change windows: a window that is bounded by rows or time.
--
-- All rows of a transaction have its commit LSN, and a window ends at such an LSN, so no bound can
-- split a transaction. The bounds count from the window's start: a job that failed after extending
-- gets no larger window the next time.

-- Where a window from start_lsn must end, given that all commits up to captured_lsn are stored.
CREATE FUNCTION walferry.bounded_window_end(storages regclass[], start_lsn pg_lsn, captured_lsn pg_lsn,
                                            max_rows bigint, max_span interval, end_time timestamptz) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
DECLARE
    commits text := walferry.stored_commits(storages);
    oldest record := walferry.first_commit(storages, start_lsn, NULL, '-infinity');
    stop_lsn pg_lsn;                    -- the first commit that stays out
    end_lsn pg_lsn;
BEGIN
    IF oldest.lsn IS NULL THEN
        RETURN captured_lsn;
    END IF;
    IF max_rows IS NOT NULL THEN
        EXECUTE format('SELECT lsn FROM %s WHERE lsn > $1 ORDER BY lsn OFFSET $2 LIMIT 1', commits)
        INTO stop_lsn USING start_lsn, max_rows;

        -- The oldest transaction gets in whatever its size, or the subscription would be stuck.
        IF stop_lsn = oldest.lsn THEN
            stop_lsn := (walferry.first_commit(storages, oldest.lsn, NULL, '-infinity')).lsn;
        END IF;
    END IF;
    IF max_span IS NOT NULL THEN
        stop_lsn := least(stop_lsn, (walferry.first_commit(storages, oldest.lsn, stop_lsn, oldest.commit_time + max_span)).lsn);
    END IF;
    IF end_time IS NOT NULL THEN
        stop_lsn := least(stop_lsn, (walferry.first_commit(storages, start_lsn, stop_lsn, end_time)).lsn);
    END IF;
    IF stop_lsn IS NULL THEN
        RETURN captured_lsn;
    END IF;

    EXECUTE format('SELECT lsn FROM %s WHERE lsn > $1 AND lsn < $2 ORDER BY lsn DESC LIMIT 1', commits)
    INTO end_lsn USING start_lsn, stop_lsn;

    -- Without the set's lock, a capture may have stored later commits meanwhile.
    RETURN least(coalesce(end_lsn, start_lsn), captured_lsn);
END
$$;

CREATE FUNCTION walferry.check_bounds(max_rows bigint, max_span interval, capture boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF max_rows < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_rows must be at least 1', HINT = 'Pass NULL for no limit.';
    ELSIF max_span <= '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_span must be greater than zero', HINT = 'Pass NULL for no limit.';
    ELSIF capture IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'capture must be true or false';
    END IF;
END
$$;

-- Returns the number of rows that the window's views now hold.
--
-- Without capture it does not lock the set. Rows and captured_lsn are committed together, and
-- purge() stays behind the window, so the rows that it counts stand still.
CREATE FUNCTION walferry.extend_bounded_window(name text, max_rows bigint DEFAULT NULL, max_span interval DEFAULT NULL,
                                               end_time timestamptz DEFAULT NULL, capture boolean DEFAULT true)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    locked walferry.subscription := walferry.lock_active_subscription(name);
    captured_lsn pg_lsn;
    storages regclass[];                -- one for each view, as the rows are counted
    storage regclass;
    end_lsn pg_lsn;
    added bigint;
BEGIN
    PERFORM walferry.check_bounds(max_rows, max_span, capture);
    IF capture THEN
        PERFORM walferry.capture(s) FROM walferry.lock_change_set(locked.change_set, must_own => false) s;
    ELSE
        PERFORM walferry.lock_change_tables(locked.change_set, is_shared => true);
    END IF;

    captured_lsn := (SELECT s.captured_lsn FROM walferry.change_set s WHERE s.name = locked.change_set);
    storages := ARRAY(SELECT t.storage FROM walferry.subscribed_table t JOIN pg_class c ON c.oid = t.storage
                      WHERE t.subscription = name);
    end_lsn := greatest(locked.window_end,
                        walferry.bounded_window_end(storages, locked.window_start, captured_lsn, max_rows, max_span, end_time));

    -- Also where nothing is added: an older snapshot sees no rows in a change table that was rewritten
    -- for a new type, and must fail on the row that alter_storage() updated.
    FOR storage IN SELECT DISTINCT unnest(storages) LOOP
        EXECUTE format('SELECT count(*) FROM %s WHERE cscn$ > $1 AND cscn$ <= $2', storage)
        INTO added USING locked.window_end, end_lsn;
        UPDATE walferry.subscribed_table t SET rows_at_end = t.rows_at_end + added
        WHERE t.subscription = name AND t.storage = storage;
    END LOOP;
    UPDATE walferry.subscription s SET window_end = end_lsn WHERE s.name = name;
    RETURN (SELECT coalesce(sum(t.rows_at_end - t.rows_at_start), 0)
            FROM walferry.subscribed_table t WHERE t.subscription = name);
END
$$;
