#include "postgres_fe.h"

#include "schema/description.h"
#include "schema/spelling.h"

static const struct
{
	const char *name;
	const char *keyword;
} kinds[] = {
	[DESC_SCHEMA] = {"schema", "SCHEMA"},
	[DESC_EXTENSION] = {"extension", "EXTENSION"},
	[DESC_ENUM] = {"enum", "TYPE"},
	[DESC_RANGE] = {"range", "TYPE"},
	[DESC_DOMAIN] = {"domain", "DOMAIN"},
	[DESC_COMPOSITE] = {"composite", "TYPE"},
	[DESC_FUNCTION] = {"function", "ROUTINE"},
	[DESC_OTHER] = {"other", ""},
	[DESC_DEFAULT_PRIVILEGES] = {"default privileges", ""},
	[DESC_SEQUENCE] = {"sequence", "SEQUENCE"},
	[DESC_TABLE] = {"table", "TABLE"},
	[DESC_FOREIGN_TABLE] = {"foreign table", "FOREIGN TABLE"},
	[DESC_VIEW] = {"view", "VIEW"},
	[DESC_MATVIEW] = {"matview", "MATERIALIZED VIEW"},
	[DESC_CONSTRAINT] = {"constraint", "CONSTRAINT"},
	[DESC_INDEX] = {"index", "INDEX"},
	[DESC_TRIGGER] = {"trigger", "TRIGGER"},
	[DESC_RULE] = {"rule", "RULE"},
	[DESC_POLICY] = {"policy", "POLICY"},
	[DESC_STATISTICS] = {"statistics", "STATISTICS"},
	[DESC_UNKNOWN] = {"object", ""},
};

const char *
desc_text(const Description *desc, const char *field)
{
	return json_string_value(json_object_get(desc, field));
}

bool
desc_flag(const Description *desc, const char *field)
{
	return json_object_get(desc, field) != NULL && !json_is_false(json_object_get(desc, field));
}

int64
desc_int(const Description *desc, const char *field)
{
	return json_integer_value(json_object_get(desc, field));
}

bool
desc_is(const Description *desc, const char *field, const char *text)
{
	const char *value = desc_text(desc, field);

	return value != NULL && strcmp(value, text) == 0;
}

static bool
holds_sql(const char *field)
{
	static const char *const fields[] = {"arguments",  "cast",	  "collation",	  "default",
										 "definition", "of_type", "partition_by", "result",
										 "sequence",   "type"};

	for (size_t i = 0; i < lengthof(fields); i++)
	{
		if (strcmp(field, fields[i]) == 0)
			return true;
	}
	return false;
}

bool
desc_same(const Description *a, const Description *b, const char *field)
{
	const json_t *left = json_object_get(a, field);
	const json_t *right = json_object_get(b, field);

	if (left == right || json_equal(left, right))
		return true;
	return json_is_string(left) && json_is_string(right) && holds_sql(field) &&
		   spelling_same_sql(json_string_value(left), json_string_value(right));
}

void
desc_set(Description *desc, const char *field, const char *text)
{
	if (text != NULL)
		json_object_set_new(desc, field, json_string(text));
	else
		json_object_del(desc, field);
}

DescKind
desc_kind(const Description *desc)
{
	DescKind kind = DESC_SCHEMA;

	while (kind < DESC_UNKNOWN && !desc_is(desc, "kind", kinds[kind].name))
		kind++;
	return kind;
}

bool
desc_is_part(const Description *desc)
{
	return desc_kind(desc) >= DESC_CONSTRAINT && desc_kind(desc) != DESC_UNKNOWN;
}

bool
desc_is_table(const Description *desc)
{
	return desc_kind(desc) == DESC_TABLE || desc_kind(desc) == DESC_FOREIGN_TABLE;
}

bool
desc_is_leaf(const Description *desc)
{
	return desc_kind(desc) == DESC_TABLE && !desc_flag(desc, "partition_by");
}

const char *
desc_keyword(const Description *desc)
{
	return desc_kind(desc) == DESC_OTHER ? desc_text(desc, "keyword")
										 : kinds[desc_kind(desc)].keyword;
}

/* Of a description or one of its members. A record of format 1 may have nulls. */
static bool
has_valid_texts(const Description *desc)
{
	const char *field;
	json_t *value;

	json_object_foreach (unconstify(Description *, desc), field, value)
	{
		if (holds_sql(field) && !json_is_string(value) && !json_is_null(value))
			return false;
	}
	return true;
}

