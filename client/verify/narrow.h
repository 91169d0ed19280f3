/*
 * The second pass, for a suspect pair: each server sorts the rows of the buckets that disagree by
 * the image of their key, and the two streams are merged. The client holds a few rows at a time.
 */
#ifndef VERIFY_NARROW_H
#define VERIFY_NARROW_H

#include "verify/plan.h"

/*
 * Gets each mismatch, as fields of COPY's text format. "place" is the target row's tableoid and
 * ctid; "values" are the source row's, each after a tab. One is NULL where there is no such row.
 */
typedef bool (*MismatchSink)(void *context, const char *place, const char *values, Error *error);

/* Counts the pair's mismatches, and keeps at most this many samples. The sink may be NULL. */
extern bool narrow_pair(const Plan *plan, View *views, Pair *pair, int samples, MismatchSink sink,
						void *context, Error *error);

#endif
