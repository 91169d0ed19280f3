/*
 * Renames of which there is no record. The stream knows tables by OID and columns by number, so the
 * target can take new names wherever apply is.
 *
 * The user may have made a rename there already, which shows in the names that exist. Where names
 * have gone round in a circle it does not show, so those tables are copied again.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "schema/follow/missed.h"
#include "state/sharing.h"
#include "state/state.h"
#include "schema/describe.h"
#include "schema/diff/diff.h"

typedef enum RenameState
{
	RENAME_BLOCKED, /* both names exist, and no other rename explains that */
	RENAME_DUE,
	RENAME_DONE
} RenameState;

/* Under the target's names. A column's have an empty schema. */
typedef struct Rename
{
	TableName from;
	TableName to;
	bool from_exists;
	bool to_exists;
	Suspect *suspect;
	int64 number; /* of the column, or the table's OID */
	RenameState state;
} Rename;

typedef struct Renames
{
	Rename *items;
	int count;
} Renames;

/* The one that gives up the name which this one wants. */
static Rename *
successor(Renames renames, const Rename *rename)
{
	foreach_item (other, renames.items, renames.count)
	{
		if (other != rename && table_name_equal(other->from, rename->to))
			return other;
	}
	return NULL;
}

static void
decide(Renames renames)
{
	foreach_item (rename, renames.items, renames.count)
	{
		const Rename *last = rename;

		/* A chain of renames is due if its last name is free. */
		for (int steps = 0;
			 rename->from_exists && last != NULL && last->to_exists && steps < renames.count;
			 steps++)
		{
			last = successor(renames, last);
			if (last == rename)
				break;
		}
		if (rename->from_exists && last != NULL && last->from_exists &&
			(!last->to_exists || last == rename))
		{
			rename->state = RENAME_DUE;
			rename->suspect->copies |= last == rename && rename->to_exists;
		}
	}

	/* And it has been made if its first name is. */
	foreach_item (first, renames.items, renames.count)
	{
		for (Rename *rename = first;
			 !first->from_exists && rename != NULL && rename->state != RENAME_DONE;
			 rename = rename->to_exists ? successor(renames, rename) : NULL)
			rename->state = RENAME_DONE;
	}
}

/* "table" is NULL to rename tables. */
static void
write_rename(Script *script, const TableName *table, TableName from, TableName to)
{
	if (table != NULL)
		script_require(script, "ALTER TABLE %I.%I RENAME COLUMN %I TO %I", table->schema,
					   table->name, from.name, to.name);
	else if (strcmp(from.schema, to.schema) != 0)
		script_require(script, "ALTER TABLE %I.%I SET SCHEMA %I", from.schema, from.name,
					   to.schema);
	if (table == NULL && strcmp(from.name, to.name) != 0)
		script_require(script, "ALTER TABLE %I.%I RENAME TO %I", to.schema, from.name, to.name);
}

/* Those whose new name is still in use step aside first. */
static void
write_renames(Script *script, const TableName *table, Renames renames)
{
	for (int pass = 0; pass < 3; pass++)
	{
		foreach_item (rename, renames.items, renames.count)
		{
			TableName aside = {
				rename->from.schema,
				script_format(script, "walferry_renaming_%s", text_number(rename->number).text)};

			if (rename->state == RENAME_DUE && rename->to_exists == (pass != 1))
				write_rename(script, table, pass == 2 ? aside : rename->from,
							 pass == 0 ? aside : rename->to);
		}
	}
}

static void
note_column_name(Suspect *suspect, int64 number)
{
	layout_rename_column(layout_of(suspect->note), number,
						 layout_column_name(suspect->layout, number));
}

