/*
 * Takes the databases through the phases together, and stands for what they have in common: the
 * hooks, the limit on the stop, and calling the cutover off.
 */
#include "postgres_fe.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cutover/fence.h"
#include "cutover/hook.h"
#include "cutover/phases.h"
#include "replication/databases.h"
#include "state/takeover.h"

#define TICK_MICROS 2000
#define RETRY_MICROS (200 * MICROS_PER_MS)

/* Sets a flag at a time. */
typedef struct Alarm
{
	atomic_bool *flag;
	int64 at;
	atomic_bool off;
	bool set;
	bool rang;
	pthread_t thread;
} Alarm;

typedef struct Member
{
	Cutover cutover;
	CutoverPhase phase;
	pthread_t thread;
	bool threaded;
	bool ok;
	Error error;
	atomic_bool *aborted;
} Member;

typedef struct Run
{
	CutoverSpec how;
	ReplicationSpec spec; /* its endpoints end their waits at "aborted" */
	Endpoint endpoints[2];
	atomic_bool aborted;
	Databases databases;
	Member *members;
	int count;		  /* of those that have been opened */
	int64 stopped_at; /* 0 until the stop begins */
	bool committed;	  /* there is no calling it off any more */
	CutoverListener listener;
	void *context;
} Run;

static void *
alarm_wait(void *argument)
{
	Alarm *alarm = argument;

	while (!alarm->off && clock_steady() < alarm->at)
		pg_usleep(TICK_MICROS);
	alarm->rang = !alarm->off;
	if (alarm->rang)
		*alarm->flag = true;
	return NULL;
}

static bool
alarm_set(Alarm *alarm, atomic_bool *flag, int64 micros, Error *error)
{
	*alarm = (Alarm){.flag = flag, .at = clock_steady() + micros};
	alarm->set = thread_start(&alarm->thread, alarm_wait, alarm, error);
	return alarm->set;
}

/* Whether it has rung. */
static bool
alarm_stop(Alarm *alarm)
{
	alarm->off = true;
	if (alarm->set)
		pthread_join(alarm->thread, NULL);
	return alarm->rang;
}

static const char *
database_of(const Member *member)
{
	return member->cutover.replication.spec.database;
}

static void *
run_member(void *argument)
{
	Member *member = argument;

	log_set_database(database_of(member));
	member->ok = (member->cutover.ended && member->phase != cutover_finish) ||
				 member->phase(&member->cutover, &member->error);
	log_set_database(NULL);
	if (!member->ok && member->aborted != NULL)
		*member->aborted = true;
	return NULL;
}

/* The error that counts is the one that ended the others. */
static bool
collect(Run *run, Member *member, bool ok, Error *error)
{
	if (json_object_size(member->cutover.result) > 0)
		run->listener(run->context, database_of(member), member->cutover.result);
	json_object_clear(member->cutover.result);
	if (member->ok ||
		(!ok && (error->kind != ERROR_INTERRUPTED || member->error.kind == ERROR_INTERRUPTED)))
		return ok;
	*error = member->error;
	return database_of(member) != NULL && error_wrap(error, "%s", database_of(member));
}

/* With "thorough", a failure does not keep the others from their turn. */
static bool
run_in_turn(Run *run, CutoverPhase phase, bool thorough, Error *error)
{
	bool ok = true;

	for (Member *member = run->members; (ok || thorough) && member < run->members + run->count;
		 member++)
	{
		member->phase = phase;
		member->aborted = NULL;
		run_member(member);
		ok = collect(run, member, ok, error);
	}
	return ok;
}

static bool
run_together(Run *run, CutoverPhase phase, Error *error)
{
	bool ok = true;

	foreach_item (member, run->members, run->count)
	{
		member->phase = phase;
		member->aborted = run->committed ? NULL : &run->aborted;
		member->threaded = member + 1 < run->members + run->count &&
						   thread_start(&member->thread, run_member, member, &member->error);
		if (!member->threaded)
			run_member(member);
	}
	foreach_item (member, run->members, run->count)
	{
		if (member->threaded)
			pthread_join(member->thread, NULL);
		ok = collect(run, member, ok, error);
	}
	return ok;
}

