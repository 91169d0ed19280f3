/*
 * One snapshot's work has three phases: the pages of the tables that have a key, while the stream
 * is read for the keys that have changed; then the rows of those keys; and last the other tables,
 * which can only be of the last snapshot. The first two end early when the snapshot is old.
 *
 * A part takes about a second, and no lock is waited for, so DDL on the source soon has its turn.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/hashfn.h"

#include "base/copy_text.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "catalog/table.h"
#include "copy/extract.h"
#include "copy/touched_keys.h"
#include "trail/folder.h"
#include "trail/key_index.h"
#include "trail/stage_rows.h"

#define TICK_MS 200
#define BUSY_PAUSE_MS 200
#define LOG_MICROS (10 * MICROS_PER_SECOND)
#define SYNC_MICROS (5 * MICROS_PER_SECOND)
#define KEYS_AT_ONCE 5000

typedef enum Stage
{
	READ_PAGES,
	READ_KEYS,
	READ_REST
} Stage;

typedef struct TableJob
{
	const ListedTable *listed;
	StagedTable *staged;
	bool mendable;
	KeyFile *keys;	   /* NULL unless it has parts of an earlier snapshot */
	int earlier_parts; /* of pages; they come first, in order */
	int next_part;
	int64 next_page;
	int running;
	bool begun;	 /* a part has been taken, in any run */
	bool spoilt; /* this snapshot is of no use for it */
	bool counted;
} TableJob;

typedef struct Round Round;

typedef struct Reader
{
	Round *round;
	pthread_t thread;
	int number;
	void *rows;
	char *path;
	Appender *pack;
	int64 synced;
} Reader;

struct Round
{
	Staging *staging;
	const ReplicationSpec *spec;
	const CopySource *source;
	Stats *stats;
	HeldSnapshot *snapshot;
	TouchedKeys *keys;
	TableJob *jobs;
	int job_count;
	Reader *readers;
	atomic_bool abort;
	Pacer pacer;
	int64 logged;

	pthread_mutex_t mutex; /* for the rest, the jobs and the staging */
	pthread_cond_t ended;
	Stage stage;
	int64 deadline;
	bool cut_short;
	bool keys_due;
	int next_job;
	int running;
	int reading; /* of those, with the snapshot */
	bool outdated;
	Error *error; /* why it is outdated, or has been aborted */
};

static int64
hash_basis(const ListedTable *table)
{
	scoped_string(text);

	appendStringInfo(&text, INT64_FORMAT " " INT64_FORMAT, table->shape, table->storage);
	foreach_item (column, table->columns, table->column_count)
		sql_append(&text, " %I", column->name);
	appendStringInfoString(&text, table->rules);
	return (int64) hash_bytes_extended((const unsigned char *) text.data, text.len, 0);
}

/* One that DDL has spoilt a snapshot for comes first, so that there is little time for that. */
static int
compare_jobs(const void *a, const void *b)
{
	const TableJob *first = a;
	const TableJob *second = b;

	if (first->staged->overtaken != second->staged->overtaken)
		return second->staged->overtaken - first->staged->overtaken;
	if (first->listed->bytes != second->listed->bytes)
		return first->listed->bytes > second->listed->bytes ? -1 : 1;
	return table_name_compare(first->listed->table, second->listed->table);
}

