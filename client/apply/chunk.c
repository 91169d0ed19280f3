/*
 * One attempt at a chunk, and what to do when it fails.
 *
 * A chunk is first written the fast way, folded and with a few statements per table. Any failure
 * rolls all of it back, and the next attempt is more careful: it probes for conflicts, then applies
 * the table in order, then the whole chunk. The chunk is also cut short, until the failing
 * transaction is its first. Only a change that fails even then is discarded or stops the run, so
 * the outcome is the same as that of applying every change on its own.
 */
#include "postgres_fe.h"

#include "apply/chunk.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/not_valid.h"
#include "state/position.h"
#include "state/shared_ddl.h"
#include "apply/parallel.h"

/* After a refusal others are likely, and each has its chunk written again. */
#define LIMIT_AFTER_REFUSAL 32
/* Descriptions older than this are read again before a change is held to be at fault. */
#define TRUSTED_MICROS MICROS_PER_SECOND
#define LONGEST_KEY 300
#define OUT_OF_MEMORY "53200"

static const Transaction *
transaction_of(const Applier *applier, const Item *item)
{
	return &applier->batch->transactions[item->change->transaction];
}

static bool
name_transaction(const Transaction *transaction, Error *error)
{
	LsnText lsn = lsn_format(transaction->lsn);

	error->kind = ERROR_STOPPED;
	error->lsn = transaction->lsn;
	error_detail(error, "Source transaction %u, at LSN %s. Nothing of it has been applied.",
				 transaction->xid, lsn.text);
	return error_hint(error, "%s%s\"walferry skip --lsn %s\" passes over the whole transaction.",
					  error->hint, error->hint[0] != '\0' ? "\n" : "", lsn.text);
}

static bool
stop_at(const Applier *applier, const Item *item, Error *error)
{
	const Change *change = item->change;
	scoped_string(key);

	conflict_log_append_key(&key, item);
	error_wrap(error, "could not apply the %s of %s.%s", change_op_name(change->op),
			   change->relation->table.schema, change->relation->table.name);
	if (key.len > 0)
		error_detail(error, "Key: %.*s%s", text_clip(key.data, LONGEST_KEY), key.data,
					 key.len > LONGEST_KEY ? "..." : "");
	error->table = change->relation->oid;
	return name_transaction(transaction_of(applier, item), error);
}

static bool
write_records(Applier *applier, const Chunk *chunk, Error *error)
{
	const ApplyOptions *options = applier->options;
	const Transaction *transaction = &applier->batch->transactions[chunk->first_transaction];
	const Discard *discard = applier->items[chunk->from].discard;
	Writer *writer = &applier->writer;
	Change *records = arena_array(&writer->scratch, Change, chunk->to - chunk->from);
	int count = 0;

	for (int32 i = chunk->from; i < chunk->to; i++)
	{
		if (change_is_record(&applier->batch->changes[i]))
			records[count++] = applier->batch->changes[i];
	}
	if (!pipeline_drain(applier->pipeline, error))
		return false;
	if (discard != NULL)
	{
		conflict_log_add(&writer->conflict_log,
						 (ConflictEntry){.kind = discard->kind,
										 .resolution = discard->resolution,
										 .transaction = transaction,
										 .sqlstate = discard->sqlstate,
										 .message = "a schema change was passed over"});
		return writer_finish(writer, error);
	}
	applier->saw_records = true;
	applier->records++;
	if (!conn_run_script(writer->target, "SELECT " PLAN_SETTINGS("on"), error) ||
		!chunk_record_handler(applier)(options->context, writer->target, transaction, records,
									   count, error))
		return (error->kind == ERROR_STOPPED || error_is_refusal(error)) &&
			   name_transaction(transaction, error);
	relmap_reset(&applier->relmap);
	return pipeline_send(applier->pipeline, "SELECT " PLAN_SETTINGS("off"), NO_PARAMS, NO_REPLY,
						 error);
}

