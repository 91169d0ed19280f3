/*
 * Finds where a key last occurs in a file of keys, which has one in each line. The file and the
 * hash table are mapped from disk, so that neither has to fit in memory.
 */
#ifndef TRAIL_KEY_INDEX_H
#define TRAIL_KEY_INDEX_H
#include "base/error.h"

/* A zeroed one has no keys. */
typedef struct KeyIndex
{
	const char *keys;
	int64 length;
	uint64 *slots; /* an offset plus one, or 0 */
	uint64 slot_count;
} KeyIndex;

/* Of the lines between these offsets. Its table is a temporary file in the folder. */
extern bool key_index_open(KeyIndex *index, const char *path, int64 first, int64 end,
						   const char *folder, Error *error);
extern void key_index_close(KeyIndex *index);

/* Refuses a file of keys in this folder, with the remedy. Returns false. */
extern bool key_index_damaged(const char *folder, Error *error);

/* The length of the line at this offset, with its newline. */
extern int key_index_line(const KeyIndex *index, int64 offset);

/* The key ends in a newline. -1 if it is not there. */
extern int64 key_index_find(const KeyIndex *index, const char *key, int length);

#endif
