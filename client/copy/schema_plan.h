/*
 * Turning a dump into the steps that give the target what it lacks, under the mapping's names.
 */
#ifndef COPY_SCHEMA_PLAN_H
#define COPY_SCHEMA_PLAN_H

#include "copy/archive.h"
#include "copy/manifest.h"
#include "copy/omissions.h"
#include "copy/survey.h"
#include "state/steps.h"

/* From this size on, a table's indexes are built side by side. */
#define LARGE_TABLE_BYTES (INT64CONST(8) * 1024 * 1024)

typedef enum TableFate
{
	FATE_EXCLUDED,
	FATE_PRESENT, /* the target has it, or another table takes its rows */
	FATE_CREATE
} TableFate;

typedef struct SchemaRequest
{
	const Archive *archive;
	const Manifest *manifest;
	const TableFate *fates; /* for each of the manifest's tables */
	const Mapping *mapping;
	const Survey *survey;
	/* Every object that the mapping takes. Otherwise only what has to do with the new tables. */
	bool whole;
	Omissions *omissions;
} SchemaRequest;

/* Appends the steps. */
extern void schema_plan(const SchemaRequest *request, Steps *steps);

#endif
