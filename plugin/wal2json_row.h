/*
 * wal2json_row.h
 *		What both versions of wal2json's format say about a row: its columns, types and values.
 */
#ifndef WALFERRY_WAL2JSON_ROW_H
#define WALFERRY_WAL2JSON_ROW_H

#include "format.h"

/* The lists of columns that a change has. */
typedef enum RowPart
{
	PART_COLUMNS,
	PART_IDENTITY,
	PART_PRIMARY_KEY
} RowPart;

/* False, with a warning, for a change that the format has no way to show. */
extern bool wal2json_can_write(const Change *change);

/* The row that has the identity of an update or a delete. */
static inline const Row *
wal2json_identity_row(const Change *change)
{
	return change->old_row != NULL ? change->old_row : change->new_row;
}

static inline bool
wal2json_part_has(RowPart part, const Table *table, const Column *column)
{
	if (part == PART_PRIMARY_KEY)
		return column->is_primary;
	return part == PART_COLUMNS || column->is_key || table->identity == REPLICA_IDENTITY_FULL;
}

extern void wal2json_append_default(StringInfo out, const Column *column);

/* A message's prefix or content, up to its first zero byte. */
extern void wal2json_append_text(StringInfo out, const char *text, int length);

/* In the reader's time zone. */
extern void wal2json_append_commit_time(StringInfo out, const ReorderBufferTXN *txn);

#endif
