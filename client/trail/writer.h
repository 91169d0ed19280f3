/*
 * Appends blocks to a trail. The caller holds the folder's lock.
 *
 * Segments are sealed only at boundaries, so that a transaction never spans two. What a crash
 * leaves of one is then at the end of the open segment, where it can be cut off.
 */
#ifndef TRAIL_WRITER_H
#define TRAIL_WRITER_H

#include "base/error.h"
#include "trail/format.h"

typedef struct Writer Writer;

/*
 * Finds the trail's last boundary, or makes up the identity of a new trail. It changes nothing: the
 * first write or sync cuts the trail back, and until then the caller can refuse it as it is.
 * After any failure a writer is of no use but to be freed.
 */
extern Writer *writer_open(const char *folder, int64 segment_size, Error *error);
extern void writer_free(Writer *writer);

/* At the last boundary; LSN_NONE until a copy has ended. */
extern Lsn writer_position(const Writer *writer);
/* How long the open segment has been so, in microseconds; -1 without one. */
extern int64 writer_age(const Writer *writer);
/* Whether the open segment has reached its size. */
extern bool writer_full(const Writer *writer);

/*
 * Appends a block. If it ends between transactions, "position" is the trail's there, and otherwise
 * WITHIN_TRANSACTION.
 */
#define WITHIN_TRANSACTION LSN_MAX
extern bool writer_append(Writer *writer, BlockKind kind, const char *data, int length,
						  Lsn position, Error *error);

/* The ledger starts every segment. Empty in a new trail. */
extern const StringInfoData *writer_ledger(const Writer *writer);
/* Appends it if it differs. Within a transaction, it counts only together with that. */
extern bool writer_set_ledger(Writer *writer, const char *ledger, Error *error);

/* Seals the open segment. Those that follow are of the copy at this LSN; LSN_NONE: of changes. */
extern bool writer_set_copy(Writer *writer, Lsn copy, Error *error);

/* Makes everything durable, with the folder's entries. */
extern bool writer_sync(Writer *writer, Error *error);
/* At a boundary. It syncs too, and does nothing without an open segment. */
extern bool writer_seal(Writer *writer, Error *error);

#endif
