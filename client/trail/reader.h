/*
 * The ChangeReader of a trail.
 */
#ifndef TRAIL_READER_H
#define TRAIL_READER_H

#include "stream/reader.h"
#include "trail/scan.h"

/*
 * Gives the transactions that commit after "start". It passes over the copies at or before
 * "copied", and ends before any other.
 */
extern ChangeReader *trail_reader_open(const Trail *trail, Lsn start, Lsn copied, Error *error);

/* After READ_END: the first segment of the copy that it ended before, or 0. */
extern uint64 trail_reader_copy_ahead(const ChangeReader *reader);

#endif
