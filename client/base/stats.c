#include "postgres_fe.h"

#include "base/hash.h"
#include "base/stats.h"

Stats stats;

const int64 stats_batch_bounds[STATS_BATCH_BUCKETS] = {1000,   5000,	25000,	  100000,
													   500000, 2500000, 10000000, 60000000};

void
stats_count_batch(int64 micros)
{
	stats.batches++;
	stats.batch_micros += micros;
	for (int i = 0; i < STATS_BATCH_BUCKETS; i++)
	{
		if (micros <= stats_batch_bounds[i])
		{
			stats.batch_buckets[i]++;
			break;
		}
	}
}

TableStats *
stats_table(TableName table)
{
	static Hash *by_name;
	char *key = sql_table(table);
	void **place;

	if (by_name == NULL)
		by_name = hash_create();
	place = hash_put(by_name, key, strlen(key));
	pg_free(key);
	if (*place == NULL)
	{
		TableStats *added = pg_malloc0(sizeof(TableStats));

		added->table = (TableName){pg_strdup(table.schema), pg_strdup(table.name)};
		added->next = stats.tables;
		stats.tables = added;
		*place = added;
	}
	return *place;
}
