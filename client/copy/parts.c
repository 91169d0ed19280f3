/*
 * A table is read in parts, which are ranges of its pages, and each is sized to take a moment. So
 * no lock or snapshot on the source has to last, and a crash loses little.
 *
 * In a first copy the workers share a table, and each part is a transaction on the target. A table
 * that is quick, or is in use, or has rows that must stay, is written by one worker in one
 * transaction. That one is a single part if it is quick.
 *
 * All parts that are being read have the same snapshot. When that is old, the table goes on under a
 * new one, and mend.c makes up for the difference in the end. That needs a key: any other table
 * keeps its first snapshot. Under each snapshot the table is examined. If its rows have moved, as
 * by TRUNCATE, it starts over. If its shape has changed, the target's table does not fit it until
 * apply has passed that DDL, so it is left empty and waiting for a later copy.
 */
#include "postgres_fe.h"

#include "common/hashfn.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "copy/mend.h"
#include "copy/parts.h"
#include "state/beside.h"
#include "state/state.h"

/* A table that takes no longer is one part, which can be loaded frozen and keeps its rows' order.
 */
#define QUICK_MICROS (8 * MICROS_PER_SECOND)
#define SHORTEST_PART_MICROS (MICROS_PER_SECOND / 2)
#define LONGEST_PART_MICROS (30 * MICROS_PER_SECOND)
#define SMALL_BYTES (INT64CONST(1024) * 1024)

/* A crash is to cost no more than one part in so many, of a table or of the time so far. */
#define SHARE_AT_RISK 10

#define BUSY_PAUSE_MS 200
#define MOST_RESTARTS 10

static Extract *
extract_of(const Parts *self)
{
	return self->copying->source->extract;
}

static const char *
name_of(const Parts *self)
{
	return self->copying->options->name;
}

static bool
has_ranges(const Parts *self)
{
	const CopySource *source = self->copying->source;

	return source->extract != NULL && extract_reads_ranges(source->manifest, self->load->source) &&
		   self->load->writes_columns;
}

static bool
may_share(const Parts *self)
{
	const TableLoad *load = self->load;

	return has_ranges(self) && !self->copying->later && load->from_empty && !load->shared &&
		   !load->has_regclass;
}

static int64
bytes_in(const Copying *copying, int64 micros)
{
	micros = Min(micros, copying->options->snapshot_age * MICROS_PER_SECOND / 4);
	return Min((int64) ((double) copying->rate * (double) micros / MICROS_PER_SECOND),
			   copying->options->split_bytes);
}

static bool
is_quick(const Parts *self)
{
	const Copying *copying = self->copying;

	return self->load->source->pages <= 1 ||
		   self->load->source->bytes <= bytes_in(copying, copying->options->max_rate > 0
															  ? SHORTEST_PART_MICROS
															  : QUICK_MICROS);
}

static PageRange
take_pages(Parts *self)
{
	const Copying *copying = self->copying;
	int64 micros =
		Min(Max((clock_steady() - copying->began) / (2 * SHARE_AT_RISK), SHORTEST_PART_MICROS),
			LONGEST_PART_MICROS);
	int64 bytes = bytes_in(copying, self->shared ? micros : SHORTEST_PART_MICROS);
	PageRange *left = &self->todo[self->todo_count - 1];
	PageRange pages = *left;

	if (self->shared)
		bytes = Min(bytes, Max(self->load->source->bytes / SHARE_AT_RISK / copying->options->jobs,
							   SMALL_BYTES));
	left->first = pages.end =
		Min(left->end, left->first + Max(bytes / listed_bytes_per_page(self->load->source), 1));
	self->todo_count -= left->first == left->end;
	self->snapshot_used = true;
	return pages;
}

static void
add_todo(Parts *self, PageRange pages)
{
	if (pages.first >= pages.end)
		return;
	self->todo = pg_realloc(self->todo, sizeof(PageRange) * (self->todo_count + 1));
	self->todo[self->todo_count++] = pages;
}

static int64
hash_columns(const TableLoad *load)
{
	scoped_string(text);

	appendStringInfo(&text, "%u", load->table->oid);
	for (int i = 0; i < load->source->column_count; i++)
		appendStringInfo(&text, " %d", load->columns[i] != NULL ? load->columns[i]->number : 0);
	return (int64) hash_bytes_extended((const unsigned char *) text.data, text.len, 0);
}

