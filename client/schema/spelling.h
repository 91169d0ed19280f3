/*
 * The quoting of names in SQL that a server or pg_dump has written. Each server quotes only the
 * keywords of its own version, and the mapping quotes all that it changes.
 */
#ifndef SCHEMA_SPELLING_H
#define SCHEMA_SPELLING_H

#include "base/arena.h"
#include "base/conn.h"
#include "schema/lexer.h"

/* Quotes make no difference to these. */
extern bool spelling_same_token(Token a, Token b);
extern bool spelling_same_sql(const char *left, const char *right);

/* The text without its double quotes, for use as a key. */
extern const char *spelling_unquoted(Arena *arena, const char *text);

/*
 * The SQL as this server takes it: with quotes round the names that are keywords there, such as
 * system_user from version 16 on, and from 18 on without UNLOGGED on a partitioned table.
 * For the caller to free; NULL on failure.
 */
extern char *spelling_for_server(Conn *conn, const char *sql, Error *error);

#endif
