/*
 * The program walferry: reads the command line, runs one verb, and logs its failure.
 */
#include "postgres_fe.h"

#include "base/interrupt.h"
#include "command/help.h"
#include "command/parse.h"

/* PENDING: makes the linker look for the real functions before it reaches zz_pending.c. */
#include "command/config.h"
#include "command/preflight.h"
#include "command/verbs.h"
void (*const pending_references[])(void) = {
	(void (*)(void)) command_check,			  (void (*)(void)) command_run,
	(void (*)(void)) command_status,		  (void (*)(void)) command_verify,
	(void (*)(void)) command_resync,		  (void (*)(void)) command_schema_diff,
	(void (*)(void)) command_conflicts,		  (void (*)(void)) command_skip,
	(void (*)(void)) command_cutover,		  (void (*)(void)) command_capture,
	(void (*)(void)) command_apply,			  (void (*)(void)) command_print_trail,
	(void (*)(void)) command_prune_trail,	  (void (*)(void)) command_drop,
	(void (*)(void)) mapping_pattern_problem, (void (*)(void)) preflight_run};
/* END PENDING */

static bool
run_verb(const VerbSpec *verb, const Options *options, Error *error)
{
	conn_set_timeout(options->network_timeout);
	interrupt_install();
	return verb->run(options, error);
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
	if (!written)
		return EXIT_FAILED;
	return ok ? EXIT_DONE : (int) Max(error.code, EXIT_FAILED);
}
