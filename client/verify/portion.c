/*
 * Pages mean nothing on the other side, so a table that is too large for one snapshot is cut by its
 * key. Both sides must have an index on that and sort it alike. Any other table gets a snapshot to
 * itself.
 */
#include "postgres_fe.h"

#include "access/transam.h"

#include "base/clock.h"
#include "base/text.h"
#include "verify/portion.h"

/* Bytes a second, until a portion has been timed. */
#define GUESSED_RATE (32.0 * 1024 * 1024)

#define MOST_RANGE_BYTES (INT64CONST(16) * 1024 * 1024)
#define RANGES_PER_SECOND 8
#define FEWEST_RANGES 16
#define MOST_RANGES 20000

/* Bytes and rows. It takes no lock that it would have to wait for. */
static const char sizes_query[] =
	"SELECT bytes, CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages * heap / 8192 ELSE heap / 64 END::bigint"
	" FROM unnest($1::oid[]) WITH ORDINALITY w (oid, place) JOIN pg_class c USING (oid),"
	" LATERAL (SELECT c.oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL)) l (busy),"
	" LATERAL (SELECT CASE WHEN busy THEN relpages * 8192::bigint ELSE pg_relation_size(c.oid) END,"
	"  CASE WHEN busy THEN relpages * 8192::bigint ELSE pg_relation_size(c.oid) + coalesce(pg_relation_size(reltoastrelid), 0) END) s (heap, bytes)"
	" ORDER BY place";

/* How the server sorts these columns of a table. */
static const char collations_query[] =
	"SELECT string_agg(CASE WHEN attcollation = 0 THEN '' WHEN attcollation <> 100 THEN concat(collname, ' ', collversion)"
	" ELSE concat_ws(' ', datcollate, j->>'datcollversion', j->>'daticulocale', j->>'datlocale', j->>'daticurules') END"
	" || CASE WHEN attcollation <> 0 THEN encoding::text ELSE '' END, ',' ORDER BY place)"
	" FROM unnest($2::int2[]) WITH ORDINALITY w (attnum, place) JOIN pg_attribute a USING (attnum)"
	" LEFT JOIN pg_collation o ON o.oid = attcollation, pg_database d, to_jsonb(d) j WHERE attrelid = $1 AND datname = current_database()";

/* A table's key on both sides. */
typedef struct Key
{
	int count;
	const TableColumn *columns[SIDES][INDEX_MAX_KEYS];
} Key;

static bool
has_index(const Table *table, const Key *key)
{
	foreach_item (unique, table->uniques, table->unique_count)
	{
		int same = 0;

		while (same < Min(unique->count, key->count) &&
			   unique->numbers[same] == key->columns[SIDE_TARGET][same]->number)
			same++;
		if (same == key->count)
			return true;
	}
	return false;
}

static bool
sorts_alike(const TableColumn *from, const TableColumn *to)
{
	return from->not_null && to->not_null && from->base_oid < FirstGenbkiObjectId &&
		   !from->has_regclass && from->operators != NULL &&
		   (strcmp(from->stored, to->stored) == 0 ||
			(column_is_integer(from) && column_is_integer(to)));
}

static bool
try_key(const Pair *pair, const UniqueKey *unique, Key *key)
{
	for (key->count = 0; key->count < unique->count; key->count++)
	{
		int place = 0;

		while (place < pair->column_count &&
			   pair->scans[SIDE_SOURCE]->columns[place]->number != unique->numbers[key->count])
			place++;
		if (place == pair->column_count || !sorts_alike(pair->scans[SIDE_SOURCE]->columns[place],
														pair->scans[SIDE_TARGET]->columns[place]))
			return false;
		for (Side side = 0; side < SIDES; side++)
			key->columns[side][key->count] = pair->scans[side]->columns[place];
	}
	return has_index(pair->scans[SIDE_TARGET]->table, key);
}

/* Leaves key->count 0 if there is none that will do. */
static bool
find_key(const Pair *pair, View *views, Key *key, Error *error)
{
	const TableScan *source = pair->scans[SIDE_SOURCE];
	bool fits = pair->scan_count[SIDE_SOURCE] == 1 && pair->scan_count[SIDE_TARGET] == 1 &&
				source->condition == NULL;
	char *collations[SIDES] = {0};
	bool found = false;
	bool ok = true;

	for (int i = 0; fits && !found && i < source->table->unique_count; i++)
		found = try_key(pair, &source->table->uniques[i], key);
	for (Side side = 0; ok && found && side < SIDES; side++)
	{
		scoped_string(numbers);

		for (int i = 0; i < key->count; i++)
			sql_array_add(&numbers, text_number(key->columns[side][i]->number).text);
		ok = result_copy(conn_select(views[side].conn, error, collations_query,
									 text_number(pair->scans[side]->table->oid).text,
									 sql_array(&numbers)),
						 &collations[side]);
	}
	if (!found || !ok || strcmp(collations[SIDE_SOURCE], collations[SIDE_TARGET]) != 0)
		key->count = 0;
	for (Side side = 0; side < SIDES; side++)
		pg_free(collations[side]);
	return ok;
}

