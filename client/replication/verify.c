/*
 * Compares the rows of both sides at a barrier.
 *
 * With --repair there are three rounds, each under barriers of its own: all tables are compared;
 * those that differ are compared again and mended while apply goes on without them; and those are
 * compared once more, so that "equal" is always something that was seen.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "replication/barrier.h"
#include "check/preflight.h"
#include "state/takeover.h"
#include "state/sharing.h"
#include "replication/replication.h"
#include "verify/portion.h"

#define TOTAL_SAMPLES 100000

/* What a round has found of one table, in all of its portions. It outlives their plans. */
typedef struct Tally
{
	Pair pair;
	struct Tally *next;
} Tally;

typedef struct Round
{
	Arena arena;
	Hash *by_target;
	Hash *again; /* the source's tables that the next round takes */
	Tally *first;
	Tally **end;
} Round;

typedef struct Verification
{
	const ReplicationSpec *spec;
	Barrier barrier;
	Takeover takeover;
	Report report;
	bool repair;
	int samples; /* of one table */
	int samples_left;

	/* Of the round that is going on. */
	Portions portions;
	PlanFilter filter;
	const void *filter_context;
	Conn *writer;
} Verification;

#define TRAIL_REMEDY "\"walferry capture TABLE\" adds a fresh copy to the trail, for apply to load."

static int
samples_allowed(const Verification *verification)
{
	return Min(verification->samples_left, verification->samples);
}

static void
release_json(void *json)
{
	json_decref(json);
}

/* A PlanFilter, of an earlier round. */
static bool
takes_again(const void *round, Lineage lineage)
{
	return name_hash_get(((const Round *) round)->again, lineage.names[0]) != NULL;
}

static TableName
keep_name(Arena *arena, TableName name)
{
	return (TableName){arena_strdup(arena, name.schema), arena_strdup(arena, name.name)};
}

static Pair *
tally_of(const Round *round, TableName target)
{
	return round->by_target != NULL ? name_hash_get(round->by_target, target) : NULL;
}

static Pair *
begin_tally(Round *round, const Pair *pair)
{
	Pair *sum = tally_of(round, pair->target);
	int count = pair->scan_count[SIDE_SOURCE];
	Table *tables = arena_array(&round->arena, Table, count);

	if (sum == NULL)
	{
		*round->end = arena_array(&round->arena, Tally, 1);
		*name_hash_put(round->by_target, pair->target) = sum = &(*round->end)->pair;
		round->end = &(*round->end)->next;
	}
	*sum = (Pair){.target = keep_name(&round->arena, pair->target),
				  .scan_count = {count, pair->scan_count[SIDE_TARGET]},
				  .scans = {arena_array(&round->arena, TableScan, count)},
				  .samples = arena_own(&round->arena, json_array(), release_json),
				  .unlogged = pair->unlogged};
	for (int i = 0; i < count; i++)
	{
		tables[i].table = keep_name(&round->arena, pair->scans[SIDE_SOURCE][i].table->table);
		sum->scans[SIDE_SOURCE][i].table = &tables[i];
	}
	return sum;
}

static void
add_to_tally(const Verification *verification, Round *round, const Pair *pair)
{
	Pair *sum = verification->portions.continues ? tally_of(round, pair->target) : NULL;

	if (sum == NULL)
		sum = begin_tally(round, pair);
	for (Side side = 0; side < SIDES; side++)
		sum->rows[side] += pair->rows[side];
	for (int kind = 0; kind < MISMATCHES; kind++)
		sum->mismatches[kind] += pair->mismatches[kind];
	foreach_json (sample, pair->samples)
	{
		if ((int) json_array_size(sum->samples) < verification->samples)
			json_array_append(sum->samples, sample);
	}
	sum->suspect |= pair->suspect;
	sum->repaired |= pair->repaired;
	sum->problem = sum->problem != NULL ? sum->problem : arena_strdup(&round->arena, pair->problem);
}

static void
round_free(Round *round)
{
	if (round->by_target == NULL)
		return;
	hash_free(round->by_target, NULL);
	hash_free(round->again, NULL);
	arena_free(&round->arena);
}

static bool
is_named(const void *arguments, Lineage lineage)
{
	return patterns_take(arguments, lineage);
}

/* Narrows a pair down if need be. */
static bool
conclude(Verification *verification, Pair *pair, Error *error)
{
	Barrier *barrier = &verification->barrier;

	if (pair->partial)
		log_warning("the columns of %s that only some of its source tables have are not compared",
					pair->scans[SIDE_TARGET]->table->quoted);
	if (pair->suspect && pair->samples == NULL &&
		!narrow_pair(&barrier->plan, barrier->views, pair, samples_allowed(verification), NULL,
					 NULL, error))
		return false;
	verification->samples_left -= (int) json_array_size(pair->samples);
	return true;
}

