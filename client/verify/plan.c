#include "postgres_fe.h"

#include <sys/random.h>

#include "verify/verify.h"
#include "base/text.h"

/* A source table that holds rows, and its way to the target. */
typedef struct Placement
{
	const ListedTable *from;
	TableName name;
	const ListedTable *to; /* NULL if the target lacks it */
	bool wanted;
	bool unkeyed;
} Placement;

typedef struct Planner
{
	Plan *plan;
	const Mapping *mapping;
	PlanRules rules;
	PlanFilter filter;
	const void *context;
	Listing listings[SIDES];
	Placement *placements;
	int placement_count;
	bool *used; /* per table of the target's listing */
} Planner;

static bool *
used_flag(const Planner *planner, TableName target)
{
	const Listing *listing = &planner->listings[SIDE_TARGET];
	const ListedTable *table = listing_find(listing, target);

	return table != NULL ? &planner->used[table - listing->tables] : NULL;
}

/* The highest table of this lineage that is flagged, or NULL. */
static const TableName *
highest_used(const Planner *planner, Lineage lineage)
{
	for (int i = lineage.count - 1; i >= 0; i--)
	{
		const bool *used = used_flag(planner, lineage.names[i]);

		if (used != NULL && *used)
			return &lineage.names[i];
	}
	return NULL;
}

static TableName
find_target(const Planner *planner, const ListedTable *from, const TrackedTable *tracked)
{
	if (tracked != NULL && tracked->status != TABLE_IGNORED)
		return tracked->target;
	for (int i = from->hashed_level; i < from->lineage.count; i++)
	{
		TableName name = mapping_target_table(planner->mapping, from->lineage.names[i]);

		if (listing_find(&planner->listings[SIDE_TARGET], name) != NULL)
			return name;
	}
	return mapping_target_table(planner->mapping, from->table);
}

static int
compare_placements(const void *left, const void *right)
{
	const Placement *a = left;
	const Placement *b = right;
	int order = table_name_compare(a->name, b->name);

	return order != 0 ? order : table_name_compare(a->from->table, b->from->table);
}

/* Sorted by target. A partition's rows count with those of an ancestor that is a target too. */
static void
find_placements(Planner *planner, const TrackedTables *tracked)
{
	const Listing *sources = &planner->listings[SIDE_SOURCE];
	const Listing *targets = &planner->listings[SIDE_TARGET];

	planner->placements = arena_array(&planner->plan->arena, Placement, sources->count);
	planner->used = arena_array(&planner->plan->arena, bool, targets->count);
	foreach_item (from, sources->tables, sources->count)
	{
		Placement *placement = &planner->placements[planner->placement_count];

		if (!from->included || from->partitioned ||
			mapping_subset(planner->mapping, from->lineage)->schema_only)
			continue;
		planner->placement_count++;
		placement->from = from;
		placement->unkeyed =
			tracked_find(tracked, from->oid) != NULL && tracked_find(tracked, from->oid)->unkeyed;
		placement->name = find_target(planner, from, tracked_find(tracked, from->oid));
		placement->to = listing_find(targets, placement->name);
		placement->wanted = planner->filter(planner->context, from->lineage);
		if (placement->to != NULL)
			*used_flag(planner, placement->name) = true;
	}
	foreach_item (placement, planner->placements, planner->placement_count)
	{
		if (placement->to != NULL)
			placement->name = *highest_used(planner, placement->to->lineage);
	}
	qsort(planner->placements, planner->placement_count, sizeof(Placement), compare_placements);
}

/* An extension states its filter with the keyword. */
static const char *
filter_condition(Arena *arena, const char *filter)
{
	if (filter == NULL)
		return NULL;
	filter += strspn(filter, " \t\r\n");
	return pg_strncasecmp(filter, "WHERE", 5) == 0 ? arena_strdup(arena, filter + 5) : NULL;
}

static void
add_problem(Pair *pair, char *problem)
{
	if (pair->problem == NULL)
		pair->problem = problem;
	else
		pfree(problem);
}

