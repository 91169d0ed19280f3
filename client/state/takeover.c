#include "postgres_fe.h"

#include "state/takeover.h"
#include "catalog/fence.h"
#include "state/notes.h"
#include "state/state.h"

/* What the note has in place of a fence's time. */
#define UNFENCED "unfenced"
#define CALLED_OFF "called off"

/* The note says when the fence went up, which tells that fence from any later one. */
bool
takeover_record(Conn *source, Conn *target, const char *name, Error *error)
{
	Fence fence;

	return fence_inspect(source, name, &fence, error) &&
		   note_set(target, name, NOTE_CUT_OVER, fence.up ? fence.since : UNFENCED, error);
}

bool
takeover_find(Conn *source, Conn *target, const char *name, Takeover *takeover, Error *error)
{
	scoped_text char *note = NULL;
	Fence fence = {0};
	bool ok = note_get(target, name, NOTE_CUT_OVER, &note, error) &&
			  (note == NULL || fence_inspect(source, name, &fence, error));

	if (note == NULL)
		*takeover = TAKEOVER_NONE;
	else
		*takeover =
			fence.up && strcmp(note, fence.since) == 0 ? TAKEOVER_FENCED : TAKEOVER_POSSIBLE;
	return ok;
}

bool
takeover_stands(Conn *source, Conn *target, const char *name, bool *stands, Error *error)
{
	scoped_text char *note = NULL;
	Takeover takeover = TAKEOVER_NONE;

	if (!note_get(target, name, NOTE_CUT_OVER, &note, error) ||
		(note != NULL && !takeover_find(source, target, name, &takeover, error)))
		return false;
	*stands = takeover == TAKEOVER_FENCED || (note != NULL && strcmp(note, UNFENCED) == 0);
	return true;
}

bool
takeover_call_off(const Endpoint *endpoint, const char *name, Error *error)
{
	scoped_conn Conn *target = conn_open(endpoint, CONN_TARGET, error);
	scoped_text char *note = NULL;
	ReplicationState state;

	if (target == NULL || !state_load(target, name, &state, error) ||
		(state.exists && !note_get(target, name, NOTE_CUT_OVER, &note, error)))
		return false;
	return note == NULL || strcmp(note, UNFENCED) != 0 ||
		   note_set(target, name, NOTE_CUT_OVER, CALLED_OFF, error);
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
