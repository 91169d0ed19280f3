/*
 * The steps that create each chosen object.
 */
#include "postgres_fe.h"
#include "schema/dump/objects.h"

typedef struct Planner
{
	Objects objects;
	const SchemaRequest *request;
	Steps *steps;
	Hash *schemas; /* that a step creates */
	StringInfoData sql;
	char *label; /* of the object at hand */
} Planner;

/* Adds the statement in planner->sql. */
static Step *
add_step(Planner *planner, Step step)
{
	Step *added;

	step.statement = planner->sql.data;
	if (step.label == NULL)
		step.label = planner->label;
	added = steps_add(planner->steps, step);
	resetStringInfo(&planner->sql);
	return added;
}

static Step *
add_text(Planner *planner, const Object *object, const char *start, const char *end, Step step)
{
	scoped_text char *text = pnstrdup(start, end - start);

	rewrite_statement(&planner->sql, &planner->objects, object, text);
	return add_step(planner, step);
}

/* Whether this is the first that is heard of a schema which the target lacks. */
static bool
claim_schema(Planner *planner, const char *schema)
{
	if (target_catalog_has(planner->request->target_catalog->schemas, schema) ||
		target_catalog_has(planner->schemas, schema) || reserved_schema(schema))
		return false;
	*hash_put(planner->schemas, schema, strlen(schema)) = planner;
	return true;
}

/*
 * A dump grants what differs from the built-in privileges, so a new object must not keep those that
 * the target's defaults have given it. "object" is as GRANT names it.
 */
static void
plan_builtin_privileges(Planner *planner, const char *object, const char *label, bool public,
						Step *creation)
{
	const char *grantees = planner->request->target_catalog->default_grantees;
	scoped_text char *own_label = NULL;

	if (grantees == NULL)
		return;
	own_label = psprintf("grants on %s", label);
	appendStringInfo(&planner->sql, "REVOKE ALL ON %s FROM %s; GRANT ALL ON %s TO CURRENT_USER%s",
					 object, grantees, object, public ? ", PUBLIC" : "");
	add_step(planner, (Step){.parent = creation,
							 .stage = creation->stage,
							 .need = STEP_OPTIONAL,
							 .label = own_label});
}

static void
ensure_schema(Planner *planner, const char *schema)
{
	scoped_text char *label = NULL;
	scoped_text char *object = NULL;

	if (!claim_schema(planner, schema))
		return;
	label = psprintf("schema %s", schema);
	sql_append(&planner->sql, "CREATE SCHEMA %I", schema);
	object = pg_strdup(planner->sql.data + strlen("CREATE "));
	plan_builtin_privileges(
		planner, object, label, false,
		add_step(planner, (Step){.stage = STAGE_SCHEMA, .need = STEP_NEEDED, .label = label}));
}

/* A table whose rows are copied, and that can get its indexes while others are loaded. */
static bool
is_loaded_table(const Object *object)
{
	return object != NULL && object->table != NULL && !object->table->partitioned;
}

static StepStage
attach_stage(const Planner *planner, const Object *partition)
{
	const Object *parent = objects_parent(&planner->objects, partition);

	/* Attached earlier, it would get the parent's indexes before its rows, and its own as well. */
	return parent != NULL && parent->present ? STAGE_LATE : STAGE_SCHEMA;
}

static StepStage
choose_stage(const Planner *planner, const Object *object)
{
	const ArchiveEntry *entry = object->entry;
	StepStage stage = entry->post_data ? STAGE_LATE : STAGE_SCHEMA;

	if (archive_is(entry, "FK CONSTRAINT", "EVENT TRIGGER"))
		stage = STAGE_FINISH;
	else if (archive_is(entry, "TABLE ATTACH") && object->whole != NULL)
		stage = attach_stage(planner, object->whole);
	else if (archive_is(entry, "INDEX", "CONSTRAINT") && is_loaded_table(object->whole) &&
			 !rewrite_renames_columns(&planner->objects, object, entry->definition))
		stage = STAGE_INDEX;
	for (int i = 0; i < object->dependency_count; i++)
	{
		const Object *other = object->dependencies[i];

		if (other->step != NULL && other->stage > STAGE_SCHEMA)
			stage = Max(stage, Max(other->stage, STAGE_LATE));
	}
	return stage;
}

