/*
 * Applying a batch in chunks.
 *
 * A chunk is what is written, and on a failure rolled back, as one. It is either whole source
 * transactions, which become one target transaction, or a part of one transaction, under a
 * savepoint: because the transaction outgrows the batch, or has a TRUNCATE or a record in it.
 */
#ifndef APPLY_CHUNK_H
#define APPLY_CHUNK_H

#include "apply/position.h"
#include "apply/relmap.h"
#include "apply/writer.h"

typedef enum ChunkKind
{
	CHUNK_ROWS,
	CHUNK_TRUNCATE,
	CHUNK_RECORDS
} ChunkKind;

typedef struct Chunk
{
	ChunkKind kind;
	int32 first_transaction;
	int32 last_transaction;
	int32 from; /* indexes of changes */
	int32 to;
	bool closes; /* it ends with a commit */
} Chunk;

typedef struct Applier
{
	const ApplyOptions *options;
	Pipeline *pipeline;
	Position position;
	RelMap relmap;
	Writer writer;
	struct Parallel *parallel;
	SourceRows source;

	Lsn reached;	  /* all up to here is applied or passed over; it may not be stored yet */
	bool caught_up;	  /* nothing has been waiting for a while */
	bool echo;		  /* the current transaction came from walferry, and is passed over */
	bool saw_records; /* since the position was loaded */

	int64 records; /* counts the chunks of them */

	int32 most_tables; /* in a chunk of several transactions, since each takes locks */

	/* The batch in hand. */
	Batch *batch;
	Arena arena;
	Arena fetched; /* unchanged TOAST values */
	Item *items;
	int32 item_capacity;
	int32 next_transaction;
	int32 next_change;
	int32 limit;  /* on the changes in a chunk: lowered after a failure, and raised again */
	Oid loosened; /* a table of the target that needs its domains without what is NOT VALID */
	int32 discarded_transaction; /* by on-error, with this reason; or -1 */
	const Discard *discard;
} Applier;

extern void chunk_start_batch(Applier *applier, Batch *batch);

/* A chunk of records also holds their deletes, which mean nothing. */
extern bool change_is_record(const Change *change);
/* For the current transaction; or NULL. */
extern RecordHandler chunk_record_handler(const Applier *applier);

/* The next chunk, which holds no transaction that commits after "bound". */
extern Chunk chunk_plan(const Applier *applier, Lsn bound);
/* Decides for each of its changes whether it is applied, and by which entry of the relmap. */
extern bool chunk_rel(Applier *applier, const Chunk *chunk, int32 *routed, Error *error);

extern void chunk_count_rows(const Applier *applier, const Chunk *chunk);

/* Once this writer has written the chunk: counts it, moves past it, and commits if it closes. */
extern bool chunk_finish(Applier *applier, const Chunk *chunk, Writer *writer, int64 began,
						 Error *error);

/*
 * Tries the next chunk. After a failure that it can overcome it returns true without having
 * advanced, and the position may be outdated.
 */
extern bool chunk_apply_next(Applier *applier, Lsn bound, Error *error);

/* Has the position moved over this writer's connection, until the applier's own is given again. */
static inline void
chunk_commit_through(Applier *applier, const Writer *writer)
{
	applier->position.target = writer->target;
	applier->position.pipeline = writer->pipeline;
}

#endif
