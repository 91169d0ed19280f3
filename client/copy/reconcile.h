/*
 * Bringing walferry_state.tables in line with the source's tables and the config.
 */
#ifndef COPY_RECONCILE_H
#define COPY_RECONCILE_H

#include "base/hash.h"
#include "catalog/listing.h"
#include "copy/copy.h"
#include "state/tables.h"

/* The note that says where the config sent tables at the last run. */
#define NOTE_TARGETS "copy.targets"

typedef struct Reconciliation
{
	/* Given. */
	Conn *target;
	const CopyOptions *options;
	const Listing *listing;
	const char *stored_targets; /* NOTE_TARGETS, or NULL */
	/* The stream has yet to bring the DDL that the listing shows, so only the config counts. */
	bool stream_decides;
	bool under_snapshot; /* what the listing lacks can then never be copied */

	bool work; /* a table is to be copied */

	TrackedTables before;
	Arena arena;
	int count;
	TrackedTable *after; /* first the rows of "before", in its order */
	char *targets;
	Hash *waiting;
} Reconciliation;

/* Changes nothing. To be freed even after a failure. */
extern bool reconcile_plan(Reconciliation *reconciliation, Error *error);
/* No round trip if nothing differs. */
extern bool reconcile_store(Reconciliation *reconciliation, Error *error);
/* Whether this table is to be copied. The context is the Reconciliation. */
extern bool reconcile_waits(void *context, Oid oid);
extern void reconcile_free(Reconciliation *reconciliation);

/* What NOTE_TARGETS should be, for the caller to free; NULL if no table has another name. */
extern char *reconcile_targets(const Mapping *mapping);

#endif
