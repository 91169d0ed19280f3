/*
 * Which objects of a dump the target is to get, and under what names.
 */
#include "postgres_fe.h"

#include "schema/dump/objects.h"
#include "mb/pg_wchar.h"

#define each_object(object, objects)                                                               \
	Object *object = (objects)->objects;                                                           \
	(object) < (objects)->objects + (objects)->count;                                              \
	(object)++

static bool
takes_name(const Objects *objects, TableName name)
{
	return mapping_includes(objects->request->mapping, (Lineage){1, &name});
}

static bool
is_created_table(const Objects *objects, const Object *object)
{
	const SchemaRequest *request = objects->request;

	return object->table != NULL &&
		   request->fates[object->table - request->manifest->listing.tables] == FATE_CREATE;
}

static void
place_relation(const Objects *objects, Object *object)
{
	const SchemaRequest *request = objects->request;
	bool exists;

	object->target = mapping_target_table(request->mapping, object->source);
	exists = name_hash_get(request->target_catalog->relations, object->target) != NULL;
	if (object->table != NULL)
	{
		TableFate fate = request->fates[object->table - request->manifest->listing.tables];

		object->excluded = fate == FATE_EXCLUDED;
		object->present = fate == FATE_PRESENT || (object->excluded && exists);
	}
	else
	{
		object->excluded =
			archive_is(object->entry, "TABLE") || !takes_name(objects, object->source);
		object->present = exists;
	}
}

/* Of a key log or of pg_repack. A trigger's tag is its table's name, a space, and its own. */
static bool
is_scaffolding(const ArchiveEntry *entry)
{
	const char *space = strrchr(entry->tag, ' ');

	if (archive_is(entry, "TRIGGER"))
		return space != NULL &&
			   (reserved_for_key_log(space + 1) || strcmp(space + 1, REPACK_TRIGGER) == 0);
	if (archive_is(entry, "TYPE"))
		return reserved_for_repack((TableName){entry->schema, entry->tag});
	return archive_is(entry, "FUNCTION") && reserved_for_key_log(entry->tag);
}

static void
place_object(const Objects *objects, Object *object)
{
	const SchemaRequest *request = objects->request;
	const ArchiveEntry *entry = object->entry;

	object->excluded = archive_is_ours(entry) || is_scaffolding(entry);
	if (archive_is(entry, "SCHEMA"))
		object->present = target_catalog_has(request->target_catalog->schemas,
											 mapping_target_schema(request->mapping, entry->tag));
	if (object->source.name == NULL)
		return;
	if (object->whole != NULL && object->whole->relation && !archive_is(entry, "STATISTICS"))
		object->target.schema = object->whole->target.schema;
	else
		object->target.schema = mapping_target_schema(request->mapping, entry->schema);
	if (archive_is(entry, "SEQUENCE") &&
		(object->whole == NULL || !is_created_table(objects, object->whole)))
		object->present = name_hash_get(request->target_catalog->relations, object->target) != NULL;
}

/* Marks what the new tables cannot be created without, such as a table that one inherits from. */
static void
mark_needed(Objects *objects)
{
	for (int i = objects->count - 1; i >= 0; i--)
	{
		Object *object = &objects->objects[i];

		object->needed |= is_created_table(objects, object);
		if (!object->needed || object->present)
			continue;
		for (int k = 0; k < object->dependency_count; k++)
		{
			Object *other = object->dependencies[k];

			if (other != objects_parent(objects, object) && !archive_is_ours(other->entry))
				other->needed = true;
		}
	}
}

static const Object *
find_blocker(const Objects *objects, const Object *object)
{
	const char *text = object->entry->definition;
	const Object *other;

	for (int i = 0; i < object->dependency_count; i++)
	{
		other = object->dependencies[i];
		if (other->excluded && other->relation)
			return other;
		/* An index on a partitioned table is whole without the partitions that are left out. */
		if (other->blocker != NULL && !archive_is(other->entry, "INDEX ATTACH", "SEQUENCE"))
			return other->blocker;
	}
	while ((other = objects_next_named(objects, &text)) != NULL)
	{
		if (other->excluded && other->relation && other != object)
			return other;
	}
	return NULL;
}

/* A view that needs a key is dumped as one that gives nulls, and a rule that replaces it later. */
static bool
block_view(const Object *rule)
{
	if (rule->blocker == NULL || rule->whole == NULL || rule->whole->blocker != NULL ||
		rule->whole->needed || !archive_is(rule->entry, "RULE") ||
		!lexer_is(lexer_next(lexer_token(rule->entry->definition)), "OR"))
		return false;
	rule->whole->blocker = rule->blocker;
	return true;
}

/* Whether it must be done again. */
static bool
mark_dependents(Objects *objects)
{
	bool again = false;

	for (each_object(object, objects))
	{
		if (!object->needed && object->blocker == NULL)
			object->blocker = find_blocker(objects, object);
		again |= block_view(object);
		object->fresh = is_created_table(objects, object);
		for (int i = 0; i < object->dependency_count; i++)
			object->fresh |= object->dependencies[i]->fresh;
	}
	return again;
}

/* The schemas that hold a table which is taken. */
static Hash *
find_used_schemas(const Objects *objects)
{
	Hash *schemas = hash_create();

	for (each_object(object, objects))
	{
		if (object->relation && !object->excluded)
			*hash_put(schemas, object->source.schema, strlen(object->source.schema)) = object;
	}
	return schemas;
}

