#include "postgres_fe.h"

#include "base/text.h"
#include "verify/report.h"

static json_t *
name_to_json(TableName table)
{
	return json_pack("{so so}", "schema", text_to_json(table.schema), "table",
					 text_to_json(table.name));
}

void
report_add(Report *report, const Pair *pair, const Pair *mended)
{
	const Pair *found = mended != NULL && !pair_differs(pair) ? mended : pair;
	json_t *entry = name_to_json(pair->target);
	json_t *sources = json_array();
	json_t *fields;

	for (int i = 0; i < pair->scan_count[SIDE_SOURCE]; i++)
		json_array_append_new(sources, name_to_json(pair->scans[SIDE_SOURCE][i].table->table));
	fields = json_pack("{so sb sb sb so sI sI sI sI sI so}", "sources", sources, "equal",
					   !pair_differs(pair), "repaired", found == mended, "unlogged", pair->unlogged,
					   "problem", text_to_json(pair->problem), "source_rows",
					   (json_int_t) pair->rows[SIDE_SOURCE], "target_rows",
					   (json_int_t) pair->rows[SIDE_TARGET], "missing",
					   (json_int_t) found->mismatches[MISMATCH_MISSING], "extra",
					   (json_int_t) found->mismatches[MISMATCH_EXTRA], "changed",
					   (json_int_t) found->mismatches[MISMATCH_CHANGED], "differences",
					   found->samples != NULL ? json_incref(found->samples) : json_array());
	json_object_update(entry, fields);
	json_decref(fields);
	if (report->tables == NULL)
		report->tables = json_array();
	json_array_append_new(report->tables, entry);
	report->differing += pair_differs(pair);
	report->repaired += mended != NULL ? pair_mismatches(mended) : 0;
	report->rows += pair->rows[SIDE_SOURCE];
}

/* "  changed (id, unit) = (7, kg)" */
static int64
append_sample(StringInfo out, const json_t *sample)
{
	json_t *key = json_object_get(sample, "key");
	json_t *values = key != NULL ? key : json_object_get(sample, "row");
	int64 count = field_number(sample, "count");
	const char *name;
	json_t *value;

	appendStringInfo(out, "  %-7s (", field_text(sample, "kind"));
	for (int pass = 0; pass < 2; pass++)
	{
		const char *separator = "";

		json_object_foreach (values, name, value)
		{
			const char *text = pass == 0 ? name : json_string_value(value);

			appendStringInfoString(out, separator);
			text_append_printable(out, text != NULL ? text : "null");
			separator = ", ";
		}
		appendStringInfoString(out, pass == 0 ? ") = (" : ")");
	}
	if (count > 1)
		appendStringInfo(out, ", " INT64_FORMAT " times", count);
	appendStringInfoChar(out, '\n');
	return count;
}

static void
append_heading(StringInfo out, const json_t *table)
{
	text_append_printable(out, field_text(table, "schema"));
	appendStringInfoChar(out, '.');
	text_append_printable(out, field_text(table, "table"));
	appendStringInfoString(out, ": ");
}

static void
append_table(StringInfo out, const json_t *table)
{
	const json_t *samples = json_object_get(table, "differences");
	int64 missing = field_number(table, "missing");
	int64 extra = field_number(table, "extra");
	int64 changed = field_number(table, "changed");
	int64 left = missing + extra + changed;

	if (field_text(table, "problem") != NULL)
	{
		append_heading(out, table);
		text_append_printable(out, field_text(table, "problem"));
		appendStringInfoChar(out, '\n');
	}
	if (left == 0)
		return;
	append_heading(out, table);
	appendStringInfo(
		out, INT64_FORMAT " missing, " INT64_FORMAT " extra, " INT64_FORMAT " changed%s%s\n",
		missing, extra, changed,
		json_is_true(json_object_get(table, "repaired")) ? ": repaired" : "",
		json_is_true(json_object_get(table, "unlogged")) ? " (unlogged, so not streamed)" : "");
	for (size_t i = 0; i < json_array_size(samples); i++)
		left -= append_sample(out, json_array_get(samples, i));
	if (left > 0)
		appendStringInfo(out, "  and " INT64_FORMAT " more\n", left);
}

static void
print_text(const Report *report)
{
	size_t count = json_array_size(report->tables);
	StringInfoData out;

	initStringInfo(&out);
	for (size_t i = 0; i < count; i++)
		append_table(&out, json_array_get(report->tables, i));
	if (report->repaired > 0)
		appendStringInfo(&out, "repaired " INT64_FORMAT " row%s\n", report->repaired,
						 report->repaired == 1 ? "" : "s");
	if (report->differing > 0)
		appendStringInfo(&out, "different: %d of %zu table%s", report->differing, count,
						 count == 1 ? "" : "s");
	else
		appendStringInfo(&out, "equal: %zu table%s, " INT64_FORMAT " row%s", count,
						 count == 1 ? "" : "s", report->rows, report->rows == 1 ? "" : "s");
	if (report->lsn != LSN_NONE)
		printf("%s, at %s\n", out.data, lsn_format(report->lsn).text);
	else
		printf("%s, compared as they are\n", out.data);
	pfree(out.data);
}

void
report_print(const Report *report, bool json)
{
	json_t *document;

	if (!json)
	{
		print_text(report);
		return;
	}
	document =
		json_pack("{sb ss? sI sI so}", "equal", report->differing == 0, "lsn",
				  report->lsn != LSN_NONE ? lsn_format(report->lsn).text : NULL, "rows",
				  (json_int_t) report->rows, "repaired_rows", (json_int_t) report->repaired,
				  "tables", report->tables != NULL ? json_incref(report->tables) : json_array());
	json_dumpf(document, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(document);
}

void
report_free(Report *report)
{
	json_decref(report->tables);
}
