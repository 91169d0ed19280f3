/*
 * The config's schemas, tables and patterns against the source's.
 */
#include "postgres_fe.h"

#include "check/check.h"
#include "config/suggest.h"
#include "state/tables.h"

/* Enough to learn from; a config for another database would give thousands. */
#define MOST_REPORTED 100

typedef struct Placed
{
	TableName target;
	const ListedTable *table;
} Placed;

bool
check_config_needed(const Mapping *mapping)
{
	return mapping->table_count > 0 || mapping->include.count > 0 ||
		   mapping->schemas_from.count > 0 ||
		   mapping->conflicts[CONFLICT_INSERT_EXISTS].count > 0 ||
		   mapping->conflicts[CONFLICT_UPDATE_EXISTS].count > 0;
}

static bool
was_replicated(const TrackedTables *tracked, TableName name)
{
	for (int i = 0; i < tracked->count; i++)
	{
		const Lineage *lineage = &tracked->tables[i].lineage;

		for (int j = 0; j < lineage->count; j++)
		{
			if (table_name_equal(lineage->names[j], name))
				return true;
		}
	}
	return false;
}

static void
suggest_table(const Check *check, Finding *finding, TableName name)
{
	Suggestion suggestion = {.word = name.name};
	const ListedTable *best = NULL;

	for (int i = 0; i < check->listing.count; i++)
	{
		suggest_offer(&suggestion, check->listing.tables[i].table.name);
		if (suggestion.best == check->listing.tables[i].table.name)
			best = &check->listing.tables[i];
	}
	if (best != NULL)
		finding_fix(finding, "Did you mean %s.%s?", best->table.schema, best->table.name);
	else
		finding_fix(finding, "Correct the name, or remove it.");
}

/* A table that has been dropped or renamed may still have changes on their way. */
static bool
report_unknown_table(Check *check, TableName name, int line, Error *error)
{
	TrackedTables tracked = {0};
	bool ok = check->target == NULL || !check->replication.exists ||
			  tracked_load(check->target, check->copy.name, &tracked, error);
	bool gone = was_replicated(&tracked, name);

	if (ok)
		suggest_table(check,
					  findings_add(&check->findings, gone ? SEVERITY_WARNING : SEVERITY_CONFIG,
								   "unknown-table", "%s:%d: table %s.%s %s on the source",
								   check->copy.mapping->file, line, name.schema, name.name,
								   gone ? "no longer exists" : "does not exist"),
					  name);
	tracked_free(&tracked);
	return ok;
}

static bool
has_room(const Check *check)
{
	return check->findings.problems + check->findings.warnings < MOST_REPORTED;
}

static bool
check_entries(Check *check, Error *error)
{
	const Mapping *mapping = check->copy.mapping;

	for (int i = 0; i < mapping->table_count && has_room(check); i++)
	{
		const TableConfig *entry = &mapping->tables[i];

		if (listing_find(&check->listing, entry->table) == NULL &&
			!report_unknown_table(check, entry->table, entry->line, error))
			return false;
	}
	return true;
}

static bool
matches_any(const Check *check, const char *pattern)
{
	Mapping only = {.include = {1, &pattern, 0}};

	for (int i = 0; i < check->listing.count; i++)
	{
		if (mapping_includes(&only, check->listing.tables[i].lineage))
			return true;
	}
	return false;
}

/* It may also name a view or a sequence. */
static bool
check_plain_name(Check *check, TableName name, Error *error)
{
	PGresult *other;
	bool exists;

	if (listing_find(&check->listing, name) != NULL)
		return true;
	other = conn_select(check->source, error,
						"SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
						" WHERE nspname = $1 AND relname = $2",
						name.schema, name.name);
	exists = PQntuples(other) > 0;
	return conn_discard(other) &&
		   (exists || report_unknown_table(check, name, check->copy.mapping->include.line, error));
}

static bool
check_includes(Check *check, Error *error)
{
	const Mapping *mapping = check->copy.mapping;
	bool ok = true;

	for (int i = 0; ok && i < mapping->include.count && has_room(check); i++)
	{
		const char *pattern = mapping->include.names[i];
		const char *dot = strchr(pattern, '.');

		if (dot != NULL && strpbrk(pattern, "*?\" \t") == NULL)
		{
			char *schema = pnstrdup(pattern, dot - pattern);

			ok = check_plain_name(check, (TableName){schema, dot + 1}, error);
			pfree(schema);
		}
		else if (!matches_any(check, pattern))
			finding_fix(findings_add(&check->findings, SEVERITY_WARNING, "unused-pattern",
									 "%s:%d: pattern %s matches no table on the source",
									 mapping->file, mapping->include.line, pattern),
						"Write schema.table; letter case counts, and * matches any characters.");
	}
	return ok;
}

static bool
check_schemas(Check *check, Error *error)
{
	const NameList *schemas = &check->copy.mapping->schemas_from;
	StringInfoData names;
	PGresult *unknown;

	if (schemas->count == 0)
		return true;
	initStringInfo(&names);
	for (int i = 0; i < schemas->count; i++)
		sql_array_add(&names, schemas->names[i]);
	unknown = conn_select(check->source, error,
						  "SELECT unnest($1::name[]) EXCEPT SELECT nspname FROM pg_namespace",
						  sql_array(&names));
	for (int row = 0; row < PQntuples(unknown) && has_room(check); row++)
		finding_fix(findings_add(&check->findings, SEVERITY_CONFIG, "unknown-schema",
								 "%s:%d: schema \"%s\" does not exist on the source",
								 check->copy.mapping->file, schemas->line,
								 result_text(unknown, row, 0)),
					"Correct the name, or remove it.");
	pfree(names.data);
	return conn_discard(unknown);
}

static int
compare_places(const void *a, const void *b)
{
	const Placed *first = a;
	const Placed *second = b;
	int order = table_name_compare(first->target, second->target);

	return order != 0 ? order : table_name_compare(first->table->table, second->table->table);
}

static int
placing_line(const Mapping *mapping, const Placed *placed)
{
	const TableConfig *entry = mapping_find(mapping, placed->table->table);

	return entry != NULL && entry->target.name != NULL ? entry->line : 0;
}

/* Emptying or copying one of two such tables would take the other's rows with it. */
static void
check_places(Check *check)
{
	const Mapping *mapping = check->copy.mapping;
	Placed *places = pg_malloc(sizeof(Placed) * (size_t) check->listing.count);
	int count = 0;

	for (int i = 0; i < check->listing.count; i++)
	{
		const ListedTable *table = &check->listing.tables[i];

		if (table->included)
			places[count++] = (Placed){mapping_target_table(mapping, table->table), table};
	}
	qsort(places, count, sizeof(Placed), compare_places);
	for (int i = 1; i < count && has_room(check); i++)
	{
		const Placed *a = &places[i - 1];
		const Placed *b = &places[i];
		int line = Max(placing_line(mapping, a), placing_line(mapping, b));

		if (table_name_equal(a->target, b->target))
			finding_fix(findings_add(&check->findings, SEVERITY_CONFIG, "same-target",
									 "%s:%d: tables %s.%s and %s.%s both go to %s.%s",
									 mapping->file, line > 0 ? line : mapping->schemas_from.line,
									 a->table->table.schema, a->table->table.name,
									 b->table->table.schema, b->table->table.name, a->target.schema,
									 a->target.name),
						"Give one of them another \"target\", or exclude it.");
	}
	pg_free(places);
}

bool
check_config(Check *check, Error *error)
{
	check_places(check);
	return check_entries(check, error) && check_includes(check, error) &&
		   check_schemas(check, error);
}
