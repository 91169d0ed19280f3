/*
 * What no mapping takes, besides the reserved schemas. mapping.h declares the rest of the filter.
 */
#ifndef CATALOG_FILTER_H
#define CATALOG_FILTER_H

/*
 * Whether key-log refresh gives this name to a log, or to its function or one of its triggers.
 * They live in the user's schemas. On a target the triggers would fire, and log each row again.
 */
extern bool filter_is_key_log(const char *name);

#endif
