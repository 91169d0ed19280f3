/*
 * The columns of tables and views. An inherited column is added, dropped, renamed and retyped by
 * its parent's DDL.
 */
#include "postgres_fe.h"

#include "schema/diff/diff.h"

static const char *
column_type(Script *script, const Description *column)
{
	return script_format(script, "%s%s", desc_text(column, "type"),
						 diff_clause(script, "COLLATE", column, "collation"));
}

static const char *
identity_kind(const Description *column)
{
	return desc_is(column, "identity", "a") ? "ALWAYS" : "BY DEFAULT";
}

static const char *
identity_clause(Script *script, const Description *column)
{
	if (!desc_flag(column, "sequence"))
		return script_format(script, "GENERATED %s AS IDENTITY", identity_kind(column));
	return script_format(script, "GENERATED %s AS IDENTITY (%s)", identity_kind(column),
						 desc_text(column, "sequence"));
}

/* From version 18 on, NOT NULL is a constraint with a name. */
static const char *
not_null_name(const Script *script, const Description *column)
{
	return script->target.version >= 180000 ? desc_text(column, "not_null_name") : NULL;
}

/* The name of its constraint, be that valid or not. */
static const char *
any_not_null_name(const Script *script, const Description *column)
{
	const char *name = not_null_name(script, column);

	return name != NULL ? name : desc_text(column, "not_null_not_valid");
}

static const char *
no_inherit(const Description *column)
{
	return desc_flag(column, "not_null_no_inherit") ? " NO INHERIT" : "";
}

static const char *
define_column(Script *script, const Description *column, const char *default_clause)
{
	const char *value = default_clause;
	const char *not_null = desc_flag(column, "not_null") ? " NOT NULL" : "";

	if (not_null_name(script, column) != NULL)
		not_null = script_format(script, " CONSTRAINT %I NOT NULL%s", not_null_name(script, column),
								 no_inherit(column));
	if (desc_flag(column, "generated"))
		value = script_format(script, " GENERATED ALWAYS AS (%s) %s", desc_text(column, "default"),
							  desc_is(column, "generated", "s") ? "STORED" : "VIRTUAL");
	else if (desc_flag(column, "identity"))
		value = script_format(script, " %s", identity_clause(script, column));
	return script_format(script, "%I %s%s%s%s%s", desc_text(column, "name"),
						 desc_text(column, "type"), diff_foreign_option_clause(script, column),
						 diff_clause(script, "COLLATE", column, "collation"), value, not_null);
}

const char *
diff_column_definition(Script *script, const Description *column)
{
	return define_column(script, column, diff_clause(script, "DEFAULT", column, "default"));
}

const char *
diff_inherited_not_null(Script *script, const Description *column)
{
	const char *name = not_null_name(script, column);

	return name != NULL ? script_format(script, "CONSTRAINT %I NOT NULL %I%s", name,
										desc_text(column, "name"), no_inherit(column))
						: NULL;
}

static const char *
alter_column(Script *script, const Description *relation, const char *only,
			 const Description *column)
{
	return script_format(script, "ALTER %s %s%N ALTER COLUMN %I", desc_keyword(relation),
						 desc_is_table(relation) ? only : "", relation, desc_text(column, "name"));
}

static void
set_default(Script *script, const Description *relation, const char *only,
			const Description *column)
{
	script_require(script, "%s %s", alter_column(script, relation, only, column),
				   desc_flag(column, "default")
					   ? script_format(script, "SET DEFAULT %s", desc_text(column, "default"))
					   : "DROP DEFAULT");
}

