/*
 * The change model to and from the contents of BLOCK_CHANGES. A block describes each table that it
 * uses, so reading can start at any block that follows a boundary.
 */
#ifndef TRAIL_CHANGES_H
#define TRAIL_CHANGES_H

#include "base/cursor.h"
#include "base/hash.h"
#include "stream/change.h"
#include "trail/format.h"

typedef struct ChangeEncoder
{
	StringInfoData block;
	Hash *described;		 /* OID to Relation, with a reference */
	const Relation *current; /* that of the last change */
} ChangeEncoder;

extern void encoder_begin(ChangeEncoder *encoder);
extern void encoder_end(ChangeEncoder *encoder);
/* Starts the next block. */
extern void encoder_reset(ChangeEncoder *encoder);

extern void encode_begin(ChangeEncoder *encoder, const Transaction *transaction);
extern void encode_change(ChangeEncoder *encoder, const Change *change);
extern void encode_commit(ChangeEncoder *encoder, Lsn end);

typedef struct ChangeDecoder
{
	Cursor block; /* what is left of it */
	RelationSet *relations;
	Relation *current;
	Lsn after;	   /* transactions that commit at or before it are passed over */
	bool open;	   /* within a transaction */
	bool skipping; /* which is passed over */
	Lsn lsn;	   /* and has this LSN */
} ChangeDecoder;

extern void decoder_begin(ChangeDecoder *decoder, Lsn after);
extern void decoder_end(ChangeDecoder *decoder);
/* Appends a piece of the block, as a ChangeReader would. Returns NULL, or what is wrong with it. */
extern const char *decode_piece(ChangeDecoder *decoder, Batch *batch);

#endif