static StepNeed
choose_need(const Object *object)
{
	if (object->table != NULL || archive_is(object->entry, "TABLE ATTACH"))
		return object->whole == NULL || object->whole->table != NULL ? STEP_REQUIRED
																	 : STEP_OPTIONAL;
	if (object->needed)
		return STEP_NEEDED;
	return archive_is(object->entry, "INDEX", "CONSTRAINT") ? STEP_EXPECTED : STEP_OPTIONAL;
}

/* Begins a statement with where and how its object is stored; close_storage() ends it. */
static void
open_storage(Planner *planner, const ArchiveEntry *entry)
{
	if (target_catalog_has(planner->request->target_catalog->tablespaces, entry->tablespace))
		sql_append(&planner->sql, "SET LOCAL default_tablespace = %L;", entry->tablespace);
	else if (entry->tablespace[0] != '\0')
	{
		scoped_text char *label = psprintf("the tablespace of %s", planner->label);

		skipped_objects_add(planner->request->skipped, label,
							"the target has no tablespace \"%s\" that this role may use",
							entry->tablespace);
	}
	if (entry->access_method[0] != '\0' && strcmp(entry->access_method, "heap") != 0)
		sql_append(&planner->sql, "SET LOCAL default_table_access_method = %L;",
				   entry->access_method);
}

static void
close_storage(Planner *planner, const ArchiveEntry *entry)
{
	if (entry->tablespace[0] != '\0')
		appendStringInfoString(&planner->sql, "\nSET LOCAL default_tablespace TO DEFAULT;");
	if (entry->access_method[0] != '\0' && strcmp(entry->access_method, "heap") != 0)
		appendStringInfoString(&planner->sql,
							   "\nSET LOCAL default_table_access_method TO DEFAULT;");
}

/* "TABLE public.t" under the target's names, from the object's DROP; NULL if it has none. */
static char *
designation(const Planner *planner, const Object *object)
{
	const char *drop = object->entry->drop;
	StringInfoData text;
	Token end;
	scoped_text char *words = NULL;

	if (strncmp(drop, "DROP ", strlen("DROP ")) != 0)
		return NULL;
	drop += strlen("DROP ");
	end = lexer_find(drop, "CASCADE");
	if (end.kind == TOKEN_END)
		end = lexer_find(drop, ";");
	words = pnstrdup(drop, end.start - drop);
	initStringInfo(&text);
	rewrite_names(&text, &planner->objects, object, words);
	return text.data;
}

static void
plan_undo(Planner *planner, const Object *object)
{
	StringInfo sql = &planner->sql;

	/* An extension may have been there before, and what goes with a table needs no statement. */
	if (archive_is(object->entry, "EXTENSION", "INDEX", "CONSTRAINT") ||
		object->entry->drop[0] == '\0')
		return;
	if (object->table != NULL)
		sql_append(sql, "DROP TABLE IF EXISTS %T", object->target);
	else if (lexer_find(object->entry->drop, "CASCADE").kind == TOKEN_END)
		rewrite_statement(sql, &planner->objects, object, object->entry->drop);
	if (sql->len > 0)
		object->step->undo = arena_strdup(&planner->steps->arena, sql->data);
	resetStringInfo(sql);
}

