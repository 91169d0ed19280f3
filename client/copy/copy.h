/*
 * The copy: schema, rows and indexes, from a snapshot into a target. The caller has registered the
 * name, holds its lock, and applies nothing meanwhile unless the options say "beside". The
 * connection to the target has CONN_WRITER.
 *
 * All that a copy does is recorded in walferry_state with the work itself, so after a crash the
 * same calls, with this snapshot or a later one, do what is left.
 */
#ifndef COPY_COPY_H
#define COPY_COPY_H

#include "base/stats.h"
#include "catalog/manifest.h"
#include "config/spec.h"
#include "stream/reader.h"

typedef struct CopyOptions
{
	const Endpoint *target;
	const char *name;
	const Mapping *mapping;
	ExistingRows existing_rows;
	int jobs;
	int64 split_bytes;	 /* larger tables are copied in parts of this size */
	bool follows_ddl;	 /* tables that are created on the source arrive through the stream */
	bool follows_schema; /* other DDL arrives too, recorded or not */
	int snapshot_age;	 /* these two as in the specification */
	int64 max_rate;
	Stats *stats;

	/* Apply goes on, so tables are left TABLE_CATCHUP. The caller has taken state_begin_planning,
	 * which the copy ends. It fails with ERROR_NEEDS_PAUSE, before it writes rows, if it cannot
	 * work so. */
	bool beside;

	/* Optional: runs the DDL that has waited for this copy, in the transaction that writes the
	 * rows. */
	bool (*run_deferred)(void *context, Conn *target, Error *error);
	void *context;
} CopyOptions;

typedef struct Extract Extract;

/* The source's changes, which tell what has moved between the snapshots of one table. */
typedef struct ChangeSource
{
	void *context;
	Lsn oldest; /* it has those after this */
	const Endpoint *endpoint;
	const char *folder; /* for temporary files */

	/* From any thread. NULL on failure. */
	ChangeReader *(*open)(void *context, Lsn after, Error *error);
} ChangeSource;

/* A snapshot's schema and rows, from the source itself or from a trail. */
typedef struct CopySource
{
	const Manifest *manifest;
	void *context;

	/* Appends the schema, as pg_dump's custom archive. Called at most once. */
	bool (*read_dump)(void *context, StringInfo dump, Error *error);

	/* Each thread opens a reader of rows, which is what the next four take. */
	void *(*open)(void *context, const atomic_bool *abort, Error *error);
	bool (*start)(void *reader, const RowRequest *request, Error *error);
	RowReader read;
	int (*piece_rows)(const void *reader); /* optional: about how many the last piece held */
	void (*close)(void *reader);
	void (*done)(void *context); /* optional: every reader is closed, and none will be opened */
								 /* NULL for a trail, which is asked for whole tables as text. */
	Extract *extract;
	ChangeSource changes;
} CopySource;

/*
 * Takes on each offered table that the mapping includes and that is not TABLE_READY, checks it
 * against the target, creates what is missing, and loads it. The first copy stores the manifest's
 * LSN as the position, and tracks the other tables as ignored. It stays in PHASE_SCHEMA until it
 * has changed something of the user's, and ends durably in PHASE_STREAM.
 */
extern bool copy_load(Conn *target, const CopyOptions *options, const CopySource *source,
					  Error *error);

/* Does the steps that a crash left, when every table has its rows, and ends as copy_load does. */
extern bool copy_resume(Conn *target, const CopyOptions *options, Error *error);

/* Adds foreign keys and event triggers, and fills materialized views, if apply has caught up. */
extern bool copy_finish(Conn *target, const CopyOptions *options, Error *error);

#endif
