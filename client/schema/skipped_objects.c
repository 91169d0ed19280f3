#include "postgres_fe.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/log.h"
#include "schema/skipped_objects.h"
#include "state/notes.h"
#include "state/state.h"

#define LABELS_SHOWN 20

typedef struct Reason
{
	struct Reason *next;
	const char *verb;
	bool kept;
	char *text;
	StringInfoData labels;
	int count;
} Reason;

struct SkippedObjects
{
	pthread_mutex_t mutex;
	Hash *by_text;
	Reason *first;
	Reason **end;
};

static void
free_reason(void *value)
{
	Reason *reason = value;

	pg_free(reason->text);
	pfree(reason->labels.data);
	pg_free(reason);
}

static void
start_empty(SkippedObjects *skipped)
{
	skipped->by_text = hash_create();
	skipped->first = NULL;
	skipped->end = &skipped->first;
}

SkippedObjects *
skipped_objects_create(void)
{
	SkippedObjects *skipped = pg_malloc0(sizeof(SkippedObjects));

	pthread_mutex_init(&skipped->mutex, NULL);
	start_empty(skipped);
	return skipped;
}

void
skipped_objects_free(SkippedObjects *skipped)
{
	if (skipped == NULL)
		return;
	hash_free(skipped->by_text, free_reason);
	pthread_mutex_destroy(&skipped->mutex);
	pg_free(skipped);
}

static void
add_label(SkippedObjects *skipped, const char *verb, bool kept, const char *label, const char *text)
{
	scoped_text char *key = psprintf("%d %s", kept, text);
	Reason *reason;

	log_debug("%s %s: %s", verb, label, text);
	pthread_mutex_lock(&skipped->mutex);
	reason = hash_get(skipped->by_text, key, strlen(key));
	if (reason == NULL)
	{
		reason = pg_malloc0(sizeof(Reason));
		reason->verb = verb;
		reason->text = pg_strdup(text);
		initStringInfo(&reason->labels);
		reason->kept = kept;
		*hash_put(skipped->by_text, key, strlen(key)) = reason;
		*skipped->end = reason;
		skipped->end = &reason->next;
	}
	if (reason->count < LABELS_SHOWN)
		appendStringInfo(&reason->labels, "%s%s", reason->count > 0 ? ", " : "", label);
	reason->count++;
	pthread_mutex_unlock(&skipped->mutex);
}

void
skipped_objects_add(SkippedObjects *skipped, const char *label, const char *reason_format, ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, reason_format);
	vsnprintf(text, sizeof(text), reason_format, arguments);
	va_end(arguments);
	add_label(skipped, "left out", true, label, text);
}

void
skipped_objects_mention(SkippedObjects *skipped, const char *label, const char *reason)
{
	add_label(skipped, "left out", false, label, reason);
}

void
skipped_objects_caution(SkippedObjects *skipped, const char *label, const char *caution)
{
	add_label(skipped, "look at", false, label, caution);
}

bool
skipped_objects_report(SkippedObjects *skipped, Conn *target, const char *name, Error *error)
{
	bool ok = true;

	pthread_mutex_lock(&skipped->mutex);
	for (Reason *reason = skipped->first; ok && reason != NULL; reason = reason->next)
	{
		scoped_text char *message = NULL;

		if (reason->count > LABELS_SHOWN)
			appendStringInfo(&reason->labels, " and %d more (--verbose lists them)",
							 reason->count - LABELS_SHOWN);
		message = psprintf("%s %s: %s", reason->verb, reason->labels.data, reason->text);
		if (reason->kept)
			ok = state_add_skipped_object(target, name, message, error);
		else
			ok = state_warn(target, name, message, error);
	}
	hash_free(skipped->by_text, free_reason);
	start_empty(skipped);
	pthread_mutex_unlock(&skipped->mutex);
	return ok;
}
