/*
 * From the catalog. It shows the DDL that the stream does not: all of it without a recorder, until
 * a table's next change, and a drop, a rewrite or a renamed label for ever.
 *
 * The stream may be behind what a look shows. So that is followed only when the stream has passed
 * the look, and only for tables of which it has shown no DDL meanwhile.
 */
#include "postgres_fe.h"

#include "base/log.h"
#include "feed/follow.h"
#include "feed/withheld.h"
#include "schema/follow/ddl.h"
#include "stream/publication.h"
#include "stream/slot.h"

#define LEAST_PAUSE MICROS_PER_SECOND

/* A look takes at most one part in so many of the time. */
#define PAUSE_FACTOR 50

/* With that of ddl_read_digest, it changes with all that "marks" and "spelling" depend on. */
static const char keys_digest_query[] =
	"SELECT concat_ws(' ', (SELECT sum(hashtext(indrelid || ' ' || indkey::text)) FROM pg_index"
	"  JOIN pg_class c ON c.oid = indrelid WHERE (indisprimary OR indisreplident) AND relpersistence <> 't'),"
	" (SELECT sum(oid::int8 * ascii(relreplident::text)) FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't'),"
	" (SELECT sum(xmin::text::int8) FROM pg_enum))";

static bool
is_copied(const ListedTable *table, const char *column)
{
	foreach_item (listed, table->columns, table->column_count)
	{
		if (strcmp(listed->name, column) == 0)
			return true;
	}
	return !table->offered;
}

Definition *
follow_narrow(const Feed *feed, const ListedTable *table)
{
	Definition *definition = json_deep_copy(table->definition);
	json_t *columns = json_object_get(definition, "columns");
	TablePlan plan = mapping_plan(&feed->spec->mapping, table->lineage);

	for (size_t i = json_array_size(columns); i-- > 0;)
	{
		const json_t *column = json_array_get(columns, i);
		const char *name = field_text(column, "name");
		bool withheld = name_list_find(&table->withheld, name) >= 0;

		if (withheld)
			withheld_add(definition, column, &plan);
		if (withheld || !is_copied(table, name) ||
			!follow_streams_column(feed, definition, table->lineage, column))
			json_array_remove(columns, i);
	}
	return definition;
}

static bool
same_field(const json_t *a, const json_t *b, const char *field)
{
	return json_equal(json_object_get(a, field), json_object_get(b, field));
}

/* Changes that were written may have had a column that has taken the name of another. */
static void
mark_filled(const Feed *feed, const Definition *known, Definition *today, Lineage lineage)
{
	const Subset *subset = mapping_subset(&feed->spec->mapping, lineage);

	/* Without numbers, a new column may have been taken for an excluded one. */
	if (feed->tables.decoder == DECODER_PGOUTPUT && json_object_get(known, "withheld") != NULL)
		return;
	foreach_json (column, json_object_get(today, "columns"))
	{
		const char *name = field_text(column, "name");

		if (field_number(column, "number") > field_number(known, "width") &&
			withheld_find(known, field_number(column, "number")) == NULL &&
			same_field(known, today, "file") && !field_flag(column, "generated") &&
			definition_column_named(known, name) == NULL && subset_mask(subset, name) == NULL)
			json_add(column, "{sb}", "filled", true);
	}
}

/* Where no DDL has touched its columns, they stay as the stream has shown them. */
static Definition *
refresh(const Definition *known, Definition *today)
{
	Definition *definition = json_deep_copy(known);

	json_add(definition, "{sO sO sO*}", "schema", json_object_get(today, "schema"), "table",
			 json_object_get(today, "table"), "file", json_object_get(today, "file"));
	foreach_json (column, json_object_get(definition, "columns"))
	{
		const json_t *now = definition_column(today, field_number(column, "number"));

		json_add(column, "{sO* sO*}", "labels", json_object_get(now, "labels"), "spelling",
				 json_object_get(now, "spelling"));
	}
	json_decref(today);
	return definition;
}

