/*
 * Showing how far a copy is: bars on a terminal, a line now and then elsewhere, and the columns of
 * walferry_state.tables that "status" reads. For one thread.
 */
#ifndef COPY_PROGRESS_H
#define COPY_PROGRESS_H

#include "base/stats.h"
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
