/*
 * Every transition of a table's status.
 *
 *           created_by_ddl, keep_rows
 *       .-------------------------------------------.
 *       |       created_by_copy,                    |
 *       |       emptied, copy_progressed    copied  v
 *    PENDING ---------------------> COPYING -----> READY ---------------.
 *     ^   ^                          ^   |         ^ ^ |                |
 *     |   |                  emptied |   |  copied | | | merge_again    | copy_again
 *     |   |                          |   |         | | v                |
 *     |   |                          |   |         | MERGING -----------+
 *     |   |                          |   v         |                    |
 *     |   '-- start_over ---------->  STALE -------'<-------------------'
 *     |                                 ^
 *     '-------- take_back -- IGNORED ---'
 *
 * leave_out and start_over lead from any status, as merge_again does. copy_as_existing and retarget
 * lead back to PENDING, and abandon_copy from COPYING or READY to STALE or IGNORED.
 *
 * Only a READY table gets changes: those that commit after its copy LSN. The changes that another
 * one misses are in the snapshot of its copy, which is taken later. So it is always safe to leave
 * READY, and a table enters it only in the transaction that gives it its rows.
 *
 * A copy beside apply ends in CATCHUP, from where caught_up leads to READY, and abandon_catchup to
 * STALE: see beside.h.
 *
 * A READY table may be behind, and then gets no changes either: see unkeyed.h.
 *
 * The waiting ones differ in what becomes of the target's rows. For a PENDING table --existing-rows
 * decides; a STALE one is emptied; a MERGING one is written over. A COPYING one is emptied if the
 * copy had found it empty. Emptying asks sharing.h first.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "state/tables.h"
#include "state/fragments.h"

/* It is new to its target, or that holds the rows of an earlier table, which are to go. */
void
table_start_over(TrackedTable *table, bool replaces_rows)
{
	table->status = replaces_rows ? TABLE_STALE : TABLE_PENDING;
	table->copy_lsn = LSN_NONE;
	table->was_filled = false;
}

/* The config sends it elsewhere now. */
void
table_retarget(TrackedTable *table, TableName target)
{
	bool ignored = table->status == TABLE_IGNORED;

	table->target = target;
	table_start_over(table, false);
	if (ignored)
		table_leave_out(table);
}

/* The stream has its creation and every row, so it needs no copy. */
void
table_created_by_ddl(TrackedTable *table)
{
	table->status = TABLE_READY;
}

/* After the first copy it must not be pending, which a run with "keep" would leave empty. */
void
table_created_by_copy(TrackedTable *table, bool first_copy)
{
	table->status = first_copy ? TABLE_PENDING : TABLE_COPYING;
}

/* --existing-rows keep: the user vouches for the target's rows as of this position. */
void
table_keep_rows(TrackedTable *table, Lsn position)
{
	Assert(table->status == TABLE_PENDING);
	table->status = TABLE_READY;
	table->copy_lsn = position;
}

/* Its rows have changed in a way that the stream does not show, or the user has asked for it. */
void
table_copy_again(TrackedTable *table)
{
	table->status = TABLE_STALE;
}

/* Its next copy treats the rows that are there as any others. */
void
table_copy_as_existing(TrackedTable *table)
{
	table->status = TABLE_PENDING;
}

/* resync --merge. */
void
table_merge_again(TrackedTable *table)
{
	table->status = TABLE_MERGING;
}

/* It is gone from the source, or the config does not take it. Its rows stay on the target. */
void
table_leave_out(TrackedTable *table)
{
	table->was_filled = tracked_has_rows(table);
	table->status = TABLE_IGNORED;
}

/* What it had on the target is out of date by now. */
void
table_take_back(TrackedTable *table)
{
	Assert(table->status == TABLE_IGNORED);
	table->status = tracked_has_rows(table) ? TABLE_STALE : TABLE_PENDING;
}

bool
tables_emptied(Conn *target, const char *name, TableName emptied, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.tables SET status = 'copying', from_empty = true"
					" WHERE name = $1 AND (target_schema, target_table) = ($2, $3)"
					" AND status IN ('pending', 'copying', 'stale')",
					name, emptied.schema, emptied.name);
}

