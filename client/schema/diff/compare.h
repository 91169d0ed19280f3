/*
 * Feeds the engine from two catalogs, and so trusts no record of DDL. Objects are matched by name,
 * so a rename shows as one object that is missing and one that only the target has; but constraints
 * and indexes are matched by definition too. Neither server needs the extension.
 */
#ifndef SCHEMA_DIFF_COMPARE_H
#define SCHEMA_DIFF_COMPARE_H

#include "config/mapping.h"
#include "schema/script.h"
#include "state/state.h"

/*
 * Appends the DDL that makes the target match, in an order in which it can run. A statement or a
 * note with a loss is a difference. The script needs only its arena set. The replication of this
 * name need not exist. Changes nothing, and leaves both connections idle.
 */
extern bool compare_schemas(Conn *source, Conn *target, const char *name,
							const ReplicationState *state, const Mapping *mapping, Script *script,
							Error *error);

/* Whether it is to be run. "drop" also takes those that drop what only the target has. */
static inline bool
statement_is_due(const DdlStatement *statement, bool drop)
{
	return statement->kind != STATEMENT_NOTE && statement->kind != STATEMENT_QUIET &&
		   (statement->kind != STATEMENT_SURPLUS || drop);
}

/* An array with the "object", a "message", the "sql" or null, and whether it is "grave", of each
 * difference. */
extern json_t *compare_list_differences(const Script *script);

/* Adds one to such an array. The message and the SQL may be NULL. */
extern void compare_add_difference(json_t *list, const char *object, const char *message,
								   const char *sql, bool grave);

/* Runs a script of compare_schemas on the target, outside any transaction, and counts what it has
 * run. */
extern bool diff_run(Conn *target, Script *script, bool drop, int *applied, Error *error);

/* Likewise, but only what makes up for walferry's own omissions, and as far as the target takes it.
 */
extern bool diff_mend(Conn *target, Script *script, int *applied, Error *error);

#endif
