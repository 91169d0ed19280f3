/*
 * A worker keeps to its table for as long as that has a part for it. Then it helps with another
 * that is under way, or builds an index, or begins the next table.
 *
 * The caller's thread watches them. It stops a worker whose lock keeps DDL on the source or apply
 * waiting, or whose part takes too long. That worker's transactions go with its connections.
 */
#include "postgres_fe.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "copy/parts.h"
#include "copy/progress.h"
#include "copy/runner.h"
#include "copy/workers.h"
#include "schema/dump/schema_plan.h"
#include "state/beside.h"
#include "state/state.h"
#include "base/log.h"
#include "base/thread.h"

/* How long DDL is kept waiting. It doubles while a table gets nowhere. */
#define YIELD_MICROS MICROS_PER_SECOND
#define MOST_DOUBLINGS 16

/* What there is to do for one table. */
typedef struct Job
{
	Parts parts; /* without a load if its rows are in */
	struct Job *next_open;

	Step **steps; /* its indexes, then the rest */
	int step_count;
	int index_count;
	int indexes_begun;
	int indexes_ended;
	bool large;
	struct Job *next_ready;
} Job;

typedef struct Task
{
	Job *job; /* NULL for none */
	PartsTask rows;
	int index; /* without rows: one of them, or -1 for all of the job's steps */
} Task;

typedef struct Crew Crew;

typedef struct Worker
{
	Crew *crew;
	pthread_t thread;
	Runner runner;
	Copier copier;
	atomic_bool abort;

	/* Its server processes, or 0. */
	atomic_int source_pid;
	atomic_int target_pid;

	/* Under the crew's mutex. */
	Task task;
	CancelReason cancel;
	int64 blocking_since;
} Worker;

struct Crew
{
	const WorkOrder *order;
	Arena arena;
	int lock_holder; /* the server process that holds the name's lock */
	Copying copying;
	Worker *workers;
	int size;

	pthread_mutex_t mutex; /* for all that follows */
	pthread_cond_t work;   /* a task may have become possible */
	pthread_cond_t ended;  /* a worker has ended */
	Job *jobs;			   /* first those with a load */
	int job_count;
	int next_load;
	Job *open;	  /* their rows are under way */
	Job *ready;	  /* their rows are in, and they have steps that nobody has taken */
	int loading;  /* jobs whose rows are not in */
	bool put_off; /* a table's rows will be asked for again */
	int running;
	int indexes_done;
	int64 index_bytes_done; /* these two as in Progress */
	int64 index_bytes_running;
	bool failed;
	Error *error;
};

static bool
connect_worker(Worker *worker, bool reads, Error *error)
{
	const WorkOrder *order = worker->crew->order;
	const CopySource *source = order->source;
	Copier *copier = &worker->copier;

	if (copier->target == NULL)
		copier->target =
			sessions_connect_like(order->target, order->options->target, order->options->name,
								  worker->crew->lock_holder, error);
	if (copier->target == NULL)
		return false;
	copier->target->abort = &worker->abort;
	worker->runner.target = copier->target;
	worker->target_pid = PQbackendPID(copier->target->pg);
	if (!reads || copier->reader != NULL)
		return true;
	copier->reader = source->open(source->context, &worker->abort, error);
	if (copier->reader != NULL && source->extract != NULL)
		worker->source_pid = extract_reader_pid(copier->reader);
	return copier->reader != NULL;
}

static void
close_reader(Worker *worker)
{
	if (worker->copier.reader != NULL)
		worker->crew->order->source->close(worker->copier.reader);
	worker->copier.reader = NULL;
	worker->source_pid = 0;
}

static void
disconnect_worker(Worker *worker)
{
	close_reader(worker);
	if (worker->copier.in_transaction)
		worker->copier.target->abort = NULL;
	else
		conn_close(worker->copier.target);
	if (!worker->copier.in_transaction)
		worker->copier.target = NULL;
	worker->target_pid = 0;
}

static Extract *
extract_of(const Crew *crew)
{
	return crew->order->load_count > 0 ? crew->order->source->extract : NULL;
}

