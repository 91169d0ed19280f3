/*
 * One entry point per verb. It gets options that have what it needs, has the engine fill in a
 * result, and returns false with the error for main() to log.
 */
#ifndef COMMAND_VERBS_H
#define COMMAND_VERBS_H

#include "command/options.h"

/* A verb's result. It comes in parts, so that text can be printed as the work goes on. */
typedef struct Output
{
	bool json;
	bool indented;
	json_t *part;			 /* for the verb to fill in */
	json_t *whole;			 /* which main() prints with --json */
	const char *database;	 /* which the part is about, of all; or NULL */
	char shown[NAMEDATALEN]; /* the last one that the text has named */
} Output;

/* Unless the part is empty: prints it as text, or adds it to the whole. Then it starts another. */
extern void output_part(Output *output, void (*print)(const json_t *part));

typedef bool (*Verb)(const Options *options, Output *output, Error *error);

/* Runs a verb for each database of the specification, whatever becomes of the others. */
extern bool output_each_database(const Options *options, Verb verb, Output *output, Error *error);

/* A line of text in which control characters are escaped. */
extern void print_line(const char *prefix, const char *text);

/* The text of verify's result. */
extern void verify_print(const json_t *report);

/* The text of "schema" and "left_behind" in a result. */
extern void verify_print_catalog(const json_t *result);

extern bool command_check(const Options *options, Output *output, Error *error);
extern bool command_status(const Options *options, Output *output, Error *error);
extern bool command_verify(const Options *options, Output *output, Error *error);
extern bool command_resync(const Options *options, Output *output, Error *error);
extern bool command_schema_diff(const Options *options, Output *output, Error *error);
extern bool command_conflicts(const Options *options, Output *output, Error *error);
extern bool command_skip(const Options *options, Output *output, Error *error);
extern bool command_cutover(const Options *options, Output *output, Error *error);
extern bool command_print_trail(const Options *options, Output *output, Error *error);
extern bool command_prune_trail(const Options *options, Output *output, Error *error);
extern bool command_drop(const Options *options, Output *output, Error *error);
extern bool command_serve(const Options *options, Output *output, Error *error);

/* Also "capture", "apply" and "stream", which differ only in the sides that their options have. */
extern bool command_run(const Options *options, Output *output, Error *error);

/* The server's CommandCheck. */
extern bool command_line_check(const char *const *arguments, Error *error);

#endif
