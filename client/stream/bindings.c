#include "postgres_fe.h"

#include "base/hash.h"
#include "base/text.h"
#include "catalog/generated.h"
#include "state/notes.h"
#include "stream/exclusions.h"
#include "stream/slot.h"

#define BINDINGS_VERSION 1

bool
bindings_are_known(const Bindings *bindings)
{
	return field_number(bindings, "version") == BINDINGS_VERSION;
}

Bindings *
bindings_create(void)
{
	return json_pack("{si s{} s{} s{}}", "version", BINDINGS_VERSION, "entries", "marks", "tables");
}

bool
bindings_guard_backlog(const Bindings *bindings)
{
	return json_object_get(bindings, "lapsed") != NULL || exclusions_exist(bindings);
}

bool
bindings_store(Conn *target, const char *name, const Bindings *bindings, Error *error)
{
	scoped_text char *text = bindings != NULL ? json_dumps(bindings, JSON_COMPACT) : NULL;

	return note_set(target, name, NOTE_SUBSETS, text, error);
}

bool
bindings_load(Conn *target, const char *name, Bindings **bindings, Error *error)
{
	scoped_text char *text = NULL;

	if (!note_get(target, name, NOTE_SUBSETS, &text, error))
		return false;
	json_decref(*bindings);
	*bindings = text != NULL ? json_loads(text, 0, NULL) : NULL;
	if (text == NULL || bindings_are_known(*bindings))
		return true;
	json_decref(*bindings);
	*bindings = NULL;
	error_set(error, "the stored filters and masks are damaged, or in a newer format");
	return error_hint(error, "Use the release of walferry that wrote them, or a later one.");
}

/* The entry's name counts, since the plugin finds a filter by it. */
DigestText
bindings_rules(const Mapping *mapping, const Subset *subset)
{
	scoped_string(text);
	bool keyed = false;

	if (!subset_narrows(subset))
		return subset->digest;
	foreach_item (mask, subset->masks, subset->mask_count)
		keyed |= mask_needs_key(mask) && mapping->mask_key != NULL;
	sql_append(&text, "%T %s %s", subset->table, subset->digest.text,
			   keyed ? mapping->mask_key->setting : "");
	return mask_digest(text.data);
}

static DigestText
masks_of(const Mapping *mapping, const Subset *subset)
{
	Subset masks = {.table = {"", ""},
					.mask_count = subset_has_masks(subset) ? subset->mask_count : 0,
					.masks = subset->masks};

	subset_set_digests(&masks);
	return bindings_rules(mapping, &masks);
}

static json_t *
describe_marks(const Subset *subset)
{
	json_t *marks = json_object();

	for (int i = 0; i < subset->added.count; i++)
		json_object_set_new(marks, subset->added.names[i], text_to_json(subset->marks.names[i]));
	return marks;
}

Bindings *
bindings_of_config(const Mapping *mapping)
{
	json_auto_t *entries = json_object();

	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		const Subset *subset = entry->subset;

		if (subset == &subset_whole)
			continue;
		if (json_object_get(entries, entry->table.schema) == NULL)
			json_object_set_new(entries, entry->table.schema, json_object());
		json_object_set_new(json_object_get(entries, entry->table.schema), entry->table.name,
							json_pack("{ss ss ss so}", "masks", masks_of(mapping, subset).text,
									  "rules", bindings_rules(mapping, subset).text, "source",
									  subset->source_digest.text, "marks", describe_marks(subset)));
	}
	if (json_object_size(entries) == 0 && mapping->marks == NULL)
		return NULL;
	return json_pack("{si sO so s{}}", "version", BINDINGS_VERSION, "entries", entries, "marks",
					 describe_marks(mapping->marks != NULL ? mapping->marks : &subset_whole),
					 "tables");
}

static const json_t *
find_entry(const Bindings *bindings, Lineage lineage)
{
	foreach_item (name, lineage.names, lineage.count)
	{
		const json_t *entry = json_object_get(
			json_object_get(json_object_get(bindings, "entries"), name->schema), name->name);

		if (entry != NULL)
			return entry;
	}
	return NULL;
}

static json_t *
find_table(const Bindings *bindings, Oid table)
{
	return json_object_get(json_object_get(bindings, "tables"), text_number(table).text);
}

static bool
has_text(const json_t *object, const char *field, const char *text)
{
	const char *stored = field_text(object, field);

	return strcmp(stored != NULL ? stored : "", text) == 0;
}

const Subset *
bindings_subset(const Bindings *bindings, const Mapping *mapping, Oid table)
{
	const json_t *bound = find_table(bindings, table);
	TableName name = {field_text(bound, "schema"), field_text(bound, "name")};
	const Subset *subset = name.schema != NULL && name.name != NULL
							   ? mapping_subset(mapping, (Lineage){1, &name})
							   : &subset_whole;

	return subset_narrows(subset) ? subset : NULL;
}

