#include "postgres_fe.h"

#include "base/log.h"
#include "verify/verify.h"
#include "verify/image.h"
#include "verify/places.h"
#include "base/pace.h"
#include "base/thread.h"

/* Sums are taken modulo a prime, so that no number of duplicates cancels a difference. */
#define MODULUS ((UINT64CONST(1) << 61) - 1)
#define PAGES_PER_BUCKET 8
#define MAX_BUCKETS 4096
#define MIN_TASK_PAGES 1024
#define MAX_TASK_PAGES 131072
#define TASKS_PER_JOB 8
/* With places: the rows of a task are one value, and all tables share the buckets. */
#define MAX_PLACES_TASK_PAGES 2048
#define PLACES_BUCKETS_PER_PAGE 32
#define MAX_PLACES_BUCKETS (INT64CONST(1) << 22)
#define TASKS_AT_ONCE 50
/* Under a limit a task is what may be read in a part of a second. */
#define LIMITED_TASKS_PER_SECOND 8
#define REPORT_MICROS (10 * MICROS_PER_SECOND)

typedef struct DigestTask
{
	Pair *pair;
	TableScan *scan;
	int64 first_page;
	int64 end_page;	   /* 0: to the end */
	const char *range; /* in place of those; or NULL */
	int64 pages;
	int64 bytes; /* its share of the table's size, with TOAST */
	bool done;
} DigestTask;

typedef struct Digest Digest;

/* One side's work. */
typedef struct Queue
{
	Digest *digest;
	Side side;
	View *view;
	int count;
	DigestTask *tasks;
	atomic_int next;
} Queue;

struct Digest
{
	Plan *plan;
	Queue queues[SIDES];
	bool with_places;
	Places places;
	Throttle throttle;
	pthread_mutex_t mutex; /* over the pairs, the progress and the error */
	int64 pages;
	int64 pages_done;
	int64 report_at;
	atomic_bool failed;
	Error *error;
};

typedef struct Worker
{
	Queue *queue;
	bool leads; /* it uses the view's own connection, which holds the locks */
	pthread_t thread;
} Worker;

/* A range of pages applies to each partition of a partitioned table. */
static const char pages_query[] =
	"SELECT coalesce((SELECT max(pg_relation_size(relid)) FROM pg_partition_tree(oid)),"
	" pg_relation_size(oid)) / current_setting('block_size')::integer,"
	" pg_relation_size(oid) + coalesce((SELECT pg_relation_size(reltoastrelid) FROM pg_class c WHERE c.oid = t.oid), 0)"
	" FROM unnest($1::oid[]) WITH ORDINALITY t (oid, place) ORDER BY place";

static int
scans_to_read(const Pair *pair, Side side)
{
	return pair->scan_count[SIDE_TARGET] > 0 ? pair->scan_count[side] : 0;
}

static void
add_tasks(Queue *queue, Pair *pair, TableScan *scan, int64 pages, int64 bytes, int jobs)
{
	int64 limit = queue->side == SIDE_SOURCE ? queue->digest->plan->max_rate : 0;
	int64 parts;
	/* Before 14 a range of pages costs a whole scan. */
	int64 step = queue->view->conn->version >= 140000
					 ? Max(MIN_TASK_PAGES,
						   Min(queue->digest->with_places ? MAX_PLACES_TASK_PAGES : MAX_TASK_PAGES,
							   pages / ((int64) jobs * TASKS_PER_JOB)))
					 : pages + 1;
	if (limit > 0 && queue->view->conn->version >= 140000)
		step = Max(1, Min(step, limit / LIMITED_TASKS_PER_SECOND / Max(1, bytes / Max(pages, 1))));

	/* However low the limit, the tasks must fit into memory. */
	step = Max(step, pages / MAX_TASK_PAGES);
	parts = Max(1, pages / step);

	queue->digest->pages += parts * (pages / parts + 1);
	queue->tasks = pg_realloc(queue->tasks, (queue->count + parts) * sizeof(DigestTask));
	for (int64 i = 0; i < parts; i++)
		queue->tasks[queue->count++] = (DigestTask){.pair = pair,
													.scan = scan,
													.first_page = i * step,
													.end_page = i + 1 < parts ? (i + 1) * step : 0,
													.pages = pages / parts + 1,
													.bytes = bytes / parts};
}

static void
add_ranges(Queue *queue, Pair *pair, TableScan *scan)
{
	int64 pages = scan->range_bytes / BLCKSZ + 1;

	queue->digest->pages += scan->range_count * pages;
	queue->tasks =
		pg_realloc(queue->tasks, (queue->count + scan->range_count) * sizeof(DigestTask));
	for (int i = 0; i < scan->range_count; i++)
		queue->tasks[queue->count++] = (DigestTask){.pair = pair,
													.scan = scan,
													.range = scan->ranges[i],
													.pages = pages,
													.bytes = scan->range_bytes};
}

