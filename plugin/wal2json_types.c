/*
 * wal2json_types.c
 *		The names of types, and the writers of values, as wal2json has them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "compat.h"
#include "json_text.h"
#include "wal2json_types.h"

/* NaN and the infinities are null. */
static void
append_number(ValueWriter *writer, StringInfo out, Datum value)
{
	const char *text = OutputFunctionCall(&writer->output, value);
	char first = text[text[0] == '-' ? 1 : 0];

	appendStringInfoString(out, first >= '0' && first <= '9' ? text : "null");
}

static void
append_bytea(ValueWriter *writer pg_attribute_unused(), StringInfo out, Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	json_append_literal(out, "\"");
	json_append_hex(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
	json_append_literal(out, "\"");
}

/* Whether no setting affects the text, so that the usual writer gives the same. */
static bool
is_invariable(Oid output_function)
{
	static const Oid functions[] = {F_BOOLOUT,	 F_INT2OUT,	   F_INT4OUT,  F_INT8OUT, F_TEXTOUT,
									F_BPCHAROUT, F_VARCHAROUT, F_JSON_OUT, F_UUID_OUT};

	for (size_t i = 0; i < lengthof(functions); i++)
		if (functions[i] == output_function)
			return true;
	return false;
}

/* wal2json goes by the type itself, so the value of a domain is a string. */
static void
choose_writer(ValueWriter *writer, Oid type, bool numbers_as_strings)
{
	bool is_integer = type == INT2OID || type == INT4OID || type == INT8OID;
	bool is_number = type == OIDOID || type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
	bool is_native = type == BOOLOID || (is_integer && !numbers_as_strings);

	value_writer_init(writer, type, is_native ? VALUE_NATIVE : VALUE_ALL_BYTES);
	if (type == BYTEAOID)
		writer->append = append_bytea;
	else if (is_number && !numbers_as_strings)
		writer->append = append_number;
	else if (!is_invariable(writer->output.fn_oid))
		writer->append = value_append_output;
}

static FormData_pg_type
look_up_type(Oid oid)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(oid));
	FormData_pg_type type;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", oid);
	type = *(Form_pg_type) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	return type;
}

/* A name that is one quoted identifier loses its quotes. */
static StringInfo
quote_type_name(const char *name)
{
	size_t length = strlen(name);

	if (name[0] == '"' && strchr(name + 1, '"') == name + length - 1)
		name = pnstrdup(name + 1, length - 2);
	return json_quote_bytes(name);
}

void
wal2json_type_column(Column *column, const Wal2jsonOptions *options)
{
	FormData_pg_type type = look_up_type(column->type);
	int32 typmod = column->typmod;

	if (type.typtype == TYPTYPE_DOMAIN && options->domain_data_type && options->types)
	{
		typmod = type.typtypmod;
		type = look_up_type(type.typbasetype);

		/* Version 2 changes only the name. */
		if (options->version == 1)
			column->type = type.oid;
	}
	column->json_type = quote_type_name(options->typmod || options->version == 2
											? format_type_with_typemod(type.oid, typmod)
											: NameStr(type.typname));
	choose_writer(&column->writer, column->type, options->numbers_as_strings);
}
