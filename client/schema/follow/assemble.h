/*
 * Puts together the pieces that the recorder writes; recorder/35_changes.sql lists them.
 */
#ifndef SCHEMA_FOLLOW_ASSEMBLE_H
#define SCHEMA_FOLLOW_ASSEMBLE_H

#include "schema/description.h"

/*
 * Leaves of a record's body its "changes", one for each object. Each has "before" and "after",
 * whose texts are equal exactly where they mean the same. An "incomplete" relation has only the
 * columns that have changed. A body that is assembled stays as it is. False if it is malformed.
 */
extern bool assemble_changes(json_t *body);

#endif
