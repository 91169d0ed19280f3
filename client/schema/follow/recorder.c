/*
 * Starting and stopping the recording of DDL on the source. A role that may create event triggers
 * installs the recorder and calls it. Any other needs an administrator to do so, or a grant on the
 * extension's functions.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "schema/follow/ddl.h"
#include "schema/script.h"
#include "state/notes.h"
#include "schema/follow/recorder_facts.sql.h"
#include "schema/describe.h"

#define POLL_MS 100
#define REMOVAL_TRIES 4
#define RECORDER_VERSION 1 /* as recorder/50_switch.sql notes it */
#define LOCK_NOT_AVAILABLE "55P03"
#define WITHOUT_RECORDER                                                                           \
	"Without it, walferry follows renames and rewrites by itself, and the rest with \"walferry schema-diff\". --ddl stop says that you know."

/* Two clients must not install or remove the recorder at the same time. */
#define BEGIN_ALONE                                                                                \
	"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;"                                             \
	"SELECT pg_advisory_xact_lock(hashtextextended('walferry extension', 0))"

typedef struct Standing
{
	int version; /* of the recorder; 0 if there is none */
	bool superuser;
	bool owner;	  /* of the recorder */
	bool granted; /* this role may call the extension's function */
	bool recording;
	bool legacy;	 /* by the extension of release 0.1.0 */
	bool suppressed; /* by the setting event_triggers, of the server or the database */
	char publication[4 * NAMEDATALEN]; /* one that is FOR ALL TABLES, or empty */
} Standing;

static bool
read_standing(Conn *source, const char *function, Standing *standing, Error *error)
{
	PGresult *result = conn_select(source, error, recorder_facts_sql, function);

	if (result == NULL)
		return false;
	*standing = (Standing){.version = (int) result_int(result, 0, 0),
						   .superuser = result_bool(result, 0, 1),
						   .owner = result_bool(result, 0, 2),
						   .granted = result_bool(result, 0, 3),
						   .recording = result_bool(result, 0, 4),
						   .legacy = result_bool(result, 0, 5),
						   .suppressed = result_bool(result, 0, 6)};
	strlcpy(standing->publication, PQgetvalue(result, 0, 7), sizeof(standing->publication));
	return conn_discard(result);
}

/*
 * A superuser's session is a replica, for which the user's event triggers fire only if they are
 * enabled ALWAYS. From version 17 on those can be kept out too.
 */
static bool
begin_alone(Conn *source, const char *function, Standing *standing, Error *error)
{
	if (!conn_run_script(source, BEGIN_ALONE, error) ||
		!read_standing(source, function, standing, error))
		return false;
	return !standing->superuser || source->version < 170000 ||
		   conn_run_script(source, "SET LOCAL event_triggers = off", error);
}

/* A subscriber stops for good at the first change of a table that it lacks. */
static bool
refuse_for_publication(const Standing *standing, Error *error)
{
	error_set(
		error,
		"the source's publication \"%s\" is FOR ALL TABLES, and would send the recorder's tables to subscribers that lack them",
		standing->publication);
	return error_hint(
		error,
		"Have it list its tables. Or create the recorder's tables on each subscriber, as the manual shows, and install the recorder by hand. " WITHOUT_RECORDER);
}

/* No catalog tells, since hosted services grant the right in their own ways. It is checked before
 * the function is looked for. */
static bool
may_create_event_triggers(Conn *source, bool *may, Error *error)
{
	if (!script_try(source, error))
		return false;
	if (script_end_try(
			source,
			conn_run_script(
				source,
				"CREATE EVENT TRIGGER walferry_probe ON sql_drop EXECUTE FUNCTION pg_catalog.walferry_absent()",
				error),
			error))
		return error_set(error, "the source has a function pg_catalog.walferry_absent");
	*may = error_is(error, "42883");
	return error_is_refusal(error);
}

typedef enum Way
{
	WAY_NONE, /* recording cannot start, and is not going on either */
	WAY_AS_IT_IS,
	WAY_INSTALL,
	WAY_CALL,
	WAY_EXTENSION
} Way;

