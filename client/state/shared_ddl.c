/*
 * The notes are "ddl shared DIGEST", with a count, an OID and perhaps "renames"; and "ddl column
 * OID NUMBER", with a name, and "ddl dropped OID NUMBER", of a column of the root of a partition
 * tree.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "state/fragments.h"
#include "state/note_drop.sql.h"
#include "state/renames_pending.sql.h"
#include "state/shared_ddl.h"
#include "state/shared_turn.sql.h"

#define SOURCES "(SELECT name FROM walferry_state.notes WHERE key = 'subsets')"
#define THE_COLUMN                                                                                 \
	" FROM pg_attribute WHERE attrelid = coalesce(pg_partition_root(to_regclass($2)), to_regclass($2)) AND attname = $3"
#define NAME_KEY "concat('ddl column ', attrelid, ' ', attnum)"

const char shared_ddl_turn_sql[] = "SELECT pg_advisory_xact_lock(" LOCK_SHARED_DDL ")";

bool
shared_ddl_begin(Conn *target, bool for_transaction, Error *error)
{
	return conn_run(target, error,
					for_transaction ? shared_ddl_turn_sql
									: "SELECT pg_advisory_lock(" LOCK_SHARED_DDL ")");
}

bool
shared_ddl_end(Conn *target, Error *error)
{
	return conn_run(target, error, "SELECT pg_advisory_unlock(" LOCK_SHARED_DDL ")");
}

bool
shared_ddl_look(Conn *target, const char *name, const char *digest, const char *relation,
				Arena *arena, Turn *turn, Error *error)
{
	PGresult *result = conn_select(target, error, shared_turn_sql, name, digest, relation);

	if (result != NULL)
		*turn = (Turn){result_bool(result, 0, 0),
					   result_bool(result, 0, 1),
					   {arena_strdup(arena, result_text(result, 0, 2)),
						arena_strdup(arena, result_text(result, 0, 3))}};
	return conn_discard(result);
}

bool
shared_ddl_count(Conn *target, const char *name, const char *digest, const char *relation,
				 bool renames, Error *error)
{
	return conn_run(
			   target, error,
			   "INSERT INTO walferry_state.notes AS n VALUES ($1, 'ddl shared ' || $2, concat('1 ', to_regclass($3)::oid, $4::text))"
			   " ON CONFLICT (name, key) DO UPDATE SET value = concat(split_part(n.value, ' ', 1)::bigint + 1, ' ', to_regclass($3)::oid, $4)",
			   name, digest, relation, renames ? " renames" : "") &&
		   conn_run(
			   target, error,
			   "DELETE FROM walferry_state.notes WHERE name IN " SOURCES
			   " AND key = 'ddl shared ' || $1"
			   " AND (SELECT count(DISTINCT coalesce(split_part(value, ' ', 1), '0')) FROM " SOURCES
			   " s"
			   "  LEFT JOIN walferry_state.notes n ON (n.name, key) = (s.name, 'ddl shared ' || $1)) = 1",
			   digest);
}

PGresult *
shared_ddl_renames_pending(Conn *target, const char *name, Error *error)
{
	PGresult *result =
		conn_select(target, error, "SELECT WHERE to_regclass('walferry_state.notes') IS NOT NULL");

	if (PQntuples(result) == 0)
		return result;
	PQclear(result);
	return conn_select(target, error, renames_pending_sql, name);
}

json_t *
shared_names_load(Conn *target, const char *name, Error *error)
{
	scoped_result PGresult *result = conn_select(
		target, error,
		"SELECT coalesce(json_object_agg(relid::oid, names), '{}') FROM (SELECT attrelid, json_object_agg(value, attname)"
		"  FROM walferry_state.notes, string_to_array(key, ' ') words JOIN pg_attribute"
		"   ON CASE words[2] WHEN 'column' THEN (attrelid, attnum) = (words[3]::oid, words[4]::int2) END"
		"  WHERE name = $1 AND starts_with(key, 'ddl column ') AND NOT attisdropped AND value <> attname GROUP BY 1) r (root, names),"
		" LATERAL (SELECT root::regclass UNION SELECT relid FROM pg_partition_tree(root)) t (relid)",
		name);

	return result != NULL ? json_loads(result_text(result, 0, 0), 0, NULL) : NULL;
}

const char *
shared_name(const json_t *names, Oid table, const char *column)
{
	const char *present = column != NULL && json_object_size(names) > 0
							  ? field_text(json_object_get(names, text_number(table).text), column)
							  : NULL;

	return present != NULL ? present : column;
}

/* The new generation makes their apply read the names before it writes again. */
bool
shared_names_keep(Conn *target, const char *name, const char *relation, const char *column,
				  Error *error)
{
	return conn_run(
		target, error,
		"WITH kept AS (INSERT INTO walferry_state.notes SELECT s.name, " NAME_KEY ", attname"
		"  FROM " SOURCES " s, (SELECT *" THE_COLUMN
		") a WHERE s.name <> $1 AND NOT EXISTS (SELECT FROM walferry_state.notes"
		"   WHERE (name, key) = (s.name, concat('ddl dropped ', attrelid, ' ', attnum))) ON CONFLICT DO NOTHING)"
		" UPDATE walferry_state.replications SET generation = generation + 1 WHERE name <> $1 AND name IN " SOURCES,
		name, relation, column);
}

bool
shared_names_set(Conn *target, const char *name, const char *relation, const char *column,
				 const char *own, Error *error)
{
	return conn_run(
		target, error,
		"WITH gone AS (DELETE FROM walferry_state.notes WHERE name = $1 AND key = (SELECT " NAME_KEY
			THE_COLUMN ")"
		"  AND ($4::text <> $3::text) IS NOT TRUE)"
		" INSERT INTO walferry_state.notes SELECT $1, " NAME_KEY ", $4" THE_COLUMN
		" AND $4 <> $3::text"
		" ON CONFLICT (name, key) DO UPDATE SET value = $4",
		name, relation, column, own);
}

bool
shared_names_forget(Conn *target, const char *name, Error *error)
{
	return conn_run(
		target, error,
		"DELETE FROM walferry_state.notes WHERE name = $1 AND starts_with(key, 'ddl column ')",
		name);
}

bool
shared_ddl_drop_column(Conn *target, const char *name, const char *relation, const char *column,
					   bool *last, Error *error)
{
	PGresult *result =
		conn_select(target, error, note_drop_sql, name, relation, column, FOREIGN_ROWS_PREFIX);

	*last = result != NULL && result_bool(result, 0, 0);
	return conn_discard(result) && shared_names_set(target, name, relation, column, NULL, error);
}

bool
shared_ddl_find_dropped(Conn *target, const char *name, const char *relation, const char *column,
						char **aside, Error *error)
{
	return result_copy(
		conn_select(
			target, error,
			"SELECT concat(left(attname, 12), '_dropped_', attnum)" THE_COLUMN
			" AND EXISTS (SELECT FROM walferry_state.notes WHERE (name, key) = ($1, concat('ddl dropped ', attrelid, ' ', attnum)))",
			name, relation, column),
		aside);
}
