#include "postgres_fe.h"

#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

/* There is one stderr, so there is one of these. */
static struct
{
	pthread_mutex_t mutex;
	LogFormat format;
	LogLevel least;
	char *footer;
} logger = {.mutex = PTHREAD_MUTEX_INITIALIZER, .least = LEVEL_INFO};

void
log_configure(LogFormat format, LogLevel least)
{
	logger.format = format;
	logger.least = least;
}

static _Thread_local const char *database;

void
log_set_database(const char *name)
{
	database = name;
}

const char *
log_database(void)
{
	return database;
}

bool
log_is_terminal(void)
{
	return logger.format == LOG_FORMAT_TEXT && isatty(STDERR_FILENO);
}

/* The caller holds the mutex. */
static void
erase_footer(void)
{
	for (const char *c = logger.footer; c != NULL && *c != '\0'; c++)
	{
		if (*c == '\n')
			(void) fputs("\033[A\033[2K", stderr);
	}
}

void
log_set_footer(const char *lines)
{
	if (!log_is_terminal())
		return;
	pthread_mutex_lock(&logger.mutex);
	erase_footer();
	pg_free(logger.footer);
	logger.footer = lines != NULL ? pg_strdup(lines) : NULL;
	if (lines != NULL)
		(void) fputs(lines, stderr);
	pthread_mutex_unlock(&logger.mutex);
}

/* Lines after the first are indented, so none can pass for a message of ours. */
static void
append_section(StringInfo out, const char *label, const char *text)
{
	scoped_text char *copy = pg_strdup(text);
	char *rest = NULL;
	const char *lead = label;

	for (char *line = strtok_r(copy, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest))
	{
		appendStringInfo(out, "  %-*s ", (int) strlen(label), lead);
		text_append_printable(out, line);
		appendStringInfoChar(out, '\n');
		lead = "";
	}
}

static void
format_text(StringInfo out, LogLevel level, const char *message, const Error *error)
{
	appendStringInfoString(out, "walferry: ");
	if (level != LEVEL_INFO)
		appendStringInfo(out, "%s: ", level_names[level]);
	if (database != NULL)
	{
		text_append_printable(out, database);
		appendStringInfoString(out, ": ");
	}
	text_append_printable(out, message);
	appendStringInfoChar(out, '\n');
	if (error != NULL)
	{
		append_section(out, "detail:", error->detail);
		append_section(out, "hint:", error->hint);
	}
}

static void
set_unless_empty(json_t *object, const char *key, const char *text)
{
	if (text[0] != '\0')
		json_object_set_new(object, key, text_to_json(text));
}

static void
format_json(StringInfo out, LogLevel level, const char *message, const Error *error)
{
	json_auto_t *object = json_pack("{s:s,s:s,s:o}", "time", clock_format(clock_wall()).text,
									"level", level_names[level], "message", text_to_json(message));
	char *line;

	if (error != NULL)
	{
		set_unless_empty(object, "detail", error->detail);
		set_unless_empty(object, "hint", error->hint);
		set_unless_empty(object, "sqlstate", error->sqlstate);
		if (error->lsn != LSN_NONE)
			set_unless_empty(object, "lsn", lsn_format(error->lsn).text);
	}
	set_unless_empty(object, "database", database != NULL ? database : "");
	line = json_dumps(object, JSON_COMPACT);
	if (line != NULL)
		appendStringInfo(out, "%s\n", line);
	free(line);
}

static void
emit(LogLevel level, const char *message, const Error *error)
{
	StringInfoData out;

	if (level < logger.least)
		return;
	initStringInfo(&out);
	if (logger.format == LOG_FORMAT_JSON)
		format_json(&out, level, message, error);
	else
		format_text(&out, level, message, error);

	pthread_mutex_lock(&logger.mutex);
	erase_footer();
	if (logger.footer != NULL)
		appendStringInfoString(&out, logger.footer);
	(void) fputs(out.data, stderr);
	pthread_mutex_unlock(&logger.mutex);
	pfree(out.data);
}

void
log_write(LogLevel level, const char *format, ...)
{
	StringInfoData message;
	int saved_errno = errno;
	int needed;

	if (level < logger.least)
		return;
	initStringInfo(&message);
	do
	{
		va_list args;

		errno = saved_errno;
		va_start(args, format);
		needed = appendStringInfoVA(&message, format, args);
		va_end(args);
		enlargeStringInfo(&message, needed);
	} while (needed != 0);
	emit(level, message.data, NULL);
	pfree(message.data);
}

void
log_report(LogLevel level, const Error *error)
{
	emit(level, error->message, error);
}
