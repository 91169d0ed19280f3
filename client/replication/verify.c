/*
 * Compares the rows of both sides at a barrier.
 *
 * With --repair there are three rounds, each under its own barrier: all tables are compared; those
 * that differ are compared again and mended while apply is held; and those are compared once more,
 * so that "equal" is always something that was seen.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "replication/barrier.h"
#include "check/preflight.h"
#include "state/takeover.h"
#include "state/sharing.h"
#include "replication/replication.h"

#define TOTAL_SAMPLES 100000

typedef struct Verification
{
	const ReplicationSpec *spec;
	Barrier barrier;
	Takeover takeover;
	Report report;
	bool repair;
	int samples; /* of one table */
	int samples_left;
} Verification;

#define TRAIL_REMEDY "\"walferry capture TABLE\" adds a fresh copy to the trail, for apply to load."

static int
samples_allowed(const Verification *verification)
{
	return Min(verification->samples_left, verification->samples);
}

/* A PlanFilter: the source tables of a plan's suspect pairs. */
static bool
takes_suspects(const void *context, Lineage lineage)
{
	const Plan *plan = context;

	foreach_item (pair, plan->pairs, plan->count)
	{
		for (int i = 0; pair->suspect && i < pair->scan_count[SIDE_SOURCE]; i++)
		{
			if (table_name_equal(pair->scans[SIDE_SOURCE][i].table->table, lineage.names[0]))
				return true;
		}
	}
	return false;
}

static const Pair *
find_repaired(const Plan *plan, TableName target)
{
	for (int i = 0; i < plan->count; i++)
	{
		if (plan->pairs[i].repaired && table_name_equal(plan->pairs[i].target, target))
			return &plan->pairs[i];
	}
	return NULL;
}

static bool
is_named(const void *arguments, Lineage lineage)
{
	return patterns_take(arguments, lineage);
}

static bool
compare(Verification *verification, PlanFilter filter, const void *context, bool keep_held,
		Error *error)
{
	Barrier *barrier = &verification->barrier;

	if (!barrier_take(barrier, filter, context, keep_held, error))
		return false;
	verification->report.lsn = barrier->lsn;
	barrier->plan.expects_differences = keep_held;
	barrier->plan.max_rate = verification->spec->max_rate;
	log_debug("comparing %d tables", barrier->plan.count);
	return digest_compare(&barrier->plan, barrier->views, verification->spec->jobs, error);
}

/* Narrows a pair down if need be, and adds it to the report. */
static bool
conclude(Verification *verification, Pair *pair, const Pair *mended, Error *error)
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
	report_add(&verification->report, pair, mended);
	return true;
}

/* Hands the plan over, so that it outlives the next round. */
static Plan
keep_plan(Barrier *barrier)
{
	Plan plan = barrier->plan;

	barrier->plan = (Plan){0};
	return plan;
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
mend(Verification *verification, Conn *writer, Pair *pair, Error *error)
{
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
	if (pair->repaired)
		return true;
	if (!conclude(verification, pair, NULL, error))
		return false;
	pair->suspect = false;
	return true;
}

/* The second and third rounds. */
static bool
repair(Verification *verification, Error *error)
{
	Barrier *barrier = &verification->barrier;
	Plan first = keep_plan(barrier);
	Plan second = {0};
	Conn *writer = conn_open(verification->spec->target, CONN_TARGET | CONN_WRITER, error);
	bool ok = writer != NULL && compare(verification, takes_suspects, &first, true, error);

	for (int i = 0; ok && i < barrier->plan.count; i++)
		ok = mend(verification, writer, &barrier->plan.pairs[i], error);
	conn_close(writer);
	second = keep_plan(barrier);
	ok = ok && compare(verification, takes_suspects, &second, false, error);
	for (int i = 0; ok && i < barrier->plan.count; i++)
	{
		Pair *pair = &barrier->plan.pairs[i];

		ok = conclude(verification, pair, find_repaired(&second, pair->target), error);
	}
	plan_free(&first);
	plan_free(&second);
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
	bool needs_repair = false;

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
	if (!compare(verification, is_named, &spec->tables, false, error))
		return false;
	for (int i = 0; i < barrier->plan.count; i++)
	{
		Pair *pair = &barrier->plan.pairs[i];

		if (verification->repair && pair->suspect)
			needs_repair = true;
		else if (!conclude(verification, pair, NULL, error))
			return false;
	}
	return !needs_repair || repair(verification, error);
}

bool
replication_verify(const ReplicationSpec *spec, bool mend_rows, int samples, json_t *result,
				   Error *error)
{
	Verification verification = {
		.spec = spec, .repair = mend_rows, .samples = samples, .samples_left = TOTAL_SAMPLES};
	bool ok = barrier_open(&verification.barrier, spec, error) && verify(&verification, error);

	barrier_close(&verification.barrier);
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
