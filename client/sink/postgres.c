/*
 * A PostgreSQL database as a sink: state/ keeps its state, copy/ loads it, and apply/ writes to it.
 *
 * The name is registered on the target before anything is made on the source. So after a crash
 * everything of that name on the source is known to be ours, and without the row none of it is.
 */
#include "postgres_fe.h"

#include "apply/apply.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "copy/reconcile.h"
#include "copy/sequences.h"
#include "copy/workers.h"
#include "schema/follow/ddl.h"
#include "schema/follow/record.h"
#include "sink/sink.h"
#include "stream/exclusions.h"
#include "stream/publication.h"
#include "copy/roles.h"
#include "state/unkeyed.h"
#include "state/beside.h"
#include "state/deferred.h"
#include "base/text.h"

/* The server looks every second whether a busy session's client is still there. */
#define LOCK_WAIT_MICROS (3 * MICROS_PER_SECOND)
#define LOCK_PAUSE_MS 50

typedef struct PostgresSink
{
	Sink sink;
	CopyState copy; /* as it was when the copy was planned */
	bool copied;	/* since then */
	bool held_back; /* a hold has kept apply, and so the target's DDL, short of the snapshot */
	bool unstarted; /* the last attempt failed, maybe before it had changed the target */
} PostgresSink;

static bool
follows_ddl(const Sink *sink)
{
	return (sink->state->follows_ddl || sink->source == NULL) && sink->spec->ddl != DDL_STOP;
}

static DdlOptions
ddl_options(const Sink *sink)
{
	return (DdlOptions){.name = sink->spec->name,
						.mapping = &sink->spec->mapping,
						.source = sink->source,
						.copy_new_tables = sink->state->decoder == DECODER_PGOUTPUT,
						.from_trail = sink->state->trail_fed,
						.two_way = sink->state->two_way};
}

static bool
follows_schema(const Sink *sink)
{
	return sink->source != NULL && sink->spec->ddl != DDL_STOP &&
		   (sink->state->follows_ddl || sink->state->follows_catalog);
}

static CopyOptions
copy_options(const Sink *sink)
{
	const ReplicationSpec *spec = sink->spec;

	return (CopyOptions){.target = spec->target,
						 .name = spec->name,
						 .mapping = &spec->mapping,
						 .existing_rows = spec->existing_rows,
						 .jobs = spec->jobs,
						 .split_bytes = spec->split_size,
						 .follows_ddl =
							 sink->source != NULL ? follows_ddl(sink) : sink->state->follows_ddl,
						 .follows_schema = follows_schema(sink),
						 .snapshot_age = spec->snapshot_age,
						 .max_rate = sink->source != NULL ? spec->max_rate : 0,
						 .stats = sink->stats,
						 .beside = sink->beside};
}

static bool
refuse_second_client(const Sink *sink, Error *error)
{
	int holder;

	if (!state_lock_holder(sink->target, sink->spec->name, &holder, error))
		return false;
	error_set_kind(error, ERROR_IN_USE, "another walferry is already running as \"%s\"",
				   sink->spec->name);
	/* After a lost connection, the holder may be our own last session. */
	error->retry = sink->stats->reconnects > 0;
	error_detail(error, "Its session on the target is process %d.", holder);
	return error_hint(error,
					  "Stop it, use another --name, or add --standby to wait as a hot spare.");
}

