/*
 * Whole files and folders, and making them durable.
 */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <jansson.h>

#include "base/error.h"

/* Appends the file, or so many of its last bytes. Sets errno, which is ENOENT if there is none. */
extern bool file_read(const char *path, int most, StringInfo out, Error *error);

/* Sets errno too. */
extern bool file_write(const char *path, const char *text, Error *error);
/* Durably, so that a crash leaves the old contents or the new. */
extern bool file_replace(const char *path, const char *text, Error *error);
/* Unless it is gone. */
extern bool file_remove(const char *path, Error *error);

/* With those above it, unless it is there. */
extern bool folder_create(const char *folder, int mode, Error *error);

/* Makes the folder's entries durable, or a file's contents. */
extern bool folder_sync(const char *folder, Error *error);
/* The same for all that is within it. */
extern bool folder_sync_tree(const char *folder, Error *error);

/* Durably puts one file in the place of another. */
extern bool folder_move(const char *from, const char *to, Error *error);

/* Replaces the file durably, so that a crash leaves the old contents or the new. */
extern bool folder_write_json(const char *path, const json_t *json, Error *error);

/* Fails with "could not ACTION "PATH": reason" from errno; with "retry" if the disk is full. */
extern bool folder_error(Error *error, const char *action, const char *path);

#endif
