#include "postgres_fe.h"

#include "base/encoding.h"
#include "verify/image.h"
#include "verify/verify.h"

/* Characters of each value that are shown of a row without a key. */
#define SHOWN_LENGTH 200

/* The fields of a line. The first two are bytea, whose hex form sorts as the bytes do. */
typedef struct Row
{
	char *line; /* NULL: there is no row */
	const char *key;
	const char *hash;
	const char *shown; /* a JSON array */
	const char *rest;  /* for the sink */
} Row;

typedef struct Merge
{
	Pair *pair;
	View *views;
	int samples;
	MismatchSink sink;
	void *context;
	Row heads[SIDES];
	/* A row that has no equal, kept in case the other side has such a row with the same key. */
	Row unmatched;
	Side unmatched_side;
	char sampled_hash[80]; /* of the last sample, to count duplicates */
} Merge;

static const char *const mismatch_names[MISMATCHES] = {"missing", "extra", "changed"};

static bool
is_shown(const Pair *pair, int column)
{
	return pair->key == NULL || pair->key[column];
}

static void
append_shown(StringInfo sql, const Pair *pair, const TableScan *scan)
{
	const char *separator = "";

	appendStringInfoString(sql, "pg_catalog.array_to_json(ARRAY[");
	for (int i = 0; i < pair->column_count; i++)
	{
		if (!is_shown(pair, i))
			continue;
		appendStringInfo(sql, "%spg_catalog.left(", separator);
		image_append_text(sql, scan->columns[i]->quoted);
		appendStringInfo(sql, ", %d)", pair->key != NULL ? PG_INT32_MAX : SHOWN_LENGTH);
		separator = ", ";
	}
	appendStringInfoString(sql, "]::text[])::text");
}

static void
append_select(StringInfo sql, const Merge *merge, Side side, const TableScan *scan, int64 seed)
{
	const Pair *pair = merge->pair;
	const View *view = &merge->views[side];

	appendStringInfoString(sql, "SELECT ");
	if (pair->key != NULL)
		image_append(sql, view, pair, scan, pair->key);
	else
		appendStringInfoString(sql, "''::bytea");
	appendStringInfoString(sql, ", pg_catalog.sha256(");
	image_append(sql, view, pair, scan, NULL);
	appendStringInfoString(sql, "), ");
	append_shown(sql, pair, scan);
	if (side == SIDE_TARGET)
		appendStringInfoString(sql, ", tableoid, ctid");
	else
		appendStringInfoString(sql, ", ''::text");
	for (int i = 0; side == SIDE_SOURCE && merge->sink != NULL && i < pair->column_count; i++)
	{
		appendStringInfoString(sql, ", ");
		image_append_text(sql, scan->columns[i]->quoted);
	}
	image_append_from(sql, scan, side);
	if (scan->places != NULL)
		appendStringInfo(sql, " AND ctid OPERATOR(pg_catalog.=) ANY ('%s'::pg_catalog.tid[])",
						 scan->places);
	if (pair->bucket_count == 1 || scan->places != NULL)
		return;
	appendStringInfoString(sql, " AND pg_catalog.get_byte('");
	for (int i = 0; i < pair->bucket_count; i++)
		appendStringInfoChar(sql, pair->buckets[i] != 0 ? '1' : '0');
	appendStringInfoString(sql, "', (");
	image_append_hash(sql, view, pair, scan, seed);
	appendStringInfo(sql, " & %d)::integer) = %d", pair->bucket_count - 1, '1');
}

/* One query has one role: the tables' owner if they have but one. */
static RunAs
common_run_as(const Pair *pair, Side side)
{
	RunAs common = pair->scans[side][0].table->run_as;

	for (int i = 1; i < pair->scan_count[side]; i++)
	{
		RunAs own = pair->scans[side][i].table->run_as;

		if (!run_as_equal((RunAs){.role = own.role}, (RunAs){.role = common.role}))
			common.role = NULL;
		common.search_path = common.search_path != NULL ? common.search_path : own.search_path;
	}
	return common;
}

/* Does not wait, so that both servers work at once. */
static bool
send_query(const Merge *merge, Side side, int64 seed, Error *error)
{
	Conn *conn = merge->views[side].conn;
	RunAs run_as = common_run_as(merge->pair, side);
	scoped_string(sql);
	scoped_string(escaped);
	bool ok;

	appendStringInfoString(&sql, VIEW_RESET);
	run_as_append(&sql, run_as);
	ok = conn_discard(run_as_script(conn, run_as, sql.data, error));

	resetStringInfo(&sql);
	appendStringInfoString(&sql, "COPY (");
	for (int i = 0; i < merge->pair->scan_count[side]; i++)
	{
		appendStringInfoString(&sql, i > 0 ? " UNION ALL " : "");
		append_select(&sql, merge, side, &merge->pair->scans[side][i], seed);
	}
	appendStringInfoString(&sql, " ORDER BY 1, 2) TO STDOUT");
	encoding_append_sql(&escaped, run_as.encoding, sql.data);
	return ok && (PQsendQuery(conn->pg, escaped.data) || conn_error(conn, NULL, error)) &&
		   conn_flush(conn, error);
}

static void
release(Row *row)
{
	PQfreemem(row->line);
	row->line = NULL;
}

