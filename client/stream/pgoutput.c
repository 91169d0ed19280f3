/*
 * pgoutput's messages into the change model.
 */
#include "postgres_fe.h"

#include "catalog/pg_class_d.h"

#include "base/cursor.h"
#include "base/encoding.h"
#include "base/hash.h"
#include "base/text.h"
#include "catalog/generated.h"
#include "stream/pgoutput.h"
#include "stream/pgoutput_columns.sql.h"
#include "stream/publication.h"

#define COLUMN_FLAG_KEY 0x01
#define TRUNCATE_FLAG_RESTART 0x02

/* The columns of a table as they are sent, which may be more than the mapping takes. */
typedef struct Layout
{
	Relation *keyed; /* or NULL: the description to use from this LSN on */
	Lsn keyed_from;
	int count;
	bool taken[FLEXIBLE_ARRAY_MEMBER];
} Layout;

typedef struct Pgoutput
{
	Decoder decoder;
	const Endpoint *endpoint;
	Conn *catalog;
	const Mapping *mapping;
	RelationSet *relations;
	Hash *layouts; /* by OID */
	char *slot;
} Pgoutput;

static bool
malformed(Error *error, const char *what)
{
	return error_set(error, "malformed message from pgoutput: %s", what);
}

/* Fills in what the protocol does not say about the columns, and from when on the key holds. */
static bool
complete_relation(Pgoutput *self, Relation *relation, const char *types, const char *modifiers,
				  Lsn *keyed_from, Error *error)
{
	scoped_string(names);
	scoped_result PGresult *result = NULL;

	if (self->endpoint == NULL)
		return true;
	if (self->catalog == NULL)
		self->catalog = conn_open(self->endpoint, CONN_SOURCE, error);
	if (self->catalog == NULL)
		return false;

	for (int i = 0; i < relation->column_count; i++)
		sql_array_add(&names, relation->columns[i].name);
	result =
		conn_select(self->catalog, error, pgoutput_columns_sql, text_number(relation->oid).text,
					sql_array(&names), types, modifiers, self->slot);
	if (result == NULL)
		return error_wrap(error, "could not describe table %s.%s", relation->table.schema,
						  relation->table.name);

	for (int i = 0; i < relation->column_count; i++)
	{
		Column *column = &relation->columns[i];

		column->type = arena_strdup(&relation->arena, result_text(result, i, 0));
		column->generated = result_bool(result, i, 1);
		column->number = (int16) result_int(result, i, 4);
		if (relation->identity != REPLICA_IDENTITY_FULL)
			continue;
		column->key = result_bool(result, i, 2);
		*keyed_from = lsn_from(result_text(result, i, 3));
	}
	return true;
}

/* Finds its lineage, and the columns that the nearest entry there excludes. */
static bool
find_excluded(Pgoutput *self, Relation *relation, NameList *excluded, Error *error)
{
	bool any = false;
	scoped_result PGresult *result = NULL;
	TableName *names;

	for (int i = 0; self->mapping != NULL && i < self->mapping->table_count; i++)
		any |= self->mapping->tables[i].exclude_columns.count > 0 ||
			   self->mapping->tables[i].subset != &subset_whole;
	if (!any || self->catalog == NULL)
		return true;

	result =
		conn_select(self->catalog, error,
					"SELECT n.nspname, c.relname"
					" FROM pg_partition_ancestors($1::oid) WITH ORDINALITY a(oid, level)"
					" JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace"
					" WHERE level > 1 ORDER BY level",
					text_number(relation->oid).text);
	if (result == NULL)
		return false;
	names = relation_add_ancestors(relation, PQntuples(result));
	for (int i = 0; i < PQntuples(result); i++)
		names[i] = (TableName){arena_strdup(&relation->arena, result_text(result, i, 0)),
							   arena_strdup(&relation->arena, result_text(result, i, 1))};
	*excluded = mapping_plan(self->mapping, relation->lineage).exclude_columns;
	return generated_withhold(self->catalog, &relation->arena, relation->oid, excluded, error);
}

static void
free_layout(void *value)
{
	Layout *layout = value;

	if (layout != NULL && layout->keyed != NULL)
		relation_release(layout->keyed);
	pg_free(layout);
}

