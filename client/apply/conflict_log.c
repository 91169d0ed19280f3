#include "postgres_fe.h"

#include "apply/conflict_log.h"
#include "base/encoding.h"
#include "base/text.h"
#include "state/conflicts.h"

#define CUT_MARK "... (cut)"
#define LARGE_BYTES (1024 * 1024)

StaticAssertDecl(CONFLICT_KINDS <= STATS_CONFLICT_KINDS, "each kind of conflict needs a counter");

void
conflict_log_init(ConflictLog *conflict_log)
{
	initStringInfo(&conflict_log->entries);
	conflict_log_reset(conflict_log);
}

void
conflict_log_free(ConflictLog *conflict_log)
{
	pfree(conflict_log->entries.data);
}

void
conflict_log_reset(ConflictLog *conflict_log)
{
	*conflict_log = (ConflictLog){.entries = conflict_log->entries};
	resetStringInfo(&conflict_log->entries);
}

void
conflict_log_count(ConflictLog *conflict_log, ConflictKind kind)
{
	conflict_log->unsent[kind]++;
}

json_t *
conflict_log_value(const RelMapEntry *rel, const char *encoding, const char *text)
{
	int most = rel_logged_bytes(rel);
	bool cut = text != NULL && strnlen(text, most + 1) > (size_t) most;
	scoped_text char *start = NULL;
	scoped_text char *converted = NULL;
	json_t *value;

	if (text == NULL || (!cut && encoding == NULL))
		return text_to_json(text);
	start = psprintf("%.*s%s", encoding == NULL ? text_clip(text, most) : most, text,
					 cut ? CUT_MARK : "");
	converted = encoding_to_utf8(encoding, start);
	value = text_to_json(converted);
	return value;
}

/* Values that the WAL lacks are left out, and so are excluded columns. */
static json_t *
row_to_json(const RelMapEntry *rel, const Value *row)
{
	const Relation *relation = rel->relation;
	json_t *object = row != NULL ? json_object() : json_null();

	for (int i = 0; row != NULL && i < relation->column_count; i++)
	{
		const char *name = mapping_target_column(&rel->config, rel->names[i]);

		if (row[i].length != VALUE_ABSENT && name != NULL &&
			!(rel_may_lack(rel, &relation->columns[i]) && table_column(rel->table, name) == NULL))
			json_object_set_new(object, relation->columns[i].name,
								conflict_log_value(rel, rel->table->run_as.encoding, row[i].text));
	}
	return object;
}

json_t *
conflict_log_key(const Item *item)
{
	const RelMapEntry *rel = item->rel;
	const Value *row = change_key_row(item->change);
	json_t *key = row != NULL && rel->matched_count > 0 ? json_object() : json_null();

	for (int i = 0; row != NULL && i < rel->matched_count; i++)
	{
		int source = rel->matched[i];

		if (row[source].length != VALUE_ABSENT)
			json_object_set_new(
				key, rel->relation->columns[source].name,
				conflict_log_value(rel, rel->table->run_as.encoding, row[source].text));
	}
	return key;
}

static int
append_json(const char *buffer, size_t size, void *out)
{
	appendBinaryStringInfo(out, buffer, (int) size);
	return 0;
}

void
conflict_log_add(ConflictLog *conflict_log, ConflictEntry entry)
{
	const Transaction *transaction = entry.transaction;
	json_auto_t *object =
		json_pack("{s:s,s:s,s:s,s:o*,s:o*,s:s*,s:o}", "conflict", conflict_name(entry.kind),
				  "resolution", entry.resolution, "lsn", lsn_format(transaction->lsn).text,
				  "target_row", entry.target_row, "columns", entry.columns, "sqlstate",
				  entry.sqlstate, "message", text_to_json(entry.message));

	if (entry.item != NULL)
	{
		const Change *change = entry.item->change;

		json_object_set_new(object, "xid", json_integer(transaction->xid));
		json_object_set_new(object, "commit_time",
							json_string(clock_format(transaction->time).text));
		json_object_set_new(object, "op", json_string(change_op_name(change->op)));
		json_object_set_new(object, "schema_name", text_to_json(change->relation->table.schema));
		json_object_set_new(object, "table_name", text_to_json(change->relation->table.name));
		json_object_set_new(object, "key", conflict_log_key(entry.item));
		json_object_set_new(object, "new_row", row_to_json(entry.item->rel, change->new_row));
		json_object_set_new(object, "old_row", row_to_json(entry.item->rel, change->old_row));
	}
	appendStringInfoChar(&conflict_log->entries, conflict_log->entries.len == 0 ? '[' : ',');
	json_dump_callback(object, append_json, &conflict_log->entries, JSON_COMPACT);
	conflict_log_count(conflict_log, entry.kind);
}

bool
conflict_log_is_large(const ConflictLog *conflict_log)
{
	return conflict_log->entries.len >= LARGE_BYTES;
}

bool
conflict_log_send(ConflictLog *conflict_log, Pipeline *pipeline, const char *name, Error *error)
{
	StringInfoData entries = conflict_log->entries;
	scoped_string(kinds);
	scoped_string(counts);
	bool ok;

	/* Sending can drain the pipeline, whose results then add to the conflict log. */
	initStringInfo(&conflict_log->entries);
	for (ConflictKind kind = 0; kind < CONFLICT_KINDS; kind++)
	{
		if (conflict_log->unsent[kind] == 0)
			continue;
		sql_array_add(&kinds, conflict_name(kind));
		sql_array_add(&counts, text_number(conflict_log->unsent[kind]).text);
		conflict_log->sent[kind] += conflict_log->unsent[kind];
		conflict_log->unsent[kind] = 0;
	}
	appendStringInfoString(&entries, entries.len == 0 ? "[]" : "]");
	ok = kinds.len == 0 ||
		 (pipeline_send(pipeline, conflicts_insert_sql,
						TEXT_PARAMS(name, entries.data, sql_array(&kinds), sql_array(&counts)),
						NO_REPLY, error) &&
		  pipeline_drain(pipeline, error));
	pfree(entries.data);
	return ok;
}

void
conflict_log_keep(ConflictLog *conflict_log, Stats *stats)
{
	for (ConflictKind kind = 0; kind < CONFLICT_KINDS; kind++)
	{
		if (conflict_log->sent[kind] > 0)
			stats->conflicts[kind] += conflict_log->sent[kind];
	}
	conflict_log_reset(conflict_log);
}
