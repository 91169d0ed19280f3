#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/assemble.h"
#include "schema/follow/layout.h"

#define DEEPEST_PARTITION 1000

/* An element of "relations" is an array of these. */
typedef enum Field
{
	FIELD_ID,
	FIELD_RELKIND,
	FIELD_SCHEMA,
	FIELD_NAME,
	FIELD_PARENT,
	FIELD_IS_PARTITION
} Field;

typedef struct Assembly
{
	json_t *changes;
	json_t *listed;			/* "relations", by OID */
	json_t *changed;		/* the changes of relations, by OID */
	const json_t *renaming; /* the change of a schema's name, or NULL */
} Assembly;

static void
strip_nulls(json_t *json)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe (json, next, key, value)
	{
		if (json_is_null(value))
			json_object_del(json, key);
		else
			strip_nulls(value);
	}
	foreach_json (element, json)
		strip_nulls(element);
}

static void
take_field(Description *before, const Description *after, const char *field)
{
	if (json_object_get(after, field) != NULL)
		json_object_set(before, field, json_object_get(after, field));
	else
		json_object_del(before, field);
}

/* "before" was written when the object last changed, and what it names may have been renamed since.
 */
static void
align(Description *before, const Description *after)
{
	static const char *const derived[] = {"arguments",	 "result",		 "sequences", "references",
										  "partitioned", "partition_by", "parent"};
	static const char *const of_parts[] = {"schema", "relation", "ancestors"};
	json_t *old_marks = json_object_get(before, "marks");
	json_t *new_marks = json_object_get(after, "marks");
	const char *field;
	json_t *mark;

	if (before == NULL || after == NULL)
		return;
	foreach_item (name, derived, lengthof(derived))
		take_field(before, after, *name);
	for (size_t i = 0; desc_is_part(after) && i < lengthof(of_parts); i++)
		take_field(before, after, of_parts[i]);
	if (desc_kind(after) == DESC_SEQUENCE && desc_same(old_marks, new_marks, "relation"))
		take_field(before, after, "ancestors");
	json_object_foreach (old_marks, field, mark)
	{
		if (json_equal(mark, json_object_get(new_marks, field)))
			take_field(before, after, field);
		/* Something else has taken the name that a column's type or default has in it. */
		else if (!desc_flag(after, "kind") && desc_text(after, field) != NULL &&
				 desc_same(before, after, field))
			desc_set(before, field, "");
	}
}

static NumberText
key_of(const json_t *id)
{
	return text_number(json_integer_value(id));
}

static json_t *
schema_name(const Assembly *self, json_t *name, const char *side)
{
	if (self->renaming == NULL ||
		!json_equal(name, json_object_get(json_object_get(self->renaming, "after"), "name")))
		return name;
	return json_object_get(json_object_get(self->renaming, side), "name");
}

/* Appends the names of a relation and of its ancestors, "before" or "after" the command. */
static bool
append_lineage(const Assembly *self, const json_t *id, const char *side, json_t *names)
{
	while (json_array_size(names) < DEEPEST_PARTITION)
	{
		const json_t *entry = json_object_get(self->listed, key_of(id).text);
		const Description *own =
			json_object_get(json_object_get(self->changed, key_of(id).text), side);

		if (desc_flag(own, "marks"))
		{
			json_array_append_new(names, json_pack("[OO]", json_object_get(own, "schema"),
												   json_object_get(own, "name")));
			json_array_extend(names, json_object_get(own, "ancestors"));
			return true;
		}
		if (json_array_append_new(
				names,
				json_pack("[OO]", schema_name(self, json_array_get(entry, FIELD_SCHEMA), side),
						  json_array_get(entry, FIELD_NAME))) != 0)
			return false;
		if (!json_is_true(json_array_get(entry, FIELD_IS_PARTITION)))
			return true;
		id = json_array_get(entry, FIELD_PARENT);
	}
	return false;
}

/* A relation of which nothing has changed but perhaps its place. NULL if the record does not list
 * it. */
static Description *
describe_briefly(const Assembly *self, json_t *id, const char *side)
{
	const json_t *entry = json_object_get(self->listed, key_of(id).text);
	const char *relkind = json_string_value(json_array_get(entry, FIELD_RELKIND));
	json_auto_t *names = json_array();
	Description *brief;

	if (relkind == NULL || !append_lineage(self, id, side, names))
		return NULL;
	brief = json_pack("{ss sO sO sO}", "kind",
					  relkind[0] == 'v'	  ? "view"
					  : relkind[0] == 'm' ? "matview"
					  : relkind[0] == 'f' ? "foreign table"
										  : "table",
					  "id", id, "schema", json_array_get(json_array_get(names, 0), 0), "name",
					  json_array_get(json_array_get(names, 0), 1));
	json_array_remove(names, 0);
	if (relkind[0] == 'p')
		desc_set(brief, "partition_by", "");
	if (json_array_size(names) > 0)
	{
		json_object_set(brief, "ancestors", names);
		desc_set(brief, "bound", "");
	}
	else if (json_is_integer(json_array_get(entry, FIELD_PARENT)))
		json_object_set_new(brief, "has_parent", json_true());
	return brief;
}

/* The change of this relation, which is added if there is none yet. NULL if the record does not
 * list it. */