/* A rename must not start to send what the config withholds under the old name. */
static bool
refuse_withheld(Inspection *self, const Suspect *suspect, const char *was, const char *now,
				Error *error)
{
	TableName before = layout_name(layout_of(suspect->note));

	self->must_stop = true;
	error_set_kind(
		error, ERROR_STOPPED,
		"the config excludes column \"%s\" of table \"%s.%s\", which is now \"%s\" of table \"%s.%s\"",
		was, before.schema, before.name, now, suspect->listed->table.schema,
		suspect->listed->table.name);
	return error_hint(error, "Exclude it under its new name in the config, and run again.");
}

/* "table" is its name on the target, before any rename of that. */
static bool
plan_columns(Inspection *self, Suspect *suspect, TableName table, Script *script, Error *error)
{
	const Layout *noted = layout_of(suspect->note);
	TablePlan old = mapping_plan(self->search->mapping, suspect_lineage(self, suspect));
	TablePlan new = mapping_plan(self->search->mapping, suspect->listed->lineage);
	Renames renames = {.items = arena_array(&self->arena, Rename, layout_last_column(noted) + 1)};
	scoped_text char *text = NULL;
	json_auto_t *inherited = NULL;

	if (!result_copy(
			conn_select(
				self->target, error,
				"SELECT json_object_agg(attname, attinhcount > 0) FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0",
				script_format(script, "%I.%I", table.schema, table.name)),
			&text))
		return false;
	inherited = text != NULL ? json_loads(text, 0, NULL) : NULL;
	suspect->copies |= layout_reuses_name(noted, suspect->layout);
	for (int64 number = 1; number <= layout_last_column(noted); number++)
	{
		const char *was = layout_column_name(noted, number);
		const char *now = layout_column_name(suspect->layout, number);
		const char *from = was != NULL ? mapping_target_column(&old, was) : NULL;
		const char *to = now != NULL ? mapping_target_column(&new, now) : NULL;

		if (was != NULL && from == NULL && to != NULL)
			return refuse_withheld(self, suspect, was, now, error);
		if (from == NULL || to == NULL || strcmp(was, now) == 0)
			continue;
		if (strcmp(from, to) == 0 || json_is_true(json_object_get(inherited, from)))
			note_column_name(suspect, number);
		else
			renames.items[renames.count++] =
				(Rename){.from = {"", arena_strdup(&self->arena, from)},
						 .to = {"", to},
						 .from_exists = json_object_get(inherited, from) != NULL,
						 .to_exists = json_object_get(inherited, to) != NULL,
						 .suspect = suspect,
						 .number = number};
	}
	decide(renames);
	write_renames(script, &table, renames);
	foreach_item (rename, renames.items, renames.count)
	{
		/* The user has added the new name as a column, unless one that is to be dropped has it. */
		bool added = rename->state == RENAME_BLOCKED && !layout_reuses_name(noted, suspect->layout);

		suspect->copies |= added;
		if (rename->state != RENAME_BLOCKED || added)
			note_column_name(suspect, rename->number);
	}
	return true;
}

/* Migration tools rename a table's sequences with it. */
static bool
plan_sequences(Inspection *self, const Rename *table, Script *script, Error *error)
{
#define OWNED_SEQUENCES                                                                                                                      \
	" FROM pg_depend JOIN pg_class s ON s.oid = objid AND s.relkind = 'S' JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)" \
	" WHERE classid = s.tableoid AND refclassid = s.tableoid AND refobjid = "
	scoped_result PGresult *wanted =
		conn_select(self->search->source, error,
					"SELECT json_object_agg(attname, s.relname)" OWNED_SEQUENCES "$1",
					text_number(table->number).text);
	scoped_result PGresult *found =
		wanted == NULL
			? NULL
			: conn_select(
				  self->target, error,
				  "SELECT s.relname, $2::json ->> attname::text" OWNED_SEQUENCES
				  "to_regclass($1) AND $2::json ->> attname::text IS NOT NULL"
				  " AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = s.relnamespace AND relname = $2::json ->> attname::text)",
				  script_format(script, "%I.%I", table->from.schema, table->from.name),
				  result_text(wanted, 0, 0));

	for (int row = 0; row < PQntuples(found); row++)
		script_require(script, "ALTER SEQUENCE %I.%I RENAME TO %I", table->from.schema,
					   result_text(found, row, 0), result_text(found, row, 1));
	return found != NULL;
}

