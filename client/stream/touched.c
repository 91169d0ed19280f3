#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/log.h"
#include "base/thread.h"
#include "stream/touched.h"
#include "common/string.h"

/* For all keys together. Past it, the table that has just been changed counts as changed whole. */
#define MOST_BYTES ((size_t) 128 * 1024 * 1024)
#define KEY_OVERHEAD 96
#define READ_MS 20
#define CONFIRM_MICROS (100 * MICROS_PER_MS)

/* A row's key, as its values with a zero byte after each, and a commit that changed the row. */
typedef struct Key
{
	struct Key *next;
	Lsn lsn;
	int growth;
	int length;
	char values[FLEXIBLE_ARRAY_MEMBER];
} Key;

typedef struct Changes
{
	struct Changes *next;
	Oid oid;
	Arena arena;
	NameList columns;
	Hash *updates; /* so that a row which is updated again and again is there once */
	Key *keys;
	size_t bytes;
	Lsn first; /* of all its changes */
	Lsn whole; /* the last that the keys do not tell of, or LSN_NONE */
} Changes;

struct Touched
{
	ChangeReader *reader;
	bool ascii_only;
	pthread_t thread;
	atomic_bool stopping;

	pthread_mutex_t mutex;
	Hash *by_oid;
	Changes *tables;
	size_t bytes;
	Lsn reached;
	bool failed;
	Error error;
};

static Changes *
changes_of(Touched *self, Oid oid)
{
	void **place = hash_put(self->by_oid, &oid, sizeof(oid));

	if (*place == NULL)
	{
		*place = pg_malloc(sizeof(Changes));
		*(Changes *) *place =
			(Changes){.next = self->tables, .oid = oid, .updates = hash_create(), .first = LSN_MAX};
		self->tables = *place;
	}
	return *place;
}

static void
make_whole(Touched *self, Changes *changes, Lsn lsn)
{
	changes->whole = lsn;
	if (changes->keys == NULL)
		return;
	self->bytes -= changes->bytes;
	hash_free(changes->updates, NULL);
	arena_free(&changes->arena);
	*changes = (Changes){.next = changes->next,
						 .oid = changes->oid,
						 .updates = hash_create(),
						 .first = changes->first,
						 .whole = lsn};
}

static void
add_key(Touched *self, Changes *changes, const char *values, int length, Lsn lsn, int growth)
{
	void **known = growth == 0 ? hash_put(changes->updates, values, length) : NULL;
	Key *key = known != NULL ? *known : NULL;

	if (key == NULL)
	{
		key = arena_alloc(&changes->arena, offsetof(Key, values) + length);
		key->next = changes->keys;
		key->growth = growth;
		key->length = length;
		key->lsn = lsn;
		memcpy(key->values, values, length);
		changes->keys = key;
		changes->bytes += KEY_OVERHEAD + 2 * (size_t) length;
		self->bytes += KEY_OVERHEAD + 2 * (size_t) length;
	}
	key->lsn = Max(key->lsn, lsn);
	changes->first = Min(changes->first, lsn);
	if (known != NULL)
		*known = key;
}

/* Whether the table has a key, and the same one as for its other changes. */
static bool
adopt_key(Changes *changes, const Relation *relation)
{
	bool first = changes->columns.names == NULL;
	int count = 0;

	if (first)
		changes->columns.names =
			arena_array(&changes->arena, const char *, relation->column_count + 1);
	foreach_item (column, relation->columns, relation->column_count)
	{
		if (column->key && first)
			changes->columns.names[changes->columns.count++] =
				arena_strdup(&changes->arena, column->name);
		if (column->key && name_list_find(&changes->columns, column->name) != count++)
			return false;
	}
	return count > 0 && count == changes->columns.count;
}

/* An update lacks a new value that is TOASTed and has not changed. */
static bool
add_row(Touched *self, Changes *changes, const Change *change, const Value *row, Lsn lsn,
		StringInfo key)
{
	resetStringInfo(key);
	for (int i = 0; i < change->relation->column_count; i++)
	{
		Value value =
			row[i].length == VALUE_ABSENT && change->old_row != NULL ? change->old_row[i] : row[i];

		if (!change->relation->columns[i].key)
			continue;
		if (value.text == NULL || (self->ascii_only && !pg_is_ascii(value.text)))
			return false;
		appendBinaryStringInfo(key, value.text, value.length + 1);
	}
	add_key(self, changes, key->data, key->len, lsn,
			(change->op == CHANGE_INSERT) - (change->op == CHANGE_DELETE));
	return self->bytes <= MOST_BYTES;
}

static void
add_batch(Touched *self, const Batch *batch, StringInfo key)
{
	foreach_item (change, batch->changes, batch->change_count)
	{
		Changes *changes = changes_of(self, change->relation->oid);
		Lsn lsn = batch->transactions[change->transaction].lsn;

		changes->first = Min(changes->first, lsn);
		if (change->op == CHANGE_TRUNCATE || !adopt_key(changes, change->relation) ||
			(change->old_row != NULL &&
			 !add_row(self, changes, change, change->old_row, lsn, key)) ||
			(change->new_row != NULL && !add_row(self, changes, change, change->new_row, lsn, key)))
			make_whole(self, changes, lsn);
	}
	self->reached = Max(self->reached, batch->end);
}

