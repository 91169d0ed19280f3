#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "cutover/fence.h"
#include "cutover/proof.h"
#include "cutover/table_stamps.sql.h"
#include "replication/barrier.h"
#include "stream/touched.h"
#include "catalog/pg_type_d.h"
#include "state/sharing.h"

#define SHORT_MICROS (100 * MICROS_PER_MS)
#define MOST_ROUNDS 10
#define MOST_LAST_ROUNDS 6
#define MOST_SAMPLES 100000
#define NOTIFY_WAIT_MS 100

/* A statement writes through the table that it names to all below, and a reader of those above sees
 * that. */
static const char related_tables[] =
	"WITH RECURSIVE below (oid) AS (SELECT unnest($1::oid[]) UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = oid)"
	" SELECT oid FROM below UNION SELECT relid FROM unnest($1::oid[]) w, pg_partition_ancestors(w)";

/* The tables $1, and those whose writes fire no watch: a subscription's, and those of a rule for
 * replicas. */
static const char unwatched_tables[] =
	"SELECT array_agg(oid) FROM (SELECT unnest($1::oid[]) UNION SELECT srrelid FROM pg_subscription_rel"
	" UNION SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)"
	" WHERE ev_enabled IN ('A', 'R') AND refclassid = 'pg_class'::regclass) t (oid)";

/* What is known of a table of the target and those that fill it. */
typedef struct Proven
{
	bool equal; /* as of the last round, under this stamp */
	uint64 stamp;
	int64 rows;

	/* Of the round at hand. */
	uint64 next_stamp;
	int64 growth;
} Proven;

typedef struct Stamp
{
	uint64 value;
	bool watched;
} Stamp;

struct Proof
{
	Barrier barrier; /* first, since its hook gets nothing else */
	Replication *replication;
	bool all_tables;
	Touched *touched; /* NULL if changes cannot be followed: then every table is compared whole */
	Conn *listener;
	Hash *written; /* the target's OIDs of the tables that someone else has written to */

	Plan plan; /* of all tables, kept for as long as no table changes */
	uint64 plan_stamp;
	Arena arena;
	Hash *proven; /* by the target's name */

	int64 began; /* when the round's views were taken */
	int64 last_micros;
	json_t *last_whole;
};

static Proven *
proven_of(Proof *self, const Pair *pair)
{
	void **place = name_hash_put(self->proven, pair->target);

	if (*place == NULL)
		*place = arena_array(&self->arena, Proven, 1);
	return *place;
}

/* The way to a short stop is closed, but not the way to a proof. */
static bool
do_without(Proof *self, const char *what, Error *error)
{
	if (error->kind == ERROR_INTERRUPTED)
		return false;
	log_warning("%s, so all rows are compared while writes are stopped: %s", what, error->message);
	touched_stop(self->touched);
	self->touched = NULL;
	return true;
}

static bool
note_written(Proof *self, const char *oids, Error *error)
{
	scoped_result PGresult *related = conn_select(self->listener, error, related_tables, oids);

	for (int row = 0; row < PQntuples(related); row++)
		*hash_put(self->written, &(Oid){(Oid) result_int(related, row, 0)}, sizeof(Oid)) = self;
	return related != NULL;
}

static bool
assume_writes(Proof *self, Error *error)
{
	scoped_text char *shared = NULL;
	scoped_text char *oids = NULL;

	return self->touched == NULL ||
		   (sharing_list_others(self->listener, self->replication->spec.name, &shared, error) &&
			result_copy(conn_select(self->listener, error, unwatched_tables, shared), &oids) &&
			(oids == NULL || note_written(self, oids, error)));
}

/* Notifications come in the order of their commits, so all earlier ones are here before our own. */
static bool
collect_writes(Proof *self, Error *error)
{
	scoped_string(oids);
	bool ours = false;
	bool ready;

	if (self->touched == NULL)
		return true;
	if (!conn_run_script(self->listener, "NOTIFY " WATCH_CHANNEL, error))
		return false;
	while (!ours)
	{
		PGnotify *notice = PQnotifies(self->listener->pg);

		if (notice == NULL && !conn_poll(self->listener, NOTIFY_WAIT_MS, &ready, error))
			return false;
		ours = notice != NULL && notice->be_pid == PQbackendPID(self->listener->pg);
		if (notice != NULL && !ours)
			sql_array_add(&oids, text_number((Oid) strtoul(notice->extra, NULL, 10)).text);
		PQfreemem(notice);
	}
	return oids.len == 0 || note_written(self, sql_array(&oids), error);
}

