/*
 * The copy of one table's rows, a step at a time. parts.c has the overview.
 */
#ifndef COPY_PARTS_H
#define COPY_PARTS_H
#include "copy/extract.h"
#include "copy/load.h"
#include "copy/touched_keys.h"
#include "state/parts.h"

/* What the tables of a copy share. */
typedef struct Copying
{
	const CopyOptions *options;
	const CopySource *source;
	TouchedKeys *keys; /* NULL if no table can be mended */
	bool later;		   /* the target is in use, so each table is written in one transaction */
	int64 began;
	Counter rate; /* bytes of a table that one worker copies in a second */
} Copying;

/* What a worker copies with. */
typedef struct Copier
{
	Conn *target;
	void *reader;
	bool in_transaction; /* the caller's, for several tables */
	const atomic_bool *abort;

	/* For the thread that watches it. */
	Counter part_began; /* 0 unless it writes a part that could be smaller */
	Counter part_expires;
	Counter part_bytes;
	Counter part_bytes_done;
} Copier;

typedef enum PartsStep
{
	PARTS_WAIT,	 /* for other workers, or for a moment */
	PARTS_SOLO,	 /* all of it, in one transaction */
	PARTS_OPEN,	 /* take a snapshot */
	PARTS_PAGES, /* one part */
	PARTS_CLOSE	 /* mend it, and make it ready */
} PartsStep;

typedef struct PartsTask
{
	PartsStep step;
	PageRange pages;
} PartsTask;

/* Why a worker was stopped. */
typedef enum CancelReason
{
	CANCEL_NONE,
	CANCEL_SLOW,   /* its part has turned out too large */
	CANCEL_SOURCE, /* DDL on the source waits for its lock */
	CANCEL_TARGET  /* apply waits for its lock, or has taken the table back */
} CancelReason;

typedef struct Parts
{
	Copying *copying;
	TableLoad *load;
	bool mendable;
	bool shared; /* between workers, with a transaction for each part */
	bool ended;	 /* it is done, put off or left waiting */

	HeldSnapshot *snapshot;
	bool snapshot_used;
	Lsn overtaken; /* DDL has spoilt the snapshots up to here */
	Lsn first_lsn; /* of the first snapshot that rows may be from; LSN_NONE before that */
	PartsBasis basis;
	KeyFile *keys;
	Lsn keys_from; /* it has those after this, which may be before "first_lsn" */
	int64 purged;  /* how much of that file */

	/* Why a task has found it outdated. */
	bool reshaped;
	bool moved;
	bool lacks_keys;

	PageRange *todo; /* the last is next */
	int todo_count;
	int running;
	bool exclusive; /* a worker has it to itself, and may change any of this */
	int64 not_before;
	int yields; /* in a row */
	int restarts;
} Parts;

/* With "stored", it goes on with the parts that an earlier run has left, if it can. */
extern bool parts_init(Parts *self, Copying *copying, TableLoad *load, Conn *target, bool stored,
					   Error *error);
extern void parts_free(Parts *self);

/* The caller runs these three for one table at a time. A task that is not PARTS_WAIT must be run.
 */
extern PartsTask parts_next(Parts *self);

/* False if the copy cannot go on; otherwise a failure has been dealt with. */
extern bool parts_end(Parts *self, const PartsTask *task, bool ok, CancelReason cancel,
					  Error *error);

/* Lets go of an old snapshot while nothing is read. */
extern void parts_tidy(Parts *self);

/* Side by side with others. After a failure the copier's connections are of no further use, unless
 * the table was busy. */
extern bool parts_run(Parts *self, Copier *copier, const PartsTask *task, Error *error);

/* Whether it would be better off with a smaller part. If so, later ones are. */
extern bool copier_is_slow(const Copier *copier, Copying *copying);

#endif
