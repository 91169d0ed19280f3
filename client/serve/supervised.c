#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "serve/journal.h"
#include "serve/process.h"
#include "serve/supervised.h"

#define STATE_FORMAT 1
#define LONGEST_PAUSE_SECONDS 60
#define ENDING_MICROS (10 * MICROS_PER_SECOND)
/* The figures trail the log, so a complaint is kept until they can have shown its effect. */
#define COMPLAINT_MICROS (3 * MICROS_PER_SECOND)
#define READ_BYTES 65536
#define LONGEST_LINE (256 * 1024)

static const char *const wish_names[] = {"created", "running", "paused", "stopped", "done"};
static const char *const activity_names[] = {"connecting", "silent", "waiting", "copying",
											 "streaming"};

const char *const state_names[STATES] = {"created", "checking", "copying",		"streaming",
										 "paused",	"stopped",	"cutting-over", "done"};

char *
supervised_path(const Supervised *self, const char *file)
{
	return psprintf("%s/%s", self->place.folder, file);
}

bool
supervised_store(const Supervised *self, Error *error)
{
	scoped_text char *path = supervised_path(self, "state.json");
	json_auto_t *state =
		json_pack("{si ss sb sb sb sb sO? sO}", "format", STATE_FORMAT, "wish",
				  wish_names[self->wish], "started", self->started, "begun", self->begun, "fenced",
				  self->fenced, "copied", self->copied, "error", self->error, "jobs", self->jobs);

	return folder_write_json(path, state, error);
}

void
supervised_store_or_warn(const Supervised *self)
{
	Error error;

	if (!supervised_store(self, &error))
		log_report(LEVEL_WARNING, &error);
}

static void
replace_json(json_t **field, json_t *value)
{
	json_decref(*field);
	*field = value;
}

/* The number at the end of a job's id names its files. */
static bool
are_valid_jobs(const json_t *jobs)
{
	foreach_json (job, jobs)
	{
		const char *id = field_text(job, "id");
		const char *dash = id != NULL ? strrchr(id, '-') : NULL;

		if (dash == NULL ||
			strcmp(text_number((int) strtol(dash + 1, NULL, 10)).text, dash + 1) != 0)
			return false;
		if (field_text(job, "verb") == NULL || field_text(job, "state") == NULL)
			return false;
	}
	return true;
}

static bool
load_state(Supervised *self, Error *error)
{
	scoped_text char *path = supervised_path(self, "state.json");
	json_auto_t *state = json_load_file(path, 0, NULL);
	const char *wish =
		are_valid_jobs(json_object_get(state, "jobs")) ? field_text(state, "wish") : NULL;

	if (state == NULL && access(path, F_OK) != 0 && errno == ENOENT)
		return true;
	if (field_number(state, "format") > STATE_FORMAT)
	{
		error_set_kind(error, ERROR_USAGE, "\"%s\" is of a later version of walferry", path);
		return error_hint(error, "Run the walferry that wrote it, or a later one.");
	}
	for (self->wish = 0; wish != NULL && self->wish <= WISH_DONE; self->wish++)
	{
		if (strcmp(wish, wish_names[self->wish]) != 0)
			continue;
		self->started = field_flag(state, "started");
		self->begun = field_flag(state, "begun");
		self->copied = field_flag(state, "copied");
		self->fenced = field_flag(state, "fenced");
		if (self->wish == WISH_STOPPED)
			self->error = json_incref(json_object_get(state, "error"));
		json_array_extend(self->jobs, json_object_get(state, "jobs"));
		return true;
	}
	self->wish = WISH_STOPPED;
	self->started = self->begun = true;
	self->error = json_pack(
		"{ss sn ss}", "cause", "the server's record of this replication cannot be read", "detail",
		"remedy", "If it is to run, and has not been cut over, start it: it goes on where it was.");
	return true;
}

