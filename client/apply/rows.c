#include "postgres_fe.h"

#include "catalog/pg_type_d.h"
#include "port/pg_bswap.h"

#include "apply/rows.h"
#include "base/text.h"

#define COPY_BUFFER_BYTES (64 * 1024)
/* Dimensions, whether there are nulls, element type, length and lower bound. */
#define ARRAY_HEADER_WORDS 5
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

static inline char *
put_word(char *out, int32 word)
{
	uint32 ordered = pg_hton32((uint32) word);

	memcpy(out, &ordered, sizeof(ordered));
	return out + sizeof(ordered);
}

/* Adds up each argument's size, over as many rows as fit. */
static int32
measure(const Statement *statement, RowList list, int32 first, size_t most_bytes, size_t *sizes)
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
			size_t size = sizeof(int32) + Max(length, 0);

			sizes[i] += size;
			total += size;
		}
	}
	return end - first;
}

/* The binary form of an array needs no quoting, so values are only copied. */
int32
rows_send(Pipeline *pipeline, const Statement *statement, RowList list, int32 first,
		  size_t most_bytes, Reply reply, Error *error)
{
	int count = statement->argument_count;
	size_t *sizes = pg_malloc0(count * sizeof(size_t));
	char **arrays = pg_malloc(count * sizeof(char *));
	char **ends = pg_malloc(count * sizeof(char *));
	int *lengths = pg_malloc(count * sizeof(int));
	int32 taken = measure(statement, list, first, most_bytes, sizes);
	const int32 header[ARRAY_HEADER_WORDS] = {1, 1, TEXTOID, taken, 1};
	NumberText number;
	bool ok;

	for (int i = 0; i < count; i++)
	{
		ends[i] = arrays[i] = pg_malloc(sizeof(header) + sizes[i]);
		for (int word = 0; word < ARRAY_HEADER_WORDS; word++)
			ends[i] = put_word(ends[i], header[word]);
	}
	for (int32 index = first; index < first + taken; index++)
	{
		for (int i = 0; i < count; i++)
		{
			Value value = argument_value(statement->arguments[i], list, index, &number);

			ends[i] = put_word(ends[i], Max(value.length, VALUE_NULL));
			if (value.length > 0)
				ends[i] = (char *) memcpy(ends[i], value.text, value.length) + value.length;
		}
	}
	for (int i = 0; i < count; i++)
		lengths[i] = (int) (ends[i] - arrays[i]);

	reply.number = taken;
	ok = pipeline_send(pipeline, statement->sql.data,
					   (Params){count, (const char *const *) arrays, lengths}, reply, error);
	for (int i = 0; i < count; i++)
		pg_free(arrays[i]);
	pg_free(sizes);
	pg_free(arrays);
	pg_free(ends);
	pg_free(lengths);
	return ok ? taken : 0;
}

static inline void
append_copy_value(StringInfo out, Value value)
{
	static const char escapes[256] = {['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
	char *next;

	if (out->maxlen - out->len <= 2 * (int64) value.length + 8)
		enlargeStringInfo(out, 2 * Max(value.length, 0) + 8);
	next = out->data + out->len;
	if (value.length < 0)
	{
		*next++ = '\\';
		*next++ = 'N';
	}
	for (int32 i = 0; i < value.length; i++)
	{
		char escape = escapes[(unsigned char) value.text[i]];

		if (unlikely(escape != '\0'))
		{
			*next++ = '\\';
			*next++ = escape;
		}
		else
			*next++ = value.text[i];
	}
	*next++ = '\t';
	out->len = (int) (next - out->data);
}

bool
rows_copy(Conn *conn, const Statement *statement, RowList list, Error *error)
{
	StringInfoData buffer;
	bool ok = conn_run_script(conn, statement->sql.data, error);

	initStringInfo(&buffer);
	for (int32 index = 0; ok && index < list.count; index++)
	{
		for (int i = 0; i < statement->argument_count; i++)
			append_copy_value(&buffer, list.rows[index]->after[statement->arguments[i].source]);
		buffer.data[buffer.len - 1] = '\n';
		if (buffer.len >= COPY_BUFFER_BYTES || index == list.count - 1)
		{
			ok = conn_copy_put(conn, buffer.data, buffer.len, error);
			resetStringInfo(&buffer);
		}
	}
	pfree(buffer.data);
	return ok && conn_copy_end(conn, NULL, error);
}
