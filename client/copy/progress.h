/*
 * Showing how far a copy is: bars on a terminal, a line now and then elsewhere, and the columns of
 * walferry_state.tables that "status" reads. For one thread.
 */
#ifndef COPY_PROGRESS_H
#define COPY_PROGRESS_H

#include "copy/load.h"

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

	int64 started;
	int64 last_stored;
	int64 last_logged;
} Progress;

extern void progress_begin(Progress *progress);
extern bool progress_show(Progress *progress, Error *error);
/* Removes the bars. */
extern void progress_end(void);

#endif
