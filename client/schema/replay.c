/*
 * Makes one object's change on the target: decides what the mapping makes of it, finds the object
 * there, and runs what the engine writes.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/describe.h"
#include "schema/diff.h"
#include "schema/follower.h"
#include "schema/localize.h"
#include "state/state.h"

typedef struct Replay
{
	DdlFollower *follower;
	const Task *task;
	Description *base; /* these three are owned */
	Description *want;
	Lookup lookup;
	Tracking tracking; /* of a table that holds rows */
	Script script;
} Replay;

static const char *
label_of(Replay *self, const Description *desc)
{
	return desc_label(&self->follower->arena, desc);
}

static bool
run_script(Replay *self, const Description *desc, Error *error)
{
	Script script = self->script;
	bool ok = recopy_run_script(self->follower, &script, desc, error);

	for (DdlStatement *done = script.first; ok && done != NULL; done = done->next)
		ok = done->kind != STATEMENT_NOTE || follower_warn(self->follower, error, "%s", done->sql);
	self->script = follower_script(self->follower);
	return ok;
}

/* Under its old name, or else its new one: the rename may have cascaded, or been done by hand. */
static bool
find_object(Replay *self, Error *error)
{
	Conn *target = self->follower->target;
	bool ok = true;

	if (self->base != NULL && self->want != NULL && desc_is_part(self->base))
	{
		desc_set(self->base, "schema", desc_text(self->want, "schema"));
		desc_set(self->base, "relation", desc_text(self->want, "relation"));
	}
	if (self->base != NULL)
		ok = describe_find(target, self->base, false, &self->lookup, error);
	if (ok && self->want != NULL && self->lookup.found == NULL)
		return describe_find(target, self->want, true, &self->lookup, error);
	if (ok && self->want != NULL && !desc_same(self->base, self->want, "schema"))
	{
		Lookup other;

		ok = describe_find(target, self->want, false, &other, error);
		self->lookup.has_schema = other.has_schema;
		json_decref(other.found);
	}
	return ok;
}

static bool
is_mapped_schema(const Mapping *mapping, const Description *schema)
{
	const char *name = desc_text(schema, "name");

	return name != NULL && (name_list_find(&mapping->schemas_from, name) >= 0 ||
							name_list_find(&mapping->schemas_to, name) >= 0);
}

/* The note that says that the target had rows of its own in a table before the source made it. */
static const char *
borrowed_key(Replay *self, const Description *table)
{
	return script_format(&self->script, "ddl borrowed %s", text_number(desc_int(table, "id")).text);
}

static bool
drop_object(Replay *self, Error *error)
{
	const Description *before = self->task->before;
	DdlFollower *follower = self->follower;
	char *note = NULL;
	bool borrowed;

	if (desc_kind(before) == DESC_TABLE &&
		!state_get_note(follower->target, follower->name, borrowed_key(self, before), &note, error))
		return false;
	borrowed = note != NULL;
	pg_free(note);
	if (borrowed || (self->tracking.shared && self->tracking.status != TABLE_IGNORED))
		return state_set_note(follower->target, follower->name, borrowed_key(self, before), NULL,
							  error) &&
			   follower_warn(
				   follower, error,
				   "not replicated: dropping %s, whose target has rows from elsewhere too",
				   label_of(self, before));
	if (desc_kind(before) == DESC_SCHEMA &&
		(desc_flag(self->base, "optional") || is_mapped_schema(follower->mapping, before)))
		return true;
	if (!find_object(self, error))
		return false;
	if (self->lookup.found != NULL)
		diff_drop(&self->script, STATEMENT_REQUIRED, self->lookup.found);
	return run_script(self, self->base, error);
}

/* The note that says that a table of the target once had the source's rows, and may be emptied. */
static const char *
left_behind_key(Replay *self, const Description *table)
{
	return script_format(&self->script, "ddl left %N", table);
}

/* It stays as it is, but for ceasing to be a partition. */
static bool
leave_table(Replay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	Description *detached;

	if (!find_object(self, error))
		return false;
	if (self->lookup.found == NULL)
		return true;
	if (desc_flag(self->task->before, "bound") && !desc_flag(self->task->after, "bound"))
	{
		detached = json_deep_copy(self->base);
		json_object_del(detached, "bound");
		json_object_del(detached, "ancestors");
		diff_object(&self->script, (Delta){self->lookup.found, self->base, detached});
		json_decref(detached);
	}
	script_add(&self->script, STATEMENT_NOTE,
			   "the config leaves out %s, so the target's %s is no longer kept up to date",
			   label_of(self, self->task->after), label_of(self, self->base));
	return state_set_note(follower->target, follower->name, left_behind_key(self, self->base), "",
						  error) &&
		   run_script(self, self->base, error);
}

