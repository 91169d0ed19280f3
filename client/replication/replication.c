/*
 * The life of a replication, for "run", "capture", "apply" and "stream" alike.
 *
 *   attempt:  connect -> sink.open -> origin.start -> loop -> origin.finish -> sink.close
 *   loop:     origin.copy -> origin.stream -> (a table waits for a copy? again)
 *
 * An attempt keeps nothing in memory that the next one needs. The sink stores its position with the
 * changes, and each table's state with its rows; the slot is told only what is durable there. So
 * after a lost connection, as after a kill, an attempt starts from the sink's state, and reads
 * again exactly what the sink lacks.
 *
 * Copying and streaming take turns, but for the later copies of a run that has no end: see
 * beside.c. A table that is copied later than the others is ahead of the position for a while, and
 * gets only the changes that commit after its snapshot.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "monitor/metrics.h"
#include "monitor/watcher.h"
#include "replication/origin.h"
#include "copy/roles.h"
#include "copy/sequences.h"
#include "state/takeover.h"

/* The sequences get at most one part in so many of the time. */
#define SEQUENCE_PAUSE_FACTOR 50
#define TAKEOVER_PAUSE_MICROS (5 * MICROS_PER_SECOND)

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 5000

/* An attempt that lasted this long was working, so the pauses start short again. */
#define HEALTHY_MICROS (30 * MICROS_PER_SECOND)

void
replication_init(Replication *self, const ReplicationSpec *spec)
{
	*self = (Replication){.spec = *spec,
						  .stats = stats_create(),
						  .origin = spec->source != NULL ? origin_slot() : origin_trail(),
						  .sink = spec->target != NULL	  ? sink_postgres()
								  : spec->feed.to != NULL ? sink_feed()
														  : sink_trail(),
						  .until = spec->until == UNTIL_NEVER || spec->until == UNTIL_END ? LSN_MAX
								   : spec->until == UNTIL_LSN ? spec->until_lsn
															  : LSN_NONE};
	pthread_mutex_init(&self->copying, NULL);
	self->sink->spec = &self->spec;
	self->sink->stats = self->stats;
	self->sink->state = &self->state;
}

bool
replication_connect(Replication *self, int target_flags, Error *error)
{
	const ReplicationSpec *spec = &self->spec;

	if (spec->source != NULL &&
		(self->source = conn_open(spec->source, CONN_SOURCE, error)) == NULL)
		return false;
	if (spec->target != NULL &&
		(self->target = conn_open(spec->target, CONN_TARGET | target_flags, error)) == NULL)
		return false;
	self->sink->source = self->source;
	self->sink->target = self->target;
	return true;
}

static void
disconnect(Replication *self)
{
	conn_close(self->source);
	conn_close(self->target);
	json_decref(self->bindings);
	self->bindings = NULL;
	self->source = self->target = NULL;
	self->moved = self->published = false;
}

bool
replication_open(Replication *self, const ReplicationSpec *spec, int target_flags, Error *error)
{
	replication_init(self, spec);
	return replication_connect(self, target_flags, error);
}

void
replication_close(Replication *self)
{
	disconnect(self);
	pg_free(self->origin);
	pg_free(self->sink);
	if (self->stats != NULL)
		stats_free(self->stats);
}

bool
replication_open_feed(Replication *self, const ReplicationSpec *spec, Conn *source, bool locks,
					  Error *error)
{
	ReplicationSpec own = *spec;

	own.feed.to = spec->feed.to != NULL ? spec->feed.to : "-";
	own.target = NULL;
	replication_init(self, &own);
	self->sink->source = source;
	return sink_feed_read(self->sink, locks, error);
}

void
replication_close_feed(Replication *self)
{
	if (self->sink == NULL)
		return;
	self->sink->close(self->sink, NULL);
	self->sink->leave(self->sink);
	replication_close(self);
}

bool
replication_refresh(Replication *self, Error *error)
{
	bool moved = self->moved;

	self->moved = false;
	return !moved || self->sink->refresh(self->sink, error);
}

bool
replication_advance(Replication *self, Goal goal, Error *error)
{
	WriteStatus status = WRITE_NEEDS_COPY;

	self->endless = goal.until == LSN_MAX;

	while (status == WRITE_NEEDS_COPY || status == WRITE_MORE)
	{
		if (status == WRITE_NEEDS_COPY && !self->origin->copy(self, error))
			status = WRITE_FAILED;
		else
			status = self->origin->stream(self, goal, error);
	}
	if (status == WRITE_FAILED && !self->stopped)
		unrecorded_explain(self, error);
	return status != WRITE_FAILED;
}

static bool
replicate(Replication *self, Error *error)
{
	if (self->state.reversed[0] != '\0' && self->spec.until == UNTIL_NEVER && self->source != NULL)
	{
		log_info("the replication \"%s\" has ended with cutover --reverse", self->spec.name);
		return true;
	}
	if (!self->origin->start(self, error))
		return false;
	if (!replication_advance(
			self, (Goal){.until = self->until, .boundary = self->spec.until == UNTIL_NOW}, error))
		return false;
	return self->spec.until == UNTIL_SET_UP || self->origin->finish(self, error);
}

