/*
 * What verify compares: a table of the target, and the source tables whose rows go there.
 */
#ifndef VERIFY_PAIR_H
#define VERIFY_PAIR_H

#include <jansson.h>

#include "config/subset.h"

typedef enum Side
{
	SIDE_SOURCE,
	SIDE_TARGET
} Side;

#define SIDES 2

/* One table to read. */
typedef struct TableScan
{
	const Table *table;
	const char *condition; /* which of its rows count; NULL for all */
	const Subset *subset;  /* its filter on the source, and its marks on the target, narrow that */
	const char
		*places; /* from digest_compare: NULL, or an array with the ctid of each suspect row */
	const TableColumn **columns; /* in the pair's order */
	/* Conditions that split it in place of ranges of pages, and the size of each. */
	int range_count;
	const char **ranges;
	int64 range_bytes;
} TableScan;

typedef enum Mismatch
{
	MISMATCH_MISSING, /* only the source has the row */
	MISMATCH_EXTRA,	  /* only the target */
	MISMATCH_CHANGED  /* both have its key */
} Mismatch;

#define MISMATCHES 3

typedef struct Pair
{
	int scan_count[SIDES]; /* the target's is 1, or 0 if it lacks the table */
	TableScan *scans[SIDES];
	TableName target;
	int column_count;
	bool *key;	  /* per column; NULL without a key */
	bool by_keys; /* its conditions pick a few rows, and hold only on the views' own connections */
	bool unfollowed; /* the stream does not keep it in step: it is unlogged, or has no key */
	bool unlogged;
	bool partial; /* a column is left out, since only some of the source tables have it */
	bool expected[MISMATCHES]; /* these follow from "operations", and do not count */
	/* A difference other than in rows, or why they could not be compared. To be freed. */
	char *problem;

	/* From digest_compare. A row's bucket is given by the low bits of its hash. */
	int64 rows[SIDES];
	int bucket_count;
	uint64 *buckets; /* not zero where the sides disagree */
	bool suspect;
	bool unreadable;

	/* From narrow_pair. */
	int64 mismatches[MISMATCHES];
	json_t *samples; /* the first of them: {kind, key or row, count} */

	bool repaired;
} Pair;

static inline int64
pair_mismatches(const Pair *pair)
{
	return pair->mismatches[MISMATCH_MISSING] + pair->mismatches[MISMATCH_EXTRA] +
		   pair->mismatches[MISMATCH_CHANGED];
}

static inline bool
pair_differs(const Pair *pair)
{
	return pair->problem != NULL || pair_mismatches(pair) > 0;
}

#endif
