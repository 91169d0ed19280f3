#include "postgres_fe.h"

#include "base/text.h"
#include "schema/ddl_mapping.h"
#include "schema/marked_keys.h"
#include "schema/rename.h"

typedef struct Mapper
{
	Renamer renamer;
	const Description *desc; /* under the source's names */
	TablePlan plan;			 /* of its table */
	bool has_query;			 /* so its columns keep the source's names */
} Mapper;

/* Relations are filtered by their own names, and the rest by their schema. */
static bool
is_filtered_by_name(const Description *desc)
{
	return desc_kind(desc) >= DESC_SEQUENCE;
}

static bool
takes_name(const Mapping *mapping, TableName name)
{
	return mapping_includes(mapping, (Lineage){1, &name});
}

static TableName
schema_of(const Description *desc)
{
	return (TableName){desc_text(desc, desc_kind(desc) == DESC_SCHEMA ? "name" : "schema"), ""};
}

/* The list is a column's, or in a record of release 0.1.0 the table's. */
static bool
lists_sequence(const Description *desc, const char *sequence)
{
	foreach_json (name, json_object_get(desc, "sequences"))
	{
		if (json_is_string(name) && strcmp(json_string_value(name), sequence) == 0)
			return true;
	}
	return false;
}

/* A sequence goes where the table goes that owns it. */
static bool
place_sequence(const void *context, TableName source, TableName *target)
{
	const Mapper *mapper = context;
	bool owned = lists_sequence(mapper->desc, source.name);

	desc_foreach_member (mapper->desc, column)
		owned |= lists_sequence(column, source.name);
	if (owned && desc_is(mapper->desc, "schema", source.schema))
		target->schema =
			mapping_target_table(mapper->renamer.mapping, desc_relation(mapper->desc)).schema;
	return true;
}

bool
ddl_mapping_takes(const Mapping *mapping, Arena *arena, const Description *desc)
{
	if (desc == NULL || desc_kind(desc) == DESC_EXTENSION)
		return desc != NULL;
	if (desc_kind(desc) != DESC_SCHEMA && !desc_flag(desc, "schema"))
		return true;
	if ((desc_kind(desc) == DESC_FUNCTION || desc_kind(desc) == DESC_TRIGGER) &&
		reserved_for_key_log(desc_text(desc, "name")))
		return false;
	if (reserved_for_repack(desc_relation(desc)) ||
		(desc_kind(desc) == DESC_TRIGGER && desc_is(desc, "name", REPACK_TRIGGER)))
		return false;
	if (is_filtered_by_name(desc))
		return mapping_includes(mapping, desc_lineage(arena, desc));
	return !mapping_excludes(mapping, schema_of(desc));
}

static void
map_field(Mapper *mapper, Description *desc, const char *field, bool columns)
{
	scoped_string(mapped);

	if (desc_text(desc, field) == NULL)
		return;
	mapper->renamer.columns = columns && !mapper->has_query ? &mapper->plan : NULL;
	rename_append(&mapped, &mapper->renamer, desc_text(desc, field));
	desc_set(desc, field, mapped.data);
}

static bool
has_query(const Description *desc)
{
	DescKind kind = desc_kind(desc);
	const char *text = desc_text(desc, "definition") != NULL ? desc_text(desc, "definition") : "";

	/* In "(x).a", the field may be any table's column. */
	return kind == DESC_VIEW || kind == DESC_MATVIEW || kind == DESC_RULE ||
		   kind == DESC_FUNCTION ||
		   (desc_is_part(desc) && (strstr(text, "( SELECT") != NULL ||
								   strstr(text, "( WITH") != NULL || strstr(text, ").") != NULL));
}

/* A row type brings columns to a query that does not name their table. */
static void
list_renames(const Mapping *mapping, Description *local)
{
	const char *text = desc_text(local, "definition");
	scoped_string(list);

	for (int i = 0; text != NULL && i < mapping->table_count; i++)
	{
		const TablePlan *entry = &mapping->tables[i];

		if (!mapping_excludes(mapping, entry->table) && rename_mentions(text, &entry->rename_from))
			rename_list_columns(&list, mapping_target_table(mapping, entry->table), entry);
	}
	if (list.len > 0)
		desc_set(local, "renames", list.data);
}

static void
map_texts(Mapper *mapper, Description *desc)
{
	static const char *const plain[] = {"cast",	  "collation", "of_type", "sequence",
										"result", "arguments", "type"};
	static const char *const with_columns[] = {"default", "definition", "partition_by"};

	for (size_t i = 0; i < lengthof(plain); i++)
		map_field(mapper, desc, plain[i], false);
	for (size_t i = 0; i < lengthof(with_columns); i++)
		map_field(mapper, desc, with_columns[i], is_filtered_by_name(mapper->desc));
}

