/*
 * options.c
 *		The table of options, and their parsing.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "capture_record.h"
#include "options.h"
#include "row_filter.h"

/*
 * Release 0.1.0 refuses an option that it does not know, and the client must work with it too. So
 * the client asks for large values in pieces, the send buffer and open transactions by starting the
 * list of excluded tables with these names.
 */
#define LARGE_VALUES_REQUEST "walferry.large_values_in_pieces"
#define SEND_BUFFER_REQUEST LARGE_VALUES_REQUEST ",walferry.send_buffer"
#define STREAMING_REQUEST SEND_BUFFER_REQUEST ",walferry.streaming"

typedef enum OptionKind
{
	OPTION_BOOLEAN,
	OPTION_CHOICE, /* one of two words, stored as false and true */
	OPTION_FORMAT, /* is read first, since it decides which others there are */
	OPTION_OPERATIONS,
	OPTION_TABLES,
	OPTION_COLUMNS,
	OPTION_FILTER, /* may be given several times */
	/* These are for the extension's and the client's own use, so not listed in hints. */
	OPTION_OIDS,
	OPTION_STARTS
} OptionKind;

typedef struct OptionSpec
{
	const char *name;
	OptionKind kind;
	int formats; /* that take it, a bit for each */
	size_t offset;
	const char *choices[2];
} OptionSpec;

#define IN_JSON (1 << FORMAT_JSON)
#define IN_OWN (IN_JSON | (1 << FORMAT_COMPACT))
#define IN_ALL (IN_OWN | (1 << FORMAT_WAL2JSON))

static const OptionSpec option_specs[] = {
	{"include-tables", OPTION_TABLES, IN_OWN, offsetof(Options, include_tables), {NULL}},
	{"exclude-tables", OPTION_TABLES, IN_OWN, offsetof(Options, exclude_tables), {NULL}},
	{"exclude-columns", OPTION_COLUMNS, IN_OWN, offsetof(Options, exclude_columns), {NULL}},
	{"numbers-as-strings", OPTION_BOOLEAN, IN_OWN, offsetof(Options, numbers_as_strings), {NULL}},
	{"messages", OPTION_BOOLEAN, IN_JSON, offsetof(Options, messages), {NULL}},
	{"origin", OPTION_CHOICE, IN_OWN, offsetof(Options, local_only), {"any", "none"}},
	{"partition-root", OPTION_BOOLEAN, IN_OWN, offsetof(Options, partition_root), {NULL}},
	{"format", OPTION_FORMAT, IN_ALL, offsetof(Options, format), {NULL}},
	{"encoding", OPTION_CHOICE, IN_OWN, offsetof(Options, database_encoding), {"utf8", "database"}},
	{"send-buffer", OPTION_BOOLEAN, IN_ALL, offsetof(Options, send_buffer), {NULL}},
	{"row-filter", OPTION_FILTER, IN_OWN, offsetof(Options, row_filters), {NULL}},
	{"operations", OPTION_OPERATIONS, IN_JSON, offsetof(Options, skipped), {NULL}},
	{"positions", OPTION_BOOLEAN, IN_JSON, offsetof(Options, positions), {NULL}},
	{"nested-json", OPTION_BOOLEAN, IN_JSON, offsetof(Options, nested_json), {NULL}},
	{"streaming", OPTION_BOOLEAN, IN_JSON, offsetof(Options, streaming), {NULL}},
	{"table-starts", OPTION_STARTS, IN_OWN, offsetof(Options, table_starts), {NULL}},
	{CAPTURE_OPTION, OPTION_OIDS, IN_OWN, offsetof(Options, capture_tables), {NULL}},
};

static const char *const format_names[] = {
	[FORMAT_JSON] = "json", [FORMAT_COMPACT] = "compact", [FORMAT_WAL2JSON] = "wal2json"};

static const char *const operation_names[OPERATION_COUNT] = {"insert", "update", "delete",
															 "truncate"};

static const OptionSpec *
find_spec(const char *name)
{
	for (size_t i = 0; i < lengthof(option_specs); i++)
		if (strcmp(option_specs[i].name, name) == 0)
			return &option_specs[i];
	return NULL;
}

