/*
 * What a copy leaves out, or creates with a caution, gathered into one warning for each reason.
 * Safe from any thread.
 */
#ifndef SCHEMA_SKIPPED_OBJECTS_H
#define SCHEMA_SKIPPED_OBJECTS_H

#include "base/conn.h"

/* Of a trigger or rule that is ENABLE ALWAYS or ENABLE REPLICA. */
#define CAUTION_FIRES                                                                              \
	"it fires on the target for replicated rows too, so rows there can be changed or written"      \
	" twice; unless that is meant, use a plain ENABLE on the target"

typedef struct SkippedObjects SkippedObjects;

extern SkippedObjects *skipped_objects_create(void);
/* Takes NULL. */
extern void skipped_objects_free(SkippedObjects *skipped);

/* The warning is kept for "cutover" to repeat. */
extern void skipped_objects_add(SkippedObjects *skipped, const char *label,
								const char *reason_format, ...) pg_attribute_printf(3, 4);

/* These are not kept: "cutover" makes up for the object, or does not depend on it. */
extern void skipped_objects_mention(SkippedObjects *skipped, const char *label, const char *reason);
extern void skipped_objects_caution(SkippedObjects *skipped, const char *label,
									const char *caution);
/* Logs and stores the warnings, and forgets them. */
extern bool skipped_objects_report(SkippedObjects *skipped, Conn *target, const char *name,
								   Error *error);

#endif
