#include "postgres_fe.h"

#include <semaphore.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/thread.h"
#include "monitor/metrics.h"

#define EVERY_MS 1000

struct MetricsFile
{
	const char *path;
	const Metrics *metrics;
	pthread_t thread;
	sem_t stop;
};

/* Readers see a whole page or the one before. */
static bool
write_page(const MetricsFile *self, Error *error)
{
	scoped_text char *next = psprintf("%s.new", self->path);
	scoped_string(page);

	metrics_append(&page, self->metrics);
	return (file_write(next, page.data, error) && rename(next, self->path) == 0) ||
		   error_set(error, "could not write the metrics to \"%s\": %m", self->path);
}

static void *
keep_writing(void *argument)
{
	MetricsFile *self = argument;
	bool failing = false;

	for (;;)
	{
		struct timespec deadline = clock_deadline(EVERY_MS);
		Error error;
		bool ok;

		if (sem_timedwait(&self->stop, &deadline) == 0)
			return NULL;
		ok = write_page(self, &error);
		if (!ok && !failing)
			log_report(LEVEL_WARNING, &error);
		failing = !ok;
	}
}

MetricsFile *
metrics_file_start(const char *path, const Metrics *metrics, Error *error)
{
	MetricsFile *self = pg_malloc(sizeof(MetricsFile));

	*self = (MetricsFile){.path = path, .metrics = metrics};
	sem_init(&self->stop, 0, 0);
	if (write_page(self, error) && thread_start(&self->thread, keep_writing, self, error))
		return self;
	pg_free(self);
	return NULL;
}

void
metrics_file_stop(MetricsFile *self)
{
	if (self == NULL)
		return;
	sem_post(&self->stop);
	pthread_join(self->thread, NULL);
	if (unlink(self->path) != 0 && errno != ENOENT)
		log_warning("could not remove \"%s\": %m", self->path);
	pg_free(self);
}
