/*
 * Mending the rows of one table that differ, in one transaction.
 */
#ifndef VERIFY_REPAIR_H
#define VERIFY_REPAIR_H

#include "verify/plan.h"

/*
 * Narrows the pair down and mends it. Apply must still be held where the views were taken. The
 * writer has CONN_WRITER and is in a transaction, which this ends. If the target refuses the rows,
 * that becomes the pair's problem, and is no failure.
 */
extern bool repair_pair(const Plan *plan, View *views, Pair *pair, int samples, Conn *writer,
						Error *error);

#endif
