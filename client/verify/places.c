#include "postgres_fe.h"

#include "base/log.h"
#include "verify/places.h"
#include "base/hash.h"

#define MOST_FILE_BYTES (INT64CONST(2) << 30)
#define MOST_PLACES 2000000
/* Without places, a query has a character for each bucket. */
#define BUCKETS_IN_QUERY 65536

typedef struct Header
{
	const Pair *pair;
	TableScan *scan;
	size_t bytes;
} Header;

void
places_add(Places *places, const Pair *pair, TableScan *scan, const unsigned char *rows,
		   size_t bytes)
{
	Header header = {pair, scan, bytes};

	places->bytes += (int64) bytes;
	if (places->abandoned)
		return;
	if (places->file == NULL)
		places->file = tmpfile();
	places->abandoned = places->bytes > MOST_FILE_BYTES;
	if (!places->abandoned &&
		(places->file == NULL || fwrite(&header, sizeof(header), 1, places->file) != 1 ||
		 fwrite(rows, 1, bytes, places->file) != bytes))
	{
		log_warning("the tables are read twice, since a temporary file could not be written: %m");
		places->abandoned = true;
	}
}

static void
free_list(void *list)
{
	pfree(((StringInfo) list)->data);
	pfree(list);
}

/* Fills "lists" with a StringInfo for each scan. */
static bool
read_suspects(FILE *file, Hash *lists)
{
	unsigned char row[PLACE_BYTES];
	int count = 0;
	Header header;

	if (fflush(file) != 0 || fseeko(file, 0, SEEK_SET) != 0)
		return false;
	while (fread(&header, sizeof(header), 1, file) == 1)
	{
		uintptr_t key = (uintptr_t) header.scan;
		void **list = hash_put(lists, &key, sizeof(key));

		if (*list == NULL)
			*list = makeStringInfo();
		if (!header.pair->suspect && fseeko(file, (off_t) header.bytes, SEEK_CUR) != 0)
			return false;
		for (size_t left = header.pair->suspect ? header.bytes : 0; left >= PLACE_BYTES;
			 left -= PLACE_BYTES)
		{
			if (fread_unlocked(row, 1, PLACE_BYTES, file) != PLACE_BYTES)
				return false;
			if (header.pair->buckets[places_hash(row) & (header.pair->bucket_count - 1)] == 0)
				continue;
			if (++count > MOST_PLACES)
				return false;
			appendStringInfo(*list, ",\"(%u,%u)\"",
							 (uint32) row[8] << 24 | (uint32) row[9] << 16 | (uint32) row[10] << 8 |
								 row[11],
							 (uint32) row[12] << 8 | row[13]);
		}
	}
	return !ferror(file);
}

static void
fold_buckets(Pair *pair)
{
	for (int i = BUCKETS_IN_QUERY; i < pair->bucket_count; i++)
		pair->buckets[i % BUCKETS_IN_QUERY] |= pair->buckets[i];
	pair->bucket_count = Min(pair->bucket_count, BUCKETS_IN_QUERY);
}

void
places_finish(Places *places, Plan *plan)
{
	Hash *lists = hash_create();
	bool found = places->file != NULL && !places->abandoned && read_suspects(places->file, lists);

	foreach_item (pair, plan->pairs, plan->count)
	{
		for (Side side = 0; found && side < SIDES; side++)
		{
			foreach_item (scan, pair->scans[side], pair->scan_count[side])
			{
				uintptr_t key = (uintptr_t) scan;
				const StringInfoData *list = hash_get(lists, &key, sizeof(key));

				scan->places = arena_printf(&plan->arena, "{%s}",
											list != NULL && list->len > 0 ? list->data + 1 : "");
			}
		}
		if (!found)
			fold_buckets(pair);
	}
	hash_free(lists, free_list);
	if (places->file != NULL)
		fclose(places->file);
}
