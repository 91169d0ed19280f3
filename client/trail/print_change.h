/*
 * The change model in the plugin's default format. It is written by hand because jansson cannot
 * keep a number's digits.
 */
#ifndef TRAIL_PRINT_CHANGE_H
#define TRAIL_PRINT_CHANGE_H

#include "stream/change.h"

typedef struct ChangePrinter
{
	FILE *out;
	RelationSet *described;
} ChangePrinter;

extern void change_printer_begin(ChangePrinter *printer, FILE *out);
extern void change_printer_end(ChangePrinter *printer);

/* A line for each begin, change and commit, and for a table before its first change. */
extern void print_batch(ChangePrinter *printer, const Batch *batch);
extern void print_copied_row(FILE *out, const Relation *relation, const Value *row);

extern void print_string(FILE *out, const char *text);
/* The members "schema" and "table". */
extern void print_table_name(FILE *out, TableName table);

#endif
