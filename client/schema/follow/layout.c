/*
 * A new file alone says nothing: TRUNCATE, VACUUM FULL, CLUSTER and pg_repack make one too, and
 * fire no event trigger. But DDL that changes the values of a column also writes the column's row
 * in pg_attribute, replaces its default, and gives the table a new TOAST table.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/layout.h"
#include "catalog/pg_type_d.h"

/* A column is an array of these, under its number. */
typedef enum Field
{
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_TYPMOD,
	FIELD_XID,
	FIELD_HAS_MISSING,
	FIELD_DEFAULT, /* the OID in pg_attrdef, or 0 */
	FIELD_DEFAULT_XID,
	FIELD_GENERATED
} Field;

/* "place" is an array of these. */
typedef enum PlaceField
{
	PLACE_SCHEMA,
	PLACE_NAME,
	PLACE_PERSISTENCE,
	PLACE_PARENTS
} PlaceField;

static json_t *
place_in(const Layout *layout, PlaceField field)
{
	return json_array_get(json_object_get(layout, "place"), field);
}

static json_t *
columns_of(const Layout *layout)
{
	return json_object_get(layout, "columns");
}

static int64
number_in(const json_t *column, Field field)
{
	return json_integer_value(json_array_get(column, field));
}

static bool
same_field(const json_t *a, const json_t *b, Field field)
{
	return json_equal(json_array_get(a, field), json_array_get(b, field));
}

static bool
same_type(const json_t *a, const json_t *b)
{
	return same_field(a, b, FIELD_TYPE) && same_field(a, b, FIELD_TYPMOD);
}

static bool
is_regenerated(const json_t *was, const json_t *column)
{
	return json_string_length(json_array_get(was, FIELD_GENERATED)) > 0 &&
		   !same_field(was, column, FIELD_DEFAULT);
}

static bool
has_column_named(const Layout *layout, const json_t *like)
{
	const char *number;
	const json_t *column;

	json_object_foreach (columns_of(layout), number, column)
	{
		if (same_field(column, like, FIELD_NAME))
			return true;
	}
	return false;
}

Layout *
layout_of(const Description *table)
{
	return json_object_get(table, "layout");
}

void
layout_gather(Description *table)
{
	json_t *columns;

	if (desc_kind(table) != DESC_TABLE)
		return;
	if (layout_of(table) == NULL)
		json_object_set_new(table, "layout", json_object());
	json_array_set(json_object_get(layout_of(table), "place"), 0, json_object_get(table, "schema"));
	columns = json_object();
	desc_foreach_member (table, column)
		json_object_set(columns, text_number(desc_int(column, "id")).text, layout_of(column));
	json_object_set_new(layout_of(table), "columns", columns);
}

const char *
layout_column_name(const Layout *layout, int64 column)
{
	return json_string_value(
		json_array_get(json_object_get(columns_of(layout), text_number(column).text), FIELD_NAME));
}

Layout *
layout_narrow(const Layout *layout, const Layout *like)
{
	Layout *narrow = json_copy(unconstify(Layout *, layout));
	json_t *columns = json_object();
	const char *number;
	const json_t *column;

	json_object_foreach (columns_of(like), number, column)
		json_object_set(columns, number, json_object_get(columns_of(layout), number));
	json_object_set_new(narrow, "columns", columns);
	if (!desc_flag(like, "place"))
	{
		json_object_del(narrow, "place");
		json_object_del(narrow, "file");
	}
	return narrow;
}

void
layout_update(Layout *layout, const json_t *change)
{
	const Description *table = json_object_get(change, "after");
	const Layout *before = layout_of(json_object_get(change, "before"));
	const Layout *after = layout_of(table);
	const char *number;
	const json_t *column;

	json_array_set(json_object_get(layout, "place"), 0, json_object_get(table, "schema"));
	json_object_set(layout, "place", json_object_get(after, "place"));
	if (!desc_flag(layout, "file") ||
		(desc_flag(change, "thorough") && desc_same(layout, before, "file")))
	{
		json_object_set(layout, "file", json_object_get(after, "file"));
		json_object_set(layout, "toast", json_object_get(after, "toast"));
	}
	if (columns_of(layout) == NULL)
		json_object_set_new(layout, "columns", json_object());
	json_object_foreach (columns_of(before), number, column)
		json_object_del(columns_of(layout), number);
	json_object_update(columns_of(layout), columns_of(after));
}

