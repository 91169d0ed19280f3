/*
 * The headers of segments and frames, to and from bytes. docs/reference/trail-format.md has the
 * layout.
 */
#ifndef TRAIL_FORMAT_H
#define TRAIL_FORMAT_H

#include "lib/stringinfo.h"

#include "base/lsn.h"

#define TRAIL_FORMAT 1
#define SEGMENT_HEADER_SIZE 60
#define FRAME_HEADER_SIZE 32
/* The most that one frame holds. A longer block takes several. */
#define FRAME_MAX_SIZE (1024 * 1024)
/* The server's limit on a message, and so on a row. */
#define BLOCK_MAX_SIZE 0x3FFFFFF0

typedef struct TrailId
{
	uint8 bytes[16];
} TrailId;

typedef struct TrailIdText
{
	char text[33];
} TrailIdText;

extern TrailIdText trail_id_format(TrailId id);

typedef struct SegmentHeader
{
	uint32 format;
	TrailId id;
	uint64 number;
	Lsn start; /* the trail's position before it; LSN_NONE until the first copy has ended */
	Lsn copy;  /* the snapshot of the copy that it is part of; LSN_NONE if it holds changes */
} SegmentHeader;

typedef enum BlockKind
{
	BLOCK_CHANGES = 'C', /* see changes.h; an empty one is an idle position */
	BLOCK_TRAIL_TABLES = 'L',
	BLOCK_SEQUENCES = 'Q',
	BLOCK_SEAL = 'Z',
	/* A copy has these, in this order, with a table and its rows repeated. */
	BLOCK_MANIFEST = 'M',
	BLOCK_SCHEMA = 'S',
	BLOCK_TABLE = 'T',
	BLOCK_ROWS = 'R',
	BLOCK_OBJECT_LIST = 'O', /* these two as LargeObjectPiece */
	BLOCK_OBJECT_CHUNK = 'P',
	BLOCK_COPY_END = 'E'
} BlockKind;

#define FRAME_CONTINUES 0x01  /* its block goes on in the next frame */
#define FRAME_BOUNDARY 0x02	  /* it ends between transactions */
#define FRAME_COMPRESSED 0x04 /* by zstd */

/* Where a frame starts. Each names the checksum of the header before it, which makes a chain. */
typedef struct Place
{
	int64 offset;
	uint32 link;
} Place;

typedef struct BlockAddress
{
	uint64 segment; /* 0: none */
	Place place;
} BlockAddress;

typedef struct Frame
{
	BlockKind kind;
	uint8 flags;
	uint32 stored;	 /* bytes that follow the header */
	uint32 size;	 /* bytes that they stand for */
	Lsn position;	 /* the trail's, at the last boundary up to its end */
	uint32 checksum; /* of the stored bytes */
	uint32 previous; /* link of the header before */
} Frame;

typedef enum HeaderVerdict
{
	HEADER_VALID,
	HEADER_DAMAGED,
	HEADER_FOREIGN, /* no segment at all */
	HEADER_NEWER	/* only "format" is set */
} HeaderVerdict;

extern uint32 trail_checksum(const char *data, size_t length);
/* Appends an unsigned integer of 1 to 8 bytes, as cursor_uint reads it. */
extern void trail_append_uint(StringInfo out, uint64 value, int width);
/* With its zero byte, as cursor_string reads it. */
extern void trail_append_string(StringInfo out, const char *text);

/* These append a header, and return the link for the next one. */
extern uint32 segment_header_encode(StringInfo out, const SegmentHeader *header);
extern uint32 frame_encode(StringInfo out, const Frame *frame);

extern HeaderVerdict segment_header_decode(const char bytes[SEGMENT_HEADER_SIZE],
										   SegmentHeader *header, uint32 *link);
/* False unless its checksum holds and its lengths are within the limits. */
extern bool frame_decode(const char bytes[FRAME_HEADER_SIZE], Frame *frame, uint32 *link);

#endif
