#include "postgres_fe.h"

#include "catalog/listing.h"
#include "catalog/listing.sql.h"
#include "catalog/reserved.h"
#include "base/text.h"

bool
listing_load(Conn *conn, Listing *listing, Error *error)
{
	scoped_text char *query = psprintf(listing_sql, IS_IDENTITY_INDEX, HASHES_OIDS("up.oid"));
	scoped_result PGresult *result = conn_select(conn, error, query);

	*listing = (Listing){0};
	if (result == NULL)
		return error_wrap(error, "could not list the tables of the %s", conn->side);
	listing->tables = arena_array(&listing->arena, ListedTable, PQntuples(result));
	for (int row = 0; row < PQntuples(result); row++)
	{
		ListedTable *table = &listing->tables[listing->count];

		if (reserved_schema(result_text(result, row, 1)))
			continue;
		listing->count++;
		table->oid = (Oid) result_int(result, row, 0);
		table->lineage = lineage_from_json(&listing->arena, result_text(result, row, 11));
		table->table = table->lineage.names[0];
		table->partitioned = result_bool(result, row, 3);
		table->unlogged = result_bool(result, row, 4);
		table->row_security = result_bool(result, row, 5);
		table->identity = result_text(result, row, 6)[0];
		table->has_key = result_bool(result, row, 7);
		table->pages = Max(result_int(result, row, 8), 0);
		table->in_extension = result_bool(result, row, 9);
		table->hashed_level = (int) result_int(result, row, 12);
		table->extension_filter = arena_strdup(&listing->arena, result_text(result, row, 10));
	}
	qsort(listing->tables, listing->count, sizeof(ListedTable), table_name_order);
	return true;
}

const ListedTable *
listing_find(const Listing *listing, TableName table)
{
	if (listing->count == 0)
		return NULL;
	return bsearch(&table, listing->tables, listing->count, sizeof(ListedTable), table_name_order);
}

void
listing_free(Listing *listing)
{
	arena_free(&listing->arena);
	*listing = (Listing){0};
}

Lineage
lineage_from_json(Arena *arena, const char *text)
{
	json_auto_t *words = json_loads(text, 0, NULL);
	size_t count = json_array_size(words) / 2;
	TableName *names = arena_array(arena, TableName, count);

	for (size_t i = 0; i < count; i++)
	{
		names[i].schema = arena_strdup(arena, json_string_value(json_array_get(words, 2 * i)));
		names[i].name = arena_strdup(arena, json_string_value(json_array_get(words, 2 * i + 1)));
	}
	return (Lineage){(int) count, names};
}
