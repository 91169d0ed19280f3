#include "postgres_fe.h"

#include "command/fence.h"
#include "command/takeover.h"
#include "copy/sequences.h"
#include "state/state.h"

/* The note says when the fence went up, which tells that fence from any later one. */
bool
takeover_record(Conn *source, Conn *target, const char *name, Error *error)
{
	char *since = NULL;
	bool ok =
		fence_since(source, name, &since, error) &&
		state_set_note(target, name, NOTE_CUT_OVER, since != NULL ? since : "unfenced", error);

	pg_free(since);
	return ok;
}

bool
takeover_find(Conn *source, Conn *target, const char *name, Takeover *takeover, Error *error)
{
	char *note = NULL;
	char *since = NULL;
	bool ok = state_get_note(target, name, NOTE_CUT_OVER, &note, error) &&
			  (note == NULL || fence_since(source, name, &since, error));

	if (note == NULL)
		*takeover = TAKEOVER_NONE;
	else
		*takeover = since != NULL && strcmp(note, since) == 0 ? TAKEOVER_FENCED : TAKEOVER_POSSIBLE;
	pg_free(note);
	pg_free(since);
	return ok;
}

bool
takeover_guard(Takeover takeover, const char *command, Error *error)
{
	if (takeover != TAKEOVER_FENCED)
		return true;
	error_set(error, "the target has taken over, and %s would undo what was written there since",
			  command);
	return error_hint(error, "If the application has not used the target, call the cutover off "
							 "first: walferry cutover --unfence");
}
