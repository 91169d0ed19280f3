/*
 * The schema walferry_state on the target, and a replication's row in it. schema.sql has the
 * tables.
 */
#ifndef STATE_STATE_H
#define STATE_STATE_H

#include "base/text.h"
#include "config/spec.h"
#include "state/notes.h"
#include "base/pace.h"

#define STATE_FORMAT 1
/* Notified, with the name, when apply should look at its row. */
#define STATE_CHANNEL "walferry"

/* Makes this transaction's commit wait for the disk, and for whatever more the server is set to. */
#define STATE_COMMIT_DURABLY                                                                       \
	"SELECT set_config('synchronous_commit', CASE reset_val WHEN 'off' THEN 'on'"                  \
	" ELSE reset_val END, true) FROM pg_settings WHERE name = 'synchronous_commit'"

/* The two statements of state_begin_marked. */
#define STATE_INSERT_MARKER "INSERT INTO walferry_state.markers VALUES (pg_current_xact_id())"
#define STATE_DELETE_MARKER "DELETE FROM walferry_state.markers WHERE id = pg_current_xact_id()"

typedef enum Phase
{
	PHASE_SCHEMA,
	PHASE_COPY,
	PHASE_STREAM /* the first copy is done, indexes included */
} Phase;

typedef struct ReplicationState
{
	bool exists;
	char source_system[32];
	DecoderKind decoder; /* DECODER_UNSET if it is fed from a trail */
	Phase phase;
	Lsn position; /* LSN_NONE until its slot exists */
	Lsn hold_at;  /* LSN_NONE, or where a barrier makes apply wait */
	int64 generation;

	/* Kept at each start, so that other verbs move it in the same way. */
	bool follows_ddl;
	bool follows_catalog; /* it was to follow DDL, but the source could not record that */
	bool two_way;
	bool copies_roles;
	bool mapped; /* it has a config with filters, names or rules */

	bool recovering; /* "run --recover" has begun, so the position and the slot do not belong
						together */

	bool spooled; /* the slot may be ahead of the position, and the spool has what lies between */
	char reversed[NAMEDATALEN]; /* it has ended, and the one of this name leads back */
	char reverses[NAMEDATALEN]; /* it leads back, and the one of this name has ended */

	bool trail_fed; /* by "apply", so it has no slot of its own */
	char trail_id[NAMEDATALEN];
	Lsn trail_copied; /* the LSN of the trail's last copy that has been dealt with */
} ReplicationState;

/* How far the copy is. */
typedef struct CopyState
{
	Phase phase;
	Lsn position;
	Lsn hold_at;
	bool has_schema;
	bool tables_wait;
	bool ddl_waits; /* for a copy, or for apply to reach one */
	bool steps_due;
	bool steps_before_apply; /* some of those must run before apply does */
	Lsn highest_lsn;		 /* the latest copy LSN of a table that is ready */
	bool caught_up;			 /* no table waits for a copy, and the position has reached that LSN */
} CopyState;

/* Creates the schema unless it is there. Not within a transaction. */
extern bool state_create_schema(Conn *conn, Error *error);
/* Fails if a role owns it that is not to be trusted. */
extern bool state_find_schema(Conn *conn, bool *exists, Error *error);

/* A missing schema or row gives exists = false; a newer format is an error. */
extern bool state_load(Conn *target, const char *name, ReplicationState *state, Error *error);
/* As state_load, and says to use "run" first if there is none. */
extern bool state_require(Conn *target, const char *name, ReplicationState *state, Error *error);

/* Refuses one that "cutover --reverse" has ended. */
extern bool state_refuse_reversed(const char *name, const ReplicationState *state, Error *error);

/* Fails if the replication has been dropped. */
extern bool state_load_copy(Conn *target, const char *name, CopyState *copy, Error *error);

/* A row for each replication that leads here: its name, its source's system, and "two_way". */
extern PGresult *state_list(Conn *target, Error *error);

/* One row, if it exists: a JSON object with what "status" shows of it. */
extern PGresult *state_describe(Conn *target, const char *name, Error *error);

/* Stores "follows_ddl", "two_way" and "mapped" where they differ from the stored ones. */
extern bool state_save_settings(Conn *target, const char *name, const ReplicationState *stored,
								const ReplicationState *wanted, Error *error);
/* Adds the row, in PHASE_SCHEMA with no position, and the schema if need be. */
extern bool state_register(Conn *target, const char *name, const char *source_system,
						   DecoderKind decoder, Error *error);
/* Removes all rows of this name, and with the last name the schema. Not within a transaction. */
extern bool state_remove(Conn *target, const char *name, Error *error);

/* After state_load: keeps the source's search paths, which are not part of the schema that is
 * copied. */
extern bool state_copy_search_paths(Conn *source, Conn *target, const char *name, Error *error);

extern bool state_set_phase(Conn *target, const char *name, Phase phase, Error *error);
extern bool state_set_position(Conn *target, const char *name, Lsn position, Error *error);
/* In the caller's transaction: all tables are as the source had them at this LSN, of whatever
 * history. */
extern bool state_start_anew(Conn *target, const char *name, Lsn position, Error *error);
/*
 * Makes a running apply read tables and skips again before it writes anything more. Call it in the
 * transaction that changes them, first: it waits for apply's transaction to end.
 */
extern bool state_announce(Conn *target, const char *name, Error *error);

/* Only asks a running apply to store its position now. */
extern bool state_wake(Conn *target, const char *name, Error *error);

/* Keeps apply from writing until this transaction ends, and gives the row's position and
 * generation. */
extern bool state_lock_row(Conn *target, const char *name, Lsn *position, int64 *generation,
						   Error *error);

/*
 * Begins a transaction whose first change is a marker row, so that the opposite direction of a
 * two-way pair drops it. For every transaction that writes users' rows or DDL.
 */
extern bool state_begin_marked(Conn *target, Error *error);

/* One client at a time per name: a lock that lasts until the session ends. */
extern bool state_try_lock(Conn *target, const char *name, bool *locked, Error *error);
/* Waits a few seconds at most. */
extern bool state_wait_lock(Conn *target, const char *name, Error *error);
/* The server process that holds it, or 0. */
extern bool state_lock_holder(Conn *target, const char *name, int *pid, Error *error);

/* The holder says, by a second lock, that it is a verb which applies changes only for a while. */
extern bool state_stand_in(Conn *target, const char *name, Error *error);
extern bool state_has_stand_in(Conn *target, const char *name, bool *has, Error *error);

/* For "status", which shows them for a few seconds. */
extern bool state_store_paces(Conn *target, const char *name, const Pace paces[WORKS],
							  Error *error);

/* For "status". NULL clears it. Uses the connection as it is; failures are not reported. */
extern void state_record_error(Conn *target, const char *name, const Error *failure);
/* Logs a warning, and keeps the latest hundred for "status". */
extern bool state_warn(Conn *target, const char *name, const char *message, Error *error);

/* A cutover holds this for its session. Whoever else sets sequences tries it for a transaction. */
extern bool state_lock_cutover(Conn *target, const char *name, Error *error);
extern bool state_try_no_cutover(Conn *target, const char *name, bool *none, Error *error);

#endif
