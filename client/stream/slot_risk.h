/*
 * When to warn that a slot will lose its WAL.
 */
#ifndef STREAM_SLOT_RISK_H
#define STREAM_SLOT_RISK_H

#include "stream/slot.h"

/* Past max_slot_wal_keep_size, or with no more than a quarter of it left. */
static inline bool
slot_is_endangered(const SlotInfo *slot)
{
	if (!slot->exists || slot->lost || slot->restart == LSN_NONE)
		return false;
	return slot->at_risk || (slot->safe_bytes >= 0 && slot->wal_end > slot->restart &&
							 (uint64) slot->safe_bytes <= (slot->wal_end - slot->restart) / 3);
}

#endif
