/*
 * Where a replication's snapshots and changes come from. Private to this folder.
 */
#ifndef REPLICATION_ORIGIN_H
#define REPLICATION_ORIGIN_H

#include "replication/replication.h"
#include "schema/follow/ddl.h"
#include "stream/publication.h"
#include "stream/intake.h"

/* The first member of an origin's own struct, which pg_free frees. */
struct Origin
{
	/* Once the sink is open: refuses what cannot work, and sets up the rest. */
	bool (*start)(Replication *self, Error *error);

	/* Makes the copies that are due, and is cheap when there are none. */
	bool (*copy)(Replication *self, Error *error);

	/* Streams towards the goal. WRITE_MORE asks to be called again. */
	WriteStatus (*stream)(Replication *self, Goal goal, Error *error);

	/* The goal is reached, and the run ends. */
	bool (*finish)(Replication *self, Error *error);
};

extern Origin *origin_slot(void);
extern Origin *origin_trail(void);

/* The two halves of replication_open. */
extern void replication_init(Replication *self, const ReplicationSpec *spec);
extern bool replication_connect(Replication *self, int target_flags, Error *error);

/* The loop: copies and streams in turn, until the goal is reached. */
extern bool replication_advance(Replication *self, Goal goal, Error *error);

/* Loads the state again if the sink has moved. */
extern bool replication_refresh(Replication *self, Error *error);

/* One stream, from the reader into the sink. The reader is of no further use afterwards. */
extern WriteStatus write_and_confirm(Replication *self, ChangeReader *reader, const Goal *goal,
									 Error *error);

/* Waits for one batch, for at most the writer's tick, and writes it. */
extern WriteStatus write_next_batch(Intake *intake, ChangeWriter *writer, const Endpoint *source,
									Error *error);

/* The "copy" of a slot's origin, and what it needs of that. */
extern bool table_sync(Replication *self, Error *error);
extern bool slot_catch_up(void *context, Lsn lsn, Error *error);
extern bool slot_publish(Replication *self, Error *error);

/* From any thread: the changes after this LSN, from the slot or from a temporary copy of it. It
 * does not look at the source's history. */
extern ChangeReader *slot_open_reader(const Replication *self, const Endpoint *source,
									  const char *encoding, Lsn after, bool on_copy, Error *error);

/* Makes the tables ready that are TABLE_CATCHUP, or else stale. */
extern bool catchup_tables(Replication *self, Error *error);

/*
 * beside.c, for the stream's thread.
 */
extern bool beside_is_possible(const Replication *run);

/* As Goal.copy_beside. */
extern bool beside_copy(void *context);

/* Takes the outcome of a copy that has ended. */
extern WriteStatus beside_check(Replication *run, Error *error);

/* How much of what is durable the slot may be told. */
extern Lsn beside_confirmable(const Replication *run, Lsn durable);
extern void beside_stop(Replication *run);

/*
 * And for the copy's threads.
 */

/* The copy needs no change up to here from the slot. At first it may need all. */
extern void beside_release(const Replication *copy, Lsn lsn);

/* Until the stream's position has reached this LSN. */
extern bool beside_wait(Replication *copy, Conn *target, Lsn lsn, Lsn *position, Error *error);

/*
 * subsets.c, once the state is loaded.
 */

/* After the config has been checked: renews what the sink remembers of excluded columns. */
extern bool subsets_renew_exclusions(Replication *self, Error *error);

/* Replaces *bindings, which may be NULL. */
extern bool subsets_load(Replication *self, Bindings **bindings, Error *error);

/* For the verbs that take up a changed config: has the tables copied again whose rules differ. */
extern bool subsets_renew(Replication *self, Error *error);

/* For the others: refuses such a config. */
extern bool subsets_check(Replication *self, Error *error);

/* Sees to the recorder and the publications, and stores the settings. */
extern bool slot_prepare_source(Replication *self, Error *error);

/* Makes a new slot if "run --recover" asks for that and the old one cannot serve. */
extern bool recover_if_needed(Replication *self, Error *error);

/* Has the next attempt do so. */
extern bool recover_request(Replication *self, Error *error);

/*
 * unrecorded.c
 */

extern PublicationRules replication_publication_rules(const Replication *self);

/* Follows or refuses all DDL that was not recorded. The replication is the context of "catch_up".
 */
extern bool unrecorded_find(Replication *self, bool for_cutover, DdlCatchUp catch_up, Error *error);

/* Without a recorder: follows what it can at once, so that a renamed table is not taken for a new
 * one. */
extern bool unrecorded_before_copy(Replication *self, Error *error);

/* If such DDL explains the failure and can be followed, that becomes ERROR_CAUSE_GONE.
 */
extern void unrecorded_explain(Replication *failed, Error *failure);

/* Before a snapshot: stores which tables have no replica identity. */
extern bool unrecorded_list_unkeyed(Replication *self, Error *error);

/* Looks from the watcher's thread. A zeroed one is ready. */
typedef struct SchemaWatch
{
	ReplicationState state; /* as it was last loaded */
	MissedSearch search;
	Lsn ripe_at;  /* where apply has passed the DDL of the search's suspects */
	char *digest; /* these two as they were when they were last seen to */
	char *counts;
	int64 next_look;
	int64 next_layouts;
	bool warned;
} SchemaWatch;

/* Sets the run's "stopped" at what cannot be followed. */
extern bool schema_watch_look(SchemaWatch *self, Replication *run, Conn *source, Error *error);
extern void schema_watch_end(SchemaWatch *self);

/* Keeps a failure for "status" and "skip", on a connection of its own. */
extern void replication_record_error(const ReplicationSpec *spec, const Error *failure);

#endif
