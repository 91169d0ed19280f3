/*
 * Follows the source's DDL, within the target transaction that has the rows round it.
 *
 * A record has no SQL, but a description of each object before and after the command. ddl_order.c
 * sorts them, and replay.c has schema/diff write the DDL for one. Dependencies are not recorded, so
 * a change that the target refuses is tried again after the others. When none gets further, loss.c
 * says whether the target can do without the first that is stuck; if not, the run stops.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/follower.h"
#include "schema/follow/record.h"
#include "stream/publication.h"
#include "schema/ddl_mapping.h"
#include "state/beside.h"
#include "state/deferred.h"
#include "state/shared_ddl.h"
#include "state/state.h"
#include "base/log.h"

#define LONGEST_REWRITE_RECORD 100

Script
follower_script(DdlFollower *follower)
{
	return (Script){.arena = &follower->arena, .target = follower->script_target, .streamed = true};
}

bool
follower_warn(DdlFollower *follower, Loss loss, Error *error, const char *format, ...)
{
	Script script = follower_script(follower);
	char message[4096]; /* more than is kept of a note, which ends between two characters */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	script_omit(&script, loss, "%s", message);
	return script_report(&script, follower->target, follower->name, error);
}

static bool
give_up(DdlFollower *follower, ObjectChange *object, Error *error)
{
	const char *verb = object->after == NULL ? "drop" : object->before == NULL ? "create" : "alter";
	const char *label =
		desc_label(&follower->arena, object->after != NULL ? object->after : object->before);
	bool bearable = loss_is_bearable(object, error);

	/* Another source's column or table still needs it, and its drop comes later. */
	if (object->after == NULL && bearable && error_is(error, "2BP01") &&
		mapping_any_subset(follower->mapping, subset_has_marks) != NULL)
	{
		object->done = true;
		return true;
	}
	if (bearable)
	{
		object->done = true;
		return follower_warn(follower, LOSS_MINOR, error,
							 "not replicated: could not %s %s on the target: %s", verb, label,
							 error->message);
	}
	if (!error_is_refusal(error))
		return false;
	error->kind = ERROR_STOPPED;
	error->lsn = follower->lsn;
	error_hint(error, "Remove the cause on the target, or make the change there by hand, and run"
					  " again: what the target already has is not done twice.");
	return error_wrap(error, "could not %s %s on the target", verb, label);
}

static bool
attempt(DdlFollower *follower, ObjectChange *object, Error *error)
{
	object->done = script_try(follower->target, error) &&
				   script_end_try(follower->target, replay_change(follower, object, error), error);
	return object->done;
}

static bool
run_changes(DdlFollower *follower, ObjectChange *objects, int count, Error *error)
{
	for (;;)
	{
		ObjectChange *stuck = NULL;
		bool progress = false;
		Error reason;

		foreach_item (object, objects, count)
		{
			if (object->done)
				continue;
			if (attempt(follower, object, error))
				progress = true;
			else if (!error_is_refusal(error))
				return false;
			else if (stuck == NULL)
			{
				stuck = object;
				reason = *error;
			}
		}
		if (stuck == NULL)
			return true;
		/* It may need an object that DDL which waits for a copy makes, or drops. */
		if (!progress && follower->may_defer &&
			!follower_run_deferred(follower, true, &progress, error))
			return false;
		*error = reason;
		if (!progress && !give_up(follower, stuck, error))
			return false;
	}
}

/* The target takes writes too, so the other direction must hear of a table from its first row on.
 */
static bool
publish_tables(DdlFollower *follower, const ObjectChange *objects, int count, Error *error)
{
	foreach_item (object, objects, count)
	{
		const Description *desc = object->after != NULL ? object->after : object->before;
		bool keys = desc_kind(desc) == DESC_TABLE || desc_kind(desc) == DESC_CONSTRAINT;

		if (keys && ddl_mapping_takes(follower->mapping, &follower->arena, desc) &&
			!publication_follow_table(follower->target,
									  mapping_target_table(follower->mapping, desc_relation(desc)),
									  error))
			return false;
	}
	return true;
}

