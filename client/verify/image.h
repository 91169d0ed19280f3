/*
 * SQL for the image of a row: bytes that are the same on both servers exactly if the target holds
 * what storing the source's row would give, whatever their versions, encodings and collations.
 */
#ifndef VERIFY_IMAGE_H
#define VERIFY_IMAGE_H

#include "verify/view.h"

/* A bytea expression. "only" has a flag per column, or is NULL for all. */
extern void image_append(StringInfo sql, const View *view, const Pair *pair, const TableScan *scan,
						 const bool *only);
/* A bigint expression: the hash of the whole image. */
extern void image_append_hash(StringInfo sql, const View *view, const Pair *pair,
							  const TableScan *scan, int64 seed);
/* A text expression: the value as COPY would print it. */
extern void image_append_text(StringInfo sql, const char *value);
/* " FROM ... WHERE ...", which more conditions can follow after AND. */
extern void image_append_from(StringInfo sql, const TableScan *scan, Side side);

#endif
