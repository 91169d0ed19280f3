/*
 * While nothing applies, the spool is filled from the replication's slot, which is told what is on
 * disk there. The slot is then ahead of the position, and a note on the target says so beforehand.
 * Apply later reads the spool up to its end, and the slot from there.
 *
 * Beside apply, the spool is filled from a temporary copy of the slot. The slot itself is held back
 * to what is in the spool, and is never ahead of the position.
 *
 * A spool that is full or cannot be written just ends, and the source keeps the rest. One that
 * turns out damaged is removed. What needed its changes then does without: a table starts over, and
 * where the slot is ahead of the position, the target is compared with a new snapshot and mended.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "replication/backlog.h"
#include "replication/origin.h"
#include "state/notes.h"
#include "stream/intake.h"
#include "stream/history.h"
#include "trail/reader.h"
#include "trail/spool.h"
#include <unistd.h>

#define RECONNECT_MS 500
#define MOST_MISSES 5

struct Backlog
{
	Replication *replication;
	const char *encoding;
	bool beside;
	char *folder; /* or NULL */
	Spool spool;
	Lsn oldest;

	Endpoint source; /* with "stopping" as its abort flag */
	bool has_thread;
	pthread_t thread;
	atomic_bool stopping;
	atomic_bool growing;
	atomic_bool damaged;
	_Atomic Lsn end; /* what is on disk */
};

/* Reads the spool, and then a copy of the slot. */
typedef struct ChainReader
{
	ChangeReader reader;
	Backlog *backlog;
	bool to_spool_end;	   /* and no further */
	ChangeReader *spooled; /* one of these two is NULL */
	ChangeReader *live;
	Lsn received;
	int misses; /* of what is on disk, in a row */
} ChainReader;

/* The slot may have been told of later changes, and its copy would pass over them without a word.
 */
static ChangeReader *
open_slot_copy(const Backlog *self, const Endpoint *source, Lsn after, Error *error)
{
	ChangeReader *reader =
		slot_open_reader(self->replication, source, self->encoding, after, true, error);
	scoped_conn Conn *conn = reader != NULL ? conn_open(source, CONN_SOURCE, error) : NULL;

	if (conn != NULL && slot_validate(conn, self->replication->spec.name, "", after, error))
		return reader;
	if (reader != NULL)
		reader->free(reader);
	return NULL;
}

static ReadStatus
spool_failed(Backlog *self, Error *error)
{
	if (error->kind == ERROR_INTERRUPTED)
		return READ_FAILED;
	self->damaged = true;
	error->retry = true;
	error_wrap(error, "the spool is damaged");
	return READ_FAILED;
}

static ReadStatus
read_chain(ChangeReader *reader, Batch *batch, int wait_ms, Error *error)
{
	ChainReader *self = (ChainReader *) reader;
	Backlog *backlog = self->backlog;
	bool growing = backlog->growing;
	Lsn end = backlog->end;
	ReadStatus status;

	if (self->live != NULL)
		return self->live->read(self->live, batch, wait_ms, error);
	if (self->received >= end && !growing && !batch_is_open(batch))
	{
		if (self->to_spool_end)
			return READ_END;
		self->live =
			open_slot_copy(backlog, backlog->replication->spec.source, self->received, error);
		return self->live != NULL ? READ_MORE : READ_FAILED;
	}
	status = self->spooled->read(self->spooled, batch, wait_ms, error);
	self->received = Max(self->received, batch->end);
	self->misses = status == READ_MORE || self->received >= end ? 0 : self->misses + 1;
	if (status != READ_FAILED && self->misses < MOST_MISSES)
		return status;
	if (status != READ_FAILED)
		error_set(error, "it ends at %s, and had the changes up to %s",
				  lsn_format(self->received).text, lsn_format(end).text);
	return spool_failed(backlog, error);
}

static bool
confirm_chain(ChangeReader *reader, Lsn durable, Error *error)
{
	ChangeReader *live = ((ChainReader *) reader)->live;

	return live == NULL || live->confirm(live, durable, error);
}

static void
free_chain(ChangeReader *reader)
{
	ChainReader *self = (ChainReader *) reader;

	self->spooled->free(self->spooled);
	if (self->live != NULL)
		self->live->free(self->live);
	pg_free(self);
}

static ChangeReader *
open_chain(Backlog *backlog, Lsn after, bool to_spool_end, Error *error)
{
	ChainReader chain = {
		.reader = {.read = read_chain, .confirm = confirm_chain, .free = free_chain},
		.backlog = backlog,
		.to_spool_end = to_spool_end,
		.spooled = trail_reader_open(&backlog->spool.trail, after, LSN_NONE, error),
		.received = after};

	if (chain.spooled != NULL)
		return memcpy(pg_malloc(sizeof(chain)), &chain, sizeof(chain));
	spool_failed(backlog, error);
	return NULL;
}

static ChangeReader *
open_changes(void *context, Lsn after, Error *error)
{
	Backlog *self = context;

	if (self->spool.end != LSN_NONE && after >= self->spool.oldest &&
		(self->growing || after < self->end))
		return open_chain(self, after, false, error);
	return open_slot_copy(self, self->replication->spec.source, after, error);
}

