/*
 * A file, with a line for each record.
 *
 * A commit syncs the file, and then stores its length with the notes. What a crash leaves beyond
 * that length is not cut off at once. The feed writes the same bytes again, so they are only
 * compared, and a reader that follows the file sees each line once. The file is cut where they
 * first differ, as at the zeros of a torn write, or when the feed has caught up.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "feed/lines.h"
#include "feed/local_notes.h"

#define BUFFER_BYTES (256 * 1024)
#define COMPARED_BYTES 16384

typedef struct FileOutlet
{
	Outlet outlet;
	const FeedSpec *spec;
	LocalNotes notes;
	int fd;
	int64 number; /* that the file gets when it is full */
	int64 offset; /* of the buffer */
	int64 length; /* of the file, while it is unsettled */
	int64 synced;
	Lines lines;
} FileOutlet;

static bool
read_notes(Outlet *outlet, json_t *notes, Error *error)
{
	return local_notes_read(&((FileOutlet *) outlet)->notes, notes, error);
}

static bool
store(FileOutlet *self, json_t *notes, bool rotating, Error *error)
{
	return local_notes_store(&self->notes, notes,
							 json_pack("{sI sI sb}", "number", (json_int_t) self->number, "length",
									   (json_int_t) self->offset, "rotating", rotating),
							 error);
}

static bool
sync_parent(const FileOutlet *self, Error *error)
{
	scoped_text char *parent = make_absolute_path(self->spec->to);

	get_parent_directory(parent);
	return folder_sync(parent, error);
}

static bool
open_file(FileOutlet *self, int flags, Error *error)
{
	const char *path = self->spec->to;
	struct stat file;

	if (self->fd >= 0)
		close(self->fd);
	self->fd = open(path, O_RDWR | O_CLOEXEC | flags, 0640);
	if (self->fd < 0 && errno == ENOENT && flags == 0)
	{
		error_set(error, "the feed's file \"%s\" is gone", path);
		return error_hint(
			error,
			"Put it back. To go on without it, create an empty one; to start again, use \"walferry drop\" with the same --to.");
	}
	if (self->fd < 0 || fstat(self->fd, &file) != 0)
		return folder_error(error, "open", path);
	self->length = file.st_size;
	return flags == 0 || sync_parent(self, error);
}

/* The notes say that it is under way until it is done, and nothing is written meanwhile. */
static bool
rotate(FileOutlet *self, json_t *checkpoint, Error *error)
{
	const char *path = self->spec->to;
	scoped_text char *full = psprintf("%s.%06lld", path, (long long) self->number);

	if (!open_file(self, O_CREAT, error))
		return false;
	if (self->length > 0 && access(full, F_OK) == 0)
		return error_set(error, "could not rotate \"%s\": \"%s\" exists", path, full);
	if (self->length > 0 && rename(path, full) != 0)
		return folder_error(error, "rename", path);
	self->number++;
	self->offset = self->synced = 0;
	self->outlet.full = false;
	self->outlet.fresh = true;
	return open_file(self, O_CREAT, error) && store(self, checkpoint, false, error);
}

static bool
take(Outlet *outlet, json_t *notes, Error *error)
{
	FileOutlet *self = (FileOutlet *) outlet;
	const json_t *place = self->notes.place;
	const char *path = self->spec->to;
	json_auto_t *checkpoint =
		json_pack("{sO*}", NOTE_CHECKPOINT, json_object_get(notes, NOTE_CHECKPOINT));

	self->number = Max(field_number(place, "number"), 1);
	self->offset = self->synced = field_number(place, "length");
	if (field_flag(place, "rotating"))
		return rotate(self, checkpoint, error);
	if (self->offset == 0 &&
		lsn_from(field_text(json_object_get(notes, NOTE_CHECKPOINT), "lsn")) != LSN_NONE &&
		access(path, F_OK) != 0)
		log_warning("\"%s\" is gone, and the feed goes on where it was in a new file", path);
	if (!open_file(self, self->offset == 0 ? O_CREAT : 0, error))
		return false;
	if (place == NULL && self->length > 0)
	{
		error_set(error, "\"%s\" is not empty, and \"%s\" has no position for it", path,
				  self->notes.folder);
		return error_hint(error,
						  "Move the file away, or give the --state that it was written with.");
	}
	if (self->length == 0 && self->offset > 0)
	{
		log_warning("\"%s\" has been emptied, and the feed goes on where it was", path);
		self->offset = self->synced = 0;
		if (!store(self, checkpoint, false, error))
			return false;
	}
	if (self->length < self->offset)
	{
		error_set(error, "\"%s\" has lost its end", path);
		error_detail(error, "It has " INT64_FORMAT " bytes, and had " INT64_FORMAT ".",
					 self->length, self->offset);
		return error_hint(error,
						  "Restore it, or start again after \"walferry drop\" with the same --to.");
	}
	outlet->fresh = self->offset == 0;
	outlet->unsettled = self->length > self->offset;
	return true;
}

