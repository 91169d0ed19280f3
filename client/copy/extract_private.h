/*
 * What extract.c shares with extract_rows.c.
 */
#ifndef COPY_EXTRACT_PRIVATE_H
#define COPY_EXTRACT_PRIVATE_H

#include <pthread.h>

#include "copy/extract.h"

/*
 * Whether the table in pg_class c, read under the snapshot by the name w.name, differs from what
 * the server's caches say now. The answer stands for as long as the table is locked.
 */
#define IS_OVERTAKEN                                                                                \
	"(pg_relation_filenode(c.oid) IS DISTINCT FROM c.relfilenode"                                   \
	" OR to_regclass(w.name) IS DISTINCT FROM c.oid"                                                \
	" OR EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0"              \
	"  AND CASE WHEN pg_relation_filenode(c.oid) IS NOT NULL THEN a.attname::text IS DISTINCT FROM" \
	"  (pg_identify_object_as_address('pg_class'::regclass, c.oid, a.attnum)).object_names[3] END))"

struct Extract
{
	Conn *leader;				/* holds the snapshot and the locks */
	pthread_mutex_t leader_use; /* held by a reader that borrows it */
	Snapshot snapshot;			/* as the leader exports it */
	const Mapping *mapping;
	const char *pg_dump;
	Manifest manifest;
	ListedTable **locked;
	int locked_count;
	Throttle throttle;
	Pace *pace;
};

/* Makes it ERROR_OUTDATED, worth a retry, and returns false. */
extern bool extract_set_outdated(Error *error);

/* Hooks of the CopySource. */
extern bool extract_dump(void *context, StringInfo dump, Error *error);
extern void extract_release(void *context);

#endif
