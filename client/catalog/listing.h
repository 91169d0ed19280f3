/*
 * The user's tables on a server. One round trip, under the caller's snapshot if it has one.
 */
#ifndef CATALOG_LISTING_H
#define CATALOG_LISTING_H

#include "catalog/run_as.h"

/* Whether the relation with this OID is partitioned by a hash that depends on OIDs. */
#define HASHES_OIDS(oid)                                                                           \
	"EXISTS (SELECT FROM pg_partitioned_table JOIN pg_opclass o ON o.oid = ANY (partclass)"        \
	" WHERE partrelid = " oid " AND partstrat = 'h'"                                               \
	" AND opcintype = ANY ('{anyenum,anyarray,anyrange,record}'::regtype[]))"

typedef struct ListedColumn
{
	const char *name;
	Oid base_oid; /* its type, under any domains */
	bool generated;
} ListedColumn;

typedef struct ListedTable
{
	TableName table;
	Oid oid;
	Lineage lineage;
	bool included;	  /* set by mapping_list_tables */
	bool partitioned; /* it has no rows of its own */
	bool unlogged;
	bool row_security; /* policies would hide rows from this role */
	char identity;	   /* pg_class.relreplident */
	bool has_key;	   /* the identity is a usable index, or FULL with a usable primary key */
	int64 pages;	   /* the planner's estimate, or once it is offered the heap's */

	/*
	 * The highest level of its lineage that is partitioned by a hash which depends on OIDs, as that
	 * of an enum does; or 0. Another cluster puts a row in another partition, so rows go through
	 * that.
	 */
	int hashed_level;

	bool in_extension;
	/*
	 * For an extension's configuration table, what picks the user's rows: "WHERE ..." or "" for
	 * all. NULL for other tables. An extension's other tables are not listed.
	 */
	const char *extension_filter;

	/* Set only in a manifest. */
	NameList withheld; /* columns that the mapping excludes */
	bool offered;	   /* its rows can be had; only then is the rest set */
	int64 bytes;	   /* on disk */
	int column_count;
	ListedColumn *columns;	   /* in order; neither the withheld nor the virtual ones */
	struct json_t *definition; /* as in definition.h; NULL unless it was asked for */
	/* These are the source's, and are not stored. */
	RunAs run_as;
	const struct Table *described;
	const struct Subset *subset;
	const char *rules; /* as bindings_rules gives them */
	bool loses_keys;   /* a key that has passed through UTF-8 may not find its row again */
	int64 shape;	   /* these two as in copy/shape.sql */
	int64 storage;
	int64 spelling; /* as in copy/spelling.sql; 0 if its values' text cannot change */
} ListedTable;

/* Whether the WAL lacks the old rows of its updates and deletes. */
static inline bool
listed_lacks_identity(const ListedTable *table)
{
	return !table->has_key && table->identity != 'f';
}

/* Of one that is offered, with its share of the TOAST table. */
static inline int64
listed_bytes_per_page(const ListedTable *table)
{
	return Max(table->bytes / Max(table->pages, 1), BLCKSZ);
}

typedef struct Listing
{
	Arena arena;
	int count;
	ListedTable *tables; /* sorted by table_name_compare; those not included too */
} Listing;

/* The listing is to be freed even after a failure. */
extern bool listing_load(Conn *conn, Listing *listing, Error *error);
extern const ListedTable *listing_find(const Listing *listing, TableName table);
extern void listing_free(Listing *listing);

/* From a JSON array of schema, name, schema, name and so on. */
extern Lineage lineage_from_json(Arena *arena, const char *text);

/* SQL that finds the index behind a table's key, as the plugin does. */
/* A condition on pg_index i, for the table in pg_class c. A deferrable key is no identity. */
#define IS_IDENTITY_INDEX                                                                          \
	"i.indrelid = c.oid AND i.indisvalid AND i.indimmediate AND CASE c.relreplident"               \
	" WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END"

#endif
