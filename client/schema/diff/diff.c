/*
 * What all kinds of object share, and the kinds that need little else.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/diff/diff.h"
#include "schema/rename.h"

bool
delta_changed(Delta delta, const char *field)
{
	return (delta.base == NULL || !desc_same(delta.base, delta.want, field)) &&
		   !desc_same(delta.have, delta.want, field);
}

bool
delta_lost_member(Delta delta, const Description *had)
{
	const Description *base = desc_member(delta.base, had, "name");

	if (delta.base == NULL)
		return desc_member(delta.want, had, "name") == NULL;
	return base != NULL && desc_member(delta.want, base, "id") == NULL;
}

/* Whether another member has taken the name that this one had, and the target has followed that. */
static bool
has_handed_on_name(Delta delta, const Description *base)
{
	const Description *want = desc_member(delta.want, base, "id");
	const Description *heir = desc_member(delta.want, base, "name");

	return want != NULL && heir != NULL && heir != want &&
		   desc_member(delta.base, want, "name") == NULL &&
		   desc_member(delta.have, want, "name") != NULL;
}

Delta
delta_member(Delta delta, const Description *wanted)
{
	Delta member = {.want = wanted, .base = desc_member(delta.base, wanted, "id")};

	member.have = desc_member(delta.have, member.base, "name");
	if (member.have == NULL || has_handed_on_name(delta, member.base))
		member.have = desc_member(delta.have, wanted, "name");

	/* One record can drop or rename a member, and add another of the same name. */
	if (member.base == NULL && member.have != NULL && !desc_flag(member.have, "inherited") &&
		desc_member(delta.base, wanted, "name") != NULL &&
		!has_handed_on_name(delta, desc_member(delta.base, wanted, "name")))
		member.have = NULL;
	if (desc_flag(member.base, "unknown"))
		member.base = NULL;
	return member;
}

const char *
diff_clause(Script *script, const char *prefix, const Description *desc, const char *field)
{
	return desc_flag(desc, field) ? script_format(script, " %s %s", prefix, desc_text(desc, field))
								  : "";
}

/* The value in a list of "name=value", or NULL. */
static const char *
value_in(const json_t *options, const char *option)
{
	size_t length = strcspn(option, "=");

	foreach_json (entry, options)
	{
		const char *text = json_string_value(entry);

		if (text != NULL && strncmp(text, option, length) == 0 && text[length] == '=')
			return text + length + 1;
	}
	return NULL;
}

static const char *
option_value(const Description *desc, const char *option)
{
	return value_in(json_object_get(desc, "options"), option);
}

static const char *
option_name(Script *script, const char *option)
{
	bool toast = strncmp(option, "toast.", strlen("toast.")) == 0;
	const char *name = toast ? option + strlen("toast.") : option;

	return script_format(script, toast ? "toast.%I" : "%I",
						 arena_strndup(script->arena, name, strcspn(name, "=")));
}

static bool
has_option(const Description *desc, const char *option, const char *value)
{
	const char *found = option_value(desc, option);

	return found != NULL && strcmp(found, value) == 0;
}

static const char *
changed_options(Script *script, Delta delta)
{
	const char *list = NULL;

	foreach_json (entry, json_object_get(delta.want, "options"))
	{
		const char *option = json_string_value(entry);
		const char *value = option != NULL ? option_value(delta.want, option) : NULL;

		if (value != NULL && !has_option(delta.base, option, value) &&
			!has_option(delta.have, option, value))
			list = script_join(script, list,
							   script_format(script, "%s=%L", option_name(script, option), value));
	}
	return list;
}

const char *
diff_option_list(Script *script, const Description *desc)
{
	return changed_options(script, (Delta){.want = desc});
}

void
diff_options(Script *script, Delta delta, const char *command)
{
	const char *set = changed_options(script, delta);
	const char *reset = NULL;

	foreach_json (entry, json_object_get(delta.have, "options"))
	{
		const char *option = json_string_value(entry);

		if (option_value(delta.want, option) == NULL &&
			(delta.base == NULL || option_value(delta.base, option) != NULL))
			reset = script_join(script, reset, option_name(script, option));
	}
	if (reset != NULL)
		script_require(script, "%s RESET (%s)", command, reset);
	/* Those of a view, such as security_barrier, say who may see and write what. */
	if (set != NULL && desc_kind(delta.want) == DESC_VIEW)
		script_protect(script, "%s SET (%s)", command, set);
	else if (set != NULL)
		script_add(script, STATEMENT_OPTIONAL, "%s SET (%s)", command, set);
}

static const char *
foreign_value(const Description *desc, const char *option)
{
	return option != NULL ? value_in(json_object_get(desc, "foreign_options"), option) : NULL;
}