bool
desc_is_valid(const Description *desc)
{
	static const char *const names[] = {"schema", "relation", "column", "home"};
	DescKind kind = desc_kind(desc);

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (desc_flag(desc, names[i]) && desc_text(desc, names[i]) == NULL)
			return false;
	}

	desc_foreach_member (desc, member)
	{
		if (desc_text(member, "name") == NULL || !has_valid_texts(member))
			return false;
	}
	if (!has_valid_texts(desc))
		return false;
	if (kind == DESC_OTHER || kind == DESC_DEFAULT_PRIVILEGES)
		return desc_text(desc, "name") != NULL &&
			   desc_text(desc, kind == DESC_OTHER ? "keyword" : "role") != NULL;
	return kind != DESC_UNKNOWN && desc_text(desc, "name") != NULL &&
		   (kind <= DESC_EXTENSION || desc_text(desc, "schema") != NULL) &&
		   (!desc_is_part(desc) || desc_text(desc, "relation") != NULL);
}

static const char *
or_empty(const char *text)
{
	return text != NULL ? text : "";
}

TableName
desc_relation(const Description *desc)
{
	return (TableName){
		or_empty(desc_text(desc, "schema")),
		or_empty(desc_text(desc, desc_flag(desc, "relation") ? "relation" : "name"))};
}

Lineage
desc_lineage(Arena *arena, const Description *desc)
{
	const json_t *ancestors = json_object_get(desc, "ancestors");
	size_t count = json_array_size(ancestors);
	TableName *names = arena_array(arena, TableName, count + 1);

	names[0] = desc_relation(desc);
	for (size_t i = 0; i < count; i++)
	{
		const json_t *pair = json_array_get(ancestors, i);

		names[i + 1] = (TableName){or_empty(json_string_value(json_array_get(pair, 0))),
								   or_empty(json_string_value(json_array_get(pair, 1)))};
	}
	return (Lineage){(int) count + 1, names};
}

const char *
desc_label(Arena *arena, const Description *desc)
{
	DescKind kind = desc_kind(desc);
	const char *word = kind == DESC_MATVIEW		? "materialized view"
					   : kind == DESC_COMPOSITE ? "type"
												: kinds[kind].name;
	const char *name = or_empty(desc_text(desc, "name"));
	TableName relation = desc_relation(desc);

	if (kind == DESC_OTHER)
	{
		char *label = arena_printf(arena, "%s %s", desc_keyword(desc), name);

		for (size_t i = 0; i < strlen(desc_keyword(desc)); i++)
			label[i] = (char) pg_ascii_tolower((unsigned char) label[i]);
		return label;
	}
	if (kind == DESC_DEFAULT_PRIVILEGES)
		return arena_printf(arena, "%s of role \"%s\" on %s%s%s", word, desc_text(desc, "role"),
							name, desc_flag(desc, "schema") ? " in schema " : "", relation.schema);
	if (desc_is_part(desc))
		return arena_keep(
			arena, psprintf("%s \"%s\" of \"%s.%s\"", word, name, relation.schema, relation.name));
	return arena_keep(arena, psprintf("%s \"%s%s%s\"", word, relation.schema,
									  kind > DESC_EXTENSION ? "." : "", name));
}

static const char *
make_key(Arena *arena, DescKind kind, TableName place, const char *name, const char *arguments)
{
	return arena_keep(arena, psprintf("%d %zu %zu %zu %s%s%s%s", (int) kind, strlen(place.schema),
									  strlen(place.name), strlen(name), place.schema, place.name,
									  name, arguments));
}

const char *
desc_relation_key(Arena *arena, const Description *desc)
{
	return make_key(arena, DESC_UNKNOWN, desc_relation(desc), "", "");
}

const char *
desc_key(Arena *arena, const Description *desc)
{
	TableName place = desc_relation(desc);

	if (desc_kind(desc) == DESC_OTHER)
		return make_key(arena, DESC_OTHER, (TableName){desc_keyword(desc), ""},
						spelling_unquoted(arena, desc_text(desc, "name")), "");
	if (!desc_is_part(desc))
		place.name = desc_kind(desc) == DESC_DEFAULT_PRIVILEGES ? desc_text(desc, "role") : "";
	return make_key(arena, desc_kind(desc), place, or_empty(desc_text(desc, "name")),
					spelling_unquoted(arena, or_empty(desc_text(desc, "arguments"))));
}

Description *
desc_member(const Description *desc, const Description *like, const char *field)
{
	desc_foreach_member (desc, member)
	{
		if (like != NULL && desc_same(member, like, field))
			return member;
	}
	return NULL;
}
