/*
 * Puts the changes of one command in an order that usually works. What fails for want of another
 * is tried again after it, so the order need not be perfect.
 */
#include "postgres_fe.h"

#include "base/hash.h"
#include "schema/follow/follower.h"
#include "schema/follow/layout.h"
#include "schema/follow/record.h"

#define RANKS_PER_KIND 1000

enum
{
	RANK_DROP_DEPENDENTS = 0,
	RANK_CHANGE = RANKS_PER_KIND * (DESC_UNKNOWN + 1),
	RANK_DROP_REST = 2 * RANK_CHANGE
};

/* By inheritance. A brief description says only that much. */
static bool
has_parents(const Description *table)
{
	return desc_flag(table, "inherits") || desc_flag(table, "has_parent");
}

static int
rank_of(const ObjectChange *object)
{
	const Description *desc = object->after != NULL ? object->after : object->before;
	DescKind kind = desc_kind(desc);
	int depth = (int) json_array_size(json_object_get(desc, "ancestors")) + has_parents(desc);
	bool foreign_key = kind == DESC_CONSTRAINT && desc_is(desc, "type", "f");

	/* A foreign key needs the index that it refers to, and a sequence the column that owns it. */
	int order = foreign_key															 ? DESC_UNKNOWN
				: kind == DESC_SEQUENCE && object->after != NULL && !object->unowned ? DESC_VIEW
																					 : (int) kind;

	if (object->after != NULL)
		return RANK_CHANGE + order * RANKS_PER_KIND + Min(depth, RANKS_PER_KIND - 1);
	return (kind > DESC_TABLE ? RANK_DROP_DEPENDENTS : RANK_DROP_REST) +
		   (DESC_UNKNOWN - order) * RANKS_PER_KIND + Min(depth, RANKS_PER_KIND - 1);
}

/* What is younger is created later, and dropped sooner. */
static int
compare_changes(const void *left, const void *right)
{
	const ObjectChange *a = left;
	const ObjectChange *b = right;

	if (a->rank != b->rank)
		return a->rank - b->rank;
	return a->after != NULL ? a->place - b->place : b->place - a->place;
}

static void **
slot_of(Hash *hash, const char *key)
{
	return hash_put(hash, key, strlen(key));
}

/*
 * A part that is dropped and created under one name has been rebuilt, as by ALTER TYPE, and is one
 * change. The parts of a dropped relation go with it, but for foreign keys, which can form a cycle.
 */
static void
merge_parts(Arena *arena, ObjectChange *objects, int count)
{
	Hash *dropped = hash_create();

	foreach_item (object, objects, count)
	{
		if (object->after == NULL && desc_kind(object->before) >= DESC_TABLE)
			*slot_of(dropped, desc_is_part(object->before)
								  ? desc_key(arena, object->before)
								  : desc_relation_key(arena, object->before)) = object;
	}
	foreach_item (object, objects, count)
	{
		ObjectChange *old = object->before == NULL && desc_is_part(object->after)
								? *slot_of(dropped, desc_key(arena, object->after))
								: NULL;

		if (old != NULL)
		{
			object->before = old->before;
			old->done = true;
		}
		if (object->after == NULL && desc_is_part(object->before) &&
			!desc_is(object->before, "type", "f") &&
			*slot_of(dropped, desc_relation_key(arena, object->before)) != NULL)
			object->done = true;
	}
	hash_free(dropped, NULL);
}

/* ADD CONSTRAINT ... USING INDEX shows as an index that has come to serve a new constraint. */
static void
hint_using_index(const ObjectChange *index, ObjectChange *objects, int count)
{
	if (desc_flag(index->before, "constraint") || !desc_flag(index->after, "constraint"))
		return;
	foreach_item (object, objects, count)
	{
		if (object->before == NULL && desc_kind(object->after) == DESC_CONSTRAINT &&
			desc_same(object->after, index->after, "name") &&
			desc_same(object->after, index->after, "relation"))
			desc_set(object->after, "using_index", desc_text(index->before, "name"));
	}
}

/*
 * DDL on a parent reaches its children on the target too, so it must know what became of them on
 * the source: only a table with rows has a value for the old ones, and ONLY leaves them a column.
 */
static void
hint_parents(const ObjectChange *child, ObjectChange **parents, int parent_count)
{
	desc_foreach_member (child->after, column)
	{
		const Description *was = desc_member(child->before, column, "id");
		bool added = was == NULL && desc_flag(column, "inherited") && desc_flag(column, "missing");
		bool kept = desc_flag(was, "inherited") && !desc_flag(was, "local") &&
					!desc_flag(column, "inherited");

		for (int i = 0; i < parent_count && (added || kept); i++)
		{
			Description *theirs = desc_member(parents[i]->after, column, "name");

			if (added && theirs != NULL)
				desc_set(theirs, "missing", desc_text(column, "missing"));
			else if (kept && theirs == NULL)
				json_object_set_new(parents[i]->after, "children_keep_columns", json_true());
		}
	}
}

/*
 * SET EXPRESSION computes a stored column anew even if it sets the same expression. It shows in the
 * column's default being replaced, as a change of type does too.
 */
static void
hint_recomputed(const ObjectChange *table)
{
	desc_foreach_member (table->after, column)
	{
		const Description *was =
			desc_is(column, "generated", "s") ? desc_member(table->before, column, "id") : NULL;

		if (was != NULL && (desc_same(was, column, "type") || !desc_same(was, column, "default")) &&
			layout_default_replaced(layout_of(table->before), layout_of(table->after),
									desc_int(column, "id")))
			json_object_set_new(column, "recomputed", json_true());
	}
}

static void
add_hints(Arena *arena, ObjectChange *objects, int count)
{
	ObjectChange **parents = arena_array(arena, ObjectChange *, count);
	int parent_count = 0;

	foreach_item (object, objects, count)
	{
		if (object->before != NULL && desc_is_table(object->after) &&
			!desc_flag(object->before, "bound") && !has_parents(object->before) &&
			!desc_same(object->before, object->after, "members"))
			parents[parent_count++] = object;
	}
	foreach_item (object, objects, count)
	{
		if (object->before != NULL && desc_kind(object->after) == DESC_INDEX)
			hint_using_index(object, objects, count);
		else if (object->before != NULL && desc_is_table(object->after))
		{
			hint_parents(object, parents, parent_count);
			hint_recomputed(object);
		}
	}
}

ObjectChange *
ddl_order_changes(DdlFollower *follower, json_t *changes, int *count)
{
	Arena *arena = &follower->arena;
	ObjectChange *objects = arena_array(arena, ObjectChange, 2 * json_array_size(changes) + 1);
	json_t *change;
	size_t index;

	*count = 0;
	json_array_foreach (changes, index, change)
	{
		ObjectChange object = {.before = json_object_get(change, "before"),
							   .after = json_object_get(change, "after"),
							   .refresh = desc_flag(change, "refresh"),
							   .needs_copy = record_needs_copy(change, follower->mapping, arena,
															   follower->copy_new_tables),
							   .place = (int) index};

		objects[(*count)++] = object;
		object.unowned = true;
		if (desc_kind(object.after) == DESC_SEQUENCE && !desc_flag(object.after, "identity") &&
			!desc_flag(object.after, "incomplete"))
			objects[(*count)++] = object;
	}
	add_hints(arena, objects, *count);
	merge_parts(arena, objects, *count);
	for (int i = 0; i < *count; i++)
		objects[i].rank = rank_of(&objects[i]);
	qsort(objects, *count, sizeof(ObjectChange), compare_changes);
	return objects;
}