static void
plan_privileges(Planner *planner, const Object *object)
{
	const ArchiveEntry *entry = object->entry;
	bool routine = archive_is(entry, "FUNCTION", "PROCEDURE", "AGGREGATE");
	bool type = archive_is(entry, "TYPE", "DOMAIN");
	scoped_text char *words =
		routine || type || archive_is(entry, "SCHEMA") ? designation(planner, object) : NULL;
	scoped_string(name);

	if (object->relation || archive_is(entry, "SEQUENCE"))
		sql_append(&name, "%s%T", object->relation ? "TABLE " : "SEQUENCE ", object->target);
	else if (words != NULL && archive_is(entry, "AGGREGATE"))
	{
		/* GRANT takes it for a function, whose list of arguments has no "*" and no ORDER BY. */
		appendStringInfoString(&name, "FUNCTION");
		for (Token token = lexer_next(lexer_token(words)), last = token; token.kind != TOKEN_END;
			 last = token, token = lexer_next(token))
		{
			if (lexer_is(token, "ORDER") && !lexer_is(last, "("))
				appendStringInfoChar(&name, ',');
			if (!lexer_is(token, "*") && !lexer_is(token, "ORDER") && !lexer_is(token, "BY"))
				appendStringInfo(&name, " %.*s", (int) (token.end - token.start), token.start);
		}
	}
	else if (words != NULL)
		appendStringInfoString(&name, words);
	if (name.len > 0)
		plan_builtin_privileges(planner, name.data, planner->label, routine || type, object->step);
}

static void
plan_owner(Planner *planner, const Object *object)
{
	const ArchiveEntry *entry = object->entry;
	const TargetCatalog *target_catalog = planner->request->target_catalog;
	scoped_text char *words = NULL;
	scoped_text char *label = NULL;

	if (entry->owner[0] == '\0' || strcmp(entry->owner, target_catalog->role) == 0 ||
		archive_is(entry, "INDEX", "TRIGGER", "RULE", "POLICY", "USER MAPPING", "EXTENSION") ||
		(words = designation(planner, object)) == NULL)
		return;
	label = psprintf("the owner of %s", planner->label);
	if (target_catalog_has(target_catalog->owners, entry->owner))
	{
		sql_append(&planner->sql, "ALTER %s OWNER TO %I", words, entry->owner);
		add_step(planner, (Step){.parent = object->step,
								 .stage = object->stage,
								 .need = STEP_OPTIONAL,
								 .label = label});
	}
	else
		skipped_objects_add(planner->request->skipped, label,
							"the target has no role \"%s\" that this role is a member of",
							entry->owner);
}

/* Each grant on its own, so that one to a missing role does not take the others with it. */
static void
plan_grants(Planner *planner, const Object *object, Step step)
{
	const char *start = object->entry->definition;

	while (lexer_token(start).kind != TOKEN_END)
	{
		const char *end = lexer_statement_end(start);

		if (lexer_is(lexer_token(start), "SET"))
			end = lexer_statement_end(lexer_find(start, "RESET").start);
		add_text(planner, object, start, end, step);
		start = end;
	}
}

static void
plan_table(Planner *planner, Object *object, Step step)
{
	const char *definition = object->entry->definition;
	const Object *parent = objects_parent(&planner->objects, object);
	const char *attach = definition;
	const char *after;
	scoped_text char *text = NULL;

	/* pg_dump 13 attaches a partition among the statements that create it. */
	for (;; attach = after)
	{
		after = lexer_statement_end(attach);
		if (attach == after || lexer_find(attach, "ATTACH").start < after)
			break;
	}
	text = psprintf("%.*s%s", (int) (attach - definition), definition, after);
	open_storage(planner, object->entry);
	rewrite_statement(&planner->sql, &planner->objects, object, text);
	rewrite_columns(&planner->sql, &planner->objects, object);
	close_storage(planner, object->entry);
	object->step = add_step(planner, step);

	step.stage = attach_stage(planner, object);
	if (attach != after && parent != NULL && !parent->excluded)
		add_text(planner, object, attach, after, step);
}

