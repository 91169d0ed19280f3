
-- Descriptions of kind "other". Each has the statements that create it, so that two are compared as
-- text. A query gives what is particular to its kind, and this one makes the description of it:
--
--   namespace, bare, suffix   the parts of its "name", as ALTER and DROP spell it
--   body                      what follows the name in CREATE
--   frame, alter              while the frame stays, "alter" changes the rest in place
--   loose                     what can be compared between two major versions
--
-- What an extension has made is left out, and so is what the server makes along with something else.
CREATE OR REPLACE FUNCTION walferry.recorder_complete_other(jsonb) RETURNS TABLE (description jsonb)
LANGUAGE sql STABLE AS $other$
SELECT jsonb_strip_nulls(jsonb_build_object(
    'kind', 'other', 'schema', n.nspname, 'name', w.name || coalesce(o.suffix, ''),
    'marks', jsonb_build_object('schema', o.namespace, 'name', jsonb_build_array(o.namespace, o.bare)),
    'definition', rtrim(format('CREATE %s%s %s %s', o.modifier, o.keyword,
        w.name || CASE WHEN o.keyword IN ('OPERATOR', 'OPERATOR CLASS') THEN '' ELSE coalesce(o.suffix, '') END, o.body)),
    'drop', format('DROP %s %s%s', o.keyword, w.name, o.suffix), 'owner', (SELECT rolname FROM pg_roles WHERE oid = o.owner),
    'comment', (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (o.id, o.catalog, 0)))
    || ($1 - '{catalog,namespace,modifier,body,owner}'::text[]) || jsonb_build_object('id', o.id::int8))
