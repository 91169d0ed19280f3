/*
 * Whether a replication has the tables that the config takes. A running client keeps the config
 * that it started with, and without DDL replication it does not hear of a new table that is empty.
 */
#ifndef COMMAND_COVERAGE_H
#define COMMAND_COVERAGE_H

#include "catalog/listing.h"
#include "command/options.h"

typedef bool (*TableFilter)(const Options *options, const ListedTable *table);

/*
 * Has everything applied that the source has committed, up to *lsn. Fails if the replication and
 * the config then disagree about a table that the filter takes; NULL takes all.
 */
extern bool coverage_drain(Conn *source, Conn *target, const Options *options, TableFilter filter,
						   Lsn *lsn, Error *error);

#endif
