#include "postgres_fe.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "port/pg_bswap.h"

#include "base/cursor.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "common/hashfn.h"
#include "stream/lookout.h"
#include "stream/slot.h"
#include "stream/slot_reader.h"
#include "stream/any_aborted.sql.h"
#include "stream/blocks.h"

/* A stream whose commits are this old when they are sent is working off a backlog. */
#define BEHIND_MICROS (100 * MICROS_PER_MS)
/* Under backlog, waking for each message costs both ends more than the messages do. */
#define GULP_MICROS 1000
#define GULP_PATIENCE_MS 5
#define LONGEST_STATUS_MICROS MICROS_PER_SECOND
/* How often a slot is moved that cannot be confirmed, and at most for which part of the time. */
#define ADVANCE_MICROS (10 * MICROS_PER_SECOND)
#define ADVANCE_TIME_SHARE 20

/* What is left of a large transaction at its commit is at most this much. */
#define BLOCK_SIZE "16MB"

#define BLAME_POLL_MICROS MICROS_PER_SECOND

#define BUSY_TRIES 100
#define BUSY_PAUSE_MS 50

typedef struct SlotReader
{
	ChangeReader reader;
	const Endpoint *endpoint;
	char *slot;
	Stats *stats;
	DecoderKind kind;
	Conn *conn;
	Lookout lookout;
	Decoder *decoder;
	Blocks blocks;
	BlockFailure *block_failure;
	uint32 blamed; /* its transaction, if this stream does without open ones for that */
	Lsn blamed_end;
	int64 next_blame_poll;
	int wake_pipe[2];
	bool on_copy; /* which would go with the stream, so it is never advanced by SQL */
	bool behind;
	bool reply_wanted;
	Lsn received;  /* every commit up to here has been read */
	Lsn confirmed; /* by the consumer */
	Lsn reported;  /* to the server, as flushed */
	int64 next_advance;
	int64 status_interval;
	int64 last_status;
	int64 silence; /* how long reads have waited since the last message */
	int64 silence_limit;
} SlotReader;

/* The transaction may yet abort, and has no LSN to be skipped by. Or the disk here is full. */
static bool
block_failed(const SlotReader *self, Error *error)
{
	self->block_failure->failed = true;
	self->block_failure->xid = self->blocks.doubted;
	error->retry = true;
	if (self->blocks.doubted != 0)
		return error_wrap(error, "transactions are read only at their commit until one has ended");
	return error_wrap(error, "transactions are read only at their commit from now on");
}

/* The plugin names the transaction that it could not decode, so that "skip" can pass over it. */
static ReadStatus
stream_failed(SlotReader *self, Error *error)
{
	static const char marker[] = "commits at LSN ";
	const char *found;
	char lsn[sizeof(LsnText)];

	if (conn_discard(conn_finish(self->conn, error)))
	{
		error_set(error, "the source ended the stream");
		error->retry = true;
		return READ_FAILED;
	}
	if (self->blocks.in_block && !error->retry && error->kind != ERROR_INTERRUPTED)
	{
		block_failed(self, error);
		return READ_FAILED;
	}
	found = strstr(error->detail, marker);
	/* Not for want of memory or the like, which can be mended without a loss. */
	if (found != NULL && !error->retry && !error_is(error, "53") && !error_is(error, "57") &&
		!error_is(error, "58"))
	{
		found += strlen(marker);
		strlcpy(lsn, found, Min(strspn(found, "0123456789ABCDEF/") + 1, sizeof(lsn)));
		error->lsn = lsn_from(lsn);
		error->kind = ERROR_STOPPED;
		error_hint(error,
				   "Pass over the transaction with \"walferry skip --lsn %s\", then mend the "
				   "value on the source and resync the tables that it changed.",
				   lsn);
	}
	slot_explain(error);
	if (self->decoder->explain != NULL)
		self->decoder->explain(self->decoder, error);
	if (error->sqlstate[0] != '\0')
		error_wrap(error, "the stream from the source failed");
	return READ_FAILED;
}