/* A verb that applies the changes while no run is going is waited for, unlike another run. */
static bool
open_sink(Replication *self, Error *error)
{
	bool stand_in = false;
	int holder = 0;

	if (self->sink->open(self->sink, error))
		return true;
	if (error->kind != ERROR_IN_USE || self->target == NULL ||
		!state_has_stand_in(self->target, self->spec.name, &stand_in, error) ||
		!state_lock_holder(self->target, self->spec.name, &holder, error))
		return false;
	if (stand_in)
		log_info("another command is applying the changes: waiting until it is done");
	if (stand_in || holder == 0)
		error->kind = ERROR_CAUSE_GONE;
	return false;
}

/* Until some attempt has reached its servers a failure is final, so a wrong conninfo shows at once.
 */
static bool
attempt(Replication *self, bool *established, Error *error)
{
	bool ok = replication_connect(self, CONN_WRITER, error);

	*established |= ok;
	if (ok)
	{
		self->state = (ReplicationState){0};
		ok = open_sink(self, error) && replicate(self, error);

		/* An interrupted statement may have left locks that the sink's cleanup would wait for. */
		if (!ok)
			conn_hang_up(self->source);
		self->sink->close(self->sink, ok ? NULL : error);
	}
	disconnect(self);
	return ok;
}

void
replication_record_error(const ReplicationSpec *spec, const Error *failure)
{
	Error ignored;
	scoped_conn Conn *target = NULL;

	/* The error of a client that was turned away is not the replication's. */
	if (spec->target == NULL || failure->kind == ERROR_IN_USE || error_is(failure, "55006"))
		return;
	target = conn_open(spec->target, CONN_TARGET, &ignored);
	if (target != NULL)
		state_record_error(target, spec->name, failure);
}

static bool
attempt_with_retries(Replication *self, Error *error)
{
	bool established = false;

	for (int pause = FIRST_PAUSE_MS;; pause = Min(2 * pause, LONGEST_PAUSE_MS))
	{
		int64 start = clock_steady();

		if (attempt(self, &established, error))
			return true;
		if (error->kind == ERROR_INTERRUPTED || interrupt_requested())
			return interrupt_error(error);
		if (error->kind == ERROR_CAUSE_GONE)
		{
			log_debug("starting again: %s", error->message);
			continue;
		}
		error->retry |= error->kind == ERROR_SLOT_LOST && self->spec.recover;
		if (established)
			replication_record_error(&self->spec, error);
		if (!error->retry || !established)
			return false;
		if (clock_steady() - start >= HEALTHY_MICROS)
			pause = FIRST_PAUSE_MS;
		error_hint(error, "Trying again in %.1f s.", pause / 1000.0);
		log_report(LEVEL_WARNING, error);
		self->stats->reconnects++;
		if (!interrupt_sleep(pause, error))
			return false;
	}
}

/* Keeps the target's sequences ahead of the source's. */
typedef struct SequenceKeeper
{
	const Replication *replication;
	int64 next_look;
	uint64 values; /* their sum when they were last seen to */
	bool warned;
} SequenceKeeper;

static bool
move_sequences(SequenceKeeper *keeper, Conn *source, Error *error)
{
	const ReplicationSpec *spec = &keeper->replication->spec;
	Endpoint endpoint = {.conninfo = spec->target->conninfo,
						 .timeout = spec->target->timeout,
						 .abort = source->endpoint->abort};
	scoped(sequences_free) Sequences sequences = {0};
	scoped_conn Conn *target = NULL;
	ReplicationState state;
	uint64 values = 0;

	if (!sequences_read(source, &spec->mapping, &sequences, error))
		return false;
	foreach_item (value, sequences.values, sequences.count)
		values = values * 31 + (value->is_called ? (uint64) value->last_value : 0);
	if (values == keeper->values)
		return true;
	target = conn_open(&endpoint, CONN_TARGET, error);
	if (target == NULL || !state_load(target, spec->name, &state, error))
		return false;
	if (state.exists && !state.two_way &&
		!sequences_keep_ahead(target, spec->name, &spec->mapping, &sequences, error))
		return false;
	keeper->values = values;
	return true;
}

static bool
keep_sequences(SequenceKeeper *keeper, Conn *source, Error *error)
{
	int64 start = clock_steady();

	if (!keeper->replication->stats->streaming || start < keeper->next_look)
		return true;
	if (!move_sequences(keeper, source, error))
	{
		if (!error->retry && error->kind != ERROR_INTERRUPTED && !keeper->warned)
			log_warning("the target's sequences are not kept ahead: %s", error->message);
		keeper->warned |= !error->retry;
		return false;
	}
	keeper->next_look = start + (clock_steady() - start) * SEQUENCE_PAUSE_FACTOR;
	return true;
}

