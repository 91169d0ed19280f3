/*
 * Holds the layouts of the source's tables against their notes.
 */
#include "postgres_fe.h"

#include "base/text.h"
#include "schema/follow/missed.h"
#include "state/notes.h"

static int
compare_suspects(const void *left, const void *right)
{
	Oid a = ((const Suspect *) left)->oid;
	Oid b = ((const Suspect *) right)->oid;

	return (a > b) - (a < b);
}

Suspect *
inspection_suspect(const Inspection *self, Oid table)
{
	Suspect key = {.oid = table};

	return self->count > 0
			   ? bsearch(&key, self->suspects, self->count, sizeof(Suspect), compare_suspects)
			   : NULL;
}

const ListedTable *
inspection_listed(const Inspection *self, Oid table)
{
	return hash_get(self->listed, &table, sizeof(table));
}

Oid
suspect_root(const Inspection *self, const Suspect *suspect)
{
	const Suspect *parent = inspection_suspect(self, layout_parent(suspect->layout, 0));

	return parent != NULL ? suspect_root(self, parent) : suspect->oid;
}

Lineage
suspect_lineage(Inspection *self, const Suspect *suspect)
{
	Oid oid = layout_parent(layout_of(suspect->note), 0);
	const Suspect *parent = inspection_suspect(self, oid);
	const ListedTable *listed = inspection_listed(self, oid);
	TableName own = layout_name(layout_of(suspect->note));
	Lineage above = {0};
	TableName *names;

	if (parent != NULL && layout_is_partitioned(layout_of(parent->note)))
		above = suspect_lineage(self, parent);
	else if (listed != NULL && listed->partitioned)
		above = listed->lineage;
	names = arena_array(&self->arena, TableName, above.count + 1);
	names[0] =
		(TableName){arena_strdup(&self->arena, own.schema), arena_strdup(&self->arena, own.name)};
	for (int i = 0; i < above.count; i++)
		names[i + 1] = above.names[i];
	return (Lineage){above.count + 1, names};
}

bool
suspect_note(Inspection *self, Suspect *suspect, Layout *layout, json_t *unfinished, Error *error)
{
	json_t *note =
		json_pack("{so ss sb sO*}", "layout", layout, "lsn", lsn_format(self->lsn).text, "mended",
				  1, "unfinished", json_object_size(unfinished) > 0 ? unfinished : NULL);

	self->search->progressed |= !json_equal(layout, layout_of(suspect->note));
	json_decref(suspect->note);
	suspect->note = json_incref(note);
	return layout_note_write(self->target, self->search->name, suspect->oid, note, error);
}

static const char *
layout_text(const PGresult *layouts, Oid table)
{
	for (int row = 0; row < PQntuples(layouts); row++)
	{
		if (result_int(layouts, row, 0) == table)
			return result_text(layouts, row, 1);
	}
	return NULL;
}

/* Whether the target has the table, or is to get it. */
static bool
matters(const Inspection *self, const Suspect *table)
{
	const Mapping *mapping = self->search->mapping;
	TableName noted = layout_name(layout_of(table->note));

	/* An extension's script alters its tables on the target too. */
	if (table->layout != NULL && (table->listed == NULL || table->listed->in_extension))
		return false;
	if (layout_is_partitioned(layout_of(table->note)))
		return (table->listed != NULL && table->listed->included) ||
			   mapping_includes(mapping, (Lineage){1, &noted});
	if (table->tracked == NULL || table->tracked->status != TABLE_IGNORED)
		return table->tracked != NULL;

	/* It went while it waited for a copy. */
	return table->layout == NULL && tracked_has_rows(table->tracked) &&
		   mapping_includes(mapping, table->tracked->lineage);
}

static bool
differs(const Inspection *self, const Suspect *table)
{
	const Layout *noted = layout_of(table->note);

	return table->layout == NULL || desc_flag(table->note, "broken") ||
		   desc_flag(table->note, "unfinished") || layout_differs(noted, table->layout) ||
		   (!self->search->recorded && layout_access_differs(noted, table->layout));
}

/* For a table that is no suspect. */
static bool
needs_new_note(const Inspection *self, const Suspect *table)
{
	if (table->note == NULL || desc_flag(table->note, "partial"))
		return true;

	/* Or an earlier VACUUM FULL and later DDL would together pass for a rewrite. */
	return !self->search->recorded && !json_equal(layout_of(table->note), table->layout) &&
		   (!differs(self, table) || table->tracked == NULL || !tracked_has_rows(table->tracked));
}

