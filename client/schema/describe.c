#include "postgres_fe.h"

#include "base/text.h"
#include "catalog/fingerprint.sql.h"
#include "catalog/settings.sql.h"
#include "schema/describe_others.sql.h"
#include "schema/describe_settings.sql.h"
#include "schema/describe.h"

#define UNITS_PER_QUERY 200
#define MEMBERS_CALL "walferry.recorder_list_members(f.oid)"

static const unsigned char recorder_sql[] = {
#include "recorder_sql.inc"
	0};

/*
 * A query of the recorder's. "rows" says which it describes, given a condition on a unit at %s. The
 * unit of a part is its relation, and that of anything else the object itself.
 */
typedef struct Describer
{
	const char *name;
	DescKind first; /* the kinds that it describes */
	DescKind last;
	const char *catalog;
	const char *rows;
	const char *named;	 /* narrows those down to what may have, or play the role of, the name $2 */
	const char *keyword; /* of one of kind "other" */
} Describer;

#define UNIT(name, first, last, catalog, condition)                                                \
	{                                                                                              \
		name, first, last, catalog, "oid %s AND " condition, "true", NULL                          \
	}
#define PART(name, kind, catalog, rows, named)                                                     \
	{                                                                                              \
		name, kind, kind, catalog, rows, named, NULL                                               \
	}
#define OTHER(name, catalog, keyword)                                                              \
	{                                                                                              \
		name, DESC_OTHER, DESC_OTHER, catalog, "oid %s", "true", keyword                           \
	}

/* In an order in which their objects can usually be created. */
static const Describer describers[] = {
	UNIT("schema", DESC_SCHEMA, DESC_SCHEMA, "pg_namespace", "true"),
	UNIT("extension", DESC_EXTENSION, DESC_EXTENSION, "pg_extension", "true"),
	UNIT("type", DESC_ENUM, DESC_COMPOSITE, "pg_type", "typtype <> 'b'"),
	UNIT("function", DESC_FUNCTION, DESC_FUNCTION, "pg_proc", "true"),
	UNIT("sequence", DESC_SEQUENCE, DESC_SEQUENCE, "pg_class", "relkind = 'S'"),
	UNIT("relation", DESC_TABLE, DESC_MATVIEW, "pg_class", "relkind NOT IN ('i', 'I', 't')"),
	PART("constraint", DESC_CONSTRAINT, "pg_constraint", "conrelid %s",
		 "(conname = $2 OR contype = 'p')"),
	PART("index", DESC_INDEX, "pg_class",
		 "oid = ANY (ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid %s))",
		 "(relname = $2 OR relispartition)"),
	PART("trigger", DESC_TRIGGER, "pg_trigger", "tgrelid %s", "tgname = $2"),
	PART("rule", DESC_RULE, "pg_rewrite", "ev_class %s", "rulename = $2"),
	PART("policy", DESC_POLICY, "pg_policy", "polrelid %s", "polname = $2"),
	PART("statistics", DESC_STATISTICS, "pg_statistic_ext", "stxrelid %s", "stxname = $2"),
	OTHER("collation", "pg_collation", "COLLATION"),
	OTHER("conversion", "pg_conversion", "CONVERSION"),
	OTHER("aggregate", "pg_proc", "AGGREGATE"),
	OTHER("operator", "pg_operator", "OPERATOR"),
	OTHER("opfamily", "pg_opfamily", "OPERATOR FAMILY"),
	OTHER("opclass", "pg_opclass", "OPERATOR CLASS"),
	OTHER("cast", "pg_cast", "CAST"),
	OTHER("ts_parser", "pg_ts_parser", "TEXT SEARCH PARSER"),
	OTHER("ts_template", "pg_ts_template", "TEXT SEARCH TEMPLATE"),
	OTHER("ts_dict", "pg_ts_dict", "TEXT SEARCH DICTIONARY"),
	OTHER("ts_config", "pg_ts_config", "TEXT SEARCH CONFIGURATION"),
	OTHER("foreign_data_wrapper", "pg_foreign_data_wrapper", "FOREIGN DATA WRAPPER"),
	OTHER("foreign_server", "pg_foreign_server", "SERVER"),
	UNIT("default_acl", DESC_DEFAULT_PRIVILEGES, DESC_DEFAULT_PRIVILEGES, "pg_default_acl",
		 "true")};

