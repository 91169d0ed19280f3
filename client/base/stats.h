/*
 * What a replication has done, for metrics. Written by the stages, read from any thread.
 */
#ifndef BASE_STATS_H
#define BASE_STATS_H

#include <stdatomic.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/pace.h"

#define STATS_OPERATIONS 4	   /* indexed by ChangeOp */
#define STATS_CONFLICT_KINDS 8 /* indexed by ConflictKind */
#define STATS_BATCH_BUCKETS 8

typedef atomic_int_fast64_t Counter;

typedef struct TableStats
{
	TableName table; /* on the source */
	Counter rows[STATS_OPERATIONS];
	struct TableStats *next;
} TableStats;

typedef struct Stats
{
	atomic_bool streaming; /* connected, and reading changes */
	atomic_bool copying;
	atomic_bool waiting;	/* a hot spare */
	atomic_bool cut_over;	/* the target has taken over; known only with --metrics-file */
	Counter position;		/* LSN: applied, or captured */
	Counter source_end;		/* LSN: the end of the source's WAL when last looked at */
	Counter retained_bytes; /* WAL that the slot holds back */
	Counter safe_bytes;		/* until max_slot_wal_keep_size; -1 without a limit */
	Counter long_transactions;
	Counter source_ahead; /* microseconds by which the source's clock is ahead of ours */
	Counter lag_micros;	  /* the age of the last applied commit; 0 when nothing is waiting */
	Counter taken_end;	  /* LSN: of the last transaction that the writer was given */
	Counter taken_commit; /* its time */
	Counter taken_at;	  /* by the steady clock */
	Counter transactions;
	Counter changes;
	Counter conflicts[STATS_CONFLICT_KINDS];
	Counter reconnects;
	Counter batches;
	Counter batch_micros;
	Counter batch_buckets[STATS_BATCH_BUCKETS]; /* not cumulative; see stats_batch_bounds */
	Counter copy_tables_total;
	Counter copy_tables_done;
	Counter copy_bytes_total; /* an estimate */
	Counter copy_bytes_done;
	Counter copy_rows;
	Pace paces[WORKS];
	TableStats *_Atomic tables; /* a list that only grows at its head */
	Hash *tables_by_name;
} Stats;

extern Stats *stats_create(void);
extern void stats_free(Stats *stats);

/* The time on the source, as last told; until then our own. For ages of commits. */
static inline WallTime
stats_source_time(const Stats *stats)
{
	return clock_wall() + stats->source_ahead;
}

/* lag_micros, or more while the writer is stuck and so does not bring that up to date. */
extern int64 stats_lag(const Stats *stats);

/* The upper bounds of the buckets, in microseconds. */
extern const int64 stats_batch_bounds[STATS_BATCH_BUCKETS];

extern void stats_count_batch(Stats *stats, int64 micros);
/* Finds or adds. For one thread only. */
extern TableStats *stats_table(Stats *stats, TableName table);

#endif