static bool
withholds_same(const Definition *a, const Definition *b)
{
	return json_object_get(a, "withheld") == json_object_get(b, "withheld") ||
		   same_field(a, b, "withheld");
}

/* The server does not let a table of a publication become unlogged, and a recorder would tell. */
static bool
may_have_been_unlogged(const Feed *feed, const Definition *known, const Definition *today)
{
	return feed->source != NULL && !feed->tables.follows_ddl &&
		   feed->tables.decoder != DECODER_PGOUTPUT && field_flag(today, "hides_rewrite") &&
		   json_object_get(known, "file") != NULL && !same_field(known, today, "file");
}

/* TRUNCATE and VACUUM FULL give a table another file too, but leave its marks alone. */
static void
follow_known(Feed *feed, FeedEntry *entry, const ListedTable *table)
{
	const Definition *known = entry->table->definition;
	Definition *today = follow_narrow(feed, table);
	bool rewritten = json_object_get(known, "marks") != NULL &&
					 !same_field(known, today, "marks") && !same_field(known, today, "file");
	bool suspect = !rewritten && may_have_been_unlogged(feed, known, today);

	if (same_field(known, today, "marks") && withholds_same(known, today))
		today = refresh(known, today);
	else
	{
		mark_filled(feed, known, today, table->lineage);
		json_add(today, "{sO*}", "empty", json_object_get(known, "empty"));
	}
	if (json_equal(known, today))
		json_decref(today);
	else if (suspect)
		follow_alter(feed, entry, today, DOUBT_VALUES, CAUSE_UNKEYED);
	else
		follow_alter(feed, entry, today, rewritten && !entry->empty ? DOUBT_KEYS : DOUBT_NONE,
					 CAUSE_OWN);
}

static void
follow_listed(Feed *feed, FeedEntry *entry, const ListedTable *table)
{
	json_object_del(feed->at_start, text_number(table->oid).text);
	if (table->offered && (feed->source != NULL || feed_copies(feed, table->oid)))
	{
		follow_reload(feed, entry, follow_narrow(feed, table));
		return;
	}
	if (entry->table == NULL && !follow_can_copy(feed, entry, CAUSE_OWN))
		follow_create(feed, entry, follow_narrow(feed, table));
	else if (entry->table == NULL || trail_tables_get(&feed->tables, entry->oid) == IN_TRAIL_LAPSED)
		follow_doubt(feed, entry, DOUBT_KEYS, CAUSE_OWN);
	if (trail_tables_get(&feed->tables, entry->oid) == IN_TRAIL_LAPSED)
		trail_tables_set(&feed->tables, entry->oid, IN_TRAIL_WHOLE);
	if (entry->table != NULL)
		follow_known(feed, entry, table);
}

/* One that the config has left out stays with the consumers while it has its name. */
static bool
has_gone(const FeedEntry *entry, const ListedTable *table)
{
	return table == NULL ||
		   (!table->included && !table_name_equal(table->table, entry->table->relation->table));
}

static bool
drop_gone(Feed *feed, const Listing *listing, uint64 since, Lsn lsn, WallTime time, Error *error)
{
	Hash *listed = hash_create();
	bool ok = true;

	foreach_item (table, listing->tables, listing->count)
		*hash_put(listed, &table->oid, sizeof(Oid)) = table;
	for (int i = 0; ok && i < feed->entry_count; i++)
	{
		FeedEntry *entry = feed->entries[i];

		if (entry->table == NULL || entry->version > since ||
			!has_gone(entry, hash_get(listed, &entry->oid, sizeof(Oid))))
			continue;
		feed_begin(feed, lsn, 0, time);
		follow_drop(feed, entry);
		ok = feed_end(feed, error) && feed_commit_if_due(feed, false, error);
	}
	hash_free(listed, NULL);
	return ok;
}

