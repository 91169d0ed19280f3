/*
 * An option's value, from a flag or from the config.
 */
#include "postgres_fe.h"

#include <ctype.h>

#include "command/spec.h"

#define KILO (INT64CONST(1) << 10)
#define MEGA (INT64CONST(1) << 20)
#define GIGA (INT64CONST(1) << 30)
#define TERA (INT64CONST(1) << 40)

typedef struct Unit
{
	const char *name;
	int64 factor;
} Unit;

static const Unit no_units[] = {{"", 1}, {0}};
static const Unit time_units[] = {{"", 1},	   {"s", 1},	{"sec", 1},	  {"m", 60},
								  {"min", 60}, {"h", 3600}, {"d", 86400}, {0}};
/* As in PostgreSQL, a kB is 1024 bytes. */
static const Unit size_units[] = {{"", 1},		{"B", 1},	   {"k", KILO}, {"kB", KILO},
								  {"Ki", KILO}, {"KiB", KILO}, {"M", MEGA}, {"MB", MEGA},
								  {"Mi", MEGA}, {"MiB", MEGA}, {"G", GIGA}, {"GB", GIGA},
								  {"Gi", GIGA}, {"GiB", GIGA}, {"T", TERA}, {"TB", TERA},
								  {"Ti", TERA}, {"TiB", TERA}, {0}};

/* An enum is set through an int. */
StaticAssertDecl(sizeof(ExistingRows) == sizeof(int), "enums must be as wide as int");

static bool
read_amount(const OptionSpec *spec, const char *text, const Unit *units, int64 *amount)
{
	char *end;
	int64 number;

	if (!isdigit((unsigned char) text[0]))
		return false;
	number = strtoll(text, &end, 10);
	end += strspn(end, " ");
	for (const Unit *unit = units; unit->name != NULL; unit++)
	{
		if (pg_strcasecmp(end, unit->name) == 0 && number <= spec->most / unit->factor)
		{
			*amount = number * unit->factor;
			return *amount >= spec->least;
		}
	}
	return false;
}

/* The place of a word among "a|b|c", or -1. */
static int
find_choice(const char *choices, const char *word)
{
	for (int place = 0;; place++)
	{
		size_t length = strcspn(choices, "|");

		if (strlen(word) == length && pg_strncasecmp(word, choices, length) == 0)
			return place;
		if (choices[length] == '\0')
			return -1;
		choices += length + 1;
	}
}

static bool
read_until(const char *text, Options *options)
{
	if (pg_strcasecmp(text, "now") == 0)
		options->spec.until = UNTIL_NOW;
	else if (pg_strcasecmp(text, "end") == 0)
		options->spec.until = UNTIL_END;
	else if (lsn_parse(text, &options->spec.until_lsn))
		options->spec.until = UNTIL_LSN;
	else
		return false;
	return true;
}

static bool
set_integer(const OptionSpec *spec, const char *text, void *field, Error *error)
{
	int64 amount;

	if (spec->kind == OPTION_BYTES)
	{
		if (read_amount(spec, text, size_units, field))
			return true;
		return error_set_kind(error, ERROR_USAGE,
							  "expected a size from %s to %s, as a whole number such as %s",
							  text_size(spec->least).text, text_size(spec->most).text,
							  spec->preset != NULL ? spec->preset : "20MB");
	}
	if (!read_amount(spec, text, spec->kind == OPTION_SECONDS ? time_units : no_units, &amount))
		return error_set_kind(
			error, ERROR_USAGE,
			"expected a whole number%s from " INT64_FORMAT " to " INT64_FORMAT "%s",
			spec->kind == OPTION_SECONDS ? " of seconds" : "", spec->least, spec->most,
			spec->kind == OPTION_SECONDS ? ", or a time such as 2min" : "");
	*(int *) field = (int) amount;
	return true;
}

static bool
set_text(const OptionSpec *spec, const char *text, const char **field, Error *error)
{
	size_t length = strlen(text);

	/* An unset shell variable must not pick libpq's default database. */
	if (length == 0)
		return error_set_kind(error, ERROR_USAGE, "expected %s, but the value is empty",
							  spec->value);
	if (spec->kind == OPTION_NAME &&
		(length > (size_t) spec->most ||
		 strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_") != length))
		return error_set_kind(error, ERROR_USAGE,
							  "expected at most %d lower-case letters, digits and underscores",
							  (int) spec->most);
	if (spec->kind == OPTION_PATTERN && pattern_problem(text) != NULL)
	{
		error_set_kind(error, ERROR_USAGE, "expected a pattern such as public.order*");
		return error_detail(error, "%s", pattern_problem(text));
	}
	if (spec->kind == OPTION_LIST && pattern_problem(text) != NULL)
	{
		error_set_kind(error, ERROR_USAGE, "expected names or patterns such as shop,test_*");
		return error_detail(error, "%s", pattern_problem(text));
	}
	*field = text;
	return true;
}

/* A later one replaces an earlier one of its name. No error repeats it, since it may be a secret.
 */
static bool
set_property(const char *text, Properties *properties, Error *error)
{
	size_t length = strcspn(text, "=");
	int place = 0;

	if (length == 0 || text[length] == '\0')
		return error_set_kind(error, ERROR_USAGE, "expected PROPERTY=VALUE");
	while (place < properties->count && strncmp(properties->items[place], text, length + 1) != 0)
		place++;
	if (place == MOST_PROPERTIES)
		return error_set_kind(error, ERROR_USAGE, "expected at most %d properties",
							  MOST_PROPERTIES);
	properties->items[place] = text;
	properties->count = Max(properties->count, place + 1);
	return true;
}

bool
option_set(const OptionSpec *spec, const char *text, Options *options, Error *error)
{
	void *field = (char *) options + spec->offset;
	int place;

	switch (spec->kind)
	{
		case OPTION_SWITCH:
			place = find_choice("false|true|no|yes|off|on", text);
			if (place < 0)
				return error_set_kind(error, ERROR_USAGE, "expected true or false");
			*(bool *) field = place % 2 == 1;
			return true;
		case OPTION_CHOICE:
			place = find_choice(spec->value, text);
			if (place < 0)
				return error_set_kind(error, ERROR_USAGE, "expected one of %s", spec->value);
			*(int *) field = place + (int) spec->least;
			return true;
		case OPTION_LSN:
			return (lsn_parse(text, field) && *(Lsn *) field != LSN_NONE) ||
				   error_set_kind(error, ERROR_USAGE, "expected an LSN, such as 0/1A2B3C8");
		case OPTION_UNTIL:
			return read_until(text, options) ||
				   error_set_kind(error, ERROR_USAGE, "expected %.3s, or an LSN such as 0/1A2B3C8",
								  spec->value);
		case OPTION_PROPERTY:
			return set_property(text, field, error);
		case OPTION_NUMBER:
		case OPTION_SECONDS:
		case OPTION_BYTES:
			return set_integer(spec, text, field, error);
		default:
			return set_text(spec, text, field, error);
	}
}

bool
option_is_set(const OptionSpec *spec, const Options *options)
{
	const void *field = (const char *) options + spec->offset;

	if (spec->kind == OPTION_LSN)
		return *(const Lsn *) field != LSN_NONE;
	return *(const char *const *) field != NULL;
}
