/*
 * The keys of walferry's advisory locks on the target, as SQL; $1 is the replication's name. Every
 * release must use the same ones.
 */
#ifndef STATE_LOCKS_H
#define STATE_LOCKS_H

#define LOCK_NAME                                                                                  \
	"('x' || left(encode(sha256(convert_to($1, 'UTF8')), 'hex'), 7))::bit(28)::integer"

#define LOCK_SCHEMA "2002873344, 0"
#define LOCK_RUN "2002873345, " LOCK_NAME
#define LOCK_HOLD "2002873346, " LOCK_NAME

#endif
