/*
 * Statements, results and their errors.
 */
#include "postgres_fe.h"

#include "base/clock.h"
#include "base/conn.h"
#include "base/conn_wait.h"
#include "base/encoding.h"
#include "mb/pg_wchar.h"

/* Lost connections, deadlocks, shutdowns, and a server that is out of disk or connections. */
static const char *const passing_states[] = {"08",	  "40001", "40P01", "53100", "53300",
											 "57P01", "57P02", "57P03", "57P05", "25P03"};

/* A message is in the kept encoding if the session had that at the time. For the caller to free. */
static char *
error_field(const Conn *conn, const PGresult *result, int field)
{
	const char *text = PQresultErrorField(result, field);
	int length = text != NULL ? (int) strlen(text) : 0;

	if (text == NULL)
		return NULL;
	return encoding_to_utf8(
		pg_encoding_verifymbstr(PG_UTF8, text, length) < length ? conn->kept_encoding : NULL, text);
}

/* A snapshot goes with the session that exported it, so this is that session's lost connection. */
static bool
is_lost_snapshot(const Error *error)
{
	if (strcmp(error->routine, "ImportSnapshot") == 0)
		return error_is(error, "22023") || error_is(error, "42704");
	return strcmp(error->routine, "SetTransactionSnapshot") == 0 && error_is(error, "55000");
}

bool
conn_error(const Conn *conn, const PGresult *result, Error *error)
{
	static const char detail_fields[] = {PG_DIAG_MESSAGE_DETAIL, PG_DIAG_CONTEXT};
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *routine = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
	bool hides = false;
	char *text;

	if (sqlstate == NULL)
	{
		const char *reason = PQerrorMessage(conn->pg);

		error_set(error, "lost the connection to the %s: %.*s", conn->side,
				  (int) strcspn(reason, "\n"), reason);
		error->retry = true;
		return false;
	}
	text = error_field(conn, result, PG_DIAG_MESSAGE_PRIMARY);

	/* A data exception quotes the value at fault, or puts it after a colon. */
	if (conn->endpoint->has_masks && strncmp(sqlstate, "22", 2) == 0 &&
		strcmp(sqlstate, "22023") != 0 && strpbrk(text, "\":") != NULL)
	{
		error_set(
			error,
			"a value is not valid (SQLSTATE %s); only the source's log shows it, since it may be a masked one",
			sqlstate);
		hides = true;
	}
	else
		error_set(error, "%s", text);
	pg_free(text);
	strlcpy(error->sqlstate, sqlstate, sizeof(error->sqlstate));
	strlcpy(error->routine, routine != NULL ? routine : "", sizeof(error->routine));
	error->in_function = PQresultErrorField(result, PG_DIAG_CONTEXT) != NULL;
	for (size_t i = 0; i < lengthof(detail_fields); i++)
	{
		text = error_field(conn, result, detail_fields[i]);
		for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;)
		{
			if (!hides || strstr(line, "row filter") != NULL || strstr(line, "at LSN") != NULL)
				error_detail(error, "%s", line);
		}
		pg_free(text);
	}
	text = error_field(conn, result, PG_DIAG_MESSAGE_HINT);
	if (text != NULL)
		error_hint(error, "%s", text);
	pg_free(text);
	for (size_t i = 0; i < lengthof(passing_states); i++)
		error->retry |= error_is(error, passing_states[i]);
	error->retry |= is_lost_snapshot(error);
	error->retry &= !error_is(error, "08P01"); /* a protocol violation would come again */
	return false;
}

bool
conn_flush(Conn *conn, Error *error)
{
	int state;

	while ((state = PQflush(conn->pg)) == 1)
	{
		if (!conn_wait_server(conn, true, error))
			return false;
	}
	return state == 0 || conn_error(conn, NULL, error);
}

bool
conn_next_result(Conn *conn, PGresult **result, Error *error)
{
	*result = NULL;
	while (PQisBusy(conn->pg))
	{
		if (!conn_flush(conn, error))
			return false;
		/* Flushing reads too. */
		if (PQisBusy(conn->pg) && !conn_wait_server(conn, false, error))
			return false;
	}
	*result = PQgetResult(conn->pg);
	return true;
}

