/*
 * The headers of segments and frames.
 */
#include "postgres_fe.h"

#include "port/pg_crc32c.h"

#include "base/cursor.h"
#include "trail/format.h"

#define SEGMENT_MAGIC UINT64CONST(0x57414C4645525259) /* "WALFERRY" */
#define FRAME_MAGIC 0x7766							  /* "wf" */
#define FRAME_FLAGS (FRAME_CONTINUES | FRAME_BOUNDARY | FRAME_COMPRESSED)

static const char hex_digits[] = "0123456789abcdef";

TrailIdText
trail_id_format(TrailId id)
{
	TrailIdText result = {0};

	for (size_t i = 0; i < sizeof(id.bytes); i++)
	{
		result.text[2 * i] = hex_digits[id.bytes[i] >> 4];
		result.text[2 * i + 1] = hex_digits[id.bytes[i] & 0x0F];
	}
	return result;
}

uint32
trail_checksum(const char *data, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	return crc;
}

void
trail_append_uint(StringInfo out, uint64 value, int width)
{
	char bytes[sizeof(value)];

	for (int i = 0; i < width; i++)
		bytes[i] = (char) (value >> (8 * (width - 1 - i)));
	appendBinaryStringInfo(out, bytes, width);
}

void
trail_append_string(StringInfo out, const char *text)
{
	appendBinaryStringInfo(out, text, (int) strlen(text) + 1);
}

static uint32
append_checksum(StringInfo out, int from)
{
	uint32 checksum = trail_checksum(out->data + from, out->len - from);

	trail_append_uint(out, checksum, 4);
	return checksum;
}

/* Reads the checksum of all that the cursor has passed since "from". */
static bool
checksum_holds(Cursor *in, const char *from, uint32 *checksum)
{
	*checksum = trail_checksum(from, in->next - from);
	return cursor_uint(in, 4) == *checksum;
}

uint32
segment_header_encode(StringInfo out, const SegmentHeader *header)
{
	int from = out->len;

	/* Every format starts with these three, so that damage is not taken for a newer one. */
	trail_append_uint(out, SEGMENT_MAGIC, 8);
	trail_append_uint(out, header->format, 4);
	append_checksum(out, from);

	appendBinaryStringInfo(out, (const char *) header->id.bytes, sizeof(header->id.bytes));
	trail_append_uint(out, header->number, 8);
	trail_append_uint(out, header->start, 8);
	trail_append_uint(out, header->copy, 8);
	return append_checksum(out, from);
}

HeaderVerdict
segment_header_decode(const char bytes[SEGMENT_HEADER_SIZE], SegmentHeader *header, uint32 *link)
{
	Cursor in = cursor_make(bytes, SEGMENT_HEADER_SIZE);

	if (cursor_uint(&in, 8) != SEGMENT_MAGIC)
		return HEADER_FOREIGN;
	header->format = (uint32) cursor_uint(&in, 4);
	if (!checksum_holds(&in, bytes, link) || header->format == 0)
		return HEADER_DAMAGED;
	if (header->format > TRAIL_FORMAT)
		return HEADER_NEWER;

	for (size_t i = 0; i < sizeof(header->id.bytes); i++)
		header->id.bytes[i] = (uint8) cursor_uint(&in, 1);
	header->number = cursor_uint(&in, 8);
	header->start = cursor_uint(&in, 8);
	header->copy = cursor_uint(&in, 8);
	return checksum_holds(&in, bytes, link) ? HEADER_VALID : HEADER_DAMAGED;
}

uint32
frame_encode(StringInfo out, const Frame *frame)
{
	int from = out->len;

	trail_append_uint(out, FRAME_MAGIC, 2);
	trail_append_uint(out, frame->kind, 1);
	trail_append_uint(out, frame->flags, 1);
	trail_append_uint(out, frame->stored, 4);
	trail_append_uint(out, frame->size, 4);
	trail_append_uint(out, frame->position, 8);
	trail_append_uint(out, frame->checksum, 4);
	trail_append_uint(out, frame->previous, 4);
	return append_checksum(out, from);
}

bool
frame_decode(const char bytes[FRAME_HEADER_SIZE], Frame *frame, uint32 *link)
{
	Cursor in = cursor_make(bytes, FRAME_HEADER_SIZE);

	if (cursor_uint(&in, 2) != FRAME_MAGIC)
		return false;
	frame->kind = (BlockKind) cursor_uint(&in, 1);
	frame->flags = (uint8) cursor_uint(&in, 1);
	frame->stored = (uint32) cursor_uint(&in, 4);
	frame->size = (uint32) cursor_uint(&in, 4);
	frame->position = cursor_uint(&in, 8);
	frame->checksum = (uint32) cursor_uint(&in, 4);
	frame->previous = (uint32) cursor_uint(&in, 4);

	return checksum_holds(&in, bytes, link) && frame->size <= FRAME_MAX_SIZE &&
		   (frame->flags & FRAME_COMPRESSED ? frame->stored < frame->size
											: frame->stored == frame->size) &&
		   (frame->flags & ~FRAME_FLAGS) == 0 &&
		   !((frame->flags & FRAME_CONTINUES) && (frame->flags & FRAME_BOUNDARY));
}
