#include "postgres_fe.h"

#include "state/hold.h"
#include "state/locks.h"
#include "state/state.h"

#define WAKE_APPLY " WHERE name = $1 RETURNING pg_notify('" STATE_CHANNEL "', name)"

bool
hold_begin(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error, "SELECT pg_advisory_lock(" LOCK_HOLD ")", name) &&
		   conn_run(target, error,
					"UPDATE walferry_state.replications SET hold_at = position" WAKE_APPLY, name);
}

bool
hold_move(Conn *target, const char *name, Lsn lsn, Error *error)
{
	return conn_run(target, error, "UPDATE walferry_state.replications SET hold_at = $2" WAKE_APPLY,
					name, lsn_format(lsn).text);
}

bool
hold_end(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.replications SET hold_at = NULL" WAKE_APPLY, name) &&
		   conn_run(target, error, "SELECT pg_advisory_unlock(" LOCK_HOLD ")", name);
}

bool
hold_expire(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.replications SET hold_at = NULL WHERE name = $1 AND"
					" CASE WHEN hold_at IS NOT NULL THEN pg_try_advisory_xact_lock(" LOCK_HOLD
					") END",
					name);
}