static void
resume(Parts *self, const StoredParts *stored)
{
	TableLoad *load = self->load;
	int64 end = stored->basis.pages;
	int64 pages = 0;

	self->shared = true;
	self->basis = stored->basis;
	self->first_lsn = self->keys_from = stored->first_lsn;
	self->keys = touched_keys_follow(self->copying->keys, load->source, self->first_lsn);
	for (int i = stored->count - 1; i >= 0; i--)
	{
		if (stored->done[i].first == stored->done[i].end)
			continue;
		add_todo(self, (PageRange){stored->done[i].end, end});
		end = stored->done[i].first;
		pages += stored->done[i].end - end;
	}
	add_todo(self, (PageRange){0, end});
	load->started = true;
	load_count(&(LoadWriter){.load = load}, pages * listed_bytes_per_page(self->load->source), 0);
	load->rows = load->rows_before = stored->rows;
	log_info("going on with %s.%s at %d%%", load->source->table.schema, load->source->table.name,
			 (int) (100 * pages / Max(stored->basis.pages, 1)));
}

bool
parts_init(Parts *self, Copying *copying, TableLoad *load, Conn *target, bool stored, Error *error)
{
	StoredParts parts;

	*self = (Parts){.copying = copying, .load = load};
	self->mendable = copying->keys != NULL && has_ranges(self) &&
					 mend_is_possible(load, copying->options->mapping);
	if (!stored || !may_share(self))
		return true;

	/* If it is not to be emptied, someone else has done that. */
	self->shared = true;
	if (!self->mendable || !load->empty_first || load->tracked.status != TABLE_COPYING)
		return true;
	if (!parts_load(target, name_of(self), load->source->oid, &parts, error))
		return false;
	if (parts.count > 0 && parts.basis.columns == hash_columns(load) &&
		parts.first_lsn >= copying->source->changes.oldest)
		resume(self, &parts);
	pg_free(parts.done);
	return true;
}

static void
let_go(Parts *self)
{
	if (self->snapshot != NULL)
		extract_let_go(extract_of(self), &self->snapshot);
}

void
parts_free(Parts *self)
{
	let_go(self);
	touched_keys_drop(self->copying->keys, &self->keys);
	pg_free(self->todo);
	self->todo = NULL;
	self->todo_count = 0;
}

/* The rows that it has are to go. */
static void
start_over(Parts *self)
{
	TableLoad *load = self->load;

	load_count(&(LoadWriter){.load = load}, -load->bytes, load->rows_before - load->rows);
	load->rows = load->rows_before = 0;
	self->first_lsn = LSN_NONE;
	self->todo_count = 0;
}

/* Each snapshot serves at least one part, however short its life. */
static bool
needs_snapshot(const Parts *self)
{
	return self->snapshot == NULL || self->snapshot->lsn <= self->overtaken ||
		   (self->mendable && self->snapshot_used && self->todo_count > 0 &&
			self->snapshot->expires <= clock_steady());
}

static bool
read_keys(Parts *self, const Copier *copier, Lsn until, KeysSoFar *keys, Error *error)
{
	if (!touched_keys_read(self->copying->keys, self->keys, until, copier->abort, keys, error))
		return error_wrap(error, "could not read the changes since the table's first snapshot");
	if (keys->unkeyed <= self->first_lsn)
		return true;
	self->lacks_keys = true;
	return error_set_kind(error, ERROR_OUTDATED, "it was truncated, or changed without its key");
}

/* Holds the latest snapshot, and looks at the table as that shows it. */
static bool
take_snapshot(Parts *self, const Copier *copier, bool whole, TableFacts *facts, Error *error)
{
	Extract *extract = extract_of(self);
	const ListedTable *table = self->load->source;
	int64 needed =
		whole || !self->mendable
			? (int64) ((double) table->bytes / (double) self->copying->rate * MICROS_PER_SECOND)
			: 0;

	let_go(self);
	if (self->mendable && !whole && self->keys == NULL)
	{
		self->keys_from = extract_latest(extract);
		self->keys = touched_keys_follow(self->copying->keys, table, self->keys_from);
	}
	self->snapshot = extract_hold(extract, self->overtaken, needed, error);
	self->snapshot_used = false;
	if (self->snapshot == NULL ||
		!extract_examine(copier->reader, self->snapshot, table, facts, error))
		return false;
	self->reshaped = facts->shape != table->shape;
	return !self->reshaped ||
		   error_set_kind(error, ERROR_OUTDATED, "DDL has changed it since the copy began");
}

