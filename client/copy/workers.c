#include "postgres_fe.h"

#include <pthread.h>
#include <time.h>

#include "copy/runner.h"
#include "schema/dump/schema_plan.h"
#include "copy/workers.h"
#include "state/fragments.h"
#include "state/state.h"

/* Every worker's session holds it, shared. */
#define LOCK_WORKER "2002873351, " LOCK_NAME

/* What there is to do for one table. */
typedef struct Job
{
	TableLoad *load; /* NULL if its rows are in */
	int parts_begun;
	int parts_ended;
	Step **steps; /* its indexes, then the rest */
	int step_count;
	int index_count;
	int indexes_begun;
	int indexes_ended;
	bool large;
	struct Job *next_ready;
} Job;

typedef struct Crew
{
	const WorkOrder *order;
	Arena arena;
	int lock_holder; /* the server process that holds the name's lock */
	atomic_bool abort;

	pthread_mutex_t mutex; /* for all that follows */
	pthread_cond_t work;   /* a task may have become possible */
	pthread_cond_t ended;  /* a worker has ended */
	Job *jobs;			   /* first those with a load */
	int job_count;
	int next_load;
	Job *ready;	  /* their rows are in, and they have steps that nobody has taken */
	int loading;  /* jobs whose rows are not in */
	bool put_off; /* a table's rows will be asked for again */
	int readers;
	bool source_done;
	int running;
	int indexes_done;
	int64 index_bytes_done; /* these two as in Progress */
	int64 index_bytes_running;
	bool failed;
	Error *error;
} Crew;

typedef struct Task
{
	Job *job;
	int part;  /* or -1 */
	int index; /* or -1 for all of the job's steps */
} Task;

typedef struct Worker
{
	Crew *crew;
	pthread_t thread;
	Runner runner;
	void *reader;
} Worker;

bool
workers_expel(Conn *target, const char *name, Error *error)
{
	Error ignored;

	/* Where this role may not end them, they end by themselves. */
	conn_run(target, &ignored,
			 "SELECT pg_terminate_backend(pid) FROM pg_locks, (SELECT " LOCK_WORKER
			 ") k (high, low)"
			 " WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()"
			 " AND (classid, objid) = (high::oid, low::oid)"
			 " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
			 name);
	return conn_run(target, error, "SELECT pg_advisory_xact_lock(" LOCK_WORKER ")", name);
}

/* A client that took over the name before this session locked would not have waited for it. */
static bool
connect_worker(Worker *worker, Error *error)
{
	const CopyOptions *options = worker->crew->order->options;
	Conn *target = conn_open(options->target, CONN_TARGET | CONN_WRITER, error);
	int holder;

	worker->runner.target = target;
	if (target == NULL)
		return false;
	target->abort = &worker->crew->abort;
	target->kept_encoding = worker->crew->order->target->kept_encoding;
	target->source_paths = worker->crew->order->target->source_paths != NULL
							   ? pg_strdup(worker->crew->order->target->source_paths)
							   : NULL;
	if (!conn_run(target, error, "SELECT pg_advisory_lock_shared(" LOCK_WORKER ")",
				  options->name) ||
		!state_lock_holder(target, options->name, &holder, error))
		return false;
	if (holder == worker->crew->lock_holder)
		return true;
	error_set(error, "lost the lock of \"%s\" on the target", options->name);
	error->retry = true;
	return false;
}

/* With the mutex held. */
static void
fail(Crew *crew, const Error *error)
{
	if (!crew->failed)
		*crew->error = *error;
	crew->failed = true;
	crew->abort = true;
	pthread_cond_broadcast(&crew->work);
}

/* With the mutex held. The source's locks and snapshot are given up as early as can be. */
static void
close_reader(Worker *worker)
{
	Crew *crew = worker->crew;
	const CopySource *source = crew->order->source;

	if (worker->reader != NULL)
	{
		source->close(worker->reader);
		worker->reader = NULL;
		crew->readers--;
	}
	if (source != NULL && source->done != NULL && crew->readers == 0 && crew->loading == 0 &&
		!crew->put_off && !crew->source_done)
	{
		crew->source_done = true;
		source->done(source->context);
	}
}