/* A list of [schema, name] for the target. Without "all", only those that are taken. */
static json_t *
map_tables(const Mapping *mapping, Arena *arena, const json_t *list, bool all)
{
	json_auto_t *holder = json_pack("{sO}", "ancestors", list);
	Lineage names = desc_lineage(arena, holder);
	json_t *mapped = json_array();

	for (int i = 1; i < names.count; i++)
	{
		TableName target = mapping_target_table(mapping, names.names[i]);

		if (all || takes_name(mapping, names.names[i]))
			json_array_append_new(mapped, json_pack("[ss]", target.schema, target.name));
	}
	return mapped;
}

static bool
takes_lineage(const Mapping *mapping, Arena *arena, const json_t *list)
{
	json_auto_t *holder = json_pack("{sO}", "ancestors", list);
	Lineage names = desc_lineage(arena, holder);
	bool taken =
		names.count > 1 && mapping_includes(mapping, (Lineage){names.count - 1, names.names + 1});

	return taken;
}

/* A table whose parent is left out stands alone. Returns whether it has lost its parents. */
static bool
map_parents(const Mapping *mapping, Arena *arena, Description *local)
{
	const json_t *ancestors = json_object_get(local, "ancestors");
	json_t *inherits = json_object_get(local, "inherits");

	if (ancestors != NULL && takes_lineage(mapping, arena, ancestors))
		json_object_set_new(local, "ancestors", map_tables(mapping, arena, ancestors, true));
	else if (ancestors != NULL)
	{
		json_object_del(local, "ancestors");
		json_object_del(local, "bound");
		json_object_del(local, "parent_index");
		json_object_del(local, "inherited");
		return true;
	}
	else if (inherits != NULL)
	{
		json_object_set_new(local, "all_parents", map_tables(mapping, arena, inherits, true));
		inherits = map_tables(mapping, arena, inherits, false);
		json_object_set_new(local, "inherits", inherits);
		if (json_array_size(inherits) > 0)
			return false;
		json_object_del(local, "inherits");
		return true;
	}
	return false;
}

/* Such a column would give away what is excluded, so the source does not send it either. */
static bool
is_generated_from_excluded(const Mapper *mapper, const Description *column)
{
	Mapper probe = *mapper;
	json_auto_t *copy = json_deep_copy(column);

	probe.renamer.met_excluded_column = false;
	if (desc_flag(column, "generated"))
		map_field(&probe, copy, "default", true);
	return probe.renamer.met_excluded_column;
}

static void
map_members(Mapper *mapper, Description *local, bool orphan)
{
	json_t *kept = json_array();

	desc_foreach_member (local, member)
	{
		const char *name = desc_text(member, "name");

		if (desc_kind(local) == DESC_TABLE)
			name = mapping_target_column(&mapper->plan, name);
		if (name == NULL || is_generated_from_excluded(mapper, member))
			continue;
		desc_set(member, "name", name);
		map_texts(mapper, member);
		map_texts(mapper, json_object_get(member, "parent"));
		if (orphan)
		{
			json_object_del(member, "inherited");
			json_object_del(member, "local");
			json_object_del(member, "parent");
		}
		json_array_append(kept, member);
	}
	json_object_set_new(local, "members", kept);
}

/* The ids are beyond those of any column. */
static void
add_marked_columns(const Subset *subset, Description *table)
{
	for (int i = 0; i < subset->added.count; i++)
	{
		json_auto_t *column =
			json_pack("{si ss ss ss sb sb}", "id", PG_INT16_MAX - i, "name", subset->added.names[i],
					  "type", "text", "cast", "text", "not_null", true, "added", true);

		if (desc_flag(table, "bound") || desc_flag(table, "inherits"))
			json_add(column, "{sb s{sb}}", "inherited", true, "parent", "not_null", true);
		if (desc_member(table, column, "name") == NULL)
			json_array_append(json_object_get(table, "members"), column);
	}
}

static void
add_marks(const Mapper *mapper, Arena *arena, Description *local)
{
	const Subset *subset = mapper->plan.subset;
	DescKind kind = desc_kind(local);

	if (desc_flag(local, "references"))
	{
		json_auto_t *holder = json_pack("{sO}", "ancestors", json_object_get(local, "references"));
		Lineage names = desc_lineage(arena, holder);

		subset = mapping_plan(mapper->renamer.mapping, (Lineage){names.count - 1, names.names + 1})
					 .subset;
	}
	if (kind == DESC_TABLE)
		add_marked_columns(subset, local);
	else if (desc_flag(local, "definition") &&
			 (kind == DESC_INDEX ? desc_flag(local, "unique") && !desc_flag(local, "of_view")
								 : kind == DESC_CONSTRAINT && !desc_is(local, "type", "c") &&
									   !desc_is(local, "type", "x")))
		desc_set(local, "definition",
				 marked_key(arena, desc_text(local, "definition"), &subset->added));
}

