#include "postgres_fe.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "schema/dump/pg_dump.h"
#include "config/conninfo.h"

/* DDL may be waiting for its other locks, and it must give way before the server looks for a
 * deadlock. */
#define LOCK_WAIT "--lock-wait-timeout=500ms"
#define FIXED_ARGUMENTS 20

/* The database's defaults apply before pg_dump can override them, and shape the text it writes. */
static const char session_options[] =
	" -c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0"
	" -c standard_conforming_strings=on -c quote_all_identifiers=off -c TimeZone=UTC"
	" -c lc_monetary=C -c bytea_output=hex";

/* The connection's settings but its secrets; *key_password is NULL or for the caller to free. */
static void
append_conninfo(StringInfo out, const Conn *source, char **key_password)
{
	PQconninfoOption *settings = PQconninfoParse(source->endpoint->conninfo, NULL);
	const char *options = PQoptions(source->pg);
	scoped_text char *all_options =
		psprintf("%s%s%s", options != NULL ? options : "", session_options,
				 source->version >= 140000 ? " -c idle_session_timeout=0" : "");

	*key_password = NULL;
	conninfo_append(out, "dbname", PQdb(source->pg));
	conninfo_append(out, "connect_timeout", text_number(source->endpoint->timeout).text);
	for (const PQconninfoOption *setting = settings; setting != NULL && setting->keyword != NULL;
		 setting++)
	{
		if (setting->val == NULL || strcmp(setting->keyword, "replication") == 0)
			continue;
		if (strcmp(setting->keyword, "sslpassword") == 0)
			*key_password = pg_strdup(setting->val);
		else if (setting->dispchar[0] != '*')
			conninfo_append(out, setting->keyword, setting->val);
	}
	/* Of several hosts, only this one has the snapshot. */
	conninfo_append(out, "host", PQhost(source->pg));
	conninfo_append(out, "hostaddr", PQhostaddr(source->pg));
	conninfo_append(out, "port", PQport(source->pg));
	conninfo_append(out, "options", all_options);
	PQconninfoFree(settings);
}

/* libpq takes a key's password from no variable, so it goes in a service file that has no name. */
static FILE *
open_service_file(const char *key_password)
{
	FILE *file = tmpfile();

	if (file != NULL)
	{
		fprintf(file, "[walferry]\nsslpassword=%s\n", key_password);
		(void) fflush(file);
		(void) fseek(file, 0, SEEK_SET);
	}
	return file;
}

static const char *
variable(Arena *arena, const char *name, const char *value)
{
	size_t size = strlen(name) + strlen(value) + 2;
	char *text = arena_alloc(arena, size);

	snprintf(text, size, "%s=%s", name, value);
	return text;
}

/* Ours come first, and the first of a name counts. */
static const char **
make_environment(Arena *arena, const Conn *source, FILE *service)
{
	const char *password = PQpass(source->pg);
	const char **environment;
	int inherited = 0;
	int count = 0;

	while (environ[inherited] != NULL)
		inherited++;
	environment = arena_array(arena, const char *, inherited + 5);
	environment[count++] = "LC_ALL=C"; /* its messages are matched below */
	if (password != NULL && password[0] != '\0')
		environment[count++] = variable(arena, "PGPASSWORD", password);
	if (service != NULL)
	{
		char path[32];

		snprintf(path, sizeof(path), "/dev/fd/%d", fileno(service));
		environment[count++] = variable(arena, "PGSERVICEFILE", path);
		environment[count++] = "PGSERVICE=walferry";
	}
	for (int i = 0, ours = count; i < inherited; i++)
	{
		bool replaced = false;

		for (int k = 0; k < ours; k++)
			replaced |= strncmp(environ[i], environment[k], strcspn(environment[k], "=") + 1) == 0;
		if (!replaced)
			environment[count++] = environ[i];
	}
	return environment;
}

/* pg_dump prints no SQLSTATE, so its text is all there is to go by. */
static bool
dump_failed(const DumpProgram *program, const char *messages, Error *error)
{
	bool locking = strstr(messages, "LOCK TABLE") != NULL;

	const char *reason = strstr(messages, "error: ");

	reason = reason != NULL		   ? reason + strlen("error: ")
			 : messages[0] != '\0' ? messages
								   : "it ended without a message";
	error_set(error, "%s could not dump the source's schema: %.*s", program->path,
			  text_clip(reason, (int) Min(strcspn(reason, "\n"), 400)), reason);
	for (const char *line = messages; *line != '\0'; line += strspn(line, "\n"))
	{
		size_t length = strcspn(line, "\n");

		error_detail(error, "%.*s", (int) Min(length, 400), line);
		line += length;
	}
	if (strstr(messages, "max_locks_per_transaction") != NULL)
		error->kind = ERROR_TOO_MANY_LOCKS;
	else if (strstr(messages, "permission denied") != NULL)
		error_hint(error, "Grant this role USAGE on the schemas and SELECT on the tables that it "
						  "copies, or exclude them.");
	else if (locking || strstr(messages, "cache lookup failed") != NULL ||
			 strstr(messages, "could not open relation") != NULL)
		error->kind = ERROR_OUTDATED;
	else if (strstr(messages, "SET TRANSACTION SNAPSHOT") != NULL)
		error->retry = true; /* the session that exported it has been lost */
	else
		error->retry = strstr(messages, "connection") != NULL &&
					   strstr(messages, "password") == NULL && strstr(messages, "option") == NULL;
	return false;
}

