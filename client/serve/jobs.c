#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "serve/jobs.h"
#include "serve/journal.h"
#include "serve/process.h"

#define JOBS_KEPT 20
#define LOG_ENTRIES 200
#define MOST_TABLES 1000

/* None names a program. */
static const struct
{
	const char *verb;
	const char *options;
} open_options[] = {
	{"verify", " tables schema repair "},
	{"resync", " tables merge "},
	{"skip", " lsn "},
	{"schema-diff", " apply drop "},
	{"cutover",
	 " fence unfence reverse no-verify accept-differences strict rehearse max-downtime matviews "}};

static char *
job_path(const Supervised *owner, const json_t *job, const char *ending)
{
	return psprintf("%s/job%s.%s", owner->place.folder, strrchr(field_text(job, "id"), '-'),
					ending);
}

static bool
check_option(const char *verb, const char *key, Error *error)
{
	scoped_text char *word = psprintf(" %s ", key);
	const char *known = " none ";

	foreach_item (entry, open_options, lengthof(open_options))
	{
		if (strcmp(entry->verb, verb) != 0)
			continue;
		known = entry->options;
		if (strchr(key, ' ') == NULL && strstr(known, word) != NULL)
			return true;
	}
	error_set_kind(error, ERROR_USAGE, "the job \"%s\" has no option \"%.*s\"", verb,
				   text_clip(key, NAMEDATALEN), key);
	return error_hint(error, "It takes:%.*s.", (int) strlen(known) - 1, known);
}

static bool
add_tables(const json_t *tables, const char **arguments, Error *error)
{
	bool ok = tables == NULL || (json_is_array(tables) && json_array_size(tables) <= MOST_TABLES);

	*arguments++ = "--";
	foreach_json (table, ok ? tables : NULL)
		ok = (*arguments++ = json_string_value(table)) != NULL && ok;
	if (!ok)
		error_set_kind(error, ERROR_USAGE, "\"tables\" must list at most %d patterns", MOST_TABLES);
	return ok || error_hint(error, "Write it as [\"public.orders\"].");
}

static const char **
make_command(const Supervised *owner, Arena *arena, const char *verb, json_t *options, Error *error)
{
	const char **arguments;
	int count = supervised_command(owner, arena, verb,
								   (int) json_object_size(options) + MOST_TABLES + 1, &arguments);
	const char *key;
	json_t *value;

	json_object_foreach (options, key, value)
	{
		scoped_text char *literal = json_dumps(value, JSON_ENCODE_ANY);

		if (!check_option(verb, key, error))
			return NULL;
		if (strcmp(key, "tables") == 0)
			continue;

		/* What follows from a job goes by its options, so a switch has only one spelling. */
		if (json_is_boolean(value) ==
			(strstr(" lsn max-downtime matviews ", arena_printf(arena, " %s ", key)) != NULL))
		{
			error_set_kind(error, ERROR_USAGE,
						   json_is_boolean(value) ? "\"%s\" needs a value"
												  : "\"%s\" must be true or false",
						   key);
			error_hint(error, "See /api/v1/openapi.json.");
			return NULL;
		}
		arguments[count++] = arena_printf(
			arena, "--%s=%s", key, json_is_string(value) ? json_string_value(value) : literal);
	}
	return add_tables(json_object_get(options, "tables"), arguments + count, error) ? arguments
																					: NULL;
}

static bool
forget_old_jobs(Supervised *owner, Error *error)
{
	while (json_array_size(owner->jobs) >= JOBS_KEPT)
	{
		scoped_text char *result = job_path(owner, json_array_get(owner->jobs, 0), "json");
		scoped_text char *log = job_path(owner, json_array_get(owner->jobs, 0), "log");

		if (!file_remove(result, error) || !file_remove(log, error))
			return false;
		json_array_remove(owner->jobs, 0);
	}
	return true;
}

static int
create_file(const Supervised *owner, const json_t *job, const char *ending, Error *error)
{
	scoped_text char *path = job_path(owner, job, ending);
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		folder_error(error, "create", path);
	return fd;
}

bool
job_start(Supervised *owner, const char *verb, json_t *options, CommandCheck check, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	const json_t *last = json_array_get(owner->jobs, json_array_size(owner->jobs) - 1);
	long number = last != NULL ? strtol(strrchr(field_text(last, "id"), '-') + 1, NULL, 10) + 1 : 1;
	ProcessSpec spec = {.arguments = make_command(owner, &arena, verb, options, error),
						.output = -1,
						.log = -1,
						.lock = arena_keep(&arena, supervised_path(owner, "job.lock")),
						.outlives = true};
	json_t *job;
	bool ok;

	if (spec.arguments == NULL || !check(spec.arguments, error) || !forget_old_jobs(owner, error))
		return false;
	job = json_pack("{ss ss ss sO ss ss sn sn}", "id",
					arena_printf(&arena, "%s-%ld", owner->place.name, number), "replication",
					owner->place.name, "verb", verb, "options", options, "state", "running",
					"started", clock_format(clock_wall()).text, "ended", "exit_code");
	json_array_append_new(owner->jobs, job);
	ok = (spec.output = create_file(owner, job, "json", error)) >= 0 &&
		 (spec.log = create_file(owner, job, "log", error)) >= 0 &&
		 supervised_store(owner, error) && (owner->job_pid = process_start(&spec, error)) != 0;
	if (spec.output >= 0)
		close(spec.output);
	if (spec.log >= 0)
		close(spec.log);
	if (!ok)
		json_array_remove(owner->jobs, json_array_size(owner->jobs) - 1);
	return ok;
}

