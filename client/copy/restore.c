/*
 * The order of a copy on the target, and what it stores so that it can be taken up after a crash.
 *
 * The tables and all steps are stored in one transaction, before the first step runs. Steps that
 * were cut short before the tables existed are undone and planned anew, since the config or the
 * source may have changed. From there on a copy is only ever continued. A table
 * that DDL has changed by then is left to a later copy, when apply has brought that DDL. Where
 * apply brings none, all that the copy has created is undone.
 *
 * Commits do not wait for the disk but for the last. What a crash of the target loses is the end of
 * its WAL, and so the record of some work along with that work.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "copy/fingerprint.h"
#include "copy/load_plan.h"
#include "copy/runner.h"
#include "copy/workers.h"
#include "state/state.h"
#include "copy/extract.h"
#include "state/beside.h"
#include "state/parts.h"
#include "copy/last_steps.h"

#define SHAPES_FORMAT 1
/* The value of NOTE_COPY_SCHEMA if no dump was needed. */
#define NO_FINGERPRINT "none"

typedef struct Restore
{
	Conn *target;
	const CopyOptions *options;
	ReplicationState state;
	const CopySource *source;
	int64 started;

	Archive archive;
	char *fingerprint; /* of the archive, once that has been read */

	json_t *shapes;	   /* NOTE_COPY_SHAPES, or NULL */
	Conn *transaction; /* or NULL: see WorkOrder */
	TargetCatalog target_catalog;
	LoadPlan plan;
	int loading; /* tables whose rows are wanted */
	Steps steps;
	Runner runner;
} Restore;

static Restore *
create(Conn *target, const CopyOptions *options)
{
	Restore *restore = pg_malloc0(sizeof(Restore));

	restore->target = target;
	restore->options = options;
	restore->started = clock_steady();
	restore->runner = (Runner){
		.target = target, .name = options->name, .skipped = skipped_objects_create(), .jobs = 1};
	return restore;
}

static void
restore_free(Restore *restore)
{
	restore->options->stats->copying = false;
	conn_rollback(restore->target);
	conn_close(restore->transaction);
	json_decref(restore->shapes);
	archive_free(&restore->archive);
	pg_free(restore->fingerprint);
	target_catalog_free(&restore->target_catalog);
	load_plan_free(&restore->plan);
	steps_free(&restore->steps);
	skipped_objects_free(restore->runner.skipped);
	pg_free(restore);
}

static bool
report_skipped(Restore *restore, Error *error)
{
	return skipped_objects_report(restore->runner.skipped, restore->target, restore->options->name,
								  error);
}

static bool
fetch_archive(Restore *restore, Error *error)
{
	scoped_string(dump);

	if (restore->fingerprint != NULL)
		return true;
	if (restore->source->read_dump(restore->source->context, &dump, error) &&
		archive_read(dump.data, dump.len, &restore->archive, error))
		restore->fingerprint =
			fingerprint_take(&restore->archive, restore->plan.manifest, restore->options->mapping);
	return restore->fingerprint != NULL;
}

/* The tables that the copy has created are dropped, with whatever another replication has put
 * there. */
static bool
check_abandoning(const Restore *restore, Error *error)
{
	scoped(tracked_free) TrackedTables tracked = {0};
	bool ok = tracked_load(restore->target, restore->options->name, &tracked, error);
	Oid *oids = arena_array(&tracked.arena, Oid, tracked.count);
	int count = 0;
	Oid shared;

	for (int i = 0; i < tracked.count; i++)
	{
		if (tracked.tables[i].from_empty)
			oids[count++] = tracked.tables[i].oid;
	}
	ok = ok && sharing_check(restore->target, restore->options->name, oids, count, EMPTYING_WHOLE,
							 &shared, error);
	if (!ok && error->kind == ERROR_STOPPED)
		error_hint(
			error,
			"\"walferry drop\" this replication, bring the target's tables in line with \"walferry schema-diff\", and run again with --existing-rows merge.");
	return ok;
}

static bool
abandon(Restore *restore, Error *error)
{
	Conn *target = restore->target;
	const char *name = restore->options->name;
	const Manifest *manifest = restore->plan.manifest;
	scoped_string(oids);

	log_warning("the source's schema has changed since the copy began, so it starts afresh");
	for (int i = 0; i < manifest->listing.count; i++)
		sql_array_add(&oids, text_number(manifest->listing.tables[i].oid).text);
	return check_abandoning(restore, error) && conn_run_script(target, "BEGIN", error) &&
		   steps_reverse(target, name, true, error) &&
		   tables_abandon_copy(target, name, sql_array(&oids), error) &&
		   note_set(target, name, NOTE_COPY_SCHEMA, NULL, error) &&
		   parts_clear(target, name, error) && conn_run_script(target, "COMMIT", error);
}

