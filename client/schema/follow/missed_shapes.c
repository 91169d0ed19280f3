/*
 * Follows the columns, parents and drops of tables, where there is no record of them. It makes up
 * the record, from a table's note and its description, and hands that to the follower.
 *
 * Apply may still be before the DDL. Until it has passed that, the table must take rows of both
 * shapes: a dropped column stays and allows nulls, a new one has for its default the value that old
 * rows got, and a table is not attached. A table that is copied again needs none of that.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "schema/describe.h"
#include "schema/follow/missed.h"
#include "state/state.h"

#define DEPENDENTS_EXIST "2BP01"

/* For a property that the source may have changed, so that it is compared with the target's. */
#define UNKNOWN "?"

bool
missed_replay(Inspection *self, json_t *record, Error *error)
{
	const MissedSearch *search = self->search;
	DdlOptions options = {.name = search->name, .mapping = search->mapping};
	bool ok = follower_handle_own(&options, self->target, self->lsn, record, error);

	json_decref(record);
	return ok;
}

static bool
keeps(const Inspection *self)
{
	return self->search->following == FOLLOW_KEEPING;
}

static json_t *
name_pair(TableName name)
{
	return json_pack("[ss]", name.schema, name.name);
}

/* Gives the description the name and the parents that the note has. */
static void
put_as_noted(Inspection *self, const Suspect *suspect, Description *table)
{
	const Layout *noted = layout_of(suspect->note);
	Lineage lineage = suspect_lineage(self, suspect);
	json_t *parents = json_array();

	desc_set(table, "schema", lineage.names[0].schema);
	desc_set(table, "name", lineage.names[0].name);
	for (int i = 1; i < lineage.count; i++)
		json_array_append_new(parents, name_pair(lineage.names[i]));
	for (int i = 0; lineage.count == 1 && layout_parent(noted, i) != InvalidOid; i++)
	{
		const Suspect *parent = inspection_suspect(self, layout_parent(noted, i));
		const ListedTable *listed = inspection_listed(self, layout_parent(noted, i));

		if (parent != NULL || listed != NULL)
			json_array_append_new(
				parents,
				name_pair(parent != NULL ? layout_name(layout_of(parent->note)) : listed->table));
	}
	if (layout_parent(noted, 0) != layout_parent(suspect->layout, 0))
		desc_set(table, "bound", lineage.count > 1 ? UNKNOWN : NULL);
	json_object_del(table, "ancestors");
	json_object_del(table, "inherits");
	if (json_array_size(parents) > 0)
		json_object_set(table, lineage.count > 1 ? "ancestors" : "inherits", parents);
	json_decref(parents);
}

/*
 * Dropped tables.
 */

/* Whether rows of a table that the source still has are in this one of the target, or below it. */
static bool
is_in_use(Inspection *self, const TrackedTables *tracked, TableName target)
{
	foreach_item (row, tracked->tables, tracked->count)
	{
		bool within = table_name_equal(row->target, target);

		for (int i = 1; i < row->lineage.count; i++)
			within |= table_name_equal(
				mapping_target_table(self->search->mapping, row->lineage.names[i]), target);
		if (within && row->status != TABLE_IGNORED && inspection_listed(self, row->oid) != NULL)
			return true;
	}
	return false;
}

static bool
forget(Inspection *self, Suspect *suspect, Error *error)
{
	suspect->settled = self->search->progressed = true;
	return tracked_remove(self->target, self->search->name, suspect->oid, error) &&
		   layout_note_write(self->target, self->search->name, suspect->oid, NULL, error);
}

/* Readers of its parent would otherwise see rows that the source no longer has. */
static bool
leaves_parent(const Inspection *self, const Suspect *suspect)
{
	return inspection_listed(self, layout_parent(layout_of(suspect->note), 0)) != NULL;
}

/* Runs the statements that a query gives for this table. */
static bool
run_each(Inspection *self, const char *query, TableName target, Error *error)
{
	scoped_text char *name = sql_table(target);
	scoped_result PGresult *statements = conn_select(self->target, error, query, name);
	bool ok = statements != NULL;

	for (int row = 0; ok && row < PQntuples(statements); row++)
		ok = conn_run(self->target, error, result_text(statements, row, 0));
	return ok;
}

static bool
detach(Inspection *self, TableName target, Error *error)
{
	return run_each(
		self,
		"SELECT format(CASE WHEN relispartition THEN 'ALTER TABLE %1$s DETACH PARTITION %2$s' ELSE 'ALTER TABLE %2$s NO INHERIT %1$s' END,"
		" inhparent::regclass, inhrelid::regclass) FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhrelid = to_regclass($1)",
		target, error);
}

