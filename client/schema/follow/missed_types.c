/*
 * Follows enums, composite types and domains where the source has no recorder, since the values in
 * tables depend on them. A type's note is its description as the target last followed it, with the
 * "stamp" that it had then.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "schema/describe.h"
#include "schema/follow/missed.h"
#include "state/state.h"
#include "schema/follow/type_stamps.sql.h"
#include "schema/follow/type_users.sql.h"

PGresult *
types_read_stamps(Conn *source, Error *error)
{
	return conn_select(source, error, type_stamps_sql);
}

/* *type is NULL if it is gone. Any kind of type leads to the same query. */
static bool
describe_type(Conn *source, const PGresult *stamps, int row, Description **type, Error *error)
{
	json_auto_t *like =
		json_pack("{ss sI}", "kind", "enum", "id", (json_int_t) result_int(stamps, row, 0));
	json_auto_t *list = describe_by_oid(source, like, error);

	*type = json_incref(json_array_get(list, 0));
	desc_set(*type, "stamp", result_text(stamps, row, 1));
	return list != NULL;
}

static bool
write_note(Conn *target, const char *name, const Description *type, Error *error)
{
	char *text = json_dumps(type, JSON_COMPACT);
	bool ok = object_note_set(target, name, NOTE_TYPE, text_number(desc_int(type, "id")).text, text,
							  error);

	free(text);
	return ok;
}

bool
types_start_notes(Conn *source, Conn *target, const char *name, Error *error)
{
	scoped_result PGresult *stamps = types_read_stamps(source, error);

	for (int row = 0; row < PQntuples(stamps); row++)
	{
		json_auto_t *type = NULL;

		if (!describe_type(source, stamps, row, &type, error) ||
			(type != NULL && !write_note(target, name, type, error)))
			return false;
	}
	return stamps != NULL;
}

typedef enum Effect
{
	EFFECT_NONE,   /* rows of before and after fit it */
	EFFECT_ROWS,   /* only those of after do */
	EFFECT_VALUES, /* and the same text may mean another value */
} Effect;

static Effect
judge(const Description *before, const Description *after)
{
	Effect effect = EFFECT_NONE;

	if (before == NULL || desc_kind(after) == DESC_DOMAIN)
		return before == NULL ? EFFECT_NONE : EFFECT_ROWS;
	if (desc_kind(after) == DESC_COMPOSITE)
	{
		desc_foreach_member (before, was)
		{
			if (!desc_same(was, desc_member(after, was, "id"), "marks"))
				return EFFECT_VALUES;
		}
		return json_array_size(json_object_get(before, "members")) ==
					   json_array_size(json_object_get(after, "members"))
				   ? EFFECT_NONE
				   : EFFECT_VALUES;
	}
	desc_foreach_member (before, was)
	{
		if (!desc_same(was, desc_member(after, was, "id"), "name"))
			effect =
				Max(effect, desc_member(after, was, "name") != NULL ? EFFECT_VALUES : EFFECT_ROWS);
	}
	return effect;
}

static bool
copy_users(Inspection *self, const Description *type, Error *error)
{
	scoped_result PGresult *tables = conn_select(self->search->source, error, type_users_sql,
												 text_number(desc_int(type, "id")).text);

	for (int row = 0; row < PQntuples(tables); row++)
	{
		if (!missed_replay(self,
						   json_pack("{sI}", "rewritten", (json_int_t) result_int(tables, row, 0)),
						   error))
			return false;
	}
	return tables != NULL;
}

/* A label may take the name of another, so those that change step aside first. */
static bool
free_labels(Inspection *self, Description *before, const Description *after, Error *error)
{
	json_auto_t *original = json_deep_copy(before);

	if (desc_kind(after) != DESC_ENUM)
		return true;
	desc_foreach_member (before, label)
	{
		if (!desc_same(label, desc_member(after, label, "id"), "name"))
			desc_set(label, "name",
					 arena_printf(&self->arena, "walferry_renaming_" INT64_FORMAT,
								  desc_int(label, "id")));
	}
	return missed_replay(
		self, json_pack("{s[{sO sO}]}", "changes", "before", original, "after", before), error);
}

static bool
follow_type(Inspection *self, Description *before, Description *after, Effect effect, Error *error)
{
	MissedSearch *search = self->search;
	bool ok =
		state_announce(self->target, search->name, error) && script_try(self->target, error) &&
		script_end_try(
			self->target,
			(effect != EFFECT_VALUES ||
			 (copy_users(self, after, error) && free_labels(self, before, after, error))) &&
				missed_replay(
					self, json_pack("{s[{sO* sO}]}", "changes", "before", before, "after", after),
					error),
			error);

	if (ok)
		log_info("followed DDL that was not recorded: %s was %s", desc_label(&self->arena, after),
				 before != NULL ? "altered" : "created");

	/* A row or a column that needs it will stop the run. */
	else if (error->kind == ERROR_STOPPED && effect == EFFECT_NONE)
		ok = state_warn(self->target, search->name, error->message, error);
	search->progressed |= ok;
	return ok && write_note(self->target, search->name, after, error);
}

bool
missed_follow_types(Inspection *self, json_t *left, Error *error)
{
	const MissedSearch *search = self->search;
	scoped_result PGresult *stamps = types_read_stamps(search->source, error);
	scoped_result PGresult *notes = NULL;
	scoped_string(oids);

	for (int row = 0; row < PQntuples(stamps); row++)
		sql_array_add(&oids, result_text(stamps, row, 0));
	if (stamps == NULL || !layouts_read_lsn(search->source, &self->lsn, error) ||
		(notes = object_notes_get(self->target, search->name, NOTE_TYPE, sql_array(&oids),
								  error)) == NULL)
		return false;
	for (int row = 0; row < PQntuples(notes); row++)
	{
		json_auto_t *before = json_loads(PQgetvalue(notes, row, 1), 0, NULL);
		json_auto_t *after = NULL;
		const char *oid = result_text(stamps, row, 0);
		const char *stamp = result_text(stamps, row, 1);

		if (desc_is(before, "stamp", stamp))
			continue;
		if (!describe_type(search->source, stamps, row, &after, error))
			return false;
		if (after == NULL)
			continue;
		if (judge(before, after) == EFFECT_ROWS && search->failed == InvalidOid &&
			!desc_is(search->suspects, oid, stamp))
			desc_set(left, oid, stamp);
		else if (!follow_type(self, before, after, judge(before, after), error))
			return false;
	}
	return true;
}
