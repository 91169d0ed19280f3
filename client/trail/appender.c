/*
 * Appends blocks to a trail.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/log.h"
#include "trail/folder.h"
#include "trail/segment.h"
#include "trail/appender.h"

#define COMPRESSION_LEVEL 1

struct Appender
{
	const char *folder;
	int64 segment_size;
	SegmentHeader header; /* of the open segment, or of the next */
	char *path;			  /* of the open segment; NULL without one */
	int fd;				  /* -1 also while one that was found has not been cut back */
	Place end;
	Lsn position;
	int64 opened;
	bool within_transaction;
	bool unsynced;
	bool folder_unsynced;

	/* What was found in the open segment. */
	bool found_roster;
	bool found_seal;

	StringInfoData roster;
	StringInfoData out;
	char *compressed;
	ZSTD_CCtx *zstd;
};

/* Finds the last boundary, and the last roster up to there. */
static bool
survey_segment(Appender *appender, Segment *segment, Error *error)
{
	Place at = segment->first;
	Place roster = {0};
	Place kept_roster = {0};
	SegmentStatus status = SEGMENT_OK;
	bool continues = false;
	Frame frame;

	appender->end = at;
	appender->position = segment->header.start;
	appender->found_seal = false;
	while (!appender->found_seal)
	{
		Place start = at;

		status = segment_frame(segment, &at, &frame, error);
		if (status != SEGMENT_OK)
			break;
		if (frame.kind == BLOCK_ROSTER && !continues)
			roster = start;
		continues = frame.flags & FRAME_CONTINUES;
		if (frame.flags & FRAME_BOUNDARY)
		{
			appender->end = at;
			appender->position = frame.position;
			appender->found_seal = frame.kind == BLOCK_SEAL;
			kept_roster = roster;
		}
	}
	if (status == SEGMENT_FAILED)
		return false;
	if (segment->sealed && !appender->found_seal)
		return segment_damaged(segment, at.offset, "it ends before its seal", error);

	appender->found_roster = kept_roster.offset != 0;
	status = appender->found_roster
				 ? segment_block(segment, &kept_roster, &frame, &appender->roster, error)
				 : SEGMENT_OK;
	if (status == SEGMENT_SHORT)
		return segment_damaged(segment, kept_roster.offset, "the roster is cut short", error);
	return status == SEGMENT_OK;
}

/* SEGMENT_SHORT if there is no such segment, or only an open one without a header. */
static SegmentStatus
adopt_segment(Appender *appender, uint64 number, const TrailId *id, Error *error)
{
	Segment segment = {0};
	SegmentStatus status = segment_open(&segment, appender->folder, number, id, error);

	if (status == SEGMENT_SHORT && segment.exists && segment.sealed)
	{
		segment_damaged(&segment, 0, "it has no header", error);
		status = SEGMENT_FAILED;
	}
	if (status == SEGMENT_OK && !survey_segment(appender, &segment, error))
		status = SEGMENT_FAILED;
	if (status == SEGMENT_OK)
	{
		pg_free(appender->path);
		appender->path = segment.sealed ? NULL : pg_strdup(segment.path);
		appender->header = segment.header;
		if (segment.sealed)
		{
			appender->header.number++;
			appender->header.copy = LSN_NONE;
		}
	}
	segment_close(&segment);
	return status;
}

static bool
recover(Appender *appender, Error *error)
{
	SegmentList list;
	bool ok = folder_list(appender->folder, &list, error);
	bool adopted = false;

	/* The one before the last too, since a crash may have left the last without a roster. */
	for (int i = Max(list.count - 2, 0); ok && i < list.count; i++)
	{
		TrailId id = appender->header.id;
		SegmentStatus status =
			adopt_segment(appender, list.numbers[i], adopted ? &id : NULL, error);

		ok = status != SEGMENT_FAILED;
		adopted |= status == SEGMENT_OK;
	}
	if (ok && !adopted && list.count > 0 && list.numbers[list.count - 1] != 1)
		ok = error_set(error, "trail \"%s\" has no readable segment", appender->folder);
	if (ok && !adopted && getentropy(&appender->header.id, sizeof(TrailId)) != 0)
		ok = error_set(error, "could not generate the identity of a trail: %m");
	pg_free(list.numbers);
	return ok;
}

