/*
 * What capture must remember.
 */
#include "postgres_fe.h"

#include <jansson.h>

#include "trail/ledger.h"

static const char *const coverage_names[] = {[COVERAGE_WHOLE] = "whole",
											 [COVERAGE_AGAIN] = "again",
											 [COVERAGE_NEW] = "new",
											 [COVERAGE_LAPSED] = "lapsed",
											 [COVERAGE_NONE] = "none"};

/* The index of the first entry that is not below the OID. */
static int
find_entry(const Ledger *ledger, Oid oid)
{
	int low = 0;
	int high = ledger->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (ledger->entries[middle].oid < oid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

Coverage
ledger_get(const Ledger *ledger, Oid oid)
{
	int i = find_entry(ledger, oid);

	return i < ledger->count && ledger->entries[i].oid == oid ? ledger->entries[i].coverage
															  : COVERAGE_UNKNOWN;
}

void
ledger_set(Ledger *ledger, Oid oid, Coverage coverage)
{
	int i = find_entry(ledger, oid);

	if (i == ledger->count || ledger->entries[i].oid != oid)
	{
		if (ledger->count == ledger->capacity)
		{
			ledger->capacity = Max(64, ledger->capacity * 2);
			ledger->entries = pg_realloc(ledger->entries, sizeof(LedgerEntry) * ledger->capacity);
		}
		memmove(&ledger->entries[i + 1], &ledger->entries[i],
				sizeof(LedgerEntry) * (ledger->count++ - i));
		ledger->entries[i] = (LedgerEntry){oid, COVERAGE_UNKNOWN};
	}
	ledger->changed |= ledger->entries[i].coverage != coverage;
	ledger->entries[i].coverage = coverage;
}

void
ledger_want(Ledger *ledger, Oid oid)
{
	Coverage coverage = ledger_get(ledger, oid);

	ledger_set(ledger, oid,
			   coverage == COVERAGE_WHOLE || coverage == COVERAGE_AGAIN ? COVERAGE_AGAIN
																		: COVERAGE_NEW);
}

static bool
waits(Coverage coverage)
{
	return coverage == COVERAGE_AGAIN || coverage == COVERAGE_NEW;
}

bool
ledger_wants(const Ledger *ledger, Oid oid)
{
	return waits(ledger_get(ledger, oid));
}

bool
ledger_wants_any(const Ledger *ledger)
{
	for (int i = 0; i < ledger->count; i++)
		if (waits(ledger->entries[i].coverage))
			return true;
	return false;
}

bool
ledger_read(const char *text, size_t length, Ledger *ledger)
{
	json_t *root = json_loadb(text, length, 0, NULL);
	const json_t *tables = NULL;
	const char *name = "";
	const char *system = "";
	const char *decoder = "";
	int follows_ddl = 0;
	int owns_slot = 0;
	bool ok = json_unpack(root, "{s:s, s:s, s:s, s:b, s:b, s:o}", "name", &name, "system", &system,
						  "decoder", &decoder, "ddl", &follows_ddl, "slot", &owns_slot, "tables",
						  &tables) == 0;

	*ledger = (Ledger){.follows_ddl = follows_ddl, .owns_slot = owns_slot};
	strlcpy(ledger->name, name, sizeof(ledger->name));
	strlcpy(ledger->system, system, sizeof(ledger->system));
	ledger->decoder =
		strcmp(decoder, decoder_name(DECODER_PGOUTPUT)) == 0 ? DECODER_PGOUTPUT : DECODER_WALFERRY;
	for (Coverage coverage = COVERAGE_WHOLE; ok && coverage <= COVERAGE_NONE; coverage++)
	{
		const json_t *oids = json_object_get(tables, coverage_names[coverage]);

		for (size_t i = 0; i < json_array_size(oids); i++)
			ledger_set(ledger, (Oid) json_integer_value(json_array_get(oids, i)), coverage);
	}
	ledger->changed = false;
	json_decref(root);
	return ok;
}

char *
ledger_write(Ledger *ledger)
{
	json_t *tables = json_object();
	json_t *root = json_pack("{s:s, s:s, s:s, s:b, s:b, s:o}", "name", ledger->name, "system",
							 ledger->system, "decoder", decoder_name(ledger->decoder), "ddl",
							 ledger->follows_ddl, "slot", ledger->owns_slot, "tables", tables);
	char *text;

	for (Coverage coverage = COVERAGE_WHOLE; coverage <= COVERAGE_NONE; coverage++)
	{
		json_t *oids = json_array();

		for (int i = 0; i < ledger->count; i++)
			if (ledger->entries[i].coverage == coverage)
				json_array_append_new(oids, json_integer(ledger->entries[i].oid));
		json_object_set_new(tables, coverage_names[coverage], oids);
	}
	text = json_dumps(root, JSON_COMPACT);
	json_decref(root);
	ledger->changed = false;
	return text;
}

void
ledger_free(Ledger *ledger)
{
	pg_free(ledger->entries);
	*ledger = (Ledger){0};
}
