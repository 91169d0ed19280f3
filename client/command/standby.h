/*
 * A standby can be the source from PostgreSQL 16 on. It takes a slot, and nothing else of ours.
 */
#ifndef COMMAND_STANDBY_H
#define COMMAND_STANDBY_H

#include "base/conn.h"

static inline bool
is_standby(const Conn *conn)
{
	const char *status = PQparameterStatus(conn->pg, "in_hot_standby");

	return status != NULL && strcmp(status, "on") == 0;
}

#endif
