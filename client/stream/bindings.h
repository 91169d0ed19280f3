/*
 * What each table's subset was last found to mean: by OID and column number, which a rename or a
 * DETACH PARTITION does not change, while the config has only names. The sink stores this as JSON.
 * It tells which tables need a copy after a change of the config, and keeps a table or a column
 * from slipping out of its rules unseen.
 *
 *	entries		by schema and name: digests of each entry's subset, and its "add-columns"
 *	marks		the "add-columns" of the other tables
 *	tables		by OID: its entry, that entry's digest, the numbers of the columns that are masked
 *				or generated from masked ones, and the LSN since which this holds
 *	lapsed		by OID: that LSN for a table whose entry has left the config, until it is passed
 *	withheld	see exclusions.h
 *
 * A table whose rules have changed is copied again, so its changes up to that LSN are dropped. They
 * may not even have the columns that the new rules name.
 */
#ifndef STREAM_BINDINGS_H
#define STREAM_BINDINGS_H

#include <jansson.h>

#include "config/mapping.h"

/* NULL stands for those of a config that has no subset. */
typedef json_t Bindings;

/* The same, to be added to. */
extern Bindings *bindings_create(void);

/* Whether a stream's changes must go through a subset decoder for what was once configured. */
extern bool bindings_guard_backlog(const Bindings *bindings);

/* Whether they are in the format of this release. */
extern bool bindings_are_known(const Bindings *bindings);

/* On a target. The first replaces *bindings, which may be NULL. */
extern bool bindings_load(Conn *target, const char *name, Bindings **bindings, Error *error);
extern bool bindings_store(Conn *target, const char *name, const Bindings *bindings, Error *error);

/* Those of the config's entries alone, for a replication that has no source to ask. */
extern Bindings *bindings_of_config(const Mapping *mapping);

typedef struct Rebinding
{
	Bindings *bindings;
	Oid *changed; /* the tables that need a copy */
	int changed_count;
} Rebinding;

/*
 * Holds the stored ones against the config and the source's catalog. "position" is the sink's, and
 * LSN_NONE before a first copy. To be freed even after a failure.
 */
extern bool bindings_renew(Conn *source, const Mapping *mapping, const Bindings *stored,
						   Lsn position, Rebinding *result, Error *error);
extern void rebinding_free(Rebinding *rebinding);

/* Tells a subset's rules from all others, with the mask key. Empty unless it narrows. */
extern DigestText bindings_rules(const Mapping *mapping, const Subset *subset);

/* ERROR_USAGE unless they are of this config. For the verbs that do not renew them. */
extern bool bindings_check_config(const Bindings *bindings, const Mapping *mapping, Error *error);

/* ERROR_USAGE unless a trail that was captured with them has the config's "where" and "mask". */
extern bool bindings_check_trail(const Bindings *bindings, const Mapping *mapping, Error *error);

/* ERROR_USAGE if the table's rows were written under other "add-columns" than it has now. */
extern bool bindings_check_marks(const Bindings *bindings, const Mapping *mapping, Lineage lineage,
								 Error *error);

/* Before a table's rows are read on the source: ERROR_STOPPED if it or a column has slipped out. */
extern bool bindings_check_table(const Bindings *bindings, const Mapping *mapping, Lineage lineage,
								 const Table *table, Error *error);

/* The subset that the table was last under, if the config still has that; else NULL. */
extern const Subset *bindings_subset(const Bindings *bindings, const Mapping *mapping, Oid table);
extern bool bindings_refuse_table(TableName table, const Subset *subset, Error *error);
extern bool bindings_refuse_column(TableName table, const char *was, const char *now, Error *error);

/* An object with the columns' numbers by their names; or NULL. */
extern json_t *bindings_columns(const Bindings *bindings, Oid table);
extern Lsn bindings_since(const Bindings *bindings, Oid table);

/* The plugin's option "table-starts". */
extern void bindings_append_starts(StringInfo out, const Bindings *bindings);

/* For DDL that takes a table out of its subset. False if they have it already. */
extern bool bindings_add_table(Bindings *bindings, Oid table, const Subset *subset);

#endif
