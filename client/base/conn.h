/*
 * Connections to a server.
 *
 * Every session gets the same settings whatever the database's defaults: UTF-8, no schema of the
 * user's in the search_path, no timeouts, row_security off, and the plugin's output styles (ISO,
 * UTC, postgres intervals, shortest exact floats, hex bytea, C money).
 *
 * Every wait ends at a signal (and cancels the statement). A long wait asks the server, on another
 * connection, what the session is doing: it logs who blocks it, or fails with "retry" if the
 * connection has gone silent. A Conn belongs to one thread at a time.
 */
#ifndef BASE_CONN_H
#define BASE_CONN_H

#include <stdatomic.h>

#include "libpq-fe.h"

#include "base/error.h"
#include "base/sql.h"

/* Unless it is named last, the schema of temporary tables is searched first. */
#define CONN_SEARCH_PATH "pg_catalog, pg_temp"

/* The setting in which a session on the source has the key of the masks. */
#define CONN_MASK_KEY "walferry_state.mask_key"

/* Flags of conn_open. */
#define CONN_SOURCE 0x00
#define CONN_TARGET 0x01
#define CONN_REPLICATION 0x02 /* takes replication commands, and SQL only through conn_script */
#define CONN_CLEANUP 0x04	  /* works on after the first signal */
#define CONN_WRITER 0x08	  /* session_replication_role = replica: no triggers, no foreign keys */

/* A server, and how to wait for it. It must outlive its connections. */
typedef struct Endpoint
{
	const char *conninfo;
	int timeout;			  /* seconds without an answer, after which a connection is examined */
	const atomic_bool *abort; /* optional: set by another thread, it acts like a signal */
	const char *primary;   /* optional: the conninfo of the primary, if this server is a standby */
	const char *copy_from; /* optional: that of a standby, from which its tables are copied */
	bool has_masks;		   /* so its errors must not show values */
	bool needs_utf8;	   /* so its encoding is not kept */
	const char *mask_key;  /* optional: for CONN_MASK_KEY */
} Endpoint;

typedef struct Conn
{
	PGconn *pg; /* in nonblocking mode */
	const Endpoint *endpoint;
	int flags;
	const char *side; /* "source" or "target" */
	int version;	  /* as server_version_num */
	bool began_in_recovery;
	/* By the server's clock. They tell its session from another with the same process number. */
	char server_started[48];
	char began[48];
	int64 round_trip;		   /* microseconds: the fastest answer so far */
	bool has_state;			   /* walferry_state has been seen there, which saves asking again */
							   /* What holds for the rows of its tables; see catalog/run_as.h. */
	const char *kept_encoding; /* set by whoever knows both sides */
	char *source_paths;		   /* likewise: the source's search paths, on a target */
	char *own_paths;		   /* once they have been needed */

	struct Hash *keywords;	  /* the server's, once they have been needed */
	const atomic_bool *abort; /* optional: as the endpoint's, for this connection alone */

	struct Conn *primary; /* once conn_primary has opened it */
	Endpoint primary_endpoint;
} Conn;

static inline bool
endpoint_is_aborted(const Endpoint *endpoint)
{
	return endpoint != NULL && endpoint->abort != NULL && *endpoint->abort;
}

/* A conninfo that cannot be parsed is ERROR_USAGE. No error shows a password. */
extern Conn *conn_open(const Endpoint *endpoint, int flags, Error *error);
/* Takes NULL. */
extern void conn_close(Conn *conn);

/* Whether a bare "@" or "/" has ended a URI's password early, and the rest is its host or port. */
extern bool conn_has_stray_password(const char *conninfo, const PQconninfoOption *options);

/* Ends the session, and with it its locks, whatever state it is in. conn_close is still due. */
extern void conn_hang_up(Conn *conn);

#define scoped_conn scoped(conn_close_at)
static inline void
conn_close_at(Conn **conn)
{
	conn_close(*conn);
}

/* Gives both the encoding that values keep between their databases, if there is one. */
extern void conn_pair(Conn *source, Conn *target);
/*
 * Where to write: for a standby whose endpoint names its primary, a connection to that, which lives
 * as long as this one; and else this one. NULL on failure.
 */
extern Conn *conn_primary(Conn *conn, Error *error);

/* PostgreSQL 13 does not report a promotion, so there it tells how the session began. */
extern bool conn_is_standby(const Conn *conn);

/*
 * One statement with text parameters (NULL for null):
 *		result = conn_select(conn, error, "SELECT $1, $2", a, b);	NULL on failure, else PQclear it
 *		ok = conn_run(conn, error, "DELETE FROM t WHERE a = $1", a);
 */
#define conn_select(conn, error, ...) conn_select_words((conn), SQL_WORDS(__VA_ARGS__), (error))
#define conn_run(conn, error, ...) conn_discard(conn_select((conn), (error), __VA_ARGS__))
/* words[0] is the statement, and the rest are its parameters. */
extern PGresult *conn_select_words(Conn *conn, const char *const *words, int count, Error *error);
/* Frees a result, and says whether there was one. */
extern bool conn_discard(PGresult *result);

/* How many rows the statement has written or selected. */
static inline int64
result_affected(const PGresult *result)
{
	return strtoll(PQcmdTuples(unconstify(PGresult *, result)), NULL, 10);
}

/* Frees a result, and says whether there was one; *any says whether it had a row. */
extern bool result_has_rows(PGresult *result, bool *any);

/* Likewise, and gives a copy of its first field for the caller to free, or NULL. */
extern bool result_copy(PGresult *result, char **text);

/* Statements without parameters in one round trip. Gives the last result, or a COPY's first. */
extern PGresult *conn_script(Conn *conn, const char *sql, Error *error);
#define conn_run_script(conn, sql, error) conn_discard(conn_script((conn), (sql), (error)))
/*
 * As conn_run_script, for DDL on walferry's own objects, in which every name is qualified. The
 * user's event triggers may fire on it, so it runs under the search path that they expect.
 */
extern bool conn_run_ddl(Conn *conn, const char *sql, Error *error);

/* Ends the open transaction, if there is one and the connection is alive. */
extern void conn_rollback(Conn *conn);

/* COPY, after conn_script has started it. */
extern bool conn_copy_put(Conn *conn, const char *data, size_t length, Error *error);
extern bool conn_copy_end(Conn *conn, int64 *rows, Error *error);
/* One row, to be freed with PQfreemem: its length, 0 after the last, -1 on failure. */
extern int conn_copy_get(Conn *conn, char **row, Error *error);

/*
 * For callers that send through libpq themselves.
 */
/* Sends what libpq holds back. */
extern bool conn_flush(Conn *conn, Error *error);
/* Waits for the next result of any status; *result is NULL where PQgetResult gives NULL. */
extern bool conn_next_result(Conn *conn, PGresult **result, Error *error);
/* Waits for the end of the command, and gives its last result or its first error. */
extern PGresult *conn_finish(Conn *conn, Error *error);
/* Waits at most this long for input, and reads what has come. */
extern bool conn_poll(Conn *conn, int milliseconds, bool *ready, Error *error);
/* Fills in the error of a failed result, or with NULL of the connection. Returns false. */
extern bool conn_error(const Conn *conn, const PGresult *result, Error *error);

/* Fields of a result; null reads as NULL, false and 0. */
extern const char *result_text(const PGresult *result, int row, int column);
extern bool result_bool(const PGresult *result, int row, int column);
extern int64 result_int(const PGresult *result, int row, int column);

#endif
