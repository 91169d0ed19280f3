/*
 * Logging to stderr, as text or as JSON Lines. Safe from any thread. Control characters in a
 * message are escaped, so users' text cannot forge a line.
 */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/error.h"

typedef enum LogLevel
{
	LEVEL_DEBUG,
	LEVEL_INFO,
	LEVEL_WARNING,
	LEVEL_ERROR
} LogLevel;

typedef enum LogFormat
{
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON
} LogFormat;

extern void log_configure(LogFormat format, LogLevel least);

extern void log_write(LogLevel level, const char *format, ...) pg_attribute_printf(2, 3);
#define log_debug(...) log_write(LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LEVEL_WARNING, __VA_ARGS__)

/* Has this thread's messages name the database, which must outlive that; NULL ends it. */
extern void log_set_database(const char *name);
extern const char *log_database(void);

/* Message, detail and hint. */
extern void log_report(LogLevel level, const Error *error);

/* Whether stderr is a terminal that gets text. */
extern bool log_is_terminal(void);
/*
 * Keeps these lines (progress bars, each ending in a newline and no wider than the terminal) below
 * the log, in place of the last ones. NULL removes them. Does nothing unless log_is_terminal().
 */
extern void log_set_footer(const char *lines);

#endif