/* Whether it is wanted for its own sake. */
static bool
is_root(const Objects *objects, const Hash *used_schemas, const Object *object)
{
	const ArchiveEntry *entry = object->entry;
	const char *schema = archive_is(entry, "SCHEMA") ? entry->tag : entry->schema;

	/* Grants on a schema that was not dumped itself. */
	if (schema[0] == '\0' && strncmp(entry->tag, "SCHEMA ", strlen("SCHEMA ")) == 0)
		return false;
	if (object->needed)
		return true;
	if (object->whole != NULL || object->table != NULL ||
		!(objects->request->whole || object->fresh))
		return false;
	if (object->relation || archive_is(entry, "SEQUENCE"))
		return takes_name(objects, object->source);
	return schema[0] == '\0' || target_catalog_has(used_schemas, schema) ||
		   takes_name(objects, (TableName){schema, ""});
}

typedef struct Wish
{
	const Objects *objects;
	Object **stack;
	int depth;
} Wish;

static void
report_blocked(const Objects *objects, const Object *object)
{
	SkippedObjects *skipped = objects->request->skipped;
	TableName blocker = object->blocker->source;
	scoped_text char *label = object_label(object);

	if (table_name_equal(blocker, WINDOWS_VIEW))
		skipped_objects_add(skipped, label,
							"change windows are not copied; set them up on the target");
	else
		skipped_objects_add(skipped, label, "%s.%s is not included", blocker.schema, blocker.name);
}

/* What it wrote on the source is replicated already. */
static void
caution_if_firing(const Objects *objects, const Object *object)
{
	Token mode;
	scoped_text char *label = NULL;

	if (!archive_is(object->entry, "TRIGGER", "RULE"))
		return;
	mode = lexer_next(lexer_find(object->entry->definition, "ENABLE"));
	if (!lexer_is(mode, "ALWAYS") && !lexer_is(mode, "REPLICA"))
		return;
	label = object_label(object);
	skipped_objects_caution(objects->request->skipped, label, CAUTION_FIRES);
}

static void
want(Wish *wish, Object *object)
{
	if (object->wanted || object->present || (object->excluded && !object->needed))
		return;
	if (object->blocker != NULL)
	{
		/* A partition whose parent is left out simply stands alone. */
		if (!archive_is(object->entry, "TABLE ATTACH", "INDEX ATTACH", "SEQUENCE OWNED BY"))
			report_blocked(wish->objects, object);
		object->excluded = true;
		return;
	}
	caution_if_firing(wish->objects, object);
	object->wanted = true;
	wish->stack[wish->depth++] = object;
}

static void
want_related(Wish *wish)
{
	while (wish->depth > 0)
	{
		const Object *object = wish->stack[--wish->depth];

		for (int i = 0; i < object->dependency_count; i++)
		{
			Object *other = object->dependencies[i];

			if (other->table == NULL &&
				(other->whole == NULL || archive_is(other->entry, "SEQUENCE")))
				want(wish, other);
		}
		for (Object *part = object->first_part; part != NULL && !object->excluded;
			 part = part->next_part)
			want(wish, part);
	}
}

/* Every database has the schema public. Its grants are brought only to a target with no tables. */
static void
want_public_grants(Wish *wish)
{
	const Objects *objects = wish->objects;

	for (each_object(object, objects))
	{
		if (object->table != NULL && object->present)
			return;
	}
	for (each_object(object, objects))
	{
		if (archive_is(object->entry, "ACL") && strcmp(object->entry->tag, "SCHEMA public") == 0 &&
			strcmp(mapping_target_schema(objects->request->mapping, "public"), "public") == 0)
			want(wish, object);
	}
}

/* A table's index or sequence whose name is taken on the target gets a number after it. */
static void
avoid_taken_names(Objects *objects)
{
	Hash *given = hash_create();

	for (each_object(object, objects))
	{
		if (object->relation && object->wanted)
			*name_hash_put(given, object->target) = object;
	}
	for (each_object(object, objects))
	{
		int kept = 0;

		if (!object->wanted || object->whole == NULL || !object->whole->wanted ||
			!archive_is(object->entry, "INDEX", "CONSTRAINT", "SEQUENCE"))
			continue;
		while (object->source.name[kept] != '\0' && kept < NAMEDATALEN - 16)
			kept += pg_utf_mblen((const unsigned char *) object->source.name + kept);
		for (int number = 1;
			 name_hash_get(given, object->target) != NULL ||
			 name_hash_get(objects->request->target_catalog->relations, object->target);
			 number++)
		{
			char name[NAMEDATALEN];

			snprintf(name, sizeof(name), "%.*s%d", kept, object->source.name, number);
			object->target.name = arena_strdup(&objects->arena, name);
		}
		*name_hash_put(given, object->target) = object;
	}
	hash_free(given, NULL);
}

void
objects_choose(Objects *objects)
{
	Wish wish = {.objects = objects,
				 .stack = arena_array(&objects->arena, Object *, objects->count)};
	Hash *used_schemas;

	for (each_object(object, objects))
	{
		if (object->relation)
			place_relation(objects, object);
	}
	for (each_object(object, objects))
	{
		if (!object->relation)
			place_object(objects, object);
	}
	mark_needed(objects);
	while (mark_dependents(objects))
		;

	used_schemas = find_used_schemas(objects);
	for (each_object(object, objects))
	{
		if (is_root(objects, used_schemas, object))
			want(&wish, object);
	}
	if (objects->request->whole)
		want_public_grants(&wish);
	want_related(&wish);
	hash_free(used_schemas, NULL);
	avoid_taken_names(objects);
}
