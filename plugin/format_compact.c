/*
 * format_compact.c
 *		The client's format: arrays of positional records. See docs/reference/compact-format.md.
 *
 * Records are never held back past their commit. A plugin is not called while the server is idle,
 * and keepalives report how far the WAL was read: a held transaction could be confirmed and lost.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_class.h"

#include "format.h"

#define FORMAT_VERSION "1"

/* A value that would take its message past this is sent in pieces, to a reader that asks. */
#define LARGE_MESSAGE_BYTES (1024 * 1024)

enum
{
	COLUMN_FLAG_KEY = 1,
	COLUMN_FLAG_GENERATED = 2
};

static StringInfo
open_record(Output *output)
{
	StringInfo out = &output->pending;

	json_append_raw(out, out->len == 0 ? "[" : ",", 1);
	return out;
}

static void
send_pending(Output *output)
{
	json_append_literal(&output->pending, "]");
	output_send_pending(output);
	output->sent_pieces = false;
	output->whole_length = 0;
}

static void
close_record(Output *output)
{
	json_append_literal(&output->pending, "]");
	output->whole_length = output->pending.len;
	if (output->pending.len > OUTPUT_MESSAGE_BYTES || output->sent_pieces)
		send_pending(output);
}

static void
write_begin(Output *output, const ReorderBufferTXN *txn)
{
	StringInfo out;

	if (!output->started)
		json_append_literal(open_record(output), "[\"V\"," FORMAT_VERSION "]");
	output->started = true;

	out = open_record(output);
	json_append_literal(out, "[\"B\",");
	json_append_integer(out, txn->xid);
	json_append_literal(out, ",");
	json_append_integer(out, (int64) txn->end_lsn);
	json_append_literal(out, ",");
	json_append_integer(out, compat_commit_time(txn));
	close_record(output);
}

static void
write_commit(Output *output, const ReorderBufferTXN *txn pg_attribute_unused())
{
	json_append_literal(open_record(output), "[\"C\"]");
	send_pending(output);
}

/* The server ends a block with an error if the transaction aborts meanwhile, and that can leave
 * half a record. */
static void
send_whole_records(Output *output)
{
	output->pending.len = output->whole_length;
	output->pending.data[output->pending.len] = '\0';
	output->sent_pieces = false;
	output->column = NULL;
	if (output->pending.len > 0)
		send_pending(output);
}

static void
begin_part(Output *output, TransactionId xid, TransactionId subxid)
{
	send_whole_records(output);
	appendStringInfo(open_record(output), "[\"S\",%u,%u]", xid, subxid);
	send_pending(output);
}

static void
end_block(Output *output)
{
	send_whole_records(output);
	json_append_literal(open_record(output), "[\"E\"]");
	send_pending(output);
}

static void
abort_open(Output *output, TransactionId xid, TransactionId subxid)
{
	appendStringInfo(open_record(output), "[\"A\",%u,%u]", xid, subxid);
	send_pending(output);
}

static void
commit_open(Output *output, const ReorderBufferTXN *txn)
{
	appendStringInfo(open_record(output), "[\"K\",%u," UINT64_FORMAT "," INT64_FORMAT "]", txn->xid,
					 (uint64) txn->end_lsn, (int64) compat_commit_time(txn));
	send_pending(output);
}

static void
describe_table(StringInfo record, const Table *table)
{
	appendStringInfo(record, "[\"R\",%u,%s,%s,\"%c\",[", table->oid, table->json_schema->data,
					 table->json_name->data, table->identity);
	for (int i = 0; i < table->column_count; i++)
	{
		const Column *column = &table->columns[i];

		appendStringInfo(record, "%s[%s,%s,%d,%d]", i > 0 ? "," : "", column->json_name->data,
						 column->json_type->data, column->number,
						 (column->is_key ? COLUMN_FLAG_KEY : 0) |
							 (column->is_generated ? COLUMN_FLAG_GENERATED : 0));
	}
	json_append_literal(record, "]");
	if (table->json_lineage != NULL)
		appendStringInfo(record, ",%s", table->json_lineage->data);
}

