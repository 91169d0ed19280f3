/*
 * row_filter.c
 *		Parses, checks and evaluates row filters.
 *
 * The expression runs in a WAL sender, under a catalog snapshot of the past, where no user's table
 * can be read and no lock on one may be taken. So it is held to immutable built-in functions, and
 * its columns are resolved here, without a range table.
 *
 * The WAL has an old row's values only for the replica identity. Where those do not tell whether
 * the reader has the row, a row that passes is sent as an update and one that fails as a delete.
 * The reader inserts the first if it lacks it, and passes over the second.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/scansup.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "row_filter.h"
#include "settings.h"

#define LONGEST_SHOWN_VALUE 100

typedef struct RowFilter
{
	ExprState *state;
	ExprContext *context;
	TupleTableSlot *slot;
	List *positions;	/* of the columns that it reads */
	bool old_rows_tell; /* they have all of those */
} RowFilter;

typedef enum Verdict
{
	VERDICT_FAILS,
	VERDICT_PASSES,
	VERDICT_UNKNOWN
} Verdict;

static void
refuse(const char *what)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a row filter cannot use %s", what),
			 errhint("Use the table's own columns, constants and immutable built-in functions.")));
}

static void
require_built_in(const List *name)
{
	if (list_length(name) > 1 &&
		(list_length(name) > 2 || strcmp(strVal(linitial(name)), "pg_catalog") != 0))
		refuse("a function, operator, type or collation that is not built in");
}

/* Before analysis, which would read a constant by a domain's checks, and open a subquery's tables.
 */
static bool
check_syntax(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		refuse("a subquery");
	else if (IsA(node, TypeName))
		require_built_in(((TypeName *) node)->names);
	else if (IsA(node, FuncCall))
		require_built_in(((FuncCall *) node)->funcname);
	else if (IsA(node, A_Expr))
		require_built_in(((A_Expr *) node)->name);
	else if (IsA(node, CollateClause))
		require_built_in(((CollateClause *) node)->collname);
	return raw_expression_tree_walker(node, check_syntax, context);
}

static Node *
parse_expression(const char *text)
{
	List *statements = compat_raw_parser(psprintf("SELECT %s", text));
	Node *statement =
		list_length(statements) == 1 ? linitial_node(RawStmt, statements)->stmt : NULL;
	SelectStmt *bare = (SelectStmt *) linitial_node(RawStmt, compat_raw_parser("SELECT"))->stmt;

	if (statement != NULL && IsA(statement, SelectStmt))
		bare->whereClause = ((SelectStmt *) statement)->whereClause;
	if (bare->whereClause == NULL || !equal(statement, bare))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR), errmsg("a row filter must be one expression")));
	(void) check_syntax(bare->whereClause, NULL);
	return bare->whereClause;
}

/* Where the word WHERE stands outside double quotes, or NULL. */
static const char *
find_where(const char *text)
{
	bool quoted = false;

	for (const char *at = text; *at != '\0'; at++)
	{
		quoted ^= *at == '"';
		if (!quoted && scanner_isspace(*at) &&
			pg_strncasecmp(at + 1, "WHERE", strlen("WHERE")) == 0)
			return at + 1;
	}
	return NULL;
}

FilterOption *
row_filter_parse(const char *text)
{
	FilterOption *option = palloc(sizeof(FilterOption));
	const char *where = find_where(text);
	const char *problem = NULL;

	option->tables = where != NULL
						 ? pattern_list_parse(pnstrdup(text, where - text), PATTERN_TABLE, &problem)
						 : NULL;
	if (option->tables == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for option \"row-filter\": \"%s\"", text),
						problem != NULL ? errdetail_internal("%s", problem) : 0,
						errhint("Write: schema.table WHERE expression")));
	option->expression = parse_expression(where);
	return option;
}

static bool
is_allowed_type(Oid type)
{
	return type < FirstNormalObjectId || get_typtype(type) == TYPTYPE_ENUM;
}

typedef struct Compiling
{
	TupleDesc descriptor;
	List *positions;
} Compiling;

