/*
 * Whether the source can stream: its settings, its slots, the role and the plugin.
 */
#include "postgres_fe.h"

#include "check/check.h"
#include "schema/dump/pg_dump.h"
#include "schema/follow/ddl.h"
#include "stream/slot.h"
#include "check/source_facts.sql.h"

/* A transaction that is open for longer holds up the slot for long enough to mention. */
#define OLD_TRANSACTION_SECONDS 2

typedef enum Fact
{
	F_WAL_LEVEL,
	F_STANDBY,
	F_MOST_SLOTS,
	F_SLOTS,
	F_MOST_SENDERS,
	F_SENDERS,
	F_SUPERUSER,
	F_REPLICATION,
	F_ROLE,
	F_ENCODING,
	F_MAY_CREATE,
	F_DATABASE,
	F_EFFECTIVE_WAL_LEVEL, /* null before PostgreSQL 19 */
	F_AMAZON,
	F_IDLE_TIMEOUT,	 /* null without one */
	F_SLOT_FUNCTIONS /* this role may call them */
} Fact;

static void
report_standby(Check *check)
{
	Findings *findings = &check->findings;
	Finding *finding;

	if (check->source->version < 160000)
		finding = findings_add(findings, SEVERITY_PROBLEM, "source-standby",
							   "the source is a standby, which cannot decode before PostgreSQL 16");
	else if (check->two_way)
		finding = findings_add(findings, SEVERITY_PROBLEM, "source-standby",
							   "the source is a standby, and --two-way writes to the source");
	else
	{
		finding = findings_add(findings, SEVERITY_WARNING, "source-standby",
							   "the source is a standby, which cutover cannot fence");
		if (check->spec->source->primary != NULL)
			return;
		finding_fix(
			finding,
			"Give --primary, so that walferry can set up and wait for what it needs there.");
		finding_detail(
			finding,
			"On an idle primary, each new slot waits for pg_log_standby_snapshot() there.");
		return;
	}
	finding_fix(finding, "Point --source at the primary.");
}

/*
 * From PostgreSQL 19 on, a logical slot raises the level from "replica" by itself. A standby has to
 * take the level that its primary is at.
 */
static bool
wal_suffices(const PGresult *facts)
{
	const char *effective = result_text(facts, 0, F_EFFECTIVE_WAL_LEVEL);
	const char *level = effective != NULL ? effective : result_text(facts, 0, F_WAL_LEVEL);

	if (effective != NULL && !result_bool(facts, 0, F_STANDBY))
		return strcmp(level, "minimal") != 0;
	return strcmp(level, "logical") == 0;
}

static void
report_wal_level(Check *check, const PGresult *facts)
{
	const char *effective = result_text(facts, 0, F_EFFECTIVE_WAL_LEVEL);
	Finding *finding =
		findings_add(&check->findings, SEVERITY_PROBLEM, "wal-level",
					 "wal_level is \"%s\" on the source, and must be \"logical\"",
					 effective != NULL ? effective : result_text(facts, 0, F_WAL_LEVEL));

	if (result_bool(facts, 0, F_AMAZON))
		finding_fix(finding,
					"Set rds.logical_replication to 1 in its parameter group, and reboot it.");
	else if (result_bool(facts, 0, F_STANDBY))
		finding_fix(finding, "ALTER SYSTEM SET wal_level = logical; -- on its primary too, then "
							 "restart both");
	else
		finding_fix(finding, "ALTER SYSTEM SET wal_level = logical; -- then restart the source");
}

static void
report_idle_timeout(Check *check, const char *timeout)
{
	Finding *finding = findings_add(&check->findings, SEVERITY_WARNING, "slot-timeout",
									"idle_replication_slot_timeout is %s on the source", timeout);

	finding_detail(finding, "A slot that nothing reads for so long, as during a copy or while "
							"walferry is stopped, is invalidated. Then all is to be copied again.");
	finding_fix(finding,
				"ALTER SYSTEM SET idle_replication_slot_timeout = 0; SELECT pg_reload_conf();");
}

