/*
 * The relation map: an entry for each source table in use, made from walferry_state.tables and the
 * target's catalog as they are needed.
 */
#ifndef APPLY_RELMAP_H
#define APPLY_RELMAP_H

#include "apply/apply.h"
#include "apply/pipeline.h"

typedef struct RelMap
{
	Conn *target;
	Pipeline *pipeline;
	const ApplyOptions *options;
	Arena arena;
	struct Hash *rels;	   /* by the address of their relation */
	struct Hash *warnings; /* that have been given */
	int64 since;		   /* when it was last emptied */
	bool added_pending;	   /* it has met a table that was not tracked; the caller clears it */
} RelMap;

extern void relmap_init(RelMap *relmap, Conn *target, Pipeline *pipeline,
						const ApplyOptions *options);
extern void relmap_free(RelMap *relmap);
/* Frees every entry. */
extern void relmap_reset(RelMap *relmap);

/* An entry is empty until relmap_complete has been given it. */
extern RelMapEntry *relmap_find(RelMap *relmap, Relation *relation, bool *is_new);
/*
 * Completes new entries, in two round trips however many they are. Tables that are not tracked are
 * added to walferry_state.tables if "track" is set, and are otherwise not taken.
 */
extern bool relmap_complete(RelMap *relmap, RelMapEntry **rels, int count, bool track,
							Error *error);

/* Stops taking the table's changes until it is copied again, if it can be. Leaves *error as it is.
 */
extern bool relmap_fall_behind(RelMap *relmap, RelMapEntry *rel, Error *error);

#endif
