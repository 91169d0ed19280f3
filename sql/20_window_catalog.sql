
-- Change windows: their tables, and the helpers that publishers' and subscribers' functions share.
--
-- Helpers run with their caller's rights and search_path. They are meant for the SECURITY DEFINER
-- functions, and get no further than these tables' privileges when anyone else calls them.
--
-- None of this is dumped: a dump holds no slot, so a restored change set would have a gap.
--
-- A released function keeps its arguments and gets no overload: a dump's GRANT names it with its
-- arguments, and the manual's GRANT without. A released view keeps its columns, for SELECT *.

CREATE TABLE walferry.change_set (
    name text PRIMARY KEY,
    owner regrole NOT NULL,
    slot_name name NOT NULL UNIQUE,
    enabled boolean NOT NULL DEFAULT true,
    captured_lsn pg_lsn NOT NULL,       -- every commit that ends at or before this is stored
    captured_by xid8 NOT NULL,          -- the transaction that wrote captured_lsn
    purged_lsn pg_lsn NOT NULL,
    description text,
    begin_time timestamptz,
    end_time timestamptz,
    phase text NOT NULL DEFAULT 'capturing',    -- or 'waiting' or 'ended': see plugin/capture.h
    captured_at timestamptz             -- when the WAL stood at captured_lsn; release 0.1.0 did not say
);

CREATE TABLE walferry.change_table (
    storage regclass PRIMARY KEY,
    change_set text NOT NULL REFERENCES walferry.change_set,
    source regclass NOT NULL,
    source_attnums smallint[] NOT NULL, -- of the storage's columns after the control columns
    capture text NOT NULL,
    start_lsn pg_lsn NOT NULL,
    captured_rows bigint NOT NULL DEFAULT 0,
    purged_rows bigint NOT NULL DEFAULT 0,
    UNIQUE (change_set, source)
);

-- The window holds the commits that end in (window_start, window_end].
CREATE TABLE walferry.subscription (
    name text PRIMARY KEY,
    change_set text NOT NULL REFERENCES walferry.change_set,
    owner regrole NOT NULL,
    active boolean NOT NULL DEFAULT false,
    window_start pg_lsn NOT NULL,
    window_end pg_lsn NOT NULL,
    description text
);

-- The row counts are values of captured_rows, so that a backlog is known without a scan.
CREATE TABLE walferry.subscribed_table (
    view regclass PRIMARY KEY,
    subscription text NOT NULL REFERENCES walferry.subscription,
    storage regclass NOT NULL REFERENCES walferry.change_table,
    columns text[] NOT NULL,
    rows_at_start bigint NOT NULL,
    rows_at_end bigint NOT NULL
);

-- In the order of the storage, which plugin/change_table.c relies on.
CREATE VIEW walferry.control_column (position, name, type) AS
VALUES (1, 'cscn$', 'pg_lsn'), (2, 'rsid$', 'bigint'), (3, 'commit_timestamp$', 'timestamptz'),
       (4, 'xid$', 'xid'), (5, 'operation$', 'char(2)'), (6, 'changed_columns$', 'text[]'),
       (7, 'missing_columns$', 'text[]');

CREATE VIEW walferry.stored_column AS
SELECT t.change_set, t.storage, t.source, a.attnum, a.attname::text AS name, a.atttypid, a.atttypmod,
       s.attnum AS source_attnum
FROM walferry.change_table t
CROSS JOIN unnest(t.source_attnums) WITH ORDINALITY AS s (attnum, position)
JOIN pg_attribute a
  ON a.attrelid = t.storage AND a.attnum = s.position + (SELECT count(*) FROM walferry.control_column)
WHERE NOT a.attisdropped;

-- The user's event triggers expect the user's search_path and rights, so they do not fire.
CREATE FUNCTION walferry.execute_ddl(statements text) RETURNS void
LANGUAGE plpgsql SET session_replication_role = replica AS $$
BEGIN
    EXECUTE statements;
END
$$;

-- Takes back what ALTER DEFAULT PRIVILEGES has granted on a new relation, but for the readers' SELECT.
CREATE FUNCTION walferry.revoke_default_privileges(relation regclass, readers oid[]) RETURNS void
LANGUAGE sql AS $$
    SELECT walferry.execute_ddl(string_agg(format('REVOKE %s ON %s FROM %s', a.privilege_type, relation,
                                                  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END), '; '))
    FROM pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = relation AND a.grantee <> c.relowner AND NOT (a.privilege_type = 'SELECT' AND a.grantee = ANY (readers))
    HAVING count(*) > 0
$$;

