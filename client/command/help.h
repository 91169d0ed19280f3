/*
 * The tables of verbs and options, written to stdout for people and for bash.
 */
#ifndef COMMAND_HELP_H
#define COMMAND_HELP_H

#include "command/spec.h"

/* Without a verb, the list of verbs. */
extern void help_print(const VerbSpec *verb);
extern void help_print_man(void);
extern void help_print_completion(void);

#endif