/* A rename must not start to send what the config withholds under the old name. */
static bool
check_withheld(Replay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	const Task *task = self->task;
	TableConfig old =
		mapping_config(follower->mapping, desc_lineage(&follower->arena, task->before));
	TableConfig new =
		mapping_config(follower->mapping, desc_lineage(&follower->arena, task->after));
	const Description *column;

	desc_foreach_member(task->after, column)
	{
		const char *was = desc_text(desc_member(task->before, column, "id"), "name");

		if (was == NULL || mapping_target_column(&old, was) != NULL ||
			mapping_target_column(&new, desc_text(column, "name")) == NULL)
			continue;
		error_set_code(error, EXIT_STOPPED,
					   "the config excludes column \"%s\" of %s, which is now \"%s\" of %s", was,
					   label_of(self, task->before), desc_text(column, "name"),
					   label_of(self, task->after));
		return error_hint(error, "Exclude it under its new name in the config, and run again.");
	}
	return true;
}

static bool
note_own_rows(Replay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	PGresult *result;
	bool has_rows;

	if (self->tracking.exists && self->tracking.status == TABLE_READY)
		return true;
	result = conn_select(follower->target, error,
						 script_format(&self->script, "SELECT FROM %N LIMIT 1", self->want));
	has_rows = PQntuples(result) > 0;
	if (!conn_discard(result))
		return false;
	return !has_rows ||
		   (state_set_note(follower->target, follower->name, borrowed_key(self, self->want), "",
						   error) &&
			follower_warn(follower, error,
						  "the source has a new %s, and the target has rows there already",
						  label_of(self, self->task->after)));
}

/*
 * A table that is new to the replication and that the target has already. One of the target's own
 * is used as it is, and only gets the columns that it lacks.
 */
static bool
adopt_table(Replay *self, bool *ours, Error *error)
{
	DdlFollower *follower = self->follower;
	const char *key = left_behind_key(self, self->want);
	json_t *known;
	Description *column;
	char *note;

	if (!state_get_note(follower->target, follower->name, key, &note, error))
		return false;
	*ours = note != NULL;
	pg_free(note);
	if (*ours)
	{
		/* Under numbers that no column has, each is compared by name, or else dropped. */
		self->base = json_deep_copy(self->lookup.found);
		desc_foreach_member(self->base, column)
		{
			const Description *wanted = desc_member(self->want, column, "name");

			json_object_set_new(column, "id", json_integer(desc_int(wanted, "id")));
		}
		return state_set_note(follower->target, follower->name, key, NULL, error);
	}

	self->base = json_deep_copy(self->want);
	known = json_array();
	desc_foreach_member(self->base, column)
	{
		if (desc_member(self->lookup.found, column, "name") != NULL)
			json_array_append(known, column);
	}
	json_object_set_new(self->base, "members", known);
	return note_own_rows(self, error);
}

static bool
track_table(Replay *self, bool ours, Error *error)
{
	const Task *task = self->task;
	Tracking now = self->tracking;
	bool joins = !localize_takes(self->follower->mapping, &self->follower->arena, task->before);
	bool copied_ahead = now.status == TABLE_READY && now.copy_lsn >= self->follower->lsn;
	bool again = false;

	if (self->want == NULL)
		now.status = TABLE_IGNORED;
	else if (joins && (now.status != TABLE_READY || !now.exists))
	{
		/* Rows that are not ours are for --existing-rows to decide on. */
		now.status = !task->needs_copy ? TABLE_READY : ours ? TABLE_STALE : TABLE_PENDING;
		now.copy_lsn = LSN_NONE;
		again = task->needs_copy && self->lookup.found != NULL;
	}
	else if (!now.exists)
		return true;
	else if (!joins)
		again =
			task->needs_copy || (copied_ahead && !desc_same(task->before, task->after, "members"));
	return tracking_write(self->follower, task->after, now.status, now.copy_lsn, error) &&
		   (!again || recopy_table(self->follower, (Oid) desc_int(task->after, "id"), error));
}

/* Whether only the names of the relation and its ancestors differ. */
static bool
has_only_moved(const Description *base, const Description *want)
{
	static const char *const places[] = {"schema", "relation", "ancestors", "references"};
	Description *a = json_copy(unconstify(Description *, base));
	Description *b = json_copy(unconstify(Description *, want));
	bool same;

	for (size_t i = 0; i < lengthof(places); i++)
	{
		json_object_del(a, places[i]);
		json_object_del(b, places[i]);
	}
	same = json_equal(a, b);
	json_decref(a);
	json_decref(b);
	return same;
}

/* A schema is renamed only if it is this schema alone. Otherwise its objects move one by one. */
static bool
choose_schema(Replay *self, Error *error)
{
	const Mapping *mapping = self->follower->mapping;
	Lookup other;

	if (self->base == NULL || desc_same(self->base, self->want, "name"))
		return true;
	if (!describe_find(self->follower->target, self->want, false, &other, error))
		return false;
	if (other.found != NULL || desc_flag(self->base, "optional") ||
		desc_flag(self->want, "optional") || is_mapped_schema(mapping, self->task->before) ||
		is_mapped_schema(mapping, self->task->after))
	{
		json_decref(self->lookup.found);
		self->lookup.found = other.found;
	}
	return true;
}

