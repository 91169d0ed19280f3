/*
 * The definition of a table, with all that a feed needs to write its rows. It is a JSON object, so
 * that a trail's copy and a feed can store it. What is false or null is left out.
 *
 *	oid, schema, table
 *	identity	pg_class.relreplident
 *	key			the numbers of the key's columns, in the order of its index
 *	width		the highest number that a column has had
 *	file		pg_class.relfilenode
 *	marks		a hash that changes with any DDL on its columns, key or persistence
 *	hides_rewrite	its file may come from a rewrite that has left the marks as they were
 *	columns		in order, each with:
 *		number, name, type, not_null, generated, default
 *		type_id		the type's OID and modifier
 *		always		it is GENERATED ALWAYS AS IDENTITY
 *		missing		what rows older than the column read as
 *		base		the type under any domains, if there are any
 *		labels		of that type, if it is an enum or an array of one
 *		spelling	by OID, hashes for each enum and composite within the type; for a table's row
 *					type, by the table's. The text of a stored value stays the same while none goes.
 */
#ifndef CATALOG_DEFINITION_H
#define CATALOG_DEFINITION_H

#include "base/text.h"
#include "catalog/listing.h"

typedef json_t Definition;

/* Gives a definition to each table of the listing that is included and holds rows; with
 * "offered", only to those that are that too. */
extern bool definitions_attach(Conn *conn, Listing *listing, bool offered, Error *error);

/* The listing keeps a reference. Takes NULL. */
extern void listed_set_definition(Listing *listing, ListedTable *table, json_t *definition);

/* *definition is for the caller to release, and NULL if the table is gone. */
extern bool definition_load(Conn *conn, Oid table, Definition **definition, Error *error);

/* Adds "base", "labels" and "spelling" to an array of columns that have a "type_id". */
extern bool definition_complete_types(Conn *conn, json_t *columns, Error *error);

/* Whether it has the fields that its readers rely on. */
extern bool definition_is_valid(const Definition *definition);

static inline TableName
definition_name(const Definition *definition)
{
	return (TableName){field_text(definition, "schema"), field_text(definition, "table")};
}

/* Each takes NULL, and gives it for a column that is not there. */
extern json_t *definition_column(const Definition *definition, int64 number);
extern json_t *definition_column_named(const Definition *definition, const char *name);

extern bool definition_is_key(const Definition *definition, const json_t *column);
extern void definition_remove_column(Definition *definition, int64 number);

#endif
