/*
 * Keeps the consumers' idea of each table in step with the source. DDL shows in three ways:
 *
 *	- in a record, exactly and in its place (follow_record.c);
 *	- in the stream's description of a table, at its next change (follow_relation.c);
 *	- in the catalog, at a copy or when it is looked at (follow_catalog.c).
 *
 * Each makes a new definition for follow.c, so the later ones find nothing left to do where the
 * first has worked. Besides the catalog's fields, such a definition has:
 *
 *	withheld	by number, the columns that are excluded; see withheld.h
 *	empty		the table has never had a row, so no DDL can spoil any
 *	filled		in a new column: the rows that are there read as its "missing"
 *
 * These are called within a group of events, but for those from follow_narrow on.
 */
#ifndef FEED_FOLLOW_H
#define FEED_FOLLOW_H

#include "feed/feed.h"

/* Why a table's rows are in doubt. */
typedef enum Cause
{
	CAUSE_OWN,		/* the feed has found it */
	CAUSE_RECORDED, /* capture would find it too, and add a copy to its trail */
	CAUSE_UNKEYED	/* it will come again and again, so the copy can wait */
} Cause;

/* Whether a copy of the table can be had, for this cause. */
extern bool follow_can_copy(const Feed *feed, const FeedEntry *entry, Cause cause);

/* Has the table wait for a copy, or else tells the consumers that its rows are stale. */
extern void follow_doubt(Feed *feed, FeedEntry *entry, Doubt doubt, Cause cause);

/* These take the caller's reference to the definition. */
extern void follow_create(Feed *feed, FeedEntry *entry, Definition *definition);
extern void follow_alter(Feed *feed, FeedEntry *entry, Definition *definition, Doubt doubt,
						 Cause cause);
/* Its rows follow. */
extern void follow_reload(Feed *feed, FeedEntry *entry, Definition *definition);

extern void follow_drop(Feed *feed, FeedEntry *entry);

/* Before its first row. */
extern void follow_filling(Feed *feed, FeedEntry *entry);

/* Whether the stream has this column of a table, as far as being generated decides that. */
extern bool follow_streams_column(const Feed *feed, const Definition *definition, Lineage lineage,
								  const json_t *column);

extern bool follow_record(Feed *feed, const Change *record, Error *error);

/* Afterwards the entry's table fits the relation, unless its changes are left out. */
extern bool follow_relation(Feed *feed, FeedEntry *entry, const Relation *relation, Error *error);

/* The catalog's definition with only the columns that the stream has, for the caller to release. */
extern Definition *follow_narrow(const Feed *feed, const ListedTable *table);

/* ERROR_STOPPED if two tables of a listing with definitions would have one topic. */
extern bool follow_check_topics(const Feed *feed, const Listing *listing, Error *error);

/*
 * For a listing with definitions that was read at or before the position. It passes over the
 * tables of which the stream has shown DDL since the feed had this version, and sets *missed if
 * there are any. Offered tables are reloaded.
 */
extern bool follow_catalog(Feed *feed, const Listing *listing, uint64 since, Lsn lsn, WallTime time,
						   bool *missed, Error *error);

/* Looks at the catalog beside a stream. A zeroed one is ready. */
typedef struct Look
{
	char *digest; /* of the catalog as it was last read */
	Listing listing;
	Lsn ripe_at; /* where the stream has passed all DDL that the listing shows; or LSN_NONE */
	uint64 version;
	int64 next;
} Look;

/* At a boundary: reads the catalog if it is time, and follows it once the position allows that. */
extern bool look_around(Look *look, Feed *feed, Error *error);
extern void look_end(Look *look);

/* Under pgoutput: has the tables without a key wait for a copy that may have had updates. */
extern bool look_at_unkeyed(Feed *feed, Error *error);

#endif
