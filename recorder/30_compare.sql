
-- Finding what a DDL command has changed, at a cost in proportion to that, and with no lock on
-- anything of the user's.
--
-- recorder_objects has a row for each row of the catalogs that is described. The candidates are the
-- rows that the command names, and those near them that this transaction has written and whose stamp
-- is not the stored one. They are described without deparsing, and stored, which gives how they were
-- before. Only where a mark has changed is an expression deparsed: the command has then just made it,
-- and holds the locks that this needs.
--
-- Two commands meet at a stored row only where they meet in the catalog. In a serializable
-- transaction, a read of recorder_objects would take predicate locks, and two users' unrelated
-- commands would fail each other. INSERT ... ON CONFLICT takes none, so there nothing else reads it.

CREATE OR REPLACE FUNCTION walferry.recorder_may_read() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT current_setting('transaction_isolation') <> 'serializable'
$$;

CREATE OR REPLACE FUNCTION walferry.recorder_is_reserved(schema text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(starts_with($1, 'pg_') OR starts_with($1, 'walferry_fence')
                    OR $1 IN ('information_schema', 'walferry', 'walferry_state'), false)
$$;

-- For a catalog of objects that stand alone. NULL if they are not replicated.
CREATE OR REPLACE FUNCTION walferry.recorder_describer(catalog oid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN $1 = 'pg_namespace'::regclass THEN 'schema' WHEN $1 = 'pg_proc'::regclass THEN 'function'
                WHEN $1 = ANY ('{pg_extension,pg_type,pg_collation,pg_conversion,pg_operator,pg_opfamily,pg_opclass,pg_cast,pg_ts_parser,
                    pg_ts_template,pg_ts_dict,pg_ts_config,pg_foreign_data_wrapper,pg_foreign_server,pg_default_acl}'::regclass[])
                THEN substr($1::regclass::text, 4) END
$$;

-- For a catalog of a relation's parts: the column that has the relation.
CREATE OR REPLACE FUNCTION walferry.recorder_unit_column(catalog oid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE $1::regclass::text WHEN 'pg_constraint' THEN 'conrelid' WHEN 'pg_trigger' THEN 'tgrelid' WHEN 'pg_rewrite' THEN 'ev_class'
                                   WHEN 'pg_policy' THEN 'polrelid' WHEN 'pg_statistic_ext' THEN 'stxrelid' END
$$;

-- An object with a description under each place. The plans of the common kinds are kept.
CREATE OR REPLACE FUNCTION walferry.recorder_describe(describer text, places tid[], fields text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result jsonb;
BEGIN
    CASE describer
    WHEN 'relation' THEN
        RETURN (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_relation(places, fields));
    WHEN 'column' THEN
        RETURN (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_column(places, fields));
    WHEN 'sequence' THEN
        RETURN (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_sequence(places, fields));
    WHEN 'type' THEN
        RETURN (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_type(places, fields));
    WHEN 'function' THEN
        RETURN (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_function(places, fields));
    WHEN 'constraint' THEN
        result := (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_constraint(places, fields));
    WHEN 'index' THEN
        result := (SELECT jsonb_object_agg(place::text, description) FROM walferry.recorder_describe_index(places, fields));
    ELSE
        EXECUTE format('SELECT jsonb_object_agg(place::text, description) FROM walferry.%I($1, $2)', 'recorder_describe_' || describer)
        INTO result USING places, fields;
    END CASE;

    IF describer IN ('schema', 'extension', 'default_acl') THEN
        RETURN result;
    ELSIF describer IN ('constraint', 'index', 'trigger', 'rule', 'policy', 'statistics') THEN
        RETURN (SELECT jsonb_object_agg(key, description) FROM jsonb_each(result), walferry.recorder_complete_part(value));
    END IF;
    RETURN (SELECT jsonb_object_agg(key, description) FROM jsonb_each(result), walferry.recorder_complete_other(value));
END
$$;

-- The candidates among these objects of a catalog that recorder_describer knows, or among sequences.
-- With NULL: all that this transaction has written. It can see two versions of a row if its snapshot
-- is older than the catalog, and the one that it has written is the younger.
CREATE OR REPLACE FUNCTION walferry.recorder_find_objects(catalog oid, objects oid[]) RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result walferry.recorder_objects[];
BEGIN
    EXECUTE format(
        'SELECT ARRAY(SELECT DISTINCT ON (oid) ROW(oid, tableoid, 0, oid, %s, ctid, concat(xmin, ''/'', cmin), NULL, NULL)::walferry.recorder_objects
                      FROM %s c WHERE %s ORDER BY oid, age(xmin))',
        CASE catalog WHEN 'pg_proc'::regclass THEN $kind$CASE prokind WHEN 'a' THEN 'aggregate' ELSE 'function' END$kind$
                     WHEN 'pg_class'::regclass THEN '''sequence''' ELSE '$2' END,
        catalog::regclass,
        CASE WHEN objects IS NOT NULL THEN 'oid = ANY ($1)' ELSE
            'oid >= 2200 AND CASE WHEN age(xmin) > 0 THEN false WHEN NOT walferry.recorder_may_read() THEN true ELSE concat(xmin, ''/'', cmin)
                 IS DISTINCT FROM (SELECT stamp FROM walferry.recorder_objects WHERE (object, catalog, number) = (c.oid, c.tableoid, 0)) END' END)
    INTO result USING objects, walferry.recorder_describer(catalog);
    RETURN result;
END
$$;

-- The candidates among these relations, their columns, parts and sequences, and the foreign keys that
-- refer to them. "named" are candidates anyway, as "catalog/object/number". Of a "thorough" relation,
-- so is what was changed while nothing was recorded. A relation's own row is written by much that does
-- not change its description, and not by all that does, so its stamp is made of the values.
CREATE OR REPLACE FUNCTION walferry.recorder_find_parts(relations oid[], named text[], thorough oid[])
RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    may_read boolean := walferry.recorder_may_read();
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT ON (p.object, p.catalog, p.number)
               ROW(p.object, p.catalog, p.number, p.unit, p.describer, p.place, p.stamp, NULL, NULL)::walferry.recorder_objects
        FROM (SELECT oid, may_read AND oid = ANY (thorough) FROM unnest(relations) oid OFFSET 0) r (oid, is_thorough),
        LATERAL (
            SELECT oid, tableoid, 0, oid, 'relation', ctid, hashtextextended((
                       relname, relnamespace, relowner, relam, relfilenode, reltablespace, reltoastrelid, relpersistence, relrowsecurity,
                       relforcerowsecurity, relispopulated, relreplident, relispartition, relacl, reloptions, reloftype,
                       CASE WHEN NOT relispartition THEN ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid) END,
                       (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid LIMIT 1))::text, 0)::text, age(xmin)
            FROM pg_class c WHERE oid = r.oid
          UNION ALL
            SELECT attrelid, tableoid, attnum, attrelid, 'column', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_attribute
            WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND (r.is_thorough OR age(xmin) <= 0)
          UNION ALL
            SELECT x.oid, x.tableoid, 0, r.oid, 'index', x.ctid, concat(x.xmin, '/', x.cmin, '/', i.xmin, '/', i.cmin), least(age(x.xmin), age(i.xmin))
            FROM pg_index i, LATERAL (SELECT oid, tableoid, ctid, xmin, cmin FROM pg_class WHERE oid = i.indexrelid ORDER BY age(xmin) LIMIT 1) x
            WHERE i.indrelid = r.oid
          UNION ALL
            SELECT oid, tableoid, 0, conrelid, 'constraint', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_constraint
            WHERE conrelid = r.oid AND contype <> 'n'
          UNION ALL
            SELECT oid, tableoid, 0, tgrelid, 'trigger', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_trigger
            WHERE tgrelid = r.oid AND tgfoid NOT BETWEEN 1644 AND 1655 -- those of foreign keys
          UNION ALL
            SELECT oid, tableoid, 0, ev_class, 'rule', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_rewrite
            WHERE ev_class = r.oid AND ev_type <> '1'
          UNION ALL
            SELECT oid, tableoid, 0, polrelid, 'policy', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_policy WHERE polrelid = r.oid
          UNION ALL
            SELECT oid, tableoid, 0, stxrelid, 'statistics', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_statistic_ext WHERE stxrelid = r.oid
          UNION ALL
            SELECT o.* FROM pg_depend d, LATERAL (
                SELECT oid, tableoid, 0, oid, 'sequence', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_class
                WHERE d.classid = d.refclassid AND oid = d.objid AND relkind = 'S'
              UNION ALL
                SELECT oid, tableoid, 0, conrelid, 'constraint', ctid, concat(xmin, '/', cmin), age(xmin) FROM pg_constraint
                WHERE d.classid = 'pg_constraint'::regclass AND age(d.xmin) <= 0 AND oid = d.objid AND contype = 'f' OFFSET 0) o
            WHERE (d.refclassid, d.refobjid) = ('pg_class'::regclass, r.oid) AND d.refobjsubid > 0
          OFFSET 0
        ) p (object, catalog, number, unit, describer, place, stamp, age)
        WHERE CASE WHEN cardinality(named) > 0 AND concat_ws('/', p.catalog, p.object, p.number) = ANY (named) THEN true
                   WHEN p.age > 0 AND NOT r.is_thorough THEN false
                   WHEN NOT may_read THEN true
                   ELSE p.stamp IS DISTINCT FROM (SELECT k.stamp FROM walferry.recorder_objects k
                                                  WHERE (k.object, k.catalog, k.number) = (p.object, p.catalog, p.number)) END
        ORDER BY p.object, p.catalog, p.number, p.age);
END
$$;

-- The candidates among the columns of many partitions. They are mostly alike, and describing one is
-- far dearer than comparing it. So each takes the place of the first of its like, and has in "previous"
-- what is its own.
CREATE OR REPLACE FUNCTION walferry.recorder_find_columns(relations oid[]) RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    may_read boolean := walferry.recorder_may_read();
    named_not_null boolean := current_setting('server_version_num')::integer >= 180000;
BEGIN
    RETURN ARRAY(
        SELECT ROW(a.attrelid, 'pg_attribute'::regclass, a.attnum, a.attrelid, 'column', first_value(a.place) OVER (PARTITION BY (
                       a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation, a.attstorage, a.compression, a.attstattarget, a.attnotnull,
                       a.attmissingval, a.attislocal, a.attinhcount, a.attacl, a.attoptions, a.attfdwoptions, f.adbin,
                       ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = a.attrelid),
                       (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (a.attrelid, 'pg_class'::regclass, a.attnum) LIMIT 1),
                       CASE WHEN a.attgenerated <> '' OR a.attidentity <> '' OR a.attnotnull AND named_not_null THEN a.attrelid END)::text COLLATE "C"),
                   a.stamp, jsonb_build_object('layout', jsonb_build_array(a.attname, a.atttypid::int8, a.atttypmod, a.xid::text::int8, a.atthasmissing,
                                                                           coalesce(f.oid::int8, 0), coalesce(f.xid::text::int8, 0), a.attgenerated)),
                   NULL)::walferry.recorder_objects
        FROM (SELECT ''::"char" AS attcompression) older, unnest(relations) r (oid),
        LATERAL (SELECT *, ctid AS place, xmin AS xid, concat(xmin, '/', cmin) AS stamp, attcompression AS compression FROM pg_attribute
                 WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND age(xmin) <= 0 OFFSET 0) a
        LEFT JOIN LATERAL (SELECT oid, adbin, xmin AS xid FROM pg_attrdef WHERE a.atthasdef AND (adrelid, adnum) = (a.attrelid, a.attnum)
                           ORDER BY age(xmin) LIMIT 1) f ON true
        WHERE CASE WHEN NOT may_read THEN true ELSE a.stamp IS DISTINCT FROM (
            SELECT stamp FROM walferry.recorder_objects WHERE (object, catalog, number) = (a.attrelid, 'pg_attribute'::regclass, a.attnum)) END);
END
$$;

-- Stores these rows, or removes those without a description, and gives each with its previous one.
-- A row that another transaction is changing, or has changed since this one's snapshot, stays as it
-- is. Its stamp then makes it a candidate of the next command, and the client takes a change twice.
CREATE OR REPLACE FUNCTION walferry.recorder_store(items walferry.recorder_objects[]) RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql SET lock_timeout = '5ms' AS $$
DECLARE
    stored walferry.recorder_objects[];
    gone tid[];
    item walferry.recorder_objects := items[1];
BEGIN
    WITH written AS (
        INSERT INTO walferry.recorder_objects AS k SELECT * FROM unnest(items) ON CONFLICT (object, catalog, number) DO UPDATE
        SET unit = coalesce(excluded.unit, k.unit), describer = coalesce(excluded.describer, k.describer), place = excluded.place,
            stamp = excluded.stamp, previous = k.description, description = excluded.description
        RETURNING k, ctid, description IS NULL AS is_gone)
    SELECT array_agg(k), array_agg(ctid) FILTER (WHERE is_gone) INTO stored, gone FROM written;
    IF gone IS NOT NULL THEN
        DELETE FROM walferry.recorder_objects WHERE ctid = ANY (gone);
    END IF;
    RETURN stored;
EXCEPTION WHEN serialization_failure OR lock_not_available THEN
    IF cardinality(items) > 1 THEN
        RETURN walferry.recorder_store(items[:cardinality(items) / 2]) || walferry.recorder_store(items[cardinality(items) / 2 + 1:]);
    END IF;
    IF walferry.recorder_may_read() THEN
        SELECT coalesce(item.unit, min(k.unit)), coalesce(item.describer, min(k.describer)), (array_agg(k.description))[1]
        INTO item.unit, item.describer, item.previous
        FROM walferry.recorder_objects k WHERE (k.object, k.catalog, k.number) = (item.object, item.catalog, item.number);
    END IF;
    RETURN ARRAY[item];
END
$$;

-- Describes and stores the candidates, and gives those that were not stored just so. With
-- "known_only", one that was made while nothing was recorded is passed over.
CREATE OR REPLACE FUNCTION walferry.recorder_examine(candidates walferry.recorder_objects[], known_only boolean)
RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql AS $$
DECLARE
    may_read boolean := walferry.recorder_may_read();
    kind text;
    places tid[];
    described jsonb;
    items walferry.recorder_objects[] := '{}';
BEGIN
    FOR kind, places IN SELECT describer, array_agg(DISTINCT place) FROM unnest(candidates) GROUP BY 1 LOOP
        described := walferry.recorder_describe(kind, places, '{}');
        items := items || ARRAY(
            SELECT ROW(c.object, c.catalog, c.number, c.unit, kind, c.place, c.stamp, NULL, c.description)::walferry.recorder_objects
            FROM (SELECT object, catalog, number, unit, place, stamp, CASE WHEN previous IS NULL THEN described -> place::text
                                                                           ELSE described -> place::text || previous END AS description
                  FROM unnest(candidates) WHERE describer = kind OFFSET 0) c
            WHERE CASE WHEN c.description IS NULL THEN false
                       WHEN walferry.recorder_is_reserved(c.description ->> CASE kind WHEN 'schema' THEN 'name' ELSE 'schema' END) THEN false
                       WHEN NOT may_read THEN true
                       ELSE coalesce((SELECT k.stamp <> c.stamp OR k.description <> c.description FROM walferry.recorder_objects k
                                      WHERE (k.object, k.catalog, k.number) = (c.object, c.catalog, c.number)), NOT known_only) END);
    END LOOP;
    RETURN CASE WHEN cardinality(items) > 0 THEN walferry.recorder_store(items) ELSE items END;
END
$$;

-- REINDEX CONCURRENTLY gives an index another OID, and before version 17 no event trigger tells.
CREATE OR REPLACE FUNCTION walferry.recorder_follow_reindex(candidates walferry.recorder_objects[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    item walferry.recorder_objects;
    old walferry.recorder_objects;
BEGIN
    FOR item IN
        SELECT * FROM unnest(candidates) c WHERE c.describer = 'index'
          AND (SELECT true FROM walferry.recorder_objects k WHERE (k.object, k.catalog, k.number) = (c.object, c.catalog, 0)) IS NULL
          AND (SELECT true FROM walferry.recorder_objects k WHERE k.unit = c.unit AND k.object <> k.unit AND k.describer = 'index'
               AND (SELECT true FROM pg_index WHERE indexrelid = k.object LIMIT 1) IS NULL LIMIT 1)
    LOOP
        item.description := walferry.recorder_describe('index', ARRAY[item.place], '{}') -> item.place::text;
        SELECT * INTO old FROM walferry.recorder_objects k
        WHERE k.unit = item.unit AND k.object <> k.unit AND k.describer = 'index'
          AND k.description #> '{marks,definition}' = item.description #> '{marks,definition}'
          AND (SELECT true FROM pg_index WHERE indexrelid = k.object LIMIT 1) IS NULL
          AND NOT EXISTS (SELECT FROM pg_index i, LATERAL (SELECT relname FROM pg_class WHERE oid = i.indexrelid OFFSET 0) x
                          WHERE i.indrelid = item.unit AND i.indexrelid <> item.object AND x.relname = k.description ->> 'name' OFFSET 0)
        ORDER BY k.description -> 'name' = item.description -> 'name' DESC LIMIT 1;
        CONTINUE WHEN NOT FOUND;
        item.description := old.description || jsonb_build_object('id', item.object::int8);
        old.description := NULL;
        PERFORM walferry.recorder_store(ARRAY[old, item]);
    END LOOP;
END
$$;

-- Removes the parts and columns of these relations that are gone without a word, as when ALTER TYPE
-- makes an index anew. Gives those that nothing has taken the place of.
CREATE OR REPLACE FUNCTION walferry.recorder_find_lost(relations oid[]) RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql AS $$
DECLARE
    lost walferry.recorder_objects[];
BEGIN
    lost := ARRAY(
        SELECT ROW(k.object, k.catalog, k.number, NULL, NULL, NULL, NULL, NULL, NULL)::walferry.recorder_objects
        FROM unnest(relations) r (oid), LATERAL (
            SELECT object, catalog, number FROM walferry.recorder_objects WHERE unit = r.oid AND object <> unit
              AND CASE describer WHEN 'index' THEN (SELECT true FROM pg_index WHERE indexrelid = object LIMIT 1)
                  ELSE (SELECT true FROM pg_depend WHERE (classid, objid) = (catalog, object) LIMIT 1) END IS NULL
          UNION ALL
            SELECT k.* FROM pg_attribute a, LATERAL (SELECT object, catalog, number FROM walferry.recorder_objects
                                                     WHERE (object, catalog, number) = (a.attrelid, a.tableoid, a.attnum) OFFSET 0) k
            WHERE a.attrelid = r.oid AND a.attisdropped OFFSET 0) k);
    IF cardinality(lost) = 0 THEN
        RETURN lost;
    END IF;
    lost := walferry.recorder_store(lost);
    RETURN ARRAY(
        SELECT l FROM unnest(lost) l WHERE l.previous IS NOT NULL AND (l.describer = 'column' OR (
            SELECT true FROM walferry.recorder_objects k WHERE k.unit = l.unit AND k.object <> k.unit AND k.object <> l.object
              AND k.describer = l.describer AND k.description -> 'name' = l.previous -> 'name' LIMIT 1) IS NULL));
END
$$;

CREATE OR REPLACE FUNCTION walferry.recorder_descendants(relations oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    children oid[] := ARRAY(SELECT DISTINCT inhrelid FROM unnest(relations) r (oid),
                            LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = r.oid OFFSET 0) i);
BEGIN
    RETURN CASE WHEN children = '{}' THEN children ELSE children || walferry.recorder_descendants(children) END;
END
$$;

-- The tables that have just been attached or detached, or whose index has. The command names only the parent.
CREATE OR REPLACE FUNCTION walferry.recorder_find_movers() RETURNS oid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid LIMIT 1), c.oid) FROM pg_class c
        WHERE c.oid >= 16384 AND CASE
            WHEN age(c.xmin) > 0 OR c.relkind NOT IN ('r', 'p', 'f', 'i', 'I') OR c.relpersistence = 't' THEN false
            WHEN NOT walferry.recorder_may_read() THEN true
            ELSE c.relispartition <> (SELECT description ?| '{bound,parent_index}' FROM walferry.recorder_objects
                                      WHERE (object, catalog, number) = (c.oid, c.tableoid, 0)) END);