static void
report_unknown_option(const char *name)
{
	StringInfoData known;

	initStringInfo(&known);
	for (size_t i = 0; i < lengthof(option_specs); i++)
		if (option_specs[i].kind < OPTION_OIDS)
			appendStringInfo(&known, "%s%s", i > 0 ? ", " : "", option_specs[i].name);
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown option \"%s\"", name),
					errhint("The options are: %s.", known.data)));
}

static void
report_invalid_value(const char *name, const char *value, const char *one, const char *other)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for option \"%s\": \"%s\"", name, value),
					errhint("Use \"%s\" or \"%s\".", one, other)));
}

static bool
parse_boolean(DefElem *option)
{
	bool result = true;

	if (option->arg != NULL && !parse_bool(defGetString(option), &result))
		report_invalid_value(option->defname, defGetString(option), "true", "false");
	return result;
}

static bool
parse_choice(const OptionSpec *spec, const char *value)
{
	if (pg_strcasecmp(value, spec->choices[1]) == 0)
		return true;
	if (pg_strcasecmp(value, spec->choices[0]) != 0)
		report_invalid_value(spec->name, value, spec->choices[0], spec->choices[1]);
	return false;
}

/* Under the name wal2json, this library stands in for that plugin. */
static FormatKind
choose_format(const List *given, const char *plugin)
{
	for (int i = 0; i < list_length(given); i++)
	{
		DefElem *option = list_nth(given, i);

		if (strcmp(option->defname, "format") != 0)
			continue;
		for (size_t format = 0; format < lengthof(format_names); format++)
			if (pg_strcasecmp(defGetString(option), format_names[format]) == 0)
				return (FormatKind) format;
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for option \"format\": \"%s\"", defGetString(option)),
						errhint("Use \"json\", \"wal2json\" or \"compact\".")));
	}
	return strstr(plugin, format_names[FORMAT_WAL2JSON]) != NULL ? FORMAT_WAL2JSON : FORMAT_JSON;
}

static void
report_invalid_operations(const char *name, const char *value)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": \"%s\"", name, value),
			 errhint("Write a comma-separated list of insert, update, delete and truncate.")));
}

static void
select_operations(Options *options, const char *name, const List *words)
{
	for (int operation = 0; operation < OPERATION_COUNT; operation++)
		options->skipped[operation] = true;
	for (int i = 0; i < list_length(words); i++)
	{
		int operation = 0;

		while (strcmp(operation_names[operation], list_nth(words, i)) != 0)
			if (++operation == OPERATION_COUNT)
				report_invalid_operations(name, list_nth(words, i));
		options->skipped[operation] = false;
	}
}

static void
parse_operations(Options *options, const char *name, const char *value)
{
	List *words;

	if (!SplitIdentifierString(pstrdup(value), ',', &words) || words == NIL)
		report_invalid_operations(name, value);
	select_operations(options, name, words);
}

static PatternList *
parse_patterns(const OptionSpec *spec, const char *value, PatternKind kind)
{
	const char *problem;
	PatternList *list = pattern_list_parse(value, kind, &problem);

	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid value for option \"%s\": \"%s\"", spec->name, value),
				 errdetail_internal("%s", problem),
				 errhint("Write a comma-separated list of %s, with double quotes round a name that "
						 "holds a dot, a comma or a wildcard.",
						 kind == PATTERN_TABLE ? "schema.table" : "schema.table.column")));
	return list;
}

static List *
parse_oids(const char *value)
{
	List *oids = NIL;

	for (;;)
	{
		char *end;
		Oid oid = (Oid) strtoul(value, &end, 10);

		if (end == value)
			return oids;
		oids = lappend_oid(oids, oid);
		value = end;
	}
}

static int
compare_starts(const ListCell *a, const ListCell *b)
{
	Oid first = ((const TableStart *) lfirst(a))->oid;
	Oid second = ((const TableStart *) lfirst(b))->oid;

	return (first > second) - (first < second);
}

/* Pairs of an OID and an LSN, all as decimal numbers. */
static List *
parse_starts(const char *value)
{
	List *starts = NIL;

	for (;;)
	{
		char *end;
		TableStart start = {.oid = (Oid) strtoul(value, &end, 10)};

		if (end == value)
			break;
		start.lsn = strtoull(end, &end, 10);
		starts = lappend(starts, memcpy(palloc(sizeof(start)), &start, sizeof(start)));
		value = end;
	}
	list_sort(starts, compare_starts);
	return starts;
}

