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
#include "trail/writer.h"

#define COMPRESSION_LEVEL 1

struct Writer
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
	bool found_ledger;
	bool found_seal;

	StringInfoData ledger;
	StringInfoData out;
	char *compressed;
	ZSTD_CCtx *zstd;
};

/* Finds the last boundary, and the last ledger up to there. */
static bool
survey_segment(Writer *writer, Segment *segment, Error *error)
{
	Place at = segment->first;
	Place ledger = {0};
	Place kept_ledger = {0};
	SegmentStatus status = SEGMENT_OK;
	bool continues = false;
	Frame frame;

	writer->end = at;
	writer->position = segment->header.start;
	writer->found_seal = false;
	while (!writer->found_seal)
	{
		Place start = at;

		status = segment_frame(segment, &at, &frame, error);
		if (status != SEGMENT_OK)
			break;
		if (frame.kind == BLOCK_LEDGER && !continues)
			ledger = start;
		continues = frame.flags & FRAME_CONTINUES;
		if (frame.flags & FRAME_BOUNDARY)
		{
			writer->end = at;
			writer->position = frame.position;
			writer->found_seal = frame.kind == BLOCK_SEAL;
			kept_ledger = ledger;
		}
	}
	if (status == SEGMENT_FAILED)
		return false;
	if (segment->sealed && !writer->found_seal)
		return segment_damaged(segment, at.offset, "it ends before its seal", error);

	writer->found_ledger = kept_ledger.offset != 0;
	status = writer->found_ledger
				 ? segment_block(segment, &kept_ledger, &frame, &writer->ledger, error)
				 : SEGMENT_OK;
	if (status == SEGMENT_SHORT)
		return segment_damaged(segment, kept_ledger.offset, "the ledger is cut short", error);
	return status == SEGMENT_OK;
}

/* SEGMENT_SHORT if there is no such segment, or only an open one without a header. */
static SegmentStatus
adopt_segment(Writer *writer, uint64 number, const TrailId *id, Error *error)
{
	Segment segment = {0};
	SegmentStatus status = segment_open(&segment, writer->folder, number, id, error);

	if (status == SEGMENT_SHORT && segment.exists && segment.sealed)
	{
		segment_damaged(&segment, 0, "it has no header", error);
		status = SEGMENT_FAILED;
	}
	if (status == SEGMENT_OK && !survey_segment(writer, &segment, error))
		status = SEGMENT_FAILED;
	if (status == SEGMENT_OK)
	{
		pg_free(writer->path);
		writer->path = segment.sealed ? NULL : pg_strdup(segment.path);
		writer->header = segment.header;
		if (segment.sealed)
		{
			writer->header.number++;
			writer->header.copy = LSN_NONE;
		}
	}
	segment_close(&segment);
	return status;
}

static bool
recover(Writer *writer, Error *error)
{
	SegmentList list;
	bool ok = folder_list(writer->folder, &list, error);
	bool adopted = false;

	/* The one before the last too, since a crash may have left the last without a ledger. */
	for (int i = Max(list.count - 2, 0); ok && i < list.count; i++)
	{
		TrailId id = writer->header.id;
		SegmentStatus status = adopt_segment(writer, list.numbers[i], adopted ? &id : NULL, error);

		ok = status != SEGMENT_FAILED;
		adopted |= status == SEGMENT_OK;
	}
	if (ok && !adopted && list.count > 0 && list.numbers[list.count - 1] != 1)
		ok = error_set(error, "trail \"%s\" has no readable segment", writer->folder);
	if (ok && !adopted && !pg_strong_random(&writer->header.id, sizeof(TrailId)))
		ok = error_set(error, "could not generate the identity of a trail");
	pg_free(list.numbers);
	return ok;
}