bool
layout_file_changed(const Layout *before, const Layout *after)
{
	return desc_flag(before, "file") && desc_flag(after, "file") &&
		   !desc_same(before, after, "file");
}

void
layout_forget_file(Layout *layout)
{
	json_object_del(layout, "file");
}

static bool
may_be_rewritten(const Layout *before, const Layout *after)
{
	return layout_file_changed(before, after) &&
		   (desc_int(before, "toast") == 0 || !desc_same(before, after, "toast"));
}

/* "was" is NULL for a new column. */
static bool
may_have_new_values(const json_t *was, const json_t *column)
{
	if (!same_type(was, column))
		return true;
	if (number_in(was, FIELD_DEFAULT) != 0)
		return !same_field(was, column, FIELD_DEFAULT);

	/* Any rewrite clears a column's missing value, which writes its row. */
	return !same_field(was, column, FIELD_XID) &&
		   !json_is_true(json_array_get(was, FIELD_HAS_MISSING));
}

bool
layout_differs(const Layout *before, const Layout *after)
{
	bool rewritten = may_be_rewritten(before, after);
	const char *number;
	const json_t *column;

	if (before == NULL || after == NULL)
		return false;
	json_object_foreach (columns_of(after), number, column)
	{
		const json_t *was = json_object_get(columns_of(before), number);

		if (!same_field(was, column, FIELD_NAME) || !same_type(was, column) ||
			is_regenerated(was, column) || (rewritten && may_have_new_values(was, column)))
			return true;
	}
	return !desc_same(before, after, "place") ||
		   json_object_size(columns_of(before)) != json_object_size(columns_of(after));
}

bool
layout_default_replaced(const Layout *before, const Layout *after, int64 column)
{
	const json_t *was = json_object_get(columns_of(before), text_number(column).text);
	const json_t *now = json_object_get(columns_of(after), text_number(column).text);

	return was != NULL && now != NULL && !same_field(was, now, FIELD_DEFAULT);
}

/* As the server compares them. A subtransaction's follows that of its parent. */
static bool
precedes(int64 xid, int64 other)
{
	return (int32) ((uint32) xid - (uint32) other) < 0;
}

static bool
has_new_values_from_before(const json_t *change, const json_t *was, const json_t *column)
{
	int64 xid = desc_int(change, "xid");
	bool new_default =
		number_in(column, FIELD_DEFAULT) != 0 && !same_field(was, column, FIELD_DEFAULT);

	if (!may_have_new_values(was, column))
		return false;
	if (precedes(number_in(column, FIELD_XID), xid) ||
		(new_default && precedes(number_in(column, FIELD_DEFAULT_XID), xid)))
		return true;

	/* The command has touched the column as well, but it has not made the new file. */
	return was != NULL && !same_type(was, column) && desc_flag(change, "class_xid") &&
		   precedes(desc_int(change, "class_xid"), xid);
}

bool
layout_reported_late(const json_t *change)
{
	const Layout *before = layout_of(json_object_get(change, "before"));
	const Layout *after = layout_of(json_object_get(change, "after"));
	bool rewritten = may_be_rewritten(before, after);
	const char *number;
	const json_t *column;

	if (before == NULL || !desc_flag(change, "xid"))
		return false;
	json_object_foreach (columns_of(after), number, column)
	{
		const json_t *was = json_object_get(columns_of(before), number);

		if (rewritten && has_new_values_from_before(change, was, column))
			return true;

		/* Since it took this name, its values have gone into the column that had the name before.
		 */
		if (!same_field(was, column, FIELD_NAME) && has_column_named(before, column) &&
			precedes(number_in(column, FIELD_XID), desc_int(change, "xid")))
			return true;
	}
	return false;
}

TableName
layout_name(const Layout *layout)
{
	return (TableName){json_string_value(place_in(layout, PLACE_SCHEMA)),
					   json_string_value(place_in(layout, PLACE_NAME))};
}

void
layout_rename(Layout *layout, TableName name)
{
	json_array_set_new(json_object_get(layout, "place"), PLACE_SCHEMA, json_string(name.schema));
	json_array_set_new(json_object_get(layout, "place"), PLACE_NAME, json_string(name.name));
}

