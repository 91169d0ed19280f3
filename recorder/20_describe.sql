
-- Descriptions of objects, as JSON. What is false or null is left out.
--
-- The client runs the text between each pair of named dollar quotes on servers without the recorder.
-- So a query uses nothing but pg_catalog, and runs on every supported version: a column that older
-- catalogs lack is read by an unqualified name, which falls back on a constant of the query around it.
--
-- $1 has the places of rows in the object's catalog. Deparsing an expression locks the relations in
-- it, so it is done only for the fields in $2, or for all if that is NULL. A description without them
-- is "incomplete". "marks" has a value for each field whose text can change while its meaning stays,
-- as by a rename of something that it names. The mark changes only with the meaning.

CREATE OR REPLACE FUNCTION walferry.recorder_describe_schema(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $schema$
SELECT n.ctid, jsonb_strip_nulls(jsonb_build_object(
    'kind', 'schema', 'id', n.oid::int8, 'name', n.nspname, 'owner', pg_get_userbyid(n.nspowner), 'acl', n.nspacl::text[],
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid) = (n.oid, n.tableoid))))
FROM pg_namespace n
WHERE n.ctid = ANY ($1)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (n.tableoid, n.oid, 'e') OFFSET 0)
$schema$;

-- "tables" are its configuration tables, which hold rows of the user's.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_extension(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $extension$
SELECT e.ctid, jsonb_strip_nulls(jsonb_build_object(
    'kind', 'extension', 'id', e.oid::int8, 'name', e.extname, 'home', n.nspname, 'version', e.extversion,
    'marks', jsonb_build_object('home', e.extnamespace),
    'tables', (
        SELECT jsonb_agg(jsonb_build_object('id', c.oid::int8, 'schema', s.nspname, 'name', c.relname) ORDER BY c.oid)
        FROM unnest(e.extconfig) t (oid) JOIN pg_class c USING (oid) JOIN pg_namespace s ON s.oid = c.relnamespace
        WHERE c.relkind = 'r')))
FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
WHERE e.ctid = ANY ($1) AND e.extname NOT IN ('walferry', 'plpgsql')
$extension$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_type(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $type$
SELECT t.ctid, jsonb_strip_nulls(jsonb_build_object(
    'id', t.oid::int8, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.typnamespace), 'name', t.typname,
    'marks', jsonb_build_object('schema', t.typnamespace, 'default', hashtextextended(t.typdefaultbin::text, 0)::text),
    'owner', pg_get_userbyid(t.typowner), 'acl', t.typacl::text[],
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid) = (t.oid, t.tableoid)))
    || CASE t.typtype
    WHEN 'e' THEN jsonb_build_object('kind', 'enum', 'members', (
        SELECT jsonb_agg(jsonb_build_object('id', oid::int8, 'name', enumlabel) ORDER BY enumsortorder)
        FROM pg_enum WHERE enumtypid = t.oid))
    WHEN 'c' THEN jsonb_build_object('kind', 'composite', 'members', (
        SELECT jsonb_agg(jsonb_build_object(
            'id', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
            'marks', jsonb_build_object('type', jsonb_build_array(a.atttypid, a.atttypmod), 'collation', a.attcollation),
            'collation', (SELECT nullif(a.attcollation, typcollation)::regcollation::text FROM pg_type WHERE oid = a.atttypid),
            'comment', (SELECT description FROM pg_description
                        WHERE (objoid, classoid, objsubid) = (a.attrelid, 'pg_class'::regclass, a.attnum))) ORDER BY a.attnum)
        FROM pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped))
    WHEN 'd' THEN jsonb_build_object(
        'kind', 'domain', 'type', format_type(t.typbasetype, t.typtypmod),
        'collation', (SELECT nullif(t.typcollation, typcollation)::regcollation::text
                      FROM pg_type WHERE oid = t.typbasetype),
        'default', pg_get_expr(t.typdefaultbin, 0), 'not_null', t.typnotnull OR NULL,
        'members', (
            SELECT jsonb_agg(jsonb_build_object(
                'id', oid::int8, 'name', conname, 'not_valid', NOT convalidated OR NULL,
                'definition', regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '')) ORDER BY conname)
            FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
    ELSE jsonb_build_object('kind', 'range', 'definition', (
        SELECT concat_ws(', ', 'subtype = ' || format_type(r.rngsubtype, NULL),
            (SELECT 'collation = ' || nullif(r.rngcollation, typcollation)::regcollation::text FROM pg_type WHERE oid = r.rngsubtype),
            'subtype_diff = ' || nullif(r.rngsubdiff::oid, 0)::regproc::text,
            (SELECT format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
             FROM pg_opclass WHERE oid = r.rngsubopc AND NOT opcdefault))
        FROM pg_range r WHERE r.rngtypid = t.oid))
    END)