static Relation *
copy_without_key(const Relation *relation)
{
	Relation *copy =
		relation_create(relation->oid, relation->table, relation->identity, relation->column_count);

	for (int i = 0; i < relation->column_count; i++)
		copy->columns[i] = (Column){.name = arena_strdup(&copy->arena, relation->columns[i].name),
									.type = arena_strdup(&copy->arena, relation->columns[i].type),
									.number = relation->columns[i].number,
									.generated = relation->columns[i].generated};
	relation_copy_ancestors(copy, relation);
	return copy;
}

/* Removes the excluded columns that no column list has held back. */
static Layout *
lay_out(Pgoutput *self, Relation *relation, const NameList *excluded)
{
	void **place = hash_put(self->layouts, &relation->oid, sizeof(Oid));
	Layout *layout = pg_malloc(offsetof(Layout, taken) + relation->column_count * sizeof(bool));

	free_layout(*place);
	layout->keyed = NULL;
	*place = layout;
	layout->count = relation->column_count;
	relation->column_count = 0;
	for (int i = 0; i < layout->count; i++)
	{
		const Column *column = &relation->columns[i];

		/* A column list may have left some out. */
		if (excluded->count > 0)
			relation->columns[i].number = 0;
		layout->taken[i] = column->key || name_list_find(excluded, column->name) < 0;
		if (layout->taken[i])
			relation->columns[relation->column_count++] = *column;
	}
	return layout;
}

static const char *
keep_in_utf8(const Pgoutput *self, Arena *arena, const char *text)
{
	scoped_text char *converted = encoding_to_utf8(self->decoder.encoding, text);
	const char *kept = arena_strdup(arena, converted);

	return kept;
}

static bool
read_relation(Pgoutput *self, Cursor *in, Error *error)
{
	Oid oid = (Oid) cursor_uint(in, 4);
	const char *schema = cursor_string(in);
	const char *name = cursor_string(in);
	char identity = (char) cursor_uint(in, 1);
	int count = (int) cursor_uint(in, 2);
	Relation *relation;
	scoped_string(types);
	scoped_string(modifiers);
	NameList excluded = {0};
	Lsn keyed_from = LSN_NONE;
	Layout *layout;
	bool ok;

	if (count > MAX_COLUMNS)
		return malformed(error, "too many columns");
	relation = relation_create(oid, (TableName){schema, name}, identity, count);
	relation->table = (TableName){keep_in_utf8(self, &relation->arena, schema),
								  keep_in_utf8(self, &relation->arena, name)};
	for (int i = 0; i < count; i++)
	{
		Column *column = &relation->columns[i];

		/* Under FULL every column is flagged. */
		column->key = (cursor_uint(in, 1) & COLUMN_FLAG_KEY) && identity != REPLICA_IDENTITY_FULL;
		column->name = keep_in_utf8(self, &relation->arena, cursor_string(in));
		column->type = "unknown";
		sql_array_add(&types, text_number((Oid) cursor_uint(in, 4)).text);
		sql_array_add(&modifiers, text_number((int32) cursor_uint(in, 4)).text);
	}
	ok = in->overrun ? malformed(error, "a table's description is cut short")
					 : complete_relation(self, relation, sql_array(&types), sql_array(&modifiers),
										 &keyed_from, error);
	if (!ok || !find_excluded(self, relation, &excluded, error))
	{
		relation_release(relation);
		return false;
	}
	layout = lay_out(self, relation, &excluded);
	if (keyed_from != LSN_NONE)
	{
		layout->keyed = relation;
		layout->keyed_from = keyed_from;
		relation = copy_without_key(relation);
	}
	relation_set_put(self->relations, relation);
	return true;
}

/* In an old key, the protocol shows the other columns as null. NULL if the row is malformed. */
static Value *
read_row(const Pgoutput *self, Cursor *in, Batch *batch, const Relation *relation, bool key_only)
{
	const Layout *layout = hash_get(self->layouts, &relation->oid, sizeof(Oid));
	Value *row = batch_row(batch, relation);
	int column = 0;

	if (cursor_uint(in, 2) != (uint64) layout->count)
		return NULL;
	for (int i = 0; i < layout->count; i++)
	{
		char kind = (char) cursor_uint(in, 1);
		size_t length = kind == 't' ? cursor_uint(in, 4) : 0;
		const char *text = cursor_bytes(in, length);

		if (in->overrun || (kind != 't' && kind != 'n' && kind != 'u'))
			return NULL;
		if (!layout->taken[i])
			continue;
		if (kind == 't')
			row[column] = (Value){arena_strndup(&batch->arena, text, length), (int32) length};
		else if (kind == 'n' && (!key_only || relation->columns[column].key))
			row[column] = (Value){NULL, VALUE_NULL};
		else
			row[column] = (Value){NULL, VALUE_ABSENT};

		/* DDL records are for the client itself. */
		if (kind == 't' && self->decoder.encoding != NULL &&
			reserved_schema(relation->table.schema))
		{
			row[column].text = keep_in_utf8(self, &batch->arena, row[column].text);
			row[column].length = (int32) strlen(row[column].text);
		}
		column++;
	}
	return row;
}

