#include "postgres_fe.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "copy/progress.h"
#include "state/state.h"
#include "copy/index_progress.sql.h"

#define STORE_MICROS (MICROS_PER_SECOND / 2)
#define LOG_MICROS (10 * MICROS_PER_SECOND)
#define TABLE_BARS 8
#define NAME_WIDTH 28
#define BAR_WIDTH 20
#define USUAL_WIDTH 80

typedef struct Totals
{
	int tables_done;
	int64 bytes;
	int64 bytes_done;
} Totals;

static Totals
add_up(const Progress *progress)
{
	Totals totals = {0};

	for (int i = 0; i < progress->count; i++)
	{
		if (progress->loads[i]->left_waiting)
		{
			totals.tables_done++;
			continue;
		}
		totals.tables_done += progress->loads[i]->done;
		totals.bytes += progress->loads[i]->source->bytes;
		totals.bytes_done += load_progress(progress->loads[i]);
	}
	return totals;
}

static int
percent(int64 part, int64 whole)
{
	return whole > 0 ? (int) (100.0 * (double) part / (double) whole) : 100;
}

static int
terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
																		   : USUAL_WIDTH;
}

/* In ASCII, so that its length is its width. */
static void
append_bar(StringInfo out, const char *name, int done, const char *note)
{
	int start = out->len;
	int width = terminal_width();

	for (; *name != '\0' && out->len - start < NAME_WIDTH; name++)
	{
		if ((*name & 0xC0) != 0x80)
			appendStringInfoChar(out, (char) (*name >= ' ' && *name <= '~' ? *name : '?'));
	}
	appendStringInfoSpaces(out, NAME_WIDTH - (out->len - start));
	appendStringInfoString(out, " [");
	for (int i = 0; i < BAR_WIDTH; i++)
		appendStringInfoChar(out, i < done * BAR_WIDTH / 100 ? '#' : '-');
	appendStringInfo(out, "] %3d%% %s", done, note);
	out->len = Min(out->len, start + width - 1);
	appendStringInfoChar(out, '\n');
}

static void
draw(const Progress *progress)
{
	Totals totals = add_up(progress);
	scoped_string(lines);
	char name[4 * NAME_WIDTH];
	char note[192];
	int bars = 0;

	for (int i = 0; i < progress->count && bars < TABLE_BARS; i++)
	{
		const TableLoad *load = progress->loads[i];

		if (!load->started || load->done || load->left_waiting)
			continue;
		bars++;
		snprintf(name, sizeof(name), "%s.%s", load->source->table.schema, load->source->table.name);
		append_bar(&lines, name, percent(load_progress(load), load->source->bytes),
				   text_size(load->source->bytes).text);
	}
	snprintf(name, sizeof(name), "tables %d/%d", totals.tables_done, progress->count);
	snprintf(note, sizeof(note), "%s of %s", text_size(totals.bytes_done).text,
			 text_size(totals.bytes).text);
	if (progress->count > 0)
		append_bar(&lines, name, percent(totals.bytes_done, totals.bytes), note);
	snprintf(name, sizeof(name), "indexes %d/%d", progress->indexes_done, progress->indexes_total);
	if (progress->indexes_total > 0)
		append_bar(&lines, name, percent(progress->indexes_done, progress->indexes_total), "");
	for (Work work = WORK_COPY; work <= WORK_INDEXES; work++)
	{
		if (progress->stats->paces[work].active)
			appendStringInfo(&lines, "%-7s %.*s\n", work_name(work), Max(terminal_width() - 9, 0),
							 pace_text(&progress->stats->paces[work]).text);
	}
	log_set_footer(lines.data);
}

static void
log_line(const Progress *progress)
{
	const Pace *paces = progress->stats->paces;
	Totals totals = add_up(progress);

	if (paces[WORK_COPY].active)
		log_info("copied %s of %s (%d%%), %d of %d tables: %s", text_size(totals.bytes_done).text,
				 text_size(totals.bytes).text, percent(totals.bytes_done, totals.bytes),
				 totals.tables_done, progress->count, pace_text(&paces[WORK_COPY]).text);
	if (paces[WORK_INDEXES].active)
		log_info("built %d of %d indexes: %s", progress->indexes_done, progress->indexes_total,
				 pace_text(&paces[WORK_INDEXES]).text);
}

static void
measure_pace(Progress *progress)
{
	Pace *paces = progress->stats->paces;
	Totals totals = add_up(progress);
	int64 built = progress->index_bytes_done +
				  (int64) (progress->running_share * (double) progress->index_bytes_running);

	/* A build that begins lowers the average. */
	built = Max(built, progress->pacers[WORK_INDEXES].done);
	if (totals.tables_done < progress->count)
		pacer_sample(&progress->pacers[WORK_COPY], &paces[WORK_COPY], totals.bytes_done,
					 totals.bytes - totals.bytes_done);
	else
		paces[WORK_COPY].active = false;
	if (built + progress->index_bytes_running > 0)
		pacer_sample(&progress->pacers[WORK_INDEXES], &paces[WORK_INDEXES], built,
					 progress->index_bytes - built);
}

static bool
ask_index_builds(Progress *progress, Error *error)
{
	PGresult *share;

	progress->running_share = 0;
	if (progress->index_bytes_running == 0)
		return true;
	share = conn_select(progress->target, error, index_progress_sql);
	if (share != NULL)
		progress->running_share = strtod(result_text(share, 0, 0), NULL);
	return conn_discard(share);
}

/* For "status". */
static bool
store(const Progress *progress, Error *error)
{
	scoped(sql_rows_free) SqlRows rows = {0};

	for (int i = 0; i < progress->count; i++)
	{
		const TableLoad *load = progress->loads[i];

		if (load->started && !load->done && !load->left_waiting)
			sql_rows_add(&rows, text_number(load->source->oid).text,
						 text_number(load_progress(load)).text, text_number(load->rows).text);
	}
	return tables_copy_progressed(progress->target, progress->name, &rows, error) &&
		   state_store_paces(progress->target, progress->name, progress->stats->paces, error);
}

void
progress_begin(Progress *progress)
{
	progress->last_stored = progress->last_logged = clock_steady();
	measure_pace(progress);
	if (log_is_terminal())
		draw(progress);
}

bool
progress_show(Progress *progress, Error *error)
{
	int64 now = clock_steady();
	measure_pace(progress);

	if (log_is_terminal())
		draw(progress);
	else if (now - progress->last_logged >= LOG_MICROS)
	{
		log_line(progress);
		progress->last_logged = now;
	}
	if (now - progress->last_stored < STORE_MICROS)
		return true;
	progress->last_stored = now;
	progress->is_stored = true;
	return ask_index_builds(progress, error) && store(progress, error);
}

bool
progress_end(const Progress *progress, bool finished, Error *error)
{
	progress->stats->paces[WORK_COPY].active = progress->stats->paces[WORK_INDEXES].active = false;
	log_set_footer(NULL);
	return !finished || !progress->is_stored ||
		   state_store_paces(progress->target, progress->name, progress->stats->paces, error);
}
