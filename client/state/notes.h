/*
 * walferry_state.notes: small facts about a replication or one of its objects. Each kind has a name
 * here, and its stored key is known only to this folder.
 */
#ifndef STATE_NOTES_H
#define STATE_NOTES_H

#include "base/conn.h"

/* Texts that a replication has one of. ReplicationState has those up to NOTE_SEARCH_PATHS. */
typedef enum Note
{
	NOTE_DDL,
	NOTE_TWO_WAY,
	NOTE_MAPPED,
	NOTE_REVERSED,
	NOTE_REVERSES,
	NOTE_TRAIL_ID,
	NOTE_TRAIL_COPIED,
	NOTE_ROLES,
	NOTE_FOLLOWS_CATALOG,
	NOTE_RECOVERING,
	NOTE_SPOOLED,
	NOTE_SEARCH_PATHS, /* as run_as_read_paths gave them on the source */
	NOTE_CUT_OVER,	   /* when the fence of the last cutover went up, or "unfenced" */
	NOTE_FIRST_OID,
	NOTE_SPOOL,		   /* the folder that it has last used */
	NOTE_COPY_SCHEMA,  /* the fingerprint of the first copy's schema, once the target has that */
	NOTE_COPY_SHAPES,  /* the shape that each table has in that schema, until the first copy ends */
	NOTE_COPY_TARGETS, /* where the config sent tables at the last start */
	NOTE_TRAIL_PATTERNS, /* its "include" and "exclude" at the last start */
	NOTE_TRAIL_NAMES,	 /* the names in it that were accepted; the trail may be pruned by now */
	NOTE_PROGRESS,		 /* see state_store_paces */
	NOTE_SUBSETS,		 /* see stream/bindings.h */
	NOTE_DDL_DIGEST		 /* of the source's catalogs, when no DDL was last found missing */
} Note;

/* Facts of which there is one for each object, which is given as text. */
typedef enum ObjectNote
{
	NOTE_FOREIGN_ROWS, /* by source OID: its target holds rows that no replication writes */
	NOTE_BORROWED,	   /* by source OID: the target had rows there before the source made it */
	NOTE_LEFT_BEHIND,  /* by the target's quoted name: DDL has taken it out of the config */
	NOTE_LAYOUT,	   /* by source OID: see schema/follow/layout_notes.c */
	NOTE_TYPE,		   /* by source OID: see schema/follow/missed_types.c */
	NOTE_SEQUENCE,	  /* by the target's OID: the value that walferry last gave it, and the source's
							 then */
	NOTE_LARGE_OBJECT /* by OID: walferry has copied it, with settings of this hash */
} ObjectNote;

extern const char *note_key(Note note);

/* *value is NULL, or for the caller to free. */
extern bool note_get(Conn *target, const char *name, Note note, char **value, Error *error);
extern bool object_note_get(Conn *target, const char *name, ObjectNote note, const char *object,
							char **value, Error *error);

/* A NULL value removes it. */
extern bool note_set(Conn *target, const char *name, Note note, const char *value, Error *error);
extern bool object_note_set(Conn *target, const char *name, ObjectNote note, const char *object,
							const char *value, Error *error);

/* Removes it, and says whether it was there. */
extern bool object_note_take(Conn *target, const char *name, ObjectNote note, const char *object,
							 bool *found, Error *error);

/* For an array of objects: a row with each and its value, or null, in the array's order. */
extern PGresult *object_notes_get(Conn *target, const char *name, ObjectNote note,
								  const char *objects, Error *error);

/* Takes arrays. With no values it removes them. */
extern bool object_notes_set(Conn *target, const char *name, ObjectNote note, const char *objects,
							 const char *values, Error *error);

/* One row: an array of at most so many objects after this one, and the last of them; or nulls. */
extern PGresult *object_notes_list(Conn *target, const char *name, ObjectNote note,
								   const char *after, int most, Error *error);

/* Notes all large objects of the target as walferry's copies. */
extern bool notes_adopt_large_objects(Conn *target, const char *name, Error *error);

/* Whether any replication has been cut over to this database. No sequence is then set back. */
extern bool notes_any_cut_over(Conn *target, bool *any, Error *error);

/* As state_warn, and keeps the message for "cutover". Call it in the transaction that skips it. */
extern bool state_add_skipped_object(Conn *target, const char *name, const char *message,
									 Error *error);

/* All of those messages, a line each, for the caller to free; or NULL. */
extern bool state_list_skipped_objects(Conn *target, const char *name, char **messages,
									   Error *error);

/* The OID above which the target's objects were made since the replication began. */
extern bool state_first_oid(Conn *target, const char *name, Oid *oid, Error *error);

/*
 * DDL that waits until no table needs a copy. Relations are given by their quoted names on the
 * target, and kept by their OIDs there, which survive a rename.
 */
extern bool put_off_validation(Conn *target, const char *name, const char *table,
							   const char *constraint, Error *error);
/* A constraint that is added then, unless it is there. Its comment may be NULL. */
extern bool put_off_constraint(Conn *target, const char *name, const char *table,
							   const char *constraint, const char *definition, const char *comment,
							   Error *error);
extern bool put_off_rename(Conn *target, const char *name, const char *table,
						   const char *constraint, const char *renamed, Error *error);
extern bool put_off_refresh(Conn *target, const char *name, const char *view, bool wanted,
							Error *error);

/* Whether there is such DDL, and every table is at the position. */
extern bool put_off_is_due(Conn *target, const char *name, bool *due, Error *error);

/* Removes it all, and gives each statement; for a refresh also the view's OID, schema and name. */
extern PGresult *put_off_take(Conn *target, const char *name, Error *error);

#endif
