/*
 * Notices DDL on tables of which no record comes: the source has no recorder, event triggers were
 * off, or recording has failed. This needs no privilege.
 *
 * A table whose layout on the source differs from its note is a suspect. It is ripe once apply has
 * caught up and the table is still the same. With a recorder only a ripe one counts, since its
 * record may be on the way. Without one, what does not depend on where apply is is followed at
 * once.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "schema/ddl_mapping.h"
#include "schema/describe.h"
#include "schema/follow/missed.h"
#include "state/conflicts.h"
#include "state/sharing.h"
#include "state/state.h"

/* Tables whose DDL never pauses are not waited for. */
#define MOST_ROUNDS 5

#define UNRECORDED "the source has had DDL that was not recorded"
#define REMEDY                                                                                           \
	"Make the same change on the target, and run again. \"walferry schema-diff --drop\" prints the DDL." \
	" To keep the target's table as it is defined, or if the target takes writes, use \"walferry resync\" on it."

typedef enum Fit
{
	FIT_NONE,
	FIT_NAMES, /* it has each column */
	FIT_TYPES  /* and those that the source has added or changed have the source's types */
} Fit;

static Fit
judge_fit(const Suspect *suspect, const Description *have, const Description *want)
{
	Fit fit = have != NULL ? FIT_TYPES : FIT_NONE;

	desc_foreach_member (want, wanted)
	{
		const Description *column = desc_member(have, wanted, "name");

		if (column == NULL)
			return FIT_NONE;
		if (suspect != NULL &&
			layout_is_retyped(layout_of(suspect->note), suspect->layout, desc_int(wanted, "id")) &&
			!desc_same(column, wanted, "type"))
			fit = FIT_NAMES;
	}
	return fit;
}

/* "suspect" may be NULL. A table that is written through its parent fits. */
static bool
check_fit(Inspection *self, const ListedTable *table, const Suspect *suspect, Fit *fit,
		  Error *error)
{
	const TrackedTable *tracked = tracked_find(&self->tracked, table->oid);
	json_auto_t *like = json_pack("{ssssss}", "kind", "table", "schema", table->table.schema,
								  "name", table->table.name);
	json_auto_t *want = NULL;
	Lookup source = {0};
	Lookup target = {0};
	bool ok = describe_find(self->search->source, like, false, NULL, &source, error);

	want = ddl_mapping_object(self->search->mapping, &self->arena, source.found);
	if (want != NULL && tracked != NULL)
	{
		desc_set(want, "schema", tracked->target.schema);
		desc_set(want, "name", tracked->target.name);
	}
	ok = ok && (want == NULL || describe_find(self->target, want, false, NULL, &target, error));
	*fit = judge_fit(suspect, target.found, want);
	json_decref(source.found);
	json_decref(target.found);
	return ok;
}

static bool
mark_refused(Inspection *self, Suspect *suspect, Error *error)
{
	if (!desc_flag(suspect->note, "refused"))
		desc_set(suspect->note, "refused", lsn_format(self->lsn).text);
	return layout_note_write(self->target, self->search->name, suspect->oid,
							 json_incref(suspect->note), error);
}

static bool
refuse(Inspection *self, Suspect *suspect, const char *reason, Error *error)
{
	TableName table =
		suspect->listed != NULL ? suspect->listed->table : layout_name(layout_of(suspect->note));

	if (!self->refused)
	{
		error_set_kind(&self->refusal, ERROR_STOPPED, UNRECORDED);
		error_hint(&self->refusal, REMEDY);
	}
	self->refused = true;
	error_detail(&self->refusal, "Table %s.%s %s.", table.schema, table.name, reason);
	return mark_refused(self, suspect, error);
}

/* Has it copied, and a running apply notice. "old" is NULL for a new one. */
static bool
have_copied(Inspection *self, const ListedTable *table, const TrackedTable *old, Error *error)
{
	const MissedSearch *search = self->search;
	TrackedTable row =
		old != NULL
			? *old
			: (TrackedTable){.oid = table->oid,
							 .lineage = table->lineage,
							 .target = table->in_extension
										   ? table->table
										   : mapping_target_table(search->mapping, table->table)};

	if (old != NULL && old->status != TABLE_READY)
		return true;
	if (old != NULL)
		table_copy_again(&row);
	self->search->progressed = true;
	return state_announce(self->target, search->name, error) &&
		   tracked_store(self->target, search->name, &row, 1, error) &&
		   (old == NULL ||
			state_warn(
				self->target, search->name,
				arena_printf(&self->arena,
							 "table %s.%s has had DDL that was not recorded, so it is copied again",
							 table->table.schema, table->table.name),
				error));
}