/* It leaves alone a table that a worker has just made ready. */
bool
tables_copy_progressed(Conn *target, const char *name, const SqlRows *rows, Error *error)
{
	return conn_run(
		target, error,
		"WITH free AS (SELECT source_oid FROM walferry_state.tables WHERE name = $1"
		"  AND source_oid = ANY ($2) AND status NOT IN ('ready', 'catchup') FOR UPDATE SKIP LOCKED)"
		" UPDATE walferry_state.tables t SET bytes_copied = w.bytes, rows_copied = w.rows,"
		"  status = CASE status WHEN 'pending' THEN 'copying' ELSE status END"
		" FROM unnest($2::oid[], $3::bigint[], $4::bigint[]) w (source_oid, bytes, rows)"
		"  JOIN free USING (source_oid) WHERE t.name = $1 AND t.source_oid = w.source_oid",
		name, sql_column(rows, 0), sql_column(rows, 1), sql_column(rows, 2));
}

bool
table_copied(Conn *target, const char *name, Oid table, TableStatus status, Lsn lsn,
			 bool from_empty, int64 rows, Error *error)
{
	return conn_run(
		target, error,
		"WITH caught_up AS (DELETE FROM walferry_state.notes WHERE name = $1 AND key = '" BEHIND_PREFIX
		"' || $2::oid::text),"
		" turn AS (UPDATE walferry_state.notes SET value = now + CASE WHEN value::bigint BETWEEN 1 AND now"
		"  THEN greatest(10, 9 * (now - value::bigint)) ELSE 0 END FROM int8(extract(epoch FROM clock_timestamp())) now"
		"  WHERE name = $1 AND key = '" UNKEYED_PREFIX "' || $2::oid::text AND "
		"EXISTS (SELECT FROM walferry_state.notes WHERE name = $1 AND key = '" BEHIND_PREFIX
		"' || $2::oid::text)) "
		"UPDATE walferry_state.tables SET status = $6, copy_lsn = $3, from_empty = $4,"
		" bytes_copied = bytes_total, rows_copied = $5 WHERE name = $1 AND source_oid = $2",
		name, text_number(table).text, lsn_format(lsn).text, from_empty ? "t" : "f",
		text_number(rows).text, status == TABLE_READY ? "ready" : "catchup");
}

bool
tables_fall_behind(Conn *target, const char *name, const char *oids, Lsn lsn, Error *error)
{
	return conn_run(
		target, error,
		"UPDATE walferry_state.tables SET status = 'catchup', copy_lsn = $3 WHERE name = $1 AND status = 'ready' AND source_oid = ANY ($2)",
		name, oids, lsn_format(lsn).text);
}

bool
tables_caught_up(Conn *target, const char *name, Error *error)
{
	return conn_run(
		target, error,
		"UPDATE walferry_state.tables SET status = 'ready' WHERE name = $1 AND status = 'catchup'",
		name);
}

bool
tables_abandon_catchup(Conn *target, const char *name, const char *oids, Error *error)
{
	return conn_run(
		target, error,
		"UPDATE walferry_state.tables SET status = 'stale' WHERE name = $1 AND status = 'catchup'"
		" AND ($2::oid[] IS NULL OR source_oid = ANY ($2))",
		name, oids);
}

/* Tables that held rows before stay ready, and so hold the position back. */
bool
tables_abandon_copy(Conn *target, const char *name, const char *oids, Error *error)
{
	return conn_run(target, error,
					"UPDATE walferry_state.tables SET status = CASE WHEN source_oid IN"
					" (SELECT unnest($2::oid[])) THEN 'stale' ELSE 'ignored' END"
					" WHERE name = $1 AND from_empty AND status IN ('copying', 'ready')",
					name, oids);
}

bool
tables_copy_again(Conn *target, const char *name, TableName written_to, Oid table, Oid *any,
				  Error *error)
{
	PGresult *stale = conn_select(
		target, error,
		"UPDATE walferry_state.tables SET status = 'stale' WHERE name = $1 AND status IN ('ready', 'stale', 'catchup')"
		" AND (target_schema, target_table) = ($2, $3) AND $4::oid IN (0, source_oid) RETURNING source_oid",
		name, written_to.schema, written_to.name, text_number(table).text);

	*any = PQntuples(stale) > 0 ? (Oid) result_int(stale, 0, 0) : InvalidOid;
	return conn_discard(stale);
}
