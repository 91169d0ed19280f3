/*
 * Puts what the source gives into a trail: batches of changes, copies, and sequences.
 */
#ifndef TRAIL_WRITER_H
#define TRAIL_WRITER_H

#include "base/stats.h"
#include "copy/copy.h"
#include "stream/change_writer.h"
#include "trail/appender.h"
#include "trail/trail_tables.h"
#include "trail/staging.h"

/* The caller fills it in, and owns the parts. */
typedef struct TrailWriter
{
	Appender *appender;
	TrailTables trail_tables;
	Conn *source;
	Stats *stats;
	const Mapping *mapping;
	int64 segment_size;
	int64 segment_age; /* microseconds */
	int64 max_rate;
	bool spools; /* it takes every change, and needs neither a source nor a mapping */
	bool warned_large_objects;
} TrailWriter;

/* Appends the list of tables if it differs from the last one. */
extern bool trail_write_tables(TrailWriter *writer, Error *error);
/* Appends the sequences' values as they are now. At a boundary. */
extern bool trail_write_sequences(TrailWriter *writer, Error *error);
/* Warns once if the source has large objects, whose changes no trail carries. Each seal looks
 * again. */
extern bool trail_warn_large_objects(TrailWriter *writer, Error *error);
/* Appends the sequences, and seals the segment. */
extern bool trail_seal(TrailWriter *writer, Error *error);

/*
 * It ends between transactions. With "defer_copies" that is exactly at the goal, which must be a
 * record boundary; otherwise it is once the goal is passed, or a table waits for a copy.
 */
extern ChangeWriter *trail_write_changes(TrailWriter *writer, const Goal *goal);

/*
 * Appends a copy of the schema, and of the offered tables as the staging folder has them. Unless it
 * is the trail's first, the position must be the snapshot's LSN. One of all tables has the large
 * objects too.
 */
extern bool trail_write_copy(TrailWriter *writer, const Manifest *manifest,
							 const StringInfoData *dump, Staging *staging, Error *error);

/* For when the tables that waited for one have been dropped. */
extern bool trail_forgo_copy(TrailWriter *writer, const Manifest *manifest, Error *error);

/* What capture does with a record of DDL replication. */
/*
 * Notes in the list of tables the tables that the record creates or makes wait for a copy. It also
 * takes out the objects that the mapping leaves out, which a target would otherwise create and
 * never fill: *record may then get a new row, from the arena.
 */
extern bool ddl_filter_record(TrailTables *trail_tables, const Mapping *mapping, Change *record,
							  Lsn lsn, Arena *arena, Error *error);

#endif
