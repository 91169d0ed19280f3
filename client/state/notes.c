#include "postgres_fe.h"

#include "state/notes.h"
#include "state/state.h"
#include "state/fragments.h"

#define VALIDATE_KEY(table, constraint) "'ddl validate ' || " table "::oid || ' ' || " constraint

/* All of these are stored. */
static const char *const keys[] = {[NOTE_DDL] = "ddl",
								   [NOTE_TWO_WAY] = "two-way",
								   [NOTE_MAPPED] = "mapped",
								   [NOTE_REVERSED] = "reversed",
								   [NOTE_REVERSES] = "reverses",
								   [NOTE_TRAIL_ID] = "trail.id",
								   [NOTE_TRAIL_COPIED] = "trail.copied",
								   [NOTE_SEARCH_PATHS] = "source.search-paths",
								   [NOTE_ROLES] = "roles",
								   [NOTE_FOLLOWS_CATALOG] = "follows-catalog",
								   [NOTE_RECOVERING] = "recovering",
								   [NOTE_FIRST_OID] = "first-oid",
								   [NOTE_CUT_OVER] = "cut-over",
								   [NOTE_COPY_SCHEMA] = "copy.schema",
								   [NOTE_COPY_SHAPES] = "copy.shapes",
								   [NOTE_SPOOL] = "spool",
								   [NOTE_SPOOLED] = "spooled",
								   [NOTE_COPY_TARGETS] = "copy.targets",
								   [NOTE_TRAIL_PATTERNS] = "trail.patterns",
								   [NOTE_TRAIL_NAMES] = "trail.names",
								   [NOTE_SUBSETS] = "subsets",
								   [NOTE_PROGRESS] = "progress",
								   [NOTE_DDL_DIGEST] = "ddl digest"};
static const char *const prefixes[] = {[NOTE_FOREIGN_ROWS] = FOREIGN_ROWS_PREFIX,
									   [NOTE_BORROWED] = "ddl borrowed ",
									   [NOTE_LEFT_BEHIND] = "ddl left ",
									   [NOTE_LAYOUT] = LAYOUT_PREFIX,
									   [NOTE_TYPE] = "ddl type ",
									   [NOTE_SEQUENCE] = "sequence ",
									   [NOTE_LARGE_OBJECT] = "large-object "};

/* What follows it only keeps the keys apart. */
static const char skipped_prefix[] = "omitted ";

const char *
note_key(Note note)
{
	return keys[note];
}

static PGresult *
get(Conn *target, const char *name, const char *prefix, const char *object, Error *error)
{
	return conn_select(target, error,
					   "SELECT value FROM walferry_state.notes WHERE name = $1 AND key = $2 || $3",
					   name, prefix, object);
}

/* Gives a row if it has removed one. */
static PGresult *
set(Conn *target, const char *name, const char *prefix, const char *object, const char *value,
	Error *error)
{
	if (value == NULL)
		return conn_select(
			target, error,
			"DELETE FROM walferry_state.notes WHERE name = $1 AND key = $2 || $3 RETURNING 1", name,
			prefix, object);
	return conn_select(target, error,
					   "INSERT INTO walferry_state.notes VALUES ($1, $2 || $3, $4)"
					   " ON CONFLICT (name, key) DO UPDATE SET value = $4",
					   name, prefix, object, value);
}

bool
note_get(Conn *target, const char *name, Note note, char **value, Error *error)
{
	return result_copy(get(target, name, keys[note], "", error), value);
}

bool
note_set(Conn *target, const char *name, Note note, const char *value, Error *error)
{
	return conn_discard(set(target, name, keys[note], "", value, error));
}

bool
object_note_get(Conn *target, const char *name, ObjectNote note, const char *object, char **value,
				Error *error)
{
	return result_copy(get(target, name, prefixes[note], object, error), value);
}

bool
object_note_set(Conn *target, const char *name, ObjectNote note, const char *object,
				const char *value, Error *error)
{
	return conn_discard(set(target, name, prefixes[note], object, value, error));
}

bool
object_note_take(Conn *target, const char *name, ObjectNote note, const char *object, bool *found,
				 Error *error)
{
	return result_has_rows(set(target, name, prefixes[note], object, NULL, error), found);
}

PGresult *
object_notes_get(Conn *target, const char *name, ObjectNote note, const char *objects, Error *error)
{
	return conn_select(
		target, error,
		"SELECT object, (SELECT value FROM walferry_state.notes WHERE name = $1 AND key = $2 || object)"
		" FROM unnest($3::text[]) WITH ORDINALITY o (object, place) ORDER BY place",
		name, prefixes[note], objects);
}

bool
object_notes_set(Conn *target, const char *name, ObjectNote note, const char *objects,
				 const char *values, Error *error)
{
	if (values == NULL)
		return conn_run(
			target, error,
			"DELETE FROM walferry_state.notes WHERE name = $1 AND key IN (SELECT $2 || unnest($3::text[]))",
			name, prefixes[note], objects);
	return conn_run(
		target, error,
		"INSERT INTO walferry_state.notes SELECT $1, $2 || unnest($3::text[]), unnest($4::text[])"
		" ON CONFLICT (name, key) DO UPDATE SET value = excluded.value",
		name, prefixes[note], objects, values);
}

PGresult *
object_notes_list(Conn *target, const char *name, ObjectNote note, const char *after, int most,
				  Error *error)
{
	return conn_select(
		target, error,
		"SELECT array_agg(substr(key, length($2) + 1)), substr(max(key), length($2) + 1)"
		" FROM (SELECT key FROM walferry_state.notes WHERE name = $1 AND key > $2 || $3"
		"  AND starts_with(key, $2) ORDER BY key LIMIT $4) batch",
		name, prefixes[note], after, text_number(most).text);
}

