/*
 * Which of a trail's tables a target has, and which it waits for. Unlike "run", apply cannot ask
 * for a copy: a table that needs one waits until the trail brings it.
 */
#ifndef TRAIL_INTAKE_H
#define TRAIL_INTAKE_H

#include "base/conn.h"
#include "trail/stored_copy.h"

/*
 * Follows a change of the config: tables that it no longer takes are left alone from now on, and
 * those that it newly takes, or sends elsewhere, wait for a copy.
 */
extern bool intake_follow(Conn *target, const char *name, const Mapping *mapping, Error *error);

/*
 * Has the copy replace the tables that it offers, unless they are from it already. It may have been
 * made for another target, so with "merge" one whose changes have all arrived is not emptied.
 */
extern bool intake_replace(Conn *target, const char *name, const StoredCopy *copy, bool merge,
						   Error *error);

/* Counts the tables that wait. If there are any, the error names them, though it succeeds. */
extern bool intake_waiting(Conn *target, const char *name, int *count, Error *error);

#endif
