/*
 * The sessions that write to the target beside the one that holds the name's lock. Each holds a
 * shared lock of its own kind, so that the next client can find them, and wait until they are gone.
 */
#ifndef COPY_SESSIONS_H
#define COPY_SESSIONS_H

#include "base/conn.h"

/* A session as the workers have, beside the caller's. NULL on failure. */
extern Conn *sessions_connect(Conn *target, const Endpoint *endpoint, const char *name,
							  Error *error);

/* The same from any thread, for a caller that knows which server process holds the name's lock. */
extern Conn *sessions_connect_like(const Conn *model, const Endpoint *endpoint, const char *name,
								   int lock_holder, Error *error);

/* Makes this one count as a worker's, if that server process still holds the name's lock. */
extern bool sessions_join(Conn *target, const char *name, int lock_holder, Error *error);

/*
 * The sessions of a client that has died may still be at their last statements, and may still
 * commit. This ends them, and waits until they are gone. The caller holds the name's lock.
 */
extern bool sessions_expel(Conn *target, const char *name, Error *error);

#endif
