/*
 * Reading rows under the leader's snapshot.
 *
 * DDL that waits for the leader's lock makes every later request for that table wait too, and no
 * server can see that the leader waits for its readers. So a reader locks with NOWAIT, and if that
 * is refused it reads the table on the leader's connection, which has the lock.
 *
 * The leader's session may end unnoticed, so a reader checks each table again under its own lock.
 */
#include "postgres_fe.h"

#include "copy/extract_private.h"

#define PIECE_BYTES (128 * 1024)
/* Going back to it frees the last table's locks. */
#define EXTRACT_SAVEPOINT "between_tables"

/* Divides by zero if the table is not the snapshot's, so that the COPY after it does not run. */
#define PREPARE_CHECK                                                                              \
	"PREPARE check_table (oid, text) AS SELECT 1 / count(*)"                                       \
	" FROM pg_class c, (SELECT $2) w (name) WHERE c.oid = $1 AND NOT " IS_OVERTAKEN ";"

typedef struct ExtractRows
{
	Extract *extract;
	Conn *own;
	Conn *conn; /* the one that is sending; NULL after the last row */
	TableName table;
	StringInfoData piece;
	int piece_rows;
	char *row; /* too large to be gathered, and so a piece of its own */
	int row_length;
	int64 given_at; /* when the last piece was handed on; 0 before a table's first */
	bool row_given;
} ExtractRows;

static void extract_rows_close(void *context);

static void *
extract_rows_open(void *context, const atomic_bool *abort, Error *error)
{
	Extract *extract = context;
	ExtractRows *rows = pg_malloc0(sizeof(ExtractRows));

	rows->extract = extract;
	initStringInfo(&rows->piece);
	rows->own = conn_open(extract->leader->endpoint, CONN_SOURCE, error);
	if (rows->own != NULL)
	{
		rows->own->abort = abort;
		rows->own->kept_encoding = extract->leader->kept_encoding;
		if (snapshot_import(rows->own, &extract->snapshot, error) &&
			conn_run_script(rows->own,
							"SET synchronize_seqscans = off;"
							"SET max_parallel_workers_per_gather = 0;"
							"SET plan_cache_mode = force_generic_plan;" PREPARE_CHECK
							"SAVEPOINT " EXTRACT_SAVEPOINT,
							error))
			return rows;
		/* The snapshot has gone with the leader. */
		error->retry |=
			error_is(error, "22023") || error_is(error, "42704") || error_is(error, "55000");
	}
	extract_rows_close(rows);
	return NULL;
}

static void
end_reading(ExtractRows *rows)
{
	if (rows->conn != NULL && rows->conn != rows->own)
	{
		rows->conn->abort = NULL;
		pthread_mutex_unlock(&rows->extract->leader_use);
	}
	rows->conn = NULL;
}

static void
extract_rows_close(void *context)
{
	ExtractRows *rows = context;
	end_reading(rows);
	conn_close(rows->own);
	PQfreemem(rows->row);
	pfree(rows->piece.data);
	pg_free(rows);
}

static void
append_query(StringInfo sql, const RowRequest *request, const char *columns)
{
	sql_append(sql, "(SELECT %s FROM ONLY %T", columns, request->table->table);
	if (request->table->extension_filter != NULL)
		appendStringInfo(sql, " %s\n", request->table->extension_filter);
	else if (request->first_page > 0 || request->end_page > 0)
	{
		appendStringInfo(sql, " WHERE ctid >= '(" INT64_FORMAT ",0)'", request->first_page);
		if (request->end_page > 0)
			appendStringInfo(sql, " AND ctid < '(" INT64_FORMAT ",0)'", request->end_page);
	}
	appendStringInfoChar(sql, ')');
}

static void
append_copy(StringInfo sql, const RowRequest *request)
{
	const ListedTable *table = request->table;
	bool plain =
		table->extension_filter == NULL && request->first_page == 0 && request->end_page == 0;
	scoped_string(columns);

	for (int i = 0; i < table->column_count; i++)
	{
		if (request->wanted != NULL && !request->wanted[i])
			continue;
		if (columns.len > 0)
			appendStringInfoString(&columns, ", ");
		sql_append_name(&columns, table->columns[i].name);
		plain &= !table->columns[i].generated;
	}
	appendStringInfoString(sql, "COPY ");
	if (plain && columns.len > 0)
		sql_append(sql, "%T (%s)", table->table, columns.data);
	else
		append_query(sql, request, columns.data);
	appendStringInfo(sql, " TO STDOUT (FORMAT %s)", request->binary ? "binary" : "text");
}

