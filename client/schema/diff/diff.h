/*
 * The engine: compares descriptions of an object, and writes the DDL between them.
 *
 * It is a three-way comparison. A property is set where the source has changed it and the target
 * does not have it yet. So what the target has of its own stays, and DDL that has been run there
 * already, by hand or because it cascaded from a parent, is not run twice. With a base, columns and
 * labels are matched by number, so that a rename is a rename; without one, by name.
 */
#ifndef SCHEMA_DIFF_DIFF_H
#define SCHEMA_DIFF_DIFF_H

#include "base/conn.h"
#include "schema/description.h"
#include "schema/script.h"

/* All under the target's names. */
typedef struct Delta
{
	const Description *have; /* on the target; NULL creates it */
	const Description *base; /* on the source before the change; NULL: every property counts */
	const Description *want; /* on the source after it */
} Delta;

extern void diff_object(Script *script, Delta delta);
/* Never with CASCADE. Writes nothing for an object that goes with another. */
extern void diff_drop(Script *script, StatementKind kind, const Description *have);

/* The part of diff_object that sets the owner and the privileges, of columns too. */
extern void diff_access(Script *script, Delta delta);

/*
 * For a table that a comparison of catalogs creates: its NOT NULL constraints that are not valid.
 * They come after its children, which would take them as valid.
 */
extern void diff_late_not_null(Script *script, const Description *table);

/*
 * A sequence without its owning column, which does not exist yet when the sequence is created. For
 * the caller to release.
 */
extern Description *diff_unowned_sequence(const Description *sequence);

/*
 * The rest is for the engine's own files.
 */
extern bool delta_changed(Delta delta, const char *field);
/* The same column, label or constraint in all three. */
extern Delta delta_member(Delta delta, const Description *wanted);
/* Whether the source no longer has this member of the target, or without a base never had it. */
extern bool delta_lost_member(Delta delta, const Description *had);

/* Without a base, a lost member may be the target's own. */
static inline StatementKind
delta_drop_kind(Delta delta)
{
	return delta.base != NULL ? STATEMENT_REQUIRED : STATEMENT_SURPLUS;
}

/* " COLLATE x" and the like: the prefix and the field, or nothing if there is no such field. */
extern const char *diff_clause(Script *script, const char *prefix, const Description *desc,
							   const char *field);
/* "a='1', b='2'" from the field "options", or NULL. */
extern const char *diff_option_list(Script *script, const Description *desc);
/* "command" is what comes before SET or RESET. */
extern void diff_options(Script *script, Delta delta, const char *command);
/* " OPTIONS (a '1', b '2')" from the field "foreign_options", or nothing. */
extern const char *diff_foreign_option_clause(Script *script, const Description *desc);
/* "command" is what comes before OPTIONS. */
extern void diff_foreign_options(Script *script, Delta delta, const char *command);
extern void diff_tablespace(Script *script, Delta delta);

extern void diff_type(Script *script, Delta delta);
extern void diff_other(Script *script, Delta delta);
extern void diff_drop_other(Script *script, StatementKind kind, const Description *have);
/* "want" is NULL if they are the initial ones again. */
extern void diff_default_privileges(Script *script, Delta delta);
extern void diff_relation(Script *script, Delta delta);
extern void diff_part(Script *script, Delta delta);
/* As COMMENT and DROP name it. */
extern const char *diff_reference(Script *script, const Description *desc);

extern const char *diff_column_definition(Script *script, const Description *column);
/* For CREATE TABLE: the table's own NOT NULL constraint on a column that it only inherits, or NULL.
 */
extern const char *diff_inherited_not_null(Script *script, const Description *column);
/* "created": the statement before has made the columns as those two define them. */
extern void diff_columns(Script *script, Delta delta, bool created);

/* As diff_access, for an object that both catalogs have. */
extern void diff_present_access(Script *script, Delta delta);

/*
 * Whether the target converts a column's values as the source did, when its type is changed
 * without USING. Both take descriptions of the column.
 */
/* From a number, a UUID or JSON to a string. No cast is built in, so the output function is used.
 */
extern bool conversion_is_by_output(const Description *from, const Description *to);

/* For a change for which the recorder has not asked for a copy. */
extern bool conversion_is_same(Conn *target, const Description *from, const Description *to,
							   bool *same, Error *error);

#endif