static Node *
resolve_column(ParseState *state, ColumnRef *reference)
{
	Compiling *compiling = state->p_ref_hook_state;
	const char *name;

	if (list_length(reference->fields) != 1 || !IsA(linitial(reference->fields), String))
		refuse("a qualified name or a whole row");
	name = strVal(linitial(reference->fields));
	for (int i = 0; i < compiling->descriptor->natts; i++)
	{
		const FormData_pg_attribute *attribute = TupleDescAttr(compiling->descriptor, i);
		int32 modifier = attribute->atttypmod;
		Var *value;
		Oid type;

		if (attribute->attisdropped || strcmp(NameStr(attribute->attname), name) != 0)
			continue;
		if (attribute->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
			refuse("a virtual generated column");
		type = getBaseTypeAndTypmod(attribute->atttypid, &modifier);
		if (!is_allowed_type(type))
			refuse("a column whose type is neither built in nor an enum");
		compiling->positions = list_append_unique_int(compiling->positions, i);
		value = makeVar(1, attribute->attnum, attribute->atttypid, attribute->atttypmod,
						attribute->attcollation, 0);

		/* Not as its domain, whose checks a constant beside it would be put through. */
		return (Node *) makeRelabelType((Expr *) value, type, modifier, attribute->attcollation,
										COERCE_IMPLICIT_CAST);
	}
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("column \"%s\" does not exist", name)));
	pg_unreachable();
}

static bool
is_not_built_in(Oid function, void *context pg_attribute_unused())
{
	return function >= FirstNormalObjectId;
}

static bool
check_meaning(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (check_functions_in_node(node, is_not_built_in, NULL) || IsA(node, CoerceToDomain))
		refuse("a function, operator or cast that is not built in");
	return expression_tree_walker(node, check_meaning, context);
}

static bool
key_has(const Table *table, int position)
{
	for (int i = 0; i < table->key_count; i++)
	{
		if (table->key[i]->position == position)
			return true;
	}
	return false;
}

/* In the table's memory context, so that it goes with the description. */
static RowFilter *
compile(const Table *table, Relation relation)
{
	ParseState *state = make_parsestate(NULL);
	Compiling compiling = {RelationGetDescr(relation), NIL};
	RowFilter *filter = palloc(sizeof(RowFilter));
	Node *expression;

	settings_pin();
	state->p_pre_columnref_hook = resolve_column;
	state->p_ref_hook_state = &compiling;
	expression =
		transformExpr(state, copyObjectImpl(table->filter_option->expression), EXPR_KIND_WHERE);
	expression = coerce_to_boolean(state, expression, "WHERE");
	assign_expr_collations(state, expression);
	(void) check_meaning(expression, NULL);
	if (contain_mutable_functions(expression))
		refuse("a function or cast that is not immutable");

	filter->state = ExecInitExpr(expression_planner((Expr *) expression), NULL);
	filter->context = CreateStandaloneExprContext();
	filter->slot =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(compiling.descriptor), &TTSOpsVirtual);
	filter->context->ecxt_scantuple = filter->slot;
	filter->positions = compiling.positions;
	filter->old_rows_tell = true;
	for (int i = 0; i < list_length(filter->positions); i++)
		filter->old_rows_tell &= table->identity == REPLICA_IDENTITY_FULL ||
								 key_has(table, list_nth_int(filter->positions, i));
	return filter;
}

static bool
is_unchanged(const Row *row, TupleDesc descriptor, int position)
{
	return row_value_is_unchanged(
		row,
		&(Column){.position = position, .length = TupleDescAttr(descriptor, position)->attlen});
}

static Verdict
judge(const RowFilter *filter, const Row *row)
{
	TupleTableSlot *slot = ExecClearTuple(filter->slot);
	bool is_null;
	Datum result;

	for (int i = 0; i < list_length(filter->positions); i++)
	{
		int position = list_nth_int(filter->positions, i);

		if (row == NULL || is_unchanged(row, slot->tts_tupleDescriptor, position))
			return VERDICT_UNKNOWN;
		slot->tts_values[position] = row->values[position];
		slot->tts_isnull[position] = row->nulls[position];
	}
	ExecStoreVirtualTuple(slot);
	result = ExecEvalExprSwitchContext(filter->state, filter->context, &is_null);
	ResetExprContext(filter->context);
	return !is_null && DatumGetBool(result) ? VERDICT_PASSES : VERDICT_FAILS;
}

