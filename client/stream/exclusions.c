#include "postgres_fe.h"

#include "stream/exclusions.h"
#include "stream/slot.h"

#define RELEASE_HINT "To have its values after all, take it out again after that run."

static json_t *
part_of(const Bindings *bindings, const char *part)
{
	return json_object_get(json_object_get(bindings, "withheld"), part);
}

static Definition *
find_definition(const json_t *definitions, Oid table)
{
	return json_object_get(definitions, text_number(table).text);
}

bool
exclusions_exist(const Bindings *bindings)
{
	return json_object_get(bindings, "withheld") != NULL;
}

bool
exclusions_are_earlier(const Bindings *bindings, Lsn lsn)
{
	return lsn <= lsn_from(json_string_value(part_of(bindings, "until")));
}

bool
exclusions_view(const Bindings *bindings, Oid table, bool earlier, WithheldViews *views)
{
	const Definition *latest = find_definition(part_of(bindings, "tables"), table);

	views->known = earlier ? find_definition(part_of(bindings, "earlier"), table) : latest;
	views->start = earlier ? latest : NULL;
	return withheld_of(views->known) != NULL || withheld_of(views->start) != NULL;
}

static void
show_column(Definition *definition, const json_t *column)
{
	json_array_append_new(json_object_get(definition, "columns"),
						  json_pack("{sO sO}", "number", json_object_get(column, "number"), "name",
									json_object_get(column, "name")));
}

/* From a listing with definitions and withheld columns. */
static Definition *
shorten(const Mapping *mapping, const ListedTable *table)
{
	Definition *definition = json_pack("{s[]}", "columns");
	TablePlan plan = mapping_plan(mapping, table->lineage);

	foreach_json (column, json_object_get(table->definition, "columns"))
	{
		if (name_list_find(&table->withheld, field_text(column, "name")) >= 0)
			withheld_add(definition, column, &plan);
		else
			show_column(definition, column);
	}
	return definition;
}

/* Gives a definition the other's withheld column, unless it has that. */
static void
adopt_withheld(Definition *definition, const Definition *other, int64 number)
{
	if (withheld_find(definition, number) != NULL)
		return;
	if (withheld_of(definition) == NULL)
		json_object_set_new(definition, "withheld", json_object());
	json_object_set_new(withheld_of(definition), text_number(number).text,
						json_copy(withheld_find(other, number)));
}

static void
drop_unconcerned(json_t *definitions)
{
	const char *oid;
	Definition *definition;
	void *next;

	json_object_foreach_safe (definitions, next, oid, definition)
	{
		if (json_object_size(withheld_of(definition)) == 0)
			json_object_del(definitions, oid);
	}
}

bool
exclusions_pass(Bindings *bindings, Lsn position)
{
	json_t *memory = json_object_get(bindings, "withheld");

	if (part_of(bindings, "until") == NULL || exclusions_are_earlier(bindings, position + 1))
		return false;
	json_object_del(memory, "until");
	json_object_del(memory, "earlier");
	json_object_del(memory, "once");
	drop_unconcerned(part_of(bindings, "tables"));
	return true;
}

bool
exclusions_check_table(const Bindings *bindings, const Mapping *mapping, Lineage lineage,
					   const Table *table, Error *error)
{
	const Definition *known = find_definition(part_of(bindings, "tables"), table->oid);
	TablePlan plan = mapping_plan(mapping, lineage);

	foreach_item (column, table->columns, known != NULL ? table->column_count : 0)
	{
		Column found = {column->name, .number = column->number, .generated = column->generated};

		if (!withheld_check_column(known, lineage, &plan.exclude_columns, &found, RELEASE_HINT,
								   error))
			return false;
	}
	return true;
}

void
exclusions_learn(Bindings *bindings, const Mapping *mapping, const Listing *listing)
{
	json_t *tables = part_of(bindings, "tables");

	foreach_item (table, listing->tables, tables != NULL ? listing->count : 0)
	{
		if (table->definition != NULL &&
			(table->withheld.count > 0 || find_definition(tables, table->oid) != NULL))
			json_object_set_new(tables, text_number(table->oid).text, shorten(mapping, table));
	}
}

