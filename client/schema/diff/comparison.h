/*
 * What the files of a comparison of catalogs share. inventory.c reads one side, compare.c matches
 * the two and writes the DDL, equivalent.c asks the server where only the spelling may differ, and
 * weigh.c says what each difference means.
 */
#ifndef SCHEMA_DIFF_COMPARISON_H
#define SCHEMA_DIFF_COMPARISON_H

#include "base/hash.h"
#include "schema/diff/compare.h"
#include "state/tables.h"

typedef struct Holding
{
	Description *desc;
	struct Need *needs; /* the units that must exist first */
	bool ordered;
	bool blocked; /* it needs something that the mapping leaves out */

	/* For the comparison: */
	struct Holding *twin; /* on the other side */
	bool absent;		  /* it is not on the target, or is dropped there first */
	bool retyped;
	bool waived;			 /* the target is not meant to have it */
	const char *source_name; /* if its description has taken the name of its twin */
} Holding;

typedef struct Need
{
	Holding *holding;
	struct Need *next;
} Need;

/* All objects of one database, as of one snapshot, filtered and named by a mapping. */
typedef struct Inventory
{
	Arena arena;
	json_t *descriptions;
	int count;
	Holding **holdings; /* each unit after those it needs, then the parts, foreign keys last */
	Hash *by_key;		/* by desc_key, and relations by desc_relation_key too */
	Hash *left_out;		/* the keys of what the mapping does not take */
} Inventory;

/* To be freed even after a failure. */
extern bool inventory_load(Conn *conn, const char *database, const Mapping *mapping,
						   Inventory *inventory, Error *error);
extern Holding *inventory_find(const Inventory *inventory, const char *key);
extern bool inventory_leaves_out(const Inventory *inventory, const char *key);
extern void inventory_free(Inventory *inventory);

typedef struct Comparison
{
	const Mapping *mapping;
	Script *script;
	Arena *arena;
	Inventory source;
	Inventory target;
	ScriptTarget source_roles;
	bool other_version;
	json_t *schemas; /* those that the target has, or gets for the sake of a relation */

	/* Of the replication, if there is one. */
	bool follows_ddl;
	TrackedTables tracked;
	Oid first_oid;			   /* what has a lower one was on the target before */
	PGresult *invalid_indexes; /* the target's, which are not described, as schema and name */
	char *skipped;			   /* the messages on all that walferry has left out, or NULL */
} Comparison;

/*
 * Gives the source's description the target's text wherever the two mean the same. A server does
 * not write an expression again as it was given it, least of all one of another version. Within a
 * transaction of the target, which is to be rolled back.
 */
extern bool equivalent_align(Conn *target, Description *want, const Description *have,
							 Error *error);

/* For the statements after "last", which are about this object of the source, or only of the
 * target. */
extern void weigh_statements(Comparison *self, const DdlStatement *last, const Holding *holding,
							 bool surplus);
/* Likewise, for the statement that gives a constraint or an index the source's name. */
extern void weigh_rename(const Comparison *self, const Holding *wanted, DdlStatement *statement);

#endif
