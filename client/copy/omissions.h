/*
 * What a copy leaves out, gathered into one warning for each reason. Safe from any thread.
 */
#ifndef COPY_OMISSIONS_H
#define COPY_OMISSIONS_H

#include "base/conn.h"

typedef struct Omissions Omissions;

extern Omissions *omissions_create(void);
/* Takes NULL. */
extern void omissions_free(Omissions *omissions);

extern void omissions_add(Omissions *omissions, const char *label, const char *reason_format, ...)
	pg_attribute_printf(3, 4);
/* Logs and stores the warnings, and forgets them. */
extern bool omissions_report(Omissions *omissions, Conn *target, const char *name, Error *error);

#endif