static bool
write_rows(Applier *applier, const Chunk *chunk, Error *error)
{
	Item *items = applier->items + chunk->from;
	int32 count = chunk->to - chunk->from;
	const Table *loosened = NULL;
	scoped_text char *restore = NULL;
	bool ok = true;

	for (int32 i = 0; applier->loosened != InvalidOid && i < count; i++)
	{
		if (items[i].rel != NULL && items[i].rel->table->oid == applier->loosened)
			loosened = items[i].rel->table;
	}
	if (loosened != NULL)
		ok = pipeline_drain(applier->pipeline, error) &&
			 not_valid_lift(applier->writer.target, loosened, false, &restore, error);
	ok = ok && writer_write_rows(&applier->writer, items, count,
								 chunk->last_transaction > chunk->first_transaction, error);
	if (ok && restore != NULL)
		ok = pipeline_drain(applier->pipeline, error) &&
			 not_valid_restore(applier->writer.target, restore, error);
	return ok;
}

/* Whether the chunk's transactions have DDL that other sources bring too, as far as the batch
 * tells. */
static bool
has_shared_ddl(const Applier *applier, const Chunk *chunk)
{
	const Transaction *last = &applier->batch->transactions[chunk->last_transaction];

	if (mapping_any_subset(applier->options->mapping, subset_has_marks) == NULL)
		return false;
	for (int32 i = chunk->from; i < last->first + last->count; i++)
	{
		if (change_is_record(&applier->batch->changes[i]))
			return true;
	}
	return false;
}

/* The source that has the turn may need the others' positions and tables, so they wait with no
 * lock. */
static bool
begin_transaction(Applier *applier, const Chunk *chunk, Lsn lsn, WallTime time, Error *error)
{
	Position *position = &applier->position;

	if (!has_shared_ddl(applier, chunk))
		return position_begin(position, lsn, time, false, error);
	position->open = true;
	return position_begin_early(applier->pipeline, position->marks, error) &&
		   pipeline_send(applier->pipeline, shared_ddl_turn_sql, NO_PARAMS, NO_REPLY, error) &&
		   position_claim(position, lsn, time, false, error);
}

/* Begins the target transaction, or within one sets the savepoint, and writes the chunk. */
static bool
write_chunk(Applier *applier, const Chunk *chunk, Error *error)
{
	const Transaction *last = &applier->batch->transactions[chunk->last_transaction];
	Writer *writer = &applier->writer;
	Item *items = applier->items + chunk->from;
	int32 count = chunk->to - chunk->from;
	Lsn lsn = last->end != LSN_NONE ? last->end : last->lsn;

	arena_reset(&writer->scratch);
	writer->retry_reason = RETRY_FAILURE;
	writer->closes = chunk->closes;
	writer->run_as = (RunAs){0};
	if (applier->position.open
			? !pipeline_send(applier->pipeline, "SAVEPOINT chunk", NO_PARAMS, NO_REPLY, error)
			: !begin_transaction(applier, chunk, lsn, last->time, error))
		return false;
	if (chunk->kind == CHUNK_RECORDS)
		return write_records(applier, chunk, error);
	if (chunk->kind == CHUNK_TRUNCATE)
		return writer_truncate(writer, items, count, error);
	return write_rows(applier, chunk, error);
}

void
chunk_count_rows(const Applier *applier, const Chunk *chunk)
{
	int64 total = 0;

	for (const Item *item = applier->items + chunk->from; item < applier->items + chunk->to; item++)
	{
		Counter *rows;

		if (item->rel == NULL || item->discard != NULL)
			continue;
		/* Only this thread writes them, so no locked instruction is needed. */
		rows = &item->rel->stats->rows[item->change->op];
		atomic_store_explicit(rows, *rows + 1, memory_order_relaxed);
		total++;
	}
	applier->options->stats->changes += total;
}

/* Before "reached" moves past the chunk. */
static void
note_history(Applier *applier, const Chunk *chunk)
{
	const Transaction *transactions = applier->batch->transactions;

	for (int32 i = chunk->last_transaction; i >= chunk->first_transaction; i--)
	{
		if (transactions[i].count == 0 && !transactions[i].continued)
			continue;
		history_pass(&applier->position.history, &transactions[i],
					 i > chunk->first_transaction ? transactions[i - 1].end : applier->reached);
		applier->position.history_due = true;
		return;
	}
}