/* Whoever skips a transaction, or copies a table that was refused, has decided what the target
 * gets. */
static bool
settle_by_user(Inspection *self, Suspect *suspect, Error *error)
{
	const MissedSearch *search = self->search;
	const TrackedTable *table = suspect->tracked;

	suspect->settled =
		desc_flag(suspect->note, "refused") && table != NULL && suspect->layout != NULL &&
		(table->status == TABLE_READY ? table->copy_lsn >= layout_note_lsn(suspect->note, "refused")
									  : search->following != FOLLOW_ALL || !suspect->ripe);
	if (!suspect->settled && search->recorded && suspect->ripe &&
		!conflicts_any_skipped(self->target, search->name, layout_note_lsn(suspect->note, "lsn"),
							   &suspect->settled, error))
		return false;
	if (!suspect->settled)
		return true;
	if (suspect->layout != NULL)
		return suspect_note(self, suspect, json_incref(suspect->layout), NULL, error);
	return tracked_remove(self->target, search->name, suspect->oid, error) &&
		   layout_note_write(self->target, search->name, suspect->oid, NULL, error);
}

/* For a target that takes writes of its own. */
static bool
refuse_any(Inspection *self, Suspect *suspect, Error *error)
{
	const char *name = self->search->name;
	Oid shared = InvalidOid;
	bool remains = false;

	suspect->settled = suspect->tracked == NULL;
	if (suspect->settled)
		return suspect->layout != NULL
				   ? suspect_note(self, suspect, json_incref(suspect->layout), NULL, error)
				   : layout_note_write(self->target, name, suspect->oid, NULL, error);
	if (suspect->layout != NULL)
		return refuse(self, suspect, "was altered, and a copy could undo writes on the target",
					  error);
	if (!result_has_rows(
			conn_select(self->target, error,
						"SELECT WHERE to_regclass(format('%I.%I', $1::text, $2::text)) IS NOT NULL",
						suspect->tracked->target.schema, suspect->tracked->target.name),
			&remains) ||
		(remains &&
		 !sharing_check(self->target, name, &suspect->oid, 1, EMPTYING_UNASKED, &shared, error) &&
		 shared == InvalidOid))
		return false;
	if (remains && shared == InvalidOid)
		return refuse(self, suspect, "was dropped, and the target still has it", error);
	suspect->settled = true;
	return tracked_remove(self->target, name, suspect->oid, error) &&
		   layout_note_write(self->target, name, suspect->oid, NULL, error);
}

/* The target's definitions are the user's. The note keeps what schema-diff and cutover are to know.
 */
static bool
follow_rows(Inspection *self, Suspect *suspect, Error *error)
{
	Layout *reached;
	Fit fit = FIT_NONE;

	suspect->settled = true;
	if (suspect->layout == NULL || suspect->tracked == NULL || !suspect->listed->included)
		return true;
	if (!check_fit(self, suspect->listed, suspect, &fit, error))
		return false;
	if (fit != FIT_TYPES)
		return !layout_converts_values(layout_of(suspect->note), suspect->layout) ||
			   refuse(self, suspect, "was altered, and the target's does not fit it", error);
	reached = json_deep_copy(suspect->layout);
	json_object_set(reached, "place", json_object_get(layout_of(suspect->note), "place"));
	json_object_set(reached, "access", json_object_get(layout_of(suspect->note), "access"));
	if (suspect->copies && !have_copied(self, suspect->listed, suspect->tracked, error))
	{
		json_decref(reached);
		return false;
	}
	return suspect_note(self, suspect, reached, NULL, error);
}

static bool
is_due(const Inspection *self, const Suspect *suspect)
{
	const MissedSearch *search = self->search;
	const Suspect *failed = search->lacks_column ? inspection_suspect(self, search->failed) : NULL;

	if (suspect->ripe || !search->recorded)
		return true;

	/* A record would have come before the row. Records of other tables may still follow it. */
	return failed != NULL && suspect_root(self, failed) == suspect_root(self, suspect) &&
		   desc_same(layout_of(suspect->note), suspect->layout, "place");
}

