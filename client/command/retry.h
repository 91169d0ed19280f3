/*
 * What the long-running verbs share: starting again after a failure that may pass, and taking the
 * name's lock.
 */
#ifndef COMMAND_RETRY_H
#define COMMAND_RETRY_H

#include "command/options.h"

/*
 * One try, from connecting on. It sets *established once it has reached its servers: until some try
 * has, a failure is final, so that a wrong conninfo is reported at once.
 */
typedef bool (*Attempt)(const Options *options, void *context, bool *established, Error *error);

/*
 * Repeats, with back-off, while error->retry. With a target, each failure is recorded for "status".
 * A signal is success, unless --until was given and not reached.
 */
extern bool retry_run(const Options *options, Attempt attempt, void *context, Error *error);

/* Keeps a failure for "status" and "skip", on a connection of its own. */
extern void retry_record(const Options *options, const Error *failure);

/*
 * Takes the name's lock. It waits a moment for the session of a client that has just died, and with
 * --standby for as long as it takes.
 */
extern bool retry_lock(Conn *target, const Options *options, Error *error);

#endif
