#include "postgres_fe.h"

#include "base/log.h"
#include "stream/blocks.h"
#include "stream/any_aborted.sql.h"

#define VERDICT_POLL_MICROS 500

/* Whoever writes it ahead stops, unless that is done. */
static void
forget(Blocks *self, OpenTransaction *open)
{
	OpenTransaction **place = &self->open;

	while (*place != open)
		place = &(*place)->next;
	*place = open->next;
	self->offered = self->offered == open ? NULL : self->offered;
	open->verdict = VERDICT_DECLINED;
	open_transaction_release(open);
}

void
blocks_reset(Blocks *self)
{
	while (self->open != NULL)
		forget(self, self->open);
	replay_free(&self->replay);
	conn_close(self->source);
	*self = (Blocks){.decoder = self->decoder,
					 .endpoint = self->endpoint,
					 .folder = self->folder,
					 .offers = self->offers};
}

static OpenTransaction *
find(const Blocks *self, uint32 xid)
{
	OpenTransaction *open = self->open;

	while (open != NULL && open->xid != xid)
		open = open->next;
	return open;
}

/*
 * Another transaction between two blocks fills the server's caches with what this one's DDL has
 * outdated, such as enum labels. The plugin clears them, and pgoutput does not.
 */
static bool
keep(Blocks *self, const Message *message, Error *error)
{
	if (self->current == NULL)
	{
		self->current = open_transaction_create(self->xid, self->decoder, self->folder, error);
		if (self->current == NULL)
			return false;
		self->current->next = self->open;
		self->open = self->current;
		log_debug("the source sends transaction %u while it is open", self->xid);
	}
	self->current->stale_if_resumed |= message->stale_if_resumed;
	if (self->current->stale_if_resumed && self->resumed)
	{
		self->doubted = self->xid;
		return error_set(error, "the source may send transaction %u as if it had not run its DDL",
						 self->xid);
	}
	return open_transaction_add(self->current, message,
								message->subxid != 0 ? message->subxid : self->subxid, error);
}

static void
tell(Batch *batch, OpenTransaction *open, Transaction commit)
{
	open_transaction_retain(open);
	open_transaction_release(batch->news.open);
	batch->news = (OpenNews){open, open->length, commit};
	open->offered_length = open->length;
}

/* One that stays open and has gone quiet gives way to one that has become twice as large. */
static bool
end_block(Blocks *self, Batch *batch, Error *error)
{
	OpenTransaction *open = self->current;

	if (open != NULL && !open_transaction_flush(open, error))
		return false;
	self->in_block = false;
	if (open == NULL || !self->offers || open->verdict == VERDICT_DECLINED)
		return true;
	if (self->offered != NULL && open->length > 2 * self->offered->length)
		self->offered->verdict = VERDICT_DECLINED;
	if (self->offered == NULL || self->offered->verdict == VERDICT_DECLINED)
		self->offered = open;
	if (self->offered == open)
		tell(batch, open, (Transaction){0});
	return true;
}

/* A server can fail to tell of the abort of a subtransaction that it had spilled to disk before it
 * sent it. */
static bool
check_subtransactions(Blocks *self, const OpenTransaction *open, Error *error)
{
	for (int64 next = 0; self->endpoint != NULL && next < open->mark_count;)
	{
		scoped_string(subxids);
		bool aborted;

		if (self->source == NULL &&
			(self->source = conn_open(self->endpoint, CONN_SOURCE, error)) == NULL)
			return false;
		if (!open_transaction_list_parts(open, &next, &subxids, error) ||
			!result_has_rows(conn_select(self->source, error, any_aborted_sql, sql_array(&subxids)),
							 &aborted))
			return false;
		if (aborted)
			return error_set(
				error,
				"the source has sent changes of transaction %u that were rolled back, and has not said so",
				open->xid);
	}
	return true;
}

