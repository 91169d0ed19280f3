/*
 * Starting and stopping the recording of DDL on the source.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "schema/ddl.h"
#include "schema/script.h"
#include "state/state.h"

#define POLL_MS 100

/* Two clients must not create or drop the extension at the same time. */
#define BEGIN_ALONE                                                                                \
	"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;"                                             \
	"SELECT pg_advisory_xact_lock(hashtextextended('walferry extension', 0))"

typedef struct Standing
{
	bool available;
	bool installed;
	bool superuser;
	bool may_switch;
	bool recording;
} Standing;

static bool
read_standing(Conn *source, const char *function, Standing *standing, Error *error)
{
	PGresult *result = conn_select(
		source, error,
		"SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'walferry'),"
		" EXISTS (SELECT FROM pg_extension WHERE extname = 'walferry'),"
		" current_setting('is_superuser')::boolean,"
		" EXISTS (SELECT FROM pg_proc p JOIN pg_extension e ON e.extnamespace = p.pronamespace"
		"  WHERE extname = 'walferry' AND proname = $1 AND has_function_privilege(p.oid, 'EXECUTE')"
		"  AND has_schema_privilege(pronamespace, 'USAGE')),"
		" (SELECT count(*) = 3 FROM pg_event_trigger t JOIN pg_proc p ON p.oid = evtfoid"
		"  JOIN pg_extension e ON e.extnamespace = p.pronamespace"
		"  WHERE extname = 'walferry' AND proname = 'ddl_on_event' AND evtenabled = 'A')",
		function);

	if (result != NULL)
		*standing = (Standing){result_bool(result, 0, 0), result_bool(result, 0, 1),
							   result_bool(result, 0, 2), result_bool(result, 0, 3),
							   result_bool(result, 0, 4)};
	return conn_discard(result);
}

static bool
start_recording(Conn *source, const char *name, Standing *standing, Error *error)
{
	if (!conn_run_script(source, BEGIN_ALONE, error) ||
		!read_standing(source, "start_ddl_recording", standing, error))
		return false;
	if (standing->installed && !standing->may_switch && standing->recording)
		return true;
	if (!standing->installed && !standing->available)
	{
		error_set(error, "the source does not have the files of the extension \"walferry\"");
		return error_hint(error, "Install it there, or follow schema changes with \"walferry"
								 " schema-diff\". --ddl stop says that you will.");
	}
	if (standing->installed ? !standing->may_switch : !standing->superuser)
	{
		error_set(error, "only a superuser can start the recording of DDL on the source");
		return error_hint(error,
						  "Have one run CREATE EXTENSION IF NOT EXISTS walferry; SELECT"
						  " walferry.start_ddl_recording('%s'); or follow schema changes with"
						  " \"walferry schema-diff\". --ddl stop says that you will.",
						  name);
	}
	standing->may_switch = true;
	return (standing->installed || conn_run_script(source, "CREATE EXTENSION walferry", error)) &&
		   conn_run(source, error, "SELECT walferry.start_ddl_recording($1, learn => false)",
					name) &&
		   (standing->installed ||
			conn_run_script(source, "UPDATE walferry.recording_names SET owns_extension = true",
							error)) &&
		   conn_run_script(source, "COMMIT", error);
}

/* DDL that began before the triggers were there is not recorded, so it must be in what is learnt.
 */
static bool
wait_for_older_ddl(Conn *source, Error *error)
{
	PGresult *open = NULL;

	for (int round = 0;; round++)
	{
		PGresult *still = conn_select(
			source, error,
			"WITH l AS (SELECT * FROM pg_locks WHERE granted)"
			" SELECT array_agg(DISTINCT virtualtransaction), string_agg(DISTINCT pid::text, ', ')"
			" FROM l WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())"
			" AND (locktype = 'object' OR locktype = 'relation' AND mode ~ 'AccessExcl|^Share(Row|Lock)')"
			" AND virtualtransaction IN (SELECT virtualtransaction FROM l WHERE locktype = 'transactionid')"
			" AND ($1::text[] IS NULL OR virtualtransaction = ANY ($1))",
			open != NULL ? result_text(open, 0, 0) : NULL);

		PQclear(open);
		open = still;
		if (open == NULL || result_text(open, 0, 0) == NULL)
			return conn_discard(open);
		if (round == 1000 / POLL_MS)
			log_info("waiting for transactions with DDL to end on the source (processes: %s)",
					 result_text(open, 0, 1) != NULL ? result_text(open, 0, 1) : "none, prepared");
		if (!interrupt_sleep(POLL_MS, error))
			return !conn_discard(open);
	}
}

