/*
 * A row of walferry.ddl_records. recorder/40_record.sql has format 2. Format 1, which release 0.1.0
 * wrote, has whole descriptions of each object that a command has touched or moved.
 */
#ifndef SCHEMA_FOLLOW_RECORD_H
#define SCHEMA_FOLLOW_RECORD_H

#include "schema/description.h"
#include "stream/bindings.h"
#include "stream/change.h"

/* Its body, checked, for the caller to release; an empty one for a change that is no record. */
extern json_t *record_parse(const Change *change, Error *error);

/* For an element of "changes": whether the source's table has rows that the stream never had. */
extern bool record_needs_copy(const json_t *change, const Mapping *mapping, Arena *arena,
							  bool copy_new_tables);

/*
 * Keeps each table under the subset that the record takes it out of, and its excluded columns
 * withheld. Sets *added if that changes the bindings. Stops at a table that has no subset, and
 * inherits from one that has.
 */
extern bool record_bind_tables(const Change *record, Lsn lsn, const Mapping *mapping,
							   Bindings *bindings, bool *added, Error *error);

#endif