static bool
take_end(Blocks *self, const Message *message, Batch *batch, Error *error)
{
	OpenTransaction *open = find(self, message->transaction.xid);

	if (open == NULL)
		batch_advance(batch, message->transaction.end);
	else if (message->kind == MESSAGE_COMMIT)
	{
		self->doubted = check_subtransactions(self, open, error) ? 0 : open->xid;
		if (self->doubted != 0)
			return false;
		self->committed = open;
		self->commit = message->transaction;
		if (self->offered != open)
			open->verdict = VERDICT_DECLINED;
		else if (open->verdict == VERDICT_NONE)
			tell(batch, open, self->commit);
	}
	else if (message->subxid != open->xid)
		return open_transaction_roll_back(open, message->subxid, error);
	else
		forget(self, open);
	return true;
}

bool
blocks_take(Blocks *self, Cursor data, Batch *batch, Error *error)
{
	Decoder *decoder = self->decoder;
	Message message = decoder->classify != NULL ? decoder->classify(data, self->in_block)
												: (Message){.kind = MESSAGE_ORDINARY};

	if (likely(message.kind == MESSAGE_ORDINARY))
	{
		self->xid = self->in_block ? self->xid : 0;
		return decoder->decode(decoder, data.next, data.left, batch, error);
	}
	if (message.kind == MESSAGE_CHANGES || message.kind == MESSAGE_DESCRIPTION)
		return keep(self, &message, error);
	if (message.kind == MESSAGE_NEEDLESS)
		return true;
	if (message.kind == MESSAGE_BLOCK_END && self->in_block)
		return end_block(self, batch, error);
	if (message.kind == MESSAGE_BLOCK && !batch_is_open(batch) &&
		(!self->in_block || self->xid == message.transaction.xid))
	{
		self->current = self->in_block ? self->current : find(self, message.transaction.xid);
		if (!self->in_block)
			self->resumed = self->current != NULL && self->xid != message.transaction.xid;
		self->in_block = true;
		self->xid = message.transaction.xid;
		self->subxid = message.subxid;
		return true;
	}
	if (!self->in_block && !batch_is_open(batch) &&
		(message.kind == MESSAGE_ABORT ||
		 (message.kind == MESSAGE_COMMIT && message.transaction.lsn != LSN_NONE &&
		  message.transaction.end >= message.transaction.lsn)))
		return take_end(self, &message, batch, error);
	return error_set(error,
					 "the source sent a message about an open transaction that is not valid");
}

/* The source takes it that the decoder knows these from now on. */
static bool
learn_descriptions(Blocks *self, Error *error)
{
	const OpenTransaction *open = self->committed;
	Batch *unused = batch_create();
	bool ok = true;

	batch_begin(unused, open->xid, self->commit.lsn, self->commit.time);
	for (int i = 0; ok && i < open->description_count; i++)
	{
		self->replay.offset = open->descriptions[i];
		ok = replay_next(&self->replay, open, open->length, self->decoder, unused, error);
	}
	batch_free(unused);
	return ok;
}

ReadStatus
blocks_read(Blocks *self, Batch *batch, int wait_ms, Error *error)
{
	OpenTransaction *open = self->committed;
	Verdict verdict = open->verdict;

	if (verdict == VERDICT_NONE)
	{
		if (wait_ms > 0)
			pg_usleep(VERDICT_POLL_MICROS);
		return READ_IDLE;
	}
	if (verdict == VERDICT_APPLIED && !learn_descriptions(self, error))
		return READ_FAILED;
	if (verdict == VERDICT_DECLINED && !self->replaying)
		batch_begin(batch, open->xid, self->commit.lsn, self->commit.time);
	self->replaying = verdict == VERDICT_DECLINED;
	if (self->replaying && self->replay.offset < open->length)
		return replay_next(&self->replay, open, open->length, self->decoder, batch, error)
				   ? READ_MORE
				   : READ_FAILED;

	if (self->replaying)
		batch_commit(batch, self->commit.end);
	batch_advance(batch, self->commit.end);
	forget(self, open);
	replay_free(&self->replay);
	self->replay.offset = 0;
	self->committed = NULL;
	self->replaying = false;
	return READ_MORE;
}
