/*
 * The reader of a live slot, over the replication protocol.
 */
#ifndef STREAM_SLOT_READER_H
#define STREAM_SLOT_READER_H

#include "stream/decoder.h"
#include "stream/history.h"
#include "base/stats.h"

/* Whether a stream without open transactions may get further than the last one did. */
typedef struct BlockFailure
{
	atomic_bool failed;
	/* The one that is to blame, or 0. Past it, the reader clears this and ends with READ_END. */
	_Atomic uint32 xid;
} BlockFailure;

typedef struct SlotStream
{
	const Endpoint *endpoint;
	const char *slot;
	DecoderKind kind;
	Stats *stats; /* it keeps the offset of the source's clock there */
	bool on_copy; /* read a temporary copy of the slot, and leave the slot to its own reader */
	/* For a decoder that asks for open transactions. */
	const char *folder; /* where they wait, or NULL */
	bool offers;		/* see open_transaction.h */
	BlockFailure *block_failure;

	Lsn start;
	Lsn highest; /* the last LSN whose rows were read: "start", or that of a later copy */
} SlotStream;

/*
 * Streams the transactions that commit after the start. The reader takes the decoder, also when it
 * fails. It refuses a source that does not have this history, and else brings that up to date. Once
 * the slot is held it is checked again, since it could have moved after slot_validate.
 */
extern ChangeReader *slot_reader_open(const SlotStream *stream, Decoder *decoder, History *history,
									  Error *error);

#endif
