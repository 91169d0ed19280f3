/*
 * The format for to_char that writes a time as the stream does. Sessions are in UTC.
 */
#ifndef STATE_TIMES_H
#define STATE_TIMES_H

#define ISO_TIME "'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"'"

#endif
