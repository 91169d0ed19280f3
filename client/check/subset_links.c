/*
 * The subsets of tables that a foreign key or inheritance ties together.
 */
#include "postgres_fe.h"

#include "catalog/table.h"
#include "check/check.h"
#include "check/table_links.sql.h"

/* A search for orphans that takes longer is given up. */
#define SEARCH_TIMEOUT "20s"

typedef struct LinkEnd
{
	const ListedTable *table;
	const Subset *subset;
	const char *column;
	const char *columns; /* all of the key, quoted */
} LinkEnd;

typedef struct Link
{
	Check *check;
	bool runs_filters; /* only once they are known to be harmless */
	const char *name;
	LinkEnd from;
	LinkEnd to;
} Link;

static Finding *
fault(const Link *link, Severity severity, const char *id, int line, const char *what)
{
	return findings_add(&link->check->findings, severity, id,
						"%s:%d: foreign key \"%s\" from %s.%s to %s.%s %s",
						link->check->spec->mapping.file, line, link->name,
						link->from.table->table.schema, link->from.table->table.name,
						link->to.table->table.schema, link->to.table->table.name, what);
}

static bool
find_type(const Link *link, const LinkEnd *end, MaskedType *type, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	const Table *table = table_describe(link->check->source, &arena, &end->table->table, 1, error);
	const TableColumn *column = table != NULL ? table_column(table, end->column) : NULL;

	*type = mask_type(column != NULL ? column->limited : "");
	return table != NULL;
}

static bool
check_masks(const Link *link, Error *error)
{
	const Mask *from = subset_mask(link->from.subset, link->from.column);
	const Mask *to = subset_mask(link->to.subset, link->to.column);
	MaskedType from_type;
	MaskedType to_type;

	if (from != NULL ? from->kind == MASK_NULL : to == NULL)
		return true;
	if (!find_type(link, &link->from, &from_type, error) ||
		!find_type(link, &link->to, &to_type, error))
		return false;
	if (from == NULL || to == NULL || !mask_agrees(from, from_type, to, to_type))
		finding_fix(
			fault(link, SEVERITY_CONFIG, "mask-foreign-key", (from != NULL ? from : to)->line,
				  "would be broken by a mask"),
			"Give the columns \"%s\" and \"%s\" the same mask, hash or email, and the same type.",
			link->from.column, link->to.column);
	return true;
}

static void
append_rows(StringInfo sql, const LinkEnd *end, Arena *arena)
{
	const char *filter = subset_filter(end->subset, arena);

	sql_append(sql, "SELECT %s FROM %s%T WHERE ROW(%s) IS NOT NULL AND %s", end->columns,
			   end->table->partitioned ? "" : "ONLY ", end->table->table, end->columns,
			   filter != NULL ? filter : "true");
}

static bool
check_orphans(const Link *link, Error *error)
{
	Conn *source = link->check->source;
	const Subset *parent = link->to.subset;
	int line = parent->where != NULL ? parent->where_line : parent->line;
	scoped(arena_free) Arena arena = {0};
	scoped_string(sql);
	const char *what;
	bool found = false;

	appendStringInfoString(&sql, "SET LOCAL statement_timeout = '" SEARCH_TIMEOUT "';");
	append_rows(&sql, &link->from, &arena);
	appendStringInfoString(&sql, " EXCEPT ");
	append_rows(&sql, &link->to, &arena);
	appendStringInfoString(&sql, " LIMIT 1");
	if (result_has_rows(conn_script(source, sql.data, error), &found))
		what = "would have rows whose parents are left out";
	else if (error_is(error, "57014") || error_is_refusal(error))
		what = arena_printf(
			&arena, "may have rows whose parents are left out, which could not be searched for: %s",
			error->message);
	else
		return false;
	if (found || what[0] == 'm')
		finding_fix(
			fault(link, found ? SEVERITY_CONFIG : SEVERITY_WARNING, "orphaned-rows", line, what),
			"Give %s.%s a \"where\" that leaves them out too, \"schema-only: true\", or the mask null for \"%s\". Otherwise the key stays NOT VALID on the target.",
			link->from.table->table.schema, link->from.table->table.name, link->from.column);
	return true;
}

static bool
check_key(const Link *link, bool is_first, Error *error)
{
	const Subset *from = link->from.subset;
	const Subset *to = link->to.subset;
	const Mask *mask = subset_mask(from, link->from.column);

	if (is_first && subset_has_marks(to) && !subset_same_marks(from, to))
		finding_fix(fault(link, SEVERITY_CONFIG, "added-column", to->added.line,
						  "needs the same \"add-columns\" at both ends"),
					"Put \"add-columns\" at the top of the config, where it holds for all tables.");
	if (from->schema_only)
		return true;

	if (is_first && link->runs_filters && (to->where != NULL || to->schema_only) &&
		(mask == NULL || mask->kind != MASK_NULL) && !check_orphans(link, error))
		return false;
	return to->schema_only || check_masks(link, error);
}

/* Unlike a partition, a child does not come under its parent's entry. */
static void
check_child(const Link *link)
{
	const Mapping *mapping = &link->check->spec->mapping;
	const Subset *parent = mapping_subset(mapping, link->to.table->lineage);
	const TableName *child = &link->from.table->table;

	if (parent != &subset_whole &&
		mapping_subset(mapping, link->from.table->lineage) == &subset_whole)
		finding_fix(
			findings_add(&link->check->findings, SEVERITY_CONFIG, "inherited-subset",
						 "%s:%d: table %s.%s inherits from %s.%s, but not its filter and masks",
						 mapping->file, parent->line, child->schema, child->name,
						 parent->table.schema, parent->table.name),
			"Give it an entry of its own, or exclude it. With \"where: true\" all of it is taken as it is.");
}

static bool
read_end(const Check *check, const PGresult *links, int row, int first, int list, LinkEnd *end)
{
	TableName name = {result_text(links, row, first), result_text(links, row, first + 1)};

	*end = (LinkEnd){.table = listing_find(&check->listing, name),
					 .column = result_text(links, row, first + 2),
					 .columns = result_text(links, row, list)};
	if (end->table != NULL)
		end->subset = mapping_plan(&check->spec->mapping, end->table->lineage).subset;
	return end->table != NULL;
}

bool
check_subset_links(Check *check, Error *error)
{
	scoped_result PGresult *links = conn_select(check->source, error, table_links_sql);
	bool runs_filters = check->thorough && !check->findings.in_config;

	for (int row = 0;
		 row < PQntuples(links) && findings_have_room(&check->findings, SEVERITY_CONFIG); row++)
	{
		Link link = {
			.check = check, .runs_filters = runs_filters, .name = result_text(links, row, 0)};

		if (!read_end(check, links, row, 1, 8, &link.from) ||
			!read_end(check, links, row, 4, 9, &link.to) || !link.from.table->included)
			continue;
		if (link.name == NULL)
			check_child(&link);
		else if (link.to.table->included && !check_key(&link, result_bool(links, row, 7), error))
			return false;
	}
	return links != NULL;
}
