/*
 * Copies tables from the source, for the first time or again. The sink says which; this takes
 * snapshots until it has one that no DDL has overtaken. The first is that of the replication's
 * slot, and later ones come from temporary slots.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "replication/origin.h"
#include "stream/history.h"
#include "stream/standby.h"
#include "replication/backlog.h"
#include "state/beside.h"
#include "state/tables.h"

#define SNAPSHOT_TRIES 10
#define SNAPSHOT_PAUSE_MS 50
#define OVERTAKEN_HINT                                                                             \
	"DDL on the source keeps overtaking the snapshot. Pause it until the copy has begun, or exclude the table."

/* A stream that is further behind catches up before a snapshot is taken, which would only grow old.
 */
#define NEAR_BYTES ((Lsn) 16 * 1024 * 1024)

/* Refuses a source whose timeline has forked, and else stores the timeline. */
static bool
follow_timeline(Replication *self, Error *error)
{
	History loaded;
	History history;
	Lsn highest;

	if (!self->sink->load_history(self->sink, &loaded, &highest, error))
		return false;
	history = loaded;
	return history_follow_timeline(self->spec.source, self->spec.name, &history, highest, error) &&
		   self->sink->store_history(self->sink, &loaded, &history, error);
}

/*
 * Unless the sink has a position or a part of a copy, a slot of this name is a leftover of ours. A
 * standby's snapshot is later than the slot's, so the stream has all that follows it.
 */
static Extract *
open_snapshot(Replication *self, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	bool first = self->state.position == LSN_NONE && self->sink->needs_from == LSN_NONE;
	scoped(snapshot_close) Snapshot snapshot = {0};
	ExtractOptions options = {.source = spec->source,
							  .mapping = &spec->mapping,
							  .kept_encoding =
								  self->target != NULL ? self->target->kept_encoding : NULL,
							  .pg_dump = spec->pg_dump,
							  .snapshot_age = spec->snapshot_age,
							  .max_rate = spec->max_rate,
							  .pace = &self->stats->paces[WORK_COPY]};

	if (first && !(slot_drop(self->source, spec->name, error) &&
				   slot_create(spec->source, spec->name, self->state.decoder, &snapshot, error)))
		return NULL;
	if (spec->source->copy_from != NULL)
		snapshot_close(&snapshot);
	return extract_open(&options, snapshot.exporter != NULL ? &snapshot : NULL, error);
}

static bool
copies_in_order(const Replication *self)
{
	return self->state.phase == PHASE_STREAM &&
		   (self->sink->copies_in_order || self->sink->beside ||
			(self->state.follows_ddl && self->spec.ddl != DDL_STOP));
}

static void
end_backlog(Replication *self, bool needed)
{
	backlog_end(self->backlog, needed);
	self->backlog = NULL;
}

static bool
approach_source(Replication *self, Error *error)
{
	Lsn now;

	if (self->sink->beside)
	{
		end_backlog(self, false);
		beside_release(self, LSN_MAX);
	}
	if (copies_in_order(self) &&
		!(source_now(self->source, &now, error) &&
		  (now <= self->state.position + NEAR_BYTES || slot_catch_up(self, now, error))))
		return false;
	if (!self->sink->beside)
		return true;
	beside_release(self, LSN_NONE);
	return tables_take(self->target, self->spec.name, error);
}

/* With DDL in the stream, a table fits the snapshot's rows only at exactly the snapshot's LSN. */
static bool
load_snapshot(Replication *self, Extract *extract, Error *error)
{
	Sink *sink = self->sink;
	CopySource source = extract_source(extract);
	json_auto_t *bindings = NULL;
	bool any;

	if (copies_in_order(self) &&
		!(slot_catch_up(self, source.manifest->lsn, error) && replication_refresh(self, error)))
		return false;
	if (!subsets_load(self, &bindings, error))
		return false;
	extract_bind(extract, bindings);
	if (!sink->choose_tables(sink, extract, &any, error))
		return false;
	self->moved = true;
	if (!any)
		return true;
	if (self->backlog == NULL && (self->backlog = backlog_begin(self, error)) == NULL)
		return false;
	source.changes = backlog_changes(self->backlog);
	if (!sink->load(sink, &source, error))
		return false;
	self->spoilt = self->stats->copy_tables_done == 0 && !sink->unfinished;
	return true;
}

