/*
 * Goes on where the stream cannot: the slot is lost, the source's WAL has forked, or the target has
 * fallen back. It makes a new slot, and mends the target to that slot's snapshot, a table at a
 * time.
 *
 * A note says that this has begun, and goes in the transaction that stores the new position. Until
 * then nothing streams, and the next run starts over.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "check/preflight.h"
#include "replication/barrier.h"
#include "replication/origin.h"
#include "schema/describe.h"
#include "schema/lexer.h"
#include "schema/diff/compare.h"
#include "state/sharing.h"
#include "state/takeover.h"

typedef struct Recovery
{
	Replication *replication;
	Barrier barrier;
	TrackedTables tracked;
	Listing listing;
	int tables; /* that were mended */
	int64 rows;
} Recovery;

static bool
refuse(const Replication *self, const char *reason, Error *error)
{
	const char *name = self->spec.name;

	error_set(error, "\"%s\" cannot be recovered, since %s", name, reason);
	return error_hint(
		error,
		"To start again, run \"walferry drop --name %s\", then \"walferry run --name %s\" with --existing-rows truncate, or merge to keep the target's own rows.",
		name, name);
}

static bool
begin(Replication *self, Error *error)
{
	const char *name = self->spec.name;
	Takeover takeover;

	if (self->state.phase != PHASE_STREAM)
		return refuse(self, "its first copy has not finished", error);
	if (self->state.two_way)
		return refuse(self, "the target of a two-way pair has writes of its own", error);
	if (!takeover_find(self->source, self->target, name, &takeover, error))
		return false;
	if (takeover != TAKEOVER_NONE)
		return refuse(self, "the target may have taken writes after a cutover", error);
	/* After a fork the source's catalogs may be as they once were, while the target's have moved
	 * on. */
	return conn_run_script(self->target, "BEGIN;" STATE_COMMIT_DURABLY, error) &&
		   note_set(self->target, name, NOTE_RECOVERING, "1", error) &&
		   note_set(self->target, name, NOTE_DDL_DIGEST, NULL, error) &&
		   conn_run_script(self->target, "COMMIT", error);
}

/* No stream is waited for: whatever it had is gone. */
static bool
stay(void *context pg_attribute_unused(), Error *error pg_attribute_unused())
{
	return true;
}

/* Creates what the target lacks, as a cutover does where DDL is not replicated. */
static bool
create_missing(Replication *self, bool with_parts, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	Script script = {.arena = &arena};
	ReplicationState state = self->state;
	int applied;

	state.follows_ddl = false;
	if (!compare_schemas(self->source, self->target, self->spec.name, &state, &self->spec.mapping,
						 &script, error))
		return false;
	for (DdlStatement *statement = script.first; !with_parts && statement != NULL;
		 statement = statement->next)
		statement->mends &= statement->subject.name == NULL ||
							lexer_find(statement->sql, "DOMAIN").kind != TOKEN_END;
	return diff_mend(self->target, &script, &applied, error);
}

static bool
bring_schema(Replication *self, Error *error)
{
	bool follows =
		(self->state.follows_ddl || self->state.follows_catalog) && self->spec.ddl != DDL_STOP;

	/* A new column may need a new type, and a new index the column. */
	if (!unrecorded_find(self, false, stay, error) &&
		!(follows && error->kind == ERROR_STOPPED && create_missing(self, false, error) &&
		  unrecorded_find(self, false, stay, error)))
		return false;
	if (!follows)
		return true;
	return create_missing(self, true, error) &&
		   (!self->state.follows_ddl ||
			ddl_note_layouts(self->source, self->target, self->spec.name, true, error));
}

static TrackedTable *
tracked_of(const Recovery *self, Oid oid)
{
	return unconstify(TrackedTable *, tracked_find(&self->tracked, oid));
}

static bool
is_ready_table(const Recovery *self, Oid oid)
{
	return tracked_of(self, oid) != NULL && tracked_of(self, oid)->status == TABLE_READY;
}

/* A PlanFilter. The others are for the copy. */
static bool
is_ready(const void *context, Lineage lineage)
{
	const Recovery *self = context;
	const ListedTable *listed = listing_find(&self->listing, lineage.names[0]);
	return listed != NULL && is_ready_table(self, listed->oid);
}

/* The schema is brought first, so it is that of the snapshot only if the source has had no DDL
 * since. */
static bool
take_views(Recovery *self, Error *error)
{
	Replication *replication = self->replication;
	const ReplicationSpec *spec = &replication->spec;
	scoped_text char *before = NULL;
	scoped_text char *after = NULL;
	scoped(snapshot_close) Snapshot snapshot = {0};

	if (!slot_drop(replication->source, spec->name, error) ||
		!slot_prepare_source(replication, error) ||
		!describe_fingerprint(replication->source, &before, error) ||
		!bring_schema(replication, error) ||
		!slot_create(spec->source, spec->name, replication->state.decoder, &snapshot, error) ||
		!mapping_list_tables(replication->source, &spec->mapping, &self->listing, error) ||
		!describe_fingerprint(replication->source, &after, error))
		return false;
	if (strcmp(before, after) != 0)
	{
		error_set(error, "the source has had DDL during the recovery");
		error->retry = true;
		return false;
	}
	if (!tracked_load(replication->target, spec->name, &self->tracked, error) ||
		!barrier_open(&self->barrier, spec, error))
		return false;
	return barrier_take_at(&self->barrier, &snapshot, is_ready, self, error);
}

