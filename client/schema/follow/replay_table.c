/*
 * What becomes of a table's rows when it joins or leaves the replication, or is dropped.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/diff/diff.h"
#include "schema/follow/layout.h"
#include "schema/ddl_mapping.h"
#include "schema/follow/replay.h"
#include "state/state.h"
#include "state/sharing.h"

bool
replay_is_spread(const DdlReplay *self)
{
	Lineage lineage = desc_lineage(&self->follower->arena, self->object->before);

	for (int level = 1; self->tracking.oid != InvalidOid && level < lineage.count; level++)
	{
		TableName ancestor = mapping_target_table(self->follower->mapping, lineage.names[level]);

		if (table_name_equal(ancestor, self->tracking.target))
			return self->base != NULL && !table_name_equal(ancestor, desc_relation(self->base));
	}
	return false;
}

static const Subset *
subset_of(const DdlReplay *self, const Description *table)
{
	return mapping_plan(self->follower->mapping, desc_lineage(&self->follower->arena, table))
		.subset;
}

const char *
replay_own_rows(const DdlReplay *self)
{
	const ObjectChange *object = self->object;

	return subset_where(subset_of(self, object->after != NULL ? object->after : object->before),
						&self->follower->arena);
}

static bool
is_shared(DdlReplay *self, const Description *table, bool *shared, Error *error)
{
	return sharing_within(self->follower->target, self->follower->name,
						  script_format(&self->script, "%N", table), shared, error);
}

bool
replay_keep_columns(DdlReplay *self, Error *error)
{
	Delta delta = {self->lookup.found, self->base, self->want};
	json_t *known = json_object_get(self->base, "members");
	bool marked = replay_own_rows(self)[0] != '\0';
	bool shared = true;
	bool last = false;

	for (size_t i = json_array_size(known); shared && i-- > 0;)
	{
		const Description *had = desc_member(delta.have, json_array_get(known, i), "name");

		if (had == NULL || !delta_lost_member(delta, had) ||
			desc_member(self->want, had, "name") != NULL)
			continue;
		if (!is_shared(self, delta.have, &shared, error))
			return false;
		if (!shared)
			break;
		if (marked && !shared_ddl_drop_column(self->follower->target, self->follower->name,
											  script_format(&self->script, "%N", delta.have),
											  desc_text(had, "name"), &last, error))
			return false;
		if (last)
			continue;
		if (desc_flag(had, "not_null") && !desc_flag(had, "inherited"))
			script_require(&self->script, "ALTER TABLE %N ALTER COLUMN %I DROP NOT NULL",
						   delta.have, desc_text(had, "name"));
		script_omit(
			&self->script, marked ? LOSS_NONE : LOSS_MINOR,
			marked
				? "column \"%s\" of %s stays until all its sources have dropped it"
				: "not replicated: dropping column \"%s\" of %s, whose target has rows from elsewhere too",
			desc_text(had, "name"), replay_label(self, self->object->after));
		json_array_remove(known, i);
	}
	return true;
}

/* This source's rows go now, and the table with those of the last. */
static bool
drop_marked(DdlReplay *self, bool *kept, Error *error)
{
	DdlFollower *follower = self->follower;
	const char *table = script_format(&self->script, "%N", self->base);
	bool has_rows = false;

	if (!replay_find(self, error))
		return false;
	if (self->lookup.found == NULL)
		return true;
	json_decref(self->lookup.found);
	self->lookup.found = NULL;
	if (!conn_run(
			follower->target, error,
			script_format(&self->script, "DELETE FROM %s %s", table, replay_own_rows(self))) ||
		!result_has_rows(conn_select(follower->target, error,
									 script_format(&self->script, "SELECT FROM %s LIMIT 1", table)),
						 &has_rows) ||
		!is_shared(self, self->base, kept, error))
		return false;
	*kept |= has_rows;
	return true;
}

bool
replay_keep_table(DdlReplay *self, bool *kept, Error *error)
{
	const Description *before = self->object->before;

	if (!object_note_take(self->follower->target, self->follower->name, NOTE_BORROWED,
						  text_number(desc_int(before, "id")).text, kept, error))
		return false;
	if (!*kept && self->tracking.oid != InvalidOid && self->tracking.status != TABLE_IGNORED)
	{
		if (replay_is_spread(self) &&
			!copy_again_target(self->follower, self->tracking.target, error))
			return false;
		if (!tracking_is_shared(self->follower, (Oid) desc_int(before, "id"), kept, error))
			return false;
	}
	if (subset_keeps_rows(subset_of(self, before)) && !subset_of(self, before)->schema_only)
	{
		*kept = true;
		return follower_warn(
			self->follower, LOSS_NONE, error,
			"the source has dropped %s, whose rows \"operations\" keeps on the target",
			replay_label(self, before));
	}
	if (!*kept && replay_own_rows(self)[0] != '\0')
		return drop_marked(self, kept, error);
	if (!*kept && desc_flag(before, "partition_by") && !is_shared(self, self->base, kept, error))
		return false;
	if (*kept &&
		!sharing_leave(self->follower->target, self->follower->name,
					   script_format(&self->script, "{%s}", text_number(self->tracking.oid).text),
					   error))
		return false;
	return !*kept ||
		   follower_warn(self->follower, LOSS_MINOR, error,
						 "not replicated: dropping %s, whose target has rows from elsewhere too",
						 replay_label(self, before));
}