/* For a table that has rows of an earlier snapshot. Most changes are read before the next is taken.
 */
static bool
renew_snapshot(Parts *self, const Copier *copier, bool with_keys, KeysSoFar *keys, Error *error)
{
	TableFacts facts;

	let_go(self);
	if (with_keys && !read_keys(self, copier, extract_latest(extract_of(self)), keys, error))
		return false;
	if (!take_snapshot(self, copier, false, &facts, error))
		return false;
	self->moved = facts.storage != self->basis.storage;
	if (self->moved)
		return error_set_kind(error, ERROR_OUTDATED, "it was rewritten or truncated");
	return !with_keys || read_keys(self, copier, self->snapshot->lsn, keys, error);
}

static bool
begin_snapshot(Parts *self, const Copier *copier, bool whole, Error *error)
{
	TableFacts facts;

	if (!take_snapshot(self, copier, whole, &facts, error))
		return false;
	self->basis = (PartsBasis){facts.pages, facts.storage, hash_columns(self->load)};
	self->first_lsn = self->snapshot->lsn;
	add_todo(self, (PageRange){0, facts.pages});
	return true;
}

/* Its unique indexes would refuse a row whose earlier version they still have. */
static bool
needs_purging(const Parts *self)
{
	return self->load->table->exclusive_count > 0 && !self->load->merge;
}

/* Counts the bytes of the part for its watcher. */
typedef struct PartInput
{
	Copier *copier;
	const CopySource *source;
} PartInput;

static int
read_piece(void *context, const char **data, Error *error)
{
	const PartInput *input = context;
	int length = input->source->read(input->copier->reader, data, error);

	input->copier->part_bytes_done += Max(length, 0);
	return length;
}

static int
count_piece(const void *context)
{
	const PartInput *input = context;

	return input->source->piece_rows != NULL ? input->source->piece_rows(input->copier->reader) : 0;
}

/* A transaction that has rows waits out DDL. Any other is better given up. */
static bool
copy_rows(const Parts *self, Copier *copier, LoadWriter *writer, RowRequest request, Error *error)
{
	const CopySource *source = self->copying->source;
	PartInput input = {copier, source};
	bool patient = copier->in_transaction || (!self->shared && writer->bytes > 0);

	request.table = self->load->source;
	request.snapshot = self->snapshot;
	if (source->extract != NULL)
	{
		request.wanted = self->load->wanted;

		/* A later version has values, such as an infinite interval, that an earlier one would
		 * misread. */
		request.binary = self->load->binary_fits &&
						 copier->target->version / 10000 >= source->manifest->version / 10000;
	}
	while (!source->start(copier->reader, &request, error))
	{
		if (!patient || !extract_was_busy(error) || !interrupt_sleep(BUSY_PAUSE_MS, error))
			return false;
	}
	return load_write(writer, request.keys != NULL ? MEND_ROWS : NULL,
					  &(LoadInput){.read = read_piece,
								   .piece_rows = count_piece,
								   .context = &input,
								   .binary = request.binary,
								   .every_column = request.wanted == NULL},
					  error);
}

/* An empty range is the whole table. */
static bool
copy_pages(const Parts *self, Copier *copier, LoadWriter *writer, PageRange pages, Error *error)
{
	Copying *copying = self->copying;
	int64 count = pages.end > 0 ? pages.end - pages.first : self->load->source->pages;
	int64 bytes = count * listed_bytes_per_page(self->load->source);
	int64 began = clock_steady();
	int64 micros;
	bool ok;

	copier->part_bytes = bytes;
	copier->part_bytes_done = 0;
	copier->part_expires = self->mendable ? self->snapshot->expires : PG_INT64_MAX / 2;
	copier->part_began =
		count > 1 &&
				(self->shared || (pages.end == 0 && has_ranges(self) && !copier->in_transaction))
			? began
			: 0;
	ok = copy_rows(self, copier, writer,
				   (RowRequest){.first_page = pages.first, .end_page = pages.end}, error);
	copier->part_began = 0;

	/* A short one tells more of the cost of starting than of the rate, which it can only raise. */
	micros = Max(clock_steady() - began, 1);
	if (ok &&
		(micros >= SHORTEST_PART_MICROS / 5 || bytes * MICROS_PER_SECOND / micros > copying->rate))
		copying->rate = Max(
			(copying->rate + (int64) ((double) bytes * MICROS_PER_SECOND / (double) micros)) / 2,
			BLCKSZ);
	if (copying->options->max_rate > 0)
		copying->rate =
			Min(copying->rate, Max(copying->options->max_rate / copying->options->jobs, BLCKSZ));
	return ok;
}

