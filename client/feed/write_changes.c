/*
 * From a reader into a feed.
 */
#include "postgres_fe.h"

#include "catalog/pg_class_d.h"

#include "base/log.h"
#include "feed/follow.h"
#include "feed/withheld.h"
#include "stream/source_row.h"

#define TAKE_MS 100

/* The clock is read after so many changes of one transaction. */
#define CHANGES_PER_CHECK 64

typedef struct Writing
{
	ChangeWriter hooks;
	Feed *feed;
	Goal goal;
	bool looks; /* at the catalog, and ends for a copy */
	bool looked;
	Look look;
	SourceRows rows;
	bool open;	 /* within a source transaction */
	bool broken; /* the feed has a part of what has failed */
	bool reached;
	int64 batch_start;
} Writing;

/* Whether the outlet has this change already, from before a restart. */
static bool
is_sent(const Feed *feed, FeedEntry *entry, Lsn lsn)
{
	if (entry->counted_in != lsn)
	{
		entry->counted_in = lsn;
		entry->count = entry->sent = 0;
		if (feed->partial != NULL)
			entry->sent = field_number(json_object_get(feed->partial, "counts"),
									   text_number(entry->oid).text);
	}
	return entry->count++ < entry->sent;
}

static void
print_change(Feed *feed, FeedTable *table, const Change *change)
{
	Printer *printer = &feed->printer;

	if (printer_next_row(printer, table, change->new_row, change->old_row))
		printer->format->change(printer, table, change);
}

/*
 * A row with a new key may go to another partition, whose consumer does not have the values that
 * the update has left alone. If the row has gone by now, a later change says where.
 */
static bool
move_row(Writing *self, FeedEntry *entry, const Transaction *transaction, const Change *change,
		 Arena *arena, Error *error)
{
	Feed *feed = self->feed;
	Value *row = change->new_row;
	RowFound found = ROW_FOUND;
	bool whole = true;

	for (int i = 0; i < change->relation->column_count; i++)
	{
		row[i] = row[i].length == VALUE_ABSENT ? change->old_row[i] : row[i];
		whole &= row[i].length != VALUE_ABSENT;
	}
	if (!whole && !feed->printer.muted)
		found = feed->source == NULL ? ROW_UNREACHABLE
									 : source_row_complete(&self->rows,
														   (RowWanted){.relation = change->relation,
																	   .xid = transaction->xid},
														   row, arena, error);
	if (found == ROW_FAILED)
		return false;
	print_change(feed, entry->table, &(Change){.op = CHANGE_DELETE, .old_row = change->old_row});
	print_change(feed, entry->table, &(Change){.op = CHANGE_INSERT, .new_row = row});
	if (found == ROW_UNREACHABLE)
		follow_doubt(feed, entry, DOUBT_VALUES, CAUSE_UNKEYED);
	return true;
}

static bool
is_left_out(const Feed *feed, const FeedEntry *entry)
{
	TrailTableStatus status = trail_tables_get(&feed->tables, entry->oid);

	return status == IN_TRAIL_NEW || status == IN_TRAIL_NONE || status == IN_TRAIL_LAPSED;
}

static bool
lacks_key(const FeedTable *table, const Change *change)
{
	return (change->op == CHANGE_UPDATE || change->op == CHANGE_DELETE) && table->key_count == 0 &&
		   table->relation->identity != REPLICA_IDENTITY_FULL;
}

static bool
write_shown(Writing *self, FeedEntry *entry, const Transaction *transaction, const Change *change,
			Arena *arena, Error *error)
{
	Feed *feed = self->feed;
	Relation *relation = change->relation;

	if (entry->matched != relation && !is_left_out(feed, entry) &&
		!follow_relation(feed, entry, relation, error))
		return false;
	if (entry->table != NULL && lacks_key(entry->table, change) && !is_left_out(feed, entry))
		follow_doubt(feed, entry, DOUBT_KEYS, CAUSE_UNKEYED);
	if (entry->table == NULL || is_left_out(feed, entry))
		return true;
	if (entry->empty && change->op != CHANGE_TRUNCATE)
		follow_filling(feed, entry);
	if (entry->matched != relation)
	{
		if (entry->matched != NULL)
			relation_release(entry->matched);
		entry->matched = relation_retain(relation);
		entry->stats = stats_table(feed->stats, relation->table);
	}
	entry->stats->rows[change->op]++;
	feed->stats->changes++;
	if (feed->outlet->by_table && feed->printer.format == &format_json &&
		feed_table_is_moved(entry->table, change))
		return move_row(self, entry, transaction, change, arena, error);
	print_change(feed, entry->table, change);
	return true;
}

