/*
 * The cutover of a database, or of all of a server's. Whatever can be done while the source takes
 * writes is done before they stop.
 */
#ifndef CUTOVER_CUTOVER_H
#define CUTOVER_CUTOVER_H

#include "replication/replication.h"

typedef enum MatviewRefresh
{
	MATVIEWS_BEFORE,
	MATVIEWS_FENCED,
	MATVIEWS_SKIP
} MatviewRefresh;

typedef struct CutoverSpec
{
	bool fence;
	bool reverse;
	bool no_verify;
	bool accept_differences;
	bool strict;
	bool rehearse;
	MatviewRefresh matviews;
	int max_downtime; /* seconds, or 0 */
	/* Programs, or NULL. */
	const char *on_stop;
	const char *on_ready;
	const char *on_abort;
} CutoverSpec;

/*
 * Gets what a step has added to the result of a database, or with a NULL database to that of the
 * whole. It is called on the thread of cutover_run.
 */
typedef void (*CutoverListener)(void *context, const char *database, json_t *part);

/* After a failure, these two add "fenced" to the result, if the source tells whether it is. */
extern bool cutover_run(const ReplicationSpec *spec, const CutoverSpec *how,
						CutoverListener listener, void *context, json_t *result, Error *error);

/* Calls a cutover off. It needs only the source. */
extern bool cutover_unfence(const ReplicationSpec *spec, json_t *result, Error *error);

/* Removes all that walferry has made for the replication, its fence included. */
extern bool replication_drop(const ReplicationSpec *spec, json_t *result, Error *error);

#endif
