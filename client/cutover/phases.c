#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "copy/sequences.h"
#include "cutover/phases.h"
#include "cutover/fence.h"
#include "state/conflicts.h"
#include "state/takeover.h"
#include "base/clock.h"

#define POLL_MS 100
#define NOTICEABLE_MICROS (200 * MICROS_PER_MS)

/* A running client may be at the position while it still adds the copy's foreign keys. */
static bool
drain(Replication *self, Lsn *lsn, Error *error)
{
	CopyState copy;
	bool behind;

	if (!replication_find_missed(self, error))
		return false;
	do
	{
		if (!replication_drain_all(self, NULL, lsn, error) ||
			!replication_settle_unkeyed(self, LSN_NONE, &behind, error) ||
			(behind && !replication_drain_all(self, NULL, lsn, error)) ||
			!state_load_copy(self->target, self->spec.name, &copy, error))
			return false;
	} while (copy.steps_due && interrupt_sleep(POLL_MS, error));
	return !copy.steps_due;
}

static bool
copy_large_objects(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;
	ExistingRows existing = self->spec.existing_rows;

	return cutover->repeated ||
		   large_objects_copy(self->source, self->target, self->spec.name,
							  existing == EXISTING_MERGE || existing == EXISTING_TRUNCATE,
							  &cutover->large_objects, error);
}

/* The stream does not have all of its changes. A cutover's specification has the slot's decoder. */
static bool
is_unlogged(const ReplicationSpec *spec, const ListedTable *table)
{
	return table->unlogged || (spec->decoder == DECODER_PGOUTPUT && listed_lacks_identity(table) &&
							   !mapping_plan(&spec->mapping, table->lineage).insert_only);
}

/* In a two-way pair an unlogged table of the target has rows that the source never got. */
static bool
copies_unlogged(const Cutover *cutover)
{
	return !cutover->two_way && !cutover->repeated;
}

static bool
refresh_views(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;
	int count;

	if (!matviews_refresh(self->source, self->target, &self->spec.mapping, &count, error))
		return false;
	json_add(cutover->result, "{si}", "matviews_refreshed", count);
	return true;
}

static bool
check_request(Cutover *cutover, Error *error)
{
	Replication *self = &cutover->replication;
	scoped_text char *other = NULL;
	Takeover takeover;
	Fence fence;

	if (!replication_validate(self, error) ||
		!state_lock_cutover(self->target, self->spec.name, error) ||
		!fence_inspect(self->source, self->spec.name, &fence, error) ||
		!takeover_find(self->source, self->target, self->spec.name, &takeover, error) ||
		!two_way_find(self->source, self->target, &other, error))
		return false;
	cutover->two_way = self->spec.two_way || self->state.two_way || other != NULL;
	cutover->repeated = takeover == TAKEOVER_FENCED;
	cutover->was_fenced = fence.up;
	cutover->spec.fence |= cutover->spec.rehearse && !conn_is_standby(self->source);

	if ((cutover->spec.fence || cutover->spec.reverse) && conn_is_standby(self->source))
	{
		error_set_kind(error, ERROR_USAGE,
					   "the source is a standby, so it takes no --fence or --reverse");
		return error_hint(
			error,
			"Stop the application, wait until the standby has replayed all of its writes, and cut over without them.");
	}
	if (mapping_any_subset(&self->spec.mapping, subset_has_masks) != NULL)
		log_warning("the config has masks, so the target does not have the source's real values");
	if (cutover->spec.reverse && cutover->two_way)
		return error_set_kind(error, ERROR_USAGE, "a two-way pair has its way back already");
	return !cutover->spec.reverse || reverse_check(self, error);
}

bool
cutover_open(Cutover *cutover, const ReplicationSpec *spec, const CutoverSpec *how, Error *error)
{
	Replication *self = &cutover->replication;

	*cutover =
		(Cutover){.spec = *how, .result = json_pack("{sb}", "ready", false), .was_fenced = true};
	if (!replication_open(self, spec, 0, error) ||
		!state_require(self->target, spec->name, &self->state, error))
		return false;
	self->spec.decoder = self->state.decoder;
	self->spec.max_rate = 0;
	cutover->ended = self->state.reversed[0] != '\0' && how->reverse && !how->rehearse;
	return cutover->ended || check_request(cutover, error);
}

