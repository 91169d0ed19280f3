/*
 * Decides how each table is published. Whatever would make the server refuse the application's
 * UPDATE or DELETE, or leave a change without its key, is a refusal.
 */
#include "postgres_fe.h"

#include "catalog/pg_class_d.h"
#include "common/hashfn.h"

#include "base/text.h"
#include "catalog/generated.h"
#include "stream/publication_plan.h"

#define COLUMN_LISTS_SINCE 150000
#define GENERATED_COLUMNS_SINCE 180000

typedef enum Field
{
	FIELD_OID,
	FIELD_SCHEMA,
	FIELD_NAME,
	FIELD_OWNED,
	FIELD_PUBLICATION,
	FIELD_COLUMNS,
	FIELD_GENERATED_KEY,
	FIELD_VIRTUAL,
	FIELD_FILTER,
	FIELD_FILTER_OUTSIDE
} Field;

#define QUOTED_COLUMNS "string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum)"
#define IN_IDENTITY                                                                                \
	"EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND CASE c.relreplident"              \
	" WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"                             \
	" AND a.attnum = ANY ((i.indkey::smallint[])[0:i.indnkeyatts - 1]))"

static const char no_identity[] = "has no replica identity";

static const char outside_identity[] =
	"has a \"where\" on a column outside its replica identity, which would make the application's updates fail";

static const char tables_query[] =
	"SELECT c.oid, n.nspname, c.relname, pg_has_role(c.relowner, 'USAGE'), m.pubname,"
	" (SELECT " QUOTED_COLUMNS " FROM pg_attribute a"
	"  WHERE a.attrelid = c.oid AND a.attnum = ANY (m.columns)),"
	" EXISTS (SELECT FROM pg_attribute a"
	"  WHERE a.attrelid = c.oid AND a.attgenerated <> '' AND " IN_IDENTITY "),"
	" EXISTS (SELECT FROM pg_attribute a"
	"  WHERE a.attrelid = c.oid AND a.attgenerated = 'v' AND NOT a.attisdropped),"
	" substring(pg_get_expr(m.filter, c.oid) FROM '''" FILTER_LABEL "([0-9a-f]{32})'''),"
	" m.filter IS NOT NULL AND c.relreplident <> 'f' AND EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid"
	"  AND m.filter::text ~ (':varattno ' || a.attnum || ' ') AND NOT " IN_IDENTITY ")"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	" LEFT JOIN (SELECT r.prrelid, p.pubname, %s::smallint[] AS columns, %s::pg_node_tree AS filter"
	"  FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid"
	"  WHERE p.pubname IN ($1, $2)) m ON m.prrelid = c.oid"
	" WHERE c.relkind = 'r' AND c.relpersistence = 'p'"
	" AND n.nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 2, 3";

/* Null unless the list would leave something out, and keep the identity. */
static const char columns_query[] =
	"SELECT " QUOTED_COLUMNS " FILTER (WHERE NOT a.excluded)"
	" FROM (SELECT a.attname, a.attnum, a.attname = ANY ($2::name[]) AS excluded,"
	"   " IN_IDENTITY " AS key"
	"  FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid"
	"  WHERE c.oid = $1 AND a.attnum > 0 AND NOT a.attisdropped"
	"  AND (a.attgenerated = '' OR a.attgenerated = 's' AND $3)) a"
	" HAVING bool_or(a.excluded) AND NOT bool_or(a.excluded AND a.key)";

PublicationName
publication_name(const char *name, PublicationKind kind)
{
	const char *prefix = kind == PUBLICATION_INSERTS ? "walferry_inserts_" : "walferry_changes_";
	PublicationName result;

	if (snprintf(result.text, sizeof(result.text), "%s%s", prefix, name) >= NAMEDATALEN)
		snprintf(result.text, sizeof(result.text), "%s%.36s_%08x", prefix, name,
				 hash_bytes((const unsigned char *) name, (int) strlen(name)));
	return result;
}

static const char *
find_refusal(const Conn *source, const ListedTable *listed, const PGresult *result, int row)
{
	if (listed->identity == REPLICA_IDENTITY_FULL)
		return result_bool(result, row, FIELD_VIRTUAL)
				   ? "has a virtual generated column, so its replica identity must be a key"
				   : NULL;
	if (!listed->has_key)
		return no_identity;
	if (source->version < GENERATED_COLUMNS_SINCE && result_bool(result, row, FIELD_GENERATED_KEY))
		return "has a generated column in its key, which pgoutput sends only from PostgreSQL 18";
	return NULL;
}

