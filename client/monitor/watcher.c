#include "postgres_fe.h"

#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "monitor/watcher.h"
#include "stream/slot.h"
#include <semaphore.h>

/* Also the delay of the first look, so that a short run never pays for the connection. */
#define PERIOD_MS 1000
#define RECONNECT_MS 5000
#define REPEAT_MICROS (300 * MICROS_PER_SECOND)

struct Watcher
{
	Endpoint endpoint; /* the source's, with "stopping" as its abort flag */
	const char *name;
	int long_seconds;
	Stats *stats;
	Chore chore;
	void *context;
	pthread_t thread;
	sem_t wake;
	atomic_bool stopping;

	/* When each warning may come again. */
	int64 next_slot_warning;
	int64 next_transaction_warning;
	int64 warned_xid;
};

/* Returns whether to go on. */
static bool
pause_for(Watcher *watcher, int milliseconds)
{
	struct timespec deadline = clock_deadline(milliseconds);

	(void) sem_timedwait(&watcher->wake, &deadline);
	return !watcher->stopping;
}

static bool
watch_slot(Watcher *watcher, Conn *source, Error *error)
{
	SlotInfo slot;
	int64 retained;

	if (!slot_inspect(source, watcher->name, &slot, error))
		return false;
	retained = slot.restart != LSN_NONE ? Max((int64) (slot.wal_end - slot.restart), 0) : 0;
	watcher->stats->retained_bytes = retained;
	watcher->stats->source_end = (int64) slot.wal_end;
	watcher->stats->safe_bytes = slot.at_risk || slot.lost ? 0 : slot.safe_bytes;

	/* Nothing reads the slot during a copy, which may outlast idle_replication_slot_timeout. */
	if (watcher->stats->copying && slot.idle_timeout > 0 && slot.ours && !slot.lost &&
		slot.active_pid == 0 && !slot_advance(source, watcher->name, LSN_NONE, error))
		return false;
	if (!slot_is_endangered(&slot) || clock_steady() < watcher->next_slot_warning)
		return true;
	watcher->next_slot_warning = clock_steady() + REPEAT_MICROS;
	error_set(error, "the WAL that slot \"%s\" needs is about to be lost", watcher->name);
	error_detail(error, "It retains %s, with room for %s more.", text_size(retained).text,
				 text_size(Max(slot.safe_bytes, 0)).text);
	error_hint(error, "Raise max_slot_wal_keep_size on the source; a reload is enough.");
	log_report(LEVEL_WARNING, error);
	return true;
}

/* Only the oldest is named: the slot waits for that one. */
static bool
watch_transactions(Watcher *watcher, Conn *source, Error *error)
{
	PGresult *result = open_transactions_list(source, watcher->long_seconds, error);

	watcher->stats->long_transactions = PQntuples(result);
	if (PQntuples(result) > 0 && (result_int(result, 0, 2) != watcher->warned_xid ||
								  clock_steady() >= watcher->next_transaction_warning))
	{
		watcher->warned_xid = result_int(result, 0, 2);
		watcher->next_transaction_warning = clock_steady() + REPEAT_MICROS;
		error_set(error, "a long transaction on the source keeps the slot from freeing WAL");
		error_detail(error, "%s", result_text(result, 0, 0));
		error_hint(error, "Let it finish, or end it: %s", result_text(result, 0, 1));
		log_report(LEVEL_WARNING, error);
	}
	return conn_discard(result);
}

static void *
watch(void *context)
{
	Watcher *watcher = context;
	Conn *source = NULL;
	int pause = PERIOD_MS;
	Error error;

	while (pause_for(watcher, pause))
	{
		if (source == NULL)
			source = conn_open(&watcher->endpoint, CONN_SOURCE, &error);
		pause = PERIOD_MS;
		if (source != NULL && watch_slot(watcher, source, &error) &&
			watch_transactions(watcher, source, &error) &&
			(watcher->chore == NULL || watcher->chore(watcher->context, source, &error)))
			continue;
		log_debug("could not watch the source: %s", error.message);
		conn_close(source);
		source = NULL;
		pause = RECONNECT_MS;
	}
	conn_close(source);
	return NULL;
}

Watcher *
watcher_start(const ReplicationSpec *spec, Stats *stats, Chore chore, void *context)
{
	Watcher *watcher = pg_malloc(sizeof(Watcher));
	Error error;

	*watcher = (Watcher){.endpoint = {.conninfo = spec->source->conninfo,
									  .timeout = spec->source->timeout,
									  .abort = &watcher->stopping,
									  .primary = spec->source->primary},
						 .name = spec->name,
						 .long_seconds = spec->long_transaction,
						 .stats = stats,
						 .chore = chore,
						 .context = context};
	sem_init(&watcher->wake, 0, 0);
	if (thread_start(&watcher->thread, watch, watcher, &error))
		return watcher;
	log_warning("the source will not be watched: %s", error.message);
	pg_free(watcher);
	return NULL;
}

void
watcher_stop(Watcher *watcher)
{
	if (watcher == NULL)
		return;
	watcher->stopping = true;
	sem_post(&watcher->wake);
	pthread_join(watcher->thread, NULL);
	sem_destroy(&watcher->wake);
	pg_free(watcher);
}
