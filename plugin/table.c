/*
 * table.c
 *		Selects and describes tables.
 *
 * The catalog is read as it was at the time of the change. No lock is taken on a user's table or
 * index: its holder may be a transaction that is waiting for this very stream.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "json_text.h"
#include "pattern.h"
#include "settings.h"
#include "table.h"
#include "wal2json_types.h"

#define EXTENSION_SCHEMA "walferry"
#define STATE_SCHEMA "walferry_state"
#define DDL_TABLE_PREFIX "ddl_"

typedef struct QualifiedName
{
	char *schema;
	char *table;
} QualifiedName;

static QualifiedName *
look_up_name(Oid oid)
{
	QualifiedName *name = palloc(sizeof(QualifiedName));

	name->schema = get_namespace_name(get_rel_namespace(oid));
	name->table = get_rel_name(oid);
	if (name->schema == NULL || name->table == NULL)
		elog(ERROR, "cache lookup failed for relation %u", oid);
	return name;
}

/* The names by which a pattern can reach a table: its own, then its ancestors'. */
static List *
look_up_names(Relation relation, const List *ancestors)
{
	List *names = list_make1(look_up_name(RelationGetRelid(relation)));

	for (int i = 0; i < list_length(ancestors); i++)
		names = lappend(names, look_up_name(list_nth_oid(ancestors, i)));
	return names;
}

static bool
any_name_matches(const PatternList *patterns, const List *names, const char *column)
{
	for (int i = 0; i < list_length(names); i++)
	{
		const QualifiedName *name = list_nth(names, i);

		if (pattern_list_matches(patterns, name->schema, name->table, column))
			return true;
	}
	return false;
}

/* The client needs DDL records and two-way markers, so no pattern may hide them or their columns.
 */
static bool
is_client_signal(const QualifiedName *name)
{
	if (strcmp(name->schema, EXTENSION_SCHEMA) == 0)
		return strncmp(name->table, DDL_TABLE_PREFIX, strlen(DDL_TABLE_PREFIX)) == 0;
	return strcmp(name->schema, STATE_SCHEMA) == 0 &&
		   (strcmp(name->table, "replications") == 0 || strcmp(name->table, "markers") == 0);
}

List *
table_ancestors(Relation relation)
{
	if (!relation->rd_rel->relispartition)
		return NIL;
	return get_partition_ancestors(RelationGetRelid(relation));
}

bool
table_is_wanted(Relation relation, const List *ancestors, const Options *options)
{
	char kind = relation->rd_rel->relkind;
	List *names;
	const QualifiedName *name;

	if (options->format == FORMAT_WAL2JSON)
	{
		name = look_up_name(RelationGetRelid(relation));
		return wal2json_wants_table(&options->wal2json, name->schema, name->table);
	}

	/* REFRESH MATERIALIZED VIEW CONCURRENTLY logs row changes too. */
	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		OidIsValid(relation->rd_rel->relrewrite))
		return false;
	if (options->capture_tables != NIL)
		return list_member_oid(options->capture_tables, RelationGetRelid(relation)) ||
			   list_length(list_difference_oid(ancestors, options->capture_tables)) <
				   list_length(ancestors);

	names = look_up_names(relation, ancestors);
	name = linitial(names);
	if (strcmp(name->schema, EXTENSION_SCHEMA) == 0 || strcmp(name->schema, STATE_SCHEMA) == 0)
		return options->format == FORMAT_COMPACT && is_client_signal(name);
	if (options->include_tables != NULL && !any_name_matches(options->include_tables, names, NULL))
		return false;
	return !any_name_matches(options->exclude_tables, names, NULL);
}

static bool
index_is_key(const FormData_pg_index *index, char identity)
{
	if (identity == REPLICA_IDENTITY_NOTHING || !index->indisvalid || !index->indimmediate)
		return false;
	return identity == REPLICA_IDENTITY_INDEX ? index->indisreplident : index->indisprimary;
}

