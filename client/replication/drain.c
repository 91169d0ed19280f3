/*
 * Bringing a replication to a position, for the verbs that need it there: by waiting for the client
 * that runs it, or by running it for that long.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "check/preflight.h"
#include "replication/origin.h"
#include "schema/follow/ddl.h"
#include "state/position.h"
#include "state/tables.h"
#include "stream/publication.h"
#include "base/log.h"
#include "base/thread.h"

#define FIRST_POLL_MS 2
#define LONGEST_POLL_MS 100
#define DRAIN_TRIES 5

bool
replication_validate(Replication *self, Error *error)
{
	return self->sink->validate(self->sink, error) &&
		   preflight_config(&self->spec, &self->state, error) && subsets_check(self, error) &&
		   preflight_names(self->source, &self->spec, &self->state, error);
}

/* Asks a running client to store its position now, and says whether all is done. */
static bool
is_drained(const Replication *self, Lsn lsn, bool held, bool *drained, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	PublicationRules rules = replication_publication_rules(self);
	CopyState copy;
	Oid *gaps = NULL;
	int count = 0;
	bool ok;

	if (!state_wake(self->target, spec->name, error) ||
		!state_load_copy(self->target, spec->name, &copy, error))
		return false;
	*drained = copy.position >= lsn && (held || (copy.phase == PHASE_STREAM && copy.caught_up &&
												 !copy.ddl_waits && !copy.steps_due));
	if (!*drained || held || self->state.decoder != DECODER_PGOUTPUT)
		return true;

	/* Closing a gap here would hide it from the running client, which has to copy the table. */
	ok = publication_gaps(self->source, &rules, &gaps, &count, error);
	pg_free(gaps);
	*drained = count == 0;
	return ok;
}

static bool
drain_alone(Replication *self, Lsn lsn, Error *error)
{
	Sink *sink = self->sink;
	CopyState copy;

	conn_pair(self->source, self->target);
	if (!hold_expire(self->target, self->spec.name, error) || !sink->refresh(sink, error) ||
		!sink->validate(sink, error))
		return false;
	if (self->state.hold_at == lsn)
		return slot_catch_up(self, lsn, error);
	if (!replication_advance(self, (Goal){.until = lsn, .boundary = true}, error))
		return false;

	/* A copy that was made on the way is in step only from its own LSN on. */
	return state_load_copy(self->target, self->spec.name, &copy, error) &&
		   slot_catch_up(self, Max(lsn, copy.highest_lsn), error);
}

static bool
drain(Replication *self, Lsn lsn, bool held, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	bool drained = false;
	bool locked = false;

	if (!state_require(self->target, spec->name, &self->state, error) ||
		!state_refuse_reversed(spec->name, &self->state, error) ||
		!preflight_config(spec, &self->state, error) || !subsets_check(self, error))
		return false;
	/* A client that is running looked only when it started. */
	if (self->state.follows_ddl && spec->ddl != DDL_STOP &&
		!ddl_check_recording(self->source, self->target, spec->name, error))
		return false;
	for (int pause = FIRST_POLL_MS;; pause = Min(pause + 1, LONGEST_POLL_MS))
	{
		if (!state_try_lock(self->target, spec->name, &locked, error))
			return false;
		if (locked)
			return state_stand_in(self->target, spec->name, error) &&
				   drain_alone(self, lsn, error) &&
				   conn_run(self->target, error, "SELECT pg_advisory_unlock_all()");
		if (!is_drained(self, lsn, held, &drained, error))
			return false;
		if (drained || !interrupt_sleep(pause, error))
			return drained;
	}
}

static bool
drain_with_retries(const ReplicationSpec *spec, Lsn lsn, bool held, Error *error)
{
	bool ok = false;

	for (int tries = 0; !ok && tries < DRAIN_TRIES && (tries == 0 || error->retry); tries++)
	{
		Replication self;

		ok = replication_open(&self, spec, CONN_WRITER, error) && drain(&self, lsn, held, error);
		replication_close(&self);
		if (!ok && error->kind == ERROR_CAUSE_GONE)
			tries = 0;
	}
	if (!ok && error->kind == ERROR_STOPPED)
		replication_record_error(spec, error);
	return ok;
}