/* With the mutex held. Indexes come first, so that they are built while others load. */
static bool
take_task(Worker *worker, Task *task)
{
	Crew *crew = worker->crew;

	while (!crew->failed)
	{
		Job *job = crew->ready;
		bool loads_left = crew->next_load < crew->order->load_count;

		if (!loads_left || (job != NULL && job->large))
			close_reader(worker);
		if (job != NULL)
		{
			*task = (Task){job, -1, job->large ? job->indexes_begun++ : -1};
			if (!job->large || job->indexes_begun == job->index_count)
				crew->ready = job->next_ready;
			return true;
		}
		if (loads_left)
		{
			job = &crew->jobs[crew->next_load];
			*task = (Task){job, job->parts_begun++, -1};
			crew->next_load += job->parts_begun == job->load->parts;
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

/* Counts one more as ended, and says whether it was the last. */
static bool
count_ended(Crew *crew, int *ended, int total)
{
	bool last;

	pthread_mutex_lock(&crew->mutex);
	last = ++*ended == total;
	pthread_mutex_unlock(&crew->mutex);
	return last;
}

static bool
open_reader(Worker *worker, Error *error)
{
	Crew *crew = worker->crew;
	const CopySource *source = crew->order->source;

	worker->reader = source->open(source->context, &crew->abort, error);
	pthread_mutex_lock(&crew->mutex);
	crew->readers += worker->reader != NULL;
	pthread_mutex_unlock(&crew->mutex);
	return worker->reader != NULL;
}

static RowRequest
make_request(const Worker *worker, const TableLoad *load, int part)
{
	const WorkOrder *order = worker->crew->order;
	RowRequest request = {.table = load->source};
	int64 pages = load->source->pages;

	if (!order->source->flexible)
		return request;
	request.wanted = load->wanted;
	/* A later version has values, such as an infinite interval, that an earlier one would misread.
	 */
	request.binary = load->binary_fits &&
					 worker->runner.target->version / 10000 >= order->manifest->version / 10000;
	request.first_page = pages * part / load->parts;
	request.end_page = part + 1 < load->parts ? pages * (part + 1) / load->parts : 0;
	return request;
}

/* Whether the load has failed for a regclass value, for the first time. It is then as not begun. */
static bool
put_off(TableLoad *load, const LoadInput *input, Error *error)
{
	const char *data;
	int length;

	if (!load->has_regclass || load->put_off || !error_is(error, "42P01"))
		return false;
	while ((length = input->read(input->context, &data, error)) > 0)
		continue;
	load->stats->copy_bytes_done -= load_progress(load);
	load->stats->copy_rows -= load->rows;
	load->bytes = load->rows = 0;
	load->put_off = length == 0;
	return load->put_off;
}

static void
end_load(Crew *crew, Job *job)
{
	pthread_mutex_lock(&crew->mutex);
	make_ready(crew, job);
	crew->put_off |= !job->load->done;
	crew->loading--;
	pthread_cond_broadcast(&crew->work);
	pthread_mutex_unlock(&crew->mutex);
}

static bool
load_part(Worker *worker, Job *job, int part, Error *error)
{
	Crew *crew = worker->crew;
	const WorkOrder *order = crew->order;
	Conn *target = worker->runner.target;
	RowRequest request = make_request(worker, job->load, part);
	LoadInput input = {.read = order->source->read,
					   .piece_rows = order->source->piece_rows,
					   .binary = request.binary,
					   .every_column = request.wanted == NULL};

	if (worker->reader == NULL && !open_reader(worker, error))
		return false;
	input.context = worker->reader;
	if (!order->source->start(worker->reader, &request, error))
		return false;
	if (!load_rows(target, order->options->name, job->load, order->manifest->lsn, &input, error))
	{
		if (!put_off(job->load, &input, error))
			return false;
		end_load(crew, job);
		return true;
	}
	if (!count_ended(crew, &job->parts_ended, job->load->parts))
		return true;
	if (job->load->parts > 1 &&
		!table_copied(target, order->options->name, job->load->source->oid, order->manifest->lsn,
					  job->load->from_empty, job->load->rows, error))
		return false;
	load_finished(job->load);
	end_load(crew, job);
	return true;
}

static bool
run_task(Worker *worker, const Task *task, Error *error)
{
	Job *job = task->job;

	if (worker->runner.target == NULL && !connect_worker(worker, error))
		return false;
	if (task->part >= 0)
		return load_part(worker, job, task->part, error);
	if (task->index < 0)
		return runner_run(&worker->runner, job->steps, job->step_count, error);
	if (!runner_run(&worker->runner, &job->steps[task->index], 1, error))
		return false;
	return !count_ended(worker->crew, &job->indexes_ended, job->index_count) ||
		   runner_run(&worker->runner, job->steps + job->index_count,
					  job->step_count - job->index_count, error);
}

/* A table whose rows came in an earlier run is of unknown size. */
static int64
index_weight(const Job *job, int indexes)
{
	return indexes * (job->load != NULL ? Max(job->load->source->bytes, 1) : LARGE_TABLE_BYTES);
}

static void *
work(void *argument)
{
	Worker *worker = argument;
	Crew *crew = worker->crew;
	Error error;
	Task task;

	pthread_mutex_lock(&crew->mutex);
	while (take_task(worker, &task))
	{
		int indexes = task.part >= 0 ? 0 : task.index < 0 ? task.job->index_count : 1;
		bool ok;

		crew->index_bytes_running += index_weight(task.job, indexes);
		pthread_mutex_unlock(&crew->mutex);
		ok = run_task(worker, &task, &error);
		pthread_mutex_lock(&crew->mutex);
		if (!ok)
			fail(crew, &error);
		crew->indexes_done += indexes;
		crew->index_bytes_running -= index_weight(task.job, indexes);
		crew->index_bytes_done += index_weight(task.job, indexes);
	}
	close_reader(worker);
	conn_close(worker->runner.target);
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
is_due(const Step *step)
{
	return !step->done && (step->stage == STAGE_INDEX || step->stage == STAGE_TABLE);
}

/* Gives the number of tasks that there will be at most. */
static int
make_jobs(Crew *crew)
{
	const WorkOrder *order = crew->order;
	const Steps *steps = order->steps;
	Hash *by_oid = hash_create();
	int tasks = 0;

	crew->jobs = arena_array(&crew->arena, Job, order->load_count + steps->count);
	for (int i = 0; i < order->load_count; i++)
	{
		Job *job = job_of(crew, by_oid, order->loads[i]->source->oid);

		job->load = order->loads[i];
		job->large = job->load->source->bytes >= LARGE_TABLE_BYTES;
		tasks += job->load->parts;
	}
	for (int i = 0; i < steps->count; i++)
	{
		if (is_due(steps->steps[i]))
			job_of(crew, by_oid, steps->steps[i]->table)->step_count++;
	}
	foreach_item (job, crew->jobs, crew->job_count)
	{
		job->steps = arena_array(&crew->arena, Step *, job->step_count);
		tasks += job->large ? job->step_count : 0;
		job->step_count = 0;
	}
	for (StepStage stage = STAGE_INDEX; stage <= STAGE_TABLE; stage++)
	{
		for (int i = 0; i < steps->count; i++)
		{
			Job *job;

			if (!is_due(steps->steps[i]) || steps->steps[i]->stage != stage)
				continue;
			job = job_of(crew, by_oid, steps->steps[i]->table);
			job->steps[job->step_count++] = steps->steps[i];
			job->index_count += stage == STAGE_INDEX;
		}
	}
	for (int i = order->load_count; i < crew->job_count; i++)
		make_ready(crew, &crew->jobs[i]);
	hash_free(by_oid, NULL);
	return tasks;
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

	for (int i = 0; i < crew->job_count; i++)
	{
		progress.indexes_total += crew->jobs[i].index_count;
		progress.index_bytes += index_weight(&crew->jobs[i], crew->jobs[i].index_count);
	}
	progress_begin(&progress);
	while (crew->running > 0)
	{
		struct timespec until;
		Error error;
		bool ok;

		until = clock_deadline(PROGRESS_TICK_MS);
		if (pthread_cond_timedwait(&crew->ended, &crew->mutex, &until) == 0 || crew->failed)
			continue;
		progress.indexes_done = crew->indexes_done;
		progress.index_bytes_done = crew->index_bytes_done;
		progress.index_bytes_running = crew->index_bytes_running;
		pthread_mutex_unlock(&crew->mutex);
		ok = progress_show(&progress, &error);
		pthread_mutex_lock(&crew->mutex);
		if (!ok)
			fail(crew, &error);
	}
	progress_end(&progress);
}

static void
run_crew(Crew *crew, int size)
{
	const WorkOrder *order = crew->order;
	Worker *workers = arena_array(&crew->arena, Worker, size);
	int started = 0;

	pthread_mutex_lock(&crew->mutex);
	for (; started < size; started++)
	{
		Worker *worker = &workers[started];

		worker->crew = crew;
		worker->runner =
			(Runner){.name = order->options->name, .skipped = order->skipped, .jobs = size};
		errno = pthread_create(&worker->thread, NULL, work, worker);
		if (errno != 0)
		{
			Error error;

			error_set(&error, "could not start a thread: %m");
			fail(crew, &error);
			break;
		}
	}
	crew->running = started;
	watch(crew);
	pthread_mutex_unlock(&crew->mutex);
	for (int i = 0; i < started; i++)
		pthread_join(workers[i].thread, NULL);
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
	int tasks = make_jobs(&crew);
	bool ok = tasks == 0 ||
			  state_lock_holder(order->target, order->options->name, &crew.lock_holder, error);

	if (ok && tasks > 0)
		run_crew(&crew, Min(tasks, Max(order->options->jobs, 1)));
	arena_free(&crew.arena);
	return ok && !crew.failed;
}
