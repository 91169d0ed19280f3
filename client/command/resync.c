/*
 * walferry resync. It only marks tables stale: whoever applies then copies them, and passes over
 * their changes up to the new copy.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/text.h"
#include "command/follow.h"
#include "command/opposite.h"
#include "command/preflight.h"
#include "command/resync.h"
#include "command/selection.h"
#include "command/takeover.h"
#include "command/verbs.h"
#include "state/tables.h"

/* A target is emptied as a whole, so all tables that share it are copied. */
static const char mark_stale[] =
	"UPDATE walferry_state.tables SET status = $3 WHERE name = $1 AND status = $4"
	" AND (target_schema, target_table) IN (SELECT target_schema, target_table"
	"  FROM walferry_state.tables WHERE name = $1 AND source_oid = ANY ($2))";

static bool
mark(Conn *target, const char *name, const char *oids, Error *error)
{
	if (conn_run(target, error, "BEGIN") && state_announce(target, name, error) &&
		conn_run(target, error, mark_stale, name, oids, table_status_name(TABLE_STALE),
				 table_status_name(TABLE_READY)) &&
		conn_run(target, error, "COMMIT"))
		return true;
	conn_rollback(target);
	return false;
}

bool
resync_tables(Conn *source, Conn *target, const Options *options, TableFilter filter, int *count,
			  Error *error)
{
	Listing listing = {0};
	StringInfoData oids;
	bool ok = listing_load(source, &options->mapping, &listing, error);

	*count = 0;
	initStringInfo(&oids);
	for (const ListedTable *table = listing.tables; ok && table < listing.tables + listing.count;
		 table++)
	{
		if (table->included && !table->partitioned && filter(options, table))
		{
			sql_array_add(&oids, text_number(table->oid).text);
			++*count;
		}
	}
	if (ok && *count > 0)
	{
		Lsn now;

		ok = mark(target, options->name, sql_array(&oids), error) &&
			 coverage_drain(source, target, options, filter, &now, error);
	}
	pfree(oids.data);
	listing_free(&listing);
	return ok;
}

static bool
is_named(const Options *options, const ListedTable *table)
{
	return selection_takes(&options->arguments, table->lineage);
}

static bool
mind_opposite(Conn *source, Conn *target, Error *error)
{
	char *opposite = NULL;
	bool ok = opposite_find(source, target, &opposite, error);

	if (ok && opposite != NULL)
	{
		log_warning(
			"\"%s\" replicates the other way: the copy undoes what is written to these tables on the target meanwhile",
			opposite);
		ok = opposite_wait(source, target, opposite, error);
	}
	pg_free(opposite);
	return ok;
}

static bool
resync(Conn *source, Conn *target, const Options *options, Error *error)
{
	Follower follower = {.options = options, .source = source, .target = target};
	Takeover takeover;
	int count;

	/* Nothing is marked that could not be copied. */
	if (!follow_require(target, options->name, &follower.replication, error) ||
		!follow_validate(&follower, error) ||
		!preflight_config(options, &follower.replication, error) ||
		!selection_check(source, options, error) ||
		!takeover_find(source, target, options->name, &takeover, error) ||
		!takeover_guard(takeover, "resync", error) || !mind_opposite(source, target, error) ||
		!resync_tables(source, target, options, is_named, &count, error))
		return false;
	printf("copied %d table%s again\n", count, count == 1 ? "" : "s");
	return true;
}

bool
command_resync(const Options *options, Error *error)
{
	Conn *source = conn_open(options->source, CONN_SOURCE, error);
	Conn *target = source != NULL ? conn_open(options->target, CONN_TARGET, error) : NULL;
	bool ok = target != NULL && resync(source, target, options, error);

	conn_close(source);
	conn_close(target);
	return ok;
}
