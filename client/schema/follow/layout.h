/*
 * A table's layout: its name, parents, columns and file, and which transactions have last written
 * its columns' rows in the catalogs. Two layouts of one table show what DDL has done in between,
 * even if the recorder did not see it. layouts.sql has the query. One from a record has only the
 * columns that the record has.
 */
#ifndef SCHEMA_FOLLOW_LAYOUT_H
#define SCHEMA_FOLLOW_LAYOUT_H

#include "schema/description.h"

typedef json_t Layout;

/* NULL in a record of release 0.1.0. Nothing is concluded from a layout that is NULL. */
extern Layout *layout_of(const Description *table);

/* Completes the layout in a record's description of a table with those of its columns. */
extern void layout_gather(Description *table);

/* The name of the column with this number, or NULL. */
extern const char *layout_column_name(const Layout *layout, int64 column);

/* For the caller to release: with only the columns that "like" has. */
extern Layout *layout_narrow(const Layout *layout, const Layout *like);

/* Makes of it what a record's change has. Its file stays, unless that accounts for every column. */
extern void layout_update(Layout *layout, const json_t *change);

/* Whether DDL has given the table another name, parent or column, or has rewritten its rows. */
extern bool layout_differs(const Layout *before, const Layout *after);
/* Also by TRUNCATE, VACUUM FULL or CLUSTER. */
extern bool layout_file_changed(const Layout *before, const Layout *after);
/* From now on, no rewrite is concluded from this layout. */
extern void layout_forget_file(Layout *layout);
extern bool layout_default_replaced(const Layout *before, const Layout *after, int64 column);

/*
 * Whether an element of a record's "changes" also carries an earlier transaction's DDL, in a way
 * that leaves wrong rows if the target runs it only now.
 */
extern bool layout_reported_late(const json_t *change);

extern TableName layout_name(const Layout *layout);
extern void layout_rename(Layout *layout, TableName name);
/* InvalidOid after the last. */
extern Oid layout_parent(const Layout *layout, int index);
extern void layout_leave_parents(Layout *layout);
extern bool layout_is_partitioned(const Layout *layout);
extern bool layout_is_unlogged(const Layout *layout);

/* The highest number of a column. */
extern int64 layout_last_column(const Layout *layout);
extern void layout_rename_column(Layout *layout, int64 column, const char *name);
/* The number of the column of this name, or 0. */
extern int64 layout_column_number(const Layout *layout, const char *name);
/* Gives it this column of the other. */
extern void layout_keep_column(Layout *layout, const Layout *other, int64 column);

/* A new column counts too. */
extern bool layout_is_retyped(const Layout *before, const Layout *after, int64 column);
/* Whether a column has the name that another had. */
extern bool layout_reuses_name(const Layout *before, const Layout *after);
/* Whether a column has come and gone, whose name a new one may have. */
extern bool layout_hides_column(const Layout *before, const Layout *after);
/* Whether a generated column has lost its expression, or may have another. */
extern bool layout_is_regenerated(const Layout *before, const Layout *after, int64 column);
/* Whether a column that was there may have got other values. */
extern bool layout_converts_values(const Layout *before, const Layout *after);
/* Whether the same DDL on the target, at another point of the stream, may give other rows. */
extern bool layout_has_new_values(const Layout *before, const Layout *after);
/* The table's privileges, if both have them. */
extern bool layout_access_differs(const Layout *before, const Layout *after);

#endif