Writer *
writer_open(const char *folder, int64 segment_size, Error *error)
{
	Writer *writer = pg_malloc(sizeof(Writer));

	/* The last process may have died between a rename and its sync. */
	*writer = (Writer){.folder = folder,
					   .segment_size = segment_size,
					   .header = {.number = 1},
					   .fd = -1,
					   .opened = clock_steady(),
					   .folder_unsynced = true,
					   .compressed = pg_malloc(FRAME_MAX_SIZE),
					   .zstd = ZSTD_createCCtx()};
	initStringInfo(&writer->ledger);
	initStringInfo(&writer->out);
	if (writer->zstd == NULL ? error_set(error, "out of memory") : recover(writer, error))
		return writer;
	writer_free(writer);
	return NULL;
}

void
writer_free(Writer *writer)
{
	if (writer == NULL)
		return;
	if (writer->fd >= 0)
		close(writer->fd);
	ZSTD_freeCCtx(writer->zstd);
	pg_free(writer->compressed);
	pg_free(writer->path);
	pfree(writer->ledger.data);
	pfree(writer->out.data);
	pg_free(writer);
}

Lsn
writer_position(const Writer *writer)
{
	return writer->position;
}

int64
writer_age(const Writer *writer)
{
	return writer->path != NULL ? clock_steady() - writer->opened : -1;
}

bool
writer_full(const Writer *writer)
{
	return writer->path != NULL && writer->end.offset >= writer->segment_size;
}

const StringInfoData *
writer_ledger(const Writer *writer)
{
	return &writer->ledger;
}

/* Writes the output buffer, whose last header gives this link. */
static bool
write_out(Writer *writer, uint32 link, Error *error)
{
	writer->unsynced = true;
	for (int done = 0; done < writer->out.len;)
	{
		ssize_t written = pwrite(writer->fd, writer->out.data + done, writer->out.len - done,
								 writer->end.offset + done);

		if (written < 0 && errno != EINTR)
			return folder_error(error, "write", writer->path);
		done += (int) Max(written, 0);
	}
	writer->end = (Place){writer->end.offset + writer->out.len, link};
	resetStringInfo(&writer->out);
	return true;
}

static bool
write_frame(Writer *writer, Frame frame, const char *data, Error *error)
{
	/* It fails unless the result is smaller. */
	size_t size = frame.size == 0 ? 0
								  : ZSTD_compressCCtx(writer->zstd, writer->compressed,
													  frame.size - 1, data, frame.size,
													  COMPRESSION_LEVEL);
	uint32 link;

	frame.stored = frame.size;
	if (size != 0 && !ZSTD_isError(size))
	{
		frame.flags |= FRAME_COMPRESSED;
		frame.stored = (uint32) size;
		data = writer->compressed;
	}
	frame.checksum = trail_checksum(data, frame.stored);
	frame.previous = writer->end.link;
	link = frame_encode(&writer->out, &frame);
	appendBinaryStringInfo(&writer->out, data, (int) frame.stored);
	return write_out(writer, link, error);
}

static bool
write_block(Writer *writer, BlockKind kind, const char *data, int length, Lsn position, Error *error)
{
	writer->within_transaction = position == WITHIN_TRANSACTION;
	for (; length > FRAME_MAX_SIZE; data += FRAME_MAX_SIZE, length -= FRAME_MAX_SIZE)
		if (!write_frame(writer,
						 (Frame){.kind = kind,
								 .flags = FRAME_CONTINUES,
								 .size = FRAME_MAX_SIZE,
								 .position = writer->position},
						 data, error))
			return false;

	if (!writer->within_transaction)
		writer->position = position;
	return write_frame(writer,
					   (Frame){.kind = kind,
							   .flags = writer->within_transaction ? 0 : FRAME_BOUNDARY,
							   .size = length,
							   .position = writer->position},
					   data, error);
}

static bool
write_ledger(Writer *writer, Error *error)
{
	return write_block(writer, BLOCK_LEDGER, writer->ledger.data, writer->ledger.len,
					   writer->within_transaction ? WITHIN_TRANSACTION : writer->position, error);
}

