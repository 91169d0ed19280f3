-- A PostgreSQL database that stands in for an Oracle server. It takes the Oracle SQL that walferry and
-- the tests send, and has the views of the dictionary that they read. It shows that our side of the
-- wrapper works if Oracle does as its manual says, and nothing about Oracle.
--
-- Names are stored in the other letter case, so that unquoted ones fold as Oracle's do. A column's type
-- is a domain that is named as Oracle's type was written. U+FFFF stands for a NUL.

CREATE SCHEMA sys;
GRANT ALL ON SCHEMA sys TO PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA sys GRANT ALL ON TABLES TO PUBLIC;
ALTER DATABASE oracle SET search_path = "$user", sys;
SET search_path = sys;
SET check_function_bodies = off;
CREATE EXTENSION dblink;

-- All that it was sent, for the grammar.
CREATE TABLE statements (statement text);

CREATE FUNCTION swap(name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE name WHEN upper(name COLLATE "C") THEN lower(name COLLATE "C") WHEN lower(name COLLATE "C") THEN upper(name COLLATE "C")
           ELSE name END COLLATE "default"
$$;

-- Built-in functions. The operator is Oracle's ||, for which NULL is the empty string.

CREATE FUNCTION glue(text, text) RETURNS text LANGUAGE sql AS $$ SELECT nullif(concat($1, $2), '') $$;
CREATE FUNCTION glue(text, numeric) RETURNS text LANGUAGE sql AS $$ SELECT glue($1, $2::text) $$;
CREATE FUNCTION glue(numeric, text) RETURNS text LANGUAGE sql AS $$ SELECT glue($1::text, $2) $$;
CREATE OPERATOR ||| (FUNCTION = glue, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR ||| (FUNCTION = glue, LEFTARG = text, RIGHTARG = numeric);
CREATE OPERATOR ||| (FUNCTION = glue, LEFTARG = numeric, RIGHTARG = text);
CREATE FUNCTION to_char(anyelement) RETURNS text LANGUAGE sql AS $$ SELECT $1::text $$;
CREATE FUNCTION to_clob(text) RETURNS text LANGUAGE sql AS $$ SELECT $1 $$;
CREATE FUNCTION empty_clob() RETURNS text LANGUAGE sql AS $$ SELECT '' $$;
CREATE FUNCTION hextoraw(text) RETURNS bytea LANGUAGE sql AS $$ SELECT decode($1, 'hex') $$;
CREATE FUNCTION rawtohex(bytea) RETURNS text LANGUAGE sql AS $$ SELECT upper(encode($1, 'hex')) $$;
CREATE FUNCTION instr(text, text) RETURNS integer LANGUAGE sql AS $$ SELECT strpos($1, $2) $$;
CREATE FUNCTION rowidtochar(tid) RETURNS text LANGUAGE sql AS $$ SELECT $1::text $$;
CREATE FUNCTION chartorowid(text) RETURNS tid LANGUAGE sql STABLE AS $$ SELECT $1::tid $$;
CREATE FUNCTION to_timestamp_tz(text, text) RETURNS timestamptz LANGUAGE sql AS $$ SELECT $1::timestamptz $$;

-- The dictionary.

CREATE VIEW dual AS SELECT 'X' AS dummy;
CREATE VIEW gv$instance AS SELECT pg_postmaster_start_time() AS startup_time, '19.0.0.0.0' AS version;
CREATE TABLE gv$pdbs AS SELECT now() AS open_time;
REVOKE ALL ON gv$instance, gv$pdbs FROM PUBLIC;
CREATE TABLE nls_database_parameters AS SELECT 'NLS_CHARACTERSET' AS parameter, 'AL32UTF8' AS value;
CREATE TABLE nls_session_parameters (parameter, value) AS
VALUES ('NLS_DATE_FORMAT', 'YYYY-MM-DD HH24:MI:SS BC'), ('NLS_NUMERIC_CHARACTERS', '.,'), ('NLS_COMP', 'BINARY');
CREATE TABLE all_sumdelta ("tableobj#" bigint, scn bigint);
CREATE TABLE all_external_tables (owner text, table_name text);
CREATE TABLE mview_logs (master regclass, log regclass);
CREATE SEQUENCE change_number;
GRANT ALL ON change_number TO PUBLIC;

CREATE VIEW relations AS
SELECT c.oid, c.xmin AS version, swap(n.nspname) AS owner, swap(c.relname) AS name, c.relkind, c.relfilenode
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname !~ '^(pg_|sys$|information_schema$)';

CREATE VIEW all_tables AS
SELECT owner, name AS table_name, 'N' AS temporary, 'N' AS secondary, 'NO' AS nested, 'NO' AS dropped, NULL AS iot_type
FROM relations WHERE relkind IN ('r', 'm');

CREATE VIEW all_tab_comments AS SELECT owner, name AS table_name, obj_description(oid, 'pg_class') AS comments FROM relations WHERE relkind = 'r';
CREATE VIEW all_mviews AS SELECT owner, name AS container_name FROM relations WHERE relkind = 'm';

CREATE VIEW all_mview_logs AS
SELECT m.owner AS log_owner, m.name AS master, l.name AS log_table, NULL::timestamp AS last_purge_date
FROM mview_logs g JOIN relations m ON m.oid = g.master JOIN relations l ON l.oid = g.log;

CREATE VIEW all_dependencies AS
SELECT DISTINCT m.owner AS referenced_owner, m.name AS referenced_name, 'MATERIALIZED VIEW' AS type
FROM pg_depend d JOIN pg_rewrite w ON (w.tableoid, w.oid) = (d.classid, d.objid) JOIN relations m ON m.oid = d.refobjid AND m.relkind = 'r';

CREATE VIEW all_base_table_mviews AS SELECT referenced_owner AS owner, referenced_name AS master FROM all_dependencies;

CREATE VIEW all_triggers AS
SELECT r.owner, swap(g.tgname) AS trigger_name, r.name AS table_name, CASE g.tgenabled WHEN 'D' THEN 'DISABLED' ELSE 'ENABLED' END AS status,
       g.oid, g.tgrelid, g.xmin AS version
FROM pg_trigger g JOIN relations r ON r.oid = g.tgrelid WHERE NOT g.tgisinternal AND g.tgname <> 'internal';

CREATE VIEW all_objects AS
SELECT owner, name AS object_name, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS object_type,
       oid::bigint AS object_id, relfilenode::bigint AS data_object_id,
       date_trunc('second', greatest(pg_xact_commit_timestamp(version),
                                     (SELECT max(pg_xact_commit_timestamp(a.xmin)) FROM pg_attribute a WHERE a.attrelid = r.oid))) AS last_ddl_time
FROM relations r WHERE relkind IN ('r', 'S') AND has_table_privilege(oid, 'SELECT')
UNION ALL
SELECT owner, trigger_name, 'TRIGGER', oid::bigint, NULL, date_trunc('second', pg_xact_commit_timestamp(version))
FROM all_triggers WHERE has_table_privilege(tgrelid, 'TRIGGER');

CREATE VIEW all_sequences AS
SELECT swap(schemaname) AS sequence_owner, swap(sequencename) AS sequence_name, increment_by, coalesce(last_value + increment_by, start_value) AS last_number
FROM pg_sequences;

CREATE VIEW all_tab_columns AS
SELECT r.owner, r.name AS table_name, a.attnum AS column_id, swap(a.attname) AS column_name,
       CASE WHEN y.typname ~ '^(TIME|INTERVAL)' THEN y.typname::text ELSE regexp_replace(y.typname, '\(.*', '') END AS data_type,
       NULL AS data_type_owner, CASE WHEN y.typname ~ '^NUMBER' THEN size[1] END AS data_precision,
       CASE WHEN y.typname ~ '^NUMBER\(' THEN coalesce(size[2], '0') WHEN y.typname ~ '^TIME' THEN size[1]
            ELSE substring(y.typname FROM 'SECOND\((\d)') END AS data_scale,
       CASE WHEN y.typname ~ 'CHAR' THEN size[1] ELSE '0' END AS char_length, CASE WHEN a.attnotnull THEN 'N' ELSE 'Y' END AS nullable,
       (SELECT format('"%s"."%s".nextval', s.owner, s.name) FROM relations s
        WHERE s.oid = pg_get_serial_sequence(r.oid::regclass::text, a.attname)::regclass) AS data_default
FROM relations r JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum > 0 JOIN pg_type y ON y.oid = a.atttypid,
     regexp_match(y.typname, '\((\d+)(?:, ?(-?\d+))?') size
WHERE r.relkind = 'r';

CREATE VIEW all_constraints AS
SELECT r.owner, r.name AS table_name, swap(k.conname) AS constraint_name, upper(k.contype::text) AS constraint_type,
       'ENABLED' AS status, 'VALIDATED' AS validated, k.conrelid, k.conkey
FROM pg_constraint k JOIN relations r ON r.oid = k.conrelid;

CREATE VIEW all_cons_columns AS
SELECT k.owner, k.constraint_name, u.position, swap(a.attname) AS column_name
FROM all_constraints k CROSS JOIN unnest(k.conkey) WITH ORDINALITY AS u (attnum, position)
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.conrelid, u.attnum);

CREATE VIEW all_indexes AS
SELECT x.owner, x.name AS index_name, r.owner AS table_owner, r.name AS table_name, 'VALID' AS status,
       CASE WHEN i.indisunique THEN 'UNIQUE' ELSE 'NONUNIQUE' END AS uniqueness, i.indrelid, i.indkey
FROM pg_index i JOIN relations x ON x.oid = i.indexrelid JOIN relations r ON r.oid = i.indrelid;

CREATE VIEW all_ind_columns AS
SELECT i.owner AS index_owner, i.index_name, u.position AS column_position, swap(a.attname) AS column_name
FROM all_indexes i CROSS JOIN unnest(i.indkey) WITH ORDINALITY AS u (attnum, position)
LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, u.attnum);