static bool
has_schema(Conn *conn, const char *schema, bool *exists, Error *error)
{
	return result_has_rows(
		conn_select(conn, error, "SELECT FROM pg_namespace WHERE nspname = $1::name", schema),
		exists);
}

/* With the owner and the privileges that this one has on the source. */
static bool
create_schema(Inspection *self, const char *on_source, const char *name, Script *script,
			  Error *error)
{
	json_auto_t *like = json_pack("{ssss}", "kind", "schema", "name", on_source);
	Lookup lookup = {0};
	bool ok = script_target_load(self->target, false, &script->target, error) &&
			  describe_find(self->search->source, like, false, NULL, &lookup, error);

	desc_set(lookup.found, "name", name);
	desc_set(like, "name", name);
	if (ok)
		diff_object(script, (Delta){.want = lookup.found != NULL ? lookup.found : like});
	json_decref(lookup.found);
	script_target_release(&script->target);
	return ok;
}

/* A schema that is gone from the source has been renamed, and its types and functions with it. */
static bool
plan_schemas(Inspection *self, Renames tables, Script *script, Error *error)
{
	json_auto_t *seen = json_object();

	foreach_item (table, tables.items, tables.count)
	{
		const char *from = table->from.schema;
		const char *to = table->to.schema;
		bool mapped = strcmp(to, table->suspect->listed->table.schema) != 0 ||
					  strcmp(from, layout_name(layout_of(table->suspect->note)).schema) != 0;
		bool exists = false;
		bool remains = false;

		if (table->state != RENAME_DUE || strcmp(from, to) == 0 || desc_flag(seen, to))
			continue;
		json_object_set_new(seen, to, json_true());
		if (!has_schema(self->target, to, &exists, error) ||
			!has_schema(self->search->source, from, &remains, error))
			return false;
		if (exists)
			continue;
		if (remains || mapped)
		{
			if (!create_schema(self, table->suspect->listed->table.schema, to, script, error))
				return false;
			continue;
		}
		script_require(script, "ALTER SCHEMA %I RENAME TO %I", from, to);
		foreach_item (other, tables.items, tables.count)
			other->from.schema = strcmp(other->from.schema, from) == 0 ? to : other->from.schema;
	}
	return true;
}

static bool
find_table(Inspection *self, Suspect *suspect, Rename *rename, Error *error)
{
	const Mapping *mapping = self->search->mapping;
	scoped_text char *from = NULL;
	scoped_text char *to = NULL;
	PGresult *result;

	*rename =
		(Rename){.from = mapping_target_table(mapping, suspect_lineage(self, suspect).names[0]),
				 .to = mapping_target_table(mapping, suspect->listed->table),
				 .suspect = suspect,
				 .number = suspect->oid};

	/* The copy has given it a table of its new name. */
	if (table_name_equal(rename->from, rename->to) ||
		(suspect->tracked != NULL && table_name_equal(suspect->tracked->target, rename->to)))
		return true;
	from = sql_table(rename->from);
	to = sql_table(rename->to);
	result =
		conn_select(self->target, error,
					"SELECT to_regclass($1) IS NOT NULL, to_regclass($2) IS NOT NULL", from, to);
	rename->from_exists = result != NULL && result_bool(result, 0, 0);
	rename->to_exists = result != NULL && result_bool(result, 0, 1);
	return conn_discard(result);
}

/* Gives the notes in memory their new names. *tables has the tables, under the names that they had.
 */
