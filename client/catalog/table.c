#include "postgres_fe.h"

#include <jansson.h>

#include "catalog/pg_type_d.h"

#include "base/text.h"
#include "catalog/identity.h"
#include "catalog/table.h"

/* A row per column, or one for a table that has none. */
static const char describe_query[] =
	"WITH RECURSIVE tables AS MATERIALIZED ("
	" SELECT w.place, c.oid, c.relkind, c.relreplident,"
	"  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree.oids) AND tgenabled IN ('A', 'R')"
	"   AND tgname !~ '^walferry_fence') OR"
	"  EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('A', 'R')) AS fires,"
	"  (SELECT (i.indkey::int2[])[:i.indnkeyatts - 1] FROM pg_index i"
	"   WHERE " IS_IDENTITY_INDEX ") AS key,"
	"  (SELECT json_agg((i.indkey::int2[])[:i.indnkeyatts - 1]) FROM pg_index i"
	"   WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate"
	"   AND i.indpred IS NULL AND i.indexprs IS NULL AND NOT i.indisexclusion"
	"   AND NOT EXISTS (SELECT FROM generate_series(0, i.indnkeyatts - 1) k"
	"    WHERE NOT (SELECT opcdefault FROM pg_opclass WHERE oid = i.indclass[k])"
	"    OR i.indcollation[k] <> (SELECT attcollation FROM pg_attribute"
	"     WHERE attrelid = c.oid AND attnum = i.indkey[k]))) AS uniques,"
	"  (SELECT count(*) FROM pg_index i WHERE i.indrelid = ANY (tree.oids)"
	"   AND (i.indisunique OR i.indisexclusion) AND (i.indrelid = c.oid"
	"    OR NOT (SELECT relispartition FROM pg_class WHERE oid = i.indexrelid))) AS exclusives"
	" FROM unnest($1::name[], $2::name[]) WITH ORDINALITY w (schema, name, place),"
	"  LATERAL (SELECT * FROM pg_class WHERE relname = w.name AND relkind IN ('r', 'p')"
	"   AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = w.schema) OFFSET 0) c,"
	"  LATERAL (SELECT CASE c.relkind WHEN 'p' THEN"
	"   ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) ELSE ARRAY[c.oid] END) tree (oids)),"
	"columns AS MATERIALIZED ("
	" SELECT t.*, a.* FROM tables t LEFT JOIN LATERAL (SELECT attname, attnum, atttypid, atttypmod,"
	"  attcollation, attnotnull, atthasdef, attgenerated, attidentity FROM pg_attribute"
	"  WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped OFFSET 0) a ON true),"
	/* Each type with the types that it is made of; "direct" ones are it, or under its domains. */
	"parts (type, part, modifier, direct) AS ("
	" SELECT atttypid, atttypid, -1, true FROM columns UNION"
	" SELECT p.type, x.part, greatest(p.modifier, t.typtypmod), p.direct AND t.typtype = 'd'"
	" FROM parts p JOIN pg_type t ON t.oid = p.part, LATERAL ("
	"  SELECT t.typbasetype WHERE t.typtype = 'd' UNION ALL"
	"  SELECT t.typelem WHERE t.typlen = -1 AND t.typelem <> 0 UNION ALL"
	"  SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
	"   AND NOT attisdropped) x (part)),"
	"types AS MATERIALIZED ("
	" SELECT * FROM (SELECT p.type, p.direct, p.modifier, t.oid AS base, t.typtype, t.typelem,"
	"  t.typlen = -1 AND t.typelem <> 0 AS is_array, o.schema,"
	"  bool_and(o.schema IS NOT NULL) OVER (PARTITION BY p.type) AS ordered"
	"  FROM parts p JOIN pg_type t ON t.oid = p.part, LATERAL (SELECT"
	"   CASE WHEN t.typtype <> 'b' OR t.typlen = -1 AND t.typelem <> 0 THEN 'pg_catalog' ELSE"
	"   (SELECT (SELECT oprnamespace::regnamespace::text FROM pg_operator WHERE oid ="
	"     (SELECT amopopr FROM pg_amop WHERE amopfamily = opcfamily AND amopstrategy = 3"
	"      AND amoplefttype = opcintype AND amoprighttype = opcintype))"
	"    FROM pg_opclass WHERE opcmethod = 403 AND opcdefault AND opcintype = ANY (t.oid ||"
	"     ARRAY(SELECT casttarget FROM pg_cast WHERE castsource = t.oid AND castmethod = 'b'"
	"      AND castcontext = 'i')) ORDER BY opcintype <> t.oid LIMIT 1) END OFFSET 0) o (schema)) s"
	" WHERE direct AND typtype <> 'd')"
	"SELECT c.place, c.oid, c.relkind = 'p', c.relreplident, c.fires, c.uniques, c.exclusives,"
	" c.attname, c.attnum, format_type(c.atttypid, c.atttypmod), y.base, format_type(y.base, -1),"
	" format_type(y.base, greatest(c.atttypmod, y.modifier)), CASE WHEN y.ordered THEN y.schema END,"
	" y.typelem, y.is_array, y.typtype = 'e', greatest(c.atttypmod, y.modifier) >= 0,"
	" c.attcollation = 0 OR (SELECT collisdeterministic FROM pg_collation WHERE oid = c.attcollation),"
	" c.attnotnull, c.atthasdef, c.attgenerated, c.attidentity, c.attnum = ANY (c.key), c.atttypid"
	" FROM columns c LEFT JOIN types y ON y.type = c.atttypid ORDER BY c.place, c.attnum";