json_t *
bindings_columns(const Bindings *bindings, Oid table)
{
	return json_object_get(find_table(bindings, table), "columns");
}

static Lsn
lsn_field(const json_t *object, const char *field)
{
	return lsn_from(field_text(object, field));
}

Lsn
bindings_since(const Bindings *bindings, Oid table)
{
	return Max(lsn_field(find_table(bindings, table), "since"),
			   lsn_field(json_object_get(bindings, "lapsed"), text_number(table).text));
}

void
bindings_append_starts(StringInfo out, const Bindings *bindings)
{
	const char *oid;
	json_t *bound;

	json_object_foreach (json_object_get(bindings, "tables"), oid, bound)
	{
		if (lsn_field(bound, "since") != LSN_NONE)
			appendStringInfo(out, " %lu " UINT64_FORMAT, strtoul(oid, NULL, 10),
							 lsn_field(bound, "since"));
	}
}

static json_t *
bind_table(Bindings *bindings, Oid table, const Subset *subset)
{
	json_t *bound = json_pack(
		"{ss ss sO?}", "schema", subset->table.schema, "name", subset->table.name, "rules",
		json_object_get(find_entry(bindings, (Lineage){1, &subset->table}), "rules"));

	json_object_set_new(json_object_get(bindings, "tables"), text_number(table).text, bound);
	return find_table(bindings, table);
}

bool
bindings_add_table(Bindings *bindings, Oid table, const Subset *subset)
{
	return bindings != NULL && find_table(bindings, table) == NULL &&
		   bind_table(bindings, table, subset) != NULL;
}

bool
bindings_refuse_table(TableName table, const Subset *subset, Error *error)
{
	error_set_kind(error, ERROR_STOPPED,
				   "table %s.%s is no longer under the filter and masks of %s.%s", table.schema,
				   table.name, subset->table.schema, subset->table.name);
	error_detail(error, "It has been renamed, moved or detached on the source.");
	return error_hint(error, "Give it an entry of its own in the config, or exclude it, and run "
							 "again. With \"where: true\" all of it is taken as it is.");
}

bool
bindings_refuse_column(TableName table, const char *was, const char *now, Error *error)
{
	error_set_kind(error, ERROR_STOPPED, "column \"%s\" of %s.%s would arrive without its mask",
				   now, table.schema, table.name);
	error_detail(error, "As \"%s\" it was masked, or generated from a masked column.", was);
	return error_hint(error,
					  "Give it a mask in the config, or the mask \"unmasked\", and run again.");
}

static bool
is_named(const TablePlan *plan, const char *column)
{
	foreach_item (mask, plan->subset->masks, plan->subset->mask_count)
	{
		if (strcmp(mask->column, column) == 0)
			return true;
	}
	return mapping_target_column(plan, column) == NULL;
}

static bool
check_columns(json_t *bound, const TablePlan *plan, const Table *table, Error *error)
{
	const char *was;
	json_t *number;

	json_object_foreach (bound, was, number)
	{
		foreach_item (column, table->columns, table->column_count)
		{
			if (column->number == json_integer_value(number) && !column->generated &&
				!is_named(plan, column->name))
				return bindings_refuse_column(table->table, was, column->name, error);
		}
	}
	return true;
}

bool
bindings_check_table(const Bindings *bindings, const Mapping *mapping, Lineage lineage,
					 const Table *table, Error *error)
{
	TablePlan plan = mapping_plan(mapping, lineage);
	const Subset *earlier = bindings_subset(bindings, mapping, table->oid);

	if (earlier != NULL && mapping_subset(mapping, lineage) == &subset_whole)
		return bindings_refuse_table(table->table, earlier, error);
	return exclusions_check_table(bindings, mapping, lineage, table, error) &&
		   subset_check_masks(plan.subset, table, error) &&
		   (earlier == NULL || earlier != plan.subset ||
			check_columns(bindings_columns(bindings, table->oid), &plan, table, error));
}

static bool
same_part(const Bindings *a, const Bindings *b, const char *part)
{
	const json_t *one = json_object_get(a, part);
	const json_t *other = json_object_get(b, part);

	return json_object_size(one) + json_object_size(other) == 0 || json_equal(one, other);
}

bool
bindings_check_config(const Bindings *bindings, const Mapping *mapping, Error *error)
{
	json_auto_t *own = bindings_of_config(mapping);

	if (same_part(own, bindings, "entries") && same_part(own, bindings, "marks"))
		return true;
	error_set_kind(error, ERROR_USAGE,
				   "the replication runs with other filters or masks, or another mask key");
	return error_hint(error,
					  "Give the config of its last run, or first restart that with this one.");
}