/* Keeps what the folder has of the tables that are unchanged, and has the others begin. */
static bool
adopt_tables(Staging *staging, const Manifest *manifest, Error *error)
{
	StagedTable *tables = pg_malloc(sizeof(StagedTable) * manifest->listing.count);
	uint32 timeline = staging->timeline;
	int64 generations = staging->generations;
	bool kept = false;
	int count = 0;

	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		StagedTable *old = table->offered ? staging_find(staging, table->oid) : NULL;

		if (old != NULL && old->part_count > 0 && staging_can_mend(table) && !old->lacks_keys &&
			old->basis == hash_basis(table))
		{
			tables[count++] = *old;
			old->part_count = 0;
			kept = true;
		}
		else if (table->offered)
			tables[count++] = (StagedTable){.oid = table->oid,
											.generation = ++generations,
											.basis = hash_basis(table),
											.pages = table->pages,
											.first_lsn = manifest->lsn,
											.overtaken = old != NULL && old->overtaken,
											.lacks_keys = old != NULL && old->lacks_keys};
	}
	if (!kept && !staging_remove(staging, error))
	{
		pg_free(tables);
		return false;
	}
	staging_set_tables(staging, tables, count);
	staging->lsn = kept ? staging->lsn : manifest->lsn;
	staging->newest = manifest->lsn;
	staging->timeline = timeline;
	staging->generations = generations;
	return true;
}

static void
make_job(Round *round, const ListedTable *table)
{
	StagedTable *staged = staging_find(round->staging, table->oid);
	TableJob *job = &round->jobs[round->job_count++];

	*job = (TableJob){.listed = table,
					  .staged = staged,
					  .mendable = staging_can_mend(table) && !staged->lacks_keys,
					  .begun = staged->part_count > 0};
	staging_sort_parts(staged);
	round->stats->copy_bytes_total += staged->pages * listed_bytes_per_page(table);
	foreach_item (part, staged->parts, staged->part_count)
	{
		job->earlier_parts += !part->of_keys;
		if (!part->of_keys)
			round->stats->copy_bytes_done +=
				(part->end - part->first) * listed_bytes_per_page(table);
	}
	if (job->begun)
	{
		scoped_text char *path = staging_keys_path(round->staging, staged);

		job->keys =
			touched_keys_follow(round->keys, table, Max(round->staging->lsn, staged->first_lsn));
		touched_keys_keep_in(job->keys, path, staged->keys_length);
		round->keys_due = true;
	}
}

/* With the mutex held. */
static bool
has_pages(TableJob *job)
{
	while (job->next_part < job->earlier_parts &&
		   job->staged->parts[job->next_part].first <= job->next_page)
		job->next_page = job->staged->parts[job->next_part++].end;
	return !job->begun || job->next_page < job->staged->pages;
}

/* With the mutex held. */
static void
count_table(const Round *round, TableJob *job)
{
	if (job->counted || job->spoilt || job->running > 0 || has_pages(job))
		return;
	job->counted = true;
	round->stats->copy_tables_done++;
}

static bool
has_ranges(const Round *round, const ListedTable *table)
{
	return extract_reads_ranges(round->source->manifest, table) && table->column_count > 0;
}

/* With the mutex held. */
static int64
part_bytes(const Round *round)
{
	const ReplicationSpec *spec = round->spec;
	int64 rate = round->staging->rate > 0 ? round->staging->rate : GUESSED_RATE / 4;
	int64 bytes = Min(Min(rate, spec->snapshot_age * rate / 4), spec->split_size);

	return Max(spec->max_rate > 0 ? Min(bytes, spec->max_rate / spec->jobs / 2) : bytes, BLCKSZ);
}

/* With the mutex held. */
static StagedPart
take_pages(const Round *round, TableJob *job)
{
	int64 bytes = part_bytes(round);
	StagedPart part = {.first = job->next_page,
					   .end = job->next_part < job->earlier_parts
								  ? job->staged->parts[job->next_part].first
								  : job->staged->pages};

	if (has_ranges(round, job->listed))
		part.end = Min(part.end, part.first + Max(bytes / listed_bytes_per_page(job->listed), 1));
	job->next_page = part.end;
	job->begun = true;
	return part;
}

/* With the mutex held. */
static bool
is_late(Round *round)
{
	round->cut_short |= clock_steady() >= round->deadline;
	return round->cut_short;
}

