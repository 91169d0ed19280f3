/*
 * DDL replication, as the verbs see it.
 *
 * On the source, the extension's event triggers write a record for each changed object into
 * walferry.ddl_records. The records reach the client as inserts, in order with the rows round them,
 * and the follower turns them into DDL on the target. It needs no connection to the source.
 */
#ifndef SCHEMA_DDL_H
#define SCHEMA_DDL_H

#include "base/conn.h"
#include "catalog/mapping.h"
#include "stream/change.h"

/*
 * Call before the name's slot is created, outside a transaction. Creates the extension if need be,
 * and starts recording for this name. Where the source does not allow that, it fails if "required",
 * and otherwise warns and sets *active to false.
 */
extern bool ddl_prepare(Conn *source, const char *name, bool required, bool *active, Error *error);

/*
 * Stops recording for this name. With the last name the triggers go, and the extension too if
 * ddl_prepare created it and nothing else uses it. Does nothing if there is nothing to remove.
 */
extern bool ddl_remove(Conn *source, const char *name, Error *error);

typedef struct DdlFollower DdlFollower;

/* The arguments must outlive it. */
extern DdlFollower *ddl_follower_create(const char *name, const Mapping *mapping);
/* Takes NULL. */
extern void ddl_follower_free(DdlFollower *follower);

/* A RecordHandler, with the follower as its context. */
extern bool ddl_handle_records(void *context, Conn *target, const Transaction *transaction,
							   const Change *records, int count, Error *error);

#endif