void
cutover_close(Cutover *cutover)
{
	background_stop(cutover->background);
	proof_close(cutover->proof);
	replication_close(&cutover->replication);
	json_decref(cutover->result);
	json_decref(cutover->differences);
	json_decref(cutover->blockers);
	pg_free(cutover->fingerprints[0]);
	pg_free(cutover->fingerprints[1]);
}

static bool
copy_unlogged(Cutover *cutover, Error *error)
{
	return !copies_unlogged(cutover) ||
		   resync_tables(&cutover->replication, is_unlogged, &cutover->unlogged_tables, error);
}

/* The differences are reported even when they end the cutover. */
static bool
judge_catalog(Cutover *cutover, Error *error)
{
	Error unreported;

	if (readiness_judge_catalog(cutover, error))
		return true;
	if (error->kind == ERROR_FOUND && !readiness_report(cutover, true, &unreported))
		log_report(LEVEL_WARNING, &unreported);
	return false;
}

/* Rounds need a source that stands still at the end, and a target that only follows it. */
static bool
proves_in_rounds(const Cutover *cutover)
{
	return cutover->spec.fence && !cutover->two_way && !cutover->was_fenced &&
		   (!cutover->spec.no_verify || cutover->unlogged_tables > 0);
}

static bool
keep_report(Cutover *cutover, json_t *report, bool ok)
{
	if (json_object_size(report) > 0 && !(ok && cutover->spec.no_verify))
		json_object_set(cutover->result, "verify", report);
	return ok;
}

static bool
advance_proof(Cutover *cutover, bool once, Error *error)
{
	json_auto_t *report = json_object();

	return cutover->proof == NULL ||
		   keep_report(cutover, report, proof_advance(cutover->proof, once, report, error));
}

static bool
prepare_catalog(Cutover *cutover, Error *error)
{
	Replication *self = &cutover->replication;
	Lsn lsn;

	if (!drain(self, &lsn, error))
		return false;
	cutover->background = background_start(self);
	return judge_catalog(cutover, error);
}

static bool
prepare_rows(Cutover *cutover, Error *error)
{
	Replication *self = &cutover->replication;
	const CutoverSpec *how = &cutover->spec;
	int64 began = clock_steady();

	if (copies_unlogged(cutover) && !resync_check(self, is_unlogged, error))
		return error->kind == ERROR_STOPPED &&
			   error_hint(
				   error,
				   "The source's table is unlogged, so a cutover has to empty it and copy it again. ALTER TABLE ... SET LOGGED there, or exclude it.");
	if (!how->fence)
		return readiness_analyze(cutover, error);
	if (!copy_unlogged(cutover, error))
		return false;
	if (cutover->unlogged_tables > 0)
		cutover->fenced_work_micros += clock_steady() - began;
	if ((how->matviews == MATVIEWS_BEFORE && !refresh_views(cutover, error)) ||
		!readiness_analyze(cutover, error) || !copy_large_objects(cutover, error))
		return false;
	return !proves_in_rounds(cutover) ||
		   (proof_open(&cutover->proof, self, !how->no_verify, error) &&
			advance_proof(cutover, true, error));
}

bool
cutover_prepare(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;

	return prepare_catalog(cutover, error) && prepare_rows(cutover, error) &&
		   (!cutover->spec.fence ||
			fence_prepare(self->source, self->spec.name, &self->spec.mapping, error)) &&
		   replication_list_left_behind(self, cutover->result, error);
}

bool
cutover_approach(Cutover *cutover, Error *error)
{
	const LargeObjectCounts *objects = &cutover->large_objects;
	Lsn lsn;

	if (!cutover->spec.fence)
		return true;
	if (!copy_large_objects(cutover, error))
		return false;
	if (objects->blind && objects->micros > NOTICEABLE_MICROS)
		log_warning(
			"a role may not read pg_largeobject, so all large objects are hashed again while writes are stopped: about %.1f s",
			(double) objects->micros / MICROS_PER_SECOND);
	return judge_catalog(cutover, error) && advance_proof(cutover, false, error) &&
		   drain(&cutover->replication, &lsn, error);
}

