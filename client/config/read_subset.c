/*
 * The keys of a table's entry that make up its Subset, and the key of the masks.
 */
#include "postgres_fe.h"

#include "config/read_mapping.h"
#include "config/values.h"

#define LONGEST_WHERE 65536
#define MOST_KEPT 1000
#define MOST_ADDED 8

static bool
read_where(Document *document, const Node *node, Subset *subset)
{
	const char *problem;

	if (node == NULL)
		return true;
	if (!value_expect_text(document, node, "\"where\""))
		return error_hint(document->error, "Put quotes round an expression that YAML misreads.");
	problem = strlen(node->text) > LONGEST_WHERE ? "is longer than 64 kB"
			  : node->null						 ? "has no value"
												 : where_problem(node->text);
	subset->where = node->text;
	subset->where_line = node->line;
	return problem == NULL || document_error(document, node->line, "\"where\" %s", problem);
}

static bool
read_operations(Document *document, const Node *node, Subset *subset)
{
	static const char *const words[] = {"insert", "update", "delete", "truncate"};
	int count;

	if (node == NULL)
		return true;
	count = node->kind == NODE_LIST ? node->count : 1;
	if (count == 0)
	{
		document_error(document, node->line, "\"operations\" is empty");
		return error_hint(document->error,
						  "For a table without rows, write \"schema-only: true\".");
	}
	subset->omitted = OPERATIONS_ALL;
	for (int i = 0; i < count; i++)
	{
		int place = value_keyword(document, node->kind == NODE_LIST ? node->values[i] : node,
								  "\"operations\"", words, lengthof(words));

		if (place < 0)
			return false;
		subset->omitted &= ~(1 << place);
	}
	if (subset->where == NULL || (subset->omitted & (OPERATION_INSERT | OPERATION_UPDATE)) == 0)
		return true;
	document_error(document, node->line, "with \"where\", \"operations\" needs insert and update");
	return error_detail(document->error, "A row can enter the filter by either.");
}

static bool
read_argument(Document *document, const Node *node, Mask *mask)
{
	static const char *const keys[] = {"keep-last", "value"};
	const Node *fields[lengthof(keys)];
	const Node *argument;
	char *end;
	long kept;

	if (!value_fields(document, node, "a mask", keys, lengthof(keys), fields))
		return false;
	if ((fields[0] == NULL) == (fields[1] == NULL))
		return document_error(document, node->line,
							  "a mask takes either \"keep-last\" or \"value\"");
	argument = fields[0] != NULL ? fields[0] : fields[1];
	if (argument->kind != NODE_TEXT)
		return value_expect_text(document, argument, "the argument of a mask");
	if (argument == fields[1])
	{
		mask->kind = argument->null ? MASK_NULL : MASK_VALUE;
		mask->value = argument->null ? NULL : argument->text;
		return true;
	}
	kept = strtol(argument->text, &end, 10);
	if (end == argument->text || *end != '\0' || kept < 0 || kept > MOST_KEPT)
		return document_error(document, argument->line,
							  "\"keep-last\" must be a number from 0 to %d", MOST_KEPT);
	mask->kind = MASK_KEEP_LAST;
	mask->kept = (int) kept;
	return true;
}

static bool
read_mask(Document *document, const Node *column, const Node *node, Mask *mask)
{
	const char *words[MASK_NONE + 1];
	int place;

	mask->line = column->line;
	mask->kind = MASK_NULL;
	if (!value_name(document, column, "a column's name", &mask->column))
		return false;
	if (node->kind == NODE_MAP)
		return read_argument(document, node, mask);
	for (MaskKind kind = 0; kind <= MASK_NONE; kind++)
		words[kind] = mask_name(kind);
	if (node->null && node->text[0] != '\0')
		return true;
	place = value_keyword(document, node, "a mask", words, lengthof(words));
	if (place < 0)
		return error_hint(
			document->error,
			"For the column \"%s\", write hash, email, shape, null, unmasked, {keep-last: N} or {value: TEXT}.",
			mask->column);
	mask->kind = (MaskKind) place;
	return true;
}

static int
mask_order(const void *a, const void *b)
{
	return strcmp(((const Mask *) a)->column, ((const Mask *) b)->column);
}

