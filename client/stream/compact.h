/*
 * The decoder for the walferry plugin's compact format (docs/compact-format.md).
 */
#ifndef STREAM_COMPACT_H
#define STREAM_COMPACT_H

#include "catalog/mapping.h"
#include "stream/decoder.h"

/* It asks the plugin for what the mapping (or NULL) takes. */
extern Decoder *compact_create(const Mapping *mapping);

#endif
