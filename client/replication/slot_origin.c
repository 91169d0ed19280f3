/*
 * A live source as the origin: its slot, its publications and the recording of its DDL.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "base/log.h"
#include "check/preflight.h"
#include "replication/origin.h"
#include "schema/follow/ddl.h"
#include "state/takeover.h"
#include "stream/compact.h"
#include "stream/pgoutput.h"
#include "stream/publication.h"
#include "stream/slot_reader.h"
#include "stream/subset_decoder.h"
#include "replication/backlog.h"
#include "schema/follow/record.h"

/* From this version on, a source can send transactions that are still open. */
#define STREAMING_VERSION 140000

/* The stream may lack changes of a table that was not published, so the sink hears of it first. */
bool
slot_publish(Replication *self, Error *error)
{
	PublicationRules rules = replication_publication_rules(self);
	Oid *gaps = NULL;
	int count = 0;

	if (self->published || self->state.decoder != DECODER_PGOUTPUT)
		return true;
	self->published = publication_gaps(self->source, &rules, &gaps, &count, error) &&
					  self->sink->request_copies(self->sink, gaps, count, error) &&
					  publication_sync(self->source, &rules, error);
	pg_free(gaps);
	return self->published;
}

static bool
check_decoder(const Replication *self, Error *error)
{
	if (self->spec.decoder == DECODER_UNSET || self->spec.decoder == self->state.decoder)
		return true;
	error_set_kind(error, ERROR_USAGE, "the replication \"%s\" was started with --decoder %s",
				   self->spec.name, decoder_name(self->state.decoder));
	return error_hint(
		error,
		"A slot keeps its decoder. Leave the flag out, or \"walferry drop\" the replication and start again.");
}

static bool
choose_decoder(Replication *self, Error *error)
{
	Error reason;

	if (self->spec.decoder != DECODER_UNSET || self->state.exists)
		return true;
	if (!slot_choose_decoder(self->source, &self->spec.decoder, &reason))
	{
		self->spec.decoder = DECODER_UNSET;
		*error = reason;
		return false;
	}
	if (self->spec.decoder == DECODER_PGOUTPUT)
		log_info("using the decoder pgoutput, since %s", reason.message);
	else
		log_info("using the decoder walferry");
	return true;
}

/* On a standby's primary, and then waits until the standby has that. */
static bool
prepare_recorder(Replication *self, bool wanted, bool *follows_ddl, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	Conn *primary;
	Lsn now;

	if (!wanted && !*follows_ddl)
		return true;
	primary = conn_primary(self->source, error);
	if (primary == NULL ||
		!(*follows_ddl
			  ? ddl_upgrade_recorder(primary, spec->name, error)
			  : ddl_prepare(primary, spec->name, spec->ddl == DDL_REPLICATE, follows_ddl, error)))
		return false;
	return primary == self->source || source_now(self->source, &now, error);
}

/* Two-way stays on once it is, since a run without it would echo. */
bool
slot_prepare_source(Replication *self, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	ReplicationState wanted = self->state;
	bool first = wanted.position == LSN_NONE;
	bool wants_ddl = spec->ddl == DDL_REPLICATE || (first && spec->ddl != DDL_STOP);

	if (spec->two_way && (first || !wanted.two_way) && !state_create_schema(self->source, error))
		return false;

	/* An earlier start may have removed the recorder again, and died before it forgot of it. */
	if (first && wants_ddl && self->sink->needs_from == LSN_NONE)
		wanted.follows_ddl = false;
	if (!prepare_recorder(self, wants_ddl, &wanted.follows_ddl, error))
		return false;
	wanted.follows_catalog = first ? wants_ddl && !wanted.follows_ddl : wanted.follows_catalog;
	wanted.two_way |= spec->two_way;
	wanted.copies_roles |= spec->roles;
	wanted.mapped = !mapping_is_empty(&spec->mapping);
	if (!self->sink->save_settings(self->sink, &wanted, error))
		return false;
	self->state = wanted;
	return slot_publish(self, error);
}

/* During a failover all hosts are standbys for a moment, and one is about to be promoted. */
static bool
wait_for_promotion(Replication *self, Error *error)
{
	SlotInfo slot;

	self->had_primary |= !conn_is_standby(self->source);
	if (!conn_is_standby(self->source) || !self->state.exists)
		return true;
	if (!slot_inspect(self->source, self->spec.name, &slot, error))
		return false;
	if (!slot.recovering || !(self->had_primary || slot.synced))
		return true;
	error_set(error, "the source is a standby now");
	error_detail(
		error, "The run goes on once it is promoted, or another host of --source is the primary.");
	error->retry = true;
	return false;
}

