/*
 * Waiting on a connection's socket. Private to base/.
 */
#ifndef BASE_CONN_WAIT_H
#define BASE_CONN_WAIT_H

#include "base/conn.h"

/* A connection that examines another one, and so is not examined itself. */
#define CONN_EXAMINER 0x80

/* At most this long, for these poll() events. */
extern bool conn_wait_socket(const Conn *conn, short events, int milliseconds, bool *ready,
							 Error *error);
/* Until the server has sent something, which is read, or if "write" until it takes more. */
extern bool conn_wait_server(Conn *conn, bool write, Error *error);

#endif
