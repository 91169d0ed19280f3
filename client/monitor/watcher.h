/*
 * A thread that looks at the source now and then, on a connection of its own. It keeps the source's
 * figures in base/stats.h current, and warns about long transactions and about WAL that the slot is
 * going to lose. Its failures are not the run's: it tries again later.
 */
#ifndef MONITOR_WATCHER_H
#define MONITOR_WATCHER_H

#include "base/stats.h"

/* What it sees beyond base/stats.h. */
typedef struct Watched
{
	Counter safe_bytes; /* until max_slot_wal_keep_size; -1 without a limit */
	Counter long_transactions;
} Watched;

extern Watched watched;

typedef struct Watcher Watcher;

/* The strings must outlive it. NULL, after a warning, if there is no thread to be had. */
extern Watcher *watcher_start(const char *conninfo, const char *name, int long_seconds);
/*
 * Takes NULL. Does not wait for a source that is slow to answer: then it returns false, and the
 * process must end with _exit, since exit handlers would free what the thread is using.
 */
extern bool watcher_stop(Watcher *watcher);

#endif