static bool
watch_target(Proof *self, Error *error)
{
	const ReplicationSpec *spec = &self->replication->spec;
	scoped_text char *tables = NULL;
	scoped_string(names);

	self->listener = conn_open(spec->target, CONN_TARGET | CONN_WRITER, error);
	if (self->listener == NULL ||
		!conn_run_script(self->listener, "SET synchronous_commit = off; LISTEN " WATCH_CHANNEL,
						 error) ||
		!tracked_list_targets(self->listener, spec->name, &names, error))
		return false;
	return result_copy(
			   conn_select(
				   self->listener, error,
				   "SELECT array_agg(DISTINCT coalesce(relid, to_regclass(name))::oid) FROM unnest($1::text[]) name"
				   " LEFT JOIN pg_partition_tree(to_regclass(name)) ON true",
				   sql_array(&names)),
			   &tables) &&
		   watch_install(self->listener, spec->name, tables, error);
}

static bool
read_stamps(Proof *self, Side side, Hash *stamps, uint64 *total, Error *error)
{
	PGresult *result = conn_select(self->barrier.views[side].conn, error, table_stamps_sql,
								   watch_name(self->replication->spec.name).text);
	Stamp *read = arena_array(&self->barrier.plan.arena, Stamp, PQntuples(result));

	for (int row = 0; row < PQntuples(result); row++)
	{
		read[row] = (Stamp){(uint64) result_int(result, row, 1), result_bool(result, row, 2)};
		*hash_put(stamps, &(Oid){(Oid) result_int(result, row, 0)}, sizeof(Oid)) = &read[row];
		*total += read[row].value;
	}
	return conn_discard(result);
}

/* Under pgoutput, the updates of a table that is said to have none are not sent. */
static bool
is_followed(const Proof *self, const TrackedTable *table)
{
	return table != NULL &&
		   (self->barrier.state.decoder != DECODER_PGOUTPUT ||
			!mapping_plan(&self->replication->spec.mapping, table->lineage).insert_only);
}

/* Whether nothing but the rows that the stream names can have changed since the pair was equal. */
static bool
is_undisturbed(Proof *self, const Pair *pair, Hash *const *stamps, const TrackedTables *tracked,
			   Proven *proven)
{
	bool followed = self->touched != NULL && !pair->unfollowed && pair->problem == NULL;

	proven->next_stamp = 0;
	for (Side side = 0; side < SIDES; side++)
	{
		foreach_item (scan, pair->scans[side], pair->scan_count[side])
		{
			const Stamp *stamp = hash_get(stamps[side], &scan->table->oid, sizeof(Oid));
			const TrackedTable *table =
				side == SIDE_SOURCE ? tracked_find(tracked, scan->table->oid) : NULL;

			proven->next_stamp +=
				(stamp != NULL ? stamp->value : 0) + (table != NULL ? table->copy_lsn : 0);
			followed &= stamp != NULL && scan->subset->omitted == 0 &&
						(side == SIDE_SOURCE
							 ? is_followed(self, table)
							 : stamp->watched &&
								   hash_get(self->written, &scan->table->oid, sizeof(Oid)) == NULL);
		}
	}
	return followed && proven->equal && proven->stamp == proven->next_stamp;
}

/* The place in the pair of a column by which both sides find the same rows, or -1. */
static int
key_place(const Pair *pair, const TableScan *scan, const char *name)
{
	for (int i = 0; i < pair->column_count; i++)
	{
		const TableColumn *from = scan->columns[i];
		const TableColumn *to = pair->scans[SIDE_TARGET]->columns[i];

		if (strcmp(from->name, name) == 0)
			return from->operators != NULL && to->operators != NULL &&
						   (strcmp(from->stored, to->stored) == 0 ||
							(to->base_oid == INT8OID && from->base_oid == INT4OID) ||
							(from->enum_type && to->enum_type))
					   ? i
					   : -1;
	}
	return -1;
}

/* The keys are in settings of the transaction, since the statements that compare take no
 * parameters. */
