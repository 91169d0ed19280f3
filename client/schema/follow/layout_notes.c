/*
 * The target keeps a note with each table's layout as the target last followed it.
 *
 * A note is a JSON object:
 *		layout
 *		lsn			the layout is known to reflect all DDL that was committed up to here
 *		broken		a record has started from another layout than the last one ended with
 *		mended		the layout was taken from the source, and the recorder may remember an older one
 *		partial		the layout has only the columns that records have told of
 *		refused		the LSN at which the target's table was found not to fit
 *		unfinished	by number, the new columns that still lack their default and NOT NULL
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/missed.h"
#include "state/conflicts.h"
#include "state/state.h"
#include "schema/follow/layouts.sql.h"
#include "schema/follow/layouts_digest.sql.h"

/* *note is NULL, or for the caller to release. */
static bool
read_note(Conn *target, const char *name, Oid table, json_t **note, Error *error)
{
	scoped_text char *text = NULL;
	bool ok = object_note_get(target, name, NOTE_LAYOUT, text_number(table).text, &text, error);

	*note = ok && text != NULL ? json_loads(text, 0, NULL) : NULL;
	return ok;
}

bool
layout_note_write(Conn *target, const char *name, Oid table, json_t *note, Error *error)
{
	char *text = note != NULL ? json_dumps(note, JSON_COMPACT) : NULL;
	bool ok = object_note_set(target, name, NOTE_LAYOUT, text_number(table).text, text, error);

	free(text);
	json_decref(note);
	return ok;
}

Lsn
layout_note_lsn(const json_t *note, const char *field)
{
	return desc_flag(note, field) ? lsn_from(desc_text(note, field)) : LSN_NONE;
}

/*
 * The recorder may not know a column as the last record left it: its transaction began before that,
 * or it could not store what it recorded. The note knows the name that the target's column has.
 * Sets *broken if nothing explains why the two differ.
 */
static bool
recall_columns(DdlFollower *follower, const json_t *note, json_t *change, bool *broken,
			   Error *error)
{
	Description *before = json_object_get(change, "before");
	const Layout *known = layout_of(note);

	desc_foreach_member (json_object_get(change, "after"), column)
	{
		NumberText number = text_number(desc_int(column, "id"));
		json_t *noted = json_object_get(json_object_get(known, "columns"), number.text);
		const char *name = layout_column_name(known, desc_int(column, "id"));
		Description *was = desc_member(before, column, "id");
		bool explained = desc_flag(change, "old_snapshot") || json_equal(noted, layout_of(column));
		bool skipped = false;

		if (name == NULL || json_equal(noted, layout_of(was)) ||
			(!explained && desc_is(was, "name", name)))
			continue;
		if (!explained && !conflicts_any_skipped(follower->target, follower->name,
												 layout_note_lsn(note, "lsn"), &skipped, error))
			return false;
		*broken |= !explained;
		if (skipped)
			continue;
		if (was == NULL)
		{
			if (!desc_flag(before, "members"))
				json_object_set_new(before, "members", json_array());
			was = json_pack("{sOsb}", "id", json_object_get(column, "id"), "unknown", 1);
			json_array_append_new(json_object_get(before, "members"), was);
		}
		desc_set(was, "name", name);
		json_object_set(was, "layout", noted);
	}
	layout_gather(before);
	return true;
}

static bool
follow_note(DdlFollower *follower, json_t *note, json_t *change, Error *error)
{
	const Description *before = json_object_get(change, "before");
	Lsn lsn = layout_note_lsn(note, "lsn");
	bool broken = false;
	json_auto_t *known = NULL;

	if (before != NULL && follower->lsn >= lsn &&
		!recall_columns(follower, note, change, &broken, error))
		return false;
	known = layout_narrow(layout_of(note), layout_of(before));
	if (follower->lsn > lsn && !desc_flag(note, "mended") &&
		(broken || layout_differs(known, layout_of(before))))
		json_object_set_new(note, "broken", json_true());
	if (!desc_flag(note, "broken"))
		desc_set(note, "lsn", lsn_format(Max(lsn, follower->lsn)).text);
	json_object_del(note, "mended");
	layout_update(layout_of(note), change);
	return true;
}

