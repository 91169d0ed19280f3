/*
 * Making apply wait at an exact position: the target's half of the barrier.
 *
 * Apply moves the position only by an UPDATE that checks hold_at in the same row, first in each of
 * its transactions, so it cannot overshoot. A hold lasts as long as the session that took it: apply
 * clears one whose advisory lock is gone. There is one hold at a time per name.
 */
#ifndef STATE_HOLD_H
#define STATE_HOLD_H

#include "base/conn.h"

/* Waits for any other hold and for apply's transaction, then holds apply where it is. */
extern bool hold_begin(Conn *target, const char *name, Error *error);
/* Lets apply go on to exactly this record boundary, which then becomes its position. */
extern bool hold_move(Conn *target, const char *name, Lsn lsn, Error *error);
extern bool hold_end(Conn *target, const char *name, Error *error);

/* For apply: clears a hold whose session has gone. */
extern bool hold_expire(Conn *target, const char *name, Error *error);

#endif