bool
bindings_check_trail(const Bindings *bindings, const Mapping *mapping, Error *error)
{
	foreach_item (entry, mapping->tables, mapping->table_count)
	{
		const char *digest = entry->subset->source_digest.text;

		if (digest[0] == '\0' ||
			has_text(find_entry(bindings, (Lineage){1, &entry->table}), "source", digest))
			continue;
		error_set_kind(
			error, ERROR_USAGE,
			"%s:%d: the trail was not captured with this \"where\" and \"mask\" of %s.%s",
			mapping->file, entry->line, entry->table.schema, entry->table.name);
		return error_hint(error,
						  "They take effect in \"walferry capture\". Give it this config. For "
						  "a new target, also have it copy all tables again: capture '*.*'");
	}
	return true;
}

bool
bindings_check_marks(const Bindings *bindings, const Mapping *mapping, Lineage lineage,
					 Error *error)
{
	const json_t *entry = find_entry(bindings, lineage);
	const json_t *stored = json_object_get(entry != NULL ? entry : bindings, "marks");
	json_auto_t *marks = describe_marks(mapping_plan(mapping, lineage).subset);

	if (json_object_size(stored) + json_object_size(marks) == 0 || json_equal(stored, marks))
		return true;
	error_set_kind(error, ERROR_USAGE, "the \"add-columns\" of %s.%s cannot be changed",
				   lineage.names[0].schema, lineage.names[0].name);
	error_detail(error, "The rows that the target has would no longer be known as this source's.");
	return error_hint(
		error,
		"Put them back. Or \"walferry drop\" the replication, delete its rows, and start again.");
}

/*
 * Renewing.
 */

typedef struct Renewal
{
	Conn *source;
	const Mapping *mapping;
	const Bindings *stored;
	Lsn position;
	Lsn now;
	Arena arena;
	Rebinding *result;
} Renewal;

/* NULL on failure. */
static json_t *
read_columns(Renewal *self, const Subset *subset, const Table *table, Error *error)
{
	NameList masked = subset_masked(subset, &self->arena);
	NameList derived = {0};
	bool generates = false;
	json_t *columns;

	foreach_item (column, table->columns, table->column_count)
		generates |= column->generated;
	if (generates &&
		!generated_from(self->source, &self->arena, table->oid, &masked, &derived, error))
		return NULL;
	columns = json_object();
	foreach_item (column, table->columns, table->column_count)
	{
		if (name_list_find(&masked, column->name) >= 0 ||
			name_list_find(&derived, column->name) >= 0)
			json_object_set_new(columns, column->name, json_integer(column->number));
	}
	return columns;
}

/* "described" is NULL unless it has masks. */
static bool
renew_table(Renewal *self, const ListedTable *table, const Table *described, Error *error)
{
	TablePlan plan = mapping_plan(self->mapping, table->lineage);
	const json_t *before = find_table(self->stored, table->oid);
	json_t *had = bindings_columns(self->stored, table->oid);
	bool changed = !has_text(before != NULL ? before : find_entry(self->stored, table->lineage),
							 "rules", bindings_rules(self->mapping, plan.subset).text);
	json_t *bound = subset_narrows(plan.subset)
						? bind_table(self->result->bindings, table->oid, plan.subset)
						: NULL;

	if (described != NULL && described->exists)
	{
		json_t *columns = read_columns(self, plan.subset, described, error);

		if (json_object_set_new(bound, "columns", columns) != 0 ||
			(!changed && !check_columns(had, &plan, described, error)))
			return false;
		for (int i = 0; had != NULL && i < plan.subset->mask_count; i++)
		{
			const char *name = plan.subset->masks[i].column;

			changed |= field_number(had, name) != field_number(columns, name);
		}
	}
	changed &= self->position != LSN_NONE;
	if (changed && subset_keeps_rows(plan.subset) && !plan.subset->schema_only &&
		!has_text(find_entry(self->stored, table->lineage), "masks",
				  masks_of(self->mapping, plan.subset).text))
	{
		error_set_kind(
			error, ERROR_USAGE,
			"%s:%d: the masks of %s.%s cannot change while \"operations\" keeps its old rows",
			self->mapping->file, plan.subset->line, table->table.schema, table->table.name);
		return error_hint(
			error,
			"Those would stay as they are. A run without \"operations\" removes them; put it back afterwards.");
	}
	if (changed)
		self->result->changed[self->result->changed_count++] = table->oid;
	if (bound != NULL)
		json_object_set_new(bound, "since",
							lsn_to_json(changed ? self->now : lsn_field(before, "since")));
	return true;
}

