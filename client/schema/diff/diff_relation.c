/*
 * Tables, views and materialized views.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/diff/diff.h"

/* From a [schema, name] pair. */
static const char *
table_reference(Script *script, const json_t *pair)
{
	return script_format(script, "%I.%I", json_string_value(json_array_get(pair, 0)),
						 json_string_value(json_array_get(pair, 1)));
}

static const json_t *
partition_parent(const Description *table)
{
	return json_array_get(json_object_get(table, "ancestors"), 0);
}

static bool
inherits_from(const Description *table, const json_t *parent)
{
	foreach_json (pair, json_object_get(table, "inherits"))
	{
		if (json_equal(pair, parent))
			return true;
	}
	return false;
}

static const char *
storage_clauses(Script *script, const Description *want)
{
	const char *options = diff_option_list(script, want);

	if (desc_flag(want, "server"))
		return script_format(script, " SERVER %I%s", desc_text(want, "server"),
							 diff_foreign_option_clause(script, want));

	return script_format(script, options != NULL ? "%s WITH (%s)" : "%s",
						 desc_flag(want, "method")
							 ? script_format(script, " USING %I", desc_text(want, "method"))
							 : "",
						 options);
}

static void
create_table(Script *script, const Description *want)
{
	const char *list = NULL;
	const char *constraints;
	const char *body;

	desc_foreach_member (want, item)
	{
		if ((!desc_flag(item, "inherited") || desc_flag(item, "local")) &&
			!desc_flag(want, "bound"))
			list = script_join(script, list, diff_column_definition(script, item));
		else
			list = script_join(script, list, diff_inherited_not_null(script, item));
	}
	constraints = list != NULL ? script_format(script, " (%s)", list) : "";
	if (desc_flag(want, "bound"))
		body = script_format(script, "PARTITION OF %s%s %s",
							 table_reference(script, partition_parent(want)), constraints,
							 desc_text(want, "bound"));
	else if (desc_flag(want, "of_type"))
		body = script_format(script, "OF %s%s", desc_text(want, "of_type"), constraints);
	else
		body = script_format(script, "(%s)", list);

	list = NULL;
	foreach_json (item, json_object_get(want, "inherits"))
		list = script_join(script, list, table_reference(script, item));
	script_require(script, "CREATE %s%s %N %s%s%s%s",
				   desc_flag(want, "unlogged") ? "UNLOGGED " : "", desc_keyword(want), want, body,
				   list != NULL ? script_format(script, " INHERITS (%s)", list) : "",
				   diff_clause(script, "PARTITION BY", want, "partition_by"),
				   storage_clauses(script, want));
}

static bool
has_moved(Delta delta)
{
	const json_t *want = partition_parent(delta.want);
	const json_t *base = partition_parent(delta.base);
	const json_t *have = partition_parent(delta.have);

	return delta_changed(delta, "bound") ||
		   (want != NULL && !json_equal(have, want) && !json_equal(base, want));
}

static void
leave_parents(Script *script, Delta delta)
{
	if (has_moved(delta) && desc_flag(delta.have, "bound"))
		script_require(script, "ALTER TABLE %s DETACH PARTITION %N",
					   table_reference(script, partition_parent(delta.have)), delta.want);
	foreach_json (parent, json_object_get(delta.have, "inherits"))
	{
		if (!inherits_from(delta.want, parent) &&
			(delta.base == NULL || inherits_from(delta.base, parent)))
			script_require(script, "ALTER TABLE %N NO INHERIT %s", delta.want,
						   table_reference(script, parent));
	}
}

static void
join_parents(Script *script, Delta delta)
{
	if (has_moved(delta) && desc_flag(delta.want, "bound"))
		script_require(script, "ALTER TABLE %s ATTACH PARTITION %N %s",
					   table_reference(script, partition_parent(delta.want)), delta.want,
					   desc_text(delta.want, "bound"));
	foreach_json (parent, json_object_get(delta.want, "inherits"))
	{
		if (!inherits_from(delta.have, parent) && !inherits_from(delta.base, parent))
			script_require(script, "ALTER TABLE %N INHERIT %s", delta.want,
						   table_reference(script, parent));
	}
	if (delta_changed(delta, "of_type"))
		script_require(script,
					   desc_flag(delta.want, "of_type") ? "ALTER TABLE %N OF %s"
														: "ALTER TABLE %N NOT OF",
					   delta.want, desc_text(delta.want, "of_type"));
}

