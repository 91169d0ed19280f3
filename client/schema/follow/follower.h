/*
 * What the follower's files share; follower.c has the overview. Nothing is remembered from one
 * record to the next, so a target transaction can be rolled back and repeated.
 */
#ifndef SCHEMA_FOLLOW_FOLLOWER_H
#define SCHEMA_FOLLOW_FOLLOWER_H

#include "schema/follow/ddl.h"
#include "schema/script.h"
#include "state/tables.h"

typedef struct DdlFollower
{
	/* As in DdlOptions. */
	const char *name;
	const Mapping *mapping;
	bool copy_new_tables;
	bool from_trail;
	bool two_way;

	bool may_defer;		/* see deferral.c */
	bool rewrite_ahead; /* a later record of this run is of a rewrite */
	bool after_rewrite; /* the last one was */
	bool in_copy;		/* it runs in the transaction that gives the tables their rows */
	bool postpones;		/* it validates no foreign key itself */

	Conn *source;
	Conn *target;
	Lsn lsn;
	ScriptTarget script_target;
	Arena arena; /* emptied after each record */
} DdlFollower;

/* One object's change. The descriptions are the source's, and belong to the record. */
typedef struct ObjectChange
{
	Description *before; /* NULL if it is new */
	Description *after;	 /* NULL if it is dropped */
	bool refresh;
	bool needs_copy;
	bool unowned; /* only create the sequence: its table is still to come */
	int rank;
	int place;
	bool done;
} ObjectChange;

/* For a record that the client has made up, in the caller's transaction. */
extern bool follower_handle_own(const DdlOptions *options, Conn *target, Lsn lsn, json_t *record,
								Error *error);

/*
 * Before each record. It keeps what is to wait for a copy, and takes that out of the record, or
 * sets *deferred. If the rest must come after what was kept earlier, it runs that.
 */
extern bool deferral_consider(DdlFollower *follower, json_t *record, bool *deferred, Error *error);

/* Runs all that was kept. *any, or NULL, says whether there was something. */
extern bool follower_run_deferred(const DdlFollower *model, bool late_too, bool *any, Error *error);

/* Adds to a record's changes what the config makes necessary. */
extern bool complete_changes(DdlFollower *follower, json_t *changes, Error *error);

/* Adds hints to the descriptions. The result lives in the follower's arena. */
extern ObjectChange *ddl_order_changes(DdlFollower *follower, json_t *changes, int *count);

/* Within a savepoint. If it fails, a later task of the same record may clear the way. */
extern bool replay_change(DdlFollower *follower, const ObjectChange *object, Error *error);

extern Script follower_script(DdlFollower *follower);
/* Warns, and with a loss notes a skipped object. Cutover weighs those anew. */
extern bool follower_warn(DdlFollower *follower, Loss loss, Error *error, const char *format, ...)
	pg_attribute_printf(4, 5);

/* Whether the target can go without this change after this failure. */
extern bool loss_is_bearable(const ObjectChange *object, const Error *failure);
/* Of a warning about a command that the recorder does not describe. */
extern Loss loss_of_command(const char *warning);

/* For a table that is not tracked, its OID is InvalidOid. */
extern bool tracking_read(DdlFollower *follower, Oid table, TrackedTable *tracked, Error *error);
/* Whether the table's target holds rows from elsewhere too, that cannot be told from its own. */
extern bool tracking_is_shared(DdlFollower *follower, Oid table, bool *shared, Error *error);
/* That of a tracked table, by the names that are stored. */
extern bool tracking_subset(DdlFollower *follower, Oid table, const Subset **subset, Error *error);
/* Where the rows of this table of the source are written: see ListedTable.hashed_level. */
extern bool tracking_target(DdlFollower *follower, const Description *table, TableName *target,
							Error *error);
/* Stores its status, under the names that this description of the source has. Its target is "place"
 * if that has a name. */
extern bool tracking_write(DdlFollower *follower, const Description *table, TrackedTable tracked,
						   TableName place, Error *error);
/* Has an extension's configuration tables copied if they are new, under the source's names. */
extern bool tracking_extension(DdlFollower *follower, const Description *extension, Error *error);
/* For DDL that came from the target in the first place. */
extern bool tracking_echo(DdlFollower *follower, const json_t *change, Error *error);

/* Keep the layouts that ddl_find_missed compares with the source's. */
extern bool missed_note_change(DdlFollower *follower, json_t *change, Error *error);
extern bool missed_note_rewrite(DdlFollower *follower, Oid table, Error *error);

/*
 * Has a table that is replicated copied again, and empties it unless it holds rows from elsewhere.
 * The copy then refuses that.
 */
extern bool copy_again_table(DdlFollower *follower, Oid table, Error *error);
/* Likewise for all tables that are written to this one of the target. */
extern bool copy_again_target(DdlFollower *follower, TableName target, Error *error);
/*
 * Runs the script of an object. Where rows that wait for a copy are in its way, it clears the way,
 * and leaves to ddl_after_copy what must be made up for.
 */
extern bool copy_again_run_script(DdlFollower *follower, Script *script, const Description *want,
								  Error *error);
/* Adds the REFRESH to the script, or puts it off until no table waits. */
extern bool copy_again_refresh(DdlFollower *follower, Script *script, const Description *view,
							   Error *error);
/* Keeps a foreign key's pending validation across a rename. */
extern bool copy_again_rename_key(DdlFollower *follower, const Description *have,
								  const Description *want, Error *error);

#endif