static bool
write_change(Writing *self, const Transaction *transaction, const Change *change, Batch *batch,
			 Error *error)
{
	Feed *feed = self->feed;
	Relation *relation = change->relation;
	FeedEntry *entry = feed_entry(feed, relation->oid);
	Change shown;

	feed->printer.muted = is_sent(feed, entry, transaction->lsn);
	if (entry->described != relation)
	{
		if (reserved_schema(relation->table.schema))
			return !feed->tables.follows_ddl || follow_record(feed, change, error);
		if (is_left_out(feed, entry))
			return true;
		if (!withheld_describe(feed, entry, relation, error))
			return false;
	}
	if (entry->sources == NULL)
		return write_shown(self, entry, transaction, change, &batch->arena, error);
	shown = *change;
	shown.relation = batch_hold(batch, entry->shown);
	withheld_narrow_row(entry->shown, entry->sources, shown.new_row);
	withheld_narrow_row(entry->shown, entry->sources, shown.old_row);
	return write_shown(self, entry, transaction, &shown, &batch->arena, error);
}

static bool
is_overdue(const Outlet *outlet)
{
	return outlet->split_at != 0 && clock_steady() >= outlet->split_at;
}

/* Under another config, the transaction that was written in part may not come again. */
static void
forget_partial(Feed *feed, Lsn passed)
{
	if (feed->partial == NULL || lsn_from(field_text(feed->partial, "lsn")) > passed)
		return;
	json_decref(feed->partial);
	feed->partial = NULL;
}

static bool
write_transaction(Writing *self, Batch *batch, const Transaction *transaction, Error *error)
{
	Feed *feed = self->feed;
	bool has_changes = transaction->count > 0 || transaction->continued;

	if (!transaction->continued)
	{
		forget_partial(feed, transaction->lsn - 1);
		feed_begin(feed, transaction->lsn, transaction->xid, transaction->time);
	}
	self->open = true;
	for (int32 i = 0; i < transaction->count; i++)
	{
		uint64 version = feed->version;

		if (!write_change(self, transaction, &batch->changes[transaction->first + i], batch,
						  error) ||
			!printer_check(&feed->printer, error))
			return false;
		if ((i % CHANGES_PER_CHECK == CHANGES_PER_CHECK - 1 || feed->version != version) &&
			is_overdue(feed->outlet) && !feed_commit_part(feed, error))
			return false;
	}
	if (transaction->end == LSN_NONE)
		return true;
	self->open = false;
	feed->stats->transactions += feed->printer.begun;
	if (has_changes)
		history_pass(&feed->history, transaction, feed->position);
	feed->position = transaction->end;
	forget_partial(feed, transaction->lsn);
	return feed_end(feed, error) && feed_commit_if_due(feed, false, error);
}

static bool
write_transactions(Writing *self, Batch *batch, Error *error)
{
	Feed *feed = self->feed;
	Lsn until = self->goal.until;
	Lsn end = batch->end;

	foreach_item (transaction, batch->transactions, batch->transaction_count)
	{
		if (transaction->lsn > until)
		{
			end = LSN_MAX;
			break;
		}
		if (!write_transaction(self, batch, transaction, error))
			return false;
		feed->stats->lag_micros = Max(0, stats_source_time(feed->stats) - transaction->time);
	}
	if (!self->open && (end <= until || self->goal.boundary))
		feed->position = Max(feed->position, Min(end, until));
	self->reached = !self->open && end >= until;
	return true;
}