-- The translation.

CREATE FUNCTION type_named(name text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF to_regtype(format('sys.%I', name)) IS NULL THEN
        EXECUTE format('CREATE DOMAIN sys.%I AS %s', name, CASE
            WHEN name ~ '^NUMBER' THEN 'numeric' WHEN name ~ 'RAW|BLOB|BFILE' THEN 'bytea' WHEN name ~ 'TIME ZONE' THEN 'timestamptz'
            WHEN name = 'TIMESTAMP(9)' THEN 'text' WHEN name ~ '^(DATE|TIME)' THEN 'timestamp' WHEN name ~ '^INTERVAL' THEN 'interval'
            WHEN name = 'BINARY_FLOAT' THEN 'real' WHEN name = 'BINARY_DOUBLE' THEN 'float8' WHEN name ~ '^CHAR' THEN name ELSE 'text' END);
    END IF;
    RETURN format('sys.%I', name);
END
$$;

SELECT type_named('VARCHAR2(300)');

-- Word by word, outside of literals.
CREATE FUNCTION translate_words(statement text) RETURNS text LANGUAGE sql AS $body$
    SELECT string_agg(CASE
        WHEN word = '''''' THEN 'NULL'
        WHEN word ~ '^"' THEN '"' || swap(trim('"' FROM word)) || '"'
        WHEN word = '||' THEN '|||'
        WHEN word = 'CHR(0)' THEN 'chr(65535)'
        WHEN word = 'ROWID' THEN 'ctid'
        WHEN word = 'DEBUG' THEN 'TRIGGER'
        WHEN word = 'XMLSERIALIZE(CONTENT' THEN 'CAST('
        WHEN word = 'ROWNUM' THEN '1'
        WHEN word = 'USER' THEN 'swap(session_user)'
        WHEN word = 'SYSDATE' THEN 'date_trunc(''second'', now())'
        WHEN word = 'DELETING' THEN '(TG_OP = ''DELETE'')'
        WHEN word IN (':OLD', ':NEW') THEN substr(word, 2)
        WHEN word = 'UTL_RAW.CAST_TO_RAW' THEN 'textsend'
        WHEN word ~ '^(NUMBER|N?VARCHAR2|N?CHAR|RAW|TIMESTAMP|INTERVAL [A-Z]+)\(|^(NUMBER|DATE|N?CLOB|BLOB|BFILE|LONG|XMLTYPE|BINARY_(FLOAT|DOUBLE))$' THEN type_named(word)
        ELSE word END, '' ORDER BY place)
    FROM regexp_matches(statement, $$'(?:[^']|'')*'|"[^"]*"|\|\||CHR\(0\)|XMLSERIALIZE\(CONTENT|UTL_RAW\.\w+|:(?:OLD|NEW)|$$ ||
                        '(?:NUMBER|N?VARCHAR2|N?CHAR|RAW|TIMESTAMP)\([-\d, ]+\)(?: WITH(?: LOCAL)? TIME ZONE)?|'
                        'INTERVAL \w+\(\d\) TO \w+(?:\(\d\))?|\w+|.', 'g') WITH ORDINALITY AS m (words, place),
         LATERAL (SELECT words[1]) w (word)
