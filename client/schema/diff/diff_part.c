/*
 * Constraints, indexes, triggers, rules, policies and extended statistics.
 */
#include "postgres_fe.h"

#include "schema/skipped_objects.h"
#include "schema/diff/diff.h"

static const char *
deferral(const Description *constraint)
{
	return desc_flag(constraint, "deferred")	 ? " DEFERRABLE INITIALLY DEFERRED"
		   : desc_flag(constraint, "deferrable") ? " DEFERRABLE INITIALLY IMMEDIATE"
												 : " NOT DEFERRABLE";
}

static void
create_constraint(Script *script, const Description *want)
{
	const char *name = desc_text(want, "name");
	const char *adding = script_format(script, "ALTER TABLE %R ADD CONSTRAINT %I %s", want, name,
									   desc_text(want, "definition"));
	const char *unchecked = script_format(script, "%s NOT VALID", adding);

	if (desc_flag(want, "using_index"))
		script_require(script, "ALTER TABLE %R ADD CONSTRAINT %I %s USING INDEX %I%s", want, name,
					   desc_is(want, "type", "p") ? "PRIMARY KEY" : "UNIQUE",
					   desc_text(want, "using_index"), deferral(want))
			->fallback = adding;
	else if (desc_flag(want, "not_valid") && !desc_flag(want, "not_enforced"))
		script_append(script, STATEMENT_REQUIRED, unchecked);
	else
		script_append(script, STATEMENT_REQUIRED, adding)->unchecked = unchecked;
}

/* Enforcing a foreign key checks it. Only one that is added can do without. */
static void
enforce_constraint(Script *script, const Description *want)
{
	const char *name = desc_text(want, "name");

	script_require(script, "ALTER TABLE %R ALTER CONSTRAINT %I ENFORCED", want, name)->unchecked =
		script_format(script, "ALTER TABLE %R DROP CONSTRAINT %I, ADD CONSTRAINT %I %s NOT VALID",
					  want, name, name, desc_text(want, "definition"));
}

static void
alter_constraint(Script *script, Delta delta)
{
	const Description *want = delta.want;
	const char *name = desc_text(want, "name");

	if (delta_changed(delta, "deferrable") || delta_changed(delta, "deferred"))
		script_require(script, "ALTER TABLE %R ALTER CONSTRAINT %I%s", want, name, deferral(want));
	if (delta_changed(delta, "not_enforced") && desc_flag(want, "not_enforced"))
		script_require(script, "ALTER TABLE %R ALTER CONSTRAINT %I NOT ENFORCED", want, name);
	else if (delta_changed(delta, "not_enforced"))
		enforce_constraint(script, want);
	if (delta_changed(delta, "not_valid") && !desc_flag(want, "not_valid"))
		script_require(script, "ALTER TABLE %R VALIDATE CONSTRAINT %I", want, name)->unchecked = "";
}

static void
create_part(Script *script, const Description *want)
{
	DescKind kind = desc_kind(want);

	if (kind == DESC_CONSTRAINT)
		create_constraint(script, want);
	else if (kind == DESC_INDEX)
		script_require(script, "CREATE %sINDEX %I ON %s%R %s",
					   desc_flag(want, "unique") ? "UNIQUE " : "", desc_text(want, "name"),
					   desc_flag(want, "not_valid") ? "ONLY " : "", want,
					   desc_text(want, "definition"));
	else if (kind == DESC_POLICY)
		script_require(script, "CREATE POLICY %I ON %R %s", desc_text(want, "name"), want,
					   desc_text(want, "definition"));
	else
		script_require(script, "%s", desc_text(want, "definition"));
}

