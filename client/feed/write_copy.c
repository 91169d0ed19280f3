/*
 * From a staged copy, or a trail's, into a feed.
 *
 * First every table is announced or reloaded, and a note says that the copy has begun. Its rows
 * then come in the same order however often they are read, so the checkpoint only counts them.
 */
#include "postgres_fe.h"

#include "common/hashfn.h"

#include "base/interrupt.h"
#include "feed/follow.h"

/* A group of rows ends at either, whatever the time, so that a file gets the same lines again. */
#define GROUP_ROWS 1000
#define GROUP_BYTES (1024 * 1024)

/* Copies of tables without a key take at most one part in so many of the time. */
#define LAZY_FACTOR 10
#define LAZY_MICROS (10 * MICROS_PER_SECOND)

typedef struct CopyWriter
{
	Feed *feed;
	const CopySource *source;
	void *reader;
	Lsn lsn;
	WallTime time;
	int group_rows;
	int64 group_bytes;

	/* A row waits here until it is known whether it is the last. */
	StringInfoData held;
	int held_table; /* its index in the manifest, or -1 */
	int mapped;		/* the table of which "sources" has each column's place in a row, or -1 */
	int sources[MAX_COLUMNS];
	Value copied[MAX_COLUMNS];
	Value row[MAX_COLUMNS];
} CopyWriter;

/* Of all in the config that has decided what the copy holds. */
static json_int_t
hash_rules(const Feed *feed, const Manifest *manifest)
{
	const Mapping *mapping = &feed->spec->mapping;
	scoped_string(text);

	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		TablePlan plan = mapping_plan(mapping, table->lineage);

		if (!table->offered)
			continue;
		appendStringInfo(&text, "%d %s", mapping_includes(mapping, table->lineage),
						 bindings_rules(mapping, plan.subset).text);
		foreach_item (name, plan.exclude_columns.names, plan.exclude_columns.count)
			sql_append(&text, "%I", *name);
	}
	return (json_int_t) hash_bytes_extended((const unsigned char *) text.data, text.len, 0);
}

bool
feed_can_resume(const Feed *feed, const Manifest *manifest)
{
	return lsn_from(field_text(feed->copy, "lsn")) == manifest->lsn &&
		   field_number(feed->copy, "rules") == hash_rules(feed, manifest);
}

void
feed_abandon_copy(Feed *feed)
{
	foreach_json (oid, json_object_get(feed->copy, "tables"))
		trail_tables_set(&feed->tables, (Oid) json_integer_value(oid), IN_TRAIL_NEW);
	feed_set_copy(feed, NULL);
}

static bool
is_written(const Feed *feed, const ListedTable *table)
{
	return table->offered && (feed->source != NULL || feed_copies(feed, table->oid));
}

static bool
check_defined(const Feed *feed, const Manifest *manifest, Error *error)
{
	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		if (!table->offered || (table->definition != NULL && table->column_count <= MAX_COLUMNS))
			continue;
		error_set(error,
				  "the copy at %s in trail \"%s\" does not have the keys and types of its tables",
				  lsn_format(manifest->lsn).text, feed->spec->trail);
		return error_hint(
			error,
			"An earlier release made it. Add another with \"walferry capture '*.*'\", and remove the segments before that with \"walferry prune-trail\".");
	}
	return true;
}

