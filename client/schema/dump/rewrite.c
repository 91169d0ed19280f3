/*
 * Puts a dump's statements under the mapping's names, with schema/rename.h.
 */
#include "postgres_fe.h"
#include "schema/dump/objects.h"
#include "schema/marked_keys.h"
#include "schema/rename.h"

typedef struct Subject
{
	const Objects *objects;
	const Object *object;
} Subject;

static bool
place(const void *context, TableName source, TableName *target)
{
	const Objects *objects = ((const Subject *) context)->objects;
	const Object *named = objects_find(objects, source);

	if (named != NULL &&
		(named->relation || archive_is(named->entry, "INDEX", "CONSTRAINT", "SEQUENCE")))
		*target = named->target;
	return named != NULL;
}

static const char *
name_index(const void *context, const char *name)
{
	const Object *object = ((const Subject *) context)->object;
	const Object *index = objects_find(((const Subject *) context)->objects,
									   (TableName){object->entry->schema, name});

	return index != NULL && (index == object || index == object->whole) && !index->relation
			   ? index->target.name
			   : name;
}

void
rewrite_names(StringInfo out, const Objects *objects, const Object *object, const char *text)
{
	Renamer renamer = {objects->request->mapping, place, name_index,
					   .context = &(Subject){objects, object}};

	rename_append(out, &renamer, text);
}

/* The renames of each other table that the text names, if it may mention one of those columns. */
static char *
list_renames(const Objects *objects, const Object *object, const char *text)
{
	const Mapping *mapping = objects->request->mapping;
	const char *rest = text;
	const Object *named;
	StringInfoData list;

	initStringInfo(&list);
	while (mapping->table_count > 0 && (named = objects_next_named(objects, &rest)) != NULL)
	{
		TablePlan plan;

		if (named->table == NULL || named == object)
			continue;
		plan = mapping_plan(mapping, named->table->lineage);
		if (rename_mentions(text, &plan.rename_from))
			rename_list_columns(&list, named->target, &plan);
	}
	return list.data;
}

bool
rewrite_renames_columns(const Objects *objects, const Object *object, const char *text)
{
	scoped_text char *list = list_renames(objects, object, text);
	bool any = list[0] != '\0';

	return any;
}

void
rewrite_statement(StringInfo out, const Objects *objects, const Object *object, const char *text)
{
	scoped_text char *list = list_renames(objects, object, text);

	rename_columns(out, list, true);
	rewrite_names(out, objects, object, text);
	rename_columns(out, list, false);
}

/* Dropping a column silently takes along the check constraints and generated columns that use it.
 */
static void
report_casualties(const Objects *objects, const Object *table, const char *column)
{
	const char *line = strchr(table->entry->definition, '\n');

	for (; line != NULL && strncmp(line, "\n    ", strlen("\n    ")) == 0;
		 line = strchr(line + 1, '\n'))
	{
		scoped_text char *text = pnstrdup(line + 1, strcspn(line + 1, "\n"));
		Token first = lexer_token(text);
		bool check = lexer_is(first, "CONSTRAINT");

		if (lexer_mentions(lexer_find(text, check ? "CHECK" : "GENERATED").end, column))
		{
			scoped_text char *label = psprintf("%s %s of %s.%s", check ? "constraint" : "column",
											   lexer_name(check ? lexer_next(first) : first).text,
											   table->source.schema, table->source.name);

			skipped_objects_add(objects->request->skipped, label, "column \"%s\" is excluded",
								column);
		}
	}
}

void
rewrite_columns(StringInfo out, const Objects *objects, const Object *table)
{
	TablePlan config = mapping_plan(objects->request->mapping, table->table->lineage);
	const NameList *lists[] = {&config.exclude_columns, &table->table->withheld};
	scoped_string(renames);

	for (size_t list = 0; list < lengthof(lists); list++)
	{
		for (int i = 0; i < lists[list]->count; i++)
		{
			const char *column = lists[list]->names[i];

			if (list > 0 && name_list_find(lists[0], column) >= 0)
				continue;
			sql_append(out, "\nALTER TABLE %T DROP COLUMN IF EXISTS %I CASCADE;", table->target,
					   column);
			report_casualties(objects, table, column);
		}
	}
	rename_list_columns(&renames, table->target, &config);
	rename_columns(out, renames.data, false);
	foreach_item (added, config.subset->added.names, config.subset->added.count)
		sql_append(out, "\nALTER TABLE %T ADD COLUMN IF NOT EXISTS %I text NOT NULL;",
				   table->target, *added);
}

void
rewrite_keys(Objects *objects, Object *object)
{
	const ArchiveEntry *entry = object->entry;
	const char *rest = lexer_find(entry->definition, "REFERENCES").end;
	const Object *keyed =
		archive_is(entry, "FK CONSTRAINT") ? objects_next_named(objects, &rest) : object->whole;
	Token kind = lexer_next(lexer_next(lexer_find(entry->definition, "CONSTRAINT")));
	ArchiveEntry *marked;

	if (keyed == NULL || keyed->table == NULL ||
		!((archive_is(entry, "CONSTRAINT", "FK CONSTRAINT") && !lexer_is(kind, "EXCLUDE")) ||
		  (archive_is(entry, "INDEX") &&
		   lexer_is(lexer_next(lexer_token(entry->definition)), "UNIQUE"))))
		return;
	object->entry = marked =
		memcpy(arena_alloc(&objects->arena, sizeof(*entry)), entry, sizeof(*entry));
	marked->definition =
		marked_key(&objects->arena, entry->definition,
				   &mapping_plan(objects->request->mapping, keyed->table->lineage).subset->added);
}