/* The source has dropped those that referred to the table. The target's own, from tables that are
 * not replicated, stay. */
static bool
drop_foreign_keys(Inspection *self, TableName target, Error *error)
{
	scoped_result PGresult *keys = conn_select(
		self->target, error,
		"SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), conrelid::regclass FROM pg_constraint"
		" WHERE confrelid = to_regclass(format('%I.%I', $1::text, $2::text)) AND conrelid <> confrelid AND conparentid = 0",
		target.schema, target.name);
	bool ok = keys != NULL;

	for (int row = 0; ok && row < PQntuples(keys); row++)
	{
		bool replicated = false;

		ok = result_has_rows(tracked_within(self->target, self->search->name,
											result_text(keys, row, 1), LSN_NONE, error),
							 &replicated) &&
			 (!replicated || conn_run(self->target, error, result_text(keys, row, 0)));
	}
	return ok;
}

static bool
is_name_wanted(const Inspection *self, const Suspect *suspect)
{
	return listing_find(&self->listing, layout_name(layout_of(suspect->note))) != NULL;
}

/* With "last", a table that cannot go is left, since no row is wrong for that. */
static bool
drop_one(Inspection *self, Suspect *suspect, TableName target, bool last, Error *error)
{
	json_auto_t *before = json_pack("{ss sI}", "kind", "table", "id", (json_int_t) suspect->oid);

	put_as_noted(self, suspect, before);
	desc_set(before, "partition_by", suspect->tracked == NULL ? UNKNOWN : NULL);
	if (script_try(self->target, error) &&
		script_end_try(
			self->target,
			drop_foreign_keys(self, target, error) &&
				missed_replay(self, json_pack("{s[{sO}]}", "changes", "before", before), error),
			error))
		return forget(self, suspect, error);
	if (!error_is(error, DEPENDENTS_EXIST) ||
		(last && (leaves_parent(self, suspect) || is_name_wanted(self, suspect))))
		return false;
	suspect->chosen = !last;
	return !last ||
		   (state_warn(
				self->target, self->search->name,
				arena_printf(
					&self->arena,
					"the source has dropped table %s.%s, and the target keeps it, since other objects depend on it there",
					target.schema, target.name),
				error) &&
			forget(self, suspect, error));
}

/* The first pass frees names for renames. The last comes when partitions have been detached. */
static bool
drop_tables(Inspection *self, bool last, Error *error)
{
	scoped(tracked_free) TrackedTables tracked = {0};

	foreach_item (suspect, self->suspects, self->count)
	{
		TableName target;
		bool ok;

		if (suspect->layout != NULL || !suspect->chosen || suspect->settled)
			continue;
		if (tracked.tables == NULL &&
			!tracked_load(self->target, self->search->name, &tracked, error))
			return false;
		target =
			mapping_target_table(self->search->mapping, suspect_lineage(self, suspect).names[0]);
		if (is_in_use(self, &tracked, target))
			ok = !last || forget(self, suspect, error);
		else if (keeps(self))
			ok = (!leaves_parent(self, suspect) || detach(self, target, error)) &&
				 forget(self, suspect, error);
		else
			ok = drop_one(self, suspect, target, last, error);
		if (!ok)
			return false;
	}
	return true;
}

/*
 * Altered tables.
 */

typedef struct Alteration
{
	Suspect *suspect;
	json_t *objects; /* the table's description, and then those of its sequences and parts */
	Layout *reached; /* what the target will have followed */
	json_t *unfinished;
} Alteration;

typedef struct Alterations
{
	Alteration *items;
	int count;
} Alterations;

static Description *
table_of(const Alteration *alteration)
{
	return json_array_get(alteration->objects, 0);
}

/* What the old rows of a table read as in a new column. Only tables with rows have that. */
static const char *
missing_value(Alterations all, const Alteration *table, const Description *column)
{
	const char *value = desc_text(desc_member(table_of(table), column, "name"), "missing");

	for (int i = 0; value == NULL && table->suspect->tracked == NULL && i < all.count; i++)
	{
		if (layout_parent(all.items[i].suspect->layout, 0) == table->suspect->oid)
			value = missing_value(all, &all.items[i], column);
	}
	return value;
}

static void
remove_constraints(Description *column)
{
	static const char *const fields[] = {
		"default",	"identity",		 "sequence",		   "sequences",			 "parent",
		"not_null", "not_null_name", "not_null_not_valid", "not_null_no_inherit"};

	foreach_item (field, fields, lengthof(fields))
		json_object_del(column, *field);
}

