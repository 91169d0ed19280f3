/*
 * The change model: what every reader produces and all that apply sees.
 */
#ifndef STREAM_CHANGE_H
#define STREAM_CHANGE_H

#include <stdatomic.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/lsn.h"
#include "base/sql.h"

#define MAX_COLUMNS 1664

typedef struct Column
{
	const char *name;
	const char *type; /* as format_type prints it with an empty search_path */
	int16 number;	  /* attnum, or 0 if the reader cannot know it */
	bool key;		  /* under identity FULL: of the primary key, if there is a usable one */
	bool generated;
	const struct Mask *mask; /* that its values have been given by this client; or NULL */
} Column;

/* A source table as the stream describes it. Counted by reference, and fixed once it is in use. */
typedef struct Relation
{
	atomic_int references;
	uint64 last_batch; /* the serial number of the last batch that took a reference */
	Arena arena;	   /* holds the names and the columns */
	Oid oid;
	TableName table;
	char identity; /* pg_class.relreplident */
	/*
	 * Rows enter and leave a filter unannounced. So an update of a row that is missing is an
	 * insert, a delete of one means nothing, and neither is a conflict.
	 */
	bool filtered;
	bool unsure; /* one of its columns may be an excluded one under another name */
	int column_count;
	Column *columns;
	Lineage lineage; /* empty unless the decoder is asked for it */
} Relation;

/* With one reference, and zeroed columns for the caller to fill from its arena. */
extern Relation *relation_create(Oid oid, TableName table, char identity, int column_count);
extern Relation *relation_retain(Relation *relation);
extern void relation_release(Relation *relation);
/* Gives it room for so many ancestors, whose names the caller fills in from its arena. */
extern TableName *relation_add_ancestors(Relation *relation, int count);
/* Or gives it those of another. */
extern void relation_copy_ancestors(Relation *relation, const Relation *other);

static inline Lineage
relation_lineage(const Relation *relation)
{
	return relation->lineage.count > 0 ? relation->lineage : (Lineage){1, &relation->table};
}

/* The index of a column, or -1. */
extern int relation_column(const Relation *relation, const char *name);

/* A reader's current description of each table. */
typedef struct RelationSet RelationSet;

extern RelationSet *relation_set_create(void);
extern void relation_set_free(RelationSet *set);
/* Takes the caller's reference. A description equal to the current one is dropped. */
extern void relation_set_put(RelationSet *set, Relation *relation);
extern Relation *relation_set_get(const RelationSet *set, Oid oid);

/* A value in its text form, in UTF-8 or the kept encoding, followed by a zero byte. */
typedef struct Value
{
	const char *text; /* NULL if null or absent */
	int32 length;	  /* or one of these: */
} Value;

#define VALUE_NULL (-1)
#define VALUE_ABSENT (-2) /* not in the WAL: an unchanged TOASTed value, or outside the old key */

static inline bool
value_equal(Value a, Value b)
{
	return a.length == b.length && (a.length <= 0 || memcmp(a.text, b.text, a.length) == 0);
}

typedef enum ChangeOp
{
	CHANGE_INSERT,
	CHANGE_UPDATE,
	CHANGE_DELETE,
	CHANGE_TRUNCATE /* one per table; those of one command follow each other in one batch */
} ChangeOp;

extern const char *change_op_name(ChangeOp op);

/* A row has a Value for each of the relation's columns. */
typedef struct Change
{
	ChangeOp op;
	bool restart_identity; /* of a truncate */
	bool undecided;		   /* an update that lacks a value which the source's filter reads */
	int32 transaction;	   /* index in the batch */
	Relation *relation;
	Value *new_row; /* insert, update */
	Value *old_row; /* delete; update, unless it is NULL and the key is that of new_row */
} Change;

/* A source transaction, or the part of it that one batch holds. */
typedef struct Transaction
{
	uint32 xid;
	/*
	 * Past the start of the commit record and not past its end, so it compares with any record
	 * boundary as the commit does. It is the LSN that errors print and "skip" takes.
	 */
	Lsn lsn;
	Lsn end; /* of the commit record; LSN_NONE if the transaction goes on in the next batch */
	WallTime time;
	bool continued; /* it began in an earlier batch */
	int32 first;	/* index of its first change */
	int32 count;
} Transaction;

/* What a batch tells a consumer that writes ahead: see open_transaction.h. */
typedef struct OpenNews
{
	struct OpenTransaction *open; /* or NULL. The batch holds a reference. */
	int64 length;				  /* so much of it had come before the batch's end */
	Transaction commit; /* if it has an end, the transaction is the next after the batch */
} OpenNews;

/* A run of changes in source order. */
typedef struct Batch
{
	Arena arena; /* holds rows and values */
	uint64 serial;
	Change *changes;
	int32 change_count;
	int32 change_capacity;
	Transaction *transactions;
	int32 transaction_count;
	int32 transaction_capacity;
	Relation **relations; /* those it holds a reference to */
	int32 relation_count;
	int32 relation_capacity;
	Lsn end; /* every commit up to here is whole in this batch or before it; or LSN_NONE */
	OpenNews news;
} Batch;

extern Batch *batch_create(void);
extern void batch_free(Batch *batch);
/* Empties it. If "previous" (or NULL) ends within a transaction, this one goes on with it. */
extern void batch_reset(Batch *batch, const Batch *previous);

/* Whether it ends within a transaction. Readers check this: the calls below only assert it. */
extern bool batch_is_open(const Batch *batch);
extern size_t batch_bytes(const Batch *batch);

extern void batch_begin(Batch *batch, uint32 xid, Lsn lsn, WallTime time);
/* Keeps the relation for as long as the batch's changes, and returns it. */
extern Relation *batch_hold(Batch *batch, Relation *relation);
/* The result is valid until the next call. Its rows are NULL; take them from batch_row. */
extern Change *batch_add(Batch *batch, ChangeOp op, Relation *relation);
/* Not initialized. */
extern Value *batch_row(Batch *batch, const Relation *relation);
extern void batch_commit(Batch *batch, Lsn end);
/* The source has nothing more up to this record boundary. Ignored within a transaction. */
extern void batch_advance(Batch *batch, Lsn lsn);

#endif
