/*
 * What a difference between the catalogs means for a cutover.
 *
 * It is grave if it may lose data or widen access, unless it is the user's own choice. It is
 * walferry's to mend if walferry is known to have left it out: the object is of a kind that is not
 * replicated, or a warning has named it, or it is new and DDL is not replicated at all. Anything
 * else that differs may have been changed on the target on purpose. A table's columns are never
 * mended, since rows go with them.
 */
#include "postgres_fe.h"

#include "schema/diff/comparison.h"
#include <ctype.h>
#include "catalog/pg_namespace_d.h"
#include "schema/lexer.h"

static bool
starts_with(const DdlStatement *statement, const char *word)
{
	return lexer_is(lexer_token(statement->sql), word);
}

static bool
sets_owner(const DdlStatement *statement)
{
	return statement->role != NULL && starts_with(statement, "ALTER") &&
		   lexer_find(statement->sql, "OWNER").kind != TOKEN_END;
}

static const Holding *
relation_of(const Comparison *self, const Inventory *side, const Description *desc)
{
	return desc_kind(desc) >= DESC_SEQUENCE
			   ? inventory_find(side, desc_relation_key(self->arena, desc))
			   : NULL;
}

/* Whether the target had it, or the table that it belongs to, before the replication. */
static bool
was_there(const Comparison *self, const Holding *holding, bool surplus)
{
	const Holding *had = relation_of(self, &self->target, holding->desc);
	int64 oid;

	if (had == NULL)
		had = surplus ? holding : holding->twin;
	oid = had != NULL ? desc_int(had->desc, "id") : 0;
	return oid != 0 && oid < self->first_oid;
}

/* Whether those who use it would get more rights from another owner than the source gives them. */
static bool
lends_rights(const Comparison *self, const Holding *wanted)
{
	const Description *want = wanted->desc;

	if (field_flag(json_object_get(self->source_roles.roles, desc_text(want, "owner")),
				   "superuser"))
		return false;
	for (const Need *need = wanted->needs; desc_kind(want) == DESC_VIEW && need != NULL;
		 need = need->next)
	{
		if (desc_kind(need->holding->desc) >= DESC_TABLE &&
			!desc_same(need->holding->desc, want, "owner"))
			return true;
	}
	return desc_flag(want, "definer");
}

static Loss
loss_of_surplus(const Comparison *self, const Holding *had, const DdlStatement *statement)
{
	const Description *have = had->desc;
	const Holding *parent =
		had->needs != NULL && desc_flag(have, "bound") ? had->needs->holding : NULL;

	if (desc_kind(have) == DESC_POLICY)
		return lexer_is(lexer_token(desc_text(have, "definition")), "AS") ? LOSS_MINOR : LOSS_GRAVE;

	/* Readers of the parent would see its rows. */
	if (parent != NULL && parent->twin != NULL && !was_there(self, parent, true))
		return LOSS_GRAVE;
	return desc_flag(have, "widens") && (statement->role == NULL ||
										 strcmp(statement->role, self->script->target.role) != 0)
			   ? LOSS_GRAVE
			   : LOSS_MINOR;
}

/* How a table or an index is stored and planned for, which no query can tell. */
static bool
only_tunes(const DdlStatement *statement)
{
	return lexer_find(statement->sql, "STORAGE").kind != TOKEN_END ||
		   lexer_find(statement->sql, "STATISTICS").kind != TOKEN_END ||
		   lexer_find(statement->sql, "CLUSTER").kind != TOKEN_END ||
		   lexer_find(statement->sql, "RESET").kind != TOKEN_END ||
		   lexer_find(statement->sql, "REPLICA").kind != TOKEN_END;
}

