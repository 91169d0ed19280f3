/*
 * Masks and added columns against the source's tables, whose definitions the target gets.
 */
#include "postgres_fe.h"

#include "base/hash.h"
#include "catalog/generated.h"
#include "catalog/table.h"
#include "check/check.h"
#include "check/column_uses.sql.h"
#include "state/shared_ddl.h"

typedef struct Masked
{
	Check *check;
	const Table *table;
	const Subset *subset;
	const Mask *mask;
	const TableColumn *column;
} Masked;

/* Partitions report under their entry's name, and so once. */
static Finding *
fault(const Masked *self, Severity severity, const char *id, const char *what)
{
	return findings_add(&self->check->findings, severity, id,
						"%s:%d: the mask %s of column \"%s\" of table %s.%s %s",
						self->check->spec->mapping.file, self->mask->line,
						mask_name(self->mask->kind), self->mask->column, self->subset->table.schema,
						self->subset->table.name, what);
}

static void
check_use(const Masked *self, const char *use, const char *object)
{
	const Mask *mask = self->mask;
	bool collides = !mask_keeps_apart(mask, mask_type(self->column->limited));
	Finding *finding = NULL;

	if (collides && strcmp(use, mask->kind == MASK_NULL ? "nulls" : "unique") == 0)
	{
		finding = fault(self, SEVERITY_CONFIG, "mask-unique", "would break a unique index");
		finding_fix(finding, "Use hash or email, in a column with room for 16 or 32 characters.");
	}
	else if (strcmp(use, "partition") == 0)
	{
		finding =
			fault(self, SEVERITY_CONFIG, "mask-partition", "would move rows to other partitions");
		finding_fix(finding, "Leave the partition key unmasked.");
	}
	else if (strcmp(use, "check") == 0 && mask->kind != MASK_NULL)
	{
		finding = fault(self, SEVERITY_WARNING, "mask-check", "may break a check constraint");
		finding_fix(finding, "If the copy fails at it, choose another mask.");
	}
	if (finding != NULL)
		finding_detail(finding, "That is %s.", object);
}

/*
 * Changes carry the constant as the config has it. A database reads any spelling, but a feed, also
 * one from a trail, knows only the server's own.
 */
static void
check_spelling(const Masked *self, const char *printed, const char *as_text)
{
	const ReplicationSpec *spec = self->check->spec;
	const char *value = self->mask->value;

	if ((spec->feed.to == NULL && spec->trail == NULL) || value == NULL ||
		strcmp(value, printed) == 0 || (as_text != NULL && strcmp(value, as_text) == 0))
		return;
	finding_fix(fault(self, SEVERITY_CONFIG, "mask-type", "is not spelled as the server writes it"),
				"Write it as \"%s\".", printed);
}

/* The query's error is the verdict. */
static bool
check_constant(const Masked *self, Error *error)
{
	scoped_text char *query =
		psprintf("SELECT v, v::text FROM (SELECT $1::text::%s) constant (v)", self->column->type);
	scoped_result PGresult *result =
		conn_select(self->check->source, error, query, self->mask->value);
	Finding *finding;

	if (result != NULL)
	{
		check_spelling(self, result_text(result, 0, 0), result_text(result, 0, 1));
		return true;
	}
	if (!error_is_refusal(error))
		return false;
	finding = fault(self, SEVERITY_CONFIG, "mask-type", "does not fit its type");
	finding_fix(finding, "Give it a value of the type %s.", self->column->type);
	return true;
}

static bool
check_mask(const Masked *self, Error *error)
{
	const TableColumn *column = self->column;
	const Mask *mask = self->mask;
	const char *misfit = mask_misfit(mask, mask_type(column->limited));
	scoped_result PGresult *uses = NULL;

	if (column->generated)
		finding_fix(
			fault(self, SEVERITY_CONFIG, "mask-generated", "is on a generated column"),
			"Mask the columns that it is computed from. The target computes it from those.");
	else if (misfit != NULL)
		finding_detail(fault(self, SEVERITY_CONFIG, "mask-type", "does not fit its type"),
					   "The column is of type %s, which %s.", column->type, misfit);
	else if (mask->kind == MASK_NULL && column->not_null)
		finding_fix(fault(self, SEVERITY_CONFIG, "mask-not-null", "would break its NOT NULL"),
					"Use {value: ...}.");
	else if ((mask->kind == MASK_VALUE || mask->kind == MASK_NULL) && !check_constant(self, error))
		return false;
	uses = conn_select(self->check->source, error, column_uses_sql,
					   text_number(self->table->oid).text, text_number(column->number).text);
	for (int row = 0; row < PQntuples(uses); row++)
		check_use(self, result_text(uses, row, 0), result_text(uses, row, 1));
	return uses != NULL;
}

/* The stream has its values, since they find the row. */
static bool
check_generated_key(Masked *self, Arena *arena, Error *error)
{
	const char *name = self->mask->column;
	NameList derived = {0};

	foreach_item (column, self->table->columns, self->table->column_count)
	{
		if (!column->generated || !column->key)
			continue;
		if (!generated_from(self->check->source, arena, self->table->oid, &(NameList){1, &name, 0},
							&derived, error))
			return false;
		if (name_list_find(&derived, column->name) >= 0)
			finding_fix(fault(self, SEVERITY_CONFIG, "mask-generated",
							  "would be given away by a generated column of the key"),
						"Give the table another replica identity.");
	}
	return true;
}

