/*
 * TRUNCATE. It never cascades, since a table that the source spared must keep its rows, and it
 * leaves sequences alone. Where the target refuses it, for a foreign key from a spared table or for
 * want of the privilege, the rows are deleted instead.
 */
#include "postgres_fe.h"

#include "apply/writer.h"
#include "base/hash.h"

/* A target that several source tables fill can be emptied only for all of them at once. */
static bool
check_targets(Writer *writer, Item *items, int32 count, Error *error)
{
	Hash *counts = hash_create();
	bool ok = true;

	for (Item *item = items; item < items + count; item++)
	{
		void **place;

		if (item->route == NULL || item->discard != NULL)
			continue;
		place = hash_put(counts, &item->route->table->oid, sizeof(Oid));
		if (*place == NULL)
			*place = arena_array(&writer->scratch, int, 1);
		++*(int *) *place;
	}
	for (Item *item = items; ok && item < items + count; item++)
	{
		const Route *route = item->route;

		if (route == NULL || item->discard != NULL)
			continue;
		if (!route->table->exists)
			*error = *route->misfit;
		else if (*(int *) hash_get(counts, &route->table->oid, sizeof(Oid)) < route->sharers)
		{
			error_set(error, "the target's %s also holds the rows of other tables",
					  route->table->quoted);
			error_hint(error, "\"walferry resync\" the tables that go there, and run again.");
		}
		else
			continue;
		ok = writer_blame(writer, SETBACK_UNSETTLED, item);
	}
	hash_free(counts, NULL);
	return ok;
}

bool
writer_truncate(Writer *writer, Item *items, int32 count, Error *error)
{
	bool deletes = writer->failures > 0;
	Item *first = NULL;
	StringInfoData sql;
	bool ok;

	if (!pipeline_drain(writer->pipeline, error) || !check_targets(writer, items, count, error))
		return false;
	initStringInfo(&sql);
	for (Item *item = items; item < items + count; item++)
	{
		if (item->route == NULL)
			continue;
		if (item->discard != NULL)
		{
			writer_log_discard(writer, item);
			continue;
		}
		appendStringInfo(&sql,
						 deletes		 ? "DELETE FROM %s%s;"
						 : first == NULL ? "TRUNCATE %s%s"
										 : ", %s%s",
						 item->route->table->only, item->route->table->quoted);
		first = first != NULL ? first : item;
	}
	ok = first == NULL || conn_run_script(writer->target, sql.data, error);
	pfree(sql.data);
	if (ok)
		return journal_send(&writer->journal, writer->pipeline, writer->options->name, error);
	if (deletes || !error_is_refusal(error))
		return writer_refused(writer, first, error);
	writer->failures++;
	return writer_blame(writer, SETBACK_AGAIN, NULL);
}