/* What a rehearsal finds ends only the step that found it. */
static bool
note_blocker(Cutover *cutover, bool ok, const Error *error)
{
	if (!ok && error->kind == ERROR_FOUND)
		json_array_append_new(cutover->blockers, text_to_json(error->message));
	return ok || error->kind == ERROR_FOUND;
}

/* Does the stop's steps with writes going on, and adds up their times. */
static bool
time_stop(Cutover *cutover, int64 *micros, Error *error)
{
	Replication *self = &cutover->replication;
	const CutoverSpec *how = &cutover->spec;
	scoped(sequences_free) Sequences sequences = {0};
	json_auto_t *report = json_object();
	int64 began = clock_steady();
	Lsn lsn;
	bool ok = drain(self, &lsn, error) &&
			  sequences_read(self->source, &self->spec.mapping, &sequences, error) &&
			  copy_large_objects(cutover, error) && judge_catalog(cutover, error) &&
			  (how->matviews != MATVIEWS_FENCED || refresh_views(cutover, error)) &&
			  (cutover->proof != NULL || how->no_verify ||
			   keep_report(cutover, report,
						   replication_verify(&self->spec, false, VERIFY_SAMPLES, report, error)));

	*micros += clock_steady() - began + cutover->fenced_work_micros;
	if (cutover->proof != NULL)
	{
		*micros += proof_last_micros(cutover->proof);
		json_object_set_new(cutover->result, "compared_whole", proof_last_whole(cutover->proof));
	}
	return ok;
}

bool
cutover_rehearse(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;
	int limit = cutover->spec.max_downtime;
	json_t *blockers = cutover->blockers = json_array();
	int64 micros = 0;
	bool timed = false;
	bool clear;
	int count;

	if (cutover->spec.fence && !fence_rehearse(self->source, self->spec.name, &self->spec.mapping,
											   blockers, &micros, error))
		return false;
	/* The proof's snapshot would wait for a writer that does not end. */
	clear = json_array_size(blockers) == 0;
	if (!note_blocker(cutover, prepare_catalog(cutover, error), error))
		return false;
	cutover->spec.accept_differences = true;
	if (clear)
	{
		timed = prepare_rows(cutover, error) && cutover_approach(cutover, error) &&
				time_stop(cutover, &micros, error);
		if (!note_blocker(cutover, timed, error))
			return false;
	}
	if (timed && limit > 0 && micros > limit * MICROS_PER_SECOND)
		json_array_append_new(blockers,
							  json_sprintf("the stop would take longer than %d s", limit));
	json_add(cutover->result, "{s{sO so}}", "rehearsal", "blockers", blockers, "estimated_seconds",
			 timed ? json_real((double) micros / MICROS_PER_SECOND) : json_null());
	count = (int) json_array_size(blockers);
	return readiness_report(cutover, true, error) &&
		   (count == 0 ||
			error_set_kind(error, ERROR_FOUND, "the rehearsal found %d thing%s in the way", count,
						   text_plural(count)));
}

bool
cutover_stop_writes(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;

	return !cutover->spec.fence ||
		   fence_raise(self->source, self->spec.name, &self->spec.mapping, error);
}

static bool
catch_up(Cutover *cutover, Lsn *lsn, Error *error)
{
	Replication *self = &cutover->replication;
	const LargeObjectCounts *objects = &cutover->large_objects;
	json_t *result = cutover->result;

	/* The proof mends those that it knows of. */
	if ((cutover->proof == NULL && !copy_unlogged(cutover, error)) || !drain(self, lsn, error))
		return false;
	json_add(result, "{so si sb}", "lsn", lsn_to_json(*lsn), "unlogged_tables_copied",
			 cutover->unlogged_tables, "repeated", cutover->repeated);

	if (!cutover->two_way &&
		!copy_sequences(self->source, self->target, self->spec.name, &self->spec.mapping, error))
		return false;
	json_add(result, "{sb}", "sequences_set", !cutover->two_way);

	if (!copy_large_objects(cutover, error))
		return false;
	json_add(result, "{s{sI sI sI}}", "large_objects", "total", (json_int_t) objects->total,
			 "copied", (json_int_t) objects->copied, "removed", (json_int_t) objects->removed);
	return true;
}