/* It waits a moment for the session of a client that has just died, and a hot spare for ever. */
static bool
open_sink(Sink *sink, Error *error)
{
	const ReplicationSpec *spec = sink->spec;
	int64 deadline = clock_steady() + LOCK_WAIT_MICROS;
	bool locked;

	/* After a lost connection it may be about to be promoted, or a new primary to take its name. */
	if (conn_is_standby(sink->target))
	{
		error_set(error, "the target is a standby, and cannot be written");
		error->retry = sink->stats->reconnects > 0;
		return error_hint(
			error,
			"Point --target at a primary. With several hosts, add target_session_attrs=read-write.");
	}
	for (;;)
	{
		if (!state_try_lock(sink->target, spec->name, &locked, error))
		{
			/* A spare that has lost the target could not take over. */
			sink->stats->waiting = false;
			return false;
		}
		if (locked)
			break;
		if (!spec->standby && clock_steady() >= deadline)
			return refuse_second_client(sink, error);
		if (spec->standby && !atomic_exchange(&sink->stats->waiting, true))
			log_info("another client has \"%s\": waiting as a hot spare", spec->name);
		if (!interrupt_sleep(LOCK_PAUSE_MS, error))
			return false;
	}
	if (atomic_exchange(&sink->stats->waiting, false))
		log_info("taking over \"%s\"", spec->name);
	return state_load(sink->target, spec->name, sink->state, error);
}

static bool
refresh(Sink *sink, Error *error)
{
	return state_require(sink->target, sink->spec->name, sink->state, error);
}

static bool
load_bindings(Sink *sink, Bindings **bindings, Error *error)
{
	return bindings_load(sink->target, sink->spec->name, bindings, error);
}

static bool
store_bindings(Sink *sink, const Rebinding *renewed, Error *error)
{
	Conn *target = sink->target;
	const char *name = sink->spec->name;
	scoped(tracked_free) TrackedTables tracked = {0};

	if (!conn_run_script(target, "BEGIN;" STATE_COMMIT_DURABLY, error) ||
		!state_announce(target, name, error) ||
		!tracked_load_some(target, name, renewed->changed, renewed->changed_count, &tracked, error))
		return false;
	foreach_item (table, tracked.tables, tracked.count)
	{
		if (table->status == TABLE_READY || table->status == TABLE_CATCHUP ||
			(table->status == TABLE_COPYING && table->from_empty))
			table_copy_again(table);
	}
	return tracked_store(target, name, tracked.tables, tracked.count, error) &&
		   bindings_store(target, name, renewed->bindings, error) &&
		   conn_run_script(target, "COMMIT", error);
}

static bool
validate(Sink *sink, Error *error)
{
	const char *name = sink->spec->name;

	if (!sink->state->trail_fed)
		return state_refuse_reversed(name, sink->state, error) &&
			   slot_validate_stored(sink->source, sink->target, name, sink->state, error);
	error_set(error, "the replication \"%s\" is fed from a trail", name);
	return error_hint(error, "Move it on with \"walferry apply --trail\", or use another --name.");
}

static bool
claim(Sink *sink, Error *error)
{
	const ReplicationSpec *spec = sink->spec;
	SlotInfo slot;

	if (sink->state->exists)
		return true;
	if (!slot_inspect(sink->source, spec->name, &slot, error))
		return false;
	if (slot.exists)
	{
		error_set(error, "the source already has a replication slot named \"%s\"", spec->name);
		error_detail(error, "The target knows nothing of it, so it may feed another target.");
		return error_hint(error, "Use another --name, or remove it with \"walferry drop\".");
	}
	return state_register(sink->target, spec->name, slot.system, spec->decoder, error) &&
		   refresh(sink, error);
}

static bool
save_settings(Sink *sink, const ReplicationState *wanted, Error *error)
{
	const char *name = sink->spec->name;

	if (sink->state->follows_ddl && sink->state->position != LSN_NONE &&
		!ddl_check_recording(sink->source, sink->target, name, error))
		return false;
	return state_copy_search_paths(sink->source, sink->target, name, error) &&
		   state_save_settings(sink->target, name, sink->state, wanted, error);
}

static bool
refuse_gap(TableName table, Error *error)
{
	error_set_kind(
		error, ERROR_STOPPED,
		"the stream may lack changes of %s.%s, and a copy could undo writes on the target",
		table.schema, table.name);
	error_detail(error, "For a while it was not published as it should be.");
	return error_hint(error, "Pause the writes to it on the target, and \"walferry resync\" it.");
}