/* It has no operators, since no index finds its values. */
static const TableColumn *
masked_column(Arena *arena, const TableColumn *column, const Mask *mask)
{
	TableColumn *masked = memcpy(arena_array(arena, TableColumn, 1), column, sizeof(TableColumn));
	scoped_string(value);

	mask_append_sql(&value, mask, column, column->quoted);
	masked->quoted = arena_strdup(arena, value.data);
	masked->operators = NULL;
	return masked;
}

/*
 * Fills in scan->columns in the order of the target's table, with NULL where it has none. A
 * generated column may have gone with an excluded one, or be computed from a masked one, and holds
 * nothing that the others do not.
 */
static void
match_columns(Arena *arena, Pair *pair, TableScan *scan, const TablePlan *config,
			  const json_t *shared_names)
{
	const Table *target = pair->scans[SIDE_TARGET]->table;

	scan->columns = arena_array(arena, const TableColumn *, target->column_count);
	for (int i = 0; i < scan->table->column_count; i++)
	{
		const TableColumn *column = &scan->table->columns[i];
		const char *name =
			shared_name(shared_names, target->oid, mapping_target_column(config, column->name));
		const TableColumn *match = name != NULL ? table_column(target, name) : NULL;

		const Mask *mask = subset_mask(config->subset, column->name);

		if (column->generated && !column->key && subset_has_masks(config->subset))
			continue;
		if (match != NULL)
			scan->columns[match - target->columns] =
				mask != NULL ? masked_column(arena, column, mask) : column;
		else if (name != NULL && !(column->generated && config->exclude_columns.count > 0))
			add_problem(pair, psprintf("the target lacks column \"%s\"", name));
	}
}

/* Keeps the columns that every source table supplies. */
static void
keep_common_columns(Arena *arena, Pair *pair)
{
	TableScan *target = pair->scans[SIDE_TARGET];
	TableScan *sources = pair->scans[SIDE_SOURCE];
	int source_count = pair->scan_count[SIDE_SOURCE];

	target->columns = arena_array(arena, const TableColumn *, target->table->column_count);
	for (int c = 0; c < target->table->column_count; c++)
	{
		int supplied = 0;

		for (int i = 0; i < source_count; i++)
		{
			supplied += sources[i].columns[c] != NULL;
			sources[i].columns[pair->column_count] = sources[i].columns[c];
		}
		if (supplied == source_count)
			target->columns[pair->column_count++] = &target->table->columns[c];
		else if (supplied > 0)
			pair->partial = true;
	}
}

static bool
in_unique_key(const UniqueKey *key, const TableColumn *column)
{
	for (int i = 0; i < key->count; i++)
	{
		if (key->numbers[i] == column->number)
			return true;
	}
	return false;
}

/* The configured key, else the identity, else a unique index. */
static bool
is_key_column(const Table *table, const NameList *configured, const TableColumn *column)
{
	if (configured->count > 0)
		return name_list_find(configured, column->name) >= 0;
	for (int i = 0; i < table->column_count; i++)
	{
		if (table->columns[i].key)
			return column->key;
	}
	return table->unique_count > 0 && in_unique_key(&table->uniques[0], column);
}

/* A key only pairs the rows that differ, so the result is exact even if it is not unique. */
static bool
choose_key(Arena *arena, Pair *pair, const TableScan *scan, const NameList *configured)
{
	bool *key = arena_array(arena, bool, pair->column_count);
	int needed = 0;
	int found = 0;

	for (int i = 0; i < scan->table->column_count; i++)
		needed += is_key_column(scan->table, configured, &scan->table->columns[i]);
	for (int i = 0; i < pair->column_count; i++)
	{
		key[i] = is_key_column(scan->table, configured, scan->columns[i]);
		found += key[i];
	}
	if (needed > 0 && found == needed)
		pair->key = key;
	return pair->key != NULL;
}

