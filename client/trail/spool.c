#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "trail/folder.h"
#include "trail/segment.h"
#include "trail/spool.h"
#include "trail/tail.h"

#define SEGMENT_BYTES (INT64CONST(64) * 1024 * 1024)
#define FIRST_CHANGES 2

static bool
examine(Spool *spool, Error *error)
{
	scoped(segment_close) Segment segment = {0};
	scoped(trail_tables_free) TrailTables tables = {0};
	Tail tail;
	bool ok = tail_find(spool->trail.folder, &tail, error);

	if (ok && (segment_open(&segment, spool->trail.folder, FIRST_CHANGES, &tail.header.id, error) !=
				   SEGMENT_OK ||
			   !trail_tables_read(tail.trail_tables.data, tail.trail_tables.len, &tables)))
		ok = error_set(error, "its beginning is missing");
	if (ok)
	{
		spool->trail.id = tail.header.id;
		spool->oldest = segment.header.start;
		spool->end = tail.position;
		spool->history = (History){.timeline = tables.history.timeline};
	}
	pg_free(tail.path);
	pfree(tail.trail_tables.data);
	return ok;
}

void
spool_find(const char *folder, Spool *spool)
{
	Error error;

	*spool = (Spool){.trail = {.folder = folder}};
	if (access(folder, F_OK) == 0 && !examine(spool, &error))
		log_warning("the spool in \"%s\" is damaged: %s", folder, error.message);
}

/* Adds up the sizes of its segments, and may remove them. */
static bool
visit_segments(const char *folder, bool removes, int64 *bytes, Error *error)
{
	SegmentList list;
	bool ok = folder_list(folder, &list, error);

	*bytes = 0;
	for (int i = 0; ok && i < 2 * list.count; i++)
	{
		scoped_text char *path = folder_path(folder, list.numbers[i / 2], i % 2 == 0);
		struct stat file;

		if (stat(path, &file) != 0)
			continue;
		*bytes += file.st_size;
		ok = !removes || unlink(path) == 0 || folder_error(error, "remove", path);
	}
	pg_free(list.numbers);
	return ok;
}

void
spool_remove(const char *folder)
{
	int64 bytes;
	Error error;

	if (access(folder, F_OK) == 0 &&
		!(visit_segments(folder, true, &bytes, &error) &&
		  (rmdir(folder) == 0 || folder_error(&error, "remove", folder))))
		log_warning("%s", error.message);
}

bool
spool_note_timeline(TrailWriter *writer, uint32 timeline, Error *error)
{
	writer->trail_tables.decoder = DECODER_WALFERRY;
	writer->trail_tables.history.timeline = timeline;
	return trail_write_tables(writer, error);
}

bool
spool_create(Spool *spool, Lsn start, uint32 timeline, Error *error)
{
	const char *folder = spool->trail.folder;
	TrailWriter writer = {0};
	bool ok;

	spool_remove(folder);
	spool->end = LSN_NONE;
	ok = folder_create(folder, 0700, error) &&
		 (writer.appender = appender_open(folder, SEGMENT_BYTES, error)) != NULL &&
		 spool_note_timeline(&writer, timeline, error) &&
		 appender_add(writer.appender, BLOCK_CHANGES, "", 0, start, error) &&
		 appender_seal(writer.appender, error) &&
		 appender_add(writer.appender, BLOCK_CHANGES, "", 0, start, error) &&
		 appender_sync(writer.appender, error) && examine(spool, error);
	appender_free(writer.appender);
	return ok;
}

ChangeWriter *
spool_open_writer(const Spool *spool, int64 size, TrailWriter *writer, Error *error)
{
	int64 used;

	*writer = (TrailWriter){.stats = stats_create(),
							.segment_size = SEGMENT_BYTES,
							.segment_age = PG_INT64_MAX,
							.spools = true};
	if (!visit_segments(spool->trail.folder, false, &used, error) ||
		(writer->appender = appender_open(spool->trail.folder, SEGMENT_BYTES, error)) == NULL)
		return NULL;
	appender_limit(writer->appender, size - used);
	return trail_write_changes(writer, &(Goal){.until = LSN_MAX});
}

void
spool_close_writer(TrailWriter *writer, ChangeWriter *changes)
{
	Error unused;

	if (changes != NULL)
		changes->close(changes, WRITE_ENDED, &unused);
	pg_free(changes);
	appender_free(writer->appender);
	stats_free(writer->stats);
}