static bool
request_copies(Sink *sink, const Oid *tables, int count, Error *error)
{
	Conn *target = sink->target;
	scoped(tracked_free) TrackedTables tracked = {0};
	bool ok =
		count == 0 || tracked_load_some(target, sink->spec->name, tables, count, &tracked, error);

	for (int i = 0; i < tracked.count; i++)
	{
		if (tracked.tables[i].status != TABLE_READY && tracked.tables[i].status != TABLE_CATCHUP)
			continue;
		if (sink->state->two_way)
			return refuse_gap(tracked.tables[i].lineage.names[0], error);
		table_copy_again(&tracked.tables[i]);
	}
	if (ok && tracked.count > 0)
		ok = conn_run_script(target, "BEGIN;" STATE_COMMIT_DURABLY, error) &&
			 state_announce(target, sink->spec->name, error) &&
			 tracked_store(target, sink->spec->name, tracked.tables, tracked.count, error) &&
			 conn_run_script(target, "COMMIT", error);
	return ok;
}

static bool
load_history(Sink *sink, History *history, Lsn *highest, Error *error)
{
	return state_load_history(sink->target, sink->spec->name, history, highest, error);
}

static bool
store_history(Sink *sink, const History *loaded, const History *history, Error *error)
{
	return state_update_history(sink->target, sink->spec->name, loaded, history, error);
}

static bool
store_reconciled(const Sink *sink, Reconciliation *plan, Error *error)
{
	return reconcile_store(plan, sink->target, sink->spec->name, error) &&
		   (!sink->beside || !plan->changed ||
			state_announce(sink->target, sink->spec->name, error));
}

/* Tables that wait are decided on again under the snapshot. After the first copy, apply must know
 * of them now. */
static bool
find_waiting(const Sink *sink, bool *any, Error *error)
{
	const char *name = sink->spec->name;
	scoped(listing_free) Listing listing = {0};
	Reconciliation plan = {
		.mapping = &sink->spec->mapping, .listing = &listing, .stream_decides = follows_ddl(sink)};
	bool ok = mapping_list_tables(sink->source, plan.mapping, &listing, error) &&
			  reconcile_load(&plan, sink->target, name, error);

	*any = ok && hash_count(plan.waiting) > 0;
	ok = ok &&
		 ((*any && sink->state->phase != PHASE_STREAM) || store_reconciled(sink, &plan, error));
	reconcile_free(&plan);
	return ok;
}

static bool
plan_copy(Sink *sink, bool *needed, Error *error)
{
	PostgresSink *self = (PostgresSink *) sink;
	CopyOptions options = copy_options(sink);

	*needed = true;
	if (!state_load_copy(sink->target, options.name, &self->copy, error) ||
		(self->copy.has_schema && !find_waiting(sink, needed, error)))
		return false;
	if (*needed)
		return sessions_expel(sink->target, options.name, error);
	self->copied = self->copy.steps_before_apply || self->copy.phase != PHASE_STREAM;
	return !self->copied || copy_resume(sink->target, &options, error);
}

/* A table that does not fit may do so once the hold has ended. */
static bool
retry_if_held_back(const PostgresSink *self, Error *error)
{
	error->retry |= self->held_back && error->kind != ERROR_INTERRUPTED;
	return false;
}

static void
list_oids(const PGresult *result, Hash *oids, void *value)
{
	for (int row = 0; row < PQntuples(result); row++)
		*hash_put(oids, &(Oid){(Oid) result_int(result, row, 0)}, sizeof(Oid)) = value;
}

/* Beside apply, one that has begun to wait since the snapshot was asked for needs a later one. */
static bool
keep_taken(const Sink *sink, Reconciliation *plan, Error *error)
{
	scoped_string(oids);
	PGresult *late;

	foreach_item (table, plan->after, plan->count)
	{
		if (reconcile_waits(plan, table->oid))
			sql_array_add(&oids, text_number(table->oid).text);
	}
	late = tables_taken_back(sink->target, sink->spec->name, sql_array(&oids), error);
	list_oids(late, plan->waiting, NULL);
	return conn_discard(late);
}