static bool
choose_columns(Conn *source, const NameList *excluded, PlannedTable *table, Arena *arena,
			   Error *error)
{
	scoped_string(names);
	PGresult *result;

	for (int i = 0; i < excluded->count; i++)
		sql_array_add(&names, excluded->names[i]);
	result = conn_select(source, error, columns_query, text_number(table->oid).text,
						 sql_array(&names), source->version >= GENERATED_COLUMNS_SINCE ? "t" : "f");
	if (result != NULL && PQntuples(result) == 1)
		table->wanted.columns = arena_strdup(arena, PQgetvalue(result, 0, 0));
	return conn_discard(result);
}

/* The filter is parsed as if the table had only the columns of its identity. */
bool
publication_judge_filter(Conn *source, const ListedTable *table, const Subset *subset,
						 const char **refusal, Error *error)
{
	bool in_transaction = PQtransactionStatus(source->pg) == PQTRANS_INTRANS;
	scoped_text char *columns = NULL;
	scoped_string(sql);

	if (source->version < COLUMN_LISTS_SINCE)
		*refusal = "has a \"where\", which a publication can have only from PostgreSQL 15";
	if (*refusal != NULL || !table->has_key || table->identity == REPLICA_IDENTITY_FULL)
		return true;
	if (!result_copy(conn_select(source, error,
								 "SELECT " QUOTED_COLUMNS
								 " FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid"
								 " WHERE c.oid = $1 AND " IN_IDENTITY,
								 text_number(table->oid).text),
					 &columns))
		return false;
	sql_append(
		&sql,
		"%sPREPARE filter AS SELECT FROM (SELECT %s FROM ONLY %T) t WHERE (%s); DEALLOCATE filter",
		in_transaction ? "SAVEPOINT filter;" : "", columns != NULL ? columns : "", table->table,
		subset->where);
	if (!conn_run_script(source, sql.data, error))
	{
		if (!error_is(error, "42703"))
			return false;
		*refusal = outside_identity;
	}
	return !in_transaction || conn_run_script(source, "ROLLBACK TO filter; RELEASE filter", error);
}

/* A table that has left its entry keeps its filter, as stream/bindings.h has it. */
static const Subset *
find_filter(const Mapping *mapping, const ListedTable *listed, const PlannedTable *table)
{
	const Subset *subset = mapping_subset(mapping, listed->lineage);

	foreach_item (
		entry, mapping->tables,
		subset == &subset_whole && table->current.filter.text[0] != '\0' ? mapping->table_count : 0)
	{
		if (entry->subset->where != NULL &&
			strcmp(mask_digest(entry->subset->where).text, table->current.filter.text) == 0)
			return entry->subset;
	}
	return subset;
}

static bool
plan_filter(Conn *source, const Subset *subset, const ListedTable *listed, PlannedTable *table,
			bool outside, Error *error)
{
	if (subset->where == NULL || pg_strcasecmp(subset->where, "true") == 0 ||
		table->wanted.kind == PUBLICATION_NONE)
		return true;
	table->where = subset->where;
	table->wanted.filter = mask_digest(subset->where);
	if (publication_settled(table))
		table->refusal =
			outside && table->wanted.kind == PUBLICATION_CHANGES ? outside_identity : NULL;
	else if (!publication_judge_filter(source, listed, subset, &table->refusal, error))
		return false;
	if (table->refusal != NULL)
		table->wanted = (Membership){.columns = ""};
	return true;
}

static bool
plan_data(Conn *source, const PublicationRules *rules, const ListedTable *listed,
		  PlannedTable *table, Arena *arena, Error *error)
{
	TablePlan config = mapping_plan(rules->mapping, listed->lineage);

	table->data = true;
	if (table->refusal == NULL)
		table->wanted.kind = PUBLICATION_CHANGES;
	else if (config.insert_only || (rules->copies_unkeyed && table->oid > rules->uncopied &&
									table->refusal == no_identity))
	{
		table->wanted.kind = PUBLICATION_INSERTS;
		table->refusal = NULL;
	}
	else
		return true;

	if (!table->owned && table->current.kind != table->wanted.kind)
	{
		table->refusal = "belongs to another role, and only its owner can publish it";
		table->wanted.kind = PUBLICATION_NONE;
		return true;
	}
	if (config.exclude_columns.count == 0 || source->version < COLUMN_LISTS_SINCE ||
		(rules->follows_ddl && table->current.columns[0] == '\0') ||
		(listed->identity == REPLICA_IDENTITY_FULL && table->wanted.kind == PUBLICATION_CHANGES))
		return true;
	/* Before that version, generated columns are not sent at all. */
	if (source->version >= GENERATED_COLUMNS_SINCE &&
		!generated_withhold(source, arena, table->oid, &config.exclude_columns, error))
		return false;
	return choose_columns(source, &config.exclude_columns, table, arena, error);
}

