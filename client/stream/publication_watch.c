/*
 * Notices DDL that the publications have to follow. Without a superuser there is no event trigger,
 * and the stream says nothing about a table that is not published, so this polls.
 */
#include "postgres_fe.h"

#include "stream/publication_plan.h"

#define LEAST_PAUSE MICROS_PER_SECOND
/* On a large catalog, pause this many times as long as a look takes. */
#define PAUSE_FACTOR 50
/* A new table often gets its key in a later transaction. */
#define REFUSAL_GRACE (5 * MICROS_PER_SECOND)

typedef struct Watch
{
	ChangeReader reader;
	ChangeReader *inner;
	const Endpoint *endpoint;
	PublicationRules rules;
	Conn *source;
	int64 next_look;	 /* 0 before the first */
	int64 refused_since; /* 0 while no table is in its grace */
} Watch;

static bool
look(Watch *watch, Error *error)
{
	int64 start = clock_steady();
	bool patient = watch->next_look != 0 &&
				   (watch->refused_since == 0 || start - watch->refused_since < REFUSAL_GRACE);
	bool in_grace = false;
	PublicationPlan plan;
	bool ok;

	if (watch->source == NULL)
		watch->source = conn_open(watch->endpoint, CONN_SOURCE, error);
	if (watch->source == NULL)
		return false;

	ok = publication_plan(watch->source, &watch->rules, &plan, error);
	for (int i = 0; ok && i < plan.count; i++)
	{
		const PlannedTable *table = &plan.tables[i];

		if (!publication_is_gap(table))
			continue;
		if (patient && table->refusal != NULL && table->current.kind == PUBLICATION_NONE)
			in_grace = true;
		else
		{
			ok = error_set(error,
						   "table %s.%s is new or has changed, and the publications must follow",
						   table->table.schema, table->table.name);
			error->retry = true;

			/* That is no failure to back off from, unless the last attempt has just left it so. */
			if (watch->next_look != 0)
				error->kind = ERROR_CAUSE_GONE;
		}
	}
	arena_free(&plan.arena);

	if (!in_grace)
		watch->refused_since = 0;
	else if (watch->refused_since == 0)
		watch->refused_since = start;
	watch->next_look = start + Max(LEAST_PAUSE, (clock_steady() - start) * PAUSE_FACTOR);
	return ok;
}

static ReadStatus
watch_read(ChangeReader *reader, Batch *batch, int wait_ms, Error *error)
{
	Watch *watch = (Watch *) reader;

	if (clock_steady() >= watch->next_look && !look(watch, error))
		return READ_FAILED;
	return watch->inner->read(watch->inner, batch, wait_ms, error);
}

static bool
watch_confirm(ChangeReader *reader, Lsn durable, Error *error)
{
	ChangeReader *inner = ((Watch *) reader)->inner;

	return inner->confirm == NULL || inner->confirm(inner, durable, error);
}

static void
watch_wake(ChangeReader *reader)
{
	ChangeReader *inner = ((Watch *) reader)->inner;

	if (inner->wake != NULL)
		inner->wake(inner);
}

static void
watch_free(ChangeReader *reader)
{
	Watch *watch = (Watch *) reader;

	watch->inner->free(watch->inner);
	conn_close(watch->source);
	pg_free(watch);
}

ChangeReader *
publication_watch(ChangeReader *reader, const Endpoint *endpoint, PublicationRules rules)
{
	Watch *watch;

	if (reader == NULL)
		return NULL;
	watch = pg_malloc(sizeof(Watch));
	*watch = (Watch){.reader = {.read = watch_read,
								.confirm = watch_confirm,
								.free = watch_free,
								.wake = watch_wake},
					 .inner = reader,
					 .endpoint = endpoint,
					 .rules = rules};
	return &watch->reader;
}