static bool
start(Replication *self, Error *error)
{
	Sink *sink = self->sink;
	bool started = self->state.position != LSN_NONE;

	if (!wait_for_promotion(self, error) || !choose_decoder(self, error) ||
		(self->state.exists && !(check_decoder(self, error) && recover_if_needed(self, error) &&
								 sink->validate(sink, error))))
		return false;
	if (started && !slot_enable_failover(self->source, self->spec.name, error))
		return false;
	if (!preflight_config_given(&self->spec, &self->state, error))
		return false;
	/* A table that has lost its key must leave the publication before anything can refuse to go on.
	 */
	if (started && !(subsets_renew(self, error) && slot_prepare_source(self, error)))
		return false;
	if (!preflight_run(NULL, self->source, self->target, &self->spec, &self->state, error))
		return false;
	if (!started && !(sink->claim(sink, error) && subsets_renew(self, error) &&
					  slot_prepare_source(self, error)))
		return false;
	if (!subsets_renew_exclusions(self, error))
		return false;
	return self->spec.until != UNTIL_NOW || self->until != LSN_NONE ||
		   source_now(self->source, &self->until, error);
}

static Decoder *
create_decoder(const Replication *self, const SlotStream *stream, const Bindings *bindings,
			   const char *encoding, Error *error)
{
	const ReplicationSpec *spec = &self->spec;
	const Mapping *mapping = &spec->mapping;
	bool narrows = mapping_any_subset(mapping, subset_narrows) != NULL;
	bool plugin = stream->kind != DECODER_PGOUTPUT;
	Decoder *decoder;

	/* An open transaction would wait in a file, with any value that the client is to keep back. */
	bool keeps_back = spec->source->has_masks || mapping_excludes_columns(mapping) ||
					  bindings_guard_backlog(bindings);
	bool asks_open = stream->block_failure != NULL && !stream->block_failure->failed && !keeps_back;

	if (plugin)
	{
		decoder = encoding != NULL ? compact_create_unconverted(mapping) : compact_create(mapping);
		if (asks_open)
			compact_ask_open(decoder);
		if (narrows)
			compact_ask_subsets(decoder, mapping, bindings);
	}
	else if ((decoder = pgoutput_create(stream->endpoint, spec->name, mapping, error)) != NULL)
	{
		pgoutput_keep_encoding(decoder, encoding);
		if (asks_open)
			pgoutput_ask_open(decoder);
	}
	if (decoder == NULL || !(narrows || bindings_guard_backlog(bindings)))
		return decoder;
	return subset_decoder_wrap(decoder, (SubsetStream){.source = stream->endpoint,
													   .encoding = encoding,
													   .mapping = mapping,
													   .bindings = bindings,
													   .bind = record_bind_tables,
													   .numbers_columns = plugin,
													   .filters_by_name = plugin,
													   .completes_rows = spec->target == NULL});
}

static ChangeReader *
open_decoded(const Replication *self, SlotStream stream, const Bindings *bindings,
			 const char *encoding, History *history, Error *error)
{
	Decoder *decoder = create_decoder(self, &stream, bindings, encoding, error);
	ChangeReader *reader;

	if (decoder == NULL)
		return NULL;
	stream.offers &= decoder->clone != NULL;
	reader = slot_reader_open(&stream, decoder, history, error);
	if (reader == NULL && error_is(error, "22023") &&
		strstr(error->message, "\"row-filter\"") != NULL)
		error_hint(error,
				   "The source's plugin is older than this client. Install this release there.");
	if (stream.kind != DECODER_PGOUTPUT || stream.on_copy || stream.endpoint != self->spec.source)
		return reader;
	return publication_watch(reader, self->spec.source, replication_publication_rules(self));
}

/* From the stored position. It brings *history up to date, and gives in *stored what that was. */
static ChangeReader *
open_reader(Replication *self, History *stored, History *history, Error *error)
{
	const char *encoding = self->target != NULL ? self->target->kept_encoding : NULL;
	SlotStream stream = {
		.endpoint = self->spec.source,
		.slot = self->spec.name,
		.kind = self->state.decoder,
		.stats = self->stats,
		.folder = self->sink->folder != NULL ? self->sink->folder
				  : self->spec.spool != NULL && access(self->spec.spool, W_OK) == 0
					  ? self->spec.spool
					  : NULL,
		.offers = self->target != NULL,
		.block_failure = self->source->version >= STREAMING_VERSION ? &self->block_failure : NULL,
		.start = self->state.position};
	json_auto_t *bindings = NULL;
	ChangeReader *reader;

	if (!self->sink->load_history(self->sink, stored, &stream.highest, error) ||
		!subsets_load(self, &bindings, error))
		return NULL;
	*history = *stored;
	reader = open_decoded(self, stream, bindings, encoding, history, error);

	/* The plugin refuses an option that it does not know. */
	if (reader == NULL && encoding != NULL && stream.kind == DECODER_WALFERRY &&
		error_is(error, "22023"))
	{
		log_warning(
			"the source's plugin is older than this client, so values pass through UTF-8, which may change some in %s: install this release there",
			encoding);
		self->target->kept_encoding = NULL;
		*history = *stored;
		reader = open_decoded(self, stream, bindings, NULL, history, error);
	}
	if (reader == NULL && self->sink->advise != NULL)
		self->sink->advise(self->sink, error);
	return reader;
}

