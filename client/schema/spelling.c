#include "postgres_fe.h"

#include "schema/spelling.h"
#include "base/hash.h"

/* In quotes, it would be a column. */
static bool
is_boolean(Token token)
{
	return lexer_is(token, "true") || lexer_is(token, "false");
}

/* A string that holds the name of an object, as in nextval('public.s'::regclass). */
static bool
is_object_literal(Token token)
{
	Token next = lexer_next(token);

	return token.kind == TOKEN_STRING && lexer_is(next, "::") &&
		   lexer_is(lexer_next(next), "regclass");
}

static bool
same_without_quotes(Token a, Token b)
{
	for (;; a.start++, b.start++)
	{
		a.start += strspn(a.start, "\"");
		b.start += strspn(b.start, "\"");
		if (a.start >= a.end || b.start >= b.end || *a.start != *b.start)
			return a.start >= a.end && b.start >= b.end;
	}
}

bool
spelling_same_token(Token a, Token b)
{
	if (a.end - a.start == b.end - b.start && memcmp(a.start, b.start, a.end - a.start) == 0)
		return true;
	if (a.kind == TOKEN_NAME && b.kind == TOKEN_NAME)
		return !is_boolean(a) && !is_boolean(b) &&
			   strcmp(lexer_name(a).text, lexer_name(b).text) == 0;
	return is_object_literal(a) && is_object_literal(b) && same_without_quotes(a, b);
}

bool
spelling_same_sql(const char *left, const char *right)
{
	Token a = lexer_token(left);
	Token b = lexer_token(right);

	while (a.kind != TOKEN_END && spelling_same_token(a, b))
	{
		a = lexer_next(a);
		b = lexer_next(b);
	}
	return a.kind == TOKEN_END && b.kind == TOKEN_END;
}

const char *
spelling_unquoted(Arena *arena, const char *text)
{
	char *bare = arena_alloc0(arena, strlen(text) + 1);

	for (char *end = bare; *text != '\0'; text++)
	{
		if (*text != '"')
			*end++ = *text;
	}
	return bare;
}
/* The exceptions are the keywords that a server writes in lower case: in types and constants. */
static const char keywords_query[] =
	"SELECT word FROM pg_catalog.pg_get_keywords() WHERE catcode <> 'U' AND word <> ALL ("
	"'{bigint,bit,boolean,character,false,integer,interval,numeric,on,precision,real,smallint,time,"
	"timestamp,to,true,with}')";

static bool
load_keywords(Conn *conn, Error *error)
{
	scoped_result PGresult *words = conn_select(conn, error, keywords_query);

	if (words == NULL)
		return false;
	conn->keywords = hash_create();
	for (int row = 0; row < PQntuples(words); row++)
		*hash_put(conn->keywords, PQgetvalue(words, row, 0), PQgetlength(words, row, 0)) = conn;
	return true;
}

/* It has never had an effect there: such a table has no rows, and its partitions do not inherit it.
 */
static bool
is_unlogged_of_partitioned(Token token)
{
	if (!lexer_is(token, "UNLOGGED") || !lexer_is(lexer_next(token), "TABLE"))
		return false;
	while (token.kind != TOKEN_END && !lexer_is(token, ";") &&
		   !(lexer_is(token, "PARTITION") && lexer_is(lexer_next(token), "BY")))
		token = lexer_next(token);
	return lexer_is(token, "PARTITION");
}

char *
spelling_for_server(Conn *conn, const char *sql, Error *error)
{
	const char *copied = sql;
	StringInfoData out;

	if (conn->keywords == NULL && !load_keywords(conn, error))
		return NULL;
	initStringInfo(&out);
	for (Token token = lexer_token(sql); token.kind != TOKEN_END; token = lexer_next(token))
	{
		bool quoted = token.kind == TOKEN_NAME &&
					  hash_get(conn->keywords, token.start, token.end - token.start) != NULL;

		if (!quoted && !(conn->version >= 180000 && is_unlogged_of_partitioned(token)))
			continue;
		appendBinaryStringInfo(&out, copied, (int) (token.start - copied));
		if (quoted)
			sql_append_name(&out, lexer_name(token).text);
		copied = token.end;
	}
	appendStringInfoString(&out, copied);
	return out.data;
}