static Way
choose_way(const Conn *source, const Standing *standing, bool may_install, Error *error)
{
	if (standing->suppressed)
	{
		error_set(error, "the source has the setting event_triggers off");
		error_hint(error, "Set it to on. " WITHOUT_RECORDER);
		return WAY_NONE;
	}
	if (conn_is_standby(source) && !standing->recording)
	{
		error_set(error, "the source is a standby, and its primary records no DDL");
		error_hint(
			error,
			"Give --primary, or run there what \"walferry --generate recorder-sql\" prints. " WITHOUT_RECORDER);
		return WAY_NONE;
	}
	if (conn_is_standby(source))
		return WAY_AS_IT_IS;
	if (standing->version == 0 && standing->publication[0] != '\0')
	{
		refuse_for_publication(standing, error);
		return standing->recording ? WAY_AS_IT_IS : WAY_NONE;
	}
	if (standing->owner && (may_install || standing->recording))
		return standing->version < RECORDER_VERSION ? WAY_INSTALL : WAY_CALL;
	if (standing->version == 0 &&
		(standing->superuser || (may_install && !standing->legacy && !standing->granted)))
		return WAY_INSTALL;
	if (standing->granted)
		return WAY_EXTENSION;
	if (standing->recording)
		return WAY_AS_IT_IS;
	error_set(error, "this role may not create event triggers on the source");
	error_hint(
		error,
		"Have an administrator run there what \"walferry --generate recorder-sql\" prints. " WITHOUT_RECORDER);
	return WAY_NONE;
}

/* Begins a transaction. With WAY_NONE, *error says why. */
static bool
find_way(Conn *source, Standing *standing, Way *way, Error *error)
{
	bool may_install = false;

	if (conn_is_standby(source) ? !read_standing(source, "start_ddl_recording", standing, error)
								: !begin_alone(source, "start_ddl_recording", standing, error) ||
									  !may_create_event_triggers(source, &may_install, error))
		return false;
	*way = choose_way(source, standing, may_install, error);
	return true;
}

bool
ddl_foresee(Conn *source, bool *possible, Error *error)
{
	Standing standing = {0};
	Way way = WAY_NONE;
	bool ok = find_way(source, &standing, &way, error);

	conn_rollback(source);
	*possible = way != WAY_NONE;
	return ok;
}

static bool
start_once(Conn *source, const char *name, Way *way, Error *error)
{
	Standing standing = {0};

	if (!find_way(source, &standing, way, error) || *way == WAY_NONE)
		return false;
	if (*way == WAY_AS_IT_IS)
		return true;
	if (*way == WAY_INSTALL && !conn_run_script(source, describe_recorder_script(), error))
		return false;
	if (!conn_run(source, error,
				  *way == WAY_EXTENSION ? "SELECT walferry.start_ddl_recording($1, learn => false)"
										: "SELECT walferry.recorder_start($1)",
				  name))
		return false;
	return conn_run_script(source, "COMMIT", error);
}

