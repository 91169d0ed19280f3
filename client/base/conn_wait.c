/*
 * A statement may rightly take hours, so a wait has no time limit. But a connection can also go
 * silent with no TCP error, behind a proxy or a firewall. The server tells the two apart: if our
 * session is gone, or waits for us while we wait for it, twice in a row, the connection is dead.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <pthread.h>

#include "base/conn_wait.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"

#define ABORT_CHECK_MS 100
#define FIRST_LOOK_MS 2000
#define CANCEL_SECONDS 2

static bool
must_stop(const Conn *conn)
{
	return ((interrupt_requested() || endpoint_is_aborted(conn->endpoint)) &&
			!(conn->flags & CONN_CLEANUP)) ||
		   (conn->abort != NULL && *conn->abort);
}

bool
conn_wait_socket(const Conn *conn, short events, int milliseconds, bool *ready, Error *error)
{
	struct pollfd waits[] = {
		{.fd = PQsocket(conn->pg), .events = events},
		{.fd = conn->flags & CONN_CLEANUP ? -1 : interrupt_fd(), .events = POLLIN}};

	*ready = false;
	if (waits[0].fd < 0)
		return conn_error(conn, NULL, error);
	do
	{
		int slice = conn->abort != NULL || conn->endpoint->abort != NULL
						? Min(milliseconds, ABORT_CHECK_MS)
						: milliseconds;

		if (!must_stop(conn) && poll(waits, lengthof(waits), slice) < 0 && errno != EINTR)
			return error_set(error, "could not wait for the %s: %m", conn->side);
		if (must_stop(conn))
			return interrupt_error(error);
		milliseconds -= slice;
		*ready = waits[0].revents != 0;
	} while (!*ready && milliseconds > 0);
	return true;
}

static void *
send_cancel(void *cancel)
{
	char reason[256];

	if (!PQcancel(cancel, reason, sizeof(reason)))
		log_debug("could not cancel a statement: %s", reason);
	PQfreeCancel(cancel);
	return NULL;
}

/* PQcancel blocks for as long as the server does not answer, so a thread is left to wait for it. */
static void
cancel_statement(const Conn *conn)
{
	PGcancel *cancel = PQgetCancel(conn->pg);
	struct timespec deadline;
	pthread_t thread;

	if (cancel == NULL)
		return;
	if (pthread_create(&thread, NULL, send_cancel, cancel) != 0)
	{
		PQfreeCancel(cancel);
		return;
	}
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += CANCEL_SECONDS;
	if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
		pthread_detach(thread);
}

/*
 * Logs who blocks the session. True if it seems dead; the second time in a row that ends it. After
 * a failover another server answers, where the same process number may be an application's.
 */
static bool
examine(const Conn *conn, bool seemed_dead)
{
	Error error;
	Conn *other = conn_open(conn->endpoint,
							(conn->flags & (CONN_TARGET | CONN_CLEANUP)) | CONN_EXAMINER, &error);
	NumberText pid = text_number(PQbackendPID(conn->pg));
	scoped_result PGresult *result = NULL;
	bool dead;

	if (other != NULL)
		result = conn_select(
			other, &error,
			"SELECT a.wait_event_type = 'Client',"
			" (SELECT string_agg(CASE WHEN p = 0 THEN 'a prepared transaction' ELSE"
			"    concat('process ', p, ' (', concat_ws(', ', 'role ' || b.usename,"
			"     'database ' || b.datname, b.state,"
			"     'open for ' || date_trunc('second', now() - b.xact_start)), ')') END, ', ')"
			"  FROM unnest(pg_blocking_pids(a.pid)) p LEFT JOIN pg_stat_activity b ON b.pid = p),"
			" a.pid IS NULL, pg_backend_pid()"
			" FROM (SELECT) s LEFT JOIN pg_stat_activity a ON a.pid = $1"
			"  AND pg_postmaster_start_time() = nullif($2, '')::timestamptz"
			"  AND backend_start <= nullif($3, '')::timestamptz",
			pid.text, conn->server_started, conn->began);
	if (result == NULL)
	{
		/* A server that answers with a refusal, say of one connection too many, is alive. */
		dead = error.sqlstate[0] == '\0';
		conn_close(other);
		return dead;
	}

	/* A pooler makes up the process numbers, so behind one a session cannot be found. */
	dead = result_int(result, 0, 3) == PQbackendPID(other->pg) &&
		   (result_bool(result, 0, 0) || result_bool(result, 0, 2));
	if (result_text(result, 0, 1) != NULL)
		log_warning(conn->flags & CONN_REPLICATION
						? "creating a slot on the %s has to wait for the open transaction of %s"
						: "waiting on the %s for a lock held by %s",
					conn->side, result_text(result, 0, 1));
	if (dead && seemed_dead && !result_bool(result, 0, 2))
		conn_run(other, &error, "SELECT pg_terminate_backend($1)", pid.text);
	conn_close(other);
	return dead;
}

bool
conn_wait_server(Conn *conn, bool write, Error *error)
{
	int patience = conn->endpoint->timeout * 1000 / 2;
	int wait_ms = conn->flags & CONN_EXAMINER ? patience : Min(FIRST_LOOK_MS, patience);
	bool seemed_dead = false;
	bool ready = false;

	for (;; wait_ms = patience)
	{
		bool dead;

		if (!conn_wait_socket(conn, write ? POLLIN | POLLOUT : POLLIN, wait_ms, &ready, error))
		{
			if (error->kind == ERROR_INTERRUPTED)
				cancel_statement(conn);
			return false;
		}
		if (ready)
			return PQconsumeInput(conn->pg) || conn_error(conn, NULL, error);
		dead = (conn->flags & CONN_EXAMINER) || examine(conn, seemed_dead);
		if (dead && (seemed_dead || (conn->flags & CONN_EXAMINER)))
		{
			error_set(error, "the connection to the %s has gone silent", conn->side);
			error->retry = true;
			return false;
		}
		seemed_dead = dead;
	}
}

bool
conn_poll(Conn *conn, int milliseconds, bool *ready, Error *error)
{
	return conn_wait_socket(conn, POLLIN, milliseconds, ready, error) &&
		   (!*ready || PQconsumeInput(conn->pg) || conn_error(conn, NULL, error));
}
