/*
 * The values of sequences in a trail. The WAL's decoding does not carry them, so capture reads them
 * now and then.
 */
#ifndef TRAIL_SEQUENCE_BLOCK_H
#define TRAIL_SEQUENCE_BLOCK_H

#include "copy/sequences.h"
#include "trail/scan.h"

extern void sequence_block_encode(StringInfo out, const Sequences *sequences);
/* Takes any bytes. The sequences are to be freed whatever the result. */
extern bool sequence_block_decode(const char *data, size_t length, Sequences *sequences);

typedef enum SequencesAge
{
	SEQUENCES_CURRENT,
	SEQUENCES_BEHIND, /* there are changes between their reading and the position */
	SEQUENCES_MISSING
} SequencesAge;

/* The newest values in the segment that holds this position, or before it; or none. */
extern bool sequence_block_find(const Trail *trail, Lsn position, Sequences *sequences,
								SequencesAge *age, Error *error);
/* Whether the open segment has such a block, and is not damaged. */
extern bool sequence_block_present(Segment *segment);

#endif