/* Those that DDL waits for have a copy to themselves, since that is one transaction. */
static bool
keep_deferred(const Sink *sink, Reconciliation *plan, Error *error)
{
	scoped_result PGresult *tables = deferred_tables(sink->target, sink->spec->name, error);

	for (int row = 0; row < PQntuples(tables); row++)
	{
		if (!reconcile_waits(plan, (Oid) result_int(tables, row, 0)))
			return error_set_kind(error, ERROR_OUTDATED,
								  "DDL has changed a table that is to be copied");
	}
	if (PQntuples(tables) > 0)
	{
		hash_free(plan->waiting, NULL);
		plan->waiting = hash_create();
		list_oids(tables, plan->waiting, plan);
	}
	return tables != NULL;
}

static bool
choose_again(Sink *sink, Extract *extract, Reconciliation *plan, Error *error)
{
	const char *name = sink->spec->name;

	if (sink->beside &&
		!state_begin_planning(sink->target, name, extract_manifest(extract)->lsn, error))
		return false;
	if (!reconcile_load(plan, sink->target, name, error) || !store_reconciled(sink, plan, error))
		return false;
	if (sink->state->phase != PHASE_STREAM)
		return extract_lock(extract, NULL, NULL, error);
	return (!sink->beside || keep_taken(sink, plan, error)) && keep_deferred(sink, plan, error) &&
		   extract_lock(extract, reconcile_waits, plan, error);
}

/* A first copy locks all tables, as it may start afresh. If it goes on instead, apply is yet to
 * bring the DDL since its schema. */
static bool
choose_tables(Sink *sink, Extract *extract, bool *any, Error *error)
{
	PostgresSink *self = (PostgresSink *) sink;
	const char *name = sink->spec->name;
	scoped_text char *shapes = NULL;
	Reconciliation plan = {.mapping = &sink->spec->mapping,
						   .listing = &extract_manifest(extract)->listing,
						   .under_snapshot = true};
	bool ok;

	*any = true;
	if (sink->state->phase == PHASE_SCHEMA)
		return reconcile_first(sink->target, name, plan.mapping, error) &&
			   extract_lock(extract, NULL, NULL, error) &&
			   ddl_note_layouts(extract_conn(extract), sink->target, name, follows_ddl(sink),
								error);
	if (!note_get(sink->target, name, NOTE_COPY_SHAPES, &shapes, error))
		return false;
	self->held_back = sink->state->phase == PHASE_STREAM && follows_ddl(sink) &&
					  sink->state->position < extract_manifest(extract)->lsn;
	plan.stream_decides =
		self->held_back || (shapes != NULL && self->copy.has_schema && follows_schema(sink));
	ok = choose_again(sink, extract, &plan, error);
	reconcile_free(&plan);
	return ok || retry_if_held_back(self, error);
}

static bool
run_deferred(void *context, Conn *target, Error *error)
{
	DdlOptions options = ddl_options(context);

	return ddl_run_deferred(&options, target, error);
}

static bool
load(Sink *sink, const CopySource *source, Error *error)
{
	PostgresSink *self = (PostgresSink *) sink;
	CopyOptions options = copy_options(sink);

	scoped_result PGresult *deferred = deferred_tables(sink->target, options.name, error);

	if (deferred == NULL)
		return false;
	options.run_deferred = PQntuples(deferred) > 0 ? run_deferred : NULL;
	options.context = sink;
	self->copied = true;
	if (sink->state->copies_roles && sink->source != NULL &&
		!roles_copy(sink->source, sink->target, error))
		return false;
	return copy_load(sink->target, &options, source, error) || retry_if_held_back(self, error);
}

