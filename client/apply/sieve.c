#include "postgres_fe.h"

#include "catalog/pg_type_d.h"

#include "apply/sieve.h"
#include "base/text.h"

/* The range may be this many times as wide as there are keys. That bounds the scan. */
#define MOST_SPREAD 16

typedef struct Sieve
{
	Route *route;
	int64 *keys; /* of the list's rows */
	int64 least;
	int64 most;
	bool *present; /* for each number in between; NULL if the scan did not tell */
	int32 limit;   /* on the rows that it reads */
} Sieve;

static const RouteColumn *
integer_key(const Route *route)
{
	for (int i = 0; route->unique && route->matched_count == 1 && i < route->column_count; i++)
	{
		Oid type = route->columns[i].target->base_oid;

		if (route->columns[i].matched && (type == INT2OID || type == INT4OID || type == INT8OID))
			return &route->columns[i];
	}
	return NULL;
}

/* False unless all are integers, and close together. */
static bool
read_keys(Sieve *sieve, RowList list, int source)
{
	for (int32 i = 0; i < list.count; i++)
	{
		Value value = list.rows[i]->key[source];
		char *end;

		if (value.length <= 0)
			return false;
		errno = 0;
		sieve->keys[i] = strtoll(value.text, &end, 10);
		sieve->least = Min(sieve->least, sieve->keys[i]);
		sieve->most = Max(sieve->most, sieve->keys[i]);
		if (errno != 0 || end != value.text + value.length ||
			(uint64) sieve->most - (uint64) sieve->least > (uint64) list.count * MOST_SPREAD)
			return false;
	}
	return true;
}

static bool
mark_present(const Reply *reply, const PGresult *result, Error *error)
{
	Writer *writer = reply->owner;
	Sieve *sieve = reply->subject;

	if (result == NULL)
		return error_is_refusal(error) && writer_give_up(writer, sieve->route);
	if (PQntuples(result) == sieve->limit)
		return true;
	sieve->present = arena_array(&writer->scratch, bool, sieve->most - sieve->least + 1);
	for (int i = 0; i < PQntuples(result); i++)
	{
		int64 key = result_int(result, i, 0);

		if (key >= sieve->least && key <= sieve->most)
			sieve->present[key - sieve->least] = true;
	}
	return true;
}

static bool
scan_range(Writer *writer, const Table *table, const TableColumn *column, Sieve *sieve,
		   Error *error)
{
	char *sql =
		psprintf("SELECT t.%s::bigint FROM %s%s t WHERE t.%s::%s BETWEEN $1::bigint AND $2::bigint"
				 " LIMIT $3::integer",
				 column->quoted, table->only, table->quoted, column->quoted, column->cast);
	bool ok =
		pipeline_send(writer->pipeline, sql,
					  TEXT_PARAMS(text_number(sieve->least).text, text_number(sieve->most).text,
								  text_number(sieve->limit).text),
					  (Reply){mark_present, writer, sieve, 0}, error) &&
		pipeline_drain(writer->pipeline, error);

	pfree(sql);
	return ok;
}

bool
sieve_rows(Writer *writer, Route *route, RowList *list, Error *error)
{
	const RouteColumn *column = integer_key(route);
	Sieve *sieve;
	int32 kept = 0;

	if (column == NULL || list->count == 0)
		return true;
	sieve = arena_array(&writer->scratch, Sieve, 1);
	*sieve = (Sieve){.route = route,
					 .keys = arena_alloc(&writer->scratch, list->count * sizeof(int64)),
					 .least = PG_INT64_MAX,
					 .most = PG_INT64_MIN,
					 .limit = list->count};
	if (!read_keys(sieve, *list, column->source))
		return true;
	if (!scan_range(writer, route->table, column->target, sieve, error))
		return false;
	for (int32 i = 0; i < list->count; i++)
	{
		if (sieve->present == NULL || sieve->present[sieve->keys[i] - sieve->least])
			list->rows[kept++] = list->rows[i];
	}
	list->count = kept;
	return true;
}