bool
notes_adopt_large_objects(Conn *target, const char *name, Error *error)
{
	return conn_run(target, error,
					"INSERT INTO walferry_state.notes SELECT $1, $2 || oid::text, ''"
					" FROM pg_largeobject_metadata ON CONFLICT DO NOTHING",
					name, prefixes[NOTE_LARGE_OBJECT]);
}

bool
notes_any_cut_over(Conn *target, bool *any, Error *error)
{
	return result_has_rows(conn_select(target, error,
									   "SELECT FROM walferry_state.notes WHERE key = $1 LIMIT 1",
									   keys[NOTE_CUT_OVER]),
						   any);
}

bool
state_add_skipped_object(Conn *target, const char *name, const char *message, Error *error)
{
	return state_warn(target, name, message, error) &&
		   conn_run(
			   target, error,
			   "INSERT INTO walferry_state.notes"
			   " VALUES ($1, $2 || encode(sha256(textsend($3)), 'hex'), $3) ON CONFLICT DO NOTHING",
			   name, skipped_prefix, message);
}

bool
state_list_skipped_objects(Conn *target, const char *name, char **messages, Error *error)
{
	return result_copy(
		conn_select(target, error,
					"SELECT string_agg(DISTINCT value, chr(10) ORDER BY value)"
					" FROM walferry_state.notes WHERE name = $1 AND starts_with(key, $2)",
					name, skipped_prefix),
		messages);
}

/* Release 0.1.0 did not note it, but it made its schema before anything else. */
bool
state_first_oid(Conn *target, const char *name, Oid *oid, Error *error)
{
	PGresult *result = conn_select(
		target, error,
		"SELECT coalesce((SELECT value::oid FROM walferry_state.notes WHERE name = $1 AND key = $2),"
		" 'walferry_state'::regnamespace::oid)",
		name, keys[NOTE_FIRST_OID]);

	*oid = result != NULL ? (Oid) result_int(result, 0, 0) : InvalidOid;
	return conn_discard(result);
}

bool
put_off_validation(Conn *target, const char *name, const char *table, const char *constraint,
				   Error *error)
{
	return conn_run(
		target, error,
		"INSERT INTO walferry_state.notes"
		" VALUES ($1, " VALIDATE_KEY("$2::regclass", "$3") ", '') ON CONFLICT DO NOTHING",
		name, table, constraint);
}

bool
put_off_constraint(Conn *target, const char *name, const char *table, const char *constraint,
				   const char *definition, const char *comment, Error *error)
{
	return conn_run(target, error,
					"INSERT INTO walferry_state.notes VALUES ($1, " VALIDATE_KEY(
						"$2::regclass",
						"$3") ","
							  " json_build_array($2::regclass::oid, $3::text, $4::text, $5::text))"
							  " ON CONFLICT (name, key) DO UPDATE SET value = excluded.value",
					name, table, constraint, definition, comment);
}

bool
put_off_rename(Conn *target, const char *name, const char *table, const char *constraint,
			   const char *renamed, Error *error)
{
	return conn_run(
		target, error,
		"UPDATE walferry_state.notes SET key = " VALIDATE_KEY(
			"$2::regclass", "$4") " WHERE name = $1 AND key = " VALIDATE_KEY("$2::regclass", "$3"),
		name, table, constraint, renamed);
}

bool
put_off_refresh(Conn *target, const char *name, const char *view, bool wanted, Error *error)
{
	return conn_run(
		target, error,
		wanted ? "INSERT INTO walferry_state.notes"
				 " VALUES ($1, 'ddl refresh ' || $2::regclass::oid, '') ON CONFLICT DO NOTHING"
			   : "DELETE FROM walferry_state.notes"
				 " WHERE name = $1 AND key = 'ddl refresh ' || $2::regclass::oid",
		name, view);
}

bool
put_off_is_due(Conn *target, const char *name, bool *due, Error *error)
{
	return result_has_rows(
		conn_select(
			target, error,
			"SELECT FROM walferry_state.notes WHERE " PUT_OFF
			" AND NOT EXISTS (SELECT FROM " WAITING_TABLES
			") AND NOT EXISTS (SELECT FROM walferry_state.tables"
			" JOIN walferry_state.replications USING (name) WHERE name = $1 AND status = 'ready' AND copy_lsn > position)",
			name),
		due);
}

PGresult *
put_off_take(Conn *target, const char *name, Error *error)
{
	/* clang-format off */
	static const char take[] =
		"WITH note AS (DELETE FROM walferry_state.notes WHERE " PUT_OFF " RETURNING key, value)"
		" SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %I', conrelid::regclass, conname), 0::oid, NULL, NULL"
		"  FROM note JOIN pg_constraint k ON key = " VALIDATE_KEY("conrelid", "conname")
		"  WHERE NOT to_jsonb(k) @> '{\"conenforced\": false}'"
		" UNION ALL SELECT format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L',"
		"   c.oid::regclass, k ->> 1, k ->> 2, k ->> 3), 0, NULL, NULL"
		"  FROM (SELECT nullif(value, '')::json FROM note) n (k) JOIN pg_class c ON c.oid = (k ->> 0)::oid"
		"  WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = k ->> 1)"
" UNION ALL SELECT 'REFRESH MATERIALIZED VIEW ' || c.oid::regclass, c.oid, nspname, relname"
		"  FROM note JOIN pg_class c ON key = 'ddl refresh ' || c.oid"
		"  JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'm' ORDER BY 2";
	/* clang-format on */

	return conn_select(target, error, take, name);
}