static json_t *
load_result(const Supervised *owner, const json_t *job)
{
	scoped_text char *path = job_path(owner, job, "json");

	return json_load_file(path, JSON_ALLOW_NUL, NULL);
}

static json_t *
read_log(const Supervised *owner, const json_t *job, int limit, Error *error)
{
	scoped_text char *path = job_path(owner, job, "log");

	return journal_read(path, NULL, 0, limit, error);
}

/* A verb prints its result as it ends, and then logs its error if it has one. */
static bool
has_succeeded_unseen(const Supervised *owner, const json_t *job)
{
	Error unused;
	json_auto_t *result = load_result(owner, job);
	json_auto_t *log = read_log(owner, job, 1, &unused);

	return result != NULL && log != NULL && !journal_is_error(json_array_get(log, 0)) &&
		   !json_is_false(json_object_get(result, "ready"));
}

static Wish
wish_after(const Supervised *owner, const json_t *job)
{
	const json_t *options = json_object_get(job, "options");
	const char *verb = field_text(job, "verb");

	if (strcmp(verb, "cutover") == 0 && field_flag(options, "unfence"))
		return owner->wish == WISH_DONE ? WISH_PAUSED : owner->wish;
	if (strcmp(verb, "cutover") == 0 && !field_flag(options, "rehearse"))
		return WISH_DONE;
	if (owner->wish == WISH_STOPPED &&
		(strcmp(verb, "skip") == 0 || strcmp(verb, "resync") == 0 || field_flag(options, "apply")))
		return WISH_RUNNING;
	return owner->wish;
}

/* A cutover that fails says whether its fence is up, unless it is killed. */
static bool
may_be_fenced(const Supervised *owner, const json_t *job, bool succeeded)
{
	const json_t *options = json_object_get(job, "options");
	json_auto_t *result = NULL;

	if (strcmp(field_text(job, "verb"), "cutover") != 0 || field_flag(options, "rehearse"))
		return owner->fenced;
	result = load_result(owner, job);
	return !succeeded && (owner->fenced || field_flag(options, "fence")) &&
		   !json_is_false(json_object_get(result, "fenced"));
}

void
job_tend(Supervised *owner)
{
	json_t *job = supervised_job(owner);
	scoped_text char *lock = job != NULL ? supervised_path(owner, "job.lock") : NULL;
	scoped_text char *message = NULL;
	int exit_code = 0;
	bool succeeded;

	if (job == NULL || (owner->job_pid != 0 ? !process_ended(owner->job_pid, &exit_code)
											: process_holding(lock) != 0))
		return;
	succeeded = owner->job_pid != 0 ? exit_code == 0 : has_succeeded_unseen(owner, job);
	json_add(job, "{ss ss so}", "state", succeeded ? "succeeded" : "failed", "ended",
			 clock_format(clock_wall()).text, "exit_code",
			 owner->job_pid != 0 ? json_integer(exit_code) : json_null());
	owner->job_pid = 0;
	owner->fenced = may_be_fenced(owner, job, succeeded);

	/* Whether or not it can be stored: after a cutover the run must end. */
	if (succeeded && wish_after(owner, job) != owner->wish)
		supervised_take_wish(owner, wish_after(owner, job));
	supervised_store_or_warn(owner);
	message = psprintf("the job %s (%s) has %s", field_text(job, "id"), field_text(job, "verb"),
					   field_text(job, "state"));
	log_info("%s", message);
	journal_note(owner->log, "info", message);
}

void
job_cancel(const Supervised *owner)
{
	scoped_text char *lock = supervised_path(owner, "job.lock");
	pid_t pid = owner->job_pid != 0 ? owner->job_pid : process_holding(lock);

	if (pid > 0)
		kill(pid, SIGTERM);
}

json_t *
job_find(const Supervised *owner, const char *id)
{
	foreach_json (job, owner->jobs)
	{
		if (strcmp(field_text(job, "id"), id) == 0)
			return job;
	}
	return NULL;
}

json_t *
job_describe(const Supervised *owner, json_t *job, Error *error)
{
	json_t *log = read_log(owner, job, LOG_ENTRIES, error);
	const json_t *last = json_array_get(log, 0);
	const char *state = field_text(job, "state");
	json_t *problem = NULL;
	json_t *described;

	if (log == NULL)
		return NULL;
	if (strcmp(state, "failed") == 0)
		problem = journal_is_error(last)
					  ? journal_to_problem(last)
					  : json_pack("{ss sn ss}", "cause", "the job was ended before it had a result",
								  "detail", "remedy", "Start it again.");
	described = json_copy(job);
	json_add(described, "{so? so? so}", "result",
			 strcmp(state, "running") != 0 ? load_result(owner, job) : NULL, "error", problem,
			 "log", log);
	return described;
}
