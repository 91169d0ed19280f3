/*
 * From a record of the DDL recorder. It has only the columns that its command has touched, so the
 * rest of a definition stays as it is.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "feed/follow.h"
#include "feed/withheld.h"
#include "schema/ddl_mapping.h"
#include "schema/follow/record.h"
#include "schema/lexer.h"

typedef struct Following
{
	Feed *feed;
	const json_t *changes;
	Arena arena;
} Following;

/* Earlier rows read a new column as its "missing", unless the command has computed their values. */
static json_t *
column_of(const Description *member, const json_t *earlier)
{
	bool computed = desc_flag(member, "generated") || desc_flag(member, "identity") ||
					(desc_flag(member, "default") && !desc_flag(member, "missing"));
	json_t *type = json_object_get(json_object_get(member, "marks"), "type");
	json_t *column = json_pack(
		"{sI sO sO s[II] sb sb sb sO* sO* sb}", "number", (json_int_t) desc_int(member, "id"),
		"name", json_object_get(member, "name"), "type", json_object_get(member, "type"), "type_id",
		json_is_string(json_array_get(type, 0))
			? (json_int_t) strtoll(json_string_value(json_array_get(type, 0)), NULL, 10)
			: json_integer_value(json_array_get(type, 0)),
		json_integer_value(json_array_get(type, 1)), "not_null", desc_flag(member, "not_null"),
		"generated", desc_flag(member, "generated"), "always", desc_is(member, "identity", "a"),
		"default", desc_flag(member, "generated") ? NULL : json_object_get(member, "default"),
		"missing", json_object_get(member, "missing"), "filled", !computed);

	if (json_equal(json_object_get(earlier, "type_id"), json_object_get(column, "type_id")))
		json_add(column, "{sO* sO* sO*}", "base", json_object_get(earlier, "base"), "labels",
				 json_object_get(earlier, "labels"), "spelling",
				 json_object_get(earlier, "spelling"));
	return column;
}

static void
insert_column(Definition *definition, json_t *column)
{
	json_t *columns = json_object_get(definition, "columns");
	size_t place = json_array_size(columns);

	while (place > 0 && field_number(json_array_get(columns, place - 1), "number") >
							field_number(column, "number"))
		place--;
	json_array_insert(columns, place, column);
}

/* Gives the definition the table's name and the record's columns. */
static bool
update_definition(Following *self, Definition *definition, const json_t *change, Error *error)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");
	Feed *feed = self->feed;
	Lineage lineage = desc_lineage(&self->arena, after);
	TablePlan plan = mapping_plan(&feed->spec->mapping, lineage);
	int64 width = field_number(definition, "width");
	json_auto_t *retyped = json_array();

	json_add(definition, "{ss ss}", "schema", lineage.names[0].schema, "table",
			 lineage.names[0].name);
	if (desc_flag(after, "marks"))
		json_add(definition, "{ss}", "identity",
				 desc_flag(after, "replica_identity") ? desc_text(after, "replica_identity") : "d");
	desc_foreach_member (before, member)
	{
		if (desc_member(after, member, "id") == NULL)
			definition_remove_column(definition, desc_int(member, "id"));
	}
	desc_foreach_member (after, member)
	{
		int64 number = desc_int(member, "id");
		json_auto_t *earlier = json_incref(definition_column(definition, number));
		json_auto_t *column = column_of(member, earlier);

		if (column == NULL)
			return error_set_kind(error, ERROR_STOPPED,
								  "the record of a schema change is malformed");
		definition_remove_column(definition, number);
		json_add(definition, "{sI}", "width",
				 (json_int_t) Max(number, field_number(definition, "width")));
		if (number <= width || subset_mask(plan.subset, field_text(column, "name")) != NULL)
			json_object_del(column, "filled");
		if (withheld_from_record(feed, definition, lineage, column, number > width))
			continue;
		if (!desc_is(member, "generated", "v") &&
			(earlier != NULL || !field_flag(column, "generated") || number > width) &&
			follow_streams_column(feed, definition, lineage, column))
		{
			insert_column(definition, column);
			if (!json_equal(json_object_get(earlier, "type_id"),
							json_object_get(column, "type_id")))
				json_array_append(retyped, column);
		}
	}
	return feed->source == NULL || definition_complete_types(feed->source, retyped, error);
}

/* From "PRIMARY KEY (a, b)". One that is deferrable is no replica identity. */
static void
find_key(const Following *self, Definition *definition)
{
	foreach_json (change, self->changes)
	{
		const Description *part = json_object_get(change, "after");
		const char *text = desc_text(part, "definition");

		if (desc_kind(part) != DESC_CONSTRAINT || !desc_is(part, "type", "p") || text == NULL ||
			desc_flag(part, "deferrable") ||
			!table_name_equal(desc_relation(part), definition_name(definition)))
			continue;
		for (Token token = lexer_find(text, "("); token.kind != TOKEN_END && !lexer_is(token, ")");
			 token = lexer_next(token))
		{
			if (token.kind == TOKEN_NAME)
				json_array_append(
					json_object_get(definition, "key"),
					json_object_get(definition_column_named(definition, lexer_name(token).text),
									"number"));
		}
	}
}

static bool
create_table(Following *self, FeedEntry *entry, const json_t *change, Error *error)
{
	json_auto_t *definition = json_pack("{sI ss s[] s[] sb}", "oid", (json_int_t) entry->oid,
										"identity", "d", "key", "columns", "empty", true);

	if (!update_definition(self, definition, change, error))
		return false;
	find_key(self, definition);
	follow_create(self->feed, entry, json_incref(definition));
	return true;
}