Appender *
appender_open(const char *folder, int64 segment_size, Error *error)
{
	Appender *appender = pg_malloc(sizeof(Appender));

	/* The last process may have died between a rename and its sync. */
	*appender = (Appender){.folder = folder,
						   .segment_size = segment_size,
						   .header = {.number = 1},
						   .fd = -1,
						   .opened = clock_steady(),
						   .folder_unsynced = true,
						   .compressed = pg_malloc(FRAME_MAX_SIZE),
						   .zstd = ZSTD_createCCtx()};
	initStringInfo(&appender->roster);
	initStringInfo(&appender->out);
	if (appender->zstd == NULL ? error_set(error, "out of memory") : recover(appender, error))
		return appender;
	appender_free(appender);
	return NULL;
}

void
appender_free(Appender *appender)
{
	if (appender == NULL)
		return;
	if (appender->fd >= 0)
		close(appender->fd);
	ZSTD_freeCCtx(appender->zstd);
	pg_free(appender->compressed);
	pg_free(appender->path);
	pfree(appender->roster.data);
	pfree(appender->out.data);
	pg_free(appender);
}

Lsn
appender_position(const Appender *appender)
{
	return appender->position;
}

int64
appender_age(const Appender *appender)
{
	return appender->path != NULL ? clock_steady() - appender->opened : -1;
}

bool
appender_full(const Appender *appender)
{
	return appender->path != NULL && appender->end.offset >= appender->segment_size;
}

const StringInfoData *
appender_roster(const Appender *appender)
{
	return &appender->roster;
}

/* Writes the output buffer, whose last header gives this link. */
static bool
write_out(Appender *appender, uint32 link, Error *error)
{
	appender->unsynced = true;
	for (int done = 0; done < appender->out.len;)
	{
		ssize_t written = pwrite(appender->fd, appender->out.data + done, appender->out.len - done,
								 appender->end.offset + done);

		if (written < 0 && errno != EINTR)
			return folder_error(error, "write", appender->path);
		done += (int) Max(written, 0);
	}
	appender->end = (Place){appender->end.offset + appender->out.len, link};
	resetStringInfo(&appender->out);
	return true;
}

static bool
write_frame(Appender *appender, Frame frame, const char *data, Error *error)
{
	/* It fails unless the result is smaller. */
	size_t size = frame.size == 0
					  ? 0
					  : ZSTD_compressCCtx(appender->zstd, appender->compressed, frame.size - 1,
										  data, frame.size, COMPRESSION_LEVEL);
	uint32 link;

	frame.stored = frame.size;
	if (size != 0 && !ZSTD_isError(size))
	{
		frame.flags |= FRAME_COMPRESSED;
		frame.stored = (uint32) size;
		data = appender->compressed;
	}
	frame.checksum = trail_checksum(data, frame.stored);
	frame.previous = appender->end.link;
	link = frame_encode(&appender->out, &frame);
	appendBinaryStringInfo(&appender->out, data, (int) frame.stored);
	return write_out(appender, link, error);
}

static bool
write_block(Appender *appender, BlockKind kind, const char *data, int length, Lsn position,
			Error *error)
{
	appender->within_transaction = position == WITHIN_TRANSACTION;
	for (; length > FRAME_MAX_SIZE; data += FRAME_MAX_SIZE, length -= FRAME_MAX_SIZE)
		if (!write_frame(appender,
						 (Frame){.kind = kind,
								 .flags = FRAME_CONTINUES,
								 .size = FRAME_MAX_SIZE,
								 .position = appender->position},
						 data, error))
			return false;

	if (!appender->within_transaction)
		appender->position = position;
	return write_frame(appender,
					   (Frame){.kind = kind,
							   .flags = appender->within_transaction ? 0 : FRAME_BOUNDARY,
							   .size = length,
							   .position = appender->position},
					   data, error);
}