static bool
handle_message(SlotReader *self, Cursor message, Batch *batch, Error *error)
{
	uint64 kind = cursor_uint(&message, 1);
	Lsn lsn = cursor_uint(&message, 8);
	WallTime sent;

	if (kind == 'k')
	{
		sent = (WallTime) cursor_uint(&message, 8);
		self->reply_wanted |= cursor_uint(&message, 1) != 0;
		/* Under backlog it may have waited in the socket. */
		if (!message.overrun && !self->behind)
			self->stats->source_ahead = sent - clock_wall();
		if (!message.overrun)
			batch_advance(batch, lsn);
	}
	if (kind == 'w')
	{
		cursor_uint(&message, 8);
		sent = (WallTime) cursor_uint(&message, 8);
		if (!message.overrun && !blocks_take(&self->blocks, message, batch, error))
			return (self->blocks.in_block || self->blocks.doubted != 0) &&
				   block_failed(self, error);
		if (self->blocks.in_block)
			self->behind = true;
		else if (batch->transaction_count > 0)
			self->behind =
				sent - batch->transactions[batch->transaction_count - 1].time > BEHIND_MICROS;
	}
	return !message.overrun || error_set(error, "the source sent a message that is cut short");
}

/* Reads from the socket, waiting if it is empty. */
static bool
receive(SlotReader *self, int wait_ms, bool *received, Error *error)
{
	struct pollfd waits[] = {{.fd = PQsocket(self->conn->pg), .events = POLLIN},
							 {.fd = self->wake_pipe[0], .events = POLLIN}};
	int64 start = clock_steady();

	if (self->behind && poll(waits, 1, 0) == 0)
	{
		pg_usleep(GULP_MICROS);
		wait_ms = Max(wait_ms, GULP_PATIENCE_MS);
	}
	if (waits[0].revents == 0 && poll(waits, lengthof(waits), wait_ms) < 0 && errno != EINTR)
		return error_set(error, "could not wait for the source: %m");
	*received = waits[0].revents != 0;
	if (*received)
	{
		self->silence = 0;
		return PQconsumeInput(self->conn->pg) || conn_error(self->conn, NULL, error);
	}
	self->behind = false;
	self->silence += clock_steady() - start;
	if (self->silence < self->silence_limit)
		return true;
	error_set(error, "the connection to the source has gone silent");
	error->retry = true;
	return false;
}

/* Finds where the blamed transaction has ended. The stream does not tell of an abort. */
static bool
watch_blamed(SlotReader *self, const Batch *batch, Error *error)
{
	const Transaction *last =
		batch->transaction_count > 0 ? &batch->transactions[batch->transaction_count - 1] : NULL;
	scoped_string(xids);
	Conn *source;
	bool aborted;

	if (last != NULL && last->xid == self->blamed)
		self->blamed_end = last->end;
	if (self->blamed_end != LSN_NONE || clock_steady() < self->next_blame_poll ||
		(source = lookout_borrow(&self->lookout)) == NULL)
		return true;
	self->next_blame_poll = clock_steady() + BLAME_POLL_MICROS;
	sql_array_add(&xids, text_number(self->blamed).text);
	if (!result_has_rows(conn_select(source, error, any_aborted_sql, sql_array(&xids)), &aborted))
		return false;
	if (aborted)
		self->blamed_end = Max(self->received, (Lsn) self->stats->source_end);
	return true;
}

static bool advance_and_resume(SlotReader *self, Error *error);

static ReadStatus
read_message(ChangeReader *reader, Batch *batch, int wait_ms, Error *error)
{
	SlotReader *self = (SlotReader *) reader;
	char *data = NULL;
	int length;
	bool ok;

	if (unlikely(self->blocks.committed != NULL))
	{
		ReadStatus status = blocks_read(&self->blocks, batch, wait_ms, error);

		self->received = Max(self->received, batch->end);
		return status;
	}
	if (unlikely(self->lookout.taken_for_standby) && !self->on_copy && self->blocks.open == NULL &&
		self->confirmed > self->reported && !batch_is_open(batch) &&
		clock_steady() >= self->next_advance && !advance_and_resume(self, error))
		return READ_FAILED;
	if (unlikely(self->blamed_end != LSN_NONE) && self->confirmed >= self->blamed_end &&
		!batch_is_open(batch))
	{
		log_info("transactions are read while they are open again");
		self->block_failure->failed = false;
		return READ_END;
	}
	length = PQgetCopyData(self->conn->pg, &data, true);

	if (length == 0)
	{
		bool received = false;

		if (!receive(self, wait_ms, &received, error))
			return READ_FAILED;
		return received ? READ_MORE : READ_IDLE;
	}
	if (length < 0)
		return stream_failed(self, error);
	ok = handle_message(self, cursor_make(data, length), batch, error);
	PQfreemem(data);
	self->received = Max(self->received, batch->end);
	if (unlikely(self->blamed != 0) && self->blamed_end == LSN_NONE)
		ok = ok && watch_blamed(self, batch, error);
	return ok ? READ_MORE : READ_FAILED;
}

