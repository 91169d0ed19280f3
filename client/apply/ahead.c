#include "postgres_fe.h"

#include "apply/ahead.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/thread.h"
#include "stream/open_transaction.h"

#define BATCH_BYTES ((size_t) 8 * 1024 * 1024)
#define POLL_MS 2
#define LOOK_MICROS (50 * MICROS_PER_MS)

struct Ahead
{
	OpenTransaction *open;
	ApplyOptions options;
	const Writer *model;
	char *source_paths;
	int64 generation; /* these three as they were at its start */
	int64 records;
	Lsn reached;

	pthread_t thread;
	_Atomic int64 allowed; /* so much of the transaction may be written */
	atomic_bool complete;  /* and that is all of it */
	atomic_bool abort;

	/* The thread's, until it has ended. */
	Writer *writer; /* NULL once it has rolled back */
	Applier applier;
	int64 looked_at;
};

static bool
decline(const char *reason, Error *error)
{
	return error_set(error, "%s", reason);
}

static bool
may_go_on(Ahead *self, Error *error)
{
	bool blocks;

	if (self->abort || self->open->verdict == VERDICT_DECLINED)
		return decline(
			"it was rolled back in part or whole, or apply has had other changes that it cannot pass",
			error);
	if (clock_steady() - self->looked_at < LOOK_MICROS)
		return true;
	self->looked_at = clock_steady();
	if (!pipeline_drain(self->writer->pipeline, error) ||
		!result_has_rows(
			conn_select(
				self->writer->target, error,
				"SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"),
			&blocks))
		return false;
	return !blocks || decline("another session waits for its locks", error);
}

/* Without a key, an earlier transaction might pick the very row that this one has taken. */
static bool
is_plain(const Item *item)
{
	const RelMapEntry *rel = item->rel;

	return rel != NULL && rel->mismatch == NULL && !rel->table->replica_triggers &&
		   (rel->match == MATCH_KEY || item->change->op == CHANGE_INSERT);
}

static bool
write_batch(Ahead *self, Batch *batch, Error *error)
{
	Applier *applier = &self->applier;
	Writer *writer = self->writer;
	int32 routed;
	Chunk chunk;

	chunk_start_batch(applier, batch);
	chunk = chunk_plan(applier, LSN_MAX);
	if (chunk.kind != CHUNK_ROWS || chunk.to < batch->change_count)
		return decline("it has DDL or a TRUNCATE", error);
	if (!chunk_rel(applier, &chunk, &routed, error))
		return false;
	foreach_item (item, applier->items, batch->change_count)
	{
		if (!is_plain(item))
			return decline("one of its tables has no key, has replica triggers, or is being copied",
						   error);
	}
	arena_reset(&writer->scratch);
	writer->transactions = batch->transactions;
	decline("the target is not as it expects", error);
	if (!writer_write_rows(writer, applier->items, batch->change_count, false, error))
		return false;
	for (ConflictKind kind = 0; kind < CONFLICT_KINDS; kind++)
	{
		if (writer->conflict_log.sent[kind] > 0)
			return decline("it meets a conflict", error);
	}
	chunk_count_rows(applier, &chunk);
	return true;
}

/* Its changes count as of the earliest LSN at which it can commit, so a table that was copied later
 * is not taken. */
static bool
write_allowed(Ahead *self, Decoder *decoder, Batch *batch, Error *error)
{
	scoped(replay_free) Replay replay = {0};

	batch_begin(batch, self->open->xid, self->reached + 1, 0);
	while (may_go_on(self, error))
	{
		bool complete = self->complete;
		int64 allowed = self->allowed;

		if (replay.offset == allowed && complete)
			return true;
		if (replay.offset == allowed && !interrupt_sleep(POLL_MS, error))
			break;
		while (replay.offset < allowed && batch_bytes(batch) < BATCH_BYTES)
		{
			if (!replay_next(&replay, self->open, allowed, decoder, batch, error))
				return false;
		}
		if (batch->change_count == 0)
			continue;
		if (!may_go_on(self, error) || !write_batch(self, batch, error))
			break;
		batch_reset(batch, batch);
	}
	return false;
}

static void *
run_thread(void *argument)
{
	Ahead *self = argument;
	Applier *applier = &self->applier;
	Decoder *decoder = self->open->decoder->clone(self->open->decoder);
	Batch *batch = batch_create();
	Error error;
	bool ok = (self->writer = writer_open(self->model, &self->options, &error)) != NULL;

	if (ok)
	{
		self->writer->target->abort = &self->abort;
		self->writer->target->source_paths =
			self->source_paths != NULL ? pg_strdup(self->source_paths) : NULL;
		*applier = (Applier){.options = &self->options,
							 .pipeline = self->writer->pipeline,
							 .reached = self->reached,
							 .limit = PG_INT32_MAX};
		relmap_init(&applier->relmap, self->writer->target, applier->pipeline, &self->options);
		ok =
			writer_begin_early(self->writer, &error) && write_allowed(self, decoder, batch, &error);
		relmap_free(&applier->relmap);
		arena_free(&applier->arena);
		pg_free(applier->items);
	}
	if (!ok)
	{
		log_debug("transaction %u is not written ahead: %s", self->open->xid, error.message);
		writer_close(self->writer);
		self->writer = NULL;
		self->open->verdict = VERDICT_DECLINED;
	}
	batch_free(batch);
	decoder->free(decoder);
	return NULL;
}

