#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/scratch.h"
#include "serve/journal.h"
#include "serve/process.h"

#define MOST_OUTPUT_MEGABYTES 32
#define SIGNALLED 128

/* A lock of fcntl lasts through exec, ends with its process, and tells others who has it. */
static bool
take_lock(const char *path, Error *error)
{
	struct flock lock = {.l_type = F_WRLCK};
	int fd = open(path, O_RDWR | O_CREAT, 0600);

	return (fd >= 0 && fcntl(fd, F_SETLK, &lock) == 0) ||
		   error_set(error, "could not lock \"%s\": %m", path);
}

pid_t
process_holding(const char *lock)
{
	struct flock holder = {.l_type = F_WRLCK};
	int fd = open(lock, O_RDWR | O_CLOEXEC);
	bool held = fd >= 0 && fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;

	if (fd >= 0)
		close(fd);
	return held ? holder.l_pid : 0;
}

/* In a session of its own, so that a terminal's signals reach only the server. */
static bool
be_child(const ProcessSpec *spec, pid_t server, const sigset_t *mask, Error *error)
{
	json_auto_t *result = NULL;

	log_configure(LOG_FORMAT_JSON, LEVEL_INFO);
	(void) signal(SIGTERM, SIG_DFL);
	(void) signal(SIGINT, SIG_DFL);
	if (dup2(spec->log, STDERR_FILENO) < 0 || dup2(spec->output, STDOUT_FILENO) < 0 ||
		setsid() < 0 || pthread_sigmask(SIG_SETMASK, mask, NULL) != 0 ||
		(!spec->outlives && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != server)))
		return error_set(error, "could not set up a process: %m");
	closefrom(STDERR_FILENO + 1);
	if (spec->lock != NULL && !take_lock(spec->lock, error))
		return false;
	if (spec->function == NULL)
	{
		execv(spec->arguments[0], (char *const *) spec->arguments);
		return error_set(error, "could not run \"%s\": %m", spec->arguments[0]);
	}
	interrupt_install();
	result = spec->function(spec->context, error);
	return result != NULL && (json_dumpfd(result, STDOUT_FILENO, JSON_COMPACT) == 0 ||
							  error_set(error, "could not write a result: %m"));
}

pid_t
process_start(const ProcessSpec *spec, Error *error)
{
	pid_t server = getpid();
	sigset_t all;
	sigset_t mask;
	pid_t pid;

	/* A signal that is meant for the child must not go to the server's handler in it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	pid = fork();
	if (pid == 0)
	{
		if (be_child(spec, server, &mask, error))
			_exit(0);
		log_report(LEVEL_ERROR, error);
		_exit(error_exit_code(error));
	}
	if (pid < 0)
		error_set(error, "could not start a process: %m");
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return Max(pid, 0);
}

bool
process_ended(pid_t pid, int *exit_code)
{
	int status;

	if (waitpid(pid, &status, WNOHANG) != pid)
		return false;
	*exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
	return true;
}

bool
errand_start(Errand *errand, ProcessSpec spec, int seconds, Error *error)
{
	errand_clear(errand);
	if ((errand->output = scratch_create(NULL, error)) == NULL ||
		(errand->log = scratch_create(NULL, error)) == NULL)
		return false;
	spec.output = fileno(errand->output);
	spec.log = fileno(errand->log);
	errand->deadline = clock_steady() + seconds * MICROS_PER_SECOND;
	errand->pid = process_start(&spec, error);
	return errand->pid != 0;
}

bool
errand_ended(Errand *errand)
{
	if (errand->pid != 0 && process_ended(errand->pid, &errand->exit_code))
		errand->pid = 0;
	if (errand->pid != 0 && clock_steady() > errand->deadline)
		kill(errand->pid, SIGKILL);
	return errand->pid == 0;
}

static bool
explain_failure(const Errand *errand, Error *error)
{
	scoped_text char *path = psprintf("/dev/fd/%d", fileno(errand->log));
	json_auto_t *entries = journal_read(path, NULL, 0, 1, error);
	const json_t *last = json_array_get(entries, 0);

	if (!journal_is_error(last))
	{
		error_set(error, clock_steady() > errand->deadline ? "a database did not answer in time"
														   : "a process ended without a message");
		return error_hint(error, "Check that both databases can be reached, and try again.");
	}
	error_set(error, "%s", field_text(last, "message"));
	if (field_text(last, "detail") != NULL)
		error_detail(error, "%s", field_text(last, "detail"));
	return field_text(last, "hint") != NULL && error_hint(error, "%s", field_text(last, "hint"));
}

bool
errand_result(const Errand *errand, StringInfo output, Error *error)
{
	static const int most = MOST_OUTPUT_MEGABYTES * 1024 * 1024;
	scoped_text char *path = psprintf("/dev/fd/%d", fileno(errand->output));

	if (errand->exit_code != 0)
		return explain_failure(errand, error);
	if (lseek(fileno(errand->output), 0, SEEK_END) <= most)
		return file_read(path, most, output, error);
	error_set(error, "the answer is larger than %d MB", MOST_OUTPUT_MEGABYTES);
	return error_hint(error, "Ask for fewer entries, or use the command line.");
}

void
errand_clear(Errand *errand)
{
	if (errand->pid != 0 && kill(errand->pid, SIGKILL) == 0)
		waitpid(errand->pid, NULL, 0);
	if (errand->output != NULL)
		(void) fclose(errand->output);
	if (errand->log != NULL)
		(void) fclose(errand->log);
	*errand = (Errand){0};
}