bool
missed_note_change(DdlFollower *follower, json_t *change, Error *error)
{
	Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");
	Oid table = (Oid) desc_int(after != NULL ? after : before, "id");
	json_auto_t *note = NULL;

	if (desc_kind(after != NULL ? after : before) != DESC_TABLE)
		return true;
	/* It is dropped, or the record is of release 0.1.0. */
	if (layout_of(after) == NULL)
		return layout_note_write(follower->target, follower->name, table, NULL, error);
	if (desc_same(before, after, "layout") && desc_same(before, after, "schema"))
		return true;
	if (!read_note(follower->target, follower->name, table, &note, error))
		return false;

	/* Another table may have taken the name that the recorder remembers. */
	if (desc_flag(note, "mended") && before != NULL &&
		follower->lsn >= layout_note_lsn(note, "lsn"))
	{
		desc_set(before, "schema", layout_name(layout_of(note)).schema);
		desc_set(before, "name", layout_name(layout_of(note)).name);
	}
	if (layout_of(note) == NULL || !desc_flag(after, "incomplete"))
	{
		json_decref(note);
		note = json_pack("{sO* ss sb}", "layout", layout_of(after), "lsn",
						 lsn_format(follower->lsn).text, "partial", desc_flag(after, "incomplete"));
	}
	else if (!follow_note(follower, note, change, error))
		return false;
	return layout_note_write(follower->target, follower->name, table, json_incref(note), error);
}

bool
missed_note_rewrite(DdlFollower *follower, Oid table, Error *error)
{
	json_t *note;

	if (!read_note(follower->target, follower->name, table, &note, error))
		return false;
	layout_forget_file(layout_of(note));
	return layout_note_write(follower->target, follower->name, table, note, error);
}

bool
layouts_read_lsn(Conn *source, Lsn *lsn, Error *error)
{
	PGresult *result =
		conn_select(source, error,
					"SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
					" ELSE pg_current_wal_insert_lsn() END");

	if (result != NULL)
		*lsn = lsn_from(result_text(result, 0, 0));
	return conn_discard(result);
}

PGresult *
layouts_read(Conn *source, const char *tables, Error *error)
{
	return conn_select(source, error, layouts_sql, tables);
}

bool
ddl_read_digest(Conn *source, bool recorded, char **digest, Error *error)
{
	scoped_result PGresult *tables =
		conn_select(source, error, layouts_digest_sql, recorded ? "t" : "f");
	scoped_result PGresult *types =
		tables != NULL && !recorded ? types_read_stamps(source, error) : NULL;
	uint64 sum = 0;

	if (tables == NULL || (types == NULL && !recorded))
		return false;
	for (int row = 0; row < PQntuples(types); row++)
		sum += (uint64) result_int(types, row, 1);
	*digest = psprintf("%s " UINT64_FORMAT, result_text(tables, 0, 0), sum);
	return true;
}

void
layout_notes_add(SqlRows *notes, const char *table, const char *layout, Lsn lsn)
{
	scoped_text char *note =
		psprintf("{\"layout\": %s, \"lsn\": \"%s\"}", layout, lsn_format(lsn).text);

	sql_rows_add(notes, table, note);
}

/* Gives these tables, an array of OIDs, a note with the layout that they have now. */
static bool
start_notes(Conn *source, Conn *target, const char *name, const char *tables, Error *error)
{
	scoped_result PGresult *layouts = layouts_read(source, tables, error);
	scoped(sql_rows_free) SqlRows notes = {0};
	Lsn lsn = LSN_NONE;
	bool ok = layouts != NULL && layouts_read_lsn(source, &lsn, error);

	for (int row = 0; row < PQntuples(layouts); row++)
		layout_notes_add(&notes, result_text(layouts, row, 0), result_text(layouts, row, 1), lsn);
	return ok && object_notes_set(target, name, NOTE_LAYOUT, sql_column(&notes, 0),
								  sql_column(&notes, 1), error);
}

bool
ddl_note_layouts(Conn *source, Conn *target, const char *name, bool recorded, Error *error)
{
	scoped_text char *digest = NULL;
	scoped_result PGresult *chunks = NULL;
	bool ok;

	if (ddl_read_digest(source, recorded, &digest, error))
		chunks =
			conn_select(source, error,
						"SELECT array_agg(oid) FROM (SELECT oid, row_number() OVER () FROM pg_class"
						" WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND oid >= 16384) t"
						" GROUP BY row_number / " CppAsString2(LAYOUTS_PER_QUERY));
	ok = chunks != NULL;
	for (int row = 0; ok && row < PQntuples(chunks); row++)
		ok = start_notes(source, target, name, result_text(chunks, row, 0), error);
	return ok && (recorded || types_start_notes(source, target, name, error)) &&
		   note_set(target, name, NOTE_DDL_DIGEST, digest, error);
}