/* Until the note is stored, the tables still wait, and so are reloaded after a crash. */
static bool
begin_copy(Feed *feed, const Manifest *manifest, Error *error)
{
	WallTime time = clock_wall();
	json_t *oids;
	bool missed;

	if (!check_defined(feed, manifest, error))
		return false;
	if (feed->copy != NULL)
		feed_abandon_copy(feed);
	if (feed->position == LSN_NONE)
	{
		feed->uncopied = InvalidOid;
		feed->has_generated =
			feed->tables.decoder != DECODER_PGOUTPUT || manifest->version >= 180000;
		foreach_item (table, manifest->listing.tables, manifest->listing.count)
		{
			if (feed->spec->feed.snapshot == SNAPSHOT_NEVER)
				feed->uncopied = Max(feed->uncopied, table->oid);
		}
	}
	if (feed->outlet->unsettled && !feed->outlet->settle(feed->outlet, error))
		return false;
	if (!follow_catalog(feed, &manifest->listing, feed->version, manifest->lsn, time, &missed,
						error))
		return false;
	oids = json_array();
	foreach_item (table, manifest->listing.tables, manifest->listing.count)
	{
		if (!is_written(feed, table))
			continue;
		trail_tables_set(&feed->tables, table->oid, IN_TRAIL_WHOLE);
		json_array_append_new(oids, json_integer(table->oid));
	}
	feed_forget_gone(feed, manifest);
	feed_set_copy(feed, json_pack("{so sI sI so}", "lsn", lsn_to_json(manifest->lsn), "time",
								  (json_int_t) time, "rules", hash_rules(feed, manifest), "tables",
								  oids));
	return feed_commit(feed, error);
}

void
feed_forget_gone(Feed *feed, const Manifest *manifest)
{
	Hash *listed = hash_create();

	foreach_item (table, manifest->listing.tables, manifest->listing.count)
		*hash_put(listed, &table->oid, sizeof(Oid)) = table;
	foreach_item (waiting, feed->tables.entries, feed->tables.count)
	{
		const ListedTable *table = hash_get(listed, &waiting->oid, sizeof(Oid));

		if (trail_tables_wants(&feed->tables, waiting->oid) && (table == NULL || !table->included))
			trail_tables_set(&feed->tables, waiting->oid,
							 table == NULL ? IN_TRAIL_NONE : IN_TRAIL_LAPSED);
	}
	hash_free(listed, NULL);
}

/* The outlet may have passed on rows of any table that was not done. */
static bool
reload_rest(CopyWriter *self, Error *error)
{
	Feed *feed = self->feed;
	const Listing *listing = &self->source->manifest->listing;

	feed->place.rows = 0;
	feed_begin(feed, self->lsn, 0, self->time);
	for (int i = feed->place.table; i < listing->count; i++)
	{
		FeedTable *table = feed_entry(feed, listing->tables[i].oid)->table;

		if (is_written(feed, &listing->tables[i]) && table != NULL && printer_next(&feed->printer))
			feed->printer.format->reload(&feed->printer, table);
	}
	return feed_end(feed, error);
}

static bool
map_columns(CopyWriter *self, const ListedTable *listed, const FeedTable *table)
{
	int place = 0;

	for (int i = 0; table != NULL && i < table->relation->column_count; i++)
	{
		while (place < listed->column_count &&
			   strcmp(listed->columns[place].name, table->relation->columns[i].name) != 0)
			place++;
		if (place == listed->column_count)
			return false;
		self->sources[i] = place;
	}
	return table != NULL;
}

static bool
end_group(CopyWriter *self, Error *error)
{
	self->group_rows = 0;
	self->group_bytes = 0;
	if (interrupt_requested())
		return feed_end(self->feed, error) && feed_commit(self->feed, error) &&
			   interrupt_error(error);
	return feed_end(self->feed, error) && feed_commit_if_due(self->feed, false, error) &&
		   self->feed->outlet->flush(self->feed->outlet, error);
}

static bool
print_held(CopyWriter *self, int flags, Error *error)
{
	Feed *feed = self->feed;
	const ListedTable *listed = &self->source->manifest->listing.tables[self->held_table];
	FeedTable *table = feed_entry(feed, listed->oid)->table;
	char *next = self->held.data;

	if ((self->mapped != self->held_table && !map_columns(self, listed, table)) ||
		!row_from_copy_text(&next, self->copied, listed->column_count))
		return error_set(error, "a copied row of %s.%s does not fit its table",
						 listed->table.schema, listed->table.name);
	self->mapped = self->held_table;
	for (int i = 0; i < table->relation->column_count; i++)
		self->row[i] = self->copied[self->sources[i]];
	if (feed->place.table != self->held_table)
		feed->place = (CopyPlace){.table = self->held_table, .any = feed->place.any};
	flags |= (feed->place.any ? 0 : ROW_FIRST) | (feed->place.rows > 0 ? 0 : ROW_FIRST_OF_TABLE);
	if (self->group_rows == 0)
		feed_begin(feed, self->lsn, 0, self->time);
	if (printer_next_row(&feed->printer, table, self->row, NULL))
		feed->printer.format->row(&feed->printer, table, self->row, flags);
	feed->place.rows++;
	feed->place.any = true;
	feed->stats->copy_rows += feed->source == NULL;
	self->group_bytes += self->held.len;
	if (++self->group_rows < GROUP_ROWS && self->group_bytes < GROUP_BYTES &&
		!(flags & ROW_LAST_OF_TABLE))
		return true;
	return end_group(self, error);
}

