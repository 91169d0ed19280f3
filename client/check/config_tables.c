/*
 * The config's schemas, tables and patterns against the source's.
 */
#include "postgres_fe.h"

#include "check/check.h"
#include "check/config_names.h"
#include "check/patterns.h"
#include "config/conninfo.h"
#include "config/suggest.h"
#include "state/tables.h"

typedef struct Placed
{
	TableName target;
	const ListedTable *table;
} Placed;

bool
check_config_needed(const Mapping *mapping)
{
	return mapping->table_count > 0 || mapping->marks != NULL || mapping->include.texts.count > 0 ||
		   mapping->exclude.texts.count > 0 || mapping->schemas_from.count > 0 ||
		   mapping->conflicts[CONFLICT_INSERT_EXISTS].count > 0 ||
		   mapping->conflicts[CONFLICT_UPDATE_EXISTS].count > 0;
}

/* What the config's names are held against. */
typedef struct Names
{
	NameSet relations;	/* and schemas: a pattern may also be for views, sequences or functions */
	NameSet replicated; /* tables that may be gone, and still have changes on their way */
	NameSet elsewhere;	/* the relations of a server's other databases, as far as they were read */
	int databases_read;
} Names;

static bool
load_relations(Conn *source, NameSet *relations, Error *error)
{
	PGresult *result = conn_select(
		source, error,
		"SELECT nspname, '' FROM pg_namespace UNION ALL"
		" SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
		" WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f') ORDER BY 1, 2");

	for (int row = 0; row < PQntuples(result); row++)
	{
		TableName name = {result_text(result, row, 0), result_text(result, row, 1)};

		if (!reserved_schema(name.schema))
			name_set_add(relations, name);
	}
	return conn_discard(result);
}

static bool
load_replicated(Check *check, NameSet *replicated, Error *error)
{
	scoped(tracked_free) TrackedTables tracked = {0};
	bool ok = check->target == NULL || !check->state.exists ||
			  tracked_load(check->target, check->spec->name, &tracked, error);

	for (int i = 0; ok && i < tracked.count; i++)
	{
		const Lineage *lineage = &tracked.tables[i].lineage;

		for (int k = 0; k < lineage->count; k++)
			name_set_add(replicated, lineage->names[k]);
	}
	return ok;
}

static void
suggest_table(const Check *check, const Names *names, Finding *finding, TableName name)
{
	Suggestion suggestion = {.word = name.name};
	const ListedTable *best = NULL;
	scoped(arena_free) Arena arena = {0};
	scoped_text char *pattern = psprintf("%s.%s", name.schema, name.name);
	const char *spelling =
		strchr(pattern, '%') != NULL ? pattern_suggest(&arena, pattern, &names->relations) : NULL;

	for (int i = 0; i < check->listing.count; i++)
	{
		suggest_offer(&suggestion, check->listing.tables[i].table.name);
		if (suggestion.best == check->listing.tables[i].table.name)
			best = &check->listing.tables[i];
	}
	if (spelling != NULL)
		finding_fix(finding, "Did you mean '%s'?", spelling);
	else if (best != NULL)
		finding_fix(finding, "Did you mean %s.%s?", best->table.schema, best->table.name);
	else
		finding_fix(finding, "Correct the name, or remove it.");
}

/* In "include" it may be any relation, but an entry is for a table. */
static void
check_table_name(Check *check, const Names *names, const ConfigName *used)
{
	TableName name = used->name;
	bool gone = name_set_has(&names->replicated, name);
	Severity severity = gone ? SEVERITY_WARNING : SEVERITY_CONFIG;
	bool exists = used->setting == SETTING_TABLES
					  ? listing_find(&check->listing, name) != NULL
					  : name_set_has(&names->relations, name) || reserved_schema(name.schema);
	Finding *finding;

	if (exists || !findings_have_room(&check->findings, severity))
		return;
	finding =
		findings_add(&check->findings, severity, "unknown-table",
					 "%s:%d: table %s.%s %s on the source", check->spec->mapping.file, used->line,
					 name.schema, name.name, gone ? "no longer exists" : "does not exist");
	if (check->state.exists && used->setting == SETTING_TABLES)
		finding_fix(
			finding,
			"If it has been renamed, give its new name. A table without an entry is copied whole, with no filter or mask.");
	suggest_table(check, names, finding, name);
}

