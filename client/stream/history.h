/*
 * Whether the source's WAL is still the one that a position was read from.
 *
 * An LSN names a place, not what was written there. A standby that is promoted, or a server that is
 * restored from a disk snapshot, can lack the last commits that were read, and then write others in
 * their place. A promotion starts a timeline, whose history says where it forked. A restore keeps
 * the timeline, but takes the slot back too, so the last transaction can be read again: it must be
 * there, with its commit time, and no other may follow it before the position.
 */
#ifndef WALFERRY_STREAM_HISTORY_H
#define WALFERRY_STREAM_HISTORY_H

#include "base/conn.h"
#include "stream/reader.h"
#include "state/history.h"

/* On a connection with CONN_REPLICATION. If the history holds "position", takes over its timeline.
 */
extern bool history_check_timeline(Conn *replication, const char *slot, History *history,
								   Lsn position, Error *error);

/* The same on a connection of its own. */
extern bool history_follow_timeline(const Endpoint *endpoint, const char *slot, History *history,
									Lsn position, Error *error);

/* Reads a stream that starts at history->from or later, at "start", until it reaches the position.
 */
extern bool history_check_commits(ChangeReader *reader, const char *slot, const History *history,
								  Lsn start, Lsn position, Error *error);

/* Notes a whole transaction that has changes. */
static inline void
history_pass(History *history, const Transaction *transaction, Lsn from)
{
	history->from = from;
	history->commit = transaction->lsn;
	history->time = transaction->time;
}

/* From the text of a timeline's history file, which it changes. LSN_NONE if that lacks this one. */
extern Lsn history_timeline_end(char *file, uint32 timeline);

#endif
