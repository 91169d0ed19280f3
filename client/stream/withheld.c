#include "postgres_fe.h"

#include "stream/withheld.h"

json_t *
withheld_of(const Definition *definition)
{
	return json_object_get(definition, "withheld");
}

json_t *
withheld_find(const Definition *definition, int64 number)
{
	return json_object_get(withheld_of(definition), text_number(number).text);
}

json_t *
withheld_find_named(const Definition *definition, const char *name)
{
	const char *number;
	json_t *withheld;

	json_object_foreach (withheld_of(definition), number, withheld)
	{
		if (json_is_string(json_object_get(withheld, "name")) &&
			strcmp(field_text(withheld, "name"), name) == 0)
			return withheld;
	}
	return NULL;
}

void
withheld_add(Definition *definition, const json_t *column, const TablePlan *plan)
{
	scoped_text char *entry = psprintf("%s.%s", plan->table.schema, plan->table.name);
	const char *name = field_text(column, "name");

	if (withheld_of(definition) == NULL)
		json_object_set_new(definition, "withheld", json_object());
	json_object_set_new(withheld_of(definition), text_number(field_number(column, "number")).text,
						json_pack("{ss ss sb}", "name", name, "entry", entry, "derived",
								  field_flag(column, "generated") &&
									  name_list_find(&plan->exclude_columns, name) < 0));
}

/* For the caller to free. */
static char *
whole_name(const json_t *withheld)
{
	return psprintf("%s.%s", field_text(withheld, "entry"), field_text(withheld, "name"));
}

void
withheld_gather_names(const Definition *definition, json_t *names)
{
	const char *number;
	json_t *withheld;

	json_object_foreach (withheld_of(definition), number, withheld)
	{
		scoped_text char *name = whole_name(withheld);

		json_object_set_new(names, name, json_true());
	}
}

/* Whether it is still what the config named, which has therefore let it go on purpose. */
static bool
is_released(const json_t *withheld, Lineage lineage, const Column *column)
{
	scoped_text char *was = whole_name(withheld);

	if (field_flag(withheld, "derived"))
		return column->generated;
	foreach_item (table, lineage.names, lineage.count)
	{
		scoped_text char *name = psprintf("%s.%s.%s", table->schema, table->name, column->name);

		if (strcmp(name, was) == 0)
			return true;
	}
	return false;
}

bool
withheld_check_column(const Definition *known, Lineage lineage, const NameList *excluded,
					  const Column *column, const char *release, Error *error)
{
	const json_t *withheld = withheld_find(known, column->number);
	TableName table = lineage.names[0];
	scoped_text char *was = NULL;

	if (withheld == NULL || name_list_find(excluded, column->name) >= 0 ||
		is_released(withheld, lineage, column))
		return true;
	was = whole_name(withheld);
	if (field_flag(withheld, "derived"))
		error_set_kind(
			error, ERROR_STOPPED,
			"the column %s.%s.%s may have values that were generated from an excluded one",
			table.schema, table.name, column->name);
	else
		error_set_kind(error, ERROR_STOPPED, "the excluded column %s is now called %s.%s.%s", was,
					   table.schema, table.name, column->name);
	return error_hint(
		error, "Put \"%s\" under \"exclude-columns\" of %s.%s in the config, and run again. %s",
		column->name, table.schema, table.name, release);
}

bool
withheld_check_listed(const Definition *known, const ListedTable *table, const char *release,
					  Error *error)
{
	foreach_json (column, json_object_get(table->definition, "columns"))
	{
		Column found = {field_text(column, "name"),
						.number = (int16) field_number(column, "number"),
						.generated = field_flag(column, "generated")};

		if (!withheld_check_column(known, table->lineage, &table->withheld, &found, release, error))
			return false;
	}
	return true;
}

/* Finds the table of which an earlier config has excluded a column with this name. */
static bool
was_excluded(const json_t *once_excluded, Lineage lineage, const char *column, TableName *entry)
{
	foreach_item (table, lineage.names, lineage.count)
	{
		scoped_text char *name = psprintf("%s.%s.%s", table->schema, table->name, column);

		if (json_object_get(once_excluded, name) == NULL)
			continue;
		*entry = *table;
		return true;
	}
	return false;
}

