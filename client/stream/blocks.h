/*
 * Sorts a stream's messages into ordinary ones and blocks of open transactions, and gives those in
 * commit order. open_transaction.h has the rules. For the reader's thread.
 */
#ifndef STREAM_BLOCKS_H
#define STREAM_BLOCKS_H
#include "stream/open_transaction.h"
#include "stream/reader.h"
#include "base/conn.h"

/* The caller fills in the first four, and zeroes the rest. */
typedef struct Blocks
{
	Decoder *decoder;
	const Endpoint *endpoint; /* the source, or NULL to ask it nothing */
	const char *folder;		  /* for temporary files, or NULL */
	bool offers;			  /* the consumer gives verdicts */

	Conn *source;	/* once it has been needed */
	uint32 doubted; /* a transaction that may not be as its blocks show it; or 0 */
	bool in_block;
	bool resumed; /* another transaction has come since this one's last block */
	uint32 xid;	  /* these two of the block */
	uint32 subxid;
	OpenTransaction *current; /* NULL until it has had a message */
	OpenTransaction *open;	  /* a list */
	OpenTransaction *offered; /* one of them, or NULL */

	OpenTransaction *committed; /* not yet given to its end; or NULL */
	Transaction commit;
	bool replaying;
	Replay replay;
} Blocks;

/* Forgets all open transactions, which a new stream sends again. */
extern void blocks_reset(Blocks *self);

/* In place of the decoder's "decode". Not while self->committed is set. */
extern bool blocks_take(Blocks *self, Cursor data, Batch *batch, Error *error);

/* While self->committed is set: as a reader's "read". */
extern ReadStatus blocks_read(Blocks *self, Batch *batch, int wait_ms, Error *error);

#endif