/* The description that holds for the open transaction, or NULL. */
static Relation *
find_relation(Pgoutput *self, Oid oid, const Batch *batch)
{
	Relation *relation = relation_set_get(self->relations, oid);
	Layout *layout;

	if (relation == NULL || relation->identity != REPLICA_IDENTITY_FULL)
		return relation;
	layout = hash_get(self->layouts, &oid, sizeof(oid));
	if (layout->keyed == NULL ||
		batch->transactions[batch->transaction_count - 1].lsn <= layout->keyed_from)
		return relation;
	relation_set_put(self->relations, layout->keyed);
	layout->keyed = NULL;
	return relation_set_get(self->relations, oid);
}

static bool
read_change(Pgoutput *self, Cursor *in, ChangeOp op, Batch *batch, Error *error)
{
	Relation *relation = find_relation(self, (Oid) cursor_uint(in, 4), batch);
	char tag = (char) cursor_uint(in, 1);
	Value *old_row = NULL;
	Value *new_row = NULL;
	Change *change;

	if (relation == NULL)
		return malformed(error, "a change to a table that was not described");
	if (op != CHANGE_INSERT && (tag == 'K' || tag == 'O'))
	{
		old_row = read_row(self, in, batch, relation, tag == 'K');
		if (old_row == NULL)
			return malformed(error, "an old row does not fit its table");
		if (op == CHANGE_UPDATE)
			tag = (char) cursor_uint(in, 1);
	}
	if (op != CHANGE_DELETE && tag == 'N')
		new_row = read_row(self, in, batch, relation, false);
	if ((op == CHANGE_DELETE ? old_row : new_row) == NULL)
		return malformed(error, "a row does not fit its table");

	change = batch_add(batch, op, relation);
	change->old_row = old_row;
	change->new_row = new_row;
	return true;
}

static bool
read_truncate(Pgoutput *self, Cursor *in, Batch *batch, Error *error)
{
	uint32 count = (uint32) cursor_uint(in, 4);
	bool restart = cursor_uint(in, 1) & TRUNCATE_FLAG_RESTART;

	for (uint32 i = 0; i < count; i++)
	{
		Relation *relation = relation_set_get(self->relations, (Oid) cursor_uint(in, 4));

		if (relation == NULL || in->overrun)
			return malformed(error, "a truncate of a table that was not described");
		batch_add(batch, CHANGE_TRUNCATE, relation)->restart_identity = restart;
	}
	return true;
}

static bool
read_begin(Cursor *in, Batch *batch, Error *error)
{
	Lsn commit_start = cursor_uint(in, 8);
	WallTime time = (WallTime) cursor_uint(in, 8);
	uint32 xid = (uint32) cursor_uint(in, 4);
	if (in->overrun || batch_is_open(batch))
		return malformed(error, "an unexpected begin");
	batch_begin(batch, xid, commit_start + 1, time);
	return true;
}

static bool
read_commit(Cursor *in, Batch *batch, Error *error)
{
	Lsn commit_start;
	Lsn commit_end;

	cursor_uint(in, 1); /* flags */
	commit_start = cursor_uint(in, 8);
	commit_end = cursor_uint(in, 8);
	if (in->overrun || commit_end <= commit_start)
		return malformed(error, "a commit has no end");
	batch_commit(batch, commit_end);
	return true;
}

