/*
 * change_table.c
 *		Forms and inserts the rows of a change table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "change_table.h"
#include "compat.h"

/* The columns that walferry.create_change_table() puts before the published ones. */
enum
{
	CONTROL_CSCN,
	CONTROL_RSID,
	CONTROL_COMMIT_TIMESTAMP,
	CONTROL_XID,
	CONTROL_OPERATION,
	CONTROL_CHANGED_COLUMNS,
	CONTROL_MISSING_COLUMNS,
	CONTROL_COUNT
};

static const Oid control_types[CONTROL_COUNT] = {LSNOID,	INT8OID,	  TIMESTAMPTZOID, XIDOID,
												 BPCHAROID, TEXTARRAYOID, TEXTARRAYOID};

static Datum
get_field(HeapTupleHeader definition, const char *name)
{
	bool is_null;
	Datum value = GetAttributeByName(definition, name, &is_null);

	if (is_null)
		elog(ERROR, "field \"%s\" of a change table is null", name);
	return value;
}

static Form_pg_attribute
published_attribute(const ChangeTable *table, int column)
{
	return TupleDescAttr(table->descriptor, CONTROL_COUNT + column);
}

/* Rows bypass the executor's checks, so the table must be exactly as it was made. */
static void
check_layout(const ChangeTable *table)
{
	bool fits = table->storage->rd_rel->relkind == RELKIND_RELATION &&
				table->descriptor->natts == CONTROL_COUNT + table->column_count;

	for (int i = 0; fits && i < CONTROL_COUNT; i++)
		fits = TupleDescAttr(table->descriptor, i)->atttypid == control_types[i];
	if (!fits)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("change table \"%s\" has been altered",
						RelationGetRelationName(table->storage)),
				 errhint("Drop it with walferry.drop_change_table(), and create it again.")));
}

ChangeTable *
change_table_create(HeapTupleHeader definition)
{
	ChangeTable *table = palloc0(sizeof(ChangeTable));
	const char *capture = TextDatumGetCString(get_field(definition, "capture"));
	Datum *numbers;

	table->source = DatumGetObjectId(get_field(definition, "source"));
	table->start_lsn = DatumGetLSN(get_field(definition, "start_lsn"));
	table->wants_old = strcmp(capture, "new") != 0;
	table->wants_new = strcmp(capture, "old") != 0;
	table->storage_oid = DatumGetObjectId(get_field(definition, "storage"));

	deconstruct_array(DatumGetArrayTypeP(get_field(definition, "source_attnums")), INT2OID,
					  sizeof(int16), true, TYPALIGN_SHORT, &numbers, NULL, &table->column_count);
	table->source_numbers = palloc(table->column_count * sizeof(AttrNumber));
	for (int i = 0; i < table->column_count; i++)
		table->source_numbers[i] = DatumGetInt16(numbers[i]);
	return table;
}

void
change_table_open(ChangeTable *table)
{
	table->storage = table_open(table->storage_oid, RowExclusiveLock);

	/* A copy is not reference-counted, so slots that use it can go with their memory context. */
	table->descriptor = CreateTupleDescCopy(RelationGetDescr(table->storage));
	check_layout(table);

	table->column_names = palloc(table->column_count * sizeof(Datum));
	for (int i = 0; i < table->column_count; i++)
		table->column_names[i] =
			CStringGetTextDatum(NameStr(published_attribute(table, i)->attname));

	table->executor = CreateExecutorState();
	table->indexes = makeNode(ResultRelInfo);
	InitResultRelInfo(table->indexes, table->storage, 0, NULL, 0);
	ExecOpenIndices(table->indexes, false);
}

static CaptureColumn
stored_type(const ChangeTable *table, int column)
{
	const FormData_pg_attribute *attribute = published_attribute(table, column);
	CaptureColumn stored = {.typmod = attribute->atttypmod};

	stored.base_type = getBaseTypeAndTypmod(attribute->atttypid, &stored.typmod);
	return stored;
}

/*
 * The change table has followed the source to its present type, so a value of another type was
 * logged before an ALTER TABLE, and is converted as the source's rows were. The lock waits for an
 * ALTER TABLE that is decoded but not yet visible: its values are newer, and might be rounded.
 * Returns false if the source has lost the column, and the change table could not follow it.
 */