static void
write_relation(Output *output, const StringInfoData *record)
{
	json_append_buffer(open_record(output), record);
	close_record(output);
}

static inline bool
is_large(const Output *output, const Row *row, const Column *column)
{
	Datum value = row->values[column->position];

	if (column->length != -1 || row->nulls[column->position] || !output->options->large_values)
		return false;
	if (VARATT_IS_SHORT(DatumGetPointer(value)) && !VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		return false;
	return output->pending.len + toast_raw_datum_size(value) > LARGE_MESSAGE_BYTES;
}

/* Each piece is a message, and overtakes the pending one, which will refer to the value. */
static void
send_pieces(Output *output, const Row *row, Column *column)
{
	StringInfo out = output->ctx->out;
	ValuePieces pieces;
	bool more;

	output->column = column;
	pieces = value_pieces_begin(&column->writer, row->values[column->position]);
	do
	{
		OutputPluginPrepareWrite(output->ctx, false);
		appendStringInfoString(out, pieces.written == 0 ? "[[\"L\"," : "[[\"P\",");
		more = value_append_piece(&pieces, out);
		json_append_literal(out, "]]");
		OutputPluginWrite(output->ctx, false);
	} while (more);
	output->column = NULL;
	output->sent_pieces = true;
}

static void
append_row(Output *output, const Table *table, const Row *row, bool key_only)
{
	StringInfo out = &output->pending;
	int last_value_end;

	json_append_literal(out, ",[");
	last_value_end = out->len;
	for (int i = 0; i < table->column_count; i++)
	{
		Column *column = &table->columns[i];

		if (i > 0)
			json_append_literal(out, ",");
		if ((key_only && !column->is_key) || row_value_is_unchanged(row, column))
		{
			json_append_literal(out, "0");
			continue;
		}
		if (unlikely(is_large(output, row, column)))
		{
			send_pieces(output, row, column);
			json_append_literal(out, "1");
		}
		else
			row_append_value(output, out, row, column);
		last_value_end = out->len;
	}
	out->len = last_value_end;
	json_append_literal(out, "]");
}

static void
write_change(Output *output, const Change *change)
{
	static const char openings[][sizeof("[\"I\",")] = {
		[CHANGE_INSERT] = "[\"I\",", [CHANGE_UPDATE] = "[\"U\",", [CHANGE_DELETE] = "[\"D\","};
	const Table *table = change->table;
	StringInfo out = open_record(output);

	json_append_raw(out, change->undecided ? "[\"M\"," : openings[change->kind],
					sizeof(openings[0]) - 1);
	json_append_integer(out, table->oid);
	if (change->new_row != NULL)
		append_row(output, table, change->new_row, false);
	if (change->old_row != NULL)
		append_row(output, table, change->old_row, table->identity != REPLICA_IDENTITY_FULL);
	else if (change->kind == CHANGE_DELETE)
		json_append_literal(out, ",[]");
	close_record(output);
}

static void
write_truncate(Output *output, const Truncate *truncate)
{
	StringInfo out = open_record(output);

	json_append_literal(out, "[\"T\",[");
	for (int i = 0; i < list_length(truncate->tables); i++)
		appendStringInfo(out, "%s%u", i > 0 ? "," : "",
						 ((const Table *) list_nth(truncate->tables, i))->oid);
	appendStringInfo(out, "],%d", truncate->restart_identity ? 1 : 0);
	close_record(output);
}

const Format format_compact = {
	.begin = write_begin,
	.describe = describe_table,
	.relation = write_relation,
	.change = write_change,
	.truncate = write_truncate,
	.commit = write_commit,
	.begin_part = begin_part,
	.end_block = end_block,
	.abort_open = abort_open,
	.commit_open = commit_open,
	.truncate_needs_relations = true,
};
