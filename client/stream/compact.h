/*
 * The decoder for the walferry plugin's compact format (docs/reference/compact-format.md).
 */
#ifndef STREAM_COMPACT_H
#define STREAM_COMPACT_H

#include "stream/bindings.h"
#include "stream/decoder.h"

/* It asks the plugin for what the mapping (or NULL) takes. */
extern Decoder *compact_create(const Mapping *mapping);
/*
 * The same, but the values of users' tables come as the source database's own bytes. Names and DDL
 * records are still UTF-8. The library of release 0.1.0 refuses to start such a stream.
 */
extern Decoder *compact_create_unconverted(const Mapping *mapping);

/* Before it is used: asks for open transactions too, which a library that cannot send them ignores.
 */
extern void compact_ask_open(Decoder *decoder);

/* Likewise for the mapping's row filters, and each table's lineage. The library of release 0.1.0
 * refuses that. */
extern void compact_ask_subsets(Decoder *decoder, const Mapping *mapping, const Bindings *bindings);

#endif