/* Each table is a group of its own, since there may be more than one commit can take. */
bool
follow_catalog(Feed *feed, const Listing *listing, uint64 since, Lsn lsn, WallTime time,
			   bool *missed, Error *error)
{
	*missed = feed->version > since;
	if (!withheld_check(feed, listing, error) || !follow_check_topics(feed, listing, error) ||
		!drop_gone(feed, listing, since, lsn, time, error))
		return false;
	json_object_clear(feed->once_excluded);
	foreach_item (table, listing->tables, listing->count)
	{
		FeedEntry *entry = table->definition != NULL ? feed_entry(feed, table->oid) : NULL;

		if (entry == NULL || entry->version > since)
			continue;
		feed_begin(feed, lsn, 0, time);
		follow_listed(feed, entry, table);
		if (!feed_end(feed, error) || !feed_commit_if_due(feed, false, error))
			return false;
	}
	return true;
}

static bool
read_digest(Conn *source, char **digest, Error *error)
{
	scoped_text char *layouts = NULL;
	scoped_text char *keys = NULL;

	if (!ddl_read_digest(source, false, &layouts, error) ||
		!result_copy(conn_select(source, error, keys_digest_query), &keys))
		return false;
	*digest = psprintf("%s %s", layouts, keys);
	return true;
}

static bool
read_catalog(Look *look, const Feed *feed, Error *error)
{
	Conn *source = feed->source;
	scoped_text char *digest = NULL;

	if (!read_digest(source, &digest, error))
		return false;
	if (look->digest != NULL && strcmp(digest, look->digest) == 0)
		return true;
	pg_free(look->digest);
	look->digest = pg_strdup(digest);
	look->version = feed->version;
	return mapping_list_definitions(source, &feed->spec->mapping, &look->listing, error) &&
		   source_now(source, &look->ripe_at, error);
}

bool
look_at_unkeyed(Feed *feed, Error *error)
{
	PublicationRules rules = {.name = feed->spec->name, .mapping = &feed->spec->mapping};
	scoped_result PGresult *counts = NULL;
	char *oids;
	char *numbers;

	if (feed->tables.decoder != DECODER_PGOUTPUT)
		return true;
	counts = publication_count_unpublished(feed->source, &rules, error);
	if (counts == NULL)
		return false;
	oids = PQgetvalue(counts, 0, 0);
	numbers = PQgetvalue(counts, 0, 1);
	while (*(oids += strspn(oids, "{},\"")) != '\0')
	{
		FeedEntry *entry = feed_entry(feed, (Oid) strtoul(oids, &oids, 10));
		int64 updates = strtoll(numbers + strspn(numbers, "{},\""), &numbers, 10) + 1;

		if (updates != entry->updates && entry->table != NULL)
			follow_doubt(feed, entry, DOUBT_VALUES, CAUSE_UNKEYED);
		entry->updates = updates;
	}
	return true;
}

bool
look_around(Look *look, Feed *feed, Error *error)
{
	int64 start = clock_steady();
	bool missed;

	if (look->ripe_at == LSN_NONE && start >= look->next)
	{
		if (!read_catalog(look, feed, error) || !look_at_unkeyed(feed, error))
			return false;
		look->next = start + Max(LEAST_PAUSE, (clock_steady() - start) * PAUSE_FACTOR);
	}
	if (look->ripe_at == LSN_NONE || feed->position < look->ripe_at)
		return true;
	if (feed->outlet->unsettled && !feed->outlet->settle(feed->outlet, error))
		return false;
	if (!follow_catalog(feed, &look->listing, look->version, feed->position, clock_wall(), &missed,
						error))
		return false;
	listing_free(&look->listing);
	look->listing = (Listing){0};
	look->ripe_at = LSN_NONE;
	if (missed)
		look->digest[0] = '\0';

	/* A file could not get the same lines again after a crash. */
	return json_object_size(feed->unstored) == 0 || feed_commit(feed, error);
}

void
look_end(Look *look)
{
	pg_free(look->digest);
	listing_free(&look->listing);
}