/* A record does not tell what a column is generated from, so that is left to the catalog. */
bool
withheld_note_column(const WithheldStart *start, Definition *definition, Lineage lineage,
					 const json_t *column, bool added)
{
	TablePlan plan = mapping_plan(start->mapping, lineage);
	int64 number = field_number(column, "number");
	const char *name = field_text(column, "name");
	bool excluded = name_list_find(&plan.exclude_columns, name) >= 0;

	if (!excluded && withheld_find(definition, number) != NULL)
		return true;
	excluded |= withheld_find(start->definition, number) != NULL;
	if (!excluded && added && start->guesses &&
		definition_column(start->definition, number) == NULL)
		excluded = was_excluded(start->once_excluded, lineage, name, &plan.table) ||
				   (field_flag(column, "generated") &&
					(plan.exclude_columns.count > 0 || withheld_of(definition) != NULL));
	if (excluded)
		withheld_add(definition, column, &plan);
	return excluded;
}

typedef enum Verdict
{
	VERDICT_SHOWN,
	VERDICT_WITHHELD,
	VERDICT_UNSURE /* only a copy can tell */
} Verdict;

static const json_t *
find_in_views(const WithheldViews *views, int64 number)
{
	const json_t *withheld = withheld_find(views->start, number);

	return withheld != NULL ? withheld : withheld_find(views->known, number);
}

static Verdict
judge_withheld(const json_t *withheld)
{
	return field_flag(withheld, "guessed") ? VERDICT_UNSURE : VERDICT_WITHHELD;
}

static Verdict
judge_by_number(const WithheldViews *views, const Column *column)
{
	const json_t *withheld = find_in_views(views, column->number);

	if (withheld != NULL)
		return judge_withheld(withheld);
	if (definition_column(views->known, column->number) != NULL ||
		definition_column(views->start, column->number) != NULL)
		return VERDICT_SHOWN;
	return column->generated || withheld_find_named(views->known, column->name) != NULL
			   ? VERDICT_UNSURE
			   : VERDICT_SHOWN;
}

/*
 * A name that is new may be one that an excluded column has had for a while. One that has passed
 * between an excluded column and another may stand for either.
 */
static Verdict
judge_by_name(const WithheldViews *views, const Column *column)
{
	const json_t *known = definition_column_named(views->known, column->name);
	const json_t *today = definition_column_named(views->today, column->name);
	const json_t *then = known != NULL ? find_in_views(views, field_number(known, "number"))
									   : withheld_find_named(views->known, column->name);
	const json_t *now = find_in_views(views, field_number(today, "number"));

	if (then != NULL)
		return today != NULL && now == NULL ? VERDICT_UNSURE : judge_withheld(then);
	if (now != NULL)
		return known != NULL ? VERDICT_UNSURE : judge_withheld(now);
	if (known != NULL)
		return VERDICT_SHOWN;
	return views->recorded || today == NULL || field_flag(today, "generated") ? VERDICT_UNSURE
																			  : VERDICT_SHOWN;
}

Relation *
withheld_show(const Relation *described, const WithheldViews *views, int **sources)
{
	Relation *shown = relation_create(described->oid, described->table, described->identity,
									  described->column_count);
	bool has_key = true;

	*sources = arena_array(&shown->arena, int, described->column_count);
	relation_copy_ancestors(shown, described);
	shown->filtered = described->filtered;
	shown->column_count = 0;
	foreach_item (column, described->columns, described->column_count)
	{
		Verdict verdict =
			views->numbered ? judge_by_number(views, column) : judge_by_name(views, column);
		bool kept = verdict == VERDICT_SHOWN || (verdict == VERDICT_UNSURE && views->keeps_unsure);
		Column *added = &shown->columns[shown->column_count];

		shown->unsure |= verdict == VERDICT_UNSURE;
		has_key &= kept || !column->key;
		if (!kept)
			continue;
		*added = *column;
		added->name = arena_strdup(&shown->arena, column->name);
		added->type = arena_strdup(&shown->arena, column->type);
		added->number = (int16) (views->numbered ? column->number : 0);
		(*sources)[shown->column_count++] = (int) (column - described->columns);
	}
	foreach_item (column, shown->columns, shown->column_count)
		column->key &= has_key;
	return shown;
}

void
withheld_narrow_row(const Relation *shown, const int *sources, Value *row)
{
	for (int i = 0; row != NULL && i < shown->column_count; i++)
		row[i] = row[sources[i]];
}
