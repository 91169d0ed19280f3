/*
 * The verb "schema-diff".
 */
#include "postgres_fe.h"

#include "command/verbs.h"

bool
command_schema_diff(const Options *options pg_attribute_unused(), Error *error)
{
	return error_set(error, "this build cannot compare schemas");
}
