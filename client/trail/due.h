/*
 * Whether a target that stops at a position would miss a copy. Its own state cannot tell, since it
 * may never have heard of the table.
 */
#ifndef TRAIL_DUE_H
#define TRAIL_DUE_H

#include "trail/trail.h"

typedef enum CopyDue
{
	DUE_NONE,
	DUE_HERE,  /* a copy lies exactly at the position */
	DUE_LATER, /* the rows of some table are not in the trail up to there */
	DUE_FAILED
} CopyDue;

/*
 * For a target that has the copies up to "copied". If capture was about to copy at that point of a
 * trail that is followed, this waits to see what comes next. Otherwise the position is the end.
 */
extern CopyDue due_copy(const Trail *trail, Lsn position, Lsn copied, Error *error);

#endif
