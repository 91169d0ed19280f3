/*
 * cork.c
 *		Fewer, larger TCP packets while a walsender works off a backlog.
 *
 * The walsender sends each message at once, and a packet costs more than decoding a small
 * transaction does. Holding messages back in the plugin would let a keepalive overtake them. The
 * kernel can do it safely: it keeps the order, and sends a partial packet after 200 ms at most.
 */
#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "utils/memutils.h"

#include "compat.h"
#include "cork.h"

/* With less WAL than this left to read, each message goes out as it is written. */
#define BACKLOG_BYTES (256 * 1024)

/* Per process, as the socket is. */
static bool corked;

static void
set_cork(bool on)
{
#ifdef TCP_CORK
	int value = on;

	/* It fails on a Unix socket, which has no packets to save. */
	if (on != corked && MyProcPort != NULL)
		(void) setsockopt(MyProcPort->sock, IPPROTO_TCP, TCP_CORK, &value, sizeof(value));
#endif
	corked = on;
}

static void
remove_cork(void *argument pg_attribute_unused())
{
	set_cork(false);
}

/* After an error a server may keep the stream's own context, but it always resets MessageContext.
 */
void
cork_init(LogicalDecodingContext *ctx)
{
	MemoryContext owners[] = {ctx->context, MessageContext};

	for (size_t i = 0; am_walsender && i < lengthof(owners); i++)
	{
		MemoryContextCallback *callback = MemoryContextAllocZero(owners[i], sizeof(*callback));

		callback->func = remove_cork;
		MemoryContextRegisterResetCallback(owners[i], callback);
	}
}

void
cork_update(XLogRecPtr decoded)
{
	if (am_walsender)
		set_cork(compat_readable_lsn() > decoded + BACKLOG_BYTES);
}