static bool
fill_queue(Queue *queue, Plan *plan, int jobs, Error *error)
{
	scoped_string(oids);
	PGresult *sizes;
	int row = 0;

	foreach_item (pair, plan->pairs, plan->count)
	{
		for (int i = 0; i < scans_to_read(pair, queue->side); i++)
			sql_array_add(&oids, text_number(pair->scans[queue->side][i].table->oid).text);
	}
	sizes = conn_select(queue->view->conn, error, pages_query, sql_array(&oids));
	for (Pair *pair = plan->pairs; sizes != NULL && pair < plan->pairs + plan->count; pair++)
	{
		int64 total = 0;

		for (int i = 0; i < scans_to_read(pair, queue->side); i++)
		{
			TableScan *scan = &pair->scans[queue->side][i];
			int64 pages = pair->by_keys			  ? 0
						  : scan->range_count > 0 ? scan->range_count * scan->range_bytes / BLCKSZ
												  : result_int(sizes, row, 0);

			if (scan->range_count > 0)
				add_ranges(queue, pair, scan);
			else
				add_tasks(queue, pair, scan, pages, pair->by_keys ? 0 : result_int(sizes, row, 1),
						  jobs);
			row++;
			total += pages;
		}
		pair->bucket_count = Max(pair->bucket_count, 1);
		while (pair->bucket_count < Min(MAX_BUCKETS, total / PAGES_PER_BUCKET))
			pair->bucket_count *= 2;
	}
	return conn_discard(sizes);
}

static char *
task_query(const Queue *queue, const DigestTask *task)
{
	const Table *table = task->scan->table;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, VIEW_RESET "LOCK %s%s IN ACCESS SHARE MODE NOWAIT;", table->only,
					 table->quoted);
	run_as_append(&sql, table->run_as);
	if (queue->digest->with_places)
		appendStringInfoString(
			&sql,
			"; SELECT pg_catalog.string_agg(pg_catalog.int8send(hash) OPERATOR(pg_catalog.||) pg_catalog.tidsend(ctid), '') FROM (SELECT ");
	else
		appendStringInfo(
			&sql,
			"; SELECT hash OPERATOR(pg_catalog.&) %d, pg_catalog.count(*), pg_catalog.sum(hash) OPERATOR(pg_catalog.%%) " UINT64_FORMAT
			" FROM (SELECT ",
			task->pair->bucket_count - 1, MODULUS);
	image_append_hash(&sql, queue->view, task->pair, task->scan, queue->digest->plan->seed);
	appendStringInfoString(&sql, queue->digest->with_places ? ", ctid" : "");
	image_append_from(&sql, task->scan, queue->side);
	if (task->range != NULL)
		appendStringInfo(&sql, " AND %s", task->range);
	if (task->first_page > 0)
		appendStringInfo(&sql, " AND ctid >= '(" INT64_FORMAT ",0)'", task->first_page);
	if (task->end_page > 0)
		appendStringInfo(&sql, " AND ctid < '(" INT64_FORMAT ",0)'", task->end_page);
	appendStringInfoString(&sql, queue->digest->with_places
									 ? " OFFSET 0) hashes (hash)"
									 : " OFFSET 0) hashes (hash) GROUP BY 1");
	return sql.data;
}

/* The source's sums are added and the target's subtracted, each with its count. */
static void
add_sum(Pair *pair, Side side, const PGresult *sums, int row)
{
	uint64 *bucket = &pair->buckets[result_int(sums, row, 0)];
	int64 rows = result_int(sums, row, 1);
	uint64 sum = (uint64) (result_int(sums, row, 2) + (int64) MODULUS + rows) % MODULUS;

	*bucket = (*bucket + (side == SIDE_SOURCE ? sum : MODULUS - sum)) % MODULUS;
	pair->rows[side] += rows;
}

static void
add_places(Digest *digest, Side side, const DigestTask *task, const unsigned char *rows,
		   size_t bytes)
{
	Pair *pair = task->pair;

	for (const unsigned char *row = rows; row + PLACE_BYTES <= rows + bytes; row += PLACE_BYTES)
	{
		int64 hash = places_hash(row);
		uint64 *bucket = &pair->buckets[hash & (pair->bucket_count - 1)];
		uint64 sum = ((uint64) hash % MODULUS + 1) % MODULUS;

		*bucket = (*bucket + (side == SIDE_SOURCE ? sum : MODULUS - sum)) % MODULUS;
		pair->rows[side]++;
	}
	places_add(&digest->places, pair, task->scan, rows, bytes);
}

