/*
 * Reads a trail's blocks in order, across segments, while capture or a pump is adding to them.
 *
 * A block is given only once everything up to the next boundary is there. So a reader never sees
 * part of a transaction, nor anything that capture could cut off again after a crash.
 */
#ifndef TRAIL_SCAN_H
#define TRAIL_SCAN_H

#include "trail/trail.h"

typedef enum ScanStatus
{
	SCAN_SEGMENT, /* scan->segment.header is that of the next segment */
	SCAN_BLOCK,	  /* scan->frame is the last frame of the next block */
	SCAN_IDLE,	  /* nothing came within the time */
	SCAN_END,	  /* unless the trail is followed */
	SCAN_FAILED
} ScanStatus;

typedef struct Scan
{
	Segment segment;
	Frame frame;
	Place block;			 /* where the current block starts */
	StringInfoData contents; /* after scan_load */
	Lsn position;			 /* the trail's, at the last boundary passed */
	uint64 number;			 /* of the current segment */

	/* Private. */
	Trail trail;
	bool entered;	  /* SCAN_SEGMENT was returned for "number" */
	bool continuous;  /* "position" is where the next segment must start */
	bool provisional; /* some of this segment was read before it was sealed */
	Place next;
	int64 whole;		 /* the offset of a boundary that is known to be there */
	Place ahead;		 /* how far the search for the next one has come */
	int64 next_listing;	 /* steady clock */
	int64 lacking_since; /* likewise; 0 unless something is overdue */
	int64 lacking_length;
} Scan;

/* Starts before this segment. */
extern void scan_begin(Scan *scan, const Trail *trail, uint64 number);
extern void scan_end(Scan *scan);

/*
 * An incomplete or missing segment is waited for, with a warning. That ends in an error after ten
 * network timeouts without progress, unless it is the last of a trail that is followed.
 */
extern ScanStatus scan_next(Scan *scan, int wait_ms, Error *error);
/* The same, but never SCAN_IDLE. */
extern ScanStatus scan_wait(Scan *scan, Error *error);
/* Reads the contents of the current block. */
extern bool scan_load(Scan *scan, Error *error);
/* After SCAN_SEGMENT: leaves that segment unread, or goes on at a block of it. */
extern void scan_skip_segment(Scan *scan);
extern void scan_seek(Scan *scan, Place block);

/* Fails because of the current block. */
extern bool scan_damaged(const Scan *scan, const char *what, Error *error);

#endif