/* With the mutex held. NULL if the stage has no more. */
static TableJob *
take_job(Round *round)
{
	for (; !round->abort && round->next_job < round->job_count; round->next_job++)
	{
		TableJob *job = &round->jobs[round->next_job];
		bool due = round->stage == READ_KEYS
					   ? job->staged->keys_done < job->staged->keys_length
					   : has_pages(job) &&
							 (round->stage == READ_REST || job->mendable ||
							  (job->staged->overtaken && job->listed->bytes <= part_bytes(round)));

		if (!due || job->spoilt)
			continue;
		if (is_late(round))
			break;
		round->next_job += round->stage == READ_KEYS;
		return job;
	}
	return NULL;
}

/* With the mutex held. */
static void
spoil(Round *round, TableJob *job, const Error *error)
{
	job->spoilt = job->staged->overtaken = round->outdated = true;
	if (!round->abort)
		*round->error = *error;
}

static bool
open_reader(Reader *reader, Error *error)
{
	const Round *round = reader->round;

	if (reader->pack == NULL)
	{
		reader->synced = clock_steady();
		reader->pack = staging_open_pack(reader->path, error);
	}
	if (reader->pack != NULL && reader->rows == NULL)
		reader->rows = round->source->open(round->source->context, &round->abort, error);
	return reader->pack != NULL && reader->rows != NULL;
}

/* A table that DDL keeps for as long as the snapshot lasts is left to the next. */
static bool
start_rows(const Reader *reader, const RowRequest *request, Error *error)
{
	const Round *round = reader->round;

	while (!round->source->start(reader->rows, request, error))
	{
		if (extract_was_busy(error) && clock_steady() >= round->snapshot->expires)
			error->kind = ERROR_OUTDATED;
		if (!extract_was_busy(error) || error->kind == ERROR_OUTDATED ||
			!interrupt_sleep(BUSY_PAUSE_MS, error))
			return false;
	}
	return true;
}

static bool
read_part(Reader *reader, const TableJob *job, StagedPart part, RowRequest request, Error *error)
{
	Round *round = reader->round;
	const CopySource *source = round->source;
	const char *data;
	int length;

	request.table = job->listed;
	request.snapshot = round->snapshot;
	part.pack = reader->number;
	if (!open_reader(reader, error) || !start_rows(reader, &request, error) ||
		!staging_begin_part(reader->pack, job->staged, &part, error))
		return false;
	while ((length = source->read(reader->rows, &data, error)) > 0)
	{
		if (length > BLOCK_MAX_SIZE)
			return error_set(error, "a row or the schema is too large for a trail");
		if (!appender_add(reader->pack, BLOCK_ROWS, data, length, WITHIN_TRANSACTION, error))
			return false;
		round->stats->copy_rows += source->piece_rows(reader->rows);
	}
	if (length < 0)
	{
		/* Opening it again cuts the part off. */
		appender_free(reader->pack);
		reader->pack = NULL;
	}
	if (length < 0 || !staging_end_part(reader->pack, error))
		return false;
	pthread_mutex_lock(&round->mutex);
	staging_add_part(job->staged, part);
	pthread_mutex_unlock(&round->mutex);
	if (clock_steady() - reader->synced < SYNC_MICROS)
		return true;
	reader->synced = clock_steady();
	return appender_sync(reader->pack, error);
}

static bool
read_pages(Reader *reader, const TableJob *job, StagedPart part, Error *error)
{
	Round *round = reader->round;
	bool whole = part.first == 0 && part.end == job->staged->pages;
	int64 bytes = (part.end - part.first) * listed_bytes_per_page(job->listed);
	int64 began = clock_steady();
	int64 rate;
	int64 micros;

	if (!read_part(reader, job, part,
				   (RowRequest){.first_page = part.first, .end_page = whole ? 0 : part.end}, error))
		return false;
	round->stats->copy_bytes_done += bytes;

	/* A short one tells more of the cost of starting than of the rate, which it can only raise. */
	micros = Max(clock_steady() - began, 1);
	rate = (int64) ((double) bytes * MICROS_PER_SECOND / (double) micros);
	pthread_mutex_lock(&round->mutex);
	if (micros >= MICROS_PER_SECOND / 10 || rate > Max(round->staging->rate, GUESSED_RATE / 4))
		round->staging->rate =
			Max(round->staging->rate > 0 ? (round->staging->rate + rate) / 2 : rate, BLCKSZ);
	pthread_mutex_unlock(&round->mutex);
	return true;
}

