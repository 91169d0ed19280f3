/*
 * A trail as JSON Lines.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "catalog/pg_type_d.h"
#include "stream/json_rows.h"
#include "trail/changes.h"
#include "trail/print.h"
#include "trail/sequence_block.h"
#include "trail/stored_copy.h"

typedef struct ChangePrinter
{
	FILE *out;
	RelationSet *described;
	StringInfoData line;
	const Relation *current; /* the last that was printed, as "table" has it */
	JsonTable *table;
	Arena arena;
} ChangePrinter;

static void
change_printer_begin(ChangePrinter *printer, FILE *out)
{
	*printer = (ChangePrinter){.out = out, .described = relation_set_create()};
	initStringInfo(&printer->line);
}

static void
change_printer_end(ChangePrinter *printer)
{
	relation_set_free(printer->described);
	pfree(printer->line.data);
	arena_free(&printer->arena);
}

static void
print_string(FILE *out, const char *text)
{
	scoped_string(string);

	text_append_json(&string, text);
	fputs(string.data, out);
}

static void
choose_relation(ChangePrinter *printer, const Relation *relation)
{
	arena_reset(&printer->arena);
	printer->current = relation;
	printer->table = json_table_create(&printer->arena, relation, NULL, NULL);
}

static void
print_message(ChangePrinter *printer, const char *op, const Change *change)
{
	if (printer->current != change->relation)
		choose_relation(printer, change->relation);
	resetStringInfo(&printer->line);
	json_open_change(&printer->line, printer->table, op, change);
	fprintf(printer->out, "%s}\n", printer->line.data);
}

static void
print_change(ChangePrinter *printer, const Change *change)
{
	Relation *relation = change->relation;

	if (relation_set_get(printer->described, relation->oid) != relation)
	{
		choose_relation(printer, relation);
		relation_set_put(printer->described, relation_retain(relation));
		resetStringInfo(&printer->line);
		json_append_description(&printer->line, printer->table);
		fprintf(printer->out, "{\"op\":\"relation\",%s}\n", printer->line.data);
	}
	print_message(printer, change_op_name(change->op), change);
}

/* A line for each begin, change and commit, and for a table before its first change. */
static void
print_batch(ChangePrinter *printer, const Batch *batch)
{
	printer->current = NULL;
	for (int32 t = 0; t < batch->transaction_count; t++)
	{
		const Transaction *transaction = &batch->transactions[t];

		if (!transaction->continued)
			fprintf(printer->out, "{\"op\":\"begin\",\"xid\":%u,\"lsn\":\"%s\",\"time\":\"%s\"}\n",
					transaction->xid, lsn_format(transaction->lsn).text,
					clock_format(transaction->time).text);
		for (int32 i = 0; i < transaction->count; i++)
			print_change(printer, &batch->changes[transaction->first + i]);
		if (transaction->end != LSN_NONE)
			fprintf(printer->out, "{\"op\":\"commit\",\"xid\":%u,\"lsn\":\"%s\"}\n",
					transaction->xid, lsn_format(transaction->end).text);
	}
}

typedef struct TrailPrinter
{
	FILE *out;
	Scan scan;
	ChangeDecoder decoder;
	ChangePrinter changes;
	Batch *batch;
	Manifest manifest;
	Relation *copied; /* the table whose rows are being read; NULL if its manifest is pruned */
	Lsn printed;	  /* the last position shown */
} TrailPrinter;

static void
print_segment(TrailPrinter *self)
{
	const SegmentHeader *header = &self->scan.segment.header;

	fprintf(self->out,
			"{\"op\":\"segment\",\"number\":%llu,\"trail\":\"%s\",\"format\":%u,\"sealed\":%s,"
			"\"lsn\":\"%s\"}\n",
			(unsigned long long) header->number, trail_id_format(header->id).text, header->format,
			self->scan.segment.sealed ? "true" : "false", lsn_format(header->start).text);
	self->printed = header->start;
}

static const char *
print_changes(TrailPrinter *self)
{
	const char *problem = NULL;

	self->decoder.block = cursor_make(self->scan.contents.data, self->scan.contents.len);
	while (problem == NULL && self->decoder.block.left > 0)
	{
		problem = decode_piece(&self->decoder, self->batch);
		print_batch(&self->changes, self->batch);
		self->printed = Max(self->printed, self->batch->end);
		batch_reset(self->batch, self->batch);
	}
	if (problem == NULL && self->scan.position > self->printed)
	{
		self->printed = self->scan.position;
		fprintf(self->out, "{\"op\":\"position\",\"lsn\":\"%s\"}\n",
				lsn_format(self->printed).text);
	}
	return problem;
}