typedef enum Field
{
	F_PLACE,
	F_OID,
	F_PARTITIONED,
	F_IDENTITY,
	F_FIRES,
	F_UNIQUES,
	F_EXCLUSIVES,
	F_NAME,
	F_NUMBER,
	F_TYPE,
	F_BASE,
	F_CAST,
	F_MODIFIED_CAST,
	F_OPERATORS,
	F_ELEMENT,
	F_ARRAY,
	F_ENUM,
	F_HAS_MODIFIER,
	F_DETERMINISTIC,
	F_NOT_NULL,
	F_HAS_DEFAULT,
	F_GENERATED,
	F_IDENTITY_KIND,
	F_KEY,
	F_TYPE_OID
} Field;

static bool
type_is_canonical(Oid type, bool has_modifier)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case TEXTOID:
		case VARCHAROID:
		case BYTEAOID:
		case UUIDOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INETOID:
		case MACADDROID:
			return true;
		case BPCHAROID:
		case NUMERICOID:
			return has_modifier;
		default:
			return false;
	}
}

static bool
type_is_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == FLOAT4OID || type == FLOAT8OID || type == MONEYOID;
}

/* An explicit cast to one of these, with a length, cuts a value silently. */
static bool
cast_truncates(Oid type)
{
	return type == VARCHAROID || type == BITOID || type == VARBITOID;
}

/* Copies the text to the arena, and frees it. */
static const char *
adopt(Arena *arena, char *text)
{
	const char *copy = arena_strdup(arena, text);

	pg_free(text);
	return copy;
}

static void
read_column(Arena *arena, const PGresult *result, int row, TableColumn *column)
{
	char generated = PQgetvalue(result, row, F_GENERATED)[0];
	char identity = PQgetvalue(result, row, F_IDENTITY_KIND)[0];

	column->name = arena_strdup(arena, result_text(result, row, F_NAME));
	column->quoted = adopt(arena, sql_name(column->name));
	column->number = (int16) result_int(result, row, F_NUMBER);
	column->type = arena_strdup(arena, result_text(result, row, F_TYPE));
	column->type_oid = (Oid) result_int(result, row, F_TYPE_OID);
	column->base_oid = (Oid) result_int(result, row, F_BASE);
	column->cast = arena_strdup(arena, result_text(result, row, F_CAST));
	column->stored = column->cast;
	if (!cast_truncates(column->base_oid) &&
		!cast_truncates((Oid) result_int(result, row, F_ELEMENT)))
		column->stored = arena_strdup(arena, result_text(result, row, F_MODIFIED_CAST));
	column->operators = arena_strdup(arena, result_text(result, row, F_OPERATORS));
	column->enum_type = result_bool(result, row, F_ENUM);
	column->canonical =
		result_bool(result, row, F_DETERMINISTIC) &&
		(column->enum_type ||
		 type_is_canonical(column->base_oid, result_bool(result, row, F_HAS_MODIFIER)));
	column->number_type = type_is_number(column->base_oid);
	column->array_type = result_bool(result, row, F_ARRAY);
	column->not_null = result_bool(result, row, F_NOT_NULL);
	column->has_default = result_bool(result, row, F_HAS_DEFAULT) || identity != '\0';
	column->generated = generated != '\0';
	column->virtual_generated = generated == 'v';
	column->identity_always = identity == 'a';
	column->key = result_bool(result, row, F_KEY);
}

