/*
 * Text that the server would refuse must never get a binary form, which it might accept.
 */
#include "postgres_fe.h"

#include <setjmp.h>

#include <cmocka.h>

#include "catalog/pg_type_d.h"

#include "apply/binary.h"

#define assert_declines(type, ...) check_declined(type, (const char *const[]){__VA_ARGS__, NULL})

/* The copy has its exact size, so that a sanitizer sees a read past the end. */
static void
check_declined(Oid oid, const char *const *texts)
{
	const BinaryType *type = binary_type_of(&(TableColumn){.base_oid = oid});
	StringInfoData out;

	initStringInfo(&out);
	for (; *texts != NULL; texts++)
	{
		char *text = pg_strdup(*texts);

		if (binary_append(&out, type, (Value){text, (int32) strlen(text)}) || out.len > 0)
			fail_msg("type %u took \"%s\"", oid, text);
		pg_free(text);
	}
	pfree(out.data);
}

static void
declines_bad_numbers(void **state)
{
	(void) state;
	assert_declines(BOOLOID, "", "x", "tf");
	assert_declines(INT2OID, "", "-", "32768", "-32769", "1.0", "1x", "--1");
	assert_declines(INT4OID, "2147483648", "-2147483649", "4294967297");
	assert_declines(INT8OID, "9223372036854775808", "-9223372036854775809", "9999999999999999999",
					"18446744073709551617", "123456789012345678x", "x234567890123456789");
	assert_declines(FLOAT4OID, "", ".", "e", "1e", "1e39", "1e-60", "1-1");
	assert_declines(FLOAT8OID, "1e309", "1e-400", "1..0");
	assert_declines(NUMERICOID, "", "-", ".", "1.2.3", "1-", "1,5");
}

static void
declines_bad_times(void **state)
{
	(void) state;
	assert_declines(DATEOID, "", "0000-01-01", "2026-00-01", "2026-13-01", "2026-01-00",
					"2026-01-32", "2026-02-29", "1900-02-29", "2024-02-30", "2026-04-31",
					"2026-01-0x");
	assert_declines(TIMESTAMPOID, "", "2026-02-29 00:00:00", "2026-01-01 25:00:00",
					"2026-01-01 00:60:00", "2026-01-01 00:00:61", "2026-01-01 00:00:00x",
					"2026-01-01 00:00:00.x", "2026-01-01 00:00:00x1");
	assert_declines(TIMESTAMPTZOID, "", "+00", "2026-01-01 25:00:00+00");
}

static void
declines_bad_hex(void **state)
{
	(void) state;
	assert_declines(UUIDOID, "", "00000000-0000-0000-0000-00000000000g",
					"00000000-0000-0000-0000-0000000000000",
					"00000000x0000-0000-0000-000000000000");
	assert_declines(BYTEAOID, "\\", "\\x0", "\\x0g");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(declines_bad_numbers),
									   cmocka_unit_test(declines_bad_times),
									   cmocka_unit_test(declines_bad_hex)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
