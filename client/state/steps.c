#include "postgres_fe.h"

#include "base/text.h"
#include "state/steps.h"
#include "state/fragments.h"

#define STORE_AT_ONCE 2000

Step *
steps_add(Steps *steps, Step step)
{
	Step *added = arena_alloc(&steps->arena, sizeof(Step));

	*added = step;
	added->label = arena_strdup(&steps->arena, step.label);
	added->statement = arena_strdup(&steps->arena, step.statement);
	added->undo = arena_strdup(&steps->arena, step.undo);
	if (steps->count == steps->capacity)
	{
		steps->capacity = Max(64, 2 * steps->capacity);
		steps->steps = pg_realloc(steps->steps, sizeof(Step *) * steps->capacity);
	}
	return steps->steps[steps->count++] = added;
}

void
steps_free(Steps *steps)
{
	arena_free(&steps->arena);
	pg_free(steps->steps);
	*steps = (Steps){0};
}

static int
compare_number(const void *key, const void *element)
{
	int wanted = *(const int *) key;
	int found = (*(Step *const *) element)->number;

	return (wanted > found) - (wanted < found);
}

bool
steps_load(Conn *target, const char *name, Steps *steps, Error *error)
{
	PGresult *result = conn_select(
		target, error,
		"SELECT number, parent, stage, need, source_oid, label, statement,"
		" (SELECT left_out FROM walferry_state.steps WHERE name = $1 AND number = s.parent)"
		" FROM walferry_state.steps s WHERE " STEPS_DUE " ORDER BY number",
		name);
	int first = steps->count;

	for (int row = 0; row < PQntuples(result); row++)
	{
		int parent = (int) result_int(result, row, 1);
		Step *step = steps_add(steps, (Step){.number = (int) result_int(result, row, 0),
											 .stage = (StepStage) result_int(result, row, 2),
											 .need = (StepNeed) result_int(result, row, 3),
											 .table = (Oid) result_int(result, row, 4),
											 .label = result_text(result, row, 5),
											 .statement = result_text(result, row, 6),
											 .left_out = result_bool(result, row, 7)});
		Step **found = bsearch(&parent, steps->steps + first, row, sizeof(Step *), compare_number);

		step->parent = found != NULL ? *found : NULL;
	}
	return conn_discard(result);
}

static bool
store_some(Conn *target, const char *name, int plan, Step *const *steps, int count, Error *error)
{
	const char *sql =
		"INSERT INTO walferry_state.steps"
		" (name, plan, number, parent, stage, need, source_oid, label, statement, undo)"
		" SELECT $1, $10, * FROM unnest($2::integer[], $3::integer[], $4::smallint[],"
		" $5::smallint[], $6::oid[], $7::text[], $8::text[], $9::text[])";
	scoped(sql_rows_free) SqlRows rows = {0};

	for (Step *const *step = steps; step < steps + count; step++)
		sql_rows_add(&rows, text_number((*step)->number).text,
					 text_number((*step)->parent ? (*step)->parent->number : 0).text,
					 text_number((*step)->stage).text, text_number((*step)->need).text,
					 text_number((*step)->table).text, (*step)->label, (*step)->statement,
					 (*step)->undo);
	return conn_run(target, error, sql, name, sql_column(&rows, 0), sql_column(&rows, 1),
					sql_column(&rows, 2), sql_column(&rows, 3), sql_column(&rows, 4),
					sql_column(&rows, 5), sql_column(&rows, 6), sql_column(&rows, 7),
					text_number(plan).text);
}

bool
steps_store(Conn *target, const char *name, Steps *steps, int first, Error *error)
{
	scoped_result PGresult *result = NULL;
	int number;

	if (first == steps->count)
		return true;
	result = conn_select(
		target, error, "SELECT greatest(max(number), 0) FROM walferry_state.steps WHERE name = $1",
		name);
	if (result == NULL)
		return false;
	number = (int) result_int(result, 0, 0);

	for (int i = first; i < steps->count; i++)
		steps->steps[i]->number = ++number;
	for (int i = first; i < steps->count; i += STORE_AT_ONCE)
	{
		if (!store_some(target, name, number, steps->steps + i,
						Min(STORE_AT_ONCE, steps->count - i), error))
			return false;
	}

	/* Without statistics, the planner would find a step by reading all of this name. */
	return steps->count - first < STORE_AT_ONCE / 4 ||
		   conn_run_script(target, "ANALYZE walferry_state.steps (name, number)", error);
}

bool
steps_record(Conn *target, const char *name, Step *const *steps, int count, Error *error)
{
	scoped_string(numbers);
	scoped_string(left_out);

	for (int i = 0; i < count; i++)
	{
		if (steps[i]->number != 0)
			sql_array_add(&numbers, text_number(steps[i]->number).text);
		if (steps[i]->left_out)
			sql_array_add(&left_out, text_number(steps[i]->number).text);
	}
	return numbers.len == 0 ||
		   conn_run(target, error,
					"UPDATE walferry_state.steps SET done = true, statement = '',"
					" left_out = number = ANY ($3::integer[])"
					" WHERE name = $1 AND number = ANY ($2::integer[])",
					name, sql_array(&numbers), sql_array(&left_out));
}

bool
steps_reverse(Conn *target, const char *name, bool all, Error *error)
{
	/* A table that cannot be dropped would be taken for the user's, and never get its indexes. */
	return conn_run(target, error,
					"WITH old AS (DELETE FROM walferry_state.steps WHERE name = $1 AND stage <> $2"
					"  AND ($5 OR plan IN (SELECT plan FROM walferry_state.steps"
					"   WHERE name = $1 AND stage = $6 AND NOT done)) RETURNING *)"
					" INSERT INTO walferry_state.steps"
					" (name, plan, number, parent, stage, need, source_oid, label, statement)"
					" SELECT name, 0, -number, 0, $2, CASE need WHEN $3 THEN need ELSE $4 END, 0,"
					"  label, undo FROM old WHERE done AND NOT left_out AND undo IS NOT NULL",
					name, text_number(STAGE_UNDO).text, text_number(STEP_REQUIRED).text,
					text_number(STEP_OPTIONAL).text, all ? "t" : "f",
					text_number(STAGE_SCHEMA).text);
}

bool
steps_remove(Conn *target, const char *name, StepStage last, Error *error)
{
	/* One that was left out stays for as long as a step that is not done must learn of it. */
	return conn_run(
		target, error,
		"DELETE FROM walferry_state.steps WHERE name = $1 AND stage <= $2 AND done AND NOT"
		" (left_out AND number IN (SELECT parent FROM walferry_state.steps"
		"  WHERE name = $1 AND NOT done))",
		name, text_number(last).text);
}