bool
replication_drain(const ReplicationSpec *spec, Lsn lsn, Error *error)
{
	return drain_with_retries(spec, lsn, false, error);
}

bool
replication_drain_to_hold(const ReplicationSpec *spec, Lsn lsn, Error *error)
{
	return drain_with_retries(spec, lsn, true, error);
}

static void
describe_mismatch(const ListedTable *table, Error *error)
{
	if (table->included)
	{
		error_set(error, "table %s.%s is not part of the running replication", table->table.schema,
				  table->table.name);
		error_hint(error, "Restart \"walferry run\" with a config that includes it.");
	}
	else
	{
		error_set(error, "the config leaves out table %s.%s, which the running replication takes",
				  table->table.schema, table->table.name);
		error_hint(error, "Give the config of that run, or restart it with this one.");
	}
}

/* Sets *oid to the first table in dispute, which *error then describes, or to InvalidOid. */
static bool
find_mismatch(const Replication *self, TableFilter filter, Oid *oid, Error *error)
{
	scoped(listing_free) Listing listing = {0};
	scoped(tracked_free) TrackedTables tracked = {0};
	bool ok = mapping_list_tables(self->source, &self->spec.mapping, &listing, error) &&
			  tracked_load(self->target, self->spec.name, &tracked, error);

	*oid = InvalidOid;
	for (int i = 0; ok && *oid == InvalidOid && i < listing.count; i++)
	{
		const ListedTable *table = &listing.tables[i];
		const TrackedTable *found = tracked_find(&tracked, table->oid);
		bool replicated = found != NULL && found->status != TABLE_IGNORED;

		if (!table->partitioned && table->included != replicated &&
			(filter == NULL || filter(&self->spec, table)))
		{
			*oid = table->oid;
			describe_mismatch(table, error);
		}
	}
	return ok;
}

/* A table may have been created just after the drain, so it counts only if it outlasts another. */
bool
replication_drain_all(Replication *self, TableFilter filter, Lsn *lsn, Error *error)
{
	Oid mismatch = InvalidOid;
	Oid previous;

	do
	{
		previous = mismatch;
		if (!source_now(self->source, lsn, error) || !replication_drain(&self->spec, *lsn, error) ||
			!find_mismatch(self, filter, &mismatch, error))
			return false;
	} while (mismatch != InvalidOid && mismatch != previous);
	return mismatch == InvalidOid;
}

struct Background
{
	ReplicationSpec spec;
	Endpoint source;
	Endpoint target;
	atomic_bool stopping;
	atomic_bool ended;
	pthread_t thread;
};

/* After a failure the verb's own drain takes over, meets it again, and reports it. */
static void *
drain_for_ever(void *argument)
{
	Background *background = argument;
	Error error;

	if (!replication_drain(&background->spec, LSN_MAX, &error) && error.kind != ERROR_INTERRUPTED)
		log_debug("could not keep the target in step: %s", error.message);
	background->ended = true;
	return NULL;
}

Background *
background_start(Replication *self)
{
	Background *background;
	Error error;
	int holder = 0;

	if (!state_lock_holder(self->target, self->spec.name, &holder, &error) || holder != 0)
		return NULL;
	background = pg_malloc(sizeof(Background));
	*background = (Background){
		.spec = self->spec, .source = *self->spec.source, .target = *self->spec.target};
	background->source.abort = background->target.abort = &background->stopping;
	background->spec.source = &background->source;
	background->spec.target = &background->target;
	if (!thread_start(&background->thread, drain_for_ever, background, &error))
	{
		pg_free(background);
		return NULL;
	}
	while (holder == 0 && !background->ended && interrupt_sleep(FIRST_POLL_MS, &error) &&
		   state_lock_holder(self->target, self->spec.name, &holder, &error))
		continue;
	return background;
}

void
background_stop(Background *background)
{
	if (background == NULL)
		return;
	background->stopping = true;
	pthread_join(background->thread, NULL);
	pg_free(background);
}