/* The source has filled the column and then forbidden nulls. Only a copy can fill the target's. */
static void
allow_nulls_until_copied(Script *script, const Description *table, const Description *column,
						 DdlStatement *adding)
{
	json_auto_t *nullable = json_deep_copy(column);

	json_object_del(nullable, "not_null");
	json_object_del(nullable, "not_null_name");
	adding->fallback = script_format(script, "ALTER TABLE %N ADD COLUMN %s", table,
									 define_column(script, nullable, ""));
	script_add(
		script, STATEMENT_NOTE,
		"if %s has rows, --apply adds \"%s\" without NOT NULL: once the table is copied again, repeat schema-diff",
		desc_label(script->arena, table), desc_text(column, "name"))
		->stale = true;
}

/*
 * The rows that are there take the value that the source gave them, and only then does the real
 * default come. If the source has rewritten its rows instead, the stream has had the table emptied.
 */
static void
add_column(Script *script, const Description *table, const Description *column)
{
	bool computed = desc_flag(column, "generated") || desc_flag(column, "identity");
	bool has_missing = !computed && desc_flag(column, "missing");
	const char *initial = "";
	DdlStatement *adding;

	if (has_missing)
		initial = script_format(script, " DEFAULT %L", desc_text(column, "missing"));
	else if (!script->streamed)
		initial = diff_clause(script, "DEFAULT", column, "default");
	else if (desc_flag(column, "default") && desc_flag(column, "domain"))
		initial = " DEFAULT NULL";
	adding = script_require(script, "ALTER TABLE %N ADD COLUMN %s", table,
							define_column(script, column, initial));

	/* Rows that only the target has need a value too. */
	if (script->streamed && !has_missing && desc_flag(column, "default") && !computed)
		adding->fallback = script_format(script, "ALTER TABLE %N ADD COLUMN %s", table,
										 diff_column_definition(script, column));
	if (!script->streamed && !computed && initial[0] == '\0' && desc_flag(column, "not_null"))
		allow_nulls_until_copied(script, table, column, adding);
	if (has_missing || (script->streamed && !computed && desc_flag(column, "default")))
		set_default(script, table, "", column);

	if (!script->streamed && !has_missing && !desc_flag(column, "generated") &&
		(computed || desc_flag(column, "default")))
		script_add(script, STATEMENT_NOTE,
				   "the rows of %s may get other values for \"%s\" than the source has: resync it",
				   desc_label(script->arena, table), desc_text(column, "name"))
			->stale = true;
}

/* A comparison by name cannot tell that from a rename, which keeps the values. */
static void
suspect_rename(Script *script, Delta table, const Description *column)
{
	desc_foreach_member (table.have, member)
	{
		if (script->streamed || !delta_lost_member(table, member) ||
			!desc_same(member, column, "type"))
			continue;
		script_add(
			script, STATEMENT_NOTE,
			"if the source has renamed a column, run instead: ALTER TABLE %N RENAME COLUMN %I TO %I",
			table.want, desc_text(member, "name"), desc_text(column, "name"))
			->stale = true;
	}
}

static bool
is_retyped(Delta column)
{
	return column.have != NULL && !desc_flag(column.have, "inherited") &&
		   !desc_flag(column.want, "added") &&
		   (delta_changed(column, "type") || delta_changed(column, "collation"));
}

/* The user may have defined a cast to a string type on the target, and format() uses none. */
static const char *
using_clause(Script *script, Delta column)
{
	const char *name = desc_text(column.want, "name");

	if (script->streamed && conversion_is_by_output(column.have, column.want))
		return script_format(script, "USING CASE WHEN %I IS NOT NULL THEN format('%s', %I) END",
							 name, "%s", name);
	return script_format(script, "USING %I::%s", name, desc_text(column.want, "cast"));
}