/* Beside the stream, the next try is the next copy. */
static bool
copy_from_snapshot(Replication *self, Error *error)
{
	for (int tries = 1; replication_refresh(self, error); tries++)
	{
		Extract *extract = approach_source(self, error) ? open_snapshot(self, error) : NULL;
		bool ok = extract != NULL && load_snapshot(self, extract, error);

		extract_close(extract);
		if (ok || error->kind != ERROR_OUTDATED || self->sink->beside)
			return ok;
		end_backlog(self, true);
		if (tries == SNAPSHOT_TRIES)
			return error_hint(error, OVERTAKEN_HINT);
		log_info("taking a new snapshot: %s", error->message);
		if (!interrupt_sleep(tries * SNAPSHOT_PAUSE_MS, error))
			break;
	}
	return false;
}

/* Apply must not run before the steps that a crash has left. */
static bool
leaves_to_beside(const Replication *self, bool *leaves, Error *error)
{
	CopyState copy;

	*leaves = beside_is_possible(self);
	if (!*leaves)
		return true;
	if (!state_load_copy(self->target, self->spec.name, &copy, error))
		return false;
	*leaves = !copy.steps_before_apply;
	return true;
}

static bool
copy_tables(Replication *self, bool *left, Error *error)
{
	Sink *sink = self->sink;
	bool needed;

	if (!replication_refresh(self, error) || !subsets_load(self, &self->bindings, error) ||
		!leaves_to_beside(self, left, error))
		return false;
	if (!*left && !catchup_tables(self, error))
		return false;
	end_backlog(self, false);
	if (!unrecorded_before_copy(self, error) || !slot_publish(self, error))
		return false;
	if (self->state.phase == PHASE_COPY && (self->backlog = backlog_begin(self, error)) == NULL)
		return false;
	if (!sink->plan_copy(sink, &needed, error))
		return false;
	self->moved |= self->state.phase != PHASE_STREAM;
	*left &= needed;
	if (!needed || *left)
		return true;
	return follow_timeline(self, error) && unrecorded_list_unkeyed(self, error) &&
		   copy_from_snapshot(self, error) && (!sink->beside || catchup_tables(self, error));
}

static bool
sync_tables(Replication *self, bool *again, Error *error)
{
	Sink *sink = self->sink;
	bool left = false;
	bool ok;

	*again = sink->unfinished = false;

	if (self->target != NULL)
		conn_pair(self->source, self->target);
	ok = copy_tables(self, &left, error);
	end_backlog(self, !ok && (error->retry || error->kind == ERROR_INTERRUPTED) &&
						  error->kind != ERROR_OUTDATED);
	*again = sink->unfinished;
	self->published &= !*again;
	if (!ok || left || *again)
		return ok;
	if (sink->beside)
		beside_release(self, LSN_MAX);
	self->pauses = false;
	self->spoilt_copies = 0;
	if (sink->finish_copy != NULL && !sink->finish_copy(sink, slot_catch_up, self, error))
		return false;

	/* A copy may leave tables for the next. */
	if (self->target == NULL || sink->beside)
		return true;
	if (!tracked_any_waits(self->target, self->spec.name, again, error))
		return false;

	/* A spool may be left of a run that was killed. */
	return *again || self->spec.spool == NULL ||
		   (replication_refresh(self, error) &&
			(self->state.spooled || backlog_drop(self->target, self->spec.name, error)));
}

bool
table_sync(Replication *self, Error *error)
{
	bool again = true;
	bool ok = true;

	pthread_mutex_lock(&self->copying);
	for (int spoilt = 0; ok && again; spoilt = self->spoilt ? spoilt + 1 : 0)
		ok = spoilt < SNAPSHOT_TRIES ? sync_tables(self, &again, error)
									 : error_set(error, "a table could not be copied") ||
										   error_hint(error, OVERTAKEN_HINT);
	pthread_mutex_unlock(&self->copying);
	return ok;
}
