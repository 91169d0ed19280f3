/*
 * What to tell the user when a source table and its target have grown apart.
 */
#ifndef APPLY_MISFIT_H
#define APPLY_MISFIT_H

#include "apply/route.h"

/* The target lacks the table or a column. Returns false. */
extern bool misfit_error(const Route *route, Error *error);
/* If the tables' definitions may be why the target refused a change, says how to mend them. */
extern void misfit_advise(const Route *route, Error *error);
/* A warning to be freed, if a target column would round values without an error; else NULL. */
extern char *misfit_rounding(const Route *route);

#endif