static bool
warn_of_losses(const Replication *self, Error *error)
{
	int64 lost;
	bool ok = conflicts_count_losses(self->target, self->spec.name, &lost, error);

	if (ok && lost > 0)
		log_warning(
			"changes were skipped or discarded (" INT64_FORMAT
			" in all): unless those rows have been mended, the target differs; see \"walferry conflicts\"",
			lost);
	return ok;
}

static bool
compare_rows(Cutover *cutover, Lsn lsn, Error *error)
{
	const Replication *self = &cutover->replication;
	json_auto_t *report = json_object();

	/* The way back begins now, and would never get what the application has already written. */
	if (cutover->spec.no_verify && cutover->spec.reverse && cutover->repeated)
	{
		log_info("verifying despite --no-verify, since the target may have taken writes");
		cutover->spec.no_verify = false;
	}
	if (cutover->spec.no_verify)
	{
		json_add(cutover->result, "{sn}", "verify");
		if (!warn_of_losses(self, error))
			return false;
	}
	if (cutover->proof != NULL)
		return keep_report(cutover, report, proof_finish(cutover->proof, lsn, report, error));
	return cutover->spec.no_verify ||
		   keep_report(cutover, report,
					   replication_verify(&self->spec, false, VERIFY_SAMPLES, report, error));
}

/* The catalog comes last, since the fence does not stop DDL. */
bool
cutover_prove(Cutover *cutover, Error *error)
{
	const Replication *self = &cutover->replication;
	const CutoverSpec *how = &cutover->spec;
	bool refreshes =
		how->matviews == MATVIEWS_FENCED || (how->matviews == MATVIEWS_BEFORE && !how->fence);
	Lsn lsn;

	if (!catch_up(cutover, &lsn, error) || !compare_rows(cutover, lsn, error) ||
		(refreshes && !refresh_views(cutover, error)) || !judge_catalog(cutover, error) ||
		!readiness_report(cutover, false, error) ||
		(how->fence && !fence_prove(self->source, self->spec.name, &self->spec.mapping, error)))
		return false;
	cutover->listed = (int) json_array_size(json_object_get(cutover->result, "schema"));
	cutover->way_back_begun = how->reverse;
	return !how->reverse || reverse_prepare(self, error);
}

/* Apply commits asynchronously. One commit that waits for the disk covers all before it. */
static bool
record_durably(const Replication *self, Error *error)
{
	return state_begin_marked(self->target, error) &&
		   takeover_record(self->source, self->target, self->spec.name, error) &&
		   conn_run_script(self->target, STATE_COMMIT_DURABLY "; COMMIT", error);
}

bool
cutover_finish(Cutover *cutover, Error *error)
{
	Replication *self = &cutover->replication;
	const CutoverSpec *how = &cutover->spec;
	json_t *result = cutover->result;
	Fence fence;

	if (how->reverse)
	{
		background_stop(cutover->background);
		cutover->background = NULL;
	}
	if (!readiness_bring_jobs(cutover, false, error))
		return false;
	if (how->reverse && !reverse_finish(self, result, error))
		return false;
	if (!cutover->ended && !record_durably(self, error))
		return false;
	/* On the way back, the target still has the fence of the cutover that led away from it. */
	if (how->fence && self->state.reverses[0] != '\0' &&
		!fence_remove(self->target, self->state.reverses, error))
		return false;
	if (!fence_inspect(self->source, self->spec.name, &fence, error))
		return false;
	json_add(result, "{si sb sb so sb sb}", "differences", cutover->listed, "ready", true, "fenced",
			 fence.up, "stopped_seconds", fence.up ? json_real(fence.seconds) : json_null(),
			 "source_is_standby", conn_is_standby(self->source), "ddl_goes_on",
			 self->state.follows_ddl && !cutover->two_way && !how->reverse);
	return true;
}