static bool
advance(Applier *applier, const Chunk *chunk, Error *error)
{
	const Transaction *last = &applier->batch->transactions[chunk->last_transaction];

	applier->next_change = chunk->to;
	applier->next_transaction = chunk->last_transaction + (chunk->to == last->first + last->count);
	applier->writer.failures = 0;
	if (applier->fetched.used > MOST_FETCHED_BYTES)
	{
		for (int32 i = chunk->to; i < applier->batch->change_count; i++)
			applier->items[i].fetch_toast = NULL;
		arena_reset(&applier->fetched);
	}
	if (chunk->to - chunk->from >= applier->limit / 2)
		applier->limit = applier->limit < PG_INT32_MAX / 2 ? applier->limit * 2 : PG_INT32_MAX;
	if (!chunk->closes)
		return true;
	if (applier->options->goal.history != NULL)
		note_history(applier, chunk);
	applier->reached = Max(applier->reached, last->end);
	applier->options->stats->lag_micros =
		Max(stats_source_time(applier->options->stats) - last->time, 0);
	if (!applier->position.open)
		return true;
	applier->options->stats->transactions += chunk->last_transaction - chunk->first_transaction + 1;
	return position_commit(&applier->position, last->end, error);
}

static bool
discard_transaction(Applier *applier, const Item *failed_change, const Discard *discard,
					Error *error)
{
	const Transaction *transaction = transaction_of(applier, failed_change);

	if (applier->position.open && !position_rollback(&applier->position, error))
		return false;
	if (!transaction->continued && transaction->end != LSN_NONE)
	{
		applier->next_change = transaction->first;
		applier->discarded_transaction = failed_change->change->transaction;
		applier->discard = discard;
		relmap_reset(&applier->relmap);
		return true;
	}
	/* The log needs all its changes, and they are not all in memory. */
	if (!skip_add(applier->position.target, applier->options->name, transaction->lsn,
				  discard->sqlstate, discard->message, error))
		return false;
	error_set(error, "reading the transaction at LSN %s again, to discard it",
			  lsn_format(transaction->lsn).text);
	error->retry = true;
	return false;
}

static bool
has_loose_domain(const Table *table)
{
	for (int i = 0; i < table->column_count; i++)
	{
		if (table->columns[i].loose_domains != NULL)
			return true;
	}
	return false;
}

static bool
settle_refusal(Applier *applier, Item *failed_change, Error *error)
{
	const Table *table = failed_change->rel->table;
	OnError on_error = error_rules_decide(failed_change->rel->config.on_error, error->sqlstate);
	Discard *discard;

	/* The row that held the value may be gone from the source by a delete that is not published. */
	if (failed_change->rel->unkeyed && (error_is(error, "23505") || error_is(error, "23P01")) &&
		applier->options->copies_unkeyed)
	{
		if (!relmap_fall_behind(&applier->relmap, failed_change->rel, error))
			return false;
		if (!failed_change->rel->taken)
			return true;
	}

	/* The source does not check a domain again for a value that stays, or that it only moves. */
	if (error_is(error, "23514") && applier->loosened != table->oid && has_loose_domain(table))
	{
		applier->loosened = table->oid;
		return true;
	}

	if (on_error == ON_ERROR_STOP)
	{
		error_hint(error, "Mend the target%s, and run again.",
				   error_is(error, "22") || error_is(error, "23")
					   ? ", resync the table or set on-error in the config"
					   : "");
		if (error_is(error, "42501") && table->run_as.role != NULL)
			error_hint(
				error,
				"The table is written as its owner. Grant that to the role \"%s\" on the target, and run again.",
				table->run_as.role);
		schema_mismatch_advise(failed_change->rel, error);
		return stop_at(applier, failed_change, error);
	}
	discard = arena_array(&applier->arena, Discard, 1);
	*discard = (Discard){CONFLICT_REFUSED, on_error_name(on_error),
						 arena_strdup(&applier->arena, error->sqlstate),
						 arena_strdup(&applier->arena, error->message)};
	log_debug("discarding at LSN %s: %s",
			  lsn_format(transaction_of(applier, failed_change)->lsn).text, error->message);
	if (on_error == ON_ERROR_DISCARD_TRANSACTION)
		return discard_transaction(applier, failed_change, discard, error);
	failed_change->refusal = discard;
	return true;
}

/*
 * A change is held to be at fault only when it fails as the first transaction of its chunk, for the
 * second time, with all before it in order and under a fresh description of its table. So earlier
 * transactions are committed, and neither folding nor a race with another writer is to blame.
 */
