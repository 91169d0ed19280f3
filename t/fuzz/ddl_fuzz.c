/*
 * A record of the DDL recorder, up to the statements that it leads to. Whoever may write to the
 * source's table, or to a trail, decides what is in one. Any other input is taken as SQL.
 */
#include "postgres_fe.h"

#include "json_mutator.h"
#include "config/read_mapping.h"
#include "config/values.h"
#include "schema/ddl_mapping.h"
#include "schema/diff/diff.h"
#include "schema/follow/record.h"
#include "schema/rename.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char config[] = "{schemas: {s: other}, exclude: [s.x], tables: {"
					   "s.t: {target: other.u, rename: {a: b}, exclude-columns: [c]},"
					   "s.m: {where: a = 1, mask: {v: null}, add-columns: {region: eu}}}}";
static Arena config_arena;
static Mapping mapping;

static void
read_config(void)
{
	Error error;
	Document document = {"fuzz", &config_arena, &error};
	const Node *root = document_parse(&document, config, strlen(config));
	const Node *fields[MAPPING_KEYS];

	if (root == NULL ||
		!value_fields(&document, root, "it", config_mapping_keys, MAPPING_KEYS, fields) ||
		!config_read_mapping(&document, fields, &mapping))
		abort();
}

/* Without a mapping, the rewriter must leave any text as it is. */
static void
rewrite_sql(const char *sql)
{
	Renamer idle = {.mapping = &(Mapping){0}};
	Renamer busy = {.mapping = &mapping, .subject = {"s", "t"}, .columns = &mapping.tables[0]};
	scoped_string(out);

	rename_append(&out, &idle, sql);
	if (strcmp(out.data, sql) != 0)
		abort();
	rename_append(&out, &busy, sql);
	rename_same_sql(&mapping, sql, out.data);
	lexer_statement_end(sql);
	where_problem(sql);
}

static void
write_statements(Arena *arena, const json_t *change)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");
	json_auto_t *base = before != NULL ? ddl_mapping_object(&mapping, arena, before) : NULL;
	json_auto_t *want = after != NULL ? ddl_mapping_object(&mapping, arena, after) : NULL;
	Script script = {
		.arena = arena, .target = {.version = 180000, .role = "walferry"}, .streamed = true};

	record_needs_copy(change, &mapping, arena, true);
	desc_label(arena, after != NULL ? after : before);
	desc_key(arena, after != NULL ? after : before);
	if (want != NULL)
		diff_object(&script, (Delta){base, base, want});
	else if (base != NULL)
		diff_drop(&script, STATEMENT_REQUIRED, base);
}

static void
read_record(const char *text)
{
	Column columns[] = {{.name = "format"}, {.name = "body"}};
	Relation relation = {
		.table = {"walferry", "ddl_records"}, .column_count = 2, .columns = columns};
	Value row[] = {{"2", 1}, {text, (int32) strlen(text)}};
	Error error;
	json_auto_t *body =
		record_parse(&(Change){.op = CHANGE_INSERT, .relation = &relation, .new_row = row}, &error);
	scoped(arena_free) Arena arena = {0};

	foreach_json (change, json_object_get(body, "changes"))
		write_statements(&arena, change);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_text char *text = pnstrdup((const char *) data, size);

	if (mapping.table_count == 0)
		read_config();
	if (text[0] == '{')
		read_record(text);
	else
		rewrite_sql(text);
	return 0;
}