/*
 * Those that are gone, excluded or out of their entry stay under it. The changes of one that is
 * gone may still be on their way.
 */
static void
keep_others(Renewal *self, const Hash *listed)
{
	const char *key;
	json_t *before;

	json_object_foreach (json_object_get(self->stored, "tables"), key, before)
	{
		Oid oid = (Oid) strtoul(key, NULL, 10);
		const Subset *subset = bindings_subset(self->stored, self->mapping, oid);
		const ListedTable *table = hash_get(listed, &oid, sizeof(oid));
		Lsn gone = lsn_field(before, "gone");
		json_t *kept;

		if (subset == NULL || (gone != LSN_NONE && gone < self->position) ||
			(table != NULL && table->included &&
			 mapping_subset(self->mapping, table->lineage) != &subset_whole))
			continue;
		kept = json_deep_copy(before);
		if (table == NULL && gone == LSN_NONE)
			json_object_set_new(kept, "gone", lsn_to_json(self->now));
		if (table == NULL && !has_text(before, "rules", bindings_rules(self->mapping, subset).text))
			json_object_set_new(kept, "since", json_incref(json_object_get(kept, "gone")));
		json_object_set_new(json_object_get(self->result->bindings, "tables"), key, kept);
	}
}

/* The changes that wait of a table whose entry is gone may have what that masked or filtered out.
 */
static void
note_lapsed(Renewal *self)
{
	json_auto_t *lapsed = json_object();
	const char *key;
	json_t *before;

	json_object_foreach (json_object_get(self->stored, "lapsed"), key, before)
	{
		if (lsn_from(json_string_value(before)) > self->position)
			json_object_set(lapsed, key, before);
	}
	json_object_foreach (json_object_get(self->stored, "tables"), key, before)
	{
		Oid oid = (Oid) strtoul(key, NULL, 10);

		if (self->position != LSN_NONE && find_table(self->result->bindings, oid) == NULL &&
			bindings_subset(self->stored, self->mapping, oid) == NULL)
			json_object_set_new(lapsed, key, lsn_to_json(self->now));
	}
	if (json_object_size(lapsed) > 0)
		json_object_set(self->result->bindings, "lapsed", lapsed);
}

static bool
is_renewed(const Renewal *self, const ListedTable *table)
{
	return table->included && !table->partitioned &&
		   (mapping_subset(self->mapping, table->lineage) != &subset_whole ||
			bindings_subset(self->stored, self->mapping, table->oid) == NULL);
}

static bool
renew_tables(Renewal *self, Listing *listing, Error *error)
{
	TableName *masked = arena_array(&self->arena, TableName, listing->count);
	Hash *listed = hash_create();
	const Table *described;
	int count = 0;

	foreach_item (table, listing->tables, listing->count)
	{
		*hash_put(listed, &table->oid, sizeof(Oid)) = table;
		if (is_renewed(self, table) &&
			subset_has_masks(mapping_subset(self->mapping, table->lineage)))
			masked[count++] = table->table;
	}
	keep_others(self, listed);
	hash_free(listed, NULL);
	described = table_describe(self->source, &self->arena, masked, count, error);
	if (described == NULL)
		return false;
	foreach_item (table, listing->tables, listing->count)
	{
		bool has_masks = subset_has_masks(mapping_subset(self->mapping, table->lineage));

		if (is_renewed(self, table) &&
			!renew_table(self, table, has_masks ? described++ : NULL, error))
			return false;
	}
	return true;
}

bool
bindings_renew(Conn *source, const Mapping *mapping, const Bindings *stored, Lsn position,
			   Rebinding *result, Error *error)
{
	Renewal self = {source, mapping, stored, position, .result = result};
	scoped(listing_free) Listing listing = {0};
	json_auto_t *none = bindings_create();
	bool ok;

	*result = (Rebinding){.bindings = bindings_of_config(mapping)};
	if (result->bindings == NULL && stored == NULL)
		return true;
	if (result->bindings == NULL)
		result->bindings = bindings_create();
	json_add(result->bindings, "{sO*}", "withheld", json_object_get(stored, "withheld"));
	if (!source_now(source, &self.now, error) ||
		!mapping_list_tables(source, mapping, &listing, error))
		return false;
	result->changed = pg_malloc(listing.count * sizeof(Oid));
	ok = renew_tables(&self, &listing, error);
	note_lapsed(&self);
	if (json_equal(result->bindings, none))
	{
		json_decref(result->bindings);
		result->bindings = NULL;
	}
	arena_free(&self.arena);
	return ok;
}

void
rebinding_free(Rebinding *rebinding)
{
	json_decref(rebinding->bindings);
	pg_free(rebinding->changed);
}