static void
append_key(StringInfo sql, const Key *key, Side side)
{
	for (int i = 0; i < key->count; i++)
		appendStringInfo(sql, "%s%s", i > 0 ? ", " : "", key->columns[side][i]->quoted);
}

/* A bound is an array of texts, or NULL. */
static void
append_bound(StringInfo sql, const Key *key, Side side, const char *comparison, const json_t *bound)
{
	if (bound == NULL)
		return;
	appendStringInfoString(sql, " AND (");
	append_key(sql, key, side);
	appendStringInfo(sql, ") %s (", comparison);
	for (int i = 0; i < key->count; i++)
		sql_append(sql, "%s%L::%s", i > 0 ? ", " : "", json_string_value(json_array_get(bound, i)),
				   key->columns[SIDE_SOURCE][i]->cast);
	appendStringInfoChar(sql, ')');
}

static const char *
make_range(Arena *arena, const Key *key, Side side, const json_t *after, const json_t *until)
{
	scoped_string(sql);

	appendStringInfoString(&sql, "true");
	append_bound(&sql, key, side, ">", after);
	append_bound(&sql, key, side, "<=", until);
	return arena_strdup(arena, sql.data);
}

/* Every so many keys, from the source's index. NULL on failure. */
static json_t *
read_bounds(const View *view, const Table *table, const Key *key, const char *range, int64 step,
			int count, Error *error)
{
	scoped_string(columns);
	scoped_string(sql);
	scoped_result PGresult *result = NULL;
	json_t *bounds;

	append_key(&columns, key, SIDE_SOURCE);
	appendStringInfo(
		&sql,
		"SELECT %s FROM (SELECT *, row_number() OVER () AS walferry_number FROM (SELECT %s FROM ONLY %s WHERE %s ORDER BY %s"
		" LIMIT " INT64_FORMAT ") k) k WHERE walferry_number %% " INT64_FORMAT
		" = 0 ORDER BY walferry_number",
		columns.data, columns.data, table->quoted, range, columns.data, step * count, step);
	result = conn_select(view->conn, error, sql.data);
	bounds = result != NULL ? json_array() : NULL;
	for (int row = 0; row < PQntuples(result); row++)
	{
		json_t *bound = json_array();

		for (int i = 0; i < key->count; i++)
			json_array_append_new(bound, json_string(result_text(result, row, i)));
		json_array_append_new(bounds, bound);
	}
	return bounds;
}

static bool
cut_by_key(Portions *self, Plan *plan, Pair *pair, View *views, const Key *key, int64 budget,
		   int64 row_bytes, Error *error)
{
	int64 range_bytes =
		Min(MOST_RANGE_BYTES,
			self->max_rate > 0 ? self->max_rate / RANGES_PER_SECOND : budget / FEWEST_RANGES);
	int64 step = Max(Max(range_bytes, budget / MOST_RANGES) / row_bytes, 1);
	int count = (int) Max(budget / (step * row_bytes), 1);
	json_auto_t *bounds = read_bounds(
		&views[SIDE_SOURCE], pair->scans[SIDE_SOURCE]->table, key,
		make_range(&plan->arena, key, SIDE_SOURCE, self->range_at, NULL), step, count, error);

	if (bounds == NULL)
		return error_wrap(error, "could not read the keys of %s on the source",
						  pair->scans[SIDE_SOURCE]->table->quoted);

	/* If they have run out, the last range has no end. */
	count = Min(count, (int) json_array_size(bounds) + 1);
	self->range_end = json_incref(json_array_get(bounds, count - 1));
	self->bytes = count * step * row_bytes;
	for (Side side = 0; side < SIDES; side++)
	{
		TableScan *scan = pair->scans[side];

		scan->condition = make_range(&plan->arena, key, side, self->range_at, self->range_end);
		scan->range_count = count;
		scan->range_bytes = step * row_bytes;
		scan->ranges = arena_array(&plan->arena, const char *, count);
		for (int i = 0; i < count; i++)
			scan->ranges[i] = make_range(&plan->arena, key, side,
										 i > 0 ? json_array_get(bounds, i - 1) : self->range_at,
										 json_array_get(bounds, i));
	}
	return true;
}