/* For a table that cannot be mended in place. */
static bool
leave_to_copy(Recovery *self, const Pair *pair, bool shared, Error *error)
{
	const Replication *replication = self->replication;
	scoped_text char *message = psprintf(
		shared
			? "table %s.%s has rows from elsewhere too, so the source's are written over it, and those that the source has deleted meanwhile stay%s"
			: "table %s.%s is copied again: %s",
		pair->target.schema, pair->target.name,
		shared					? ""
		: pair->problem != NULL ? pair->problem
								: "its source tables differ");

	for (int i = 0; i < pair->scan_count[SIDE_SOURCE]; i++)
	{
		TrackedTable *table = tracked_of(self, pair->scans[SIDE_SOURCE][i].table->oid);

		if (table == NULL || table->status != TABLE_READY)
			continue;
		if (shared)
			table_merge_again(table);
		else
			table_copy_again(table);
		if (!tracked_store(replication->target, replication->spec.name, table, 1, error))
			return false;
	}
	return state_warn(replication->target, replication->spec.name, message, error);
}

static bool
mend_pair(Recovery *self, Pair *pair, Error *error)
{
	const Replication *replication = self->replication;
	Barrier *barrier = &self->barrier;
	int count = pair->scan_count[SIDE_SOURCE];
	Oid *oids = arena_array(&barrier->plan.arena, Oid, count);
	Oid shared = InvalidOid;
	bool whole = !pair->partial && pair->problem == NULL;

	for (int i = 0; i < count; i++)
	{
		oids[i] = pair->scans[SIDE_SOURCE][i].table->oid;
		whole &= is_ready_table(self, oids[i]);
	}
	if (whole && !pair->suspect)
		return true;
	if (!sharing_check(replication->target, replication->spec.name, oids, count, EMPTYING_UNASKED,
					   &shared, error) &&
		shared == InvalidOid)
		return false;
	if (!whole || shared != InvalidOid)
		return leave_to_copy(self, pair, shared != InvalidOid, error);
	if (!state_begin_marked(replication->target, error) ||
		!repair_pair(&barrier->plan, barrier->views, pair, 0, replication->target, error))
		return false;
	if (pair->problem != NULL)
		return leave_to_copy(self, pair, false, error);
	self->tables++;
	self->rows += pair_mismatches(pair);
	return true;
}

static bool
finish(Recovery *self, Error *error)
{
	Conn *target = self->replication->target;
	const char *name = self->replication->spec.name;
	History stored;
	Lsn highest;

	return conn_run_script(target, "BEGIN;" STATE_COMMIT_DURABLY, error) &&
		   state_load_history(target, name, &stored, &highest, error) &&
		   state_update_history(target, name, &stored, &(History){0}, error) &&
		   state_start_anew(target, name, self->barrier.lsn, error) &&
		   conn_run_script(target, "COMMIT", error);
}

static bool
recover(Replication *replication, Error *error)
{
	Recovery self = {.replication = replication};
	Plan *plan = &self.barrier.plan;
	bool ok;

	conn_pair(replication->source, replication->target);
	ok = take_views(&self, error);
	plan->expects_differences = true;
	if (ok)
		log_info("comparing %d table%s with the snapshot of a new slot", plan->count,
				 text_plural(plan->count));
	ok = ok && digest_compare(plan, self.barrier.views, replication->spec.jobs, error);
	for (int i = 0; ok && i < plan->count; i++)
		ok = mend_pair(&self, &plan->pairs[i], error);
	ok = ok && finish(&self, error);
	if (ok)
		log_info("recovered: mended " INT64_FORMAT " row%s in %d table%s", self.rows,
				 text_plural(self.rows), self.tables, text_plural(self.tables));
	replication->rows_mended += self.rows;
	barrier_close(&self.barrier);
	tracked_free(&self.tracked);
	listing_free(&self.listing);
	return ok && replication->sink->refresh(replication->sink, error);
}

bool
recover_if_needed(Replication *self, Error *error)
{
	Error lost;

	if (self->target == NULL || self->state.position == LSN_NONE ||
		!(self->spec.recover || self->state.recovering))
		return true;
	if (!self->state.recovering)
	{
		if (self->sink->validate(self->sink, &lost) && replication_check_history(self, &lost))
			return true;
		*error = lost;
		if (lost.kind != ERROR_SLOT_LOST)
			return false;
		log_info("recovering, since %s", lost.message);
	}
	return slot_validate(self->source, self->spec.name, self->state.source_system, LSN_NONE,
						 error) &&
		   preflight_config_given(&self->spec, &self->state, error) && begin(self, error) &&
		   recover(self, error);
}