static json_t *
change_of(Assembly *self, json_t *id)
{
	json_t *change = json_object_get(self->changed, key_of(id).text);

	if (change != NULL)
		return change;
	change = json_pack("{soso}", "before", describe_briefly(self, id, "before"), "after",
					   describe_briefly(self, id, "after"));
	json_object_set(self->changed, key_of(id).text, change);
	json_array_append_new(self->changes, change);
	return change;
}

static void
add_column(Description *relation, json_t *column)
{
	if (!json_is_object(column) || relation == NULL)
		return;
	if (!desc_flag(relation, "members"))
		json_object_set_new(relation, "members", json_array());
	json_array_append(json_object_get(relation, "members"), column);
}

static int
compare_columns(const void *left, const void *right)
{
	int64 a = desc_int(json_array_get(*(json_t *const *) left, 2), "id");
	int64 b = desc_int(json_array_get(*(json_t *const *) right, 2), "id");

	return (a > b) - (a < b);
}

static bool
add_columns(Assembly *self, const json_t *columns)
{
	json_t **sorted = pg_malloc(sizeof(json_t *) * json_array_size(columns));
	bool ok = true;

	foreach_json (column, columns)
		sorted[column_index] = column;
	qsort(sorted, json_array_size(columns), sizeof(json_t *), compare_columns);
	for (size_t i = 0; ok && i < json_array_size(columns); i++)
	{
		json_t *change = change_of(self, json_array_get(sorted[i], 0));

		if (json_is_object(json_array_get(sorted[i], 1)) &&
			json_is_object(json_array_get(sorted[i], 2)))
			align(json_array_get(sorted[i], 1), json_array_get(sorted[i], 2));
		add_column(json_object_get(change, "before"), json_array_get(sorted[i], 1));
		add_column(json_object_get(change, "after"), json_array_get(sorted[i], 2));
		ok = change != NULL;
	}
	pg_free(sorted);
	return ok;
}

static bool
add_change(Assembly *self, json_t *change)
{
	Description *before = json_object_get(change, "before");
	Description *after = json_object_get(change, "after");
	const Description *either = after != NULL ? after : before;

	if (desc_flag(change, "privileges"))
	{
		json_t *whole = change_of(self, json_object_get(change, "privileges"));

		return json_object_update(json_object_get(whole, "before"), before) == 0 &&
			   json_object_update(json_object_get(whole, "after"), after) == 0;
	}
	align(before, after);
	desc_foreach_member (desc_kind(after) == DESC_COMPOSITE ? after : NULL, attribute)
		align(desc_member(before, attribute, "id"), attribute);
	if (desc_kind(either) >= DESC_TABLE && desc_kind(either) <= DESC_MATVIEW)
		json_object_set(self->changed, key_of(json_object_get(either, "id")).text, change);
	if (desc_kind(after) == DESC_SCHEMA && before != NULL && !desc_same(before, after, "name"))
		self->renaming = change;
	json_array_append(self->changes, change);
	return true;
}

static bool
add_moved(Assembly *self, const json_t *body)
{
	foreach_json (entry, json_object_get(body, "relations"))
	{
		json_t *id = json_array_get(entry, FIELD_ID);
		json_auto_t *before = json_array();
		json_auto_t *after = json_array();

		if (!append_lineage(self, id, "before", before) ||
			!append_lineage(self, id, "after", after))
			return false;
		if (!json_equal(before, after) && change_of(self, id) == NULL)
			return false;
	}
	foreach_json (after, self->renaming != NULL ? json_object_get(body, "moved") : NULL)
	{
		Description *before;

		json_object_set_new(after, "incomplete", json_true());
		before = json_copy(after);
		desc_set(before, "schema", desc_text(json_object_get(self->renaming, "before"), "name"));
		desc_set(after, "schema", desc_text(json_object_get(self->renaming, "after"), "name"));
		json_array_append_new(self->changes, json_pack("{sosO}", "before", before, "after", after));
	}
	return true;
}

static void
finish_relation(json_t *change, const json_t *body)
{
	Description *before = json_object_get(change, "before");
	Description *after = json_object_get(change, "after");

	if (before != NULL || !desc_flag(body, "creates"))
		json_object_set_new(after, "incomplete", json_true());
	take_field(change, body, "xid");
	take_field(change, body, "old_snapshot");
	foreach_json (id, json_object_get(body, "thorough"))
	{
		if (json_equal(id, json_object_get(after, "id")))
			json_object_set_new(change, "thorough", json_true());
	}
	layout_gather(before);
	layout_gather(after);
}

bool
assemble_changes(json_t *body)
{
	json_auto_t *changes = json_array();
	json_auto_t *listed = json_object();
	json_auto_t *changed = json_object();
	Assembly self = {changes, listed, changed, NULL};
	const char *id;
	json_t *relation;

	strip_nulls(body);
	if (json_object_get(body, "columns") == NULL)
		return true;
	foreach_json (entry, json_object_get(body, "relations"))
		json_object_set(listed, key_of(json_array_get(entry, FIELD_ID)).text, entry);
	foreach_json (change, json_object_get(body, "changes"))
	{
		if (!add_change(&self, change))
			return false;
	}
	if (!add_moved(&self, body) || !add_columns(&self, json_object_get(body, "columns")))
		return false;
	json_object_foreach (changed, id, relation)
		finish_relation(relation, body);
	json_object_clear(body);
	json_object_set(body, "changes", changes);
	return true;
}
