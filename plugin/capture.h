/*
 * capture.h
 *		Turns the plugin's capture records into rows of change tables.
 */
#ifndef WALFERRY_CAPTURE_H
#define WALFERRY_CAPTURE_H

#include "change_table.h"

typedef struct Capture Capture;

/* Takes the commits that end in (after_lsn, upto_lsn]. Lives in the current memory context. */
extern Capture *capture_create(const List *change_tables, XLogRecPtr after_lsn,
							   XLogRecPtr upto_lsn);

extern void capture_read_message(Capture *capture, char *message, Size length);

/* Stores the rows that still wait in a batch. */
extern void capture_flush(Capture *capture);

#endif
