/*
 * Objects of kind "other": collations, casts, aggregates, operators, text search objects and the
 * like. Their descriptions have the statements that create them.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/diff/diff.h"
#include "schema/lexer.h"

/* One statement of the script for each in this text. */
static void
add_statements(Script *script, StatementKind kind, const Description *other, const char *text)
{
	for (const char *end; text != NULL && lexer_token(text).kind != TOKEN_END; text = end)
	{
		const char *start = lexer_token(text).start;
		DdlStatement *statement;

		end = lexer_statement_end(text);
		statement = script_append(
			script, kind, arena_strndup(script->arena, start, end - start - (end[-1] == ';')));
		statement->role = arena_strdup(script->arena, desc_text(other, "role"));
		if (desc_flag(other, "secret") && !lexer_is(lexer_token(start), "DROP") &&
			lexer_find(start, "RESET").kind == TOKEN_END)
			statement->shown = script_format(script, "%s, whose SQL may hold a secret",
											 desc_label(script->arena, other));
	}
}

void
diff_drop_other(Script *script, StatementKind kind, const Description *have)
{
	add_statements(script, kind, have, desc_text(have, "drop"));
}

/* Returns whether it has written anything. */
static bool
rename_other(Script *script, Delta delta)
{
	const char *reference = diff_reference(script, delta.have);

	if (!desc_same(delta.have, delta.want, "bare"))
		script_require(script, "ALTER %s RENAME TO %I", reference, desc_text(delta.want, "bare"));
	else if (desc_flag(delta.want, "bare") && !desc_same(delta.have, delta.want, "schema"))
		script_require(script, "ALTER %s SET SCHEMA %I", reference,
					   desc_text(delta.want, "schema"));
	else
		return false;
	return true;
}

/* An option that is named without a value is removed, and can be given again in the same list. */
static void
alter_dictionary(Script *script, Delta delta)
{
	const char *old = desc_text(delta.have, "settings");
	const char *list = NULL;

	for (Token name = lexer_token(old != NULL ? old : ""); name.kind != TOKEN_END;
		 name = lexer_next(name))
	{
		if (lexer_is(lexer_next(name), "="))
			list = script_join(script, list,
							   arena_strndup(script->arena, name.start, name.end - name.start));
	}
	script_require(script, "ALTER %s (%s)", diff_reference(script, delta.want),
				   script_join(script, list, desc_text(delta.want, "settings")));
}

static void
alter_family(Script *script, Delta delta)
{
	const char *reference = diff_reference(script, delta.want);

	desc_foreach_member (delta.have, had)
	{
		if (desc_member(delta.want, had, "definition") == NULL &&
			(delta.base == NULL || desc_member(delta.base, had, "definition") != NULL))
			script_require(script, "ALTER %s DROP %s", reference, desc_text(had, "name"));
	}
	desc_foreach_member (delta.want, wanted)
	{
		if (desc_member(delta.have, wanted, "definition") == NULL &&
			desc_member(delta.base, wanted, "definition") == NULL)
			script_require(script, "ALTER %s ADD %s", reference, desc_text(wanted, "definition"));
	}
}

static void
alter_in_place(Script *script, Delta delta)
{
	if (desc_is(delta.want, "keyword", "OPERATOR FAMILY"))
		alter_family(script, delta);
	else if (desc_is(delta.want, "keyword", "TEXT SEARCH DICTIONARY"))
		alter_dictionary(script, delta);
	else
		add_statements(script, STATEMENT_REQUIRED, delta.want, desc_text(delta.want, "alter"));
}

void
diff_other(Script *script, Delta delta)
{
	const Description *want = delta.want;
	bool changed = delta_changed(delta, "definition");

	/* A command that renames it does nothing else, though its definition has the name. */
	if (delta.have != NULL && rename_other(script, delta))
		return;

	/* In place where that can be done, since other objects may depend on it. */
	if (delta.have != NULL &&
		(!changed || (desc_flag(want, "frame") && !delta_changed(delta, "frame"))))
	{
		if (changed)
			alter_in_place(script, delta);
		diff_foreign_options(script, delta,
							 script_format(script, "ALTER %s", diff_reference(script, want)));
		return;
	}
	if (delta.have != NULL && !desc_flag(want, "in_place"))
		diff_drop_other(script, STATEMENT_REQUIRED, delta.have);
	add_statements(script, desc_flag(want, "minor") ? STATEMENT_OPTIONAL : STATEMENT_REQUIRED, want,
				   script_format(script, "%s%s", desc_text(want, "definition"),
								 diff_foreign_option_clause(script, want)));
}
