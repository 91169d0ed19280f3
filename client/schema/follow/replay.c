/*
 * Makes one object's change on the target: decides what the mapping makes of it, finds the object
 * there, and runs what the engine writes.
 */
#include "postgres_fe.h"

#include "schema/diff/diff.h"
#include "schema/ddl_mapping.h"
#include "schema/follow/replay.h"

const char *
replay_label(DdlReplay *self, const Description *desc)
{
	return desc_label(&self->follower->arena, desc);
}

bool
replay_run_script(DdlReplay *self, const Description *desc, Error *error)
{
	Script script = self->script;
	bool ok = copy_again_run_script(self->follower, &script, desc, error) &&
			  script_report(&script, self->follower->target, self->follower->name, error);

	self->script = follower_script(self->follower);
	return ok;
}

bool
replay_find(DdlReplay *self, Error *error)
{
	Conn *target = self->follower->target;
	const Description *sides[] = {self->base, self->want};
	const char *columns = NULL;
	scoped_string(names);
	bool ok = true;

	if (self->base != NULL && self->want != NULL && desc_is_part(self->base))
	{
		desc_set(self->base, "schema", desc_text(self->want, "schema"));
		desc_set(self->base, "relation", desc_text(self->want, "relation"));
	}
	/* Only those that the record has are looked at. */
	if (self->want == NULL || desc_flag(self->want, "incomplete"))
	{
		foreach_item (side, sides, lengthof(sides))
		{
			desc_foreach_member (*side, column)
				sql_array_add(&names, desc_text(column, "name"));
		}
		columns = sql_array(&names);
	}
	if (self->base != NULL)
		ok = describe_find(target, self->base, false, columns, &self->lookup, error);
	if (ok && self->want != NULL && self->lookup.found == NULL)
		return describe_find(target, self->want, true, columns, &self->lookup, error);
	if (ok && self->want != NULL && !desc_same(self->base, self->want, "schema"))
	{
		Lookup other;

		ok = describe_find(target, self->want, false, "{}", &other, error);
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

static bool
drop_object(DdlReplay *self, Error *error)
{
	const Description *before = self->object->before;
	DdlFollower *follower = self->follower;
	bool kept = false;

	if (desc_kind(before) == DESC_TABLE && !replay_keep_table(self, &kept, error))
		return false;
	if (kept || self->done_already)
		return true;
	if (desc_kind(before) == DESC_SCHEMA &&
		(desc_flag(self->base, "optional") || is_mapped_schema(follower->mapping, before)))
		return true;
	if (!replay_find(self, error))
		return false;
	if (self->lookup.found != NULL && desc_kind(before) == DESC_DEFAULT_PRIVILEGES)
		diff_default_privileges(&self->script,
								(Delta){.have = self->lookup.found, .base = self->base});
	else if (self->lookup.found != NULL)
		diff_drop(&self->script, STATEMENT_REQUIRED, self->lookup.found);
	return replay_run_script(self, self->base, error);
}

/* Whether only the names of the relation and its ancestors differ. */
static bool
has_only_moved(const Description *base, const Description *want)
{
	static const char *const places[] = {"schema", "relation", "ancestors", "references"};
	json_auto_t *a = json_copy(unconstify(Description *, base));
	json_auto_t *b = json_copy(unconstify(Description *, want));
	bool same;

	for (size_t i = 0; i < lengthof(places); i++)
	{
		json_object_del(a, places[i]);
		json_object_del(b, places[i]);
	}
	same = json_equal(a, b);
	return same;
}

/* A schema is renamed only if it is this schema alone. Otherwise its objects move one by one. */
static bool
choose_schema(DdlReplay *self, Error *error)
{
	const Mapping *mapping = self->follower->mapping;
	Lookup other;

	if (self->base == NULL || desc_same(self->base, self->want, "name"))
		return true;
	if (!describe_find(self->follower->target, self->want, false, NULL, &other, error))
		return false;
	if (other.found != NULL || desc_flag(self->base, "optional") ||
		desc_flag(self->want, "optional") || is_mapped_schema(mapping, self->object->before) ||
		is_mapped_schema(mapping, self->object->after))
	{
		json_decref(self->lookup.found);
		self->lookup.found = other.found;
	}
	return true;
}

/* Whether to make an object that the target does not have. */
static bool
is_wanted(const DdlReplay *self)
{
	const Description *want = self->want;

	if (desc_flag(want, "incomplete") && !desc_flag(want, "column_names"))
		return false;
	if (self->base == NULL)
		return true;

	/* The target has done without it so far. A missing table is for the copy to make. */
	if (desc_is_part(want))
		return !desc_same(self->base, want, "id");
	return !desc_is_table(want) && desc_kind(want) != DESC_MATVIEW;
}

static bool
has_grave_statement(const DdlStatement *statement)
{
	while (statement != NULL &&
		   (statement->kind == STATEMENT_NOTE || statement->loss != LOSS_GRAVE))
		statement = statement->next;
	return statement != NULL;
}

/* A REVOKE succeeds, and does nothing, where another role has granted the privilege. */
static bool
check_revoked(DdlReplay *self, Error *error)
{
	Script again = follower_script(self->follower);
	Lookup now;

	if (!describe_find(self->follower->target, self->want, false, NULL, &now, error))
		return false;
	if (now.found != NULL)
		diff_access(&again, (Delta){now.found, self->base, self->want});
	json_decref(now.found);
	for (const DdlStatement *left = again.first; left != NULL; left = left->next)
	{
		if (left->loss == LOSS_GRAVE)
			script_omit(&self->script, LOSS_GRAVE,
						"not replicated: %s, since another role has granted that on the target",
						left->sql);
	}
	return replay_run_script(self, self->want, error);
}

static bool
write_change(DdlReplay *self, Error *error)
{
	const Description *have = self->lookup.found;
	DescKind kind = desc_kind(self->want);
	const DdlStatement *statements;
	Description *unowned;

	if (self->done_already)
		return replay_run_script(self, self->want, error) &&
			   (kind != DESC_EXTENSION ||
				tracking_extension(self->follower, self->object->after, error));
	if (!self->lookup.has_schema && !desc_is_part(self->want) &&
		(kind != DESC_EXTENSION || have == NULL))
		script_require(&self->script, "CREATE SCHEMA IF NOT EXISTS %I",
					   desc_text(self->want, kind == DESC_EXTENSION ? "home" : "schema"));
	if (self->object->unowned)
	{
		unowned = diff_unowned_sequence(self->want);
		diff_object(&self->script, (Delta){.want = unowned});
		json_decref(unowned);
		return replay_run_script(self, self->want, error);
	}

	diff_object(&self->script, (Delta){have, self->base, self->want});
	if (desc_is_leaf(self->want) && desc_flag(self->want, "unlogged") &&
		!desc_flag(self->base, "unlogged"))
		script_add(&self->script, STATEMENT_NOTE,
				   "not replicated: changes to the rows of %s, which is unlogged",
				   replay_label(self, self->object->after));
	statements = self->script.first;
	if (!replay_run_script(self, self->want, error))
		return false;
	if (have != NULL && self->base != NULL && has_grave_statement(statements) &&
		!check_revoked(self, error))
		return false;
	if (kind == DESC_EXTENSION)
		return tracking_extension(self->follower, self->object->after, error);
	if (kind == DESC_CONSTRAINT && have != NULL && !desc_same(have, self->want, "name"))
		return copy_again_rename_key(self->follower, have, self->want, error);
	if (kind == DESC_MATVIEW && (self->object->refresh || desc_flag(self->want, "populated") !=
															  desc_flag(self->base, "populated")))
		return copy_again_refresh(self->follower, &self->script, self->want, error) &&
			   replay_run_script(self, self->want, error);
	return true;
}

/* For an object that has come into the config, and of which too little is known to make it. */
static bool
leave_to_copy(DdlReplay *self, Error *error)
{
	if (desc_is_leaf(self->want))
		return replay_track_table(self, false, error);
	if (self->lookup.found != NULL || desc_is_part(self->want) ||
		desc_kind(self->want) == DESC_TABLE)
		return true;
	return follower_warn(
		self->follower, LOSS_MINOR, error,
		"not replicated: %s, which has come into the config by a rename: schema-diff creates it",
		replay_label(self, self->object->after));
}

static bool
change_object(DdlReplay *self, Error *error)
{
	DescKind kind = desc_kind(self->want);
	bool ours = true;

	if (desc_flag(self->want, "dangling"))
		return self->base != NULL ||
			   follower_warn(
				   self->follower, LOSS_MINOR, error,
				   "not replicated: %s, which refers to a table that the config leaves out",
				   replay_label(self, self->object->after));
	if (self->base != NULL && desc_is_part(self->want) && has_only_moved(self->base, self->want))
		return true;
	if (!replay_find(self, error) ||
		(kind == DESC_TABLE && self->base != NULL && !replay_check_withheld(self, error)) ||
		(kind == DESC_SCHEMA && !choose_schema(self, error)))
		return false;
	if (desc_flag(self->want, "optional") &&
		(kind == DESC_SCHEMA ? self->lookup.found == NULL : !self->lookup.has_schema))
		return true;
	if (self->base == NULL && desc_flag(self->want, "incomplete"))
		return leave_to_copy(self, error);
	if (self->lookup.found == NULL ? !is_wanted(self) : self->object->unowned)
		return !desc_is_leaf(self->want) || replay_track_table(self, ours, error);

	if (kind == DESC_TABLE && self->base == NULL && self->lookup.found != NULL &&
		!replay_adopt_table(self, &ours, error))
		return false;
	if (kind == DESC_TABLE && self->object->before != NULL &&
		!(replay_keep_columns(self, error) && replay_share_columns(self, error)))
		return false;

	/* First, since it may empty the table; what it stores is undone if the DDL fails. */
	if (desc_is_leaf(self->want) && desc_same(self->lookup.found, self->want, "name") &&
		desc_same(self->lookup.found, self->want, "schema"))
		return replay_track_table(self, ours, error) && write_change(self, error);
	return write_change(self, error) &&
		   (!desc_is_leaf(self->want) || replay_track_table(self, ours, error));
}

static bool
replay(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	const ObjectChange *object = self->object;
	const Description *either = object->after != NULL ? object->after : object->before;
	Oid oid = (Oid) desc_int(either, "id");
	bool leaf = desc_is_leaf(either);

	if (object->after == NULL)
		return (self->base == NULL || drop_object(self, error)) &&
			   (!leaf || tracked_remove(follower->target, follower->name, oid, error));
	if (self->want != NULL)
		return change_object(self, error);
	return (desc_kind(self->base) != DESC_TABLE || replay_leave_table(self, error)) &&
		   (!leaf || replay_track_table(self, false, error));
}

bool
replay_change(DdlFollower *follower, const ObjectChange *object, Error *error)
{
	DdlReplay self = {
		.follower = follower,
		.object = object,
		.base = ddl_mapping_object(follower->mapping, &follower->arena, object->before),
		.want = ddl_mapping_object(follower->mapping, &follower->arena, object->after),
		.script = follower_script(follower)};
	const Description *either = object->after != NULL ? object->after : object->before;
	bool shared = (object->after != NULL ? self.want : self.base) != NULL &&
				  mapping_any_subset(follower->mapping, subset_has_marks) != NULL;
	bool ok = (!desc_is_leaf(either) ||
			   tracking_read(follower, (Oid) desc_int(either, "id"), &self.tracking, error)) &&
			  (!shared || replay_take_turn(&self, error)) && replay(&self, error) &&
			  (!shared || replay_end_turn(&self, error));

	json_decref(self.base);
	json_decref(self.want);
	json_decref(self.lookup.found);
	return ok;
}
