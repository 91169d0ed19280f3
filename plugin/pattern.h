/*
 * pattern.h
 *		Lists of name patterns, as the include and exclude options take them.
 *
 * A list is comma-separated, and each entry is dotted: schema.table or schema.table.column.
 * An entry without the schema matches in any schema. Outside double quotes, * matches any run
 * of characters and ? matches one; inside them everything is literal and "" is a quote. Letters
 * are never folded. White space round an entry is ignored.
 */
#ifndef WALFERRY_PATTERN_H
#define WALFERRY_PATTERN_H

#include "nodes/pg_list.h"

/* The value is the number of parts in a full entry. */
typedef enum PatternKind
{
	PATTERN_TABLE = 2,
	PATTERN_COLUMN = 3
} PatternKind;

/* Returns NIL for blank text. A syntax error is raised in the name of the option. */
extern List *pattern_parse_list(const char *option, const char *text, PatternKind kind);

/* "column" is ignored by table patterns. */
extern bool pattern_list_matches(const List *patterns, const char *schema, const char *table,
								 const char *column);

#endif
