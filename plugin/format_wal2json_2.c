/*
 * format_wal2json_2.c
 *		Version 2 of wal2json's format: one JSON object per change. See docs/feed/wal2json.md.
 */
#include "postgres.h"

#include "wal2json_row.h"

/* "txn" is NULL for a message outside a transaction. */
static StringInfo
open_action(Output *output, char action, const ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	const Wal2jsonOptions *options = &output->options->wal2json;
	StringInfo out = output->ctx->out;

	OutputPluginPrepareWrite(output->ctx, true);
	json_append_literal(out, "{\"action\":\"");
	json_append_raw(out, &action, 1);
	json_append_literal(out, "\"");
	if (txn == NULL)
		appendStringInfo(out, "%s%s%s", options->xids ? ",\"xid\":null" : "",
						 options->timestamp ? ",\"timestamp\":null" : "",
						 options->origin ? ",\"origin\":null" : "");
	if (txn != NULL && options->xids)
	{
		json_append_literal(out, ",\"xid\":");
		json_append_integer(out, txn->xid);
	}
	if (txn != NULL && options->timestamp)
	{
		json_append_literal(out, ",\"timestamp\":");
		wal2json_append_commit_time(out, txn);
	}
	if (txn != NULL && options->origin)
	{
		json_append_literal(out, ",\"origin\":");
		json_append_integer(out, txn->origin_id);
	}
	if (options->lsn)
	{
		json_append_literal(out, ",\"lsn\":");
		json_append_lsn(out, lsn);
	}
	return out;
}

static void
close_action(const Output *output)
{
	json_append_literal(output->ctx->out, "}");
	OutputPluginWrite(output->ctx, true);
}

static void
write_boundary(Output *output, char action, const ReorderBufferTXN *txn)
{
	StringInfo out;

	if (!output->options->wal2json.transaction)
		return;
	out = open_action(output, action, txn, txn->final_lsn);
	if (output->options->wal2json.lsn)
	{
		json_append_literal(out, ",\"nextlsn\":");
		json_append_lsn(out, txn->end_lsn);
	}
	close_action(output);
}

static void
write_begin(Output *output, const ReorderBufferTXN *txn)
{
	write_boundary(output, 'B', txn);
}

static void
write_commit(Output *output, const ReorderBufferTXN *txn)
{
	write_boundary(output, 'C', txn);
}

static void
append_table_name(const Output *output, StringInfo out, const Table *table)
{
	if (output->options->wal2json.schemas)
	{
		json_append_literal(out, ",\"schema\":");
		json_append_buffer(out, table->json_schema);
	}
	json_append_literal(out, ",\"table\":");
	json_append_buffer(out, table->json_name);
}

static void
append_definition(const Wal2jsonOptions *options, StringInfo out, const Column *column)
{
	if (options->not_null)
	{
		json_append_literal(out, ",\"optional\":");
		json_append_boolean(out, !column->not_null);
	}
	if (options->column_positions)
	{
		json_append_literal(out, ",\"position\":");
		json_append_integer(out, column->number);
	}
	if (options->defaults)
	{
		json_append_literal(out, ",\"default\":");
		wal2json_append_default(out, column);
	}
}

static void
append_part(Output *output, RowPart part, const Table *table, const Row *row)
{
	const Wal2jsonOptions *options = &output->options->wal2json;
	StringInfo out = output->ctx->out;

	json_append_literal(out, "[");
	for (int i = 0; i < table->column_count; i++)
	{
		Column *column = &table->columns[i];

		if (!wal2json_part_has(part, table, column) || row_value_is_unchanged(row, column))
			continue;
		json_separate(out);
		json_append_literal(out, "{\"name\":");
		json_append_buffer(out, column->json_name);
		if (options->types)
		{
			json_append_literal(out, ",\"type\":");
			json_append_buffer(out, column->json_type);
		}
		if (options->type_oids)
		{
			json_append_literal(out, ",\"typeoid\":");
			json_append_integer(out, column->type);
		}
		if (part != PART_PRIMARY_KEY)
		{
			json_append_literal(out, ",\"value\":");
			row_append_value(output, out, row, column);
		}
		if (part == PART_COLUMNS)
			append_definition(options, out, column);
		json_append_literal(out, "}");
	}
	json_append_literal(out, "]");
}

static void
write_change(Output *output, const Change *change)
{
	static const char actions[] = {
		[CHANGE_INSERT] = 'I', [CHANGE_UPDATE] = 'U', [CHANGE_DELETE] = 'D'};
	StringInfo out;

	if (!wal2json_can_write(change))
		return;
	out = open_action(output, actions[change->kind], output->txn, change->lsn);
	append_table_name(output, out, change->table);
	if (change->new_row != NULL)
	{
		json_append_literal(out, ",\"columns\":");
		append_part(output, PART_COLUMNS, change->table, change->new_row);
	}
	if (change->kind != CHANGE_INSERT)
	{
		json_append_literal(out, ",\"identity\":");
		append_part(output, PART_IDENTITY, change->table, wal2json_identity_row(change));
	}
	if (output->options->wal2json.primary_key)
	{
		json_append_literal(out, ",\"pk\":");
		append_part(output, PART_PRIMARY_KEY, change->table, wal2json_identity_row(change));
	}
	close_action(output);
}

static void
write_truncate(Output *output, const Truncate *truncate)
{
	for (int i = 0; i < list_length(truncate->tables); i++)
	{
		append_table_name(output, open_action(output, 'T', output->txn, truncate->lsn),
						  list_nth(truncate->tables, i));
		close_action(output);
	}
}

static void
write_message(Output *output, const Message *message)
{
	StringInfo out;

	if (!wal2json_wants_message(&output->options->wal2json, message->prefix))
		return;
	out = open_action(output, 'M', output->txn, message->lsn);
	json_append_literal(out, ",\"transactional\":");
	json_append_boolean(out, message->transactional);
	json_append_literal(out, ",\"prefix\":");
	wal2json_append_text(out, message->prefix, (int) strlen(message->prefix));
	json_append_literal(out, ",\"content\":");
	wal2json_append_text(out, message->content, message->content_length);
	close_action(output);
}

const Format format_wal2json_2 = {
	.begin = write_begin,
	.change = write_change,
	.truncate = write_truncate,
	.message = write_message,
	.commit = write_commit,
	.sends_empty_transactions = true,
	.truncate_lists_partitioned = true,
};