/* The attribute numbers of the key, in index order. */
static List *
look_up_key(Relation relation, char identity)
{
	List *indexes = RelationGetIndexList(relation);
	List *key = NIL;

	for (int i = 0; i < list_length(indexes) && key == NIL; i++)
	{
		Oid oid = list_nth_oid(indexes, i);
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(oid));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for index %u", oid);
		index = (Form_pg_index) GETSTRUCT(tuple);
		if (index_is_key(index, identity))
			for (int k = 0; k < index->indnkeyatts; k++)
				key = list_append_unique_int(key, index->indkey.values[k]);
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	return key;
}

/* The client parses DDL records as JSON, which is UTF-8 like the names that they hold. */
static ValueStyle
choose_style(const Options *options, bool is_signal)
{
	if (options->database_encoding && !is_signal)
		return VALUE_ALL_BYTES;
	if (options->format == FORMAT_COMPACT)
		return VALUE_ALL_STRINGS;
	return options->numbers_as_strings ? VALUE_NUMBERS_AS_STRINGS : VALUE_NATIVE;
}

static StringInfo
quote_name(const Options *options, const char *name)
{
	return options->format == FORMAT_WAL2JSON ? json_quote_bytes(name) : json_quote(name);
}

/* The expression of a default or of a generated column, or NULL. */
static const char *
find_expression(TupleDesc descriptor, const FormData_pg_attribute *attribute)
{
	for (int i = 0; descriptor->constr != NULL && i < descriptor->constr->num_defval; i++)
		if (descriptor->constr->defval[i].adnum == attribute->attnum)
			return descriptor->constr->defval[i].adbin;
	return NULL;
}

static void
describe_column(Column *column, TupleDesc descriptor, const FormData_pg_attribute *attribute,
				const Table *table, ValueStyle style, const Options *options)
{
	column->position = attribute->attnum - 1;
	column->name = pstrdup(NameStr(attribute->attname));
	column->number = attribute->attnum;
	if (table->oid != attribute->attrelid)
		column->number = get_attnum(table->oid, column->name);
	column->is_generated = attribute->attgenerated != '\0';
	column->type = attribute->atttypid;
	column->typmod = attribute->atttypmod;
	column->length = attribute->attlen;
	column->by_value = attribute->attbyval;
	column->not_null = attribute->attnotnull;
	if (options->wal2json.defaults && !column->is_generated)
	{
		const char *tree = find_expression(descriptor, attribute);

		column->default_tree = tree != NULL ? pstrdup(tree) : NULL;
	}
	column->json_name = quote_name(options, column->name);
	if (options->format == FORMAT_WAL2JSON)
	{
		wal2json_type_column(column, &options->wal2json);
		return;
	}
	column->json_type =
		json_quote(format_type_with_typemod(attribute->atttypid, attribute->atttypmod));
	value_writer_init(&column->writer, attribute->atttypid, style);
	if (options->nested_json)
		value_writer_nest_json(&column->writer);
}

static int
compare_column_numbers(const void *a, const void *b)
{
	return ((const Column *) a)->number - ((const Column *) b)->number;
}

/* Such a column would give away what the excluded one holds. */
static bool
is_generated_from_excluded(TupleDesc descriptor, const FormData_pg_attribute *attribute,
						   const PatternList *excluded, const List *names)
{
	const char *tree;
	Bitmapset *inputs = NULL;
	int member = -1;

	if (excluded == NULL || attribute->attgenerated == '\0')
		return false;
	tree = find_expression(descriptor, attribute);
	if (tree != NULL)
		pull_varattnos(stringToNode(tree), 1, &inputs);
	while ((member = bms_next_member(inputs, member)) >= 0)
	{
		int number = member + FirstLowInvalidHeapAttributeNumber;

		if (number > 0 && any_name_matches(excluded, names,
										   NameStr(TupleDescAttr(descriptor, number - 1)->attname)))
			return true;
	}
	return false;
}