/* With the mutex held. */
static void
fail(Crew *crew, const Error *error)
{
	if (!crew->failed)
		*crew->error = *error;
	crew->failed = true;
	foreach_item (worker, crew->workers, crew->size)
		worker->abort = true;
	if (extract_of(crew) != NULL)
		extract_abandon(extract_of(crew));
	pthread_cond_broadcast(&crew->work);
}

static bool
take_rows(Job *job, Task *task)
{
	*task = (Task){.job = job, .rows = parts_next(&job->parts)};
	return task->rows.step != PARTS_WAIT;
}

static bool
find_task(Crew *crew, Job *last, Task *task)
{
	Job *job = crew->ready;

	if (last != NULL && last->parts.load != NULL && take_rows(last, task))
		return true;
	for (Job *open = crew->open; open != NULL; open = open->next_open)
	{
		if (take_rows(open, task))
			return true;
	}
	if (job != NULL)
	{
		*task = (Task){.job = job, .index = job->large ? job->indexes_begun++ : -1};
		if (!job->large || job->indexes_begun == job->index_count)
			crew->ready = job->next_ready;
		return true;
	}
	if (crew->next_load == crew->order->load_count)
		return false;
	job = &crew->jobs[crew->next_load++];
	job->next_open = crew->open;
	crew->open = job;
	return take_rows(job, task);
}

/* With the mutex held. */
static bool
take_task(Worker *worker)
{
	Crew *crew = worker->crew;
	Job *last = worker->task.job;
	Task task;

	worker->task = (Task){0};
	while (!crew->failed)
	{
		if (crew->loading == 0)
			close_reader(worker);
		if (find_task(crew, last, &task))
		{
			worker->task = task;
			worker->cancel = CANCEL_NONE;
			worker->blocking_since = 0;
			worker->abort = false;
			return true;
		}
		if (crew->loading == 0)
			break;
		pthread_cond_wait(&crew->work, &crew->mutex);
	}
	return false;
}

static void
make_ready(Crew *crew, Job *job)
{
	if (job->step_count == 0)
		return;
	job->large &= job->index_count > 1;
	job->next_ready = crew->ready;
	crew->ready = job;
}

/* With the mutex held. The source's snapshot is given up as early as can be. */
static void
end_load(Crew *crew, Job *job)
{
	const CopySource *source = crew->order->source;
	Job **place = &crew->open;

	while (*place != job)
		place = &(*place)->next_open;
	*place = job->next_open;
	parts_free(&job->parts);
	make_ready(crew, job);
	crew->put_off |= job->parts.load->put_off && !job->parts.load->done;
	if (--crew->loading == 0 && !crew->put_off && !crew->order->more_to_come &&
		source->done != NULL)
		source->done(source->context);
}

/* With the mutex held. */
static bool
end_rows(Worker *worker, bool ok, Error *error)
{
	Crew *crew = worker->crew;
	Job *job = worker->task.job;
	CancelReason cancel = !ok && error->kind == ERROR_INTERRUPTED && !interrupt_requested()
							  ? worker->cancel
							  : CANCEL_NONE;

	if (!ok && crew->failed)
		return false;
	if (!ok && worker->copier.in_transaction)
	{
		if (cancel != CANCEL_NONE || extract_was_busy(error))
			error_set_kind(error, ERROR_OUTDATED, "DDL needs the table");
		return load_failed(job->parts.load, error);
	}
	if (!parts_end(&job->parts, &worker->task.rows, ok, cancel, error))
		return false;
	if (job->parts.ended)
		end_load(crew, job);
	pthread_cond_broadcast(&crew->work);
	return true;
}

static bool
run_steps(Worker *worker, const Task *task, Error *error)
{
	Crew *crew = worker->crew;
	Job *job = task->job;
	bool last;

	if (task->index < 0)
		return runner_run(&worker->runner, job->steps, job->step_count, error);
	if (!runner_run(&worker->runner, &job->steps[task->index], 1, error))
		return false;
	pthread_mutex_lock(&crew->mutex);
	last = ++job->indexes_ended == job->index_count;
	pthread_mutex_unlock(&crew->mutex);
	return !last || runner_run(&worker->runner, job->steps + job->index_count,
							   job->step_count - job->index_count, error);
}