static bool
reading_failed(ExtractRows *rows, Error *error)
{
	end_reading(rows);
	if (error_is(error, "42501"))
		error_hint(
			error,
			"Give this role BYPASSRLS on the source if the table has row-level security, or else the privilege that is missing; or exclude the table.");
	else if (error_is(error, "0A000") && conn_is_standby(rows->own))
		error_hint(
			error,
			"A standby does not have the rows of an unlogged table. Exclude it, or copy from the primary.");
	else if (error_is(error, "22P05") || error_is(error, "22021"))
		error_hint(
			error,
			"A value has no form in UTF-8. Mend it on the source, or copy with \"walferry run\" into a target that has the source's encoding.");
	return error_wrap(error, "could not read %s.%s on the source", rows->table.schema,
					  rows->table.name);
}

static bool
extract_rows_start(void *context, const RowRequest *request, Error *error)
{
	ExtractRows *rows = context;
	scoped_text char *quoted = sql_table(request->table->table);
	scoped_string(sql);
	RunAs run_as = request->table->run_as;
	int copy_at;
	bool ok;

	rows->table = request->table->table;
	rows->given_at = 0;
	appendStringInfo(&sql,
					 "ROLLBACK TO " EXTRACT_SAVEPOINT ";"
					 "LOCK TABLE ONLY %s IN ACCESS SHARE MODE NOWAIT; EXECUTE check_table (%u, ",
					 quoted, request->table->oid);
	sql_append(&sql, "%L);", quoted);
	copy_at = sql.len;
	run_as_append(&sql, run_as);
	appendStringInfoChar(&sql, ';');
	append_copy(&sql, request);
	rows->conn = rows->own;
	ok = conn_discard(run_as_script(rows->own, run_as, sql.data, error));
	if (!ok && error_is(error, "55P03"))
	{
		pthread_mutex_lock(&rows->extract->leader_use);
		rows->conn = rows->extract->leader;
		rows->conn->abort = rows->own->abort;
		ok = conn_discard(run_as_script(rows->conn, run_as, sql.data + copy_at, error));
	}
	else if (!ok &&
			 (error_is(error, "22012") || error_is(error, "42P01") || error_is(error, "3F000")))
	{
		error_set(error, "it was rewritten, truncated or altered after the snapshot");
		extract_set_outdated(error);
	}
	return ok || reading_failed(rows, error);
}

static bool
gather_rows(ExtractRows *rows, Error *error)
{
	while (rows->conn != NULL && rows->row == NULL && rows->piece.len < PIECE_BYTES)
	{
		char *row;
		int length = conn_copy_get(rows->conn, &row, error);

		if (length < 0)
			return reading_failed(rows, error);
		if (length == 0)
			end_reading(rows);
		else if (length > PIECE_BYTES)
		{
			rows->row = row;
			rows->row_length = length;
		}
		else
		{
			appendBinaryStringInfoNT(&rows->piece, row, length);
			rows->piece_rows++;
			PQfreemem(row);
		}
	}
	return true;
}

/* Its pieces hold whole rows. The time between two calls is what writing a piece takes. */
static int
extract_rows_read(void *context, const char **data, Error *error)
{
	ExtractRows *rows = context;
	Pace *pace = rows->extract->pace;
	int length;

	rows->given_at = rows->given_at != 0 ? rows->given_at : clock_steady();
	pace_count_wait(pace, SLOWER_TARGET, &rows->given_at);
	if (rows->row_given)
	{
		PQfreemem(rows->row);
		rows->row = NULL;
	}
	resetStringInfo(&rows->piece);
	rows->piece_rows = 0;
	if (!gather_rows(rows, error))
		return -1;
	rows->row_given = rows->piece.len == 0 && rows->row != NULL;
	*data = rows->row_given ? rows->row : rows->piece.data;
	length = rows->row_given ? rows->row_length : rows->piece.len;

	pace_count_wait(pace, SLOWER_SOURCE, &rows->given_at);
	if (!throttle_wait(&rows->extract->throttle, length, rows->own->abort, error))
		return -1;
	pace_count_wait(pace, SLOWER_LIMIT, &rows->given_at);
	return length;
}

/* The trailer of the binary form counts as a row. */
static int
extract_rows_in_piece(const void *context)
{
	const ExtractRows *rows = context;

	return rows->row_given ? 1 : rows->piece_rows;
}

CopySource
extract_source(Extract *extract, const char *pg_dump)
{
	extract->pg_dump = pg_dump;
	return (CopySource){.manifest = &extract->manifest,
						.context = extract,
						.read_dump = extract_dump,
						.open = extract_rows_open,
						.start = extract_rows_start,
						.read = extract_rows_read,
						.piece_rows = extract_rows_in_piece,
						.close = extract_rows_close,
						.done = extract_release,
						.flexible = true};
}