bool
copier_is_slow(const Copier *copier, Copying *copying)
{
	int64 began = copier->part_began;
	int64 done = copier->part_bytes_done;
	int64 now = clock_steady();
	int64 grace = copying->options->snapshot_age * MICROS_PER_SECOND / 4 + MICROS_PER_SECOND;
	int64 planned =
		(int64) ((double) copier->part_bytes / (double) copying->rate * MICROS_PER_SECOND);

	if (began == 0 || now - began < MICROS_PER_SECOND)
		return false;
	if (now < copier->part_expires + grace &&
		(done == 0 || done * SHARE_AT_RISK > copier->part_bytes || now - began < planned / 2))
		return false;
	copying->rate = Max(Min(copying->rate / 2, done * MICROS_PER_SECOND / (now - began)), BLCKSZ);
	return true;
}

/* It goes on under one snapshot, however old, once the source changes keys faster than they are
 * read. */
static bool
read_again(Parts *self, Copier *copier, Mend *mend, Error *error)
{
	int64 left = PG_INT64_MAX;
	bool gaining = true;
	KeysSoFar keys;

	if (!read_keys(self, copier, self->snapshot->lsn, &keys, error) ||
		!mend_add_keys(mend, &keys, error))
		return false;
	while (mend->given < mend->added)
	{
		if (!mend_next_keys(mend, error) ||
			!copy_rows(self, copier, mend->writer, (RowRequest){.keys = mend->arrays}, error))
			return false;
		if (!gaining || mend->given == mend->added || self->snapshot->expires > clock_steady())
			continue;
		gaining = mend->added - mend->given < left;
		left = mend->added - mend->given;
		if (gaining && !(renew_snapshot(self, copier, true, &keys, error) &&
						 mend_add_keys(mend, &keys, error)))
			return false;
	}
	return true;
}

/* Lets go of the snapshot, and gives the LSN at which the table then is. */
static bool
mend_rows(Parts *self, Copier *copier, LoadWriter *writer, Lsn *lsn, Error *error)
{
	scoped(mend_free) Mend mend = {.writer = writer};
	bool mends = self->snapshot->lsn != self->first_lsn;

	if (mends && !(mend_begin(&mend, error) && read_again(self, copier, &mend, error)))
		return false;
	*lsn = self->snapshot->lsn;
	let_go(self);
	if (mend.added > 0)
		log_debug("read " INT64_FORMAT " keys of %s again", mend.added, self->load->table->quoted);
	return !mends || mend_end(&mend, error);
}

static bool
begin_transaction(const Copier *copier, Error *error)
{
	return copier->in_transaction || state_begin_marked(copier->target, error);
}

/* Nothing but a signal may stop it, or nobody would know whether it has happened. */
static bool
commit(const Copier *copier, Error *error)
{
	bool ok;

	if (copier->in_transaction)
		return true;
	copier->target->abort = NULL;
	ok = conn_run_script(copier->target, "SET LOCAL synchronous_commit = off; COMMIT", error);
	copier->target->abort = copier->abort;
	return ok;
}

static bool
end_table(Parts *self, const Copier *copier, LoadWriter *writer, Lsn lsn, Error *error)
{
	TableLoad *load = self->load;
	Conn *target = copier->target;
	Oid oid = load->source->oid;
	bool taken = true;

	if (!load_end(writer, error) ||
		(self->shared && !parts_reset(target, name_of(self), oid, NULL, error)))
		return false;
	if (self->copying->options->beside
			? !table_copied_beside(target, name_of(self), oid, lsn, load->rows, &taken, error)
			: !table_copied(target, name_of(self), oid, TABLE_READY, lsn, load->from_empty,
							load->rows, error))
		return false;
	self->reshaped = !taken;
	if (!taken)
		return error_set_kind(error, ERROR_OUTDATED, "DDL has changed it since the copy began");
	return commit(copier, error);
}