END
$$;

-- Examines these relations, and whatever else the command has reached through them. "dropped" is
-- what it has dropped of them.
CREATE OR REPLACE FUNCTION walferry.recorder_examine_relations(
    tag text, relations oid[], named text[], thorough oid[], dropped walferry.recorder_objects[])
RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql AS $$
DECLARE
    items walferry.recorder_objects[] := walferry.recorder_find_parts(relations, named, thorough);
    others oid[];
    has_columns boolean;
    has_parts boolean;
    changed boolean;
BEGIN
    IF NOT starts_with(tag, 'CREATE') AND walferry.recorder_may_read() AND 'index' IN (SELECT describer FROM unnest(items)) THEN
        PERFORM walferry.recorder_follow_reindex(items);
    END IF;
    items := walferry.recorder_examine(items, tag = 'COMMENT');
    IF tag = 'ALTER TABLE' AND walferry.recorder_may_read() THEN
        -- Foreign keys of other tables are made anew too.
        items := items || walferry.recorder_find_lost(ARRAY(
            SELECT unnest(thorough) UNION SELECT unit FROM unnest(items) WHERE describer = 'constraint' AND previous IS NULL));
    END IF;
    IF tag = 'COMMENT' OR NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY (relations) AND relhassubclass) THEN
        RETURN items;
    END IF;

    -- A command that has changed nothing of a parent has attached or detached, or has changed only children.
    -- ALTER TYPE makes indexes anew, even if it changes nothing of the column.
    SELECT bool_or(describer = 'column'),
           bool_or(description IS NOT NULL AND (describer IN ('constraint', 'trigger') OR describer = 'index' AND previous IS NULL
                                                OR describer = 'column' AND (previous #> '{marks,type}' <> description #> '{marks,type}'
                                                                             OR previous - 'layout' = description - 'layout'))),
           bool_or(previous - '{not_valid,layout}'::text[] IS DISTINCT FROM description - '{not_valid,layout}'::text[])
    INTO has_columns, has_parts, changed FROM unnest(items || dropped);
    IF EXISTS (SELECT FROM pg_class WHERE oid = ANY (relations) AND relkind <> 'p') THEN
        has_parts := true;
    ELSIF changed IS NOT TRUE AND tag IN ('ALTER TABLE', 'ALTER INDEX') AND cardinality(dropped) = 0 THEN
        others := walferry.recorder_find_movers();
        items := items || walferry.recorder_examine(
            walferry.recorder_find_parts(others || walferry.recorder_descendants(others), '{}', others), false);
    END IF;
    IF has_columns OR has_parts THEN
        others := walferry.recorder_descendants(relations);
        items := items || walferry.recorder_examine(
            CASE WHEN has_parts THEN walferry.recorder_find_parts(others, '{}', '{}') ELSE walferry.recorder_find_columns(others) END, false);
    END IF;
    RETURN items;
