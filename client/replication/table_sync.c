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

#define SNAPSHOT_TRIES 10
#define SNAPSHOT_PAUSE_MS 50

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
 * Without a position, a slot of this name is a leftover of ours. A standby's snapshot is later than
 * the slot's, so the stream has all that follows it.
 */
static Extract *
open_snapshot(Replication *self, const Endpoint *standby, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	const char *slot = self->state.position == LSN_NONE ? spec->name : NULL;
	Snapshot snapshot = {0};
	Extract *extract;

	if ((slot != NULL && !slot_drop(self->source, slot, error)) ||
		((slot != NULL || standby == NULL) &&
		 !slot_create(spec->source, slot, self->state.decoder, &snapshot, error)))
		return NULL;
	if (standby != NULL)
	{
		snapshot_close(&snapshot);
		if (!standby_snapshot(self->source, standby, &snapshot, error))
			return NULL;
	}
	extract =
		extract_open(standby != NULL ? standby : spec->source, &snapshot, &spec->mapping, error);
	snapshot_close(&snapshot);
	if (extract != NULL)
		extract_set_pace(extract, spec->max_rate, &self->stats->paces[WORK_COPY]);
	if (extract != NULL && self->target != NULL)
		extract_keep_encoding(extract, self->target->kept_encoding);
	return extract;
}

/* With DDL in the stream, a table fits the snapshot's rows only at exactly the snapshot's LSN. */
static bool
load_snapshot(Replication *self, Extract *extract, Error *error)
{
	Sink *sink = self->sink;
	CopySource source = extract_source(extract, self->spec.pg_dump);
	bool in_order =
		sink->copies_in_order || (self->state.follows_ddl && self->spec.ddl != DDL_STOP);
	bool any;

	if (self->state.phase == PHASE_STREAM && in_order &&
		!(slot_catch_up(self, source.manifest->lsn, error) && replication_refresh(self, error)))
		return false;
	if (!sink->choose_tables(sink, extract, &any, error))
		return false;
	self->moved = true;
	return !any || sink->load(sink, &source, error);
}

static bool
copy_from_snapshot(Replication *self, Error *error)
{
	Endpoint standby = standby_endpoint(self->spec.source);

	for (int tries = 1; replication_refresh(self, error); tries++)
	{
		Extract *extract = open_snapshot(self, standby.conninfo != NULL ? &standby : NULL, error);
		bool ok = extract != NULL && load_snapshot(self, extract, error);

		extract_close(extract);
		if (ok || error->kind != ERROR_OUTDATED)
			return ok;
		if (tries == SNAPSHOT_TRIES)
			return error_hint(
				error,
				"DDL on the source keeps overtaking the snapshot. Pause it until the copy has begun, or exclude the table.");
		log_info("taking a new snapshot: %s", error->message);
		if (!interrupt_sleep(tries * SNAPSHOT_PAUSE_MS, error))
			break;
	}
	return false;
}

static bool
sync_tables(Replication *self, Error *error)
{
	Sink *sink = self->sink;
	bool needed;

	if (self->target != NULL)
		conn_pair(self->source, self->target);
	if (!replication_refresh(self, error) || !unrecorded_before_copy(self, error) ||
		!slot_publish(self, error) || !sink->plan_copy(sink, &needed, error))
		return false;
	self->moved |= self->state.phase != PHASE_STREAM;
	if (needed && !(follow_timeline(self, error) && unrecorded_list_unkeyed(self, error) &&
					copy_from_snapshot(self, error)))
		return false;
	return sink->finish_copy == NULL || sink->finish_copy(sink, slot_catch_up, self, error);
}

bool
table_sync(Replication *self, Error *error)
{
	bool ok;

	pthread_mutex_lock(&self->copying);
	ok = sync_tables(self, error);
	pthread_mutex_unlock(&self->copying);
	return ok;
}
