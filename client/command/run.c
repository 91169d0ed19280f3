/*
 * walferry run, capture, apply and stream. Their text is the log.
 */
#include "postgres_fe.h"

#include "command/verbs.h"
#include "replication/databases.h"

bool
command_run(const Options *options, Output *output, Error *error)
{
	bool ok = (options->spec.all_databases ? databases_run : replication_run)(&options->spec,
																			  output->part, error);

	/* Its exit code is that of a passing failure, but no restart gets past it. */
	if (!ok && error->kind == ERROR_SLOT_LOST)
		json_add(output->part, "{sb}", "slot_lost", true);
	output_part(output, NULL);
	return ok;
}
