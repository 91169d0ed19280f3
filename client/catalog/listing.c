#include "postgres_fe.h"

#include "catalog/identity.h"
#include "catalog/listing.h"

static const char listing_query[] =
	"SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'u',"
	" c.relrowsecurity AND row_security_active(c.oid), c.relreplident,"
	" EXISTS (SELECT FROM pg_index i WHERE " IS_IDENTITY_INDEX "),"
	" c.relfilenode, c.relpages, e.oid IS NOT NULL,"
	" e.extcondition[array_position(e.extconfig, c.oid)],"
	/* pg_partition_ancestors would look past the caller's snapshot. */
	" CASE WHEN c.relispartition THEN ("
	"  WITH RECURSIVE up (oid, depth) AS (SELECT c.oid, 0 UNION ALL"
	"   SELECT inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = up.oid)"
	"  SELECT json_agg(word ORDER BY depth, part) FROM up JOIN pg_class a ON a.oid = up.oid"
	"   JOIN pg_namespace s ON s.oid = a.relnamespace,"
	"   LATERAL (VALUES (1, s.nspname), (2, a.relname)) w (part, word))"
	" ELSE json_build_array(n.nspname, c.relname) END"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	" LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid"
	"  AND d.deptype = 'e'"
	" LEFT JOIN pg_extension e ON e.oid = d.refobjid"
	" WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384"
	" AND (e.oid IS NULL OR c.oid = ANY (e.extconfig))";

static int
compare_tables(const void *a, const void *b)
{
	return table_name_compare(((const ListedTable *) a)->table, ((const ListedTable *) b)->table);
}

bool
listing_load(Conn *conn, const Mapping *mapping, Listing *listing, Error *error)
{
	PGresult *result = conn_select(conn, error, listing_query);

	*listing = (Listing){0};
	if (result == NULL)
		return error_wrap(error, "could not list the tables of the %s", conn->side);
	listing->tables = arena_array(&listing->arena, ListedTable, PQntuples(result));
	for (int row = 0; row < PQntuples(result); row++)
	{
		ListedTable *table = &listing->tables[listing->count];

		if (mapping_schema_reserved(result_text(result, row, 1)))
			continue;
		listing->count++;
		table->oid = (Oid) result_int(result, row, 0);
		table->lineage = lineage_from_json(&listing->arena, result_text(result, row, 12));
		table->table = table->lineage.names[0];
		table->included = mapping_includes(mapping, table->lineage);
		table->partitioned = result_bool(result, row, 3);
		table->unlogged = result_bool(result, row, 4);
		table->row_security = result_bool(result, row, 5);
		table->identity = result_text(result, row, 6)[0];
		table->has_key = result_bool(result, row, 7);
		table->filenode = (Oid) result_int(result, row, 8);
		table->pages = Max(result_int(result, row, 9), 0);
		table->in_extension = result_bool(result, row, 10);
		table->extension_filter = arena_strdup(&listing->arena, result_text(result, row, 11));
	}
	PQclear(result);
	qsort(listing->tables, listing->count, sizeof(ListedTable), compare_tables);
	return true;
}

const ListedTable *
listing_find(const Listing *listing, TableName table)
{
	ListedTable key = {.table = table};

	if (listing->count == 0)
		return NULL;
	return bsearch(&key, listing->tables, listing->count, sizeof(ListedTable), compare_tables);
}

void
listing_free(Listing *listing)
{
	arena_free(&listing->arena);
	*listing = (Listing){0};
}