/* Of the columns that the command has touched. A rewrite may have given any of them new values. */
static Doubt
doubt_columns(const Feed *feed, const FeedEntry *entry, const json_t *change)
{
	const FeedTable *table = entry->table;
	const Description *before = json_object_get(change, "before");
	Doubt doubt = DOUBT_NONE;

	for (int i = 0; i < table->relation->column_count; i++)
	{
		json_auto_t *like = json_pack("{si}", "id", table->relation->columns[i].number);
		const Description *old = desc_member(before, like, "id");
		const Description *new = desc_member(json_object_get(change, "after"), like, "id");

		if (old == NULL || new == NULL)
			continue;
		if (trail_tables_wants(&feed->tables, entry->oid) ||
			(desc_flag(new, "generated") && !entry->empty &&
			 !desc_same(json_object_get(old, "marks"), json_object_get(new, "marks"),
						"expression")))
			doubt = Max(doubt, feed_table_doubt(table, i));
	}
	return doubt;
}

static bool
alter_table(Following *self, FeedEntry *entry, const json_t *change, bool needs_copy, Error *error)
{
	json_auto_t *definition = json_deep_copy(entry->table->definition);

	/* The catalog's changes are this command's, and no sign of one that was missed. */
	json_object_del(definition, "marks");
	if (!update_definition(self, definition, change, error))
		return false;
	follow_alter(self->feed, entry, json_incref(definition),
				 needs_copy ? DOUBT_KEYS : doubt_columns(self->feed, entry, change),
				 needs_copy ? CAUSE_RECORDED : CAUSE_OWN);
	return true;
}

static bool
follow_table(Following *self, const json_t *change, Error *error)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");
	Feed *feed = self->feed;
	const Mapping *mapping = &feed->spec->mapping;
	FeedEntry *entry = feed_entry(feed, (Oid) desc_int(after != NULL ? after : before, "id"));
	bool needs_copy =
		record_needs_copy(change, mapping, &self->arena, feed->tables.decoder == DECODER_PGOUTPUT);

	entry->version = ++feed->version;
	if (!ddl_mapping_takes(mapping, &self->arena, after))
	{
		/* One that the config has left out since stays with the consumers while it has its name. */
		if (after == NULL || entry->table == NULL ||
			trail_tables_get(&feed->tables, entry->oid) != IN_TRAIL_LAPSED ||
			!table_name_equal(entry->table->relation->table, desc_relation(after)))
			follow_drop(feed, entry);
		return true;
	}
	if (desc_flag(after, "unlogged") && !desc_flag(before, "unlogged"))
		log_warning("%s.%s is unlogged, so the feed does not get its changes",
					desc_relation(after).schema, desc_relation(after).name);
	if (entry->table != NULL && before != NULL)
		return alter_table(self, entry, change, needs_copy, error);
	if (before == NULL && !(needs_copy && follow_can_copy(feed, entry, CAUSE_RECORDED)))
		return create_table(self, entry, change, error);

	/* Only a definition remembers an excluded column until the copy. */
	if (before == NULL &&
		mapping_plan(mapping, desc_lineage(&self->arena, after)).exclude_columns.count > 0 &&
		!create_table(self, entry, change, error))
		return false;
	follow_doubt(feed, entry, DOUBT_KEYS, CAUSE_RECORDED);
	return true;
}

/* A new label of an enum changes no value, nor does a new name of an attribute. */
static bool
respells(const Description *before, const Description *after)
{
	bool is_enum = desc_kind(after) == DESC_ENUM;

	if (before == NULL ||
		(!is_enum && desc_kind(after) != DESC_COMPOSITE && desc_kind(after) != DESC_TABLE))
		return false;
	desc_foreach_member (before, member)
	{
		const Description *now = desc_member(after, member, "id");

		if (now == NULL || (is_enum && !desc_same(member, now, "name")))
			return true;
	}
	return !is_enum && json_array_size(json_object_get(before, "members")) !=
						   json_array_size(json_object_get(after, "members"));
}

static void
doubt_users(Feed *feed, int64 type)
{
	for (int at = 0; at < feed->entry_count; at++)
	{
		FeedEntry *entry = feed->entries[at];
		const FeedTable *table = entry->empty ? NULL : entry->table;
		Doubt doubt = DOUBT_NONE;

		for (int i = 0; table != NULL && i < table->relation->column_count; i++)
		{
			if (json_object_get(json_object_get(feed_table_column(table, i), "spelling"),
								text_number(type).text) != NULL)
				doubt = Max(doubt, feed_table_doubt(table, i));
		}
		if (doubt != DOUBT_NONE)
			follow_doubt(feed, entry, doubt, CAUSE_OWN);
	}
}

static bool
follow_change(Following *self, const json_t *change, Error *error)
{
	const Description *before = json_object_get(change, "before");
	const Description *after = json_object_get(change, "after");

	if (desc_is_leaf(after != NULL ? after : before) && !follow_table(self, change, error))
		return false;
	if (after != NULL && respells(before, after))
		doubt_users(self->feed, desc_int(after, "id"));
	return true;
}

bool
follow_record(Feed *feed, const Change *record, Error *error)
{
	json_auto_t *body = record_parse(record, error);
	Oid rewritten = (Oid) desc_int(body, "rewritten");
	Following self = {.feed = feed, .changes = json_object_get(body, "changes")};
	bool ok = body != NULL;

	if (trail_tables_get(&feed->tables, rewritten) == IN_TRAIL_WHOLE)
		follow_doubt(feed, feed_entry(feed, rewritten), DOUBT_VALUES, CAUSE_RECORDED);
	foreach_json (change, self.changes)
		ok = ok && follow_change(&self, change, error);
	arena_free(&self.arena);
	return ok;
}
