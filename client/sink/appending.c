#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "schema/follow/ddl.h"
#include "sink/appending.h"
#include "stream/publication.h"
#include "trail/stage_rows.h"

static AppendingSink *
self_of(Sink *sink)
{
	return (AppendingSink *) sink;
}

void
appending_refresh(AppendingSink *self, Lsn position)
{
	const TrailTables *tables = self->tables;
	ReplicationState *state = self->sink.state;

	*state = (ReplicationState){.exists = tables->owns_slot || position != LSN_NONE,
								.decoder = tables->decoder,
								.phase = position != LSN_NONE ? PHASE_STREAM : PHASE_SCHEMA,
								.position = position,
								.follows_ddl = tables->follows_ddl,
								.mapped = tables->mapped};
	if (position != LSN_NONE)
		strlcpy(state->source_system, tables->system, sizeof(state->source_system));
}

bool
appending_open(AppendingSink *self, Lsn position, Error *error)
{
	const ReplicationSpec *spec = self->sink.spec;
	TrailTables *tables = self->tables;
	bool started = position != LSN_NONE;

	if ((started || tables->owns_slot) && strcmp(tables->name, spec->name) != 0)
		return error_set_kind(error, ERROR_USAGE, "%s is %s with --name %s, not %s", self->label,
							  self->written, tables->name, spec->name);
	if (started && spec->decoder != DECODER_UNSET && spec->decoder != tables->decoder)
		return error_set_kind(error, ERROR_USAGE, "%s is %s with --decoder %s", self->label,
							  self->written, decoder_name(tables->decoder));
	if (started && spec->ddl != DDL_UNSET && (spec->ddl == DDL_REPLICATE) != tables->follows_ddl)
		return error_set_kind(error, ERROR_USAGE, "%s is %s with --ddl %s", self->label,
							  self->written, tables->follows_ddl ? "replicate" : "stop");

	if (!started && spec->decoder != DECODER_UNSET)
		tables->decoder = spec->decoder;
	tables->follows_ddl &= started;
	appending_refresh(self, position);
	return true;
}

void
appending_close(AppendingSink *self)
{
	staging_close(&self->staging);
	self->listed = self->announced = false;
}

static bool
copies(const AppendingSink *self, Oid table)
{
	return self->copies == NULL || self->copies(self, table);
}

static bool
load_bindings(Sink *sink, Bindings **bindings, Error *error pg_attribute_unused())
{
	*bindings = json_deep_copy(self_of(sink)->tables->bindings);
	return true;
}

/* The changes of those tables have a gap, so they are left out until the copy. */
static bool
store_bindings(Sink *sink, const Rebinding *renewed, Error *error)
{
	AppendingSink *self = self_of(sink);

	foreach_item (oid, renewed->changed, renewed->changed_count)
	{
		if (copies(self, *oid))
			trail_tables_set(self->tables, *oid, IN_TRAIL_NEW);
	}
	json_decref(self->tables->bindings);
	self->tables->bindings = json_incref(renewed->bindings);
	return self->store_tables(self, error);
}

/* It comes before anything is cut off: if the slot is ahead, what looks like a torn tail is damage.
 */
static bool
validate(Sink *sink, Error *error)
{
	const ReplicationSpec *spec = sink->spec;
	TrailTables *tables = self_of(sink)->tables;
	Lsn position = sink->state->position;

	if (position == LSN_NONE)
		return true;
	if (!slot_validate(sink->source, spec->name, tables->system, position, error) ||
		!history_follow_timeline(spec->source, spec->name, &tables->history, position, error))
	{
		sink->advise(sink, error);
		return false;
	}
	self_of(sink)->fits = true;
	return true;
}

static bool
claim(Sink *sink, Error *error)
{
	AppendingSink *self = self_of(sink);
	TrailTables *tables = self->tables;
	const char *name = sink->spec->name;
	SlotInfo slot;

	if (!slot_inspect(sink->source, name, &slot, error))
		return false;
	if (slot.exists &&
		!(tables->owns_slot && slot.ours && strcmp(slot.system, tables->system) == 0))
	{
		error_set(error, "slot \"%s\" exists, and does not belong to %s", name, self->label);
		return error_hint(
			error,
			"Choose another --name, or remove the slot with \"walferry drop\" if nothing needs it.");
	}
	strlcpy(tables->name, name, sizeof(tables->name));
	strlcpy(tables->system, slot.system, sizeof(tables->system));
	tables->owns_slot = true;
	if (sink->spec->decoder != DECODER_UNSET)
		sink->state->decoder = tables->decoder = sink->spec->decoder;
	self->fits = self->store_tables(self, error);
	return self->fits;
}