/* Release 0.1.0 kept none. */
static bool
load_shapes(Restore *restore, Error *error)
{
	scoped_text char *text = NULL;

	if (!restore->options->follows_schema)
		return true;
	if (!note_get(restore->target, restore->options->name, NOTE_COPY_SHAPES, &text, error))
		return false;
	restore->plan.shapes = restore->shapes = text != NULL ? json_loads(text, 0, NULL) : NULL;
	return text == NULL || field_number(restore->shapes, "format") == SHAPES_FORMAT ||
		   error_set(error, "the note \"%s\" in walferry_state is damaged",
					 note_key(NOTE_COPY_SHAPES));
}

static bool
store_shapes(const Restore *restore, Error *error)
{
	const LoadPlan *plan = &restore->plan;
	json_auto_t *shapes = restore->shapes != NULL ? json_copy(restore->shapes)
												  : json_pack("{si}", "format", SHAPES_FORMAT);
	char *text;
	bool ok;

	if (restore->state.phase == PHASE_STREAM || restore->source->extract == NULL ||
		(restore->shapes == NULL && !plan->whole))
		return true;
	foreach_item (load, plan->loads, plan->count)
		json_object_set_new(shapes, text_number(load->source->oid).text,
							json_integer(load->source->shape));
	text = json_dumps(shapes, JSON_COMPACT);
	ok = note_set(restore->target, restore->options->name, NOTE_COPY_SHAPES, text, error);
	free(text);
	return ok;
}

/* Sets plan.whole, which a first copy is until the target has the schema. */
static bool
check_schema(Restore *restore, Error *error)
{
	scoped_text char *stored = NULL;
	LoadPlan *plan = &restore->plan;
	bool dumped;

	if (restore->state.phase == PHASE_STREAM)
		return true;
	if (restore->state.phase == PHASE_SCHEMA)
	{
		plan->whole = true;
		return tracked_clear(restore->target, restore->options->name, error);
	}
	if (!note_get(restore->target, restore->options->name, NOTE_COPY_SCHEMA, &stored, error))
		return false;
	plan->whole = stored == NULL;
	if (plan->whole)
		return true;
	dumped = strcmp(stored, NO_FINGERPRINT) != 0;
	if (!load_shapes(restore, error) || (dumped && !fetch_archive(restore, error)))
		return false;
	if (dumped && !fingerprint_differs(stored, restore->fingerprint, restore->options))
		return true;
	plan->only_shaped = restore->shapes != NULL;
	plan->whole = dumped && restore->shapes == NULL;
	return !plan->whole || abandon(restore, error);
}

/* Undoes what is to be undone, and loads the steps that are left. */
static bool
take_up_steps(Restore *restore, Error *error)
{
	Conn *target = restore->target;
	const char *name = restore->options->name;

	return steps_reverse(target, name, restore->plan.whole, error) &&
		   steps_load(target, name, &restore->steps, error) &&
		   runner_run_stage(&restore->runner, &restore->steps, STAGE_UNDO, error) &&
		   steps_remove(target, name, STAGE_UNDO, error);
}

static bool
plan_schema(Restore *restore, Error *error)
{
	const LoadPlan *plan = &restore->plan;
	SchemaRequest request = {.archive = &restore->archive,
							 .manifest = plan->manifest,
							 .fates = plan->fates,
							 .mapping = restore->options->mapping,
							 .target_catalog = &restore->target_catalog,
							 .whole = plan->whole,
							 .skipped = restore->runner.skipped};

	if (!plan->creates && (!plan->whole || restore->options->existing_rows == EXISTING_KEEP))
		return true;
	if (!fetch_archive(restore, error))
		return false;
	schema_plan(&request, &restore->steps);
	archive_free(&restore->archive);
	return true;
}

/* The stream begins at the snapshot that the schema comes from, unless a table needs it earlier. */
static Lsn
choose_position(const Restore *restore)
{
	const LoadPlan *plan = &restore->plan;
	Lsn position = restore->state.position;
	bool stays =
		position != LSN_NONE && (!plan->whole || restore->options->existing_rows == EXISTING_KEEP);

	for (int i = 0; i < plan->tracked.count; i++)
		stays |= plan->tracked.tables[i].status == TABLE_READY;
	return stays ? position : plan->manifest->lsn;
}

