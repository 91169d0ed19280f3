/*
 * Reads descriptions from a server's catalogs, with the recorder's own queries. The server need
 * not have the recorder.
 */
#ifndef SCHEMA_DESCRIBE_H
#define SCHEMA_DESCRIBE_H

#include "schema/description.h"

/* An array of every object; the database itself is given this name. NULL on failure. */
extern json_t *describe_database(Conn *conn, const char *database, Error *error);

/* A text that changes with any DDL that these descriptions show. For the caller to free. */
extern bool describe_fingerprint(Conn *conn, char **fingerprint, Error *error);

/* The statements that install the recorder. */
extern const char *describe_recorder_script(void);

/*
 * An array of the object that has the kind and OID of "like", and for a relation then its sequences
 * and parts. It is empty if there is none, and NULL on failure.
 */
extern json_t *describe_by_oid(Conn *conn, const Description *like, Error *error);

typedef struct Lookup
{
	Description *found; /* NULL, or for the caller to release */
	bool has_schema;	/* the schema that it is or would be in */
} Lookup;

/*
 * The object of the kind and name of "like". With "by_role", rather the one that plays its role,
 * whatever its name: the primary key, or the index that is attached to the same parent. Of a
 * relation's columns it has those in the array "columns", or all if that is NULL.
 */
extern bool describe_find(Conn *conn, const Description *like, bool by_role, const char *columns,
						  Lookup *lookup, Error *error);

#endif