END
$$;

-- The server does not say what a GRANT or REVOKE was on, but this transaction has written their rows.
-- "columns" says whether any of those are in pg_attribute, which is the largest catalog by far.
CREATE OR REPLACE FUNCTION walferry.recorder_examine_granted(object_type text, columns boolean) RETURNS walferry.recorder_objects[]
LANGUAGE plpgsql AS $$
DECLARE
    may_read boolean := walferry.recorder_may_read();
    items walferry.recorder_objects[];
    granted walferry.recorder_objects[] := '{}';
BEGIN
    IF object_type NOT IN ('TABLE', 'SEQUENCE') THEN
        RETURN walferry.recorder_examine(walferry.recorder_find_objects(CASE
            WHEN object_type IN ('TYPE', 'DOMAIN') THEN 'pg_type' WHEN object_type = 'SCHEMA' THEN 'pg_namespace'
            WHEN object_type = 'FOREIGN DATA WRAPPER' THEN 'pg_foreign_data_wrapper'
            WHEN object_type = 'FOREIGN SERVER' THEN 'pg_foreign_server' ELSE 'pg_proc' END::regclass, NULL), true);
    END IF;

    -- One command can grant on thousands of tables, so they are not described again.
    SELECT array_agg(item) FILTER (WHERE (item).description IS NULL), array_agg(item) FILTER (WHERE (item).description IS NOT NULL)
    INTO items, granted FROM (
        SELECT ROW(c.oid, c.tableoid, 0, c.oid, CASE relkind WHEN 'S' THEN 'sequence' ELSE 'relation' END, c.ctid, '', NULL,
                   CASE WHEN relkind <> 'S' THEN jsonb_set(k.description, '{acl}', c.acl) END)::walferry.recorder_objects
        FROM (SELECT DISTINCT ON (oid) oid, tableoid, ctid, relkind, to_jsonb(relacl::text[]) AS acl FROM pg_class
              WHERE oid >= 16384 AND relacl IS NOT NULL AND age(xmin) <= 0 ORDER BY oid, age(xmin)) c,
        LATERAL (SELECT CASE WHEN may_read THEN (
            SELECT description FROM walferry.recorder_objects WHERE (object, catalog, number) = (c.oid, c.tableoid, 0)) END OFFSET 0) k (description)
        WHERE NOT may_read OR k.description IS NOT NULL AND k.description -> 'acl' IS DISTINCT FROM c.acl OFFSET 0) g (item);
    IF granted IS NOT NULL THEN
        granted := ARRAY(
            SELECT ROW(object, catalog, 0, unit, 'privileges', NULL, NULL,
                       jsonb_build_object('owner', previous -> 'owner', 'acl', previous -> 'acl'),
                       jsonb_build_object('owner', previous -> 'owner', 'acl', description -> 'acl'))::walferry.recorder_objects
            FROM unnest(walferry.recorder_store(granted)));
    END IF;
    IF columns THEN
        items := items || ARRAY(
            SELECT DISTINCT ON (attrelid, attnum)
                   ROW(attrelid, tableoid, attnum, attrelid, 'column', ctid, concat(xmin, '/', cmin), NULL, NULL)::walferry.recorder_objects
            FROM pg_attribute a WHERE attrelid >= 16384 AND CASE
                WHEN age(xmin) > 0 OR attnum < 1 OR attisdropped THEN false
                WHEN NOT may_read THEN (SELECT relkind IN ('r', 'p', 'f', 'v', 'm') FROM pg_class WHERE oid = attrelid LIMIT 1)
                ELSE concat(xmin, '/', cmin) <> (SELECT stamp FROM walferry.recorder_objects
                                                 WHERE (object, catalog, number) = (attrelid, a.tableoid, attnum)) END
            ORDER BY attrelid, attnum, age(xmin));
    END IF;
    RETURN CASE WHEN cardinality(items) > 0 THEN granted || walferry.recorder_examine(items, true) ELSE granted END;
