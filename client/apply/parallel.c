#include "postgres_fe.h"

#include "apply/parallel.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/thread.h"

/* A share is worth its transaction if it takes this long, and so many round trips. */
#define LEAST_SHARE_MICROS (50 * MICROS_PER_MS)
#define LEAST_SHARE_TRIPS 20
#define SAMPLE_CHANGES 300
/* Changes that are cheaper gain too little to make up for a transaction and a sort of their own in
 * each share. */
#define LEAST_MICROS_PER_CHANGE 20.0
/* Fewer changes tell more of the cost of a transaction than of theirs. */
#define TELLING_CHANGES 20

#define FIRST_PAUSE_MICROS (MICROS_PER_SECOND / 4)
#define LONGEST_PAUSE_MICROS (60 * MICROS_PER_SECOND)
#define IDLE_MICROS (60 * MICROS_PER_SECOND)

typedef struct Share
{
	Parallel *parallel;
	Writer *writer; /* the first share has the applier's */
	pthread_t thread;
	bool has_thread;
	atomic_bool abort;

	Chunk chunk;
	FoldedTable *early;
	Item *late;
	int32 late_count;
	int64 micros;
	bool ok;
	Error error;
} Share;

struct Parallel
{
	Applier *applier;
	Share *shares;
	int connected; /* the first so many */
	int count;	   /* of the chunk in hand */
	Arena arena;

	double micros_per_change; /* 0 until it is known */
	int64 used_at;
	int64 paused_until;
	int64 pause;
	int64 full_until; /* the target has refused a connection */
};

Parallel *
parallel_create(Applier *applier)
{
	Parallel *self = pg_malloc(sizeof(Parallel));

	*self = (Parallel){.applier = applier,
					   .shares = pg_malloc0(sizeof(Share) * Max(applier->options->jobs, 1)),
					   .connected = 1};
	for (int i = 0; i < Max(applier->options->jobs, 1); i++)
		self->shares[i].parallel = self;
	self->shares[0].writer = &applier->writer;
	return self;
}

static void
disconnect_from(Parallel *self, int first)
{
	while (self->connected > first)
		writer_close(self->shares[--self->connected].writer);
}

void
parallel_free(Parallel *self)
{
	disconnect_from(self, 1);
	arena_free(&self->arena);
	pg_free(self->shares);
	pg_free(self);
}

void
parallel_tidy(Parallel *self)
{
	if (clock_steady() - self->used_at <= IDLE_MICROS)
		return;
	disconnect_from(self, 1);
	read_ahead_stop(&self->applier->writer.read_ahead);
}

void
parallel_note_pace(Parallel *self, int32 changes, int64 micros)
{
	int64 waits = 2 * self->applier->writer.target->round_trip;

	if (changes < TELLING_CHANGES || self->applier->options->jobs < 2)
		return;
	self->micros_per_change =
		(self->micros_per_change + (double) Max(micros - waits, 1) / changes) / 2;
	self->applier->writer.read_ahead.micros_per_change = (int64) self->micros_per_change;
	if (self->micros_per_change >= LEAST_MICROS_PER_CHANGE)
		self->used_at = clock_steady();
}

void
parallel_sample(const Parallel *self, Chunk *chunk)
{
	const Batch *batch = self->applier->batch;
	const Transaction *last;

	if (self->micros_per_change > 0 || self->applier->options->jobs < 2 ||
		chunk->to - chunk->from < 2 * SAMPLE_CHANGES ||
		chunk->first_transaction == chunk->last_transaction)
		return;
	chunk->last_transaction = batch->changes[chunk->from + SAMPLE_CHANGES].transaction;
	last = &batch->transactions[chunk->last_transaction];
	chunk->to = last->first + last->count;
}

static void
start_thread(Share *share, void *(*run)(void *) )
{
	share->abort = false;
	share->has_thread = thread_start(&share->thread, run, share, &share->error);
	if (!share->has_thread)
		share->ok = false;
}

static void
join_thread(Share *share)
{
	if (share->has_thread)
		pthread_join(share->thread, NULL);
	share->has_thread = false;
}

static void *
connect_share(void *argument)
{
	Share *share = argument;
	const Writer *model = &share->parallel->applier->writer;
	share->writer = writer_open(model, model->options, &share->error);
	share->ok = share->writer != NULL;
	return NULL;
}

