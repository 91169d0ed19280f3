/*
 * format_json.c
 *		The default format: one JSON object per message. See docs/feed/plugin.md.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "format.h"

/* "last" is false for a message that only leads up to the one for the WAL record in hand. */
static StringInfo
open_message(Output *output, bool last)
{
	OutputPluginPrepareWrite(output->ctx, last);
	return output->ctx->out;
}

static void
close_message(Output *output, bool last)
{
	json_append_literal(output->ctx->out, "}");
	OutputPluginWrite(output->ctx, last);
}

static void
append_lsn(StringInfo out, XLogRecPtr lsn)
{
	json_append_literal(out, ",\"lsn\":");
	json_append_lsn(out, lsn);
}

static void
append_time_field(StringInfo out, int value, int width, char after)
{
	char *start = json_reserve(out, MAXINT8LEN);
	char *end = pg_ultostr_zeropad(start, value, width);

	*end++ = after;
	json_advance(out, (int) (end - start));
}

/* A replication origin can give a commit any time at all, so this must not fail. */
static void
append_time(StringInfo out, TimestampTz time)
{
	struct pg_tm fields;
	fsec_t microseconds;

	json_append_literal(out, ",\"time\":");
	if (TIMESTAMP_NOT_FINITE(time) ||
		timestamp2tm(time, NULL, &fields, &microseconds, NULL, NULL) != 0 || fields.tm_year < 1)
	{
		json_append_literal(out, "null");
		return;
	}
	json_append_literal(out, "\"");
	append_time_field(out, fields.tm_year, 4, '-');
	append_time_field(out, fields.tm_mon, 2, '-');
	append_time_field(out, fields.tm_mday, 2, 'T');
	append_time_field(out, fields.tm_hour, 2, ':');
	append_time_field(out, fields.tm_min, 2, ':');
	append_time_field(out, fields.tm_sec, 2, '.');
	append_time_field(out, microseconds, 6, 'Z');
	json_append_literal(out, "\"");
}

static void
append_table_name(StringInfo out, const Table *table)
{
	json_append_literal(out, "\"schema\":");
	json_append_buffer(out, table->json_schema);
	json_append_literal(out, ",\"table\":");
	json_append_buffer(out, table->json_name);
}

static void
append_transaction(StringInfo out, const ReorderBufferTXN *txn)
{
	json_append_literal(out, ",\"xid\":");
	json_append_integer(out, txn->xid);
	append_lsn(out, txn->end_lsn);
	append_time(out, compat_commit_time(txn));
}

/* Where a change belongs, for a reader that does not go by the messages round it. */
static inline void
append_position(Output *output, StringInfo out)
{
	if (TransactionIdIsValid(output->subxid))
	{
		json_append_literal(out, ",\"subxid\":");
		json_append_integer(out, output->subxid);
	}
	if (output->options->positions)
	{
		append_transaction(out, output->txn);
		json_append_literal(out, ",\"seq\":");
		json_append_integer(out, ++output->changes_sent);
	}
}

static void
write_begin(Output *output, const ReorderBufferTXN *txn)
{
	StringInfo out = open_message(output, false);

	json_append_literal(out, "{\"op\":\"begin\"");
	append_transaction(out, txn);
	close_message(output, false);
}

static void
write_commit(Output *output, const ReorderBufferTXN *txn)
{
	StringInfo out = open_message(output, true);

	json_append_literal(out, "{\"op\":\"commit\",\"xid\":");
	json_append_integer(out, txn->xid);
	append_lsn(out, txn->end_lsn);
	close_message(output, true);
}

/* Each change names its subtransaction, so only a block's first part needs a message. */
static void
begin_part(Output *output, TransactionId xid, TransactionId subxid pg_attribute_unused())
{
	if (TransactionIdIsValid(output->subxid))
		return;
	appendStringInfo(open_message(output, false), "{\"op\":\"stream_start\",\"xid\":%u", xid);
	close_message(output, false);
}

static void
end_block(Output *output)
{
	json_append_literal(open_message(output, true), "{\"op\":\"stream_stop\"");
	close_message(output, true);
}

static void
abort_open(Output *output, TransactionId xid, TransactionId subxid)
{
	appendStringInfo(open_message(output, true),
					 "{\"op\":\"stream_abort\",\"xid\":%u,\"subxid\":%u", xid, subxid);
	close_message(output, true);
}

static void
commit_open(Output *output, const ReorderBufferTXN *txn)
{
	StringInfo out = open_message(output, true);

	json_append_literal(out, "{\"op\":\"stream_commit\"");
	append_transaction(out, txn);
	close_message(output, true);
}

static const char *
identity_name(char identity)
{
	switch (identity)
	{
		case REPLICA_IDENTITY_FULL:
			return "full";
		case REPLICA_IDENTITY_INDEX:
			return "index";
		case REPLICA_IDENTITY_NOTHING:
			return "nothing";
		default:
			return "default";
	}
}

