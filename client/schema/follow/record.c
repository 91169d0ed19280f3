#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/assemble.h"
#include "schema/follow/layout.h"
#include "schema/ddl_mapping.h"
#include "schema/follow/record.h"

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
		   (desc_flag(before, "unlogged") && !desc_flag(after, "unlogged"));
}
