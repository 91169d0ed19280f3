/*
 * The program walferry: reads the command line, runs one verb, and logs its failure.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "command/parse.h"
#include "schema/describe.h"

static bool
run_verb(const VerbSpec *verb, const Options *options, Error *error)
{
	Output output = {.json = options->json, .part = json_object(), .whole = json_object()};
	bool ok;

	interrupt_install();
	ok = verb->run(options, &output, error);
	if (json_object_size(output.whole) > 0)
	{
		json_dumpf(output.whole, stdout,
				   output.indented ? JSON_INDENT(2) : JSON_COMPACT | JSON_REAL_PRECISION(12));
		putchar('\n');
	}
	json_decref(output.part);
	json_decref(output.whole);
	return ok;
}

static bool
answer(const Invocation *invocation, Error *error)
{
	switch (invocation->request)
	{
		case REQUEST_VERB:
			return run_verb(invocation->verb, &invocation->options, error);
		case REQUEST_HELP:
			help_print(invocation->verb);
			break;
		case REQUEST_VERSION:
			printf("walferry " WALFERRY_VERSION "\n");
			break;
		case REQUEST_RECORDER:
			printf(
				"BEGIN ISOLATION LEVEL READ COMMITTED;\n\n%s\nSELECT walferry.recorder_start('');\nCOMMIT;\n\nSELECT walferry.recorder_learn();\n",
				describe_recorder_script());
			break;
		case REQUEST_MAN:
			help_print_man();
			break;
		case REQUEST_COMPLETION:
			help_print_completion();
			break;
	}
	return true;
}

static bool
flush_output(Error *error)
{
	if (fflush(stdout) != 0)
		return error_set(error, "could not write to standard output: %m");
	return !ferror(stdout) || error_set(error, "could not write to standard output");
}

int
main(int argc, char **argv)
{
	Invocation invocation = {0};
	const Options *options = &invocation.options;
	Error error = {0};
	Error output_error;
	bool ok = parse_command_line(argc, argv, &invocation, &error);
	bool written;

	log_configure(options->log_format, options->verbose ? LEVEL_DEBUG : LEVEL_INFO);
	ok = ok && answer(&invocation, &error);
	written = flush_output(&output_error);
	if (!ok)
		log_report(LEVEL_ERROR, &error);
	if (!written)
		log_report(LEVEL_ERROR, &output_error);
	arena_free(&invocation.arena);
	return !written ? error_exit_code(&output_error) : ok ? 0 : error_exit_code(&error);
}
