/*
 * capture.c
 *		Reads capture records, and decides which rows each change table gets.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "capture.h"

/* Memory that waiting rows may take, over all change tables. */
#define BATCH_BYTES ((Size) 512 * 1024)
#define INITIAL_RELATIONS 32

/* A table or partition, as the last relation record described it. */
typedef struct LoggedRelation
{
	Oid oid;
	MemoryContext context;
	int column_count;
	CaptureColumn *columns;
	List *maps; /* a ColumnMap for each change table of it or of an ancestor */
} LoggedRelation;

struct Capture
{
	const List *change_tables;
	XLogRecPtr after_lsn;
	XLogRecPtr upto_lsn;
	CapturePeriod *period;
	MemoryContext context;
	MemoryContext batch_context;
	HTAB *relations;
	char *next; /* in the message */
	char *end;
	ChangeRow row; /* the transaction in hand, and how many rows it has had */
	Cell new_cells[MaxHeapAttributeNumber];
	Cell old_cells[MaxHeapAttributeNumber];
};

Capture *
capture_create(const List *change_tables, XLogRecPtr after_lsn, XLogRecPtr upto_lsn,
			   CapturePeriod *period)
{
	Capture *capture = palloc0(sizeof(Capture));
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(LoggedRelation), .hcxt = CurrentMemoryContext};

	capture->change_tables = change_tables;
	capture->after_lsn = after_lsn;
	capture->upto_lsn = upto_lsn;
	capture->period = period;
	capture->context = CurrentMemoryContext;

	/* The first block survives a reset, so that batches do not go back to malloc. */
	capture->batch_context = AllocSetContextCreate(CurrentMemoryContext, "walferry capture batch",
												   BATCH_BYTES, BATCH_BYTES, BATCH_BYTES);
	capture->relations = hash_create("walferry captured relations", INITIAL_RELATIONS, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return capture;
}

static void
take(Capture *capture, void *into, Size size)
{
	if (capture->next > capture->end || size > (Size) (capture->end - capture->next))
		elog(ERROR, "capture record is cut short");
	memcpy(into, capture->next, size);
	capture->next += size;
}

static void *
take_array(Capture *capture, Size count, Size element_size)
{
	void *array = palloc(count * element_size);

	take(capture, array, count * element_size);
	return array;
}

static void
read_relation(Capture *capture, Oid oid)
{
	bool found;
	LoggedRelation *relation = hash_search(capture->relations, &oid, HASH_ENTER, &found);
	MemoryContext caller_context;
	CaptureShape shape;

	if (found)
		MemoryContextReset(relation->context);
	else
		relation->context = AllocSetContextCreate(capture->context, "walferry captured relation",
												  ALLOCSET_SMALL_SIZES);
	caller_context = MemoryContextSwitchTo(relation->context);

	take(capture, &shape, sizeof(shape));
	relation->column_count = shape.column_count;
	relation->columns = take_array(capture, shape.column_count, sizeof(CaptureColumn));
	relation->maps = NIL;
	for (int level = 0; level <= shape.ancestor_count; level++)
	{
		Oid source;
		const AttrNumber *numbers;

		take(capture, &source, sizeof(source));
		numbers = take_array(capture, shape.column_count, sizeof(AttrNumber));
		for (int i = 0; i < list_length(capture->change_tables); i++)
		{
			ChangeTable *table = list_nth(capture->change_tables, i);

			if (table->source == source)
				relation->maps =
					lappend(relation->maps, change_table_map(table, relation->columns, numbers,
															 shape.column_count));
		}
	}
	MemoryContextSwitchTo(caller_context);
}

static const LoggedRelation *
find_relation(const Capture *capture, Oid oid)
{
	const LoggedRelation *relation = hash_search(capture->relations, &oid, HASH_FIND, NULL);

	if (relation == NULL)
		elog(ERROR, "capture record names relation %u before it is described", oid);
	return relation;
}

static void
read_cells(Capture *capture, const LoggedRelation *relation, Cell *cells)
{
	for (int i = 0; i < relation->column_count; i++)
	{
		cells[i] = (Cell){0};
		take(capture, &cells[i].is_logged, sizeof(bool));
		if (cells[i].is_logged)
			cells[i].value = datumRestore(&capture->next, &cells[i].is_null);
	}
}

static void
advance_phase(CapturePeriod *period, TimestampTz commit_time)
{
	if (commit_time >= period->end_time)
		period->phase = PHASE_ENDED;
	else if (period->phase == PHASE_WAITING && commit_time >= period->begin_time)
		period->phase = PHASE_CAPTURING;
}

