/*
 * SQL that finds the index behind a table's key, as the plugin does.
 */
#ifndef CATALOG_IDENTITY_H
#define CATALOG_IDENTITY_H

/* A condition on pg_index i, for the table in pg_class c. A deferrable key is no identity. */
#define IS_IDENTITY_INDEX                                                                          \
	"i.indrelid = c.oid AND i.indisvalid AND i.indimmediate AND CASE c.relreplident"               \
	" WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END"

#endif