static bool
send_status(ChangeReader *reader, Lsn durable, Error *error)
{
	SlotReader *self = (SlotReader *) reader;
	int64 now = clock_steady();
	bool was_standby = self->lookout.taken_for_standby;
	/* Written, flushed, applied, and the time. */
	uint64 fields[4] = {[3] = pg_hton64(clock_wall())};
	char message[1 + sizeof(fields) + 1] = {'r'};

	if (self->conn == NULL)
		return true;
	if (!lookout_poll(&self->lookout, error))
	{
		/* At once, since the consumer may be blocked for long before it frees the reader. */
		conn_close(self->conn);
		self->conn = NULL;
		return false;
	}
	if (durable <= self->confirmed && !self->reply_wanted &&
		was_standby == self->lookout.taken_for_standby &&
		now - self->last_status < self->status_interval)
		return true;
	self->confirmed = Max(self->confirmed, durable);
	self->reply_wanted = false;
	self->last_status = now;

	/* Without a flush position a stream is no synchronous standby, and its slot stays. */
	fields[0] = pg_hton64(self->confirmed);
	if (!self->lookout.taken_for_standby)
	{
		fields[1] = fields[2] = fields[0];
		self->reported = self->confirmed;
	}
	memcpy(message + 1, fields, sizeof(fields));
	/* The answer shows that the connection is alive. */
	message[sizeof(message) - 1] = (char) (self->silence > 0);
	/* Never wait: the next read finds out if the stream has ended, and why. */
	if (PQputCopyData(self->conn->pg, message, sizeof(message)) == 1 && PQflush(self->conn->pg) < 0)
		return conn_error(self->conn, NULL, error);
	return true;
}

static void
wake_reader(ChangeReader *reader)
{
	SlotReader *self = (SlotReader *) reader;

	close(self->wake_pipe[1]);
	self->wake_pipe[1] = -1;
}

/*
 * Closing a socket with unread data resets it, and the server could lose our last status. So end
 * our half, and wait a moment for the server to close its own, which also frees the slot.
 */
static void
hang_up(const Conn *conn)
{
	struct pollfd input = {.fd = PQsocket(conn->pg), .events = POLLIN};
	int64 deadline = clock_steady() + 200 * MICROS_PER_MS;
	char discarded[16384];

	if (input.fd < 0 || PQputCopyEnd(conn->pg, NULL) != 1 || PQflush(conn->pg) != 0)
		return;
	if (PQsslInUse(conn->pg) || send(input.fd, "X\0\0\0\4", 5, MSG_NOSIGNAL) != 5)
		shutdown(input.fd, SHUT_WR);
	while (clock_steady() < deadline && poll(&input, 1, 200) > 0 &&
		   recv(input.fd, discarded, sizeof(discarded), 0) > 0)
		continue;
}

static void
end_stream(SlotReader *self)
{
	if (self->conn != NULL && self->last_status != 0)
		hang_up(self->conn);
	conn_close(self->conn);
	self->conn = NULL;
	self->last_status = self->silence = 0;
	blocks_reset(&self->blocks);
}

/* In place of a confirmation, once the stream has ended. */
static bool
advance_slot(SlotReader *self, Error *error)
{
	Conn *source = lookout_borrow(&self->lookout);

	if (source == NULL)
		return true;
	self->reported = self->confirmed;
	return slot_advance(source, self->slot, self->confirmed, error);
}

