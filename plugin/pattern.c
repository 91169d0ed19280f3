/*
 * pattern.c
 *		Parsing and matching of name patterns.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"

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

typedef struct Parser
{
	const char *option;
	PatternKind kind;
	const char *text;
	const char *next;
	Token *free_token; /* in one array for the whole list, which never outgrows the text */
} Parser;

static void
report_syntax_error(const Parser *parser, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": \"%s\"", parser->option, parser->text),
			 errdetail_internal("%s", detail),
			 errhint("Write a comma-separated list of %s, with double quotes round a name that "
					 "holds a dot, a comma or a wildcard.",
					 parser->kind == PATTERN_TABLE ? "schema.table" : "schema.table.column")));
}

static const char *
skip_space(const char *text)
{
	while (scanner_isspace(*text))
		text++;
	return text;
}

static bool
at_entry_end(const char *text)
{
	text = skip_space(text);
	return *text == ',' || *text == '\0';
}

static void
parse_quoted(Parser *parser)
{
	for (;;)
	{
		char c = *parser->next++;

		if (c == '\0')
			report_syntax_error(parser, "A double quote is not closed.");
		if (c == '"')
		{
			if (*parser->next != '"')
				return;
			parser->next++;
		}
		*parser->free_token++ = (unsigned char) c;
	}
}

static const Token *
parse_part(Parser *parser)
{
	const Token *part = parser->free_token;

	while (*parser->next != '.' && !at_entry_end(parser->next))
	{
		char c = *parser->next++;

		if (c == '"')
			parse_quoted(parser);
		else if (c == '*')
			*parser->free_token++ = TOKEN_ANY_RUN;
		else if (c == '?')
			*parser->free_token++ = TOKEN_ANY_CHARACTER;
		else
			*parser->free_token++ = (unsigned char) c;
	}
	if (parser->free_token == part)
		report_syntax_error(parser, "A name is empty.");
	*parser->free_token++ = TOKEN_END;
	return part;
}

static Pattern *
parse_entry(Parser *parser)
{
	Pattern *pattern = palloc0(sizeof(Pattern));
	const Token *parts[PATTERN_COLUMN];
	int full_count = (int) parser->kind;
	int count = 0;

	parser->next = skip_space(parser->next);
	for (;;)
	{
		parts[count++] = parse_part(parser);
		if (*parser->next != '.')
			break;
		if (count == full_count)
			report_syntax_error(parser, "An entry has too many dots.");
		parser->next++;
	}
	if (count < full_count - 1)
		report_syntax_error(parser, "An entry names no table.");
	parser->next = skip_space(parser->next);

	for (int i = 0; i < count; i++)
		pattern->parts[full_count - count + i] = parts[i];
	return pattern;
}

List *
pattern_parse_list(const char *option, const char *text, PatternKind kind)
{
	Parser parser = {.option = option, .kind = kind, .text = text, .next = text};
	List *patterns = NIL;

	if (*skip_space(text) == '\0')
		return NIL;

	parser.free_token = palloc((strlen(text) + 1) * sizeof(Token));
	do
		patterns = lappend(patterns, parse_entry(&parser));
	while (*parser.next++ == ',');
	return patterns;
}

static const char *
skip_character(const char *name)
{
	return name + strnlen(name, pg_encoding_mblen(GetDatabaseEncoding(), name));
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
pattern_list_matches(const List *patterns, const char *schema, const char *table,
					 const char *column)
{
	for (int i = 0; i < list_length(patterns); i++)
	{
		const Pattern *pattern = list_nth(patterns, i);

		if (part_matches(pattern->parts[0], schema) && part_matches(pattern->parts[1], table) &&
			part_matches(pattern->parts[2], column))
			return true;
	}
	return false;
}
