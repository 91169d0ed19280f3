/*
 * What the stream does not tell: DDL of which there is no record, and the updates of tables that
 * cannot have them published. This has the moments at which the source is asked for those.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "replication/origin.h"
#include "state/takeover.h"
#include "state/unkeyed.h"

/* A look takes at most one part in so many of the time. */
#define PAUSE_FACTOR 50

/* With a recorder, nearly all DDL that a look finds has a record. */
#define RECORDED_PAUSE_MICROS (60 * MICROS_PER_SECOND)

static bool
is_recorded(const ReplicationSpec *spec, const ReplicationState *state)
{
	return state->follows_ddl && spec->ddl != DDL_STOP;
}

static bool
follows_catalog(const ReplicationSpec *spec, const ReplicationState *state)
{
	return state->follows_catalog && !state->follows_ddl && spec->ddl != DDL_STOP;
}

/* *wanted is false where there is nothing to look for. */
static bool
begin_search(const Replication *self, MissedSearch *search, bool *wanted, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	const ReplicationState *state = &self->state;
	Takeover takeover;

	*wanted = false;
	search->source = self->source;
	search->target = self->target;
	search->name = spec->name;
	search->mapping = &spec->mapping;
	search->recorded = is_recorded(spec, state);
	search->forked = self->forked;
	if (self->source == NULL || self->target == NULL || !state->exists || state->trail_fed ||
		state->phase == PHASE_SCHEMA)
		return true;
	if (!takeover_find(self->source, self->target, spec->name, &takeover, error))
		return false;
	search->following = takeover != TAKEOVER_NONE || state->two_way		   ? FOLLOW_NOTHING
						: search->recorded || follows_catalog(spec, state) ? FOLLOW_ALL
																		   : FOLLOW_ROWS;
	*wanted =
		takeover != TAKEOVER_FENCED && (search->recorded || search->following != FOLLOW_NOTHING);
	return true;
}

bool
unrecorded_find(Replication *self, bool for_cutover, DdlCatchUp catch_up, Error *error)
{
	scoped(ddl_search_end) MissedSearch search = {0};
	bool wanted;

	if (!begin_search(self, &search, &wanted, error))
		return false;
	if (for_cutover && search.following == FOLLOW_ROWS)
		search.following = FOLLOW_KEEPING;
	return !wanted || ddl_find_missed(&search, catch_up, self, error);
}

/* Copies nothing. */
static bool
stream_until_now(void *context, Error *error)
{
	Replication *self = context;
	Lsn now;

	return slot_publish(self, error) && source_now(self->source, &now, error) &&
		   slot_catch_up(self, now, error) && replication_refresh(self, error);
}

/* A new partition fits its parent only once that has followed all of its DDL. */
bool
unrecorded_before_copy(Replication *self, Error *error)
{
	scoped(ddl_search_end) MissedSearch search = {0};
	bool wanted;

	if (is_recorded(&self->spec, &self->state) || self->state.phase != PHASE_STREAM)
		return true;
	if (!begin_search(self, &search, &wanted, error) || (wanted && !ddl_look_once(&search, error)))
		return false;
	if (search.following != FOLLOW_ALL || json_object_size(search.suspects) == 0 ||
		self->spec.until == UNTIL_LSN || self->state.hold_at != LSN_NONE)
		return true;
	return stream_until_now(self, error) && ddl_look_once(&search, error);
}

bool
replication_find_renames(Replication *self, Script *script, bool apply, Error *error)
{
	scoped(ddl_search_end) MissedSearch search = {0};
	bool wanted;

	if (!begin_search(self, &search, &wanted, error))
		return false;
	search.following = FOLLOW_ALL;
	return !wanted || self->state.two_way || ddl_find_renames(&search, script, apply, error);
}

/*
 * The watcher's look waits for apply's lock, and gets it as apply fails. If it has followed the DDL
 * that explains the failure, no later look finds any. So a refused transaction is tried twice.
 */
static bool
take_second_try(Replication *failed, const Error *failure)
{
	if (!failed->is_run || failed->spec.until != UNTIL_NEVER || failure->table == InvalidOid ||
		failure->sqlstate[0] == '\0' || failure->lsn <= failed->retried)
		return false;
	failed->retried = failure->lsn;
	return true;
}

