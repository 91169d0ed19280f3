/*
 * Moving a replication forward from its slot, for "run" and for the verbs that need it at a position.
 */
#ifndef COMMAND_FOLLOW_H
#define COMMAND_FOLLOW_H

#include "command/options.h"
#include "stream/reader.h"

/* Loads the state, and says to use "run" first if there is none. */
extern bool follow_require(Conn *target, const char *name, Replication *replication, Error *error);

/*
 * Returns once the position has reached this record boundary and no table waits for a copy. If a
 * "run" is going it waits for that; otherwise, or if that one ends, it does the work itself. Under
 * a hold, a table that had to be copied meanwhile has a copy LSN beyond the position.
 */
extern bool follow_drain(const Options *options, Lsn lsn, Error *error);

/*
 * Copies what is left and applies until there, on connections that the caller has opened. The
 * target's has CONN_WRITER and holds the name's lock.
 */
extern bool follow_until(Conn *source, Conn *target, const Options *options, Lsn until,
						 Error *error);

extern CopyOptions follow_copy_options(const Options *options, DecoderKind decoder,
									   bool follows_ddl);

/* A reader of the name's slot, with the decoder of that kind. */
extern ChangeReader *follow_open_reader(const Options *options, DecoderKind decoder, Lsn start,
										Error *error);

#endif
