/*
 * A trail as a whole, from the headers of its segments.
 */
#include "postgres_fe.h"

#include "trail/folder.h"
#include "trail/trail.h"

SegmentStatus
trail_identify(Trail *trail, uint64 *oldest, Error *error)
{
	SegmentList list;
	Segment segment = {0};
	SegmentStatus status =
		folder_list(trail->folder, &list, error) ? SEGMENT_SHORT : SEGMENT_FAILED;

	for (int i = 0; status == SEGMENT_SHORT && i < list.count; i++)
		status = segment_open(&segment, trail->folder, list.numbers[i], NULL, error);
	if (status == SEGMENT_OK)
	{
		trail->id = segment.header.id;
		*oldest = list.numbers[0];
	}
	if (status == SEGMENT_SHORT)
		error_set(error, "there is no trail in \"%s\"", trail->folder);
	segment_close(&segment);
	pg_free(list.numbers);
	return status;
}

bool
trail_locate(const Trail *trail, Lsn position, bool copy_too, uint64 *number, Error *error)
{
	SegmentList list;
	Segment segment = {0};
	SegmentStatus status = SEGMENT_SHORT;
	Lsn start = LSN_MAX;
	bool ok = folder_list(trail->folder, &list, error);
	bool found;

	/*
	 * Not one that starts at the position, if there is an earlier one: a copy at that position may
	 * lie before it. Segments that cannot be read are met again on the way forward.
	 */
	for (int i = list.count - 1; i >= 0 && start >= position; i--)
	{
		status = segment_open(&segment, trail->folder, list.numbers[i], &trail->id, error);
		if (status != SEGMENT_OK)
			continue;
		start = segment.header.start;
		*number = list.numbers[i];
	}
	found = start < position || (start == position && !copy_too);
	if (ok && !found && status != SEGMENT_FAILED)
	{
		error_set(error, "trail \"%s\" lacks the changes after %s", trail->folder,
				  lsn_format(position).text);
		if (start == position)
			error_detail(error, "The segments before number %llu, which may hold a copy, are gone.",
						 (unsigned long long) *number);
		else if (start != LSN_MAX)
			error_detail(error, "Its oldest segment, number %llu, starts at %s.",
						 (unsigned long long) *number, lsn_format(start).text);
		error_hint(error, "Restore the segments that were pruned, or start from a new trail.");
	}
	segment_close(&segment);
	pg_free(list.numbers);
	return ok && found;
}

bool
trail_has_later_copy(const Trail *trail, Lsn copied)
{
	SegmentList list;
	Segment segment = {0};
	Error ignored; /* the reader meets the same fault */
	bool found = false;

	(void) folder_list(trail->folder, &list, &ignored);
	for (int i = list.count - 1; i >= 0 && !found; i--)
	{
		if (segment_open(&segment, trail->folder, list.numbers[i], &trail->id, &ignored) !=
			SEGMENT_OK)
			continue;
		found = segment.header.copy > copied;
		if (segment.header.start < copied)
			break;
	}
	segment_close(&segment);
	pg_free(list.numbers);
	return found;
}
