#include "postgres_fe.h"

#include <ftw.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/table.h"
#include "trail/folder.h"
#include "trail/scan.h"
#include "trail/staging.h"

#define STAGING_FORMAT 1
#define FOLDER "%s/staging"
#define NOTES "%s/notes.json"
#define SEGMENT_BYTES (INT64CONST(64) * 1024 * 1024)
#define MOST_PACKS 64
#define OPEN_FOLDERS 4

char *
staging_keys_path(const Staging *staging, const StagedTable *table)
{
	return psprintf("%s/" INT64_FORMAT ".keys", staging->folder, table->generation);
}

char *
staging_pack_path(const Staging *staging, int pack)
{
	return psprintf("%s/%d", staging->folder, pack);
}

static int
compare_tables(const void *a, const void *b)
{
	Oid first = ((const StagedTable *) a)->oid;
	Oid second = ((const StagedTable *) b)->oid;

	return (first > second) - (first < second);
}

StagedTable *
staging_find(const Staging *staging, Oid oid)
{
	return staging->table_count == 0
			   ? NULL
			   : bsearch(&(StagedTable){.oid = oid}, staging->tables, staging->table_count,
						 sizeof(StagedTable), compare_tables);
}

void
staging_set_tables(Staging *staging, StagedTable *tables, int count)
{
	foreach_item (table, staging->tables, staging->table_count)
	{
		if (table->part_count > 0)
			pg_free(table->parts);
	}
	pg_free(staging->tables);
	staging->tables = tables;
	staging->table_count = count;
	if (count > 0)
		qsort(tables, count, sizeof(StagedTable), compare_tables);
}

void
staging_add_part(StagedTable *table, StagedPart part)
{
	table->parts = pg_realloc(table->parts, sizeof(StagedPart) * (table->part_count + 1));
	table->parts[table->part_count++] = part;
	if (part.of_keys && part.first == table->keys_done)
		table->keys_done = part.end;
}

static int
compare_parts(const void *a, const void *b)
{
	const StagedPart *first = a;
	const StagedPart *second = b;

	if (first->of_keys != second->of_keys)
		return first->of_keys - second->of_keys;
	return (first->first > second->first) - (first->first < second->first);
}

void
staging_sort_parts(StagedTable *table)
{
	if (table->part_count > 0)
		qsort(table->parts, table->part_count, sizeof(StagedPart), compare_parts);
}

/* A crash can lose a part of keys and keep the next. Those are then read again, and so are there
 * twice. */
static void
chain_parts(StagedTable *table)
{
	int count = 0;

	staging_sort_parts(table);
	table->keys_done = 0;
	foreach_item (part, table->parts, table->part_count)
	{
		if (part->of_keys && part->first != table->keys_done)
			continue;
		if (part->of_keys)
			table->keys_done = part->end;
		table->parts[count++] = *part;
	}
	table->part_count = count;
	if (count == 0)
	{
		pg_free(table->parts);
		table->parts = NULL;
	}
}

bool
staging_can_mend(const ListedTable *table)
{
	if (!table->has_key || table->loses_keys || table->unlogged || table->extension_filter != NULL)
		return false;
	foreach_item (column, table->described->columns, table->described->column_count)
	{
		if (column->key &&
			(column->generated || column->has_regclass || column->operators == NULL ||
			 name_list_find(&table->withheld, column->name) >= 0))
			return false;
	}
	return true;
}

Appender *
staging_open_pack(const char *path, Error *error)
{
	return folder_create(path, 0700, error) ? appender_open(path, SEGMENT_BYTES, error) : NULL;
}

bool
staging_begin_part(Appender *pack, const StagedTable *table, StagedPart *part, Error *error)
{
	scoped_string(head);

	trail_append_uint(&head, table->oid, 4);
	trail_append_uint(&head, table->generation, 8);
	trail_append_uint(&head, part->of_keys, 1);
	trail_append_uint(&head, part->first, 8);
	trail_append_uint(&head, part->end, 8);
	return (!appender_full(pack) || appender_seal(pack, error)) &&
		   appender_address(pack, &part->address, error) &&
		   appender_add(pack, BLOCK_TABLE, head.data, head.len, WITHIN_TRANSACTION, error);
}

bool
staging_end_part(Appender *pack, Error *error)
{
	return appender_add(pack, BLOCK_COPY_END, "", 0, LSN_NONE, error);
}

static bool
note_part(const Staging *staging, Scan *scan, int pack, Error *error)
{
	StagedPart part = {.pack = pack, .address = {scan->number, scan->block}};
	StagedTable *table;
	int64 generation;
	Cursor in;

	if (!scan_load(scan, error))
		return false;
	in = cursor_make(scan->contents.data, scan->contents.len);
	table = staging_find(staging, (Oid) cursor_uint(&in, 4));
	generation = (int64) cursor_uint(&in, 8);
	part.of_keys = cursor_uint(&in, 1) != 0;
	part.first = (int64) cursor_uint(&in, 8);
	part.end = (int64) cursor_uint(&in, 8);
	if (in.overrun)
		return scan_damaged(scan, "the start of a part is invalid", error);
	if (table != NULL && table->generation == generation)
		staging_add_part(table, part);
	return true;
}