/* The slot lags behind what is stored, so it repeats commits that must not be stored again. */
static void
add_row(Capture *capture, const ColumnMap *map, const char *operation, const Cell *cells)
{
	XLogRecPtr lsn = capture->row.commit.end_lsn;

	if (lsn <= capture->after_lsn || lsn > capture->upto_lsn || lsn <= map->table->start_lsn)
		return;
	advance_phase(capture->period, capture->row.commit.time);
	if (capture->period->phase != PHASE_CAPTURING)
		return;
	capture->row.operation = operation;
	capture->row.cells = cells;
	capture->row.sequence++;
	change_table_add(map, &capture->row);
}

static void
read_single_row(Capture *capture, const LoggedRelation *relation, const char *operation)
{
	read_cells(capture, relation, capture->new_cells);
	for (int i = 0; i < list_length(relation->maps); i++)
		add_row(capture, list_nth(relation->maps, i), operation, capture->new_cells);
}

static bool
may_differ(const Cell *old, const Cell *new, const CaptureColumn *column)
{
	if (!old->is_logged)
		return true;
	if (old->is_null || new->is_null)
		return old->is_null != new->is_null;
	return !datum_image_eq(old->value, new->value, column->by_value, column->length);
}

static void
read_update(Capture *capture, const LoggedRelation *relation)
{
	bool key_changed = false;

	read_cells(capture, relation, capture->new_cells);
	read_cells(capture, relation, capture->old_cells);
	for (int i = 0; i < relation->column_count; i++)
	{
		Cell *old = &capture->old_cells[i];
		Cell *new = &capture->new_cells[i];

		/* The new row lacks only TOASTed values that stayed as they were. */
		if (!new->is_logged)
			*new = *old;
		else if (may_differ(old, new, &relation->columns[i]))
		{
			old->is_changed = new->is_changed = true;
			key_changed |= relation->columns[i].is_key;
		}
	}

	for (int i = 0; i < list_length(relation->maps); i++)
	{
		const ColumnMap *map = list_nth(relation->maps, i);

		/* Without the old key, nobody could tell which row the new one replaces. */
		if (map->table->wants_old || key_changed)
			add_row(capture, map, "UO", capture->old_cells);
		if (map->table->wants_new)
			add_row(capture, map, "UN", capture->new_cells);
	}
}

/* One row for each change table: T if its source was truncated, TP if only partitions of it were.
 */
static void
read_truncate(Capture *capture, uint32 count)
{
	const Oid *oids = take_array(capture, count, sizeof(Oid));
	List *done = NIL;

	for (uint32 i = 0; i < count; i++)
	{
		const List *maps = find_relation(capture, oids[i])->maps;

		for (int m = 0; m < list_length(maps); m++)
		{
			const ColumnMap *map = list_nth(maps, m);
			bool whole = false;

			if (list_member_ptr(done, map->table))
				continue;
			done = lappend(done, map->table);
			for (uint32 k = 0; k < count; k++)
				whole |= oids[k] == map->table->source;
			add_row(capture, map, whole ? "T " : "TP", NULL);
		}
	}
}

static void
read_record(Capture *capture)
{
	CaptureHeader header;

	take(capture, &header, sizeof(header));
	switch (header.kind)
	{
		case CAPTURE_BEGIN:
			capture->row = (ChangeRow){.xid = header.subject};
			take(capture, &capture->row.commit, sizeof(CaptureCommit));
			break;
		case CAPTURE_RELATION:
			read_relation(capture, header.subject);
			break;
		case CAPTURE_INSERT:
			read_single_row(capture, find_relation(capture, header.subject), "I ");
			break;
		case CAPTURE_UPDATE:
			read_update(capture, find_relation(capture, header.subject));
			break;
		case CAPTURE_DELETE:
			read_single_row(capture, find_relation(capture, header.subject), "D ");
			break;
		case CAPTURE_TRUNCATE:
			read_truncate(capture, header.subject);
			break;
		default:
			elog(ERROR, "unknown capture record %d", (int) header.kind);
	}
}

void
capture_read_message(Capture *capture, char *message, Size length)
{
	MemoryContext caller_context = MemoryContextSwitchTo(capture->batch_context);

	capture->next = message;
	capture->end = message + length;
	while (capture->next < capture->end)
	{
		CHECK_FOR_INTERRUPTS();
		read_record(capture);
		if (MemoryContextMemAllocated(capture->batch_context, false) > BATCH_BYTES)
			capture_flush(capture);
	}
	MemoryContextSwitchTo(caller_context);
}

void
capture_flush(Capture *capture)
{
	MemoryContext caller_context = MemoryContextSwitchTo(capture->batch_context);

	for (int i = 0; i < list_length(capture->change_tables); i++)
		change_table_flush(list_nth(capture->change_tables, i));
	MemoryContextSwitchTo(caller_context);
	MemoryContextReset(capture->batch_context);
}