static bool
cut(FileOutlet *self, Error *error)
{
	self->outlet.unsettled = false;
	return ftruncate(self->fd, self->offset) == 0 ||
		   folder_error(error, "truncate", self->spec->to);
}

/* Passes over the bytes that the file has already. */
static bool
skip_same(FileOutlet *self, const char **data, int64 *length, Error *error)
{
	while (self->outlet.unsettled && *length > 0)
	{
		char there[COMPARED_BYTES];
		ssize_t count = pread(self->fd, there, Min(*length, COMPARED_BYTES), self->offset);

		if (count < 0)
			return folder_error(error, "read", self->spec->to);
		if (count == 0 || memcmp(there, *data, count) != 0)
			return cut(self, error);
		*data += count;
		*length -= count;
		self->offset += count;
		self->outlet.unsettled = self->offset < self->length;
	}
	return true;
}

static bool
write_bytes(Outlet *outlet, const char *data, int64 length, Error *error)
{
	FileOutlet *self = (FileOutlet *) outlet;

	if (!skip_same(self, &data, &length, error))
		return false;
	while (length > 0)
	{
		ssize_t count = pwrite(self->fd, data, length, self->offset);

		if (count < 0)
			return folder_error(error, "write", self->spec->to);
		data += count;
		length -= count;
		self->offset += count;
	}
	return true;
}

static bool
flush(Outlet *outlet, Error *error)
{
	return lines_flush(&((FileOutlet *) outlet)->lines, error);
}

static bool
put(Outlet *outlet, const Record *record, Error *error)
{
	FileOutlet *self = (FileOutlet *) outlet;
	int64 limit = self->spec->rotate_size;

	if (!lines_put(&self->lines, record->value, error))
		return false;
	outlet->full = limit > 0 && self->offset + self->lines.buffer.len >= limit;
	return true;
}

static bool
settle(Outlet *outlet, Error *error)
{
	return flush(outlet, error) && (!outlet->unsettled || cut((FileOutlet *) outlet, error));
}

static bool
commit(Outlet *outlet, json_t *notes, Lsn position, bool patient pg_attribute_unused(),
	   Error *error)
{
	FileOutlet *self = (FileOutlet *) outlet;
	json_auto_t *checkpoint =
		json_pack("{sO}", NOTE_CHECKPOINT, json_object_get(notes, NOTE_CHECKPOINT));

	if (!(outlet->full ? settle(outlet, error) : flush(outlet, error)))
		return false;
	if (self->offset != self->synced && fdatasync(self->fd) != 0)
		return folder_error(error, "sync", self->spec->to);
	self->synced = self->offset;
	if (!store(self, notes, outlet->full, error))
		return false;
	outlet->durable = position;
	return !outlet->full || rotate(self, checkpoint, error);
}

static bool
forget(Outlet *outlet, json_t *notes pg_attribute_unused(), Error *error)
{
	return local_notes_remove(&((FileOutlet *) outlet)->notes, error);
}

static void
free_outlet(Outlet *outlet)
{
	FileOutlet *self = (FileOutlet *) outlet;

	if (self->fd >= 0)
		close(self->fd);
	local_notes_free(&self->notes);
	pfree(self->lines.buffer.data);
	pg_free(self);
}

Outlet *
outlet_file(const FeedSpec *spec, const char *folder)
{
	FileOutlet *self = pg_malloc(sizeof(FileOutlet));

	*self = (FileOutlet){.outlet = {.read = read_notes,
									.take = take,
									.put = put,
									.flush = flush,
									.commit = commit,
									.settle = settle,
									.forget = forget,
									.free = free_outlet},
						 .spec = spec,
						 .notes = {.folder = folder},
						 .fd = -1};
	self->lines = (Lines){.outlet = &self->outlet, .write = write_bytes, .size = BUFFER_BYTES};
	initStringInfo(&self->lines.buffer);
	return &self->outlet;
}
