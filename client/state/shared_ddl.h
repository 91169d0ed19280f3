/*
 * What is known of the DDL of several sources that fill the same tables under "add-columns". Each
 * brings the same changes at a time of its own. Relations are given by their quoted names on the
 * target.
 */
#ifndef STATE_SHARED_DDL_H
#define STATE_SHARED_DDL_H

#include <jansson.h>

#include "base/conn.h"

/* Takes the turn until the transaction ends, for a caller that pipelines. */
extern const char shared_ddl_turn_sql[];

/* Makes the sources take turns: until the transaction ends, or else until shared_ddl_end. */
extern bool shared_ddl_begin(Conn *target, bool for_transaction, Error *error);
extern bool shared_ddl_end(Conn *target, Error *error);

typedef struct Turn
{
	bool first;		 /* no other source has brought this change as often */
	bool last;		 /* all others that fill the relation have */
	TableName table; /* the present name of the one that the first has made; or NULLs */
} Turn;

/* For a change with this digest. The relation may be NULL. */
extern bool shared_ddl_look(Conn *target, const char *name, const char *digest,
							const char *relation, Arena *arena, Turn *turn, Error *error);
/* Once it is dealt with. The counts go when all sources have the same. */
extern bool shared_ddl_count(Conn *target, const char *name, const char *digest,
							 const char *relation, bool renames, Error *error);

/* For a source that is about to join: a sentence for each other one that still lacks a rename. */
extern PGresult *shared_ddl_renames_pending(Conn *target, const char *name, Error *error);

/*
 * A column that one source has renamed keeps its old name for the others, until they rename it too.
 */

/* By the target's OID and this source's name of a column, its name on the target. For the caller to
 * release; NULL on failure. */
extern json_t *shared_names_load(Conn *target, const char *name, Error *error);
/* Takes NULL for the names, and for the column. */
extern const char *shared_name(const json_t *names, Oid table, const char *column);

/* Before this column of the target is renamed. */
extern bool shared_names_keep(Conn *target, const char *name, const char *relation,
							  const char *column, Error *error);
/* This source now calls that column so. With NULL it has dropped it. */
extern bool shared_names_set(Conn *target, const char *name, const char *relation,
							 const char *column, const char *own, Error *error);

/* For a source whose DDL is no longer known. */
extern bool shared_names_forget(Conn *target, const char *name, Error *error);

/* Notes that this source has dropped the column. *last says that all sources of its rows have. */
extern bool shared_ddl_drop_column(Conn *target, const char *name, const char *relation,
								   const char *column, bool *last, Error *error);
/* *aside is a free name for the column, for the caller to free, if this source has dropped it; else
 * NULL. */
extern bool shared_ddl_find_dropped(Conn *target, const char *name, const char *relation,
									const char *column, char **aside, Error *error);

#endif