static bool
check_settings(Check *check, const PGresult *facts)
{
	int problems = check->findings.problems;
	Finding *finding;

	check->standby = result_bool(facts, 0, F_STANDBY);
	if (!wal_suffices(facts))
		report_wal_level(check, facts);
	if (check->standby)
		report_standby(check);
	if (result_text(facts, 0, F_IDLE_TIMEOUT) != NULL)
		report_idle_timeout(check, result_text(facts, 0, F_IDLE_TIMEOUT));
	if (strcmp(result_text(facts, 0, F_ENCODING), "SQL_ASCII") == 0)
	{
		finding = findings_add(&check->findings, SEVERITY_WARNING, "encoding",
							   "the source's encoding is SQL_ASCII");
		finding_detail(finding, "Its text is read as UTF-8, and any other bytes stop the run.");
		finding_fix(finding, "Mend the rows for which this fails: SELECT convert_from(convert_to("
							 "t::text, 'SQL_ASCII'), 'UTF8') FROM some_table t;");
	}
	return check->findings.problems == problems;
}

/* Beyond those "needed", one more serves the snapshots of verify and resync. */
static void
check_room(Check *check, const char *id, const char *what, const char *setting, int64 most,
		   int64 used, int needed)
{
	bool enough = most - used >= needed;
	Finding *finding;

	if (most - used > needed)
		return;
	finding = findings_add(&check->findings, enough ? SEVERITY_WARNING : SEVERITY_PROBLEM, id,
						   "the source has no %s %s%s", enough ? "spare" : "free", what,
						   enough ? ", which verify, resync and a resumed copy need" : "");
	finding_detail(finding, "%s is " INT64_FORMAT ", with " INT64_FORMAT " in use.", setting, most,
				   used);
	finding_fix(finding, "ALTER SYSTEM SET %s = " INT64_FORMAT "; -- then restart the source",
				setting, used + 4);
}

static bool
check_slot(Check *check, const SlotInfo *slot, Error *error)
{
	const ReplicationState *state = &check->state;
	const char *name = check->spec->name;
	Finding *finding;

	if (state->reversed[0] != '\0')
	{
		finding = findings_add(&check->findings, SEVERITY_PROBLEM, "slot",
							   "the replication \"%s\" has ended with cutover --reverse", name);
		finding_fix(finding, "Pass --name %s, with --source and --target swapped.",
					state->reversed);
		return true;
	}
	if (state->exists)
	{
		if (!check->thorough ||
			slot_validate_stored(check->source, check->target, name, state, error))
			return true;
		if (error->kind == ERROR_INTERRUPTED || error->retry)
			return false;
		findings_add_error(&check->findings, SEVERITY_PROBLEM, "slot", error);
		return true;
	}
	/* Without a target, there is no telling whose slot it is. */
	if (!slot->exists || (check->target == NULL && slot->ours))
		return true;
	finding = findings_add(&check->findings, SEVERITY_PROBLEM, "slot",
						   "the replication slot \"%s\" already exists on the source", name);
	finding_detail(finding, slot->ours ? "This target does not know it, so it may feed another."
									   : "It is not a logical slot of this database.");
	finding_fix(finding, "Choose another --name.");
	if (slot->ours)
		finding_fix(finding, "Or, if it is left over, remove it: walferry drop --name %s", name);
	return true;
}

static void
report_no_replication(Check *check, const PGresult *facts, const Error *failure)
{
	const char *role = result_text(facts, 0, F_ROLE);
	Finding *finding;

	if (!result_bool(facts, 0, F_SUPERUSER) && !result_bool(facts, 0, F_REPLICATION))
	{
		finding = findings_add(&check->findings, SEVERITY_PROBLEM, "replication-privilege",
							   "role %s may not replicate from the source", role);
		finding_fix(finding, "ALTER ROLE %s REPLICATION;", role);
		return;
	}
	finding = findings_add(&check->findings, SEVERITY_PROBLEM, "replication-connection",
						   "the source takes ordinary connections, but no replication connection");
	finding_detail(finding, "%s", failure->message);
	finding_fix(finding, "If --source leads to a pooler such as PgBouncer, point it at the server "
						 "itself.");
}