/* A failure counts only once apply has passed the DDL, or cannot get any further. */
static bool
follow_chosen(Inspection *self, Error *error)
{
	MissedSearch *search = self->search;
	json_auto_t *notes = json_array();
	bool progressed = search->progressed;
	bool counts = false;

	foreach_item (suspect, self->suspects, self->count)
	{
		json_array_append_new(notes, json_deep_copy(suspect->note));
		counts |= suspect->chosen && (suspect->ripe || suspect->oid == search->failed);
	}
	if (!state_announce(self->target, search->name, error) || !script_try(self->target, error))
		return false;
	if (script_end_try(self->target, missed_follow(self, error), error))
	{
		foreach_item (suspect, self->suspects, self->count)
		{
			TableName table = layout_name(layout_of(suspect->note));

			if (suspect->chosen && suspect->settled)
				log_info("followed DDL that was not recorded: table %s.%s was %s", table.schema,
						 table.name, suspect->layout != NULL ? "altered" : "dropped");
		}
		return true;
	}
	if (error->kind != ERROR_STOPPED && !error_is_refusal(error))
		return false;
	search->progressed = progressed;
	counts |= self->must_stop;
	self->refused |= counts;
	self->refusal = *error;
	self->refusal.kind = ERROR_STOPPED;
	self->refusal.lsn = LSN_NONE;
	error_wrap(&self->refusal, UNRECORDED);
	if (error->sqlstate[0] != '\0')
		error_hint(&self->refusal, REMEDY);
	foreach_item (suspect, self->suspects, self->count)
	{
		json_decref(suspect->note);
		suspect->note = json_incref(json_array_get(notes, suspect - self->suspects));
		suspect->settled &= !suspect->chosen;
		if (suspect->chosen && counts && !self->must_stop && !mark_refused(self, suspect, error))
			return false;
	}
	return true;
}

static bool
settle(Inspection *self, Suspect *suspect, Error *error)
{
	Following following = self->search->following;
	Fit fit = FIT_NONE;

	suspect->copies = suspect->layout != NULL &&
					  (desc_flag(suspect->note, "broken") ||
					   layout_has_new_values(layout_of(suspect->note), suspect->layout) ||
					   (!self->search->recorded &&
						layout_hides_column(layout_of(suspect->note), suspect->layout)));
	if (!settle_by_user(self, suspect, error))
		return false;
	if (suspect->settled || (following != FOLLOW_ALL && !suspect->ripe))
		return true;
	if (following == FOLLOW_NOTHING)
		return refuse_any(self, suspect, error);

	/* It adds no column, so the copy would fail. */
	if (following == FOLLOW_KEEPING && suspect->copies && suspect->tracked != NULL &&
		layout_last_column(suspect->layout) > layout_last_column(layout_of(suspect->note)))
	{
		if (!check_fit(self, suspect->listed, suspect, &fit, error))
			return false;
		if (fit == FIT_NONE)
			return refuse(self, suspect, "was altered, and the target's does not fit it", error);
	}
	if (following == FOLLOW_ROWS)
		return follow_rows(self, suspect, error);
	suspect->chosen = is_due(self, suspect);
	return true;
}

/* The stream has a column that has come and gone, or has had another name meanwhile. */
static bool
copy_past_failure(Inspection *self, Error *error)
{
	const MissedSearch *search = self->search;
	const ListedTable *table = inspection_listed(self, search->failed);
	const TrackedTable *tracked = tracked_find(&self->tracked, search->failed);
	Fit fit = FIT_NONE;

	if (!search->lacks_column ||
		(search->recorded && inspection_suspect(self, search->failed) == NULL) ||
		search->following != FOLLOW_ALL || search->progressed || self->refused || table == NULL ||
		tracked == NULL)
		return true;
	return check_fit(self, table, NULL, &fit, error) &&
		   (fit == FIT_NONE || have_copied(self, table, tracked, error));
}

/* Says whether the table was just the same before apply caught up. */
static bool
is_ripe(const MissedSearch *search, Oid table, const json_t *layout)
{
	return json_equal(json_object_get(search->suspects, text_number(table).text), layout);
}

/* Adds those that remain to "left". */
static bool
settle_all(Inspection *self, json_t *left, Error *error)
{
	const MissedSearch *search = self->search;
	bool any = false;

	foreach_item (suspect, self->suspects, self->count)
	{
		suspect->ripe =
			is_ripe(search, suspect->oid, suspect->layout != NULL ? suspect->layout : json_null());
		if (!settle(self, suspect, error))
			return false;
		any |= suspect->chosen;
	}
	if ((any && !self->refused && !follow_chosen(self, error)) || !copy_past_failure(self, error))
		return false;
	foreach_item (suspect, self->suspects, self->count)
	{
		if (!suspect->settled)
			json_object_set(left, text_number(suspect->oid).text,
							suspect->layout != NULL ? suspect->layout : json_null());
	}

	/* The copy creates a table that the target lacks. */
	foreach_item (table, self->listing.tables, self->listing.count)
	{
		if (!table->included || table->partitioned ||
			tracked_find(&self->tracked, table->oid) != NULL || !search->recorded)
			continue;
		json_object_set(left, text_number(table->oid).text, json_true());
		if (is_ripe(search, table->oid, json_true()) && !have_copied(self, table, NULL, error))
			return false;
	}
	return true;
}

