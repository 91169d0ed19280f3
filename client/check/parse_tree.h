/*
 * Reads what a WHERE clause is made of from a query's parse tree, as debug_print_parse logs it.
 */
#ifndef CHECK_PARSE_TREE_H
#define CHECK_PARSE_TREE_H

#include "lib/stringinfo.h"

/* Set the first, and zero the rest. The lists are array parameters. */
typedef struct ExpressionParts
{
	bool published; /* so it must do with what a publication allows */
	const char *at; /* in the tree */
	StringInfoData functions;
	StringInfoData printed; /* the types whose output and input functions a cast calls */
	StringInfoData read;
	StringInfoData columns;
	const char *refused; /* what it has that no row filter may, or NULL */
	bool has_time;		 /* a constant of a type that may hold a time */
} ExpressionParts;

extern void parse_tree_read_where(const char *tree, ExpressionParts *parts);
extern void parse_tree_free(ExpressionParts *parts);

#endif