static const char *
changed_foreign_options(Script *script, Delta delta)
{
	const char *list = NULL;

	foreach_json (entry, json_object_get(delta.want, "foreign_options"))
	{
		const char *option = json_string_value(entry);
		const char *value = foreign_value(delta.want, option);
		const char *had = foreign_value(delta.have, option);
		const char *was = foreign_value(delta.base, option);

		if (value != NULL && (had == NULL || strcmp(had, value) != 0) &&
			(was == NULL || strcmp(was, value) != 0))
			list = script_join(
				script, list,
				script_format(script, "%s%I %L", had != NULL ? "SET " : "",
							  arena_strndup(script->arena, option, strcspn(option, "=")), value));
	}
	foreach_json (entry, json_object_get(delta.have, "foreign_options"))
	{
		const char *option = json_string_value(entry);

		if (foreign_value(delta.want, option) == NULL &&
			(delta.base == NULL || foreign_value(delta.base, option) != NULL))
			list = script_join(
				script, list,
				script_format(script, "DROP %I",
							  arena_strndup(script->arena, option, strcspn(option, "="))));
	}
	return list;
}

const char *
diff_foreign_option_clause(Script *script, const Description *desc)
{
	const char *list = changed_foreign_options(script, (Delta){.want = desc});

	return list != NULL ? script_format(script, " OPTIONS (%s)", list) : "";
}

void
diff_foreign_options(Script *script, Delta delta, const char *command)
{
	const char *list = changed_foreign_options(script, delta);

	if (list != NULL)
		script_require(script, "%s OPTIONS (%s)", command, list);
}

void
diff_tablespace(Script *script, Delta delta)
{
	const char *tablespace = desc_text(delta.want, "tablespace");

	if ((script->streamed || delta.have != NULL) && delta_changed(delta, "tablespace"))
		script_omit(script, LOSS_MINOR,
					"not replicated: the tablespace of %s: ALTER %s SET TABLESPACE %I",
					desc_label(script->arena, delta.want), diff_reference(script, delta.want),
					tablespace != NULL ? tablespace : "pg_default");
}

const char *
diff_reference(Script *script, const Description *desc)
{
	DescKind kind = desc_kind(desc);

	if (kind == DESC_OTHER)
		return script_format(script, "%s %s", desc_keyword(desc), desc_text(desc, "name"));
	if (!desc_is_part(desc) || kind == DESC_INDEX || kind == DESC_STATISTICS)
		return script_format(script, "%s %N", desc_keyword(desc), desc);
	return script_format(script, "%s %I ON %R", desc_keyword(desc), desc_text(desc, "name"), desc);
}

void
diff_drop(Script *script, StatementKind kind, const Description *have)
{
	if (desc_flag(have, "inherited") || desc_flag(have, "identity") ||
		desc_flag(have, "constraint"))
		return;
	if (desc_kind(have) == DESC_OTHER)
		diff_drop_other(script, kind, have);
	else if (desc_kind(have) == DESC_DEFAULT_PRIVILEGES)
		diff_default_privileges(script, (Delta){.have = have});
	else if (desc_kind(have) == DESC_CONSTRAINT)
		script_add(script, kind, "ALTER TABLE %R DROP CONSTRAINT %I", have,
				   desc_text(have, "name"));
	else
		script_add(script, kind, "DROP %s", diff_reference(script, have));
}

static void
diff_name(Script *script, Delta delta)
{
	DescKind kind = desc_kind(delta.want);
	const char *field = kind == DESC_STATISTICS || kind == DESC_EXTENSION ? "home" : "schema";
	json_auto_t *now = json_deep_copy(delta.have);

	if (!desc_same(now, delta.want, "name"))
	{
		if (kind == DESC_CONSTRAINT)
			script_require(script, "ALTER TABLE %R RENAME CONSTRAINT %I TO %I", now,
						   desc_text(now, "name"), desc_text(delta.want, "name"));
		else
			script_require(script, "ALTER %s RENAME TO %I", diff_reference(script, now),
						   desc_text(delta.want, "name"));
		desc_set(now, "name", desc_text(delta.want, "name"));
	}
	if (kind == DESC_EXTENSION
			? (delta.base != NULL || !script->streamed) && delta_changed(delta, field)
			: !desc_same(now, delta.want, field))
		script_require(script, "ALTER %s SET SCHEMA %I", diff_reference(script, now),
					   desc_text(delta.want, field));
}

/* A new extension gets the target's default version, as from a dump. */
static void
diff_extension(Script *script, Delta delta)
{
	if (delta.have == NULL)
		script_require(script, "CREATE EXTENSION IF NOT EXISTS %N WITH SCHEMA %I", delta.want,
					   desc_text(delta.want, "home"));
	else if (delta.base != NULL && delta_changed(delta, "version"))
		script_protect(script, "ALTER EXTENSION %N UPDATE TO %L", delta.want,
					   desc_text(delta.want, "version"));
}