/* The lock on the replication's row keeps apply from changing notes and tables meanwhile. */
static bool
begin_locked(Inspection *self, Conn **writer, Error *error)
{
	const MissedSearch *search = self->search;
	ReplicationState state;
	Lsn position;
	int64 generation;

	if (search->following >= FOLLOW_KEEPING && !(self->target->flags & CONN_WRITER))
	{
		self->target = *writer =
			conn_open(search->target->endpoint, CONN_TARGET | CONN_WRITER, error);
		if (*writer == NULL || !state_require(*writer, search->name, &state, error))
			return false;
	}
	return conn_run_script(self->target, "BEGIN", error) &&
		   state_lock_row(self->target, search->name, &position, &generation, error);
}

static bool
inspect(MissedSearch *search, const char *digest, json_t *left, Error *error)
{
	scoped(inspection_free) Inspection self = {.search = search, .target = search->target};
	scoped_conn Conn *writer = NULL;
	bool ok = true;

	if (search->following == FOLLOW_ALL && !search->recorded)
		ok = begin_locked(&self, &writer, error) && missed_follow_types(&self, left, error) &&
			 conn_run_script(self.target, "COMMIT", error);
	ok = ok && begin_locked(&self, &writer, error) && inspection_load(&self, true, error) &&
		 settle_all(&self, left, error);

	if (ok && json_object_size(left) == 0 && !self.refused && !search->progressed)
		ok = note_set(self.target, search->name, NOTE_DDL_DIGEST, digest, error);
	ok = ok && conn_run_script(self.target, "COMMIT", error);
	if (self.target != NULL)
		conn_rollback(self.target);
	if (!ok)
		return error_wrap(error, "could not look for DDL that was not recorded");
	if (self.refused)
		*error = self.refusal;
	return !self.refused;
}

bool
ddl_look_once(MissedSearch *search, Error *error)
{
	scoped_text char *digest = NULL;
	scoped_text char *marked = NULL;
	scoped_text char *known = NULL;
	json_t *left = json_object();
	bool ok = ddl_read_digest(search->source, search->recorded, &digest, error) &&
			  note_get(search->target, search->name, NOTE_DDL_DIGEST, &known, error);

	search->progressed = false;

	/* What is well for one that follows only rows may not be for the others. */
	marked = ok ? psprintf("%s%s", digest, search->following == FOLLOW_ROWS ? " rows" : "") : NULL;
	if (ok && (known == NULL || search->failed != InvalidOid ||
			   (strcmp(known, digest) != 0 && strcmp(known, marked) != 0)))
		ok = inspect(search, marked, left, error);
	json_decref(search->suspects);
	search->suspects = left;
	return ok;
}

bool
ddl_find_missed(MissedSearch *search, DdlCatchUp catch_up, void *context, Error *error)
{
	for (int round = 0; round < MOST_ROUNDS; round++)
	{
		if (!ddl_look_once(search, error))
		{
			if (error->kind != ERROR_OUTDATED)
				return false;
			search->progressed = true;
		}
		if (json_object_size(search->suspects) == 0 && !search->progressed)
			break;
		if (!catch_up(context, error))
			return false;
	}
	return true;
}

bool
ddl_find_renames(MissedSearch *search, Script *script, bool apply, Error *error)
{
	scoped(inspection_free) Inspection self = {.search = search, .target = search->target};
	scoped_conn Conn *writer = NULL;
	bool ok = (!apply || (begin_locked(&self, &writer, error) &&
						  state_announce(self.target, search->name, error))) &&
			  inspection_load(&self, false, error);

	foreach_item (suspect, self.suspects, self.count)
		suspect->chosen = true;
	if (!apply)
		return ok && missed_plan_renames(&self, script, error);
	ok = ok && missed_follow_renames(&self, script, error) &&
		 conn_run_script(self.target, "COMMIT", error);
	if (self.target != NULL)
		conn_rollback(self.target);
	return ok;
}

void
ddl_search_end(MissedSearch *search)
{
	json_decref(search->suspects);
	search->suspects = NULL;
}
