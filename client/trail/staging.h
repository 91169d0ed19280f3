/*
 * Where capture or a feed gathers the rows of a copy, under as many snapshots and in as many runs
 * as that takes. It is a folder within the trail's or the feed's. staged_rows.c reads from it a
 * copy as of the last snapshot.
 *
 * Each table has parts, and a file of the keys that the source has changed since its first
 * snapshot. A part holds the rows of a range of pages, or those of a range of that file. A row
 * counts if its key last occurs in that range of the file, or, in a range of pages, not at all.
 *
 * Each worker appends its parts to a pack, which is a folder of segments.
 */
#ifndef TRAIL_STAGING_H
#define TRAIL_STAGING_H
#include "base/hash.h"
#include "catalog/listing.h"
#include "trail/appender.h"

typedef struct StagedPart
{
	bool of_keys;
	int64 first;
	int64 end;
	int pack;
	BlockAddress address;
} StagedPart;

typedef struct StagedTable
{
	Oid oid;
	int64 generation; /* its parts name this, which no other table or start has */
	int64 basis;	  /* a hash of all that must stay the same for them to fit together */
	int64 pages;
	Lsn first_lsn;
	int64 keys_length;
	int64 keys_done; /* the parts of keys reach this far, with no gap */
	bool overtaken;	 /* DDL has once spoilt a snapshot for it */
	bool lacks_keys; /* the stream has once shown a change without its key */
	StagedPart *parts;
	int part_count;
} StagedTable;

/* A zeroed one with a folder is empty. */
typedef struct Staging
{
	char *folder;
	Lsn lsn;	/* the files of keys reach this far; LSN_NONE if it is empty */
	Lsn newest; /* of the last snapshot that any part is from; LSN_NONE if that was not noted */
	uint32 timeline;
	int64 generations;
	int pack_count;
	StagedTable *tables; /* sorted by OID */
	int table_count;

	/* Not stored. */
	int64 rate;		   /* bytes of a table that one worker reads in a second; 0 if unknown */
	int64 keys_behind; /* bytes of keys that the last snapshot had to read again */
	bool postponed;	   /* the tables without a key have been left to a fresh snapshot */
} Staging;

/* One that is damaged is warned of, and removed. */
extern bool staging_open(Staging *staging, const char *trail, Error *error);
extern void staging_close(Staging *staging);

/* Leaves it empty. */
extern bool staging_remove(Staging *staging, Error *error);

/* Durably stores all but the parts. */
extern bool staging_save(Staging *staging, Error *error);

extern StagedTable *staging_find(const Staging *staging, Oid oid);

/* Replaces the array, and sorts it. The old one's parts are freed unless their count is 0. */
extern void staging_set_tables(Staging *staging, StagedTable *tables, int count);

/* For the caller to free. */
extern char *staging_keys_path(const Staging *staging, const StagedTable *table);
extern char *staging_pack_path(const Staging *staging, int pack);

/* A part is these two around blocks of rows, all added WITHIN_TRANSACTION. The first sets its
 * address. */
extern Appender *staging_open_pack(const char *path, Error *error);
extern bool staging_begin_part(Appender *pack, const StagedTable *table, StagedPart *part,
							   Error *error);
extern bool staging_end_part(Appender *pack, Error *error);
extern void staging_add_part(StagedTable *table, StagedPart part);

/* Pages first, and each kind in order. */
extern void staging_sort_parts(StagedTable *table);

/* Whether the keys in the stream find its rows, and are among the columns that are copied. */
extern bool staging_can_mend(const ListedTable *table);

#endif