static bool
open_members(Run *run, Error *error)
{
	bool ok = databases_list(&run->spec, &run->databases, error);

	run->members = arena_array(&run->databases.arena, Member, run->databases.count);
	while (ok && run->count < run->databases.count)
	{
		Member *member = &run->members[run->count];

		log_set_database(run->databases.specs[run->count].database);
		member->ok = cutover_open(&member->cutover, &run->databases.specs[run->count++], &run->how,
								  &member->error);
		log_set_database(NULL);
		ok = collect(run, member, ok, error);
	}
	return ok;
}

/* One that was created meanwhile would stay behind unseen. */
static bool
check_databases(const Run *run, Error *error)
{
	scoped(databases_free) Databases now = {0};
	bool same;

	if (!databases_list(&run->spec, &now, error))
		return false;
	same = now.count == run->count;
	for (int i = 0; same && i < now.count; i++)
		same = strcmp(now.specs[i].name, run->databases.specs[i].name) == 0;
	if (!same)
		error_set(error, "a database has been created or dropped during the cutover");
	return same || error_hint(error, "Repeat the cutover.");
}

static bool
announce(const char *step)
{
	log_info("cutover step: %s", step);
	return true;
}

/* The limit counts from before --on-stop, which may be what stops the application. */
static bool
stop_and_prove(Run *run, Error *error)
{
	Alarm limit = {0};
	bool ok;

	if (run->how.max_downtime > 0 &&
		!alarm_set(&limit, &run->aborted, run->how.max_downtime * MICROS_PER_SECOND, error))
		return false;
	run->stopped_at = clock_steady();
	ok = announce("stop writes") && hook_run("on-stop", run->how.on_stop, &run->aborted, error) &&
		 run_together(run, cutover_stop_writes, error) && announce("last round") &&
		 run_together(run, cutover_prove, error) && check_databases(run, error);
	if (!alarm_stop(&limit) || (!ok && error->kind != ERROR_INTERRUPTED))
		return ok;
	error_set(error, "the target was not ready within %d s", run->how.max_downtime);
	return error_hint(
		error,
		"\"walferry cutover --rehearse\" shows what the stop would wait for, and how long it would take.");
}

static bool
go_through(Run *run, Error *error)
{
	const CutoverSpec *how = &run->how;

	if (!hook_check("on-stop", how->on_stop, error) ||
		!hook_check("on-ready", how->on_ready, error) ||
		!hook_check("on-abort", how->on_abort, error) || !open_members(run, error))
		return false;
	if (how->rehearse)
		return run_in_turn(run, cutover_rehearse, true, error);
	if (!(announce("prepare") && run_in_turn(run, cutover_prepare, false, error) &&
		  announce("approach") && run_together(run, cutover_approach, error) &&
		  stop_and_prove(run, error) && announce("finish")))
		return false;
	run->committed = true;
	if (!run_together(run, cutover_finish, error))
		return false;
	if (run->spec.all_databases)
	{
		json_auto_t *whole = json_pack(
			"{sb so}", "ready", true, "stopped_seconds",
			how->fence ? json_real((double) (clock_steady() - run->stopped_at) / MICROS_PER_SECOND)
					   : json_null());

		run->listener(run->context, NULL, whole);
	}
	return hook_run("on-ready", how->on_ready, NULL, error) ||
		   error_wrap(error, "the target is ready, but the application may not have moved");
}

/* On a connection of its own, since the failure may have been a signal or a lost connection. */
static bool
undo_fence(const Cutover *cutover, bool (*undo)(Conn *source, const char *name, Error *error),
		   Error *error)
{
	const ReplicationSpec *spec = &cutover->replication.spec;
	scoped_conn Conn *source = NULL;

	if (!cutover->spec.fence || cutover->was_fenced)
		return true;
	source = conn_open(spec->source, CONN_SOURCE | CONN_CLEANUP, error);
	return source != NULL && undo(source, spec->name, error);
}

/* A source that is restarting would come back fenced. */
static void
lift_fences(const Run *run)
{
	int64 deadline = clock_steady() + run->spec.network_timeout * MICROS_PER_SECOND;
	Error error;

	foreach_item (member, run->members, run->count)
	{
		bool lifted;

		while (!(lifted = undo_fence(&member->cutover, fence_lift, &error)) && error.retry &&
			   clock_steady() < deadline)
			pg_usleep(RETRY_MICROS);
		if (!lifted)
			log_report(LEVEL_WARNING, &error);
	}
}

