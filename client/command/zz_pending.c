/*
 * Stand-ins that keep the program linking until every verb has its file. The linker takes a real
 * definition first, since this file comes last in the archive.
 */
#include "postgres_fe.h"

#include "command/verbs.h"

#define PENDING(function)                                                                          \
	__attribute__((weak)) bool function(const Options *options, Error *error)                      \
	{                                                                                              \
		(void) options;                                                                            \
		return error_set(error, "this verb is not built yet");                                     \
	}

PENDING(command_check)
PENDING(command_run)
PENDING(command_status)
PENDING(command_verify)
PENDING(command_resync)
PENDING(command_schema_diff)
PENDING(command_conflicts)
PENDING(command_skip)
PENDING(command_cutover)
PENDING(command_capture)
PENDING(command_apply)
PENDING(command_print_trail)
PENDING(command_prune_trail)
PENDING(command_drop)