/*
 * Records of DDL.
 */

static void
follow_columns(const WithheldStart *start, Definition *definition, RecordedTable table,
			   bool earlier)
{
	foreach_json (column, table.columns)
	{
		int64 number = field_number(column, "number");
		bool added = field_flag(column, "added");

		definition_remove_column(definition, number);
		if (field_flag(column, "dropped"))
			continue;
		if (!withheld_note_column(start, definition, table.lineage, column, added))
			show_column(definition, column);
		else if (added && !earlier && field_flag(withheld_find(definition, number), "derived"))
			json_add(withheld_find(definition, number), "{sb}", "guessed", true);
	}
}

/* A column may have been excluded only between two starts, as in a partition that was detached. */
static void
carry_over(json_t *tables, Oid table, const Definition *earlier)
{
	Definition *latest = find_definition(tables, table);
	const char *key;
	json_t *withheld;

	if (latest == NULL)
		json_object_set_new(tables, text_number(table).text, json_deep_copy(earlier));
	json_object_foreach (latest != NULL ? withheld_of(earlier) : NULL, key, withheld)
	{
		int64 number = strtoll(key, NULL, 10);

		if (definition_column(latest, number) == NULL)
			continue;
		definition_remove_column(latest, number);
		adopt_withheld(latest, earlier, number);
	}
}

bool
exclusions_follow(Bindings *bindings, const Mapping *mapping, RecordedTable table)
{
	bool earlier = exclusions_are_earlier(bindings, table.lsn);
	json_t *tables = part_of(bindings, "tables");
	json_t *definitions = earlier ? part_of(bindings, "earlier") : tables;
	const Definition *known = find_definition(definitions, table.oid);
	WithheldStart start = {.mapping = mapping,
						   .definition = earlier ? find_definition(tables, table.oid) : NULL,
						   .once_excluded = earlier ? part_of(bindings, "once") : NULL,
						   .guesses = true};
	json_auto_t *definition = known != NULL ? json_deep_copy(known) : json_pack("{s[]}", "columns");

	if (definitions == NULL || field_flag(known, "mixed"))
		return false;
	follow_columns(&start, definition, table, earlier);
	if (known != NULL ? json_equal(known, definition) : withheld_of(definition) == NULL)
		return false;
	json_object_set(definitions, text_number(table.oid).text, definition);
	if (earlier)
		carry_over(tables, table.oid, definition);
	return true;
}

void
exclusions_forget_guesses(Bindings *bindings)
{
	const char *oid;
	Definition *definition;

	json_object_foreach (part_of(bindings, "tables"), oid, definition)
	{
		const char *number;
		json_t *withheld;
		void *next;

		json_object_foreach_safe (withheld_of(definition), next, number, withheld)
		{
			if (field_flag(withheld, "guessed"))
				json_object_del(withheld_of(definition), number);
		}
	}
}

/*
 * Renewing.
 */

typedef struct Renewal
{
	const Mapping *mapping;
	json_t *last;	 /* the definitions of the last start, with the DDL since */
	json_t *earlier; /* and those of the position */
	json_t *tables;
	bool copies; /* there are rows that a copy could mend */
	Rebinding *result;
} Renewal;

/* The position may be before the last start too. */
static json_t *
recall_position(Bindings *bindings, Lsn position)
{
	json_t *earlier;
	const char *oid;
	Definition *latest;

	exclusions_pass(bindings, position);
	earlier = part_of(bindings, "earlier");
	earlier = earlier != NULL ? json_deep_copy(earlier) : json_object();
	json_object_foreach (part_of(bindings, "tables"), oid, latest)
	{
		Definition *definition = json_object_get(earlier, oid);
		const char *number;
		json_t *withheld;

		if (definition == NULL)
			json_object_set_new(earlier, oid, json_deep_copy(latest));
		json_object_foreach (definition != NULL ? withheld_of(latest) : NULL, number, withheld)
			adopt_withheld(definition, latest, strtoll(number, NULL, 10));
	}
	return earlier;
}

