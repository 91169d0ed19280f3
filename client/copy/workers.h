/*
 * The threads that load tables and build their indexes, each with its own connections.
 */
#ifndef COPY_WORKERS_H
#define COPY_WORKERS_H

#include "copy/copy.h"
#include "copy/load.h"
#include "schema/skipped_objects.h"
#include "state/steps.h"

typedef struct WorkOrder
{
	Conn *target; /* the caller's, for progress */
	const CopyOptions *options;
	const Manifest *manifest;
	const CopySource *source; /* may be NULL if there are no loads */
	TableLoad *const *loads;  /* in the order to take them */
	int load_count;
	const Steps *steps; /* of which those of STAGE_INDEX and STAGE_TABLE are run */
	SkippedObjects *skipped;
	bool more_to_come; /* the source will be read again */
	bool later;		   /* than the first copy */

	/* Optional: one of workers_connect, in a transaction that is to write all the loads. No step is
	 * run. */
	Conn *transaction;
} WorkOrder;

/* With a transaction, it fails with ERROR_OUTDATED where it would otherwise begin a table anew. */
extern bool workers_run(const WorkOrder *order, Error *error);

/* A session as the workers have, beside the caller's. NULL on failure. */
extern Conn *workers_connect(Conn *target, const Endpoint *endpoint, const char *name,
							 Error *error);

/* Makes this one count as a worker's, if that server process still holds the name's lock. */
extern bool workers_join(Conn *target, const char *name, int lock_holder, Error *error);

/*
 * The sessions of a client that has died may still be at their last statements, and may still
 * commit. This ends them, and waits until they are gone. The caller holds the name's lock.
 */
extern bool workers_expel(Conn *target, const char *name, Error *error);

/*
 * Showing how far a copy is: bars on a terminal, a line now and then elsewhere, and the columns of
 * walferry_state.tables that "status" reads. For one thread.
 */
/* How often progress_show is to be called. */
#define PROGRESS_TICK_MS 200

typedef struct Progress
{
	Conn *target;
	const char *name;
	TableLoad *const *loads;
	int count;
	int indexes_total;
	int indexes_done;

	/* The sizes of the tables of all indexes, of those that are built, and of those that are being
	 * built. */
	int64 index_bytes;
	int64 index_bytes_done;
	int64 index_bytes_running;
	double running_share; /* how far those are */

	Stats *stats;
	Pacer pacers[WORKS];

	bool is_stored;
	int64 last_stored;
	int64 last_logged;
} Progress;

extern void progress_begin(Progress *progress);
extern bool progress_show(Progress *progress, Error *error);
/* Removes the bars, and what "status" would go on showing of finished work. */
extern bool progress_end(const Progress *progress, bool finished, Error *error);

#endif