static bool
read_pack(const Staging *staging, int pack, Error *error)
{
	scoped_text char *path = staging_pack_path(staging, pack);
	Trail trail = {.folder = path};
	ScanStatus status = SCAN_SEGMENT;
	uint64 oldest;
	SegmentStatus found =
		access(path, F_OK) == 0 ? trail_identify(&trail, &oldest, error) : SEGMENT_SHORT;
	Scan scan;

	if (found != SEGMENT_OK)
		return found == SEGMENT_SHORT;
	scan_begin(&scan, &trail, oldest);
	while (status == SCAN_SEGMENT || status == SCAN_BLOCK)
	{
		status = scan_wait(&scan, error);
		if (status == SCAN_BLOCK && scan.frame.kind == BLOCK_TABLE &&
			!note_part(staging, &scan, pack, error))
			status = SCAN_FAILED;
	}
	scan_end(&scan);
	return status == SCAN_END;
}

static bool
read_notes(Staging *staging, const char *path, Error *error)
{
	json_auto_t *notes = json_load_file(path, 0, NULL);
	const json_t *listed = json_object_get(notes, "tables");
	StagedTable *tables;

	if (field_number(notes, "format") != STAGING_FORMAT ||
		field_number(notes, "packs") > MOST_PACKS)
		return error_set(error, "\"%s\" is damaged, or of a later release", path);
	tables = pg_malloc(sizeof(StagedTable) * json_array_size(listed));
	foreach_json (table, listed)
		tables[table_index] = (StagedTable){.oid = (Oid) field_number(table, "oid"),
											.generation = field_number(table, "generation"),
											.basis = field_number(table, "basis"),
											.pages = field_number(table, "pages"),
											.first_lsn = (Lsn) field_number(table, "first_lsn"),
											.keys_length = field_number(table, "keys_length")};
	staging_set_tables(staging, tables, (int) json_array_size(listed));
	staging->lsn = (Lsn) field_number(notes, "lsn");
	staging->newest = (Lsn) field_number(notes, "newest");
	staging->timeline = (uint32) field_number(notes, "timeline");
	staging->generations = field_number(notes, "generations");
	staging->pack_count = (int) field_number(notes, "packs");
	return true;
}

bool
staging_open(Staging *staging, const char *trail, Error *error)
{
	scoped_text char *path = NULL;
	bool ok;

	*staging = (Staging){.folder = psprintf(FOLDER, trail)};
	path = psprintf(NOTES, staging->folder);
	if (access(path, F_OK) != 0)
		return staging_remove(staging, error);
	ok = read_notes(staging, path, error);
	for (int pack = 0; ok && pack < staging->pack_count; pack++)
		ok = read_pack(staging, pack, error);
	foreach_item (table, staging->tables, staging->table_count)
		chain_parts(table);
	if (ok || error->kind == ERROR_INTERRUPTED)
		return ok;
	log_warning("the copy starts afresh: %s", error->message);
	return staging_remove(staging, error);
}

void
staging_close(Staging *staging)
{
	staging_set_tables(staging, NULL, 0);
	pg_free(staging->folder);
	*staging = (Staging){0};
}

static int
remove_entry(const char *path, const struct stat *file pg_attribute_unused(),
			 int kind pg_attribute_unused(), struct FTW *place pg_attribute_unused())
{
	return remove(path);
}

/* The notes go first: without them the rest counts for nothing. */
bool
staging_remove(Staging *staging, Error *error)
{
	scoped_text char *notes = psprintf(NOTES, staging->folder);

	staging_set_tables(staging, NULL, 0);
	*staging = (Staging){.folder = staging->folder, .rate = staging->rate};
	if (access(staging->folder, F_OK) != 0)
		return true;
	if (unlink(notes) != 0 && errno != ENOENT)
		return folder_error(error, "remove", notes);
	return folder_sync(staging->folder, error) &&
		   (nftw(staging->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ||
			folder_error(error, "remove", staging->folder));
}

bool
staging_save(Staging *staging, Error *error)
{
	scoped_text char *path = psprintf(NOTES, staging->folder);
	json_t *tables = json_array();
	json_auto_t *notes = json_pack(
		"{sisIsIsIsIsiso}", "format", STAGING_FORMAT, "lsn", (json_int_t) staging->lsn, "newest",
		(json_int_t) staging->newest, "timeline", (json_int_t) staging->timeline, "generations",
		(json_int_t) staging->generations, "packs", staging->pack_count, "tables", tables);

	foreach_item (table, staging->tables, staging->table_count)
		json_array_append_new(tables, json_pack("{sIsIsIsIsIsI}", "oid", (json_int_t) table->oid,
												"generation", (json_int_t) table->generation,
												"basis", (json_int_t) table->basis, "pages",
												(json_int_t) table->pages, "first_lsn",
												(json_int_t) table->first_lsn, "keys_length",
												(json_int_t) table->keys_length));
	return folder_create(staging->folder, 0700, error) && folder_write_json(path, notes, error);
}