static void
append_keys(StringInfo sql, const TableScan *scan, const int *places, int count, int first_setting)
{
	appendStringInfoString(sql, "EXISTS (SELECT FROM ROWS FROM (");
	for (int i = 0; i < count; i++)
		appendStringInfo(
			sql,
			"%spg_catalog.unnest(pg_catalog.current_setting('walferry_state.keys_%d')::pg_catalog.text[])",
			i > 0 ? ", " : "", first_setting + i);
	appendStringInfoString(sql, ") walferry_keys (");
	for (int i = 0; i < count; i++)
		appendStringInfo(sql, "%swalferry_key_%d", i > 0 ? ", " : "", i);
	appendStringInfoString(sql, ") WHERE true");
	for (int i = 0; i < count; i++)
	{
		const TableColumn *column = scan->columns[places[i]];
		scoped_text char *text = psprintf("walferry_key_%d", i);
		scoped_string(value);

		table_append_input(&value, column, text);
		appendStringInfoString(sql, " AND ");
		table_append_key_equal(sql, column, column->quoted, value.data);
	}
	appendStringInfoChar(sql, ')');
}

/* The keys that a pair's source tables have had changed, as one array for each column. */
typedef struct PairKeys
{
	int count;
	int places[INDEX_MAX_KEYS];
	const char *values[INDEX_MAX_KEYS];
} PairKeys;

static bool
merge_keys(Arena *arena, PairKeys *keys, const Pair *pair, const TableScan *scan,
		   const TouchedTable *touched)
{
	bool first = keys->count == 0;

	if (touched->whole || touched->columns.count > INDEX_MAX_KEYS ||
		(!first && touched->columns.count != keys->count))
		return false;
	keys->count = touched->columns.count;
	for (int i = 0; i < keys->count; i++)
	{
		int place = key_place(pair, scan, touched->columns.names[i]);

		if (place < 0 || (!first && place != keys->places[i]))
			return false;
		keys->places[i] = place;
		keys->values[i] = first ? touched->values[i]
								: arena_printf(arena, "%.*s,%s", (int) strlen(keys->values[i]) - 1,
											   keys->values[i], touched->values[i] + 1);
	}
	return true;
}

/* False if the keys do not tell which rows to compare. Their count is 0 if none has changed. */
static bool
find_keys(Proof *self, const Pair *pair, Proven *proven, PairKeys *keys)
{
	Arena *arena = &self->barrier.plan.arena;

	foreach_item (scan, pair->scans[SIDE_SOURCE], pair->scan_count[SIDE_SOURCE])
	{
		const TouchedTable *touched =
			touched_get(self->touched, scan->table->oid, self->barrier.lsn, arena);

		if (touched == NULL)
			continue;

		/* Behind a filter, the stream does not tell how many rows there are. */
		if (scan->condition != NULL || scan->subset->where != NULL ||
			!merge_keys(arena, keys, pair, scan, touched))
			return false;
		proven->growth += touched->growth;
	}
	return true;
}

static void
narrow_to_keys(Arena *arena, Pair *pair, const PairKeys *keys, SqlRows *settings,
			   int *setting_count)
{
	pair->by_keys = true;
	for (Side side = 0; side < SIDES; side++)
	{
		size_t size = sizeof(TableScan) * pair->scan_count[side];

		pair->scans[side] = memcpy(arena_alloc(arena, size), pair->scans[side], size);
		foreach_item (scan, pair->scans[side], pair->scan_count[side])
		{
			scoped_string(condition);

			append_keys(&condition, scan, keys->places, keys->count, *setting_count);
			scan->condition = arena_strdup(arena, condition.data);
		}
	}
	for (int i = 0; i < keys->count; i++)
		sql_rows_add(settings, text_number((*setting_count)++).text, keys->values[i]);
}

static bool
takes_all(const void *context pg_attribute_unused(), Lineage lineage pg_attribute_unused())
{
	return true;
}

static bool
choose_pairs(Proof *self, Hash *const *stamps, const TrackedTables *tracked, Error *error)
{
	Plan *round = &self->barrier.plan;
	scoped(sql_rows_free) SqlRows settings = {0};
	int setting_count = 0;

	round->seed = self->plan.seed;
	round->pairs = arena_array(&round->arena, Pair, self->plan.count);
	foreach_item (pair, self->plan.pairs, self->plan.count)
	{
		Proven *proven = proven_of(self, pair);
		PairKeys keys = {0};
		bool whole;

		if (pair->unfollowed ? !self->barrier.still : !self->all_tables)
			continue;
		proven->growth = 0;
		whole = !is_undisturbed(self, pair, stamps, tracked, proven) ||
				!find_keys(self, pair, proven, &keys);
		if (!whole && keys.count == 0)
			continue;
		round->pairs[round->count] = *pair;
		round->pairs[round->count].problem =
			pair->problem != NULL ? pg_strdup(pair->problem) : NULL;
		if (!whole)
			narrow_to_keys(&round->arena, &round->pairs[round->count], &keys, &settings,
						   &setting_count);
		round->count++;
	}
	for (Side side = 0; setting_count > 0 && side < SIDES; side++)
	{
		if (!conn_run(
				self->barrier.views[side].conn, error,
				"SELECT count(set_config('walferry_state.keys_' || place, keys, true)) FROM unnest($1::text[], $2::text[]) s (place, keys)",
				sql_column(&settings, 0), sql_column(&settings, 1)))
			return false;
	}
	return true;
}

