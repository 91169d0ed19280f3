/*
 * A run of steps is sent as one script. If the target refuses it, the steps are sent one by one,
 * each under a savepoint, to find which are to be left out.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "catalog/run_as.h"
#include "schema/spelling.h"
#include "schema/lexer.h"
#include "copy/runner.h"
#include "state/sharing.h"
#include "state/state.h"

/* Each step holds a few locks until its transaction ends, and the server has only so many. */
#define STEPS_AT_ONCE 300
/* These read whole tables, so they are never tried twice, and a crash should undo few. */
#define FINISH_STEPS_AT_ONCE 20

/* Another replication can begin its copy just after each wait. */
#define MOST_WAITS 3

/* Replications that share a target would collide in creating the same schema or type. */
#define LOCK_CREATION "SELECT pg_advisory_xact_lock(2002873350, 0);"

/* A quarter of the memory that the server is told it has, shared between the jobs; 1 GB at most. */
#define RAISE_MEMORY                                                                               \
	"SELECT set_config('maintenance_work_mem', concat(greatest("                                   \
	" pg_size_bytes(current_setting('maintenance_work_mem')),"                                     \
	" least(pg_size_bytes(current_setting('effective_cache_size')) / 4 / %d, 1 << 30)) / 1024"     \
	"), true);"

static bool
is_duplicate(const Error *error)
{
	return error_is(error, "42P06") || error_is(error, "42P07") || error_is(error, "42710") ||
		   error_is(error, "42723");
}

/* Of a new partition to a parent that the target had already, which may have changed since. */
static bool
is_late_attach(const Step *step)
{
	return step->stage == STAGE_LATE && step->need == STEP_REQUIRED;
}

static bool
is_labelled(const Step *step, const char *const *starts)
{
	while (*starts != NULL && strncmp(step->label, *starts, strlen(*starts)) != 0)
		starts++;
	return *starts != NULL;
}

bool
step_builds_index(const Step *step)
{
	return is_labelled(step, (const char *const[]){"index ", "constraint ", NULL});
}

/* By its label, since that is all that a stored step says of its object. */
static void
leave_out(const Runner *runner, const Step *step, const Error *error)
{
	static const char *const made_up_for[] = {"the statistics of ", "the rows of ", NULL};

	if (is_labelled(step, made_up_for))
		skipped_objects_mention(runner->skipped, step->label, error->message);
	else if (runner->target->version >= 170000 && step_builds_index(step) && error->in_function)
		skipped_objects_add(
			runner->skipped, step->label,
			"%s (from PostgreSQL 17 on, a function in an index must name its schemas, or have SET search_path)",
			error->message);
	else
		skipped_objects_add(runner->skipped, step->label, "%s", error->message);
}

/* Decides whether the copy goes on without this step. */
static bool
tolerate(const Runner *runner, const Step *step, const Error *error)
{
	/* It is a partition already: someone has mended what kept it from being attached. */
	if (is_late_attach(step) && error_is(error, "42809"))
		return true;
	if (!error_is_refusal(error) || step->need == STEP_REQUIRED)
		return false;
	if (is_duplicate(error) && step->need != STEP_EXPECTED)
	{
		log_debug("the target has %s already", step->label);
		return true;
	}
	if (step->need == STEP_NEEDED ||
		(step->need == STEP_EXPECTED && !error_is(error, "42") && !error_is(error, "3F")))
		return false;
	if (step->stage != STAGE_UNDO)
		leave_out(runner, step, error);
	return true;
}

static bool
step_failed(const Step *step, Error *error)
{
	if (error->kind == ERROR_INTERRUPTED)
		return false;
	if (error_is(error, "53200"))
		error_hint(error, "Raise max_locks_per_transaction on the target, and restart it.");
	else if (is_late_attach(step) && error_is_refusal(error))
	{
		error->kind = ERROR_STOPPED;
		error_hint(error, "The partitioned table no longer fits the source's. "
						  "\"walferry schema-diff\" prints the DDL that mends it.");
	}
	else if (step->stage == STAGE_UNDO)
		error_hint(error, "The copy must start afresh. Drop what depends on this table, and run "
						  "again.");
	else if (step->stage == STAGE_SCHEMA && error_is_refusal(error))
		error_hint(error, "Install or grant on the target what is missing, create the table there "
						  "yourself, or exclude it.");
	return error_wrap(error, "could not %s %s on the target",
					  step->stage == STAGE_UNDO ? "drop" : "create", step->label);
}

static bool
is_skipped(Step *step)
{
	step->left_out |= step->parent != NULL && step->parent->left_out;
	return step->left_out;
}

static bool
begin(const Runner *runner, StepStage stage, StringInfo script, Error *error)
{
	resetStringInfo(script);
	appendStringInfoString(script,
						   "SET LOCAL synchronous_commit = off; SET LOCAL TimeZone TO DEFAULT;"
						   "SET LOCAL check_function_bodies = off;");
	if (stage == STAGE_SCHEMA)
		appendStringInfoString(script, LOCK_CREATION);
	else
		appendStringInfo(script, RAISE_MEMORY, Max(runner->jobs, 1));
	return state_begin_marked(runner->target, error);
}

/* The first "schema.name" in the statement, which is its table; or TOKEN_END. */
static Token
find_schema(const char *statement)
{
	Token token = lexer_token(statement);

	while (token.kind != TOKEN_END && !(token.kind == TOKEN_NAME && *token.end == '.'))
		token = lexer_next(token);
	return token;
}

/* Whether it may run a function or an operator of the user's, which a dump names with its schema.
 */
