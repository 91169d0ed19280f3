/*
 * What capture must remember, kept in the trail itself so that it is as durable as the changes:
 * where they come from, and of which tables the trail has all the rows.
 */
#ifndef TRAIL_LEDGER_H
#define TRAIL_LEDGER_H

#include "stream/decoder.h"

typedef enum Coverage
{
	COVERAGE_UNKNOWN, /* it is not in the ledger */
	COVERAGE_WHOLE,	  /* a copy or its creation, and every change since */
	COVERAGE_AGAIN,	  /* it waits for another copy, and its changes go on */
	COVERAGE_NEW,	  /* it waits for its first copy, and its changes are left out until then */
	COVERAGE_LAPSED,  /* the config no longer takes it */
	COVERAGE_NONE	  /* it cannot be copied, and its changes are left out */
} Coverage;

typedef struct LedgerEntry
{
	Oid oid;
	Coverage coverage;
} LedgerEntry;

/* A zeroed one is that of a new trail. */
typedef struct Ledger
{
	char name[NAMEDATALEN];
	char system[32];
	DecoderKind decoder;
	bool follows_ddl;
	bool owns_slot; /* capture has made the slot of this name, or was about to */
	bool changed;	/* by ledger_set, since ledger_write */
	int count;
	int capacity;
	LedgerEntry *entries; /* sorted by OID */
} Ledger;

/* Takes any bytes. To be freed whatever the result. */
extern bool ledger_read(const char *text, size_t length, Ledger *ledger);
/* As JSON, for the caller to free. */
extern char *ledger_write(Ledger *ledger);
extern void ledger_free(Ledger *ledger);

extern Coverage ledger_get(const Ledger *ledger, Oid oid);
extern void ledger_set(Ledger *ledger, Oid oid, Coverage coverage);
/* Makes a table wait for a copy. */
extern void ledger_want(Ledger *ledger, Oid oid);
extern bool ledger_wants(const Ledger *ledger, Oid oid);
extern bool ledger_wants_any(const Ledger *ledger);

#endif
