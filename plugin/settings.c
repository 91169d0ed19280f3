/*
 * settings.c
 *		The settings under which values are printed.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "settings.h"

static const struct
{
	const char *name;
	const char *value;
} pinned_settings[] = {
	{"DateStyle", "ISO, MDY"},	 {"IntervalStyle", "postgres"},	   {"TimeZone", "UTC"},
	{"extra_float_digits", "3"}, {"bytea_output", "hex"},		   {"lc_monetary", "C"},
	{"search_path", ""},		 {"quote_all_identifiers", "off"},
};

/* Per process, as the settings are. */
static bool pinned;

void
settings_pin(void)
{
	if (pinned)
		return;
	for (size_t i = 0; i < lengthof(pinned_settings); i++)
		set_config_option(pinned_settings[i].name, pinned_settings[i].value, PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_LOCAL, true, ERROR, false);
	pinned = true;
}

void
settings_begin_transaction(void)
{
	pinned = false;
}
