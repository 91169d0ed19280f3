/*
 * change_table.h
 *		Stores rows in a change table, in batches.
 */
#ifndef WALFERRY_CHANGE_TABLE_H
#define WALFERRY_CHANGE_TABLE_H

#include "access/attnum.h"
#include "access/htup.h"
#include "nodes/execnodes.h"

#include "capture_record.h"

typedef struct ChangeTable
{
	Oid source;
	XLogRecPtr start_lsn; /* takes the commits that end after this */
	bool wants_old;
	bool wants_new;
	int64 row_count; /* added since it was opened */

	/* The rest is private. */
	Oid storage_oid;
	Relation storage;
	TupleDesc descriptor;
	int column_count; /* published columns */
	AttrNumber *source_numbers;
	Datum *column_names;
	List *batch; /* of TupleTableSlot */
	EState *executor;
	ResultRelInfo *indexes;
} ChangeTable;

/* Where the published columns are in the rows of one table or partition. */
typedef struct ColumnMap
{
	ChangeTable *table;
	const CaptureColumn *columns;
	int *positions; /* per published column: its place in a row, or -1 if the source has lost it */
	bool *retyped;	/* per published column: logged with another type than it is stored with */
	ExprState **casts; /* per retyped column: made when its first value is stored */
} ColumnMap;

typedef struct Cell
{
	Datum value;
	bool is_null;
	bool is_logged;
	bool is_changed; /* for an update: differs, or may differ, between the two rows */
} Cell;

typedef struct ChangeRow
{
	const char *operation; /* two characters */
	CaptureCommit commit;
	TransactionId xid;
	int64 sequence;
	const Cell *cells; /* NULL for a truncate */
} ChangeRow;

/* "definition" is a row of walferry.change_table. */
extern ChangeTable *change_table_create(HeapTupleHeader definition);

/* Everything below needs it open. */
extern void change_table_open(ChangeTable *table);

/* "numbers" gives each column's attribute number in the change table's source. */
extern ColumnMap *change_table_map(ChangeTable *table, const CaptureColumn *columns,
								   const AttrNumber *numbers, int count);

/* The row waits in the current memory context, which must last until the next flush. */
extern void change_table_add(const ColumnMap *map, const ChangeRow *row);

extern void change_table_flush(ChangeTable *table);
extern void change_table_close(ChangeTable *table);

#endif