FROM pg_type t
WHERE t.ctid = ANY ($1) AND t.typtype IN ('e', 'c', 'd', 'r')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (t.tableoid, t.oid) AND deptype IN ('e', 'i') OFFSET 0)
$type$;

-- Deparsing a body in SQL-standard form locks its tables, which ALTER FUNCTION does not. So the
-- incomplete definition of such a function is the statement that sets its attributes.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_function(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $function$
SELECT p.place, jsonb_strip_nulls(jsonb_build_object(
    'kind', 'function', 'id', p.oid::int8, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace),
    'name', p.proname, 'arguments', oidvectortypes(p.proargtypes), 'result', pg_get_function_result(p.oid),
    'marks', jsonb_build_object('schema', p.pronamespace, 'definition', hashtextextended((
        p.prolang, p.procost, p.prorows, p.prosupport::oid, p.prokind, p.prosecdef, p.proleakproof, p.proisstrict, p.provolatile,
        p.proparallel, p.proargnames, p.proargdefaults, p.protrftypes, p.prosrc, p.probin, p.body, p.proconfig)::text, 0)::text),
    'incomplete', NOT whole OR NULL,
    'definition', CASE WHEN whole THEN rtrim(pg_get_functiondef(p.oid), chr(10)) WHEN 'definition' = ANY ($2) THEN concat_ws(' ',
        'ALTER ROUTINE', p.oid::regprocedure, CASE WHEN p.prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END,
        CASE WHEN p.prokind <> 'p' THEN concat_ws(' ',
            CASE p.provolatile WHEN 'i' THEN 'IMMUTABLE' WHEN 's' THEN 'STABLE' ELSE 'VOLATILE' END,
            CASE WHEN p.proisstrict THEN 'STRICT' ELSE 'CALLED ON NULL INPUT' END,
            CASE WHEN p.proleakproof THEN 'LEAKPROOF' ELSE 'NOT LEAKPROOF' END,
            'PARALLEL', CASE p.proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END,
            'COST', p.procost, 'ROWS ' || nullif(p.prorows, 0)::text) END,
        'RESET ALL', (
            SELECT string_agg(format('SET %I = %s', option_name, CASE WHEN option_name ~ '^(search_path|temp_tablespaces)$|_libraries$'
                THEN regexp_replace(option_value, '^""$', '''''') ELSE quote_literal(option_value) END), ' ')
            FROM pg_options_to_table(p.proconfig))) END,
    'definer', p.prosecdef OR NULL, 'owner', pg_get_userbyid(p.proowner), 'acl', p.proacl::text[],
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid) = (p.oid, 'pg_proc'::regclass))))
FROM (SELECT NULL::text AS prosqlbody) older,
LATERAL (SELECT *, ctid AS place, prosqlbody::text AS body FROM pg_proc WHERE ctid = ANY ($1)) p,
LATERAL (SELECT $2 IS NULL OR cardinality($2) > 0 AND p.body IS NULL) w (whole)
WHERE p.prokind <> 'a'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ('pg_proc'::regclass, p.oid) AND deptype IN ('e', 'i') OFFSET 0)
$function$;