static bool
write_roster(Appender *appender, Error *error)
{
	return write_block(appender, BLOCK_ROSTER, appender->roster.data, appender->roster.len,
					   appender->within_transaction ? WITHIN_TRANSACTION : appender->position,
					   error);
}

static bool
sync_files(Appender *appender, Error *error)
{
	if (appender->unsynced && fdatasync(appender->fd) != 0)
	{
		/* The kernel may have dropped the pages and still show them, so trying again is unsafe. */
		folder_error(error, "sync", appender->path);
		error->retry = false;
		return false;
	}
	if (appender->folder_unsynced && !folder_sync(appender->folder, error))
		return false;
	appender->unsynced = appender->folder_unsynced = false;
	return true;
}

/* Once it has its seal: only a whole and durable file gets the sealed name. */
static bool
close_segment(Appender *appender, Error *error)
{
	char *sealed = folder_path(appender->folder, appender->header.number, true);
	bool ok = sync_files(appender, error) && (rename(appender->path, sealed) == 0 ||
											  folder_error(error, "rename", appender->path));

	if (ok)
		log_debug("sealed \"%s\" at %s", sealed, lsn_format(appender->position).text);
	pfree(sealed);
	close(appender->fd);
	appender->fd = -1;
	pg_free(appender->path);
	appender->path = NULL;
	appender->header.number++;
	return ok && folder_sync(appender->folder, error);
}

/* Cuts an open segment that was found back to its last boundary. A copy cannot be resumed. */
static bool
repair(Appender *appender, Error *error)
{
	bool in_copy = appender->header.copy != LSN_NONE;

	if (appender->path == NULL || appender->fd >= 0)
		return true;
	appender->fd = open(appender->path, O_WRONLY | O_CLOEXEC);
	if (appender->fd < 0 || ftruncate(appender->fd, appender->end.offset) != 0)
		return folder_error(error, "cut back", appender->path);
	appender->unsynced = true;
	appender->header.copy = LSN_NONE;

	if (!appender->found_seal && !appender->found_roster && !write_roster(appender, error))
		return false;
	if (!appender->found_seal && in_copy &&
		!write_block(appender, BLOCK_SEAL, "", 0, appender->position, error))
		return false;
	return !(appender->found_seal || in_copy) || close_segment(appender, error);
}

static bool
require_segment(Appender *appender, Error *error)
{
	if (!repair(appender, error))
		return false;
	if (appender->path != NULL)
		return true;

	appender->path = folder_path(appender->folder, appender->header.number, false);
	appender->fd = open(appender->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
	if (appender->fd < 0)
		return folder_error(error, "create", appender->path);
	appender->folder_unsynced = true;
	appender->opened = clock_steady();
	appender->end = (Place){0};
	appender->header.format = TRAIL_FORMAT;
	appender->header.start = appender->position;
	return write_out(appender, segment_header_encode(&appender->out, &appender->header), error) &&
		   write_roster(appender, error);
}

bool
appender_add(Appender *appender, BlockKind kind, const char *data, int length, Lsn position,
			 Error *error)
{
	return require_segment(appender, error) &&
		   write_block(appender, kind, data, length, position, error);
}

bool
appender_set_roster(Appender *appender, const char *roster, Error *error)
{
	if (strcmp(roster, appender->roster.data) == 0)
		return true;
	if (!repair(appender, error))
		return false;
	resetStringInfo(&appender->roster);
	appendStringInfoString(&appender->roster, roster);
	return appender->path != NULL ? write_roster(appender, error)
								  : require_segment(appender, error);
}

bool
appender_set_copy(Appender *appender, Lsn copy, Error *error)
{
	if (!appender_seal(appender, error))
		return false;
	appender->header.copy = copy;
	return true;
}

bool
appender_sync(Appender *appender, Error *error)
{
	return repair(appender, error) && sync_files(appender, error);
}

bool
appender_seal(Appender *appender, Error *error)
{
	Assert(!appender->within_transaction);
	return repair(appender, error) &&
		   (appender->path == NULL ||
			(write_block(appender, BLOCK_SEAL, "", 0, appender->position, error) &&
			 close_segment(appender, error)));
}
