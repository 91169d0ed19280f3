#include "postgres_fe.h"

#include "catalog/definition.h"
#include "catalog/generated.h"
#include "config/mapping.h"

bool
mapping_excludes(const Mapping *mapping, TableName name)
{
	return reserved_schema(name.schema) || reserved_for_key_log(name.name) ||
		   reserved_for_repack(name) || patterns_match(&mapping->exclude, (Lineage){1, &name});
}

bool
mapping_includes(const Mapping *mapping, Lineage lineage)
{
	return !mapping_excludes(mapping, lineage.names[0]) &&
		   patterns_take(&mapping->include, lineage) &&
		   !patterns_match(&mapping->exclude, (Lineage){lineage.count - 1, lineage.names + 1});
}

bool
mapping_is_empty(const Mapping *mapping)
{
	int stated = mapping->include.texts.count + mapping->exclude.texts.count +
				 mapping->schemas_from.count + mapping->table_count;

	for (ConflictKind kind = 0; kind < RULED_CONFLICTS; kind++)
		stated += mapping->conflicts[kind].count;
	return stated + mapping->on_error.count == 0 && mapping->marks == NULL;
}

const TablePlan *
mapping_find(const Mapping *mapping, TableName table)
{
	if (mapping->table_count == 0)
		return NULL;
	return bsearch(&table, mapping->tables, mapping->table_count, sizeof(TablePlan),
				   table_name_order);
}

TablePlan
mapping_plan(const Mapping *mapping, Lineage lineage)
{
	const TablePlan *entry = NULL;
	TablePlan config = {.table = lineage.names[0]};

	for (int i = 0; i < lineage.count && entry == NULL; i++)
		entry = mapping_find(mapping, lineage.names[i]);
	if (entry != NULL)
		config = *entry;
	for (ConflictKind kind = 0; kind < RULED_CONFLICTS; kind++)
	{
		if (config.conflicts[kind].count == 0)
			config.conflicts[kind] = mapping->conflicts[kind];
		if (config.conflicts[kind].count == 0)
			config.conflicts[kind] = conflict_default(kind);
	}
	if (config.on_error.count == 0)
		config.on_error = mapping->on_error;
	config.subset = mapping_subset(mapping, lineage);
	if (config.subset == &subset_whole && mapping->marks != NULL)
		config.subset = mapping->marks;
	config.insert_only |= (config.subset->omitted & OPERATION_UPDATE) != 0 &&
						  (config.subset->omitted & OPERATION_DELETE) != 0;
	return config;
}

const Subset *
mapping_subset(const Mapping *mapping, Lineage lineage)
{
	foreach_item (name, lineage.names, lineage.count)
	{
		const TablePlan *entry = mapping_find(mapping, *name);

		if (entry != NULL && entry->subset != NULL && entry->subset != &subset_whole)
			return entry->subset;
	}
	return &subset_whole;
}

const Subset *
mapping_any_subset(const Mapping *mapping, bool (*test)(const Subset *subset))
{
	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		if (entry->subset != NULL && entry->subset != &subset_whole &&
			(test == NULL || test(entry->subset)))
			return entry->subset;
	}
	return mapping->marks != NULL && (test == NULL || test(mapping->marks)) ? mapping->marks : NULL;
}

const Mask *
mapping_keyed_mask(const Mapping *mapping)
{
	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		foreach_item (mask, entry->subset->masks, entry->subset->mask_count)
		{
			if (mask_needs_key(mask))
				return mask;
		}
	}
	return NULL;
}

const char *
mapping_target_schema(const Mapping *mapping, const char *schema)
{
	int index = name_list_find(&mapping->schemas_from, schema);

	return index >= 0 ? mapping->schemas_to.names[index] : schema;
}

TableName
mapping_target_table(const Mapping *mapping, TableName table)
{
	const TablePlan *entry = mapping_find(mapping, table);
	TableName target = {mapping_target_schema(mapping, table.schema), table.name};

	if (entry != NULL && entry->target.name != NULL)
		target.name = entry->target.name;
	if (entry != NULL && entry->target.schema != NULL)
		target.schema = entry->target.schema;
	return target;
}

bool
mapping_leads_to(const Mapping *mapping, Lineage lineage, TableName target)
{
	for (int i = 0; i < lineage.count; i++)
	{
		if (table_name_equal(mapping_target_table(mapping, lineage.names[i]), target))
			return true;
	}
	return false;
}

const char *
mapping_target_column(const TablePlan *config, const char *column)
{
	int index = name_list_find(&config->rename_from, column);

	if (name_list_find(&config->exclude_columns, column) >= 0)
		return NULL;
	return index >= 0 ? config->rename_to.names[index] : column;
}

bool
mapping_list_tables(Conn *conn, const Mapping *mapping, Listing *listing, Error *error)
{
	if (!listing_load(conn, listing, error))
		return false;
	foreach_item (table, listing->tables, listing->count)
		table->included = mapping_includes(mapping, table->lineage) &&
						  !(table->in_extension && reserved_for_cron(table->table));
	return true;
}

static bool
check_argument(Listing *listing, const char *argument, Error *error)
{
	const char *problem = pattern_problem(argument);
	Patterns alone = patterns_compile(&listing->arena, (NameList){1, &argument, 0});
	const char *schema = NULL;
	bool exists = false;

	if (problem != NULL)
		return error_set_kind(error, ERROR_USAGE, "\"%s\" is not the name of a table: %s", argument,
							  problem);
	foreach_item (table, listing->tables, listing->count)
	{
		if (!patterns_match(&alone, (Lineage){1, &table->table}))
			continue;
		exists = true;
		if (!table->included && !table->partitioned)
			continue;

		/* As a pattern, a bare name would stand for a table in every schema. */
		if (schema != NULL && strpbrk(argument, "*?") == NULL)
			return error_set_kind(error, ERROR_USAGE, "there is a table %s in schema %s and in %s",
								  argument, schema, table->table.schema);
		schema = table->table.schema;
	}
	if (schema != NULL)
		return true;
	if (exists)
		return error_set_kind(error, ERROR_USAGE, "table %s is left out by the config", argument);
	error_set_kind(error, ERROR_USAGE, "the source has no table %s", argument);
	return error_hint(error, "Give the source's name for it, as schema.table.");
}

bool
mapping_withhold(Conn *conn, const Mapping *mapping, Listing *listing, Error *error)
{
	foreach_item (table, listing->tables, listing->count)
	{
		table->withheld = mapping_plan(mapping, table->lineage).exclude_columns;
		if (table->included &&
			!generated_withhold(conn, &listing->arena, table->oid, &table->withheld, error))
			return false;
	}
	return true;
}

bool
mapping_list_definitions(Conn *conn, const Mapping *mapping, Listing *listing, Error *error)
{
	bool ok = conn_run_script(conn, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", error) &&
			  mapping_list_tables(conn, mapping, listing, error) &&
			  mapping_withhold(conn, mapping, listing, error) &&
			  definitions_attach(conn, listing, false, error);

	conn_rollback(conn);
	return ok;
}

bool
mapping_excludes_columns(const Mapping *mapping)
{
	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		if (entry->exclude_columns.count > 0)
			return true;
	}
	return false;
}

bool
mapping_check_arguments(Conn *source, const Mapping *mapping, const NameList *arguments,
						Error *error)
{
	scoped(listing_free) Listing listing = {0};
	bool ok = arguments->count == 0 || mapping_list_tables(source, mapping, &listing, error);

	for (int i = 0; ok && i < arguments->count; i++)
		ok = check_argument(&listing, arguments->names[i], error);
	return ok;
}