bool
replay_leave_table(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	Description *detached;

	if (!replay_find(self, error))
		return false;
	if (self->lookup.found == NULL)
		return true;
	if (desc_flag(self->object->before, "bound") && !desc_flag(self->object->after, "bound"))
	{
		detached = json_deep_copy(self->base);
		json_object_del(detached, "bound");
		json_object_del(detached, "ancestors");
		diff_object(&self->script, (Delta){self->lookup.found, self->base, detached});
		json_decref(detached);
	}
	script_omit(&self->script, LOSS_MINOR,
				"the config leaves out %s, so the target's %s is no longer kept up to date",
				replay_label(self, self->object->after), replay_label(self, self->base));
	return object_note_set(follower->target, follower->name, NOTE_LEFT_BEHIND,
						   script_format(&self->script, "%N", self->base), "", error) &&
		   replay_run_script(self, self->base, error);
}

/* A column that is generated from an excluded one is left out with it, and a record does not say
 * from which. */
static bool
was_withheld(DdlReplay *self, const Description *column)
{
	const Description *base = desc_member(self->base, column, "id");

	if (base == NULL)
		return true;
	return desc_flag(base, "generated") && !desc_flag(column, "generated") &&
		   self->lookup.found != NULL && desc_member(self->lookup.found, base, "name") == NULL &&
		   mapping_plan(self->follower->mapping,
						desc_lineage(&self->follower->arena, self->object->after))
				   .exclude_columns.count > 0;
}

static bool
check_marks(DdlReplay *self, Error *error)
{
	const ObjectChange *object = self->object;

	if (subset_same_marks(subset_of(self, object->before), subset_of(self, object->after)))
		return true;
	error_set_kind(error, ERROR_STOPPED,
				   "the config gives %s other \"add-columns\" than before this change",
				   replay_label(self, object->after));
	return error_hint(
		error,
		"Put \"add-columns\" at the top of the config, where it holds for all tables, and run again.");
}

bool
replay_check_withheld(DdlReplay *self, Error *error)
{
	const ObjectChange *object = self->object;

	if (!check_marks(self, error))
		return false;
	desc_foreach_member (object->after, column)
	{
		const char *was = desc_text(desc_member(object->before, column, "id"), "name");

		if (was == NULL || !was_withheld(self, column) ||
			desc_member(self->want, column, "id") == NULL)
			continue;
		error_set_kind(error, ERROR_STOPPED,
					   "the config excludes column \"%s\" of %s, which is now \"%s\" of %s", was,
					   replay_label(self, object->before), desc_text(column, "name"),
					   replay_label(self, object->after));
		return error_hint(error, "Exclude it under its new name in the config, and run again.");
	}
	return true;
}

static bool
has_rows(DdlReplay *self, bool *found, Error *error)
{
	const char *sql = script_format(&self->script, "SELECT FROM %N %s LIMIT 1", self->want,
									replay_own_rows(self));

	return result_has_rows(conn_select(self->follower->target, error, sql), found);
}

static bool
note_own_rows(DdlReplay *self, Error *error)
{
	DdlFollower *follower = self->follower;
	bool found;

	if (self->tracking.status == TABLE_READY)
		return true;
	if (!has_rows(self, &found, error))
		return false;
	if (found && !sharing_set_foreign_rows(follower->target, follower->name,
										   (Oid) desc_int(self->want, "id"), true, error))
		return false;
	return !found ||
		   (object_note_set(follower->target, follower->name, NOTE_BORROWED,
							text_number(desc_int(self->want, "id")).text, "", error) &&
			follower_warn(follower, LOSS_NONE, error,
						  "the source has a new %s, and the target has rows there already",
						  replay_label(self, self->object->after)));
}