static void *
read_changes(void *argument)
{
	Touched *self = argument;
	Batch *batch = batch_create();
	scoped_string(key);
	int64 confirmed_at = 0;
	Error error = {0};
	bool ok = true;

	while (ok && !self->stopping)
	{
		ok = self->reader->read(self->reader, batch, READ_MS, &error) != READ_FAILED;
		pthread_mutex_lock(&self->mutex);
		if (ok)
			add_batch(self, batch, &key);
		pthread_mutex_unlock(&self->mutex);
		batch_reset(batch, batch);
		if (ok && clock_steady() - confirmed_at >= CONFIRM_MICROS)
		{
			confirmed_at = clock_steady();
			ok = self->reader->confirm(self->reader, self->reached, &error);
		}
	}
	pthread_mutex_lock(&self->mutex);
	self->failed = true;
	self->error = error;
	pthread_mutex_unlock(&self->mutex);
	batch_free(batch);
	return NULL;
}

Touched *
touched_start(ChangeReader *reader, bool ascii_only, Error *error)
{
	Touched *self = pg_malloc(sizeof(Touched));

	*self = (Touched){.reader = reader,
					  .ascii_only = ascii_only,
					  .mutex = PTHREAD_MUTEX_INITIALIZER,
					  .by_oid = hash_create()};
	if (thread_start(&self->thread, read_changes, self, error))
		return self;
	reader->free(reader);
	hash_free(self->by_oid, NULL);
	pg_free(self);
	return NULL;
}

static void
free_changes(void *value)
{
	Changes *changes = value;

	hash_free(changes->updates, NULL);
	arena_free(&changes->arena);
	pg_free(changes);
}

void
touched_stop(Touched *self)
{
	if (self == NULL)
		return;
	self->stopping = true;
	pthread_join(self->thread, NULL);
	self->reader->free(self->reader);
	hash_free(self->by_oid, free_changes);
	pg_free(self);
}

bool
touched_wait(Touched *self, Lsn lsn, const Endpoint *source, Error *error)
{
	for (;;)
	{
		bool reached;
		bool failed;

		pthread_mutex_lock(&self->mutex);
		reached = self->reached >= lsn;
		failed = self->failed;
		if (failed && !reached)
			*error = self->error;
		pthread_mutex_unlock(&self->mutex);
		if (reached || failed)
			return reached;
		if (endpoint_is_aborted(source))
			return interrupt_error(error);
		if (!interrupt_sleep(1, error))
			return false;
	}
}

static const TouchedTable *
describe_changes(const Changes *changes, Lsn lsn, Arena *arena)
{
	TouchedTable *table = arena_array(arena, TouchedTable, 1);
	int count = changes->columns.count;
	StringInfoData *arrays = arena_array(arena, StringInfoData, count);

	*table = (TouchedTable){.whole = changes->whole != LSN_NONE,
							.columns = {count, arena_array(arena, const char *, count), 0},
							.values = arena_array(arena, const char *, count)};
	for (const Key *key = changes->keys; key != NULL && !table->whole; key = key->next)
	{
		const char *value = key->values;

		table->growth += key->lsn <= lsn ? key->growth : 0;
		for (int i = 0; i < count; i++, value += strlen(value) + 1)
			sql_array_add(&arrays[i], value);
	}
	for (int i = 0; i < count; i++)
	{
		table->columns.names[i] = arena_strdup(arena, changes->columns.names[i]);
		table->values[i] = sql_array(&arrays[i]);
		arena_own(arena, arrays[i].data, pg_free);
	}
	return table;
}

const TouchedTable *
touched_get(Touched *self, Oid table, Lsn lsn, Arena *arena)
{
	const TouchedTable *found = NULL;
	const Changes *changes;

	pthread_mutex_lock(&self->mutex);
	changes = hash_get(self->by_oid, &table, sizeof(table));
	if (changes != NULL && changes->first <= lsn)
		found = describe_changes(changes, lsn, arena);
	pthread_mutex_unlock(&self->mutex);
	return found;
}

static void
keep_later(Touched *self, const Changes *old, Lsn lsn)
{
	Changes *kept = changes_of(self, old->oid);

	/* Keys that were given up may be of any commit up to that one. */
	if (old->whole > lsn)
	{
		kept->first = lsn + 1;
		kept->whole = old->whole;
		return;
	}
	for (const Key *key = old->keys; key != NULL; key = key->next)
	{
		if (key->lsn <= lsn)
			continue;
		add_key(self, kept, key->values, key->length, key->lsn, key->growth);

		/* It stands for earlier changes of that row too. */
		kept->first = lsn + 1;
	}
	if (kept->keys == NULL)
		return;
	kept->columns = (NameList){old->columns.count,
							   arena_array(&kept->arena, const char *, old->columns.count), 0};
	for (int i = 0; i < old->columns.count; i++)
		kept->columns.names[i] = arena_strdup(&kept->arena, old->columns.names[i]);
}

void
touched_forget(Touched *self, Lsn lsn)
{
	const Changes *tables;
	Hash *by_oid;

	pthread_mutex_lock(&self->mutex);
	by_oid = self->by_oid;
	tables = self->tables;
	self->by_oid = hash_create();
	self->tables = NULL;
	self->bytes = 0;
	for (const Changes *old = tables; old != NULL; old = old->next)
		keep_later(self, old, lsn);
	pthread_mutex_unlock(&self->mutex);
	hash_free(by_oid, free_changes);
}