static void
diff_index(Script *script, Delta delta)
{
	const Description *want = delta.want;
	const char *name = desc_text(want, "name");
	const json_t *parent = json_array_get(json_object_get(want, "ancestors"), 0);

	if (delta.have != NULL)
		diff_options(script, delta, script_format(script, "ALTER INDEX %N", want));
	if (desc_flag(want, "parent_index") && !desc_flag(delta.have, "parent_index"))
		script_require(script, "ALTER INDEX %I.%I ATTACH PARTITION %N",
					   json_string_value(json_array_get(parent, 0)),
					   desc_text(want, "parent_index"), want);
	if (delta_changed(delta, "replica_identity") && desc_flag(want, "replica_identity"))
		script_require(script, "ALTER TABLE %R REPLICA IDENTITY USING INDEX %I", want, name);
	if (delta_changed(delta, "clustered"))
		script_require(script,
					   desc_flag(want, "clustered") ? "ALTER TABLE %R CLUSTER ON %I"
													: "ALTER TABLE %R SET WITHOUT CLUSTER",
					   want, name);
	diff_tablespace(script, delta);
}

/*
 * An index or a constraint that keeps its OID has kept its meaning, whatever was renamed in it. The
 * same goes for statistics. The rest can be replaced in place, and are cheap to make again.
 */
static bool
needs_rebuild(Delta delta)
{
	DescKind kind = desc_kind(delta.want);
	bool same_object = delta.base != NULL && desc_same(delta.base, delta.want, "id");

	if (desc_flag(delta.have, "inherited") || desc_flag(delta.want, "inherited") ||
		desc_flag(delta.have, "constraint") || desc_flag(delta.want, "constraint") ||
		desc_flag(delta.want, "incomplete"))
		return false;
	if (kind == DESC_CONSTRAINT || kind == DESC_INDEX || kind == DESC_STATISTICS)
		return !same_object &&
			   (delta_changed(delta, "definition") || delta_changed(delta, "unique") ||
				(kind == DESC_CONSTRAINT && delta.base != NULL &&
				 delta_changed(delta, "not_valid")));
	return delta_changed(delta, "definition");
}

static void
set_firing(Script *script, const Description *want)
{
	const char *mode = desc_is(want, "enabled", "R")   ? "REPLICA "
					   : desc_is(want, "enabled", "A") ? "ALWAYS "
													   : NULL;

	script_require(script, "ALTER TABLE %R %s %s%s %I", want,
				   desc_is(want, "enabled", "D") ? "DISABLE" : "ENABLE", mode != NULL ? mode : "",
				   desc_keyword(want), desc_text(want, "name"));
	if (mode != NULL && !desc_flag(want, "inherited"))
		script_add(script, STATEMENT_NOTE, "look at %s: %s", desc_label(script->arena, want),
				   CAUTION_FIRES);
}

void
diff_part(Script *script, Delta delta)
{
	const Description *want = delta.want;
	DescKind kind = desc_kind(want);
	bool rebuilt = delta.have != NULL && needs_rebuild(delta);

	if (rebuilt)
	{
		diff_drop(script, STATEMENT_REQUIRED, want);
		delta = (Delta){.want = want};
	}
	if (delta.have == NULL)
		create_part(script, want);
	else if (kind == DESC_CONSTRAINT && !desc_flag(delta.have, "inherited"))
		alter_constraint(script, delta);
	else if (kind == DESC_POLICY && desc_flag(want, "incomplete") && desc_flag(want, "definition"))
		script_require(script, "ALTER %s %s", diff_reference(script, want),
					   desc_text(want, "definition"));

	if (kind == DESC_INDEX)
		diff_index(script, delta);
	if (delta_changed(delta, "enabled"))
		set_firing(script, want);
	if (delta_changed(delta, "statistics"))
		script_require(script, "ALTER STATISTICS %N SET STATISTICS %d", want,
					   desc_flag(want, "statistics") ? (int) desc_int(want, "statistics") : -1);
	if (rebuilt && desc_flag(want, "comment"))
		script_add(script, STATEMENT_OPTIONAL, "COMMENT ON %s IS %L", diff_reference(script, want),
				   desc_text(want, "comment"));
}
