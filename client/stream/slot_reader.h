/*
 * The reader of a live slot, over the replication protocol.
 */
#ifndef STREAM_SLOT_READER_H
#define STREAM_SLOT_READER_H

#include "stream/decoder.h"
#include "stream/reader.h"

/*
 * Streams the transactions that commit after "start". The reader takes the decoder, also when it
 * fails. Once the slot is held it is checked again, since it could have moved after slot_validate.
 */
extern ChangeReader *slot_reader_open(const char *conninfo, const char *slot, DecoderKind kind,
									  Decoder *decoder, Lsn start, Error *error);

#endif