static bool
save_settings(Sink *sink, const ReplicationState *wanted, Error *error)
{
	AppendingSink *self = self_of(sink);

	self->tables->follows_ddl = wanted->follows_ddl;
	self->tables->mapped = wanted->mapped;
	return self->store_tables(self, error);
}

static bool
request_copies(Sink *sink, const Oid *tables, int count, Error *error)
{
	AppendingSink *self = self_of(sink);

	foreach_item (oid, tables, count)
	{
		if (copies(self, *oid))
			trail_tables_want(self->tables, *oid);
	}
	return self->store_tables(self, error);
}

/* Brings the list of tables in line with the config, and with those that the user has named. */
static bool
list_tables(AppendingSink *self, Error *error)
{
	const ReplicationSpec *spec = self->sink.spec;
	TrailTables *tables = self->tables;
	scoped(listing_free) Listing listing = {0};
	bool named = !self->requested && spec->tables.texts.count > 0;
	bool ok = (!named || mapping_check_arguments(self->sink.source, &spec->mapping,
												 &spec->tables.texts, error)) &&
			  mapping_list_tables(self->sink.source, &spec->mapping, &listing, error);

	for (int i = 0; ok && i < listing.count; i++)
	{
		const ListedTable *table = &listing.tables[i];
		bool whole = trail_tables_get(tables, table->oid) == IN_TRAIL_WHOLE;

		if (!table->included && whole)
		{
			log_info("%s.%s is no longer %s", table->table.schema, table->table.name,
					 self->written);
			trail_tables_set(tables, table->oid, IN_TRAIL_LAPSED);
		}
		if (!table->included || table->partitioned)
			continue;
		if ((!whole && copies(self, table->oid)) ||
			(named && patterns_take(&spec->tables, table->lineage)))
			trail_tables_want(tables, table->oid);
		else if (!trail_tables_wants(tables, table->oid))
			trail_tables_set(tables, table->oid, IN_TRAIL_WHOLE);
	}
	if (!self->requested && spec->large_objects)
		trail_tables_set(tables, LARGE_OBJECTS_ENTRY, IN_TRAIL_AGAIN);
	return ok && self->store_tables(self, error);
}

bool
appending_forget_staged(AppendingSink *self, Error *error)
{
	self->sink.needs_from = LSN_NONE;
	return (self->staging.folder != NULL ||
			staging_open(&self->staging, self->sink.folder, error)) &&
		   staging_remove(&self->staging, error);
}

/* After a failover the parts are of use if the new timeline has all that their snapshots saw. */
static bool
is_staged_history(const AppendingSink *self, uint32 timeline, bool *is, Error *error)
{
	const ReplicationSpec *spec = self->sink.spec;
	const Staging *staging = &self->staging;
	History history = {.timeline = staging->timeline};

	*is = staging->timeline == timeline;
	if (*is || staging->timeline == 0 || staging->newest == LSN_NONE)
		return true;
	*is = history_follow_timeline(spec->source, spec->name, &history, staging->newest, error);
	return *is || error->kind == ERROR_SLOT_LOST;
}

bool
appending_find_staged(AppendingSink *self, Error *error)
{
	Sink *sink = &self->sink;
	Staging *staging = &self->staging;
	History history = {0};
	Error reason;
	SlotInfo slot;
	bool same_history;

	if ((staging->folder == NULL && !staging_open(staging, sink->folder, error)) ||
		!slot_inspect(sink->source, sink->spec->name, &slot, error) ||
		!history_follow_timeline(sink->spec->source, sink->spec->name, &history, LSN_NONE, error) ||
		!is_staged_history(self, history.timeline, &same_history, error))
		return false;
	if (staging->lsn != LSN_NONE &&
		(!same_history || Max(staging->lsn, staging->newest) > slot.wal_end ||
		 !slot_judge(&slot, sink->spec->name, self->tables->system, staging->lsn, &reason)))
	{
		log_warning(
			"the copy starts afresh, since the slot does not have the changes since its last snapshot");
		if (!appending_forget_staged(self, error))
			return false;
	}
	staging->timeline = history.timeline;
	sink->needs_from = staging->lsn;
	return true;
}

bool
appending_plan_copy(Sink *sink, bool *needed, Error *error)
{
	AppendingSink *self = self_of(sink);
	bool started = sink->state->position != LSN_NONE;

	if (started && !self->listed)
	{
		if (!list_tables(self, error))
			return false;
		log_info("%s from %s", self->writing, lsn_format(sink->state->position).text);
	}
	self->listed = self->requested = true;
	*needed = !started || trail_tables_wants_any(self->tables);
	return *needed ? appending_find_staged(self, error) : appending_forget_staged(self, error);
}

static bool
is_wanted(void *context, Oid oid)
{
	const AppendingSink *self = context;

	return self->sink.state->position == LSN_NONE ? copies(self, oid)
												  : trail_tables_wants(self->tables, oid);
}

