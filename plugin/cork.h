/*
 * cork.h
 *		Fewer, larger TCP packets while a walsender works off a backlog.
 */
#ifndef WALFERRY_CORK_H
#define WALFERRY_CORK_H

#include "replication/logical.h"

/* Sees to it that the socket is as it was once this stream has ended, however it ends. */
extern void cork_init(LogicalDecodingContext *ctx);

/* Call with the end of each transaction that is decoded. */
extern void cork_update(XLogRecPtr decoded);

#endif