static bool
copy_in_turn(Parts *self, Copier *copier, LoadWriter *writer, Error *error)
{
	Mend purge = {.writer = writer};
	KeysSoFar keys;

	while (self->todo_count > 0)
	{
		if (needs_snapshot(self))
		{
			if (!renew_snapshot(self, copier, needs_purging(self), &keys, error))
				return false;
			if (needs_purging(self) && !mend_purge(&purge, &keys, error))
				return false;
		}
		if (!copy_pages(self, copier, writer, take_pages(self), error))
			return false;
	}
	return true;
}

/* The target's lock comes first, since its readers may keep it for long. */
static bool
run_solo(Parts *self, Copier *copier, LoadWriter *writer, Error *error)
{
	bool whole = !has_ranges(self) || is_quick(self);
	Lsn lsn = self->copying->source->manifest->lsn;

	if (!begin_transaction(copier, error) || !load_begin(writer, true, error))
		return false;
	if (extract_of(self) != NULL && !begin_snapshot(self, copier, whole, error))
		return false;
	if (whole ? !copy_pages(self, copier, writer, (PageRange){0}, error)
			  : !copy_in_turn(self, copier, writer, error))
		return false;
	if (extract_of(self) != NULL && !mend_rows(self, copier, writer, &lsn, error))
		return false;
	return end_table(self, copier, writer, lsn, error);
}

/* With no basis, no part is to follow. */
static bool
empty_table(const Parts *self, const Copier *copier, const PartsBasis *basis, Error *error)
{
	TableLoad *load = self->load;
	Conn *target = copier->target;

	if (!begin_transaction(copier, error) ||
		(load->empty_first && !load_empty(target, name_of(self), load, error)) ||
		!tables_emptied(target, name_of(self), load->tracked.target, error) ||
		!parts_reset(target, name_of(self), load->source->oid, basis, error) ||
		!commit(copier, error))
		return false;

	/* For the next time. */
	load->empty_first = true;
	return true;
}

static bool
purge_rows(Parts *self, const Copier *copier, LoadWriter *writer, const KeysSoFar *keys,
		   Error *error)
{
	Mend purge = {.writer = writer, .offset = self->purged};

	if (!begin_transaction(copier, error) || !mend_purge(&purge, keys, error) ||
		!parts_add(copier->target, name_of(self), self->load->source->oid, (PageRange){0},
				   writer->rows, self->keys_from, error) ||
		!commit(copier, error))
		return false;
	self->purged = purge.offset;
	return true;
}

static bool
run_open(Parts *self, Copier *copier, LoadWriter *writer, Error *error)
{
	bool purges = needs_purging(self) && self->todo_count > 0;
	KeysSoFar keys;

	if (self->reshaped)
		return empty_table(self, copier, NULL, error);
	if (!self->mendable)
		start_over(self);
	if (self->first_lsn != LSN_NONE)
		return renew_snapshot(self, copier, purges || self->todo_count == 0, &keys, error) &&
			   (!purges || purge_rows(self, copier, writer, &keys, error));
	if (begin_snapshot(self, copier, false, error) &&
		empty_table(self, copier, &self->basis, error))
		return true;
	start_over(self);
	return false;
}

static bool
run_pages(const Parts *self, Copier *copier, LoadWriter *writer, PageRange pages, Error *error)
{
	return begin_transaction(copier, error) && load_begin(writer, false, error) &&
		   copy_pages(self, copier, writer, pages, error) && load_end(writer, error) &&
		   parts_add(copier->target, name_of(self), self->load->source->oid, pages, writer->rows,
					 self->mendable ? self->keys_from : self->snapshot->lsn, error) &&
		   commit(copier, error);
}

static bool
run_close(Parts *self, Copier *copier, LoadWriter *writer, Error *error)
{
	Lsn lsn;

	return begin_transaction(copier, error) && load_begin(writer, false, error) &&
		   mend_rows(self, copier, writer, &lsn, error) &&
		   end_table(self, copier, writer, lsn, error);
}

bool
parts_run(Parts *self, Copier *copier, const PartsTask *task, Error *error)
{
	LoadWriter writer = {.target = copier->target, .name = name_of(self), .load = self->load};
	bool ok;

	if (task->step == PARTS_SOLO)
		ok = run_solo(self, copier, &writer, error);
	else if (task->step == PARTS_OPEN)
		ok = run_open(self, copier, &writer, error);
	else if (task->step == PARTS_PAGES)
		ok = run_pages(self, copier, &writer, task->pages, error);
	else
		ok = run_close(self, copier, &writer, error);
	pg_free(writer.checks);
	if (!ok)
		load_count(&writer, -writer.bytes, -writer.rows);
	if (!ok && extract_of(self) != NULL)
		extract_explain(extract_of(self), self->load->source, error);
	return ok;
}

