/*
 * A record describes only what its command has touched. That is too little where a rename brings an
 * object into the config, or puts a table's columns under other rules of it. This adds the rest.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/ddl_mapping.h"
#include "schema/describe.h"
#include "schema/follow/follower.h"

static void
add_member(Description *table, const char *name, int64 id)
{
	if (!desc_flag(table, "members"))
		json_object_set_new(table, "members", json_array());
	json_array_append_new(json_object_get(table, "members"),
						  json_pack("{sIss}", "id", (json_int_t) id, "name", name));
}

static bool
same_text(const char *a, const char *b)
{
	return a == b || (a != NULL && b != NULL && strcmp(a, b) == 0);
}

/* Adds the columns that the config treats otherwise now, under numbers that no column has. */
static void
add_mapped_columns(DdlFollower *follower, Description *before, Description *after)
{
	TablePlan old = mapping_plan(follower->mapping, desc_lineage(&follower->arena, before));
	TablePlan new = mapping_plan(follower->mapping, desc_lineage(&follower->arena, after));
	const NameList *lists[] = {&old.exclude_columns, &old.rename_from, &new.exclude_columns,
							   &new.rename_from};
	int64 id = 0;

	foreach_item (list, lists, lengthof(lists))
	{
		foreach_item (name, (*list)->names, (*list)->count)
		{
			json_auto_t *like = json_pack("{ss}", "name", *name);

			if (same_text(mapping_target_column(&old, *name), mapping_target_column(&new, *name)) ||
				desc_member(before, like, "name") != NULL)
				continue;
			add_member(before, *name, --id);
			add_member(after, *name, id);
		}
	}
}

/* The source may have moved it on since, and the records of that are still to come. */
static void
put_in_place(Description *now, const Description *recorded)
{
	TableName place = desc_relation(recorded);

	desc_set(now, "schema", place.schema);
	desc_set(now, desc_flag(now, "relation") ? "relation" : "name", place.name);
	if (!desc_flag(recorded, "ancestors"))
	{
		json_object_del(now, "ancestors");
		json_object_del(now, "bound");
	}
	else if (desc_flag(now, "ancestors"))
		json_object_set(now, "ancestors", json_object_get(recorded, "ancestors"));
}

/*
 * The object as the source has it now, with its parts. That may be later than the record, which
 * does no harm: what the target has is not done twice, and a table that joins is copied.
 */
static bool
read_from_source(DdlFollower *follower, json_t *changes, json_t *change, Error *error)
{
	json_auto_t *recorded = json_incref(json_object_get(change, "after"));
	json_auto_t *list = describe_by_oid(follower->source, recorded, error);

	foreach_json (now, list)
	{
		put_in_place(now, recorded);
		if (now_index == 0)
			json_object_set(change, "after", now);
		else
			json_array_append_new(changes, json_pack("{sO}", "after", now));
	}
	return list != NULL;
}

static bool
takes_parent(DdlFollower *follower, const Description *table)
{
	Lineage lineage = desc_lineage(&follower->arena, table);

	return lineage.count > 1 &&
		   mapping_includes(follower->mapping, (Lineage){lineage.count - 1, lineage.names + 1});
}

/* A partition that stood alone on the target needs its bound. */
static bool
gains_parent(DdlFollower *follower, const Description *before, const Description *after)
{
	return desc_is(after, "bound", "") && !takes_parent(follower, before) &&
		   takes_parent(follower, after);
}

bool
complete_changes(DdlFollower *follower, json_t *changes, Error *error)
{
	for (size_t i = 0, count = json_array_size(changes); i < count; i++)
	{
		json_t *change = json_array_get(changes, i);
		Description *before = json_object_get(change, "before");
		Description *after = json_object_get(change, "after");

		if (!desc_flag(after, "incomplete") || desc_is_part(after) ||
			!ddl_mapping_takes(follower->mapping, &follower->arena, after))
			continue;
		if (!ddl_mapping_takes(follower->mapping, &follower->arena, before) ||
			gains_parent(follower, before, after))
		{
			if (follower->source != NULL && !read_from_source(follower, changes, change, error))
				return false;
		}
		else if (desc_kind(after) == DESC_TABLE)
			add_mapped_columns(follower, before, after);
	}
	return true;
}