/* Gives how many it has, which may be fewer. */
static int
connect_shares(Parallel *self, int wanted)
{
	int first = self->connected;

	if (clock_steady() < self->full_until)
		return Min(wanted, self->connected);
	for (int i = first; i < wanted; i++)
		start_thread(&self->shares[i], connect_share);
	for (int i = first; i < wanted; i++)
	{
		Share *share = &self->shares[i];

		join_thread(share);
		if (share->ok)
		{
			self->shares[self->connected].writer = share->writer;
			share->writer->target->abort = &self->shares[self->connected++].abort;
			continue;
		}
		log_debug("apply does without another connection: %s", share->error.message);
		self->full_until = clock_steady() + LONGEST_PAUSE_MICROS;
	}
	return Min(wanted, self->connected);
}

static int
count_wanted(const Parallel *self, int32 changes)
{
	const Applier *applier = self->applier;
	int64 least = Max(LEAST_SHARE_MICROS, LEAST_SHARE_TRIPS * applier->writer.target->round_trip);

	if (self->micros_per_change < LEAST_MICROS_PER_CHANGE)
		return 1;
	return (int) Min(changes * self->micros_per_change / (double) least, applier->options->jobs);
}

/* Into at most so many, with about the same number of changes in each. */
static void
cut_chunk(Parallel *self, const Chunk *chunk, int most)
{
	const Transaction *transactions = self->applier->batch->transactions;
	Chunk rest = *chunk;

	for (self->count = 0; self->count < most && rest.first_transaction <= chunk->last_transaction;
		 self->count++)
	{
		Chunk *share = &self->shares[self->count].chunk;
		int32 end = rest.from + (rest.to - rest.from) / (most - self->count);
		int32 last = self->count == most - 1 ? chunk->last_transaction : rest.first_transaction;

		while (last < chunk->last_transaction && transactions[last + 1].first < end)
			last++;
		*share = rest;
		share->last_transaction = last;
		share->to = transactions[last].first + transactions[last].count;
		rest.first_transaction = last + 1;
		rest.from = share->to;
	}
}

/* Whether equal rows are known by their slots, and nothing speaks against writing on trust. */
static bool
is_trusted(const FoldedTable *table)
{
	const RelMapEntry *rel = table->rel;

	return !table->ordered && rel->suspicion == 0 &&
		   (table->inserts_only || (rel->match == MATCH_KEY && rel->exact));
}

/*
 * Gives for each of the chunk's changes whether it is early, and counts the rows that are written
 * early and in turn.
 */
static bool *
find_early(Parallel *self, const Chunk *chunk, int32 *early_rows, int32 *late_rows)
{
	Item *items = self->applier->items;
	bool *early = arena_array(&self->arena, bool, chunk->to - chunk->from);

	for (FoldedTable *table =
			 fold_items(&self->arena, items + chunk->from, chunk->to - chunk->from);
		 table != NULL; table = table->next)
		table->touches =
			is_trusted(table) ? arena_array(&self->arena, SlotTouches, table->slot_count) : NULL;
	for (int number = 1; number <= self->count; number++)
	{
		const Chunk *share = &self->shares[number - 1].chunk;

		foreach_item (item, items + share->from, share->to - share->from)
		{
			FoldedTable *table =
				item->rel != NULL && item->discard == NULL ? item->rel->workspace : NULL;
			SlotTouches *touches;

			if (table == NULL || table->touches == NULL || fold_slot_is_ordered(table, item->slot))
			{
				*late_rows += item->rel != NULL;
				continue;
			}
			touches = &table->touches[fold_group(table, item->slot)];
			if (touches->first == 0)
				touches->first = (uint8) number;
			early[item - items - chunk->from] = touches->first == number;
			*(touches->first == number ? early_rows : late_rows) += touches->last != number;
			touches->last = (uint8) number;
		}
	}
	return early;
}

/* False unless a fold of the early changes alone leaves nothing to be ordered. */
static bool
divide_share(Parallel *self, Share *share, const bool *early)
{
	const Item *items = self->applier->items + share->chunk.from;
	int32 count = share->chunk.to - share->chunk.from;
	Item *first = arena_alloc(&self->arena, count * sizeof(Item));
	int32 early_count = 0;

	for (int32 i = 0; i < count; i++)
		early_count += early[i];
	share->late = first + early_count;
	share->late_count = 0;
	for (int32 i = 0; i < count; i++)
	{
		if (early[i])
			first[i - share->late_count] = items[i];
		else
			share->late[share->late_count++] = items[i];
	}
	share->early = fold_items(&self->arena, first, early_count);
	foreach_item (item, first, early_count)
	{
		if (fold_item_is_ordered(item))
			return false;
	}
	return true;
}

