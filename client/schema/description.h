/*
 * The description of an object: a JSON object, as recorder/20_describe.sql writes it. Every
 * accessor takes NULL, and reads a field that is absent as NULL, false or 0.
 */
#ifndef SCHEMA_DESCRIPTION_H
#define SCHEMA_DESCRIPTION_H

#include <jansson.h>

#include "base/arena.h"
#include "config/mapping.h"
#include "base/text.h"

typedef json_t Description;

/* In an order in which they can usually be created. */
typedef enum DescKind
{
	DESC_SCHEMA,
	DESC_EXTENSION,
	DESC_ENUM,
	DESC_RANGE,
	DESC_DOMAIN,
	DESC_COMPOSITE,
	DESC_FUNCTION,
	DESC_OTHER, /* see recorder/22_describe_others.sql */
	DESC_DEFAULT_PRIVILEGES,
	DESC_SEQUENCE,
	DESC_TABLE,
	DESC_FOREIGN_TABLE,
	DESC_VIEW,
	DESC_MATVIEW,
	DESC_CONSTRAINT, /* from here on, parts of a relation */
	DESC_INDEX,
	DESC_TRIGGER,
	DESC_RULE,
	DESC_POLICY,
	DESC_STATISTICS,
	DESC_UNKNOWN
} DescKind;

extern const char *desc_text(const Description *desc, const char *field);
extern bool desc_flag(const Description *desc, const char *field);
extern int64 desc_int(const Description *desc, const char *field);
extern bool desc_is(const Description *desc, const char *field, const char *text);
/* SQL is the same however its names are quoted. */
extern bool desc_same(const Description *a, const Description *b, const char *field);
/* NULL removes the field. */
extern void desc_set(Description *desc, const char *field, const char *text);

extern DescKind desc_kind(const Description *desc);
extern bool desc_is_part(const Description *desc);
/* A foreign table too. */
extern bool desc_is_table(const Description *desc);
/* A table that holds rows. */
extern bool desc_is_leaf(const Description *desc);
/* As ALTER and DROP name the kind. */
extern const char *desc_keyword(const Description *desc);
/* Whether it has the fields that identify an object of its kind. */
extern bool desc_is_valid(const Description *desc);

/* The relation that it is, is a part of, or is owned by; for other objects, their own name. */
extern TableName desc_relation(const Description *desc);
extern Lineage desc_lineage(Arena *arena, const Description *desc);
/* "index \"i\" of \"public.t\"", for messages. */
extern const char *desc_label(Arena *arena, const Description *desc);
/* Equal for two descriptions if a server would take them for the same object. */
extern const char *desc_key(Arena *arena, const Description *desc);
extern const char *desc_relation_key(Arena *arena, const Description *desc);

/* Columns, attributes, an enum's labels or a domain's constraints. */
#define desc_foreach_member(desc, member) foreach_json (member, json_object_get((desc), "members"))

/* The member whose field ("id" or "name") is as in "like", or NULL. */
extern Description *desc_member(const Description *desc, const Description *like,
								const char *field);

#endif