/* They decide what is to be revoked on each new object. */
static bool
reload_default_privileges(DdlFollower *follower, const ObjectChange *objects, int count,
						  Error *error)
{
	foreach_item (object, objects, count)
	{
		if (desc_kind(object->after != NULL ? object->after : object->before) !=
			DESC_DEFAULT_PRIVILEGES)
			continue;
		script_target_release(&follower->script_target);
		return script_target_load(follower->target, false, &follower->script_target, error);
	}
	return true;
}

static bool
note_layouts(DdlFollower *follower, const json_t *body, Error *error)
{
	if (desc_flag(body, "rewritten"))
		return missed_note_rewrite(follower, (Oid) desc_int(body, "rewritten"), error);
	foreach_json (change, json_object_get(body, "changes"))
	{
		if (!missed_note_change(follower, change, error))
			return false;
	}
	return true;
}

static bool
handle_record(DdlFollower *follower, json_t *body, Error *error)
{
	ObjectChange *objects;
	int count;

	foreach_json (warning, json_object_get(body, "warnings"))
	{
		const char *text = json_is_string(warning) ? json_string_value(warning) : "a command";

		if (!follower_warn(follower, loss_of_command(text), error, "not replicated: %s", text))
			return false;
	}
	if (desc_flag(body, "rewritten"))
		return copy_again_table(follower, (Oid) desc_int(body, "rewritten"), error);
	if (!complete_changes(follower, json_object_get(body, "changes"), error))
		return false;
	objects = ddl_order_changes(follower, json_object_get(body, "changes"), &count);
	return run_changes(follower, objects, count, error) &&
		   reload_default_privileges(follower, objects, count, error) &&
		   (!follower->two_way || publish_tables(follower, objects, count, error));
}

static bool
handle_echo(DdlFollower *follower, json_t *body, Error *error)
{
	foreach_json (change, json_object_get(body, "changes"))
	{
		if (!tracking_echo(follower, change, error))
			return false;
	}
	return true;
}

static DdlFollower
make_follower(const DdlOptions *options, Conn *target, const Transaction *transaction)
{
	return (DdlFollower){.name = options->name,
						 .mapping = options->mapping,
						 .copy_new_tables = options->copy_new_tables,
						 .from_trail = options->from_trail,
						 .two_way = options->two_way,
						 .source = options->source,
						 .target = target,
						 .lsn = transaction->lsn};
}

/* Only such a record is this short, which spares the others a second parsing. */
static bool
is_of_rewrite(const Change *record)
{
	int body = relation_column(record->relation, "body");
	Value value = body >= 0 ? record->new_row[body] : (Value){0};

	return value.length > 0 && value.length < LONGEST_REWRITE_RECORD &&
		   strstr(value.text, "\"rewritten\"") != NULL;
}

static bool
handle_each(DdlFollower *follower, bool (*handle)(DdlFollower *, json_t *, Error *),
			const Change *records, int count, Error *error)
{
	bool ok = state_begin_ddl(follower->target, follower->name, follower->lsn, error);
	int last_rewrite = count - 1;

	while (last_rewrite >= 0 && !is_of_rewrite(&records[last_rewrite]))
		last_rewrite--;
	for (int i = 0; ok && i < count; i++)
	{
		json_auto_t *body = record_parse(&records[i], error);

		follower->rewrite_ahead = i < last_rewrite;
		ok = body != NULL && note_layouts(follower, body, error) && handle(follower, body, error);
		arena_reset(&follower->arena);
	}
	arena_free(&follower->arena);
	return ok;
}

/* A record may use the extension that the one before it has created. */
static bool
handle_pinned(DdlFollower *follower, json_t *record, Error *error)
{
	const Mapping *mapping = follower->mapping;
	bool ok;

	follower->mapping = ddl_mapping_pin(mapping, &follower->arena, follower->target, error);
	ok = follower->mapping != NULL && handle_record(follower, record, error);
	follower->mapping = mapping;
	return ok;
}

static bool
handle_or_defer(DdlFollower *follower, json_t *record, Error *error)
{
	bool deferred = false;

	if (!deferral_consider(follower, record, &deferred, error))
		return false;
	follower->after_rewrite = desc_flag(record, "rewritten");
	return deferred || handle_pinned(follower, record, error);
}

