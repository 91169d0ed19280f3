/*
 * walferry print-trail
 */
#include "postgres_fe.h"

#include "command/verbs.h"
#include "trail/print.h"

bool
command_print_trail(const Options *options, Error *error)
{
	Trail trail = {.folder = options->trail};
	uint64 oldest;

	return trail_identify(&trail, &oldest, error) == SEGMENT_OK &&
		   trail_print(&trail, oldest, stdout, error);
}
