#include "postgres_fe.h"

#include "base/log.h"
#include "state/schema_owner.sql.h"
#include "state/sharing.h"
#include "state/state.h"
#include "state/fragments.h"
#include "state/schema.sql.h"
#include "state/status.sql.h"
#include "state/steps.h"
#include "state/tables.h"

/* The value of a note that is a flag. */
#define FLAG_ON "on"

static const char *const phase_names[] = {"schema", "copy", "stream"};

static Phase
phase_from(const char *text)
{
	Phase phase = PHASE_SCHEMA;

	while (phase < PHASE_STREAM && strcmp(text, phase_names[phase]) != 0)
		phase++;
	return phase;
}

/*
 * Reads the result of schema_owner.sql, and frees it. Whoever owns these tables decides what is
 * applied and which DDL runs, and can put triggers on them.
 */
static bool
read_schema_owner(Conn *conn, PGresult *result, Error *error)
{
	const char *stranger = result != NULL ? result_text(result, 0, 1) : NULL;

	conn->has_state = result != NULL && stranger == NULL && result_bool(result, 0, 0);
	if (stranger != NULL)
	{
		error_set(
			error,
			"walferry_state on the %s belongs to the role \"%s\", which could not have made it as walferry",
			conn->side, stranger);
		error_detail(error, "Its owner could make walferry run any SQL with this role's rights.");
		error_hint(
			error,
			"If you trust it, connect as that role or change its owner. If not, drop the schema.");
	}
	return conn_discard(result) && stranger == NULL;
}

/* Begins a transaction in which nobody else creates or drops the schema. */
static bool
begin_exclusive(Conn *conn, bool *exists, Error *error)
{
	scoped_text char *sql =
		psprintf("BEGIN; SELECT pg_advisory_xact_lock(" LOCK_SCHEMA "); %s", schema_owner_sql);
	bool ok = read_schema_owner(conn, conn_script(conn, sql, error), error);

	*exists = conn->has_state;
	return ok;
}

static bool
end_exclusive(Conn *conn, bool ok, Error *error)
{
	if (ok)
		return conn_run_script(conn, "COMMIT", error);
	conn_rollback(conn);
	return false;
}

static bool
begin_with_schema(Conn *conn, Error *error)
{
	bool exists;

	if (!begin_exclusive(conn, &exists, error))
		return false;
	if (exists || conn_run_ddl(conn, schema_sql, error))
		return true;
	error_wrap(error, "could not create the schema walferry_state on the %s", conn->side);
	if (error_is(error, "42501"))
		error_hint(error, "Grant this role CREATE on the database.");
	return false;
}

bool
state_create_schema(Conn *conn, Error *error)
{
	return end_exclusive(conn, begin_with_schema(conn, error), error);
}

/* "" if there is none. */
static const char *
note_in(const json_t *notes, Note note)
{
	const char *text = field_text(notes, note_key(note));

	return text != NULL ? text : "";
}

static bool
read_replication(Conn *target, const PGresult *result, ReplicationState *state, Error *error)
{
	const char *decoder = result_text(result, 0, 2);
	json_auto_t *notes = json_loads(PQgetvalue(result, 0, 7), 0, NULL);
	const char *copied = note_in(notes, NOTE_TRAIL_COPIED);

	*state = (ReplicationState){.exists = true,
								.phase = phase_from(result_text(result, 0, 3)),
								.position = lsn_from(result_text(result, 0, 4)),
								.hold_at = lsn_from(result_text(result, 0, 5)),
								.generation = result_int(result, 0, 6),
								.follows_ddl = strcmp(note_in(notes, NOTE_DDL), FLAG_ON) == 0,
								.follows_catalog =
									strcmp(note_in(notes, NOTE_FOLLOWS_CATALOG), FLAG_ON) == 0,
								.recovering = note_in(notes, NOTE_RECOVERING)[0] != '\0',
								.spooled = note_in(notes, NOTE_SPOOLED)[0] != '\0',
								.two_way = strcmp(note_in(notes, NOTE_TWO_WAY), FLAG_ON) == 0,
								.mapped = strcmp(note_in(notes, NOTE_MAPPED), FLAG_ON) == 0,
								.copies_roles = strcmp(note_in(notes, NOTE_ROLES), FLAG_ON) == 0,
								.trail_fed = decoder == NULL,
								.trail_copied = lsn_from(copied)};
	if (decoder != NULL)
		state->decoder = strcmp(decoder, decoder_name(DECODER_PGOUTPUT)) == 0 ? DECODER_PGOUTPUT
																			  : DECODER_WALFERRY;
	strlcpy(state->source_system, result_text(result, 0, 1), sizeof(state->source_system));
	strlcpy(state->reversed, note_in(notes, NOTE_REVERSED), sizeof(state->reversed));
	strlcpy(state->reverses, note_in(notes, NOTE_REVERSES), sizeof(state->reverses));
	strlcpy(state->trail_id, note_in(notes, NOTE_TRAIL_ID), sizeof(state->trail_id));
	if (note_in(notes, NOTE_SEARCH_PATHS)[0] != '\0')
		target->source_paths = pg_strdup(note_in(notes, NOTE_SEARCH_PATHS));
	return copied[0] == '\0' || state->trail_copied != LSN_NONE ||
		   error_set(error, "the note \"%s\" in walferry_state is damaged",
					 note_key(NOTE_TRAIL_COPIED));
}

