-- The objects of kind "other" that the recorder does not describe, in the form that
-- recorder/22_describe_others.sql completes.
SELECT jsonb_build_object(
  'keyword', 'TYPE', 'catalog', tableoid, 'id', oid, 'namespace', typnamespace, 'bare', typname, 'owner', typowner, 'acl', typacl::text[],
  'body', format('(%s, INTERNALLENGTH = %s%s, ALIGNMENT = %s, CATEGORY = %L%s)',
    (SELECT string_agg(format('%s = %s', word, proc), ', ')
     FROM unnest('{INPUT,OUTPUT,RECEIVE,SEND,TYPMOD_IN,TYPMOD_OUT,ANALYZE}'::text[],
                 ARRAY[typinput, typoutput, typreceive, typsend, typmodin, typmodout, typanalyze]) f (word, proc) WHERE proc::oid <> 0),
    coalesce(nullif(typlen, -1)::text, 'VARIABLE'), CASE WHEN typbyval THEN ', PASSEDBYVALUE' END,
    CASE typalign WHEN 'c' THEN 'char' WHEN 's' THEN 'int2' WHEN 'i' THEN 'int4' ELSE 'double' END, typcategory,
    ', DEFAULT = ' || quote_literal(typdefault)))
FROM pg_type WHERE oid >= 16384 AND typtype = 'b' AND typcategory <> 'A'
UNION ALL
SELECT jsonb_build_object('keyword', 'ACCESS METHOD', 'catalog', tableoid, 'id', oid, 'bare', amname,
  'body', format('TYPE %s HANDLER %s', CASE amtype WHEN 'i' THEN 'INDEX' ELSE 'TABLE' END, amhandler))
FROM pg_am
UNION ALL
SELECT jsonb_build_object('keyword', 'LANGUAGE', 'catalog', tableoid, 'id', oid, 'bare', lanname, 'owner', lanowner, 'acl', lanacl::text[],
  'modifier', CASE WHEN lanpltrusted THEN 'TRUSTED ' END,
  'body', concat_ws(' ', 'HANDLER ' || nullif(lanplcallfoid, 0)::regproc::text, 'INLINE ' || nullif(laninline, 0)::regproc::text,
                    'VALIDATOR ' || nullif(lanvalidator, 0)::regproc::text))
FROM pg_language
UNION ALL
SELECT jsonb_build_object('keyword', 'TRANSFORM', 'catalog', tableoid, 'id', oid,
  'suffix', format('FOR %s LANGUAGE %I', trftype::regtype, (SELECT lanname FROM pg_language WHERE oid = trflang)),
  'body', format('(%s)', concat_ws(', ', 'FROM SQL WITH FUNCTION ' || nullif(trffromsql::oid, 0)::regprocedure::text,
                                   'TO SQL WITH FUNCTION ' || nullif(trftosql::oid, 0)::regprocedure::text)))
FROM pg_transform
UNION ALL
SELECT jsonb_build_object('keyword', 'USER MAPPING', 'catalog', 'pg_user_mapping'::regclass::oid, 'id', umid,
  'suffix', format('FOR %s SERVER %I', CASE umuser WHEN 0 THEN 'PUBLIC' ELSE quote_ident(usename) END, srvname),
  'secret', true, 'minor', true, 'opaque', umoptions IS NULL OR NULL,
  'body', (SELECT 'OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ' ORDER BY option_name) || ')'
           FROM pg_options_to_table(umoptions)))
FROM pg_user_mappings
UNION ALL
SELECT jsonb_build_object('keyword', 'EVENT TRIGGER', 'catalog', tableoid, 'id', oid, 'bare', evtname, 'owner', evtowner,
  'body', format('ON %I%s EXECUTE FUNCTION %s%s', evtevent,
    (SELECT ' WHEN TAG IN (' || string_agg(quote_literal(t), ', ') || ')' FROM unnest(evttags) t), evtfoid::regprocedure,
    '; ALTER EVENT TRIGGER ' || quote_ident(evtname)
      || CASE evtenabled WHEN 'D' THEN ' DISABLE' WHEN 'A' THEN ' ENABLE ALWAYS' WHEN 'R' THEN ' ENABLE REPLICA' END))
FROM pg_event_trigger WHERE evtname !~ '^walferry'