static bool
sync_files(Writer *writer, Error *error)
{
	if (writer->unsynced && fdatasync(writer->fd) != 0)
	{
		/* The kernel may have dropped the pages and still show them, so trying again is unsafe. */
		folder_error(error, "sync", writer->path);
		error->retry = false;
		return false;
	}
	if (writer->folder_unsynced && !folder_sync(writer->folder, error))
		return false;
	writer->unsynced = writer->folder_unsynced = false;
	return true;
}

/* Once it has its seal: only a whole and durable file gets the sealed name. */
static bool
close_segment(Writer *writer, Error *error)
{
	char *sealed = folder_path(writer->folder, writer->header.number, true);
	bool ok = sync_files(writer, error) &&
			  (rename(writer->path, sealed) == 0 || folder_error(error, "rename", writer->path));

	if (ok)
		log_debug("sealed \"%s\" at %s", sealed, lsn_format(writer->position).text);
	pfree(sealed);
	close(writer->fd);
	writer->fd = -1;
	pg_free(writer->path);
	writer->path = NULL;
	writer->header.number++;
	return ok && folder_sync(writer->folder, error);
}

/* Cuts an open segment that was found back to its last boundary. A copy cannot be resumed. */
static bool
repair(Writer *writer, Error *error)
{
	bool in_copy = writer->header.copy != LSN_NONE;

	if (writer->path == NULL || writer->fd >= 0)
		return true;
	writer->fd = open(writer->path, O_WRONLY | O_CLOEXEC);
	if (writer->fd < 0 || ftruncate(writer->fd, writer->end.offset) != 0)
		return folder_error(error, "cut back", writer->path);
	writer->unsynced = true;
	writer->header.copy = LSN_NONE;

	if (!writer->found_seal && !writer->found_ledger && !write_ledger(writer, error))
		return false;
	if (!writer->found_seal && in_copy &&
		!write_block(writer, BLOCK_SEAL, "", 0, writer->position, error))
		return false;
	return !(writer->found_seal || in_copy) || close_segment(writer, error);
}

static bool
require_segment(Writer *writer, Error *error)
{
	if (!repair(writer, error))
		return false;
	if (writer->path != NULL)
		return true;

	writer->path = folder_path(writer->folder, writer->header.number, false);
	writer->fd = open(writer->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
	if (writer->fd < 0)
		return folder_error(error, "create", writer->path);
	writer->folder_unsynced = true;
	writer->opened = clock_steady();
	writer->end = (Place){0};
	writer->header.format = TRAIL_FORMAT;
	writer->header.start = writer->position;
	return write_out(writer, segment_header_encode(&writer->out, &writer->header), error) &&
		   write_ledger(writer, error);
}

bool
writer_append(Writer *writer, BlockKind kind, const char *data, int length, Lsn position,
			  Error *error)
{
	return require_segment(writer, error) &&
		   write_block(writer, kind, data, length, position, error);
}

bool
writer_set_ledger(Writer *writer, const char *ledger, Error *error)
{
	if (strcmp(ledger, writer->ledger.data) == 0)
		return true;
	if (!repair(writer, error))
		return false;
	resetStringInfo(&writer->ledger);
	appendStringInfoString(&writer->ledger, ledger);
	return writer->path != NULL ? write_ledger(writer, error) : require_segment(writer, error);
}

bool
writer_set_copy(Writer *writer, Lsn copy, Error *error)
{
	if (!writer_seal(writer, error))
		return false;
	writer->header.copy = copy;
	return true;
}

bool
writer_sync(Writer *writer, Error *error)
{
	return repair(writer, error) && sync_files(writer, error);
}

bool
writer_seal(Writer *writer, Error *error)
{
	Assert(!writer->within_transaction);
	return repair(writer, error) &&
		   (writer->path == NULL ||
			(write_block(writer, BLOCK_SEAL, "", 0, writer->position, error) &&
			 close_segment(writer, error)));
}