ChangeReader *
slot_open_reader(const Replication *self, const Endpoint *source, const char *encoding, Lsn after,
				 bool on_copy, Error *error)
{
	SlotStream stream = {.endpoint = source,
						 .slot = self->spec.name,
						 .kind = self->decoder,
						 .stats = self->stats,
						 .on_copy = on_copy,
						 .start = after};

	return open_decoded(self, stream, self->bindings, encoding, &(History){0}, error);
}

ChangeReader *
replication_read_beside(Replication *self, Error *error)
{
	Lsn now;

	conn_pair(self->source, self->target);
	self->decoder = self->state.decoder;
	return subsets_load(self, &self->bindings, error) && source_now(self->source, &now, error)
			   ? slot_open_reader(self, self->spec.source, self->target->kept_encoding, now, true,
								  error)
			   : NULL;
}

bool
replication_check_history(Replication *self, Error *error)
{
	History stored;
	History history;
	ChangeReader *reader;

	if (self->state.spooled)
		return true;
	conn_pair(self->source, self->target);
	reader = open_reader(self, &stored, &history, error);
	if (reader != NULL)
		reader->free(reader);
	return reader != NULL;
}

static WriteStatus
stream(Replication *self, Goal goal, Error *error)
{
	WriteStatus status = WRITE_FAILED;
	ChangeReader *reader;
	History stored;
	History history;

	if (!replication_refresh(self, error))
		return WRITE_FAILED;
	if (self->state.position >= goal.until)
		return WRITE_REACHED;
	if (beside_is_possible(self) && !goal.defer_copies)
	{
		goal.copy_beside = beside_copy;
		goal.context = self;
		if (!state_lock_holder(self->target, self->spec.name, &self->lock_holder, error))
			return WRITE_FAILED;
	}
	if (self->state.spooled)
		return backlog_apply(self, goal, error);
	reader = open_reader(self, &stored, &history, error);
	if (reader == NULL)
		return WRITE_FAILED;
	goal.history = &history;
	if (self->sink->store_history(self->sink, &stored, &history, error))
		status = write_and_confirm(self, reader, &goal, error);
	reader->free(reader);
	return status == WRITE_ENDED ? WRITE_MORE : status;
}

bool
slot_catch_up(void *context, Lsn lsn, Error *error)
{
	Replication *self = context;
	WriteStatus status = WRITE_MORE;
	Lsn now;

	/* An idle source sends nothing until more WAL is flushed. */
	if (self->sink->beside)
		return source_now(self->source, &now, error) &&
			   beside_wait(self, self->target, lsn, &now, error);
	while (status == WRITE_MORE)
		status = stream(self, (Goal){.until = lsn, .boundary = true, .defer_copies = true}, error);
	return status != WRITE_FAILED;
}

static bool
advance_until_now(void *context, Error *error)
{
	Replication *self = context;
	Lsn now;

	self->published = false;
	return source_now(self->source, &now, error) &&
		   replication_advance(self, (Goal){.until = now, .boundary = true}, error);
}

static bool
drain_until_now(void *context, Error *error)
{
	const Replication *self = context;
	Lsn now;

	return source_now(self->source, &now, error) && replication_drain(&self->spec, now, error);
}

bool
replication_find_missed(Replication *self, Error *error)
{
	return unrecorded_find(self, true, drain_until_now, error);
}

static bool
finish(Replication *self, Error *error)
{
	bool now = self->spec.until == UNTIL_NOW;
	bool any = false;

	if (now && !unrecorded_find(self, false, advance_until_now, error))
		return false;
	if (!replication_settle_unkeyed(self, self->until, &any, error) ||
		(any && !(now ? advance_until_now(self, error) : table_sync(self, error))))
		return false;
	return self->sink->finish(self->sink, self->until, error);
}

Origin *
origin_slot(void)
{
	Origin *origin = pg_malloc(sizeof(Origin));

	*origin = (Origin){start, table_sync, stream, finish};
	return origin;
}