Supervised *
supervised_open(const char *folder, const char *name, const char *program, Error *error)
{
	Supervised *self = pg_malloc0(sizeof(Supervised));
	Arena *arena = &self->arena;

	self->place =
		(SettingsPlace){arena_strdup(arena, name), arena_printf(arena, "%s/%s.yaml", folder, name),
						arena_printf(arena, "%s/%s.d", folder, name)};
	self->program = program;
	self->log = arena_keep(arena, supervised_path(self, "log"));
	self->metrics = arena_keep(arena, supervised_path(self, "metrics"));
	self->jobs = json_array();
	initStringInfo(&self->unread);
	supervised_reload(self);
	if (folder_create(self->place.folder, 0700, error) && load_state(self, error) &&
		file_remove(self->metrics, error))
		return self;
	supervised_free(self);
	return NULL;
}

void
supervised_free(Supervised *self)
{
	json_decref(self->sides);
	json_decref(self->error);
	json_decref(self->jobs);
	json_decref(self->complaint);
	figures_free(&self->figures);
	pfree(self->unread.data);
	arena_free(&self->arena);
	pg_free(self);
}

/* The config goes first: a folder without one is no replication. */
bool
supervised_erase(const Supervised *self, Error *error)
{
	scoped_text char *parent = pg_strdup(self->place.path);

	get_parent_directory(parent);
	return file_remove(self->place.path, error) && folder_sync(parent, error) &&
		   (rmtree(self->place.folder, true) || folder_error(error, "remove", self->place.folder));
}

static void
tell_to_end(Supervised *self)
{
	if (self->pid == 0 || self->kill_at != 0)
		return;
	kill(self->pid, SIGTERM);
	self->kill_at = clock_steady() + ENDING_MICROS;
}

json_t *
supervised_reread(Supervised *self)
{
	Error error;
	json_t *config = settings_show(&self->place, &error);

	replace_json(&self->sides, json_pack("{ss? ss?}", "source", field_text(config, "source"),
										 "target", field_text(config, "target")));
	if (config == NULL)
		json_add(self->sides, "{s{so sn ss}}", "error", "cause", text_to_json(error.message),
				 "detail", "remedy", "Mend the file on the server.");
	return config;
}

void
supervised_reload(Supervised *self)
{
	json_decref(supervised_reread(self));
	tell_to_end(self);
	self->start_at = self->pause_seconds = 0;
}

void
supervised_take_wish(Supervised *self, Wish wish)
{
	self->wish = wish;
	self->started |= wish == WISH_RUNNING;
	self->start_at = self->pause_seconds = 0;
	replace_json(&self->error, NULL);
	replace_json(&self->complaint, NULL);
}

bool
supervised_wish(Supervised *self, Wish wish, Error *error)
{
	Supervised changed = *self;

	changed.error = changed.complaint = NULL;
	supervised_take_wish(&changed, wish);
	if (!supervised_store(&changed, error))
		return false;
	supervised_take_wish(self, wish);
	return true;
}

int
supervised_command(const Supervised *self, Arena *arena, const char *verb, int room,
				   const char ***arguments)
{
	const char *const fixed[] = {self->program,		  verb,		"--config",
								 self->place.path,	  "--name", self->place.name,
								 "--log-format=json", "--json"};

	*arguments = arena_array(arena, const char *, lengthof(fixed) + room + 1);
	memcpy(*arguments, fixed, sizeof(fixed));
	return lengthof(fixed);
}

static void
take_line(Supervised *self, const char *line)
{
	json_auto_t *entry = journal_parse(line);
	json_auto_t *result = field_text(entry, "time") == NULL ? json_loads(line, 0, NULL) : NULL;

	if (json_object_get(result, "signalled") != NULL || field_flag(result, "slot_lost"))
	{
		self->at_its_end = json_is_false(json_object_get(result, "signalled"));
		self->slot_lost = field_flag(result, "slot_lost");
		return;
	}
	journal_append(self->log, line);
	if (!journal_is_error(entry) && strcmp(field_text(entry, "level"), "warning") != 0)
		return;
	replace_json(&self->complaint, journal_to_problem(entry));
	self->complained_at = clock_steady();
}

