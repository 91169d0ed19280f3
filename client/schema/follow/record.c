#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/assemble.h"
#include "schema/follow/layout.h"
#include "schema/ddl_mapping.h"
#include "schema/follow/record.h"
#include "stream/exclusions.h"

static const char *
field_of(const Change *change, const char *name)
{
	int index = relation_column(change->relation, name);

	return index >= 0 ? change->new_row[index].text : NULL;
}

static bool
is_valid_change(const json_t *change)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");

	if (before != NULL && after != NULL)
		return desc_is_valid(before) && desc_is_valid(after) && desc_same(before, after, "kind");
	return desc_is_valid(before != NULL ? before : after);
}

json_t *
record_parse(const Change *change, Error *error)
{
	const char *format;
	const char *text;
	json_t *body;
	bool valid;

	if (change->op != CHANGE_INSERT ||
		!table_name_equal(change->relation->table, (TableName){"walferry", "ddl_records"}))
		return json_object();
	format = field_of(change, "format");
	if (format == NULL || (strcmp(format, "1") != 0 && strcmp(format, "2") != 0))
	{
		error_set(error,
				  "a schema change is recorded in format %s, and this client reads formats 1 and 2",
				  format != NULL ? format : "null");
		error_hint(error, "Use a client that is as new as the one that installed the recorder.");
		return NULL;
	}

	text = field_of(change, "body");
	body = text != NULL ? json_loads(text, 0, NULL) : NULL;
	valid = json_is_object(body) && (strcmp(format, "1") == 0 || assemble_changes(body));
	foreach_json (element, json_object_get(body, "changes"))
		valid = valid && is_valid_change(element);
	if (valid)
		return body;
	json_decref(body);
	error_set_kind(error, ERROR_STOPPED, "the record of a schema change is malformed");
	return NULL;
}

/* Unlike a partition, a child does not come under its parent's entry. */
static bool
check_parents(const Mapping *mapping, Arena *arena, const Description *table, Error *error)
{
	json_auto_t *holder = json_pack("{sO?}", "ancestors", json_object_get(table, "inherits"));
	Lineage parents = desc_lineage(arena, holder);
	TableName name = desc_relation(table);

	for (int i = 1; i < parents.count; i++)
	{
		const Subset *subset = mapping_subset(mapping, (Lineage){1, &parents.names[i]});

		if (!subset_narrows(subset) || !ddl_mapping_takes(mapping, arena, table) ||
			mapping_subset(mapping, desc_lineage(arena, table)) != &subset_whole)
			continue;
		error_set_kind(error, ERROR_STOPPED,
					   "table %s.%s inherits from %s.%s, but not its filter and masks", name.schema,
					   name.name, subset->table.schema, subset->table.name);
		return error_hint(
			error, "Give it an entry of its own in the config, or exclude it, and run again.");
	}
	return true;
}

/* As RecordedTable has them. */
static json_t *
list_touched_columns(const Description *before, const Description *after)
{
	json_t *columns = json_array();

	desc_foreach_member (before, member)
	{
		if (desc_member(after, member, "id") == NULL)
			json_array_append_new(columns,
								  json_pack("{sI sb}", "number",
											(json_int_t) desc_int(member, "id"), "dropped", true));
	}
	desc_foreach_member (after, member)
		json_array_append_new(columns, json_pack("{sI ss sb sb}", "number",
												 (json_int_t) desc_int(member, "id"), "name",
												 desc_text(member, "name"), "generated",
												 desc_flag(member, "generated"), "added",
												 desc_member(before, member, "id") == NULL));
	return columns;
}

static bool
follow_exclusions(const json_t *change, Lsn lsn, const Mapping *mapping, Bindings *bindings,
				  Arena *arena)
{
	const Description *after = json_object_get(change, "after");
	json_auto_t *columns = list_touched_columns(json_object_get(change, "before"), after);
	RecordedTable table = {(Oid) desc_int(after, "id"), desc_lineage(arena, after), lsn, columns};

	return exclusions_follow(bindings, mapping, table);
}

bool
record_bind_tables(const Change *record, Lsn lsn, const Mapping *mapping, Bindings *bindings,
				   bool *added, Error *error)
{
	json_auto_t *body = record_parse(record, error);
	scoped(arena_free) Arena arena = {0};

	foreach_json (change, json_object_get(body, "changes"))
	{
		const Description *before = json_object_get(change, "before");
		const Description *after = json_object_get(change, "after");
		const Subset *subset;

		if (desc_is_leaf(after) && desc_flag(after, "inherits") &&
			!check_parents(mapping, &arena, after, error))
			return false;
		if (desc_is_leaf(after) && exclusions_exist(bindings))
			*added |= follow_exclusions(change, lsn, mapping, bindings, &arena);
		if (!desc_is_leaf(before) || after == NULL)
			continue;
		subset = mapping_subset(mapping, desc_lineage(&arena, before));
		if (subset_narrows(subset) &&
			mapping_subset(mapping, desc_lineage(&arena, after)) == &subset_whole)
			*added |= bindings_add_table(bindings, (Oid) desc_int(before, "id"), subset);
	}
	return body != NULL;
}

/* Whether other rows pass its filter now, or its masks give other values. */
static bool
alters_subset(const Mapping *mapping, Arena *arena, const Description *before,
			  const Description *after)
{
	const Subset *subset = mapping_subset(mapping, desc_lineage(arena, after));
	const Subset *earlier = mapping_subset(mapping, desc_lineage(arena, before));

	if (subset == &subset_whole)
		return false;
	if (strcmp(subset->digest.text, earlier->digest.text) != 0)
		return true;
	desc_foreach_member (after, column)
	{
		const Description *had = desc_member(before, column, "id");
		const char *name = desc_text(column, "name");

		if (name != NULL &&
			(subset_mask(subset, name) != NULL || subset_filters_by(subset, name)) &&
			!(desc_same(had, column, "name") && desc_same(had, column, "type") &&
			  desc_same(had, column, "collation")))
			return true;
	}
	return false;
}

bool
record_needs_copy(const json_t *change, const Mapping *mapping, Arena *arena, bool copy_new_tables)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");

	if (!desc_is_leaf(after) || !ddl_mapping_takes(mapping, arena, after))
		return false;
	if (before == NULL)
		return !desc_flag(change, "empty") || (copy_new_tables && !desc_flag(after, "unlogged"));
	return !ddl_mapping_takes(mapping, arena, before) || layout_reported_late(change) ||
		   (desc_flag(before, "unlogged") && !desc_flag(after, "unlogged")) ||
		   alters_subset(mapping, arena, before, after);
}
