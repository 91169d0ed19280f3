/*
 * The threads that load tables and build their indexes, each with its own connections.
 */
#ifndef COPY_WORKERS_H
#define COPY_WORKERS_H

#include "copy/copy.h"
#include "copy/load.h"
#include "copy/sessions.h"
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

	/* Optional: one of sessions_connect, in a transaction that is to write all the loads. No step
	 * is run. */
	Conn *transaction;
} WorkOrder;

/* With a transaction, it fails with ERROR_OUTDATED where it would otherwise begin a table anew. */
extern bool workers_run(const WorkOrder *order, Error *error);

#endif