static bool
store_plan(Restore *restore, int first_step, Error *error)
{
	Conn *target = restore->target;
	const char *name = restore->options->name;
	Lsn position = choose_position(restore);

	return conn_run_script(target, "BEGIN; " STATE_COMMIT_DURABLY, error) &&
		   (position == restore->state.position ||
			state_set_position(target, name, position, error)) &&
		   load_plan_store(&restore->plan, position, error) &&
		   steps_store(target, name, &restore->steps, first_step, error) &&
		   store_shapes(restore, error) && conn_run_script(target, "COMMIT", error);
}

static bool
create_schema(Restore *restore, Error *error)
{
	Conn *target = restore->target;
	const char *name = restore->options->name;
	Error ignored;

	restore->runner.untouched = restore->state.phase == PHASE_SCHEMA;
	if (!runner_run_stage(&restore->runner, &restore->steps, STAGE_SCHEMA, error))
	{
		/* What was left out may be why a table could not be created. */
		report_skipped(restore, &ignored);
		return false;
	}
	return (!restore->runner.untouched || state_set_phase(target, name, PHASE_COPY, error)) &&
		   (!restore->plan.whole ||
			note_set(target, name, NOTE_COPY_SCHEMA,
					 restore->fingerprint != NULL ? restore->fingerprint : NO_FINGERPRINT, error));
}

/* For tables that share a target, so that it is emptied once. */
static bool
empty_ahead(const Restore *restore, Conn *target, TableLoad *load, Error *error)
{
	bool ok = load_empty(target, restore->options->name, load, error) &&
			  tables_emptied(target, restore->options->name, load->tracked.target, error);

	load->empty_first = false;
	return ok || error_wrap(error, "could not empty %s.%s on the target",
							load->tracked.target.schema, load->tracked.target.name);
}

static bool
empty_now(const Restore *restore, TableLoad *load, Error *error)
{
	return state_begin_marked(restore->target, error) &&
		   empty_ahead(restore, restore->target, load, error) &&
		   parts_reset(restore->target, restore->options->name, load->source->oid, NULL, error) &&
		   conn_run_script(restore->target, "COMMIT", error);
}

static bool
is_planned(const LoadPlan *plan, Oid table)
{
	foreach_item (load, plan->loads, plan->count)
	{
		if (load->source->oid == table)
			return true;
	}
	return false;
}

/* The parts of a table that DDL has changed since may hold a row twice, which its indexes would
 * refuse. */
static bool
empty_unplanned(Restore *restore, Error *error)
{
	LoadPlan *plan = &restore->plan;
	scoped_result PGresult *begun =
		parts_list_tables(restore->target, restore->options->name, error);

	for (int row = 0; row < PQntuples(begun); row++)
	{
		ListedTable source = {.oid = (Oid) result_int(begun, row, 0)};
		const TrackedTable *tracked = tracked_find(&plan->tracked, source.oid);
		const TargetRelation *relation =
			tracked != NULL ? target_catalog_table(plan->target_catalog, tracked->target) : NULL;
		TableLoad load = {.source = &source, .emptying = EMPTYING_UNASKED};

		if (relation == NULL || tracked->status == TABLE_READY || is_planned(plan, source.oid))
			continue;
		load.tracked = *tracked;
		load.may_truncate = relation->may_truncate;
		load.subset = mapping_plan(restore->options->mapping, tracked->lineage).subset;
		load_set_table(&load,
					   table_describe(restore->target, &plan->arena, &tracked->target, 1, error),
					   &plan->arena);
		if (load.table == NULL || !empty_now(restore, &load, error))
			return false;
	}
	return begun != NULL;
}

static void
note_omitted_rows(Restore *restore, const TableLoad *load)
{
	const ListedTable *table = load->source;
	scoped_text char *label = psprintf("the %s %s.%s", load->keep ? "rows of" : "later changes to",
									   table->table.schema, table->table.name);

	if (load->keep && load->create && table->pages > 0)
		skipped_objects_mention(
			restore->runner.skipped, label,
			"the target had no such table, and --existing-rows keep copies nothing");
	else if (!load->keep && table->unlogged &&
			 !(load->empty_first && restore->state.phase == PHASE_STREAM))
		skipped_objects_mention(
			restore->runner.skipped, label,
			"an unlogged table is copied once, since the WAL has none of its changes");
}

