/*
 * What the source's schema relies on and a dump does not bring: extensions, built-in types and
 * collations, roles and tablespaces. The source lists them as JSON, and the target says which it
 * lacks.
 */
#include "postgres_fe.h"

#include "check/check.h"

static const char needs_query[] =
	"WITH RECURSIVE tables AS (SELECT c.* FROM unnest($1::oid[]) t JOIN pg_class c ON c.oid = t),"
	" columns AS (SELECT DISTINCT atttypid, attcollation FROM pg_attribute"
	"  WHERE attrelid IN (SELECT oid FROM tables) AND attnum > 0 AND NOT attisdropped),"
	/* What the tables are made of, down through domains, arrays and functions. */
	" parts (class, object) AS (SELECT 'pg_class'::regclass::oid, oid FROM tables UNION"
	"  SELECT x.* FROM parts p, LATERAL (SELECT refclassid, refobjid FROM pg_depend"
	"   WHERE classid = p.class AND objid = p.object UNION ALL SELECT classid, objid FROM pg_depend"
	"   WHERE refclassid = p.class AND refobjid = p.object AND deptype = 'a') x)"
	"SELECT (SELECT json_agg(json_build_array(extname, extnamespace::regnamespace,"
	"   oid IN (SELECT object FROM parts WHERE class = 'pg_extension'::regclass)))"
	"  FROM pg_extension WHERE extname <> 'walferry'),"
	" (SELECT json_agg(typname) FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace"
	"  AND oid IN (SELECT atttypid FROM columns)),"
	" (SELECT json_agg(collname) FROM pg_collation WHERE collnamespace = 'pg_catalog'::regnamespace"
	"  AND oid IN (SELECT attcollation FROM columns)),"
	" (SELECT json_agg(rolname) FROM pg_roles WHERE oid IN (SELECT relowner FROM tables"
	"  UNION SELECT (aclexplode(relacl)).grantee FROM tables"
	"  UNION SELECT nspowner FROM pg_namespace WHERE oid IN (SELECT relnamespace FROM tables)"
	"  UNION SELECT unnest(polroles) FROM pg_policy WHERE polrelid IN (SELECT oid FROM tables))),"
	" (SELECT json_agg(spcname) FROM pg_tablespace WHERE oid IN (SELECT reltablespace FROM tables"
	"  UNION SELECT reltablespace FROM pg_class JOIN pg_index ON indexrelid = oid"
	"  WHERE indrelid IN (SELECT oid FROM tables)))";

typedef enum Need
{
	NEED_EXTENSIONS,
	NEED_TYPES,
	NEED_COLLATIONS,
	NEED_ROLES,
	NEED_TABLESPACES
} Need;

/* The copy leaves out an extension that it cannot create, unless a table needs it. */
static bool
check_extensions(Check *check, Severity severity, bool used, const char *extensions, Error *error)
{
	return findings_add_rows(
		&check->findings, severity, "missing-extension",
		used ? "the target lacks extensions that the source's tables use"
			 : "the target lacks extensions that no table uses: they are left out",
		conn_select(
			check->target, error,
			"SELECT format('Extension %I %s.', e->>0, CASE WHEN v.name IS NULL"
			"  THEN 'is not installed on its server' ELSE 'needs a superuser to create it' END),"
			" CASE WHEN v.name IS NULL THEN format('Install the package that has %I there.', e->>0)"
			"  ELSE format('CREATE EXTENSION %I SCHEMA %s;', e->>0, e->>1) END"
			" FROM json_array_elements($1) e"
			" LEFT JOIN LATERAL (SELECT x.name, x.superuser AND NOT x.trusted AS restricted"
			"  FROM pg_available_extensions a JOIN pg_available_extension_versions x"
			"  ON (x.name, x.version) = (a.name, a.default_version) WHERE a.name = e->>0) v ON true"
			" WHERE (e->>2)::bool = $2 AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = e->>0)"
			" AND (v.name IS NULL OR v.restricted AND current_setting('is_superuser') = 'off')"
			" ORDER BY 1",
			extensions, used ? "true" : "false"));
}

static bool
check_types(Check *check, Severity severity, const PGresult *needs, Error *error)
{
	return findings_add_rows(
		&check->findings, severity, "missing-type",
		"the target lacks types or collations that the source's columns use",
		conn_select(
			check->target, error,
			"SELECT format('type %I', t), 'Use a newer target, or exclude those columns.'"
			" FROM json_array_elements_text($1) t"
			" WHERE NOT EXISTS (SELECT FROM pg_type WHERE typname = t) UNION ALL"
			" SELECT format('collation %I', c), 'Install its locale on the target''s server,"
			" then: SELECT pg_import_system_collations(''pg_catalog'');'"
			" FROM json_array_elements_text($2) c"
			" WHERE NOT EXISTS (SELECT FROM pg_collation WHERE collname = c)",
			result_text(needs, 0, NEED_TYPES), result_text(needs, 0, NEED_COLLATIONS)));
}

static bool
check_globals(Check *check, const PGresult *needs, Error *error)
{
	return findings_add_rows(
			   &check->findings, SEVERITY_WARNING, "missing-role",
			   "the target lacks roles of the source: their ownership and grants are left out",
			   conn_select(check->target, error,
						   "SELECT format('role %I', r), format('CREATE ROLE %I;', r)"
						   " FROM json_array_elements_text($1) r WHERE r NOT LIKE 'pg\\_%'"
						   " AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = r) ORDER BY 1",
						   result_text(needs, 0, NEED_ROLES))) &&
		   findings_add_rows(
			   &check->findings, SEVERITY_WARNING, "missing-tablespace",
			   "the target lacks tablespaces that the role may use: their tables go to the default one",
			   conn_select(
				   check->target, error,
				   "SELECT format('tablespace %I', s), concat_ws(' ',"
				   " CASE WHEN t.oid IS NULL THEN format('CREATE TABLESPACE %I LOCATION ''...'';', s) END,"
				   " CASE WHEN current_setting('is_superuser') = 'off'"
				   "  THEN format('GRANT CREATE ON TABLESPACE %I TO %I;', s, user) END)"
				   " FROM json_array_elements_text($1) s LEFT JOIN pg_tablespace t ON spcname = s"
				   " WHERE has_tablespace_privilege(t.oid, 'CREATE') IS NOT TRUE",
				   result_text(needs, 0, NEED_TABLESPACES)));
}

bool
check_target_objects(Check *check, bool creates, Error *error)
{
	Severity severity = creates ? SEVERITY_PROBLEM : SEVERITY_WARNING;
	char *oids = check_included_oids(check);
	PGresult *needs = conn_select(check->source, error, needs_query, oids);
	bool ok =
		needs != NULL &&
		check_extensions(check, severity, true, result_text(needs, 0, NEED_EXTENSIONS), error) &&
		check_types(check, severity, needs, error) &&
		(!creates || !check->thorough ||
		 (check_extensions(check, SEVERITY_WARNING, false, result_text(needs, 0, NEED_EXTENSIONS),
						   error) &&
		  check_globals(check, needs, error)));

	PQclear(needs);
	pg_free(oids);
	return ok;
}