static void
diff_table(Script *script, Delta delta)
{
	const Description *want = delta.want;

	if (delta.have == NULL)
	{
		create_table(script, want);
		diff_columns(script, delta, true);
	}
	else
	{
		leave_parents(script, delta);
		diff_columns(script, delta, false);
		join_parents(script, delta);
		diff_foreign_options(script, delta, script_format(script, "ALTER FOREIGN TABLE %N", want));
		if (delta.base == NULL && delta_changed(delta, "server"))
			script_omit(script, LOSS_GRAVE, "%s has another server, which no DDL can change",
						desc_label(script->arena, want));
		if (delta_changed(delta, "unlogged") && !desc_flag(want, "partition_by"))
			script_require(script, "ALTER TABLE %N SET %sLOGGED", want,
						   desc_flag(want, "unlogged") ? "UN" : "");
		if (delta.base == NULL && delta_changed(delta, "partition_by"))
			script_omit(script, LOSS_GRAVE, "%s is partitioned otherwise, which no DDL can change",
						desc_label(script->arena, want));
	}

	/* USING INDEX comes with the index. */
	if (delta_changed(delta, "replica_identity") && !desc_is(want, "replica_identity", "i"))
		script_require(script, "ALTER TABLE %N REPLICA IDENTITY %s", want,
					   desc_is(want, "replica_identity", "f")	? "FULL"
					   : desc_is(want, "replica_identity", "n") ? "NOTHING"
																: "DEFAULT");
	if (delta_changed(delta, "row_security"))
		script_require(script, "ALTER TABLE %N %s ROW LEVEL SECURITY", want,
					   desc_flag(want, "row_security") ? "ENABLE" : "DISABLE");
	if (delta_changed(delta, "force_row_security"))
		script_require(script, "ALTER TABLE %N %sFORCE ROW LEVEL SECURITY", want,
					   desc_flag(want, "force_row_security") ? "" : "NO ");
}

/* The columns are named, since the query's own names may have been mapped. */
static void
define_view(Script *script, const Description *want, const char *command, const char *ending)
{
	const char *columns = NULL;

	foreach_json (name, json_object_get(want, "column_names"))
		columns =
			script_join(script, columns, script_format(script, "%I", json_string_value(name)));
	desc_foreach_member (desc_flag(want, "column_names") ? NULL : want, column)
		columns =
			script_join(script, columns, script_format(script, "%I", desc_text(column, "name")));
	script_require(script, "%s %N%s%s AS %s%s", command, want,
				   columns != NULL ? script_format(script, " (%s)", columns) : "",
				   storage_clauses(script, want), desc_text(want, "definition"), ending);
}

void
diff_relation(Script *script, Delta delta)
{
	DescKind kind = desc_kind(delta.want);
	const char *alter = script_format(script, "ALTER %s", diff_reference(script, delta.want));

	if (desc_is_table(delta.want))
		diff_table(script, delta);
	else if (delta.have == NULL)
	{
		define_view(script, delta.want,
					kind == DESC_VIEW ? "CREATE VIEW" : "CREATE MATERIALIZED VIEW",
					kind == DESC_VIEW ? "" : " WITH NO DATA");
		diff_columns(script, delta, true);
	}
	else
	{
		/* A command either renames a column or replaces the query. */
		bool renames = false;

		desc_foreach_member (delta.base, column)
		{
			renames |= desc_member(delta.want, column, "name") == NULL;
		}
		if (kind == DESC_VIEW && !renames && desc_flag(delta.want, "definition") &&
			delta_changed(delta, "definition"))
			define_view(script, delta.want, "CREATE OR REPLACE VIEW", "");
		diff_columns(script, delta, false);
	}

	if (delta.have != NULL)
	{
		diff_options(script, delta, alter);
		if (delta_changed(delta, "method"))
			script_add(script, STATEMENT_OPTIONAL, "%s SET ACCESS METHOD %I", alter,
					   desc_flag(delta.want, "method") ? desc_text(delta.want, "method") : "heap");
	}
	diff_tablespace(script, delta);
}
