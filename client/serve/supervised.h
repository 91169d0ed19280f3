/*
 * One replication of the server: what is asked of it, and the "walferry run" that does it.
 *
 * Beside NAME.yaml it has the folder NAME.d. A wish is stored there before it is acted on, so a
 * server that was killed goes on with what it had promised.
 */
#ifndef SERVE_SUPERVISED_H
#define SERVE_SUPERVISED_H

#include <sys/types.h>

#include "serve/figures.h"
#include "serve/settings.h"

typedef enum Wish
{
	WISH_CREATED,
	WISH_RUNNING,
	WISH_PAUSED,
	WISH_STOPPED, /* until a person has seen to it */
	WISH_DONE
} Wish;

typedef struct Supervised
{
	Arena arena;
	SettingsPlace place;
	const char *program;
	const char *log;
	const char *metrics;
	json_t *sides; /* "source" and "target", as they may be shown; and the file's "error", if any */

	/* These are stored. */
	Wish wish;
	bool started; /* so there may be something to drop */
	bool begun;	  /* a run has got as far as the copy, so there is */
	bool copied;
	bool fenced;   /* perhaps, by a cutover that has failed */
	json_t *error; /* why it is stopped, or NULL */
	json_t *jobs;  /* the last ones, the newest last */

	pid_t pid; /* of the run, or 0 */
	int pipe;  /* its log */
	StringInfoData unread;
	bool at_its_end; /* its result says that it has nothing more to do */
	bool slot_lost;	 /* or that the source can no longer serve it */
	int64 started_at;
	int64 kill_at; /* 0 unless it has been told to end */
	int64 start_at;
	int pause_seconds; /* the last one between runs */
	int64 restarts;
	json_t *complaint; /* its last warning or error, or NULL */
	int64 complained_at;
	Figures figures;

	pid_t job_pid; /* 0 too if an earlier server has started the job */
	bool dropping;
} Supervised;

/* With its stored state, if it has one. NULL on failure. */
extern Supervised *supervised_open(const char *folder, const char *name, const char *program,
								   Error *error);
extern void supervised_free(Supervised *self);
/* Removes its files. */
extern bool supervised_erase(const Supervised *self, Error *error);

/* In its folder, for the caller to free. */
extern char *supervised_path(const Supervised *self, const char *file);
extern bool supervised_store(const Supervised *self, Error *error);
/* For where nobody waits for an answer: a failure is logged. */
extern void supervised_store_or_warn(const Supervised *self);

/* Stores the wish and takes it, or does neither. */
extern bool supervised_wish(Supervised *self, Wish wish, Error *error);
extern void supervised_take_wish(Supervised *self, Wish wish);
/* Brings "sides" up to date with the config file, and returns that as settings_show does. */
extern json_t *supervised_reread(Supervised *self);
/* Rereads it, and has the run start again. */
extern void supervised_reload(Supervised *self);

/* Starts, ends and reaps the run, and takes in its log. With "look", it reads its figures too. */
extern void supervised_tend(Supervised *self, bool may_run, bool look);

/* The command line of a verb, with room for so many more arguments. Returns how many it has. */
extern int supervised_command(const Supervised *self, Arena *arena, const char *verb, int room,
							  const char ***arguments);

/* The job that is under way, or NULL. */
extern json_t *supervised_job(const Supervised *self);

#define STATES 8
extern const char *const state_names[STATES];
extern const char *supervised_state(const Supervised *self);
/* What a listing has of it. */
extern json_t *supervised_describe(const Supervised *self);

#endif