/* False unless the line has a field for each array. */
static bool
add_key(StringInfoData *arrays, int count, const char *line, int length)
{
	scoped_text char *copy = pnstrdup(line, length);
	char *next = copy;

	for (int i = 0; i < count; i++)
	{
		CopyField field = copy_text_take(&next);

		if (field.delimiter != (i < count - 1 ? '\t' : '\n'))
			return false;
		sql_array_add(&arrays[i], field.text);
	}
	return true;
}

/* Moves *at past the keys that it has read. */
static bool
read_some_keys(Reader *reader, const TableJob *job, const KeyIndex *index, int64 *at, Error *error)
{
	const Table *table = job->listed->described;
	StagedPart part = {.of_keys = true, .first = *at};
	StringInfoData arrays[INDEX_MAX_KEYS];
	const char *texts[INDEX_MAX_KEYS];
	int columns = 0;
	bool ok = true;

	foreach_item (column, table->columns, table->column_count)
	{
		if (column->key)
			initStringInfo(&arrays[columns++]);
	}
	for (int count = 0; ok && count < KEYS_AT_ONCE && *at < index->length;
		 *at += key_index_line(index, *at))
	{
		if (key_index_find(index, index->keys + *at, key_index_line(index, *at)) != *at)
			continue;
		ok = add_key(arrays, columns, index->keys + *at, key_index_line(index, *at)) ||
			 key_index_damaged(reader->round->staging->folder, error);
		count++;
	}
	part.end = *at;
	for (int i = 0; i < columns; i++)
		texts[i] = sql_array(&arrays[i]);
	ok = ok && read_part(reader, job, part, (RowRequest){.keys = texts}, error);
	for (int i = 0; i < columns; i++)
		pfree(arrays[i].data);
	return ok;
}

static bool
read_keys(Reader *reader, const TableJob *job, Error *error)
{
	Round *round = reader->round;
	scoped_text char *path = staging_keys_path(round->staging, job->staged);
	scoped(key_index_close) KeyIndex index = {0};
	int64 at = job->staged->keys_done;
	bool ok =
		key_index_open(&index, path, at, job->staged->keys_length, round->staging->folder, error);

	for (bool late = false; ok && !late && at < index.length;)
	{
		ok = read_some_keys(reader, job, &index, &at, error);
		pthread_mutex_lock(&round->mutex);
		late = at < index.length && is_late(round);
		pthread_mutex_unlock(&round->mutex);
	}
	return ok;
}

/* Reads the stream up to the snapshot. The lengths count only once all of the files are on disk. */
static bool
gather_keys(Round *round, Error *error)
{
	Staging *staging = round->staging;
	KeysSoFar *found = pg_malloc0(sizeof(KeysSoFar) * round->job_count);
	bool ok = true;

	for (int i = 0; ok && i < round->job_count; i++)
	{
		const TableJob *job = &round->jobs[i];
		scoped_text char *path = staging_keys_path(staging, job->staged);

		ok = job->keys == NULL ||
			 (touched_keys_read(round->keys, job->keys, round->source->manifest->lsn, &round->abort,
								&found[i], error) &&
			  (found[i].length == job->staged->keys_length || folder_sync(path, error)));
	}
	pthread_mutex_lock(&round->mutex);
	for (int i = 0; ok && i < round->job_count; i++)
	{
		TableJob *job = &round->jobs[i];

		job->staged->keys_length = found[i].length;
		if (found[i].unkeyed == LSN_NONE)
			continue;
		job->staged->basis = 0;
		job->staged->lacks_keys = true;
		error_set_kind(error, ERROR_OUTDATED, "%s.%s was changed without its key",
					   job->listed->table.schema, job->listed->table.name);
		spoil(round, job, error);
	}
	if (ok)
		staging->lsn = round->source->manifest->lsn;
	ok = ok && staging_save(staging, error);
	pthread_mutex_unlock(&round->mutex);
	pg_free(found);
	for (int i = round->job_count - 1; i >= 0; i--)
		touched_keys_drop(round->keys, &round->jobs[i].keys);
	return ok || error_wrap(error, "could not read the changes since the copy's last snapshot");
}

