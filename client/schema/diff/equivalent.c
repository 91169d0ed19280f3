/*
 * Whether two texts mean the same. Both are given to the target's server as a temporary view, until
 * it writes them as it was given them. That runs nothing, and locks a table no more than a query
 * does.
 */
#include "postgres_fe.h"

#include "schema/diff/comparison.h"
#include "schema/spelling.h"

#define MOST_PASSES 3
#define PROBE "pg_temp.walferry_probe"

typedef struct Asking
{
	Conn *target;
	Arena arena;
	const char *from; /* the FROM clause that an expression is read under */
	Error *error;
	bool failed;
} Asking;

/* NULL if the server refuses it. */
static const char *
reread(Asking *self, const char *statement, const char *query)
{
	scoped_text char *quoted = NULL;
	scoped_text char *text = NULL;
	bool ok;

	if (self->failed)
		return NULL;
	quoted = spelling_for_server(self->target, statement, self->error);
	ok = quoted != NULL && conn_run_script(self->target, "SAVEPOINT probe", self->error) &&
		 conn_run(self->target, self->error, quoted) &&
		 result_copy(conn_select(self->target, self->error, query), &text);
	self->failed = (!ok && !error_is_refusal(self->error) && !error_is(self->error, "25006")) ||
				   !conn_run_script(self->target, "ROLLBACK TO probe; RELEASE probe", self->error);
	return arena_strdup(&self->arena, text);
}

static const char *
reread_query(Asking *self, const char *query)
{
	return query == NULL
			   ? NULL
			   : reread(self, arena_printf(&self->arena, "CREATE VIEW " PROBE " AS %s", query),
						"SELECT rtrim(pg_get_viewdef('" PROBE "'::regclass), ';')");
}

static bool
same_query(Asking *self, const char *a, const char *b)
{
	for (int pass = 0; pass < MOST_PASSES; pass++)
	{
		a = reread_query(self, a);
		b = a != NULL ? reread_query(self, b) : NULL;
		if (b == NULL)
			return false;
		if (strcmp(a, b) == 0)
			return true;
	}
	return false;
}

static const char *
select_expression(Asking *self, const char *start, const char *end)
{
	return arena_printf(&self->arena, "SELECT %.*s IS NULL AS probe %s", (int) (end - start), start,
						self->from);
}

static Token
closing_parenthesis(Token token)
{
	for (int depth = 0; token.kind != TOKEN_END; token = lexer_next(token))
	{
		depth += lexer_is(token, "(") - lexer_is(token, ")");
		if (depth == 0)
			break;
	}
	return token;
}

/* The words must be the same, but for those in parentheses that are the same expression. */
static bool
same_clause(Asking *self, const char *left, const char *right)
{
	Token a = lexer_token(left);
	Token b = lexer_token(right);

	for (; a.kind != TOKEN_END && spelling_same_token(a, b); a = lexer_next(a), b = lexer_next(b))
	{
		Token ends[] = {closing_parenthesis(a), closing_parenthesis(b)};
		const char *first;
		const char *second;

		if (!lexer_is(a, "("))
			continue;
		first = select_expression(self, a.start, ends[0].end);
		second = select_expression(self, b.start, ends[1].end);
		if (spelling_same_sql(first, second) || same_query(self, first, second))
		{
			a = ends[0];
			b = ends[1];
		}
	}
	return a.kind == TOKEN_END && b.kind == TOKEN_END;
}

/* Only a body in SQL-standard form is parsed, and written again. */
static const char *
reread_function(Asking *self, const char *definition)
{
	Token name = lexer_next(
		lexer_next(lexer_next(lexer_next(lexer_token(definition != NULL ? definition : "")))));

	if (name.kind == TOKEN_END || (lexer_find(definition, "ATOMIC").kind == TOKEN_END &&
								   lexer_find(definition, "RETURN").kind == TOKEN_END))
		return NULL;
	return reread(
		self,
		arena_printf(&self->arena, "%.*s pg_temp%s", (int) (name.start - definition), definition,
					 name.end),
		"SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = pg_my_temp_schema()");
}

static bool
same_function(Asking *self, const char *a, const char *b)
{
	a = reread_function(self, reread_function(self, a));
	b = reread_function(self, reread_function(self, b));
	return a != NULL && b != NULL && strcmp(a, b) == 0;
}

static void
align_field(Asking *self, Description *want, const Description *have, const char *field)
{
	const char *a = desc_text(want, field);
	const char *b = desc_text(have, field);
	DescKind kind = desc_kind(want);
	bool same;

	if (a == NULL || b == NULL || desc_same(want, have, field))
		return;
	if (kind == DESC_VIEW || kind == DESC_MATVIEW)
		same = same_query(self, a, b);
	else if (kind == DESC_FUNCTION)
		same = same_function(self, a, b);
	else
		same = same_clause(self, arena_printf(&self->arena, "(%s)", a),
						   arena_printf(&self->arena, "(%s)", b));
	if (same)
		desc_set(want, field, b);
}

bool
equivalent_align(Conn *target, Description *want, const Description *have, Error *error)
{
	static const char *const fields[] = {"definition", "default", "partition_by"};
	Asking self = {.target = target, .from = "", .error = error};
	DescKind kind = desc_kind(want);
	TableName table = desc_relation(have);

	if (kind == DESC_TRIGGER || kind == DESC_RULE)
		self.from = sql_format(&self.arena, "FROM %T new, %T old", table, table);
	else if (desc_is_table(want) || desc_is_part(want))
		self.from = sql_format(&self.arena, "FROM ONLY %T", table);
	else if (kind == DESC_DOMAIN)
		self.from = sql_format(&self.arena, "FROM CAST(NULL AS %s) value", desc_text(have, "type"));
	for (size_t i = 0; kind != DESC_OTHER && i < lengthof(fields); i++)
	{
		align_field(&self, want, have, fields[i]);
		desc_foreach_member (want, member)
		{
			if (desc_flag(member, fields[i]))
				align_field(&self, member, desc_member(have, member, "name"), fields[i]);
		}
	}
	arena_free(&self.arena);
	return !self.failed;
}
