#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "stream/standby.h"

#define POLL_MS 3
#define LOG_MICROS (10 * MICROS_PER_SECOND)

/*
 * A commit shows a moment before the replayed LSN moves past it. So a snapshot's LSN is known only
 * if what had been replayed before it is all that has been received after it.
 */
static const char try_snapshot[] =
	"BEGIN; SELECT set_config('walferry.replayed', pg_last_wal_replay_lsn()::text, false); COMMIT;"
	"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
	"SELECT replayed, replayed = pg_last_wal_receive_lsn() AND EXISTS (SELECT FROM pg_stat_wal_receiver), pg_is_in_recovery()"
	" FROM CAST(nullif(current_setting('walferry.replayed'), '') AS pg_lsn) replayed";

/* The system identifier, the timeline and the database, for the caller to free. */
static bool
identify(const Endpoint *endpoint, char **identity, Error *error)
{
	scoped_conn Conn *conn = conn_open(endpoint, CONN_SOURCE | CONN_REPLICATION, error);
	scoped_result PGresult *system =
		conn != NULL ? conn_script(conn, "IDENTIFY_SYSTEM", error) : NULL;

	if (system != NULL)
		*identity = psprintf("system %s, timeline %s, database %s", result_text(system, 0, 0),
							 result_text(system, 0, 1), result_text(system, 0, 3));
	return system != NULL;
}

bool
standby_check(Conn *source, const Endpoint *standby, Error *error)
{
	scoped_conn Conn *conn = conn_open(standby, CONN_SOURCE, error);
	scoped_text char *wanted = NULL;
	scoped_text char *found = NULL;
	bool patient = false;

	if (conn == NULL || !identify(source->endpoint, &wanted, error) ||
		!identify(standby, &found, error) ||
		!result_has_rows(
			conn_select(
				conn, error,
				"SELECT WHERE current_setting('hot_standby_feedback')::boolean OR current_setting('max_standby_streaming_delay') = '-1'"),
			&patient))
		return error_wrap(error, "could not use --copy-from");
	if (!conn_is_standby(conn) || strcmp(wanted, found) != 0)
	{
		error_set(error, "--copy-from is not a standby of the source's database");
		error_detail(error, "The source is %s.", wanted);
		return error_detail(error, "It is a %s of %s.",
							conn_is_standby(conn) ? "standby" : "primary", found);
	}
	if (patient)
		return true;
	error_set(error,
			  "the standby of --copy-from would cancel the copy when the source is vacuumed");
	return error_hint(
		error,
		"On the standby: ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();");
}

/* Leaves the connection in the transaction that has the snapshot. */
static bool
wait_for_snapshot(Conn *standby, Lsn least, Lsn *lsn, Error *error)
{
	for (int64 log_at = clock_steady() + LOG_MICROS;;)
	{
		scoped_result PGresult *result = conn_script(standby, try_snapshot, error);

		if (result == NULL)
			return false;
		*lsn = lsn_from(result_text(result, 0, 0));
		if (result_bool(result, 0, 1) && *lsn >= least)
			return true;
		if (!result_bool(result, 0, 2))
			return error_set(error, "the standby of --copy-from has been promoted");
		if (clock_steady() >= log_at)
		{
			log_info(
				"waiting for the standby of --copy-from to stream from the source, and to catch up");
			log_at += LOG_MICROS;
		}
		if (!conn_run_script(standby, "ROLLBACK", error) || !interrupt_sleep(POLL_MS, error))
			return false;
	}
}

bool
standby_snapshot(Conn *source, const Endpoint *standby, Snapshot *snapshot, Error *error)
{
	scoped_text char *name = NULL;
	Lsn now;

	*snapshot = (Snapshot){0};
	if (standby_check(source, standby, error) && source_now(source, &now, error) &&
		(snapshot->exporter = conn_open(standby, CONN_SOURCE, error)) != NULL &&
		wait_for_snapshot(snapshot->exporter, now, &snapshot->lsn, error) &&
		result_copy(conn_select(snapshot->exporter, error, "SELECT pg_export_snapshot()"), &name))
	{
		strlcpy(snapshot->name, name, sizeof(snapshot->name));
		return true;
	}
	snapshot_close(snapshot);
	return false;
}