bool
ddl_prepare(Conn *source, const char *name, bool required, bool *active, Error *error)
{
	Standing standing = {0};

	*active = start_recording(source, name, &standing, error);
	conn_rollback(source);
	if (*active)
		return !standing.may_switch ||
			   (wait_for_older_ddl(source, error) &&
				conn_run_script(source,
								"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;"
								"SELECT walferry.learn_objects(); COMMIT",
								error)) ||
			   error_wrap(error, "could not start the recording of DDL");
	if (required || error->retry || error->interrupted)
		return error_wrap(error, "cannot replicate DDL");
	error_wrap(error, "DDL will not be replicated");
	log_report(LEVEL_WARNING, error);
	return true;
}

bool
ddl_check_recording(Conn *source, Conn *target, const char *name, Error *error)
{
	Standing standing = {0};

	if (!read_standing(source, "start_ddl_recording", &standing, error))
		return false;
	return standing.recording ||
		   state_warn(target, name,
					  "the source no longer records DDL: have a superuser call"
					  " walferry.start_ddl_recording() again, then use schema-diff and verify",
					  error);
}

/* Change sets and key logs are rows in its tables, and any other slot may be read through it. */
static bool
read_use(Conn *source, const char *name, bool *used, Error *error)
{
	PGresult *query = conn_select(
		source, error,
		"SELECT string_agg(format('(SELECT FROM %s LIMIT 1) UNION ALL ', c.oid::regclass), '')"
		" || 'SELECT FROM pg_replication_slots WHERE plugin = ''walferry'' AND NOT temporary"
		" AND database = current_database() AND slot_name <> $1'"
		" FROM pg_class c WHERE relnamespace = 'walferry'::regnamespace AND relkind IN ('r', 'p')");
	PGresult *rows =
		query != NULL ? conn_select(source, error, result_text(query, 0, 0), name) : NULL;

	*used = PQntuples(rows) > 0;
	PQclear(query);
	return conn_discard(rows);
}

/* The server refuses if an object depends on it. */
static bool
drop_unused_extension(Conn *source, const char *name, Error *error)
{
	const char *drop = "DROP EXTENSION walferry; DROP SCHEMA walferry";
	bool used;

	if (!read_use(source, name, &used, error))
		return false;
	if (!used)
	{
		if (!script_try(source, error))
			return false;
		if (script_end_try(source, conn_run_script(source, drop, error), error))
			return true;
		if (!error_is_refusal(error))
			return false;
	}
	log_info("the extension \"walferry\" stays on the source: another slot or object may need it");
	return true;
}

static bool
stop_recording(Conn *source, const char *name, Error *error)
{
	Standing standing = {0};
	PGresult *result;
	bool owned;

	if (!conn_run_script(source, BEGIN_ALONE, error) ||
		!read_standing(source, "stop_ddl_recording", &standing, error))
		return false;
	if (!standing.may_switch && standing.recording)
		log_warning("the source goes on recording DDL until a superuser runs"
					" SELECT walferry.stop_ddl_recording('%s')",
					name);
	if (!standing.may_switch)
		return true;

	result = conn_select(source, error, "SELECT walferry.stop_ddl_recording($1)", name);
	owned = result != NULL && result_bool(result, 0, 0);
	return conn_discard(result) &&
		   (!owned || !standing.superuser || drop_unused_extension(source, name, error)) &&
		   conn_run_script(source, "COMMIT", error);
}

bool
ddl_remove(Conn *source, const char *name, Error *error)
{
	/* A standby takes a slot, and nothing else of ours. */
	bool ok = conn_is_standby(source) || stop_recording(source, name, error);

	conn_rollback(source);
	return ok || error_wrap(error, "could not stop the recording of DDL");
}
