/*
 * format_wal2json_1.c
 *		Version 1 of wal2json's format: one JSON object per transaction. See docs/feed/wal2json.md.
 */
#include "postgres.h"

#include "wal2json_row.h"

/* How far pretty-print indents each thing. */
enum
{
	DEPTH_TRANSACTION = 1,
	DEPTH_CHANGE,
	DEPTH_MEMBER,
	DEPTH_KEY
};

/* The arrays that run side by side, with an item for each column. */
typedef enum Fact
{
	FACT_NAME,
	FACT_TYPE,
	FACT_TYPE_OID,
	FACT_POSITION,
	FACT_OPTIONAL,
	FACT_DEFAULT,
	FACT_VALUE
} Fact;

static inline bool
is_pretty(const Output *output)
{
	return output->options->wal2json.pretty_print;
}

static inline void
indent(const Output *output, int depth)
{
	if (is_pretty(output))
		json_append_raw(output->ctx->out, "\t\t\t\t", depth);
}

static inline void
start_line(const Output *output, int depth)
{
	if (is_pretty(output))
		json_append_literal(output->ctx->out, "\n");
	indent(output, depth);
}

/* Returns where the value goes. */
static inline StringInfo
start_member(const Output *output, int depth, const char *name)
{
	StringInfo out = output->ctx->out;

	json_separate(out);
	start_line(output, depth);
	json_append_literal(out, "\"");
	json_append_raw(out, name, (int) strlen(name));
	json_append_raw(out, "\": ", is_pretty(output) ? 3 : 2);
	return out;
}

static void
end_object(const Output *output, int depth)
{
	start_line(output, depth);
	json_append_literal(output->ctx->out, "}");
}

/* With write-in-chunks, each change is a message, and so is the transaction's end. */
static void
start_chunk(const Output *output, int depth)
{
	if (output->options->wal2json.write_in_chunks)
	{
		OutputPluginPrepareWrite(output->ctx, true);
		indent(output, depth);
	}
	else
		start_line(output, depth);
}

static void
end_chunk(const Output *output)
{
	if (output->options->wal2json.write_in_chunks)
		OutputPluginWrite(output->ctx, true);
}

static void
start_change(Output *output)
{
	start_chunk(output, DEPTH_CHANGE);
	appendStringInfoString(output->ctx->out, output->changes_sent++ > 0 ? ",{" : "{");
}

static void
write_begin(Output *output, const ReorderBufferTXN *txn)
{
	const Wal2jsonOptions *options = &output->options->wal2json;

	OutputPluginPrepareWrite(output->ctx, true);
	json_append_literal(output->ctx->out, "{");
	if (options->xids)
		json_append_integer(start_member(output, DEPTH_TRANSACTION, "xid"), txn->xid);
	if (options->lsn)
		json_append_lsn(start_member(output, DEPTH_TRANSACTION, "nextlsn"), txn->end_lsn);
	if (options->timestamp)
		wal2json_append_commit_time(start_member(output, DEPTH_TRANSACTION, "timestamp"), txn);
	if (options->origin)
		json_append_integer(start_member(output, DEPTH_TRANSACTION, "origin"), txn->origin_id);
	json_append_literal(start_member(output, DEPTH_TRANSACTION, "change"), "[");
	end_chunk(output);
}

static void
end_transaction(const Output *output)
{
	json_append_literal(output->ctx->out, "]");
	end_object(output, 0);
	OutputPluginWrite(output->ctx, true);
}

static void
write_commit(Output *output, const ReorderBufferTXN *txn pg_attribute_unused())
{
	start_chunk(output, DEPTH_TRANSACTION);
	end_transaction(output);
}

static inline void
append_fact(Output *output, Fact fact, const Row *row, Column *column)
{
	StringInfo out = output->ctx->out;

	switch (fact)
	{
		case FACT_NAME:
			json_append_buffer(out, column->json_name);
			break;
		case FACT_TYPE:
			json_append_buffer(out, column->json_type);
			break;
		case FACT_TYPE_OID:
			json_append_integer(out, column->type);
			break;
		case FACT_POSITION:
			json_append_integer(out, column->number);
			break;
		case FACT_OPTIONAL:
			json_append_boolean(out, !column->not_null);
			break;
		case FACT_DEFAULT:
			wal2json_append_default(out, column);
			break;
		case FACT_VALUE:
			row_append_value(output, out, row, column);
			break;
	}
}

static inline bool
is_listed(RowPart part, const Table *table, const Row *row, const Column *column)
{
	if (!wal2json_part_has(part, table, column))
		return false;
	if (part == PART_PRIMARY_KEY)
		return true;
	return !row_value_is_unchanged(row, column) &&
		   (part == PART_COLUMNS || !row->nulls[column->position]);
}

