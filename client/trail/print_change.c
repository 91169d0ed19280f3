/*
 * The change model in the plugin's default format.
 */
#include "postgres_fe.h"

#include "catalog/pg_class_d.h"

#include "base/text.h"
#include "trail/print_change.h"

#define DIGITS "0123456789"

void
change_printer_begin(ChangePrinter *printer, FILE *out)
{
	*printer = (ChangePrinter){out, relation_set_create()};
}

void
change_printer_end(ChangePrinter *printer)
{
	relation_set_free(printer->described);
}

void
print_string(FILE *out, const char *text)
{
	json_t *string = text_to_json(text);

	json_dumpf(string, out, JSON_ENCODE_ANY);
	json_decref(string);
}

void
print_table_name(FILE *out, TableName table)
{
	fputs("\"schema\":", out);
	print_string(out, table.schema);
	fputs(",\"table\":", out);
	print_string(out, table.name);
}

static bool
is_number_type(const char *type)
{
	static const char *const names[] = {"smallint", "integer",			"bigint",
										"real",		"double precision", "numeric"};
	size_t length = strcspn(type, "(");

	for (size_t i = 0; i < lengthof(names); i++)
		if (strlen(names[i]) == length && strncmp(type, names[i], length) == 0)
			return true;
	return false;
}

/* NaN and the infinities are not, nor are arrays. */
static bool
is_json_number(const char *text)
{
	size_t digits;

	text += *text == '-';
	digits = strspn(text, DIGITS);
	if (digits == 0 || (digits > 1 && *text == '0'))
		return false;
	text += digits;
	if (*text == '.' && (digits = strspn(text + 1, DIGITS)) > 0)
		text += 1 + digits;
	if (text[0] == 'e' && (text[1] == '+' || text[1] == '-') &&
		(digits = strspn(text + 2, DIGITS)) > 0)
		text += 2 + digits;
	return *text == '\0';
}

static void
print_value(FILE *out, const Column *column, Value value)
{
	if (value.text == NULL)
		fputs("null", out);
	else if (strcmp(column->type, "boolean") == 0)
		fputs(value.text[0] == 't' ? "true" : "false", out);
	else if (is_number_type(column->type) && is_json_number(value.text))
		fputs(value.text, out);
	else
		print_string(out, value.text);
}

static void
print_row(FILE *out, const char *member, const Relation *relation, const Value *row, bool key_only)
{
	const char *separator = "";

	fprintf(out, ",\"%s\":{", member);
	for (int i = 0; i < relation->column_count; i++)
	{
		const Column *column = &relation->columns[i];

		if (row[i].length == VALUE_ABSENT || (key_only && !column->key))
			continue;
		fputs(separator, out);
		print_string(out, column->name);
		fputc(':', out);
		print_value(out, column, row[i]);
		separator = ",";
	}
	fputc('}', out);
}

/* The key's columns or, given a row, those that it lacks. */
static bool
is_named(const Relation *relation, const Value *row, int column)
{
	return row != NULL ? row[column].length == VALUE_ABSENT : relation->columns[column].key;
}

static bool
has_names(const Relation *relation, const Value *row)
{
	for (int i = 0; i < relation->column_count; i++)
		if (is_named(relation, row, i))
			return true;
	return false;
}

static void
print_names(FILE *out, const char *member, const Relation *relation, const Value *row)
{
	const char *separator = "";

	fprintf(out, ",\"%s\":[", member);
	for (int i = 0; i < relation->column_count; i++)
	{
		if (!is_named(relation, row, i))
			continue;
		fputs(separator, out);
		print_string(out, relation->columns[i].name);
		separator = ",";
	}
	fputc(']', out);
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
describe(ChangePrinter *printer, Relation *relation)
{
	FILE *out = printer->out;

	if (relation_set_get(printer->described, relation->oid) == relation)
		return;
	relation_set_put(printer->described, relation_retain(relation));
	fprintf(out, "{\"op\":\"relation\",\"oid\":%u,", relation->oid);
	print_table_name(out, relation->table);
	fprintf(out, ",\"identity\":\"%s\"", identity_name(relation->identity));
	print_names(out, "key", relation, NULL);
	fputs(",\"columns\":[", out);
	for (int i = 0; i < relation->column_count; i++)
	{
		fputs(i == 0 ? "{\"name\":" : ",{\"name\":", out);
		print_string(out, relation->columns[i].name);
		fputs(",\"type\":", out);
		print_string(out, relation->columns[i].type);
		fputc('}', out);
	}
	fputs("]}\n", out);
}

static void
print_change(ChangePrinter *printer, const Change *change)
{
	const Relation *relation = change->relation;
	FILE *out = printer->out;

	describe(printer, change->relation);
	fprintf(out, "{\"op\":\"%s\",", change_op_name(change->op));
	if (change->op == CHANGE_TRUNCATE)
	{
		fputs("\"tables\":[{", out);
		print_table_name(out, relation->table);
		fprintf(out, "}],\"restart_identity\":%s}\n", change->restart_identity ? "true" : "false");
		return;
	}
	print_table_name(out, relation->table);
	if (has_names(relation, NULL))
		print_row(out, "key", relation, change->old_row != NULL ? change->old_row : change->new_row,
				  true);
	if (change->new_row != NULL)
		print_row(out, "new", relation, change->new_row, false);
	if (change->old_row != NULL && relation->identity == REPLICA_IDENTITY_FULL)
		print_row(out, "old", relation, change->old_row, false);
	if (change->new_row != NULL && has_names(relation, change->new_row))
		print_names(out, "unchanged", relation, change->new_row);
	fputs("}\n", out);
}

void
print_batch(ChangePrinter *printer, const Batch *batch)
{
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

void
print_copied_row(FILE *out, const Relation *relation, const Value *row)
{
	fputs("{\"op\":\"row\",", out);
	print_table_name(out, relation->table);
	print_row(out, "new", relation, row, false);
	fputs("}\n", out);
}
