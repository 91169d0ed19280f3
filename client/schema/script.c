#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "schema/spelling.h"
#include "schema/script.h"
#include "state/notes.h"
#include "state/state.h"
#include "schema/script_target.sql.h"

#define LONGEST_NOTE 2047
#define LOGGED_BYTES 2000
#define INSUFFICIENT_PRIVILEGE "42501"

bool
script_target_load(Conn *conn, bool with_roles, ScriptTarget *target, Error *error)
{
	scoped_result PGresult *result =
		conn_select(conn, error, script_target_sql, with_roles ? "t" : "f");

	*target = (ScriptTarget){.version = conn->version};
	if (result == NULL)
		return false;
	target->role = pg_strdup(result_text(result, 0, 0));
	target->default_grantees = json_loads(result_text(result, 0, 1), 0, NULL);
	target->roles = json_loads(PQgetvalue(result, 0, 2), 0, NULL);
	return target->default_grantees != NULL ||
		   error_set(error, "could not read the default privileges of the %s", conn->side);
}

void
script_target_release(ScriptTarget *target)
{
	pg_free(unconstify(char *, target->role));
	json_decref(target->default_grantees);
	json_decref(target->roles);
	*target = (ScriptTarget){0};
}

static void
append_object_name(StringInfo out, const Description *desc)
{
	const char *schema = desc_text(desc, desc_kind(desc) == DESC_STATISTICS ? "home" : "schema");

	if (schema != NULL)
		sql_append(out, "%I.", schema);
	sql_append_name(out, desc_text(desc, "name"));
	if (desc_text(desc, "arguments") != NULL)
		appendStringInfo(out, "(%s)", desc_text(desc, "arguments"));
}

const char *
script_format(Script *script, const char *format, ...)
{
	StringInfoData out;
	va_list arguments;

	initStringInfo(&out);
	va_start(arguments, format);
	for (const char *c = format; *c != '\0'; c++)
	{
		if (*c != '%')
			appendStringInfoChar(&out, *c);
		else if (*++c == 'N')
			append_object_name(&out, va_arg(arguments, const Description *));
		else if (*c == 'R')
			sql_append_table(&out, desc_relation(va_arg(arguments, const Description *)));
		else
			sql_append_argument(&out, *c, &arguments);
	}
	va_end(arguments);
	return arena_keep(script->arena, out.data);
}

DdlStatement *
script_append(Script *script, StatementKind kind, const char *sql)
{
	DdlStatement *statement = arena_array(script->arena, DdlStatement, 1);

	*statement = (DdlStatement){.kind = kind,
								.loss = kind == STATEMENT_OPTIONAL ? LOSS_MINOR : LOSS_NONE,
								.sql = sql,
								.subject = script->subject};
	*(script->last != NULL ? &script->last->next : &script->first) = statement;
	script->last = statement;
	return statement;
}

void
script_set_subject(Script *script, const Description *desc)
{
	TableName name = desc != NULL ? desc_relation(desc) : (TableName){0};

	script->subject = (TableName){arena_strdup(script->arena, name.schema),
								  arena_strdup(script->arena, name.name)};
}

DdlStatement *
script_append_grave(Script *script, const char *sql)
{
	DdlStatement *statement =
		script_append(script, script->streamed ? STATEMENT_OPTIONAL : STATEMENT_REQUIRED, sql);

	statement->loss = LOSS_GRAVE;
	return statement;
}

const char *
script_join(Script *script, const char *list, const char *item)
{
	if (list == NULL || item == NULL)
		return list != NULL ? list : item;
	return script_format(script, "%s, %s", list, item);
}

bool
script_try(Conn *target, Error *error)
{
	return conn_run_script(target, "SAVEPOINT walferry_ddl", error);
}

bool
script_end_try(Conn *target, bool ok, Error *error)
{
	Error undoing;

	if (ok)
		return conn_run_script(target, "RELEASE walferry_ddl", error);
	if (error_is_refusal(error) &&
		!conn_run_script(target, "ROLLBACK TO walferry_ddl; RELEASE walferry_ddl", &undoing))
		*error = undoing;
	return false;
}

/* The result lives in the script's arena, and is NULL after a failure. */
static const char *
quote_keywords(Script *script, Conn *target, const char *sql, Error *error)
{
	return arena_keep(script->arena, spelling_for_server(target, sql, error));
}

bool
script_respell(Script *script, Conn *target, Error *error)
{
	for (DdlStatement *statement = script->first; statement != NULL; statement = statement->next)
	{
		if (statement->kind != STATEMENT_NOTE)
			statement->sql = quote_keywords(script, target, statement->sql, error);
		if (statement->sql == NULL)
			return false;
	}
	return true;
}

static bool
send_sql(Conn *target, const char *sql, Error *error)
{
	/* Unlike a simple query, the extended protocol refuses a second statement. */
	if (!PQsendQueryParams(target->pg, sql, 0, NULL, NULL, NULL, NULL, 0))
		return conn_error(target, NULL, error);
	return conn_discard(conn_finish(target, error));
}

