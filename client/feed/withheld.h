/*
 * Keeps excluded columns out of a feed that has a source. Its definitions remember them as
 * stream/withheld.h says. A column is released when the stream has passed the catalog that does so.
 */
#ifndef FEED_WITHHELD_H
#define FEED_WITHHELD_H

#include "feed/feed.h"
#include "stream/withheld.h"

/* Before changes are written: reads what the config excludes now, and does as withheld_check. */
extern bool withheld_start(Feed *feed, Error *error);

/* For a listing with definitions: ERROR_STOPPED if a column has slipped out of the config. */
extern bool withheld_check(Feed *feed, const Listing *listing, Error *error);

/* As withheld_note_column. */
extern bool withheld_from_record(const Feed *feed, Definition *definition, Lineage lineage,
								 const json_t *column, bool added);

/* Sets the entry's "described" to this relation, and its "shown" to what the feed may have of it.
 */
extern bool withheld_describe(Feed *feed, FeedEntry *entry, Relation *relation, Error *error);

#endif