/* All in one statement, for one rewrite. Types between which there is no cast go by way of text. */
static void
retype_columns(Script *script, Delta delta)
{
	const char *direct = NULL;
	const char *by_text = NULL;
	bool converts = false;

	desc_foreach_member (delta.want, wanted)
	{
		Delta column = delta_member(delta, wanted);
		const char *name = desc_text(wanted, "name");
		const char *command;
		bool casts = !desc_same(column.have, wanted, "cast") && !desc_flag(wanted, "generated") &&
					 desc_kind(delta.want) == DESC_TABLE;

		if (!is_retyped(column))
			continue;
		converts |= casts;
		command =
			script_format(script, "ALTER COLUMN %I TYPE %s", name, column_type(script, wanted));
		if (!desc_flag(column.have, "generated") && desc_flag(column.have, "default") &&
			delta_changed(column, "default"))
			script_require(script, "%s DROP DEFAULT", alter_column(script, delta.want, "", wanted));
		direct = script_join(
			script, direct,
			script_format(script, casts ? "%s %s" : "%s", command, using_clause(script, column)));
		by_text = script_join(script, by_text,
							  script_format(script, casts ? "%s USING %I::text::%s" : "%s", command,
											name, desc_text(wanted, "cast")));
	}
	if (direct == NULL)
		return;
	script_require(script, "ALTER TABLE %N %s", delta.want, direct)->fallback =
		script_format(script, "ALTER TABLE %N %s", delta.want, by_text);
	if (!script->streamed)
		script_add(script, STATEMENT_NOTE,
				   "if the source changed a type of %s with USING, resync that table",
				   desc_label(script->arena, delta.want))
			->stale = converts;
}

static void
add_not_null(Script *script, const Description *table, const Description *column)
{
	const char *name = any_not_null_name(script, column);
	bool not_valid = desc_flag(column, "not_null_not_valid");
	const char *setting = script_format(
		script, "%s SET NOT NULL",
		alter_column(script, table, desc_flag(column, "not_null_no_inherit") ? "ONLY " : "",
					 column));

	if (script->target.version < 180000 && not_valid)
		script_omit(
			script, LOSS_GRAVE,
			"not replicated: constraint \"%s\" of %s, since NOT NULL can be NOT VALID only from PostgreSQL 18",
			name, desc_label(script->arena, table));
	else if (name == NULL)
		script_append(script, STATEMENT_REQUIRED, setting);
	else
	{
		DdlStatement *adding = script_require(
			script, "ALTER TABLE %N ADD CONSTRAINT %I NOT NULL %I%s%s", table, name,
			desc_text(column, "name"), no_inherit(column), not_valid ? " NOT VALID" : "");

		/* The column may have inherited one that is not valid. */
		if (!not_valid && desc_flag(column, "inherited"))
			adding->fallback = setting;
	}
}

static bool
has_not_null(const Description *column)
{
	return desc_flag(column, "not_null") || desc_flag(column, "not_null_not_valid");
}

static void
diff_not_null(Script *script, const Description *table, Delta column)
{
	const Description *want = column.want;
	const char *name = any_not_null_name(script, want);
	const char *old_name = any_not_null_name(script, column.have);
	const char *base_name = any_not_null_name(script, column.base);
	bool changed = delta_changed(column, "not_null") || delta_changed(column, "not_null_not_valid");
	bool had = has_not_null(column.have);

	/* A constraint that is valid does not become NOT VALID: it has been replaced. */
	if (changed && had && !desc_flag(want, "not_null") &&
		(!has_not_null(want) || desc_flag(column.have, "not_null")))
	{
		script_require(script, "%s DROP NOT NULL", alter_column(script, table, "", want));
		had = false;
	}
	if (!had)
	{
		if (changed && has_not_null(want))
			add_not_null(script, table, want);
		return;
	}
	/* The inherited constraint has become the table's own too, and so outlasts its parent's. */
	if (column.base != NULL && base_name == NULL && old_name == NULL &&
		not_null_name(script, want) != NULL)
		script_require(script, "%s SET NOT NULL", alter_column(script, table, "", want));
	if (name == NULL || old_name == NULL)
		return;

	if (delta_changed(column, "not_null_no_inherit"))
		script_require(script, "ALTER TABLE %N ALTER CONSTRAINT %I %sINHERIT", table, old_name,
					   desc_flag(want, "not_null_no_inherit") ? "NO " : "");
	if (delta_changed(column, "not_null"))
		script_require(script, "ALTER TABLE %N VALIDATE CONSTRAINT %I", table, old_name);
	if (base_name != NULL && strcmp(base_name, name) != 0 && strcmp(old_name, name) != 0)
		script_require(script, "ALTER TABLE %N RENAME CONSTRAINT %I TO %I", table, old_name, name);
}