static void
free_reader(ChangeReader *reader)
{
	SlotReader *self = (SlotReader *) reader;
	Error error;

	end_stream(self);
	if (self->lookout.taken_for_standby && !self->on_copy && self->confirmed > self->reported)
	{
		self->lookout.conn->flags |= CONN_CLEANUP;
		if (!advance_slot(self, &error))
			log_warning("the slot keeps WAL that is no longer needed: %s", error.message);
	}
	lookout_close(&self->lookout);
	self->decoder->free(self->decoder);
	for (size_t i = 0; i < lengthof(self->wake_pipe); i++)
	{
		if (self->wake_pipe[i] >= 0)
			close(self->wake_pipe[i]);
	}
	pg_free(self->slot);
	pg_free(self);
}

/* Frees the statement. */
static bool
run_setting(Conn *conn, char *statement, Error *error)
{
	bool ok = conn_run_script(conn, statement, error);

	pfree(statement);
	return ok;
}

/* The server answers a request for a reply only twice per wal_sender_timeout while it is busy. */
static bool
connect_stream(SlotReader *self, Error *error)
{
	int64 ours = self->endpoint->timeout * MICROS_PER_SECOND;
	int64 theirs;
	scoped_result PGresult *result = NULL;

	bool ok = true;

	self->conn = slot_connect(self->endpoint, self->kind, error);
	if (self->conn == NULL)
		return false;
	result =
		conn_script(self->conn,
					"SELECT setting, (extract(epoch FROM now() - '2000-01-01 UTC') * 1e6)::bigint"
					" FROM pg_settings WHERE name = 'wal_sender_timeout'",
					error);
	if (result == NULL)
		return false;
	theirs = result_int(result, 0, 0) * MICROS_PER_MS;
	self->stats->source_ahead = result_int(result, 0, 1) - clock_wall();

	if (self->decoder->encoding != NULL &&
		!run_setting(self->conn, psprintf("SET client_encoding = '%s'", self->decoder->encoding),
					 error))
		return false;
	if (self->decoder->classify != NULL &&
		!conn_run_script(
			self->conn,
			"SELECT set_config('logical_decoding_work_mem', '" BLOCK_SIZE "', false)"
			" WHERE pg_size_bytes(current_setting('logical_decoding_work_mem')) > pg_size_bytes('" BLOCK_SIZE
			"')",
			error))
		return false;
	self->silence_limit = ours;
	if (theirs == 0 || theirs > ours)
	{
		/* This also has the server free the slot soon after a connection has gone silent. */
		ok = run_setting(
			self->conn, psprintf("SET wal_sender_timeout = '%ds'", self->endpoint->timeout), error);
		theirs = ours;
	}
	self->status_interval = Min(theirs / 4, LONGEST_STATUS_MICROS);
	return ok;
}

static bool
start_streaming(SlotReader *self, Lsn start, Error *error)
{
	const char *slot = self->slot;
	scoped_text char *quoted = sql_name(slot);
	scoped_text char *command = psprintf("START_REPLICATION SLOT %s LOGICAL %s (%s)", quoted,
										 lsn_format(start).text, self->decoder->options);
	bool ok;

	/* The server process of an earlier client may hold the slot a moment longer. */
	for (int tries = 1; !(ok = conn_run_script(self->conn, command, error)); tries++)
	{
		if (!error_is(error, "55006"))
			break;
		error->retry = true;
		if (tries == BUSY_TRIES || !interrupt_sleep(BUSY_PAUSE_MS, error))
			break;
	}
	if (ok)
		return true;
	slot_explain(error);
	return error_wrap(error, "could not start streaming from the slot \"%s\"", slot);
}

/* Only a slot that is not in use can be advanced, and each new stream decodes from its start. */
static bool
advance_and_resume(SlotReader *self, Error *error)
{
	int64 began = clock_steady();

	end_stream(self);
	if (!advance_slot(self, error) || !connect_stream(self, error) ||
		!start_streaming(self, self->received, error))
		return false;
	self->next_advance = began + Max(ADVANCE_MICROS, (clock_steady() - began) * ADVANCE_TIME_SHARE);

	/* While the lookout's session lives, it is the same server with the same history. */
	return self->lookout.lost_at == 0 ? conn_run(self->lookout.conn, error, "SELECT")
									  : conn_error(self->lookout.conn, NULL, error);
}