static Pair *
add_pair(Plan *plan, const Table *target, int source_count)
{
	Pair *pair = &plan->pairs[plan->count++];

	pair->target = target->table;
	pair->scan_count[SIDE_SOURCE] = source_count;
	pair->scans[SIDE_SOURCE] = arena_array(&plan->arena, TableScan, source_count);
	pair->scan_count[SIDE_TARGET] = target->exists ? 1 : 0;
	pair->scans[SIDE_TARGET] = arena_array(&plan->arena, TableScan, 1);
	pair->scans[SIDE_TARGET]->table = target;
	pair->scans[SIDE_TARGET]->subset = &subset_whole;
	return pair;
}

static void
pair_placements(Planner *planner, const Placement *placements, int count, const Table *sources,
				const Table *target)
{
	Arena *arena = &planner->plan->arena;
	Pair *pair = add_pair(planner->plan, target, count);
	TablePlan config = {.subset = &subset_whole};

	/* Backwards, to end with the first table's config. */
	for (int i = count - 1; i >= 0; i--)
	{
		TableScan *scan = &pair->scans[SIDE_SOURCE][i];

		config = mapping_plan(planner->mapping, placements[i].from->lineage);
		scan->table = &sources[i];
		pair->scans[SIDE_TARGET]->subset = scan->subset = config.subset;
		pair->expected[MISMATCH_MISSING] |= (config.subset->omitted & OPERATION_INSERT) != 0;
		pair->expected[MISMATCH_CHANGED] |= (config.subset->omitted & OPERATION_UPDATE) != 0;
		pair->expected[MISMATCH_EXTRA] |= subset_keeps_rows(config.subset);
		scan->condition = filter_condition(arena, placements[i].from->extension_filter);
		pair->unlogged |= placements[i].from->unlogged;
		pair->unfollowed |= placements[i].from->unlogged || placements[i].unkeyed;
		if (target->exists)
			match_columns(arena, pair, scan, &config, planner->rules.shared_names);
	}
	if (!target->exists)
	{
		add_problem(pair, pg_strdup("the target lacks the table"));
		return;
	}
	foreach_item (added, config.subset->added.names, config.subset->added.count)
	{
		if (table_column(target, *added) != NULL)
			continue;
		add_problem(pair, psprintf("the target lacks column \"%s\"", *added));
		pair->scans[SIDE_TARGET]->subset = &subset_whole;
	}
	pair->scans[SIDE_TARGET]->condition = pair->scans[SIDE_SOURCE]->condition;
	keep_common_columns(arena, pair);
	if (!choose_key(arena, pair, pair->scans[SIDE_SOURCE], &config.key))
		choose_key(arena, pair, pair->scans[SIDE_TARGET], &(NameList){0});

	/* Without a key, a changed row is one that is missing and one that is extra. */
	pair->expected[MISMATCH_MISSING] |= pair->key == NULL && pair->expected[MISMATCH_CHANGED];
	pair->expected[MISMATCH_EXTRA] |= pair->key == NULL && pair->expected[MISMATCH_CHANGED];
}

/*
 * Partitions that only the target has, under a table that is asked for: a reader of that table
 * sees their rows. Those whose source is merely excluded are none of these, nor those that may be
 * another source's.
 */
static int
find_strays(Planner *planner, TableName *strays)
{
	const Listing *sources = &planner->listings[SIDE_SOURCE];
	const Listing *targets = &planner->listings[SIDE_TARGET];
	bool *open = arena_array(&planner->plan->arena, bool, targets->count);
	int count = 0;

	foreach_item (from, sources->tables, sources->count)
	{
		bool *used = used_flag(planner, mapping_target_table(planner->mapping, from->table));

		if (used != NULL && !from->partitioned)
			*used = true;
		else if (used != NULL && from->included &&
				 planner->filter(planner->context, from->lineage) &&
				 !subset_has_marks(mapping_plan(planner->mapping, from->lineage).subset))
			open[used - planner->used] = true;
	}
	foreach_item (to, targets->tables, targets->count)
	{
		bool under_open = false;

		for (int i = 1; i < to->lineage.count; i++)
		{
			const bool *used = used_flag(planner, to->lineage.names[i]);

			under_open |= used != NULL && open[used - planner->used];
		}
		if (under_open && !to->partitioned && highest_used(planner, to->lineage) == NULL)
			strays[count++] = to->table;
	}
	return count;
}

