/*
 * ddl.c
 *		What the DDL recorder of release 0.1.0 calls. It goes on in a database until a client or
 *		ALTER EXTENSION UPDATE replaces it with the one in recorder/, which needs no library.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/deparse_utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

PGDLLEXPORT Datum walferry_ddl_call_fresh(PG_FUNCTION_ARGS);
PGDLLEXPORT Datum walferry_ddl_granted_objects(PG_FUNCTION_ARGS);
PGDLLEXPORT Datum walferry_ddl_in_extension_script(PG_FUNCTION_ARGS);
PGDLLEXPORT Datum walferry_ddl_recall(PG_FUNCTION_ARGS);

PG_FUNCTION_INFO_V1(walferry_ddl_in_extension_script);
PG_FUNCTION_INFO_V1(walferry_ddl_recall);
PG_FUNCTION_INFO_V1(walferry_ddl_call_fresh);
PG_FUNCTION_INFO_V1(walferry_ddl_granted_objects);

/* For what checks no privilege of its own. */
static void
require_superuser(void)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to call this function")));
}

static bool
is_stable_jsonb_function(Oid function)
{
	Oid *arguments;
	int count;

	return get_func_signature(function, &arguments, &count) == JSONBOID && count == 1 &&
		   arguments[0] == JSONBOID && !get_func_retset(function) &&
		   func_volatile(function) == PROVOLATILE_STABLE;
}

/*
 * DDL acts on the latest catalogs, while a query under REPEATABLE READ sees them as they were when
 * its transaction began. A stable function runs all of its queries under the active snapshot.
 */
Datum
walferry_ddl_call_fresh(PG_FUNCTION_ARGS)
{
	Oid function = PG_GETARG_OID(0);
	Datum result;

	require_superuser();
	if (!is_stable_jsonb_function(function))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("function must be stable, and take and return jsonb")));

	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	result = OidFunctionCall1(function, PG_GETARG_DATUM(1));
	PopActiveSnapshot();
	return result;
}

Datum
walferry_ddl_granted_objects(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = (const CollectedCommand *) PG_GETARG_POINTER(0);
	List *objects = command->type == SCT_Grant ? command->d.grant.istmt->objects : NIL;
	Datum *elements = palloc(sizeof(Datum) * list_length(objects));

	for (int i = 0; i < list_length(objects); i++)
		elements[i] = ObjectIdGetDatum(list_nth_oid(objects, i));
	PG_RETURN_ARRAYTYPE_P(
		construct_array(elements, list_length(objects), OIDOID, sizeof(Oid), true, TYPALIGN_INT));
}

Datum
walferry_ddl_in_extension_script(PG_FUNCTION_ARGS)
{
	(void) fcinfo;
	PG_RETURN_BOOL(creating_extension);
}

/* The column that an index starts with, which must hold OIDs. */
static AttrNumber
leading_column(Relation table, Oid index_oid)
{
	Relation index = index_open(index_oid, AccessShareLock);
	AttrNumber column = index->rd_index->indkey.values[0];

	index_close(index, NoLock);
	if (column <= 0 || TupleDescAttr(RelationGetDescr(table), column - 1)->atttypid != OIDOID)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("index must start with a column of type oid")));
	return column;
}

/*
 * The rows of the table of known objects whose index starts with this OID, or with NULL all of
 * them. In a serializable transaction a query would take predicate locks, and two users' unrelated
 * commands would then fail each other. A scan that uses no MVCC snapshot takes none.
 */
Datum
walferry_ddl_recall(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid index = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	Oid table_oid = IndexGetRelation(index, true);
	bool keyed = !PG_ARGISNULL(1);
	MemoryContext caller;
	Relation table;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	require_superuser();
	if (result == NULL || !IsA(result, ReturnSetInfo) ||
		(result->allowedModes & SFRM_Materialize) == 0 ||
		get_rel_type_id(table_oid) != get_func_rettype(fcinfo->flinfo->fn_oid))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("function must be read as a table, through an index of its own")));

	table = table_open(table_oid, AccessShareLock);
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	result->returnMode = SFRM_Materialize;
	result->setResult = tuplestore_begin_heap(true, false, work_mem);
	result->setDesc = CreateTupleDescCopy(RelationGetDescr(table));
	MemoryContextSwitchTo(caller);

	ScanKeyInit(&key, leading_column(table, index), BTEqualStrategyNumber, F_OIDEQ,
				keyed ? PG_GETARG_DATUM(1) : ObjectIdGetDatum(InvalidOid));
	scan = systable_beginscan(table, index, keyed,
							  IsolationIsSerializable() ? SnapshotSelf : GetActiveSnapshot(),
							  keyed ? 1 : 0, &key);
	while ((row = systable_getnext(scan)) != NULL)
		tuplestore_puttuple(result->setResult, row);
	systable_endscan(scan);
	table_close(table, NoLock);
	return (Datum) 0;
}
