#include "postgres_fe.h"

#include "common/hashfn.h"

#include "base/hash.h"
#include "base/text.h"
#include "stream/base_type.sql.h"
#include "stream/exclusions.h"
#include "stream/source_row.h"
#include "stream/subset_decoder.h"

/* A table's last description by the source, and that without its excluded columns. */
typedef struct Narrowing
{
	Relation *sent;
	Relation *kept; /* NULL if it has none */
	int *sources;
	bool later; /* it holds for the transactions after the last start */
} Narrowing;

/* How the changes of one table are treated, as of its last description. */
typedef struct Treatment
{
	Narrowing narrowing;
	Relation *described; /* after that */
	const Subset *subset;
	json_t *numbers; /* of its masked columns, as bindings_columns has them */
	Lsn since;

	Relation *shown; /* NULL until it is needed; the rest lives in its arena */
	int *sources;	 /* for each of its columns, the index in "described" */
	MaskedType *types;
	bool key_masked;
} Treatment;

typedef struct SubsetDecoder
{
	Decoder decoder;
	Decoder *inner;
	SubsetStream stream;
	Bindings *bindings;
	Hash *treatments; /* by OID */
	Masker *masker;
	SourceRows rows;
	bool withholds;
	Conn *catalog; /* NULL until it is needed */
} SubsetDecoder;

static void
forget_narrowing(Narrowing *narrowing)
{
	if (narrowing->sent != NULL)
		relation_release(narrowing->sent);
	if (narrowing->kept != NULL)
		relation_release(narrowing->kept);
	*narrowing = (Narrowing){0};
}

static void
forget_description(Treatment *treatment)
{
	if (treatment->described != NULL)
		relation_release(treatment->described);
	if (treatment->shown != NULL)
		relation_release(treatment->shown);
	treatment->described = treatment->shown = NULL;
}

static void
free_treatment(void *value)
{
	Treatment *treatment = value;

	forget_narrowing(&treatment->narrowing);
	forget_description(treatment);
	json_decref(treatment->numbers);
	pg_free(treatment);
}

static Treatment *
find_treatment(SubsetDecoder *self, Oid oid)
{
	void **place = hash_put(self->treatments, &oid, sizeof(oid));
	const SubsetStream *stream = &self->stream;
	Treatment *treatment = *place;

	if (likely(treatment != NULL))
		return treatment;
	*place = treatment = pg_malloc(sizeof(Treatment));
	*treatment = (Treatment){.subset = bindings_subset(self->bindings, stream->mapping, oid),
							 .numbers = json_deep_copy(bindings_columns(self->bindings, oid)),
							 .since = bindings_since(self->bindings, oid)};
	return treatment;
}

static bool
plan_narrowing(SubsetDecoder *self, Narrowing *narrowing, Relation *sent, bool earlier,
			   Error *error)
{
	WithheldViews views = {.numbered = self->stream.numbers_columns, .keeps_unsure = true};
	bool any = exclusions_view(self->bindings, sent->oid, earlier, &views);
	json_auto_t *today = NULL;

	if (any && !views.numbered)
	{
		if (self->catalog == NULL)
			self->catalog = conn_open(self->stream.source, CONN_SOURCE, error);
		if (self->catalog == NULL || !definition_load(self->catalog, sent->oid, &today, error))
			return false;
	}
	views.today = today;
	forget_narrowing(narrowing);
	*narrowing = (Narrowing){.sent = relation_retain(sent), .later = !earlier};
	if (!any)
		return true;
	narrowing->kept = withheld_show(sent, &views, &narrowing->sources);
	narrowing->kept->unsure |= field_flag(views.known, "mixed");
	return true;
}

static bool
withhold_columns(SubsetDecoder *self, Narrowing *narrowing, Relation *sent, Change *change,
				 Batch *batch, Error *error)
{
	bool earlier =
		!narrowing->later &&
		exclusions_are_earlier(self->bindings, batch->transactions[change->transaction].lsn);

	if ((narrowing->sent != sent || narrowing->later == earlier) &&
		!plan_narrowing(self, narrowing, sent, earlier, error))
		return false;
	if (narrowing->kept == NULL)
		return true;
	withheld_narrow_row(narrowing->kept, narrowing->sources, change->new_row);
	withheld_narrow_row(narrowing->kept, narrowing->sources, change->old_row);
	change->relation = batch_hold(batch, narrowing->kept);
	return true;
}