static bool
write_table(CopyWriter *self, int index, int64 skipped, Error *error)
{
	const CopySource *source = self->source;
	const char *piece;
	int length;

	if (!source->start(self->reader,
					   &(RowRequest){.table = &source->manifest->listing.tables[index]}, error))
		return false;
	while ((length = source->read(self->reader, &piece, error)) > 0)
	{
		for (const char *row = piece, *next; row < piece + length; row = next)
		{
			next = memchr(row, '\n', piece + length - row);
			next = next != NULL ? next + 1 : piece + length;
			if (skipped-- > 0)
				continue;
			if (self->held_table >= 0 &&
				!print_held(self, self->held_table != index ? ROW_LAST_OF_TABLE : 0, error))
				return false;
			self->held_table = index;
			resetStringInfo(&self->held);
			text_append_bytes(&self->held, row, (int) (next - row));
		}
	}
	return length == 0;
}

static bool
write_rows(CopyWriter *self, Error *error)
{
	Feed *feed = self->feed;
	const Listing *listing = &self->source->manifest->listing;
	CopyPlace start = feed->place;

	for (int i = start.table; i < listing->count; i++)
	{
		if (is_written(feed, &listing->tables[i]) &&
			!write_table(self, i, i == start.table ? start.rows : 0, error))
			return false;
	}
	return self->held_table < 0 || print_held(self, ROW_LAST | ROW_LAST_OF_TABLE, error);
}

static bool
end_copy(CopyWriter *self, Error *error)
{
	Feed *feed = self->feed;
	Printer *printer = &feed->printer;

	feed_begin(feed, self->lsn, 0, self->time);
	if (json_array_size(json_object_get(feed->copy, "tables")) > 0 &&
		printer->format->copied != NULL && printer_next(printer))
		printer->format->copied(printer);
	feed->position = Max(feed->position, self->lsn);
	feed->trail_copied = feed->source == NULL ? self->lsn : LSN_NONE;
	feed->urgent = trail_tables_wants_any(&feed->tables);
	feed_set_copy(feed, NULL);
	return feed_end(feed, error) && feed_commit(feed, error);
}

bool
feed_write_copy(Feed *feed, const CopySource *source, Error *error)
{
	bool resumes = feed_can_resume(feed, source->manifest);
	int64 began = clock_steady();
	CopyWriter *self;
	bool ok;

	if (!resumes && !begin_copy(feed, source->manifest, error))
		return false;
	self = pg_malloc(sizeof(CopyWriter));
	*self = (CopyWriter){.feed = feed,
						 .source = source,
						 .reader = source->open(source->context, NULL, error),
						 .lsn = source->manifest->lsn,
						 .time = field_number(feed->copy, "time"),
						 .held_table = -1,
						 .mapped = -1};
	initStringInfo(&self->held);
	ok = self->reader != NULL && (!resumes || !feed->outlet->repeats || reload_rest(self, error)) &&
		 write_rows(self, error) && end_copy(self, error);
	if (self->reader != NULL)
		source->close(self->reader);
	pfree(self->held.data);
	pg_free(self);
	feed->lazy_until = clock_steady() + Max(LAZY_MICROS, (clock_steady() - began) * LAZY_FACTOR);
	return ok;
}