/* Each table's share of the buckets goes by its size. */
static void
refine_buckets(Digest *digest)
{
	int64 per_page =
		Max(1, Min(PLACES_BUCKETS_PER_PAGE, SIDES * MAX_PLACES_BUCKETS / Max(digest->pages, 1)));
	const Queue *queue = &digest->queues[SIDE_TARGET];
	int64 pages = 0;

	for (int i = 0; i < queue->count; i++)
	{
		Pair *pair = queue->tasks[i].pair;

		pages = (i > 0 && queue->tasks[i - 1].pair == pair ? pages : 0) + queue->tasks[i].pages;
		while (pair->bucket_count < Min(MAX_PLACES_BUCKETS, pages * per_page))
			pair->bucket_count *= 2;
	}
}

static void
count_progress(Digest *digest, const DigestTask *task)
{
	digest->pages_done += task->pages;
	if (clock_steady() < digest->report_at)
		return;
	digest->report_at = clock_steady() + REPORT_MICROS;
	log_info("comparing: " INT64_FORMAT "%% hashed", 100 * digest->pages_done / digest->pages);
}

static void
fail(Digest *digest, const Error *error)
{
	pthread_mutex_lock(&digest->mutex);
	if (!atomic_exchange(&digest->failed, true))
		*digest->error = *error;
	pthread_mutex_unlock(&digest->mutex);
}

/*
 * A worker must not queue behind DDL that waits for the view's locks: it leaves such a task for the
 * view's own connection.
 */
static void
run_task(Queue *queue, Conn *conn, DigestTask *task)
{
	Digest *digest = queue->digest;
	scoped_text char *sql = task_query(queue, task);
	Error error;
	scoped_result PGresult *sums = NULL;
	unsigned char *rows = NULL;
	size_t bytes = 0;

	if (queue->side == SIDE_SOURCE &&
		!throttle_wait(&digest->throttle, task->bytes, &digest->failed, &error))
	{
		fail(digest, &error);
		return;
	}
	sums = run_as_script(conn, task->scan->table->run_as, sql, &error);

	/* A data exception means a value that does not fit the target's type. */
	task->done = sums != NULL || error_is(&error, "22");
	if (!task->done)
	{
		error_wrap(&error, "could not read %s on the %s", task->scan->table->quoted, conn->side);
		if (conn == queue->view->conn || !error_is(&error, "55P03"))
			fail(digest, &error);
		return;
	}
	if (digest->with_places && sums != NULL &&
		(rows = PQunescapeBytea((const unsigned char *) PQgetvalue(sums, 0, 0), &bytes)) == NULL)
	{
		error_set(&error, "out of memory");
		fail(digest, &error);
		return;
	}
	pthread_mutex_lock(&digest->mutex);
	count_progress(digest, task);
	if (rows != NULL)
		add_places(digest, queue->side, task, rows, bytes);
	PQfreemem(rows);
	for (int row = 0; !digest->with_places && row < PQntuples(sums); row++)
		add_sum(task->pair, queue->side, sums, row);
	if (sums == NULL)
	{
		pg_free(task->pair->problem);
		task->pair->problem = psprintf("its rows cannot be compared: %s", error.message);
		task->pair->unreadable = true;
	}
	pthread_mutex_unlock(&digest->mutex);
}

/* Tasks that read a few rows each, in one round trip. What fails is left for run_task. Returns the
 * next. */
static int
run_together(Queue *queue, int first)
{
	RunAs run_as = queue->tasks[first].scan->table->run_as;
	scoped_result PGresult *sums = NULL;
	scoped_string(sql);
	int end = first;
	Error error;

	appendStringInfoString(&sql, VIEW_RESET);
	run_as_append(&sql, run_as);
	for (; end < Min(queue->count, first + TASKS_AT_ONCE) && queue->tasks[end].pair->by_keys &&
		   run_as_equal(run_as, queue->tasks[end].scan->table->run_as);
		 end++)
	{
		const DigestTask *task = &queue->tasks[end];

		appendStringInfo(
			&sql,
			"%s SELECT 0, pg_catalog.count(*), pg_catalog.sum(hash) OPERATOR(pg_catalog.%%) " UINT64_FORMAT
			", %d FROM (SELECT ",
			end == first ? ";" : " UNION ALL", MODULUS, end);
		image_append_hash(&sql, queue->view, task->pair, task->scan, queue->digest->plan->seed);
		image_append_from(&sql, task->scan, queue->side);
		appendStringInfoString(&sql, ") hashes (hash)");
	}
	if (end == first)
		return first + 1;
	sums = run_as_script(queue->view->conn, run_as, sql.data, &error);
	if (sums == NULL && !error_is(&error, "22"))
		fail(queue->digest, &error);
	pthread_mutex_lock(&queue->digest->mutex);
	for (int row = 0; row < PQntuples(sums); row++)
	{
		DigestTask *task = &queue->tasks[result_int(sums, row, 3)];

		add_sum(task->pair, queue->side, sums, row);
		task->done = true;
	}
	pthread_mutex_unlock(&queue->digest->mutex);
	return end;
}

