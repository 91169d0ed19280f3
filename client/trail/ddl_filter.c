/*
 * What capture does with a record of DDL replication.
 */
#include "postgres_fe.h"

#include "schema/ddl_mapping.h"
#include "schema/follow/record.h"
#include "trail/writer.h"

static void
note_table(TrailTables *trail_tables, const Mapping *mapping, const json_t *change, Arena *arena)
{
	const Description *after = json_object_get(change, "after");
	Oid oid = (Oid) desc_int(after, "id");

	if (!desc_is_leaf(after))
		return;
	if (record_needs_copy(change, mapping, arena, trail_tables->decoder == DECODER_PGOUTPUT))
		trail_tables_want(trail_tables, oid);
	else if (!ddl_mapping_takes(mapping, arena, after))
	{
		if (trail_tables_get(trail_tables, oid) == IN_TRAIL_WHOLE)
			trail_tables_set(trail_tables, oid, IN_TRAIL_LAPSED);
	}
	else if (json_object_get(change, "before") == NULL)
		trail_tables_set(trail_tables, oid, IN_TRAIL_WHOLE);
}

/* A table that is renamed into the mapping is left to its copy, which brings its schema. */
static bool
is_kept(const Mapping *mapping, const json_t *change, Arena *arena)
{
	const Description *before = json_object_get(change, "before");
	json_auto_t *local = ddl_mapping_object(
		mapping, arena, before != NULL ? before : json_object_get(change, "after"));
	bool kept = local != NULL && !desc_flag(local, "dangling");

	return kept;
}

static void
replace_body(Change *record, const json_t *body, Arena *arena)
{
	const Relation *relation = record->relation;
	Value *row = arena_array(arena, Value, relation->column_count);
	char *text = json_dumps(body, JSON_COMPACT);

	memcpy(row, record->new_row, sizeof(Value) * relation->column_count);
	row[relation_column(relation, "body")] =
		(Value){arena_strdup(arena, text), (int32) strlen(text)};
	record->new_row = row;
	free(text);
}

bool
ddl_filter_record(TrailTables *trail_tables, const Mapping *mapping, Change *record, Lsn lsn,
				  Arena *arena, Error *error)
{
	json_auto_t *body = record_parse(record, error);
	json_t *changes = json_object_get(body, "changes");
	Oid rewritten = (Oid) desc_int(body, "rewritten");
	bool altered = false;

	if (body == NULL || (trail_tables->bindings != NULL &&
						 !record_bind_tables(record, lsn, mapping, trail_tables->bindings,
											 &trail_tables->changed, error)))
		return false;
	if (trail_tables_get(trail_tables, rewritten) == IN_TRAIL_WHOLE)
		trail_tables_want(trail_tables, rewritten);
	for (size_t i = json_array_size(changes); i-- > 0;)
	{
		note_table(trail_tables, mapping, json_array_get(changes, i), arena);
		if (is_kept(mapping, json_array_get(changes, i), arena))
			continue;
		json_array_remove(changes, i);
		altered = true;
	}
	if (altered)
		replace_body(record, body, arena);
	return true;
}
