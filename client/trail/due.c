/*
 * Capture notes in the roster that it wants a copy before the position moves on towards it.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "trail/due.h"
#include "trail/stored_copy.h"

static CopyDue
look_ahead(Scan *scan, Roster *roster, bool follow, Lsn position, Lsn copied, Error *error)
{
	bool wanted = false;

	while (scan->position < position || (scan->position == position && (wanted || !follow)))
	{
		ScanStatus status = scan_next(scan, 0, error);

		if (status == SCAN_IDLE && (wanted || !follow))
		{
			log_info("waiting for the copy that capture is making");
			status = scan_wait(scan, error);
		}
		if (status == SCAN_FAILED)
			return DUE_FAILED;
		if (status == SCAN_IDLE || status == SCAN_END)
			break;
		if (status == SCAN_SEGMENT && follow && scan->segment.header.copy > copied)
			return DUE_HERE;
		if (status == SCAN_BLOCK && scan->frame.kind == BLOCK_ROSTER)
		{
			if (!stored_copy_roster(scan, roster, error))
				return DUE_FAILED;
			wanted = roster_wants_any(roster);
		}
	}
	for (int i = 0; i < roster->count; i++)
		if (roster->entries[i].coverage == COVERAGE_NEW)
			return DUE_LATER;
	return DUE_NONE;
}

CopyDue
due_copy(const Trail *trail, Lsn position, Lsn copied, Error *error)
{
	Roster roster = {0};
	uint64 number;
	CopyDue due;
	Scan scan;

	if (!trail_locate(trail, position, false, &number, error))
		return DUE_FAILED;
	scan_begin(&scan, trail, number);
	due = look_ahead(&scan, &roster, trail->follow, position, copied, error);
	scan_end(&scan);
	roster_free(&roster);
	return due;
}