static Loss
loss_of_statement(const Comparison *self, const Holding *wanted, const DdlStatement *statement)
{
	const Description *want = wanted->desc;
	DescKind kind = desc_kind(want);

	/* Nobody has any access to a view that is missing. */
	if (wanted->twin == NULL && (kind == DESC_VIEW || kind == DESC_MATVIEW))
		return LOSS_MINOR;
	if (sets_owner(statement))
		return lends_rights(self, wanted) ? LOSS_GRAVE : LOSS_MINOR;
	if (statement->kind == STATEMENT_SURPLUS ||
		(starts_with(statement, "REVOKE") && statement->role != NULL &&
		 strcmp(statement->role, self->script->target.role) == 0))
		return LOSS_MINOR;
	if (statement->loss != LOSS_NONE || statement->kind == STATEMENT_NOTE)
		return statement->loss;
	if (kind == DESC_VIEW || kind == DESC_MATVIEW)
		return LOSS_GRAVE;
	if ((kind == DESC_TABLE || kind == DESC_INDEX) && starts_with(statement, "ALTER") &&
		only_tunes(statement))
		return LOSS_MINOR;
	return kind <= DESC_EXTENSION || kind == DESC_STATISTICS ||
				   (kind == DESC_INDEX && !desc_flag(want, "unique"))
			   ? LOSS_MINOR
			   : LOSS_GRAVE;
}

static bool
is_name_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

static bool
has_word(const char *text, const char *word)
{
	for (const char *at = text; word[0] != '\0' && (at = strstr(at, word)) != NULL; at++)
	{
		if ((at == text || !is_name_character(at[-1])) && !is_name_character(at[strlen(word)]))
			return true;
	}
	return false;
}

/* Whether a warning of something that was left out names the object, or this statement's role. */
static bool
was_skipped(const Comparison *self, const Description *want, const DdlStatement *statement)
{
	const char *name = desc_text(want, "name");

	if (self->skipped == NULL)
		return false;

	/* A warning names only the first few objects that share its reason. */
	if (statement->role != NULL && !starts_with(statement, "REVOKE") &&
		has_word(self->skipped, statement->role))
		return true;
	return has_word(self->skipped, name);
}

static bool
is_walferrys(const Comparison *self, const Holding *wanted, const DdlStatement *statement)
{
	const Description *want = wanted->desc;
	DescKind kind = desc_kind(want);
	bool gives = starts_with(statement, "GRANT") || starts_with(statement, "COMMENT") ||
				 sets_owner(statement);
	const Holding *table = relation_of(self, &self->source, want);

	if (statement->kind == STATEMENT_NOTE || statement->kind == STATEMENT_SURPLUS ||
		wanted->waived ||
		(table != NULL && table->twin == NULL && desc_kind(table->desc) == DESC_TABLE))
		return false;

	if (kind == DESC_DEFAULT_PRIVILEGES)
		return true;

	/* A user mapping without options may be one whose options this role cannot see. */
	if (kind == DESC_OTHER)
		return !desc_flag(want, "opaque") &&
			   (wanted->twin == NULL || gives ||
				(starts_with(statement, "REVOKE") && statement->role == NULL) ||
				(desc_flag(want, "id") && was_skipped(self, want, statement)));
	if (kind == DESC_TABLE && !gives && !starts_with(statement, "REVOKE"))
		return false;
	return was_skipped(self, want, statement) ||
		   (kind == DESC_FOREIGN_TABLE && wanted->twin == NULL) ||
		   (!self->follows_ddl && (gives || wanted->twin == NULL || kind == DESC_ENUM));
}

/* A role that the target lacks, or that this one may not give anything to, is for a person to see
 * to. */
static void
check_role(Comparison *self, DdlStatement *statement)
{
	const json_t *role = statement->role != NULL
							 ? json_object_get(self->script->target.roles, statement->role)
							 : NULL;

	if (statement->role == NULL ||
		(role != NULL && (!sets_owner(statement) || field_flag(role, "reachable"))))
		return;
	statement->sql = script_format(self->script,
								   role == NULL ? "the target has no role %I for: %s"
												: "this role is no member of %I, for: %s",
								   statement->role, statement_text(statement));
	statement->shown = NULL;
	statement->kind = STATEMENT_NOTE;
	statement->mends = false;
}

/* Before version 15 the schema public was the bootstrap superuser's, and open to all. */
static bool
is_initial_public(const Description *schema)
{
	const json_t *acl = json_object_get(schema, "acl");

	return desc_kind(schema) == DESC_SCHEMA && desc_int(schema, "id") == PG_PUBLIC_NAMESPACE &&
		   desc_is(schema, "name", "public") && json_array_size(acl) == 2;
}

