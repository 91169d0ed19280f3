/*
 * The config's columns and rules against the source's tables.
 */
#include "postgres_fe.h"

#include "catalog/generated.h"
#include "catalog/table.h"
#include "check/check.h"
#include "config/suggest.h"

/* One table, and what holds for it. Partitions report under their entry's name, and so once. */
typedef struct Subject
{
	Check *check;
	const Table *table;
	TablePlan config;
	NameList derived; /* generated from excluded columns, and so left out too */
} Subject;

static Finding *
fault(const Subject *subject, const char *id, int line, const char *column, const char *what)
{
	return findings_add(&subject->check->findings, SEVERITY_CONFIG, id,
						"%s:%d: column \"%s\" of table %s.%s %s",
						subject->check->spec->mapping.file, line, column,
						subject->config.table.schema, subject->config.table.name, what);
}

static bool
is_excluded(const Subject *subject, const char *column)
{
	return name_list_find(&subject->config.exclude_columns, column) >= 0 ||
		   name_list_find(&subject->derived, column) >= 0;
}

static bool
is_derived(const Subject *subject, const char *column)
{
	return name_list_find(&subject->derived, column) >= 0;
}

static bool
is_key(const Subject *subject, const TableColumn *column)
{
	return subject->config.key.count > 0 ? name_list_find(&subject->config.key, column->name) >= 0
										 : column->key;
}

/* NULL if it is unknown, or if it must arrive on the target and does not. */
static const TableColumn *
find_column(const Subject *subject, const char *name, int line, bool must_arrive)
{
	const TableColumn *column = table_column(subject->table, name);
	Suggestion suggestion = {.word = name};
	Finding *finding;

	if (!findings_have_room(&subject->check->findings, SEVERITY_CONFIG))
		return NULL;
	if (column != NULL && must_arrive && is_derived(subject, name))
	{
		finding_fix(fault(subject, "excluded-column", line, name,
						  "is generated from an excluded column, but needed here"),
					"It would give that column away, so name another one.");
		return NULL;
	}
	if (column != NULL && must_arrive && is_excluded(subject, name))
	{
		finding_fix(fault(subject, "excluded-column", line, name, "is excluded, but needed here"),
					"Take it out of \"exclude-columns\".");
		return NULL;
	}
	if (column != NULL)
		return column;
	finding = fault(subject, "unknown-column", line, name, "does not exist on the source");
	for (int i = 0; i < subject->table->column_count; i++)
		suggest_offer(&suggestion, subject->table->columns[i].name);
	if (suggestion.best != NULL)
		finding_fix(finding, "Did you mean \"%s\"?", suggestion.best);
	else
		finding_fix(finding, "Use the source's name of the column, in its exact letter case.");
	if (subject->check->state.exists)
		finding_fix(
			finding,
			"If it has been renamed, give its new name. A column that the config does not name is copied as it is.");
	return NULL;
}

static void
find_columns(const Subject *subject, const NameList *names, bool must_arrive)
{
	for (int i = 0; i < names->count; i++)
		find_column(subject, names->names[i], names->line, must_arrive);
}

static void
check_mapping(const Subject *subject)
{
	const TablePlan *config = &subject->config;
	int left = 0;

	find_columns(subject, &config->exclude_columns, false);
	find_columns(subject, &config->rename_from, true);
	find_columns(subject, &config->key, true);
	foreach_item (mask, config->subset->masks, config->subset->mask_count)
		find_column(subject, mask->column, mask->line, true);
	for (int i = 0; i < subject->table->column_count; i++)
	{
		const TableColumn *column = &subject->table->columns[i];
		bool excluded = is_excluded(subject, column->name);

		left += !excluded;
		if (is_derived(subject, column->name) && column->key && config->key.count == 0)
			finding_fix(fault(subject, "excluded-column", config->exclude_columns.line,
							  column->name,
							  "is part of its key, and generated from an excluded column"),
						"Give the table another replica identity, or put it under \"exclude\".");
		else if (excluded && column->key && config->key.count == 0)
			finding_fix(fault(subject, "excluded-column", config->exclude_columns.line,
							  column->name, "is part of its key, and cannot be excluded"),
						"Take it out of \"exclude-columns\".");
		if (!excluded && name_list_find(&config->rename_to, column->name) >= 0 &&
			name_list_find(&config->rename_from, column->name) < 0)
			finding_fix(fault(subject, "same-column", config->rename_to.line, column->name,
							  "has the name that another is renamed to"),
						"Rename or exclude it too.");
	}
	if (left == 0 && config->exclude_columns.count > 0)
		finding_fix(fault(subject, "excluded-column", config->exclude_columns.line,
						  config->exclude_columns.names[0], "is excluded with all the others"),
					"Put the table under \"exclude\" instead.");
}

static void
check_delta(const Subject *subject, const TableColumn *column, int line)
{
	if (is_key(subject, column))
		finding_fix(fault(subject, "delta", line, column->name, "is a key, and cannot take delta"),
					"Take it out of the rule.");
	else if (!column->number_type)
	{
		Finding *finding = fault(subject, "delta", line, column->name, "is not a number");

		finding_detail(finding, "It is of type %s, and delta adds differences.", column->type);
		finding_fix(finding, "List only numbers under the \"columns\" of a delta rule.");
	}
}

static bool
is_in_group(RuleList list, const char *column)
{
	for (int i = 0; i < list.count; i++)
	{
		if (name_list_find(&list.rules[i].columns, column) >= 0)
			return true;
	}
	return false;
}