static void
plan_analyze(Restore *restore, const TableLoad *load)
{
	scoped_text char *statement = psprintf("ANALYZE %s", load->table->quoted);
	scoped_text char *label =
		psprintf("the statistics of %s.%s", load->tracked.target.schema, load->tracked.target.name);

	steps_add(&restore->steps, (Step){.stage = load->shared ? STAGE_LATE : STAGE_TABLE,
									  .need = STEP_OPTIONAL,
									  .table = load->source->oid,
									  .label = label,
									  .statement = statement});
}

static bool
prepare_loads(Restore *restore, Error *error)
{
	LoadPlan *plan = &restore->plan;
	Hash *analyzed = hash_create();
	int64 bytes = 0;
	bool ok = true;

	for (TableLoad *load = plan->loads; ok && load < plan->loads + plan->count; load++)
	{
		if (!load->subset->schema_only)
			note_omitted_rows(restore, load);
		if (load->keep)
			continue;
		restore->loading++;
		bytes += load->source->bytes;
		if (load->source->pages > 0 && name_hash_get(analyzed, load->tracked.target) == NULL)
		{
			*name_hash_put(analyzed, load->tracked.target) = load;
			plan_analyze(restore, load);
		}
		if (load->shared && load->empty_first && restore->state.phase != PHASE_STREAM)
			ok = empty_now(restore, load, error);
	}
	hash_free(analyzed, NULL);

	restore->options->stats->copying = true;
	restore->options->stats->copy_tables_total = restore->loading;
	restore->options->stats->copy_bytes_total = bytes;
	restore->options->stats->copy_tables_done = 0;
	restore->options->stats->copy_bytes_done = 0;
	if (restore->loading > 0)
		log_info("copying %d table%s (%s) as of %s", restore->loading,
				 restore->loading == 1 ? "" : "s", text_size(bytes).text,
				 lsn_format(plan->manifest->lsn).text);
	return ok;
}

static bool
open_state(Restore *restore, Error *error)
{
	return sessions_expel(restore->target, restore->options->name, error) &&
		   state_load(restore->target, restore->options->name, &restore->state, error);
}

static bool
unlock_source(const Restore *restore, Error *error)
{
	return restore->source->extract == NULL || extract_unlock(restore->source->extract, error);
}

static bool
end_planning(const Restore *restore, Error *error)
{
	return !restore->options->beside ||
		   state_end_planning(restore->target, restore->options->name, error);
}

static bool
begin_transaction(Restore *restore, Error *error)
{
	restore->transaction =
		sessions_connect(restore->target, restore->options->target, restore->options->name, error);
	return restore->transaction != NULL && state_begin_marked(restore->transaction, error);
}

static bool
end_transaction(Restore *restore, Error *error)
{
	bool ok = conn_run_script(restore->transaction, "COMMIT", error);

	conn_close(restore->transaction);
	restore->transaction = NULL;
	restore->plan.target = restore->target;
	return ok;
}

/* Only that transaction sees the tables as they now are. It may wait long for their readers. */
static bool
run_deferred(Restore *restore, Error *error)
{
	const CopyOptions *options = restore->options;

	if (!unlock_source(restore, error) || !end_planning(restore, error) ||
		!begin_transaction(restore, error))
		return false;
	restore->plan.target = restore->transaction;
	return options->run_deferred(options->context, restore->transaction, error);
}

/*
 * A table that catches up later is emptied if that fails, and gets its changes out of step with any
 * other that shares its target.
 */
static bool
check_beside(const Restore *restore, Error *error)
{
	const LoadPlan *plan = &restore->plan;

	foreach_item (load, plan->loads, restore->options->beside ? plan->count : 0)
	{
		if ((!load->subset->schema_only &&
			 (load->keep || !load->from_empty || load->beside_ready)) ||
			(load->create && restore->transaction != NULL))
			return error_set_kind(error, ERROR_NEEDS_PAUSE,
								  "%s.%s has rows on the target that stay",
								  load->tracked.target.schema, load->tracked.target.name);
	}
	return true;
}

/* Apply's DDL must find the indexes and triggers there. */
static bool
run_steps_early(Restore *restore, Error *error)
{
	for (StepStage stage = STAGE_INDEX; restore->options->beside && stage <= STAGE_LATE; stage++)
	{
		if (!runner_run_stage(&restore->runner, &restore->steps, stage, error))
			return false;
	}
	return true;
}