/* A table that has left its entry stays under it, as long as the source's filter holds. */
static bool
choose_subset(const SubsetDecoder *self, Treatment *treatment, Relation *relation, Error *error)
{
	const Subset *subset = reserved_schema(relation->table.schema)
							   ? &subset_whole
							   : mapping_subset(self->stream.mapping, relation_lineage(relation));
	const Subset *earlier = treatment->subset;

	if (earlier != NULL && subset == &subset_whole && earlier->where != NULL &&
		self->stream.filters_by_name)
	{
		bindings_refuse_table(relation->table, earlier, error);
		return false;
	}
	if (earlier == NULL || (subset != &subset_whole && subset != earlier))
	{
		treatment->subset = subset;
		json_decref(treatment->numbers);
		treatment->numbers = NULL;
	}
	forget_description(treatment);
	treatment->described = relation_retain(relation);
	return true;
}

/* The name under which this column was masked, or generated from a masked one; or NULL. */
static const char *
bound_name(const Treatment *treatment, const Column *column)
{
	const char *name;
	json_t *number;

	json_object_foreach (treatment->numbers, name, number)
	{
		if (column->number != 0 ? column->number == json_integer_value(number)
								: strcmp(name, column->name) == 0)
			return name;
	}
	return NULL;
}

/* Where a masked column is missing and nothing tells why, any other may be that one. */
static bool
learn_numbers(Treatment *treatment, Error *error)
{
	const Relation *relation = treatment->described;
	bool numbered = relation->column_count > 0 && relation->columns[0].number != 0;

	if (treatment->numbers == NULL)
		treatment->numbers = json_object();
	foreach_item (mask, treatment->subset->masks, treatment->subset->mask_count)
	{
		int index = relation_column(relation, mask->column);
		bool bound = json_object_get(treatment->numbers, mask->column) != NULL;

		if (mask->kind == MASK_NONE)
			continue;
		if (index >= 0 && numbered && !bound)
			json_object_set_new(treatment->numbers, mask->column,
								json_integer(relation->columns[index].number));
		if (index >= 0 || (numbered && bound))
			continue;
		error_set_kind(error, ERROR_STOPPED, "a change of %s.%s lacks the masked column \"%s\"",
					   relation->table.schema, relation->table.name, mask->column);
		return error_hint(error,
						  "Bring \"mask\" up to date in the config, and run again. After any "
						  "change of it the table is copied again.");
	}
	return true;
}

static bool
find_type(SubsetDecoder *self, const Relation *relation, const Column *column, MaskedType *type,
		  Error *error)
{
	scoped_text char *base = NULL;
	const char *misfit;

	*type = mask_type(column->type);
	if (type->class == MASKED_OTHER && strchr(column->type, '.') != NULL)
	{
		if (!source_rows_connect(&self->rows, error) ||
			!result_copy(conn_select(self->rows.conn, error, base_type_sql, column->type), &base))
			return false;
		*type = mask_type(base != NULL ? base : "");
	}
	misfit = mask_misfit(column->mask, *type);
	if (misfit == NULL)
		return true;
	error_set_kind(error, ERROR_STOPPED, "the masked column \"%s\" of %s.%s %s", column->name,
				   relation->table.schema, relation->table.name, misfit);
	return error_hint(error, "Give it a mask in the config that fits %s, and run again.",
					  column->type);
}

/* The target computes generated columns, which might give away what is masked. So they might after
 * DROP EXPRESSION. */
static bool
add_column(SubsetDecoder *self, Treatment *treatment, int index, Error *error)
{
	const Column *column = &treatment->described->columns[index];
	const Subset *subset = treatment->subset;
	const char *was = bound_name(treatment, column);
	const Mask *mask = subset_mask(subset, column->name);
	Relation *shown = treatment->shown;
	Column *added = &shown->columns[shown->column_count];

	if (column->generated && !column->key && subset_has_masks(subset))
	{
		json_object_set_new(treatment->numbers, column->name, json_integer(column->number));
		return true;
	}
	if (mask == NULL && was != NULL && (mask = subset_mask(subset, was)) == NULL)
		return bindings_refuse_column(shown->table, was, column->name, error);
	*added = *column;
	added->name = arena_strdup(&shown->arena, column->name);
	added->type = arena_strdup(&shown->arena, column->type);
	added->mask = mask;
	treatment->key_masked |= mask != NULL && column->key;
	treatment->sources[shown->column_count++] = index;
	return mask == NULL ||
		   find_type(self, shown, added, &treatment->types[added - shown->columns], error);
}

static bool
show_relation(SubsetDecoder *self, Treatment *treatment, const Relation *described, Error *error)
{
	int count = described->column_count;
	Relation *shown;

	if (!learn_numbers(treatment, error))
		return false;
	treatment->shown = shown =
		relation_create(described->oid, described->table, described->identity, count);
	shown->column_count = 0;
	shown->unsure = described->unsure;
	shown->filtered = treatment->subset->where != NULL && described->identity != 'f';
	treatment->sources = arena_array(&shown->arena, int, count);
	treatment->types = arena_array(&shown->arena, MaskedType, count);
	treatment->key_masked = false;
	for (int i = 0; i < count; i++)
	{
		if (!add_column(self, treatment, i, error))
			return false;
	}
	return true;
}