/* The stream up to the snapshot can have shown that a table is new, and needs no copy after all. */
static bool
choose_tables(Sink *sink, Extract *extract, bool *any, Error *error)
{
	AppendingSink *self = self_of(sink);
	bool first = sink->state->position == LSN_NONE;

	*any = first || trail_tables_wants_any(self->tables);
	if (!*any)
		return appending_forget_staged(self, error);
	return (first || self->before_copy == NULL || self->before_copy(self, error)) &&
		   extract_lock(extract, is_wanted, self, error);
}

/* Whether there is anything to copy. */
static bool
announce(AppendingSink *self, const Manifest *manifest)
{
	int64 bytes = 0;
	int count = 0;

	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		count += table->offered;
		bytes += table->offered ? table->bytes : 0;
	}
	if (count == 0 && self->sink.state->position != LSN_NONE &&
		!trail_tables_wants(self->tables, LARGE_OBJECTS_ENTRY))
		return false;
	if (!self->announced)
		log_info("%s %d table%s (%s) into %s, as of %s",
				 self->staging.lsn != LSN_NONE ? "going on with copying" : "copying", count,
				 text_plural(count), text_size(bytes).text, self->label,
				 lsn_format(manifest->lsn).text);
	self->announced = true;
	return true;
}

static bool
copy_snapshot(AppendingSink *self, const CopySource *source, Error *error)
{
	Sink *sink = &self->sink;
	bool first = sink->state->position == LSN_NONE;
	CopySource staged = *source;
	bool whole = false;
	bool ok;

	staged.changes.folder = self->staging.folder;
	ok = self->describe(self, source, error) && extract_unlock(source->extract, error) &&
		 stage_rows(&self->staging, sink->spec, &staged, sink->stats, &whole, error);
	sink->needs_from = self->staging.lsn;
	sink->unfinished = ok && !whole;
	if (sink->unfinished)
		return !first || slot_advance(sink->source, sink->spec->name, sink->needs_from, error);
	if (!ok || !self->write_copy(self, source->manifest, error))
		return false;
	if (first)
		log_info("%s from %s", self->writing, lsn_format(source->manifest->lsn).text);
	self->announced = false;
	return appending_forget_staged(self, error);
}

bool
appending_load(Sink *sink, const CopySource *source, Error *error)
{
	AppendingSink *self = self_of(sink);
	bool ok;

	if (!announce(self, source->manifest))
		return appending_forget_staged(self, error) &&
			   self->forgo_copy(self, source->manifest, error);
	sink->stats->copying = true;
	ok = copy_snapshot(self, source, error);
	sink->stats->copying = sink->unfinished;
	sink->stats->paces[WORK_COPY].active &= sink->unfinished;
	return ok;
}

bool
appending_keeps_staged(const AppendingSink *self)
{
	scoped(staging_close) Staging staging = {0};
	Error error;

	if (staging_open(&staging, self->sink.folder, &error) || error.kind == ERROR_INTERRUPTED)
	{
		bool any = staging.pack_count > 0 && interrupt_requested();

		foreach_item (table, staging.tables, staging.table_count)
			any |= table->part_count > 0;
		if (any || staging_remove(&staging, &error))
			return any;
	}
	log_warning("%s", error.message);
	return false;
}

static bool
abandon_slot(AppendingSink *self, Error *error)
{
	const ReplicationSpec *spec = self->sink.spec;
	scoped_conn Conn *source = conn_open(spec->source, CONN_SOURCE | CONN_CLEANUP, error);

	self->tables->owns_slot = false;
	return source != NULL && slot_drop(source, spec->name, error) &&
		   publication_drop(source, spec->name, error) && ddl_remove(source, spec->name, error) &&
		   self->store_tables(self, error);
}

void
appending_leave_first_copy(AppendingSink *self, bool kept)
{
	Error error;

	if (kept)
		log_warning(
			"the next start goes on with the copy; until then, or \"walferry drop\", the slot \"%s\" keeps the source's WAL",
			self->sink.spec->name);
	else if (self->tables->owns_slot && !abandon_slot(self, &error))
		log_warning("could not clean up after the first copy, so use \"walferry drop\": %s",
					error.message);
}

void
appending_init(AppendingSink *self)
{
	Sink *sink = &self->sink;

	sink->copies_in_order = true;
	sink->load_bindings = load_bindings;
	sink->store_bindings = store_bindings;
	sink->validate = validate;
	sink->claim = claim;
	sink->save_settings = save_settings;
	sink->request_copies = request_copies;
	sink->plan_copy = appending_plan_copy;
	sink->choose_tables = choose_tables;
	sink->load = appending_load;
}