PartsTask
parts_next(Parts *self)
{
	PartsTask task = {PARTS_WAIT, {0}};

	if (self->ended || self->exclusive || clock_steady() < self->not_before)
		return task;
	if (!self->shared && may_share(self) && !is_quick(self))
		self->shared = true;
	if (self->shared && !needs_snapshot(self) && self->todo_count > 0)
		task = (PartsTask){PARTS_PAGES, take_pages(self)};
	else if (self->running > 0)
		return task;
	else
		task.step = !self->shared ? PARTS_SOLO : needs_snapshot(self) ? PARTS_OPEN : PARTS_CLOSE;
	self->exclusive = task.step != PARTS_PAGES;
	self->running++;
	return task;
}

void
parts_tidy(Parts *self)
{
	if (self->running == 0 && self->mendable && self->snapshot != NULL &&
		self->snapshot->expires <= clock_steady())
		let_go(self);
}

static void
leave_waiting(Parts *self, const char *reason)
{
	const TableName *table = &self->load->source->table;

	log_info("%s.%s is left for a later copy, since %s", table->schema, table->name, reason);
	start_over(self);
	self->reshaped = true;
	self->load->left_waiting = true;

	/* One that is shared is emptied first. */
	self->ended = !self->shared;
}

/* A later snapshot tells what has become of the table. */
static void
take_outdated(Parts *self, const PartsTask *task, const Error *error)
{
	if (self->snapshot != NULL && !self->reshaped && !self->moved && !self->lacks_keys)
		self->overtaken = self->snapshot->lsn;
	if (task->step == PARTS_PAGES)
		return;
	if (self->reshaped)
		leave_waiting(self, error->message);
	else if (++self->restarts > MOST_RESTARTS)
		leave_waiting(self, "DDL keeps overtaking its snapshots");
	else if (self->moved || self->lacks_keys || !self->shared)
	{
		log_info("taking a new snapshot for %s.%s: %s", self->load->source->table.schema,
				 self->load->source->table.name, error->message);
		start_over(self);
	}
	/* Once may be a TRUNCATE. */
	self->mendable &= !self->lacks_keys || self->restarts == 1;
	self->moved = self->lacks_keys = false;
}

static bool
take_failure(Parts *self, const PartsTask *task, CancelReason cancel, Error *error)
{
	TableLoad *load = self->load;

	add_todo(self, task->pages);
	if (cancel == CANCEL_TARGET)
		leave_waiting(self, "DDL needs it");
	else if (cancel == CANCEL_SOURCE || extract_was_busy(error))
	{
		if (self->yields == 0 && self->not_before == 0)
			log_info("%s.%s is wanted by DDL on the source, which goes first",
					 load->source->table.schema, load->source->table.name);
		self->yields += cancel == CANCEL_SOURCE;
		self->not_before = clock_steady() + BUSY_PAUSE_MS * MICROS_PER_MS;
	}
	else if (cancel == CANCEL_NONE && error->kind == ERROR_OUTDATED)
		take_outdated(self, task, error);
	else if (cancel == CANCEL_NONE)
	{
		/* Its rows name an index that is not there yet. */
		if (!load->has_regclass || load->put_off || !error_is(error, "42P01"))
			return load_failed(load, error);
		self->ended = load->put_off = true;
	}
	if (!self->shared)
		start_over(self);
	if (task->step != PARTS_PAGES &&
		(task->step != PARTS_CLOSE || self->mendable || self->first_lsn == LSN_NONE))
		let_go(self);
	return true;
}

bool
parts_end(Parts *self, const PartsTask *task, bool ok, CancelReason cancel, Error *error)
{
	self->running--;
	self->exclusive = false;
	if (!ok && !take_failure(self, task, cancel, error))
		return false;
	if (ok && task->step == PARTS_PAGES)
		self->yields = 0;
	else if (ok && task->step == PARTS_OPEN)
		self->ended = self->reshaped;
	else if (ok)
	{
		self->ended = true;
		load_finished(self->load);
	}
	return true;
}
