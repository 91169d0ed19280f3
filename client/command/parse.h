/*
 * The command line. Flags beat the environment, which beats the config file.
 */
#ifndef COMMAND_PARSE_H
#define COMMAND_PARSE_H

#include "command/spec.h"

typedef enum CommandRequest
{
	REQUEST_VERB,
	REQUEST_HELP, /* of the verb, if there is one */
	REQUEST_VERSION,
	REQUEST_RECORDER,
	REQUEST_MAN,
	REQUEST_COMPLETION
} CommandRequest;

typedef struct Invocation
{
	Arena arena; /* holds all that the options point to */
	CommandRequest request;
	const VerbSpec *verb;
	Options options;
} Invocation;

/*
 * Fills in a zeroed invocation; every failure is ERROR_USAGE. Arguments that may hold a password
 * are overwritten in argv, so that the process list does not show them, and no error repeats them.
 */
extern bool parse_command_line(int argc, char **argv, Invocation *invocation, Error *error);

/* Refuses options of a feed that do not go together. */
extern bool check_feed(const VerbSpec *verb, const Options *options, Error *error);

/* The config file: options by the names of their flags, and the mapping. */
/* Sets what the file states. Every failure is ERROR_USAGE, and names file and line. */
extern bool config_read(const char *path, Arena *arena, Options *options, Error *error);

/* The tables of verbs and options, written to stdout for people and for bash. */
/* Without a verb, the list of verbs. */
extern void help_print(const VerbSpec *verb);
extern void help_print_man(void);
extern void help_print_completion(void);

#endif