-- Checks a list of column names against those on offer. NULL stands for all of them. A name that is
-- not there as it is spelled folds to lower case, as in SQL.
CREATE FUNCTION walferry.choose_columns(wanted text[], offered text[], relation regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen text[] := '{}';
    name text;
BEGIN
    IF cardinality(wanted) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the list of columns is empty',
            HINT = 'Pass NULL for all columns.';
    END IF;
    FOREACH name IN ARRAY coalesce(wanted, offered) LOOP
        IF name <> ALL (offered) AND lower(name COLLATE "C") = ANY (offered) THEN
            name := lower(name COLLATE "C");
        END IF;
        IF name IS NULL OR name <> ALL (offered) THEN
            RAISE undefined_column USING MESSAGE = format('column "%s" of %s is not available', name, relation),
                DETAIL = format('The available columns are %s.', offered);
        ELSIF name = ANY (chosen) THEN
            RAISE duplicate_column USING MESSAGE = format('column "%s" is listed twice', name);
        END IF;
        chosen := chosen || name;
    END LOOP;
    RETURN chosen;
END
$$;

CREATE FUNCTION walferry.check_name(kind text, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(octet_length(name), 0) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_name USING MESSAGE = format('the name of a %s must have 1 to 63 bytes', kind);
    END IF;
END
$$;

CREATE FUNCTION walferry.check_owner(kind text, name text, owner regrole) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_has_role(walferry.caller(), owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s "%s"', kind, name);
    END IF;
END
$$;

-- An update, not a mere lock: under REPEATABLE READ, whoever has an older snapshot of the set's
-- tables or subscriptions then fails instead of acting on it.
CREATE FUNCTION walferry.lock_change_set(set_name text, must_own boolean) RETURNS walferry.change_set
LANGUAGE plpgsql AS $$
DECLARE
    locked walferry.change_set;
BEGIN
    IF must_own THEN
        PERFORM walferry.check_owner('change set', name, owner) FROM walferry.change_set WHERE name = set_name;
    END IF;
    UPDATE walferry.change_set SET enabled = enabled WHERE name = set_name RETURNING * INTO locked;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('change set "%s" does not exist', set_name),
            HINT = 'The view walferry.change_sets lists them.';
    END IF;
    RETURN locked;
END
$$;

-- A job that reads without the set's lock holds this lock in shared mode. Whoever alters or drops a
-- change table waits for those jobs here, as it would deadlock with them or outdate the names in their queries.
CREATE FUNCTION walferry.lock_change_tables(set_name text, is_shared boolean) RETURNS void
LANGUAGE sql AS $$
    SELECT CASE WHEN is_shared THEN pg_advisory_xact_lock_shared(hashtext('walferry.change_table'), hashtext(set_name))
                ELSE pg_advisory_xact_lock(hashtext('walferry.change_table'), hashtext(set_name)) END
$$;

-- A FROM item that has the commit LSN and time of each row in these change tables.
CREATE FUNCTION walferry.stored_commits(storages regclass[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(%s) AS stored (lsn, commit_time)',
                  coalesce(string_agg(format('SELECT cscn$, commit_timestamp$ FROM %s', storage), ' UNION ALL '),
                           'SELECT NULL::pg_lsn, NULL::timestamptz'))
    FROM unnest(storages) storage
$$;

-- The first stored commit between two LSNs whose time is at least from_time; NULL if there is none.
-- Commit times are not quite in the order of the WAL, so each bound in time is turned into an LSN here.
CREATE FUNCTION walferry.first_commit(storages regclass[], after_lsn pg_lsn, before_lsn pg_lsn, from_time timestamptz,
                                      OUT lsn pg_lsn, OUT commit_time timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT * FROM %s WHERE lsn > $1 AND ($2 IS NULL OR lsn < $2) AND commit_time >= $3 ORDER BY lsn LIMIT 1',
                   walferry.stored_commits(storages))
    INTO lsn, commit_time USING after_lsn, before_lsn, from_time;
END
$$;

-- All that a subscriber's view needs to read besides the change table.
CREATE VIEW walferry.subscription_windows AS
SELECT name, window_start, window_end FROM walferry.subscription;

-- The subscriber owns the view, so the server checks its grant on the change table at every read.
CREATE FUNCTION walferry.create_window_view(view_name text, subscriber walferry.subscription,
                                            storage regclass, columns text[]) RETURNS regclass
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walferry.execute_ddl(format($view$
        CREATE VIEW %1$s AS
        SELECT %2$s operation$, cscn$, rsid$, xid$, commit_timestamp$, changed_columns$, missing_columns$
        FROM %3$s
        WHERE cscn$ > (SELECT w.window_start FROM walferry.subscription_windows w WHERE w.name = %4$L)
          AND cscn$ <= (SELECT w.window_end FROM walferry.subscription_windows w WHERE w.name = %4$L)$view$,
        view_name, (SELECT string_agg(format('%I, ', c), '') FROM unnest(columns) c), storage, subscriber.name));
    PERFORM walferry.revoke_default_privileges(view_name::regclass, '{}');
    PERFORM walferry.execute_ddl(format('ALTER VIEW %s OWNER TO %s', view_name, subscriber.owner));
    RETURN view_name::regclass;
END
$$;

-- The views that their owners have not dropped.
CREATE VIEW walferry.live_window_view AS
SELECT t.* FROM walferry.subscribed_table t
WHERE EXISTS (SELECT FROM pg_rewrite r
              JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
              WHERE r.ev_class = t.view AND d.refclassid = 'pg_class'::regclass AND d.refobjid = t.storage);
