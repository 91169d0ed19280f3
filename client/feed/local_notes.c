#include "postgres_fe.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "feed/local_notes.h"

#define LOCAL_FORMAT 1
#define ALL_NOTES "%s/notes.json"
#define CHECKPOINT "%s/checkpoint.json"

static bool
read_file(LocalNotes *self, const char *path, Error *error)
{
	json_auto_t *stored = NULL;
	json_error_t problem;

	if (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
		return true;
	stored = json_load_file(path, 0, &problem);
	if (stored == NULL)
		return error_set(error, "could not read \"%s\": %s", path, problem.text);
	if (field_number(stored, "format") != LOCAL_FORMAT)
		return error_set(error, "\"%s\" is damaged, or of a later release", path);
	if (field_number(stored, "serial") <= self->serial)
		return true;
	self->serial = field_number(stored, "serial");
	json_decref(self->place);
	self->place = json_incref(json_object_get(stored, "place"));
	notes_update(self->notes, json_object_get(stored, "notes"));
	return true;
}

bool
local_notes_read(LocalNotes *self, json_t *notes, Error *error)
{
	scoped_text char *all = psprintf(ALL_NOTES, self->folder);
	scoped_text char *checkpoint = psprintf(CHECKPOINT, self->folder);

	self->notes = json_object();
	if (!read_file(self, all, error) || (self->serial > 0 && !read_file(self, checkpoint, error)))
		return false;
	json_object_update(notes, self->notes);
	return true;
}

bool
local_notes_store(LocalNotes *self, json_t *changes, json_t *place, Error *error)
{
	bool whole = self->serial == 0 || json_object_size(changes) > 1;
	scoped_text char *checkpoint = psprintf(CHECKPOINT, self->folder);
	scoped_text char *all = psprintf(ALL_NOTES, self->folder);
	json_auto_t *stored = NULL;

	/* One of an earlier feed would have a higher serial number. */
	if (self->serial == 0 && unlink(checkpoint) != 0 && errno != ENOENT)
		return folder_error(error, "remove", checkpoint);
	notes_update(self->notes, changes);
	json_decref(self->place);
	self->place = place;
	stored =
		json_pack("{si sI sO* sO}", "format", LOCAL_FORMAT, "serial", (json_int_t) ++self->serial,
				  "place", place, "notes", whole ? self->notes : changes);
	return folder_write_json(whole ? all : checkpoint, stored, error);
}

bool
local_notes_remove(const LocalNotes *self, Error *error)
{
	scoped_text char *all = psprintf(ALL_NOTES, self->folder);
	scoped_text char *checkpoint = psprintf(CHECKPOINT, self->folder);

	if (unlink(all) != 0 && errno != ENOENT)
		return folder_error(error, "remove", all);
	return unlink(checkpoint) == 0 || errno == ENOENT || folder_error(error, "remove", checkpoint);
}

void
local_notes_free(LocalNotes *self)
{
	json_decref(self->notes);
	json_decref(self->place);
}
