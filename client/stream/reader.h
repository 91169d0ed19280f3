/*
 * Where changes come from: a slot or a trail, behind one interface.
 */
#ifndef STREAM_READER_H
#define STREAM_READER_H

#include "base/error.h"
#include "stream/change.h"

typedef enum ReadStatus
{
	READ_MORE, /* something was read, and more may be waiting */
	READ_IDLE, /* nothing came within the time */
	READ_END,  /* this reader has no more; only between transactions. A slot never ends. */
	READ_FAILED
} ReadStatus;

typedef struct ChangeReader ChangeReader;

/* The first member of a reader's own struct. It is used by one thread at a time. */
struct ChangeReader
{
	/*
	 * Appends a piece to the batch, waiting at most wait_ms for it. A piece should be small (some
	 * tens of kB, or one row) and holds no more than one transaction: batches are cut between
	 * pieces.
	 */
	ReadStatus (*read)(ChangeReader *reader, Batch *batch, int wait_ms, Error *error);
	/* Says what is durable. Called several times a second, also while nothing is read. Or NULL. */
	bool (*confirm)(ChangeReader *reader, Lsn durable, Error *error);
	void (*free)(ChangeReader *reader);
	/* From another thread, once reading is over: ends a wait in "read" early. Or NULL. */
	void (*wake)(ChangeReader *reader);
};

#endif