static void *
work(void *argument)
{
	const Worker *worker = argument;
	Queue *queue = worker->queue;
	Error error = {0};
	Conn *conn = worker->leads ? queue->view->conn : view_join(queue->view, &error);
	int next;

	if (conn == NULL)
	{
		/* Too many connections only means fewer workers. */
		if (!error.retry)
			fail(queue->digest, &error);
		return NULL;
	}
	conn->abort = &queue->digest->failed;
	for (int first = 0; worker->leads && first < queue->count && !queue->digest->failed;)
		first = run_together(queue, first);
	while (!queue->digest->failed && (next = atomic_fetch_add(&queue->next, 1)) < queue->count)
	{
		if (!queue->tasks[next].pair->by_keys)
			run_task(queue, conn, &queue->tasks[next]);
	}
	conn->abort = NULL;
	if (!worker->leads)
		conn_close(conn);
	return NULL;
}

static void
run_workers(Digest *digest, int jobs)
{
	Worker *workers = pg_malloc0(sizeof(Worker) * SIDES * jobs);
	int started = 0;
	Error unstarted; /* this thread does what is left */

	for (int i = 0; i < SIDES * jobs; i++)
	{
		Worker *worker = &workers[started];

		*worker = (Worker){.queue = &digest->queues[i % SIDES], .leads = i < SIDES};
		if (i / SIDES < worker->queue->count &&
			thread_start(&worker->thread, work, worker, &unstarted))
			started++;
	}
	for (int i = 0; i < started; i++)
		pthread_join(workers[i].thread, NULL);
	pg_free(workers);

	foreach_item (queue, digest->queues, SIDES)
	{
		for (int i = 0; i < queue->count && !digest->failed; i++)
		{
			if (!queue->tasks[i].done)
				run_task(queue, queue->view->conn, &queue->tasks[i]);
		}
	}
}

static void
conclude(Pair *pair)
{
	if (pair->scan_count[SIDE_SOURCE] == 0 && pair->rows[SIDE_TARGET] > 0)
		pair->problem = pg_strdup("only the target has this partition, and it holds rows");
	if (pair->scan_count[SIDE_SOURCE] == 0 || pair->unreadable)
		return;
	for (int i = 0; i < pair->bucket_count; i++)
		pair->suspect |= pair->buckets[i] != 0;
}

/* A task must be small: its pages are a range only from version 14 on, and that in each partition.
 */
static bool
can_list_places(const Plan *plan, const View *views)
{
	foreach_item (pair, plan->pairs, plan->count)
	{
		if (pair->by_keys ||
			(pair->scan_count[SIDE_TARGET] > 0 && pair->scans[SIDE_TARGET]->table->partitioned))
			return false;
	}
	return views[SIDE_SOURCE].conn->version >= 140000 && views[SIDE_TARGET].conn->version >= 140000;
}

bool
digest_compare(Plan *plan, View *views, int jobs, Error *error)
{
	Digest digest = {.plan = plan,
					 .throttle = {.bytes_per_second = plan->max_rate},
					 .mutex = PTHREAD_MUTEX_INITIALIZER,
					 .report_at = clock_steady() + REPORT_MICROS,
					 .error = error};
	bool ok = true;

	/* The second pass cannot be held to a limit, so it is spared its scan. */
	digest.with_places =
		(plan->expects_differences || plan->max_rate > 0) && can_list_places(plan, views);
	for (Side side = 0; ok && side < SIDES; side++)
	{
		Queue *queue = &digest.queues[side];

		queue->digest = &digest;
		queue->side = side;
		queue->view = &views[side];
		ok = fill_queue(queue, plan, jobs, error);
	}
	if (ok && digest.with_places)
		refine_buckets(&digest);
	if (ok)
	{
		foreach_item (pair, plan->pairs, plan->count)
			pair->buckets = arena_array(&plan->arena, uint64, pair->bucket_count);
		run_workers(&digest, jobs);
		ok = !digest.failed;
	}
	for (int i = 0; ok && i < plan->count; i++)
		conclude(&plan->pairs[i]);
	if (digest.with_places)
	{
		digest.places.abandoned |= !ok;
		places_finish(&digest.places, plan);
	}
	for (Side side = 0; side < SIDES; side++)
		pg_free(digest.queues[side].tasks);
	return ok;
}
