/*
 * A trail as a sink, for "capture".
 *
 * The trail is its own record of progress, and the slot is told only what is durable there. A copy
 * goes in at exactly its snapshot's LSN, so a target that meets it has just the snapshot's schema.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "sink/appending.h"
#include "stream/exclusions.h"
#include "trail/folder.h"
#include "trail/reader.h"
#include "trail/tail.h"
#include "trail/writer.h"

#define LOCK_PAUSE_MS 100

typedef struct TrailSink
{
	AppendingSink appending;
	int lock; /* a file descriptor, or -1 */
	char name[NAMEDATALEN];

	/* Of one attempt. */
	TrailWriter writer;
	StringInfoData dump; /* of the copy's last snapshot */
} TrailSink;

static TrailWriter *
writer_of(Sink *sink)
{
	return &((TrailSink *) sink)->writer;
}

/* A folder that is missing is created later, and any other fault is reported then. */
void
sink_trail_recall_name(ReplicationSpec *spec, char name[NAMEDATALEN])
{
	TrailTables tables = {0};
	Error error;
	Tail tail;

	if (spec->name_given)
		return;
	if (tail_find(spec->trail, &tail, &error) &&
		trail_tables_read(tail.trail_tables.data, tail.trail_tables.len, &tables) &&
		tables.owns_slot)
	{
		strlcpy(name, tables.name, NAMEDATALEN);
		spec->name = name;
	}
	trail_tables_free(&tables);
	pg_free(tail.path);
	pfree(tail.trail_tables.data);
}

static bool
reserve(Sink *sink, Error *error)
{
	TrailSink *self = (TrailSink *) sink;
	const char *folder = sink->spec->trail;

	/* A limit on the size of files is a full disk, not a reason to die. */
	(void) signal(SIGXFSZ, SIG_IGN);
	for (;;)
	{
		if (!folder_try_lock(folder, &self->lock, error))
			return false;
		if (self->lock >= 0)
			break;
		if (!sink->spec->standby)
		{
			error_set_kind(error, ERROR_IN_USE, "another capture is writing trail \"%s\"", folder);
			return error_hint(error, "Stop it, or wait as a hot spare with --standby.");
		}
		if (!atomic_exchange(&sink->stats->waiting, true))
			log_info("another capture is writing trail \"%s\"; waiting as a hot spare", folder);
		if (!interrupt_sleep(LOCK_PAUSE_MS, error))
			return false;
	}
	sink->stats->waiting = false;
	/* A spare may have begun to wait before the trail had a name. */
	sink_trail_recall_name(sink->spec, self->name);
	return true;
}

static bool
load_tables(TrailWriter *writer, const ReplicationSpec *spec, Error *error)
{
	const StringInfoData *text = appender_tables(writer->appender);

	return (appender_position(writer->appender) == LSN_NONE && text->len == 0) ||
		   trail_tables_read(text->data, text->len, &writer->trail_tables) ||
		   error_set(error, "trail \"%s\" has no valid list of tables", spec->trail);
}

static bool
refresh(Sink *sink, Error *error pg_attribute_unused())
{
	appending_refresh((AppendingSink *) sink, appender_position(writer_of(sink)->appender));
	return true;
}

static bool
open_sink(Sink *sink, Error *error)
{
	AppendingSink *self = (AppendingSink *) sink;
	const ReplicationSpec *spec = sink->spec;
	TrailWriter *writer = writer_of(sink);

	sink->folder = spec->trail;
	snprintf(self->label, sizeof(self->label), "trail \"%s\"", spec->trail);
	*writer = (TrailWriter){.appender = appender_open(spec->trail, spec->segment_size, error),
							.source = sink->source,
							.stats = sink->stats,
							.mapping = &spec->mapping,
							.segment_size = spec->segment_size,
							.max_rate = spec->max_rate,
							.segment_age = MICROS_PER_SECOND * spec->segment_age,
							.warned_large_objects = spec->large_objects};
	return writer->appender != NULL && load_tables(writer, spec, error) &&
		   appending_open(self, appender_position(writer->appender), error) &&
		   trail_warn_large_objects(writer, error);
}

/* The usual way to start again is for a target. */
static void
advise(Sink *sink, Error *error)
{
	if (!error->retry && error->kind != ERROR_INTERRUPTED && error->sqlstate[0] == '\0')
		error_hint(
			error,
			"Check that --source is the trail's database. If the end of trail \"%s\" was lost, restore it. Otherwise run \"walferry drop\", and capture into an empty folder.",
			sink->spec->trail);
}

static bool
store_tables(AppendingSink *self, Error *error)
{
	TrailWriter *writer = writer_of(&self->sink);

	return trail_write_tables(writer, error) && appender_sync(writer->appender, error);
}

/* The list of tables has the timeline, and the last transaction is in the trail itself. */
static bool
load_history(Sink *sink, History *history, Lsn *highest, Error *error)
{
	TrailWriter *writer = writer_of(sink);
	SlotInfo slot;

	*history = writer->trail_tables.history;
	*highest = appender_position(writer->appender);
	return *highest == LSN_NONE ||
		   (slot_inspect(sink->source, sink->spec->name, &slot, error) &&
			appender_sync(writer->appender, error) &&
			trail_find_last_commit(sink->spec->trail, &writer->trail_tables, slot.confirmed,
								   *highest, history, error));
}