static void
read_uniques(Arena *arena, const char *text, Table *table)
{
	json_t *indexes = text != NULL ? json_loads(text, 0, NULL) : NULL;

	table->unique_count = (int) json_array_size(indexes);
	table->uniques = arena_array(arena, UniqueKey, table->unique_count);
	for (int i = 0; i < table->unique_count; i++)
	{
		const json_t *numbers = json_array_get(indexes, i);
		UniqueKey *key = &table->uniques[i];

		key->count = (int) json_array_size(numbers);
		key->numbers = arena_array(arena, int16, key->count);
		for (int k = 0; k < key->count; k++)
			key->numbers[k] = (int16) json_integer_value(json_array_get(numbers, k));
	}
	json_decref(indexes);
}

static void
read_table(Arena *arena, const PGresult *result, int first, int end, Table *table)
{
	table->exists = true;
	table->oid = (Oid) result_int(result, first, F_OID);
	table->partitioned = result_bool(result, first, F_PARTITIONED);
	table->only = table->partitioned ? "" : "ONLY ";
	table->identity = result_text(result, first, F_IDENTITY)[0];
	table->replica_triggers = result_bool(result, first, F_FIRES);
	table->exclusive_count = (int) result_int(result, first, F_EXCLUSIVES);
	read_uniques(arena, result_text(result, first, F_UNIQUES), table);
	table->column_count = result_text(result, first, F_NAME) != NULL ? end - first : 0;
	table->columns = arena_array(arena, TableColumn, table->column_count);
	for (int i = 0; i < table->column_count; i++)
		read_column(arena, result, first + i, &table->columns[i]);
}

Table *
table_describe(Conn *conn, Arena *arena, const TableName *names, int count, Error *error)
{
	Table *tables = arena_array(arena, Table, count);
	StringInfoData schemas;
	StringInfoData relations;
	PGresult *result;

	initStringInfo(&schemas);
	initStringInfo(&relations);
	for (int i = 0; i < count; i++)
	{
		tables[i].table.schema = arena_strdup(arena, names[i].schema);
		tables[i].table.name = arena_strdup(arena, names[i].name);
		tables[i].quoted = adopt(arena, sql_table(names[i]));
		tables[i].only = "";
		sql_array_add(&schemas, names[i].schema);
		sql_array_add(&relations, names[i].name);
	}
	result = conn_select(conn, error, describe_query, sql_array(&schemas), sql_array(&relations));
	pfree(schemas.data);
	pfree(relations.data);
	if (result == NULL)
	{
		error_wrap(error, "could not describe tables on the %s", conn->side);
		return NULL;
	}
	for (int first = 0, end = 0; first < PQntuples(result); first = end)
	{
		int64 place = result_int(result, first, F_PLACE);

		while (end < PQntuples(result) && result_int(result, end, F_PLACE) == place)
			end++;
		read_table(arena, result, first, end, &tables[place - 1]);
	}
	PQclear(result);
	return tables;
}

const TableColumn *
table_column(const Table *table, const char *name)
{
	for (int i = 0; i < table->column_count; i++)
	{
		if (strcmp(table->columns[i].name, name) == 0)
			return &table->columns[i];
	}
	return NULL;
}

void
table_list_types(const Table *table, StringInfo names, StringInfo types)
{
	initStringInfo(names);
	initStringInfo(types);
	for (int i = 0; i < table->column_count; i++)
	{
		sql_array_add(names, table->columns[i].name);
		sql_array_add(types, text_number(table->columns[i].type_oid).text);
	}
}
