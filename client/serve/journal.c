#include "postgres_fe.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "serve/journal.h"

#define FULL_BYTES (2 * 1024 * 1024)

json_t *
journal_parse(const char *line)
{
	json_t *entry = json_loads(line, 0, NULL);

	if (field_text(entry, "message") != NULL && field_text(entry, "level") != NULL)
		return entry;
	json_decref(entry);
	return json_pack("{sn ss so}", "time", "level", "warning", "message", text_to_json(line));
}

bool
journal_is_error(const json_t *entry)
{
	return entry != NULL && strcmp(field_text(entry, "level"), "error") == 0;
}

json_t *
journal_to_problem(const json_t *entry)
{
	return json_pack("{ss ss? ss? ss? ss?}", "cause", field_text(entry, "message"), "detail",
					 field_text(entry, "detail"), "remedy", field_text(entry, "hint"), "time",
					 field_text(entry, "time"), "lsn", field_text(entry, "lsn"));
}

void
journal_append(const char *path, const char *line)
{
	scoped_text char *earlier = psprintf("%s.1", path);
	FILE *file = fopen(path, "ae");
	bool ok = file != NULL && fputs(line, file) >= 0 && fputc('\n', file) != EOF;
	bool full = ok && ftell(file) >= (long) FULL_BYTES;

	if (file != NULL && fclose(file) != 0)
		ok = false;
	if (!ok || (full && rename(path, earlier) != 0))
		log_warning("could not write to \"%s\": %m", path);
}

void
journal_note(const char *path, const char *level, const char *message)
{
	json_auto_t *entry = json_pack("{ss ss so}", "time", clock_format(clock_wall()).text, "level",
								   level, "message", text_to_json(message));
	scoped_text char *line = json_dumps(entry, JSON_COMPACT);

	journal_append(path, line);
}

static bool
read_backwards(const char *path, const char *contains, int *offset, int limit, json_t *entries,
			   Error *error)
{
	scoped_string(text);
	char *end;

	if (!file_read(path, 2 * FULL_BYTES, &text, error))
		return errno == ENOENT;

	/* What follows the last newline is still being written. */
	end = memrchr(text.data, '\n', text.len);
	while (end != NULL && (int) json_array_size(entries) < limit)
	{
		const char *line;

		*end = '\0';
		end = memrchr(text.data, '\n', end - text.data);
		line = end != NULL ? end + 1 : text.data;
		if (contains != NULL && strstr(line, contains) == NULL)
			continue;
		if (*offset > 0)
			(*offset)--;
		else
			json_array_append_new(entries, journal_parse(line));
	}
	return true;
}

json_t *
journal_read(const char *path, const char *contains, int offset, int limit, Error *error)
{
	scoped_text char *earlier = psprintf("%s.1", path);
	json_auto_t *entries = json_array();
	bool ok = read_backwards(path, contains, &offset, limit, entries, error) &&
			  ((int) json_array_size(entries) == limit ||
			   read_backwards(earlier, contains, &offset, limit, entries, error));

	return ok ? json_incref(entries) : NULL;
}