bool
state_find_schema(Conn *conn, bool *exists, Error *error)
{
	bool ok = conn->has_state ||
			  read_schema_owner(conn, conn_select(conn, error, schema_owner_sql), error);

	*exists = conn->has_state;
	return ok;
}

bool
state_load(Conn *target, const char *name, ReplicationState *state, Error *error)
{
	scoped_string(keys);
	scoped_result PGresult *result = NULL;
	int64 format;
	bool exists;
	bool ok;

	*state = (ReplicationState){0};
	if (!state_find_schema(target, &exists, error))
		return false;
	if (!exists)
		return true;

	for (Note note = 0; note <= NOTE_SEARCH_PATHS; note++)
		sql_array_add(&keys, note_key(note));
	/* Through JSON, so that a later format's columns do not fail the query before the check. */
	result = conn_select(
		target, error,
		"SELECT f.version, j->>'source_system', j->>'decoder', j->>'phase', j->>'position',"
		" j->>'hold_at', j->>'generation', (SELECT json_object_agg(key, value)"
		"  FROM walferry_state.notes WHERE name = $1 AND key = ANY ($2))"
		" FROM (SELECT max(version) AS version FROM walferry_state.format) f"
		" LEFT JOIN (SELECT to_json(r) AS j FROM walferry_state.replications r"
		"  WHERE name = $1) r ON true",
		name, sql_array(&keys));
	if (result == NULL)
	{
		target->has_state = false;
		return error_wrap(error, "could not read walferry_state on the %s", target->side);
	}
	format = result_int(result, 0, 0);
	pg_free(target->source_paths);
	target->source_paths = NULL;
	ok = format != STATE_FORMAT || result_text(result, 0, 1) == NULL ||
		 read_replication(target, result, state, error);
	if (format == STATE_FORMAT)
		return ok;
	error_set(error,
			  "walferry_state on the %s has format " INT64_FORMAT ", and this release reads %d",
			  target->side, format, STATE_FORMAT);
	return error_hint(error, "Use the release of walferry that wrote it, or a later one.");
}

bool
state_require(Conn *target, const char *name, ReplicationState *state, Error *error)
{
	if (!state_load(target, name, state, error))
		return false;
	if (state->exists)
		return true;
	error_set(error, "the target has no replication named \"%s\"", name);
	return error_hint(error, "Check --target and --name, or start one with \"walferry run\".");
}

bool
state_refuse_reversed(const char *name, const ReplicationState *state, Error *error)
{
	if (state->reversed[0] == '\0')
		return true;
	error_set(error, "the replication \"%s\" has ended with cutover --reverse", name);
	return error_hint(error, "\"%s\" now leads from the target back to the source.",
					  state->reversed);
}