bool
replay_adopt_table(DdlReplay *self, bool *ours, Error *error)
{
	DdlFollower *follower = self->follower;
	json_t *known;

	if (!object_note_take(follower->target, follower->name, NOTE_LEFT_BEHIND,
						  script_format(&self->script, "%N", self->want), ours, error))
		return false;
	if (*ours)
	{
		/* Under numbers that no column has, each is compared by name, or else dropped. */
		self->base = json_deep_copy(self->lookup.found);
		desc_foreach_member (self->base, column)
		{
			const Description *wanted = desc_member(self->want, column, "name");

			json_object_set_new(column, "id", json_integer(desc_int(wanted, "id")));
		}
		return true;
	}

	self->base = json_deep_copy(self->want);
	known = json_array();
	desc_foreach_member (self->base, column)
	{
		if (desc_member(self->lookup.found, column, "name") != NULL)
			json_array_append(known, column);
	}
	json_object_set_new(self->base, "members", known);
	return note_own_rows(self, error);
}

/*
 * Whether the same DDL on the target may give this column other values than it gave on the source.
 * If the source has rewritten the table, the recorder has looked at its conversions already, as has
 * whoever marks a column as "judged".
 */
static bool
may_get_other_values(DdlReplay *self, Delta column, bool *other, Error *error)
{
	bool rewritten = layout_file_changed(layout_of(self->base), layout_of(self->want));
	bool same = true;

	*other = false;
	if (column.have == NULL || desc_flag(column.want, "judged"))
		return true;
	if (desc_is(column.want, "generated", "s") && !desc_flag(column.have, "generated"))
	{
		*other = column.base == NULL || desc_flag(column.want, "recomputed");
		return true;
	}
	/* A parent has converted its columns by now; other columns have been converted by hand. */
	if (column.base == NULL || rewritten ||
		(!desc_flag(column.have, "inherited") && desc_same(column.have, column.want, "type")))
		return true;
	if (!conversion_is_same(self->follower->target, column.base, column.want, &same, error))
		return false;
	*other = !same;
	return true;
}

/* Sets *again if the rows must come from the source, since the target cannot work them out. */
static bool
check_old_rows(DdlReplay *self, bool *again, Error *error)
{
	Delta delta = {self->lookup.found, self->base, self->want};
	const Description *column = NULL;
	bool other = false;

	if (self->tracking.status != TABLE_READY)
		return true;
	desc_foreach_member (self->want, member)
	{
		if (!may_get_other_values(self, delta_member(delta, member), &other, error))
			return false;
		if (other)
		{
			column = member;
			break;
		}
	}
	if (other && !has_rows(self, again, error))
		return false;
	if (!*again || !self->follower->from_trail)
		return true;
	error_set_kind(
		error, ERROR_STOPPED,
		"the target cannot give column \"%s\" of %s the values that the source's DDL gave it",
		desc_text(column, "name"), replay_label(self, self->want));
	error->lsn = self->follower->lsn;
	return error_hint(error,
					  "Give the target the source's casts and generated columns, and run again.");
}

/* A partition that joins or leaves a hash of OIDs takes other rows with it than on the source. */
static bool
check_spread(DdlReplay *self, TrackedTable *now, Error *error)
{
	DdlFollower *follower = self->follower;
	const ObjectChange *object = self->object;
	TableName target;

	if (now->status != TABLE_READY || (desc_same(object->before, object->after, "bound") &&
									   desc_lineage(&follower->arena, object->before).count ==
										   desc_lineage(&follower->arena, object->after).count))
		return true;
	if (!tracking_target(follower, object->after, &target, error))
		return false;
	if (!replay_is_spread(self) && table_name_equal(target, desc_relation(self->want)))
		return true;
	table_copy_again(now);
	if (!copy_again_target(follower, now->target, error))
		return false;
	return table_name_equal(target, now->target) || copy_again_target(follower, target, error);
}

bool
replay_track_table(DdlReplay *self, bool ours, Error *error)
{
	const ObjectChange *object = self->object;
	TrackedTable now = self->tracking;
	bool joins =
		!ddl_mapping_takes(self->follower->mapping, &self->follower->arena, object->before);
	bool copied_ahead = now.status == TABLE_READY && now.copy_lsn >= self->follower->lsn;
	bool again = false;

	if (self->want == NULL)
		table_leave_out(&now);
	else if (joins && now.status != TABLE_READY)
	{
		/* Rows that are not ours are for --existing-rows to decide on. */
		table_start_over(&now, ours);
		if (!object->needs_copy)
			table_created_by_ddl(&now);
		again = object->needs_copy && self->lookup.found != NULL;
	}
	else if (now.oid == InvalidOid)
		return true;
	else if (!joins)
	{
		again = object->needs_copy ||
				(copied_ahead && !desc_same(object->before, object->after, "members"));
		if (!again && !check_old_rows(self, &again, error))
			return false;
		if (!check_spread(self, &now, error))
			return false;
	}
	return tracking_write(self->follower, object->after, now, self->place, error) &&
		   (!again || copy_again_table(self->follower, (Oid) desc_int(object->after, "id"), error));
}