/* A pooler may also drop the parameter, and so pass on an ordinary session. */
static Conn *
open_replication(const Check *check, Error *error)
{
	Conn *conn = slot_connect(check->source->endpoint, check->decoder, error);

	if (conn == NULL || conn_run_script(conn, "IDENTIFY_SYSTEM", error))
		return conn;
	conn_close(conn);
	return NULL;
}

static void
report_forbidden_plugin(Check *check, const char *allowed)
{
	Finding *finding =
		findings_add(&check->findings, SEVERITY_PROBLEM, "plugin-not-allowed",
					 "output_plugin_libraries on the source does not allow walferry");

	finding_fix(finding,
				"ALTER SYSTEM SET output_plugin_libraries = %s, walferry; "
				"SELECT pg_reload_conf();",
				allowed != NULL && allowed[0] != '\0' ? allowed : "pgoutput, test_decoding");
	finding_fix(finding, "Or use --decoder pgoutput.");
}

/*
 * Only a slot makes the server load a plugin for an ordinary role. A temporary one leaves nothing,
 * and the plugin is loaded before the wait for open transactions, which the timeout cuts short.
 */
static bool
check_plugin(Check *check, Conn *conn, bool can_create_slot, bool superuser, Error *error)
{
	PGresult *forbidding = conn_script(conn,
									   "SELECT setting FROM pg_settings WHERE name = "
									   "'output_plugin_libraries' AND setting !~ '\\mwalferry\\M'",
									   error);
	bool known_forbidden = PQntuples(forbidding) > 0;
	Finding *finding;

	if (known_forbidden)
		report_forbidden_plugin(check, result_text(forbidding, 0, 0));
	if (!conn_discard(forbidding))
		return false;
	if (known_forbidden || (!can_create_slot && !superuser))
		return true;
	if (conn_run_script(conn,
						superuser ? "LOAD 'walferry'"
								  : "SET LOCAL statement_timeout = '1s';"
									"SELECT pg_drop_replication_slot(slot_name)"
									" FROM pg_create_logical_replication_slot("
									"  'walferry_check_' || pg_backend_pid(), 'walferry', true)",
						error))
		return true;
	if (error->kind == ERROR_INTERRUPTED)
		return false;
	if (!superuser && error_is(error, "57014"))
		return true;
	if (error->retry || error->sqlstate[0] == '\0')
		return false;
	/* Another client has taken the last slot since they were counted. */
	if (error_is(error, "53400"))
		return false;
	/* The role may replicate and call the functions, so only the plugin is left to forbid. */
	if (!superuser && error_is(error, "42501"))
	{
		report_forbidden_plugin(check, NULL);
		return true;
	}
	finding = findings_add(&check->findings, SEVERITY_PROBLEM, "plugin-missing",
						   "the source cannot load the plugin walferry");
	finding_detail(finding, "%s", error->message);
	finding_fix(finding, "On the source's server, build it for PostgreSQL %d: make install",
				check->source->version / 10000);
	finding_fix(finding, "Or use --decoder pgoutput.");
	return true;
}

static bool
check_streaming(Check *check, const PGresult *facts, const SlotInfo *slot, Error *error)
{
	bool superuser = result_bool(facts, 0, F_SUPERUSER);
	int64 most_slots = result_int(facts, 0, F_MOST_SLOTS);
	int64 slots = result_int(facts, 0, F_SLOTS);
	bool can_decode = check_settings(check, facts);
	int64 most_senders = result_int(facts, 0, F_MOST_SENDERS);
	int64 senders = result_int(facts, 0, F_SENDERS);
	scoped_conn Conn *conn = NULL;
	bool ok = true;

	check_room(check, "senders", "WAL sender", "max_wal_senders", most_senders, senders,
			   slot->active_pid == 0);
	check_room(check, "slots", "replication slot", "max_replication_slots", most_slots, slots,
			   !slot->exists);
	conn = open_replication(check, error);
	if (conn == NULL && error->kind == ERROR_INTERRUPTED)
		return false;
	/* A lack of senders has its own finding. */
	if (conn == NULL &&
		(senders < most_senders || !(superuser || result_bool(facts, 0, F_REPLICATION))))
		report_no_replication(check, facts, error);

	/* A superuser's replication connections allow the plugin for themselves. */
	if (check->thorough && check->decoder != DECODER_PGOUTPUT && (conn != NULL || !superuser))
		ok = check_plugin(check, conn != NULL ? conn : check->source,
						  conn != NULL && can_decode && slots < most_slots &&
							  result_bool(facts, 0, F_SLOT_FUNCTIONS),
						  superuser, error);
	return ok;
}