/* A slot that has confirmed the position vouches for the WAL before it. */
static bool
check_commits(SlotReader *self, const History *history, Lsn position, Error *error)
{
	SlotInfo slot;
	Lsn start;

	/* A hold can keep the position behind a transaction that was passed over. */
	if ((history->commit == LSN_NONE && history->from == LSN_NONE) || history->commit > position)
		return true;
	if (!slot_inspect(self->lookout.conn, self->slot, &slot, error) ||
		!slot_judge(&slot, self->slot, "", position, error))
		return false;
	start = Max(slot.confirmed, history->from);
	if (start >= position)
		return true;

	/* Until the slot was ours, the sender of an earlier client could confirm more. */
	if (!start_streaming(self, start, error) ||
		!slot_inspect(self->lookout.conn, self->slot, &slot, error))
		return false;
	start = Max(slot.confirmed, start);
	if (start < position &&
		!history_check_commits(&self->reader, self->slot, history, start, position, error))
		return false;
	end_stream(self);
	return connect_stream(self, error);
}

static bool
open_stream(SlotReader *self, const SlotStream *stream, History *history, Error *error)
{
	const char *options = self->decoder->options;
	uint64 hash = hash_bytes_extended((const unsigned char *) options, (int) strlen(options),
									  self->decoder->rules);
	Conn *source;

	/* Other options bring other transactions. */
	if (history->options != hash)
		*history = (History){.timeline = history->timeline, .options = hash, .from = stream->start};
	if (!lookout_open(&self->lookout, self->endpoint, error) || !connect_stream(self, error) ||
		!history_check_timeline(self->conn, self->slot, history,
								Max(stream->start, stream->highest), error) ||
		!check_commits(self, history, stream->start, error) ||
		!start_streaming(self, stream->start, error))
		return false;

	/* The server starts at the slot's position, without a word, if that is the later one. */
	source = lookout_borrow(&self->lookout);
	if (source == NULL)
		return conn_error(self->lookout.conn, NULL, error);
	self->received = stream->start;
	self->blocks.offers = stream->offers;
	self->next_advance = clock_steady() + ADVANCE_MICROS;
	return slot_validate(source, self->slot, "", stream->start, error);
}

/* Unlike a new slot, a copy waits for no transaction. */
static bool
open_copy(SlotReader *self, Lsn start, Error *error)
{
	scoped_text char *original = self->slot;
	scoped_string(sql);

	self->slot = NULL;
	if (!lookout_open(&self->lookout, self->endpoint, error) || !connect_stream(self, error))
		return false;
	self->slot = psprintf("walferry_keys_%d", PQbackendPID(self->conn->pg));
	sql_append(&sql, "SELECT pg_copy_logical_replication_slot(%L, %L, true)", original, self->slot);
	if (!conn_run_script(self->conn, sql.data, error))
		return error_wrap(error, "could not copy the replication slot");
	return start_streaming(self, start, error);
}

ChangeReader *
slot_reader_open(const SlotStream *stream, Decoder *decoder, History *history, Error *error)
{
	SlotReader *self = pg_malloc(sizeof(SlotReader));

	*self = (SlotReader){
		.reader = {read_message, send_status, free_reader, wake_reader},
		.endpoint = stream->endpoint,
		.slot = pg_strdup(stream->slot),
		.kind = stream->kind,
		.on_copy = stream->on_copy,
		.stats = stream->stats,
		.decoder = decoder,
		.blocks = {.decoder = decoder, .endpoint = stream->endpoint, .folder = stream->folder},
		.block_failure = stream->block_failure,
		.blamed = stream->block_failure != NULL && stream->block_failure->failed
					  ? stream->block_failure->xid
					  : 0,
		.wake_pipe = {-1, -1}};
	if (pipe(self->wake_pipe) != 0)
		error_set(error, "could not create a pipe: %m");
	else if (stream->on_copy ? open_copy(self, stream->start, error)
							 : open_stream(self, stream, history, error))
		return &self->reader;
	free_reader(&self->reader);
	return NULL;
}
