/*
 * Reading from the source the unchanged values that an update lacks, when its row has to be
 * inserted.
 */
#ifndef APPLY_REFILL_H
#define APPLY_REFILL_H

#include "apply/item.h"

/*
 * Sets item->refill, in the arena. It connects if *source is NULL; the caller closes that. Fails
 * with EXIT_STOPPED if the values cannot be had.
 */
extern bool refill_item(Item *item, const char *conninfo, Conn **source, Arena *arena,
						Error *error);

#endif
