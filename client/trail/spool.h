/*
 * The spool: a trail of all changes, and nothing else, in which they wait for a copy to end. Its
 * first segment is empty, so that the second one's header tells where the changes begin.
 */
#ifndef TRAIL_SPOOL_H
#define TRAIL_SPOOL_H
#include "stream/reader.h"
#include "trail/trail.h"
#include "trail/writer.h"

typedef struct Spool
{
	Trail trail;
	Lsn oldest; /* it has the changes after this */
	Lsn end;	/* up to here; LSN_NONE if there is no spool that can be read */
	History history;
} Spool;

/* The folder must outlive it. A spool that is damaged is warned of. */
extern void spool_find(const char *folder, Spool *spool);

/* Replaces whatever is there by one that begins at this LSN, of this timeline. */
extern bool spool_create(Spool *spool, Lsn start, uint32 timeline, Error *error);

/* Notes that all of it, and what follows, is of this timeline. At a boundary. */
extern bool spool_note_timeline(TrailWriter *writer, uint32 timeline, Error *error);

/* Goes on at its end, within this size. spool_close_writer follows, also after a failure. */
extern ChangeWriter *spool_open_writer(const Spool *spool, int64 size, TrailWriter *writer,
									   Error *error);
extern void spool_close_writer(TrailWriter *writer, ChangeWriter *changes);

/* Removes its files, and the folder. A failure is only warned of. */
extern void spool_remove(const char *folder);

#endif