/* The records of DDL replication, and the markers of two-way. */
static PublicationKind
own_table_kind(TableName table, bool two_way)
{
	if (strcmp(table.schema, "walferry") == 0 && strcmp(table.name, "ddl_records") == 0)
		return PUBLICATION_INSERTS;
	if (two_way && strcmp(table.schema, "walferry_state") == 0 &&
		(strcmp(table.name, "replications") == 0 || strcmp(table.name, "markers") == 0))
		return PUBLICATION_CHANGES;
	return PUBLICATION_NONE;
}

bool
publication_plan(Conn *source, const PublicationRules *rules, PublicationPlan *plan, Error *error)
{
	const char *name = rules->name;
	PublicationName changes = publication_name(name, PUBLICATION_CHANGES);
	scoped_text char *query =
		psprintf(tables_query, source->version >= COLUMN_LISTS_SINCE ? "r.prattrs" : "NULL",
				 source->version >= COLUMN_LISTS_SINCE ? "r.prqual" : "NULL");
	scoped(listing_free) Listing listing = {0};
	scoped_result PGresult *result = NULL;
	bool ok;

	*plan = (PublicationPlan){0};
	/* One snapshot, or a table that is renamed in between would seem to be unwanted. */
	ok = conn_run_script(source, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", error) &&
		 mapping_list_tables(source, rules->mapping, &listing, error);
	if (ok)
		result = conn_select(source, error, query, changes.text,
							 publication_name(name, PUBLICATION_INSERTS).text);
	ok = result != NULL;
	if (ok)
		plan->tables = arena_array(&plan->arena, PlannedTable, PQntuples(result));
	for (int row = 0; ok && row < PQntuples(result); row++)
	{
		PlannedTable *table = &plan->tables[plan->count++];
		const char *publication = result_text(result, row, FIELD_PUBLICATION);
		const ListedTable *listed;

		table->oid = (Oid) result_int(result, row, FIELD_OID);
		table->table.schema = arena_strdup(&plan->arena, result_text(result, row, FIELD_SCHEMA));
		table->table.name = arena_strdup(&plan->arena, result_text(result, row, FIELD_NAME));
		table->owned = result_bool(result, row, FIELD_OWNED);
		if (publication != NULL)
			table->current.kind =
				strcmp(publication, changes.text) == 0 ? PUBLICATION_CHANGES : PUBLICATION_INSERTS;
		table->current.columns = arena_strdup(&plan->arena, PQgetvalue(result, row, FIELD_COLUMNS));
		strlcpy(table->current.filter.text, PQgetvalue(result, row, FIELD_FILTER),
				sizeof(DigestText));
		table->wanted =
			(Membership){.kind = own_table_kind(table->table, rules->two_way), .columns = ""};

		listed = listing_find(&listing, table->table);
		if (listed != NULL && listed->included &&
			!mapping_subset(rules->mapping, listed->lineage)->schema_only)
		{
			table->refusal = find_refusal(source, listed, result, row);
			ok = plan_data(source, rules, listed, table, &plan->arena, error) &&
				 (rules->unfiltered ||
				  plan_filter(source, find_filter(rules->mapping, listed, table), listed, table,
							  result_bool(result, row, FIELD_FILTER_OUTSIDE), error));
		}
	}
	conn_rollback(source);
	return ok;
}

bool
publication_settled(const PlannedTable *table)
{
	return table->current.kind == table->wanted.kind &&
		   strcmp(table->current.columns, table->wanted.columns) == 0 &&
		   strcmp(table->current.filter.text, table->wanted.filter.text) == 0;
}

bool
publication_is_gap(const PlannedTable *table)
{
	return table->data && (table->refusal != NULL || !publication_settled(table));
}