/*
 * ADD CONSTRAINT locks out the table's other index builds, so a large table's key is built as an
 * index first. Gives the index's part of the statement, from its columns on, if that can be done.
 */
static bool
find_key_columns(const Object *object, const char *end, const char **first, const char **last)
{
	const char *definition = object->entry->definition;
	Token kind = lexer_next(lexer_next(lexer_find(definition, "CONSTRAINT")));
	Token columns = lexer_next(lexer_is(kind, "PRIMARY") ? lexer_next(kind) : kind);
	Token deferrable = lexer_find(definition, "DEFERRABLE");

	*first = columns.start;
	*last = deferrable.start < end ? deferrable.start : end - 1;
	return archive_is(object->entry, "CONSTRAINT") &&
		   object->whole->table->bytes >= LARGE_TABLE_BYTES &&
		   (lexer_is(kind, "PRIMARY") || lexer_is(kind, "UNIQUE")) && lexer_is(columns, "(") &&
		   lexer_find(definition, "OVERLAPS").kind == TOKEN_END;
}

static void
plan_index(Planner *planner, Object *object, Step step)
{
	const char *definition = object->entry->definition;
	const char *rest = lexer_statement_end(definition);
	StringInfo sql = &planner->sql;
	scoped_text char *name = sql_name(object->target.name);
	scoped_text char *table = sql_table(object->whole->target);
	const char *first;
	const char *last;
	bool in_two = find_key_columns(object, rest, &first, &last);

	step.table = object->whole->table->oid;
	open_storage(planner, object->entry);
	if (in_two)
		appendStringInfo(sql, "CREATE UNIQUE INDEX %s ON %s %.*s;", name, table,
						 (int) (last - first), first);
	else
	{
		scoped_text char *text = pnstrdup(definition, rest - definition);

		rewrite_names(sql, &planner->objects, object, text);
	}
	close_storage(planner, object->entry);
	step.parent = object->step = add_step(planner, step);

	/* What follows (CLUSTER ON, REPLICA IDENTITY) needs stronger locks than a build holds. */
	if (in_two)
		appendStringInfo(sql, "ALTER TABLE ONLY %s ADD CONSTRAINT %s %s USING INDEX %s %.*s", table,
						 name,
						 lexer_find(definition, "PRIMARY").start < first ? "PRIMARY KEY" : "UNIQUE",
						 name, (int) (rest - last), last);
	step.stage = STAGE_TABLE;
	if (in_two || lexer_token(rest).kind != TOKEN_END)
		add_text(planner, object, rest, rest + strlen(rest), step);
}

/* NOT VALID is not for partitioned tables, and not for a key that the source has not checked. */
static bool
validates_apart(const Planner *planner, const Object *object)
{
	const char *text = object->entry->definition;
	const Object *named;

	if (!archive_is(object->entry, "FK CONSTRAINT") ||
		lexer_find(text, "VALID").kind != TOKEN_END ||
		lexer_find(text, "ENFORCED").kind != TOKEN_END)
		return false;
	while ((named = objects_next_named(&planner->objects, &text)) != NULL)
	{
		if (!is_loaded_table(named) || named->table->lineage.count > 1)
			return false;
	}
	return true;
}

/* Where the target's own rows break the key, it then still holds for new ones. */
static void
plan_foreign_key(Planner *planner, Object *object, TableName table, Step step)
{
	const char *definition = object->entry->definition;
	Token name = lexer_next(lexer_find(definition, "CONSTRAINT"));
	scoped_text char *text = psprintf(
		"%.*s NOT VALID;", (int) (lexer_find(definition, ";").start - definition), definition);
	char *label = psprintf("the validation of %s", planner->label);

	step.parent = object->step = add_text(planner, object, text, text + strlen(text), step);
	step.label = label;
	sql_append(&planner->sql, "ALTER TABLE ONLY %T", table);
	appendStringInfo(&planner->sql, " VALIDATE CONSTRAINT %.*s", (int) (name.end - name.start),
					 name.start);
	add_step(planner, step);
	pg_free(label);
}