static void
check_database(Check *check, const PGresult *facts)
{
	Finding *finding;

	if (check->decoder == DECODER_PGOUTPUT && !check->state.exists && !check->standby &&
		!result_bool(facts, 0, F_MAY_CREATE))
	{
		finding = findings_add(&check->findings, SEVERITY_PROBLEM, "source-privilege",
							   "role %s may not create a publication on the source",
							   result_text(facts, 0, F_ROLE));
		finding_fix(finding, "GRANT CREATE ON DATABASE %s TO %s;",
					result_text(facts, 0, F_DATABASE), result_text(facts, 0, F_ROLE));
	}
}

static bool
check_ddl(Check *check, Error *error)
{
	Severity severity = check->spec->ddl == DDL_REPLICATE ? SEVERITY_PROBLEM : SEVERITY_WARNING;
	bool possible = true;

	if (check->spec->ddl == DDL_STOP)
		return true;
	if (conn_primary(check->source, error) == NULL ||
		!ddl_foresee(conn_primary(check->source, error), &possible, error))
		return false;
	if (!possible)
	{
		error_wrap(error, "schema changes cannot be replicated");
		findings_add_error(&check->findings, severity, "ddl", error);
	}
	return true;
}

static bool
check_open_transactions(Check *check, Error *error)
{
	return findings_add_rows(&check->findings, SEVERITY_WARNING, "open-transaction",
							 "open transactions on the source will hold up the creation of a slot",
							 open_transactions_list(check->source, OLD_TRANSACTION_SECONDS, error));
}

static void
check_pg_dump(Check *check)
{
	DumpProgram program;
	Error error;

	if (!pg_dump_choose(check->spec->pg_dump, check->source->version, &program, &error))
		findings_add_error(&check->findings, SEVERITY_PROBLEM, "pg-dump", &error);
}

/*
 * The slot is read along with the WAL's position. Aurora refuses that below wal_level = logical,
 * which has its own finding.
 */
static bool
check_slot_and_streaming(Check *check, const PGresult *facts, Error *error)
{
	SlotInfo slot;
	bool inspected = slot_inspect(check->source, check->spec->name, &slot, error);

	if (!inspected &&
		(error->kind == ERROR_INTERRUPTED || error->retry || error->sqlstate[0] == '\0'))
		return false;
	if (!inspected && wal_suffices(facts))
	{
		if (!error_is(error, "42501"))
			return false;
		error_hint(error, "Grant role %s EXECUTE on that function.", result_text(facts, 0, F_ROLE));
		findings_add_error(&check->findings, SEVERITY_PROBLEM, "source-privilege", error);
	}
	if (!check_streaming(check, facts, &slot, error))
		return false;
	return !inspected || check_slot(check, &slot, error);
}

bool
check_source_server(Check *check, Error *error)
{
	scoped_result PGresult *facts = conn_select(check->source, error, source_facts_sql);
	bool ok = facts != NULL && check_slot_and_streaming(check, facts, error);

	if (ok)
		ok = check_source_commits(check, error);
	if (ok && check->thorough)
		ok = check_open_transactions(check, error);
	if (ok)
		check_database(check, facts);
	if (ok && check->thorough)
	{
		ok = check_ddl(check, error);
		check_pg_dump(check);
	}
	return ok;
}