static bool
run_task(Worker *worker, const Task *task, Error *error)
{
	bool reads = task->rows.step != PARTS_WAIT;

	if (!connect_worker(worker, reads, error))
		return false;
	if (!reads)
		return run_steps(worker, task, error);
	if (parts_run(&task->job->parts, &worker->copier, &task->rows, error))
		return true;
	if (extract_was_busy(error) && !worker->abort && !worker->copier.in_transaction)
		conn_rollback(worker->copier.target);
	if (!extract_was_busy(error) || PQtransactionStatus(worker->copier.target->pg) != PQTRANS_IDLE)
		disconnect_worker(worker);
	return false;
}

/* A table whose rows came in an earlier run is of unknown size. */
static int64
index_weight(const Job *job, int indexes)
{
	return indexes *
		   (job->parts.load != NULL ? Max(job->parts.load->source->bytes, 1) : LARGE_TABLE_BYTES);
}

static void *
work(void *argument)
{
	Worker *worker = argument;
	Crew *crew = worker->crew;
	Error error;

	pthread_mutex_lock(&crew->mutex);
	while (take_task(worker))
	{
		Task task = worker->task;
		int indexes = task.rows.step != PARTS_WAIT ? 0 : task.index < 0 ? task.job->index_count : 1;
		bool ok;

		crew->index_bytes_running += index_weight(task.job, indexes);
		pthread_mutex_unlock(&crew->mutex);
		ok = run_task(worker, &task, &error);
		pthread_mutex_lock(&crew->mutex);
		if (task.rows.step != PARTS_WAIT)
			ok = end_rows(worker, ok, &error);
		if (!ok)
			fail(crew, &error);
		crew->indexes_done += indexes;
		crew->index_bytes_running -= index_weight(task.job, indexes);
		crew->index_bytes_done += index_weight(task.job, indexes);
	}
	disconnect_worker(worker);
	crew->running--;
	pthread_cond_signal(&crew->ended);
	pthread_mutex_unlock(&crew->mutex);
	return NULL;
}

static Job *
job_of(Crew *crew, Hash *by_oid, Oid oid)
{
	void **place = hash_put(by_oid, &oid, sizeof(oid));

	if (*place == NULL)
	{
		crew->jobs[crew->job_count].large = true;
		*place = &crew->jobs[crew->job_count++];
	}
	return *place;
}

static bool
is_due(const Crew *crew, const Step *step)
{
	return crew->order->transaction == NULL && !step->done &&
		   (step->stage == STAGE_INDEX || step->stage == STAGE_TABLE);
}

static void
assign_steps(Crew *crew, Hash *by_oid)
{
	const Steps *steps = crew->order->steps;

	for (int i = 0; i < steps->count; i++)
	{
		if (is_due(crew, steps->steps[i]))
			job_of(crew, by_oid, steps->steps[i]->table)->step_count++;
	}
	foreach_item (job, crew->jobs, crew->job_count)
	{
		job->steps = arena_array(&crew->arena, Step *, job->step_count);
		job->step_count = 0;
	}
	for (StepStage stage = STAGE_INDEX; stage <= STAGE_TABLE; stage++)
	{
		for (int i = 0; i < steps->count; i++)
		{
			Job *job;

			if (!is_due(crew, steps->steps[i]) || steps->steps[i]->stage != stage)
				continue;
			job = job_of(crew, by_oid, steps->steps[i]->table);
			job->steps[job->step_count++] = steps->steps[i];
			job->index_count += stage == STAGE_INDEX;
		}
	}
	for (int i = crew->order->load_count; i < crew->job_count; i++)
		make_ready(crew, &crew->jobs[i]);
}

static bool
lists(const PGresult *result, int64 number)
{
	for (int row = 0; row < PQntuples(result); row++)
	{
		if (result_int(result, row, 0) == number)
			return true;
	}
	return false;
}

