/*
 * Rules under which two sides that both take writes need not end up equal.
 */
#include "postgres_fe.h"

#include "check/check.h"

/* Whether both sides come to the same value. On a tie, max-eq and min-eq swap the two. */
static bool
updates_converge(const TableConfig *config)
{
	RuleList list = config->conflicts[CONFLICT_UPDATE_EXISTS];
	bool compares = config->compare_update.mode != COMPARE_NONE;

	for (int i = 0; i < list.count; i++)
	{
		Resolution use = list.rules[i].use;

		if (use != RESOLVE_DELTA && use != RESOLVE_MAX && use != RESOLVE_MIN &&
			use != RESOLVE_ERROR)
			return false;
		compares |= list.rules[i].columns.count > 0 || list.rules[i].by != NULL;
	}
	return compares;
}

void
check_two_way(Check *check)
{
	for (int i = 0; i < check->listing.count; i++)
	{
		const ListedTable *table = &check->listing.tables[i];
		TableConfig config = mapping_config(check->copy.mapping, table->lineage);
		Finding *finding;

		if (!table->included || table->partitioned || config.insert_only)
			continue;
		if (config.conflicts[CONFLICT_UPDATE_MISSING].rules[0].use == RESOLVE_OVERWRITE)
		{
			finding = findings_add(&check->findings, SEVERITY_WARNING, "two-way",
								   "\"update-missing: overwrite\" cannot converge under --two-way");
			finding_detail(finding, "%s.%s", config.table.schema, config.table.name);
			finding_fix(finding, "Set \"update-missing: discard\", or a row that one side deletes "
								 "while the other updates it comes back on one side only.");
		}
		if (!updates_converge(&config))
		{
			finding = findings_add(&check->findings, SEVERITY_WARNING, "two-way",
								   "under --two-way, tables cannot converge if both sides update "
								   "the same row");
			finding_detail(finding, "%s.%s", config.table.schema, config.table.name);
			finding_fix(finding, "Keep to one writer per row, or settle update-exists by delta, or "
								 "by max or min on a rising column.");
		}
	}
}
