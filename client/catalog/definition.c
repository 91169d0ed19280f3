#include "postgres_fe.h"

#include "catalog/definition.h"
#include "catalog/definition_types.sql.h"
#include "catalog/definitions.sql.h"

#define FIRST_NORMAL_OID 16384
#define MOST_COLUMNS 1600

/* From rows of an OID and an object: an object with those under their OIDs. NULL on failure. */
static json_t *
select_objects(Conn *conn, const char *query, const StringInfoData *oids, Error *error)
{
	scoped_result PGresult *result = conn_select(conn, error, query, sql_array(oids));
	json_t *objects = result != NULL ? json_object() : NULL;

	for (int row = 0; row < PQntuples(result); row++)
	{
		json_error_t problem;
		json_t *value = json_loads(result_text(result, row, 1), 0, &problem);

		if (value == NULL)
		{
			json_decref(objects);
			error_set(error, "could not read the definition of a table: %s", problem.text);
			return NULL;
		}
		json_object_set_new(objects, result_text(result, row, 0), value);
	}
	return objects;
}

static int64
type_of(const json_t *column)
{
	return json_integer_value(json_array_get(json_object_get(column, "type_id"), 0));
}

bool
definition_complete_types(Conn *conn, json_t *columns, Error *error)
{
	json_auto_t *types = NULL;
	scoped_string(oids);

	foreach_json (column, columns)
	{
		if (type_of(column) >= FIRST_NORMAL_OID || strchr(field_text(column, "type"), '.') != NULL)
			sql_array_add(&oids, text_number(type_of(column)).text);
	}
	if (oids.len == 0)
		return true;
	types = select_objects(conn, definition_types_sql, &oids, error);
	foreach_json (column, columns)
		json_object_update(column, json_object_get(types, text_number(type_of(column)).text));
	return types != NULL;
}

static json_t *
load_definitions(Conn *conn, const StringInfoData *oids, Error *error)
{
	scoped_text char *query = psprintf(definitions_sql, IS_IDENTITY_INDEX);
	json_auto_t *definitions = select_objects(conn, query, oids, error);
	json_auto_t *columns = json_array();
	const char *oid;
	Definition *definition;

	json_object_foreach (definitions, oid, definition)
		json_array_extend(columns, json_object_get(definition, "columns"));
	if (definitions == NULL || !definition_complete_types(conn, columns, error))
		return NULL;
	return json_incref(definitions);
}

void
listed_set_definition(Listing *listing, ListedTable *table, json_t *definition)
{
	table->definition = arena_own(&listing->arena, json_incref(definition), text_release_json);
}

bool
definitions_attach(Conn *conn, Listing *listing, bool offered, Error *error)
{
	json_auto_t *definitions = NULL;
	scoped_string(oids);

	foreach_item (table, listing->tables, listing->count)
	{
		if (table->included && !table->partitioned && (table->offered || !offered))
			sql_array_add(&oids, text_number(table->oid).text);
	}
	definitions = load_definitions(conn, &oids, error);
	foreach_item (table, listing->tables, listing->count)
		listed_set_definition(listing, table,
							  json_object_get(definitions, text_number(table->oid).text));
	return definitions != NULL;
}

bool
definition_load(Conn *conn, Oid table, Definition **definition, Error *error)
{
	json_auto_t *definitions = NULL;
	scoped_string(oids);

	sql_array_add(&oids, text_number(table).text);
	definitions = load_definitions(conn, &oids, error);
	*definition = json_incref(json_object_get(definitions, text_number(table).text));
	return definitions != NULL;
}

bool
definition_is_valid(const Definition *definition)
{
	const json_t *columns = json_object_get(definition, "columns");
	bool valid = field_text(definition, "schema") != NULL &&
				 field_text(definition, "table") != NULL &&
				 field_text(definition, "identity") != NULL && json_is_array(columns) &&
				 json_array_size(columns) <= MOST_COLUMNS;

	foreach_json (column, columns)
		valid &= field_text(column, "name") != NULL && field_text(column, "type") != NULL;
	return valid;
}

json_t *
definition_column(const Definition *definition, int64 number)
{
	const json_t *columns = json_object_get(definition, "columns");
	json_t *likeliest = json_array_get(columns, (size_t) number - 1);

	if (field_number(likeliest, "number") == number)
		return likeliest;
	foreach_json (column, columns)
	{
		if (field_number(column, "number") == number)
			return column;
	}
	return NULL;
}

json_t *
definition_column_named(const Definition *definition, const char *name)
{
	foreach_json (column, json_object_get(definition, "columns"))
	{
		if (strcmp(field_text(column, "name"), name) == 0)
			return column;
	}
	return NULL;
}

bool
definition_is_key(const Definition *definition, const json_t *column)
{
	foreach_json (number, json_object_get(definition, "key"))
	{
		if (json_equal(number, json_object_get(column, "number")))
			return true;
	}
	return false;
}

void
definition_remove_column(Definition *definition, int64 number)
{
	json_t *columns = json_object_get(definition, "columns");

	for (size_t i = json_array_size(columns); i-- > 0;)
	{
		if (field_number(json_array_get(columns, i), "number") == number)
			json_array_remove(columns, i);
	}
}
