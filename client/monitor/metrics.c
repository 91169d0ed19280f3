#include "postgres_fe.h"

#include "monitor/metrics.h"
#include "config/rules.h"
#include "stream/change.h"

static const char *const states[] = {"copying", "streaming", "waiting", "connecting"};

typedef struct Page
{
	const Stats *stats;
	StringInfo out;
	const char *name;
	const char *metric; /* the one being written */
} Page;

const char *
metrics_state(const Stats *stats, bool *healthy)
{
	size_t state = stats->copying ? 0 : stats->streaming ? 1 : stats->waiting ? 2 : 3;

	*healthy = state < lengthof(states) - 1;
	return states[state];
}

static void
begin_metric(Page *page, const char *metric, const char *type, const char *help)
{
	page->metric = metric;
	appendStringInfo(page->out, "# HELP walferry_%s %s\n# TYPE walferry_%s %s\n", metric, help,
					 metric, type);
}

static void
begin_sample(const Page *page, const char *suffix)
{
	appendStringInfo(page->out, "walferry_%s%s{name=\"%s\"", page->metric, suffix, page->name);
}

static void
add_label(const Page *page, const char *label, const char *value)
{
	appendStringInfo(page->out, ",%s=\"", label);
	for (; *value != '\0'; value++)
	{
		if (strchr("\\\"\n", *value) != NULL)
			appendStringInfoChar(page->out, '\\');
		appendStringInfoChar(page->out, (char) (*value == '\n' ? 'n' : *value));
	}
	appendStringInfoChar(page->out, '"');
}

static void
end_sample(const Page *page, double value)
{
	appendStringInfo(page->out, "} %.15g\n", value);
}

static void
add_metric(Page *page, const char *metric, const char *type, double value, const char *help)
{
	begin_metric(page, metric, type, help);
	begin_sample(page, "");
	end_sample(page, value);
}

static void
add_counter(Page *page, const char *metric, int64 value, const char *help)
{
	add_metric(page, metric, "counter", (double) value, help);
}

static void
add_gauge(Page *page, const char *metric, int64 value, const char *help)
{
	add_metric(page, metric, "gauge", (double) value, help);
}

static double
seconds(int64 micros)
{
	return (double) micros / MICROS_PER_SECOND;
}

static void
add_state(Page *page)
{
	bool healthy;
	const char *state = metrics_state(page->stats, &healthy);

	begin_metric(page, "build_info", "gauge", "The client's version.");
	begin_sample(page, "");
	add_label(page, "version", WALFERRY_VERSION);
	end_sample(page, 1);
	begin_metric(page, "state", "gauge", "1 for what the client is doing.");
	for (size_t i = 0; i < lengthof(states); i++)
	{
		begin_sample(page, "");
		add_label(page, "state", states[i]);
		end_sample(page, state == states[i]);
	}
	if (page->stats->cut_over)
		add_gauge(page, "cut_over", 1, "1 once a cutover has succeeded, until it is called off.");
	add_counter(page, "reconnects_total", page->stats->reconnects,
				"Restarts after a passing failure.");
}

/* What is not known yet has no sample, since a zero would pass for good news. */
static void
add_lag(Page *page)
{
	int64 position = page->stats->position;
	int64 source_end = page->stats->source_end;
	int64 safe_bytes = page->stats->safe_bytes;

	if (position > 0)
	{
		add_gauge(page, "position_bytes", position, "The LSN that is applied or captured.");
		add_metric(page, "lag_seconds", "gauge", seconds(stats_lag(page->stats)),
				   "The age of the last applied commit, or 0 when nothing is waiting.");
	}
	if (source_end == 0)
		return;
	if (position > 0)
		add_gauge(page, "lag_bytes", Max(source_end - position, 0),
				  "The source's WAL beyond the position.");
	add_gauge(page, "retained_wal_bytes", page->stats->retained_bytes,
			  "WAL that the slot holds back.");
	if (safe_bytes >= 0)
		add_gauge(page, "safe_wal_bytes", safe_bytes,
				  "WAL that can still be written before the slot is invalidated.");
	add_gauge(page, "long_transactions", page->stats->long_transactions,
			  "Writing transactions on the source that are open for long.");
}