/* An old row has its TOASTed values in line: all under REPLICA IDENTITY FULL, and else the key's.
 */
static void
fill_from_old(Row *row, const Row *old_row, TupleDesc descriptor)
{
	for (int i = 0; old_row != NULL && i < descriptor->natts; i++)
	{
		if (is_unchanged(row, descriptor, i) && !old_row->nulls[i])
			row->values[i] = old_row->values[i];
	}
}

static bool
decide(Change *change, const RowFilter *filter)
{
	const Row *earlier = change->old_row != NULL ? change->old_row : change->new_row;
	bool has_identity =
		change->table->key_count > 0 || change->table->identity == REPLICA_IDENTITY_FULL;
	Verdict before = VERDICT_FAILS;
	Verdict now = change->new_row != NULL ? judge(filter, change->new_row) : VERDICT_FAILS;

	if (change->kind != CHANGE_INSERT)
		before = filter->old_rows_tell ? judge(filter, earlier) : VERDICT_UNKNOWN;
	if (now == VERDICT_FAILS)
	{
		change->kind = CHANGE_DELETE;
		change->old_row = has_identity ? earlier : NULL;
		change->new_row = NULL;
		return before != VERDICT_FAILS;
	}
	if (before == VERDICT_FAILS && change->table->identity == REPLICA_IDENTITY_FULL)
	{
		change->kind = CHANGE_INSERT;
		change->old_row = NULL;
	}
	change->undecided = now == VERDICT_UNKNOWN;
	return true;
}

typedef struct Subject
{
	const Table *table;
	const Row *row; /* NULL while the filter is compiled */
} Subject;

/* The client knows these lines by the words "row filter", and the second by "key". */
static void
add_error_context(void *argument)
{
	const Subject *subject = argument;
	const Table *table = subject->table;
	StringInfoData key;

	errcontext("applying the row filter of table \"%s.%s\"", table->schema, table->name);
	if (subject->row == NULL || table->key_count == 0)
		return;
	initStringInfo(&key);
	for (int i = 0; i < table->key_count; i++)
	{
		Column *column = table->key[i];
		const char *text = "?";

		if (!subject->row->nulls[column->position] && !row_value_is_unchanged(subject->row, column))
			text =
				OutputFunctionCall(&column->writer.output, subject->row->values[column->position]);
		appendStringInfo(&key, "%s%s = %.*s", i > 0 ? ", " : "", column->name,
						 pg_mbcliplen(text, (int) strlen(text), LONGEST_SHOWN_VALUE), text);
	}
	errcontext("the row filter's row has the key %s", key.data);
}

bool
row_filter_apply(Change *change, Row *new_row, Relation relation)
{
	Table *table = change->table;
	Subject subject = {table, NULL};
	ErrorContextCallback on_error = {
		.previous = error_context_stack, .callback = add_error_context, .arg = &subject};
	bool sent;

	error_context_stack = &on_error;

	/* Some built-in functions are written in SQL. They need this, and a WAL sender has none. */
	PushActiveSnapshot(GetCatalogSnapshot(InvalidOid));
	if (unlikely(table->filter == NULL))
	{
		MemoryContext caller_context = MemoryContextSwitchTo(GetMemoryChunkContext(table));

		table->filter = compile(table, relation);
		MemoryContextSwitchTo(caller_context);
	}
	subject.row = change->old_row != NULL ? change->old_row : change->new_row;
	if (change->kind == CHANGE_UPDATE)
		fill_from_old(new_row, change->old_row, RelationGetDescr(relation));
	sent = decide(change, table->filter);
	PopActiveSnapshot();
	error_context_stack = on_error.previous;
	return sent;
}