/* The barrier's hook. */
static bool
choose(Barrier *barrier, const TrackedTables *tracked, Error *error)
{
	Proof *self = (Proof *) barrier;
	Hash *stamps[SIDES] = {hash_create(), hash_create()};
	uint64 total = 0;
	bool ok;

	self->began = clock_steady();
	ok = self->touched == NULL ||
		 touched_wait(self->touched, barrier->lsn, barrier->spec->source, error) ||
		 do_without(self, "the second stream has ended", error);
	for (Side side = 0; ok && side < SIDES; side++)
		ok = read_stamps(self, side, stamps[side], &total, error);
	foreach_item (table, tracked->tables, tracked->count)
		total += table->copy_lsn + table->status;
	if (ok && (total != self->plan_stamp || self->plan.pairs == NULL))
	{
		plan_free(&self->plan);
		ok = plan_build(&self->plan, barrier->views, barrier->rules, tracked, takes_all, NULL,
						error);
		self->plan_stamp = total;
	}
	ok = ok && choose_pairs(self, stamps, tracked, error);
	for (Side side = 0; side < SIDES; side++)
		hash_free(stamps[side], NULL);
	return ok;
}

bool
proof_open(Proof **proof, Replication *replication, bool all_tables, Error *error)
{
	Proof *self = *proof = pg_malloc(sizeof(Proof));
	ChangeReader *reader;

	*self = (Proof){.replication = replication,
					.all_tables = all_tables,
					.written = hash_create(),
					.proven = hash_create(),
					.last_whole = json_array()};
	if (!barrier_open(&self->barrier, &replication->spec, error))
		return false;
	self->barrier.choose = choose;
	if (!all_tables)
		return true;
	if (!watch_target(self, error))
		return do_without(self, "the target's tables cannot be watched", error);
	reader = replication_read_beside(replication, error);
	if (reader != NULL)
		self->touched = touched_start(reader, replication->target->kept_encoding != NULL, error);
	return self->touched != NULL || do_without(self, "the source gives no second stream", error);
}

void
proof_close(Proof *self)
{
	Error error;

	if (self == NULL)
		return;
	barrier_close(&self->barrier);
	touched_stop(self->touched);
	if (self->listener != NULL)
	{
		scoped_conn Conn *target =
			conn_open(self->listener->endpoint, CONN_TARGET | CONN_WRITER | CONN_CLEANUP, &error);

		conn_close(self->listener);
		if (target == NULL ||
			!fence_tidy(target, watch_name(self->replication->spec.name).text, &error))
			log_warning(
				"some of walferry's triggers stay on the target, idle, until \"walferry drop\": %s",
				error.message);
	}
	plan_free(&self->plan);
	hash_free(self->written, NULL);
	hash_free(self->proven, NULL);
	arena_free(&self->arena);
	json_decref(self->last_whole);
	pg_free(self);
}

/* Of all tables: those of the round as it found them, and the others as they were proven. */
static void
fill_report(Proof *self, json_t *result)
{
	const Plan *round = &self->barrier.plan;
	Report report = {.lsn = self->barrier.lsn};
	int next = 0;

	foreach_item (pair, self->plan.pairs, self->plan.count)
	{
		bool in_round =
			next < round->count && table_name_equal(round->pairs[next].target, pair->target);
		Pair shown = in_round ? round->pairs[next++] : *pair;
		const Proven *proven = proven_of(self, pair);

		if (proven->equal)
			shown.rows[SIDE_SOURCE] = shown.rows[SIDE_TARGET] = proven->rows;
		if (proven->equal || (in_round && pair_differs(&shown) && !shown.by_keys))
			report_add(&report, &shown, NULL);
	}
	report_finish(&report, result);
	report_free(&report);
}

static bool
mend_unfollowed(Proof *self, Pair *pair, Error *error)
{
	Barrier *barrier = &self->barrier;
	scoped_conn Conn *writer = conn_open(barrier->spec->target, CONN_TARGET | CONN_WRITER, error);

	return writer != NULL && barrier_begin_write(barrier, writer, error) &&
		   repair_pair(&barrier->plan, barrier->views, pair, VERIFY_SAMPLES, writer, error);
}

