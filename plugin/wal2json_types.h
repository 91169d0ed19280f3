/*
 * wal2json_types.h
 *		The names of types, and the writers of values, as wal2json has them.
 */
#ifndef WALFERRY_WAL2JSON_TYPES_H
#define WALFERRY_WAL2JSON_TYPES_H

#include "table.h"

/* Fills in the column's json_type and writer from its type, in the current memory context. */
extern void wal2json_type_column(Column *column, const Wal2jsonOptions *options);

#endif