static void
plan_whole_text(Planner *planner, Object *object, Step step)
{
	const ArchiveEntry *entry = object->entry;

	if (archive_is(entry, "SCHEMA"))
	{
		const char *schema = mapping_target_schema(planner->request->mapping, entry->tag);

		if (!claim_schema(planner, schema))
			return;
		/* Not its definition, which for "public" is only a comment. */
		sql_append(&planner->sql, "CREATE SCHEMA %I", schema);
	}
	else if (lexer_token(entry->definition).kind == TOKEN_END)
	{
		if (archive_is(entry, "USER MAPPING"))
			skipped_objects_add(planner->request->skipped, planner->label,
								"it holds a password, or an option that may be one");
		return;
	}
	else
	{
		open_storage(planner, entry);
		rewrite_statement(&planner->sql, &planner->objects, object, entry->definition);
		close_storage(planner, entry);
	}
	object->step = add_step(planner, step);
}

static void
plan_object(Planner *planner, Object *object)
{
	const ArchiveEntry *entry = object->entry;
	Step step = {.parent = object->whole != NULL && !object->needed ? object->whole->step : NULL,
				 .stage = choose_stage(planner, object),
				 .need = choose_need(object)};

	object->stage = step.stage;
	if (archive_is(entry, "EXTENSION"))
		ensure_schema(planner,
					  lexer_name(lexer_next(lexer_find(entry->definition, "SCHEMA"))).text);
	else if (object->source.name != NULL)
		ensure_schema(planner, object->target.schema);

	if (archive_is(entry, "ACL", "DEFAULT ACL"))
		plan_grants(planner, object, step);
	else if (object->table != NULL)
		plan_table(planner, object, step);
	else if (step.stage == STAGE_INDEX)
		plan_index(planner, object, step);
	else if (is_loaded_table(object->whole) && validates_apart(planner, object))
		plan_foreign_key(planner, object, object->whole->target, step);
	else
		plan_whole_text(planner, object, step);
	if (object->step != NULL)
	{
		plan_undo(planner, object);
		plan_privileges(planner, object);
		plan_owner(planner, object);
	}
}

static bool
is_filled_view(const Manifest *manifest, const Object *object)
{
	if (!archive_is(object->entry, "MATERIALIZED VIEW"))
		return false;
	for (int i = 0; i < manifest->filled_count; i++)
	{
		if (manifest->filled_views[i] == object->entry->oid)
			return true;
	}
	return false;
}

static void
plan_refresh(Planner *planner, const Object *view)
{
	scoped_text char *label = psprintf("the rows of %s", planner->label);

	sql_append(&planner->sql, "REFRESH MATERIALIZED VIEW %T", view->target);
	add_step(
		planner,
		(Step){.parent = view->step, .stage = STAGE_FINISH, .need = STEP_OPTIONAL, .label = label});
}

void
schema_plan(const SchemaRequest *request, Steps *steps)
{
	Planner planner = {.request = request, .steps = steps, .schemas = hash_create()};

	initStringInfo(&planner.sql);
	objects_link(&planner.objects, request);
	objects_choose(&planner.objects);
	for (int i = 0; i < planner.objects.count; i++)
	{
		Object *object = &planner.objects.objects[i];

		if (!object->wanted)
			continue;
		planner.label = object_label(object);
		if (mapping_any_subset(request->mapping, subset_has_marks) != NULL)
			rewrite_keys(&planner.objects, object);
		plan_object(&planner, object);
		if (object->step != NULL && is_filled_view(request->manifest, object))
			plan_refresh(&planner, object);
		pg_free(planner.label);
	}
	objects_free(&planner.objects);
	hash_free(planner.schemas, NULL);
	pfree(planner.sql.data);
}