/* "oids" is an array. */
static bool
examine_chunk(Inspection *self, const char *oids, bool writes, Error *error)
{
	const MissedSearch *search = self->search;
	scoped_result PGresult *notes =
		object_notes_get(self->target, search->name, NOTE_LAYOUT, oids, error);
	scoped_result PGresult *layouts =
		notes != NULL ? layouts_read(search->source, oids, error) : NULL;
	scoped(sql_rows_free) SqlRows renewed = {0};
	scoped_string(gone);
	bool renews = false;

	if (layouts == NULL || !layouts_read_lsn(search->source, &self->lsn, error))
		return false;
	for (int row = 0; row < PQntuples(notes); row++)
	{
		Oid oid = (Oid) result_int(notes, row, 0);
		const char *layout = layout_text(layouts, oid);
		Suspect table = {.oid = oid,
						 .note = json_loads(PQgetvalue(notes, row, 1), 0, NULL),
						 .layout = layout != NULL ? json_loads(layout, 0, NULL) : NULL,
						 .listed = inspection_listed(self, oid),
						 .tracked = tracked_find(&self->tracked, oid)};

		/* After a restore the same OIDs are given out again. So it is taken for one table dropped,
		 * and one new. */
		if (search->forked && table.listed != NULL && layout_of(table.note) != NULL &&
			!table_name_equal(layout_name(layout_of(table.note)), table.listed->table))
		{
			json_decref(table.layout);
			table.layout = NULL;
			table.listed = NULL;
			*hash_put(self->listed, &oid, sizeof(oid)) = NULL;
		}
		if (layout_of(table.note) != NULL && !desc_flag(table.note, "partial") &&
			matters(self, &table) && differs(self, &table))
		{
			self->suspects = pg_realloc(self->suspects, sizeof(Suspect) * (self->count + 1));
			self->suspects[self->count++] = table;
			continue;
		}
		if (layout == NULL)
			sql_array_add(&gone, result_text(notes, row, 0));
		else if (needs_new_note(self, &table))
		{
			layout_notes_add(&renewed, result_text(notes, row, 0), layout, self->lsn);
			renews = true;
		}
		json_decref(table.note);
		json_decref(table.layout);
	}
	return !writes || ((!renews || object_notes_set(self->target, search->name, NOTE_LAYOUT,
													sql_column(&renewed, 0),
													sql_column(&renewed, 1), error)) &&
					   (gone.len == 0 || object_notes_set(self->target, search->name, NOTE_LAYOUT,
														  sql_array(&gone), NULL, error)));
}

/* The tables that the source has, and those that only have a note. */
static bool
examine_all(Inspection *self, bool writes, Error *error)
{
	scoped_result PGresult *noted =
		object_notes_list(self->target, self->search->name, NOTE_LAYOUT, "", PG_INT32_MAX, error);
	scoped_result PGresult *chunks = NULL;
	scoped_string(listed);
	bool ok;

	foreach_item (table, self->listing.tables, self->listing.count)
		sql_array_add(&listed, text_number(table->oid).text);
	if (noted != NULL)
		chunks = conn_select(
			self->target, error,
			"SELECT array_agg(oid) FROM (SELECT oid, row_number() OVER () FROM (SELECT DISTINCT unnest($1::oid[] || $2::oid[])) u (oid)) t"
			" GROUP BY row_number / " CppAsString2(LAYOUTS_PER_QUERY),
			sql_array(&listed), result_text(noted, 0, 0));
	ok = chunks != NULL;
	for (int row = 0; ok && row < PQntuples(chunks); row++)
		ok = examine_chunk(self, result_text(chunks, row, 0), writes, error);
	return ok;
}

bool
inspection_load(Inspection *self, bool writes, Error *error)
{
	const MissedSearch *search = self->search;

	self->listed = hash_create();
	if (!tracked_load(self->target, search->name, &self->tracked, error) ||
		!mapping_list_tables(search->source, search->mapping, &self->listing, error))
		return false;
	foreach_item (table, self->listing.tables, self->listing.count)
		*hash_put(self->listed, &table->oid, sizeof(Oid)) = table;
	if (!examine_all(self, writes, error))
		return false;
	if (self->count > 0)
		qsort(self->suspects, self->count, sizeof(Suspect), compare_suspects);
	return true;
}

void
inspection_free(Inspection *self)
{
	foreach_item (suspect, self->suspects, self->count)
	{
		json_decref(suspect->note);
		json_decref(suspect->layout);
	}
	pg_free(self->suspects);
	if (self->listed != NULL)
		hash_free(self->listed, NULL);
	listing_free(&self->listing);
	tracked_free(&self->tracked);
	arena_free(&self->arena);
}