static bool
run_once(const DumpProgram *program, const Conn *source, const char *snapshot,
		 const TableName *omitted, int omitted_count, StringInfo dump, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	const char **arguments = arena_array(&arena, const char *, FIXED_ARGUMENTS + omitted_count);
	const char *const fixed[] = {program->path,
								 "--format=custom",
								 "--compress=0",
								 "--schema-only",
								 "--encoding=UTF8",
								 "--no-password",
								 "--no-publications",
								 "--no-subscriptions",
								 "--exclude-schema=walferry",
								 "--exclude-schema=walferry_state",
								 "--exclude-schema=walferry_fence*",
								 LOCK_WAIT,
								 variable(&arena, "--snapshot", snapshot)};
	Child child = {.arguments = arguments, .output = dump};
	size_t count = lengthof(fixed);
	scoped_string(text);
	FILE *service = NULL;
	scoped_text char *key_password = NULL;
	bool ok;

	memcpy(arguments, fixed, sizeof(fixed));
	append_conninfo(&text, source, &key_password);
	arguments[count++] = variable(&arena, "--dbname", text.data);
	if (key_password != NULL && strstr(text.data, " service='") == NULL &&
		getenv("PGSERVICE") == NULL)
		service = open_service_file(key_password);
	for (int i = 0; i < omitted_count; i++)
	{
		resetStringInfo(&text);
		sql_append_table(&text, omitted[i]);
		arguments[count++] = variable(&arena, "--exclude-table", text.data);
	}
	child.environment = make_environment(&arena, source, service);

	ok = child_run(&child, error) &&
		 (child.status == 0 || dump_failed(program, child.messages.data, error));
	if (service != NULL)
		(void) fclose(service);
	pfree(child.messages.data);
	return ok;
}

/* pg_dump has words for a lost connection that do not tell of it, so a failure must come twice. */
bool
pg_dump_run(const DumpProgram *program, const Conn *source, const char *snapshot,
			const TableName *omitted, int omitted_count, StringInfo dump, Error *error)
{
	if (run_once(program, source, snapshot, omitted, omitted_count, dump, error))
		return true;
	if (error->kind != ERROR_FAILED || error->retry)
		return false;
	log_debug("running pg_dump again: %s", error->message);
	resetStringInfo(dump);
	return run_once(program, source, snapshot, omitted, omitted_count, dump, error);
}

#define MAX_DUMP_BYTES (512 * 1024 * 1024)

static bool
collect(Child *child, int output, int messages, Error *error)
{
	struct pollfd waits[] = {{.fd = output, .events = POLLIN},
							 {.fd = messages, .events = POLLIN},
							 {.fd = interrupt_fd(), .events = POLLIN}};
	StringInfo buffers[] = {child->output, &child->messages};

	while (waits[0].fd >= 0 || waits[1].fd >= 0)
	{
		int ready = poll(waits, lengthof(waits), -1);

		if (interrupt_requested())
			return interrupt_error(error);
		if (ready < 0 && errno != EINTR)
			return error_set(error, "could not wait for pg_dump: %m");
		for (size_t i = 0; ready > 0 && i < lengthof(buffers); i++)
		{
			char piece[16384];
			ssize_t length;

			if (waits[i].revents == 0)
				continue;
			length = read(waits[i].fd, piece, sizeof(piece));
			if (length > 0)
				appendBinaryStringInfo(buffers[i], piece, (int) length);
			else if (length == 0 || errno != EINTR)
				waits[i].fd = -1;
			if (buffers[i]->len > MAX_DUMP_BYTES)
				return error_set(error, "the dump of the schema is larger than 512 MB");
		}
	}
	return true;
}

static int
spawn(const Child *child, int output, int messages, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int failure;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);

	/* So that it ends at its next write if we are killed. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

	failure = posix_spawnp(pid, child->arguments[0], &actions, &attributes,
						   (char *const *) child->arguments, (char *const *) child->environment);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

bool
child_run(Child *child, Error *error)
{
	int ends[4] = {-1, -1, -1, -1};
	pid_t pid = 0;
	bool ok;

	initStringInfo(&child->messages);
	ok = pipe2(ends, O_CLOEXEC) == 0 && pipe2(ends + 2, O_CLOEXEC) == 0 &&
		 (errno = spawn(child, ends[1], ends[3], &pid)) == 0;
	if (!ok)
		error_set(error, "could not run \"%s\": %m", child->arguments[0]);
	for (size_t i = 1; i < lengthof(ends) && ends[i] >= 0; i += 2)
		close(ends[i]);
	if (ok)
	{
		ok = collect(child, ends[0], ends[2], error);
		if (!ok)
			kill(pid, SIGKILL);
		while (waitpid(pid, &child->status, 0) < 0 && errno == EINTR)
			;
	}
	for (size_t i = 0; i < lengthof(ends) && ends[i] >= 0; i += 2)
		close(ends[i]);
	return ok;
}
