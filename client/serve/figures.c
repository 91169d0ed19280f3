#include "postgres_fe.h"

#include <math.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"
#include "serve/figures.h"

#define MOST_FILE_BYTES (64 * 1024 * 1024)
#define SILENT_MICROS (5 * MICROS_PER_SECOND)
#define PREFIX "walferry_"

/* A run that has not begun, or has ended, has none. */
static void
read_page(const char *path, StringInfo page)
{
	Error error;

	if (!file_read(path, MOST_FILE_BYTES, page, &error) && errno != ENOENT)
		log_report(LEVEL_WARNING, &error);
}

/* walferry_state{name="a",state="copying"} 1 is kept under: state,state="copying" */
static void
keep_sample(json_t *samples, const char *line)
{
	const char *labels = strchr(line, '{');
	const char *end = strrchr(line, '}');
	scoped_text char *key = NULL;
	const char *others;

	if (strncmp(line, PREFIX, strlen(PREFIX)) != 0 || labels == NULL || end == NULL ||
		strncmp(line, PREFIX "rows_total", strlen(PREFIX "rows_total")) == 0)
		return;
	line += strlen(PREFIX);
	others = labels + strcspn(labels, ",}");
	key = psprintf("%.*s%.*s", (int) (labels - line), line, (int) (end - others), others);
	json_object_set_new(samples, key, json_real(strtod(end + 1, NULL)));
}

static double
current(const Figures *figures, const char *key)
{
	const json_t *value = json_object_get(figures->current, key);

	return value != NULL ? json_number_value(value) : NAN;
}

static const Sample *
sample_before(const Figures *figures, int64 back)
{
	return back < Min(figures->taken, HISTORY_SAMPLES)
			   ? &figures->history[(figures->taken - 1 - back) % HISTORY_SAMPLES]
			   : NULL;
}

/* The counter as it was at the last sample is kept beside it. */
static double
take_rate(Figures *figures, const char *counter, const char *before, double seconds)
{
	double rate = (current(figures, counter) - current(figures, before)) / seconds;

	json_object_set(figures->current, before, json_object_get(figures->current, counter));
	return rate;
}

/* Rates go by the times at which the files were written, since those are not the times of reading.
 */
static void
take_sample(Figures *figures, WallTime written)
{
	const Sample *last = sample_before(figures, 0);
	double seconds = last != NULL ? (double) (written - last->time) / MICROS_PER_SECOND : NAN;
	bool connected = figures->activity >= ACTIVITY_COPYING;

	if (fabs(seconds) < HISTORY_SECONDS - 0.5)
		return;
	if (figures->history == NULL)
		figures->history = pg_malloc(sizeof(Sample) * HISTORY_SAMPLES);
	figures->history[figures->taken++ % HISTORY_SAMPLES] = (Sample){
		.time = written,
		.lag_seconds = connected ? current(figures, "lag_seconds") : NAN,
		.lag_bytes = connected ? current(figures, "lag_bytes") : NAN,
		.changes_per_second = take_rate(figures, "changes_total", "changes before", seconds),
		.copied_rows_per_second = take_rate(figures, "copy_rows_total", "rows before", seconds)};
}

void
figures_read(Figures *figures, const char *path)
{
	static const char *const activities[] = {[ACTIVITY_WAITING] = "state,state=\"waiting\"",
											 [ACTIVITY_COPYING] = "state,state=\"copying\"",
											 [ACTIVITY_STREAMING] = "state,state=\"streaming\""};
	json_t *samples = json_pack("{sO* sO*}", "changes before",
								json_object_get(figures->current, "changes before"), "rows before",
								json_object_get(figures->current, "rows before"));
	scoped_string(page);
	char *rest = NULL;
	struct stat file;
	bool exists = stat(path, &file) == 0;

	read_page(path, &page);
	for (const char *line = strtok_r(page.data, "\n", &rest); line != NULL;
		 line = strtok_r(NULL, "\n", &rest))
		keep_sample(samples, line);
	figures_clear(figures);
	figures->current = samples;
	for (Activity activity = ACTIVITY_WAITING; activity <= ACTIVITY_STREAMING; activity++)
	{
		if (current(figures, activities[activity]) == 1)
			figures->activity = activity;
	}
	if (exists && clock_wall() - clock_from_unix(file.st_mtim) > SILENT_MICROS)
		figures->activity = ACTIVITY_SILENT;
	if (exists)
		take_sample(figures, clock_from_unix(file.st_mtim));
}

