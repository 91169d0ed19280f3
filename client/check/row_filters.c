/*
 * Each "where" against the source. It must hold to what the plugin and a publication allow, and
 * must not be run before that is known. The server is asked to print its parse tree, since no query
 * can tell what an expression calls.
 */
#include "postgres_fe.h"

#include "access/transam.h"

#include "catalog/table.h"
#include "check/check.h"
#include "check/parse_tree.h"
#include "stream/publication.h"

static const char faults_query[] =
	"SELECT format('the function %s, which is not %s', oid::regprocedure, CASE WHEN oid < 16384 THEN 'immutable' ELSE 'built in' END)"
	" FROM pg_proc WHERE (provolatile <> 'i' OR oid >= 16384) AND (oid = ANY ($1)"
	"  OR oid IN (SELECT typoutput FROM pg_type WHERE oid = ANY ($2) UNION SELECT typinput FROM pg_type WHERE oid = ANY ($3))) LIMIT 1";

/* pgoutput calls these without a snapshot wherever it cannot inline them, and the server crashes.
 */
static const char in_sql_query[] =
	"SELECT p.oid::regprocedure FROM pg_proc p JOIN pg_language l ON l.oid = prolang"
	" WHERE p.oid = ANY ($1) AND lanname = 'sql' LIMIT 1";

static void
keep_tree(void *tree, const PGresult *notice)
{
	const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);

	if (detail != NULL && strstr(detail, "{FROMEXPR") != NULL)
		appendStringInfoString(tree, detail);
}

static const char *
judge_columns(const ExpressionParts *parts, const Table *table)
{
	for (const char *at = sql_array(&parts->columns); (at = strpbrk(at, "-0123456789")) != NULL;)
	{
		char *end;
		long number = strtol(at, &end, 10);

		at = end;
		if (number <= 0)
			return "a system column or the whole row";
		foreach_item (column, table->columns, table->column_count)
		{
			if (column->number == number && column->virtual_generated)
				return "a virtual generated column";
			if (column->number == number && column->base_oid >= FirstNormalObjectId &&
				!column->enum_type)
				return "a column whose type is neither built in nor an enum";
		}
	}
	return NULL;
}

/* Each session would read it as another constant. */
static bool
names_the_present(const char *where)
{
	static const char *const words[] = {"'now'", "'today", "'yesterday", "'tomorrow"};

	foreach_item (word, words, lengthof(words))
	{
		if (strcasestr(where, *word) != NULL)
			return true;
	}
	return false;
}

static Finding *
refuse(Check *check, const Subset *subset, const char *what, const char *why)
{
	return findings_add(&check->findings, SEVERITY_CONFIG, "row-filter",
						"%s:%d: \"where\" of table %s.%s %s%s", check->spec->mapping.file,
						subset->where_line, subset->table.schema, subset->table.name, what, why);
}

static bool
judge_published_functions(Check *check, const Subset *subset, const char *functions, Error *error)
{
	scoped_text char *function = NULL;
	Finding *finding;

	if (!result_copy(conn_select(check->source, error, in_sql_query, functions), &function))
		return false;
	if (function == NULL)
		return true;
	finding = refuse(check, subset, "does not work with the decoder pgoutput", "");
	finding_detail(
		finding,
		"The function %s is written in SQL. In a publication's filter, such a function can crash the server.",
		function);
	finding_fix(
		finding,
		"Use another form, such as round(x, 0) for round(x), or install the plugin walferry.");
	return true;
}