/* Keeps the first so many of the pairs that are not done. */
static void
keep_pairs(const Portions *self, Plan *plan, int most)
{
	int kept = 0;

	foreach_item (pair, plan->pairs, plan->count)
	{
		if (kept < most && name_hash_get(self->done, pair->target) == NULL)
			plan->pairs[kept++] = *pair;
		else
			pg_free(pair->problem);
	}
	plan->count = kept;
}

static PGresult *
read_sizes(const Plan *plan, const View *view, Error *error)
{
	scoped_string(oids);

	plan_list_sources(plan, &oids);
	return conn_select(view->conn, error, sizes_query, sql_array(&oids));
}

/* Gives how many of the pairs fit, which is at least one. */
static int
count_fitting(Portions *self, const Plan *plan, const PGresult *sizes, int64 budget)
{
	int count = 0;
	int row = 0;

	for (self->bytes = 0; count < plan->count; count++)
	{
		int64 bytes = 0;

		for (int i = 0; i < plan->pairs[count].scan_count[SIDE_SOURCE]; i++)
			bytes += result_int(sizes, row++, 0);
		if (count > 0 && self->bytes + bytes > budget)
			break;
		self->bytes += bytes;
	}
	return count;
}

/* A table that was begun starts over if DDL has changed its key, or put another before it. */
bool
portions_choose(Portions *self, Plan *plan, View *views, Error *error)
{
	scoped_result PGresult *sizes = NULL;
	scoped_string(identity);
	Key key = {0};
	int64 budget;
	int count;

	if (self->done == NULL)
		self->done = hash_create();
	if (self->rate == 0)
		self->rate = self->max_rate > 0 ? Min((double) self->max_rate, GUESSED_RATE) : GUESSED_RATE;
	budget = (int64) (self->rate * self->snapshot_age / 2);
	json_decref(self->range_end);
	self->range_end = NULL;
	self->began = clock_steady();
	keep_pairs(self, plan, plan->count);
	if ((sizes = read_sizes(plan, &views[SIDE_SOURCE], error)) == NULL)
		return false;
	count = count_fitting(self, plan, sizes, self->range_at != NULL ? -1 : budget);
	self->more = count < plan->count;
	keep_pairs(self, plan, count);
	if (count == 1 && (self->bytes > budget || self->range_at != NULL) &&
		!find_key(plan->pairs, views, &key, error))
		return false;
	for (int i = 0; i < key.count; i++)
		appendStringInfo(&identity, "%u %d %s ", plan->pairs->scans[SIDE_SOURCE]->table->oid,
						 key.columns[SIDE_SOURCE][i]->number, key.columns[SIDE_SOURCE][i]->stored);
	if (self->range_of == NULL || strcmp(self->range_of, identity.data) != 0)
	{
		json_decref(self->range_at);
		self->range_at = NULL;
		pg_free(self->range_of);
		self->range_of = pg_strdup(identity.data);
	}
	self->continues = self->range_at != NULL;
	if (key.count > 0 && !cut_by_key(self, plan, plan->pairs, views, &key, budget,
									 Max(self->bytes / Max(result_int(sizes, 0, 1), 1), 1), error))
		return false;
	self->more |= self->range_end != NULL;
	return true;
}

void
portions_pass(Portions *self, const Plan *plan)
{
	double seconds = (double) (clock_steady() - self->began) / MICROS_PER_SECOND;

	/* A small one tells more of the cost of starting than of the rate. */
	if (seconds > self->snapshot_age / 2.0 || (double) self->bytes / seconds > self->rate)
		self->rate = Max((double) self->bytes / seconds, self->rate / 4);
	if (self->max_rate > 0)
		self->rate = Min(self->rate, (double) self->max_rate);
	self->rate = Max(self->rate, BLCKSZ);
	json_decref(self->range_at);
	self->range_at = self->range_end;
	self->range_end = NULL;
	foreach_item (pair, plan->pairs, self->range_at == NULL ? plan->count : 0)
		*name_hash_put(self->done, pair->target) = self;
}

void
portions_reset(Portions *self)
{
	if (self->done != NULL)
		hash_free(self->done, NULL);
	pg_free(self->range_of);
	json_decref(self->range_at);
	json_decref(self->range_end);
	*self = (Portions){
		.snapshot_age = self->snapshot_age, .max_rate = self->max_rate, .rate = self->rate};
}