static void
describe_table(StringInfo record, const Table *table)
{
	appendStringInfo(record, "{\"op\":\"relation\",\"oid\":%u,", table->oid);
	append_table_name(record, table);
	appendStringInfo(record, ",\"identity\":\"%s\",\"key\":[", identity_name(table->identity));
	for (int i = 0; i < table->key_count; i++)
	{
		json_separate(record);
		json_append_buffer(record, table->key[i]->json_name);
	}
	json_append_literal(record, "],\"columns\":[");
	for (int i = 0; i < table->column_count; i++)
	{
		json_separate(record);
		appendStringInfo(record, "{\"name\":%s,\"type\":%s}", table->columns[i].json_name->data,
						 table->columns[i].json_type->data);
	}
	json_append_literal(record, "]");
}

static void
write_relation(Output *output, const StringInfoData *record)
{
	json_append_buffer(open_message(output, false), record);
	close_message(output, false);
}

/* Returns false, and appends nothing, if the WAL does not carry the value. */
static inline bool
append_member(Output *output, StringInfo out, const Row *row, Column *column)
{
	if (row_value_is_unchanged(row, column))
		return false;
	json_separate(out);
	json_append_buffer(out, column->json_name);
	json_append_literal(out, ":");
	row_append_value(output, out, row, column);
	return true;
}

/* Returns whether the row is complete. */
static bool
append_row(Output *output, StringInfo out, const Table *table, const Row *row)
{
	bool complete = true;

	json_append_literal(out, "{");
	for (int i = 0; i < table->column_count; i++)
		if (!append_member(output, out, row, &table->columns[i]))
			complete = false;
	json_append_literal(out, "}");
	return complete;
}

static void
append_key(Output *output, StringInfo out, const Change *change)
{
	const Table *table = change->table;

	/* The old key is logged whenever it changes or is TOASTed. */
	const Row *row = change->old_row != NULL ? change->old_row : change->new_row;

	if (table->key_count == 0 || row == NULL)
		return;
	json_append_literal(out, ",\"key\":{");
	for (int i = 0; i < table->key_count; i++)
		append_member(output, out, row, table->key[i]);
	json_append_literal(out, "}");
}

static void
append_unchanged(StringInfo out, const Table *table, const Row *row)
{
	json_append_literal(out, ",\"unchanged\":[");
	for (int i = 0; i < table->column_count; i++)
	{
		if (!row_value_is_unchanged(row, &table->columns[i]))
			continue;
		json_separate(out);
		json_append_buffer(out, table->columns[i].json_name);
	}
	json_append_literal(out, "]");
}

static void
write_change(Output *output, const Change *change)
{
	const Table *table = change->table;
	StringInfo out = open_message(output, true);
	bool complete = true;

	if (change->kind == CHANGE_INSERT)
		json_append_literal(out, "{\"op\":\"insert\",");
	else if (change->kind == CHANGE_UPDATE)
		json_append_literal(out, "{\"op\":\"update\",");
	else
		json_append_literal(out, "{\"op\":\"delete\",");
	append_table_name(out, table);
	append_key(output, out, change);
	if (change->new_row != NULL)
	{
		json_append_literal(out, ",\"new\":");
		complete = append_row(output, out, table, change->new_row);
	}
	if (change->old_row != NULL && table->identity == REPLICA_IDENTITY_FULL)
	{
		json_append_literal(out, ",\"old\":");
		append_row(output, out, table, change->old_row);
	}
	if (!complete)
		append_unchanged(out, table, change->new_row);
	append_position(output, out);
	close_message(output, true);
}

static void
write_truncate(Output *output, const Truncate *truncate)
{
	StringInfo out = open_message(output, true);

	json_append_literal(out, "{\"op\":\"truncate\",\"tables\":[");
	for (int i = 0; i < list_length(truncate->tables); i++)
	{
		json_separate(out);
		json_append_literal(out, "{");
		append_table_name(out, list_nth(truncate->tables, i));
		json_append_literal(out, "}");
	}
	json_append_literal(out, "],\"cascade\":");
	json_append_boolean(out, truncate->cascade);
	json_append_literal(out, ",\"restart_identity\":");
	json_append_boolean(out, truncate->restart_identity);
	append_position(output, out);
	close_message(output, true);
}

/* Any user can log any bytes, and that must not stop the stream: what is not text goes as hex. */
static void
append_bytes_member(StringInfo out, const char *name, const char *bytes, int length)
{
	int start = out->len;

	appendStringInfo(out, ",\"%s\":", name);
	if (json_try_append_string(out, bytes, length))
		return;
	json_advance(out, start - out->len);
	appendStringInfo(out, ",\"%s_hex\":\"", name);
	json_append_hex(out, bytes, length);
	json_append_literal(out, "\"");
}

static void
write_message(Output *output, const Message *message)
{
	StringInfo out = open_message(output, true);

	json_append_literal(out, "{\"op\":\"message\",\"transactional\":");
	json_append_boolean(out, message->transactional);
	append_lsn(out, message->lsn);
	append_bytes_member(out, "prefix", message->prefix, (int) strlen(message->prefix));
	append_bytes_member(out, "content", message->content, message->content_length);
	close_message(output, true);
}

const Format format_json = {
	.begin = write_begin,
	.describe = describe_table,
	.relation = write_relation,
	.change = write_change,
	.truncate = write_truncate,
	.message = write_message,
	.commit = write_commit,
	.begin_part = begin_part,
	.end_block = end_block,
	.abort_open = abort_open,
	.commit_open = commit_open,
};