static bool
settle_failed_change(Applier *applier, const Chunk *chunk, Error *error)
{
	Writer *writer = &applier->writer;
	Item *failed_change = writer->failed_change;
	int32 start = transaction_of(applier, failed_change)->first;

	if (start > chunk->from)
	{
		applier->limit = start - chunk->from;
		return true;
	}
	if (!failed_change->suspect || writer->failures < FAILURES_BEFORE_ORDER)
	{
		failed_change->suspect = true;
		applier->limit = Min(applier->limit, (int32) (failed_change - applier->items) -
												 chunk->from + LIMIT_AFTER_REFUSAL);
		writer->failures = FAILURES_BEFORE_ORDER;
		if (clock_steady() - applier->relmap.since > TRUSTED_MICROS)
			relmap_reset(&applier->relmap);
		return true;
	}
	if (writer->retry_reason == RETRY_REFUSED)
		return settle_refusal(applier, failed_change, error);
	return stop_at(applier, failed_change, error);
}

/* The next chunk ends soon after the first change that still lacks its values. */
static bool
settle_unchanged_toast(Applier *applier, const Chunk *chunk, Error *error)
{
	Item *first = applier->writer.failed_change;
	Item *end = applier->items + chunk->to;
	bool fetched = unchanged_toast_fetch(first, (int32) (end - first), applier->batch->transactions,
										 &applier->source, &applier->fetched, error);
	Item *lacking = first;

	while (fetched && lacking < end && !(lacking->needs_toast && lacking->rel == first->rel))
		lacking++;
	if (lacking < end)
		applier->limit = Min(applier->limit, (int32) (lacking - applier->items) - chunk->from +
												 LIMIT_AFTER_REFUSAL);
	return fetched || (error->kind == ERROR_STOPPED && settle_failed_change(applier, chunk, error));
}

static bool
recover(Applier *applier, const Chunk *chunk, bool under_savepoint, Error *error)
{
	Writer *writer = &applier->writer;
	Error failure = *error;

	/* Fewer tables may do, where each has very many indexes or partitions. */
	if (writer->retry_reason == RETRY_FAILURE && error_is(error, OUT_OF_MEMORY) &&
		chunk->last_transaction > chunk->first_transaction && applier->most_tables > 0)
	{
		applier->most_tables /= 2;
		writer->retry_reason = RETRY_AGAIN;
	}
	if (writer->retry_reason == RETRY_FAILURE && !applier->position.outdated)
		return false;
	conflict_log_reset(&writer->conflict_log);
	if (under_savepoint
			? !conn_run_script(writer->target, "ROLLBACK TO chunk; RELEASE chunk", error)
			: !position_rollback(&applier->position, error))
		return false;
	*error = failure;
	if (applier->position.outdated || writer->retry_reason == RETRY_AGAIN)
		return true;
	if (writer->retry_reason == RETRY_TOO_LONG)
	{
		const Transaction *first = &applier->batch->transactions[chunk->first_transaction];
		int64 share =
			(int64) (chunk->to - chunk->from) * (MOST_ORDERED / 2) / writer->ordered_count;

		applier->limit = (int32) Max(share, Max(first->count, 1));
		return true;
	}
	if (writer->retry_reason == RETRY_UNCHANGED_TOAST)
		return settle_unchanged_toast(applier, chunk, error);
	return settle_failed_change(applier, chunk, error);
}

bool
chunk_finish(Applier *applier, const Chunk *chunk, Writer *writer, int64 began, Error *error)
{
	conflict_log_keep(&writer->conflict_log, applier->options->stats);
	chunk_count_rows(applier, chunk);
	stats_count_batch(applier->options->stats, clock_steady() - began);
	return advance(applier, chunk, error);
}

bool
chunk_apply_next(Applier *applier, Lsn bound, Error *error)
{
	Chunk chunk = chunk_plan(applier, bound);
	bool under_savepoint = applier->position.open;
	int64 start;
	int32 routed;

	parallel_sample(applier->parallel, &chunk);
	if (!chunk_rel(applier, &chunk, &routed, error))
		return false;
	if (routed == 0)
		return advance(applier, &chunk, error);
	if (parallel_plan(applier->parallel, &chunk))
		return parallel_apply(applier->parallel, error);
	start = clock_steady();
	if (!write_chunk(applier, &chunk, error))
		return recover(applier, &chunk, under_savepoint, error);
	if (under_savepoint &&
		!pipeline_send(applier->pipeline, "RELEASE chunk", NO_PARAMS, NO_REPLY, error))
		return false;
	if (chunk.kind == CHUNK_ROWS)
		parallel_note_pace(applier->parallel, routed, clock_steady() - start);
	return chunk_finish(applier, &chunk, &applier->writer, start, error);
}