static bool
pgoutput_decode(Decoder *decoder, const char *data, size_t length, Batch *batch, Error *error)
{
	Pgoutput *self = (Pgoutput *) decoder;
	Cursor in = cursor_make(data, length);
	char kind = (char) cursor_uint(&in, 1);

	if (kind == 'B')
		return read_begin(&in, batch, error);
	if (!batch_is_open(batch))
		return malformed(error, "a message outside a transaction");
	switch (kind)
	{
		case 'C':
			return read_commit(&in, batch, error);
		case 'R':
			return read_relation(self, &in, error);
		case 'I':
			return read_change(self, &in, CHANGE_INSERT, batch, error);
		case 'U':
			return read_change(self, &in, CHANGE_UPDATE, batch, error);
		case 'D':
			return read_change(self, &in, CHANGE_DELETE, batch, error);
		case 'T':
			return read_truncate(self, &in, batch, error);
		case 'O': /* an origin */
		case 'Y': /* a type: it gives a domain its base type's name, so the catalog is asked */
			return true;
		default:
			return malformed(error, "an unknown kind");
	}
}

static void
pgoutput_free(Decoder *decoder)
{
	Pgoutput *self = (Pgoutput *) decoder;

	conn_close(self->catalog);
	relation_set_free(self->relations);
	hash_free(self->layouts, free_layout);
	pg_free(self->slot);
	pg_free(decoder->options);
	pg_free(self);
}

Decoder *
pgoutput_create(const Endpoint *endpoint, const char *name, const Mapping *mapping, Error *error)
{
	Pgoutput *self = pg_malloc0(sizeof(Pgoutput));
	scoped_string(names);
	StringInfoData options;

	/* Nothing fails before the first table. */
	(void) error;

	sql_append(&names, "%I,%I", publication_name(name, PUBLICATION_CHANGES).text,
			   publication_name(name, PUBLICATION_INSERTS).text);
	initStringInfo(&options);
	sql_append(&options, "proto_version '1', publication_names %L", names.data);

	self->decoder =
		(Decoder){.options = options.data, .decode = pgoutput_decode, .free = pgoutput_free};
	self->endpoint = endpoint;
	self->mapping = mapping;
	self->slot = pg_strdup(name);
	self->relations = relation_set_create();
	self->layouts = hash_create();
	return &self->decoder;
}

static Message
classify_commit(Cursor *in)
{
	Message message = {MESSAGE_COMMIT, .transaction.xid = (uint32) cursor_uint(in, 4)};

	cursor_uint(in, 1); /* flags */
	message.transaction.lsn = cursor_uint(in, 8) + 1;
	message.transaction.end = cursor_uint(in, 8);
	message.transaction.time = (WallTime) cursor_uint(in, 8);
	return message;
}

/* Within a block, a message has its subtransaction after its kind. */
static Message
classify_message(Cursor data, bool in_block)
{
	Cursor in = data;
	char kind = (char) cursor_uint(&in, 1);
	Message message = {MESSAGE_ORDINARY, .rest = data};

	if (kind == 'c')
		message = classify_commit(&in);
	else if (kind == 'S' || kind == 'A')
	{
		message = (Message){kind == 'S' ? MESSAGE_BLOCK : MESSAGE_ABORT,
							.transaction.xid = (uint32) cursor_uint(&in, 4)};
		message.subxid = kind == 'A' ? (uint32) cursor_uint(&in, 4) : 0;
	}
	else if (kind == 'E')
		message.kind = MESSAGE_BLOCK_END;
	else if (in_block && (kind == 'O' || kind == 'Y'))
		message.kind = MESSAGE_NEEDLESS;
	else if (in_block)
	{
		message =
			(Message){kind == 'R' ? MESSAGE_DESCRIPTION : MESSAGE_CHANGES,
					  .subxid = (uint32) cursor_uint(&in, 4), .head = cursor_make(data.next, 1)};
		message.rest = in;
		if (kind == 'R')
		{
			cursor_uint(&in, 4); /* the OID */
			message.stale_if_resumed = strcmp(cursor_string(&in), EXTENSION_SCHEMA) == 0;
		}
	}
	return in.overrun ? (Message){.kind = MESSAGE_MALFORMED} : message;
}

static Decoder *
clone_decoder(const Decoder *decoder)
{
	const Pgoutput *self = (const Pgoutput *) decoder;
	Decoder *clone = pgoutput_create(self->endpoint, self->slot, self->mapping, NULL);

	clone->encoding = decoder->encoding;
	return clone;
}

void
pgoutput_ask_open(Decoder *decoder)
{
	char *options = decoder->options;

	decoder->options = psprintf("proto_version '2', streaming 'on'%s", strchr(options, ','));
	pfree(options);
	decoder->classify = classify_message;
	decoder->clone = clone_decoder;
}
