/*
 * table.h
 *		What the stream needs to know about a table, read once from the catalog.
 */
#ifndef WALFERRY_TABLE_H
#define WALFERRY_TABLE_H

#include "utils/relcache.h"

#include "options.h"
#include "value.h"

typedef struct Column
{
	int position;	   /* in the rows of the WAL, from 0 */
	AttrNumber number; /* in the table that the stream names */
	bool is_key;
	bool is_generated;
	bool not_null;
	bool is_primary;	/* only with wal2json's include-pk */
	char *default_tree; /* only with its include-default */
	Oid type;
	int32 typmod;
	int16 length;
	bool by_value;
	ValueWriter writer;
	char *name;
	StringInfo json_name; /* string tokens, with their quotes */
	StringInfo json_type;
} Column;

/*
 * A partition that is shown as its root takes the root's OID, names and column order. The identity
 * and key stay its own, because they decide what the WAL holds.
 */
typedef struct Table
{
	Oid oid;
	uint64 serial; /* tells cached descriptions apart; 0 for any other */
	char identity; /* as pg_class.relreplident */
	List *ancestors;
	char *schema;
	char *name;
	StringInfo json_schema;
	StringInfo json_name;
	int column_count;
	Column *columns;
	int key_count;
	Column **key;			 /* in index order; under REPLICA IDENTITY FULL, the primary key */
	StringInfo json_lineage; /* [["schema","table"],...] of its ancestors, if that is asked for */
	XLogRecPtr start;		 /* see TableStart */
	const FilterOption *filter_option; /* or NULL */
	struct RowFilter *filter;		   /* compiled at its first use */
	bool warned;					   /* for the format to use */
} Table;

/* The OIDs of a partition's ancestors, the root last. NIL for any other table. */
extern List *table_ancestors(Relation relation);

/* Whether the options select this table. */
extern bool table_is_wanted(Relation relation, const List *ancestors, const Options *options);

/* Allocates in the current memory context. */
extern Table *table_describe(Relation relation, const List *ancestors, bool as_root,
							 const Options *options);

#endif
