/*
 * Which source tables are taken, where they go, and under which rules. A zeroed Mapping takes
 * every table under its own name with the default rules.
 */
#ifndef CONFIG_MAPPING_H
#define CONFIG_MAPPING_H

#include "base/error.h"
#include "config/rules.h"
#include "catalog/listing.h"
#include "catalog/reserved.h"
#include "config/filter.h"
#include "config/subset.h"

/* A table's entry in the config, or with mapping_plan all that holds for a table. */
typedef struct TablePlan
{
	TableName table;
	int line;
	TableName target; /* a NULL name if not stated; a NULL schema if only the name is */
	NameList rename_from;
	NameList rename_to; /* as many */
	NameList exclude_columns;
	NameList key;
	bool insert_only;
	Compare compare_update;
	Compare compare_delete;
	RuleList conflicts[RULED_CONFLICTS];
	ErrorRules on_error;
	const Subset *subset; /* &subset_whole if it states none */
} TablePlan;

typedef struct Mapping
{
	const char *file; /* for messages */
	Patterns include; /* none means all */
	Patterns exclude;
	NameList schemas_from;
	NameList schemas_to; /* as many */
	NameList
		unmoved; /* "schema.name" of what an extension has in those schemas; see ddl_mapping_pin */
	RuleList conflicts[RULED_CONFLICTS];
	ErrorRules on_error;
	const Subset *marks;	 /* the "add-columns" of the tables that state none; or NULL */
	const MaskKey *mask_key; /* NULL unless it was given, and a mask needs it */
	int table_count;
	const TablePlan *tables; /* sorted by table_name_compare */
} Mapping;

/* Whether this table is taken: it or an ancestor is included, and none is excluded. */
extern bool mapping_includes(const Mapping *mapping, Lineage lineage);

/* Whether "exclude" names it, or walferry never takes it. An empty name asks about a schema. */
extern bool mapping_excludes(const Mapping *mapping, TableName name);

/* Whether it states nothing, as a zeroed one does. */
extern bool mapping_is_empty(const Mapping *mapping);

/* The entry of exactly this table, or NULL. */
extern const TablePlan *mapping_find(const Mapping *mapping, TableName table);
/*
 * What holds for a table: the nearest entry in its lineage, completed from the mapping and the
 * defaults, so that every rule list is set. Names are not mapped here.
 */
extern TablePlan mapping_plan(const Mapping *mapping, Lineage lineage);

/* That of the nearest entry which states one, so that no other setting of a partition unmasks it.
 */
extern const Subset *mapping_subset(const Mapping *mapping, Lineage lineage);

/* The first of its subsets that passes the test, if one is given; or NULL. */
extern const Subset *mapping_any_subset(const Mapping *mapping, bool (*test)(const Subset *subset));

/* The first mask that needs the key, or NULL. */
extern const Mask *mapping_keyed_mask(const Mapping *mapping);

extern const char *mapping_target_schema(const Mapping *mapping, const char *schema);
/* By the table's own "target", else by its schema. The result points into the arguments. */
extern TableName mapping_target_table(const Mapping *mapping, TableName table);
/* Whether it sends the table there, or one of its ancestors. */
extern bool mapping_leads_to(const Mapping *mapping, Lineage lineage, TableName target);
/* NULL for an excluded column. */
extern const char *mapping_target_column(const TablePlan *config, const char *column);

/* As listing_load, and marks the tables that the mapping includes. */
extern bool mapping_list_tables(Conn *conn, const Mapping *mapping, Listing *listing, Error *error);

extern bool mapping_excludes_columns(const Mapping *mapping);

/* Under one snapshot: the tables, their withheld columns, and the included ones' definitions. */
extern bool mapping_list_definitions(Conn *conn, const Mapping *mapping, Listing *listing,
									 Error *error);

/* Sets "withheld" of its tables: the excluded columns, and those that are generated from them. */
extern bool mapping_withhold(Conn *conn, const Mapping *mapping, Listing *listing, Error *error);

/* ERROR_USAGE unless each of these TABLE arguments stands for a table that the mapping takes. */
extern bool mapping_check_arguments(Conn *source, const Mapping *mapping, const NameList *arguments,
									Error *error);

#endif
