-- Descriptions of kind "other" for what belongs to no object of the user's: the database, its settings,
-- and privileges on what the server and extensions provide. A privilege or a setting is an object of its
-- own here. $1 is the name that the database has in them. It follows "WITH settings AS".
,
-- The server's and the extensions' own tables and functions, with the privileges that they came with.
provided (object, acl, initial, owner) AS (
  SELECT format('%s %s', keyword, (pg_identify_object(catalog, o.oid, 0)).identity), acl, coalesce(initprivs, acldefault(kind::"char", owner)), owner
  FROM (SELECT tableoid, oid, 'TABLE', relnamespace, relacl, translate(relkind::text, 'Spvmf', 'srrrr'), relowner FROM pg_class WHERE relacl IS NOT NULL
        UNION ALL SELECT tableoid, oid, 'ROUTINE', pronamespace, proacl, 'f', proowner FROM pg_proc WHERE proacl IS NOT NULL)
       o (catalog, oid, keyword, schema, acl, kind, owner)
       LEFT JOIN pg_init_privs ON (objoid, classoid, objsubid) = (o.oid, catalog, 0)
  WHERE acl IS DISTINCT FROM initprivs AND (SELECT nspname !~ '^walferry' FROM pg_namespace WHERE oid = schema)
    AND (schema = 'pg_catalog'::regnamespace OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (catalog, o.oid) AND deptype = 'e'))),
-- Who may do what with which object; "revoked" where a built-in privilege has been taken away.
grants (object, acl, owner, revoked) AS (
  SELECT object, ARRAY[makeaclitem(grantee, owner, privilege_type, is_grantable)], owner, revoked
  FROM provided, LATERAL (VALUES (acl, initial, false), (initial, acl, true)) v (more, less, revoked), aclexplode(more) a
  WHERE (grantee = 0 OR NOT revoked) AND NOT EXISTS (SELECT FROM aclexplode(less) b WHERE (b.grantee, b.privilege_type) = (a.grantee, a.privilege_type))
    AND pg_get_userbyid(grantee) !~ '^(rds|cloudsql|azure)' AND pg_get_userbyid(grantee) <> session_user
  UNION ALL
  SELECT format('DATABASE %I', $1::text), coalesce(datacl, acldefault('d', datdba)), datdba, false
  FROM pg_database WHERE datname = current_database())
SELECT NULL, jsonb_strip_nulls(jsonb_build_object('kind', 'other') || description) FROM (
  SELECT jsonb_build_object('keyword', 'DATABASE', 'name', quote_ident($1), 'owner', pg_get_userbyid(datdba), 'minor', true, 'in_place', true,
    'definition', format('ALTER DATABASE %I CONNECTION LIMIT %s', $1, datconnlimit), 'comment', shobj_description(oid, 'pg_database'))
  FROM pg_database WHERE datname = current_database()
  UNION ALL
  SELECT DISTINCT jsonb_build_object('keyword', 'privilege', 'name', what,
    'definition', CASE WHEN revoked THEN taking ELSE giving END, 'drop', CASE WHEN revoked THEN giving ELSE taking END,
    'in_place', true, 'minor', NOT revoked OR NULL, 'role', r.rolname, 'maintain', privilege_type = 'MAINTAIN' OR NULL,
    'widens', NOT revoked AND (object !~ '^DATABASE' OR grantee = 0) OR NULL, 'builtin', object ~ '^DATABASE' OR NULL)
  FROM grants, LATERAL (SELECT grantee, privilege_type, bool_or(is_grantable) AS grantable FROM aclexplode(acl) GROUP BY 1, 2) a
       LEFT JOIN pg_roles r ON r.oid = grantee,
       LATERAL (SELECT format('GRANT %s ON %s TO %s%s', privilege_type, object, whom, CASE WHEN grantable THEN ' WITH GRANT OPTION' END),
                       format('REVOKE %s ON %s FROM %s', privilege_type, object, whom)
                FROM coalesce(quote_ident(r.rolname), 'PUBLIC') whom) s (giving, taking),
       LATERAL (SELECT CASE WHEN revoked THEN taking ELSE giving END) w (what)
  WHERE grantee <> owner
  UNION ALL
  SELECT jsonb_build_object('keyword', 'disabled foreign key', 'name', format('%I ON %s', conname, tgrelid::regclass), 'opaque', true, 'minor', true,
    'widens', true, 'definition', format('ALTER TABLE %s DISABLE TRIGGER ALL', tgrelid::regclass),
    'drop', format('ALTER TABLE %s %s', tgrelid::regclass, string_agg(format('ENABLE TRIGGER %I', tgname), ', ')))
  FROM pg_trigger JOIN pg_constraint k ON k.oid = tgconstraint WHERE tgisinternal AND contype = 'f' AND tgenabled IN ('D', 'R') GROUP BY conname, tgrelid
  UNION ALL
  -- Read-only is how people stop the writes to a source by hand.
  SELECT jsonb_build_object('keyword', 'setting', 'name', concat(lower(name), ', for role ' || role), 'in_place', true, 'minor', true, 'role', role,
    'definition', format('%s SET %I = %s', command, name, literal), 'drop', format('%s RESET %I', command, name), 'secret', secret OR NULL)
  FROM settings, format('ALTER %sDATABASE %I', 'ROLE ' || quote_ident(role) || ' IN ', $1) command
  WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND (name <> 'default_transaction_read_only' OR role IS NOT NULL)
  UNION ALL
  SELECT jsonb_build_object('keyword', 'security label', 'schema', o.schema, 'name', target, 'in_place', true,
    'definition', format('SECURITY LABEL %s IS %L', target, label), 'drop', format('SECURITY LABEL %s IS NULL', target))
  FROM pg_seclabel, pg_identify_object(classoid, objoid, objsubid) o,
       format('FOR %I ON %s %s', provider, upper(regexp_replace(o.type, '^.* column$', 'column')), o.identity) target
  WHERE objoid >= 16384 AND classoid <> 'pg_largeobject'::regclass
) d (description)
