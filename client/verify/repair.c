/*
 * The mismatches stream into a temporary table on the target, and three statements mend them.
 * Target rows are addressed by tableoid and ctid, which picks one of several identical rows and
 * needs no equality operator. The target's view keeps those addresses from being reused, so a row
 * that someone has changed since is simply not found, and the repair is given up.
 */
#include "postgres_fe.h"

#include "catalog/not_valid.h"
#include "verify/verify.h"

#define MATCH " pg_temp.walferry_repair r WHERE t.tableoid = r.relation AND t.ctid = r.place AND "

typedef struct Repair
{
	Conn *writer;
	Pair *pair;
	const TableScan *target;
	StringInfoData sql;
} Repair;

static bool
stage_row(void *context, const char *place, const char *values, Error *error)
{
	Repair *repair = context;
	StringInfo line = &repair->sql;

	resetStringInfo(line);
	appendStringInfo(line, "%s\t%c", place != NULL ? place : "\\N\t\\N",
					 values != NULL ? 't' : 'f');
	if (values != NULL)
		appendStringInfoString(line, values);
	for (int i = 0; values == NULL && i < repair->pair->column_count; i++)
		appendStringInfoString(line, "\t\\N");
	appendStringInfoChar(line, '\n');
	return conn_copy_put(repair->writer, line->data, line->len, error);
}

static bool
begin_staging(Repair *repair, Error *error)
{
	appendStringInfoString(
		&repair->sql, "CREATE TEMP TABLE walferry_repair (relation oid, place tid, wanted boolean");
	for (int i = 0; i < repair->pair->column_count; i++)
		appendStringInfo(&repair->sql, ", v%d text", i);
	appendStringInfoString(
		&repair->sql,
		") ON COMMIT DROP; GRANT SELECT ON pg_temp.walferry_repair TO PUBLIC; COPY pg_temp.walferry_repair FROM STDIN");
	if (repair->target->table->run_as.encoding != NULL)
		appendStringInfo(&repair->sql, " (ENCODING '%s')", repair->target->table->run_as.encoding);
	return conn_run_script(repair->writer, repair->sql.data, error);
}

/* Runs the script that has been built, whose last statement must touch each row of that kind. */
static bool
execute(Repair *repair, Mismatch kind, Error *error)
{
	PGresult *result = conn_script(repair->writer, repair->sql.data, error);
	int64 rows = result != NULL ? result_affected(result) : 0;

	resetStringInfo(&repair->sql);
	if (!conn_discard(result))
		return false;
	if (rows == repair->pair->mismatches[kind])
		return true;
	return error_set_kind(error, ERROR_OUTDATED,
						  "its rows were changed meanwhile, or a trigger passed them over");
}

/* The column's place in the pair, or -1 if only the target has it. */
static int
pair_place(const Repair *repair, const TableColumn *column)
{
	for (int i = 0; i < repair->pair->column_count; i++)
	{
		if (repair->target->columns[i] == column)
			return i;
	}
	return -1;
}

static void
append_value(Repair *repair, int place)
{
	char staged[32];

	snprintf(staged, sizeof(staged), "r.v%d", place);
	table_append_input(&repair->sql, repair->target->columns[place], staged);
}

/*
 * Lists the columns that can be written, by name or as values with that name. The target's own
 * come from the row "t", if they are wanted. Otherwise the added ones get their marks.
 */
static int
append_columns(Repair *repair, bool own, bool values)
{
	const Table *table = repair->target->table;
	int count = 0;

	for (int i = 0; i < table->column_count; i++)
	{
		const TableColumn *column = &table->columns[i];
		int place = pair_place(repair, column);
		const char *mark = subset_mark(repair->target->subset, column->name);

		if (column->generated || (place < 0 && !own && mark == NULL))
			continue;
		appendStringInfoString(&repair->sql, count++ > 0 ? ", " : "");
		if (values && place >= 0)
		{
			append_value(repair, place);
			appendStringInfoString(&repair->sql, " AS ");
		}
		else if (values && !own)
			sql_append(&repair->sql, "%L AS ", mark);
		else if (values)
			appendStringInfoString(&repair->sql, "t.");
		appendStringInfoString(&repair->sql, column->quoted);
	}
	return count;
}

/* Up to and including SELECT. */
static void
append_insert(Repair *repair, bool own)
{
	StringInfo sql = &repair->sql;

	appendStringInfo(sql, "INSERT INTO %s (", repair->target->table->quoted);
	if (append_columns(repair, own, false) > 0)
		appendStringInfoString(sql, ") OVERRIDING SYSTEM VALUE");
	else
		sql->len--;
	appendStringInfoString(sql, " SELECT ");
}

static bool
delete_extra(Repair *repair, Error *error)
{
	const Table *table = repair->target->table;

	appendStringInfo(&repair->sql, "DELETE FROM %s%s t USING" MATCH "NOT r.wanted", table->only,
					 table->quoted);
	return execute(repair, MISMATCH_EXTRA, error);
}

