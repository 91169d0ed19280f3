/*
 * One side's database, held still: a read-only transaction whose snapshot workers can import.
 */
#ifndef VERIFY_VIEW_H
#define VERIFY_VIEW_H

#include "stream/slot.h"
#include "verify/pair.h"

/* Starts each read of a table: it gives up the locks, or the error, of the one before. */
#define VIEW_RESET "ROLLBACK TO SAVEPOINT view;"

typedef struct View
{
	Conn *conn;
	Snapshot shared;
	bool recoded; /* the other side has another encoding */
} View;

/* Begins the transaction on view->conn: under this snapshot, or with NULL under a new one. */
extern bool view_begin(View *view, const Snapshot *snapshot, Error *error);

typedef enum ViewLock
{
	VIEW_LOCKED,
	VIEW_BUSY,	  /* someone holds a table exclusively */
	VIEW_OVERRUN, /* a table was rewritten or altered after the snapshot, which then misreads it */
	VIEW_FAILED
} ViewLock;

/* Locks this side's tables until the view ends. Every other result comes with an error. */
extern ViewLock view_lock(View *view, Side side, const Pair *pairs, int count, Error *error);

/* Another connection with the same snapshot. It has none of the locks. */
extern Conn *view_join(const View *view, Error *error);

#endif
