/*
 * From a slot's reader into a trail. One sync covers a batch, which is large under backlog.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "stream/exclusions.h"
#include "trail/changes.h"
#include "trail/writer.h"

/* A block ends at the first commit past the one size, and anywhere past the other. */
#define BLOCK_SOFT_SIZE (256 * 1024)
#define BLOCK_HARD_SIZE (896 * 1024)

#define LARGEST_CHANGE (INT64CONST(1000) * 1024 * 1024)
#define TAKE_MS 100
#define IDLE_POSITION_PAUSE MICROS_PER_SECOND
#define SPOOL_POSITION_PAUSE (50 * MICROS_PER_MS)
#define SEQUENCES_PAUSE (10 * MICROS_PER_SECOND)

typedef struct Recording
{
	ChangeWriter hooks;
	TrailWriter *writer;
	ChangeEncoder encoder;
	Goal goal;
	int64 batch_start; /* of a batch with changes that is yet to be synced; or 0 */
	Lsn limit;		   /* later transactions are not taken */
	Lsn seen;		   /* every commit up to here is in the trail or in the encoder */
	bool open;		   /* within a source transaction */
	bool begun;		   /* which has a change that is kept */
	bool after_truncate;
	bool large;			/* the batch could hold a change that no block does */
	bool sequences_due; /* there were changes since they were last read */
	int64 last_flush;
	int64 last_sequences;
	const Relation *taken; /* in this batch, the table of the last row that was kept */
	TableStats *taken_stats;
} Recording;

static bool
flush_block(Recording *self, Error *error)
{
	TrailWriter *writer = self->writer;
	const StringInfoData *block = &self->encoder.block;

	/* The list of tables first: a crash must not keep a record and lose the copy that it calls for.
	 */
	if ((writer->trail_tables.changed && !trail_write_tables(writer, error)) ||
		!appender_add(writer->appender, BLOCK_CHANGES, block->data, block->len,
					  self->begun ? WITHIN_TRANSACTION : self->seen, error))
		return false;
	encoder_reset(&self->encoder);
	self->last_flush = clock_steady();
	return true;
}

static bool
is_ddl_record(const Change *change)
{
	return change->op == CHANGE_INSERT &&
		   table_name_equal(change->relation->table, (TableName){EXTENSION_SCHEMA, "ddl_records"});
}

/* Whether the trail gets this table's rows. One that is not known may have old rows too. */
static bool
takes_rows(Recording *self, const Relation *relation)
{
	TrailTables *trail_tables = &self->writer->trail_tables;
	TrailTableStatus status;

	if (relation == self->taken)
		return true;
	if (reserved_schema(relation->table.schema) && !self->writer->spools)
		return false;
	if (relation->unsure)
		trail_tables_set(trail_tables, relation->oid, IN_TRAIL_NEW);
	status = self->writer->spools ? IN_TRAIL_WHOLE : trail_tables_get(trail_tables, relation->oid);
	if (status == IN_TRAIL_UNKNOWN)
		trail_tables_want(trail_tables, relation->oid);
	if (status != IN_TRAIL_WHOLE && status != IN_TRAIL_AGAIN && status != IN_TRAIL_LAPSED)
		return false;
	self->taken = relation;
	self->taken_stats = stats_table(self->writer->stats, relation->table);
	return true;
}

static bool
check_size(const Transaction *transaction, const Change *change, Error *error)
{
	int64 bytes = 0;

	for (int i = 0; i < change->relation->column_count; i++)
		bytes += (int64) (change->new_row != NULL ? Max(change->new_row[i].length, 0) : 0) +
				 (change->old_row != NULL ? Max(change->old_row[i].length, 0) : 0);
	if (bytes <= LARGEST_CHANGE)
		return true;
	error_set_kind(error, ERROR_STOPPED, "a change to %s.%s is too large for a trail",
				   change->relation->table.schema, change->relation->table.name);
	error->lsn = transaction->lsn;
	return error_detail(error, "Its old and new values take %s as text, and the limit is %s.",
						text_size(bytes).text, text_size(LARGEST_CHANGE).text);
}

static bool
add_change(Recording *self, const Transaction *transaction, Change *change, Arena *arena,
		   Error *error)
{
	TrailWriter *writer = self->writer;

	/* Its changes wait in the WAL then. Apply takes a column only if the target has it. */
	if (writer->spools && change->relation->unsure)
		return error_set(error, "a change of %s.%s may have an excluded column under another name",
						 change->relation->table.schema, change->relation->table.name);
	if (takes_rows(self, change->relation))
		self->taken_stats->rows[change->op]++;
	else if (!writer->trail_tables.follows_ddl || !is_ddl_record(change))
		return true;
	else if (!ddl_filter_record(&writer->trail_tables, writer->mapping, change, transaction->lsn,
								arena, error))
		return false;

	if (self->large && !check_size(transaction, change, error))
		return false;

	/* The truncates of one command stay in one block. */
	if (self->encoder.block.len >= BLOCK_HARD_SIZE &&
		!(self->after_truncate && change->op == CHANGE_TRUNCATE) && !flush_block(self, error))
		return false;
	if (!self->begun)
		encode_begin(&self->encoder, transaction);
	self->begun = true;
	self->after_truncate = change->op == CHANGE_TRUNCATE;
	encode_change(&self->encoder, change);
	self->writer->stats->changes++;
	return true;
}

