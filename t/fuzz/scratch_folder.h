/*
 * A temporary folder, for targets whose readers take files.
 */
#ifndef FUZZ_SCRATCH_FOLDER_H
#define FUZZ_SCRATCH_FOLDER_H

#include "base/files.h"
#include "base/log.h"

static char *scratch_path;

static inline void
scratch_folder_remove(void)
{
	rmtree(scratch_path, true);
}

/* The first call creates it, and silences the warnings about what is in it. */
static inline const char *
scratch_folder(void)
{
	if (scratch_path != NULL)
		return scratch_path;
	scratch_path =
		psprintf("%s/walferry-fuzz.XXXXXX", getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp");
	if (mkdtemp(scratch_path) == NULL || atexit(scratch_folder_remove) != 0)
		abort();
	log_configure(LOG_FORMAT_TEXT, LEVEL_ERROR);
	return scratch_path;
}

/* A string is written as it is, and any other value as JSON. NULL leaves no file. */
static inline void
scratch_folder_put(const char *name, const json_t *contents)
{
	scoped_text char *path = psprintf("%s/%s", scratch_folder(), name);
	scoped_text char *parent = pg_strdup(path);
	scoped_text char *dumped = json_dumps(contents, JSON_ENCODE_ANY);
	Error error;

	get_parent_directory(parent);
	if (pg_mkdir_p(parent, 0700) != 0 || !file_remove(path, &error))
		abort();
	if (contents != NULL &&
		!file_write(path, json_is_string(contents) ? json_string_value(contents) : dumped, &error))
		abort();
}

#endif