static WriteStatus
write_batch(ChangeWriter *hooks, Batch *batch, Error *error)
{
	Writing *self = (Writing *) hooks;

	if (batch == NULL)
		self->feed->stats->lag_micros = 0;
	else if (batch->change_count > 0)
		self->batch_start = clock_steady();
	self->broken = batch != NULL && !write_transactions(self, batch, error);
	return self->broken ? WRITE_FAILED : WRITE_MORE;
}

/* "Now" takes in what the first look finds, so the stream must pass that. */
static bool
look(Writing *self, Error *error)
{
	if (!self->looks ||
		(self->looked && self->look.ripe_at == LSN_NONE && self->goal.until != LSN_MAX))
		return true;
	if (!look_around(&self->look, self->feed, error))
		return false;
	if (!self->looked && self->goal.boundary && self->goal.until != LSN_MAX)
		self->goal.until = Max(self->goal.until, self->look.ripe_at);
	self->looked = true;
	return true;
}

static WriteStatus
rest(Writing *self, Error *error)
{
	Feed *feed = self->feed;
	Outlet *outlet = feed->outlet;
	int64 now = clock_steady();
	bool silent = now - feed->printed_at >= feed->spec->feed.heartbeat * MICROS_PER_SECOND;
	bool reached;

	if (!look(self, error))
		return WRITE_FAILED;
	reached = self->reached || feed->position >= self->goal.until;
	if (self->looks && (reached || feed->urgent || now >= feed->lazy_until) &&
		trail_tables_wants_any(&feed->tables))
		return WRITE_NEEDS_COPY;
	if (reached)
		return WRITE_REACHED;

	/* A trail does not tell when all has come that the file was left with. */
	if (silent && outlet->unsettled && feed->source == NULL && !outlet->settle(outlet, error))
		return WRITE_FAILED;
	if (silent && !outlet->unsettled)
	{
		feed_heartbeat(feed);
		if (!outlet->repeats && !feed_commit(feed, error))
			return WRITE_FAILED;
	}
	return feed_commit_if_due(feed, true, error) ? WRITE_MORE : WRITE_FAILED;
}

static WriteStatus
flush(ChangeWriter *hooks, Error *error)
{
	Writing *self = (Writing *) hooks;
	Feed *feed = self->feed;
	Outlet *outlet = feed->outlet;
	WriteStatus status = self->open ? WRITE_MORE : rest(self, error);

	if (self->open && is_overdue(outlet) && !feed_commit_part(feed, error))
		status = WRITE_FAILED;
	if (status != WRITE_FAILED && !outlet->flush(outlet, error))
		status = WRITE_FAILED;
	self->broken = status == WRITE_FAILED;
	hooks->durable = outlet->durable;
	feed->stats->position = (int64) outlet->durable;
	if (self->batch_start != 0)
		stats_count_batch(feed->stats, clock_steady() - self->batch_start);
	self->batch_start = 0;
	return status;
}

/* After a signal or a failure of the source, what is whole is committed, so that it comes but once.
 */
static WriteStatus
close_writer(ChangeWriter *hooks, WriteStatus status, Error *error)
{
	Writing *self = (Writing *) hooks;
	Feed *feed = self->feed;
	Error later;

	if (!self->open && !self->broken && !feed_commit(feed, &later))
	{
		if (status == WRITE_FAILED)
			log_debug("could not store the feed's position: %s", later.message);
		else
			*error = later;
		status = WRITE_FAILED;
	}
	hooks->durable = feed->outlet->durable;
	look_end(&self->look);
	source_rows_close(&self->rows);
	return status;
}

ChangeWriter *
feed_write_changes(Feed *feed, const Goal *goal)
{
	Writing *self = pg_malloc(sizeof(Writing));

	*self = (Writing){
		.hooks = {.tick_ms = TAKE_MS, .flush = flush, .write = write_batch, .close = close_writer},
		.feed = feed,
		.goal = *goal,
		.looks = !goal->defer_copies && feed->source != NULL,
		.rows = {.endpoint = feed->spec->source}};
	return &self->hooks;
}
