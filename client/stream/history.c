#include "postgres_fe.h"

#include "base/interrupt.h"

#include "stream/history.h"
#include "stream/slot.h"

#define READ_MS 100

static bool
refuse_fork(const char *slot, Error *error)
{
	error_detail(
		error,
		"The source was promoted or restored without its last commits. Going on would keep rows that it has lost, and miss others.");
	return slot_advise_restart(slot, error);
}

/* Each line has a timeline, the LSN at which it ended, and the reason. */
Lsn
history_timeline_end(char *file, uint32 timeline)
{
	Lsn end = LSN_NONE;
	char *rest = NULL;

	for (char *line = strtok_r(file, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest))
	{
		char *lsn;

		if (strtoul(line, &lsn, 10) != timeline)
			continue;
		lsn += strspn(lsn, " \t");
		lsn[strcspn(lsn, " \t")] = '\0';
		end = lsn_from(lsn);
	}
	return end;
}

/* Where the server's history leaves this timeline; LSN_NONE if it was never on it. */
static bool
find_fork(Conn *replication, uint32 current, uint32 wanted, Lsn *fork, Error *error)
{
	char command[64];
	PGresult *file;

	*fork = LSN_NONE;
	if (current < wanted)
		return true;
	snprintf(command, sizeof(command), "TIMELINE_HISTORY %u", current);
	file = conn_script(replication, command, error);
	if (file == NULL)
		return error_wrap(error, "could not read the history of the source's timeline %u", current);
	*fork = history_timeline_end(PQgetvalue(file, 0, 1), wanted);
	return conn_discard(file);
}

bool
history_check_timeline(Conn *replication, const char *slot, History *history, Lsn position,
					   Error *error)
{
	scoped_result PGresult *system = conn_script(replication, "IDENTIFY_SYSTEM", error);
	uint32 current;
	Lsn fork = LSN_MAX;

	if (system == NULL)
		return error_wrap(error, "could not read the source's timeline");
	current = (uint32) result_int(system, 0, 1);

	if (history->timeline != 0 && history->timeline != current &&
		!find_fork(replication, current, history->timeline, &fork, error))
		return false;
	if (position <= fork)
	{
		history->timeline = conn_is_standby(replication) ? 0 : current;
		return true;
	}
	error_set(error, "the source's timeline forked before the stored position");
	if (fork != LSN_NONE)
		error_detail(error,
					 "Timeline %u was read up to %s, and the source's timeline %u leaves it at %s.",
					 history->timeline, lsn_format(position).text, current, lsn_format(fork).text);
	else
		error_detail(error,
					 "Timeline %u was read, and the source's timeline %u does not come from it.",
					 history->timeline, current);
	return refuse_fork(slot, error);
}

bool
history_follow_timeline(const Endpoint *endpoint, const char *slot, History *history, Lsn position,
						Error *error)
{
	scoped_conn Conn *replication = slot_connect(endpoint, DECODER_PGOUTPUT, error);

	return replication != NULL &&
		   history_check_timeline(replication, slot, history, position, error);
}

static bool
would_be_kept(const History *history, const Batch *batch, const Transaction *transaction)
{
	for (int32 i = transaction->first; i < transaction->first + transaction->count; i++)
	{
		const Relation *relation = batch->changes[i].relation;

		if (history->keeps == NULL || history->keeps(history->context, relation->oid))
			return true;
	}
	return false;
}

typedef struct Rereading
{
	bool found;	  /* the last transaction */
	Lsn stranger; /* one that was not read before */
	bool done;
} Rereading;

static void
examine_batch(const Batch *batch, const History *history, Lsn position, Rereading *rereading)
{
	for (int32 i = 0; i < batch->transaction_count; i++)
	{
		const Transaction *seen = &batch->transactions[i];

		rereading->found |= seen->lsn == history->commit && seen->time == history->time;
		if (seen->lsn > position)
			rereading->done = true;
		else if (seen->lsn > Max(history->commit, history->unrecorded) &&
				 would_be_kept(history, batch, seen))
			rereading->stranger = seen->lsn;
	}
	rereading->done |= batch->end >= position || rereading->stranger != LSN_NONE;
}

bool
history_check_commits(ChangeReader *reader, const char *slot, const History *history, Lsn start,
					  Lsn position, Error *error)
{
	Batch *batch = batch_create();
	Rereading rereading = {.found = history->commit <= start};
	bool ok = true;

	while (ok && !rereading.done)
	{
		if (interrupt_requested())
			ok = interrupt_error(error);
		else if (reader->read(reader, batch, READ_MS, error) == READ_FAILED)
		{
			/* What cannot be decoded beyond the position is for the real stream to report. */
			ok = rereading.done = error->lsn > position;
		}
		else
		{
			examine_batch(batch, history, position, &rereading);
			batch_reset(batch, batch);
			ok = reader->confirm(reader, LSN_NONE, error);
		}
	}
	batch_free(batch);
	if (!ok || (rereading.found && rereading.stranger == LSN_NONE))
		return ok;

	error_set(error, "the source's WAL forked before the stored position");
	if (rereading.stranger != LSN_NONE)
		error_detail(error, "It has a commit at %s, which was not there when it was read up to %s.",
					 lsn_format(rereading.stranger).text, lsn_format(position).text);
	else
		error_detail(error, "The transaction that committed at %s, on %s, is no longer there.",
					 lsn_format(history->commit).text, clock_format(history->time).text);
	return refuse_fork(slot, error);
}
