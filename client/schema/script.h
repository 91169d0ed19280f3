/*
 * A list of DDL statements for the target, and running it. DDL takes no parameters, so values go in
 * as quoted literals, and each statement is sent in a way that admits no second one.
 *
 * DDL on a table or a domain evaluates checks, defaults and index expressions, so it runs as the
 * owner, as writing rows does: see catalog/run_as.h.
 */
#ifndef SCHEMA_SCRIPT_H
#define SCHEMA_SCRIPT_H

#include "schema/description.h"

typedef enum StatementKind
{
	STATEMENT_REQUIRED,
	STATEMENT_OPTIONAL, /* its failure is a warning */
	STATEMENT_EARLY,	/* must be committed before the statements that rely on it */
	STATEMENT_SURPLUS,	/* drops what only the target has */
	STATEMENT_QUIET, /* evens out what two versions do by default, which is no difference to report
					  */
	STATEMENT_NOTE	 /* no SQL, but a warning */
} StatementKind;

/* What the target goes without if an optional statement fails, or by what a note says. */
typedef enum Loss
{
	LOSS_NONE,
	LOSS_MINOR, /* it is the user's own choice, or only narrows access */
	LOSS_GRAVE	/* it may lose data or widen access */
} Loss;

typedef struct DdlStatement
{
	struct DdlStatement *next;
	StatementKind kind;
	Loss loss;
	const char *sql;
	const char *fallback; /* optional: run instead if the server refuses the first */
	/* Of one that checks a foreign key: how to do without the check for now. "" does nothing. */
	const char *unchecked;
	TableName subject; /* the relation or domain whose code it may run; else the name is NULL */
	const char *role;  /* that it gives the object or a privilege to, or takes one from; or NULL */
	const char *shown; /* in place of "sql", if that may hold a secret */

	/* From a comparison of catalogs, where "loss" says how grave the difference is. */
	const char *object; /* its label */
	bool mends;			/* it makes up for what walferry has left out */
	bool adds;			/* it is about an object, or a label of an enum, that the target lacks */
	bool stale; /* once the script has run, the rows of its subject may not be the source's */
} DdlStatement;

/* What the statements depend on besides the objects that they are about. */
typedef struct ScriptTarget
{
	int version;
	const char *role; /* that runs them */
	/* For each pg_default_acl.defaclobjtype that has default privileges, the roles that they name.
	 */
	json_t *default_grantees;
	json_t *roles; /* optional: whether each is a "superuser", and "reachable" as an owner */
} ScriptTarget;

typedef struct Script
{
	Arena *arena;
	ScriptTarget target;
	bool streamed;		   /* each object is read afresh from the target, after the DDL before it */
	bool ignores_maintain; /* the source is older than that privilege */
	bool has_function;	   /* whose body must not be checked */
	TableName subject;	   /* of the statements that are added meanwhile */
	DdlStatement *first;
	DdlStatement *last;
} Script;

static inline const char *
statement_text(const DdlStatement *statement)
{
	return statement->shown != NULL ? statement->shown : statement->sql;
}

/* To be released even after a failure. */
extern bool script_target_load(Conn *conn, bool with_roles, ScriptTarget *target, Error *error);
extern void script_target_release(ScriptTarget *target);

/*
 * Besides %s and %d, a format has
 *		%I	a name				%L	a literal, or NULL
 *		%N	a description's name, with its schema and a function's arguments
 *		%R	the relation of a description
 */
extern const char *script_format(Script *script, const char *format, ...);
#define script_add(script, kind, ...)                                                              \
	script_append((script), (kind), script_format((script), __VA_ARGS__))
#define script_require(script, ...) script_add((script), STATEMENT_REQUIRED, __VA_ARGS__)
/*
 * A statement without which the target may lose data or allow more than the source. The stream
 * goes on if it fails, and leaves it to cutover to refuse. schema-diff fails.
 */
#define script_protect(script, ...)                                                                \
	script_append_grave((script), script_format((script), __VA_ARGS__))
/* A note on something that is left out. */
#define script_omit(script, what, ...)                                                             \
	(script_add((script), STATEMENT_NOTE, __VA_ARGS__)->loss = (what))
extern DdlStatement *script_append_grave(Script *script, const char *sql);
extern DdlStatement *script_append(Script *script, StatementKind kind, const char *sql);
/* Makes this object's relation, or with NULL nothing, the subject of the next statements. */
extern void script_set_subject(Script *script, const Description *desc);
/* The list with one more item. An empty list is NULL, and an item that is NULL adds nothing. */
extern const char *script_join(Script *script, const char *list, const char *item);

/* For printing: spells the statements for the target's version, as running does. */
extern bool script_respell(Script *script, Conn *target, Error *error);

/* Within a transaction. An optional statement that fails becomes a note that says why. */
extern bool script_run_statement(Script *script, Conn *target, DdlStatement *statement,
								 Error *error);
extern bool script_run(Script *script, Conn *target, Error *error);
/* After it has run: warns of its notes, and records what was left out, under the replication's
 * name. */
extern bool script_report(const Script *script, Conn *target, const char *name, Error *error);

/* Brackets work that may be refused. They nest. A refusal is undone, and stays in *error. */
extern bool script_try(Conn *target, Error *error);
extern bool script_end_try(Conn *target, bool ok, Error *error);

#endif
