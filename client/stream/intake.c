/*
 * The reading thread fills one batch while the consumer has the other. It hands its batch over only
 * when the consumer is waiting, so a slow consumer gets large batches and an idle one small ones.
 */
#include "postgres_fe.h"

#include <time.h>

#include "base/log.h"
#include "base/thread.h"
#include "stream/intake.h"

/* A batch is cut at the first commit past the soft limit, and anywhere past the hard one. */
#define SOFT_BYTES ((size_t) 24 * 1024 * 1024)
#define HARD_BYTES ((size_t) 32 * 1024 * 1024)
/* A waiting consumer gets what there is after this long, though more keeps coming. */
#define PATIENCE_MICROS (20 * MICROS_PER_MS)
#define TICK_MS 100

struct Intake
{
	ChangeReader *reader;
	int batch_rows;
	pthread_t thread;
	Batch *filling;
	Batch *other; /* the consumer's */
	int64 last_tick;
	Error error;

	_Atomic Lsn durable;
	atomic_bool stopping;
	atomic_bool wanted; /* the consumer has finished with its batch */

	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool offered;	   /* "other" is new */
	ReadStatus ending; /* READ_MORE until the thread has ended */
};

static void
wait_for_change(Intake *intake, int milliseconds)
{
	int64 until = clock_steady() + milliseconds * MICROS_PER_MS;
	struct timespec deadline = {until / MICROS_PER_SECOND, until % MICROS_PER_SECOND * 1000};

	pthread_cond_timedwait(&intake->changed, &intake->mutex, &deadline);
}

static bool
send_feedback(Intake *intake)
{
	intake->last_tick = clock_steady();
	return intake->reader->confirm == NULL ||
		   intake->reader->confirm(intake->reader, intake->durable, &intake->error);
}

/* Once the reader has failed, this only keeps it from holding up the source. */
static void
send_last_feedback(Intake *intake)
{
	Error unwanted;

	if (intake->reader->confirm != NULL)
		(void) intake->reader->confirm(intake->reader, intake->durable, &unwanted);
}

static void
wait_for_consumer(Intake *intake)
{
	pthread_mutex_lock(&intake->mutex);
	if (!intake->wanted && !intake->stopping)
		wait_for_change(intake, TICK_MS);
	pthread_mutex_unlock(&intake->mutex);
}

/* Gives the batch to the consumer, who is waiting for it. */
static void
offer_batch(Intake *intake)
{
	Batch *full = intake->filling;

	intake->filling = intake->other;
	batch_reset(intake->filling, full);
	pthread_mutex_lock(&intake->mutex);
	intake->other = full;
	intake->offered = true;
	intake->wanted = false;
	pthread_mutex_unlock(&intake->mutex);
	pthread_cond_broadcast(&intake->changed);
}

/* False if feedback failed while the consumer was busy. */
static bool
hand_over(Intake *intake)
{
	while (!intake->wanted && !intake->stopping)
	{
		wait_for_consumer(intake);
		if (!send_feedback(intake))
			return false;
	}
	if (!intake->stopping)
		offer_batch(intake);
	return true;
}

/* After the end, until the consumer is free or the intake is stopped. */
static void
linger(Intake *intake)
{
	while (!intake->wanted && !intake->stopping)
	{
		wait_for_consumer(intake);
		send_last_feedback(intake);
	}
}

static bool
has_news(const Batch *batch)
{
	return batch->change_count > 0 || batch->end != LSN_NONE || batch->news.open != NULL;
}

/* After a failure the last transaction may be anything, even half a row. */
static void
drop_open_transaction(Batch *batch)
{
	if (batch_is_open(batch))
		batch->change_count = batch->transactions[--batch->transaction_count].first;
}