ChangeSource
backlog_changes(Backlog *self)
{
	return (ChangeSource){.context = self,
						  .oldest = self->oldest,
						  .endpoint = self->replication->spec.source,
						  .folder = self->has_thread ? self->folder : NULL,
						  .open = open_changes};
}

/* Returns false if it is the source that has failed, and true if the spool has, or is to stop. */
static bool
pump(Backlog *self, Intake *intake, ChangeWriter *writer, Error *error)
{
	while (!self->stopping && writer->flush(writer, error) == WRITE_MORE)
	{
		Batch *batch = NULL;

		self->end = writer->durable;
		intake_confirm(intake, writer->durable);
		if (self->beside)
			beside_release(self->replication, writer->durable);
		if (intake_take(intake, writer->tick_ms, &batch, error) == READ_FAILED)
			return false;
		if (writer->write(writer, batch, error) != WRITE_MORE)
			break;
	}
	return true;
}

/* The source may have failed over since the spool was last written. */
static bool
follow_timeline(Backlog *self, TrailWriter *files, Error *error)
{
	History *history = &self->spool.history;

	return history_follow_timeline(&self->source, self->replication->spec.name, history,
								   appender_position(files->appender), error) &&
		   spool_note_timeline(files, history->timeline, error);
}

/* Returns whether to try again. */
static bool
fill_once(Backlog *self, Error *error)
{
	TrailWriter files;
	ChangeWriter *writer =
		spool_open_writer(&self->spool, self->replication->spec.spool_size, &files, error);
	ChangeReader *reader = NULL;
	bool source_failed = writer != NULL;

	if (writer != NULL && follow_timeline(self, &files, error))
	{
		Lsn start = appender_position(files.appender);

		reader = self->beside ? open_slot_copy(self, &self->source, start, error)
							  : slot_open_reader(self->replication, &self->source, self->encoding,
												 start, false, error);
	}
	if (reader != NULL)
	{
		Intake *intake = intake_start(reader, INTAKE_DEFAULT_ROWS);

		source_failed = !pump(self, intake, writer, error);
		intake_stop(intake);
		reader->free(reader);
	}
	spool_close_writer(&files, writer);
	return source_failed && error->retry && !self->stopping;
}

static void *
fill(void *argument)
{
	Backlog *self = argument;
	Error error = {0};

	while (fill_once(self, &error) && interrupt_sleep(RECONNECT_MS, &error))
		log_debug("the spool's stream starts again: %s", error.message);
	self->growing = false;
	if (self->stopping || interrupt_requested())
		return NULL;
	error_set(&error, "the spool takes no more changes, which now wait in the source's WAL: %s",
			  strstr(error.message, strerror(EFBIG)) != NULL ? "it has reached --spool-size"
															 : error.message);
	log_report(LEVEL_WARNING, &error);
	return NULL;
}

/* By the source's cluster and the slot, so that replications can share --spool. */
static bool
choose_folder(Backlog *self, const SlotInfo *slot, Error *error)
{
	const Replication *replication = self->replication;
	const ReplicationSpec *spec = &replication->spec;
	char *base;

	if (!note_get(replication->target, spec->name, NOTE_SPOOL, &self->folder, error))
		return false;
	if (spec->spool == NULL || (self->folder != NULL && access(self->folder, F_OK) == 0))
		return true;
	base = make_absolute_path(spec->spool);
	pg_free(self->folder);
	self->folder = psprintf("%s/%s.%s", base, spec->name, slot->system);
	free(base);
	return true;
}

/* A spool is of use if the slot can go on where it ends, on the same history. */
static bool
find_spool(Backlog *self, const SlotInfo *slot, Error *error)
{
	const ReplicationSpec *spec = &self->replication->spec;
	Spool *spool = &self->spool;

	if (self->folder != NULL)
		spool_find(self->folder, spool);
	if (spool->end < slot->confirmed)
		spool->end = LSN_NONE;
	if (spool->end != LSN_NONE &&
		!history_follow_timeline(spec->source, spec->name, &spool->history, spool->end, error))
	{
		if (error->kind != ERROR_SLOT_LOST)
			return false;
		spool->end = LSN_NONE;
	}
	spool->trail.follow = true;
	spool->trail.timeout = spec->network_timeout;
	self->end = spool->end;
	self->oldest = spool->end != LSN_NONE ? Min(spool->oldest, slot->confirmed) : slot->confirmed;
	return true;
}

static bool
start_filling(Backlog *self, const SlotInfo *slot, Error *error)
{
	Replication *replication = self->replication;
	const char *name = replication->spec.name;
	History history = {0};

	if (!conn_run_script(replication->target, "BEGIN;" STATE_COMMIT_DURABLY, error) ||
		!note_set(replication->target, name, NOTE_SPOOL, self->folder, error) ||
		(!self->beside && !note_set(replication->target, name, NOTE_SPOOLED, "on", error)) ||
		!conn_run_script(replication->target, "COMMIT", error))
		return false;
	replication->moved = true;
	if (self->spool.end == LSN_NONE &&
		!(history_follow_timeline(replication->spec.source, name, &history, slot->confirmed,
								  error) &&
		  spool_create(&self->spool, slot->confirmed, history.timeline, error)))
		return error_wrap(error, "could not begin the spool");
	self->end = self->spool.end;
	self->growing = true;
	self->has_thread = thread_start(&self->thread, fill, self, error);
	return self->has_thread;
}