/*
 * Whether a generated column has been given an expression. Its text changes as well with the name
 * or the type of a column in it, and before version 17 only so.
 */
static bool
has_new_expression(const Script *script, Delta column, bool renamed)
{
	if (renamed || !desc_flag(column.want, "default") ||
		(script->target.version < 170000 &&
		 (is_retyped(column) || desc_flag(column.want, "recomputed"))))
		return false;
	if (delta_changed(column, "default"))
		return script->streamed || !desc_flag(column.want, "inherited");
	return desc_flag(column.want, "recomputed") && desc_same(column.base, column.want, "default");
}

/* "renamed" says that the script renames a column of this relation. */
static void
diff_values(Script *script, const Description *relation, Delta column, bool renamed)
{
	const Description *want = column.want;
	const char *alter = alter_column(script, relation, "", want);
	bool had_identity = desc_flag(column.have, "identity");
	bool own_identity = !desc_flag(want, "inherited") || desc_flag(want, "sequence");
	bool ungenerated = delta_changed(column, "generated") && !desc_flag(want, "generated");

	/* A partition's identity without a sequence is its parent's, and goes when it is detached. */
	if (own_identity && desc_flag(column.have, "sequence") && delta_changed(column, "identity"))
		script_require(script,
					   desc_flag(want, "identity") ? "%s SET GENERATED %s" : "%s DROP IDENTITY",
					   alter, identity_kind(want));
	if (ungenerated && !desc_flag(want, "inherited"))
		script_require(script, "%s DROP EXPRESSION", alter);

	if (!desc_flag(want, "generated"))
	{
		if (ungenerated ? desc_flag(want, "default") : delta_changed(column, "default"))
			set_default(script, relation, "ONLY ", want);
	}
	else if (!desc_flag(column.have, "generated"))
	{
		if (delta_changed(column, "generated"))
			script_omit(script, script->streamed ? LOSS_MINOR : LOSS_GRAVE,
						"column \"%s\" of %s is generated only on the source",
						desc_text(want, "name"), desc_label(script->arena, relation));
	}
	else if (has_new_expression(script, column, renamed))
		script_require(script, "%s SET EXPRESSION AS (%s)", alter, desc_text(want, "default"));

	diff_not_null(script, relation, column);
	if (own_identity && !had_identity && delta_changed(column, "identity"))
		script_require(script, "%s ADD %s", alter, identity_clause(script, want));
}

static void
diff_settings(Script *script, const Description *relation, Delta column)
{
	const Description *want = column.want;
	const char *alter = alter_column(script, relation, "ONLY ", want);
	const char *storage = desc_flag(want, "storage") ? "storage" : "type_storage";

	if (delta_changed(column, "storage"))
		script_require(script, "%s SET STORAGE %s", alter,
					   desc_is(want, storage, "p")	 ? "PLAIN"
					   : desc_is(want, storage, "e") ? "EXTERNAL"
					   : desc_is(want, storage, "m") ? "MAIN"
													 : "EXTENDED");
	if (delta_changed(column, "compression") && script->target.version >= 140000)
		script_add(script, STATEMENT_OPTIONAL, "%s SET COMPRESSION %s", alter,
				   desc_is(want, "compression", "p")   ? "pglz"
				   : desc_is(want, "compression", "l") ? "lz4"
													   : "DEFAULT");
	if (delta_changed(column, "statistics"))
		script_require(script, "%s SET STATISTICS %d", alter,
					   desc_flag(want, "statistics") ? (int) desc_int(want, "statistics") : -1);
	diff_options(script, column, alter);
	if (delta_changed(column, "comment"))
		script_add(script, STATEMENT_OPTIONAL, "COMMENT ON COLUMN %N.%I IS %L", relation,
				   desc_text(want, "name"), desc_text(want, "comment"));
}