Oid
layout_parent(const Layout *layout, int index)
{
	return (Oid) json_integer_value(json_array_get(place_in(layout, PLACE_PARENTS), index));
}

void
layout_leave_parents(Layout *layout)
{
	json_array_clear(place_in(layout, PLACE_PARENTS));
}

bool
layout_is_partitioned(const Layout *layout)
{
	return desc_flag(layout, "file") && desc_int(layout, "file") == 0;
}

bool
layout_is_unlogged(const Layout *layout)
{
	const char *persistence = json_string_value(place_in(layout, PLACE_PERSISTENCE));

	return persistence != NULL && persistence[0] == 'u';
}

static json_t *
column_in(const Layout *layout, int64 column)
{
	return json_object_get(columns_of(layout), text_number(column).text);
}

int64
layout_last_column(const Layout *layout)
{
	const char *number;
	const json_t *column;
	int64 last = 0;

	json_object_foreach (columns_of(layout), number, column)
		last = Max(last, strtol(number, NULL, 10));
	return last;
}

void
layout_rename_column(Layout *layout, int64 column, const char *name)
{
	json_array_set_new(column_in(layout, column), FIELD_NAME, json_string(name));
}

int64
layout_column_number(const Layout *layout, const char *name)
{
	const char *number;
	const json_t *column;

	json_object_foreach (columns_of(layout), number, column)
	{
		if (strcmp(json_string_value(json_array_get(column, FIELD_NAME)), name) == 0)
			return strtol(number, NULL, 10);
	}
	return 0;
}

void
layout_keep_column(Layout *layout, const Layout *other, int64 column)
{
	if (!json_is_object(columns_of(layout)))
		json_object_set_new(layout, "columns", json_object());
	json_object_set(columns_of(layout), text_number(column).text, column_in(other, column));
}

bool
layout_is_retyped(const Layout *before, const Layout *after, int64 column)
{
	return !same_type(column_in(before, column), column_in(after, column));
}

bool
layout_is_regenerated(const Layout *before, const Layout *after, int64 column)
{
	return is_regenerated(column_in(before, column), column_in(after, column));
}

bool
layout_hides_column(const Layout *before, const Layout *after)
{
	for (int64 number = desc_int(before, "width") + 1;
		 desc_flag(before, "width") && number < layout_last_column(after); number++)
	{
		if (column_in(after, number) == NULL)
			return true;
	}
	return false;
}

bool
layout_reuses_name(const Layout *before, const Layout *after)
{
	const char *number;
	const json_t *column;

	json_object_foreach (columns_of(after), number, column)
	{
		if (!same_field(json_object_get(columns_of(before), number), column, FIELD_NAME) &&
			has_column_named(before, column))
			return true;
	}
	return false;
}

static bool
is_string_type(const json_t *column)
{
	return number_in(column, FIELD_TYPE) == TEXTOID || number_in(column, FIELD_TYPE) == VARCHAROID;
}

/* Without a rewrite the bytes stay, but only some types are known to print them as before. */
bool
layout_converts_values(const Layout *before, const Layout *after)
{
	bool rewritten = may_be_rewritten(before, after);
	const char *number;
	const json_t *column;

	json_object_foreach (columns_of(after), number, column)
	{
		const json_t *was = json_object_get(columns_of(before), number);

		if (was == NULL)
			continue;
		if (is_regenerated(was, column))
			return true;
		if (rewritten ? may_have_new_values(was, column)
					  : !same_field(was, column, FIELD_TYPE) &&
							!(is_string_type(was) && is_string_type(column)))
			return true;
	}
	return false;
}

bool
layout_has_new_values(const Layout *before, const Layout *after)
{
	const char *number;
	const json_t *column;

	/* After any rewrite, the catalog no longer has the value that a new column gave old rows. */
	json_object_foreach (columns_of(after), number, column)
	{
		if (json_object_get(columns_of(before), number) == NULL &&
			layout_file_changed(before, after) &&
			!json_is_true(json_array_get(column, FIELD_HAS_MISSING)))
			return true;
	}
	return layout_converts_values(before, after) || layout_reuses_name(before, after) ||
		   (layout_is_unlogged(before) && !layout_is_unlogged(after));
}

bool
layout_access_differs(const Layout *before, const Layout *after)
{
	return desc_flag(before, "access") && desc_flag(after, "access") &&
		   !desc_same(before, after, "access");
}
