#include "postgres_fe.h"

#include <unistd.h>

#include "command/parse.h"
#include "config/conninfo.h"
#include "config/suggest.h"

#define FEWEST_JOBS 4
#define MOST_JOBS 8

typedef struct Flag
{
	const char *name;  /* without its dashes */
	const char *value; /* NULL if it has none */
} Flag;

/* The command line, split before the verb is known. */
typedef struct Words
{
	int flag_count;
	Flag *flags;
	NameList plain;
} Words;

/* Errs on the side of yes: a conninfo with a typo in it still holds its password. */
static bool
may_hold_password(const char *text)
{
	const char *colon = strchr(text, ':');
	const char *scheme = strstr(text, "://");
	const char *equals = strrchr(text, '=');
	const char *keyword = strcasestr(text, "pass");

	if (scheme != NULL)
		colon = strchr(scheme + 3, ':');
	if (colon != NULL && strchr(colon, '@') != NULL)
		return true;
	if (equals == NULL)
		return false;
	/* A URI can spell the keyword with percent signs. */
	return (keyword != NULL && keyword < equals) || strstr(text, "secret") != NULL ||
		   (scheme != NULL && strchr(scheme, '?') != NULL && strchr(scheme, '%') != NULL);
}

static const char *
shown(const char *text)
{
	return may_hold_password(text) ? "..." : text;
}

static char **
copy_and_wipe(int argc, char **argv, Arena *arena)
{
	char **copies = arena_array(arena, char *, argc + 1);

	for (int i = 1; i < argc; i++)
	{
		char *value = argv[i];

		copies[i] = arena_strdup(arena, argv[i]);
		if (!may_hold_password(value) && strncmp(value, "--kafka=", strlen("--kafka=")) != 0 &&
			(i == 1 || strcmp(copies[i - 1], "--kafka") != 0))
			continue;
		if (strncmp(value, "--", 2) == 0 && strchr(value, '=') != NULL)
			value = strchr(value, '=') + 1;
		memset(value, 'x', strlen(value));
	}
	return copies;
}

static const OptionSpec *
find_option(const char *name, VerbSet verbs)
{
	for (const OptionSpec *spec = option_specs; spec->name != NULL; spec++)
	{
		if (strcmp(spec->name, name) == 0 &&
			((spec->verbs | (spec->everywhere ? VERBS_ALL : 0)) & verbs) != 0)
			return spec;
	}
	return NULL;
}

static void
split_words(char **arguments, int count, Arena *arena, Words *words)
{
	bool flags_ended = false;

	words->flags = arena_array(arena, Flag, count);
	words->plain.names = arena_array(arena, const char *, count);
	for (int i = 1; i < count; i++)
	{
		char *word = arguments[i];
		char *equals = strchr(word, '=');
		const OptionSpec *spec;
		Flag *flag;

		if (flags_ended || word[0] != '-' || word[1] == '\0')
		{
			words->plain.names[words->plain.count++] = word;
			continue;
		}
		if (strcmp(word, "--") == 0)
		{
			flags_ended = true;
			continue;
		}
		flag = &words->flags[words->flag_count++];
		flag->name = word[1] == '-' ? word + 2 : word;
		if (equals != NULL)
		{
			*equals = '\0';
			flag->value = equals + 1;
			continue;
		}
		spec = find_option(flag->name, VERBS_ANY);
		if ((spec != NULL ? spec->kind != OPTION_SWITCH : strcmp(flag->name, "generate") == 0) &&
			i + 1 < count && strncmp(arguments[i + 1], "--", 2) != 0)
			flag->value = arguments[++i];
	}
}