/* At a boundary, with nothing in the encoder. */
static bool
keep_house(Recording *self, Error *error)
{
	TrailWriter *writer = self->writer;
	bool seal =
		appender_full(writer->appender) || appender_age(writer->appender) >= writer->segment_age;

	if (writer->spools)
		return !seal || appender_seal(writer->appender, error);
	if (!seal && !(self->sequences_due && clock_steady() - self->last_sequences >= SEQUENCES_PAUSE))
		return true;
	self->sequences_due = false;
	self->last_sequences = clock_steady();
	return seal ? trail_seal(writer, error) : trail_write_sequences(writer, error);
}

static bool
add_commit(Recording *self, const Transaction *transaction, bool last_whole, Error *error)
{
	int length;

	if (self->begun)
	{
		encode_commit(&self->encoder, transaction->end);
		self->sequences_due = true;
		self->writer->stats->transactions++;
	}
	self->begun = false;
	self->seen = transaction->end;
	length = self->encoder.block.len;
	if (length == 0 || (!last_whole && length < Min(BLOCK_SOFT_SIZE, self->writer->segment_size)))
		return true;
	return flush_block(self, error) && keep_house(self, error);
}

static bool
add_batch(Recording *self, Batch *batch, Error *error)
{
	self->taken = NULL;
	self->large = batch_bytes(batch) > LARGEST_CHANGE / 4;
	for (int32 t = 0; t < batch->transaction_count; t++)
	{
		const Transaction *transaction = &batch->transactions[t];
		bool last_whole = t + 1 == batch->transaction_count || transaction[1].end == LSN_NONE ||
						  transaction[1].lsn > self->limit;

		if (transaction->lsn > self->limit)
		{
			self->seen = self->limit;
			return true;
		}
		for (int32 i = 0; i < transaction->count; i++)
			if (!add_change(self, transaction, &batch->changes[transaction->first + i],
							&batch->arena, error))
				return false;
		self->open = transaction->end == LSN_NONE;
		if (!self->open && !add_commit(self, transaction, last_whole, error))
			return false;
		self->writer->stats->lag_micros =
			Max(0, stats_source_time(self->writer->stats) - transaction->time);
	}
	self->seen = Max(self->seen, Min(batch->end, self->limit));
	return true;
}

/* Takes a batch if there is one, and makes it durable. */
static WriteStatus
write_batch(ChangeWriter *hooks, Batch *batch, Error *error)
{
	Recording *self = (Recording *) hooks;

	if (batch == NULL)
		self->writer->stats->lag_micros = 0;
	else if (batch->change_count > 0)
		self->batch_start = clock_steady();
	return batch == NULL || add_batch(self, batch, error) ? WRITE_MORE : WRITE_FAILED;
}

static WriteStatus
flush(ChangeWriter *hooks, Error *error)
{
	Recording *self = (Recording *) hooks;
	TrailWriter *writer = self->writer;
	WriteStatus status = WRITE_MORE;

	if (!self->open)
	{
		if (!self->goal.defer_copies && trail_tables_wants_any(&writer->trail_tables))
			status = WRITE_NEEDS_COPY;
		else if (self->seen >= self->goal.until)
			status = WRITE_REACHED;
		if (self->seen > appender_position(writer->appender) &&
			(status != WRITE_MORE ||
			 clock_steady() - self->last_flush >=
				 (writer->spools ? SPOOL_POSITION_PAUSE : IDLE_POSITION_PAUSE)) &&
			!flush_block(self, error))
			return WRITE_FAILED;
		if (!keep_house(self, error))
			return WRITE_FAILED;
	}
	if (!appender_sync(writer->appender, error))
		return WRITE_FAILED;
	hooks->durable = appender_position(writer->appender);
	writer->trail_tables.changed |= exclusions_pass(writer->trail_tables.bindings, hooks->durable);
	writer->stats->position = (int64) hooks->durable;
	if (self->batch_start != 0)
		stats_count_batch(writer->stats, clock_steady() - self->batch_start);
	self->batch_start = 0;
	return status;
}

static WriteStatus
close_writer(ChangeWriter *hooks, WriteStatus status, Error *error pg_attribute_unused())
{
	encoder_end(&((Recording *) hooks)->encoder);
	return status;
}

ChangeWriter *
trail_write_changes(TrailWriter *writer, const Goal *goal)
{
	Recording *self = pg_malloc(sizeof(Recording));

	*self = (Recording){.hooks = {.tick_ms = writer->spools ? TAKE_MS / 4 : TAKE_MS,
								  .flush = flush,
								  .write = write_batch,
								  .close = close_writer},
						.writer = writer,
						.goal = *goal,
						.limit = goal->defer_copies ? goal->until : LSN_MAX,
						.seen = appender_position(writer->appender),
						.last_sequences = clock_steady()};
	encoder_begin(&self->encoder);
	return &self->hooks;
}