/* A body may name what is still to come, and may rely on its caller's search_path. */
static bool
begin_records(DdlFollower *follower, Error *error)
{
	if (mapping_any_subset(follower->mapping, subset_has_marks) != NULL &&
		!shared_ddl_begin(follower->target, true, error))
		return false;
	return conn_run_script(follower->target,
						   "SET LOCAL check_function_bodies = off; SET LOCAL jit = off", error) &&
		   script_target_load(follower->target, false, &follower->script_target, error);
}

bool
ddl_handle_records(void *context, Conn *target, const Transaction *transaction,
				   const Change *records, int count, Error *error)
{
	DdlFollower follower = make_follower(context, target, transaction);
	bool ok;

	follower.may_defer = true;
	ok = begin_records(&follower, error) &&
		 handle_each(&follower, handle_or_defer, records, count, error);

	script_target_release(&follower.script_target);
	return ok;
}

bool
follower_handle_own(const DdlOptions *options, Conn *target, Lsn lsn, json_t *record, Error *error)
{
	DdlFollower follower = make_follower(options, target, &(Transaction){.lsn = lsn});
	bool ok = follower_run_deferred(&follower, true, NULL, error) &&
			  begin_records(&follower, error) && handle_pinned(&follower, record, error);

	script_target_release(&follower.script_target);
	arena_free(&follower.arena);
	return ok;
}

bool
ddl_handle_echo(void *context, Conn *target, const Transaction *transaction, const Change *records,
				int count, Error *error)
{
	DdlFollower follower = make_follower(context, target, transaction);

	return handle_each(&follower, handle_echo, records, count, error) &&
		   tables_take_back(target, follower.name, NULL, error);
}

bool
follower_run_deferred(const DdlFollower *model, bool late_too, bool *any, Error *error)
{
	json_auto_t *entries = deferred_take(model->target, model->name, late_too, error);
	DdlFollower follower = {.name = model->name,
							.mapping = model->mapping,
							.copy_new_tables = model->copy_new_tables,
							.from_trail = model->from_trail,
							.postpones = model->postpones,
							.in_copy = model->in_copy,
							.source = model->source,
							.target = model->target};
	bool empties = false;
	bool ok;

	if (any != NULL)
		*any = json_array_size(entries) > 0;
	if (json_array_size(entries) == 0)
		return entries != NULL;
	ok = begin_records(&follower, error);
	foreach_json (entry, entries)
	{
		follower.lsn = lsn_from(field_text(entry, "lsn"));
		empties |= desc_flag(json_object_get(entry, "record"), "rewritten") && !model->in_copy;
		ok = ok && handle_pinned(&follower, json_object_get(entry, "record"), error);
		arena_reset(&follower.arena);
	}
	script_target_release(&follower.script_target);
	arena_free(&follower.arena);

	if (ok && empties)
		log_warning(
			"DDL cannot wait for a copy, so the rewritten tables that \"status\" names are empty until then");

	/* That transaction has been passed, and cannot be skipped. */
	if (!ok)
		error->lsn = LSN_NONE;
	return ok;
}

bool
ddl_run_deferred(const DdlOptions *options, Conn *target, Error *error)
{
	DdlFollower follower = make_follower(options, target, &(Transaction){0});

	follower.in_copy = true;
	return follower_run_deferred(&follower, false, NULL, error);
}

/* The announcement waits for apply's transaction, and keeps it out. */
bool
ddl_flush_deferred(const DdlOptions *options, Conn *target, Error *error)
{
	DdlFollower follower = make_follower(options, target, &(Transaction){0});
	json_auto_t *entries = deferred_list(target, options->name, error);
	bool ok;

	if (json_array_size(entries) == 0)
		return entries != NULL;
	follower.postpones = true;
	ok = state_begin_marked(target, error) && state_announce(target, options->name, error) &&
		 follower_run_deferred(&follower, true, NULL, error) &&
		 conn_run_script(target, "COMMIT", error);
	conn_rollback(target);
	return ok;
}
