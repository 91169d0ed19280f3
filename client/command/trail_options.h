/*
 * What "capture" and "apply" cannot do for a config that also serves "run".
 */
#ifndef COMMAND_TRAIL_OPTIONS_H
#define COMMAND_TRAIL_OPTIONS_H

#include "command/options.h"

/* Ignoring two-way would send every change round for ever. */
static inline bool
trail_options_check(const Options *options, Error *error)
{
	if (!options->two_way)
		return true;
	error_set_code(error, EXIT_USAGE, "a trail cannot be part of a two-way replication");
	return error_hint(error, "Use \"walferry run\" for both directions.");
}

#endif