/* Whether there may be more. */
static bool
read_log(Supervised *self)
{
	StringInfo text = &self->unread;
	char bytes[READ_BYTES];
	ssize_t length = read(self->pipe, bytes, sizeof(bytes));
	char *line;

	if (length <= 0)
		return false;
	appendBinaryStringInfo(text, bytes, (int) length);
	if (text->len > LONGEST_LINE)
		appendStringInfoChar(text, '\n');
	line = text->data;
	for (char *end; (end = memchr(line, '\n', text->data + text->len - line)) != NULL;
		 line = end + 1)
	{
		*end = '\0';
		take_line(self, line);
	}
	text->len -= (int) (line - text->data);
	memmove(text->data, line, text->len + 1);
	return true;
}

static void
note(const Supervised *self, LogLevel level, const char *message)
{
	log_write(level, "%s: %s", self->place.name, message);
	journal_note(self->log, level == LEVEL_INFO ? "info" : "warning", message);
}

static void
pause_before_restart(Supervised *self)
{
	if (clock_steady() - self->started_at > LONGEST_PAUSE_SECONDS * MICROS_PER_SECOND)
		self->pause_seconds = 0;
	self->pause_seconds = Min(Max(2 * self->pause_seconds, 1), LONGEST_PAUSE_SECONDS);
	self->start_at = clock_steady() + self->pause_seconds * MICROS_PER_SECOND;
	self->restarts++;
}

/* As a hot spare, so that it waits for the session of a run that was killed. */
static void
start_run(Supervised *self)
{
	scoped(arena_free) Arena arena = {0};
	const char **arguments;
	int count = supervised_command(self, &arena, "run", 3, &arguments);
	const char *lock = arena_keep(&arena, supervised_path(self, "run.lock"));
	int ends[2];
	Error error;

	if (process_holding(lock) != 0)
		return;
	arguments[count++] = "--standby";
	arguments[count++] = "--metrics-file";
	arguments[count] = self->metrics;
	self->started_at = clock_steady();
	self->at_its_end = self->slot_lost = false;
	if (pipe2(ends, O_CLOEXEC) != 0)
		error_set(&error, "could not create a pipe: %m");
	else
	{
		(void) fcntl(ends[0], F_SETFL, O_NONBLOCK);
		self->pipe = ends[0];
		self->pid = process_start(
			&(ProcessSpec){.arguments = arguments, .output = ends[1], .log = ends[1], .lock = lock},
			&error);
		close(ends[1]);
		if (self->pid != 0)
			return;
		close(ends[0]);
	}
	note(self, LEVEL_WARNING, error.message);
	pause_before_restart(self);
}

static void
run_ended(Supervised *self, int exit_code)
{
	bool asked = self->kill_at != 0;
	scoped_text char *message = NULL;
	Error error;

	while (read_log(self))
		continue;
	close(self->pipe);
	resetStringInfo(&self->unread);
	self->pid = 0;
	self->kill_at = 0;
	figures_clear(&self->figures);
	if (!file_remove(self->metrics, &error))
		log_report(LEVEL_WARNING, &error);
	if (asked || self->wish != WISH_RUNNING)
		return;
	if (self->at_its_end)
	{
		supervised_take_wish(self, WISH_DONE);
		supervised_store_or_warn(self);
		note(self, LEVEL_INFO, "the run has nothing more to do");
		return;
	}
	if (self->complaint == NULL || exit_code == 0 || exit_code > 4)
		replace_json(&self->complaint,
					 json_pack("{ss sn ss ss}", "cause",
							   "the process was ended from outside, or has crashed", "detail",
							   "remedy", "The server starts it again. Nothing is lost.", "time",
							   clock_format(clock_wall()).text));
	json_add(self->complaint, "{si}", "exit_code", exit_code);
	if (self->slot_lost || (exit_code >= 2 && exit_code <= 4))
	{
		self->wish = WISH_STOPPED;
		replace_json(&self->error, json_incref(self->complaint));
		supervised_store_or_warn(self);
		message = psprintf("the run has exited with code %d, and needs a person", exit_code);
	}
	else
	{
		pause_before_restart(self);
		message = psprintf("the run has exited with code %d, and starts again in %d s", exit_code,
						   self->pause_seconds);
	}
	note(self, LEVEL_WARNING, message);
}