static bool
runs_code(const Step *step)
{
	Token token = lexer_token(step->statement);

	if (lexer_is(token, "ANALYZE") || lexer_is(token, "REFRESH") ||
		lexer_find(step->statement, "ATTACH").kind != TOKEN_END)
		return true;
	if (!step_builds_index(step) &&
		!is_labelled(step,
					 (const char *const[]){"table ", "check constraint ", "statistics ", NULL}))
		return false;
	for (; token.kind != TOKEN_END; token = lexer_next(token))
	{
		if (lexer_is(token, "OPERATOR") || (lexer_is(token, ".") && *lexer_next(token).end == '('))
			return true;
	}
	return false;
}

/* The server builds indexes, analyzes and refreshes as the owner by itself, but under our path. */
static bool
append_statement(const Runner *runner, StringInfo script, const Step *step, Error *error)
{
	Token schema = find_schema(step->statement);
	scoped_text char *statement = spelling_for_server(runner->target, step->statement, error);
	scoped(arena_free) Arena arena = {0};
	RunAs run_as = {.own_time_zone = true};
	bool ok = statement != NULL;

	if (ok && schema.kind != TOKEN_END && runs_code(step))
	{
		run_as.search_path =
			run_as_search_path(runner->target, &arena, NULL, lexer_name(schema).text, error);
		ok = run_as.search_path != NULL;
	}
	if (ok && run_as.search_path != NULL)
	{
		run_as_append(script, run_as);
		appendStringInfo(script, "; %s\n;", statement);
		run_as_append(script, (RunAs){.own_time_zone = true});
		appendStringInfoChar(script, ';');
	}
	else if (ok)
		appendStringInfo(script, "%s\n;", statement);
	return ok;
}

static bool
commit(Runner *runner, Step *const *steps, int count, Error *error)
{
	if (!steps_record(runner->target, runner->name, steps, count, error) ||
		(runner->untouched && !state_set_phase(runner->target, runner->name, PHASE_COPY, error)) ||
		!conn_run_script(runner->target, "COMMIT", error))
		return false;
	runner->untouched = false;
	for (int i = 0; i < count; i++)
		steps[i]->done = true;
	return true;
}

static bool
run_together(Runner *runner, Step *const *steps, int count, StringInfo script, Error *error)
{
	if (!begin(runner, steps[0]->stage, script, error))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (!is_skipped(steps[i]) && !append_statement(runner, script, steps[i], error))
			return false;
	}
	return conn_run_script(runner->target, script->data, error) &&
		   commit(runner, steps, count, error);
}

/* Another source may have copied its rows that refer to others, and not yet those. */
static bool
may_be_too_early(const Runner *runner, const Error *error)
{
	return error_is(error, "23503") && runner->waits < MOST_WAITS;
}

/* Whether the transaction goes on without the step. */
static bool
recover_from(Runner *runner, Step *step, Error *error)
{
	Error failure = *error;
	scoped_text char *others = NULL;

	if (error_is_refusal(&failure) &&
		(!conn_run_script(runner->target, "ROLLBACK TO step; RELEASE step", error) ||
		 (may_be_too_early(runner, &failure) &&
		  !sharing_list_others(runner->target, runner->name, &others, error))))
		return false;
	*error = failure;
	if (others != NULL && others[0] != '\0')
		return false;
	step->left_out = tolerate(runner, step, error);
	return step->left_out || step_failed(step, error);
}

static bool
run_singly(Runner *runner, Step *const *steps, int count, StringInfo script, Error *error)
{
	if (!begin(runner, steps[0]->stage, script, error))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (is_skipped(steps[i]))
			continue;
		appendStringInfoString(script, "SAVEPOINT step;");
		if (!append_statement(runner, script, steps[i], error))
			return false;
		appendStringInfoString(script, "RELEASE step");
		if (!conn_run_script(runner->target, script->data, error) &&
			!recover_from(runner, steps[i], error))
			return false;
		resetStringInfo(script);
	}
	return commit(runner, steps, count, error);
}

static bool
run_transaction(Runner *runner, Step *const *steps, int count, Error *error)
{
	bool singly = count == 1 || steps[0]->stage == STAGE_FINISH;
	scoped_string(script);
	bool ok;

	ok = !singly && run_together(runner, steps, count, &script, error);
	if (!ok && (singly || error_is_refusal(error)))
	{
		conn_rollback(runner->target);
		ok = run_singly(runner, steps, count, &script, error);
	}
	if (!ok)
		conn_rollback(runner->target);
	return ok;
}

bool
runner_run(Runner *runner, Step *const *steps, int count, Error *error)
{
	int limit = count > 0 && steps[0]->stage == STAGE_FINISH ? FINISH_STEPS_AT_ONCE : STEPS_AT_ONCE;

	runner->waits = 0;
	while (count > 0)
	{
		int some = Min(count, limit);

		if (run_transaction(runner, steps, some, error))
		{
			steps += some;
			count -= some;
		}
		else if (error_is(error, "53200") && some > 1)
			limit = some / 2;
		else if (may_be_too_early(runner, error) &&
				 sharing_wait_for_copies(runner->target, runner->name, error))
			runner->waits++;
		else
			return false;
	}
	return true;
}

bool
runner_run_stage(Runner *runner, const Steps *steps, StepStage stage, Error *error)
{
	Step **chosen = pg_malloc(sizeof(Step *) * steps->count);
	int count = 0;
	bool ok;

	for (int i = 0; i < steps->count; i++)
	{
		if (steps->steps[i]->stage == stage && !steps->steps[i]->done)
			chosen[count++] = steps->steps[i];
	}
	ok = runner_run(runner, chosen, count, error);
	pg_free(chosen);
	return ok;
}