bool
state_load_copy(Conn *target, const char *name, CopyState *copy, Error *error)
{
	PGresult *result = conn_select(
		target, error,
		"SELECT phase, position, hold_at,"
		" phase = 'stream' OR EXISTS (SELECT FROM walferry_state.notes WHERE name = $1 AND key = $2),"
		" (SELECT min(stage) FROM walferry_state.steps WHERE " STEPS_DUE "),"
		" (SELECT max(copy_lsn) FROM walferry_state.tables WHERE name = $1 AND status = 'ready'),"
		" EXISTS (SELECT FROM " WAITING_TABLES "), " DDL_WAITS
		" FROM walferry_state.replications WHERE name = $1",
		name, note_key(NOTE_COPY_SCHEMA));

	if (PQntuples(result) == 0)
		return conn_discard(result) &&
			   error_set(error, "the replication \"%s\" has been dropped", name);
	*copy = (CopyState){.phase = phase_from(result_text(result, 0, 0)),
						.position = lsn_from(result_text(result, 0, 1)),
						.hold_at = lsn_from(result_text(result, 0, 2)),
						.has_schema = result_bool(result, 0, 3),
						.tables_wait = result_bool(result, 0, 6),
						.ddl_waits = result_bool(result, 0, 7),
						.steps_due = result_text(result, 0, 4) != NULL,
						.highest_lsn = lsn_from(result_text(result, 0, 5))};
	copy->steps_before_apply = copy->steps_due && result_int(result, 0, 4) < STAGE_FINISH;
	copy->caught_up = !copy->tables_wait && copy->position >= copy->highest_lsn;
	return conn_discard(result);
}

PGresult *
state_list(Conn *target, Error *error)
{
	return conn_select(
		target, error,
		"SELECT name, source_system, EXISTS (SELECT FROM walferry_state.notes n"
		" WHERE n.name = r.name AND key = $1) FROM walferry_state.replications r ORDER BY name",
		note_key(NOTE_TWO_WAY));
}

PGresult *
state_describe(Conn *target, const char *name, Error *error)
{
	return conn_select(target, error, status_sql, name, ISO_TIME);
}

static bool
save_flag(Conn *target, const char *name, Note note, bool stored, bool wanted, Error *error)
{
	return stored == wanted || note_set(target, name, note, wanted ? FLAG_ON : NULL, error);
}

bool
state_save_settings(Conn *target, const char *name, const ReplicationState *stored,
					const ReplicationState *wanted, Error *error)
{
	return save_flag(target, name, NOTE_DDL, stored->follows_ddl, wanted->follows_ddl, error) &&
		   save_flag(target, name, NOTE_FOLLOWS_CATALOG, stored->follows_catalog,
					 wanted->follows_catalog, error) &&
		   save_flag(target, name, NOTE_TWO_WAY, stored->two_way, wanted->two_way, error) &&
		   save_flag(target, name, NOTE_ROLES, stored->copies_roles, wanted->copies_roles, error) &&
		   save_flag(target, name, NOTE_MAPPED, stored->mapped, wanted->mapped, error);
}

bool
state_register(Conn *target, const char *name, const char *source_system, DecoderKind decoder,
			   Error *error)
{
	bool ok =
		begin_with_schema(target, error) && conn_run_script(target, STATE_COMMIT_DURABLY, error) &&
		conn_run(target, error,
				 "INSERT INTO walferry_state.replications (name, source_system, decoder, phase)"
				 " VALUES ($1, $2, $3, $4)",
				 name, source_system, decoder == DECODER_UNSET ? NULL : decoder_name(decoder),
				 phase_names[PHASE_SCHEMA]);

	ok =
		ok &&
		conn_run(
			target, error,
			"INSERT INTO walferry_state.notes SELECT $1, $2, greatest((SELECT max(oid) FROM pg_class), (SELECT max(oid) FROM pg_type),"
			" (SELECT max(oid) FROM pg_proc), (SELECT max(oid) FROM pg_namespace))::bigint + 1 ON CONFLICT DO NOTHING",
			name, note_key(NOTE_FIRST_OID));
	return end_exclusive(target, ok, error);
}

static bool
remove_rows(Conn *target, const char *name, Error *error)
{
	scoped_result PGresult *tables = conn_select(
		target, error,
		"SELECT format('DELETE FROM %s WHERE name = $1', c.oid::regclass)"
		" FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'name'"
		" WHERE c.relnamespace = 'walferry_state'::regnamespace AND c.relkind = 'r'");
	bool ok = tables != NULL;

	for (int i = 0; ok && i < PQntuples(tables); i++)
		ok = conn_run(target, error, result_text(tables, i, 0), name);
	return ok;
}

