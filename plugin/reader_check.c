/*
 * reader_check.c
 *		Decoding from SQL shares the relation cache with the reader's transaction.
 *
 * Decoding rebuilds cache entries as they were in the past, and the server resets the cache
 * afterwards. But that reset passes over a relation to which this transaction has given a new file,
 * so its entry can be left pointing at the old one. Rows that the transaction then writes to it are
 * lost, and their WAL stops every slot of the database with "could not map filenode".
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/rel.h"

#include "compat.h"
#include "reader_check.h"

static void
check_relation(Oid oid)
{
	Relation relation = RelationIdGetRelation(oid);

	if (!RelationIsValid(relation))
		return;

	/* A relation that is new altogether has no past to be taken back to. */
	if (relation->rd_createSubid == InvalidSubTransactionId && compat_has_new_file(relation))
		ereport(
			ERROR,
			(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			 errmsg("cannot decode changes in a transaction that has truncated or rewritten \"%s\"",
					RelationGetRelationName(relation)),
			 errdetail("The server could lose what the transaction writes to it afterwards."),
			 errhint("Read the changes first, or in a transaction of their own.")));
	RelationClose(relation);
}

void
reader_check_transaction(void)
{
	const LockData *locks;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;

	/* The cache cannot be listed, but such a relation stays locked until the commit. */
	locks = GetLockStatusData();
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid == MyProcPid && lock->locktag.locktag_type == LOCKTAG_RELATION)
			check_relation(lock->locktag.locktag_field2);
	}
}