static bool
advance(Merge *merge, Side side, Error *error)
{
	Row *row = &merge->heads[side];
	char *rest;
	int length;

	release(row);
	length = conn_copy_get(merge->views[side].conn, &row->line, error);
	if (length <= 0)
	{
		row->line = NULL;
		return length == 0;
	}
	row->line[length - 1] = '\0';
	rest = row->line;
	row->key = strsep(&rest, "\t");
	row->hash = strsep(&rest, "\t");
	row->shown = strsep(&rest, "\t");
	row->rest = rest;
	return rest != NULL ||
		   error_set(error, "the %s sent a row that is cut short", merge->views[side].conn->side);
}

/* JSON has no control characters, so COPY has only doubled its backslashes. */
static json_t *
parse_shown(const Pair *pair, const char *field)
{
	char *text = encoding_to_utf8(pair->scans[SIDE_TARGET]->table->run_as.encoding, field);
	size_t length = 0;
	json_t *object = json_object();
	json_auto_t *values = NULL;
	size_t next = 0;

	for (field = text; *field != '\0'; field++)
	{
		field += field[0] == '\\' && field[1] == '\\';
		text[length++] = *field;
	}
	values = json_loadb(text, length, 0, NULL);
	for (int i = 0; i < pair->column_count; i++)
	{
		if (is_shown(pair, i))
			json_object_set(object, pair->scans[SIDE_SOURCE]->columns[i]->name,
							json_array_get(values, next++));
	}
	pg_free(text);
	return object;
}

static void
add_sample(Merge *merge, Mismatch kind, const Row *row)
{
	Pair *pair = merge->pair;
	size_t count = json_array_size(pair->samples);

	if (kind != MISMATCH_CHANGED && strcmp(row->hash, merge->sampled_hash) == 0)
	{
		json_t *copies = json_object_get(json_array_get(pair->samples, count - 1), "count");

		json_integer_set(copies, json_integer_value(copies) + 1);
	}
	else if (count < (size_t) merge->samples)
	{
		json_array_append_new(pair->samples, json_pack("{ss so si}", "kind", mismatch_names[kind],
													   pair->key != NULL ? "key" : "row",
													   parse_shown(pair, row->shown), "count", 1));
		strlcpy(merge->sampled_hash, kind != MISMATCH_CHANGED ? row->hash : "",
				sizeof(merge->sampled_hash));
	}
}

/* Reports the unmatched row, with its counterpart if it has one. */
static bool
settle(Merge *merge, const Row *counterpart, Error *error)
{
	bool from_source = merge->unmatched_side == SIDE_SOURCE;
	const Row *source = from_source ? &merge->unmatched : counterpart;
	const Row *target = from_source ? counterpart : &merge->unmatched;
	Mismatch kind = from_source ? MISMATCH_MISSING : MISMATCH_EXTRA;
	bool ok;

	if (merge->unmatched.line == NULL)
		return true;
	if (counterpart != NULL)
		kind = MISMATCH_CHANGED;
	if (merge->pair->expected[kind])
	{
		release(&merge->unmatched);
		return true;
	}
	merge->pair->mismatches[kind]++;
	add_sample(merge, kind, &merge->unmatched);
	ok = merge->sink == NULL || merge->sink(merge->context, target != NULL ? target->rest : NULL,
											source != NULL ? source->rest : NULL, error);
	release(&merge->unmatched);
	return ok;
}

/* This side's head has no equal on the other side. */
static bool
take_unmatched(Merge *merge, Side side, Error *error)
{
	Row *head = &merge->heads[side];

	if (merge->unmatched.line != NULL && merge->unmatched_side != side &&
		merge->pair->key != NULL && strcmp(merge->unmatched.key, head->key) == 0)
		return settle(merge, head, error);
	if (!settle(merge, NULL, error))
		return false;
	merge->unmatched = *head;
	merge->unmatched_side = side;
	head->line = NULL;
	return true;
}

/* The end of a stream comes after every row. */
static int
compare_rows(const Row *a, const Row *b)
{
	int order;

	if (a->line == NULL || b->line == NULL)
		return a->line == NULL ? 1 : -1;
	order = strcmp(a->key, b->key);
	return order != 0 ? order : strcmp(a->hash, b->hash);
}

static bool
merge_streams(Merge *merge, Error *error)
{
	while (merge->heads[SIDE_SOURCE].line != NULL || merge->heads[SIDE_TARGET].line != NULL)
	{
		int order = compare_rows(&merge->heads[SIDE_SOURCE], &merge->heads[SIDE_TARGET]);

		if (order != 0 && !take_unmatched(merge, order < 0 ? SIDE_SOURCE : SIDE_TARGET, error))
			return false;
		if ((order <= 0 && !advance(merge, SIDE_SOURCE, error)) ||
			(order >= 0 && !advance(merge, SIDE_TARGET, error)))
			return false;
	}
	return settle(merge, NULL, error);
}

bool
narrow_pair(const Plan *plan, View *views, Pair *pair, int samples, MismatchSink sink,
			void *context, Error *error)
{
	Merge merge = {
		.pair = pair, .views = views, .samples = samples, .sink = sink, .context = context};
	bool ok = true;

	pair->samples = json_array();
	for (Side side = 0; ok && side < SIDES; side++)
		ok = send_query(&merge, side, plan->seed, error);
	for (Side side = 0; ok && side < SIDES; side++)
		ok = conn_discard(conn_finish(views[side].conn, error)) && advance(&merge, side, error);
	ok = ok && merge_streams(&merge, error);
	for (Side side = 0; side < SIDES; side++)
		release(&merge.heads[side]);
	release(&merge.unmatched);
	return ok || error_wrap(error, "could not compare the rows of %s",
							pair->scans[SIDE_TARGET]->table->quoted);
}
