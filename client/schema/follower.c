#include "postgres_fe.h"

#include "base/log.h"
#include "schema/follower.h"
#include "schema/record.h"
#include "state/state.h"

#define DEPENDENTS_EXIST "2BP01"

DdlFollower *
ddl_follower_create(const char *name, const Mapping *mapping)
{
	DdlFollower *follower = pg_malloc(sizeof(DdlFollower));

	*follower = (DdlFollower){.name = name, .mapping = mapping};
	return follower;
}

void
ddl_follower_free(DdlFollower *follower)
{
	if (follower != NULL)
		arena_free(&follower->arena);
	pg_free(follower);
}

void
ddl_follower_copy_new_tables(DdlFollower *follower)
{
	follower->copy_new_tables = true;
}

Script
follower_script(DdlFollower *follower)
{
	return (Script){.arena = &follower->arena,
					.version = follower->target->version,
					.role = follower->role,
					.streamed = true};
}

bool
follower_warn(DdlFollower *follower, Error *error, const char *format, ...)
{
	char message[2048];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	/* Never end within a character. */
	for (int end = (int) sizeof(message) - 2;
		 length >= (int) sizeof(message) && end >= 0 && IS_HIGHBIT_SET(message[end]); end--)
		message[end] = '\0';
	return state_warn(follower->target, follower->name, message, error);
}

/* A table, column, function, schema or other object, or an extension's files. */
static bool
lacks_something(const Error *error)
{
	static const char *const codes[] = {"42P01", "42703", "42704", "42883", "3F000", "58P01"};

	for (size_t i = 0; i < lengthof(codes); i++)
	{
		if (error_is(error, codes[i]))
			return true;
	}
	return false;
}

/*
 * What the target cannot have because it lacks something, or cannot lose because something of its
 * own needs it, is passed over with a warning. That is never so for what rows depend on.
 */
static bool
may_pass_over(const Task *task, const Error *error)
{
	DescKind kind = desc_kind(task->after != NULL ? task->after : task->before);

	if (kind == DESC_TABLE || (kind == DESC_FUNCTION && desc_flag(task->after, "definer")))
		return false;
	if (task->after == NULL)
		return error_is(error, DEPENDENTS_EXIST) && kind != DESC_CONSTRAINT && kind != DESC_INDEX;
	return lacks_something(error) || (kind == DESC_EXTENSION && error_is_refusal(error));
}

static bool
give_up(DdlFollower *follower, Task *task, Error *error)
{
	const char *verb = task->after == NULL ? "drop" : task->before == NULL ? "create" : "alter";
	const char *label =
		desc_label(&follower->arena, task->after != NULL ? task->after : task->before);

	if (may_pass_over(task, error))
	{
		task->done = true;
		return follower_warn(follower, error, "not replicated: could not %s %s on the target: %s",
							 verb, label, error->message);
	}
	if (!error_is_refusal(error))
		return false;
	error->code = EXIT_STOPPED;
	error->lsn = follower->lsn;
	error_hint(error, "Remove the cause on the target, or make the change there by hand, and run"
					  " again: what the target already has is not done twice.");
	return error_wrap(error, "could not %s %s on the target", verb, label);
}

static bool
attempt(DdlFollower *follower, Task *task, Error *error)
{
	task->done = script_try(follower->target, error) &&
				 script_end_try(follower->target, replay_task(follower, task, error), error);
	return task->done;
}

static bool
run_tasks(DdlFollower *follower, Task *tasks, int count, Error *error)
{
	for (;;)
	{
		Task *stuck = NULL;
		bool progress = false;
		Error reason;

		for (Task *task = tasks; task < tasks + count; task++)
		{
			if (task->done)
				continue;
			if (attempt(follower, task, error))
				progress = true;
			else if (!error_is_refusal(error))
				return false;
			else if (stuck == NULL)
			{
				stuck = task;
				reason = *error;
			}
		}
		if (stuck == NULL)
			return true;
		*error = reason;
		if (!progress && !give_up(follower, stuck, error))
			return false;
	}
}

static bool
handle_record(DdlFollower *follower, json_t *body, Error *error)
{
	const json_t *warning;
	size_t index;
	Task *tasks;
	int count;

	json_array_foreach (json_object_get(body, "warnings"), index, warning)
	{
		if (!follower_warn(follower, error, "not replicated: %s", json_string_value(warning)))
			return false;
	}
	if (desc_flag(body, "rewritten"))
		return recopy_table(follower, (Oid) desc_int(body, "rewritten"), error);
	tasks = agenda_make(follower, json_object_get(body, "changes"), &count);
	return run_tasks(follower, tasks, count, error);
}

static bool
handle_echo(DdlFollower *follower, json_t *body, Error *error)
{
	const json_t *change;
	size_t index;

	json_array_foreach (json_object_get(body, "changes"), index, change)
	{
		if (!tracking_echo(follower, change, error))
			return false;
	}
	return true;
}

static bool
handle_each(DdlFollower *follower, bool (*handle)(DdlFollower *, json_t *, Error *),
			const Change *records, int count, Error *error)
{
	bool ok = true;

	for (int i = 0; ok && i < count; i++)
	{
		json_t *body = record_parse(&records[i], error);

		ok = body != NULL && handle(follower, body, error);
		json_decref(body);
		arena_reset(&follower->arena);
	}
	return ok;
}

bool
ddl_handle_records(void *context, Conn *target, const Transaction *transaction,
				   const Change *records, int count, Error *error)
{
	DdlFollower *follower = context;

	/* A body may name what is still to come, and may rely on its caller's search_path. */
	PGresult *result =
		conn_select(target, error,
					"SELECT current_user, EXISTS (SELECT FROM walferry_state.replications"
					"  WHERE name = $1 AND decoder = 'pgoutput'),"
					" EXISTS (SELECT FROM walferry_state.replications"
					"  WHERE name = $1 AND decoder IS NULL),"
					" set_config('check_function_bodies', 'off', true),"
					" set_config('jit', 'off', true)",
					follower->name);
	bool ok = result != NULL;

	if (ok)
	{
		follower->target = target;
		follower->lsn = transaction->lsn;
		follower->role = result_text(result, 0, 0);
		follower->copy_new_tables |= result_bool(result, 0, 1);
		follower->from_trail = result_bool(result, 0, 2);
		ok = handle_each(follower, handle_record, records, count, error);
	}
	PQclear(result);
	return ok;
}

bool
ddl_handle_echo(void *context, Conn *target, const Transaction *transaction, const Change *records,
				int count, Error *error)
{
	DdlFollower *follower = context;

	follower->target = target;
	follower->lsn = transaction->lsn;
	return handle_each(follower, handle_echo, records, count, error);
}