static void
free_ahead(Ahead *self)
{
	writer_close(self->writer);
	stats_free(self->options.stats);
	open_transaction_release(self->open);
	pg_free(self->source_paths);
	pg_free(self);
}

static Ahead *
start(const Applier *applier, OpenTransaction *open)
{
	const char *paths = applier->writer.target->source_paths;
	Error unstarted; /* the transaction is then applied at its commit */
	Ahead *self = pg_malloc0(sizeof(Ahead));

	self->open = open_transaction_retain(open);
	self->options = *applier->options;
	self->options.stats = stats_create();
	self->options.copies_unkeyed = false;
	self->model = &applier->writer;
	self->source_paths = paths != NULL ? pg_strdup(paths) : NULL;
	self->generation = applier->position.generation;
	self->records = applier->records;
	self->reached = applier->reached;
	if (thread_start(&self->thread, run_thread, self, &unstarted))
		return self;
	free_ahead(self);
	return NULL;
}

void
ahead_stop(Ahead **ahead)
{
	if (*ahead == NULL)
		return;
	(*ahead)->abort = true;
	pthread_join((*ahead)->thread, NULL);
	(*ahead)->open->verdict = VERDICT_DECLINED;
	free_ahead(*ahead);
	*ahead = NULL;
}

static void
count_commit(const Ahead *self, Stats *stats, const Transaction *commit)
{
	for (const TableStats *table = self->options.stats->tables; table != NULL; table = table->next)
	{
		for (int op = 0; op < STATS_OPERATIONS; op++)
			stats_table(stats, table->table)->rows[op] += table->rows[op];
	}
	stats->changes += self->options.stats->changes;
	stats->transactions++;
	stats->lag_micros = Max(stats_source_time(stats) - commit->time, 0);
}

/* With the thread ended. False only if nobody knows whether the commit has happened. */
static bool
commit_in_turn(const Ahead *self, Applier *applier, const Transaction *commit, Error *error)
{
	Position *position = &applier->position;
	bool claimed;
	bool ok = true;

	chunk_commit_through(applier, self->writer);
	claimed = position_claim(position, commit->end, commit->time, false, error) &&
			  pipeline_drain(position->pipeline, error);
	if (claimed)
	{
		position->history_due |= applier->options->goal.history != NULL;
		history_pass(&position->history, commit, applier->reached);
		ok = position_commit(position, commit->end, error) &&
			 pipeline_drain(position->pipeline, error);
	}
	position->open = false;
	chunk_commit_through(applier, &applier->writer);
	if (!claimed || !ok)
		return ok;
	applier->reached = commit->end;
	count_commit(self, applier->options->stats, commit);
	self->open->verdict = VERDICT_APPLIED;
	log_debug("transaction %u was written ahead", commit->xid);
	return true;
}

static bool
finish(Ahead **ahead, Applier *applier, const Transaction *commit, Error *error)
{
	Ahead *self = *ahead;
	OpenTransaction *open = open_transaction_retain(self->open);
	Verdict none = VERDICT_NONE;
	bool ok;

	self->complete = true;
	pthread_join(self->thread, NULL);
	ok = self->writer == NULL || self->options.stats->changes == 0 ||
		 commit_in_turn(self, applier, commit, error);
	free_ahead(self);
	*ahead = NULL;
	atomic_compare_exchange_strong(&open->verdict, &none, VERDICT_DECLINED);
	open_transaction_release(open);
	return ok;
}

bool
ahead_follow(Ahead **ahead, Applier *applier, const OpenNews *news, Lsn bound, Error *error)
{
	const Position *position = &applier->position;
	bool commits = news->commit.end != LSN_NONE;
	bool wanted = applier->options->jobs > 1 && applier->options->batch_rows > 1 &&
				  news->open->verdict == VERDICT_NONE;

	if (*ahead != NULL && (*ahead)->open != news->open)
		ahead_stop(ahead);
	if (*ahead == NULL && wanted && !commits)
		*ahead = start(applier, news->open);
	if (*ahead == NULL || !wanted || (*ahead)->generation != position->generation ||
		(*ahead)->records != applier->records ||
		(commits && (news->commit.lsn > bound || news->commit.lsn <= applier->reached ||
					 position_skip(position, news->commit.lsn) != NULL)))
	{
		ahead_stop(ahead);
		news->open->verdict = VERDICT_DECLINED;
		return true;
	}
	if (!pipeline_drain(applier->pipeline, error))
		return false;
	(*ahead)->allowed = news->length;
	return !commits || finish(ahead, applier, &news->commit, error);
}
