/*
 * What extract.c shares with extract_rows.c.
 */
#ifndef COPY_EXTRACT_PRIVATE_H
#define COPY_EXTRACT_PRIVATE_H

#include <pthread.h>

#include "copy/extract.h"

/* Readers go back to this savepoint between tables, which frees the last table's locks. */
#define EXTRACT_SAVEPOINT "between_tables"

struct Extract
{
	Conn *leader;				/* holds the snapshot and the locks */
	pthread_mutex_t leader_use; /* held by a reader that borrows it */
	Snapshot snapshot;			/* as the leader exports it */
	const Mapping *mapping;
	Listing listing;
	Manifest manifest; /* in the listing's order, and with its names */
};

#endif
