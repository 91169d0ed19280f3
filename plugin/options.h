/*
 * options.h
 *		The options that a reader passes to the plugin.
 */
#ifndef WALFERRY_OPTIONS_H
#define WALFERRY_OPTIONS_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "pattern.h"
#include "wal2json_options.h"

typedef enum FormatKind
{
	FORMAT_JSON,
	FORMAT_COMPACT,
	FORMAT_WAL2JSON
} FormatKind;

typedef enum Operation
{
	OPERATION_INSERT,
	OPERATION_UPDATE,
	OPERATION_DELETE,
	OPERATION_TRUNCATE,
	OPERATION_COUNT
} Operation;

typedef struct FilterOption
{
	PatternList *tables;
	Node *expression; /* as the grammar gives it */
} FilterOption;

/* A table whose changes are not wanted if they commit up to this LSN. */
typedef struct TableStart
{
	Oid oid;
	XLogRecPtr lsn;
} TableStart;

/* All zeroes are the defaults. */
typedef struct Options
{
	FormatKind format;
	Wal2jsonOptions wal2json;
	bool skipped[OPERATION_COUNT];
	PatternList *include_tables; /* NULL includes everything */
	PatternList *exclude_tables;
	PatternList *exclude_columns;
	List *capture_tables; /* OIDs; selects the format that fills change tables */
	List *row_filters;	  /* of FilterOption */
	List *table_starts;	  /* of TableStart, by OID */
	bool lineage;		  /* the compact format names a partition's ancestors */
	bool numbers_as_strings;
	bool nested_json;
	bool positions;
	bool messages;
	bool partition_root;
	bool local_only;		/* origin=none */
	bool database_encoding; /* encoding=database */
	bool send_buffer;
	bool large_values; /* the reader takes large values in pieces */
	bool streaming;	   /* and transactions that are still open */
} Options;

/*
 * Reads a list of DefElem. An unknown, repeated or invalid option raises an error. "plugin" is the
 * name by which the slot knows this library.
 */
extern void options_parse(Options *options, const List *given, const char *plugin);

/* The LSN of the table's TableStart, or InvalidXLogRecPtr. */
extern XLogRecPtr options_table_start(const Options *options, Oid table);

#endif
