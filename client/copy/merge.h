/*
 * --existing-rows merge. The rows go to a temporary table, from which the server merges them: by
 * key, or where the target has none, by adding those that it has too few of.
 */
#ifndef COPY_MERGE_H
#define COPY_MERGE_H

#include "copy/load.h"

#define MERGE_TABLE "pg_temp.walferry_merge"

/* Creates MERGE_TABLE for this transaction. */
extern bool merge_begin(Conn *target, const TableLoad *load, Error *error);
extern bool merge_end(Conn *target, const TableLoad *load, Error *error);

#endif