$body$;

-- An insert by direct path, which a trigger rules out, leaves no trace.
CREATE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF current_setting('oracle.direct_path', true) = 'on' AND NOT EXISTS (SELECT FROM sys.all_triggers WHERE tgrelid = TG_RELID) THEN
        RETURN NULL;
    END IF;
    EXECUTE format('INSERT INTO %1$s SELECT *, nextval(''sys.change_number'') FROM (SELECT %2$s FROM (SELECT ($1).*) r WHERE $3 <> ''INSERT'''
                   ' UNION SELECT %2$s FROM (SELECT ($2).*) r WHERE $3 <> ''DELETE'') k', TG_ARGV[0], TG_ARGV[1]) USING OLD, NEW, TG_OP;
    RETURN NULL;
END
$$;

CREATE FUNCTION create_mview_log(master regclass) RETURNS void LANGUAGE plpgsql AS $body$
DECLARE
    log text := (SELECT format('%s.%I', relnamespace::regnamespace, swap('MLOG$_' || left(swap(relname), 20))) FROM pg_class WHERE oid = master);
    key text := (SELECT substring(pg_get_constraintdef(oid) FROM '\((.*)\)') FROM pg_constraint WHERE conrelid = master AND contype = 'p');
BEGIN
    ASSERT key IS NOT NULL, 'ORA-12014: table does not contain a primary key constraint';
    EXECUTE format('CREATE TABLE %s AS SELECT %s, 0::numeric AS "sequence$$" FROM %s WITH NO DATA', log, key, master);
    EXECUTE format('CREATE TRIGGER internal AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION sys.log_change(%L, %L)', master, log, key);
    INSERT INTO sys.mview_logs VALUES (master, log::regclass);
