/*
 * walferry serve
 */
#include "postgres_fe.h"

#include "command/parse.h"

bool
command_line_check(const char *const *arguments, Error *error)
{
	Invocation invocation = {0};
	int count = 0;
	char **copies;
	bool ok;

	while (arguments[count] != NULL)
		count++;
	copies = arena_array(&invocation.arena, char *, count + 1);
	for (int i = 0; i < count; i++)
		copies[i] = arena_strdup(&invocation.arena, arguments[i]);
	ok = parse_command_line(count, copies, &invocation, error);
	arena_free(&invocation.arena);
	return ok;
}

bool
command_serve(const Options *options, Output *output pg_attribute_unused(), Error *error)
{
	return serve_run(&options->serve, command_line_check, error);
}