static bool
plan(Inspection *self, Script *script, Renames *tables, Error *error)
{
	Renames moved;

	*tables = (Renames){.items = arena_array(&self->arena, Rename, self->count + 1)};
	foreach_item (suspect, self->suspects, self->count)
	{
		if (suspect->chosen && suspect->layout != NULL && suspect->listed->included &&
			!find_table(self, suspect, &tables->items[tables->count++], error))
			return false;
	}
	decide(*tables);
	foreach_item (table, tables->items, tables->count)
	{
		if (!plan_columns(self, table->suspect,
						  table->state == RENAME_DONE ? table->to : table->from, script, error) ||
			(table->state == RENAME_DUE && strcmp(table->from.name, table->to.name) != 0 &&
			 !plan_sequences(self, table, script, error)))
			return false;
	}
	moved = (Renames){arena_array(&self->arena, Rename, tables->count + 1), tables->count};
	memcpy(moved.items, tables->items, sizeof(Rename) * tables->count);
	if (!plan_schemas(self, moved, script, error))
		return false;
	write_renames(script, NULL, moved);
	foreach_item (table, tables->items, tables->count)
	{
		if (table->state != RENAME_BLOCKED)
			layout_rename(layout_of(table->suspect->note), table->suspect->listed->table);
	}
	return true;
}

bool
missed_plan_renames(Inspection *self, Script *script, Error *error)
{
	Renames tables;

	return plan(self, script, &tables, error);
}

/* Also of the partitions that are written through a table. It changes self->tracked too. */
static bool
follow_tracked(Inspection *self, Renames tables, Error *error)
{
	const char *name = self->search->name;
	TrackedTable *changed = arena_array(&self->arena, TrackedTable, self->tracked.count + 1);
	Hash *renamed = hash_create();
	Hash *known = hash_create();
	int count = 0;
	bool ok = true;

	foreach_item (table, tables.items, tables.count)
	{
		if (table->state == RENAME_BLOCKED)
			continue;
		*name_hash_put(known, table->suspect->listed->table) = table;
		if (!table->from_exists && !table->to_exists)
			continue;
		*name_hash_put(renamed, table->from) = table;
		ok = ok && sharing_follow_rename(self->target, name, table->from, table->to, error);
	}
	foreach_item (row, self->tracked.tables, self->tracked.count)
	{
		const ListedTable *listed = inspection_listed(self, row->oid);
		const Rename *rename = name_hash_get(renamed, row->target);
		const Suspect *suspect = inspection_suspect(self, row->oid);
		bool moves = false;

		if (listed == NULL || !listed->included || row->status == TABLE_IGNORED)
			continue;
		foreach_item (level, listed->lineage.names, listed->lineage.count)
			moves |= name_hash_get(known, *level) != NULL;
		if (!moves)
			continue;
		row->lineage = suspect != NULL ? suspect_lineage(self, suspect) : listed->lineage;
		if (rename != NULL &&
			!table_name_equal(row->target,
							  mapping_target_table(self->search->mapping, row->lineage.names[0])))
			row->target = rename->to;
		if (suspect != NULL && suspect->copies && row->status == TABLE_READY)
			table_copy_again(row);
		changed[count++] = *row;
	}
	hash_free(renamed, NULL);
	hash_free(known, NULL);
	return ok && tracked_store(self->target, name, changed, count, error);
}

bool
missed_follow_renames(Inspection *self, Script *script, Error *error)
{
	Renames tables;

	if (!plan(self, script, &tables, error) || !script_run(script, self->target, error) ||
		!script_report(script, self->target, self->search->name, error) ||
		!follow_tracked(self, tables, error))
		return false;
	self->search->progressed |= script->first != NULL;
	foreach_item (table, tables.items, tables.count)
	{
		Suspect *suspect = table->suspect;

		json_object_set_new(suspect->note, "mended", json_true());
		if (!layout_note_write(self->target, self->search->name, suspect->oid,
							   json_incref(suspect->note), error))
			return false;
	}
	return true;
}