static void
add_changes(Page *page)
{
	add_counter(page, "transactions_total", page->stats->transactions,
				"Source transactions handled.");
	add_counter(page, "changes_total", page->stats->changes, "Source changes handled.");
	begin_metric(page, "rows_total", "counter", "Changes by source table and operation.");
	for (const TableStats *table = page->stats->tables; table != NULL; table = table->next)
	{
		for (int op = 0; op < STATS_OPERATIONS; op++)
		{
			begin_sample(page, "");
			add_label(page, "schema", table->table.schema);
			add_label(page, "table", table->table.name);
			add_label(page, "op", change_op_name((ChangeOp) op));
			end_sample(page, (double) table->rows[op]);
		}
	}
	begin_metric(page, "conflicts_total", "counter", "Conflicts, refused and skipped changes.");
	for (int kind = 0; kind < CONFLICT_KINDS; kind++)
	{
		begin_sample(page, "");
		add_label(page, "conflict", conflict_name((ConflictKind) kind));
		end_sample(page, (double) page->stats->conflicts[kind]);
	}
}

static void
add_batches(Page *page)
{
	int64 count = 0;

	begin_metric(page, "batch_duration_seconds", "histogram", "Time to write a batch.");
	for (int i = 0; i <= STATS_BATCH_BUCKETS; i++)
	{
		char bound[32] = "+Inf";

		if (i < STATS_BATCH_BUCKETS)
		{
			snprintf(bound, sizeof(bound), "%g", seconds(stats_batch_bounds[i]));
			count += page->stats->batch_buckets[i];
		}
		else
		{
			int64 batches = page->stats->batches;

			count = Max(count, batches);
		}
		begin_sample(page, "_bucket");
		add_label(page, "le", bound);
		end_sample(page, (double) count);
	}
	begin_sample(page, "_sum");
	end_sample(page, seconds(page->stats->batch_micros));
	begin_sample(page, "_count");
	end_sample(page, (double) count);
}

static void
add_copy(Page *page)
{
	add_gauge(page, "copy_tables", page->stats->copy_tables_total, "Tables to copy.");
	add_gauge(page, "copy_tables_done", page->stats->copy_tables_done, "Tables copied.");
	add_gauge(page, "copy_estimated_bytes", page->stats->copy_bytes_total, "The size of the copy.");
	add_gauge(page, "copy_done_bytes", page->stats->copy_bytes_done, "How much of it is copied.");
	add_counter(page, "copy_rows_total", page->stats->copy_rows, "Rows copied.");
}

static void
add_paces(Page *page)
{
	const Pace *paces = page->stats->paces;

	begin_metric(page, "progress_bytes_per_second", "gauge",
				 "The rate of the work that is going on.");
	for (Work work = 0; work < WORKS; work++)
	{
		if (!paces[work].active)
			continue;
		begin_sample(page, "");
		add_label(page, "work", work_name(work));
		end_sample(page, (double) paces[work].bytes_per_second);
	}
	begin_metric(page, "progress_remaining_seconds", "gauge",
				 "The time that it will still take, where an end is in sight.");
	for (Work work = 0; work < WORKS; work++)
	{
		int64 left = paces[work].seconds_left;

		if (!paces[work].active || left < 0)
			continue;
		begin_sample(page, "");
		add_label(page, "work", work_name(work));
		end_sample(page, (double) left);
	}
	begin_metric(page, "progress_slower", "gauge", "1 for what it mostly waits for.");
	for (int i = 0; i < WORKS * SLOWERS; i++)
	{
		Work work = (Work) (i / SLOWERS);

		if (!paces[work].active)
			continue;
		begin_sample(page, "");
		add_label(page, "work", work_name(work));
		add_label(page, "side", slower_name((Slower) (i % SLOWERS)));
		end_sample(page, paces[work].slower == i % SLOWERS);
	}
}

void
metrics_append(StringInfo out, const Metrics *metrics)
{
	Page page = {.out = out, .stats = metrics->stats, .name = metrics->name};

	add_state(&page);
	add_lag(&page);
	add_changes(&page);
	add_batches(&page);
	add_copy(&page);
	add_paces(&page);
}