static void
check_added(Check *check, const Subset *subset, const Table *table)
{
	foreach_item (added, subset->added.names, subset->added.count)
	{
		if (table_column(table, *added) != NULL &&
			findings_have_room(&check->findings, SEVERITY_CONFIG))
			finding_fix(findings_add(&check->findings, SEVERITY_CONFIG, "added-column",
									 "%s:%d: table %s.%s has a column \"%s\" already",
									 check->spec->mapping.file, subset->added.line,
									 table->table.schema, table->table.name, *added),
						"Add one of another name.");
	}
}

/* An entry that says only how a partition's rows are filtered would unmask them. */
static void
check_ancestors(Check *check, const ListedTable *listed, const Subset *subset)
{
	const Subset *above = mapping_subset(
		&check->spec->mapping, (Lineage){listed->lineage.count - 1, listed->lineage.names + 1});

	foreach_item (mask, above->masks,
				  above != subset && !subset->schema_only ? above->mask_count : 0)
	{
		bool stated = mask->kind == MASK_NONE;

		foreach_item (own, subset->masks, subset->mask_count)
			stated |= strcmp(own->column, mask->column) == 0;
		if (!stated)
			finding_fix(
				findings_add(
					&check->findings, SEVERITY_CONFIG, "inherited-subset",
					"%s:%d: the entry of %s.%s replaces that of %s.%s, and has no mask for \"%s\"",
					check->spec->mapping.file, subset->line, subset->table.schema,
					subset->table.name, above->table.schema, above->table.name, mask->column),
				"Repeat the mask, or give it the mask unmasked.");
	}
}

/* check_config_columns reports the columns that do not exist. Of the partitions, one is enough. */
static bool
check_table(Check *check, const ListedTable *listed, const Table *table, Hash *seen, Arena *arena,
			Error *error)
{
	Masked masked = {check, table,
					 .subset = mapping_plan(&check->spec->mapping, listed->lineage).subset};
	uintptr_t address = (uintptr_t) masked.subset;
	void **has_leaf = hash_put(seen, &address, sizeof(address));

	check_added(check, masked.subset, table);
	check_ancestors(check, listed, masked.subset);
	if (!listed->partitioned && *has_leaf != NULL)
		return true;
	*has_leaf = listed->partitioned ? *has_leaf : seen;
	foreach_item (mask, masked.subset->masks, masked.subset->mask_count)
	{
		masked.mask = mask;
		masked.column = table_column(table, mask->column);
		if (masked.column != NULL && mask->kind != MASK_NONE &&
			!(check_mask(&masked, error) && check_generated_key(&masked, arena, error)))
			return false;
	}
	return true;
}

static bool
check_tables(Check *check, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	TableName *names = arena_array(&arena, TableName, check->listing.count);
	Hash *seen = hash_create();
	const Table *tables;
	int count = 0;
	bool ok;

	foreach_item (listed, check->listing.tables, check->listing.count)
	{
		if (listed->included &&
			mapping_plan(&check->spec->mapping, listed->lineage).subset != &subset_whole)
			names[count++] = listed->table;
	}
	tables = table_describe(check->source, &arena, names, count, error);
	ok = tables != NULL;
	for (int i = 0; ok && i < count; i++)
		ok = !tables[i].exists || check_table(check, listing_find(&check->listing, names[i]),
											  &tables[i], seen, &arena, error);
	hash_free(seen, NULL);
	return ok;
}

/* Nothing would tell whether its names are those from before the rename or after it. */
static bool
check_joining(Check *check, Error *error)
{
	scoped_result PGresult *lagging = NULL;

	if (check->target == NULL ||
		mapping_any_subset(&check->spec->mapping, subset_has_marks) == NULL)
		return true;
	lagging = shared_ddl_renames_pending(check->target, check->spec->name, error);
	for (int row = 0; row < PQntuples(lagging); row++)
	{
		Finding *finding =
			findings_add(&check->findings, SEVERITY_PROBLEM, "rename-under-way",
						 "a source cannot join while only some of the others have had a rename");

		finding_detail(finding, "%s", result_text(lagging, row, 0));
		if (row == 0)
			finding_fix(finding, "Migrate all the sources, and run the others first.");
	}
	return lagging != NULL;
}

bool
check_subsets(Check *check, Error *error)
{
	const Subset *any = mapping_any_subset(&check->spec->mapping, NULL);

	if (any == NULL)
		return true;
	if (check->two_way)
		finding_fix(
			findings_add(
				&check->findings, SEVERITY_CONFIG, "two-way-subset",
				"%s:%d: filters, masks and added columns cannot be combined with --two-way",
				check->spec->mapping.file, any->line),
			"Both sides of a pair must have the same rows. Leave whole tables out instead.");
	return check_row_filters(check, error) && check_tables(check, error) &&
		   check_subset_links(check, error) && check_joining(check, error);
}