/* Foreign keys hold only once every table is at the same LSN. */
static bool
finish_copy(Sink *sink, CatchUp catch_up, void *context, Error *error)
{
	PostgresSink *self = (PostgresSink *) sink;
	CopyOptions options = copy_options(sink);
	DdlOptions ddl = ddl_options(sink);

	if (self->copied && !state_load_copy(sink->target, options.name, &self->copy, error))
		return false;
	if ((self->copy.steps_due || self->copy.ddl_waits) && catch_up != NULL &&
		!catch_up(context, self->copy.highest_lsn, error))
		return false;
	if (self->copy.steps_due && !copy_finish(sink->target, &options, error))
		return false;
	return ddl_after_copy(&ddl, sink->target, error);
}

/* Both directions of a pair come to the same order. Only clones differ in nothing but their start.
 */
static bool
choose_ties(const Sink *sink, Ties *ties, Error *error)
{
	static const char identity[] =
		"SELECT concat_ws(' ', system_identifier, d.oid, pg_postmaster_start_time())"
		" FROM pg_control_system(), pg_database d WHERE datname = current_database()";
	scoped_result PGresult *source = conn_select(sink->source, error, identity);
	PGresult *target = source != NULL ? conn_select(sink->target, error, identity) : NULL;

	if (target != NULL)
		*ties = strcmp(result_text(source, 0, 0), result_text(target, 0, 0)) > 0 ? TIES_TO_SOURCE
																				 : TIES_TO_TARGET;
	return conn_discard(target);
}

static bool
bind_tables(const Sink *sink, Conn *target, Lsn lsn, const Change *records, int count, Error *error)
{
	const ReplicationSpec *spec = sink->spec;
	json_auto_t *bindings = NULL;
	bool added = false;

	if (sink->source == NULL)
		return true;
	if (!bindings_load(target, spec->name, &bindings, error))
		return false;
	foreach_item (record, records, bindings != NULL ? count : 0)
	{
		if (!record_bind_tables(record, lsn, &spec->mapping, bindings, &added, error))
			return false;
	}
	exclusions_forget_guesses(bindings);
	return !added || bindings_store(target, spec->name, bindings, error);
}

/* No event trigger tells of a new role, so any DDL may be the first to need one. */
static bool
handle_records(void *context, Conn *target, const Transaction *transaction, const Change *records,
			   int count, Error *error)
{
	const Sink *sink = context;
	DdlOptions options = ddl_options(sink);

	if (sink->state->copies_roles && sink->source != NULL &&
		!roles_copy(sink->source, target, error))
		return false;
	return bind_tables(sink, target, transaction->lsn, records, count, error) &&
		   ddl_handle_records(&options, target, transaction, records, count, error);
}

static bool
handle_echo(void *context, Conn *target, const Transaction *transaction, const Change *records,
			int count, Error *error)
{
	DdlOptions options = ddl_options(context);

	return ddl_handle_echo(&options, target, transaction, records, count, error);
}

static bool
make_apply_options(const Sink *sink, ApplyOptions *apply, Error *error)
{
	const ReplicationSpec *spec = sink->spec;

	*apply = (ApplyOptions){.name = spec->name,
							.mapping = &spec->mapping,
							.batch_rows = spec->batch_rows,
							.jobs = spec->apply_jobs > 0 ? spec->apply_jobs : spec->jobs,
							.two_way = sink->state->two_way,
							.copies_unkeyed = spec->source != NULL && !sink->state->two_way,
							.follows_numbers = follows_schema(sink),
							.conflict_log_age = spec->conflict_log_age,
							.conflict_log_size = spec->conflict_log_size,
							.stats = sink->stats,
							.source = spec->source};
	return !apply->two_way || choose_ties(sink, &apply->ties, error);
}

static ChangeWriter *
open_writer(Sink *sink, const Goal *goal, Error *error)
{
	ApplyOptions apply;

	if (!make_apply_options(sink, &apply, error))
		return NULL;
	apply.goal = *goal;
	apply.handle_records = follows_ddl(sink) ? handle_records : NULL;
	apply.handle_echo = follows_ddl(sink) ? handle_echo : NULL;
	apply.context = sink;
	if (sink->source != NULL)
		log_write(goal->until == LSN_MAX ? LEVEL_INFO : LEVEL_DEBUG, "streaming changes from %s",
				  lsn_format(sink->state->position).text);
	return apply_open(sink->target, &apply, error);
}

