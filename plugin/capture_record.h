/*
 * capture_record.h
 *		The records that carry changes from the plugin to change tables.
 *
 * They are written and read by one process in one call, so they are the machine's own structs and
 * datums, with no version. No value is printed and parsed again: that is faster, it cannot fail on
 * a renamed enum label or a new domain constraint, and it runs no code of the table's owner.
 *
 * A message is a run of records, unaligned. Each starts with a CaptureHeader.
 */
#ifndef WALFERRY_CAPTURE_RECORD_H
#define WALFERRY_CAPTURE_RECORD_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

/* The plugin option that asks for these records. Its value lists the source tables' OIDs. */
#define CAPTURE_OPTION "capture"

typedef enum CaptureKind
{
	CAPTURE_BEGIN,	  /* then a CaptureCommit */
	CAPTURE_RELATION, /* then a CaptureShape, its columns, and for the table and each ancestor
					   * an Oid and each column's AttrNumber in that table */
	CAPTURE_INSERT,	  /* then the new row */
	CAPTURE_UPDATE,	  /* then the new row and the old */
	CAPTURE_DELETE,	  /* then the old row */
	CAPTURE_TRUNCATE  /* then "subject" Oids */
} CaptureKind;

typedef struct CaptureHeader
{
	CaptureKind kind;
	uint32 subject; /* the table's OID; the xid of a begin; the table count of a truncate */
} CaptureHeader;

typedef struct CaptureCommit
{
	XLogRecPtr end_lsn;
	TimestampTz time;
} CaptureCommit;

typedef struct CaptureShape
{
	int column_count;
	int ancestor_count;
} CaptureShape;

typedef struct CaptureColumn
{
	Oid base_type;
	int32 typmod;
	int16 length;
	bool by_value;
	bool is_key;
} CaptureColumn;

/* A row is, for each column, a bool that says whether the WAL holds it, then datumSerialize(). */

#endif
