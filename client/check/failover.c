/*
 * Whether the replication would outlast a failover of either side. It looks only at servers that
 * have standbys, or are one.
 */
#include "postgres_fe.h"

#include "check/check.h"
#include "check/failover.sql.h"
#include "stream/standby.h"

typedef enum Field
{
	F_STANDBYS,
	F_SLOTS, /* the physical ones, as a list for a setting */
	F_SYNCHRONIZED_SLOTS,
	F_SLOTS_WITHOUT_FEEDBACK,
	F_SYNCHRONOUS,
	F_SENDS_FEEDBACK /* of a standby */
} Field;

static void
check_primary(Check *check, const PGresult *facts)
{
	const char *slots = result_text(facts, 0, F_SLOTS);
	Finding *finding;

	if (check->source->version < 170000)
	{
		finding = findings_add(
			&check->findings, SEVERITY_WARNING, "failover",
			"the source has standbys, and before PostgreSQL 17 a slot stays behind in a failover");
		finding_fix(
			finding,
			"Under Patroni, make the slot a permanent one. Otherwise give \"run\" --recover, which mends the target afterwards.");
		return;
	}
	if (PQgetvalue(facts, 0, F_SYNCHRONIZED_SLOTS)[0] != '\0' &&
		result_text(facts, 0, F_SLOTS_WITHOUT_FEEDBACK) == NULL)
		return;
	finding = findings_add(
		&check->findings, SEVERITY_WARNING, "failover",
		"the source has standbys, and is not set up for the slot to fail over to them");
	if (PQgetvalue(facts, 0, F_SYNCHRONIZED_SLOTS)[0] == '\0')
	{
		finding_detail(
			finding,
			"synchronized_standby_slots is empty, so walferry can read commits that a promoted standby lacks.");
		finding_fix(finding,
					"ALTER SYSTEM SET synchronized_standby_slots = %s; SELECT pg_reload_conf();",
					slots != NULL ? slots : "'...'");
	}
	if (result_text(facts, 0, F_SLOTS_WITHOUT_FEEDBACK) != NULL)
		finding_detail(finding, "No feedback comes through these slots: %s.",
					   result_text(facts, 0, F_SLOTS_WITHOUT_FEEDBACK));
	finding_fix(
		finding,
		"On each standby: sync_replication_slots = on, hot_standby_feedback = on, a primary_slot_name, and a dbname in primary_conninfo.");
}

static void
report_no_feedback(Check *check)
{
	Finding *finding = findings_add(
		&check->findings, SEVERITY_WARNING, "standby-feedback",
		"the source is a standby whose primary may remove rows that the slot and the copy need");

	finding_fix(finding,
				"ALTER SYSTEM SET hot_standby_feedback = on; -- and give it a primary_slot_name");
}

static void
report_asynchronous_target(Check *check)
{
	Finding *finding = findings_add(&check->findings, SEVERITY_WARNING, "target-failover",
									"the target has standbys, and none is synchronous");

	finding_detail(finding,
				   "One that is promoted may lack changes that the slot has already given up.");
	finding_fix(
		finding,
		"Set synchronous_standby_names on the target. Otherwise give \"run\" --recover, which mends the target afterwards.");
}

static bool
check_copy_from(Check *check, Error *error)
{
	Endpoint standby = standby_endpoint(check->source->endpoint);

	if (standby.conninfo == NULL || standby_check(check->source, &standby, error))
		return true;
	findings_add_error(&check->findings, SEVERITY_PROBLEM, "copy-from", error);
	return error->kind != ERROR_INTERRUPTED;
}

bool
check_failover(Check *check, Error *error)
{
	scoped_result PGresult *source = conn_select(check->source, error, failover_sql);
	scoped_result PGresult *target = NULL;

	if (source == NULL || !check_copy_from(check, error))
		return false;
	if (conn_is_standby(check->source) && !result_bool(source, 0, F_SENDS_FEEDBACK))
		report_no_feedback(check);
	else if (!conn_is_standby(check->source) && result_bool(source, 0, F_STANDBYS))
		check_primary(check, source);
	if (check->target == NULL)
		return true;
	target = conn_select(check->target, error, failover_sql);
	if (target != NULL && result_bool(target, 0, F_STANDBYS) &&
		!result_bool(target, 0, F_SYNCHRONOUS))
		report_asynchronous_target(check);
	return target != NULL;
}