static void
mask_row(SubsetDecoder *self, const Treatment *treatment, Value *row, Arena *arena)
{
	for (int i = 0; row != NULL && i < treatment->shown->column_count; i++)
	{
		const Mask *mask = treatment->shown->columns[i].mask;

		row[i] = row[treatment->sources[i]];
		if (mask == NULL || row[i].length < 0)
			continue;
		row[i].text = masker_apply(self->masker, mask, treatment->types[i], row[i].text, arena);
		row[i].length = row[i].text != NULL ? (int32) strlen(row[i].text) : VALUE_NULL;
	}
}

static bool
lacks_values(const Relation *relation, const Value *row)
{
	foreach_item (value, row, relation->column_count)
	{
		if (value->length == VALUE_ABSENT)
			return true;
	}
	return false;
}

/*
 * The row may be entering the filter, and is then needed whole. If it has left the filter or the
 * table by now, it is deleted at once, and its later changes are treated as this one.
 */
static bool
complete_row(SubsetDecoder *self, const Treatment *treatment, Change *change, Batch *batch,
			 Error *error)
{
	const Relation *relation = change->relation;
	RowWanted wanted = {
		.relation = relation,
		.filter = change->undecided ? subset_filter(treatment->subset, &batch->arena) : NULL,
		.xid = batch->transactions[change->transaction].xid};
	RowFound found;

	for (int i = 0; change->old_row != NULL && i < relation->column_count; i++)
	{
		if (change->new_row[i].length == VALUE_ABSENT)
			change->new_row[i] = change->old_row[i];
	}
	found = source_row_complete(&self->rows, wanted, change->new_row, &batch->arena, error);
	if (found == ROW_GONE)
	{
		change->op = CHANGE_DELETE;
		change->old_row = change->old_row != NULL ? change->old_row : change->new_row;
		change->new_row = NULL;
		for (int i = 0; i < relation->column_count; i++)
			change->old_row[i] =
				relation->columns[i].key ? change->old_row[i] : (Value){NULL, VALUE_ABSENT};
	}
	if (found != ROW_UNREACHABLE)
		return found != ROW_FAILED;
	error_set_kind(
		error, ERROR_STOPPED,
		"a row that may enter the filter of %s.%s cannot be read, since the table has changed",
		relation->table.schema, relation->table.name);
	return error_hint(error, "Change its \"where\" in any way, which has it copied again.");
}

static bool
has_key(const Relation *relation)
{
	foreach_item (column, relation->columns, relation->column_count)
	{
		if (column->key)
			return true;
	}
	return false;
}

static bool
must_complete(const SubsetDecoder *self, const Treatment *treatment, Change *change)
{
	bool moves = change->old_row != NULL;

	if (!treatment->shown->filtered || change->new_row == NULL ||
		!(change->undecided || lacks_values(change->relation, change->new_row)))
		return false;

	/* Such a table is copied again at any update. The row may be one that is not to be seen. */
	if (!has_key(change->relation))
	{
		for (int i = 0; i < change->relation->column_count; i++)
			change->new_row[i] = (Value){NULL, VALUE_ABSENT};
		return false;
	}

	/* pgoutput calls it an insert, but still leaves the unchanged values out. */
	change->op = CHANGE_UPDATE;

	/* Values that were read by its earlier key may be those of a row that has taken that since. */
	return change->undecided || self->stream.completes_rows || treatment->key_masked || moves;
}

static bool
treat(SubsetDecoder *self, Change *change, Batch *batch, bool *kept, Error *error)
{
	Relation *relation = change->relation;
	Treatment *treatment = find_treatment(self, relation->oid);
	Lsn lsn = batch->transactions[change->transaction].lsn;
	bool added = false;

	if (unlikely(strcmp(relation->table.schema, EXTENSION_SCHEMA) == 0) &&
		!self->stream.bind(change, lsn, self->stream.mapping, self->bindings, &added, error))
		return false;
	*kept = lsn > treatment->since;
	if (*kept && self->withholds &&
		!withhold_columns(self, &treatment->narrowing, relation, change, batch, error))
		return false;
	relation = change->relation;
	if (*kept && treatment->described != relation &&
		!choose_subset(self, treatment, relation, error))
		return false;
	*kept = *kept && (treatment->subset->omitted & (1 << change->op)) == 0;
	if (!*kept || treatment->subset->source_digest.text[0] == '\0')
		return true;
	if ((treatment->shown == NULL && !show_relation(self, treatment, relation, error)) ||
		(must_complete(self, treatment, change) &&
		 !complete_row(self, treatment, change, batch, error)))
		return false;
	*kept = (treatment->subset->omitted & (1 << change->op)) == 0;
	mask_row(self, treatment, change->new_row, &batch->arena);
	mask_row(self, treatment, change->old_row, &batch->arena);
	change->relation = batch_hold(batch, treatment->shown);
	return true;
}