/* With the mutex held. */
static void
fail(Round *round, const Error *error)
{
	if (!atomic_exchange(&round->abort, true))
		*round->error = *error;
}

static void *
work(void *argument)
{
	Reader *reader = argument;
	Round *round = reader->round;
	TableJob *job;
	Error error;

	if (reader->number == round->spec->jobs && !gather_keys(round, &error))
	{
		pthread_mutex_lock(&round->mutex);
		fail(round, &error);
		pthread_mutex_unlock(&round->mutex);
	}
	pthread_mutex_lock(&round->mutex);
	while (reader->number < round->spec->jobs && (job = take_job(round)) != NULL)
	{
		bool of_keys = round->stage == READ_KEYS;
		StagedPart part = of_keys ? (StagedPart){0} : take_pages(round, job);
		bool ok;

		job->running++;
		pthread_mutex_unlock(&round->mutex);
		ok = of_keys ? read_keys(reader, job, &error) : read_pages(reader, job, part, &error);
		pthread_mutex_lock(&round->mutex);
		job->running--;
		if (!ok && error.kind == ERROR_OUTDATED)
			spoil(round, job, &error);
		else if (!ok)
			fail(round, &error);
		count_table(round, job);
	}
	round->reading -= reader->number < round->spec->jobs;
	round->running--;
	pthread_cond_signal(&round->ended);
	pthread_mutex_unlock(&round->mutex);
	return NULL;
}

static void
show_progress(Round *round)
{
	Stats *stats = round->stats;
	Pace *pace = &stats->paces[WORK_COPY];
	int64 done = stats->copy_bytes_done;
	int64 total = stats->copy_bytes_total;

	pacer_sample(&round->pacer, pace, done, total - done);
	if (!pace->active || clock_steady() - round->logged < LOG_MICROS)
		return;
	round->logged = clock_steady();
	log_info("copied %s of %s (%d%%), %d of %d tables: %s", text_size(done).text,
			 text_size(total).text, (int) (100.0 * (double) done / (double) Max(total, 1)),
			 (int) stats->copy_tables_done, round->job_count, pace_text(pace).text);
}

static void
release_snapshot(Round *round)
{
	extract_let_go(round->source->extract, &round->snapshot);
	round->source->done(round->source->context);
}

/* The last thread, if it is needed, reads the stream. Whether the stage is done. */
static bool
run_stage(Round *round, Stage stage, int64 deadline)
{
	int count = round->spec->jobs + (stage == READ_PAGES && round->keys_due);
	int started = 0;
	Error error;

	pthread_mutex_lock(&round->mutex);
	round->stage = stage;
	round->deadline = deadline;
	round->next_job = 0;
	while (started < count &&
		   thread_start(&round->readers[started].thread, work, &round->readers[started], &error))
		started++;
	if (started < count)
		fail(round, &error);
	round->running = started;
	round->reading = Min(started, round->spec->jobs);
	while (round->running > 0)
	{
		struct timespec until = clock_deadline(TICK_MS);

		pthread_cond_timedwait(&round->ended, &round->mutex, &until);
		show_progress(round);
		if (round->reading == 0 && round->cut_short)
			release_snapshot(round);
	}
	pthread_mutex_unlock(&round->mutex);
	for (int i = 0; i < started; i++)
		pthread_join(round->readers[i].thread, NULL);
	return !round->abort && !round->cut_short && !round->outdated;
}