void
unrecorded_explain(Replication *failed, Error *failure)
{
	scoped(ddl_search_end)
		MissedSearch search = {.failed = failure->table, .lacks_column = failure->lacks_column};
	scoped(replication_close) Replication self = {0};
	bool wanted = false;
	Error error;

	if (failure->retry || (failure->kind != ERROR_STOPPED && failure->kind != ERROR_FAILED) ||
		failed->source == NULL || failed->target == NULL ||
		!(follows_catalog(&failed->spec, &failed->state) ||
		  (is_recorded(&failed->spec, &failed->state) && failure->lacks_column)))
		return;
	conn_rollback(failed->target);
	if (!replication_open(&self, &failed->spec, CONN_WRITER, &error) ||
		!state_require(self.target, self.spec.name, &self.state, &error) ||
		!begin_search(&self, &search, &wanted, &error) ||
		(wanted && !ddl_look_once(&search, &error)))
	{
		if (error.kind == ERROR_STOPPED || error.retry)
			*failure = error;
	}
	else if (search.progressed || (!search.recorded && take_second_try(failed, failure)))
	{
		error_set_kind(failure, ERROR_CAUSE_GONE, "the source's tables have changed");
		failure->retry = true;
	}
	else if (!search.recorded && failure->table != InvalidOid &&
			 (error_is(failure, "22") || error_is(failure, "23")))
	{
		error = *failure;
		error_hint(
			failure,
			"If the source has dropped or changed a constraint, \"walferry schema-diff --drop\" prints the DDL.\n%s",
			error.hint);
	}
}

PublicationRules
replication_publication_rules(const Replication *self)
{
	return (PublicationRules){
		.name = self->spec.name,
		.mapping = &self->spec.mapping,
		.two_way = self->state.two_way,
		.follows_ddl = self->state.follows_ddl || self->state.follows_catalog,
		.copies_unkeyed =
			self->spec.target != NULL ? !self->state.two_way : self->sink->copies_unkeyed,
		.uncopied = self->spec.target != NULL ? InvalidOid : self->sink->uncopied};
}

/* One row of the arrays that state/unkeyed.h takes. */
static PGresult *
count_unpublished(const Replication *self, Error *error)
{
	PublicationRules rules = replication_publication_rules(self);

	return self->state.decoder == DECODER_PGOUTPUT
			   ? publication_count_unpublished(self->source, &rules, error)
			   : conn_select(self->source, error, "SELECT '{}', '{}'");
}

/* After a takeover a copy would undo the application's writes. */
static bool
compare_counts(const Replication *self, const PGresult *counts, Error *error)
{
	Takeover takeover;

	if (strcmp(result_text(counts, 0, 0), "{}") == 0)
		return true;
	return takeover_find(self->source, self->target, self->spec.name, &takeover, error) &&
		   (takeover != TAKEOVER_NONE ||
			unkeyed_compare_counts(self->target, self->spec.name, result_text(counts, 0, 0),
								   result_text(counts, 0, 1), error));
}

bool
unrecorded_list_unkeyed(Replication *self, Error *error)
{
	scoped_result PGresult *counts = NULL;
	scoped(listing_free) Listing listing = {0};
	scoped_string(without_identity);

	if (self->target == NULL || self->state.two_way)
		return true;
	if ((counts = count_unpublished(self, error)) == NULL || !compare_counts(self, counts, error) ||
		!mapping_list_tables(self->source, &self->spec.mapping, &listing, error))
		return false;
	foreach_item (table, listing.tables, listing.count)
	{
		if (table->included && !table->partitioned && listed_lacks_identity(table))
			sql_array_add(&without_identity, text_number(table->oid).text);
	}
	return unkeyed_set_tables(self->target, self->spec.name, sql_array(&without_identity),
							  result_text(counts, 0, 0), result_text(counts, 0, 1), error);
}

bool
replication_settle_unkeyed(Replication *self, Lsn since, bool *any, Error *error)
{
	const char *name = self->spec.name;
	Takeover takeover = TAKEOVER_NONE;
	scoped_result PGresult *counts = NULL;
	bool noted;
	bool ok;

	*any = false;
	if (self->target == NULL || self->state.two_way)
		return true;
	if (since != LSN_NONE &&
		((counts = count_unpublished(self, error)) == NULL || !compare_counts(self, counts, error)))
		return false;
	if (!unkeyed_any(self->target, name, &noted, error) ||
		(noted && !takeover_find(self->source, self->target, name, &takeover, error)))
		return false;
	if (!noted || takeover != TAKEOVER_NONE)
		return true;
	ok = conn_run_script(self->target, "BEGIN", error) &&
		 (since == LSN_NONE || unkeyed_doubt(self->target, name, since, error)) &&
		 unkeyed_copy_due(self->target, name, true, any, error) &&
		 (!*any || state_announce(self->target, name, error)) &&
		 conn_run_script(self->target, "COMMIT", error);
	conn_rollback(self->target);
	return ok;
}