XLogRecPtr
options_table_start(const Options *options, Oid table)
{
	int low = 0;
	int high = list_length(options->table_starts);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const TableStart *start = list_nth(options->table_starts, middle);

		if (start->oid == table)
			return start->lsn;
		if (start->oid < table)
			low = middle + 1;
		else
			high = middle;
	}
	return InvalidXLogRecPtr;
}

static bool
list_starts_with(const char *list, const char *entries)
{
	size_t length = strlen(entries);

	return strncmp(list, entries, length) == 0 && (list[length] == ',' || list[length] == '\0');
}

static void
set_option(Options *options, const OptionSpec *spec, DefElem *option)
{
	void *field = (char *) options + spec->offset;

	switch (spec->kind)
	{
		case OPTION_BOOLEAN:
			*(bool *) field = parse_boolean(option);
			break;
		case OPTION_CHOICE:
			*(bool *) field = parse_choice(spec, defGetString(option));
			break;
		case OPTION_FORMAT:
			break;
		case OPTION_OPERATIONS:
			parse_operations(options, spec->name, defGetString(option));
			break;
		case OPTION_TABLES:
			*(PatternList **) field = parse_patterns(spec, defGetString(option), PATTERN_TABLE);
			break;
		case OPTION_COLUMNS:
			*(PatternList **) field = parse_patterns(spec, defGetString(option), PATTERN_COLUMN);
			break;
		case OPTION_FILTER:
			*(List **) field = lappend(*(List **) field, row_filter_parse(defGetString(option)));
			break;
		case OPTION_STARTS:
			*(List **) field = parse_starts(defGetString(option));
			options->lineage = true;
			break;
		case OPTION_OIDS:
			*(List **) field = parse_oids(defGetString(option));
			break;
	}

	if (field == &options->exclude_tables)
	{
		options->large_values = list_starts_with(defGetString(option), LARGE_VALUES_REQUEST);
		options->send_buffer |= list_starts_with(defGetString(option), SEND_BUFFER_REQUEST);
		options->streaming |= options->format == FORMAT_COMPACT &&
							  list_starts_with(defGetString(option), STREAMING_REQUEST);
	}

	/* Blank could mean all or none, and the wrong guess would consume changes unseen. */
	if (field == &options->include_tables && options->include_tables == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" is empty", spec->name),
						errhint("Leave it out to include every table.")));
}

static void
check_combination(const Options *options)
{
	if (options->capture_tables != NIL && (options->messages || options->streaming))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"%s\" needs the default format",
							   options->messages ? "messages" : "streaming")));
	if (options->database_encoding && options->format != FORMAT_COMPACT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("encoding \"database\" needs the compact format"),
						errdetail("JSON is always UTF-8.")));
	if (options->streaming && options->positions)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("options \"streaming\" and \"positions\" cannot be used together"),
						errdetail("An open transaction has no commit LSN or time yet.")));
	if (options->streaming && options->messages)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("options \"streaming\" and \"messages\" cannot be used together"),
						errdetail("The server does not say which subtransaction a message is from, "
								  "so a reader could not tell whether it was rolled back.")));
}

void
options_parse(Options *options, const List *given, const char *plugin)
{
	bool seen[lengthof(option_specs)] = {false};

	*options = (Options){.format = choose_format(given, plugin)};
	if (options->format == FORMAT_WAL2JSON)
		wal2json_options_init(&options->wal2json);
	for (int i = 0; i < list_length(given); i++)
	{
		DefElem *option = list_nth(given, i);
		const OptionSpec *spec = find_spec(option->defname);

		if (spec == NULL || (spec->formats & (1 << options->format)) == 0)
		{
			if (options->format == FORMAT_WAL2JSON)
				wal2json_options_set(&options->wal2json, option);
			else if (spec == NULL)
				report_unknown_option(option->defname);
			else if (spec->kind != OPTION_BOOLEAN || parse_boolean(option))
				ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
								errmsg("option \"%s\" needs the default format", spec->name)));
			continue;
		}
		if (seen[spec - option_specs] && spec->kind != OPTION_FILTER)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("option \"%s\" is given twice", spec->name)));
		seen[spec - option_specs] = true;
		set_option(options, spec, option);
	}

	if (options->format == FORMAT_WAL2JSON)
	{
		options->messages = true;
		select_operations(options, "actions", options->wal2json.actions);
	}
	check_combination(options);
}
