/*
 * Time, in microseconds.
 */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#define MICROS_PER_MS INT64CONST(1000)
#define MICROS_PER_SECOND INT64CONST(1000000)

/* Microseconds since 2000-01-01 UTC, as PostgreSQL counts. */
typedef int64 WallTime;

typedef struct TimeText
{
	char text[64];
} TimeText;

/* Never goes back; for durations. */
extern int64 clock_steady(void);
extern WallTime clock_wall(void);
/* The time on the source, as last told; until then our own. For ages of commits. */
extern WallTime clock_source(void);
extern void clock_set_source(WallTime now);
/* "2026-01-02T03:04:05.678901Z": for use as clock_format(time).text. */
extern TimeText clock_format(WallTime time);

#endif