/* A table is mended with temporary tables. */
static bool
prepare_copying(Crew *crew, Error *error)
{
	const WorkOrder *order = crew->order;
	const CopyOptions *options = order->options;
	bool may_mend = false;

	crew->copying =
		(Copying){.options = options,
				  .source = order->source,
				  .later = order->later,
				  .began = clock_steady(),
				  .rate = options->max_rate > 0
							  ? Min(Max(options->max_rate / options->jobs, BLCKSZ), GUESSED_RATE)
							  : GUESSED_RATE};
	if (extract_of(crew) == NULL)
		return true;
	extract_begin_rows(extract_of(crew));
	if (!result_has_rows(
			conn_select(order->target, error,
						"SELECT WHERE has_database_privilege(current_database(), 'TEMPORARY')"),
			&may_mend))
		return false;
	crew->copying.keys = may_mend ? touched_keys_create(&order->source->changes) : NULL;
	return true;
}

static bool
make_jobs(Crew *crew, Error *error)
{
	const WorkOrder *order = crew->order;
	scoped_result PGresult *stored = parts_list_tables(order->target, order->options->name, error);
	Hash *by_oid = hash_create();
	bool ok = stored != NULL;

	crew->jobs = arena_array(&crew->arena, Job, order->load_count + order->steps->count);
	for (int i = 0; ok && i < order->load_count; i++)
	{
		TableLoad *load = order->loads[i];
		Job *job = job_of(crew, by_oid, load->source->oid);

		job->large = load->source->bytes >= LARGE_TABLE_BYTES;
		ok = parts_init(&job->parts, &crew->copying, load, order->target,
						lists(stored, load->source->oid), error);
	}
	if (ok)
		assign_steps(crew, by_oid);
	hash_free(by_oid, NULL);
	return ok;
}

/* What the servers say of the workers. Any may be NULL. */
typedef struct Complaints
{
	PGresult *on_source;  /* the processes that DDL waits for */
	PGresult *on_target;  /* those that apply waits for */
	PGresult *taken_back; /* tables */
} Complaints;

static bool
ask_target(const Crew *crew, const char *tables, Complaints *complaints, Error *error)
{
	const WorkOrder *order = crew->order;

	complaints->on_target = conn_select(order->target, error, "SELECT unnest(pg_blocking_pids($1))",
										text_number(crew->lock_holder).text);
	if (complaints->on_target != NULL)
		complaints->taken_back =
			tables_taken_back(order->target, order->options->name, tables, error);
	return complaints->taken_back != NULL;
}

/* With the mutex held. */
static void
judge(Crew *crew, Worker *worker, const Complaints *complaints)
{
	const Parts *parts = worker->task.rows.step != PARTS_WAIT ? &worker->task.job->parts : NULL;
	int64 now = clock_steady();

	if (parts == NULL || worker->abort)
		return;
	if (complaints->on_source != NULL && !lists(complaints->on_source, worker->source_pid))
		worker->blocking_since = 0;
	else if (complaints->on_source != NULL && worker->blocking_since == 0)
		worker->blocking_since = now;

	if ((worker->target_pid != 0 && lists(complaints->on_target, worker->target_pid)) ||
		lists(complaints->taken_back, parts->load->source->oid))
		worker->cancel = CANCEL_TARGET;
	else if (worker->blocking_since != 0 && complaints->on_source != NULL &&
			 now - worker->blocking_since >= YIELD_MICROS << Min(parts->yields, MOST_DOUBLINGS))
		worker->cancel = CANCEL_SOURCE;
	else if (copier_is_slow(&worker->copier, &crew->copying))
		worker->cancel = CANCEL_SLOW;
	worker->abort = worker->cancel != CANCEL_NONE;
}

