/*
 * The ChangeReader of a trail.
 */
#include "postgres_fe.h"

#include "trail/changes.h"
#include "trail/reader.h"

typedef struct TrailReader
{
	ChangeReader reader;
	Scan scan;
	ChangeDecoder decoder;
	Lsn copied;
	uint64 copy_ahead;
} TrailReader;

/* The rest of the current block, or as much of it as makes a piece. */
static ReadStatus
read_piece(TrailReader *self, Batch *batch, Error *error)
{
	const char *problem = decode_piece(&self->decoder, batch);

	if (problem == NULL && self->decoder.block.left == 0 &&
		(self->scan.frame.flags & FRAME_BOUNDARY))
	{
		if (self->decoder.open)
			problem = "a boundary lies within a transaction";
		else if (self->scan.position > self->decoder.after)
			batch_advance(batch, self->scan.position);
	}
	if (problem == NULL)
		return READ_MORE;
	scan_damaged(&self->scan, problem, error);
	return READ_FAILED;
}

static bool
take_block(TrailReader *self, Error *error)
{
	const Frame *frame = &self->scan.frame;

	/* A block that ends at a boundary up to the start has nothing new, unless it is half read. */
	if (frame->kind != BLOCK_CHANGES || ((frame->flags & FRAME_BOUNDARY) && !self->decoder.open &&
										 frame->position <= self->decoder.after))
		return true;
	if (!scan_load(&self->scan, error))
		return false;
	self->decoder.block = cursor_make(self->scan.contents.data, self->scan.contents.len);
	return true;
}

static ReadStatus
trail_read(ChangeReader *reader, Batch *batch, int wait_ms, Error *error)
{
	TrailReader *self = (TrailReader *) reader;
	const SegmentHeader *header = &self->scan.segment.header;

	if (self->decoder.block.left > 0)
		return read_piece(self, batch, error);
	while (self->copy_ahead == 0)
	{
		switch (scan_next(&self->scan, wait_ms, error))
		{
			case SCAN_BLOCK:
				return take_block(self, error) ? read_piece(self, batch, error) : READ_FAILED;
			case SCAN_SEGMENT:
				if (header->copy > self->copied)
					self->copy_ahead = header->number;
				else if (header->copy != LSN_NONE)
					scan_skip_segment(&self->scan);
				break;
			case SCAN_IDLE:
				return READ_IDLE;
			case SCAN_END:
				return READ_END;
			case SCAN_FAILED:
				return READ_FAILED;
		}
	}
	return READ_END;
}

static void
trail_free(ChangeReader *reader)
{
	TrailReader *self = (TrailReader *) reader;

	scan_end(&self->scan);
	decoder_end(&self->decoder);
	pg_free(self);
}

ChangeReader *
trail_reader_open(const Trail *trail, Lsn start, Lsn copied, Error *error)
{
	TrailReader *self;
	uint64 number;

	if (!trail_locate(trail, start, copied < start, &number, error))
		return NULL;
	self = pg_malloc(sizeof(TrailReader));
	*self = (TrailReader){.reader = {.read = trail_read, .free = trail_free}, .copied = copied};
	scan_begin(&self->scan, trail, number);
	decoder_begin(&self->decoder, start);
	return &self->reader;
}

uint64
trail_reader_copy_ahead(const ChangeReader *reader)
{
	return ((const TrailReader *) reader)->copy_ahead;
}
