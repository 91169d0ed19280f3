#include "postgres_fe.h"

#include "feed/follow.h"
#include "feed/withheld.h"

static bool
check_table(Feed *feed, const ListedTable *table, Error *error)
{
	FeedEntry *entry = feed_entry(feed, table->oid);
	const Definition *known = entry->table != NULL ? entry->table->definition : NULL;

	if (withheld_of(known) == NULL || patterns_match(&feed->spec->tables, table->lineage))
		return true;
	return withheld_check_listed(
		known, table, "To take it into the feed, start once with the table's name as an argument.",
		error);
}

bool
withheld_check(Feed *feed, const Listing *listing, Error *error)
{
	foreach_item (table, listing->tables, feed->source != NULL ? listing->count : 0)
	{
		if (table->definition != NULL && !check_table(feed, table, error))
			return false;
	}
	return true;
}

/* A look would find a released column too, but passes over a table whose DDL is on its way. */
static void
note_table(Feed *feed, const ListedTable *table)
{
	FeedEntry *entry = feed_entry(feed, table->oid);
	Definition *today = follow_narrow(feed, table);

	json_object_set_new(feed->at_start, text_number(table->oid).text, today);
	if (entry->table == NULL || !follow_can_copy(feed, entry, CAUSE_OWN))
		return;
	foreach_json (column, json_object_get(today, "columns"))
	{
		if (withheld_find(entry->table->definition, field_number(column, "number")) != NULL)
			follow_doubt(feed, entry, DOUBT_VALUES, CAUSE_OWN);
	}
}

bool
withheld_start(Feed *feed, Error *error)
{
	const Mapping *mapping = &feed->spec->mapping;
	scoped(listing_free) Listing listing = {0};

	json_object_clear(feed->at_start);
	json_object_clear(feed->once_excluded);
	if (feed->source == NULL)
		return true;
	foreach_item (entry, feed->entries, feed->entry_count)
	{
		if ((*entry)->table != NULL)
			withheld_gather_names((*entry)->table->definition, feed->once_excluded);
	}
	if (json_object_size(feed->once_excluded) == 0 && !mapping_excludes_columns(mapping))
		return true;
	if (!mapping_list_definitions(feed->source, mapping, &listing, error) ||
		!withheld_check(feed, &listing, error))
		return false;
	foreach_item (table, listing.tables, listing.count)
	{
		if (table->definition != NULL)
			note_table(feed, table);
	}
	return true;
}

static const Definition *
at_start(const Feed *feed, Oid table)
{
	return json_object_get(feed->at_start, text_number(table).text);
}

bool
withheld_from_record(const Feed *feed, Definition *definition, Lineage lineage,
					 const json_t *column, bool added)
{
	WithheldStart start = {.mapping = &feed->spec->mapping,
						   .definition = at_start(feed, (Oid) field_number(definition, "oid")),
						   .once_excluded = feed->once_excluded,
						   .guesses = feed->source != NULL};

	return withheld_note_column(&start, definition, lineage, column, added);
}

/* pgoutput's numbers are those of today's catalog, and wrong where a column list has held. */
bool
withheld_describe(Feed *feed, FeedEntry *entry, Relation *relation, Error *error)
{
	WithheldViews views = {.known = entry->table != NULL ? entry->table->definition : NULL,
						   .start = at_start(feed, entry->oid),
						   .numbered = feed->tables.decoder != DECODER_PGOUTPUT,
						   .recorded = feed->tables.follows_ddl};
	bool any = feed->source != NULL &&
			   (withheld_of(views.known) != NULL || withheld_of(views.start) != NULL);
	json_auto_t *today = NULL;

	if (any && !views.numbered && !definition_load(feed->source, entry->oid, &today, error))
		return false;
	views.today = today;
	feed_forget_description(entry);
	entry->described = relation_retain(relation);
	entry->shown =
		any ? withheld_show(relation, &views, &entry->sources) : relation_retain(relation);
	if (entry->shown->unsure)
		follow_doubt(feed, entry, DOUBT_VALUES, CAUSE_OWN);
	return true;
}