/* Returns whether it has renamed a column. */
static bool
reshape(Script *script, Delta delta)
{
	bool table = desc_is_table(delta.want);
	bool renamed = false;

	desc_foreach_member (delta.have, member)
	{
		if (table && !desc_flag(member, "inherited") && delta_lost_member(delta, member))
			script_add(script, delta_drop_kind(delta), "ALTER TABLE %s%N DROP COLUMN %I",
					   desc_flag(delta.want, "children_keep_columns") ? "ONLY " : "", delta.want,
					   desc_text(member, "name"));
	}
	desc_foreach_member (delta.want, member)
	{
		Delta column = delta_member(delta, member);

		if (column.have == NULL || desc_flag(column.have, "inherited") ||
			desc_same(column.have, member, "name"))
			continue;
		script_require(script, "ALTER %s %N RENAME COLUMN %I TO %I", desc_keyword(delta.want),
					   delta.want, desc_text(column.have, "name"), desc_text(member, "name"));
		renamed = true;
	}
	if (table)
		retype_columns(script, delta);
	return renamed;
}

static bool
has_parent(const Description *table)
{
	return desc_flag(table, "bound") || desc_flag(table, "inherits") || desc_flag(table, "of_type");
}

/*
 * The column as it comes from the parent, with the parent's default and NOT NULL, for the caller to
 * release. A new table has no rows, so it inherits as valid a constraint that is NOT VALID.
 */
static Description *
inherited_column(const Script *script, const Description *column, bool created)
{
	static const char *const own[] = {
		"default",			 "identity", "not_null", "not_null_name", "not_null_no_inherit",
		"not_null_not_valid"};
	Description *made = json_deep_copy(column);

	for (size_t i = 0; i < lengthof(own); i++)
		json_object_del(made, own[i]);
	json_object_del(made, "foreign_options");
	json_object_update(made, json_object_get(column, "parent"));
	if (created && (not_null_name(script, column) != NULL ||
					(script->streamed && desc_flag(made, "not_null_if_new"))))
		json_object_set_new(made, "not_null", json_true());
	return made;
}

void
diff_late_not_null(Script *script, const Description *table)
{
	desc_foreach_member (table, column)
	{
		if (desc_flag(column, "not_null_not_valid") &&
			(!desc_flag(column, "inherited") || desc_flag(column, "local")))
			add_not_null(script, table, column);
	}
}

void
diff_columns(Script *script, Delta delta, bool created)
{
	bool table = desc_is_table(delta.want);
	bool reshaped = !created && reshape(script, delta);

	desc_foreach_member (delta.want, wanted)
	{
		Delta column = delta_member(delta, wanted);
		Delta values = column;
		Description *made = NULL;

		if (column.have == NULL ? column.base != NULL : desc_flag(wanted, "added"))
			continue;
		if (column.have == NULL && desc_flag(wanted, "inherited") &&
			(created ? !desc_flag(wanted, "local") : has_parent(delta.have)))
			values.have = made = inherited_column(script, wanted, created);
		else if (column.have == NULL && table && !created)
		{
			add_column(script, delta.want, wanted);
			suspect_rename(script, delta, wanted);
		}
		else if (column.have == NULL && !table)
			values.have = made = json_object();

		if (values.have != NULL)
		{
			diff_values(script, delta.want, values, reshaped);
			diff_foreign_options(script, values, alter_column(script, delta.want, "", wanted));
		}
		else if (desc_flag(wanted, "not_null_not_valid") && (script->streamed || !created))
			add_not_null(script, delta.want, wanted);
		diff_settings(script, delta.want, column);
		json_decref(made);
	}
}