/* Sets the pair's problem if its extra rows may be another replication's. */
static bool
check_sole_writer(Verification *verification, Pair *pair, Error *error)
{
	Oid *oids = arena_array(&verification->barrier.plan.arena, Oid, pair->scan_count[SIDE_SOURCE]);
	Oid shared;

	if (!verification->barrier.state.exists)
		return true;
	for (int i = 0; i < pair->scan_count[SIDE_SOURCE]; i++)
		oids[i] = pair->scans[SIDE_SOURCE][i].table->oid;
	if (sharing_check(verification->barrier.target, verification->spec->name, oids,
					  pair->scan_count[SIDE_SOURCE], EMPTYING_ASKED, &shared, error))
		return true;
	if (shared != InvalidOid)
		pair->problem = psprintf("it is not repaired, since %s", error->message);
	return shared != InvalidOid;
}

static bool
mend(Verification *verification, Pair *pair, Error *error)
{
	Conn *writer = verification->writer;
	Barrier *barrier = &verification->barrier;

	if (pair->suspect && pair->problem == NULL && pair->partial)
		pair->problem = pg_strdup("it is not repaired, since its source tables differ in columns");
	if (pair->suspect && pair->problem == NULL && !check_sole_writer(verification, pair, error))
		return false;
	if (pair->suspect && pair->problem == NULL &&
		(!barrier_begin_write(barrier, writer, error) ||
		 !repair_pair(&barrier->plan, barrier->views, pair, samples_allowed(verification), writer,
					  error)))
		return false;
	return pair->repaired || conclude(verification, pair, error);
}

static bool
conclude_unless_suspect(Verification *verification, Pair *pair, Error *error)
{
	return pair->suspect || conclude(verification, pair, error);
}

static bool
choose_portion(Barrier *barrier, const TrackedTables *tracked, Error *error)
{
	Verification *verification = barrier->context;

	return plan_build(&barrier->plan, barrier->views, barrier->rules, tracked, verification->filter,
					  verification->filter_context, error) &&
		   portions_choose(&verification->portions, &barrier->plan, barrier->views, error);
}

typedef bool (*Handler)(Verification *verification, Pair *pair, Error *error);

static bool
compare_portion(Verification *verification, Handler handle, Round *round, Error *error)
{
	Barrier *barrier = &verification->barrier;
	Plan *plan = &barrier->plan;

	if (!barrier_take(barrier, NULL, NULL, handle == mend, error))
		return false;
	verification->report.lsn = barrier->lsn;
	plan->expects_differences = handle == mend;
	plan->max_rate = verification->spec->max_rate;
	log_debug("comparing %d tables", plan->count);
	if (!digest_compare(plan, barrier->views, verification->spec->jobs, error))
		return false;
	foreach_item (pair, plan->pairs, plan->count)
	{
		if (!handle(verification, pair, error))
			return false;
		add_to_tally(verification, round, pair);
	}
	portions_pass(&verification->portions, plan);
	return true;
}

static bool
run_round(Verification *verification, PlanFilter filter, const void *context, Handler handle,
		  Round *round, Error *error)
{
	*round = (Round){.by_target = hash_create(), .again = hash_create(), .end = &round->first};
	verification->filter = filter;
	verification->filter_context = context;
	portions_reset(&verification->portions);
	do
	{
		if (!compare_portion(verification, handle, round, error))
			return false;
	} while (verification->portions.more);
	for (const Tally *tally = round->first; tally != NULL; tally = tally->next)
	{
		const Pair *pair = &tally->pair;

		for (int i = 0;
			 (handle == mend ? pair->repaired : pair->suspect) && i < pair->scan_count[SIDE_SOURCE];
			 i++)
			*name_hash_put(round->again, pair->scans[SIDE_SOURCE][i].table->table) = round;
	}
	return true;
}

static bool
compare_and_repair(Verification *verification, Error *error)
{
	scoped(round_free) Round first = {0};
	scoped(round_free) Round second = {0};
	scoped(round_free) Round third = {0};
	bool ok = run_round(verification, is_named, &verification->spec->tables,
						verification->repair ? conclude_unless_suspect : conclude, &first, error);

	if (ok && verification->repair && hash_count(first.again) > 0)
	{
		verification->writer =
			conn_open(verification->spec->target, CONN_TARGET | CONN_WRITER, error);
		ok = verification->writer != NULL &&
			 run_round(verification, takes_again, &first, mend, &second, error);
		conn_close(verification->writer);

		/* Also with nothing repaired, since it waits for the tables to catch up. */
		ok = ok && run_round(verification, takes_again, &second, conclude, &third, error);
	}
	for (const Tally *tally = first.first; ok && tally != NULL; tally = tally->next)
	{
		const Pair *mended = tally_of(&second, tally->pair.target);
		const Pair *checked = tally_of(&third, tally->pair.target);

		if (checked != NULL)
			report_add(&verification->report, checked,
					   mended != NULL && mended->repaired ? mended : NULL);
		else if (mended != NULL || !verification->repair || !tally->pair.suspect)
			report_add(&verification->report, mended != NULL ? mended : &tally->pair, NULL);
	}
	return ok;
}