static void
check_rule(const Subject *subject, RuleList list, const Rule *rule)
{
	const TableColumn *by =
		rule->by != NULL ? find_column(subject, rule->by, rule->line, true) : NULL;

	if (by != NULL && by->operators == NULL)
		finding_fix(
			fault(subject, "unordered", rule->line, by->name, "has a type with no ordering"),
			"Name another column under \"by\".");
	for (int i = 0; i < rule->columns.count; i++)
	{
		const TableColumn *column =
			find_column(subject, rule->columns.names[i], rule->columns.line, true);

		if (column != NULL && rule->use == RESOLVE_DELTA)
			check_delta(subject, column, rule->line);
	}
	if (rule->use != RESOLVE_DELTA || rule->columns.count > 0)
		return;
	for (int i = 0; i < subject->table->column_count; i++)
	{
		const TableColumn *column = &subject->table->columns[i];

		if (!is_key(subject, column) && !column->generated && !is_excluded(subject, column->name) &&
			!is_in_group(list, column->name))
			check_delta(subject, column, rule->line);
	}
}

/* The line of the first rule that names a column, or 0. */
static int
naming_line(RuleList list)
{
	for (int i = 0; i < list.count; i++)
	{
		if (list.rules[i].by != NULL || list.rules[i].columns.count > 0)
			return list.rules[i].line;
	}
	return 0;
}

/* The line of the first setting that needs the whole old row, or 0. */
static int
old_row_line(const TablePlan *config, const char **what)
{
	*what = "compare";
	if (config->compare_update.mode != COMPARE_NONE)
		return config->compare_update.line;
	if (config->compare_delete.mode != COMPARE_NONE)
		return config->compare_delete.line;
	*what = "key";
	if (config->key.count > 0)
		return config->key.line;
	*what = "update-exists";
	return naming_line(config->conflicts[CONFLICT_UPDATE_EXISTS]);
}

static void
check_identity(const Subject *subject)
{
	const Table *table = subject->table;
	const char *what;
	int line = old_row_line(&subject->config, &what);
	Finding *finding;

	if (line == 0 || table->identity == 'f' || table->partitioned)
		return;
	finding = findings_add(&subject->check->findings, SEVERITY_CONFIG, "identity-not-full",
						   "%s:%d: \"%s\" needs REPLICA IDENTITY FULL on the source",
						   subject->check->spec->mapping.file, line, what);
	finding_detail(finding, "Table %s.%s does not have it.", table->table.schema,
				   table->table.name);
	finding_fix(finding, "ALTER TABLE %s REPLICA IDENTITY FULL;", table->quoted);
}

static void
check_subject(const Subject *subject, const ListedTable *listed)
{
	const TablePlan *config = &subject->config;
	const char *what;
	/* Without a key no row can be in the way, and without the old row none can differ. */
	bool arises[RULED_CONFLICTS] = {[CONFLICT_INSERT_EXISTS] = listed->has_key || config->line > 0,
									[CONFLICT_UPDATE_EXISTS] = old_row_line(config, &what) > 0};

	check_mapping(subject);
	find_columns(subject, &config->compare_update.columns,
				 config->compare_update.mode == COMPARE_LISTED);
	find_columns(subject, &config->compare_delete.columns,
				 config->compare_delete.mode == COMPARE_LISTED);
	for (ConflictKind kind = 0; kind < RULED_CONFLICTS; kind++)
	{
		for (int i = 0; arises[kind] && i < config->conflicts[kind].count; i++)
			check_rule(subject, config->conflicts[kind], &config->conflicts[kind].rules[i]);
	}
	check_identity(subject);
}

static bool
names_columns(const TablePlan *config)
{
	const char *what;

	return config->rename_from.count > 0 || config->subset->mask_count > 0 ||
		   config->exclude_columns.count > 0 || old_row_line(config, &what) > 0 ||
		   naming_line(config->conflicts[CONFLICT_INSERT_EXISTS]) > 0;
}

static bool
check_table(Check *check, const Table *table, Arena *arena, Error *error)
{
	const ListedTable *listed = listing_find(&check->listing, table->table);
	Subject subject = {.check = check,
					   .table = table,
					   .config = mapping_plan(&check->spec->mapping, listed->lineage)};
	bool generates = false;

	for (int i = 0; i < table->column_count; i++)
		generates |= table->columns[i].generated;
	if (generates && !generated_from(check->source, arena, table->oid,
									 &subject.config.exclude_columns, &subject.derived, error))
		return false;
	check_subject(&subject, listed);
	return true;
}

bool
check_config_columns(Check *check, Error *error)
{
	const Mapping *mapping = &check->spec->mapping;
	scoped(arena_free) Arena arena = {0};
	TableName *names = arena_array(&arena, TableName, check->listing.count);
	const Table *tables = NULL;
	int count = 0;
	bool ok;

	for (int i = 0; i < check->listing.count; i++)
	{
		const ListedTable *listed = &check->listing.tables[i];
		TablePlan config = mapping_plan(mapping, listed->lineage);

		if (listed->included && names_columns(&config))
			names[count++] = listed->table;
	}
	if (count > 0)
		tables = table_describe(check->source, &arena, names, count, error);
	ok = count == 0 || tables != NULL;
	for (int i = 0; ok && i < count; i++)
	{
		if (tables[i].exists)
			ok = check_table(check, &tables[i], &arena, error);
	}
	return ok;
}