Description *
diff_unowned_sequence(const Description *sequence)
{
	Description *unowned = json_deep_copy(sequence);

	json_object_del(unowned, "relation");
	json_object_del(unowned, "column");
	return unowned;
}

static void
diff_sequence(Script *script, Delta delta)
{
	const Description *want = delta.want;
	bool unlogged = desc_flag(want, "unlogged");

	if (delta.have == NULL)
		script_require(script, "CREATE %sSEQUENCE %N AS %s %s",
					   unlogged && script->target.version >= 150000 ? "UNLOGGED " : "", want,
					   desc_text(want, "type"), desc_text(want, "options"));
	else if (delta_changed(delta, "type") || delta_changed(delta, "options"))
	{
		const char *sql = script_format(script, "ALTER SEQUENCE %N AS %s %s", want,
										desc_text(want, "type"), desc_text(want, "options"));

		/* The target's value lags behind the source's, and may lie outside the new bounds. */
		script_append(script, STATEMENT_REQUIRED, sql)->fallback =
			script_format(script, "%s RESTART", sql);
	}
	if (delta.have != NULL && delta_changed(delta, "unlogged") && script->target.version >= 150000)
		script_require(script, "ALTER SEQUENCE %N SET %sLOGGED", want, unlogged ? "UN" : "");

	if (desc_flag(want, "identity") ||
		(!delta_changed(delta, "relation") && !delta_changed(delta, "column")))
		return;
	if (desc_flag(want, "column"))
		script_add(script, STATEMENT_OPTIONAL, "ALTER SEQUENCE %N OWNED BY %R.%I", want, want,
				   desc_text(want, "column"));
	else
		script_require(script, "ALTER SEQUENCE %N OWNED BY NONE", want);
}

/* The server makes it along with something else. */
static bool
is_made_implicitly(const Description *desc)
{
	return desc_flag(desc, "identity") || desc_flag(desc, "constraint") ||
		   (desc_flag(desc, "inherited") && desc_kind(desc) != DESC_INDEX);
}

/* Lends the source's column names to the target's tables, or gives those their own again. */
static void
diff_renames(Script *script, Delta delta, bool back)
{
	scoped_string(sql);

	if (!desc_flag(delta.want, "renames") || desc_same(delta.have, delta.want, "definition") ||
		(delta.have != NULL && !delta_changed(delta, "definition") &&
		 desc_same(delta.base, delta.want, "id")))
		return;
	rename_columns(&sql, desc_text(delta.want, "renames"), back);
	script_require(script, "%s", arena_strndup(script->arena, sql.data + 1, sql.len - 2));
}

void
diff_object(Script *script, Delta delta)
{
	DescKind kind = desc_kind(delta.want);

	if (delta.have == NULL && is_made_implicitly(delta.want))
		return;
	if (kind == DESC_DEFAULT_PRIVILEGES)
	{
		diff_default_privileges(script, delta);
		return;
	}
	if (delta.have == NULL)
		delta.base = NULL;
	else if (kind != DESC_OTHER && (kind == DESC_INDEX || !desc_flag(delta.have, "inherited")))
		diff_name(script, delta);

	diff_renames(script, delta, true);
	if (kind == DESC_TABLE || kind == DESC_DOMAIN || kind == DESC_CONSTRAINT || kind == DESC_INDEX)
		script_set_subject(script, delta.want);
	if (kind == DESC_SCHEMA && delta.have == NULL)
		script_require(script, "CREATE SCHEMA %N", delta.want);
	else if (kind == DESC_EXTENSION)
		diff_extension(script, delta);
	else if (kind >= DESC_ENUM && kind <= DESC_COMPOSITE)
		diff_type(script, delta);
	else if (kind == DESC_FUNCTION && desc_flag(delta.want, "definition") &&
			 delta_changed(delta, "definition"))
	{
		script_require(script, "%s", desc_text(delta.want, "definition"));
		script->has_function = true;
	}
	else if (kind == DESC_OTHER)
		diff_other(script, delta);
	else if (kind == DESC_SEQUENCE)
		diff_sequence(script, delta);
	else if (kind >= DESC_TABLE && kind <= DESC_MATVIEW)
		diff_relation(script, delta);
	else if (desc_is_part(delta.want))
		diff_part(script, delta);
	script_set_subject(script, NULL);
	diff_renames(script, delta, false);

	if (script->streamed || delta.have == NULL)
		diff_access(script, delta);
	else
		diff_present_access(script, delta);
	if (delta_changed(delta, "comment"))
		script_add(script, STATEMENT_OPTIONAL, "COMMENT ON %s IS %L",
				   diff_reference(script, delta.want), desc_text(delta.want, "comment"));
}
