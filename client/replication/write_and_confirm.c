/*
 * The one place where changes pass from a reader to a sink, and where a position is confirmed to
 * the source. It is never more than what the sink has on disk.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "replication/origin.h"
#include "stream/feed.h"

static WriteStatus
take_batch(Feed *feed, ChangeWriter *writer, const Endpoint *source, Error *error)
{
	Batch *batch;
	ReadStatus status = feed_take(feed, writer->tick_ms, &batch, error);

	if (interrupt_requested() || endpoint_is_aborted(source))
		interrupt_error(error);
	else if (status == READ_END)
		return WRITE_ENDED;
	else if (status != READ_FAILED)
		return writer->write(writer, status == READ_MORE ? batch : NULL, error);
	else if (error->lsn != LSN_NONE && writer->undecodable != NULL)
		writer->undecodable(writer, error);
	return WRITE_FAILED;
}

WriteStatus
write_and_confirm(Replication *self, ChangeReader *reader, const Goal *goal, Error *error)
{
	/* A trail is written as it comes, whatever the batches of its targets are to be. */
	Feed *feed =
		feed_start(reader, self->target != NULL ? self->spec.batch_rows : FEED_DEFAULT_ROWS);
	ChangeWriter *writer = self->sink->open_writer(self->sink, goal, error);
	WriteStatus status = writer != NULL ? WRITE_MORE : WRITE_FAILED;

	self->moved = true;
	self->published = false;
	self->stats->streaming = writer != NULL;
	while (status == WRITE_MORE)
	{
		status = writer->flush(writer, error);
		feed_confirm(feed, writer->durable);
		if (status == WRITE_MORE && self->stopped)
		{
			*error = self->stop;
			status = WRITE_FAILED;
		}
		if (status == WRITE_MORE)
			status = take_batch(feed, writer, self->spec.source, error);
	}
	self->stats->streaming = false;
	if (writer != NULL)
	{
		status = writer->close(writer, status, error);
		feed_confirm(feed, writer->durable);
	}
	pg_free(writer);
	feed_stop(feed);
	return status;
}
