/*
 * What a feed and capture keep between runs. An input is an object with the contents of their
 * files. Kafka holds the same notes as a file's folder does. A feed that has read its notes then
 * follows the input's DDL record, and writes a row of each table, in each format.
 */
#include "postgres_fe.h"

#include "json_mutator.h"
#include "scratch_folder.h"
#include "feed/follow.h"
#include "trail/key_index.h"
#include "trail/staging.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
follow_input_record(Feed *feed, const json_t *body)
{
	scoped_text char *text = json_dumps(body, JSON_ENCODE_ANY);
	Column columns[] = {{.name = "format"}, {.name = "body"}};
	Relation relation = {
		.table = {"walferry", "ddl_records"}, .column_count = 2, .columns = columns};
	Value row[] = {{"2", 1}, {text, text != NULL ? (int32) strlen(text) : VALUE_NULL}};
	Error error;

	follow_record(feed, &(Change){.op = CHANGE_INSERT, .relation = &relation, .new_row = row},
				  &error);
}

static void
write_row(Feed *feed, FeedTable *table)
{
	Value *row = pg_malloc(sizeof(Value) * table->relation->column_count);

	foreach_item (value, row, table->relation->column_count)
		*value = (Value){"1", 1};
	feed->printer.format->row(&feed->printer, table, row, ROW_FIRST | ROW_FIRST_OF_TABLE);
	pg_free(row);
}

static void
read_feed(FeedFormat format, const json_t *record)
{
	ReplicationSpec spec = {.name = "fuzz",
							.feed = {.to = "unopened", .format = format, .with_schemas = true}};
	Feed feed = {.spec = &spec, .stats = stats_create()};
	Error error;

	if (feed_read(&feed, scratch_folder(), &error))
	{
		feed_begin(&feed, 1, 1, 1);
		follow_input_record(&feed, record);
		for (int i = 0; i < feed.entry_count; i++)
		{
			if (feed.entries[i]->table != NULL)
				write_row(&feed, feed.entries[i]->table);
		}
	}
	stats_free(feed.stats);
	feed_close(&feed);
}

/* Its list of tables is JSON within a string, where changes of the tree would not reach. */
static void
put_feed_notes(const json_t *input)
{
	json_t *file = json_object_get(input, "notes.json");
	scoped_text char *tables = json_dumps(json_object_get(input, "tables"), 0);

	json_object_set_new(json_object_get(file, "notes"), "tables", json_string(tables));
	scratch_folder_put("notes.json", file);
	scratch_folder_put("checkpoint.json", json_object_get(input, "checkpoint.json"));
}

static void
read_staging(const json_t *notes)
{
	Staging staging;
	Error error;

	scratch_folder_put("staging/notes.json", notes);
	staging_open(&staging, scratch_folder(), &error);
	staging_close(&staging);
}

/* Each line must be found, at its last place. */
static void
read_keys(const json_t *keys, int64 length)
{
	scoped_text char *path = psprintf("%s/1.keys", scratch_folder());
	scoped(key_index_close) KeyIndex index = {0};
	Error error;

	scratch_folder_put("1.keys", keys);
	if (!key_index_open(&index, path, 0, length, scratch_folder(), &error))
		return;
	for (int64 at = 0; at < index.length; at += key_index_line(&index, at))
	{
		if (key_index_find(&index, index.keys + at, key_index_line(&index, at)) < at)
			abort();
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *input = json_loadb((const char *) data, size, 0, NULL);

	if (json_object_get(input, "staging") != NULL)
		read_staging(json_object_get(input, "staging"));
	else if (json_object_get(input, "keys") != NULL)
		read_keys(json_object_get(input, "keys"), field_number(input, "length"));
	else if (input != NULL)
	{
		put_feed_notes(input);
		for (FeedFormat format = FEED_JSON; format <= FEED_SQL; format++)
			read_feed(format, json_object_get(input, "record"));
	}
	return 0;
}