/* Rows that are mended ahead of a replication would get its changes a second time. */
static bool
check_inexact(const Verification *verification, Error *error)
{
	const ReplicationSpec *spec = verification->spec;
	PGresult *names;
	scoped_string(list);

	if (verification->barrier.state.reversed[0] != '\0')
		log_warning(
			"\"%s\" has ended with cutover --reverse: comparing the two databases as they are",
			spec->name);
	else if (verification->barrier.state.trail_fed)
		log_warning("\"%s\" is fed from a trail: comparing the two databases as they are",
					spec->name);
	else
		log_warning("the target has no replication \"%s\": comparing the two databases as they are",
					spec->name);
	if (!verification->repair)
		return true;
	if (!verification->barrier.target->has_state)
		return true;
	names = state_list(verification->barrier.target, error);
	if (PQntuples(names) == 0)
		return conn_discard(names);
	for (int i = 0; i < PQntuples(names); i++)
		appendStringInfo(&list, "%s%s", i > 0 ? ", " : "", result_text(names, i, 0));
	error_set(error, "cannot repair a target whose replication cannot be held");
	error_detail(error, "The target has these replications: %s.", list.data);
	PQclear(names);
	return error_hint(error, "%s",
					  verification->barrier.state.trail_fed
						  ? TRAIL_REMEDY
						  : "Give --name if one of them follows this source's slot.");
}

/* Or they would differ by what they are known to lack. */
static bool
settle_unkeyed(const ReplicationSpec *spec, Error *error)
{
	scoped(replication_close) Replication self = {0};
	bool any;
	Lsn now;

	return replication_open(&self, spec, 0, error) &&
		   state_require(self.target, spec->name, &self.state, error) &&
		   source_now(self.source, &now, error) && replication_drain(spec, now, error) &&
		   replication_settle_unkeyed(&self, now, &any, error);
}

static bool
verify(Verification *verification, Error *error)
{
	const ReplicationSpec *spec = verification->spec;
	Barrier *barrier = &verification->barrier;

	if (barrier->exact && !preflight_names(barrier->source, spec, &barrier->state, error))
		return false;
	if (!mapping_check_arguments(barrier->source, &spec->mapping, &spec->tables.texts, error) ||
		(!barrier->exact && !check_inexact(verification, error)) ||
		(barrier->state.exists && !takeover_find(barrier->source, barrier->target, spec->name,
												 &verification->takeover, error)) ||
		(verification->repair && !takeover_guard(verification->takeover, "--repair", error)))
		return false;
	if (barrier->exact && barrier->opposite != NULL)
		log_warning("\"%s\" replicates the other way: the result is exact only if nobody else "
					"writes to the target meanwhile%s",
					barrier->opposite,
					verification->repair ? ", and the repair would undo such writes" : "");
	if (barrier->exact && !settle_unkeyed(spec, error))
		return false;
	barrier->choose = choose_portion;
	barrier->context = verification;
	barrier->pauses = true;
	return compare_and_repair(verification, error);
}

bool
replication_verify(const ReplicationSpec *spec, bool mend_rows, int samples, json_t *result,
				   Error *error)
{
	Verification verification = {
		.spec = spec,
		.repair = mend_rows,
		.samples = samples,
		.samples_left = TOTAL_SAMPLES,
		.portions = {.snapshot_age = spec->snapshot_age, .max_rate = spec->max_rate}};
	bool ok = barrier_open(&verification.barrier, spec, error) && verify(&verification, error);

	barrier_close(&verification.barrier);
	portions_reset(&verification.portions);
	if (ok)
		report_finish(&verification.report, result);
	if (ok && verification.report.differing > 0)
	{
		ok = error_set_kind(error, ERROR_FOUND, "the source and the target differ");
		if (!mend_rows && verification.takeover != TAKEOVER_NONE)
			error_hint(error,
					   "What the application has written to the target since the cutover "
					   "shows as a difference, and \"walferry verify --repair\" would undo it.");
		else if (verification.barrier.state.trail_fed)
			error_hint(error, TRAIL_REMEDY);
		else if (!mend_rows)
			error_hint(error, "\"walferry verify --repair\" mends the rows, and \"walferry "
							  "schema-diff\" shows what the target's tables lack.");
	}
	report_free(&verification.report);
	return ok;
}
