/*
 * An image is record_send() of the columns. That frames each value with its length, marks nulls,
 * turns text into the client's encoding, and costs far less than printing. Only types whose binary
 * form is the same everywhere go in as they are; the rest go in as text. Floats are among the rest,
 * since a NaN has many bit patterns.
 */
#include "postgres_fe.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"

#include "verify/image.h"

/* These keep their parts sorted by the bytes of the database's encoding. */
static const char sorted_json[] =
	"(WITH RECURSIVE node (path, value) AS (SELECT ARRAY[]::text[], pg_catalog.to_jsonb(%s) UNION ALL"
	" SELECT node.path || c.step, c.value FROM node, LATERAL ("
	"  SELECT * FROM jsonb_each(CASE jsonb_typeof(node.value) WHEN 'object' THEN node.value END)"
	"  UNION ALL SELECT n::text, v FROM jsonb_array_elements(CASE jsonb_typeof(node.value)"
	"   WHEN 'array' THEN node.value END) WITH ORDINALITY e (v, n)) c (step, value))"
	" SELECT encode(pg_catalog.sha256(string_agg(part, '' ORDER BY part)), 'hex') FROM node, pg_catalog.record_send(ROW(path::text,"
	"  CASE WHEN jsonb_typeof(value) IN ('object', 'array') THEN jsonb_typeof(value)"
	"  ELSE value::text END)) part)";
static const char sorted_lexemes[] =
	"(SELECT encode(pg_catalog.sha256(string_agg(part, '' ORDER BY part)), 'hex')"
	" FROM pg_catalog.unnest(%s) lexeme, pg_catalog.record_send(ROW(pg_catalog.concat(lexeme.*))) part)";

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

/* The type that the column's values have in an image, or NULL if they are printed. */
static const char *
binary_type(const TableColumn *column)
{
	switch (column->base_oid)
	{
		case INT2OID:
		case INT4OID:
			return "bigint";
		case VARCHAROID:
			return "text";
		case BPCHAROID:
			/* With a length the padding says nothing, and the cast removes it. */
			return strcmp(column->stored, column->cast) != 0 ? "bpchar::text" : NULL;
		case INT8OID:
		case TEXTOID:
		case BOOLOID:
		case BYTEAOID:
		case NUMERICOID:
		case UUIDOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return column->cast;
		default:
			return NULL;
	}
}

static const char *
sorting_query(const TableColumn *column)
{
	const char *dot = strrchr(column->cast, '.');

	if (column->base_oid == JSONBOID || column->base_oid == JSONBARRAYOID ||
		(dot != NULL && strcmp(dot, ".hstore") == 0))
		return sorted_json;
	return column->base_oid == TSVECTOROID ? sorted_lexemes : NULL;
}

void
image_append_text(StringInfo sql, const char *value)
{
	/* A cast to text is not always the output function, and IS NULL looks inside composites. */
	appendStringInfo(sql, "CASE pg_catalog.num_nulls(%s) WHEN 0 THEN pg_catalog.concat(%s) END",
					 value, value);
}

static bool
server_has_type(const Conn *conn, const TableColumn *column)
{
	return column->base_oid < FirstGenbkiObjectId &&
		   (conn->version >= 140000 || strstr(column->cast, "multirange") == NULL);
}

/* The value as the target's column would store it, as far as this server can tell. */
static void
append_converted(StringInfo sql, const Conn *conn, const TableColumn *from, const TableColumn *to)
{
	TableColumn read = *to;
	scoped_string(text);

	if (strcmp(from->stored, to->stored) == 0 ||
		(is_integer(from->base_oid) && is_integer(to->base_oid)) || !server_has_type(conn, to))
	{
		appendStringInfoString(sql, from->quoted);
		return;
	}
	image_append_text(&text, from->quoted);

	/* The description is the target's, and does not know this server's casts. */
	read.text_cast = true;
	if (is_string(to->base_oid))
		appendStringInfoString(sql, text.data);
	else
	{
		table_append_input(sql, &read, text.data);
		appendStringInfo(sql, "::%s", to->stored);
	}
}

static void
append_column(StringInfo sql, const View *view, const TableColumn *from, const TableColumn *to)
{
	const char *type = binary_type(to);
	const char *sorting = view->recoded ? sorting_query(to) : NULL;
	scoped_string(value);

	append_converted(&value, view->conn, from, to);
	if (type != NULL)
		appendStringInfo(sql, "%s::%s", value.data, type);
	else if (sorting != NULL && (server_has_type(view->conn, to) || sorting_query(from) != NULL))
	{
		/* ASCII sorts alike in every encoding. */
		appendStringInfo(
			sql,
			"CASE WHEN length(pg_catalog.concat(%s)) < length(pg_catalog.convert_to(concat(%s), 'UTF8')) THEN ",
			value.data, value.data);
		appendStringInfo(sql, sorting, value.data);
		appendStringInfoString(sql, " ELSE ");
		image_append_text(sql, value.data);
		appendStringInfoString(sql, " END");
	}
	else if (to->base_oid == REGCLASSOID || to->base_oid == REGCLASSARRAYOID)
	{
		/* A relation that has been dropped leaves only its OID, which is each cluster's own. */
		appendStringInfoString(sql, "pg_catalog.regexp_replace(");
		image_append_text(sql, value.data);
		appendStringInfoString(sql, ", '(^|[{,])[0-9]+(?=$|[,}])', '\\1dropped', 'g')");
	}
	else
		image_append_text(sql, value.data);
}

void
image_append(StringInfo sql, const View *view, const Pair *pair, const TableScan *scan,
			 const bool *only)
{
	const char *separator = "";

	appendStringInfoString(sql, "pg_catalog.record_send(ROW(");
	for (int i = 0; i < pair->column_count; i++)
	{
		if (only != NULL && !only[i])
			continue;
		appendStringInfoString(sql, separator);
		append_column(sql, view, scan->columns[i], pair->scans[SIDE_TARGET]->columns[i]);
		separator = ", ";
	}
	appendStringInfoString(sql, "))");
}

/*
 * The server's seeded 64-bit hash, which SQL can reach for bytea only through an array. Hash
 * partitioning depends on it, so no version changes it.
 */
void
image_append_hash(StringInfo sql, const View *view, const Pair *pair, const TableScan *scan,
				  int64 seed)
{
	appendStringInfoString(sql, "pg_catalog.hash_array_extended(ARRAY[");
	image_append(sql, view, pair, scan, NULL);
	appendStringInfo(sql, "], " INT64_FORMAT ")", seed);
}

void
image_append_from(StringInfo sql, const TableScan *scan, Side side)
{
	appendStringInfo(sql, " FROM %s%s WHERE (%s\n)", scan->table->only, scan->table->quoted,
					 scan->condition != NULL ? scan->condition : "true");
	if (side == SIDE_TARGET)
		subset_append_scope(sql, scan->subset, "");
	else if (scan->subset->where != NULL)
		appendStringInfo(sql, " AND (%s)", scan->subset->where);
}