/* The end of the run of placements with the same target. */
static int
group_end(const Planner *planner, int first, bool *wanted)
{
	int end = first;

	*wanted = false;
	while (end < planner->placement_count &&
		   table_name_equal(planner->placements[end].name, planner->placements[first].name))
		*wanted |= planner->placements[end++].wanted;
	return end;
}

static bool
make_pairs(Planner *planner, View *views, Error *error)
{
	Plan *plan = planner->plan;
	int most = planner->placement_count + planner->listings[SIDE_TARGET].count;
	TableName *names[SIDES];
	Table *tables[SIDES];
	int counts[SIDES] = {0};
	int next = 0;
	bool wanted;

	for (Side side = 0; side < SIDES; side++)
		names[side] = arena_array(&plan->arena, TableName, most);
	for (int first = 0, end; first < planner->placement_count; first = end)
	{
		end = group_end(planner, first, &wanted);
		for (int i = first; wanted && i < end; i++)
			names[SIDE_SOURCE][counts[SIDE_SOURCE]++] = planner->placements[i].from->table;
		if (wanted)
			names[SIDE_TARGET][counts[SIDE_TARGET]++] = planner->placements[first].name;
	}
	counts[SIDE_TARGET] += find_strays(planner, names[SIDE_TARGET] + counts[SIDE_TARGET]);
	for (Side side = 0; side < SIDES; side++)
	{
		tables[side] =
			table_describe(views[side].conn, &plan->arena, names[side], counts[side], error);
		if (tables[side] == NULL)
			return false;
	}

	plan->pairs = arena_array(&plan->arena, Pair, counts[SIDE_TARGET]);
	for (int first = 0, end; first < planner->placement_count; first = end)
	{
		end = group_end(planner, first, &wanted);
		if (!wanted)
			continue;
		for (int i = first; i < end; i++)
		{
			const Table *table = &tables[SIDE_SOURCE][next + i - first];

			if (table->exists &&
				!bindings_check_table(planner->rules.bindings, planner->mapping,
									  planner->placements[i].from->lineage, table, error))
				return false;
		}
		pair_placements(planner, &planner->placements[first], end - first,
						&tables[SIDE_SOURCE][next], &tables[SIDE_TARGET][plan->count]);
		next += end - first;
	}
	while (plan->count < counts[SIDE_TARGET])
		add_pair(plan, &tables[SIDE_TARGET][plan->count], 0);
	return true;
}

bool
plan_build(Plan *plan, View *views, PlanRules rules, const TrackedTables *tracked,
		   PlanFilter filter, const void *context, Error *error)
{
	Planner planner = {.plan = plan,
					   .mapping = rules.mapping,
					   .rules = rules,
					   .filter = filter,
					   .context = context};
	bool ok;

	if (getentropy(&plan->seed, sizeof(plan->seed)) != 0)
		return error_set(error, "could not get random bytes: %m");
	ok = mapping_list_tables(views[SIDE_SOURCE].conn, rules.mapping, &planner.listings[SIDE_SOURCE],
							 error) &&
		 listing_load(views[SIDE_TARGET].conn, &planner.listings[SIDE_TARGET], error);
	if (ok)
	{
		find_placements(&planner, tracked);
		ok = make_pairs(&planner, views, error);
	}
	for (Side side = 0; side < SIDES; side++)
		listing_free(&planner.listings[side]);
	return ok;
}

void
plan_free(Plan *plan)
{
	for (int i = 0; i < plan->count; i++)
	{
		pg_free(plan->pairs[i].problem);
		json_decref(plan->pairs[i].samples);
	}
	arena_free(&plan->arena);
	*plan = (Plan){0};
}

void
plan_list_sources(const Plan *plan, StringInfo oids)
{
	foreach_item (pair, plan->pairs, plan->count)
	{
		foreach_item (scan, pair->scans[SIDE_SOURCE], pair->scan_count[SIDE_SOURCE])
			sql_array_add(oids, text_number(scan->table->oid).text);
	}
}
