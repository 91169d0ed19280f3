/*
 * The object of "status --json", put into words on stdout.
 */
#ifndef COMMAND_STATUS_TEXT_H
#define COMMAND_STATUS_TEXT_H

#include <jansson.h>

extern void status_print(const json_t *status);

#endif