static void
append_array(Output *output, const Change *change, RowPart part, const char *name, Fact fact)
{
	const Table *table = change->table;
	const Row *row = part == PART_COLUMNS ? change->new_row : wal2json_identity_row(change);
	StringInfo out = start_member(output, part == PART_COLUMNS ? DEPTH_MEMBER : DEPTH_KEY, name);
	bool first = true;

	/* Without include-types, wal2json leaves these empty. */
	bool is_empty =
		!output->options->wal2json.types && (fact == FACT_TYPE || fact == FACT_OPTIONAL);

	json_append_literal(out, "[");
	for (int i = 0; i < table->column_count && !is_empty; i++)
	{
		if (!is_listed(part, table, row, &table->columns[i]))
			continue;
		if (!first)
			json_append_raw(out, ", ", is_pretty(output) ? 2 : 1);
		append_fact(output, fact, row, &table->columns[i]);
		first = false;
	}
	json_append_literal(out, "]");
}

static void
append_columns(Output *output, const Change *change)
{
	const Wal2jsonOptions *options = &output->options->wal2json;

	append_array(output, change, PART_COLUMNS, "columnnames", FACT_NAME);
	if (options->types)
		append_array(output, change, PART_COLUMNS, "columntypes", FACT_TYPE);
	if (options->type_oids)
		append_array(output, change, PART_COLUMNS, "columntypeoids", FACT_TYPE_OID);
	if (options->column_positions)
		append_array(output, change, PART_COLUMNS, "columnpositions", FACT_POSITION);
	if (options->not_null)
		append_array(output, change, PART_COLUMNS, "columnoptionals", FACT_OPTIONAL);
	if (options->defaults)
		append_array(output, change, PART_COLUMNS, "columndefaults", FACT_DEFAULT);
	append_array(output, change, PART_COLUMNS, "columnvalues", FACT_VALUE);
}

static void
append_primary_key(Output *output, const Change *change)
{
	json_append_literal(start_member(output, DEPTH_MEMBER, "pk"), "{");
	append_array(output, change, PART_PRIMARY_KEY, "pknames", FACT_NAME);
	append_array(output, change, PART_PRIMARY_KEY, "pktypes", FACT_TYPE);
	end_object(output, DEPTH_MEMBER);
}

static void
append_identity(Output *output, const Change *change)
{
	const Wal2jsonOptions *options = &output->options->wal2json;

	json_append_literal(start_member(output, DEPTH_MEMBER, "oldkeys"), "{");
	append_array(output, change, PART_IDENTITY, "keynames", FACT_NAME);
	if (options->types)
		append_array(output, change, PART_IDENTITY, "keytypes", FACT_TYPE);
	if (options->type_oids)
		append_array(output, change, PART_IDENTITY, "keytypeoids", FACT_TYPE_OID);
	append_array(output, change, PART_IDENTITY, "keyvalues", FACT_VALUE);
	end_object(output, DEPTH_MEMBER);
}

static void
write_change(Output *output, const Change *change)
{
	static const char *const kinds[] = {[CHANGE_INSERT] = "\"insert\"",
										[CHANGE_UPDATE] = "\"update\"",
										[CHANGE_DELETE] = "\"delete\""};
	const Wal2jsonOptions *options = &output->options->wal2json;
	const Table *table = change->table;

	if (!wal2json_can_write(change))
		return;
	start_change(output);
	appendStringInfoString(start_member(output, DEPTH_MEMBER, "kind"), kinds[change->kind]);
	if (options->schemas)
		json_append_buffer(start_member(output, DEPTH_MEMBER, "schema"), table->json_schema);
	json_append_buffer(start_member(output, DEPTH_MEMBER, "table"), table->json_name);
	if (change->new_row != NULL)
		append_columns(output, change);
	if (options->primary_key && table->identity == REPLICA_IDENTITY_DEFAULT && table->key_count > 0)
		append_primary_key(output, change);
	if (change->kind != CHANGE_INSERT)
		append_identity(output, change);
	end_object(output, DEPTH_CHANGE);
	end_chunk(output);
}

static void
append_message(const Output *output, const Message *message)
{
	json_append_literal(start_member(output, DEPTH_MEMBER, "kind"), "\"message\"");
	json_append_boolean(start_member(output, DEPTH_MEMBER, "transactional"),
						message->transactional);
	wal2json_append_text(start_member(output, DEPTH_MEMBER, "prefix"), message->prefix,
						 (int) strlen(message->prefix));
	wal2json_append_text(start_member(output, DEPTH_MEMBER, "content"), message->content,
						 message->content_length);
	end_object(output, DEPTH_CHANGE);
}

static void
write_message(Output *output, const Message *message)
{
	StringInfo out = output->ctx->out;

	if (!wal2json_wants_message(&output->options->wal2json, message->prefix))
		return;
	if (message->transactional)
	{
		start_change(output);
		append_message(output, message);
		end_chunk(output);
		return;
	}

	/* Any other looks like a transaction of its own. */
	OutputPluginPrepareWrite(output->ctx, true);
	json_append_literal(out, "{");
	json_append_literal(start_member(output, DEPTH_TRANSACTION, "change"), "[");
	start_line(output, DEPTH_CHANGE);
	json_append_literal(out, "{");
	append_message(output, message);
	start_line(output, DEPTH_TRANSACTION);
	end_transaction(output);
}

const Format format_wal2json_1 = {
	.begin = write_begin,
	.change = write_change,
	.message = write_message,
	.commit = write_commit,
	.sends_empty_transactions = true,
};
