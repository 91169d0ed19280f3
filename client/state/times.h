/*
 * A time from walferry_state, written as the stream writes times. Sessions are in UTC.
 */
#ifndef STATE_TIMES_H
#define STATE_TIMES_H

#define SQL_ISO_TIME(column) "to_char(" column ", 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')"

#endif