static bool
check_retyping(const ChangeTable *table, int column, const CaptureColumn *logged)
{
	CaptureColumn stored = stored_type(table, column);
	const char *name = NameStr(published_attribute(table, column)->attname);
	AttrNumber number = table->source_numbers[column];
	Oid type;
	int32 typmod;
	Oid collation;

	/* A cast of any other type could run anyone's code as superuser. */
	if (logged->base_type >= FirstNormalObjectId || stored.base_type >= FirstNormalObjectId)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("column \"%s\" of change table \"%s\" cannot follow a change of type", name,
						RelationGetRelationName(table->storage)),
				 errdetail("Only changes between built-in types are followed."),
				 errhint("Drop it with walferry.drop_change_table(), and create it again.")));

	LockRelationOid(table->source, AccessShareLock);
	if (!OidIsValid(get_atttype(table->source, number)))
		return false;
	get_atttypetypmodcoll(table->source, number, &type, &typmod, &collation);
	if (getBaseTypeAndTypmod(type, &typmod) != stored.base_type || typmod != stored.typmod)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("column \"%s\" of table \"%s\" changed its type during capture",
							   name, get_rel_name(table->source)),
						errhint("Retry the transaction.")));
	return true;
}

ColumnMap *
change_table_map(ChangeTable *table, const CaptureColumn *columns, const AttrNumber *numbers,
				 int count)
{
	ColumnMap *map = palloc(sizeof(ColumnMap));

	map->table = table;
	map->columns = columns;
	map->positions = palloc(table->column_count * sizeof(int));
	map->retyped = palloc0(table->column_count * sizeof(bool));
	map->casts = palloc0(table->column_count * sizeof(ExprState *));
	for (int i = 0; i < table->column_count; i++)
	{
		int position = count - 1;
		CaptureColumn stored;

		while (position >= 0 && numbers[position] != table->source_numbers[i])
			position--;

		/* DROP TYPE ... CASCADE takes the stored column too. */
		map->positions[i] = published_attribute(table, i)->attisdropped ? -1 : position;
		if (map->positions[i] < 0)
			continue;

		stored = stored_type(table, i);
		map->retyped[i] = columns[position].base_type != stored.base_type ||
						  (columns[position].typmod != stored.typmod && stored.typmod != -1);
	}
	return map;
}

static void
add_retyping_context(void *attribute)
{
	errcontext("converting a logged value to the new type of column \"%s\" of change table \"%s\"",
			   NameStr(((Form_pg_attribute) attribute)->attname),
			   get_rel_name(((Form_pg_attribute) attribute)->attrelid));
}

static Node *
coerce(Node *value, Oid type, int32 typmod, CoercionContext context)
{
	Node *cast = coerce_to_target_type(
		NULL, value, exprType(value), type, typmod, context,
		context == COERCION_EXPLICIT ? COERCE_EXPLICIT_CAST : COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		elog(ERROR, "cannot cast type %s to %s", format_type_be(exprType(value)),
			 format_type_be(type));
	return cast;
}

/*
 * The cast that walferry.follow_types() applies to the stored rows: it names no length, so that a
 * value that is too long is refused, not cut. A value goes by way of text if there is no cast, or
 * if the source's row never got one: 1.5 must then not become 2.
 */
static ExprState *
prepare_cast(const CaptureColumn *logged, const CaptureColumn *stored, bool source_was_cast)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Node *cast = (Node *) value;

	value->typeId = logged->base_type;
	value->typeMod = logged->typmod;
	value->collation = get_typcollation(logged->base_type);
	if (!source_was_cast ||
		!can_coerce_type(1, &logged->base_type, &stored->base_type, COERCION_EXPLICIT))
		cast = coerce(cast, TEXTOID, -1, COERCION_EXPLICIT);
	cast = coerce(cast, stored->base_type, -1, COERCION_EXPLICIT);
	cast = coerce(cast, stored->base_type, stored->typmod, COERCION_ASSIGNMENT);
	assign_expr_collations(NULL, cast);
	return ExecInitExpr(expression_planner((Expr *) cast), NULL);
}

/*
 * The type is checked only here, at a value that is stored. The slot also repeats rows that the
 * change table does not take, such as those from before its creation, and they may have any type.
 */
