/*
 * The stream's descriptions of tables.
 */
#include "postgres_fe.h"

#include "base/hash.h"
#include "stream/change.h"

struct RelationSet
{
	Hash *by_oid;
};

Relation *
relation_create(Oid oid, TableName table, char identity, int column_count)
{
	Relation *relation = pg_malloc0(sizeof(Relation));

	relation->references = 1;
	relation->oid = oid;
	relation->table.schema = arena_strdup(&relation->arena, table.schema);
	relation->table.name = arena_strdup(&relation->arena, table.name);
	relation->identity = identity;
	relation->column_count = column_count;
	relation->columns = arena_array(&relation->arena, Column, column_count);
	return relation;
}

Relation *
relation_retain(Relation *relation)
{
	relation->references++;
	return relation;
}

void
relation_release(Relation *relation)
{
	if (--relation->references > 0)
		return;
	arena_free(&relation->arena);
	pg_free(relation);
}

TableName *
relation_add_ancestors(Relation *relation, int count)
{
	TableName *names = arena_array(&relation->arena, TableName, 1 + count);

	names[0] = relation->table;
	relation->lineage = (Lineage){1 + count, names};
	return names + 1;
}

void
relation_copy_ancestors(Relation *relation, const Relation *other)
{
	Lineage lineage = relation_lineage(other);
	TableName *names = relation_add_ancestors(relation, lineage.count - 1);

	for (int i = 1; i < lineage.count; i++)
		names[i - 1] = (TableName){arena_strdup(&relation->arena, lineage.names[i].schema),
								   arena_strdup(&relation->arena, lineage.names[i].name)};
}

int
relation_column(const Relation *relation, const char *name)
{
	for (int i = 0; i < relation->column_count; i++)
	{
		if (strcmp(relation->columns[i].name, name) == 0)
			return i;
	}
	return -1;
}

static bool
relation_equal(const Relation *a, const Relation *b)
{
	if (!table_name_equal(a->table, b->table) || a->identity != b->identity ||
		a->filtered != b->filtered || a->column_count != b->column_count ||
		a->lineage.count != b->lineage.count)
		return false;
	for (int i = 1; i < a->lineage.count; i++)
	{
		if (!table_name_equal(a->lineage.names[i], b->lineage.names[i]))
			return false;
	}
	for (int i = 0; i < a->column_count; i++)
	{
		const Column *x = &a->columns[i];
		const Column *y = &b->columns[i];

		if (strcmp(x->name, y->name) != 0 || strcmp(x->type, y->type) != 0 ||
			x->number != y->number || x->key != y->key || x->generated != y->generated)
			return false;
	}
	return true;
}

RelationSet *
relation_set_create(void)
{
	RelationSet *set = pg_malloc(sizeof(RelationSet));

	set->by_oid = hash_create();
	return set;
}

static void
release_value(void *relation)
{
	relation_release(relation);
}

void
relation_set_free(RelationSet *set)
{
	hash_free(set->by_oid, release_value);
	pg_free(set);
}

void
relation_set_put(RelationSet *set, Relation *relation)
{
	void **place = hash_put(set->by_oid, &relation->oid, sizeof(Oid));
	Relation *dropped = *place;

	if (dropped != NULL && relation_equal(dropped, relation))
		dropped = relation;
	else
		*place = relation;
	if (dropped != NULL)
		relation_release(dropped);
}

Relation *
relation_set_get(const RelationSet *set, Oid oid)
{
	return hash_get(set->by_oid, &oid, sizeof(Oid));
}