static bool
create_tables(Restore *restore, Error *error)
{
	int first_step = restore->steps.count;

	if (!plan_schema(restore, error) || !unlock_source(restore, error) ||
		!store_plan(restore, first_step, error))
		return false;
	if (!create_schema(restore, error) || !run_steps_early(restore, error) ||
		!report_skipped(restore, error))
		return false;
	return load_plan_fit_created(&restore->plan, error) && end_planning(restore, error);
}

static bool
plan_tables(Restore *restore, Error *error)
{
	LoadPlan *plan = &restore->plan;

	if (!target_catalog_load(plan->target, &restore->target_catalog, error) ||
		!load_plan_make(plan, error) || !check_beside(restore, error))
		return false;
	if (restore->transaction != NULL && plan->creates && !end_transaction(restore, error))
		return false;
	return restore->transaction != NULL ? load_plan_store(plan, restore->state.position, error)
										: create_tables(restore, error);
}

/* Of several sources that start together, the first creates the tables. */
static bool
begin(Restore *restore, Error *error)
{
	bool takes_turn;
	Error ignored;
	bool ok;

	if (!open_state(restore, error) || !check_schema(restore, error) ||
		!take_up_steps(restore, error))
		return false;
	if (restore->options->run_deferred != NULL && !run_deferred(restore, error))
		return false;

	/* Nobody waits for a turn with locks on a source, or for a source with the turn. */
	takes_turn = restore->plan.whole &&
				 mapping_any_subset(restore->options->mapping, subset_has_marks) != NULL;
	if (takes_turn && !(fetch_archive(restore, error) && unlock_source(restore, error) &&
						shared_ddl_begin(restore->target, false, error)))
		return false;
	ok = plan_tables(restore, error);
	if (takes_turn)
	{
		conn_rollback(restore->target);
		ok = shared_ddl_end(restore->target, ok ? error : &ignored) && ok;
	}
	return ok && empty_unplanned(restore, error) && prepare_loads(restore, error) &&
		   report_skipped(restore, error);
}

static int
compare_size(const void *a, const void *b)
{
	const ListedTable *first = (*(TableLoad *const *) a)->source;
	const ListedTable *second = (*(TableLoad *const *) b)->source;

	if (first->bytes != second->bytes)
		return first->bytes > second->bytes ? -1 : 1;
	return table_name_compare(first->table, second->table);
}

static WorkOrder
make_order(Restore *restore)
{
	return (WorkOrder){.target = restore->target,
					   .options = restore->options,
					   .manifest = restore->plan.manifest,
					   .steps = &restore->steps,
					   .skipped = restore->runner.skipped,
					   .later = restore->state.phase == PHASE_STREAM};
}

/* The tables whose regclass values name indexes, once all of those are there. */
static bool
load_put_off(Restore *restore, WorkOrder *order, TableLoad **loads, Error *error)
{
	int count = 0;

	for (int i = 0; i < order->load_count; i++)
	{
		if (loads[i]->put_off && !loads[i]->left_waiting)
			loads[count++] = loads[i];
	}
	if (count == 0)
		return true;
	for (int i = 0; i < restore->steps.count; i++)
	{
		Step **step = &restore->steps.steps[i];

		if ((*step)->stage == STAGE_LATE && !(*step)->done && step_builds_index(*step) &&
			!runner_run(&restore->runner, step, 1, error))
			return false;
	}
	for (int i = 0; i < count; i++)
		plan_analyze(restore, loads[i]);
	order->load_count = count;
	return workers_run(order, error);
}

/* After deferred DDL that is all of them; otherwise those that share a target which is in use. */
static bool
load_together(Restore *restore, Error *error)
{
	LoadPlan *plan = &restore->plan;
	TableLoad **loads = arena_array(&plan->arena, TableLoad *, plan->count);
	WorkOrder order = make_order(restore);
	bool empties = false;

	foreach_item (load, plan->loads, plan->count)
	{
		if (!load->keep &&
			(restore->transaction != NULL || (load->shared && load->from_empty && !load->create)))
			loads[order.load_count++] = load;
		empties |= load->shared && load->empty_first;
	}
	if (restore->transaction == NULL && !empties)
		return true;
	if (restore->transaction == NULL && !begin_transaction(restore, error))
		return false;
	for (int i = 0; i < order.load_count; i++)
	{
		if (loads[i]->shared && loads[i]->empty_first &&
			!empty_ahead(restore, restore->transaction, loads[i], error))
			return false;
	}
	order.loads = loads;
	order.source = restore->source;
	order.transaction = restore->transaction;
	order.more_to_come = order.load_count < restore->loading;
	return workers_run(&order, error) && end_transaction(restore, error);
}