/* A difference among a few rows, or one that has been mended, has the table compared whole in
 * another round. */
static bool
judge_pair(Proof *self, Pair *pair, int samples, bool *again, bool *differs, Error *error)
{
	Barrier *barrier = &self->barrier;
	Proven *proven = proven_of(self, pair);

	if (pair->suspect && !pair->by_keys)
	{
		if (pair->unfollowed && pair->problem == NULL && !pair->partial
				? !mend_unfollowed(self, pair, error)
				: !narrow_pair(&barrier->plan, barrier->views, pair, samples, NULL, NULL, error))
			return false;
	}
	proven->equal = !pair_differs(pair) && !(pair->by_keys && pair->suspect);
	proven->stamp = proven->next_stamp;
	proven->rows = pair->by_keys ? proven->rows + proven->growth : pair->rows[SIDE_SOURCE];
	*(pair->by_keys || pair->repaired ? again : differs) |= !proven->equal;
	if (!pair->by_keys)
		json_array_append_new(self->last_whole,
							  json_sprintf("%s.%s", pair->target.schema, pair->target.name));
	return true;
}

static bool
run_round(Proof *self, bool *again, json_t *report, Error *error)
{
	Barrier *barrier = &self->barrier;
	int samples_left = MOST_SAMPLES;
	bool differs = false;
	int whole = 0;

	*again = false;
	if (!collect_writes(self, error) || !assume_writes(self, error) ||
		!barrier_take(barrier, NULL, NULL, false, error))
		return false;
	foreach_item (pair, barrier->plan.pairs, barrier->plan.count)
		whole += !pair->by_keys;
	if (!digest_compare(&barrier->plan, barrier->views, whole > 0 ? barrier->spec->jobs : 1, error))
		return false;
	json_array_clear(self->last_whole);
	foreach_item (pair, barrier->plan.pairs, barrier->plan.count)
	{
		if (!judge_pair(self, pair, Min(samples_left, VERIFY_SAMPLES), again, &differs, error))
			return false;
		samples_left -= (int) json_array_size(pair->samples);
	}
	self->last_micros = clock_steady() - self->began;
	log_debug("compared %d tables whole and %d by their changed rows in %.3f s", whole,
			  barrier->plan.count - whole, (double) self->last_micros / MICROS_PER_SECOND);
	if (differs || barrier->still)
		fill_report(self, report);
	if (self->touched != NULL)
		touched_forget(self->touched, barrier->lsn);
	hash_free(self->written, NULL);
	self->written = hash_create();
	if (!barrier_give_up(barrier, error))
		return false;
	if (!differs)
		return true;
	error_set_kind(error, ERROR_FOUND, "the source and the target differ");
	return error_hint(
		error,
		"\"walferry verify --repair\" mends the rows, and \"walferry schema-diff\" shows what the target's tables lack.");
}

bool
proof_advance(Proof *self, bool once, json_t *report, Error *error)
{
	int64 before = PG_INT64_MAX;
	bool again = true;

	for (int round = 0;
		 self->all_tables && again && round < MOST_ROUNDS && (once || self->touched != NULL);
		 round++)
	{
		/* The second stream may have taken the last slot or WAL sender. */
		if (!run_round(self, &again, report, error))
			return self->touched != NULL &&
				   (error_is(error, "53400") || error_is(error, "53300")) &&
				   do_without(self,
							  "the source has no room for a snapshot beside the second stream",
							  error) &&
				   barrier_give_up(&self->barrier, error);
		again |=
			!once && self->last_micros > SHORT_MICROS && self->last_micros < before - before / 4;
		before = self->last_micros;
	}
	return true;
}

bool
proof_finish(Proof *self, Lsn lsn, json_t *report, Error *error)
{
	self->barrier.still = true;
	self->barrier.lsn = lsn;
	for (int round = 0; round < MOST_LAST_ROUNDS; round++)
	{
		bool again;

		if (!run_round(self, &again, report, error) || !collect_writes(self, error))
			return false;
		if (!again && hash_count(self->written) == 0)
			return true;
	}
	json_object_clear(report);
	error_set_kind(error, ERROR_FOUND, "the rows keep changing while they are compared");
	return error_hint(error,
					  "Stop whatever writes to the target, or to the source past its fence.");
}

int64
proof_last_micros(const Proof *self)
{
	return self->last_micros;
}

json_t *
proof_last_whole(const Proof *self)
{
	return json_deep_copy(self->last_whole);
}