static void
look_at_run(Supervised *self)
{
	figures_read(&self->figures, self->metrics);

	/* What follows from a job of the server's own is settled when that ends. */
	if (json_object_get(self->figures.current, "cut_over") != NULL && self->wish == WISH_RUNNING &&
		supervised_job(self) == NULL)
	{
		supervised_take_wish(self, WISH_DONE);
		supervised_store_or_warn(self);
		note(self, LEVEL_INFO, "a cutover from outside the server has succeeded");
	}
	if (self->figures.activity >= ACTIVITY_COPYING &&
		clock_steady() - self->complained_at > COMPLAINT_MICROS)
		replace_json(&self->complaint, NULL);
	if (self->figures.activity == ACTIVITY_STREAMING
			? !self->copied
			: self->figures.activity == ACTIVITY_COPYING && !self->begun)
	{
		self->begun = true;
		self->copied |= self->figures.activity == ACTIVITY_STREAMING;
		supervised_store_or_warn(self);
	}
}

void
supervised_tend(Supervised *self, bool may_run, bool look)
{
	bool wanted = may_run && self->wish == WISH_RUNNING;
	int exit_code;

	if (self->pid == 0)
	{
		if (wanted && clock_steady() >= self->start_at)
			start_run(self);
		return;
	}
	if (!wanted)
		tell_to_end(self);
	read_log(self);
	if (process_ended(self->pid, &exit_code))
		run_ended(self, exit_code);
	else if (self->kill_at != 0 && clock_steady() > self->kill_at)
		kill(self->pid, SIGKILL);
	else if (look)
		look_at_run(self);
}

json_t *
supervised_job(const Supervised *self)
{
	json_t *last = json_array_get(self->jobs, json_array_size(self->jobs) - 1);

	return json_is_null(json_object_get(last, "ended")) ? last : NULL;
}

const char *
supervised_state(const Supervised *self)
{
	const json_t *job = supervised_job(self);
	const json_t *options = json_object_get(job, "options");
	const char *verb = job != NULL ? field_text(job, "verb") : "";

	if (strcmp(verb, "cutover") == 0 && !field_flag(options, "rehearse") &&
		!field_flag(options, "unfence"))
		return "cutting-over";
	if (self->wish == WISH_CREATED && strcmp(verb, "check") == 0)
		return "checking";
	if (self->wish != WISH_RUNNING)
		return wish_names[self->wish];
	return self->copied && self->figures.activity != ACTIVITY_COPYING ? "streaming" : "copying";
}

json_t *
supervised_describe(const Supervised *self)
{
	bool running = self->wish == WISH_RUNNING;
	bool troubled = running && self->figures.activity < ACTIVITY_COPYING;
	json_t *object =
		json_pack("{ss ss ss? sO? sI ss?}", "name", self->place.name, "state",
				  supervised_state(self), "activity",
				  !running		   ? NULL
				  : self->pid == 0 ? "restarting"
								   : activity_names[self->figures.activity],
				  "error", troubled ? self->complaint : self->error, "restarts",
				  (json_int_t) self->restarts, "job", field_text(supervised_job(self), "id"));

	if (self->fenced && supervised_job(self) == NULL &&
		json_is_null(json_object_get(object, "error")))
		json_add(object, "{s{ss sn ss}}", "error", "cause",
				 "a cutover has failed, and the source may still refuse writes", "detail", "remedy",
				 "Repeat the cutover, or lift its fence with the job cutover and \"unfence\".");
	json_object_update(object, self->sides);
	figures_describe(&self->figures, object);
	return object;
}
