/*
 * Clears the way for a column's new type, where there is no record of DDL. A migration first drops
 * the indexes and constraints that do not fit that type, but layouts do not show them, so the
 * target still has them and would refuse the change.
 *
 * Only what cannot exist with the new type is dropped, which an empty temporary table tells. So the
 * target's own indexes stay wherever they can. A cutover creates those that the source has again.
 */
#include "postgres_fe.h"

#include "schema/ddl_mapping.h"
#include "schema/follow/missed.h"
#include "schema/follow/obstacles.sql.h"
#include "state/notes.h"

enum
{
	OBSTACLE_LABEL,
	OBSTACLE_DEFINITION,
	OBSTACLE_DROP,
	OBSTACLE_TABLE,
	OBSTACLE_PROBE
};

/* The server evaluates the constant parts of an index's expressions, which are its owner's code. */
static bool
become_owner(Conn *target, const char *table, Error *error)
{
	return conn_discard(
		conn_select(target, error,
					"SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class"
					" WHERE oid = to_regclass($1)",
					table));
}

/* "creation" gives the probe the index or constraint. If that is refused, it counts as fitting. */
static bool
probe(Inspection *self, const char *table, const Description *column, const char *creation,
	  bool *fits, Error *error)
{
	Conn *target = self->target;
	const char *like =
		arena_printf(&self->arena, "CREATE TEMP TABLE walferry_probe (LIKE %s)", table);
	const char *retype =
		sql_format(&self->arena, "ALTER TABLE pg_temp.walferry_probe ALTER %I TYPE %s USING NULL",
				   desc_text(column, "name"), desc_text(column, "type"));
	bool prepared;
	bool retyped;

	if (!conn_run_script(target, "SAVEPOINT probe", error))
		return false;
	prepared = become_owner(target, table, error) && conn_run(target, error, like) &&
			   conn_run(target, error, creation);
	retyped = prepared && conn_run(target, error, retype);
	if (!retyped && !error_is_refusal(error))
		return false;
	*fits = retyped || !prepared || error_is(error, "42501");
	return conn_run_script(target, "ROLLBACK TO probe; RELEASE probe", error);
}

static bool
drop_if_unfit(Inspection *self, const char *table, const Description *column,
			  const PGresult *obstacles, int row, Error *error)
{
	const char *name = self->search->name;
	const char *creation = result_text(obstacles, row, OBSTACLE_PROBE);
	bool replicated = true;
	bool fits = false;

	/* A foreign key from a table that is not replicated is the target's own. */
	if (creation != NULL
			? !probe(self, table, column, creation, &fits, error)
			: !result_has_rows(tracked_within(self->target, name,
											  result_text(obstacles, row, OBSTACLE_TABLE), LSN_NONE,
											  error),
							   &replicated))
		return false;
	if (fits || !replicated)
		return true;
	if (!conn_run(self->target, error, result_text(obstacles, row, OBSTACLE_DROP)))
		return false;
	return state_add_skipped_object(
		self->target, name,
		arena_printf(&self->arena,
					 "dropped %s on the target, since column \"%s\" of %s is now of type %s: %s",
					 result_text(obstacles, row, OBSTACLE_LABEL), desc_text(column, "name"), table,
					 desc_text(column, "type"), result_text(obstacles, row, OBSTACLE_DEFINITION)),
		error);
}

bool
missed_drop_obstacles(Inspection *self, const Suspect *suspect, const Description *table,
					  Error *error)
{
	const Layout *noted = layout_of(suspect->note);
	json_auto_t *mapped = ddl_mapping_object(self->search->mapping, &self->arena, table);
	scoped_text char *name = NULL;

	if (mapped == NULL || self->search->following != FOLLOW_ALL)
		return true;
	name = sql_table(desc_relation(mapped));
	desc_foreach_member (mapped, column)
	{
		int64 number = desc_int(column, "id");
		scoped_result PGresult *obstacles = NULL;

		if (layout_column_name(noted, number) == NULL ||
			!layout_is_retyped(noted, suspect->layout, number))
			continue;
		obstacles = conn_select(self->target, error, obstacles_sql, name, desc_text(column, "name"),
								desc_text(column, "type"));
		if (obstacles == NULL)
			return false;
		for (int row = 0; row < PQntuples(obstacles); row++)
		{
			if (!drop_if_unfit(self, name, column, obstacles, row, error))
				return false;
		}
	}
	return true;
}
