/*
 * What the files share that deal with DDL of which there is no record; missed.c has the overview.
 */
#ifndef SCHEMA_FOLLOW_MISSED_H
#define SCHEMA_FOLLOW_MISSED_H

#include "base/hash.h"
#include "schema/follow/follower.h"
#include "schema/follow/layout.h"

#define LAYOUTS_PER_QUERY 500

/* A table whose layout on the source is not that of its note. */
typedef struct Suspect
{
	Oid oid;
	json_t *note;				 /* owned, as the next is */
	Layout *layout;				 /* NULL if the table is gone */
	const ListedTable *listed;	 /* likewise */
	const TrackedTable *tracked; /* NULL for a partitioned table */
	bool ripe;					 /* apply has passed its DDL */
	bool chosen;				 /* to be followed in this look */
	bool copies;				 /* the target cannot work out the rows that it has now */
	bool settled;				 /* it is no suspect any more */
} Suspect;

/* One look at the source's tables, within one transaction on the target. */
typedef struct Inspection
{
	MissedSearch *search;
	Conn *target;
	Lsn lsn; /* past all DDL that the layouts reflect */
	Arena arena;
	Listing listing;
	Hash *listed; /* by OID */
	TrackedTables tracked;
	Suspect *suspects; /* sorted by OID */
	int count;
	bool must_stop; /* a failure to follow counts wherever apply is */
	bool refused;
	Error refusal;
} Inspection;

/*
 * layout_notes.c
 */

/* Takes the note. NULL removes it. */
extern bool layout_note_write(Conn *target, const char *name, Oid table, json_t *note,
							  Error *error);
extern Lsn layout_note_lsn(const json_t *note, const char *field);

/* Adds a row with the table's OID and a new note. */
extern void layout_notes_add(SqlRows *notes, const char *table, const char *layout, Lsn lsn);

/* A row with the OID and the layout of each that exists. */
extern PGresult *layouts_read(Conn *source, const char *tables, Error *error);
/* Read after a layout, it is past all DDL that the layout reflects. */
extern bool layouts_read_lsn(Conn *source, Lsn *lsn, Error *error);

/*
 * missed_suspects.c
 */

/* Finds the suspects. With "writes", it also starts and renews the notes of other tables. */
extern bool inspection_load(Inspection *self, bool writes, Error *error);
extern void inspection_free(Inspection *self);

/* These two give NULL if there is none. */
extern Suspect *inspection_suspect(const Inspection *self, Oid table);
extern const ListedTable *inspection_listed(const Inspection *self, Oid table);

/* The highest of its present ancestors that is a suspect too, or itself. */
extern Oid suspect_root(const Inspection *self, const Suspect *suspect);

/* Its name and those of its ancestors, as the notes have them. */
extern Lineage suspect_lineage(Inspection *self, const Suspect *suspect);

/* Stores a note with this layout, which it takes, as the suspect's. */
extern bool suspect_note(Inspection *self, Suspect *suspect, Layout *layout, json_t *unfinished,
						 Error *error);

/*
 * missed_names.c
 */

/* Writes the DDL that gives the chosen tables and their columns the source's names. */
extern bool missed_plan_renames(Inspection *self, Script *script, Error *error);

/* Plans that, runs it, and brings the notes and the tracked tables up to date. */
extern bool missed_follow_renames(Inspection *self, Script *script, Error *error);

/*
 * missed_shapes.c
 */

/* Hands the follower a record that is made up, which it takes. */
extern bool missed_replay(Inspection *self, json_t *record, Error *error);

/* Makes the target's tables follow the chosen suspects. A refusal leaves the transaction aborted.
 */
extern bool missed_follow(Inspection *self, Error *error);

/*
 * missed_obstacles.c
 */

/* Drops the target's indexes and constraints that cannot stay once its columns have the types of
 * this description, which is the source's. */
extern bool missed_drop_obstacles(Inspection *self, const Suspect *suspect,
								  const Description *table, Error *error);

/*
 * missed_types.c
 */

/* A row with the OID of each type, and a text that changes with it. */
extern PGresult *types_read_stamps(Conn *source, Error *error);
extern bool types_start_notes(Conn *source, Conn *target, const char *name, Error *error);

/* In a transaction of its own, since a new label cannot be used in the one that adds it. Adds to
 * "left" those that wait for apply. */
extern bool missed_follow_types(Inspection *self, json_t *left, Error *error);

#endif