void
weigh_statements(Comparison *self, const DdlStatement *last, const Holding *holding, bool surplus)
{
	const Description *desc = holding->desc;
	bool own = was_there(self, holding, surplus);
	bool public =
		!surplus && desc_kind(desc) == DESC_SCHEMA && desc_is(desc, "name", "public") && own;

	for (DdlStatement *statement = last != NULL ? last->next : self->script->first;
		 statement != NULL; statement = statement->next)
	{
		statement->object =
			desc_is(desc, "keyword", "privilege") ? "privileges" : desc_label(self->arena, desc);
		/* The source may have renamed one that the replication has copied. */
		statement->stale |= !surplus && holding->twin == NULL && desc_kind(desc) == DESC_TABLE;
		statement->adds = !surplus && desc_flag(desc, "id") &&
						  desc_kind(desc) != DESC_DEFAULT_PRIVILEGES &&
						  (holding->twin == NULL || statement->kind == STATEMENT_EARLY);
		if (desc_flag(desc, "maintain") && self->script->ignores_maintain)
			statement->kind = STATEMENT_QUIET;
		if (public && self->other_version && is_initial_public(desc) &&
			is_initial_public(holding->twin->desc) && !starts_with(statement, "REVOKE") &&
			!starts_with(statement, "COMMENT"))
			statement->kind = STATEMENT_QUIET;
		if (statement->kind == STATEMENT_QUIET)
		{
			statement->loss = LOSS_NONE;
			statement->mends = true;
			continue;
		}
		statement->loss = surplus ? loss_of_surplus(self, holding, statement)
								  : loss_of_statement(self, holding, statement);
		statement->mends = surplus	? statement->role == NULL && desc_flag(desc, "builtin")
						   : public ? statement->role == NULL || !starts_with(statement, "REVOKE")
									: !own && is_walferrys(self, holding, statement);

		/* No choice of the user's can keep a column's values without the column. */
		if (own && statement->loss == LOSS_GRAVE &&
			!(lexer_find(statement->sql, "ADD").kind != TOKEN_END &&
			  lexer_is(lexer_next(lexer_find(statement->sql, "ADD")), "COLUMN")))
			statement->loss = LOSS_MINOR;
		if (surplus || holding->twin != NULL || desc_kind(desc) == DESC_OTHER ||
			desc_kind(desc) == DESC_DEFAULT_PRIVILEGES)
			check_role(self, statement);
	}
}

void
weigh_rename(const Comparison *self, const Holding *wanted, DdlStatement *statement)
{
	statement->object = desc_label(self->arena, wanted->desc);
	statement->loss = LOSS_MINOR;
	statement->adds = true;
	statement->mends = !self->follows_ddl && !was_there(self, wanted, false);
}

void
compare_add_difference(json_t *list, const char *object, const char *message, const char *sql,
					   bool grave)
{
	json_array_append_new(list, json_pack("{so so so sb}", "object", text_to_json(object),
										  "message", text_to_json(message), "sql",
										  text_to_json(sql), "grave", grave));
}

static void
append_field(json_t *difference, const char *field, const char *text)
{
	const char *before = field_text(difference, field);
	scoped_text char *joined = before != NULL ? psprintf("%s; %s", before, text) : pg_strdup(text);

	json_object_set_new(difference, field, text_to_json(joined));
}

/* The statements in a row about one object are one difference. */
json_t *
compare_list_differences(const Script *script)
{
	json_t *list = json_array();
	json_t *difference = NULL;
	const DdlStatement *first = NULL;

	for (const DdlStatement *statement = script->first; statement != NULL;
		 statement = statement->next)
	{
		bool surplus = statement->kind == STATEMENT_SURPLUS;
		const char *text = statement_text(statement);

		if (statement->loss == LOSS_NONE)
			continue;
		if (first == NULL || strcmp(first->object, statement->object) != 0 ||
			strcmp(first->object, "privileges") == 0 ||
			surplus != (first->kind == STATEMENT_SURPLUS))
		{
			first = statement;
			compare_add_difference(list, first->object, NULL, NULL, false);
			difference = json_array_get(list, json_array_size(list) - 1);
			text = arena_printf(script->arena, "%s%s: %s", first->object,
								surplus ? ", only on the target" : "", text);
		}
		append_field(difference, "message", text);
		if (statement->kind != STATEMENT_NOTE && statement->shown == NULL)
			append_field(difference, "sql", statement->sql);
		if (statement->loss == LOSS_GRAVE)
			json_object_set_new(difference, "grave", json_true());
	}
	return list;
}
