/*
 * Where the rows are that may differ. When many do, every bucket of a digest has one, and the
 * second pass would hash and sort whole tables. So the first pass gives the hash and the ctid of
 * each row instead. The client sums those into far more buckets, and keeps them in a temporary
 * file.
 */
#ifndef VERIFY_PLACES_H
#define VERIFY_PLACES_H

#include "verify/verify.h"

/* A row's hash and ctid, as their send functions write them. */
#define PLACE_BYTES 14

/* Starts out as all zeroes. For one thread at a time. */
typedef struct Places
{
	FILE *file;
	int64 bytes;
	bool abandoned; /* the file would be too large, or cannot be written */
} Places;

static inline int64
places_hash(const unsigned char *row)
{
	uint64 hash = 0;

	for (int i = 0; i < 8; i++)
		hash = hash << 8 | row[i];
	return (int64) hash;
}

extern void places_add(Places *places, const Pair *pair, TableScan *scan, const unsigned char *rows,
					   size_t bytes);

/* Once the buckets are complete: sets each scan's places, unless they are too many. Closes the
 * file. */
extern void places_finish(Places *places, Plan *plan);

#endif
