/*
 * Prepared statements sent without waiting for each other's results.
 *
 * Results are handled in order, at the next drain. After the first failure, the server's or a
 * handler's, the other handlers are not called. The connection is free for other use only after a
 * drain.
 */
#ifndef APPLY_PIPELINE_H
#define APPLY_PIPELINE_H

#include "base/conn.h"

typedef struct Params
{
	int count;
	const char *const *values;
	const int *lengths; /* NULL: the values are text. Otherwise all are binary. */
} Params;

#define TEXT_PARAMS(...)                                                                           \
	((Params){lengthof(((const char *const[]){__VA_ARGS__})), (const char *const[]){__VA_ARGS__},  \
			  NULL})
#define NO_PARAMS ((Params){0, NULL, NULL})

typedef struct Reply Reply;

struct Reply
{
	/* Or NULL. If the statement failed, "result" is NULL and the error is filled in. */
	bool (*handle)(const Reply *reply, const PGresult *result, Error *error);
	void *owner;
	void *subject;
	int64 number;
};

#define NO_REPLY ((Reply){0})

typedef struct Pipeline Pipeline;

extern Pipeline *pipeline_create(Conn *conn);
extern void pipeline_free(Pipeline *pipeline);

/* Drains by itself when many results are due, and so can fail as a drain does. */
extern bool pipeline_send(Pipeline *pipeline, const char *sql, Params params, Reply reply,
						  Error *error);
extern bool pipeline_drain(Pipeline *pipeline, Error *error);
/* Whether a drain was cut short, so that results can no longer be matched to statements. */
extern bool pipeline_is_broken(const Pipeline *pipeline);
/* Drops the prepared statements, with the next drain. */
extern bool pipeline_forget(Pipeline *pipeline, Error *error);

#endif