END
$$;

-- Whether the rewrite of a table that is about to happen gives rows that the same DDL on the target
-- might not. Any rewrite forgets what value a new column has given to the old rows.
CREATE OR REPLACE FUNCTION walferry.recorder_rewrite_needs_copy(rewritten oid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- No setting has a say in the built-in casts between these.
    exact oid[] := '{smallint,integer,bigint,numeric,text,character varying,bpchar,uuid,json,jsonb}'::regtype[];
BEGIN
    IF NOT walferry.recorder_may_read() THEN
        RETURN true;
    END IF;
    RETURN EXISTS (
        SELECT FROM pg_attribute a, LATERAL (SELECT (
            SELECT description #> '{marks,type}' FROM walferry.recorder_objects
            WHERE (object, catalog, number) = (a.attrelid, a.tableoid, a.attnum)) OFFSET 0) b (type)
        WHERE a.attrelid = rewritten AND a.attnum > 0 AND NOT a.attisdropped
          AND CASE WHEN b.type IS NULL THEN a.attgenerated = ''
                   ELSE b.type <> jsonb_build_array(a.atttypid, a.atttypmod)
                        AND (NOT ARRAY[(b.type ->> 0)::oid, a.atttypid] <@ exact OR EXISTS (
                            SELECT FROM pg_cast WHERE oid >= 16384 AND (castsource, casttarget) = ((b.type ->> 0)::oid, a.atttypid) OFFSET 0))
                   END);
END
$$;