static void
leave_unfinished(Alterations all, Alteration *table, Description *column)
{
	scoped_string(literal);

	desc_set(column, "missing",
			 desc_flag(column, "missing") ? desc_text(column, "missing")
										  : missing_value(all, table, column));
	remove_constraints(column);
	if (desc_flag(column, "missing"))
	{
		sql_append_literal(&literal, desc_text(column, "missing"));
		desc_set(column, "default", literal.data);
	}
	json_object_set_new(table->unfinished, text_number(desc_int(column, "id")).text, json_true());
}

/* The column as the target has it, or NULL if it is new. */
static Description *
noted_column(const Inspection *self, const Suspect *suspect, const Description *column)
{
	const Layout *noted = layout_of(suspect->note);
	int64 number = desc_int(column, "id");
	Description *was;

	/* A column that is in both is not added. */
	if (layout_column_name(noted, number) == NULL)
		return keeps(self) ? json_deep_copy(column) : NULL;
	was = json_deep_copy(column);
	desc_set(was, "name", layout_column_name(noted, number));
	if (desc_flag(json_object_get(suspect->note, "unfinished"), text_number(number).text))
	{
		remove_constraints(was);
		desc_set(was, "default", UNKNOWN);
	}
	if (layout_is_regenerated(noted, suspect->layout, number))
	{
		desc_set(was, "generated", UNKNOWN);
		desc_set(was, "default", UNKNOWN);
	}
	if (layout_is_retyped(noted, suspect->layout, number))
	{
		desc_set(was, "type", UNKNOWN);
		desc_set(was, "default", UNKNOWN);
		desc_set(was, "collation", UNKNOWN);
	}
	return was;
}

static void
add_dropped_columns(const Inspection *self, Alteration *table, bool final, json_t *had, json_t *has)
{
	const Layout *noted = layout_of(table->suspect->note);

	for (int64 number = 1; number <= layout_last_column(noted); number++)
	{
		const char *name = layout_column_name(noted, number);

		if (name == NULL || layout_column_name(table->suspect->layout, number) != NULL ||
			keeps(self))
			continue;
		json_array_append_new(
			had, json_pack("{sI ss sb}", "id", (json_int_t) number, "name", name, "not_null", 1));
		if (final)
			continue;
		json_array_append_new(has, json_pack("{sI ss}", "id", (json_int_t) number, "name", name));
		layout_keep_column(table->reached, noted, number);
	}
}

static void
add_changes(Inspection *self, Alterations all, Alteration *table, json_t *changes)
{
	const Suspect *suspect = table->suspect;
	const Layout *noted = layout_of(suspect->note);
	Description *after = table_of(table);
	Description *before = json_copy(after);
	json_t *had = json_array();
	json_auto_t *finished = json_object();
	bool final = suspect->ripe || suspect->copies;

	desc_foreach_member (after, column)
	{
		Description *was = noted_column(self, suspect, column);
		bool is_new = was == NULL || desc_flag(json_object_get(suspect->note, "unfinished"),
											   text_number(desc_int(column, "id")).text);

		if (was != NULL)
			json_array_append_new(had, was);
		else if (keeps(self))
			continue;
		if (is_new && !final && !desc_flag(column, "generated"))
			leave_unfinished(all, table, column);
		else if (is_new)
			json_object_set_new(finished, desc_text(column, "name"), json_true());
		json_object_set_new(column, "judged", json_true());
	}
	if (!desc_flag(after, "members"))
		json_object_set_new(after, "members", json_array());
	add_dropped_columns(self, table, final, had, json_object_get(after, "members"));
	json_object_set_new(before, "members", had);
	put_as_noted(self, suspect, before);
	json_object_set_new(before, "unlogged", json_boolean(layout_is_unlogged(noted)));
	if (!layout_is_unlogged(noted))
		json_object_del(before, "unlogged");
	if (!self->search->recorded && layout_access_differs(noted, suspect->layout))
	{
		json_object_del(before, "acl");
		json_object_update(before, json_object_get(noted, "access"));
	}
	json_array_append_new(changes, json_pack("{so sO}", "before", before, "after", after));
	foreach_json (object, table->objects)
	{
		if (desc_kind(object) == DESC_SEQUENCE && desc_flag(finished, desc_text(object, "column")))
			json_array_append_new(changes, json_pack("{sO}", "after", object));
	}
}

