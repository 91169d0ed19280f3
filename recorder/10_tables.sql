-- walferry's recorder of DDL. Event triggers describe what each command has changed, and write that
-- into the WAL for the client. It is plain SQL and PL/pgSQL, and needs the right to create event
-- triggers but no superuser. It runs in one transaction, and may be run again.

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;
SET LOCAL check_function_bodies = off;

DO $$
DECLARE
    publication name := (SELECT min(pubname) FROM pg_publication WHERE puballtables);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('walferry extension', 0));

    -- So that the user's event triggers do not fire for this DDL.
    BEGIN
        SET LOCAL session_replication_role = replica;
    EXCEPTION WHEN insufficient_privilege THEN NULL;
    END;

    -- The owner of the schema could swap what is in it.
    IF EXISTS (SELECT FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
               WHERE n.nspname = 'walferry' AND NOT r.rolsuper AND r.rolname <> current_user
                 AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtowner = r.oid)) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'schema "walferry" belongs to another role',
            HINT = 'Rename or drop the schema.';
    END IF;
    IF publication IS NOT NULL AND to_regclass('walferry.recorder_objects') IS NULL
       AND NOT coalesce(nullif(current_setting('walferry.allow_publication', true), '')::boolean, false) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('publication %I would include the tables of the DDL recorder', publication),
            DETAIL = 'A subscriber that lacks a published table stops at its first row.',
            HINT = 'Have the publication list its tables. Or create the recorder''s tables on each subscriber, '
                   'and run SET walferry.allow_publication = on first.';
    END IF;
END
$$;

CREATE SCHEMA IF NOT EXISTS walferry;

-- A row is deleted as soon as it is inserted: only the WAL keeps it.
CREATE TABLE IF NOT EXISTS walferry.ddl_records (id bigint PRIMARY KEY, format integer NOT NULL, body jsonb NOT NULL);

-- The replications that need the recording. "home" is this table's OID, which a restored dump lacks.
CREATE TABLE IF NOT EXISTS walferry.recorder_names (name text PRIMARY KEY, home oid NOT NULL, owns_extension boolean NOT NULL);

-- How each object, part and column was last seen. "number" is a column's. "unit" is the relation of
-- a part or a column, and else the object. "place" and "stamp" are of its row in the catalog.
CREATE TABLE IF NOT EXISTS walferry.recorder_objects (
    object oid, catalog oid, number integer, unit oid, describer text, place tid, stamp text,
    previous jsonb, description jsonb, PRIMARY KEY (object, catalog, number));

DO $$
BEGIN
    IF to_regclass('walferry.recorder_parts') IS NULL THEN
        CREATE INDEX recorder_parts ON walferry.recorder_objects (unit) WHERE object <> unit;
    END IF;
END
$$;