typedef struct Chores
{
	Replication *replication;
	SequenceKeeper keeper;
	SchemaWatch schema_watch;
	int64 next_takeover_look;
} Chores;

/* Apply's own connection is busy just then. */
static bool
store_paces(const Replication *self, const Conn *source, Error *error)
{
	Endpoint endpoint = *self->spec.target;
	scoped_conn Conn *target = NULL;

	if (!self->stats->paces[WORK_CATCH_UP].active)
		return true;
	endpoint.abort = source->endpoint->abort;
	target = conn_open(&endpoint, CONN_TARGET, error);
	return target != NULL && state_store_paces(target, self->spec.name, self->stats->paces, error);
}

/* From the file of metrics, the server learns of a cutover that is not one of its jobs. */
static bool
look_for_takeover(Chores *chores, Conn *source, Error *error)
{
	const Replication *self = chores->replication;
	Endpoint endpoint = *self->spec.target;
	scoped_conn Conn *target = NULL;
	bool stands;

	if (self->spec.metrics_file == NULL || !self->stats->streaming ||
		clock_steady() < chores->next_takeover_look)
		return true;
	chores->next_takeover_look = clock_steady() + TAKEOVER_PAUSE_MICROS;
	endpoint.abort = source->endpoint->abort;
	target = conn_open(&endpoint, CONN_TARGET, error);
	if (target == NULL || !takeover_stands(source, target, self->spec.name, &stands, error))
		return false;
	self->stats->cut_over = stands;
	return true;
}

static bool
do_chores(void *context, Conn *source, Error *error)
{
	Chores *chores = context;

	if (!store_paces(chores->replication, source, error))
		return false;
	if (chores->replication->spec.until != UNTIL_NEVER)
		return true;

	return look_for_takeover(chores, source, error) &&
		   schema_watch_look(&chores->schema_watch, chores->replication, source, error) &&
		   keep_sequences(&chores->keeper, source, error);
}

/* A signal is success, unless an end was given and not reached. */
static bool
run_watched(Replication *self, json_t *result, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	bool ok = self->sink->reserve == NULL || self->sink->reserve(self->sink, error);
	Chores chores = {.replication = self, .keeper = {.replication = self}};
	Watcher *watcher =
		ok && spec->source != NULL
			? watcher_start(spec, self->stats, spec->target != NULL ? do_chores : NULL, &chores)
			: NULL;
	bool signalled;

	self->is_run = true;
	ok = ok && attempt_with_retries(self, error);
	signalled = !ok && error->kind == ERROR_INTERRUPTED;
	if (signalled && spec->until == UNTIL_NEVER)
	{
		log_info("stopped by a signal");
		ok = true;
	}
	else if (signalled)
	{
		error_set_kind(error, ERROR_INTERRUPTED, "interrupted before --until was reached");
		error_hint(error, "Nothing is lost: run the same command again.");
	}
	self->sink->leave(self->sink);
	watcher_stop(watcher);
	schema_watch_end(&chores.schema_watch);
	if (ok && spec->recover)
		json_add(result, "{sI}", "rows_mended", (json_int_t) self->rows_mended);
	if (ok)
		json_add(result, "{ss so sb sI sI sI}", "name", spec->name, "position",
				 lsn_to_json(Max(self->state.position, (Lsn) self->stats->position)), "signalled",
				 signalled, "rows_copied", (json_int_t) self->stats->copy_rows, "transactions",
				 (json_int_t) self->stats->transactions, "changes",
				 (json_int_t) self->stats->changes);
	return ok;
}

bool
replication_run(const ReplicationSpec *spec, json_t *result, Error *error)
{
	MetricsServer *server = NULL;
	MetricsFile *file = NULL;
	Replication self;
	Metrics metrics;
	bool ok;

	/* Ignoring two-way would send every change round for ever. */
	if (spec->two_way && (spec->source == NULL || spec->target == NULL))
	{
		error_set_kind(error, ERROR_USAGE, "a %s cannot be part of a two-way replication",
					   spec->feed.to != NULL ? "feed" : "trail");
		return error_hint(error, "Use \"walferry run\" for both directions.");
	}
	if (spec->source != NULL && spec->target != NULL && !server_prepare(spec, error))
		return false;
	replication_init(&self, spec);
	metrics = (Metrics){spec->name, self.stats};
	ok = (spec->metrics_address == NULL ||
		  (server = metrics_server_start(spec->metrics_address, &metrics, error)) != NULL) &&
		 (spec->metrics_file == NULL ||
		  (file = metrics_file_start(spec->metrics_file, &metrics, error)) != NULL) &&
		 run_watched(&self, result, error);
	metrics_file_stop(file);
	metrics_server_stop(server);
	replication_close(&self);
	return ok;
}