/* Sets *now to how the session runs, and *owner to the subject's owner if it may become that. */
static bool
find_owner(Script *script, Conn *target, TableName subject, RunAs *now, const char **owner,
		   Error *error)
{
	/* clang-format off */
	PGresult *result = conn_select(target, error,
		"SELECT current_setting('search_path'), nullif(pg_get_userbyid(coalesce("
		" (SELECT relowner FROM pg_class c WHERE oid = to_regclass($1) AND " MAY_RUN_AS_OWNER "),"
		" (SELECT typowner FROM pg_type WHERE oid = to_regtype($1) AND typtype = 'd'"
		"  AND " MAY_BECOME("typowner", "typnamespace") "))), current_user)",
		script_format(script, "%I.%I", subject.schema, subject.name));
	/* clang-format on */

	if (result == NULL)
		return false;
	*now = (RunAs){.search_path = arena_strdup(script->arena, result_text(result, 0, 0))};
	*owner = arena_strdup(script->arena, result_text(result, 0, 1));
	return conn_discard(result);
}

static bool
try_as(Conn *target, RunAs run_as, RunAs afterwards, const char *sql, Error *error)
{
	bool ok;

	if (!script_try(target, error))
		return false;
	ok = run_as_enter(target, run_as, error) && send_sql(target, sql, error) &&
		 run_as_enter(target, afterwards, error);
	return script_end_try(target, ok, error);
}

/*
 * The names in the statement itself are safest under walferry's own search path, so it gets the
 * application's only once a function has missed something. A command that needs more rights than
 * the owner has, such as a foreign key to another role's table, runs with walferry's. A function
 * that does gets none.
 */
static bool
run_as_owner(Script *script, Conn *target, TableName subject, const char *sql, Error *error)
{
	const char *owner = NULL;
	bool has_path = false;
	RunAs now = {0};
	RunAs run_as;

	if (!find_owner(script, target, subject, &now, &owner, error))
		return false;
	run_as = (RunAs){.role = owner, .search_path = now.search_path, .own_time_zone = true};
	while (!try_as(target, run_as, now, sql, error))
	{
		if (error_is(error, INSUFFICIENT_PRIVILEGE))
		{
			if (error->in_function || run_as.role == NULL)
				return false;
			run_as.role = NULL;
			continue;
		}
		if (has_path || !error->in_function || !error_is_refusal(error))
			return false;
		run_as.search_path =
			run_as_search_path(target, script->arena, owner, subject.schema, error);
		if (run_as.search_path == NULL)
			return false;
		has_path = true;
	}
	return true;
}

static bool
run_sql(Script *script, Conn *target, const DdlStatement *statement, const char *written,
		Error *error)
{
	TableName subject = statement->subject;
	const char *sql = quote_keywords(script, target, written, error);

	const char *shown = statement->shown != NULL ? statement->shown : sql;

	if (sql == NULL)
		return false;
	log_debug("running on the target: %s", shown);
	if (subject.name != NULL ? run_as_owner(script, target, subject, sql, error)
							 : send_sql(target, sql, error))
	{
		if (script->streamed)
			log_info("schema change: %.*s", text_clip(shown, LOGGED_BYTES), shown);
		return true;
	}
	return error_detail(error, "The statement was: %s", shown);
}

bool
script_run_statement(Script *script, Conn *target, DdlStatement *statement, Error *error)
{
	if (statement->kind == STATEMENT_NOTE)
		return true;
	if (statement->kind != STATEMENT_OPTIONAL && statement->fallback == NULL)
		return run_sql(script, target, statement, statement->sql, error);

	if (!script_try(target, error))
		return false;
	if (script_end_try(target, run_sql(script, target, statement, statement->sql, error), error))
		return true;
	if (!error_is_refusal(error))
		return false;
	if (statement->fallback != NULL)
		return run_sql(script, target, statement, statement->fallback, error);
	statement->kind = STATEMENT_NOTE;
	statement->sql = script_format(script, "the target refused %s: %s", statement_text(statement),
								   error->message);
	statement->shown = NULL;
	return true;
}

bool
script_run(Script *script, Conn *target, Error *error)
{
	for (DdlStatement *statement = script->first; statement != NULL; statement = statement->next)
	{
		if (!script_run_statement(script, target, statement, error))
			return false;
	}
	return true;
}

bool
script_report(const Script *script, Conn *target, const char *name, Error *error)
{
	bool ok = true;

	for (const DdlStatement *note = script->first; ok && note != NULL; note = note->next)
	{
		const char *message;

		if (note->kind != STATEMENT_NOTE)
			continue;
		message = arena_strndup(script->arena, note->sql, text_clip(note->sql, LONGEST_NOTE));
		if (note->loss == LOSS_NONE)
			ok = state_warn(target, name, message, error);
		else
			ok = state_add_skipped_object(target, name, message, error);
	}
	return ok;
}