static void
check_name(Check *check, const Names *names, const ConfigName *used)
{
	const char *file = check->spec->mapping.file;

	if (used->kind == NAME_TABLE)
		check_table_name(check, names, used);
	else if (used->kind == NAME_PATTERN && !pattern_matches_any(used->name.name, &names->relations))
		pattern_report(&check->findings,
					   &(UnusedPattern){file, used->line, used->name.name, "on the source",
										check->state.position == LSN_NONE},
					   &names->relations);
	else if (used->kind == NAME_SCHEMA && !name_set_has(&names->relations, used->name) &&
			 findings_have_room(&check->findings, SEVERITY_CONFIG))
		finding_fix(findings_add(&check->findings, SEVERITY_CONFIG, "unknown-schema",
								 "%s:%d: schema \"%s\" does not exist on the source", file,
								 used->line, used->name.schema),
					"Correct the name, or remove it.");
}

static bool
is_among(const NameSet *relations, const ConfigName *used)
{
	return used->kind == NAME_PATTERN ? pattern_matches_any(used->name.name, relations)
									  : name_set_has(relations, used->name);
}

/* One that has been dropped since the list was made has nothing. */
static bool
load_database(const Check *check, const char *database, NameSet *relations, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	Endpoint endpoint = *check->spec->source;
	scoped_conn Conn *source = NULL;
	bool exists;

	if (!result_has_rows(
			conn_select(check->source, error,
						"SELECT FROM pg_database WHERE datname = $1 AND datconnlimit <> -2",
						database),
			&exists))
		return false;
	if (!exists)
		return true;
	endpoint.conninfo = conninfo_with_database(&arena, endpoint.conninfo, database);
	source = conn_open(&endpoint, CONN_SOURCE, error);
	return source != NULL && load_relations(source, relations, error);
}

/* A server has one config, so a name that this database lacks may be meant for another. */
static bool
is_only_elsewhere(const Check *check, Names *names, const ConfigName *used, bool *is, Error *error)
{
	const NameList *databases = &check->spec->databases;

	*is = false;
	if (used->kind == NAME_COLUMN || databases->count == 0 || is_among(&names->relations, used))
		return true;
	while (!(*is = is_among(&names->elsewhere, used)) && names->databases_read < databases->count)
	{
		if (!load_database(check, databases->names[names->databases_read++], &names->elsewhere,
						   error))
			return false;
	}
	return true;
}

/* Columns are left to check_config_columns, which knows their tables. */
static bool
check_names(Check *check, Error *error)
{
	ConfigNames used;
	Names names = {0};
	bool ok = true;

	config_names_list(&check->spec->mapping, &used);
	if (used.count > 0)
		ok = load_relations(check->source, &names.relations, error) &&
			 load_replicated(check, &names.replicated, error);
	for (int i = 0; ok && i < used.count; i++)
	{
		bool elsewhere;

		ok = is_only_elsewhere(check, &names, &used.names[i], &elsewhere, error);
		if (ok && !elsewhere)
			check_name(check, &names, &used.names[i]);
	}
	name_set_free(&names.elsewhere);
	name_set_free(&names.relations);
	name_set_free(&names.replicated);
	config_names_free(&used);
	return ok;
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
	const TablePlan *entry = mapping_find(mapping, placed->table->table);

	return entry != NULL && entry->target.name != NULL ? entry->line : 0;
}

/* Emptying or copying one of two such tables would take the other's rows with it. */
static void
check_places(Check *check)
{
	const Mapping *mapping = &check->spec->mapping;
	Placed *places = pg_malloc(sizeof(Placed) * (size_t) check->listing.count);
	int count = 0;

	for (int i = 0; i < check->listing.count; i++)
	{
		const ListedTable *table = &check->listing.tables[i];

		if (table->included)
			places[count++] = (Placed){mapping_target_table(mapping, table->table), table};
	}
	qsort(places, count, sizeof(Placed), compare_places);
	for (int i = 1; i < count && findings_have_room(&check->findings, SEVERITY_CONFIG); i++)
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
	return check_names(check, error);
}
