/*
 * format_capture.c
 *		The records that fill change tables. See capture_record.h.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_class.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "capture_record.h"
#include "format.h"

#define append_struct(out, value)                                                                  \
	appendBinaryStringInfo(out, (const char *) &(value), sizeof(value))

static void
append_header(StringInfo out, CaptureKind kind, uint32 subject)
{
	CaptureHeader header = {.kind = kind, .subject = subject};

	append_struct(out, header);
}

static void
close_record(Output *output)
{
	if (output->pending.len > OUTPUT_MESSAGE_BYTES)
		output_send_pending(output);
}

static void
write_begin(Output *output, const ReorderBufferTXN *txn)
{
	CaptureCommit commit = {.end_lsn = txn->end_lsn, .time = compat_commit_time(txn)};

	append_header(&output->pending, CAPTURE_BEGIN, txn->xid);
	append_struct(&output->pending, commit);
}

static void
write_commit(Output *output, const ReorderBufferTXN *txn pg_attribute_unused())
{
	output_send_pending(output);
}

static void
append_column_numbers(StringInfo record, const Table *table, Oid oid)
{
	append_struct(record, oid);
	for (int i = 0; i < table->column_count; i++)
	{
		AttrNumber number = get_attnum(oid, table->columns[i].name);

		append_struct(record, number);
	}
}

static void
describe_table(StringInfo record, const Table *table)
{
	CaptureShape shape = {.column_count = table->column_count,
						  .ancestor_count = list_length(table->ancestors)};

	append_header(record, CAPTURE_RELATION, table->oid);
	append_struct(record, shape);
	for (int i = 0; i < table->column_count; i++)
	{
		const Column *column = &table->columns[i];
		CaptureColumn described = {.typmod = column->typmod,
								   .length = column->length,
								   .by_value = column->by_value,
								   .is_key = column->is_key};

		described.base_type = getBaseTypeAndTypmod(column->type, &described.typmod);
		append_struct(record, described);
	}
	append_column_numbers(record, table, table->oid);
	for (int i = 0; i < shape.ancestor_count; i++)
		append_column_numbers(record, table, list_nth_oid(table->ancestors, i));
}

static void
write_relation(Output *output, const StringInfoData *record)
{
	json_append_buffer(&output->pending, record);
	close_record(output);
}

static void
append_datum(StringInfo out, const Row *row, const Column *column)
{
	Datum value = row->values[column->position];
	bool is_null = row->nulls[column->position];
	char *next;
	int size;

	/* Decoding keeps a large value apart from its row. What is compressed can stay so. */
	if (!is_null && column->length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		value = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));

	size = (int) datumEstimateSpace(value, is_null, column->by_value, column->length);
	next = json_reserve(out, size);
	datumSerialize(value, is_null, column->by_value, column->length, &next);
	json_advance(out, size);
}

static void
append_row(StringInfo out, const Table *table, const Row *row, bool key_only)
{
	for (int i = 0; i < table->column_count; i++)
	{
		const Column *column = &table->columns[i];
		bool is_logged =
			row != NULL && (column->is_key || !key_only) && !row_value_is_unchanged(row, column);

		appendStringInfoCharMacro(out, (char) is_logged);
		if (is_logged)
			append_datum(out, row, column);
	}
}

static void
write_change(Output *output, const Change *change)
{
	static const CaptureKind kinds[] = {[CHANGE_INSERT] = CAPTURE_INSERT,
										[CHANGE_UPDATE] = CAPTURE_UPDATE,
										[CHANGE_DELETE] = CAPTURE_DELETE};
	const Table *table = change->table;
	StringInfo out = &output->pending;

	append_header(out, kinds[change->kind], table->oid);
	if (change->kind != CHANGE_DELETE)
		append_row(out, table, change->new_row, false);

	/* An update that logs no old row has kept its key. */
	if (change->kind != CHANGE_INSERT && change->old_row == NULL)
		append_row(out, table, change->new_row, true);
	else if (change->kind != CHANGE_INSERT)
		append_row(out, table, change->old_row, table->identity != REPLICA_IDENTITY_FULL);
	close_record(output);
}

static void
write_truncate(Output *output, const Truncate *truncate)
{
	append_header(&output->pending, CAPTURE_TRUNCATE, list_length(truncate->tables));
	for (int i = 0; i < list_length(truncate->tables); i++)
		append_struct(&output->pending, ((const Table *) list_nth(truncate->tables, i))->oid);
	close_record(output);
}

const Format format_capture = {
	.begin = write_begin,
	.describe = describe_table,
	.relation = write_relation,
	.change = write_change,
	.truncate = write_truncate,
	.commit = write_commit,
	.is_binary = true,
	.truncate_needs_relations = true,
	.truncate_lists_partitioned = true,
};
