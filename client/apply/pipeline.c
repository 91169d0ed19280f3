#include "postgres_fe.h"

#include "apply/pipeline.h"
#include "base/encoding.h"
#include "base/hash.h"

/* Bounds the results that wait in memory, and the work wasted after a failure. */
#define MOST_PENDING 2048
/* libpq moves all that it holds after each partial send. */
#define MOST_UNSENT ((size_t) 64 * 1024)
/* That makes a large value take quadratic time, unless the send blocks. */
#define BLOCKING_BYTES ((size_t) 32 * 1024 * 1024)

/* Bounds the memory of the target's session. */
#define MOST_PREPARED 1000

typedef struct Prepared
{
	char name[32];
	bool prepared;
} Prepared;

typedef struct Pending
{
	Reply reply;
	Prepared *preparing; /* if this is the result of a PREPARE */
} Pending;

struct Pipeline
{
	Conn *conn;
	Hash *statements;	/* by their text */
	Prepared forgotten; /* stands in for those whose results are still due */
	size_t unsent;
	int pending_count;
	Pending pending[MOST_PENDING];
};

static _Atomic uint64 last_number;

Pipeline *
pipeline_create(Conn *conn)
{
	Pipeline *pipeline = pg_malloc0(sizeof(Pipeline));

	pipeline->conn = conn;
	pipeline->statements = hash_create();
	return pipeline;
}

void
pipeline_free(Pipeline *pipeline)
{
	hash_free(pipeline->statements, pg_free);
	pg_free(pipeline);
}

/* Takes one result, and the NULL that follows it. */
static PGresult *
next_result(Conn *conn, Error *error)
{
	PGresult *result;
	scoped_result PGresult *end = NULL;

	if (!conn_next_result(conn, &result, error))
		return NULL;
	if (result == NULL)
		conn_error(conn, NULL, error);
	else if (PQresultStatus(result) != PGRES_PIPELINE_SYNC && !conn_next_result(conn, &end, error))
	{
		PQclear(result);
		return NULL;
	}
	return result;
}

bool
pipeline_drain(Pipeline *pipeline, Error *error)
{
	Conn *conn = pipeline->conn;
	int count = pipeline->pending_count;
	bool ok = true;

	if (count == 0)
		return true;
	pipeline->pending_count = 0;
	pipeline->unsent = 0;
	if (!PQpipelineSync(conn->pg))
		return conn_error(conn, NULL, error);
	foreach_item (pending, pipeline->pending, count)
	{
		scoped_result PGresult *result = next_result(conn, error);
		ExecStatusType status = PQresultStatus(result);
		bool succeeded = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;

		if (result == NULL)
			return false;
		if (pending->preparing != NULL)
			pending->preparing->prepared = succeeded;
		if (ok && !succeeded)
			conn_error(conn, result, error);
		if (ok && pending->reply.handle != NULL && (!succeeded || pending->preparing == NULL))
			ok = pending->reply.handle(&pending->reply, succeeded ? result : NULL, error);
		ok = ok && succeeded;
		if (!ok && PQstatus(conn->pg) == CONNECTION_BAD)
			return false;
	}
	if (!conn_discard(next_result(conn, error)))
		return false;
	return (PQexitPipelineMode(conn->pg) || conn_error(conn, NULL, error)) && ok;
}

bool
pipeline_is_broken(const Pipeline *pipeline)
{
	return pipeline->pending_count == 0 && PQpipelineStatus(pipeline->conn->pg) != PQ_PIPELINE_OFF;
}

static bool
make_room(Pipeline *pipeline, Error *error)
{
	return (pipeline->pending_count + 2 <= MOST_PENDING || pipeline_drain(pipeline, error)) &&
		   (PQenterPipelineMode(pipeline->conn->pg) || conn_error(pipeline->conn, NULL, error));
}

/* If an earlier failure keeps it from running, the statements stay: names are never used again. */
bool
pipeline_forget(Pipeline *pipeline, Error *error)
{
	if (!make_room(pipeline, error))
		return false;
	if (!PQsendQueryParams(pipeline->conn->pg, "DEALLOCATE ALL", 0, NULL, NULL, NULL, NULL, 0))
		return conn_error(pipeline->conn, NULL, error);
	for (int i = 0; i < pipeline->pending_count; i++)
		pipeline->pending[i].preparing =
			pipeline->pending[i].preparing != NULL ? &pipeline->forgotten : NULL;
	pipeline->pending[pipeline->pending_count++] = (Pending){NO_REPLY, NULL};
	hash_free(pipeline->statements, pg_free);
	pipeline->statements = hash_create();
	return true;
}

bool
pipeline_send(Pipeline *pipeline, const char *sql, Params params, Reply reply, Error *error)
{
	PGconn *pg = pipeline->conn->pg;
	size_t length = strlen(sql);
	Prepared *statement;
	int *formats = NULL;
	void **place;
	bool blocks;
	bool sent;

	if ((hash_count(pipeline->statements) >= MOST_PREPARED && !pipeline_forget(pipeline, error)) ||
		!make_room(pipeline, error))
		return false;
	place = hash_put(pipeline->statements, sql, length);
	statement = *place;
	if (statement == NULL)
	{
		*place = statement = pg_malloc0(sizeof(Prepared));
		snprintf(statement->name, sizeof(statement->name), "apply_" UINT64_FORMAT, ++last_number);
	}
	if (!statement->prepared)
	{
		StringInfoData escaped;

		initStringInfo(&escaped);
		encoding_append_sql(&escaped, pipeline->conn->kept_encoding, sql);
		sent = PQsendPrepare(pg, statement->name, escaped.data, 0, NULL);
		pfree(escaped.data);
		if (!sent)
			return conn_error(pipeline->conn, NULL, error);
		statement->prepared = true;
		pipeline->pending[pipeline->pending_count++] = (Pending){reply, statement};
		pipeline->unsent += length;
	}

	if (params.lengths != NULL)
		formats = pg_malloc(params.count * sizeof(int));
	for (int i = 0; i < params.count; i++)
	{
		if (formats != NULL)
			formats[i] = 1;
		if (params.values[i] != NULL)
			pipeline->unsent +=
				formats != NULL ? (size_t) params.lengths[i] : strlen(params.values[i]);
	}
	blocks = pipeline->unsent > BLOCKING_BYTES && PQsetnonblocking(pg, false) == 0;
	sent = PQsendQueryPrepared(pg, statement->name, params.count, params.values, params.lengths,
							   formats, 0);
	if (blocks && PQsetnonblocking(pg, true) != 0)
		sent = false;
	pg_free(formats);
	if (!sent)
		return conn_error(pipeline->conn, NULL, error);
	pipeline->pending[pipeline->pending_count++] = (Pending){reply, NULL};
	if (pipeline->unsent < MOST_UNSENT)
		return true;
	pipeline->unsent = 0;
	return conn_flush(pipeline->conn, error);
}
