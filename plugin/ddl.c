/*
 * ddl.c
 *		What the event triggers that record DDL cannot do in SQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/deparse_utility.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

PGDLLEXPORT Datum walferry_ddl_call_fresh(PG_FUNCTION_ARGS);
PGDLLEXPORT Datum walferry_ddl_granted_objects(PG_FUNCTION_ARGS);

PG_FUNCTION_INFO_V1(walferry_ddl_call_fresh);
PG_FUNCTION_INFO_V1(walferry_ddl_granted_objects);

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

	/* The call below checks no privilege. */
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to call this function")));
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