PGresult *
conn_finish(Conn *conn, Error *error)
{
	PGresult *last = NULL;
	PGresult *result;
	bool failed = false;
	Error later;

	while (conn_next_result(conn, &result, failed ? &later : error))
	{
		ExecStatusType status = PQresultStatus(result);

		if (result == NULL)
		{
			if (!failed && last == NULL)
				conn_error(conn, NULL, error);
			if (!failed)
				return last;
			break;
		}
		PQclear(last);
		last = result;
		if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
		{
			if (!failed)
				return last;
			break;
		}
		if (!failed && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE))
		{
			conn_error(conn, result, error);
			failed = true;
		}
	}
	PQclear(last);
	return NULL;
}

static PGresult *
await_answer(Conn *conn, int64 asked_at, bool sent, Error *error)
{
	PGresult *result = NULL;

	if (!sent)
		conn_error(conn, NULL, error);
	else if ((result = conn_finish(conn, error)) != NULL)
		conn->round_trip = Min(conn->round_trip, clock_steady() - asked_at);
	return result;
}

PGresult *
conn_select_words(Conn *conn, const char *const *words, int count, Error *error)
{
	int64 now = clock_steady();

	return await_answer(
		conn, now, PQsendQueryParams(conn->pg, words[0], count - 1, NULL, words + 1, NULL, NULL, 0),
		error);
}

PGresult *
conn_script(Conn *conn, const char *sql, Error *error)
{
	int64 now = clock_steady();

	return await_answer(conn, now, PQsendQuery(conn->pg, sql), error);
}

bool
conn_run_ddl(Conn *conn, const char *sql, Error *error)
{
	scoped_text char *script =
		psprintf("SET LOCAL search_path TO DEFAULT; SET LOCAL row_security = on; %s\n;"
				 "SET LOCAL search_path = " CONN_SEARCH_PATH "; SET LOCAL row_security = off",
				 sql);

	return conn_run_script(conn, script, error);
}

bool
conn_is_standby(const Conn *conn)
{
	const char *status = PQparameterStatus(conn->pg, "in_hot_standby");

	return status != NULL ? strcmp(status, "on") == 0 : conn->began_in_recovery;
}

bool
conn_discard(PGresult *result)
{
	PQclear(result);
	return result != NULL;
}

void
conn_rollback(Conn *conn)
{
	PGTransactionStatusType status = PQtransactionStatus(conn->pg);
	Error ignored;

	if (status == PQTRANS_INTRANS || status == PQTRANS_INERROR)
		conn_run_script(conn, "ROLLBACK", &ignored);
}

/* If the server has ended the COPY with an error, that error says more than libpq's. */
static bool
copy_failed(Conn *conn, Error *error)
{
	return conn_discard(conn_finish(conn, error)) && conn_error(conn, NULL, error);
}

bool
conn_copy_put(Conn *conn, const char *data, size_t length, Error *error)
{
	/* libpq moves all that it holds after each partial send, so it gets little at a time. */
	const size_t piece = (size_t) 128 * 1024;

	for (size_t at = 0; at < length; at += piece)
	{
		if (PQputCopyData(conn->pg, data + at, (int) Min(piece, length - at)) != 1)
			return copy_failed(conn, error);
		if (!conn_flush(conn, error))
			return false;
	}
	return true;
}

bool
conn_copy_end(Conn *conn, int64 *rows, Error *error)
{
	PGresult *result;

	if (PQputCopyEnd(conn->pg, NULL) != 1)
		return copy_failed(conn, error);
	result = conn_finish(conn, error);
	if (result != NULL && rows != NULL)
		*rows = result_affected(result);
	return conn_discard(result);
}

int
conn_copy_get(Conn *conn, char **row, Error *error)
{
	int length;

	while ((length = PQgetCopyData(conn->pg, row, true)) == 0)
	{
		if (!conn_wait_server(conn, false, error))
			return -1;
	}
	if (length > 0)
		return length;
	if (length == -1)
		return conn_discard(conn_finish(conn, error)) ? 0 : -1;
	conn_error(conn, NULL, error);
	return -1;
}

const char *
result_text(const PGresult *result, int row, int column)
{
	return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

bool
result_bool(const PGresult *result, int row, int column)
{
	return PQgetvalue(result, row, column)[0] == 't';
}

int64
result_int(const PGresult *result, int row, int column)
{
	return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool
result_has_rows(PGresult *result, bool *any)
{
	*any = PQntuples(result) > 0;
	return conn_discard(result);
}

bool
result_copy(PGresult *result, char **text)
{
	*text = PQntuples(result) > 0 && !PQgetisnull(result, 0, 0)
				? pg_strdup(PQgetvalue(result, 0, 0))
				: NULL;
	return conn_discard(result);
}