/*
 * The schema stays while a two-way publication has its marker tables, and when the user has built
 * something on it: a view of the conflict log, say.
 */
static bool
drop_unused_schema(Conn *target, Error *error)
{
	scoped_result PGresult *drop = conn_select(
		target, error,
		"SELECT format('SAVEPOINT unused; DROP TABLE %s; DROP SCHEMA walferry_state',"
		"  string_agg(c.oid::regclass::text, ', '))"
		" FROM pg_class c WHERE c.relnamespace = 'walferry_state'::regnamespace AND c.relkind = 'r'"
		" HAVING NOT EXISTS (SELECT FROM walferry_state.replications)"
		" AND NOT bool_or(c.oid IN (SELECT prrelid FROM pg_publication_rel))");
	bool ok = drop != NULL;

	if (PQntuples(drop) > 0 && !conn_run_ddl(target, result_text(drop, 0, 0), error))
	{
		log_warning("the schema walferry_state stays on the %s: %s", target->side, error->message);
		ok = error_is_refusal(error) && conn_run_script(target, "ROLLBACK TO unused", error);
	}
	return ok;
}

bool
state_remove(Conn *target, const char *name, Error *error)
{
	bool exists;
	bool ok = begin_exclusive(target, &exists, error) &&
			  (!exists || (sharing_leave(target, name, NULL, error) &&
						   remove_rows(target, name, error) && drop_unused_schema(target, error)));

	target->has_state = false;
	return end_exclusive(target, ok, error);
}

bool
state_copy_search_paths(Conn *source, Conn *target, const char *name, Error *error)
{
	if (source->own_paths == NULL && (source->own_paths = run_as_read_paths(source, error)) == NULL)
		return false;
	if (target->source_paths != NULL && strcmp(target->source_paths, source->own_paths) == 0)
		return true;
	pg_free(target->source_paths);
	target->source_paths = pg_strdup(source->own_paths);
	return note_set(target, name, NOTE_SEARCH_PATHS, target->source_paths, error);
}

bool
state_set_phase(Conn *target, const char *name, Phase phase, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.replications SET phase = $2, updated = now()"
					" WHERE name = $1",
					name, phase_names[phase]);
}

bool
state_set_position(Conn *target, const char *name, Lsn position, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.replications SET position = $2, updated = now()"
					" WHERE name = $1",
					name, lsn_format(position).text);
}

bool
state_start_anew(Conn *target, const char *name, Lsn position, Error *error)
{
	return tables_abandon_catchup(target, name, NULL, error) &&
		   conn_run(
			   target, error,
			   "WITH skips AS (DELETE FROM walferry_state.skips WHERE name = $1),"
			   " errors AS (DELETE FROM walferry_state.errors WHERE name = $1),"
			   " notes AS (DELETE FROM walferry_state.notes WHERE name = $1"
			   "  AND (key IN ($3, $4, '" NOTE_CATCHUP "', '" NOTE_LAST_DDL
			   "') OR starts_with(key, '" BEHIND_PREFIX "'))),"
			   " tables AS (UPDATE walferry_state.tables SET copy_lsn = $2 WHERE name = $1 AND status = 'ready')"
			   " UPDATE walferry_state.replications SET position = $2, commit_time = NULL, hold_at = NULL,"
			   "  generation = generation + 1, updated = now() WHERE name = $1",
			   name, lsn_format(position).text, note_key(NOTE_RECOVERING), note_key(NOTE_SPOOLED));
}

bool
state_announce(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.replications SET generation = generation + 1"
					" WHERE name = $1 RETURNING pg_notify('" STATE_CHANNEL "', name)",
					name);
}

bool
state_wake(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error, "SELECT pg_notify('" STATE_CHANNEL "', $1)", name);
}

bool
state_lock_row(Conn *target, const char *name, Lsn *position, int64 *generation, Error *error)
{
	PGresult *result = conn_select(
		target, error,
		"SELECT position, generation FROM walferry_state.replications WHERE name = $1 FOR UPDATE",
		name);

	*position = PQntuples(result) > 0 ? lsn_from(result_text(result, 0, 0)) : LSN_NONE;
	*generation = PQntuples(result) > 0 ? result_int(result, 0, 1) : 0;
	return conn_discard(result);
}

