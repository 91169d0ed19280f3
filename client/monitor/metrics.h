/*
 * base/stats.h in Prometheus's text format. Every sample has the replication's name as a label.
 */
#ifndef MONITOR_METRICS_H
#define MONITOR_METRICS_H

#include "lib/stringinfo.h"

extern void metrics_append(StringInfo out, const char *name);

/* "copying", "streaming", "waiting" (as a hot spare) or, if not healthy, "connecting". */
extern const char *metrics_state(bool *healthy);

#endif
