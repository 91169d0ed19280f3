/*
 * pattern.h
 *		Lists of name patterns, as the include and exclude options take them.
 *
 * A list is comma-separated, and each entry is dotted: schema.table or schema.table.column.
 * An entry without the schema matches in any schema. Outside double quotes, * matches any run
 * of characters and ? matches one; inside them everything is literal and "" is a quote. Letters
 * are never folded. White space round an entry is ignored.
 *
 * The client compiles this too, so that a pattern means the same on both sides. Names are in the
 * database's encoding in the server, and in UTF-8 in the client.
 */
#ifndef WALFERRY_PATTERN_H
#define WALFERRY_PATTERN_H

/* The value is the number of parts in a full entry. */
typedef enum PatternKind
{
	PATTERN_TABLE = 2,
	PATTERN_COLUMN = 3
} PatternKind;

typedef struct PatternList PatternList;

/* Returns NULL for blank text, and for a syntax error; then *problem is a static sentence. */
extern PatternList *pattern_list_parse(const char *text, PatternKind kind, const char **problem);

/* NULL is the empty list. "column" is ignored by table patterns. */
extern bool pattern_list_matches(const PatternList *list, const char *schema, const char *table,
								 const char *column);

extern void pattern_list_free(PatternList *list);

#endif