/* Whether the source does not allow recording, as against being in trouble. */
static bool
is_not_allowed(const Error *error)
{
	if (error->retry || error->kind == ERROR_INTERRUPTED)
		return false;
	return error->sqlstate[0] == '\0' || error_is_refusal(error) || error_is(error, "25006");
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

static bool
start_recording(Conn *source, const char *name, Error *error)
{
	Way way = WAY_NONE;
	bool ok;

	while (!(ok = start_once(source, name, &way, error)) && error_is(error, LOCK_NOT_AVAILABLE))
	{
		conn_rollback(source);
		if (!wait_for_older_ddl(source, error) || !interrupt_sleep(POLL_MS, error))
			return false;
	}
	conn_rollback(source);
	if (!ok || way == WAY_AS_IT_IS)
		return ok;
	ok = wait_for_older_ddl(source, error) &&
		 conn_run_script(source,
						 way == WAY_EXTENSION
							 ? BEGIN_ALONE "; SELECT walferry.learn_objects(); COMMIT"
							 : BEGIN_ALONE "; SELECT walferry.recorder_learn(); COMMIT",
						 error);
	conn_rollback(source);
	return ok;
}

bool
ddl_prepare(Conn *source, const char *name, bool required, bool *active, Error *error)
{
	*active = start_recording(source, name, error);
	if (*active)
		return true;
	if (required || !is_not_allowed(error))
		return error_wrap(error, "cannot replicate DDL");
	error_wrap(error, "DDL will not be replicated");
	log_report(LEVEL_WARNING, error);
	return true;
}

bool
ddl_upgrade_recorder(Conn *source, const char *name, Error *error)
{
	Standing standing = {0};

	if (!read_standing(source, "start_ddl_recording", &standing, error))
		return false;
	if (!standing.recording || standing.version >= RECORDER_VERSION || conn_is_standby(source))
		return true;
	if (!(standing.superuser || standing.owner) || standing.publication[0] != '\0')
	{
		log_info(
			"the source records DDL as an earlier release did, which takes more locks and time: the manual tells how to replace that");
		return true;
	}
	log_info("replacing the source's recorder of DDL with that of this release");
	return start_recording(source, name, error) ||
		   error_wrap(error, "could not replace the recorder of DDL");
}

bool
ddl_check_recording(Conn *source, Conn *target, const char *name, Error *error)
{
	Standing standing = {0};

	if (!read_standing(source, "start_ddl_recording", &standing, error))
		return false;
	if (!standing.recording)
		return state_add_skipped_object(
			target, name,
			"the source no longer records DDL: run there what walferry --generate recorder-sql prints, then use schema-diff and verify",
			error);
	if (standing.suppressed)
		return state_add_skipped_object(
			target, name,
			"the source no longer records DDL: set event_triggers to on there, then use schema-diff and verify",
			error);
	if (standing.publication[0] != '\0')
		log_warning(
			"the source's publication \"%s\" is FOR ALL TABLES, so each of its subscribers needs the tables of schema walferry",
			standing.publication);
	return true;
}

/* Change sets and key logs are rows in its tables, and any other slot may be read through it. */
static bool
read_use(Conn *source, const char *name, bool *used, Error *error)
{
	scoped_result PGresult *query = conn_select(
		source, error,
		"SELECT coalesce(string_agg(format('(SELECT FROM %s LIMIT 1) UNION ALL ', c.oid::regclass), ''), '')"
		" || 'SELECT FROM pg_replication_slots WHERE plugin = ''walferry'' AND NOT temporary"
		" AND database = current_database() AND slot_name <> $1'"
		" FROM pg_class c WHERE relnamespace = to_regnamespace('walferry') AND relkind IN ('r', 'p')"
		" AND relname <> 'known_objects'");
	PGresult *rows =
		query != NULL ? conn_select(source, error, result_text(query, 0, 0), name) : NULL;

	*used = PQntuples(rows) > 0;
	return conn_discard(rows);
}

/* The server refuses if an object depends on it. */
static bool
drop_unused_extension(Conn *source, const char *name, Error *error)
{
	const char *drop = "DROP EXTENSION IF EXISTS walferry; DROP SCHEMA IF EXISTS walferry";
	bool used;

	if (!read_use(source, name, &used, error))
		return false;
	if (!used)
	{
		if (!script_try(source, error))
			return false;
		if (script_end_try(source, conn_run_ddl(source, drop, error), error))
			return true;
		if (!error_is_refusal(error))
			return false;
		log_warning("the extension \"walferry\" stays on the source: %s", error->message);
		return true;
	}
	log_info("the extension \"walferry\" stays on the source: another slot or object may need it");
	return true;
}

/* *left says whether an open transaction has kept the recorder's tables from being dropped. */
static bool
stop_once(Conn *source, const char *name, bool *owns_extension, bool *left, Error *error)
{
	Standing standing = {0};
	PGresult *result;

	*left = false;
	if (!begin_alone(source, "stop_ddl_recording", &standing, error))
		return false;
	if (!standing.owner && !standing.granted)
	{
		if (standing.recording)
			log_warning(
				"the source goes on recording DDL until an administrator runs SELECT walferry.%s('%s')",
				standing.legacy ? "stop_ddl_recording" : "recorder_stop", name);
		return true;
	}
	result =
		conn_select(source, error,
					standing.owner && !standing.legacy ? "SELECT walferry.recorder_stop($1)"
													   : "SELECT walferry.stop_ddl_recording($1)",
					name);
	*owns_extension |= result != NULL && result_bool(result, 0, 0) && standing.superuser;
	if (!conn_discard(result) || !read_standing(source, "stop_ddl_recording", &standing, error) ||
		!result_has_rows(
			conn_select(
				source, error,
				"SELECT WHERE $1::integer > 0 AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'walferry_sql_drop')",
				text_number(standing.version).text),
			left))
		return false;
	if (*owns_extension && !*left && !drop_unused_extension(source, name, error))
		return false;
	return conn_run_script(source, "COMMIT", error);
}

static bool
stop_recording(Conn *source, const char *name, Error *error)
{
	bool owns_extension = false;
	bool left = true;

	for (int tries = 0; left && tries < REMOVAL_TRIES; tries++)
	{
		if ((tries > 0 && !wait_for_older_ddl(source, error)) ||
			!stop_once(source, name, &owns_extension, &left, error))
			return false;
	}
	if (left)
		log_warning(
			"the recorder has stopped, but its tables are in use, as by a dump: run \"walferry drop\" again later");
	return true;
}

bool
ddl_remove(Conn *source, const char *name, Error *error)
{
	Conn *primary = conn_primary(source, error);
	bool ok = primary != NULL && (conn_is_standby(primary) || stop_recording(primary, name, error));

	if (primary != NULL)
		conn_rollback(primary);
	return ok || error_wrap(error, "could not stop the recording of DDL");
}