/* Whoever asked for a limit or for a program to undo the stop wants the source back. */
static void
call_off(Run *run)
{
	const CutoverSpec *how = &run->how;
	bool lifts = how->max_downtime > 0 || how->on_abort != NULL || run->spec.all_databases;
	Error error;

	/* An interrupted statement may have left a lock on the fence. */
	foreach_item (member, run->members, run->count)
		conn_hang_up(member->cutover.replication.source);
	if (lifts)
		lift_fences(run);
	if (!hook_run("on-abort", how->on_abort, NULL, &error))
		log_report(LEVEL_WARNING, &error);
	run->aborted = false;
	foreach_item (member, run->members, run->count)
	{
		if (member->cutover.way_back_begun)
			reverse_cancel(&member->cutover.replication);
		if (lifts && !undo_fence(&member->cutover, fence_tidy, &error))
			log_warning(
				"the fence's triggers are still there; \"walferry cutover --unfence\" removes them");
	}
}

static void
explain_fence(const ReplicationSpec *specs, int count, bool repeated, json_t *result, Error *error)
{
	int unknown = 0;
	int up = 0;

	foreach_item (spec, specs, count)
	{
		Error unused;
		scoped_conn Conn *source = conn_open(spec->source, CONN_SOURCE | CONN_CLEANUP, &unused);
		Fence fence;

		if (source == NULL || !fence_inspect(source, spec->name, &fence, &unused))
			unknown++;
		else
			up += fence.up;
	}
	if (up > 0 || (unknown == 0 && count > 0))
		json_add(result, "{sb}", "fenced", up > 0);
	if (unknown > 0)
		error_detail(
			error,
			"The source does not answer, so the fence may still be up. \"walferry cutover --unfence\" lifts it.");
	else if (up > 0 && repeated)
		error_detail(error, "The fence of the earlier cutover is still up.");
	else if (up > 0)
		error_detail(
			error,
			"The fence is still up: the source takes no writes. Repeat the cutover, or lift the fence with \"walferry cutover --unfence\".");
	else if (count > 0)
		error_detail(error, "The fence is not up: the source takes writes.");
}

bool
cutover_run(const ReplicationSpec *spec, const CutoverSpec *how, CutoverListener listener,
			void *context, json_t *result, Error *error)
{
	Run run = {.how = *how,
			   .spec = *spec,
			   .endpoints = {*spec->source, *spec->target},
			   .listener = listener,
			   .context = context};
	bool repeated = false;
	bool ok;

	run.endpoints[0].abort = run.endpoints[1].abort = &run.aborted;
	run.spec.source = &run.endpoints[0];
	run.spec.target = &run.endpoints[1];
	ok = go_through(&run, error);
	if (!ok && run.stopped_at != 0 && !run.committed)
		call_off(&run);
	foreach_item (member, run.members, run.count)
	{
		repeated |= member->cutover.repeated;
		log_set_database(database_of(member));
		cutover_close(&member->cutover);
	}
	log_set_database(NULL);
	if (!ok && !how->rehearse)
		explain_fence(run.databases.specs, run.databases.count, repeated, result, error);
	databases_free(&run.databases);
	return ok;
}

bool
cutover_unfence(const ReplicationSpec *spec, json_t *result, Error *error)
{
	Conn *source = conn_open(spec->source, CONN_SOURCE, error);
	scoped_text char *other = NULL;
	Fence fence;
	Error failure;
	bool ok = source != NULL && fence_inspect(source, spec->name, &fence, error) &&
			  fence_remove(source, spec->name, error) &&
			  fence_find_other(source, spec->name, &other, error);

	conn_close(source);
	if (other != NULL)
		log_warning("the fence of \"%s\" is still up, and refuses writes to its tables", other);

	/* Lifting a fence is urgent, and never waits for the target. */
	if (ok && !fence.up && spec->target != NULL &&
		!takeover_call_off(spec->target, spec->name, &failure))
		log_warning("could not tell the target that the cutover is called off: %s",
					failure.message);
	if (ok)
		json_add(result, "{ss sb so}", "name", spec->name, "lifted", fence.up, "stopped_seconds",
				 fence.up ? json_real(fence.seconds) : json_null());
	else
		explain_fence(spec, 1, false, result, error);
	return ok;
}