static bool
insert_missing(Repair *repair, Error *error)
{
	append_insert(repair, false);
	append_columns(repair, false, true);
	appendStringInfoString(&repair->sql, " FROM pg_temp.walferry_repair r WHERE r.place IS NULL");
	return execute(repair, MISMATCH_MISSING, error);
}

/* Takes all changed rows out before it puts any back, which the sort sees to. */
static bool
replace_changed(Repair *repair, Error *error)
{
	const Table *table = repair->target->table;

	resetStringInfo(&repair->sql);
	appendStringInfo(&repair->sql,
					 "ROLLBACK TO SAVEPOINT changed; WITH gone AS (DELETE FROM %s%s t USING" MATCH
					 "r.wanted RETURNING ",
					 table->only, table->quoted);
	append_columns(repair, true, true);
	appendStringInfoString(&repair->sql, ") ");
	append_insert(repair, true);
	appendStringInfoString(&repair->sql, "* FROM gone ORDER BY pg_catalog.random()");
	return execute(repair, MISMATCH_CHANGED, error);
}

/* UPDATE cannot hand a unique value from row to row, nor set a GENERATED ALWAYS identity. */
static bool
update_changed(Repair *repair, Error *error)
{
	const Table *table = repair->target->table;
	int count = 0;

	if (!conn_run(repair->writer, error, "SAVEPOINT changed"))
		return false;
	appendStringInfo(&repair->sql, "UPDATE %s%s t SET", table->only, table->quoted);
	for (int i = 0; i < repair->pair->column_count; i++)
	{
		const TableColumn *column = repair->target->columns[i];

		if (column->generated || repair->pair->key[i])
			continue;
		appendStringInfo(&repair->sql, "%s %s = ", count++ > 0 ? "," : "", column->quoted);
		append_value(repair, i);
	}
	appendStringInfoString(&repair->sql, " FROM" MATCH "r.wanted");
	if (count > 0 && execute(repair, MISMATCH_CHANGED, error))
		return true;
	if (count > 0 && !error_is(error, "23505") && !error_is(error, "23P01") &&
		!error_is(error, "428C9"))
		return false;
	return replace_changed(repair, error);
}

static bool
mend_rows(Repair *repair, Error *error)
{
	const int64 *counts = repair->pair->mismatches;

	resetStringInfo(&repair->sql);
	return (counts[MISMATCH_EXTRA] == 0 || delete_extra(repair, error)) &&
		   (counts[MISMATCH_CHANGED] == 0 || update_changed(repair, error)) &&
		   (counts[MISMATCH_MISSING] == 0 || insert_missing(repair, error));
}

static bool
converts_time(const Pair *pair)
{
	for (int i = 0; i < pair->column_count; i++)
	{
		const TableColumn *to = pair->scans[SIDE_TARGET]->columns[i];

		if (column_has_zone(to) && to->base_oid != pair->scans[SIDE_SOURCE]->columns[i]->base_oid)
			return true;
	}
	return false;
}

/* The table's own constraints stay, since dropping one would wait for the lock of the target's
 * view. */
static bool
mend(Repair *repair, Error *error)
{
	const Table *table = repair->target->table;
	Conn *writer = repair->writer;
	/* The values are in the staging table by now, so their encoding does not come into it. */
	RunAs run_as = {table->run_as.role, table->run_as.search_path, NULL,
					table->zoned && !converts_time(repair->pair)};
	scoped_text char *checks = NULL;

	return conn_run(writer, error, "ANALYZE pg_temp.walferry_repair (place, wanted)") &&
		   not_valid_lift(writer, table, false, &checks, error) &&
		   run_as_enter(writer, run_as, error) && mend_rows(repair, error) &&
		   run_as_leave(writer, run_as, error) && not_valid_restore(writer, checks, error) &&
		   conn_run(writer, error, "COMMIT");
}

bool
repair_pair(const Plan *plan, View *views, Pair *pair, int samples, Conn *writer, Error *error)
{
	Repair repair = {.writer = writer, .pair = pair, .target = pair->scans[SIDE_TARGET]};
	int64 staged;
	bool ok;

	initStringInfo(&repair.sql);
	ok = begin_staging(&repair, error) &&
		 narrow_pair(plan, views, pair, samples, stage_row, &repair, error) &&
		 conn_copy_end(writer, &staged, error);
	pair->repaired = ok && mend(&repair, error);
	if (ok && !pair->repaired)
	{
		ok = error->kind == ERROR_OUTDATED || error_is(error, "22") || error_is(error, "23") ||
			 error_is(error, "40") || error_is(error, "P0");
		if (ok)
			pair->problem =
				psprintf("it could not be repaired: %s%s", error->message,
						 repair.target->table->not_valid
							 ? "; resync copies rows past constraints that are NOT VALID"
							 : "");
		conn_rollback(writer);
	}
	pfree(repair.sql.data);
	return ok || error_wrap(error, "could not repair %s", repair.target->table->quoted);
}