static Datum
retype_value(const ColumnMap *map, int column, Datum value, bool *is_null)
{
	ExprContext *input = GetPerTupleExprContext(map->table->executor);
	ErrorContextCallback on_error = {.previous = error_context_stack,
									 .callback = add_retyping_context,
									 .arg = published_attribute(map->table, column)};

	if (map->casts[column] == NULL)
	{
		MemoryContext caller_context = MemoryContextSwitchTo(GetMemoryChunkContext(map->casts));
		const CaptureColumn *logged = &map->columns[map->positions[column]];
		CaptureColumn stored = stored_type(map->table, column);
		bool source_was_cast = check_retyping(map->table, column, logged);

		map->casts[column] = prepare_cast(logged, &stored, source_was_cast);
		MemoryContextSwitchTo(caller_context);
	}

	input->caseValue_datum = value;
	input->caseValue_isNull = false;
	error_context_stack = &on_error;
	value = ExecEvalExpr(map->casts[column], input, is_null);
	error_context_stack = on_error.previous;
	return value;
}

static void
set_names(TupleTableSlot *slot, int control, Datum *names, int count)
{
	slot->tts_values[control] =
		PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
	slot->tts_isnull[control] = false;
}

static void
set_published_columns(TupleTableSlot *slot, const ColumnMap *map, const ChangeRow *row)
{
	const ChangeTable *table = map->table;
	Datum changed[MaxHeapAttributeNumber];
	Datum missing[MaxHeapAttributeNumber];
	int changed_count = 0;
	int missing_count = 0;

	for (int i = 0; i < table->column_count; i++)
	{
		const Cell *cell = map->positions[i] >= 0 ? &row->cells[map->positions[i]] : NULL;

		if (cell != NULL && cell->is_changed)
			changed[changed_count++] = table->column_names[i];
		if (cell != NULL && cell->is_logged)
		{
			Datum value = cell->value;
			bool is_null = cell->is_null;

			if (map->retyped[i] && !is_null)
				value = retype_value(map, i, value, &is_null);
			slot->tts_values[CONTROL_COUNT + i] = value;
			slot->tts_isnull[CONTROL_COUNT + i] = is_null;
		}
		else if (!published_attribute(table, i)->attisdropped)
			missing[missing_count++] = table->column_names[i];
	}
	if (row->operation[0] == 'U')
		set_names(slot, CONTROL_CHANGED_COLUMNS, changed, changed_count);
	if (missing_count > 0)
		set_names(slot, CONTROL_MISSING_COLUMNS, missing, missing_count);
}

void
change_table_add(const ColumnMap *map, const ChangeRow *row)
{
	ChangeTable *table = map->table;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(table->descriptor, &TTSOpsHeapTuple);

	for (int i = 0; i < table->descriptor->natts; i++)
		slot->tts_isnull[i] = i >= CONTROL_CHANGED_COLUMNS;
	slot->tts_values[CONTROL_CSCN] = LSNGetDatum(row->commit.end_lsn);
	slot->tts_values[CONTROL_RSID] = Int64GetDatum(row->sequence);
	slot->tts_values[CONTROL_COMMIT_TIMESTAMP] = TimestampTzGetDatum(row->commit.time);
	slot->tts_values[CONTROL_XID] = TransactionIdGetDatum(row->xid);
	slot->tts_values[CONTROL_OPERATION] = CStringGetTextDatum(row->operation);
	if (row->cells != NULL)
		set_published_columns(slot, map, row);
	ExecStoreVirtualTuple(slot);

	table->batch = lappend(table->batch, slot);
	table->row_count++;
}

void
change_table_flush(ChangeTable *table)
{
	int count = list_length(table->batch);
	TupleTableSlot **slots;

	if (count == 0)
		return;

	slots = palloc(count * sizeof(TupleTableSlot *));
	for (int i = 0; i < count; i++)
		slots[i] = list_nth(table->batch, i);
	table_multi_insert(table->storage, slots, count, GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < count; i++)
		compat_insert_index_tuples(table->indexes, slots[i], table->executor);
	ResetPerTupleExprContext(table->executor);
	table->batch = NIL;
}

void
change_table_close(ChangeTable *table)
{
	ExecCloseIndices(table->indexes);
	FreeExecutorState(table->executor);
	table_close(table->storage, NoLock);
}
