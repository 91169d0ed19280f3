/*
 * gather.h
 *		Fewer, larger writes to the socket while a walsender works off a backlog.
 */
#ifndef WALFERRY_GATHER_H
#define WALFERRY_GATHER_H

#include "replication/logical.h"

/* Lasts until this stream has ended, however it ends. Does nothing outside a walsender. */
extern void gather_start(LogicalDecodingContext *ctx);

#endif
