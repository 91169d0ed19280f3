/*
 * The readers of one value. An input is a type's name, a newline, and the text. A trail brings both
 * from elsewhere, so they need not fit each other.
 */
#include "postgres_fe.h"

#include "mb/pg_wchar.h"

#include "base/copy_text.h"
#include "base/text.h"
#include "check/parse_tree.h"
#include "config/filter.h"
#include "config/mask.h"
#include "feed/debezium_types.h"
#include "state/history.h"
#include "stream/history.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool
is_utf8(const char *text)
{
	return pg_encoding_verifymbstr(PG_UTF8, text, (int) strlen(text)) == (int) strlen(text);
}

/* A number may be too large for jansson, and valid. */
static void
require_json(const StringInfoData *text)
{
	json_error_t problem;
	json_auto_t *json = json_loadb(text->data, text->len, JSON_DECODE_ANY, &problem);

	if (json == NULL && json_error_code(&problem) != json_error_numeric_overflow)
		abort();
}

static void
write_in_feed(const char *type_name, Value value)
{
	FeedTable *table =
		feed_table_create(1, json_pack("{ss ss ss s[{ss ss}]}", "schema", "s", "table", "t",
									   "identity", "d", "columns", "name", "c", "type", type_name));
	DebeziumType type = debezium_type(table, 0);
	scoped_string(out);

	json_append_value(&out, table->json, 0, value);
	require_json(&out);
	resetStringInfo(&out);
	appendStringInfoChar(&out, '{');
	debezium_append_schema(&out, &type, true, NULL);
	appendStringInfoChar(&out, '}');
	require_json(&out);
	debezium_append_value(&out, &type, value);
	debezium_append_default(&out, &type, value.text);
	feed_table_free(table);
}

static void
apply_masks(Arena *arena, MaskedType type, const char *text)
{
	Masker *masker = masker_create(mask_key_create(arena, "sixteen characters"));

	for (Mask mask = {.kept = 4}; mask.kind <= MASK_KEEP_LAST; mask.kind++)
	{
		const char *masked = mask_misfit(&mask, type) == NULL
								 ? masker_apply(masker, &mask, type, text, arena)
								 : NULL;

		if (masked != NULL && !is_utf8(masked))
			abort();
	}
	masker_free(masker);
}

static void
round_trip_copy_text(Value value)
{
	scoped_string(line);
	char *next;
	CopyField field;

	copy_text_append(&line, value.text, value.length);
	next = line.data;
	field = copy_text_take(&next);
	if (!value_equal(value, (Value){field.text, field.length}))
		abort();
}

/* The type's name serves as the pattern, which the plugin reads with the same code. */
static void
match_pattern(Arena *arena, const char *pattern, const char *name)
{
	Patterns patterns = patterns_compile(arena, (NameList){1, &pattern, 0});
	TableName parts;

	patterns_match(&patterns, (Lineage){1, &(TableName){name, name}});
	if (pattern_problem(pattern) != NULL || !pattern_split(arena, pattern, &parts) ||
		parts.schema == NULL)
		return;
	if (!patterns_match(&patterns, (Lineage){1, &parts}))
		abort();
}

static void
read_parse_tree(const char *tree, bool published)
{
	scoped(parse_tree_free) ExpressionParts parts = {.published = published};

	parse_tree_read_where(tree, &parts);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_text char *input = pnstrdup((const char *) data, size);
	scoped_text char *type = pnstrdup(input, strcspn(input, "\n"));
	scoped_text char *text = pg_strdup(input + Min(strlen(type) + 1, strlen(input)));
	scoped(arena_free) Arena arena = {0};
	Value value = {text, (int32) strlen(text)};
	char *line = arena_strdup(&arena, text);
	Value row[2];
	History history;

	round_trip_copy_text(value);
	row_from_copy_text(&line, row, lengthof(row));
	read_parse_tree(text, type[0] == 'p');
	history_parse(text, &history);
	history_timeline_end(arena_strdup(&arena, text), 1);
	if (!is_utf8(input))
		return 0;
	write_in_feed(type, value);
	apply_masks(&arena, mask_type(type), text);
	match_pattern(&arena, type, text);
	return 0;
}