/*
 * Beside a running stream.
 */

/* "beside" has the watcher's connection to the source. */
static bool
connect_beside(Replication *beside, Endpoint *endpoint, Error *error)
{
	if (beside->target != NULL)
		return true;
	endpoint->abort = beside->source->endpoint->abort;
	beside->target = conn_open(endpoint, CONN_TARGET | CONN_WRITER, error);
	return beside->target != NULL &&
		   state_require(beside->target, beside->spec.name, &beside->state, error);
}

static bool
watch_layouts(SchemaWatch *self, Replication *beside, Endpoint *endpoint, Error *error)
{
	bool recorded = is_recorded(&beside->spec, &beside->state);
	scoped_text char *digest = NULL;
	bool wanted;

	if (json_object_size(self->search.suspects) > 0 ? (Lsn) beside->stats->position < self->ripe_at
													: clock_steady() < self->next_layouts)
		return true;
	if (!ddl_read_digest(beside->source, recorded, &digest, error))
		return false;
	self->next_layouts = recorded ? clock_steady() + RECORDED_PAUSE_MICROS : 0;
	if (json_object_size(self->search.suspects) == 0 && self->digest != NULL &&
		strcmp(digest, self->digest) == 0)
		return true;
	if (!connect_beside(beside, endpoint, error) ||
		!begin_search(beside, &self->search, &wanted, error) ||
		(wanted && self->search.following != FOLLOW_NOTHING &&
		 !ddl_look_once(&self->search, error)) ||
		(json_object_size(self->search.suspects) > 0 &&
		 !source_now(beside->source, &self->ripe_at, error)))
	{
		ddl_search_end(&self->search);
		return false;
	}
	pg_free(self->digest);
	self->digest = pg_strdup(digest);
	return true;
}

static bool
watch_counts(SchemaWatch *self, Replication *beside, Endpoint *endpoint, Error *error)
{
	scoped_result PGresult *counts = NULL;

	if (beside->state.decoder != DECODER_PGOUTPUT || beside->state.two_way)
		return true;
	if ((counts = count_unpublished(beside, error)) == NULL)
		return false;
	if (strcmp(result_text(counts, 0, 1), self->counts != NULL ? self->counts : "{}") == 0)
		return true;
	if (!connect_beside(beside, endpoint, error) || !compare_counts(beside, counts, error))
		return false;
	pg_free(self->counts);
	self->counts = pg_strdup(result_text(counts, 0, 1));
	return true;
}

bool
schema_watch_look(SchemaWatch *self, Replication *run, Conn *source, Error *error)
{
	Replication beside = {
		.spec = run->spec, .stats = run->stats, .source = source, .state = self->state};
	Endpoint endpoint = *run->spec.target;
	int64 start = clock_steady();
	bool ok;

	if (!run->stats->streaming || run->stopped || start < self->next_look ||
		pthread_mutex_trylock(&run->copying) != 0)
		return true;
	ok = (self->state.exists || connect_beside(&beside, &endpoint, error)) &&
		 watch_layouts(self, &beside, &endpoint, error) &&
		 watch_counts(self, &beside, &endpoint, error);
	pthread_mutex_unlock(&run->copying);
	self->state = beside.state;
	self->next_look = start + (beside.target != NULL ? 0 : (clock_steady() - start) * PAUSE_FACTOR);
	conn_close(beside.target);
	if (!ok && error->kind == ERROR_STOPPED)
	{
		run->stop = *error;
		run->stopped = true;
	}
	else if (!ok && !error->retry && error->kind != ERROR_INTERRUPTED && !self->warned)
	{
		log_report(LEVEL_WARNING, error);
		self->warned = true;
	}
	return ok;
}

void
schema_watch_end(SchemaWatch *self)
{
	ddl_search_end(&self->search);
	pg_free(self->digest);
	pg_free(self->counts);
}