static ChangeWriter *
open_catchup(Sink *sink, NextLimit next_limit, void *context, Stats *stats, Error *error)
{
	ApplyOptions apply;

	if (!make_apply_options(sink, &apply, error))
		return NULL;
	apply.goal = (Goal){.until = LSN_MAX, .boundary = true, .defer_copies = true};
	apply.stats = stats;
	apply.next_limit = next_limit;
	apply.context = context;
	return apply_open(sink->target, &apply, error);
}

static bool
finish(Sink *sink, Lsn until, Error *error)
{
	if (!sink->state->two_way &&
		!copy_sequences(sink->source, sink->target, sink->spec->name, &sink->spec->mapping, error))
		return false;
	log_info("the target has everything that was committed before %s", lsn_format(until).text);
	return true;
}

/* A trail's target holds back no WAL, so it keeps its state for a failure that may pass. */
static void
close_sink(Sink *sink, Error *failure)
{
	bool unstarted = failure != NULL && sink->state->exists && sink->state->phase == PHASE_SCHEMA;

	if (unstarted && sink->source == NULL)
		unstarted = !failure->retry && failure->kind != ERROR_INTERRUPTED;
	*(PostgresSink *) sink = (PostgresSink){.sink = *sink, .unstarted = unstarted};
}

/* The lock of our own session, which has just been closed, may take a moment to go. */
static bool
undo_start(Conn *source, Conn *target, const char *name, Error *error)
{
	ReplicationState state;
	SlotInfo slot;

	if (!state_wait_lock(target, name, error) || !state_load(target, name, &state, error))
		return false;
	if (!state.exists || state.phase != PHASE_SCHEMA || state.trail_fed != (source == NULL))
		return true;
	if (source == NULL)
		return state_remove(target, name, error);
	if (!slot_inspect(source, name, &slot, error))
		return false;
	if (strcmp(slot.system, state.source_system) != 0)
		return true;
	return slot_drop(source, name, error) &&
		   (state.decoder != DECODER_PGOUTPUT || publication_drop(source, name, error)) &&
		   ddl_remove(source, name, error) && state_remove(target, name, error);
}

/* A first run that ends before it has changed the target leaves nothing that holds back WAL. */
static void
leave(Sink *sink)
{
	const ReplicationSpec *spec = sink->spec;
	scoped_conn Conn *source = NULL;
	scoped_conn Conn *target = NULL;
	Error error;

	if (!((PostgresSink *) sink)->unstarted)
		return;
	if (spec->source == NULL ||
		(source = conn_open(spec->source, CONN_SOURCE | CONN_CLEANUP, &error)) != NULL)
		target = conn_open(spec->target, CONN_TARGET | CONN_CLEANUP, &error);
	if (target == NULL || !undo_start(source, target, spec->name, &error))
	{
		error_wrap(&error, "could not remove what this run had set up");
		error_hint(&error, "Run \"walferry drop\"%s.",
				   spec->source != NULL ? ", or the slot may hold back WAL on the source" : "");
		log_report(LEVEL_WARNING, &error);
	}
}

Sink *
sink_postgres(void)
{
	Sink *sink = pg_malloc0(sizeof(PostgresSink));

	*sink = (Sink){.open = open_sink,
				   .refresh = refresh,
				   .load_bindings = load_bindings,
				   .store_bindings = store_bindings,
				   .validate = validate,
				   .claim = claim,
				   .save_settings = save_settings,
				   .request_copies = request_copies,
				   .load_history = load_history,
				   .store_history = store_history,
				   .plan_copy = plan_copy,
				   .choose_tables = choose_tables,
				   .load = load,
				   .finish_copy = finish_copy,
				   .open_writer = open_writer,
				   .open_catchup = open_catchup,
				   .finish = finish,
				   .close = close_sink,
				   .leave = leave};
	return sink;
}
