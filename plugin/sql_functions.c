/*
 * sql_functions.c
 *		The extension's functions that cannot be written in SQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "capture.h"
#include "compat.h"

/* Messages that are in memory at once. */
#define FETCH_COUNT 16

static const char *const phase_names[] = {
	[PHASE_WAITING] = "waiting", [PHASE_CAPTURING] = "capturing", [PHASE_ENDED] = "ended"};

extern PGDLLEXPORT Datum walferry_caller(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum walferry_execute_as_user(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum walferry_flush_wal(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum walferry_store_changes(PG_FUNCTION_ARGS);

PG_FUNCTION_INFO_V1(walferry_caller);
PG_FUNCTION_INFO_V1(walferry_execute_as_user);
PG_FUNCTION_INFO_V1(walferry_flush_wal);
PG_FUNCTION_INFO_V1(walferry_store_changes);

/* The role on whose behalf a SECURITY DEFINER function acts: the session's, after any SET ROLE. */
Datum
walferry_caller(PG_FUNCTION_ARGS)
{
	/* In an index expression, say, the session is whoever runs VACUUM, not the code's author. */
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot use change windows within a security-restricted operation")));
	PG_RETURN_OID(GetOuterUserId());
}

/*
 * Runs a statement of an update script as if the user had typed it. The server would take a GRANT
 * in the script for part of the extension, and pg_dump would leave it out.
 */
Datum
walferry_execute_as_user(PG_FUNCTION_ARGS)
{
	const char *statement = text_to_cstring(PG_GETARG_TEXT_PP(0));
	bool was_creating = creating_extension;

	if (SPI_connect() != SPI_OK_CONNECT)
		elog(ERROR, "SPI_connect failed");
	creating_extension = false;
	PG_TRY();
	{
		if (SPI_execute(statement, false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not execute \"%s\"", statement);
	}
	PG_FINALLY();
	{
		creating_extension = was_creating;
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}

/*
 * Flushes the WAL up to this transaction's last record, and returns that position. Every commit
 * that was visible when the record was written is then durable, even an asynchronous one.
 */
Datum
walferry_flush_wal(PG_FUNCTION_ARGS)
{
	XLogRecPtr lsn = XactLastRecEnd;

	if (XLogRecPtrIsInvalid(lsn))
		elog(ERROR, "the transaction has written no WAL to flush");
	XLogFlush(lsn);
	PG_RETURN_LSN(lsn);
}

static List *
read_definitions(ArrayType *definitions)
{
	ArrayIterator iterator = array_create_iterator(definitions, 0, NULL);
	List *tables = NIL;
	Datum definition;
	bool is_null;

	while (array_iterate(iterator, &definition, &is_null))
		if (!is_null)
			tables = lappend(tables, change_table_create(DatumGetHeapTupleHeader(definition)));
	return tables;
}

/* The server spools the messages to a temporary file once they outgrow work_mem. */
static Portal
peek_slot(Datum slot_name, Datum upto_lsn, const List *tables)
{
	StringInfoData sources;
	Oid types[] = {NAMEOID, LSNOID, TEXTOID};
	Datum values[] = {slot_name, upto_lsn, 0};

	initStringInfo(&sources);
	for (int i = 0; i < list_length(tables); i++)
		appendStringInfo(&sources, "%u ", ((const ChangeTable *) list_nth(tables, i))->source);
	values[2] = CStringGetTextDatum(sources.data);

	return SPI_cursor_open_with_args(
		NULL,
		"SELECT data FROM pg_catalog.pg_logical_slot_peek_binary_changes($1, $2, NULL, '" CAPTURE_OPTION
		"', $3)",
		lengthof(types), types, values, NULL, true, CURSOR_OPT_NO_SCROLL);
}

static SPITupleTable *
fetch_messages(Portal portal)
{
	SPI_cursor_fetch(portal, true, FETCH_COUNT);
	return SPI_tuptable;
}

static void
read_messages(SPITupleTable *messages, Capture *capture)
{
	for (uint64 i = 0; i < messages->numvals; i++)
	{
		bool is_null;
		bytea *message =
			DatumGetByteaPP(SPI_getbinval(messages->vals[i], messages->tupdesc, 1, &is_null));

		capture_read_message(capture, VARDATA_ANY(message), VARSIZE_ANY_EXHDR(message));
	}
	SPI_freetuptable(messages);
}

static void
follow_types(Datum set_name)
{
	Oid type = TEXTOID;

	if (SPI_execute_with_args("SELECT walferry.follow_types($1)", 1, &type, &set_name, NULL, false,
							  0) != SPI_OK_SELECT)
		elog(ERROR, "could not call walferry.follow_types()");
}

static TimestampTz
get_time(HeapTupleHeader change_set, const char *field, TimestampTz if_null)
{
	bool is_null;
	Datum time = GetAttributeByName(change_set, field, &is_null);

	return is_null ? if_null : DatumGetTimestampTz(time);
}

/* A set has no period until the extension is updated from 0.1.0. */
static CapturePeriod
read_period(HeapTupleHeader change_set)
{
	TupleDesc fields = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(change_set),
											  HeapTupleHeaderGetTypMod(change_set));
	bool has_period = SPI_fnumber(fields, "phase") > 0;
	CapturePeriod period = {
		.begin_time = DT_NOBEGIN, .end_time = DT_NOEND, .phase = PHASE_CAPTURING};
	bool is_null;
	Datum phase;

	ReleaseTupleDesc(fields);
	if (!has_period)
		return period;

	period.begin_time = get_time(change_set, "begin_time", DT_NOBEGIN);
	period.end_time = get_time(change_set, "end_time", DT_NOEND);
	phase = GetAttributeByName(change_set, "phase", &is_null);
	for (CapturePhase known = PHASE_WAITING; !is_null && known <= PHASE_ENDED; known++)
		if (strcmp(TextDatumGetCString(phase), phase_names[known]) == 0)
			period.phase = known;
	return period;
}

static void
write_phase(Datum set_name, CapturePhase phase)
{
	Oid types[] = {TEXTOID, TEXTOID};
	Datum values[] = {set_name, CStringGetTextDatum(phase_names[phase])};

	if (SPI_execute_with_args("UPDATE walferry.change_set SET phase = $2 WHERE name = $1",
							  lengthof(types), types, values, NULL, false, 0) != SPI_OK_UPDATE)
		elog(ERROR, "could not update the phase of a change set");
}

static void
store_changes(HeapTupleHeader change_set, XLogRecPtr upto_lsn, const List *tables)
{
	bool is_null;
	Datum name = GetAttributeByName(change_set, "name", &is_null);
	Datum slot_name = GetAttributeByName(change_set, "slot_name", &is_null);
	Datum captured_lsn = GetAttributeByName(change_set, "captured_lsn", &is_null);
	CapturePeriod period = read_period(change_set);
	CapturePhase first_phase = period.phase;
	Capture *capture;
	Portal portal;
	SPITupleTable *messages;

	if (DatumGetPointer(name) == NULL || DatumGetPointer(slot_name) == NULL || is_null)
		elog(ERROR, "a field of the change set is null");
	capture = capture_create(tables, DatumGetLSN(captured_lsn), upto_lsn, &period);

	/* The first fetch does all the decoding, which must precede a rewrite: see reader_check.c. */
	portal = peek_slot(slot_name, LSNGetDatum(upto_lsn), tables);
	messages = fetch_messages(portal);
	follow_types(name);

	for (int i = 0; i < list_length(tables); i++)
		change_table_open(list_nth(tables, i));
	for (; messages->numvals > 0; messages = fetch_messages(portal))
		read_messages(messages, capture);
	capture_flush(capture);
	for (int i = 0; i < list_length(tables); i++)
		change_table_close(list_nth(tables, i));
	SPI_cursor_close(portal);
	if (period.phase != first_phase)
		write_phase(name, period.phase);
}

/*
 * store_changes(walferry.change_set, upto_lsn, walferry.change_table[]) returns bigint[]
 *
 * Peeks at the set's slot, stores the commits that end in (captured_lsn, upto_lsn] and lie in the
 * set's period, updates its phase, and returns how many rows each change table got.
 */
Datum
walferry_store_changes(PG_FUNCTION_ARGS)
{
	List *tables;
	Datum *counts;

	/* It writes to whatever tables it is told, so a grant on it must not be enough. */
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to store changes directly"),
						errhint("Use walferry.capture_changes() or walferry.extend_window().")));

	tables = read_definitions(PG_GETARG_ARRAYTYPE_P(2));
	if (tables != NIL)
	{
		if (SPI_connect() != SPI_OK_CONNECT)
			elog(ERROR, "SPI_connect failed");
		store_changes(PG_GETARG_HEAPTUPLEHEADER(0), PG_GETARG_LSN(1), tables);
		SPI_finish();
	}

	counts = palloc(list_length(tables) * sizeof(Datum));
	for (int i = 0; i < list_length(tables); i++)
		counts[i] = Int64GetDatum(((const ChangeTable *) list_nth(tables, i))->row_count);
	PG_RETURN_ARRAYTYPE_P(construct_array(counts, list_length(tables), INT8OID, sizeof(int64),
										  FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}
