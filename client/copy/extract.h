/*
 * The source half of the copy: tables, schema and rows under one exported snapshot.
 *
 *		Open it, lock the tables, and read them through extract_source.
 *
 * A table that is rewritten or truncated after the snapshot reads as empty under it. Then a call
 * fails with ERROR_OUTDATED: close, and begin with a new snapshot.
 */
#ifndef COPY_EXTRACT_H
#define COPY_EXTRACT_H

#include "stream/slot.h"
#include "copy/copy.h"

typedef struct Extract Extract;

/* Imports the snapshot and lists the tables. The snapshot may be closed once this returns. */
extern Extract *extract_open(const Endpoint *endpoint, const Snapshot *snapshot,
							 const Mapping *mapping, Error *error);

/* Before extract_lock: has the rows read in this kept encoding, and not in UTF-8. */
extern void extract_keep_encoding(Extract *extract, const char *encoding);
/* Before its rows are read: holds them to this many bytes a second, or 0, and counts the waits. */
extern void extract_set_pace(Extract *extract, int64 max_rate, Pace *pace);

/* For reading the catalog as the snapshot shows it, before any rows are read. */
extern Conn *extract_conn(const Extract *extract);

/* It lives until extract_close. */
extern const Manifest *extract_manifest(const Extract *extract);
/* Takes NULL. */
extern void extract_close(Extract *extract);

/*
 * Locks and describes the included tables that hold rows and that "wanted" (NULL: all) accepts,
 * which the manifest then shows as offered. Once only.
 */
extern bool extract_lock(Extract *extract, bool (*wanted)(void *context, Oid oid), void *context,
						 Error *error);
/* After extract_lock. A NULL program is the pg_dump that fits. */
extern CopySource extract_source(Extract *extract, const char *pg_dump);

#endif