static ReadStatus
read_batches(Intake *intake)
{
	int64 started = 0; /* when the batch got its first news */
	int wait_ms = TICK_MS;

	while (!intake->stopping)
	{
		Batch *batch = intake->filling;
		bool was_empty = !has_news(batch);
		ReadStatus status = intake->reader->read(intake->reader, batch, wait_ms, &intake->error);
		bool whole = has_news(batch) && !batch_is_open(batch);
		size_t bytes = batch_bytes(batch);
		int64 now = clock_steady();

		if (status == READ_END || status == READ_FAILED)
			return status;
		if (now - intake->last_tick >= TICK_MS * MICROS_PER_MS && !send_feedback(intake))
			return READ_FAILED;
		if (was_empty)
			started = now;
		if (bytes >= HARD_BYTES ||
			(whole && (bytes >= SOFT_BYTES || batch->change_count >= intake->batch_rows)) ||
			(whole && intake->wanted && (status == READ_IDLE || now - started >= PATIENCE_MICROS)))
		{
			if (!hand_over(intake))
				return READ_FAILED;
			whole = false;
		}
		/* With something to give, only look whether more has come, or the consumer is free. */
		wait_ms = !whole ? TICK_MS : intake->wanted ? 0 : 1;
	}
	return READ_END;
}

static void *
run_thread(void *argument)
{
	Intake *intake = argument;
	ReadStatus ending = read_batches(intake);

	drop_open_transaction(intake->filling);
	linger(intake);
	if (has_news(intake->filling) && !intake->stopping)
	{
		offer_batch(intake);
		linger(intake);
	}
	pthread_mutex_lock(&intake->mutex);
	intake->ending = ending;
	pthread_cond_broadcast(&intake->changed);
	pthread_mutex_unlock(&intake->mutex);
	return NULL;
}

Intake *
intake_start(ChangeReader *reader, int batch_rows)
{
	Intake *intake = pg_malloc0(sizeof(Intake));
	pthread_condattr_t attributes;

	intake->reader = reader;
	intake->batch_rows = batch_rows;
	intake->filling = batch_create();
	intake->other = batch_create();
	intake->ending = READ_MORE;
	pthread_mutex_init(&intake->mutex, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&intake->changed, &attributes);
	pthread_condattr_destroy(&attributes);
	if (!thread_start(&intake->thread, run_thread, intake, &intake->error))
	{
		intake->ending = READ_FAILED;
		intake->stopping = true;
	}
	return intake;
}

void
intake_stop(Intake *intake)
{
	bool running;

	pthread_mutex_lock(&intake->mutex);
	running = !atomic_exchange(&intake->stopping, true);
	pthread_cond_broadcast(&intake->changed);
	pthread_mutex_unlock(&intake->mutex);
	if (running)
	{
		if (intake->reader->wake != NULL)
			intake->reader->wake(intake->reader);
		pthread_join(intake->thread, NULL);
	}
	/* If this is lost, the slot only keeps a little more WAL. */
	send_last_feedback(intake);

	pthread_cond_destroy(&intake->changed);
	pthread_mutex_destroy(&intake->mutex);
	batch_free(intake->filling);
	batch_free(intake->other);
	pg_free(intake);
}

ReadStatus
intake_take(Intake *intake, int wait_ms, Batch **batch, Error *error)
{
	int64 deadline = clock_steady() + wait_ms * MICROS_PER_MS;
	ReadStatus status = READ_IDLE;

	pthread_mutex_lock(&intake->mutex);
	if (!intake->offered && !intake->wanted)
	{
		intake->wanted = true;
		pthread_cond_broadcast(&intake->changed);
	}
	while (!intake->offered && intake->ending == READ_MORE && clock_steady() < deadline)
		wait_for_change(intake, wait_ms);
	if (intake->offered)
	{
		intake->offered = false;
		*batch = intake->other;
		status = READ_MORE;
	}
	else if (intake->ending != READ_MORE)
	{
		status = intake->ending;
		if (status == READ_FAILED)
			*error = intake->error;
	}
	pthread_mutex_unlock(&intake->mutex);
	return status;
}

void
intake_confirm(Intake *intake, Lsn durable)
{
	intake->durable = Max(intake->durable, durable);
}
