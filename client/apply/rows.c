#include "postgres_fe.h"

#include "apply/binary.h"
#include "apply/rows.h"
#include "base/text.h"

#define NUMBER_BYTES 11

/* "number" holds the text of a value that is not in the row. */
static inline Value
argument_value(Argument argument, RowList list, int32 index, NumberText *number)
{
	const NetRow *row = list.rows[index];

	switch (argument.image)
	{
		case IMAGE_KEY:
			return row->key[argument.source];
		case IMAGE_BEFORE:
			return row->before[argument.source];
		case IMAGE_AFTER:
			return row->after[argument.source];
		case IMAGE_PLACE:
			return row->place;
		case IMAGE_VERSION:
			return row->version;
		default:
			*number = text_number(argument.image == IMAGE_COUNT ? list.wanted[index] : index);
			return (Value){number->text, (int32) strlen(number->text)};
	}
}

static int32
count_fitting(const Statement *statement, RowList list, int32 first, size_t most_bytes)
{
	size_t total = 0;
	int32 end = first;
	NumberText number;

	for (; end < list.count && total < most_bytes; end++)
	{
		for (int i = 0; i < statement->argument_count; i++)
		{
			Argument argument = statement->arguments[i];
			int32 length = argument.image == IMAGE_ORDINAL || argument.image == IMAGE_COUNT
							   ? NUMBER_BYTES
							   : argument_value(argument, list, end, &number).length;

			total += sizeof(int32) + Max(length, 0);
		}
	}
	return end - first;
}

/* One parameter. The binary form of an array needs no quoting. */
typedef struct Array
{
	const BinaryType *type;
	StringInfoData data;
} Array;

static void
begin_array(Array *array, const BinaryType *type, int32 count)
{
	/* Dimensions, whether there are nulls, element type, length and lower bound. */
	const int32 header[] = {1, 1, (int32) type->oid, count, 1};

	array->type = type;
	resetStringInfo(&array->data);
	for (size_t i = 0; i < lengthof(header); i++)
		binary_append_number(&array->data, header[i], sizeof(int32));
}

/* Row by row, as they lie in memory. An array whose type declines a value is made again as text. */
static void
fill_arrays(Array *arrays, const Statement *statement, RowList list, int32 first, int32 count)
{
	NumberText number;

	for (int32 index = first; index < first + count; index++)
	{
		for (int i = 0; i < statement->argument_count; i++)
		{
			Argument argument = statement->arguments[i];
			Array *array = &arrays[i];

			if (likely(binary_append(&array->data, array->type,
									 argument_value(argument, list, index, &number))))
				continue;
			begin_array(array, &binary_text, count);
			for (int32 again = first; again <= index; again++)
				binary_append(&array->data, &binary_text,
							  argument_value(argument, list, again, &number));
		}
	}
}

/* Puts "v" before the statement. The caller frees the text. */
static char *
complete_sql(const Statement *statement, const Array *arrays)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "WITH v AS (SELECT ");
	for (int i = 1; i <= statement->argument_count; i++)
		appendStringInfo(&sql, "%sunnest($%d::%s) AS a%d", i > 1 ? ", " : "", i,
						 arrays[i - 1].type->array_name, i);
	appendStringInfo(&sql, ") %s", statement->sql.data);
	return sql.data;
}

int32
rows_send(Pipeline *pipeline, const Statement *statement, RowList list, int32 first,
		  size_t most_bytes, Reply reply, Error *error)
{
	int count = statement->argument_count;
	Array *arrays = pg_malloc(count * sizeof(Array));
	const char **values = pg_malloc(count * sizeof(char *));
	int *lengths = pg_malloc(count * sizeof(int));
	int32 taken = count_fitting(statement, list, first, most_bytes);
	char *sql;
	bool ok;

	for (int i = 0; i < count; i++)
	{
		const TableColumn *column = statement->arguments[i].target;
		const BinaryType *type = column != NULL ? binary_type_of(column) : NULL;

		initStringInfo(&arrays[i].data);
		begin_array(&arrays[i], type != NULL && type->array_name != NULL ? type : &binary_text,
					taken);
	}
	fill_arrays(arrays, statement, list, first, taken);
	for (int i = 0; i < count; i++)
	{
		values[i] = arrays[i].data.data;
		lengths[i] = arrays[i].data.len;
	}

	reply.number = taken;
	sql = complete_sql(statement, arrays);
	ok = pipeline_send(pipeline, sql, (Params){count, values, lengths}, reply, error);
	for (int i = 0; i < count; i++)
		pfree(arrays[i].data.data);
	pfree(sql);
	pg_free(arrays);
	pg_free(values);
	pg_free(lengths);
	return ok ? taken : 0;
}
