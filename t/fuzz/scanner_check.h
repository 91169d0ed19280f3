/*
 * The property that the row scanner is tested and fuzzed for.
 */
#ifndef FUZZ_SCANNER_CHECK_H
#define FUZZ_SCANNER_CHECK_H

#include <jansson.h>

#include "mb/pg_wchar.h"

#include "stream/scanner.h"

#define CHECKED_COLUMNS 32

static inline bool
value_is_element(Value value, const json_t *element)
{
	if (json_is_string(element))
		return value_equal(value, (Value){json_string_value(element),
										  (int32) json_string_length(element)}) &&
			   value.text[value.length] == '\0';
	if (json_is_null(element))
		return value.length == VALUE_NULL;
	return value.length == VALUE_ABSENT &&
		   (element == NULL || (json_is_integer(element) && json_integer_value(element) == 0));
}

/* Whether the plugin could have written it: no white space, and no number but 0. */
static inline bool
is_compact_row(const json_t *json, const char *text, size_t length)
{
	bool quoted = false;

	for (size_t i = 0; i < length; i++)
	{
		quoted ^= text[i] == '"';
		if (quoted && text[i] == '\\')
			i++;
		else if (!quoted && (text[i] == '\0' || strchr("\"[],0nul", text[i]) == NULL ||
							 (text[i] == '[' && i > 0)))
			return false;
	}
	return json_is_array(json) && json_array_size(json) <= CHECKED_COLUMNS;
}

/* On UTF-8, the scanner takes just the compact rows that jansson takes, with the same values. */
static inline bool
scanner_agrees_with_jansson(const char *text, size_t length, bool *accepted)
{
	char *copy = memcpy(pg_malloc0(length + SCANNER_PADDING), text, length);
	json_t *json = json_loadb(text, length, 0, NULL);
	Scanner scanner = {.next = copy};
	Value row[CHECKED_COLUMNS];
	bool agrees;

	scanner_row(&scanner, row, CHECKED_COLUMNS);
	*accepted = !scanner.failed && scanner.next == copy + length;
	agrees = *accepted == is_compact_row(json, text, length) ||
			 pg_encoding_verifymbstr(PG_UTF8, text, (int) length) != (int) length;
	for (size_t i = 0; *accepted && json != NULL && i < CHECKED_COLUMNS; i++)
		agrees &= value_is_element(row[i], json_array_get(json, i));
	json_decref(json);
	pg_free(copy);
	return agrees;
}

#endif