/* With the mutex held, which it lets go of while it waits for the servers. */
static bool
look(Crew *crew, Progress *progress, Error *error)
{
	const CopyOptions *options = crew->order->options;
	bool reading = extract_of(crew) != NULL && crew->loading > 0;
	Complaints complaints = {0};
	scoped_string(tables);
	bool ok;

	for (Job *job = crew->open; job != NULL; job = job->next_open)
	{
		parts_tidy(&job->parts);
		sql_array_add(&tables, text_number(job->parts.load->source->oid).text);
	}
	progress->indexes_done = crew->indexes_done;
	progress->index_bytes_done = crew->index_bytes_done;
	progress->index_bytes_running = crew->index_bytes_running;
	pthread_mutex_unlock(&crew->mutex);
	ok = (!endpoint_is_aborted(options->target) || interrupt_error(error)) &&
		 progress_show(progress, error) &&
		 (extract_of(crew) == NULL ||
		  extract_watch(extract_of(crew), reading, &complaints.on_source, error)) &&
		 (!options->beside || !reading || ask_target(crew, sql_array(&tables), &complaints, error));
	pthread_mutex_lock(&crew->mutex);
	for (int i = 0; ok && i < crew->size; i++)
		judge(crew, &crew->workers[i], &complaints);
	pthread_cond_broadcast(&crew->work);
	PQclear(complaints.on_source);
	PQclear(complaints.on_target);
	PQclear(complaints.taken_back);
	return ok;
}

/* With the mutex held; until every worker has ended. */
static void
watch(Crew *crew)
{
	const WorkOrder *order = crew->order;
	Progress progress = {.target = order->target,
						 .name = order->options->name,
						 .loads = order->loads,
						 .count = order->load_count,
						 .stats = order->options->stats};
	Error error;

	for (int i = 0; i < crew->job_count; i++)
	{
		progress.indexes_total += crew->jobs[i].index_count;
		progress.index_bytes += index_weight(&crew->jobs[i], crew->jobs[i].index_count);
	}
	progress_begin(&progress);
	while (crew->running > 0)
	{
		struct timespec until = clock_deadline(PROGRESS_TICK_MS);

		if (pthread_cond_timedwait(&crew->ended, &crew->mutex, &until) != 0 && !crew->failed &&
			!look(crew, &progress, &error))
			fail(crew, &error);
	}
	if (!progress_end(&progress, !crew->failed, &error))
		fail(crew, &error);
}

static void
run_crew(Crew *crew)
{
	const WorkOrder *order = crew->order;
	int started = 0;
	int indexes = 0;

	foreach_item (job, crew->jobs, crew->job_count)
		indexes += job->index_count;
	crew->size = order->transaction != NULL ? 1 : order->options->jobs;
	crew->workers = arena_array(&crew->arena, Worker, crew->size);
	pthread_mutex_lock(&crew->mutex);
	for (; started < crew->size; started++)
	{
		Worker *worker = &crew->workers[started];
		Error error;

		worker->crew = crew;
		worker->runner = (Runner){.name = order->options->name,
								  .skipped = order->skipped,
								  .jobs = Min(crew->size, indexes)};
		worker->copier.target = order->transaction;
		worker->copier.in_transaction = order->transaction != NULL;
		worker->copier.abort = &worker->abort;
		if (!thread_start(&worker->thread, work, worker, &error))
		{
			fail(crew, &error);
			break;
		}
	}
	crew->running = started;
	watch(crew);
	pthread_mutex_unlock(&crew->mutex);
	for (int i = 0; i < started; i++)
		pthread_join(crew->workers[i].thread, NULL);
}

bool
workers_run(const WorkOrder *order, Error *error)
{
	Crew crew = {.order = order,
				 .mutex = PTHREAD_MUTEX_INITIALIZER,
				 .work = PTHREAD_COND_INITIALIZER,
				 .ended = PTHREAD_COND_INITIALIZER,
				 .loading = order->load_count,
				 .error = error};
	bool ok = prepare_copying(&crew, error) && make_jobs(&crew, error) &&
			  (crew.job_count == 0 ||
			   state_lock_holder(order->target, order->options->name, &crew.lock_holder, error));

	if (ok && crew.job_count > 0)
		run_crew(&crew);
	for (int i = 0; i < Min(order->load_count, crew.job_count); i++)
		parts_free(&crew.jobs[i].parts);
	if (crew.copying.keys != NULL)
		touched_keys_free(crew.copying.keys);
	arena_free(&crew.arena);
	return ok && !crew.failed;
}