/* It fails with ERROR_OUTDATED if the description is not that of the suspect's layout. */
static bool
describe_suspect(Inspection *self, Suspect *suspect, Alteration *table, Error *error)
{
	Conn *source = self->search->source;
	json_auto_t *like = json_pack("{ss sI}", "kind", "table", "id", (json_int_t) suspect->oid);
	scoped_result PGresult *again = NULL;
	json_auto_t *layout = NULL;

	*table = (Alteration){suspect, describe_by_oid(source, like, error),
						  json_deep_copy(suspect->layout), json_object()};
	if (table->objects == NULL ||
		(again = layouts_read(source, arena_printf(&self->arena, "{%u}", suspect->oid), error)) ==
			NULL)
		return false;
	layout = PQntuples(again) > 0 ? json_loads(result_text(again, 0, 1), 0, NULL) : NULL;
	json_object_del(table_of(table), "layout");
	if (json_equal(layout, suspect->layout) && table_of(table) != NULL)
		return true;
	error_set_kind(error, ERROR_OUTDATED, "table %s.%s is being altered on the source",
				   suspect->listed->table.schema, suspect->listed->table.name);
	error->retry = true;
	return false;
}

/* Its earlier rows may not be within the bound. */
static bool
waits_to_join(const Inspection *self, const Suspect *suspect)
{
	Oid parent = layout_parent(suspect->layout, 0);

	return !suspect->ripe && !suspect->copies && suspect->oid != self->search->failed &&
		   parent != InvalidOid && parent != layout_parent(layout_of(suspect->note), 0);
}

/* A record is of one command, and so of a table with its descendants. */
static bool
replay_families(Inspection *self, Alterations all, Error *error)
{
	json_auto_t *families = json_object();
	const char *root;
	json_t *changes;

	foreach_item (table, all.items, all.count)
	{
		NumberText key = text_number(suspect_root(self, table->suspect));

		if (!desc_flag(families, key.text))
			json_object_set_new(families, key.text, json_array());
		add_changes(self, all, table, json_object_get(families, key.text));
	}
	json_object_foreach (families, root, changes)
	{
		if (!missed_replay(self, json_pack("{sO}", "changes", changes), error))
			return false;
	}
	return true;
}

/* First of all, so that nothing that is done to its former parent reaches it. */
static bool
leave_parent(Inspection *self, Suspect *suspect, Error *error)
{
	Oid parent = layout_parent(layout_of(suspect->note), 0);
	json_auto_t *before = json_pack("{ss sI}", "kind", "table", "id", (json_int_t) suspect->oid);
	json_t *after;

	if (!suspect->chosen || suspect->layout == NULL || parent == InvalidOid ||
		parent == layout_parent(suspect->layout, 0))
		return true;
	put_as_noted(self, suspect, before);
	desc_set(before, "partition_by", suspect->tracked == NULL ? UNKNOWN : NULL);
	after = json_copy(before);
	json_object_del(after, "bound");
	json_object_del(after, "ancestors");
	json_object_del(after, "inherits");
	layout_leave_parents(layout_of(suspect->note));
	return missed_replay(
		self, json_pack("{s[{sO so}]}", "changes", "before", before, "after", after), error);
}

static bool
alter_tables(Inspection *self, Alterations *all, Error *error)
{
	foreach_item (suspect, self->suspects, self->count)
	{
		if (!suspect->chosen || suspect->layout == NULL || waits_to_join(self, suspect))
			continue;
		if (!describe_suspect(self, suspect, &all->items[all->count++], error) ||
			!missed_drop_obstacles(self, suspect, table_of(&all->items[all->count - 1]), error) ||
			(suspect->copies && suspect->tracked != NULL &&
			 !missed_replay(self, json_pack("{sI}", "rewritten", (json_int_t) suspect->oid),
							error)))
			return false;
	}
	if (!replay_families(self, *all, error))
		return false;
	foreach_item (table, all->items, all->count)
	{
		Suspect *suspect = table->suspect;
		TableName name = suspect->listed->table;

		if (suspect->copies && suspect->tracked != NULL && suspect->listed->included &&
			!state_warn(
				self->target, self->search->name,
				arena_printf(&self->arena,
							 "table %s.%s has had DDL that was not recorded, so it is copied again",
							 name.schema, name.name),
				error))
			return false;
		suspect->settled =
			json_object_size(table->unfinished) == 0 && json_equal(table->reached, suspect->layout);
		if (!suspect_note(self, suspect, json_incref(table->reached), table->unfinished, error))
			return false;
	}
	return true;
}

bool
missed_follow(Inspection *self, Error *error)
{
	Alterations all = {.items = arena_array(&self->arena, Alteration, self->count + 1)};
	Script renames = {.arena = &self->arena};
	bool ok = true;

	foreach_item (suspect, self->suspects, self->count)
		ok = ok && leave_parent(self, suspect, error);
	ok = ok && drop_tables(self, false, error) && missed_follow_renames(self, &renames, error) &&
		 alter_tables(self, &all, error) && drop_tables(self, true, error);

	foreach_item (table, all.items, all.count)
	{
		json_decref(table->objects);
		json_decref(table->reached);
		json_decref(table->unfinished);
	}
	return ok;
}