const char *
describe_recorder_script(void)
{
	return (const char *) recorder_sql;
}

/* The text between the dollar quotes of this name, with this for $1, and with all its fields. */
static void
append_shared(StringInfo out, const char *name, const char *argument)
{
	scoped_text char *quote = psprintf("$%s$", name);
	const char *text = strstr((const char *) recorder_sql, quote) + strlen(quote);

	appendStringInfoChar(out, '(');
	for (const char *end = strstr(text, quote); text < end; text++)
	{
		if (text[0] == '$' && (text[1] == '1' || text[1] == '2'))
			appendStringInfoString(out, *++text == '1' ? argument : "NULL::text[]");
		else if (strncmp(text, MEMBERS_CALL, strlen(MEMBERS_CALL)) == 0)
		{
			append_shared(out, "members", "f.oid");
			text += strlen(MEMBERS_CALL) - 1;
		}
		else
			appendStringInfoChar(out, *text);
	}
	appendStringInfoChar(out, ')');
}

/*
 * The query for the units that meet a condition. With "narrowed", $2 is the name of the part that
 * is wanted, and $3 the names of the columns, or NULL for all.
 */
static char *
make_query(const Describer *describer, const char *units, bool narrowed)
{
	scoped_text char *rows = psprintf(describer->rows, units);
	scoped_text char *places =
		psprintf("ARRAY(SELECT ctid FROM %s WHERE %s AND %s)", describer->catalog, rows,
				 narrowed ? describer->named : "true");
	scoped_text char *columns = psprintf(
		"ARRAY(SELECT ctid FROM pg_attribute WHERE attrelid = (d.description ->> 'id')::oid"
		" AND attnum > 0 AND NOT attisdropped AND %s)",
		narrowed ? "($3 IS NULL OR attname = ANY ($3))" : "true");
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT NULL, r.description FROM (SELECT * FROM ");
	append_shared(&sql, describer->name, places);
	appendStringInfoString(&sql, " d OFFSET 0) d (place, description), LATERAL ");
	if (describer->first == DESC_TABLE)
	{
		appendStringInfoString(
			&sql,
			"(SELECT d.description || jsonb_strip_nulls(jsonb_build_object('members',"
			" jsonb_agg(c.description - '{marks,layout}'::text[] ORDER BY c.description -> 'id'))) FROM ");
		append_shared(&sql, "column", columns);
		appendStringInfoString(&sql, " c (place, description))");
	}
	else if (describer->first == DESC_OTHER || describer->first >= DESC_CONSTRAINT)
		append_shared(&sql, describer->first == DESC_OTHER ? "other" : "part", "d.description");
	else
		appendStringInfoString(&sql, "(SELECT d.description)");
	appendStringInfoString(&sql, " r (description) ORDER BY r.description -> 'id'");
	return sql.data;
}

/* Takes the result, which is NULL after a failure. */
static bool
collect(Conn *conn, PGresult *result, json_t *list, Error *error)
{
	bool ok = result != NULL;

	for (int row = 0; ok && row < PQntuples(result); row++)
	{
		json_error_t problem;
		Description *desc = json_loads(result_text(result, row, 1), 0, &problem);

		if (desc == NULL)
			ok = error_set(error, "could not read a description: %s", problem.text);
		else
			json_array_append_new(list, desc);
	}
	PQclear(result);
	return ok || error_wrap(error, "could not describe the objects of the %s", conn->side);
}

static bool
describe_units(Conn *conn, const Describer *describer, const char *units, json_t *list,
			   Error *error)
{
	scoped_text char *query = make_query(describer, "= ANY ($1::oid[])", false);

	return collect(conn, conn_select(conn, error, query, units), list, error);
}

/* A few units at a time, since describing them locks them. */
static bool
describe_all(Conn *conn, const Describer *describer, json_t *list, Error *error)
{
	bool is_part = describer->first >= DESC_CONSTRAINT;
	scoped_text char *rows =
		psprintf(is_part ? "oid %s AND relkind NOT IN ('i', 'I', 't', 'S')" : describer->rows,
				 describer->first == DESC_SCHEMA ? ">= 2200" : ">= 16384");
	scoped_text char *query = psprintf(
		"SELECT array_agg(oid) FROM (SELECT oid, row_number() OVER (ORDER BY oid) FROM %s WHERE %s AND %s) u"
		" GROUP BY row_number / %d ORDER BY row_number / %d",
		is_part ? "pg_class" : describer->catalog, rows,
		describer->first >= DESC_SEQUENCE ? "relpersistence <> 't'"
		: describer->first == DESC_SCHEMA ? "(oid >= 16384 OR nspname = 'public')"
										  : "true",
		UNITS_PER_QUERY, UNITS_PER_QUERY);
	scoped_result PGresult *chunks = conn_select(conn, error, query);
	bool ok = chunks != NULL;

	for (int row = 0; ok && row < PQntuples(chunks); row++)
		ok = describe_units(conn, describer, result_text(chunks, row, 0), list, error);
	return ok;
}

json_t *
describe_database(Conn *conn, const char *database, Error *error)
{
	scoped_text char *settings =
		psprintf("WITH settings AS (%s) %s", settings_sql, describe_settings_sql);
	json_auto_t *list = json_array();
	scoped_string(others);

	foreach_item (describer, describers, lengthof(describers))
	{
		if (!describe_all(conn, describer, list, error))
			return NULL;
	}
	appendStringInfo(&others, "SELECT NULL, r.* FROM (%s OFFSET 0) d (description), LATERAL ",
					 describe_others_sql);
	append_shared(&others, "other", "d.description");
	appendStringInfoString(&others, " r");
	if (!collect(conn, conn_select(conn, error, others.data), list, error) ||
		!collect(conn, conn_select(conn, error, settings, database), list, error))
		return NULL;
	return json_incref(list);
}

bool
describe_fingerprint(Conn *conn, char **fingerprint, Error *error)
{
	return result_copy(conn_select(conn, error, fingerprint_sql), fingerprint);
}

/* NULL for an object of kind "other" that the recorder does not describe. */
static const Describer *
describer_of(const Description *desc)
{
	DescKind kind = desc_kind(desc);

	foreach_item (describer, describers, lengthof(describers))
	{
		if (kind >= describer->first && kind <= describer->last &&
			(describer->keyword == NULL || desc_is(desc, "keyword", describer->keyword)))
			return describer;
	}
	return NULL;
}

json_t *
describe_by_oid(Conn *conn, const Description *like, Error *error)
{
	const Describer *own = describer_of(like);
	bool is_relation = own != NULL && own->first == DESC_TABLE;
	json_auto_t *list = json_array();
	scoped_result PGresult *units = conn_select(
		conn, error,
		"SELECT ARRAY[$1::oid], ARRAY(SELECT objid FROM pg_depend"
		" WHERE (refclassid, refobjid, classid) = ('pg_class'::regclass, $1, refclassid) AND refobjsubid > 0)",
		text_number(desc_int(like, "id")).text);
	bool ok = units != NULL &&
			  (own == NULL || describe_units(conn, own, result_text(units, 0, 0), list, error));

	foreach_item (describer, describers, lengthof(describers))
	{
		bool owned = describer->first == DESC_SEQUENCE;

		if (ok && is_relation && json_array_size(list) > 0 &&
			(owned || describer->first >= DESC_CONSTRAINT))
			ok = describe_units(conn, describer, result_text(units, 0, owned ? 1 : 0), list, error);
	}
	return ok ? json_incref(list) : NULL;
}

/* The unit that has the name $2 and the arguments $3, given the schema's row n. */
static const char *
unit_named(DescKind kind)
{
	if (kind == DESC_SCHEMA)
		return "SELECT oid FROM pg_namespace WHERE nspname = $2::name";
	if (kind == DESC_EXTENSION)
		return "SELECT oid FROM pg_extension WHERE extname = $2::name";
	if (kind <= DESC_COMPOSITE)
		return "SELECT oid FROM pg_type WHERE typnamespace = n.oid AND typname = $2::name";
	if (kind == DESC_FUNCTION)
		return "SELECT oid FROM pg_proc WHERE pronamespace = n.oid AND proname = $2::name"
			   " AND replace(oidvectortypes(proargtypes), '\"', '') = replace($3, '\"', '')";
	/* These are few, and are all read. */
	if (kind < DESC_SEQUENCE)
		return "SELECT 16384 WHERE $2::text IS NOT NULL";
	return "SELECT oid FROM pg_class WHERE relnamespace = n.oid AND relname = $2::name";
}

/* Planning takes far longer than running, so the server keeps the plan. */
static bool
prepare_describer(Conn *conn, const Describer *describer, const char *statement, Error *error)
{
	bool all = describer->first > DESC_FUNCTION && describer->first < DESC_SEQUENCE;
	scoped_text char *query = make_query(describer, all ? ">= $1" : "= $1", true);
	scoped_text char *sql = psprintf("PREPARE %s (oid, name, name[]) AS %s", statement, query);

	return conn_run_script(conn, sql, error);
}

static bool
plays_role(const Description *desc, const Description *like)
{
	if (desc_kind(like) == DESC_CONSTRAINT)
		return desc_is(like, "type", "p") && desc_is(desc, "type", "p");
	return desc_flag(like, "parent_index") && desc_same(desc, like, "parent_index");
}

static Description *
choose(const json_t *list, const Description *like, bool by_role)
{
	scoped(arena_free) Arena arena = {0};
	DescKind kind = desc_kind(like);
	Description *found = NULL;

	foreach_json (desc, list)
	{
		if (desc_kind(desc) != kind)
			continue;
		if (by_role && plays_role(desc, like))
			return desc;
		if (kind == DESC_OTHER || kind == DESC_DEFAULT_PRIVILEGES
				? strcmp(desc_key(&arena, desc), desc_key(&arena, like)) == 0
				: desc_same(desc, like, "name"))
			found = desc;
	}
	return found;
}

bool
describe_find(Conn *conn, const Description *like, bool by_role, const char *columns,
			  Lookup *lookup, Error *error)
{
	DescKind kind = desc_kind(like);
	const Describer *describer = describer_of(like);
	const char *schema = desc_text(like, kind == DESC_EXTENSION ? "home" : "schema");
	scoped_text char *statement =
		psprintf("walferry_describe_%s", describer != NULL ? describer->name : "");
	scoped_text char *query =
		psprintf("SELECT n.oid IS NOT NULL, (%s LIMIT 1), $3::text,"
				 " EXISTS (SELECT FROM pg_prepared_statements WHERE name = $4)"
				 " FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = $1::name",
				 unit_named(kind));
	scoped_result PGresult *result = conn_select(
		conn, error, query, schema, desc_text(like, desc_is_part(like) ? "relation" : "name"),
		desc_text(like, "arguments"), statement);
	const char *values[] = {NULL, desc_text(like, "name"), columns};
	json_auto_t *list = json_array();

	*lookup = (Lookup){0};
	if (result == NULL)
		return false;
	lookup->has_schema = result_bool(result, 0, 0) || schema == NULL;
	values[0] = result_text(result, 0, 1);
	if (values[0] == NULL || describer == NULL)
		return true;
	if (!result_bool(result, 0, 3) && !prepare_describer(conn, describer, statement, error))
		return false;
	if (!PQsendQueryPrepared(conn->pg, statement, lengthof(values), values, NULL, NULL, 0))
		return conn_error(conn, NULL, error);
	if (!collect(conn, conn_finish(conn, error), list, error))
		return false;
	lookup->found = json_incref(choose(list, like, by_role));
	return true;
}