/* Whether to make an object that the target does not have. */
static bool
is_wanted(const Replay *self)
{
	const Description *want = self->want;

	if (self->base == NULL)
		return true;

	/* The target has done without it so far. A missing table is for the copy to make. */
	if (desc_is_part(want))
		return !desc_same(self->base, want, "id");
	return desc_kind(want) != DESC_TABLE && desc_kind(want) != DESC_MATVIEW;
}

static bool
write_change(Replay *self, Error *error)
{
	const Description *have = self->lookup.found;
	DescKind kind = desc_kind(self->want);
	Description *unowned;

	if (!self->lookup.has_schema && kind != DESC_SCHEMA && !desc_is_part(self->want) &&
		(kind != DESC_EXTENSION || have == NULL))
		script_require(&self->script, "CREATE SCHEMA IF NOT EXISTS %I",
					   desc_text(self->want, kind == DESC_EXTENSION ? "home" : "schema"));
	if (self->task->unowned)
	{
		unowned = diff_unowned_sequence(self->want);
		diff_object(&self->script, (Delta){.want = unowned});
		json_decref(unowned);
		return run_script(self, self->want, error);
	}

	diff_object(&self->script, (Delta){have, self->base, self->want});
	if (desc_is_leaf(self->want) && desc_flag(self->want, "unlogged") &&
		!desc_flag(self->base, "unlogged"))
		script_add(&self->script, STATEMENT_NOTE,
				   "not replicated: changes to the rows of %s, which is unlogged",
				   label_of(self, self->task->after));
	if (!run_script(self, self->want, error))
		return false;
	if (kind == DESC_CONSTRAINT && have != NULL && !desc_same(have, self->want, "name"))
		return recopy_rename_key(self->follower, have, self->want, error);
	if (kind == DESC_MATVIEW && (self->task->refresh || desc_flag(self->want, "populated") !=
															desc_flag(self->base, "populated")))
		return recopy_refresh(self->follower, &self->script, self->want, error) &&
			   run_script(self, self->want, error);
	return true;
}

static bool
change_object(Replay *self, Error *error)
{
	DescKind kind = desc_kind(self->want);
	bool ours = true;

	if (desc_flag(self->want, "dangling"))
		return self->base != NULL ||
			   follower_warn(
				   self->follower, error,
				   "not replicated: %s, which refers to a table that the config leaves out",
				   label_of(self, self->task->after));
	if (self->base != NULL && desc_is_part(self->want) && has_only_moved(self->base, self->want))
		return true;
	if ((kind == DESC_TABLE && self->base != NULL && !check_withheld(self, error)) ||
		!find_object(self, error) || (kind == DESC_SCHEMA && !choose_schema(self, error)))
		return false;
	if (desc_flag(self->want, "optional") &&
		(kind == DESC_SCHEMA ? self->lookup.found == NULL : !self->lookup.has_schema))
		return true;
	if (self->lookup.found == NULL ? !is_wanted(self) : self->task->unowned)
		return !desc_is_leaf(self->want) || track_table(self, ours, error);

	if (kind == DESC_TABLE && self->base == NULL && self->lookup.found != NULL &&
		!adopt_table(self, &ours, error))
		return false;
	/* First, since it may empty the table; what it stores is undone if the DDL fails. */
	if (desc_is_leaf(self->want) && desc_same(self->lookup.found, self->want, "name") &&
		desc_same(self->lookup.found, self->want, "schema"))
		return track_table(self, ours, error) && write_change(self, error);
	return write_change(self, error) &&
		   (!desc_is_leaf(self->want) || track_table(self, ours, error));
}

static bool
replay(Replay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	const Task *task = self->task;
	const Description *either = task->after != NULL ? task->after : task->before;
	Oid oid = (Oid) desc_int(either, "id");
	bool leaf = desc_is_leaf(either);

	if (leaf && !tracking_read(follower, oid, &self->tracking, error))
		return false;
	if (task->after == NULL)
		return (self->base == NULL || drop_object(self, error)) &&
			   (!leaf || tracked_remove(follower->target, follower->name, oid, error));
	if (self->want != NULL)
		return change_object(self, error);
	return (desc_kind(self->base) != DESC_TABLE || leave_table(self, error)) &&
		   (!leaf || track_table(self, false, error));
}

bool
replay_task(DdlFollower *follower, const Task *task, Error *error)
{
	Replay self = {.follower = follower,
				   .task = task,
				   .base = localize_object(follower->mapping, &follower->arena, task->before),
				   .want = localize_object(follower->mapping, &follower->arena, task->after),
				   .script = follower_script(follower)};
	bool ok = replay(&self, error);

	json_decref(self.base);
	json_decref(self.want);
	json_decref(self.lookup.found);
	return ok;
}
