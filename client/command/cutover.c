/*
 * walferry cutover
 */
#include "postgres_fe.h"

#include "command/verbs.h"
#include "base/interrupt.h"

static double
stopped_seconds(const json_t *result)
{
	return json_number_value(json_object_get(result, "stopped_seconds"));
}

static void
print_unfence(const json_t *result)
{
	if (field_flag(result, "lifted"))
		printf("the fence is lifted: writes were stopped for %.3f s\n", stopped_seconds(result));
	else
		printf("the source has no fence of \"%s\"\n", field_text(result, "name"));
}

static void
print_copied(const json_t *result)
{
	const json_t *objects = json_object_get(result, "large_objects");

	if (field_text(result, "lsn") != NULL)
		printf("applied up to %s\n", field_text(result, "lsn"));
	if (field_number(result, "unlogged_tables_copied") > 0)
		printf("tables that are unlogged or have no key: " INT64_FORMAT " copied again\n",
			   field_number(result, "unlogged_tables_copied"));
	if (field_flag(result, "repeated"))
		printf("unlogged tables and large objects: left alone, since the target has taken over\n");
	if (json_object_get(result, "sequences_set") != NULL)
		printf("sequences: %s\n", field_flag(result, "sequences_set")
									  ? "set"
									  : "left alone, since both sides use theirs");
	if (field_number(objects, "total") + field_number(objects, "removed") > 0)
		printf("large objects: " INT64_FORMAT " in all, " INT64_FORMAT " copied, " INT64_FORMAT
			   " removed\n",
			   field_number(objects, "total"), field_number(objects, "copied"),
			   field_number(objects, "removed"));
	if (field_number(result, "matviews_refreshed") > 0)
		printf("materialized views: " INT64_FORMAT " refreshed\n",
			   field_number(result, "matviews_refreshed"));
	if (field_number(result, "tables_analyzed") > 0)
		printf("statistics: " INT64_FORMAT " analyzed\n", field_number(result, "tables_analyzed"));
	if (field_number(result, "schema_mended") > 0)
		printf("catalog: " INT64_FORMAT " mended\n", field_number(result, "schema_mended"));
	if (field_number(result, "cron_jobs") > 0)
		printf("pg_cron: " INT64_FORMAT
			   " scheduled on the target now; unschedule them on the source\n",
			   field_number(result, "cron_jobs"));
	verify_print_catalog(result);
}

static void
print_verified(const json_t *result)
{
	if (json_is_null(json_object_get(result, "verify")))
		printf("rows: not verified\n");
	else if (json_object_get(result, "verify") != NULL)
		verify_print(json_object_get(result, "verify"));
}

static void
print_finished(const json_t *result)
{
	const json_t *reverse = json_object_get(result, "reverse");

	if (reverse != NULL)
		printf("the replication \"%s\" has ended; to keep the old database in step, run%s:\n  %s\n",
			   field_text(reverse, "ended"),
			   field_flag(reverse, "needs_passwords") ? " (with the passwords added)" : "",
			   field_text(reverse, "command"));
	if (!field_flag(result, "ready"))
		return;
	if (field_flag(result, "fenced"))
		printf("writes were stopped for %.3f s: the target is ready, and the source stays fenced\n"
			   "the fence does not stop DDL, nextval or large objects\n",
			   stopped_seconds(result));
	else if (field_flag(result, "source_is_standby"))
		printf(
			"the source is a standby: the target is ready only if that had replayed its primary's last write when this began\n");
	else
		printf(
			"writes were not stopped: the target is ready only if the source has had none since this began\n");
	if (field_flag(result, "ddl_goes_on"))
		printf("stop the run before you change the source: it would replicate even a DROP TABLE\n");
	if (field_number(result, "differences") > 0)
		printf("ready, with " INT64_FORMAT " difference%s in the catalog\n",
			   field_number(result, "differences"),
			   text_plural(field_number(result, "differences")));
}

static void
print_rehearsal(const json_t *result)
{
	const json_t *rehearsal = json_object_get(result, "rehearsal");
	const json_t *estimate = json_object_get(rehearsal, "estimated_seconds");

	foreach_json (table, json_object_get(result, "compared_whole"))
		print_line("compared whole in the stop: ", json_string_value(table));
	foreach_json (blocker, json_object_get(rehearsal, "blockers"))
		print_line("in the way: ", json_string_value(blocker));
	if (json_is_real(estimate))
		printf("rehearsed: writes would be stopped for about %.3f s\n", json_real_value(estimate));
}

static void
print_step(const json_t *result)
{
	print_copied(result);
	print_verified(result);
	print_rehearsal(result);
	print_finished(result);
}

static void
print_all_ready(const json_t *result)
{
	if (stopped_seconds(result) > 0)
		printf("writes were stopped for %.3f s: ", stopped_seconds(result));
	printf("all databases are ready\n");
}

typedef struct Reporter
{
	Output *output;
	bool all_databases;
} Reporter;

static void
take_step(void *context, const char *database, json_t *part)
{
	Reporter *reporter = context;
	Output *output = reporter->output;
	bool silent = json_object_size(part) == 1 && json_is_false(json_object_get(part, "ready"));

	output->database = database;
	json_object_update(output->part, part);
	output_part(output, silent										  ? NULL
						: reporter->all_databases && database == NULL ? print_all_ready
																	  : print_step);
	output->database = NULL;
}

static bool
unfence(const Options *options, Output *output, Error *error)
{
	bool ok = cutover_unfence(&options->spec, output->part, error);

	output_part(output, ok ? print_unfence : NULL);
	return ok;
}

bool
command_cutover(const Options *options, Output *output, Error *error)
{
	Reporter reporter = {output, options->spec.all_databases};
	bool ok;

	/* A lost terminal must not leave the source fenced. */
	interrupt_at_hangup();
	if (options->unfence)
		return output_each_database(options, unfence, output, error);
	json_add(output->part, "{sb}", "ready", false);
	output_part(output, NULL);
	ok = cutover_run(&options->spec, &options->cutover, take_step, &reporter, output->part, error);
	output_part(output, NULL);
	return ok;
}
