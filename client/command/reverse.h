/*
 * cutover --reverse: a replication from the target back to the source, which copies nothing.
 *
 * The forward one would send back what the reverse one applies, so it is ended for good: its slot
 * is dropped, and a note in its state says why.
 */
#ifndef COMMAND_REVERSE_H
#define COMMAND_REVERSE_H

#include "command/options.h"

/* On the replication that leads back, with the name of the ended one. */
#define NOTE_REVERSES "reverses"

/* Changes nothing: refuses what would make reverse_prepare fail. */
extern bool reverse_check(Conn *source, Conn *target, const Options *options, DecoderKind decoder,
						  Error *error);
extern bool reverse_prepare(Conn *source, Conn *target, const Options *options, DecoderKind decoder,
							Error *error);
/* The last step of reverse_prepare, which can be repeated. Prints the command that runs it. */
extern bool reverse_finish(Conn *source, const Options *options, Error *error);

#endif
