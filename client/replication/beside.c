/*
 * Later copies beside a stream that has no end, so that the other tables stay in step.
 *
 * A thread runs table_sync on a Replication of its own, with its own connections. Where that would
 * apply changes, it waits for the stream to. state/beside.h says how the two keep out of each
 * other's way, and catchup.c brings the tables up to the stream. Until then the slot keeps their
 * changes.
 *
 * What fails here for good is tried again with the stream paused, and is reported from there. So is
 * a copy that DDL keeps spoiling.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "base/thread.h"
#include "copy/workers.h"
#include "replication/origin.h"

#define MOST_SPOILT_COPIES 8
#define FIRST_PAUSE_MS 25
#define POLL_MS 5

struct Beside
{
	Replication copy;
	Replication *run;
	int lock_holder;
	int pause_ms;
	Endpoint source;
	Endpoint target;
	pthread_t thread;
	atomic_bool stopping;
	atomic_bool ended;
	_Atomic Lsn released;
	bool ok;
	Error error;
};

static bool
copy_tables(Beside *self, Error *error)
{
	Replication *copy = &self->copy;
	const char *name = copy->spec.name;

	if (!replication_connect(copy, CONN_WRITER, error) ||
		!state_require(copy->target, name, &copy->state, error) ||
		!sessions_join(copy->target, name, self->lock_holder, error))
		return false;
	return table_sync(copy, error) && state_wake(copy->target, name, error);
}

static void *
run_thread(void *argument)
{
	Beside *self = argument;
	Replication *copy = &self->copy;
	int64 start_at = clock_steady() + self->pause_ms * MICROS_PER_MS;

	while (clock_steady() < start_at && !self->stopping)
		pg_usleep(POLL_MS * MICROS_PER_MS);
	pthread_mutex_lock(&self->run->copying);
	self->ok = copy_tables(self, &self->error);
	pthread_mutex_unlock(&self->run->copying);
	copy->stats = NULL;
	replication_close(copy);
	self->ended = true;
	return NULL;
}

static bool
start(Replication *run)
{
	Beside *self = pg_malloc(sizeof(Beside));
	Replication *copy = &self->copy;

	*self = (Beside){.run = run,
					 .lock_holder = run->lock_holder,
					 .source = *run->spec.source,
					 .target = *run->spec.target,
					 .pause_ms = run->spoilt_copies > 0 ? FIRST_PAUSE_MS << run->spoilt_copies : 0};
	self->source.abort = self->target.abort = &self->stopping;
	replication_init(copy, &run->spec);
	stats_free(copy->stats);
	copy->stats = copy->sink->stats = run->stats;
	copy->spec.source = &self->source;
	copy->spec.target = &self->target;
	copy->sink->beside = true;
	copy->beside = self;
	if (thread_start(&self->thread, run_thread, self, &self->error))
	{
		run->beside = self;
		return true;
	}
	copy->stats = NULL;
	replication_close(copy);
	pg_free(self);
	return false;
}

bool
beside_is_possible(const Replication *run)
{
	return run->endless && !run->pauses && run->sink->open_catchup != NULL &&
		   run->state.phase == PHASE_STREAM;
}

bool
beside_copy(void *context)
{
	Replication *run = context;

	run->pauses = run->pauses || (run->beside == NULL && !start(run));
	return !run->pauses;
}

void
beside_stop(Replication *run)
{
	if (run->beside == NULL)
		return;
	run->beside->stopping = true;
	pthread_join(run->beside->thread, NULL);
	pg_free(run->beside);
	run->beside = NULL;
}

WriteStatus
beside_check(Replication *run, Error *error)
{
	const Beside *self = run->beside;

	if (self == NULL || !self->ended)
		return WRITE_MORE;
	if (self->ok || self->error.kind == ERROR_OUTDATED)
	{
		run->spoilt_copies = self->copy.spoilt || !self->ok ? run->spoilt_copies + 1 : 0;
		run->pauses = run->spoilt_copies >= MOST_SPOILT_COPIES;
		if (run->pauses)
			log_warning("the stream pauses for a copy, since DDL keeps overtaking that");
	}
	else if (self->error.retry || self->error.kind == ERROR_INTERRUPTED)
	{
		*error = self->error;
		return WRITE_FAILED;
	}
	else
	{
		run->pauses = true;
		log_info("the stream pauses for a copy: %s", self->error.message);
	}
	beside_stop(run);
	return WRITE_MORE;
}

Lsn
beside_confirmable(const Replication *run, Lsn durable)
{
	return run->beside != NULL ? Min(durable, run->beside->released)
		   : run->pauses	   ? LSN_NONE
							   : durable;
}

void
beside_release(const Replication *copy, Lsn lsn)
{
	copy->beside->released = lsn;
}

bool
beside_wait(Replication *copy, Conn *target, Lsn lsn, Lsn *position, Error *error)
{
	for (int polls = 0;; polls++)
	{
		CopyState state;

		if (!state_load_copy(target, copy->spec.name, &state, error))
			return false;
		*position = state.position;
		copy->moved = true;
		if (state.position >= lsn)
			return true;
		if (!state_wake(target, copy->spec.name, error) ||
			!interrupt_sleep(Min(POLL_MS + polls, 100), error))
			return false;
	}
}