static bool
store_history(Sink *sink, const History *loaded pg_attribute_unused(), const History *history,
			  Error *error)
{
	writer_of(sink)->trail_tables.history =
		(History){.timeline = history->timeline, .options = history->options};
	return trail_write_tables(writer_of(sink), error);
}

static bool
seal(AppendingSink *self, Error *error)
{
	return trail_seal(writer_of(&self->sink), error);
}

static bool
describe(AppendingSink *appending, const CopySource *source, Error *error)
{
	TrailSink *self = (TrailSink *) appending;

	pg_free(self->dump.data);
	initStringInfo(&self->dump);
	if (!source->read_dump(source->context, &self->dump, error) ||
		!extract_define(source->extract, true, error))
		return false;
	exclusions_learn(appending->tables->bindings, self->writer.mapping, &source->manifest->listing);
	return true;
}

static bool
write_copy(AppendingSink *appending, const Manifest *manifest, Error *error)
{
	TrailSink *self = (TrailSink *) appending;
	bool ok = trail_write_copy(&self->writer, manifest, &self->dump, &appending->staging, error) &&
			  appender_sync(self->writer.appender, error);

	pg_free(self->dump.data);
	self->dump.data = NULL;
	return ok;
}

static bool
forgo_copy(AppendingSink *self, const Manifest *manifest, Error *error)
{
	return trail_forgo_copy(writer_of(&self->sink), manifest, error);
}

static ChangeWriter *
open_writer(Sink *sink, const Goal *goal, Error *error pg_attribute_unused())
{
	return trail_write_changes(writer_of(sink), goal);
}

static bool
finish(Sink *sink, Lsn until pg_attribute_unused(), Error *error)
{
	if (!trail_seal(writer_of(sink), error))
		return false;
	log_info("captured up to %s", lsn_format(appender_position(writer_of(sink)->appender)).text);
	return true;
}

static void
close_sink(Sink *sink, Error *failure)
{
	/* The reader suggests "skip", which is for targets. */
	if (failure != NULL && failure->kind == ERROR_STOPPED &&
		strstr(failure->hint, "walferry skip") != NULL)
		error_hint(
			failure,
			"A trail cannot pass over a transaction. Mend the value on the source, run \"walferry drop\", and capture into an empty folder.");
	if (failure != NULL && failure->no_room)
		error_detail(failure, "\"walferry prune-trail\" can make some.");
	trail_tables_free(&writer_of(sink)->trail_tables);
	appender_free(writer_of(sink)->appender);
	appending_close((AppendingSink *) sink);
}

/*
 * Seals the last segment, so that a pump delivers everything. It opens the trail afresh, since the
 * attempt may have ended within a block.
 */
static void
end_trail(TrailSink *self)
{
	const ReplicationSpec *spec = self->appending.sink.spec;
	TrailWriter *writer = &self->writer;
	Error error = {0};
	bool started;

	*writer = (TrailWriter){.appender = appender_open(spec->trail, PG_INT64_MAX, &error),
							.mapping = &spec->mapping};
	started = writer->appender != NULL && appender_position(writer->appender) != LSN_NONE;
	if (started && interrupt_requested() && appender_age(writer->appender) >= 0)
	{
		writer->source = conn_open(spec->source, CONN_SOURCE | CONN_CLEANUP, &error);
		if (writer->source == NULL || !trail_write_sequences(writer, &error))
			log_warning("the trail ends without the last values of sequences: %s", error.message);
	}
	if (writer->appender == NULL ||
		!(started ? appender_seal(writer->appender, &error) : load_tables(writer, spec, &error)))
		log_warning("the last segment stays open: %s", error.message);
	else if (!started)
		appending_leave_first_copy(&self->appending, appending_keeps_staged(&self->appending));
	trail_tables_free(&writer->trail_tables);
	appender_free(writer->appender);
	conn_close(writer->source);
}

static void
leave(Sink *sink)
{
	TrailSink *self = (TrailSink *) sink;

	if (self->appending.fits)
		end_trail(self);
	if (self->lock >= 0)
		close(self->lock);
	pg_free(self->dump.data);
}

Sink *
sink_trail(void)
{
	TrailSink *self = pg_malloc(sizeof(TrailSink));

	*self = (TrailSink){.appending = {.sink = {.reserve = reserve,
											   .open = open_sink,
											   .refresh = refresh,
											   .load_history = load_history,
											   .store_history = store_history,
											   .advise = advise,
											   .open_writer = open_writer,
											   .finish = finish,
											   .close = close_sink,
											   .leave = leave},
									  .written = "captured",
									  .writing = "capturing",
									  .tables = &self->writer.trail_tables,
									  .store_tables = store_tables,
									  .before_copy = seal,
									  .describe = describe,
									  .write_copy = write_copy,
									  .forgo_copy = forgo_copy},
						.lock = -1};
	appending_init(&self->appending);
	return &self->appending.sink;
}
