/*
 * capture.h
 *		Turns the plugin's capture records into rows of change tables.
 */
#ifndef WALFERRY_CAPTURE_H
#define WALFERRY_CAPTURE_H

#include "change_table.h"

typedef struct Capture Capture;

/*
 * A set with a begin time waits until the first commit at or after that time, and then captures.
 * The first commit at or after its end time ends it, for good. So it holds one unbroken stretch of
 * the WAL, although commit times are not quite in the WAL's order.
 */
typedef enum CapturePhase
{
	PHASE_WAITING,
	PHASE_CAPTURING,
	PHASE_ENDED
} CapturePhase;

typedef struct CapturePeriod
{
	TimestampTz begin_time;
	TimestampTz end_time;
	CapturePhase phase;
} CapturePeriod;

/*
 * Takes the commits that end in (after_lsn, upto_lsn] and lie in the period, whose phase it moves
 * on. Lives in the current memory context.
 */
extern Capture *capture_create(const List *change_tables, XLogRecPtr after_lsn, XLogRecPtr upto_lsn,
							   CapturePeriod *period);

extern void capture_read_message(Capture *capture, char *message, Size length);

/* Stores the rows that still wait in a batch. */
extern void capture_flush(Capture *capture);

#endif