-- "relation" and "ancestors" are those of the table that owns the sequence.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_sequence(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $sequence$
SELECT c.ctid, jsonb_strip_nulls(jsonb_build_object(
    'kind', 'sequence', 'id', c.oid::int8, 'schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), 'name', c.relname,
    'marks', jsonb_build_object('schema', c.relnamespace, 'relation', o.refobjid, 'column', o.refobjsubid),
    'options', format('INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s CACHE %s %s',
                      s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
                      CASE WHEN s.seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END),
    'type', format_type(s.seqtypid, NULL),
    'unlogged', c.relpersistence = 'u' OR NULL,
    'identity', o.deptype = 'i' OR NULL, 'relation', o.names[2], 'column', o.names[3],
    'ancestors', (SELECT jsonb_agg((pg_identify_object_as_address(c.tableoid, relid, 0)).object_names)
                  FROM pg_partition_ancestors(o.refobjid) WHERE relid <> o.refobjid),
    'owner', pg_get_userbyid(c.relowner), 'acl', c.relacl::text[],
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid) = (c.oid, c.tableoid))))
FROM pg_class c JOIN pg_sequence s ON s.seqrelid = c.oid
LEFT JOIN LATERAL (
    SELECT deptype, refobjid, refobjsubid, (pg_identify_object_as_address(refclassid, refobjid, refobjsubid)).object_names AS names
    FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid) AND refobjsubid > 0 AND deptype IN ('a', 'i')
    LIMIT 1) o ON true
WHERE c.ctid = ANY ($1)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e') OFFSET 0)
$sequence$;

-- Tables, foreign tables, views and materialized views, without their columns. "layout" is as in
-- client/schema/follow/layouts.sql. The view of a change window belongs to its database's
-- subscription, and is left out.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_relation(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $relation$
SELECT c.ctid, jsonb_strip_nulls(jsonb_build_object(
    'kind', CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'matview' WHEN 'f' THEN 'foreign table' ELSE 'table' END,
    'id', c.oid::int8, 'schema', n.nspname, 'name', c.relname,
    'marks', jsonb_build_object(
        'schema', c.relnamespace, 'ancestors', CASE WHEN c.relispartition THEN i.parents[1] END,
        'inherits', CASE WHEN NOT c.relispartition THEN nullif(i.parents, '{}') END, 'of_type', nullif(c.reloftype, 0),
        'bound', hashtextextended(c.relpartbound::text, 0)::text,
        'definition', CASE WHEN c.relkind IN ('v', 'm') THEN (
            SELECT hashtextextended(ev_action::text, 0)::text FROM pg_rewrite
            WHERE ev_class = c.oid AND ev_type = '1' ORDER BY age(xmin) LIMIT 1) END),
    'incomplete', $2 IS NOT NULL AND c.relkind IN ('p', 'v', 'm') OR NULL,
    'layout', CASE WHEN c.relkind IN ('r', 'p') THEN jsonb_build_object(
        'place', jsonb_build_array(n.nspname, c.relname, c.relpersistence, ARRAY(SELECT unnest(i.parents)::int8 ORDER BY 1)),
        'file', c.relfilenode::int8, 'toast', c.reltoastrelid::int8) END,
    'ancestors', CASE WHEN c.relispartition THEN (
        SELECT jsonb_agg((pg_identify_object_as_address(c.tableoid, relid, 0)).object_names)
        FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid) END,
    'inherits', CASE WHEN NOT c.relispartition THEN (
        SELECT jsonb_agg((pg_identify_object_as_address(c.tableoid, parent, 0)).object_names) FROM unnest(i.parents) parent) END,
    'bound', pg_get_expr(c.relpartbound, 0),
    'partition_by', CASE WHEN c.relkind <> 'p' THEN NULL WHEN $2 IS NULL THEN pg_get_partkeydef(c.oid) ELSE '' END,
    'of_type', nullif(c.reloftype, 0)::regtype::text,
    'definition', CASE WHEN c.relkind IN ('v', 'm') AND ($2 IS NULL OR 'definition' = ANY ($2))
                       THEN btrim(pg_get_viewdef(c.oid), ' ;') END,
    'column_names', CASE WHEN 'definition' = ANY ($2)
                         THEN ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) END,
    'populated', c.relkind = 'm' AND c.relispopulated OR NULL,
    'unlogged', c.relpersistence = 'u' OR NULL,
    'replica_identity', CASE WHEN c.relkind IN ('r', 'p') THEN nullif(c.relreplident, 'd') END,
    'row_security', c.relrowsecurity OR NULL, 'force_row_security', c.relforcerowsecurity OR NULL,
    'method', CASE WHEN c.relam NOT IN (0, 2) THEN (SELECT amname FROM pg_am WHERE oid = c.relam) END,
    'tablespace', CASE WHEN c.reltablespace <> 0 THEN (SELECT spcname FROM pg_tablespace WHERE oid = c.reltablespace) END,
    'options', c.reloptions || (SELECT (SELECT array_agg('toast.' || o) FROM unnest(reloptions) o) FROM pg_class
                                WHERE oid = c.reltoastrelid AND reloptions IS NOT NULL LIMIT 1),
    'owner', pg_get_userbyid(c.relowner), 'acl', c.relacl::text[],
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (c.oid, c.tableoid, 0)))
    || CASE c.relkind WHEN 'f' THEN (
        SELECT jsonb_build_object('server', (SELECT srvname FROM pg_foreign_server WHERE oid = ftserver), 'foreign_options', ftoptions)
        FROM pg_foreign_table WHERE ftrelid = c.oid) ELSE '{}' END)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (SELECT ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno) OFFSET 0) i (parents)
