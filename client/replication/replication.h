/*
 * A replication: from an origin, which is a slot or a trail, into a sink. It takes a specification
 * and gives results; it knows no flags, and prints nothing but its log.
 */
#ifndef REPLICATION_REPLICATION_H
#define REPLICATION_REPLICATION_H

#include <pthread.h>

#include "base/conn.h"
#include "sink/sink.h"
#include "stream/slot_reader.h"
#include "stream/reader.h"
#include "schema/script.h"

/* Of the name of the replication that cutover --reverse makes. */
#define REVERSE_SUFFIX "_reverse"

typedef struct Origin Origin;
typedef struct Beside Beside;

typedef struct Replication
{
	ReplicationSpec spec;
	Stats *stats;
	Origin *origin;
	Sink *sink;
	Lsn until; /* "now" is looked up once, and holds across attempts */

	bool had_primary;			/* an attempt has found the source to be one */
	bool is_run;				/* and not a verb that applies for a while */
	bool endless;				/* its goal */
	BlockFailure block_failure; /* while there is one, open transactions are not asked for */
	Lsn retried;				/* the last refused transaction that has got a second try */
	int64 rows_mended;			/* by recoveries */

	/* Shared with the watcher's thread. */
	pthread_mutex_t
		copying;		 /* held while tables are chosen and copied, or altered by that thread */
	atomic_bool stopped; /* it has found what must stop the run */
	Error stop;

	/* Of beside.c. */
	Beside *beside;	   /* the copy beside this one's stream, or the one that this is; or NULL */
	bool pauses;	   /* the next copy is made with the stream paused */
	int spoilt_copies; /* copies in a row that DDL has spoilt */
	bool spoilt;

	/* Of one attempt. A connection is NULL if the specification has no such side. */
	Conn *source;
	Conn *target;
	ReplicationState state;
	DecoderKind decoder; /* the state's, for other threads, since that is loaded again and again */
	Bindings *bindings;	 /* for those too, as of the start of a copy */
	int lock_holder;	 /* the server process of "target" */
	struct Backlog *backlog; /* during a copy */
	bool forked;			 /* it recovers from a source that has lost commits */
	bool moved;				 /* the sink has, since the state was loaded */
	bool published;			 /* pgoutput's publications have been seen to since the last stream */
} Replication;

/* Copies and streams until the specification's end or a signal, through failures that pass. */
extern bool replication_run(const ReplicationSpec *spec, json_t *result, Error *error);

/*
 * For the work beside a run. It connects, but takes no lock and loads no state. To be closed even
 * after a failure.
 */
extern bool replication_open(Replication *self, const ReplicationSpec *spec, int target_flags,
							 Error *error);
extern void replication_close(Replication *self);

/* Likewise for a feed, or without one for that to standard output: see sink_feed_read. The source
 * may be NULL, and stays the caller's. */
extern bool replication_open_feed(Replication *self, const ReplicationSpec *spec, Conn *source,
								  bool locks, Error *error);
extern void replication_close_feed(Replication *self);

/* After state_require: refuses unless the replication can be moved on under this config. */
extern bool replication_validate(Replication *self, Error *error);

/*
 * Returns once the position has reached this record boundary and no table waits for a copy. If a
 * run is going it waits for that; otherwise, or if that one ends, it does the work itself.
 */
extern bool replication_drain(const ReplicationSpec *spec, Lsn lsn, Error *error);

/* The same under the caller's hold at this LSN: it copies nothing, and waits for no copy. */
extern bool replication_drain_to_hold(const ReplicationSpec *spec, Lsn lsn, Error *error);

typedef bool (*TableFilter)(const ReplicationSpec *spec, const ListedTable *table);

/*
 * Drains up to now, which *lsn gives. Fails if the replication and the config then disagree about a
 * table that the filter takes; NULL takes all. A running client keeps the config that it started
 * with, and without DDL replication it does not hear of a new table that is empty.
 */
extern bool replication_drain_all(Replication *self, TableFilter filter, Lsn *lsn, Error *error);

/* For a cutover: follows or refuses the DDL on tables that was not recorded. */
extern bool replication_find_missed(Replication *self, Error *error);

/* Adds the DDL for the renames that the target has not followed, and with "apply" makes them. */
extern bool replication_find_renames(Replication *self, Script *script, bool apply, Error *error);

/*
 * Has the tables without a replica identity copied that are behind, whosever turn it is. Unless
 * "since" is LSN_NONE, also those whose updates are not published and whose copy is older than
 * that.
 */
extern bool replication_settle_unkeyed(Replication *self, Lsn since, bool *any, Error *error);

/* The changes from now on, beside whoever applies them. NULL on failure. */
extern ChangeReader *replication_read_beside(Replication *self, Error *error);

/* Changes nothing. Fails if the source's WAL has forked. Nobody may be reading the slot. */
extern bool replication_check_history(Replication *self, Error *error);

/* Does the work of "run" in a thread, for as long as another verb needs the target to keep up. */
typedef struct Background Background;

/* NULL if a client is running already, or the thread cannot be had. */
extern Background *background_start(Replication *self);

/* Takes NULL. */
extern void background_stop(Background *background);

/* Each fills in the object that its verb prints with --json. */
extern bool replication_check(const ReplicationSpec *spec, json_t *result, Error *error);
extern bool replication_status(const ReplicationSpec *spec, json_t *result, Error *error);

#define VERIFY_SAMPLES 100

/* Compares the catalogs, once the stream has brought its DDL. Fails with ERROR_FOUND if they
 * differ. */
extern bool replication_verify_schema(const ReplicationSpec *spec, json_t *result, Error *error);

/* The same, with "mend" after making up for what walferry left out. *differences is for the caller
 * to release. */
extern bool replication_compare_schemas(Replication *self, bool mend, json_t **differences,
										int *mended, Error *error);

/* Adds "left_behind" to the result: the source's publications, subscriptions and slots, in words.
 */
extern bool replication_list_left_behind(const Replication *self, json_t *result, Error *error);

/* It lists at most so many differences of a table, and fails with ERROR_FOUND if there are any. */
extern bool replication_verify(const ReplicationSpec *spec, bool mend_rows, int samples,
							   json_t *result, Error *error);

/* Copies the specification's tables again, and returns when they are in step. */
extern bool replication_resync(const ReplicationSpec *spec, bool merge, json_t *result,
							   Error *error);

/* For those that the filter takes, as what the source did requires. *count is how many they were.
 */
extern bool resync_tables(Replication *self, TableFilter filter, int *count, Error *error);

/* After schema-diff has run this script: has the next run copy the tables whose rows it has left in
 * doubt. */
extern bool resync_stale(Replication *self, const Script *script, bool dropped, Error *error);

/* Changes nothing, and fails as resync_tables would at a table that cannot be emptied. */
extern bool resync_check(Replication *self, TableFilter filter, Error *error);

/*
 * The other direction of a two-way pair. A write to the target that it has yet to apply looks like
 * a difference. Overwriting that does not echo, so the sides then differ the other way round.
 */
/* The name of a replication from the target to the source, for the caller to free; or NULL. */
extern bool two_way_find(Conn *source, Conn *target, char **name, Error *error);
/* Until the source has what was written to the target before now. Warns if nobody applies it. */
extern bool two_way_wait(Conn *source, Conn *target, const char *name, Error *error);

#endif
