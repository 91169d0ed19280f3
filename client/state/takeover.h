/*
 * Whether the target has taken over. After a cutover the application may be writing there, and
 * bringing the source's state over again would undo that.
 */
#ifndef STATE_TAKEOVER_H
#define STATE_TAKEOVER_H

#include "base/conn.h"

typedef enum Takeover
{
	TAKEOVER_NONE,
	TAKEOVER_POSSIBLE, /* a cutover has succeeded without a fence, or its fence has been lifted */
	TAKEOVER_FENCED	   /* one has succeeded, and its fence is still up */
} Takeover;

/* At the end of a cutover. Within a transaction of the target or not. */
extern bool takeover_record(Conn *source, Conn *target, const char *name, Error *error);
/* The target must have the replication. */
extern bool takeover_find(Conn *source, Conn *target, const char *name, Takeover *takeover,
						  Error *error);
/* Whether a cutover has succeeded, and nobody has called it off by lifting its fence or with
 * takeover_call_off. */
extern bool takeover_stands(Conn *source, Conn *target, const char *name, bool *stands,
							Error *error);
/* For a cutover that had no fence to lift. It stays TAKEOVER_POSSIBLE. */
extern bool takeover_call_off(const Endpoint *endpoint, const char *name, Error *error);
/* Fails at TAKEOVER_FENCED: for a command that overwrites the target's rows with the source's. */
extern bool takeover_guard(Takeover takeover, const char *command, Error *error);

#endif