bool
parallel_plan(Parallel *self, const Chunk *chunk)
{
	Applier *applier = self->applier;
	int wanted = Min(count_wanted(self, chunk->to - chunk->from),
					 chunk->last_transaction - chunk->first_transaction + 1);
	int32 early_rows = 0;
	int32 late_rows = 0;
	const bool *early;
	bool divided = true;

	if (wanted < 2 || applier->options->batch_rows == 1 || applier->writer.failures > 0 ||
		applier->loosened != InvalidOid || clock_steady() < self->paused_until)
		return false;
	arena_reset(&self->arena);
	cut_chunk(self, chunk, wanted);
	early = find_early(self, chunk, &early_rows, &late_rows);
	if (self->count < 2 || late_rows > early_rows / 2 || count_wanted(self, 2 * early_rows) < 2)
		return false;
	wanted = connect_shares(self, self->count);
	if (wanted < 2)
		return false;
	if (wanted < self->count)
	{
		cut_chunk(self, chunk, wanted);
		early = find_early(self, chunk, &early_rows, &late_rows);
	}
	for (int i = 0; divided && i < self->count; i++)
		divided =
			divide_share(self, &self->shares[i], early + self->shares[i].chunk.from - chunk->from);
	return divided;
}

static void *
write_early(void *argument)
{
	Share *share = argument;
	Writer *writer = share->writer;
	Error *error = &share->error;
	int64 began = clock_steady();
	bool ok;

	arena_reset(&writer->scratch);
	writer->transactions = share->parallel->applier->batch->transactions;
	writer->closes = true;
	error_set(error, "the target is not as the changes expect");
	ok = writer_begin_early(writer, error);
	for (FoldedTable *table = share->early; ok && table != NULL; table = table->next)
		ok = bulk_write(writer, table, error);
	share->ok =
		ok && writer_run_as(writer, (RunAs){0}, error) && pipeline_drain(writer->pipeline, error);
	share->micros = clock_steady() - began;
	return NULL;
}

static bool
write_in_turn(Applier *applier, Share *share)
{
	const Transaction *last = &applier->batch->transactions[share->chunk.last_transaction];

	return position_claim(&applier->position, last->end, last->time, false, &share->error) &&
		   writer_write_rows(share->writer, share->late, share->late_count, false, &share->error);
}

/* The sessions of the later ones go, and their transactions with them. */
static bool
give_up(Parallel *self, int failed, Error *error)
{
	Applier *applier = self->applier;

	for (int i = failed; i < self->count; i++)
		self->shares[i].abort = true;
	for (int i = failed; i < self->count; i++)
		join_thread(&self->shares[i]);
	disconnect_from(self, Max(failed, 1));
	conflict_log_reset(&applier->writer.conflict_log);
	applier->position.open = false;
	if (!applier->position.outdated)
	{
		self->pause = Min(Max(2 * self->pause, FIRST_PAUSE_MICROS), LONGEST_PAUSE_MICROS);
		self->paused_until = clock_steady() + self->pause;
	}
	*error = self->shares[failed].error;
	log_debug("apply goes on over one connection: %s", error->message);
	if (error->kind == ERROR_INTERRUPTED || (failed == 0 && pipeline_is_broken(applier->pipeline)))
		return false;
	return failed > 0 || (pipeline_drain(applier->pipeline, error) &&
						  position_rollback(&applier->position, error));
}

bool
parallel_apply(Parallel *self, Error *error)
{
	Applier *applier = self->applier;
	Position *position = &applier->position;
	int64 began = clock_steady();

	self->used_at = began;
	if (!pipeline_drain(applier->pipeline, error))
		return false;
	for (int i = 1; i < self->count; i++)
	{
		self->shares[i].writer->read_ahead.micros_per_change = (int64) self->micros_per_change;
		start_thread(&self->shares[i], write_early);
	}
	write_early(&self->shares[0]);
	for (int i = 0; i < self->count; i++)
	{
		Share *share = &self->shares[i];
		bool written;
		bool committed;

		join_thread(share);
		chunk_commit_through(applier, share->writer);
		written = share->ok && write_in_turn(applier, share);
		committed = written &&
					chunk_finish(applier, &share->chunk, share->writer, began, &share->error) &&
					pipeline_drain(position->pipeline, &share->error);
		chunk_commit_through(applier, &applier->writer);
		if (!written)
			return give_up(self, i, error);

		/* Nobody knows whether that commit has happened. */
		if (!committed)
		{
			give_up(self, i, error);
			*error = share->error;
			return false;
		}
		parallel_note_pace(self, share->chunk.to - share->chunk.from, share->micros);
	}
	log_debug("applied %d changes over %d connections",
			  self->shares[self->count - 1].chunk.to - self->shares[0].chunk.from, self->count);
	self->pause = 0;
	return true;
}
