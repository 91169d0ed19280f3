#include "postgres_fe.h"

#include <dirent.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "serve/jobs.h"
#include "serve/supervisor.h"

#define LONGEST_NAME 48
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define LOOK_MICROS (500 * MICROS_PER_MS)
#define ENDING_TICK_MICROS 10000

/* As for --name, which leaves nothing that has a meaning in a path. */
static bool
is_name_before(const char *text, const char *ending)
{
	size_t length = strspn(text, NAME_CHARACTERS);

	return length > 0 && length <= LONGEST_NAME && strcmp(text + length, ending) == 0;
}

Supervised *
supervisor_find(const Supervisor *self, const char *name)
{
	for (int i = 0; i < self->count; i++)
	{
		if (strcmp(self->all[i]->place.name, name) == 0)
			return self->all[i];
	}
	return NULL;
}

static Supervised *
open_one(const Supervisor *self, const char *name, Error *error)
{
	if (self->count < MOST_REPLICATIONS)
		return supervised_open(self->folder, name, self->program, error);
	error_set_kind(error, ERROR_IN_USE, "a server holds at most %d replications",
				   MOST_REPLICATIONS);
	error_hint(error, "Drop one that is done, or start a second server with another --dir.");
	return NULL;
}

static void
add(Supervisor *self, Supervised *one)
{
	int place = self->count++;

	for (; place > 0 && strcmp(self->all[place - 1]->place.name, one->place.name) > 0; place--)
		self->all[place] = self->all[place - 1];
	self->all[place] = one;
}

bool
supervisor_scan(Supervisor *self, Error *error)
{
	DIR *folder = opendir(self->folder);
	bool ok = true;

	if (folder == NULL)
		return folder_error(error, "read", self->folder);
	for (const struct dirent *entry; ok && (entry = readdir(folder)) != NULL;)
	{
		scoped_text char *name = pnstrdup(entry->d_name, strcspn(entry->d_name, "."));
		Supervised *one;

		if (!is_name_before(entry->d_name, ".yaml") || supervisor_find(self, name) != NULL)
			continue;
		ok = (one = open_one(self, name, error)) != NULL;
		if (ok)
			add(self, one);
	}
	closedir(folder);
	return ok;
}

static bool
check_new_name(Supervisor *self, const char *name, Error *error)
{
	if (name == NULL || !is_name_before(name, ""))
	{
		error_set_kind(error, ERROR_USAGE, "the replication needs a valid \"name\"");
		return error_hint(error, "Use at most %d lower-case letters, digits and underscores.",
						  LONGEST_NAME);
	}
	if (!supervisor_scan(self, error))
		return false;
	if (supervisor_find(self, name) == NULL)
		return true;
	error_set_kind(error, ERROR_IN_USE, "there is a replication \"%s\" already", name);
	return error_hint(error, "Choose another name.");
}

Supervised *
supervisor_create(Supervisor *self, json_t *config, Error *error)
{
	const char *name = field_text(config, "name");
	scoped_text char *leftover = NULL;
	Supervised *one;
	Error second;

	if (!check_new_name(self, name, error))
		return NULL;

	/* A crash in the removal of a namesake may have left its wish behind. */
	leftover = psprintf("%s/%s.d", self->folder, name);
	if ((access(leftover, F_OK) == 0 && !rmtree(leftover, true) &&
		 !folder_error(error, "remove", leftover)) ||
		(one = open_one(self, name, error)) == NULL)
		return NULL;
	if (settings_store(&one->place, config, self->spec->allow_sockets, self->check, error))
	{
		supervised_reload(one);
		add(self, one);
		return one;
	}
	if (!supervised_erase(one, &second))
		log_report(LEVEL_WARNING, &second);
	supervised_free(one);
	return NULL;
}

bool
supervisor_forget(Supervisor *self, Supervised *one, Error *error)
{
	int kept = 0;

	if (!supervised_erase(one, error))
		return false;
	for (int i = 0; i < self->count; i++)
	{
		if (self->all[i] != one)
			self->all[kept++] = self->all[i];
	}
	self->count = kept;
	supervised_free(one);
	return true;
}

/* Jobs first: a cutover that has ended while there was no server keeps the run from starting. */
void
supervisor_tend(Supervisor *self)
{
	bool look = clock_steady() >= self->look_at;

	if (look)
		self->look_at = clock_steady() + LOOK_MICROS;
	for (int i = 0; i < self->count; i++)
	{
		job_tend(self->all[i]);
		supervised_tend(self->all[i], true, look);
	}
}

void
supervisor_end(Supervisor *self)
{
	for (bool running = true; running; pg_usleep(ENDING_TICK_MICROS))
	{
		running = false;
		for (int i = 0; i < self->count; i++)
		{
			supervised_tend(self->all[i], false, false);
			running |= self->all[i]->pid != 0;
		}
	}
	for (int i = 0; i < self->count; i++)
	{
		if (supervised_job(self->all[i]) != NULL)
			log_info("the job %s goes on", field_text(supervised_job(self->all[i]), "id"));
		supervised_free(self->all[i]);
	}
	self->count = 0;
}

void
supervisor_append_metrics(const Supervisor *self, StringInfo out)
{
	json_auto_t *families = json_object();

	appendStringInfoString(out, "# HELP walferry_server_state 1 for the replication's state.\n"
								"# TYPE walferry_server_state gauge\n");
	for (int i = 0; i < self->count * STATES; i++)
	{
		const Supervised *one = self->all[i / STATES];
		const char *state = state_names[i % STATES];

		appendStringInfo(out, "walferry_server_state{name=\"%s\",state=\"%s\"} %d\n",
						 one->place.name, state, strcmp(state, supervised_state(one)) == 0);
	}
	appendStringInfoString(out, "# HELP walferry_server_restarts_total Runs that ended unasked.\n"
								"# TYPE walferry_server_restarts_total counter\n");
	for (int i = 0; i < self->count; i++)
	{
		appendStringInfo(out, "walferry_server_restarts_total{name=\"%s\"} " INT64_FORMAT "\n",
						 self->all[i]->place.name, self->all[i]->restarts);
		if (self->all[i]->pid != 0)
			figures_gather(families, self->all[i]->metrics);
	}
	figures_append_gathered(out, families);
}