static bool
read_request(const Words *words, CommandRequest *request, Error *error)
{
	for (int i = 0; i < words->flag_count; i++)
	{
		const char *name = words->flags[i].name;
		const char *value = words->flags[i].value;

		if (strcmp(name, "help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "-?") == 0)
			*request = REQUEST_HELP;
		else if (strcmp(name, "version") == 0 || strcmp(name, "-V") == 0)
			*request = REQUEST_VERSION;
		else if (strcmp(name, "generate") != 0)
			continue;
		else if (value != NULL && strcmp(value, "recorder-sql") == 0)
			*request = REQUEST_RECORDER;
		else if (value != NULL && strcmp(value, "man") == 0)
			*request = REQUEST_MAN;
		else if (value != NULL && strcmp(value, "bash-completion") == 0)
			*request = REQUEST_COMPLETION;
		else
			return error_set_kind(error, ERROR_USAGE,
								  "--generate takes recorder-sql, man or bash-completion");
	}
	return true;
}

/* The verb that was probably meant, or NULL. */
static const char *
suggest_verb(const char *word)
{
	static const char *const words_for_run[] = {"sync",	  "copy",	 "clone",	 "start",
												"follow", "migrate", "replicate"};
	Suggestion suggestion = {.word = word};
	const VerbSpec *nearest = NULL;

	for (size_t i = 0; i < lengthof(words_for_run); i++)
	{
		if (pg_strcasecmp(word, words_for_run[i]) == 0)
			return "run";
	}
	for (const VerbSpec *verb = verb_specs; verb->name != NULL; verb++)
	{
		suggest_offer(&suggestion, verb->name);
		if (suggestion.best == verb->name)
			nearest = verb;
	}
	return nearest != NULL && (nearest->id & VERBS_DESTRUCTIVE) == 0 ? nearest->name : NULL;
}

static bool
find_verb(const char *name, const VerbSpec **verb, Error *error)
{
	const char *meant = suggest_verb(name);

	for (*verb = verb_specs; (*verb)->name != NULL; (*verb)++)
	{
		if (strcmp((*verb)->name, name) == 0)
			return true;
	}
	*verb = NULL;
	error_set_kind(error, ERROR_USAGE, "unknown verb \"%s\"", shown(name));
	if (meant != NULL)
		error_hint(error, "Did you mean \"%s\"?", meant);
	return false;
}

static bool
refuse_flag(const Flag *flag, const VerbSpec *verb, Error *error)
{
	Suggestion suggestion = {.word = flag->name + strspn(flag->name, "-")};

	if (verb != NULL && find_option(flag->name, VERBS_ANY) != NULL)
		return error_set_kind(error, ERROR_USAGE, "\"%s\" has no option --%s", verb->name,
							  flag->name);
	for (const OptionSpec *spec = option_specs; spec->name != NULL; spec++)
	{
		if (verb == NULL || (spec->verbs & verb->id) != 0)
			suggest_offer(&suggestion, spec->name);
	}
	suggest_offer(&suggestion, "help");
	suggest_offer(&suggestion, "version");
	error_set_kind(error, ERROR_USAGE, "unknown option %s%s", flag->name[0] == '-' ? "" : "--",
				   shown(flag->name));
	if (suggestion.best != NULL)
		error_hint(error, "Did you mean --%s?", suggestion.best);
	return false;
}

static bool
set_flags(const Words *words, const VerbSpec *verb, Options *options, Error *error)
{
	for (int i = 0; i < words->flag_count; i++)
	{
		const Flag *flag = &words->flags[i];
		const OptionSpec *spec = find_option(flag->name, verb != NULL ? verb->id : VERBS_ANY);
		const char *value = flag->value != NULL ? flag->value : "true";

		if (spec == NULL)
			return refuse_flag(flag, verb, error);
		if (flag->value == NULL && spec->kind != OPTION_SWITCH)
			return error_set_kind(error, ERROR_USAGE, "--%s needs a value: %s", spec->name,
								  spec->value);
		if (!option_set(spec, value, options, error))
			return error_wrap(error, "invalid value \"%s\" for --%s",
							  spec->kind == OPTION_PROPERTY ? "..." : shown(value), spec->name);
	}
	return true;
}

static bool
set_defaults(Options *options, Error *error)
{
	long processors = sysconf(_SC_NPROCESSORS_ONLN);

	options->spec.jobs = (int) Min(Max(processors, FEWEST_JOBS), MOST_JOBS);
	for (const OptionSpec *spec = option_specs; spec->name != NULL; spec++)
	{
		if (spec->preset != NULL && !option_set(spec, spec->preset, options, error))
			return false;
	}
	return true;
}

static void
set_from_environment(const char *variable, const char **field)
{
	const char *value = getenv(variable);

	if (value != NULL && value[0] != '\0')
		*field = value;
}

static bool
require_sides(const VerbSpec *verb, const Options *options, Error *error)
{
	bool no_source = (verb->id & VERBS_WITH_SOURCE) != 0 && options->spec.source == NULL;
	bool no_target = (verb->id & VERBS_WITH_TARGET) != 0 && options->spec.target == NULL;
	const char *side = no_source ? "source" : "target";

	if ((verb->id & VERBS_WITH_EITHER_SIDE) != 0 && !(no_source && no_target))
		return true;
	if (options->spec.feed.to != NULL &&
		(options->spec.trail != NULL ||
		 (verb->id != VERB_STREAM &&
		  (!feed_is_stdout(&options->spec.feed) || options->spec.feed.state != NULL))))
		return true;
	if (!no_source && (!no_target || options->unfence))
		return true;
	error_set_kind(error, ERROR_USAGE, "no %s database is given", side);
	return error_hint(error, "Pass --%s CONNINFO, set WALFERRY_%s, or put \"%s\" in the config.",
					  side, no_source ? "SOURCE" : "TARGET", side);
}

static bool
check_cutover(const Options *options, Error *error)
{
	const CutoverSpec *how = &options->cutover;

	if (options->unfence && (how->fence || how->reverse || how->rehearse))
		return error_set_kind(error, ERROR_USAGE, "--unfence cannot go with %s",
							  how->rehearse ? "--rehearse" : "--fence or --reverse");
	if (how->strict && how->accept_differences)
		return error_set_kind(error, ERROR_USAGE, "--strict cannot go with --accept-differences");
	return how->max_downtime == 0 || how->fence || how->rehearse ||
		   error_set_kind(error, ERROR_USAGE, "--max-downtime needs --fence");
}

static bool
check_databases(const VerbSpec *verb, const ReplicationSpec *spec, Error *error)
{
	if (!spec->all_databases)
		return (spec->include_databases == NULL && spec->exclude_databases == NULL) ||
			   (verb->id & VERBS_OF_SERVER) == 0 ||
			   error_set_kind(error, ERROR_USAGE,
							  "--include-databases and --exclude-databases need --all-databases");
	if ((verb->id & (VERBS_OF_SERVER | VERBS_OFFLINE)) == 0)
	{
		error_set_kind(error, ERROR_USAGE,
					   "\"%s\" works on one database, but the config has all-databases",
					   verb->name);
		return error_hint(
			error,
			"Leave out the config, and give that database's conninfos and the --name that \"walferry status\" shows for it.");
	}
	if (spec->metrics_address != NULL || spec->metrics_file != NULL)
		return error_set_kind(
			error, ERROR_USAGE,
			"--metrics-%s serves one replication, so it cannot go with --all-databases",
			spec->metrics_file != NULL ? "file" : "address");
	return spec->tables.texts.count == 0 ||
		   error_set_kind(error, ERROR_USAGE, "tables cannot be named with --all-databases");
}

static bool
check_complete(const VerbSpec *verb, const Options *options, Error *error)
{
	const Mask *keyed = mapping_keyed_mask(&options->spec.mapping);

	if (verb->arguments == NULL && options->spec.tables.texts.count > 0)
	{
		error_set_kind(error, ERROR_USAGE, "unexpected argument \"%s\"",
					   shown(options->spec.tables.texts.names[0]));
		if (strchr(options->spec.tables.texts.names[0], '=') != NULL)
			error_hint(error, "Put a conninfo that has spaces in quotes.");
		return false;
	}
	if (verb->arguments != NULL && verb->arguments[0] != '[' &&
		options->spec.tables.texts.count == 0)
		return error_set_kind(error, ERROR_USAGE, "\"%s\" needs %s", verb->name, verb->arguments);
	for (const OptionSpec *spec = option_specs; spec->name != NULL; spec++)
	{
		if ((spec->needed & verb->id) != 0 && !option_is_set(spec, options))
			return error_set_kind(error, ERROR_USAGE, "\"%s\" needs --%s %s", verb->name,
								  spec->name, spec->value);
	}
	if (options->spec.feed.to != NULL && !check_feed(verb, options, error))
		return false;
	if (verb->id != VERB_STREAM &&
		options->spec.until == (verb->id == VERB_APPLY ? UNTIL_NOW : UNTIL_END))
		return error_set_kind(error, ERROR_USAGE, "\"%s\" takes --until %s", verb->name,
							  find_option("until", verb->id)->value);
	if (!check_cutover(options, error) || !check_databases(verb, &options->spec, error))
		return false;
	if (options->prune && (options->conflicts.newest > 0 || options->conflicts.offset > 0))
		return error_set_kind(error, ERROR_USAGE, "--prune cannot go with --newest or --offset");
	if (options->prune && options->conflicts.before == NULL)
	{
		error_set_kind(error, ERROR_USAGE, "--prune needs --before TIME");
		return error_hint(error, "To delete every entry, pass --before now.");
	}
	if ((verb->id & VERBS_READING_ROWS) != 0 && keyed != NULL &&
		options->spec.mapping.mask_key == NULL)
	{
		error_set_kind(error, ERROR_USAGE, "%s:%d: the mask %s needs a key", options->config,
					   keyed->line, mask_name(keyed->kind));
		return error_hint(
			error, "Set " MASK_KEY_VARIABLE
				   ", or \"mask-key\" in the config. \"openssl rand -hex 32\" makes a good one.");
	}
	/* Only those that are used: a flag or the environment may replace what the file has. */
	if (options->spec.source != NULL && !conninfo_check(options->source.conninfo, "source", error))
		return false;
	if (options->source.primary != NULL &&
		!conninfo_check(options->source.primary, "primary", error))
		return false;
	if (options->source.copy_from != NULL &&
		!conninfo_check(options->source.copy_from, "copy-from", error))
		return false;
	if (options->spec.target != NULL && !conninfo_check(options->target.conninfo, "target", error))
		return false;
	return require_sides(verb, options, error);
}

/* What keeps this flag from having any effect, or NULL. */
static const char *
find_obstacle(const VerbSpec *verb, const ReplicationSpec *spec, const char *flag)
{
	static const char *const of_source[] = {
		"source", "primary",	"copy-from", "decoder",		 "ddl",
		"jobs",	  "split-size", "max-rate",	 "snapshot-age", "long-transaction"};

	if (strcmp(flag, "spool-size") == 0 && spec->spool == NULL)
		return "without --spool";
	foreach_item (name, of_source,
				  verb->id == VERB_STREAM && spec->trail != NULL ? lengthof(of_source) : 0)
	{
		if (strcmp(flag, *name) == 0)
			return "on a feed from a trail";
	}
	return NULL;
}

/* Unlike a key of the config, a flag is meant for this very command. */
static bool
check_effects(const Words *words, const VerbSpec *verb, const ReplicationSpec *spec, Error *error)
{
	foreach_item (flag, words->flags, words->flag_count)
	{
		const char *obstacle = find_obstacle(verb, spec, flag->name);

		if (obstacle != NULL)
			return error_set_kind(error, ERROR_USAGE, "--%s has no effect %s", flag->name,
								  obstacle);
	}
	return true;
}

/* One config serves every verb, so it may state what this one must not act on. */
static void
complete_spec(const VerbSpec *verb, Options *options)
{
	const Mapping *mapping = &options->spec.mapping;

	options->source.timeout = options->target.timeout = options->spec.network_timeout;
	options->source.has_masks = mapping_any_subset(mapping, subset_has_masks) != NULL;
	options->source.needs_utf8 = mapping_any_subset(mapping, subset_needs_utf8) != NULL;
	options->source.mask_key = mapping->mask_key != NULL ? mapping->mask_key->setting : NULL;
	if (find_option("trail", verb->id) == NULL)
		options->spec.trail = NULL;
	if ((verb->id & VERBS_WITH_FEED) == 0)
		options->spec.feed = (FeedSpec){0};
	else if (options->spec.feed.to == NULL &&
			 (verb->id == VERB_STREAM || options->spec.feed.state != NULL))
		options->spec.feed.to = "-";
	if (options->spec.feed.to == NULL && verb->id != VERB_CAPTURE &&
		(verb->id & VERBS_WITH_SOURCE) != 0)
		options->spec.trail = NULL;
	if ((verb->id & VERBS_WITH_SOURCE) != 0 && options->source.conninfo != NULL &&
		(options->spec.feed.to == NULL || options->spec.trail == NULL))
		options->spec.source = &options->source;
	if ((verb->id & VERBS_WITH_TARGET) != 0 && options->target.conninfo != NULL)
		options->spec.target = &options->target;
	if (verb->id == VERB_RUN && options->spec.until == UNTIL_LSN &&
		options->spec.until_lsn == LSN_NONE)
		options->spec.until = UNTIL_SET_UP;
	if (find_option("until", verb->id) == NULL)
		options->spec.until = UNTIL_NEVER;
	if (find_option("create-database", verb->id) == NULL)
		options->spec.create_database = false;
	if (find_option("roles", verb->id) == NULL)
		options->spec.roles = false;
	if (options->spec.source == NULL || options->spec.target == NULL)
		options->spec.recover = false;
	if (find_option("standby", verb->id) == NULL)
		options->spec.standby = false;
	if (find_option("metrics-address", verb->id) == NULL)
		options->spec.metrics_address = options->spec.metrics_file = NULL;
}

static bool
read_options(const Words *words, Invocation *invocation, Error *error)
{
	const VerbSpec *verb = invocation->verb;
	Options *options = &invocation->options;
	const char *default_name;

	/* The flags are read twice: they name the file, and then they beat it. */
	if (!set_defaults(options, error))
		return false;
	default_name = options->spec.name;
	if (!set_flags(words, verb, options, error))
		return false;
	if (verb == NULL)
		return error_set_kind(error, ERROR_USAGE, "no verb is given");
	if (options->config != NULL &&
		!config_read(options->config, &invocation->arena, options, error))
		return false;
	set_from_environment("WALFERRY_SOURCE", &options->source.conninfo);
	set_from_environment("WALFERRY_TARGET", &options->target.conninfo);
	if (!set_flags(words, verb, options, error))
		return false;
	options->spec.tables = patterns_compile(
		&invocation->arena, (NameList){words->plain.count - 1, words->plain.names + 1, 0});
	options->spec.name_given = options->spec.name != default_name;
	complete_spec(verb, options);
	if (!check_complete(verb, options, error) || !check_effects(words, verb, &options->spec, error))
		return false;
	/* The metrics need the name before the verb starts. */
	if (verb->id == VERB_CAPTURE)
		sink_trail_recall_name(&options->spec, options->recalled_name);
	return true;
}

static bool
read_words(Words *words, Invocation *invocation, Error *error)
{
	if (!read_request(words, &invocation->request, error))
		return false;
	if (words->plain.count > 0 && strcmp(words->plain.names[0], "help") == 0)
	{
		invocation->request = REQUEST_HELP;
		words->plain.names++;
		words->plain.count--;
	}
	if (words->plain.count > 0 && !find_verb(words->plain.names[0], &invocation->verb, error))
		return false;
	return invocation->request != REQUEST_VERB || read_options(words, invocation, error);
}

bool
parse_command_line(int argc, char **argv, Invocation *invocation, Error *error)
{
	Words words = {0};

	split_words(copy_and_wipe(argc, argv, &invocation->arena), argc, &invocation->arena, &words);
	if (read_words(&words, invocation, error))
		return true;
	if (error->hint[0] == '\0' && invocation->options.spec.mapping.file == NULL)
		error_hint(error, "See \"walferry %s%s--help\".",
				   invocation->verb != NULL ? invocation->verb->name : "",
				   invocation->verb != NULL ? " " : "");
	return false;
}