static bool
read_masks(Document *document, const Node *node, Subset *subset)
{
	Mask *masks;

	if (node == NULL)
		return true;
	if (!value_expect_map(document, node, "\"mask\""))
		return false;

	/* Its columns may have slipped out of it, or been commented out. */
	if (node->null)
		return document_error(document, node->line, "\"mask\" has no value");
	masks = arena_array(document->arena, Mask, node->count);
	for (int i = 0; i < node->count; i++)
	{
		if (!read_mask(document, node->keys[i], node->values[i], &masks[i]))
			return false;
	}
	qsort(masks, node->count, sizeof(Mask), mask_order);
	subset->masks = masks;
	subset->mask_count = node->count;
	return true;
}

static bool
read_added(Document *document, const Node *node, Subset *subset)
{
	if (node == NULL)
		return true;
	if (!value_expect_map(document, node, "\"add-columns\""))
		return false;
	if (node->null)
		return document_error(document, node->line, "\"add-columns\" has no value");
	if (node->count > MOST_ADDED)
		return document_error(document, node->line, "\"add-columns\" takes at most %d", MOST_ADDED);
	subset->added = (NameList){node->count, arena_array(document->arena, const char *, node->count),
							   node->line};
	subset->marks = (NameList){node->count, arena_array(document->arena, const char *, node->count),
							   node->line};
	for (int i = 0; i < node->count; i++)
	{
		if (!value_name(document, node->keys[i], "a column's name", &subset->added.names[i]) ||
			!value_expect_text(document, node->values[i], "an added column"))
			return false;
		if (node->values[i]->null)
			return document_error(document, node->values[i]->line,
								  "an added column is part of the key, and cannot be null");
		if (strpbrk(node->values[i]->text, "\\\t\n\r") != NULL)
			return document_error(document, node->values[i]->line,
								  "an added column cannot hold a backslash, a tab or a line break");
		subset->marks.names[i] = node->values[i]->text;
	}
	return true;
}

bool
config_read_marks(Document *document, const Node *node, Mapping *mapping)
{
	Subset *subset = arena_array(document->arena, Subset, 1);

	if (!read_added(document, node, subset))
		return false;
	subset->line = subset->added.line;
	mapping->marks = subset_has_marks(subset) ? subset : NULL;
	return true;
}

bool
config_read_subset(Document *document, const Node *const *fields, const Mapping *mapping,
				   TablePlan *entry)
{
	Subset *subset;
	bool stated = false;

	entry->subset = &subset_whole;
	for (SubsetKey key = 0; key < SUBSET_KEYS; key++)
		stated |= fields[key] != NULL;
	if (!stated)
		return true;
	entry->subset = subset = arena_array(document->arena, Subset, 1);
	*subset = mapping->marks != NULL ? *mapping->marks : subset_whole;
	subset->table = entry->table;
	subset->line = entry->line;
	if (!read_where(document, fields[SUBSET_WHERE], subset) ||
		!read_operations(document, fields[SUBSET_OPERATIONS], subset) ||
		!value_switch(document, fields[SUBSET_SCHEMA_ONLY], "\"schema-only\"",
					  &subset->schema_only) ||
		!read_masks(document, fields[SUBSET_MASK], subset) ||
		!read_added(document, fields[SUBSET_ADD_COLUMNS], subset))
		return false;
	if (subset->schema_only && (subset->where != NULL || fields[SUBSET_OPERATIONS] != NULL))
		return document_error(document, fields[SUBSET_SCHEMA_ONLY]->line,
							  "\"schema-only\" takes no rows, so \"where\" and \"operations\" "
							  "have no use beside it");
	if (subset->schema_only)
		subset->omitted = OPERATIONS_ALL;
	subset_set_digests(subset);
	return true;
}

/* No message shows the key. */
bool
config_read_mask_key(Document *document, const Node *node, Mapping *mapping)
{
	const char *text = getenv(MASK_KEY_VARIABLE);
	bool from_variable = text != NULL && text[0] != '\0';

	if (node != NULL && !value_expect_text(document, node, "\"mask-key\""))
		return false;
	if (!from_variable)
		text = node != NULL ? node->text : NULL;
	if (text == NULL || mapping_keyed_mask(mapping) == NULL)
		return true;
	if (strlen(text) >= LEAST_MASK_KEY_BYTES)
	{
		mapping->mask_key = mask_key_create(document->arena, text);
		return true;
	}
	document_error(document, from_variable ? mapping_keyed_mask(mapping)->line : node->line,
				   "%s is shorter than %d characters",
				   from_variable ? MASK_KEY_VARIABLE : "\"mask-key\"", LEAST_MASK_KEY_BYTES);
	return error_hint(document->error, "\"openssl rand -hex 32\" makes a good one.");
}
