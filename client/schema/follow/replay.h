/*
 * One task on its way to the target. Private to the replay files.
 */
#ifndef SCHEMA_FOLLOW_REPLAY_H
#define SCHEMA_FOLLOW_REPLAY_H

#include "schema/describe.h"
#include "schema/follow/follower.h"
#include "state/shared_ddl.h"

typedef struct DdlReplay
{
	DdlFollower *follower;
	const ObjectChange *object;
	Description *base; /* these three are owned */
	Description *want;
	Lookup lookup;
	TrackedTable tracking; /* of a table that holds rows */
	Script script;

	/* Set by replay_take_turn. */
	DigestText digest;
	bool done_already; /* the DDL is another source's to bring */
	TableName place;   /* where the target has the table; or NULLs */
} DdlReplay;

extern const char *replay_label(DdlReplay *self, const Description *desc);
/* Runs the script so far, warns of its notes, and starts a new one. */
extern bool replay_run_script(DdlReplay *self, const Description *desc, Error *error);
/* Under its old name, or else its new one: the rename may have cascaded, or been done by hand. */
extern bool replay_find(DdlReplay *self, Error *error);

/* For a table that the source drops: whether the target's must stay, which is warned of. */
extern bool replay_keep_table(DdlReplay *self, bool *kept, Error *error);
/* The columns that the source drops stay, as the target's own, where they hold others' values too.
 */
extern bool replay_keep_columns(DdlReplay *self, Error *error);

/* Whether its rows are written through an ancestor, and so lie in other partitions on the target.
 */
extern bool replay_is_spread(const DdlReplay *self);
/* As subset_where, for the table. */
extern const char *replay_own_rows(const DdlReplay *self);

/* replay_shared.c: before and after a change, if the config has "add-columns". */
extern bool replay_take_turn(DdlReplay *self, Error *error);
extern bool replay_end_turn(DdlReplay *self, Error *error);
/* For a table that is altered. A column that another source has added gets this one's values. */
extern bool replay_share_columns(DdlReplay *self, Error *error);

/* A table that leaves the filter stays as it is, but for ceasing to be a partition. */
extern bool replay_leave_table(DdlReplay *self, Error *error);
/* A rename must not start to send what the config withholds under the old name. */
extern bool replay_check_withheld(DdlReplay *self, Error *error);
/*
 * A table that is new to the replication and that the target has already. One of the target's own
 * is used as it is, and only gets the columns that it lacks.
 */
extern bool replay_adopt_table(DdlReplay *self, bool *ours, Error *error);
/* Stores its names and status, and has it copied if need be. */
extern bool replay_track_table(DdlReplay *self, bool ours, Error *error);

#endif