WHERE c.ctid = ANY ($1) AND c.relkind IN ('r', 'p', 'f', 'v', 'm')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e') OFFSET 0)
  AND (c.relkind <> 'v' OR NOT EXISTS (
      SELECT FROM pg_rewrite r, LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid) OFFSET 0) e
      WHERE r.ev_class = c.oid AND e.refclassid = c.tableoid AND e.refobjid::regclass::text IN
            ('walferry.subscription_windows', '"walferry"."subscription_windows"') OFFSET 0))
$relation$;

-- The "members" of a relation. "missing" is what rows older than the column read as. A default that
-- calls nextval, which is function 1574, comes with the "sequences" that the table owns.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_column(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $column$
SELECT a.place, jsonb_strip_nulls(jsonb_build_object(
    'id', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
    'cast', format_type(a.atttypid, -1), 'domain', y.typtype = 'd' OR NULL,
    'marks', jsonb_build_object(
        'type', jsonb_build_array(a.atttypid, a.atttypmod), 'cast', a.atttypid, 'collation', nullif(a.attcollation, 0),
        'default', hashtextextended(regexp_replace(f.adbin::text, ':location \S+', '', 'g'), 0)::text,
        'expression', CASE WHEN a.attgenerated <> '' THEN f.oid END),
    'incomplete', a.attgenerated <> '' AND $2 IS NOT NULL OR NULL,
    'layout', jsonb_build_array(a.attname, a.atttypid::int8, a.atttypmod, a.xid::text::int8, a.atthasmissing,
                                coalesce(f.oid::int8, 0), coalesce(f.xid::text::int8, 0), a.attgenerated),
    'collation', nullif(a.attcollation, y.typcollation)::regcollation::text,
    'not_null', a.attnotnull AND k.convalidated IS NOT FALSE OR NULL,
    'not_null_name', CASE WHEN k.conislocal AND k.convalidated THEN k.conname END,
    'not_null_not_valid', CASE WHEN k.conislocal AND NOT k.convalidated THEN k.conname END,
    'not_null_no_inherit', k.connoinherit OR NULL,
    'default', CASE WHEN a.attgenerated = '' THEN pg_get_expr(f.adbin, 0)
                    WHEN $2 IS NULL OR cardinality($2) > 0 THEN pg_get_expr(f.adbin, a.attrelid) END,
    'sequences', CASE WHEN strpos(f.adbin::text, ':funcid 1574 ') > 0 THEN (
        SELECT jsonb_agg(names[2] ORDER BY objid) FROM pg_depend, pg_identify_object_as_address(classid, objid, 0) o (type, names)
        WHERE (refclassid, refobjid) = ('pg_class'::regclass, a.attrelid) AND refobjsubid > 0 AND o.type = 'sequence') END,
    'missing', CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END,
    'generated', nullif(a.attgenerated, ''), 'identity', nullif(a.attidentity, ''),
    'sequence', CASE WHEN a.attidentity <> '' THEN (
        SELECT format('SEQUENCE NAME %s INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s CACHE %s %s',
                      s.seqrelid::regclass, s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
                      CASE WHEN s.seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END)
        FROM pg_sequence s WHERE s.seqrelid = (
            SELECT objid FROM pg_depend WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
              AND classid::int8 = refclassid::int8 AND deptype = 'i' LIMIT 1)) END,
    'inherited', a.attinhcount > 0 OR (SELECT reloftype <> 0 FROM pg_class WHERE oid = a.attrelid LIMIT 1) OR NULL,
    'local', a.attinhcount > 0 AND a.attislocal OR NULL,
    'parent', CASE WHEN a.attinhcount > 0 THEN (
        SELECT jsonb_build_object(
            'not_null', bool_or(p.attnotnull AND n.connoinherit IS NOT TRUE AND n.convalidated IS NOT FALSE) OR NULL,
            'not_null_if_new', bool_or(NOT n.connoinherit AND NOT n.convalidated) OR NULL,
            'default', min(CASE WHEN p.atthasdef AND (p.attgenerated = '' OR $2 IS NULL) THEN (
                SELECT pg_get_expr(adbin, CASE p.attgenerated WHEN '' THEN 0 ELSE adrelid END)
                FROM pg_attrdef WHERE (adrelid, adnum) = (p.attrelid, p.attnum) LIMIT 1) END))
        FROM pg_inherits i, LATERAL (SELECT * FROM pg_attribute WHERE (attrelid, attname) = (i.inhparent, a.attname) LIMIT 1) p
        LEFT JOIN LATERAL (SELECT connoinherit, convalidated FROM pg_constraint
                           WHERE p.attnotnull AND older.named_not_null AND (conrelid, contype, conkey[1]) = (p.attrelid, 'n', p.attnum)
                           LIMIT 1) n ON true
        WHERE i.inhrelid = a.attrelid) END,
    'storage', nullif(a.attstorage, y.typstorage), 'type_storage', y.typstorage,
    'compression', CASE WHEN y.typstorage <> 'p' THEN nullif(a.compression, '') END,
    'statistics', nullif(a.attstattarget, -1), 'acl', a.attacl::text[], 'foreign_options', a.attfdwoptions,
    -- Some releases keep options of their own here, which no command can set.
    'options', CASE WHEN a.attoptions IS NOT NULL THEN (SELECT array_agg(o) FROM unnest(a.attoptions) o WHERE o !~ '^pg_') END,
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (a.attrelid, 'pg_class'::regclass, a.attnum))))
FROM (SELECT ''::"char" AS attcompression, current_setting('server_version_num')::int >= 180000 AS named_not_null) older,
LATERAL (SELECT *, ctid AS place, xmin AS xid, attcompression AS compression FROM pg_attribute WHERE ctid = ANY ($1)) a
LEFT JOIN LATERAL (SELECT typtype, typcollation, typstorage FROM pg_type WHERE oid = a.atttypid LIMIT 1) y ON true
LEFT JOIN LATERAL (SELECT oid, adbin, xmin AS xid FROM pg_attrdef WHERE a.atthasdef AND (adrelid, adnum) = (a.attrelid, a.attnum)
                   ORDER BY age(xmin) LIMIT 1) f ON true
LEFT JOIN LATERAL (SELECT conname, conislocal, convalidated, connoinherit FROM pg_constraint
                   WHERE a.attnotnull AND older.named_not_null AND (conrelid, contype, conkey[1]) = (a.attrelid, 'n', a.attnum)
                   LIMIT 1) k ON true
$column$;
