/*
 * Pieces of SQL that the files of this folder share; $1 is the replication's name.
 */
#ifndef STATE_FRAGMENTS_H
#define STATE_FRAGMENTS_H

/* The keys of walferry's advisory locks on the target. Every release must use the same ones. */
#define LOCK_NAME                                                                                  \
	"('x' || left(encode(sha256(convert_to($1, 'UTF8')), 'hex'), 7))::bit(28)::integer"
#define LOCK_SCHEMA "2002873344, 0"
#define LOCK_RUN "2002873345, " LOCK_NAME
#define LOCK_HOLD "2002873346, " LOCK_NAME
#define LOCK_STAND_IN "2002873347, " LOCK_NAME
#define LOCK_WORKER "2002873351, " LOCK_NAME /* every worker's session holds it, shared */
#define LOCK_CUTOVER "2002873353, " LOCK_NAME
#define LOCK_PAUSED "2002873361, " LOCK_NAME
#define LOCK_SHARED_DDL "2002873362, 0"
#define LOCK_PLANNING "2002873360, " LOCK_NAME

/* The processes that hold such a lock, or wait for it. */
#define SEEKERS_OF(lock)                                                                           \
	"pg_locks, (SELECT " lock ") k (high, low) WHERE locktype = 'advisory' AND objsubid = 2"       \
	" AND (classid, objid) = (high::oid, low::oid)"                                                \
	" AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"

/* The format for to_char that writes a time as the stream does. Sessions are in UTC. */
#define ISO_TIME "YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\""

/* For each transaction of apply; $6 is synchronous_commit. */
#define CLAIM_SETTINGS "set_config('synchronous_commit', $6, true), " PLAN_SETTINGS("off")

#define WAITING_TABLES                                                                             \
	"walferry_state.tables WHERE name = $1 AND status NOT IN ('ready', 'ignored')"

/* A condition on steps. An ignored table's steps wait for it to come back. */
#define STEPS_DUE                                                                                  \
	"name = $1 AND NOT done AND source_oid NOT IN"                                                 \
	" (SELECT source_oid FROM walferry_state.tables WHERE name = $1 AND status = 'ignored')"

#define FOREIGN_ROWS_PREFIX "foreign-rows "
/* The value of such a note, if the rows are another source's by their marks. */
#define ROWS_APART "apart"
#define LAYOUT_PREFIX "ddl layout "
#define PARTS_PREFIX "copy parts "

/* The notes of beside.h. */
#define TAKEN_PREFIX "copy taken "
#define NOTE_LAST_DDL "ddl last"
#define NOTE_CATCHUP "copy catchup"

#define DEFERRED_PREFIX "ddl deferred "
#define PUT_OFF "name = $1 AND key ~ '^ddl (validate|refresh) '"
#define DDL_WAITS                                                                                  \
	"EXISTS (SELECT FROM walferry_state.notes WHERE name = $1 AND key ~ '^ddl (validate|refresh|deferred) ')"

/* The notes of unkeyed.h, by source OID. */
#define UNKEYED_PREFIX "unkeyed " /* the time, in seconds, from which it may be copied again */
#define BEHIND_PREFIX "behind "
#define ADVISED_PREFIX "advised " /* the user has been told how to avoid the copies */
#define UPDATES_PREFIX                                                                             \
	"updates " /* the source's count of updates and deletes that are not published */

#define HAS_NOTE(prefix)                                                                           \
	"EXISTS (SELECT FROM walferry_state.notes n WHERE n.name = $1 AND key = '" prefix              \
	"' || source_oid::text)"

#define BEHIND_TABLES                                                                              \
	"(SELECT substr(b.key, length('" BEHIND_PREFIX                                                 \
	"') + 1)::oid, u.value::bigint FROM walferry_state.notes b LEFT JOIN walferry_state.notes u"   \
	" ON (u.name, u.key) = ($1, '" UNKEYED_PREFIX "' || substr(b.key, length('" BEHIND_PREFIX      \
	"') + 1))"                                                                                     \
	" WHERE b.name = $1 AND starts_with(b.key, '" BEHIND_PREFIX                                    \
	"') OFFSET 0) behind (source_oid, turn) WHERE true"

#endif
