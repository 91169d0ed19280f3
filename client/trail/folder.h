/*
 * A trail's folder: the names of its segments. The one that capture is writing is NUMBER.open, and
 * sealing renames it to NUMBER.trail. Other files, such as a pump's temporary ones, are ignored.
 */
#ifndef TRAIL_FOLDER_H
#define TRAIL_FOLDER_H

#include "base/files.h"

/* For the caller to free. */
extern char *folder_path(const char *folder, uint64 number, bool sealed);

typedef struct SegmentList
{
	int count;
	uint64 *numbers; /* ascending, each once; for the caller to free */
} SegmentList;

extern bool folder_list(const char *folder, SegmentList *list, Error *error);

/*
 * Creates the folder if need be, and takes the right to write it, until *fd is closed or the
 * process dies. *fd is -1 if another process has it.
 */
extern bool folder_try_lock(const char *folder, int *fd, Error *error);

/* For the holder of that right: removes its file, and the folder if it has no other. */
extern bool folder_remove_lock(const char *folder, Error *error);

#endif