bool
state_begin_marked(Conn *target, Error *error)
{
	return conn_run_script(target, "BEGIN;" STATE_INSERT_MARKER ";" STATE_DELETE_MARKER, error);
}

bool
state_try_lock(Conn *target, const char *name, bool *locked, Error *error)
{
	scoped_text char *sql =
		psprintf("SELECT *, pg_try_advisory_lock(" LOCK_RUN ") FROM (%s) s", schema_owner_sql);
	PGresult *result = conn_select(target, error, sql, name);

	*locked = result != NULL && result_bool(result, 0, 2);
	return read_schema_owner(target, result, error);
}

bool
state_wait_lock(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error,
					"SELECT set_config('lock_timeout', '5s', true), pg_advisory_lock(" LOCK_RUN ")",
					name);
}

#define HOLDER_OF(lock) "SELECT pid FROM " SEEKERS_OF(lock) " AND granted"

bool
state_lock_holder(Conn *target, const char *name, int *pid, Error *error)
{
	PGresult *result = conn_select(target, error, HOLDER_OF(LOCK_RUN), name);

	*pid = PQntuples(result) > 0 ? (int) result_int(result, 0, 0) : 0;
	return conn_discard(result);
}

bool
state_stand_in(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error, "SELECT pg_advisory_lock_shared(" LOCK_STAND_IN ")", name);
}

bool
state_has_stand_in(Conn *target, const char *name, bool *has, Error *error)
{
	PGresult *result = conn_select(target, error, HOLDER_OF(LOCK_STAND_IN), name);

	*has = PQntuples(result) > 0;
	return conn_discard(result);
}

bool
state_store_paces(Conn *target, const char *name, const Pace paces[WORKS], Error *error)
{
	json_auto_t *json = paces_to_json(paces);
	char *text = json_dumps(json, JSON_COMPACT);
	bool ok = conn_run(
		target, error,
		"INSERT INTO walferry_state.notes SELECT name, $2, json_build_object('time', now(), 'paces', $3::json) FROM walferry_state.replications"
		" WHERE name = $1 AND set_config('synchronous_commit', 'off', true) IS NOT NULL ON CONFLICT (name, key) DO UPDATE SET value = excluded.value",
		name, note_key(NOTE_PROGRESS), text);

	free(text);
	return ok;
}

void
state_record_error(Conn *target, const char *name, const Error *failure)
{
	Error ignored;

	if (failure == NULL)
	{
		conn_run(target, &ignored, "DELETE FROM walferry_state.errors WHERE name = $1", name);
		return;
	}
	conn_run(target, &ignored,
			 "INSERT INTO walferry_state.errors (name, exit_code, lsn, message, detail, hint)"
			 " SELECT name, $2, $3, $4, $5, $6 FROM walferry_state.replications WHERE name = $1"
			 " ON CONFLICT (name) DO UPDATE SET (time, exit_code, lsn, message, detail, hint) ="
			 " (now(), $2, $3, $4, $5, $6)",
			 name, text_number(error_exit_code(failure)).text,
			 failure->lsn != LSN_NONE ? lsn_format(failure->lsn).text : NULL, failure->message,
			 failure->detail, failure->hint);
}

bool
state_warn(Conn *target, const char *name, const char *message, Error *error)
{
	log_warning("%s", message);
	return conn_run(target, error,
					"WITH pruned AS (DELETE FROM walferry_state.warnings WHERE id IN (SELECT id"
					"  FROM walferry_state.warnings WHERE name = $1 ORDER BY id DESC OFFSET 99))"
					" INSERT INTO walferry_state.warnings (name, message) VALUES ($1, $2)",
					name, message);
}

bool
state_lock_cutover(Conn *target, const char *name, Error *error)
{
	if (conn_run(target, error,
				 "SELECT set_config('lock_timeout', '5s', true), pg_advisory_lock(" LOCK_CUTOVER
				 ")",
				 name))
		return true;
	return error_is(error, "55P03") &&
		   error_set(error, "another cutover of \"%s\" is going on", name);
}

bool
state_try_no_cutover(Conn *target, const char *name, bool *none, Error *error)
{
	return result_has_rows(
		conn_select(target, error,
					"SELECT WHERE pg_try_advisory_xact_lock_shared(" LOCK_CUTOVER ")", name),
		none);
}
