/*
 * What a target or a trail remembers of excluded columns (withheld.h). It is the member "withheld"
 * of its bindings, and has short definitions of the tables concerned, by their OIDs:
 *
 *	tables		for the changes after "until": as the catalog had them at the last start
 *	earlier		for those up to there: as they were at the position of that start
 *	once		the whole names of the columns that were excluded then, and are gone or renamed
 *
 * Records of DDL keep both up to date. Neither ever forgets a withheld column for a record, since a
 * trail may store them a little ahead of its position.
 *
 * Where a name has passed between an excluded column and another, a decoder may drop the wrong one.
 * The earlier definition is then "mixed", and the table is copied again.
 */
#ifndef STREAM_EXCLUSIONS_H
#define STREAM_EXCLUSIONS_H

#include "stream/bindings.h"
#include "stream/withheld.h"

/* Whether the stream may have an excluded column. Takes NULL. */
extern bool exclusions_exist(const Bindings *bindings);

/*
 * Holds the stored ones against the config and the source's catalog: ERROR_STOPPED if a column has
 * slipped out. The arguments are those of bindings_renew.
 */
extern bool exclusions_renew(Conn *source, const Mapping *mapping, const Bindings *stored,
							 Lsn position, Rebinding *result, Error *error);

/* Before a table's rows are read on the source: the same check. */
extern bool exclusions_check_table(const Bindings *bindings, const Mapping *mapping,
								   Lineage lineage, const Table *table, Error *error);

/* For a copy that lies at the position: takes in the listing's definitions. */
extern void exclusions_learn(Bindings *bindings, const Mapping *mapping, const Listing *listing);

/* Forgets what only changes before this durable position needed. Returns whether there was any. */
extern bool exclusions_pass(Bindings *bindings, Lsn position);

/* A table in a record of DDL. */
typedef struct RecordedTable
{
	Oid oid;
	Lineage lineage;
	Lsn lsn;
	/* Those that it has touched, each with "number", "name", and "generated", "added", "dropped".
	 */
	const json_t *columns;
} RecordedTable;

/* Returns whether that has changed them. */
extern bool exclusions_follow(Bindings *bindings, const Mapping *mapping, RecordedTable table);

/* For a target, which has a generated column only if it can compute that. */
extern void exclusions_forget_guesses(Bindings *bindings);

/* Whether a transaction is from before the last start. */
extern bool exclusions_are_earlier(const Bindings *bindings, Lsn lsn);

/* Sets "known" and "start", and returns whether they withhold any column. */
extern bool exclusions_view(const Bindings *bindings, Oid table, bool earlier,
							WithheldViews *views);

#endif