static const char *
print_sequences(TrailPrinter *self)
{
	scoped(sequences_free) Sequences sequences = {0};
	bool ok = sequence_block_decode(self->scan.contents.data, self->scan.contents.len, &sequences);

	for (int i = 0; ok && i < sequences.count; i++)
	{
		const SequenceValue *value = &sequences.values[i];

		fputs("{\"op\":\"sequence\",\"schema\":", self->out);
		print_string(self->out, value->sequence.schema);
		fputs(",\"sequence\":", self->out);
		print_string(self->out, value->sequence.name);
		fprintf(self->out, ",\"last_value\":%lld,\"is_called\":%s}\n",
				(long long) value->last_value, value->is_called ? "true" : "false");
	}
	return ok ? NULL : "the values of sequences are invalid";
}

static void
print_manifest(TrailPrinter *self)
{
	const char *separator = "";

	fprintf(self->out, "{\"op\":\"copy\",\"lsn\":\"%s\",\"tables\":[",
			lsn_format(self->manifest.lsn).text);
	for (int i = 0; i < self->manifest.listing.count; i++)
	{
		if (!self->manifest.listing.tables[i].offered)
			continue;
		resetStringInfo(&self->changes.line);
		json_append_name(&self->changes.line, self->manifest.listing.tables[i].table);
		fprintf(self->out, "%s{%s}", separator, self->changes.line.data);
		separator = ",";
	}
	fputs("]}\n", self->out);
}

/* As far as it matters to printing a value. */
static const char *
type_name(Oid type)
{
	if (type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
		type == FLOAT8OID || type == NUMERICOID)
		return "numeric";
	return type == BOOLOID ? "boolean" : "text";
}

static void
select_table(TrailPrinter *self, Oid oid)
{
	if (self->copied != NULL)
		relation_release(self->copied);
	self->changes.current = self->copied = NULL;
	for (int i = 0; self->copied == NULL && i < self->manifest.listing.count; i++)
	{
		const ListedTable *table = &self->manifest.listing.tables[i];

		if (table->oid != oid || !table->offered || table->column_count > MAX_COLUMNS)
			continue;
		self->copied = relation_create(oid, table->table, 'n', table->column_count);
		for (int j = 0; j < table->column_count; j++)
			self->copied->columns[j] =
				(Column){.name = arena_strdup(&self->copied->arena, table->columns[j].name),
						 .type = type_name(table->columns[j].base_oid)};
	}
}

static const char *
print_rows(TrailPrinter *self)
{
	char *next = self->scan.contents.data;
	Value row[MAX_COLUMNS];

	while (self->copied != NULL && *next != '\0')
	{
		if (!row_from_copy_text(&next, row, self->copied->column_count))
			return "a copied row does not fit its table";
		print_message(&self->changes, "row",
					  &(Change){.op = CHANGE_INSERT, .relation = self->copied, .new_row = row});
	}
	return NULL;
}

static bool
print_block(TrailPrinter *self, Error *error)
{
	const StringInfoData *contents = &self->scan.contents;
	Cursor in = cursor_make(contents->data, contents->len);
	const char *problem = NULL;
	TrailTables trail_tables;

	switch (self->scan.frame.kind)
	{
		case BLOCK_CHANGES:
			problem = print_changes(self);
			break;
		case BLOCK_SEQUENCES:
			problem = print_sequences(self);
			break;
		case BLOCK_TRAIL_TABLES:
			if (!trail_tables_read(contents->data, contents->len, &trail_tables))
				problem = "the list of tables is invalid";
			trail_tables_free(&trail_tables);
			break;
		case BLOCK_MANIFEST:
			if (!stored_copy_manifest(&self->scan, &self->manifest, error))
				return false;
			print_manifest(self);
			break;
		case BLOCK_SCHEMA:
			fprintf(self->out, "{\"op\":\"schema\",\"bytes\":%d}\n", contents->len);
			break;
		case BLOCK_TABLE:
			select_table(self, (Oid) cursor_uint(&in, 4));
			break;
		case BLOCK_ROWS:
			problem = print_rows(self);
			break;
		case BLOCK_COPY_END:
			fprintf(self->out, "{\"op\":\"copied\",\"lsn\":\"%s\"}\n",
					lsn_format(self->scan.segment.header.copy).text);
			break;
		default:
			break;
	}
	return problem == NULL || scan_damaged(&self->scan, problem, error);
}

bool
trail_print(const Trail *trail, uint64 segment, FILE *out, Error *error)
{
	TrailPrinter self = {.out = out, .batch = batch_create()};
	ScanStatus status = SCAN_IDLE;
	bool ok = true;

	scan_begin(&self.scan, trail, segment);
	decoder_begin(&self.decoder, LSN_NONE);
	change_printer_begin(&self.changes, out);
	while (ok && status != SCAN_END && !ferror(out))
	{
		status = scan_wait(&self.scan, error);
		if (status == SCAN_SEGMENT)
			print_segment(&self);
		else if (status == SCAN_BLOCK)
			ok = scan_load(&self.scan, error) && print_block(&self, error);
		else
			ok = status == SCAN_END;
	}

	change_printer_end(&self.changes);
	if (self.copied != NULL)
		relation_release(self.copied);
	listing_free(&self.manifest.listing);
	batch_free(self.batch);
	decoder_end(&self.decoder);
	scan_end(&self.scan);
	return ok;
}