/* Loads every wanted table, several at a time, and builds indexes as their tables are in. */
static bool
restore_tables(Restore *restore, Error *error)
{
	LoadPlan *plan = &restore->plan;
	TableLoad **loads = arena_array(&plan->arena, TableLoad *, plan->count);
	WorkOrder order = make_order(restore);

	if (!load_together(restore, error))
		return false;
	foreach_item (load, plan->loads, plan->count)
	{
		if (!load->keep && !load->done)
			loads[order.load_count++] = load;
	}
	qsort(loads, order.load_count, sizeof(TableLoad *), compare_size);
	order.loads = loads;
	order.source = restore->source;
	return workers_run(&order, error) && load_put_off(restore, &order, loads, error);
}

/* Builds the remaining indexes, constraints and triggers, and durably enters PHASE_STREAM. */
static bool
restore_end(Restore *restore, Error *error)
{
	const LoadPlan *plan = &restore->plan;
	Conn *target = restore->target;
	const char *name = restore->options->name;
	WorkOrder order = make_order(restore);
	int64 rows = 0;

	for (int i = 0; i < plan->count; i++)
	{
		const TableLoad *load = &plan->loads[i];

		if (!load->keep && !load->done && !load->left_waiting)
			return error_set(error, "the rows of %s.%s did not arrive", load->source->table.schema,
							 load->source->table.name);
		rows += load->rows;
	}
	if (!workers_run(&order, error) ||
		!runner_run_stage(&restore->runner, &restore->steps, STAGE_LATE, error) ||
		!last_steps_put_off(&restore->runner, &restore->steps, restore->options, error) ||
		!report_skipped(restore, error) ||
		!conn_run_script(target, "BEGIN; " STATE_COMMIT_DURABLY, error) ||
		!steps_remove(target, name, STAGE_FINISH, error) || !parts_clear(target, name, error) ||
		!note_set(target, name, NOTE_COPY_SHAPES, NULL, error) ||
		(restore->state.phase != PHASE_STREAM &&
		 !state_set_phase(target, name, PHASE_STREAM, error)) ||
		!conn_run_script(target, "COMMIT", error))
		return false;
	restore->options->stats->copying = false;
	if (restore->loading > 0)
		log_info("copied " INT64_FORMAT " row%s in %.1f s", rows, rows == 1 ? "" : "s",
				 (double) (clock_steady() - restore->started) / MICROS_PER_SECOND);
	return true;
}

bool
copy_load(Conn *target, const CopyOptions *options, const CopySource *source, Error *error)
{
	Restore *restore = create(target, options);
	bool ok;

	restore->source = source;
	restore->plan = (LoadPlan){.target = target,
							   .options = options,
							   .manifest = source->manifest,
							   .target_catalog = &restore->target_catalog};
	ok = begin(restore, error) && restore_tables(restore, error);
	if (source->done != NULL)
		source->done(source->context);
	ok = ok && restore_end(restore, error);
	restore_free(restore);
	return ok;
}

bool
copy_resume(Conn *target, const CopyOptions *options, Error *error)
{
	Restore *restore = create(target, options);
	bool ok = open_state(restore, error) && take_up_steps(restore, error);

	restore->options->stats->copying = true;
	ok = ok && restore_end(restore, error);
	restore_free(restore);
	return ok;
}

/* A hold can keep apply short of the copy, and DDL on the way can make a table wait for another. */
bool
copy_finish(Conn *target, const CopyOptions *options, Error *error)
{
	const char *name = options->name;
	Restore *restore;
	CopyState copy;
	bool ok;

	if (!state_load_copy(target, name, &copy, error))
		return false;
	if (!copy.steps_due || !copy.caught_up)
		return true;
	restore = create(target, options);
	ok = steps_load(target, name, &restore->steps, error) &&
		 runner_run_stage(&restore->runner, &restore->steps, STAGE_FINISH, error) &&
		 report_skipped(restore, error) &&
		 conn_run_script(target, "BEGIN; " STATE_COMMIT_DURABLY, error) &&
		 steps_remove(target, name, STAGE_FINISH, error) &&
		 conn_run_script(target, "COMMIT", error);
	restore_free(restore);
	return ok;
}
