/*
 * A trail's files, cut at every length and damaged at every byte.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/log.h"
#include "trail/changes.h"
#include "trail/folder.h"
#include "trail/reader.h"
#include "trail/appender.h"

#define TRANSACTIONS 3
#define COMMIT_END(number) ((Lsn) (number) *100)

static char folder[MAXPGPATH];
static Error error;
static Relation *table;

/* Lengths on both sides of the switch from one byte to five. */
static Value
value_of(int number)
{
	static char text[256];

	memset(text, 'x', sizeof(text) - 1);
	return (Value){text + 255 - (251 + number), 251 + number};
}

/* In two blocks, so that there is a frame that ends within it. */
static void
append_transaction(Appender *appender, int number)
{
	Value row[] = {value_of(number), {NULL, VALUE_NULL}, {NULL, VALUE_ABSENT}};
	ChangeEncoder encoder;

	encoder_begin(&encoder);
	encode_begin(&encoder, &(Transaction){.xid = number, .lsn = COMMIT_END(number)});
	encode_change(&encoder, &(Change){.op = CHANGE_UPDATE, .relation = table, .new_row = row});
	assert_true(appender_add(appender, BLOCK_CHANGES, encoder.block.data, encoder.block.len,
							 WITHIN_TRANSACTION, &error));
	encoder_reset(&encoder);
	encode_commit(&encoder, COMMIT_END(number));
	assert_true(appender_add(appender, BLOCK_CHANGES, encoder.block.data, encoder.block.len,
							 COMMIT_END(number), &error));
	encoder_end(&encoder);
}

/* Adds the transactions that the trail lacks, and says how many it had. */
static int
complete_trail(bool seal)
{
	Appender *appender = appender_open(folder, PG_INT64_MAX, &error);
	int had;

	assert_non_null(appender);
	had = (int) (appender_position(appender) / COMMIT_END(1));
	for (int number = had + 1; number <= TRANSACTIONS; number++)
		append_transaction(appender, number);
	assert_true(!seal || appender_seal(appender, &error));
	appender_free(appender);
	return had;
}

/* The number of transactions, each of which must be right; -1 on an error. */
static int
read_trail(void)
{
	Trail trail = {.folder = folder};
	uint64 oldest;
	SegmentStatus found = trail_identify(&trail, &oldest, &error);
	ChangeReader *reader;
	ReadStatus status;
	Batch *batch;
	int count;

	if (found != SEGMENT_OK)
		return found == SEGMENT_SHORT ? 0 : -1;
	reader = trail_reader_open(&trail, LSN_NONE, LSN_NONE, &error);
	batch = batch_create();
	do
		status = reader->read(reader, batch, 0, &error);
	while (status == READ_MORE);

	for (int i = 0; i < batch->change_count; i++)
	{
		const Value *row = batch->changes[i].new_row;

		assert_int_equal(batch->transactions[i].xid, i + 1);
		assert_true(value_equal(row[0], value_of(i + 1)));
		assert_int_equal(row[1].length, VALUE_NULL);
		assert_int_equal(row[2].length, VALUE_ABSENT);
		assert_null(batch->changes[i].old_row);
	}
	assert_true(status == READ_FAILED || !batch_is_open(batch));
	count = status == READ_FAILED ? -1 : batch->change_count;
	batch_free(batch);
	reader->free(reader);
	return count;
}

static int
open_segment(bool sealed, off_t *length)
{
	char *path = folder_path(folder, 1, sealed);
	int fd = open(path, O_RDWR);

	assert_true(fd >= 0);
	*length = lseek(fd, 0, SEEK_END);
	pfree(path);
	return fd;
}

static void
any_torn_tail_is_mended(void **state pg_attribute_unused())
{
	int most = TRANSACTIONS - 1;
	off_t length;
	int fd;

	complete_trail(false);
	fd = open_segment(false, &length);
	while (length-- > 0)
	{
		int whole;

		assert_int_equal(ftruncate(fd, length), 0);
		whole = read_trail();
		assert_in_range(whole, Max(most - 1, 0), most);
		most = whole;
		assert_int_equal(complete_trail(false), whole);
		assert_int_equal(read_trail(), TRANSACTIONS);
	}
	assert_int_equal(most, 0);
	close(fd);
}

static void
any_flipped_bit_is_found(void **state pg_attribute_unused())
{
	off_t length;
	int fd;

	complete_trail(true);
	fd = open_segment(true, &length);
	for (off_t offset = 0; offset < length; offset++)
	{
		unsigned char byte;
		unsigned char flipped;

		assert_int_equal(pread(fd, &byte, 1, offset), 1);
		flipped = byte ^ (1 << offset % 8);
		assert_int_equal(pwrite(fd, &flipped, 1, offset), 1);
		assert_int_equal(read_trail(), -1);
		assert_non_null(strstr(error.message, "000000000001.trail\" is damaged"));
		assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	}
	assert_int_equal(read_trail(), TRANSACTIONS);
	close(fd);
}

static void
lengths_are_bounded(void **state pg_attribute_unused())
{
	static const struct
	{
		Frame frame;
		bool valid;
	} cases[] = {
		{{.stored = FRAME_MAX_SIZE, .size = FRAME_MAX_SIZE}, true},
		{{.stored = FRAME_MAX_SIZE + 1, .size = FRAME_MAX_SIZE + 1}, false},
		{{.stored = PG_UINT32_MAX, .size = 1}, false},
		{{.stored = PG_UINT32_MAX, .size = 1, .flags = FRAME_COMPRESSED}, false},
		{{.stored = 1, .size = PG_UINT32_MAX, .flags = FRAME_COMPRESSED}, false},
	};
	StringInfoData bytes;
	Frame frame;
	uint32 link;

	initStringInfo(&bytes);
	for (size_t i = 0; i < lengthof(cases); i++)
	{
		resetStringInfo(&bytes);
		frame_encode(&bytes, &cases[i].frame);
		assert_int_equal(bytes.len, FRAME_HEADER_SIZE);
		assert_int_equal(frame_decode(bytes.data, &frame, &link), cases[i].valid);
	}
	pfree(bytes.data);
}

static int
set_up(void **state pg_attribute_unused())
{
	snprintf(folder, sizeof(folder), "%s/trail_test.XXXXXX",
			 getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp");
	table = relation_create(1, (TableName){"public", "t"}, 'd', 3);
	for (int i = 0; i < table->column_count; i++)
		table->columns[i] = (Column){.name = "c", .type = "text"};
	return mkdtemp(folder) == NULL;
}

static int
tear_down(void **state pg_attribute_unused())
{
	relation_release(table);
	return !rmtree(folder, true);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(any_torn_tail_is_mended, set_up, tear_down),
		cmocka_unit_test_setup_teardown(any_flipped_bit_is_found, set_up, tear_down),
		cmocka_unit_test(lengths_are_bounded),
	};

	log_configure(LOG_FORMAT_TEXT, LEVEL_ERROR);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