/*
 * A message has changes of one transaction only. After a failure that transaction must look open,
 * though its commit may have been in the same message.
 */
static bool
decode(Decoder *decoder, const char *data, size_t length, Batch *batch, Error *error)
{
	SubsetDecoder *self = (SubsetDecoder *) decoder;
	int32 first = batch->change_count;
	Lsn end = batch->end;
	bool ok = self->inner->decode(self->inner, data, length, batch, error);
	int32 count = batch->change_count;

	batch->change_count = first;
	for (int32 i = first; i < count; i++)
	{
		Change *change = &batch->changes[i];
		bool kept = false;

		ok = ok && treat(self, change, batch, &kept, error);
		if (ok && kept)
			batch->changes[batch->change_count++] = *change;
		else
			batch->transactions[change->transaction].count--;
	}
	if (!ok && count > first)
	{
		batch->transactions[batch->transaction_count - 1].end = LSN_NONE;
		batch->end = end;
	}
	return ok;
}

/* The plugin names the row by its key. */
static void
explain(const Decoder *decoder, Error *error)
{
	const SubsetDecoder *self = (const SubsetDecoder *) decoder;
	char *key = strstr(error->detail, "the row filter's row has the key");
	const char *rest = key != NULL ? strstr(key, "\ndecoding transaction") : NULL;
	const Mapping *mapping = self->stream.mapping;
	bool masked = false;

	/* A publication's filter is that of the change's time, whatever the config says now. */
	if (!self->stream.filters_by_name && error_is(error, "22") && !error_is(error, "22P05") &&
		!error_is(error, "22021") && !error_is(error, "22023"))
	{
		error->kind = ERROR_STOPPED;
		error_hint(
			error,
			"If a \"where\" has failed on a row, pgoutput cannot get past that. Correct the condition, drop "
			"the slot with pg_drop_replication_slot(), and use \"walferry run --recover\".");
	}
	if (strstr(error->detail, "applying the row filter") == NULL || error->retry)
		return;
	foreach_item (entry, mapping->tables, key != NULL ? mapping->table_count : 0)
	{
		foreach_item (mask, entry->subset->masks, entry->subset->mask_count)
		{
			scoped_text char *named = psprintf(" %s = ", mask->column);

			masked |= strstr(key, named) != NULL;
		}
	}
	if (masked)
		memmove(key, rest != NULL ? rest + 1 : "", (rest != NULL ? strlen(rest + 1) : 0) + 1);
	error->kind = ERROR_STOPPED;
	error_hint(error, "Change the table's \"where\" in the config so that it holds for every row, "
					  "and run again. The table is then copied again.");
}

static void
free_decoder(Decoder *decoder)
{
	SubsetDecoder *self = (SubsetDecoder *) decoder;

	hash_free(self->treatments, free_treatment);
	json_decref(self->bindings);
	masker_free(self->masker);
	source_rows_close(&self->rows);
	conn_close(self->catalog);
	self->inner->free(self->inner);
	pg_free(self);
}

static uint64
hash_part(const Bindings *bindings, const char *name)
{
	const json_t *part = json_object_get(bindings, name);
	scoped_text char *text = json_object_size(part) > 0 ? json_dumps(part, JSON_SORT_KEYS) : NULL;

	return text != NULL ? hash_bytes_extended((unsigned char *) text, (int) strlen(text), 0) : 0;
}

Decoder *
subset_decoder_wrap(Decoder *inner, SubsetStream stream)
{
	SubsetDecoder *self = pg_malloc(sizeof(SubsetDecoder));

	*self = (SubsetDecoder){.decoder = *inner,
							.inner = inner,
							.stream = stream,
							.bindings = json_deep_copy(stream.bindings),
							.treatments = hash_create(),
							.withholds = exclusions_exist(stream.bindings),
							.masker = masker_create(stream.mapping->mask_key),
							.rows = {.endpoint = stream.source, .encoding = stream.encoding}};
	self->decoder.decode = decode;
	self->decoder.free = free_decoder;
	self->decoder.explain = explain;
	self->decoder.clone = NULL;
	self->decoder.rules =
		hash_part(stream.bindings, "entries") ^ hash_part(stream.bindings, "lapsed");
	return &self->decoder;
}
