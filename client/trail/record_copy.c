/*
 * From a snapshot into a trail. A copy has segments of its own, so that a reader that does not need
 * it skips it by their headers. One that a crash cuts short has no end, and readers pass over it.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "base/stats.h"
#include "base/text.h"
#include "trail/recorder.h"

static bool
append(Recorder *recorder, BlockKind kind, const char *data, size_t length, Error *error)
{
	Writer *writer = recorder->writer;

	if (length > BLOCK_MAX_SIZE)
		return error_set(error, "a row or the schema is too large for a trail");
	return (!writer_full(writer) || writer_seal(writer, error)) &&
		   writer_append(writer, kind, data, (int) length, writer_position(writer), error);
}

static bool
append_table(Recorder *recorder, ExtractRows *rows, const ManifestTable *table, Error *error)
{
	StringInfoData oid;
	const char *data;
	int length = 0;
	bool ok;

	initStringInfo(&oid);
	trail_append_uint(&oid, table->oid, 4);
	ok = append(recorder, BLOCK_TABLE, oid.data, oid.len, error) &&
		 extract_rows_start(rows, &(RowRequest){.table = table}, error);
	pfree(oid.data);
	while (ok && (length = extract_rows_read(rows, &data, error)) > 0)
	{
		ok = append(recorder, BLOCK_ROWS, data, length, error);
		stats.copy_bytes_done += length;
	}
	stats.copy_tables_done++;
	return ok && length == 0;
}

static bool
append_tables(Recorder *recorder, Extract *extract, Error *error)
{
	const Manifest *manifest = extract_manifest(extract);
	ExtractRows *rows = extract_rows_open(extract, NULL, error);
	bool ok = rows != NULL;

	for (int i = 0; ok && i < manifest->count; i++)
		if (manifest->tables[i].offered)
			ok = append_table(recorder, rows, &manifest->tables[i], error);
	extract_rows_close(rows);
	return ok;
}

/* Tables that have gone are forgotten here, where the stream has nothing more of them. */
static void
settle_ledger(Ledger *ledger, const Manifest *manifest)
{
	Ledger before = *ledger;

	ledger->entries = NULL;
	ledger->count = ledger->capacity = 0;
	for (int i = 0; i < before.count; i++)
		if (before.entries[i].coverage == COVERAGE_NONE ||
			ledger_wants(&before, before.entries[i].oid))
			ledger_set(ledger, before.entries[i].oid, COVERAGE_NONE);
	for (int i = 0; i < manifest->count; i++)
	{
		const ManifestTable *table = &manifest->tables[i];
		Coverage coverage = ledger_get(&before, table->oid);

		if (table->offered)
			ledger_set(ledger, table->oid, COVERAGE_WHOLE);
		else if (coverage == COVERAGE_WHOLE || coverage == COVERAGE_LAPSED)
			ledger_set(ledger, table->oid, coverage);
	}
	ledger_free(&before);
}

/* The end, the ledger that says so and the position count together or not at all. */
static bool
append_end(Recorder *recorder, const Manifest *manifest, Error *error)
{
	settle_ledger(&recorder->ledger, manifest);
	return record_sequences(recorder, error) &&
		   writer_append(recorder->writer, BLOCK_COPY_END, "", 0, WITHIN_TRANSACTION, error) &&
		   record_ledger(recorder, error) &&
		   writer_append(recorder->writer, BLOCK_CHANGES, "", 0, manifest->lsn, error) &&
		   writer_set_copy(recorder->writer, LSN_NONE, error);
}

static bool
is_wanted(void *ledger, Oid oid)
{
	return ledger_wants(ledger, oid);
}

static void
announce(const Manifest *manifest)
{
	int64 bytes = 0;
	int count = 0;

	for (int i = 0; i < manifest->count; i++)
		if (manifest->tables[i].offered)
		{
			count++;
			bytes += manifest->tables[i].bytes;
		}
	stats.copy_tables_total += count;
	stats.copy_bytes_total += bytes;
	log_info("copying the schema and %d %s (%s) into the trail, as of %s", count,
			 count == 1 ? "table" : "tables", text_size(bytes).text,
			 lsn_format(manifest->lsn).text);
}

bool
record_copy(Recorder *recorder, Extract *extract, const char *pg_dump, Error *error)
{
	bool first = writer_position(recorder->writer) == LSN_NONE;
	const Manifest *manifest = extract_manifest(extract);
	char *description = NULL;
	StringInfoData dump;
	bool ok;

	initStringInfo(&dump);
	stats.copying = true;
	ok = extract_lock(extract, first ? NULL : is_wanted, &recorder->ledger, error) &&
		 extract_dump(extract, pg_dump, &dump, error);
	if (ok)
	{
		announce(manifest);
		description = manifest_write(manifest);
		ok = writer_set_copy(recorder->writer, manifest->lsn, error) &&
			 writer_append(recorder->writer, BLOCK_MANIFEST, description, (int) strlen(description),
						   writer_position(recorder->writer), error) &&
			 append(recorder, BLOCK_SCHEMA, dump.data, dump.len, error) &&
			 append_tables(recorder, extract, error) && append_end(recorder, manifest, error);
	}
	stats.copying = false;
	pg_free(description);
	pfree(dump.data);
	return ok;
}