static Description *
map_other(Mapper *mapper, Description *local)
{
	static const char *const fields[] = {"name",  "definition", "drop",		"loose",
										 "frame", "alter",		"arguments"};
	const Mapping *mapping = mapper->renamer.mapping;
	const char *schema = desc_text(mapper->desc, "schema");

	for (size_t i = 0; i < lengthof(fields); i++)
		map_field(mapper, local, fields[i], false);
	desc_foreach_member (local, member)
	{
		map_field(mapper, member, "name", false);
		map_field(mapper, member, "definition", false);
	}
	if (schema != NULL)
		desc_set(local, "schema", mapping_target_schema(mapping, schema));
	if (schema != NULL && !takes_name(mapping, (TableName){schema, ""}))
		json_object_set_new(local, "optional", json_true());
	if (mapper->renamer.met_excluded_object)
		json_object_set_new(local, "withheld", json_true());
	return local;
}

Description *
ddl_mapping_object(const Mapping *mapping, Arena *arena, const Description *desc)
{
	Mapper mapper = {.renamer = {mapping, place_sequence, .context = &mapper},
					 .desc = desc,
					 .has_query = has_query(desc)};
	DescKind kind = desc_kind(desc);
	TableName place = desc_relation(desc);
	Description *local;

	if (!ddl_mapping_takes(mapping, arena, desc))
		return NULL;
	mapper.renamer.subject = desc_is_part(desc) ? place : (TableName){"", ""};
	if (is_filtered_by_name(desc))
		mapper.plan = mapping_plan(mapping, desc_lineage(arena, desc));
	if (desc_flag(desc, "column") &&
		mapping_target_column(&mapper.plan, desc_text(desc, "column")) == NULL)
		return NULL;

	local = json_deep_copy(desc);
	if (kind == DESC_EXTENSION)
		return local;
	if (kind == DESC_OTHER || kind == DESC_DEFAULT_PRIVILEGES)
		return map_other(&mapper, local);
	if (kind == DESC_SCHEMA)
		desc_set(local, "name", mapping_target_schema(mapping, desc_text(desc, "name")));
	else if (is_filtered_by_name(desc))
	{
		place = mapping_target_table(mapping, place);
		desc_set(local, "schema", place.schema);
		desc_set(local, desc_flag(desc, "relation") ? "relation" : "name", place.name);
	}
	else
		desc_set(local, "schema", mapping_target_schema(mapping, place.schema));
	if (desc_flag(desc, "home"))
		desc_set(local, "home", mapping_target_schema(mapping, desc_text(desc, "home")));
	if (desc_flag(desc, "column"))
		desc_set(local, "column", mapping_target_column(&mapper.plan, desc_text(desc, "column")));

	map_texts(&mapper, local);
	map_members(&mapper, local, map_parents(mapping, arena, local));
	add_marks(&mapper, arena, local);
	if (!is_filtered_by_name(desc) && !takes_name(mapping, schema_of(desc)))
		json_object_set_new(local, "optional", json_true());
	if (mapper.has_query)
		list_renames(mapping, local);
	if (mapper.renamer.met_table)
		json_object_set_new(local, "inexact", json_true());
	if (mapper.renamer.met_excluded_object || mapper.renamer.met_excluded_column)
		json_object_set_new(local, "withheld", json_true());
	if (desc_flag(desc, "references") &&
		!takes_lineage(mapping, arena, json_object_get(desc, "references")))
		json_object_set_new(local, "dangling", json_true());
	return local;
}

const Mapping *
ddl_mapping_pin(const Mapping *mapping, Arena *arena, Conn *target, Error *error)
{
	scoped_result PGresult *members = NULL;
	scoped_string(schemas);
	Mapping *pinned;

	if (mapping->schemas_from.count == 0)
		return mapping;
	for (int i = 0; i < mapping->schemas_from.count; i++)
		sql_array_add(&schemas, mapping->schemas_from.names[i]);
	members = conn_select(
		target, error,
		"SELECT DISTINCT nspname || '.' || CASE classid WHEN 'pg_type'::regclass THEN (SELECT typname::text FROM pg_type WHERE oid = objid)"
		" ELSE object_names[array_upper(object_names, 1)] END"
		" FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace JOIN pg_depend ON (refclassid, refobjid) = (e.tableoid, e.oid),"
		" pg_identify_object_as_address(classid, objid, 0) WHERE deptype = 'e' AND nspname = ANY ($1)"
		" AND NOT coalesce(classid = 'pg_class'::regclass AND objid = ANY (extconfig), false)",
		sql_array(&schemas));
	if (members == NULL)
		return NULL;
	pinned = memcpy(arena_array(arena, Mapping, 1), mapping, sizeof(Mapping));
	pinned->unmoved =
		(NameList){PQntuples(members), arena_array(arena, const char *, PQntuples(members)), 0};
	for (int row = 0; row < PQntuples(members); row++)
		pinned->unmoved.names[row] = arena_strdup(arena, PQgetvalue(members, row, 0));
	return pinned;
}
