/*
 * pattern.c
 *		Parsing and matching of name patterns.
 */
#ifndef FRONTEND
#include "postgres.h"

#include "mb/pg_wchar.h"
#else
#include "postgres_fe.h"
#endif

#include "pattern.h"

/* A byte that stands for itself, or one of the marks below. */
typedef int16 Token;

enum
{
	TOKEN_END = 0,
	TOKEN_ANY_RUN = -1,
	TOKEN_ANY_CHARACTER = -2
};

typedef struct Pattern
{
	const Token *parts[PATTERN_COLUMN]; /* schema, table, column; NULL matches anything */
} Pattern;

struct PatternList
{
	Token *tokens; /* of every part; there are never more than the text has bytes */
	int count;
	Pattern patterns[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct Parser
{
	PatternKind kind;
	const char *next;
	Token *free_token;
	const char *problem;
} Parser;

static bool
fail(Parser *parser, const char *problem)
{
	parser->problem = problem;
	return false;
}

static const char *
skip_space(const char *text)
{
	return text + strspn(text, " \t\n\r\f\v");
}

static bool
at_entry_end(const char *text)
{
	text = skip_space(text);
	return *text == ',' || *text == '\0';
}

static bool
parse_quoted(Parser *parser)
{
	for (;;)
	{
		char c = *parser->next++;

		if (c == '\0')
			return fail(parser, "A double quote is not closed.");
		if (c == '"')
		{
			if (*parser->next != '"')
				return true;
			parser->next++;
		}
		*parser->free_token++ = (unsigned char) c;
	}
}

static bool
parse_part(Parser *parser)
{
	const Token *part = parser->free_token;

	while (*parser->next != '.' && !at_entry_end(parser->next))
	{
		char c = *parser->next++;

		if (c == '*')
			*parser->free_token++ = TOKEN_ANY_RUN;
		else if (c == '?')
			*parser->free_token++ = TOKEN_ANY_CHARACTER;
		else if (c != '"')
			*parser->free_token++ = (unsigned char) c;
		else if (!parse_quoted(parser))
			return false;
	}
	if (parser->free_token == part)
		return fail(parser, "A name is empty.");
	*parser->free_token++ = TOKEN_END;
	return true;
}

static bool
parse_entry(Parser *parser, Pattern *pattern)
{
	const Token *parts[PATTERN_COLUMN];
	int full_count = (int) parser->kind;
	int count = 0;

	parser->next = skip_space(parser->next);
	for (;;)
	{
		parts[count++] = parser->free_token;
		if (!parse_part(parser))
			return false;
		if (*parser->next != '.')
			break;
		if (count == full_count)
			return fail(parser, "An entry has too many dots.");
		parser->next++;
	}
	if (count < full_count - 1)
		return fail(parser, "An entry names no table.");
	parser->next = skip_space(parser->next);

	for (int i = 0; i < count; i++)
		pattern->parts[full_count - count + i] = parts[i];
	return true;
}

PatternList *
pattern_list_parse(const char *text, PatternKind kind, const char **problem)
{
	Parser parser = {.kind = kind, .next = text};
	size_t most_entries = 1;
	PatternList *list;

	*problem = NULL;
	if (*skip_space(text) == '\0')
		return NULL;

	for (const char *c = text; *c != '\0'; c++)
		if (*c == ',')
			most_entries++;
	list = palloc0(offsetof(PatternList, patterns) + most_entries * sizeof(Pattern));
	list->tokens = parser.free_token = palloc((strlen(text) + 1) * sizeof(Token));

	while (parse_entry(&parser, &list->patterns[list->count++]))
		if (*parser.next++ != ',')
			return list;

	*problem = parser.problem;
	pattern_list_free(list);
	return NULL;
}

void
pattern_list_free(PatternList *list)
{
	if (list == NULL)
		return;
	pfree(list->tokens);
	pfree(list);
}

static const char *
skip_character(const char *name)
{
#ifndef FRONTEND
	return name + strnlen(name, pg_encoding_mblen(GetDatabaseEncoding(), name));
#else
	do
		name++;
	while (((unsigned char) *name & 0xC0) == 0x80);
	return name;
#endif
}

/* Only the latest * ever needs to take more, so the time is at most quadratic. */
static bool
part_matches(const Token *token, const char *name)
{
	const Token *after_run = NULL;
	const char *run_end = NULL;

	if (token == NULL)
		return true;

	while (*name != '\0')
	{
		if (*token == TOKEN_ANY_RUN)
		{
			after_run = ++token;
			run_end = name;
		}
		else if (*token == TOKEN_ANY_CHARACTER)
		{
			token++;
			name = skip_character(name);
		}
		else if (*token == (unsigned char) *name)
		{
			token++;
			name++;
		}
		else if (after_run != NULL)
		{
			token = after_run;
			name = run_end = skip_character(run_end);
		}
		else
			return false;
	}
	while (*token == TOKEN_ANY_RUN)
		token++;
	return *token == TOKEN_END;
}

bool
pattern_list_matches(const PatternList *list, const char *schema, const char *table,
					 const char *column)
{
	for (int i = 0; list != NULL && i < list->count; i++)
	{
		const Pattern *pattern = &list->patterns[i];

		if (part_matches(pattern->parts[0], schema) && part_matches(pattern->parts[1], table) &&
			part_matches(pattern->parts[2], column))
			return true;
	}
	return false;
}