static void
describe_columns(Table *table, Relation relation, const List *names, const Options *options)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	bool is_signal = options->format == FORMAT_COMPACT && is_client_signal(linitial(names));
	const PatternList *excluded = is_signal ? NULL : options->exclude_columns;
	ValueStyle style = choose_style(options, is_signal);

	table->columns = palloc0(descriptor->natts * sizeof(Column));
	for (int i = 0; i < descriptor->natts; i++)
	{
		const FormData_pg_attribute *attribute = TupleDescAttr(descriptor, i);

		if (attribute->attisdropped || attribute->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL ||
			any_name_matches(excluded, names, NameStr(attribute->attname)))
			continue;
		describe_column(&table->columns[table->column_count], descriptor, attribute, table, style,
						options);
		if (options->format == FORMAT_COMPACT && !table->columns[table->column_count].is_key &&
			is_generated_from_excluded(descriptor, attribute, excluded, names))
			table->columns[table->column_count] = (Column){0};
		else
			table->column_count++;
	}
	qsort(table->columns, table->column_count, sizeof(Column), compare_column_numbers);
}

static Column *
find_key_column(const Table *table, Relation relation, int position)
{
	for (int i = 0; i < table->column_count; i++)
		if (table->columns[i].position == position)
			return &table->columns[i];

	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot exclude column \"%s\" of table \"%s.%s\"",
						   NameStr(TupleDescAttr(RelationGetDescr(relation), position)->attname),
						   get_namespace_name(RelationGetNamespace(relation)),
						   RelationGetRelationName(relation)),
					errdetail("The column is part of the key that identifies the table's rows."),
					errhint("Take it out of \"exclude-columns\", or exclude the whole table.")));
	pg_unreachable();
}

static void
describe_key(Table *table, Relation relation)
{
	List *numbers = look_up_key(relation, table->identity);

	table->key_count = list_length(numbers);
	table->key = palloc(table->key_count * sizeof(Column *));
	for (int i = 0; i < table->key_count; i++)
	{
		table->key[i] = find_key_column(table, relation, list_nth_int(numbers, i) - 1);
		table->key[i]->is_key = true;
	}
}

static void
describe_primary_key(Table *table, Relation relation)
{
	List *numbers = look_up_key(relation, REPLICA_IDENTITY_DEFAULT);

	for (int i = 0; i < table->column_count; i++)
		table->columns[i].is_primary = list_member_int(numbers, table->columns[i].position + 1);
}

/* The first that names the table, else its parent, and so on. */
static const FilterOption *
find_filter(const List *names, const Options *options)
{
	if (options->format == FORMAT_COMPACT && is_client_signal(linitial(names)))
		return NULL;
	for (int level = 0; level < list_length(names); level++)
	{
		const QualifiedName *name = list_nth(names, level);

		for (int i = 0; i < list_length(options->row_filters); i++)
		{
			const FilterOption *option = list_nth(options->row_filters, i);

			if (pattern_list_matches(option->tables, name->schema, name->table, NULL))
				return option;
		}
	}
	return NULL;
}

static StringInfo
describe_lineage(const List *names)
{
	StringInfo json = makeStringInfo();

	appendStringInfoChar(json, '[');
	for (int level = 1; level < list_length(names); level++)
	{
		const QualifiedName *name = list_nth(names, level);

		appendStringInfo(json, "%s[%s,%s]", level > 1 ? "," : "", json_quote(name->schema)->data,
						 json_quote(name->table)->data);
	}
	appendStringInfoChar(json, ']');
	return json;
}

Table *
table_describe(Relation relation, const List *ancestors, bool as_root, const Options *options)
{
	Table *table = palloc0(sizeof(Table));
	List *names = look_up_names(relation, ancestors);
	const QualifiedName *name = as_root ? llast(names) : linitial(names);

	/* For the type names. wal2json's follow the reader's settings. */
	if (options->format != FORMAT_WAL2JSON)
		settings_pin();

	table->oid = as_root && ancestors != NIL ? llast_oid(ancestors) : RelationGetRelid(relation);
	table->identity = relation->rd_rel->relreplident;
	table->ancestors = list_copy(ancestors);
	table->schema = name->schema;
	table->name = name->table;
	table->json_schema = quote_name(options, name->schema);
	table->json_name = quote_name(options, name->table);
	describe_columns(table, relation, names, options);
	describe_key(table, relation);
	if (options->wal2json.primary_key)
		describe_primary_key(table, relation);
	table->json_lineage = options->lineage ? describe_lineage(names) : NULL;
	table->start = options_table_start(options, RelationGetRelid(relation));
	table->filter_option = find_filter(names, options);
	return table;
}