FROM jsonb_to_record($1) o (catalog oid, id oid, keyword text, modifier text, namespace oid, bare text, suffix text, body text, owner oid)
LEFT JOIN pg_namespace n ON n.oid = o.namespace,
concat(quote_ident(n.nspname) || '.', CASE o.keyword WHEN 'OPERATOR' THEN o.bare ELSE quote_ident(o.bare) END) w (name)
WHERE o.id >= 16384
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (o.catalog, o.id) AND deptype IN ('e', 'i') OFFSET 0)
OFFSET 0
$other$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_collation(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $collation$
SELECT c.ctid, jsonb_build_object(
    'keyword', 'COLLATION', 'catalog', c.tableoid, 'id', c.oid, 'namespace', collnamespace, 'bare', collname, 'owner', collowner,
    'body', format('(%s%s)', fixed, CASE collprovider
        WHEN 'c' THEN format(', lc_collate = %L, lc_ctype = %L', j->>'collcollate', j->>'collctype')
        ELSE format(', locale = %L', coalesce(j->>'colllocale', j->>'colliculocale', j->>'collcollate')) END),
    'loose', CASE collprovider WHEN 'i' THEN fixed END)
FROM pg_collation c, to_jsonb(c) j,
format('provider = %s, deterministic = %s%s', CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
       collisdeterministic::text, ', rules = ' || quote_literal(j->>'collicurules')) fixed
WHERE c.ctid = ANY ($1)
$collation$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_conversion(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $conversion$
SELECT ctid, jsonb_build_object(
    'keyword', 'CONVERSION', 'catalog', tableoid, 'id', oid, 'namespace', connamespace, 'bare', conname, 'owner', conowner,
    'modifier', CASE WHEN condefault THEN 'DEFAULT ' END, 'minor', true,
    'body', format('FOR %L TO %L FROM %s', pg_encoding_to_char(conforencoding), pg_encoding_to_char(contoencoding), conproc))
FROM pg_conversion WHERE ctid = ANY ($1)
$conversion$;

-- The places are in pg_proc.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_aggregate(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $aggregate$
SELECT p.ctid, jsonb_build_object(
    'keyword', 'AGGREGATE', 'catalog', p.tableoid, 'id', p.oid, 'namespace', pronamespace, 'bare', proname, 'suffix', suffix,
    'owner', proowner, 'acl', proacl::text[], 'arguments', oidvectortypes(proargtypes), 'body', body, 'frame', 'AGGREGATE',
    'alter', format('CREATE OR REPLACE AGGREGATE %s.%I%s %s', pronamespace::regnamespace, proname, suffix, body))
FROM pg_proc p JOIN pg_aggregate ON aggfnoid = p.oid,
format('(%s)', coalesce(nullif(pg_get_function_identity_arguments(p.oid), ''), '*')) suffix,
LATERAL (SELECT format('(%s)', concat_ws(', ',
    (SELECT string_agg(format('%s = %s', word, proc), ', ')
     FROM unnest('{SFUNC,FINALFUNC,COMBINEFUNC,SERIALFUNC,DESERIALFUNC,MSFUNC,MINVFUNC,MFINALFUNC}'::text[],
                 ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn, aggmfinalfn])
          f (word, proc) WHERE proc::oid <> 0),
    'STYPE = ' || aggtranstype::regtype::text, 'SSPACE = ' || nullif(aggtransspace, 0)::text,
    'INITCOND = ' || quote_literal(agginitval), 'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype::text,
    'MSSPACE = ' || nullif(aggmtransspace, 0)::text, 'MINITCOND = ' || quote_literal(aggminitval),
    CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END, CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
    'FINALFUNC_MODIFY = ' || CASE aggfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
    'MFINALFUNC_MODIFY = ' || CASE aggmfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
    (SELECT format('SORTOP = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
    'PARALLEL = ' || CASE proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END,
    CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END)) OFFSET 0) b (body)
WHERE p.ctid = ANY ($1)
$aggregate$;

-- One without a function is a shell, which the server makes for a commutator that is still to come.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_operator(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $operator$
SELECT o.ctid, jsonb_build_object(
    'keyword', 'OPERATOR', 'catalog', o.tableoid, 'id', o.oid, 'namespace', oprnamespace, 'bare', oprname, 'suffix', suffix,
    'owner', oprowner, 'frame', frame,
    'body', format('(%s)', concat_ws(', ', frame, 'RESTRICT = ' || nullif(oprrest::oid, 0)::regproc::text,
                                     'JOIN = ' || nullif(oprjoin::oid, 0)::regproc::text)),
    'alter', format('ALTER OPERATOR %s.%s%s SET (RESTRICT = %s, JOIN = %s)', oprnamespace::regnamespace, oprname, suffix,
                    coalesce(nullif(oprrest::oid, 0)::regproc::text, 'NONE'), coalesce(nullif(oprjoin::oid, 0)::regproc::text, 'NONE')))
FROM pg_operator o,
format('(%s, %s)', coalesce(nullif(oprleft, 0)::regtype::text, 'NONE'), coalesce(nullif(oprright, 0)::regtype::text, 'NONE')) suffix,
LATERAL (SELECT concat_ws(', ', 'FUNCTION = ' || oprcode::text,
    'LEFTARG = ' || nullif(oprleft, 0)::regtype::text, 'RIGHTARG = ' || nullif(oprright, 0)::regtype::text,
    (SELECT format('COMMUTATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprcom),
    (SELECT format('NEGATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprnegate),
    CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END) OFFSET 0) f (frame)
WHERE o.ctid = ANY ($1) AND oprcode::oid <> 0
$operator$;

-- The members of an operator family, each with the class that it belongs to, if any. The client puts
-- this query in the place of its call.
CREATE OR REPLACE FUNCTION walferry.recorder_list_members(oid) RETURNS TABLE (class oid, role text, clause text)
LANGUAGE sql STABLE AS $members$
SELECT (SELECT refobjid FROM pg_depend WHERE (classid, objid) = (m.catalog, m.oid) AND refclassid::int8 = 'pg_opclass'::regclass::int8),
       role, clause
FROM (SELECT tableoid, oid, format('OPERATOR %s (%s, %s)', amopstrategy, amoplefttype::regtype, amoprighttype::regtype),
             format('OPERATOR %s %s%s', amopstrategy,
             (SELECT format('%s.%s(%s, %s)', oprnamespace::regnamespace, oprname, amoplefttype::regtype, amoprighttype::regtype)
              FROM pg_operator WHERE oid = amopopr),
             (SELECT format(' FOR ORDER BY %s.%I', opfnamespace::regnamespace, opfname) FROM pg_opfamily WHERE oid = amopsortfamily))
      FROM pg_amop WHERE amopfamily = $1
      UNION ALL
      SELECT tableoid, oid, role, concat_ws(' ', role, amproc::regprocedure)
      FROM pg_amproc, format('FUNCTION %s (%s, %s)', amprocnum, amproclefttype::regtype, amprocrighttype::regtype) role
      WHERE amprocfamily = $1) m (catalog, oid, role, clause)
$members$;

-- Which members are a class's own differs between versions, so only the family's are compared there.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_opfamily(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $opfamily$
SELECT f.ctid, jsonb_build_object(
    'keyword', 'OPERATOR FAMILY', 'catalog', f.tableoid, 'id', f.oid, 'namespace', opfnamespace, 'bare', opfname, 'owner', opfowner,
    'suffix', format(' USING %I', amname), 'loose', m.every, 'frame', 'OPERATOR FAMILY', 'members', m.members,
    'body', format('; ALTER OPERATOR FAMILY %s.%I USING %I ADD ', opfnamespace::regnamespace, opfname, amname) || m.free)
FROM pg_opfamily f JOIN pg_am a ON a.oid = opfmethod,
LATERAL (SELECT string_agg(clause, ', ' ORDER BY clause COLLATE "C"), string_agg(clause, ', ' ORDER BY clause COLLATE "C") FILTER (WHERE class IS NULL),
                jsonb_agg(jsonb_build_object('name', role, 'definition', clause) ORDER BY clause COLLATE "C") FILTER (WHERE class IS NULL)
         FROM walferry.recorder_list_members(f.oid) l (class, role, clause)) m (every, free, members)
WHERE f.ctid = ANY ($1)
$opfamily$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_opclass(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $opclass$
SELECT c.ctid, jsonb_build_object(
    'keyword', 'OPERATOR CLASS', 'catalog', c.tableoid, 'id', c.oid, 'namespace', opcnamespace, 'bare', opcname, 'owner', opcowner,
    'suffix', format(' USING %I', amname), 'loose', head,
    'body', format('%s AS %s', head, concat_ws(', ', m.own, 'STORAGE ' || coalesce(nullif(opckeytype, 0), opcintype)::regtype::text)))
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod JOIN pg_opfamily f ON f.oid = opcfamily,
format('%sFOR TYPE %s USING %I FAMILY %s.%I', CASE WHEN opcdefault THEN 'DEFAULT ' END, opcintype::regtype, amname,
       opfnamespace::regnamespace, opfname) head,
LATERAL (SELECT string_agg(clause, ', ' ORDER BY clause COLLATE "C")
         FROM walferry.recorder_list_members(f.oid) l (class, role, clause) WHERE class = c.oid) m (own)
WHERE c.ctid = ANY ($1)
$opclass$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_cast(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $cast$
SELECT ctid, jsonb_build_object(
    'keyword', 'CAST', 'catalog', tableoid, 'id', oid, 'suffix', format('(%s AS %s)', castsource::regtype, casttarget::regtype),
    'body', CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure::text WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END
         || CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' ELSE '' END)
FROM pg_cast WHERE ctid = ANY ($1)
$cast$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_ts_parser(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $ts_parser$
SELECT ctid, jsonb_build_object(
    'keyword', 'TEXT SEARCH PARSER', 'catalog', tableoid, 'id', oid, 'namespace', prsnamespace, 'bare', prsname,
    'body', format('(START = %s, GETTOKEN = %s, END = %s%s, LEXTYPES = %s)', prsstart, prstoken, prsend,
                   ', HEADLINE = ' || nullif(prsheadline::oid, 0)::regproc::text, prslextype))
FROM pg_ts_parser WHERE ctid = ANY ($1)
$ts_parser$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_ts_template(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $ts_template$
SELECT ctid, jsonb_build_object(
    'keyword', 'TEXT SEARCH TEMPLATE', 'catalog', tableoid, 'id', oid, 'namespace', tmplnamespace, 'bare', tmplname,
    'body', format('(%sLEXIZE = %s)', 'INIT = ' || nullif(tmplinit::oid, 0)::regproc::text || ', ', tmpllexize))
FROM pg_ts_template WHERE ctid = ANY ($1)
$ts_template$;

-- "settings" are its options, as ALTER takes them. It removes one that is named without a value.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_ts_dict(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $ts_dict$
SELECT d.ctid, jsonb_build_object(
    'keyword', 'TEXT SEARCH DICTIONARY', 'catalog', d.tableoid, 'id', d.oid, 'namespace', dictnamespace, 'bare', dictname,
    'owner', dictowner, 'frame', frame, 'settings', dictinitoption, 'body', format('(%s%s)', frame, ', ' || dictinitoption))
FROM pg_ts_dict d, concat('TEMPLATE = ', (pg_identify_object('pg_ts_template'::regclass, dicttemplate, 0)).identity) frame
WHERE d.ctid = ANY ($1)
$ts_dict$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_ts_config(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $ts_config$
SELECT c.ctid, jsonb_build_object(
    'keyword', 'TEXT SEARCH CONFIGURATION', 'catalog', c.tableoid, 'id', c.oid, 'namespace', cfgnamespace, 'bare', cfgname,
    'owner', cfgowner, 'frame', frame, 'body', concat(frame, m.adding),
    'alter', format('ALTER TEXT SEARCH CONFIGURATION %s DROP MAPPING IF EXISTS FOR %s%s', c.oid::regconfig, m.tokens, m.adding))
FROM pg_ts_config c, format('(PARSER = %s)', (pg_identify_object('pg_ts_parser'::regclass, cfgparser, 0)).identity) frame,
LATERAL (SELECT string_agg(quote_ident(alias), ', '),
                string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH ', c.oid::regconfig, alias) || list, '' ORDER BY tokid)
         FROM ts_token_type(cfgparser), LATERAL (SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno)
                                                 FROM pg_ts_config_map WHERE (mapcfg, maptokentype) = (c.oid, tokid)) d (list)) m (tokens, adding)
WHERE c.ctid = ANY ($1)
$ts_config$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_foreign_data_wrapper(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $foreign_data_wrapper$
SELECT ctid, jsonb_build_object(
    'keyword', 'FOREIGN DATA WRAPPER', 'catalog', tableoid, 'id', oid, 'bare', fdwname, 'owner', fdwowner, 'acl', fdwacl::text[],
    'foreign_options', fdwoptions, 'body', body, 'frame', 'FOREIGN DATA WRAPPER',
    'alter', format('ALTER FOREIGN DATA WRAPPER %I %s', fdwname, body))
FROM pg_foreign_data_wrapper,
concat_ws(' ', coalesce('HANDLER ' || nullif(fdwhandler, 0)::regproc::text, 'NO HANDLER'),
               coalesce('VALIDATOR ' || nullif(fdwvalidator, 0)::regproc::text, 'NO VALIDATOR')) body
WHERE ctid = ANY ($1)
$foreign_data_wrapper$;

CREATE OR REPLACE FUNCTION walferry.recorder_describe_foreign_server(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $foreign_server$
SELECT s.ctid, jsonb_build_object(
    'keyword', 'SERVER', 'catalog', s.tableoid, 'id', s.oid, 'bare', srvname, 'owner', srvowner, 'acl', srvacl::text[],
    'foreign_options', srvoptions, 'frame', format('%L %I', srvtype, fdwname), 'alter', format('ALTER SERVER %I VERSION %L', srvname, srvversion),
    'body', format('%s%sFOREIGN DATA WRAPPER %I', 'TYPE ' || quote_literal(srvtype) || ' ', 'VERSION ' || quote_literal(srvversion) || ' ', fdwname))
FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw WHERE s.ctid = ANY ($1)
$foreign_server$;

-- These are no object of their own: while they are the "initial" ones, the catalog has no row.
CREATE OR REPLACE FUNCTION walferry.recorder_describe_default_acl(tid[], text[]) RETURNS TABLE (place tid, description jsonb)
LANGUAGE sql STABLE AS $default_acl$
SELECT d.ctid, jsonb_strip_nulls(jsonb_build_object(
    'kind', 'default privileges', 'id', d.oid::int8, 'schema', n.nspname, 'role', pg_get_userbyid(defaclrole),
    'marks', jsonb_build_object('schema', nullif(defaclnamespace, 0)),
    'name', CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES'
                               WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END,
    'acl', defaclacl::text[],
    'initial', CASE defaclnamespace WHEN 0 THEN acldefault(translate(defaclobjtype::text, 'S', 's')::"char", defaclrole)::text[] ELSE '{}' END))
FROM pg_default_acl d LEFT JOIN pg_namespace n ON n.oid = defaclnamespace WHERE d.ctid = ANY ($1)
$default_acl$;
