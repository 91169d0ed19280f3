/*
 * How fast long work goes: measuring that, and holding it to a limit.
 */
#ifndef BASE_PACE_H
#define BASE_PACE_H

#include <jansson.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"

typedef enum Work
{
	WORK_COPY,
	WORK_INDEXES, /* in bytes of their tables, once for each index */
	WORK_CATCH_UP /* in bytes of WAL */
} Work;

#define WORKS 3

/* What the work waits for. The network counts as the side that it leads to. */
typedef enum Slower
{
	SLOWER_SOURCE,
	SLOWER_TARGET,
	SLOWER_LIMIT
} Slower;

#define SLOWERS 3

/* For any thread. A zeroed one is of work that is not going on. */
typedef struct Pace
{
	atomic_bool active; /* only then do the next three hold */
	atomic_int_fast64_t bytes_per_second;
	atomic_int_fast64_t seconds_left; /* -1 while no end is in sight */
	atomic_int slower;
	atomic_int_fast64_t waited[SLOWERS]; /* microseconds, which the workers add */
} Pace;

/* Keeps a Pace up to date, from one thread. It starts zeroed. */
typedef struct Pacer
{
	int64 started;
	int64 sampled;
	int64 done;
	int64 left;
	int64 waited[SLOWERS];
	double rate; /* these are averages */
	double closing;
	double shares[SLOWERS];
} Pacer;

extern const char *work_name(Work work);
extern const char *slower_name(Slower slower);

/* Counts the time from *since until now, which that becomes. */
static inline void
pace_count_wait(Pace *pace, Slower slower, int64 *since)
{
	int64 now = clock_steady();

	pace->waited[slower] += now - *since;
	*since = now;
}

/* Call it often; it looks once a second. What is left may grow, as a backlog does. */
extern void pacer_sample(Pacer *pacer, Pace *pace, int64 done, int64 left);

/* An object with a field for each work, which is null unless it is active. */
extern json_t *paces_to_json(const Pace paces[WORKS]);

typedef struct PaceText
{
	char text[128];
} PaceText;

/* "12.0 MB/s, 3 min left; the target is the slower", for a field of that object. */
extern PaceText pace_describe(const json_t *pace);
extern PaceText pace_text(const Pace *pace);

/* Shared by the threads that read. With no rate it lets everything through. */
typedef struct Throttle
{
	int64 bytes_per_second;
	atomic_int_fast64_t free_at; /* when all that was counted is paid for */
} Throttle;

/* Waits until these bytes are within the rate. A signal or the flag, which may be NULL, ends that.
 */
extern bool throttle_wait(Throttle *throttle, int64 bytes, const atomic_bool *abort, Error *error);

#endif
