#include "postgres_fe.h"

#include "base/log.h"
#include "base/thread.h"

typedef struct ThreadStart
{
	const char *database;
	void *(*run)(void *);
	void *argument;
} ThreadStart;

static void *
run_thread(void *argument)
{
	ThreadStart start = *(ThreadStart *) argument;

	pg_free(argument);
	log_set_database(start.database);
	return start.run(start.argument);
}

bool
thread_start(pthread_t *thread, void *(*run)(void *), void *argument, Error *error)
{
	ThreadStart *start = pg_malloc(sizeof(ThreadStart));

	*start = (ThreadStart){log_database(), run, argument};
	errno = pthread_create(thread, NULL, run_thread, start);
	if (errno == 0)
		return true;
	error_set(error, "could not start a thread: %m");
	pg_free(start);
	return false;
}
