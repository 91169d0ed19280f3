/*
 * The routes in use, made from walferry_state.tables and the target's catalog as they are needed.
 */
#ifndef APPLY_ROUTER_H
#define APPLY_ROUTER_H

#include "apply/apply.h"
#include "apply/pipeline.h"
#include "apply/route.h"

typedef struct Router
{
	Conn *target;
	Pipeline *pipeline;
	const ApplyOptions *options;
	Arena arena;
	struct Hash *routes;   /* by the address of their relation */
	struct Hash *warnings; /* that have been given */
	int64 since;		   /* when it was last emptied */
	bool added_pending;	   /* it has met a table that was not tracked; the caller clears it */
} Router;

extern void router_init(Router *router, Conn *target, Pipeline *pipeline,
						const ApplyOptions *options);
extern void router_free(Router *router);
/* Frees every route. */
extern void router_reset(Router *router);

/* A route is empty until router_complete has been given it. */
extern Route *router_find(Router *router, Relation *relation, bool *is_new);
/*
 * Completes new routes, in two round trips however many they are. Tables that are not tracked are
 * added to walferry_state.tables if "track" is set, and are otherwise not taken.
 */
extern bool router_complete(Router *router, Route **routes, int count, bool track, Error *error);

#endif
