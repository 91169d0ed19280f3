#include "postgres_fe.h"

#include "catalog/pg_type_d.h"

#include "apply/relmap_entry.h"

#define NOT_NULL_VIOLATION "23502"
#define DATA_EXCEPTION "22"

static void
add_action(StringInfo actions, const char *verb, const char *column)
{
	sql_append(actions, "%s%s%I", actions->len > 0 ? ", " : "", verb, column);
}

bool
schema_mismatch_error(const RelMapEntry *rel, Error *error)
{
	const Table *table = rel->table;
	scoped_string(columns);

	for (int i = 0; i < rel->relation->column_count; i++)
	{
		const Column *column = &rel->relation->columns[i];
		const char *name = rel_target_name(rel, i);

		if (name == NULL || table_column(table, name) != NULL || rel_may_lack(rel, column))
			continue;
		add_action(&columns, table->exists ? "ADD COLUMN " : "", name);
		appendStringInfo(&columns, " %s", column->type);
	}
	error_set_kind(error, ERROR_STOPPED, "the table does not fit the target's %s", table->quoted);
	if (table->exists)
	{
		error->lacks_column = true;
		error_detail(error, "The source has a column that the target lacks.");
		error_hint(error,
				   "On the target: ALTER TABLE %s %s; \"walferry schema-diff\" prints this with "
				   "defaults and constraints. If the column was renamed, rename it instead.",
				   table->quoted, columns.data);
	}
	else
	{
		error_detail(error, "The target has no such table.");
		error_hint(error,
				   "Create it with \"walferry schema-diff --apply\" and fill it with \"walferry "
				   "resync\". Its columns: CREATE TABLE %s (%s);",
				   table->quoted, columns.data);
	}
	return false;
}

static const char *
source_type(const RelMapEntry *rel, const MappedColumn *column)
{
	return rel->relation->columns[column->source].type;
}

void
schema_mismatch_advise(const RelMapEntry *rel, Error *error)
{
	const Table *table = rel->table;
	scoped_string(actions);

	if (subset_has_marks(rel->config.subset))
	{
		error_hint(
			error,
			"%s\nIf other sources have had a migration that this one lacks, run it here too, and then \"walferry resync\" the table.",
			error->hint);
		return;
	}
	foreach_item (target, table->columns, table->column_count)
	{
		const MappedColumn *column = rel_column_of(rel, target);

		if (column == NULL && error_is(error, NOT_NULL_VIOLATION) && target->not_null &&
			!target->has_default)
			add_action(&actions, "DROP COLUMN ", target->name);
		if (column != NULL && error_is(error, DATA_EXCEPTION) &&
			strcmp(source_type(rel, column), target->type) != 0)
		{
			add_action(&actions, "ALTER COLUMN ", target->name);
			appendStringInfo(&actions, " TYPE %s", source_type(rel, column));
		}
	}
	if (actions.len > 0)
		error_hint(error,
				   "%s\nThe source's table is defined differently. To match it: ALTER TABLE %s %s;",
				   error->hint, table->quoted, actions.data);
}

static bool
rounds_silently(const TableColumn *target)
{
	switch (target->base_oid)
	{
		case FLOAT4OID:
		case FLOAT8OID:
		case DATEOID:
			return true;
		case NUMERICOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return strcmp(target->stored, target->cast) != 0;
		default:
			return false;
	}
}

/*
 * The digits after the point that a type keeps, by its name. Types of one family count them alike,
 * and a name of no family gives NULL.
 */
static const char *
read_scale(const char *type, long *scale)
{
	static const char *const integers[] = {"smallint", "integer", "bigint"};
	static const char *const families[] = {"numeric", "timestamp", "time", "interval"};

	*scale = 0;
	foreach_item (name, integers, lengthof(integers))
	{
		if (strcmp(type, *name) == 0)
			return families[0];
	}
	foreach_item (family, families, lengthof(families))
	{
		const char *modifier = type + strlen(*family);

		if (strncmp(type, *family, strlen(*family)) != 0 || *modifier != '(')
			continue;
		*scale = strtol(strchr(modifier, ',') != NULL ? strchr(modifier, ',') + 1 : modifier + 1,
						NULL, 10);
		return *family;
	}
	return NULL;
}

/* Whether no value of the one type is rounded in the other. One that is too large is refused. */
static bool
is_as_exact(const char *source, const char *target)
{
	long source_scale;
	long target_scale;
	const char *family = read_scale(source, &source_scale);

	if (strcmp(target, "double precision") == 0)
		return strcmp(source, "real") == 0 || strcmp(source, "smallint") == 0 ||
			   strcmp(source, "integer") == 0;
	return family != NULL && family == read_scale(target, &target_scale) &&
		   target_scale >= source_scale &&
		   (strstr(source, " with ") == NULL) == (strstr(target, " with ") == NULL);
}

char *
schema_mismatch_rounding(const RelMapEntry *rel)
{
	for (int i = 0; i < rel->column_count; i++)
	{
		const MappedColumn *column = &rel->columns[i];
		const char *type = source_type(rel, column);

		/* A name with a schema is a domain's, and says nothing of its precision. */
		if (rounds_silently(column->target) && strcmp(type, column->target->type) != 0 &&
			strchr(type, '.') == NULL && !is_as_exact(type, column->target->type))
			return psprintf("column %s of %s is %s, but %s on the source: values may be rounded",
							column->target->quoted, rel->table->quoted, column->target->type, type);
	}
	return NULL;
}
