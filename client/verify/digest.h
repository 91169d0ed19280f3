/*
 * The first pass: both servers hash every row, and send only a sum for each bucket of hashes. A sum
 * does not depend on the order of rows, so each server splits its tables by page, as suits it.
 */
#ifndef VERIFY_DIGEST_H
#define VERIFY_DIGEST_H

#include "verify/plan.h"

/* Fills in each pair's rows, buckets and "suspect", with this many connections to each side. */
extern bool digest_compare(Plan *plan, View *views, int jobs, Error *error);

#endif