void
figures_clear(Figures *figures)
{
	json_decref(figures->current);
	figures->current = NULL;
	figures->activity = ACTIVITY_CONNECTING;
}

void
figures_free(Figures *figures)
{
	figures_clear(figures);
	pg_free(figures->history);
}

static json_t *
figure_to_json(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

static json_t *
count_to_json(double value)
{
	return isfinite(value) ? json_integer((json_int_t) value) : json_null();
}

static json_t *
describe_copy(const Figures *figures)
{
	double copy = current(figures, "progress_remaining_seconds,work=\"copy\"");
	double indexes = current(figures, "progress_remaining_seconds,work=\"indexes\"");

	if (figures->activity != ACTIVITY_COPYING)
		return json_null();
	return json_pack("{so so so so so}", "tables", count_to_json(current(figures, "copy_tables")),
					 "tables_done", count_to_json(current(figures, "copy_tables_done")), "bytes",
					 count_to_json(current(figures, "copy_estimated_bytes")), "bytes_done",
					 count_to_json(current(figures, "copy_done_bytes")), "seconds_left",
					 count_to_json(fmax(copy, indexes)));
}

void
figures_describe(const Figures *figures, json_t *object)
{
	bool connected = figures->activity >= ACTIVITY_COPYING;
	const Sample *last = connected ? sample_before(figures, 0) : NULL;

	json_add(object, "{so so so so}", "lag_seconds",
			 figure_to_json(connected ? current(figures, "lag_seconds") : NAN), "lag_bytes",
			 count_to_json(connected ? current(figures, "lag_bytes") : NAN), "changes_per_second",
			 figure_to_json(last != NULL ? last->changes_per_second : NAN), "copy",
			 describe_copy(figures));
}

json_t *
figures_history(const Figures *figures, int offset, int limit)
{
	json_t *list = json_array();
	const Sample *sample;

	for (int i = 0; i < limit && (sample = sample_before(figures, (int64) offset + i)) != NULL; i++)
		json_array_append_new(
			list, json_pack("{ss so so so so}", "time", clock_format(sample->time).text,
							"lag_seconds", figure_to_json(sample->lag_seconds), "lag_bytes",
							count_to_json(sample->lag_bytes), "changes_per_second",
							figure_to_json(sample->changes_per_second), "copied_rows_per_second",
							figure_to_json(sample->copied_rows_per_second)));
	return list;
}

/* The key is a metric's two lines of comment, and the value lists each file's samples of it. */
void
figures_gather(json_t *families, const char *path)
{
	scoped_string(page);

	read_page(path, &page);
	for (const char *at = page.data; *at == '#';)
	{
		const char *type = strstr(at, "\n# TYPE ");
		const char *samples = type != NULL ? strchr(type + 1, '\n') : NULL;
		const char *next = samples != NULL ? strstr(samples, "\n# HELP ") : NULL;
		scoped_text char *heading = NULL;

		if (samples == NULL)
			return;
		next = next != NULL ? next + 1 : page.data + page.len;
		heading = pnstrdup(at, ++samples - at);
		if (json_object_get(families, heading) == NULL)
			json_object_set_new(families, heading, json_array());
		json_array_append_new(json_object_get(families, heading),
							  json_stringn_nocheck(samples, next - samples));
		at = next;
	}
}

void
figures_append_gathered(StringInfo out, json_t *families)
{
	const char *heading;
	json_t *pieces;

	json_object_foreach (families, heading, pieces)
	{
		appendStringInfoString(out, heading);
		foreach_json (piece, pieces)
			appendStringInfoString(out, json_string_value(piece));
	}
}
