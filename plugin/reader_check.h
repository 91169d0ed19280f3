/*
 * reader_check.h
 *		Refuses to decode where the server would do harm.
 */
#ifndef WALFERRY_READER_CHECK_H
#define WALFERRY_READER_CHECK_H

/* Raises an error if the reader's own transaction has truncated or rewritten a relation. */
extern void reader_check_transaction(void);

#endif