/* Where the source changes keys faster than they are read again, one snapshot has to last. */
static bool
run_stages(Round *round)
{
	Staging *staging = round->staging;
	int64 least = round->spec->snapshot_age * MICROS_PER_SECOND / 2;
	int64 bytes_before = round->stats->copy_bytes_done;
	int64 behind = 0;
	bool gaining;
	double rest;

	if (!run_stage(round, READ_PAGES, Max(round->snapshot->expires, clock_steady() + least)))
		return false;
	foreach_item (job, round->jobs, round->job_count)
		behind += job->staged->keys_length - job->staged->keys_done;
	gaining = staging->keys_behind == 0 || behind < staging->keys_behind;
	staging->keys_behind = behind;
	if (behind > 0 &&
		!run_stage(round, READ_KEYS,
				   gaining ? Max(round->snapshot->expires, clock_steady() + least) : PG_INT64_MAX))
		return false;

	/* The rest gets a snapshot of its own if this one would not do, and a new one might. */
	rest = (double) (round->stats->copy_bytes_total - round->stats->copy_bytes_done) /
		   round->spec->jobs;
	if (!staging->postponed && staging->rate > 0 && round->stats->copy_bytes_done > bytes_before &&
		rest / (double) staging->rate * MICROS_PER_SECOND >
			(double) Max(round->snapshot->expires - clock_steady(), least))
		staging->postponed = round->cut_short = true;
	return !round->cut_short && run_stage(round, READ_REST, PG_INT64_MAX);
}

static bool
begin_round(Round *round, Error *error)
{
	const Manifest *manifest = round->source->manifest;
	Staging *staging = round->staging;
	Stats *stats = round->stats;

	if (!adopt_tables(staging, manifest, error))
		return false;
	staging->pack_count = Max(staging->pack_count, round->spec->jobs);
	stats->copy_bytes_total = stats->copy_bytes_done = stats->copy_tables_done = 0;
	stats->copy_tables_total = staging->table_count;
	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		if (table->offered)
			make_job(round, table);
	}
	qsort(round->jobs, round->job_count, sizeof(TableJob), compare_jobs);
	foreach_item (job, round->jobs, round->job_count)
		count_table(round, job);
	for (int i = 0; i <= round->spec->jobs; i++)
		round->readers[i] =
			(Reader){.round = round, .number = i, .path = staging_pack_path(staging, i)};
	return staging_save(staging, error);
}

static void
end_round(Round *round)
{
	release_snapshot(round);
	foreach_item (reader, round->readers, round->spec->jobs + 1)
	{
		if (reader->rows != NULL)
			round->source->close(reader->rows);
		appender_free(reader->pack);
		pg_free(reader->path);
	}
	foreach_item (job, round->jobs, round->job_count)
		touched_keys_drop(round->keys, &job->keys);
	touched_keys_free(round->keys);
	pg_free(round->readers);
	pg_free(round->jobs);
}

bool
stage_rows(Staging *staging, const ReplicationSpec *spec, const CopySource *source, Stats *stats,
		   bool *whole, Error *error)
{
	Round round = {.staging = staging,
				   .spec = spec,
				   .source = source,
				   .stats = stats,
				   .snapshot = extract_hold_first(source->extract),
				   .keys = touched_keys_create(&source->changes),
				   .jobs = pg_malloc(sizeof(TableJob) * source->manifest->listing.count),
				   .readers = pg_malloc0(sizeof(Reader) * (spec->jobs + 1)),
				   .logged = clock_steady(),
				   .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .ended = PTHREAD_COND_INITIALIZER,
				   .error = error};
	bool ok = begin_round(&round, error);

	extract_begin_rows(source->extract);
	*whole = ok && run_stages(&round);
	ok = ok && !round.abort &&
		 (!round.outdated || round.cut_short || clock_steady() >= round.snapshot->expires);
	end_round(&round);
	return ok;
}
