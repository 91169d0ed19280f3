/*
 * Excluded columns, by their numbers.
 *
 * The config excludes a column by its present name, and so do the decoders. A change that waits in
 * the WAL may have it under another name, or in a table that the config no longer names. So a
 * table's definition remembers such columns by number, in "withheld", and they are taken out of the
 * changes. Only the catalog releases one.
 *
 * Each member of "withheld" has:
 *
 *	name		the column's, as it was last excluded
 *	entry		the config's table that excludes it, as schema.table
 *	derived		it is generated, and may give away one that is excluded
 *	guessed		only the catalog can tell whether it does
 *
 * A feed has these in its own definitions (feed/withheld.h), other sinks in their bindings
 * (exclusions.h). Of the rest of a definition, only its columns' names and numbers are read here.
 */
#ifndef STREAM_WITHHELD_H
#define STREAM_WITHHELD_H

#include "catalog/definition.h"
#include "config/mapping.h"
#include "stream/change.h"

/* These take NULL for a definition, and give it where there is none. */
extern json_t *withheld_of(const Definition *definition);
extern json_t *withheld_find(const Definition *definition, int64 number);
extern json_t *withheld_find_named(const Definition *definition, const char *name);

/* Adds one of its columns to a definition's "withheld". */
extern void withheld_add(Definition *definition, const json_t *column, const TablePlan *plan);

/* Adds the whole names of its withheld columns to this set. */
extern void withheld_gather_names(const Definition *definition, json_t *names);

/*
 * For a column of the catalog, in a table with these excluded ones: ERROR_STOPPED if it has slipped
 * out of the config. The hint ends with "release", which says how to take it on purpose.
 */
extern bool withheld_check_column(const Definition *known, Lineage lineage,
								  const NameList *excluded, const Column *column,
								  const char *release, Error *error);

/* The same for all columns of a table in a listing with definitions. */
extern bool withheld_check_listed(const Definition *known, const ListedTable *table,
								  const char *release, Error *error);

/* What a start has found, for a record of DDL that may be older. */
typedef struct WithheldStart
{
	const Mapping *mapping;
	const Definition *definition; /* of the record's table, or NULL */
	const json_t *once_excluded;  /* as withheld_gather_names has them, or NULL */
	bool guesses;				  /* withhold a new column that may have been excluded */
} WithheldStart;

/*
 * For a column in a record of DDL, which may be "added" to the definition's table. If it is or may
 * be excluded, this notes that in the definition and returns true.
 */
extern bool withheld_note_column(const WithheldStart *start, Definition *definition,
								 Lineage lineage, const json_t *column, bool added);

/* A table's definitions. Any may be NULL. */
typedef struct WithheldViews
{
	const Definition *known; /* as of the stream's position */
	const Definition *start; /* the catalog's at the start, until the stream has passed that */
	const Definition *today; /* read only if the stream has no numbers */
	bool numbered;			 /* the stream's numbers can be trusted, as pgoutput's cannot */
	bool recorded;			 /* "known" has had each new name before the stream shows it */
	bool keeps_unsure;		 /* leave in a column of which nothing tells whether it is excluded */
} WithheldViews;

/*
 * The relation without its withheld columns, for the caller to release. *sources lives as long, and
 * has for each of its columns the index in "described".
 */
extern Relation *withheld_show(const Relation *described, const WithheldViews *views,
							   int **sources);

/* Moves a row of "described" into the shape of "shown". Takes NULL. */
extern void withheld_narrow_row(const Relation *shown, const int *sources, Value *row);

#endif