static bool
judge_tree(Check *check, const Subset *subset, const Table *table, const char *tree, Error *error)
{
	scoped(parse_tree_free)
		ExpressionParts parts = {.published = check->decoder == DECODER_PGOUTPUT};
	scoped_text char *function = NULL;
	bool ok;

	parse_tree_read_where(tree, &parts);
	if (parts.refused == NULL)
		parts.refused = parts.has_time && names_the_present(subset->where)
							? "the present time"
							: judge_columns(&parts, table);
	ok = result_copy(conn_select(check->source, error, faults_query, sql_array(&parts.functions),
								 sql_array(&parts.printed), sql_array(&parts.read)),
					 &function);
	if (parts.refused != NULL || function != NULL)
		finding_fix(
			refuse(check, subset, "uses ", parts.refused != NULL ? parts.refused : function),
			"Use the table's own columns, constants and immutable built-in functions.");
	else if (ok && parts.published)
		ok = judge_published_functions(check, subset, sql_array(&parts.functions), error);
	return ok;
}

/* The alias keeps it from naming its table, which a partition would not understand. */
static bool
check_expression(Check *check, Conn *conn, StringInfo tree, const Subset *subset,
				 const Table *table, Error *error)
{
	scoped_text char *sql =
		psprintf("SELECT FROM ONLY %s \"the table\" WHERE (%s)", table->quoted, subset->where);

	resetStringInfo(tree);
	if ((PQsendPrepare(conn->pg, "", sql, 0, NULL) || conn_error(conn, NULL, error)) &&
		conn_flush(conn, error) && conn_discard(conn_finish(conn, error)))
		return tree->len > 0
				   ? judge_tree(check, subset, table, tree->data, error)
				   : error_set(error, "the source does not show how it parses a \"where\"");
	if (!error_is_refusal(error))
		return false;
	finding_fix(refuse(check, subset, "is not valid: ", error->message),
				"Write it as in a WHERE clause on that table, with no table name before a column.");
	return true;
}

static bool
check_publishing(Check *check, const Subset *subset, const ListedTable *listed, Error *error)
{
	const char *refusal = NULL;
	Finding *finding;

	if (!publication_judge_filter(check->source, listed, subset, &refusal, error))
		return false;
	if (refusal == NULL)
		return true;
	finding = refuse(check, subset, "does not work with the decoder pgoutput", "");
	finding_detail(finding, "Table %s.%s %s.", listed->table.schema, listed->table.name, refusal);
	if (check->source->version >= 150000)
	{
		scoped_text char *table = sql_table(listed->table);

		finding_fix(finding, "ALTER TABLE %s REPLICA IDENTITY FULL;", table);
		finding_fix(finding, "Or install the plugin walferry, which needs no such identity.");
	}
	else
		finding_fix(finding, "Install the plugin walferry.");
	return true;
}

static bool
has_filter(const Subset *subset)
{
	return subset->where != NULL;
}

bool
check_row_filters(Check *check, Error *error)
{
	const Mapping *mapping = &check->spec->mapping;
	scoped(arena_free) Arena arena = {0};
	scoped_string(tree);
	scoped_conn Conn *conn = NULL;
	int problems = check->findings.problems;

	if (mapping_any_subset(mapping, has_filter) == NULL)
		return true;
	conn = conn_open(check->source->endpoint, CONN_SOURCE, error);
	if (conn == NULL ||
		!conn_run_script(
			conn,
			"SET client_min_messages = log; SET debug_pretty_print = off; SET debug_print_parse = on",
			error))
		return false;
	PQsetNoticeReceiver(conn->pg, keep_tree, &tree);
	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		const Table *table;

		if (!has_filter(entry->subset) || listing_find(&check->listing, entry->table) == NULL)
			continue;
		table = table_describe(check->source, &arena, &entry->table, 1, error);
		if (table == NULL || !check_expression(check, conn, &tree, entry->subset, table, error))
			return false;
	}
	foreach_item (listed, check->listing.tables,
				  check->decoder == DECODER_PGOUTPUT && check->findings.problems == problems
					  ? check->listing.count
					  : 0)
	{
		const Subset *subset = mapping_subset(mapping, listed->lineage);

		if (listed->included && !listed->partitioned && has_filter(subset) &&
			pg_strcasecmp(subset->where, "true") != 0 &&
			!check_publishing(check, subset, listed, error))
			return false;
	}
	return true;
}