END
$body$;

CREATE FUNCTION run_insertion(statement text, VARIADIC key text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    statement := regexp_replace(translate_words(statement), '("[^"]+"\."[^"]+")\.NEXTVAL', 'nextval(''\1'')');
    FOR i IN 1 .. cardinality(key) LOOP
        statement := replace(statement, ':k' || i, quote_nullable(key[i]));
    END LOOP;
    EXECUTE statement;
END
$$;

CREATE FUNCTION create_trigger(schema text, name text, "table" text, body text) RETURNS void LANGUAGE plpgsql AS $body$
BEGIN
    INSERT INTO statements SELECT replace(m[1], '''''', '''') FROM regexp_matches(body, $$IMMEDIATE '((?:[^']|'')*)'$$, 'g') m;
    body := regexp_replace(body, $$EXECUTE IMMEDIATE ('(?:[^']|'')*') USING ([^;]*);$$, 'PERFORM run_insertion(\1, VARIADIC ARRAY[\2::text]);', 'g');
    body := regexp_replace(body, '((OLD|NEW)\."[^"]+"),', '\1::text,', 'g');
    body := replace(replace(body, 'SQLCODE', '(CASE SQLSTATE WHEN ''42P01'' THEN -942 ELSE -1 END)'), 'EXCEPTION WHEN', 'RETURN NULL; EXCEPTION WHEN');
    EXECUTE format('CREATE OR REPLACE FUNCTION %s.%s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = sys AS %L',
                   schema, name, regexp_replace(body, 'END;$', 'RETURN NULL; END'));
    EXECUTE format('CREATE TRIGGER %2$s AFTER INSERT OR UPDATE OR DELETE ON %3$s FOR EACH ROW EXECUTE FUNCTION %1$s.%2$s()', schema, name, "table");
END
$body$;

-- One statement of SQL.
CREATE FUNCTION run(statement text) RETURNS void LANGUAGE plpgsql SET search_path = "$user", sys AS $$
DECLARE
    words text := translate_words(statement);
    m text[];
BEGIN
    IF words ~ '^CREATE MATERIALIZED VIEW LOG' THEN
        PERFORM create_mview_log(substring(words FROM ' ON (.*) WITH PRIMARY KEY')::regclass);
    ELSIF words ~ '^DROP MATERIALIZED VIEW LOG' THEN
        DELETE FROM mview_logs WHERE master = substring(words FROM ' ON (.*)')::regclass RETURNING ARRAY[master::text, log::text] INTO STRICT m;
        EXECUTE format('DROP TRIGGER internal ON %s; DROP TABLE %s', VARIADIC m);
    ELSIF words ~ '^CREATE TRIGGER' THEN
        m := regexp_match(words, '^CREATE TRIGGER ("[^"]+")\.(\S+) AFTER [A-Z ]+ ON ("[^"]+"\."[^"]+")( FOR EACH ROW DISABLE)?\s(BEGIN.*)');
        PERFORM create_trigger(m[1], m[2], m[3], m[5]);
        PERFORM run(format('ALTER TRIGGER %s DISABLE', m[2])) WHERE m[4] IS NOT NULL;
    ELSIF words ~ '^(ALTER|DROP) TRIGGER' THEN
        m := regexp_match(words, '(\w+)"? ?(ENABLE|DISABLE)?$');
        EXECUTE (SELECT format(CASE WHEN m[2] IS NULL THEN 'DROP TRIGGER %2$I ON %1$s' ELSE 'ALTER TABLE %1$s %3$s TRIGGER %2$I' END,
                               tgrelid::regclass, tgname, m[2]) FROM pg_trigger WHERE tgname = lower(m[1]));
    ELSIF words ~ '^ALTER SESSION SET ddl_lock_timeout' THEN
        PERFORM set_config('lock_timeout', substring(words FROM '\d+$') || 's', false);
    ELSIF words ~ '^ALTER TABLE .* MODIFY' THEN
        EXECUTE regexp_replace(words, 'MODIFY (\w+)', 'ALTER \1 TYPE');
    ELSIF words ~ '^CREATE TABLE .* AS IDENTITY' THEN
        m := regexp_match(words, '^CREATE TABLE (\w+) \((\w+)');
        EXECUTE regexp_replace(words, 'GENERATED BY DEFAULT AS IDENTITY', '');
        EXECUTE format('CREATE SEQUENCE %1$s_seq OWNED BY %1$s.%2$s; ALTER TABLE %1$s ALTER %2$s SET DEFAULT nextval(''%1$s_seq'')', VARIADIC m);
    ELSE
        PERFORM set_config('oracle.direct_path', 'on', true) WHERE words ~ '/\*\+ APPEND';
        EXECUTE regexp_replace(words, ' (PURGE|SEGMENT CREATION .*|WAIT \d+)$| REFRESH FAST| CASCADE CONSTRAINTS', '', 'g');
    END IF;
END
$$;

-- A block of PL/SQL as PL/pgSQL. DDL commits.
CREATE FUNCTION translate_block(block text) RETURNS text LANGUAGE plpgsql AS $body$
BEGIN
    block := replace(translate_words(block), 'PRAGMA AUTONOMOUS_TRANSACTION;', '');
    block := regexp_replace(block, $$EXECUTE IMMEDIATE ((?:'(?:[^']|'')*'|[^;'])*);$$,
                            'INSERT INTO statements VALUES (\1); PERFORM run(\1); COMMIT;', 'g');
    block := regexp_replace(block, 'sys\.odcinumberlist := sys\.odcinumberlist\(([^;]*)\);', 'numeric[] := ARRAY[\1];');
    block := regexp_replace(block, 'sys\.odcivarchar2list := sys\.odcivarchar2list\(([^;]*)\);', 'text[] := ARRAY[\1];');
    block := regexp_replace(block, 'FORALL (\w+) IN 1 \.\. (\w+)\.COUNT ([^;]*);', 'FOR \1 IN 1 .. cardinality(\2) LOOP \3; END LOOP;');
    RETURN regexp_replace(replace(block, '(walferry_i)', '[walferry_i]'), 'COMMIT;(\s+EXCEPTION)', '\1');
END
$body$;

-- What the wrapper reaches.

-- A new session of the same user, which sees all that is committed and commits by itself.
CREATE FUNCTION own_session() RETURNS text LANGUAGE sql AS $$
    SELECT format('host=''%s'' port=%s dbname=oracle user=%s', current_setting('unix_socket_directories'), current_setting('port'), session_user)
$$;

CREATE FUNCTION run_apart(statement text) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = sys AS $$
    SELECT dblink_exec(own_session(), statement)
$$;

CREATE VIEW calls AS SELECT NULL::text AS statement;
CREATE FUNCTION call() RETURNS trigger LANGUAGE plpgsql SET search_path = "$user", sys AS $$
BEGIN
    IF NEW.statement ~ '^DECLARE\s+PRAGMA AUTONOMOUS_TRANSACTION' THEN
        PERFORM run_apart(format('INSERT INTO statements VALUES (%L)', NEW.statement));
        PERFORM run_apart(format('DO %L', translate_block(NEW.statement)));
    ELSE
        PERFORM run(NEW.statement);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER call INSTEAD OF INSERT ON calls FOR EACH ROW EXECUTE FUNCTION call();

CREATE FUNCTION no_nul(value anyelement) RETURNS anyelement LANGUAGE plpgsql AS $$
BEGIN
    IF strpos(value::text, chr(65535)) > 0 THEN
        RAISE character_not_in_repertoire USING MESSAGE = 'invalid byte sequence for encoding "UTF8": 0x00';
    END IF;
    RETURN value;
END
$$;

-- Makes a function of the query's rows and a view of that, once, and returns the view's name.
CREATE FUNCTION describe(query text, names text[], types text[]) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = sys AS $body$
DECLARE
    name text := 'query_' || md5(concat(query, names, types));
    definitions text := (SELECT string_agg(format('%I %s', n, t), ', ') FROM unnest(names, types) u (n, t));
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(name));
    IF NOT EXISTS (SELECT FROM pg_class WHERE relname = name) THEN
        INSERT INTO statements VALUES ('SELECT * FROM ' || query);
        EXECUTE format('CREATE FUNCTION %s() RETURNS TABLE (%s) LANGUAGE plpgsql SECURITY DEFINER SET search_path = sys AS %L', name, definitions, format($$
            BEGIN
                RETURN QUERY SELECT %s FROM dblink(own_session(), %L) AS r (%s);
            EXCEPTION WHEN undefined_table OR insufficient_privilege THEN
                RAISE fdw_table_not_found USING MESSAGE = 'ORA-00942: table or view does not exist', DETAIL = SQLERRM;
            END$$, (SELECT string_agg(format('no_nul(r.%I)', n), ', ') FROM unnest(names) n), translate_words(query), definitions));
        EXECUTE format('CREATE VIEW %s AS SELECT * FROM %1$s()', name);
    END IF;
    RETURN name;
END
$body$;