static Backlog *
open_backlog(Replication *replication, SlotInfo *slot, Error *error)
{
	Backlog *self = pg_malloc(sizeof(Backlog));

	*self = (Backlog){.replication = replication,
					  .encoding =
						  replication->target != NULL ? replication->target->kept_encoding : NULL,
					  .beside = replication->sink->beside,
					  .source = *replication->spec.source};
	self->source.abort = &self->stopping;
	*slot = (SlotInfo){0};
	replication->decoder = replication->state.decoder;
	if (replication->target == NULL ||
		(slot_inspect(replication->source, replication->spec.name, slot, error) &&
		 choose_folder(self, slot, error) && find_spool(self, slot, error)))
		return self;
	backlog_end(self, true);
	return NULL;
}

/* The direction back of a pair cannot be recovered, so its slot is never let ahead. */
Backlog *
backlog_begin(Replication *replication, Error *error)
{
	SlotInfo slot;
	Backlog *self = open_backlog(replication, &slot, error);

	if (self == NULL || replication->spec.spool == NULL || replication->target == NULL)
		return self;
	if (replication->state.two_way && !self->beside)
	{
		log_warning(
			"this copy of a two-way pair does not use --spool: changes wait in the source's WAL");
		return self;
	}
	if (start_filling(self, &slot, error))
		return self;
	backlog_end(self, true);
	return NULL;
}

void
backlog_end(Backlog *self, bool needed)
{
	if (self == NULL)
		return;
	self->stopping = true;
	if (self->has_thread)
		pthread_join(self->thread, NULL);
	if (self->folder != NULL && (self->damaged || (!needed && self->beside)))
		spool_remove(self->folder);
	pg_free(self->folder);
	pg_free(self);
}

static bool
forget_spool(Replication *replication, const char *folder, Error *error)
{
	replication->moved = true;
	if (!note_set(replication->target, replication->spec.name, NOTE_SPOOLED, NULL, error))
		return false;
	if (folder != NULL)
		spool_remove(folder);
	return true;
}

/* Only "run" begins a recovery: another verb may just be on another machine. */
static bool
take_loss(const Backlog *self, const SlotInfo *slot, Error *error)
{
	Replication *replication = self->replication;
	scoped_text char *message =
		psprintf("the changes from %s to %s were in the spool \"%s\", which is gone or damaged",
				 lsn_format(replication->state.position).text, lsn_format(slot->confirmed).text,
				 self->folder);

	if (!replication->is_run)
	{
		error_set(error, "%s", message);
		return error_hint(
			error,
			"Use \"walferry run\" on the machine that has the spool. Anywhere else it mends the target from the source.");
	}
	if (!state_warn(replication->target, replication->spec.name, message, error) ||
		!recover_request(replication, error))
		return false;
	error_set_kind(error, ERROR_CAUSE_GONE, "a recovery is due");
	error->retry = true;
	return false;
}

static WriteStatus
apply_spool(Backlog *self, Goal goal, Error *error)
{
	Replication *replication = self->replication;
	ChangeReader *reader;
	WriteStatus status;
	History history;
	Lsn highest;

	if (!replication->sink->load_history(replication->sink, &history, &highest, error))
		return WRITE_FAILED;
	reader = open_chain(self, replication->state.position, true, error);
	if (reader == NULL)
		return WRITE_FAILED;
	log_info("applying the spool, from %s to %s", lsn_format(replication->state.position).text,
			 lsn_format(self->end).text);
	goal.history = &history;
	goal.defer_copies |= goal.copy_beside != NULL;
	status = write_and_confirm(replication, reader, &goal, error);
	reader->free(reader);
	return status == WRITE_ENDED ? WRITE_MORE : status;
}

WriteStatus
backlog_apply(Replication *replication, Goal goal, Error *error)
{
	Lsn position = replication->state.position;
	WriteStatus status = WRITE_FAILED;
	SlotInfo slot;
	Backlog *self = open_backlog(replication, &slot, error);

	if (self == NULL)
		return WRITE_FAILED;
	if (position >= slot.confirmed)
		status = forget_spool(replication, self->folder, error) ? WRITE_MORE : WRITE_FAILED;
	else if (position >= self->oldest)
		status = apply_spool(self, goal, error);
	else
		take_loss(self, &slot, error);
	backlog_end(self, true);
	return status;
}

bool
backlog_drop(Conn *target, const char *name, Error *error)
{
	scoped_text char *folder = NULL;

	if (!note_get(target, name, NOTE_SPOOL, &folder, error))
		return false;
	if (folder != NULL)
		spool_remove(folder);
	return true;
}