/* Whether a column that the one shows has the name of another, which the second withholds. */
static bool
shows_withheld_name(const Definition *showing, const Definition *withholding)
{
	foreach_json (column, json_object_get(showing, "columns"))
	{
		if (withheld_find_named(withholding, field_text(column, "name")) != NULL &&
			withheld_find(withholding, field_number(column, "number")) == NULL)
			return true;
	}
	return false;
}

static bool
are_mixed(const Definition *a, const Definition *b)
{
	return shows_withheld_name(a, b) || shows_withheld_name(b, a);
}

static bool
renew_table(Renewal *self, const ListedTable *table, Error *error)
{
	Definition *last = find_definition(self->last, table->oid);
	Definition *earlier = find_definition(self->earlier, table->oid);
	Definition *today;
	bool asked;

	/* One that the config leaves out may be taken again. */
	if (table->definition == NULL)
	{
		if (last != NULL)
			json_object_set(self->tables, text_number(table->oid).text, last);
		return true;
	}
	if (!withheld_check_listed(last, table, RELEASE_HINT, error))
		return false;
	today = shorten(self->mapping, table);
	json_object_set_new(self->tables, text_number(table->oid).text, today);
	foreach_json (column, json_object_get(today, "columns"))
		json_object_del(withheld_of(earlier), text_number(field_number(column, "number")).text);

	asked = field_flag(earlier, "mixed") && json_equal(last, today);
	if (asked || !self->copies || !(field_flag(earlier, "mixed") || are_mixed(earlier, today)))
		return true;
	json_add(earlier, "{sb}", "mixed", true);
	self->result->changed[self->result->changed_count++] = table->oid;
	return true;
}

static json_t *
gather_names(json_t *definitions)
{
	json_t *names = json_object();
	const char *oid;
	Definition *definition;

	json_object_foreach (definitions, oid, definition)
		withheld_gather_names(definition, names);
	return names;
}

/* Only where a name is no longer excluded must any table tell whether it still has such a column.
 */
static void
remember(Renewal *self, Lsn until)
{
	json_auto_t *once = gather_names(self->earlier);
	json_auto_t *still = gather_names(self->tables);
	Rebinding *result = self->result;
	const char *name;
	json_t *unused;

	json_object_foreach (still, name, unused)
		json_object_del(once, name);
	drop_unconcerned(self->earlier);
	if (json_object_size(once) == 0)
		drop_unconcerned(self->tables);
	json_object_del(result->bindings, "withheld");
	if (json_object_size(once) + json_object_size(still) > 0 ||
		mapping_excludes_columns(self->mapping))
		json_add(result->bindings, "{s{sO sO sO so}}", "withheld", "tables", self->tables,
				 "earlier", self->earlier, "once", once, "until", lsn_to_json(until));
}

bool
exclusions_renew(Conn *source, const Mapping *mapping, const Bindings *stored, Lsn position,
				 Rebinding *result, Error *error)
{
	Bindings *bindings = stored != NULL ? json_deep_copy(stored) : bindings_create();
	json_auto_t *earlier = recall_position(bindings, position);
	json_auto_t *tables = json_object();
	scoped(listing_free) Listing listing = {0};
	Renewal self = {mapping,		  .last = part_of(bindings, "tables"), .earlier = earlier,
					.tables = tables, .copies = position != LSN_NONE,	   .result = result};
	Lsn now;

	*result = (Rebinding){.bindings = bindings};
	if (!source_now(source, &now, error) ||
		!mapping_list_definitions(source, mapping, &listing, error))
		return false;
	result->changed = pg_malloc(listing.count * sizeof(Oid));
	foreach_item (table, listing.tables, listing.count)
	{
		if (!renew_table(&self, table, error))
			return false;
	}
	remember(&self, now);
	return true;
}
