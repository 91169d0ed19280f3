#include "postgres_fe.h"

#include "base/text.h"
#include "schema/describe.h"
#include "schema/ddl_mapping.h"
#include "schema/diff/dependencies.sql.h"
#include "schema/diff/comparison.h"

/* Stands for each object that the mapping does not take. */
static Holding left_out;

static void
put(Hash *hash, const char *key, void *value)
{
	*hash_put(hash, key, strlen(key)) = value;
}

static void
append_in_order(Inventory *inventory, Holding *holding)
{
	if (holding->ordered)
		return;
	holding->ordered = true;
	for (Need *need = holding->needs; need != NULL; need = need->next)
		append_in_order(inventory, need->holding);
	inventory->holdings[inventory->count++] = holding;
}

static void
add_needs(Inventory *inventory, const Hash *units, const PGresult *needs)
{
	for (int row = 0; row < PQntuples(needs); row++)
	{
		int64 ids[] = {result_int(needs, row, 0), result_int(needs, row, 1)};
		Holding *from = hash_get(units, &ids[0], sizeof(int64));
		Holding *to = hash_get(units, &ids[1], sizeof(int64));
		Need *need;

		if (from != NULL && from != &left_out && to == &left_out)
			from->blocked = true;
		if (from == NULL || from == &left_out || to == NULL || to == &left_out || from == to ||
			desc_is_part(to->desc))
			continue;
		need = arena_array(&inventory->arena, Need, 1);
		*need = (Need){to, from->needs};
		from->needs = need;
	}
}

/* A parent's parts come before those that its partitions get from them. */
static int
stage_of(const Description *desc)
{
	if (desc_kind(desc) == DESC_OTHER &&
		(!desc_flag(desc, "id") || desc_is(desc, "keyword", "EVENT TRIGGER")))
		return 5;
	if (desc_kind(desc) == DESC_DEFAULT_PRIVILEGES)
		return 5;
	if (!desc_is_part(desc))
		return 0;
	if (desc_is(desc, "type", "f"))
		return 4;
	return desc_flag(desc, "inherited") ? 3 : desc_kind(desc) == DESC_CONSTRAINT ? 1 : 2;
}

static void
fill(Inventory *inventory, const Mapping *mapping, const json_t *described, const PGresult *needs)
{
	Arena *arena = &inventory->arena;
	Holding *holdings = arena_array(arena, Holding, json_array_size(described) + 1);
	Hash *units = hash_create();
	int count = 0;

	foreach_json (desc, described)
	{
		Description *local = ddl_mapping_object(mapping, arena, desc);
		int64 id = desc_int(desc, "id");

		if (local == NULL || desc_flag(local, "dangling"))
		{
			put(inventory->left_out, desc_key(arena, local != NULL ? local : desc), inventory);
			*hash_put(units, &id, sizeof(id)) = &left_out;
			json_decref(local);
			continue;
		}
		json_array_append_new(inventory->descriptions, local);
		holdings[count].desc = local;
		put(inventory->by_key, desc_key(arena, local), &holdings[count]);
		if (desc_kind(local) >= DESC_TABLE && !desc_is_part(local))
			put(inventory->by_key, desc_relation_key(arena, local), &holdings[count]);
		if (id != 0)
			*hash_put(units, &id, sizeof(id)) = &holdings[count];
		count++;
	}
	add_needs(inventory, units, needs);
	hash_free(units, NULL);

	inventory->holdings = arena_array(arena, Holding *, count + 1);
	for (int stage = 0; inventory->count < count; stage++)
	{
		for (int i = 0; i < count; i++)
		{
			if (stage_of(holdings[i].desc) == stage)
				append_in_order(inventory, &holdings[i]);
		}
	}
}

bool
inventory_load(Conn *conn, const char *database, const Mapping *mapping, Inventory *inventory,
			   Error *error)
{
	json_auto_t *described = NULL;
	PGresult *needs = NULL;

	*inventory = (Inventory){
		.descriptions = json_array(), .by_key = hash_create(), .left_out = hash_create()};
	if (conn_run_script(conn,
						"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off;"
						" SET LOCAL quote_all_identifiers = off",
						error))
		described = describe_database(conn, database, error);
	if (described != NULL)
		needs = conn_select(conn, error, dependencies_sql);
	conn_rollback(conn);
	if (needs != NULL)
		fill(inventory, mapping, described, needs);
	return conn_discard(needs);
}

Holding *
inventory_find(const Inventory *inventory, const char *key)
{
	return hash_get(inventory->by_key, key, strlen(key));
}

bool
inventory_leaves_out(const Inventory *inventory, const char *key)
{
	return hash_get(inventory->left_out, key, strlen(key)) != NULL;
}

void
inventory_free(Inventory *inventory)
{
	if (inventory->descriptions == NULL)
		return;
	json_decref(inventory->descriptions);
	hash_free(inventory->by_key, NULL);
	hash_free(inventory->left_out, NULL);
	arena_free(&inventory->arena);
}
