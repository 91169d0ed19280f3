#include "postgres_fe.h"

#include <unistd.h>

#include "base/files.h"
#include "config/conninfo.h"
#include "config/suggest.h"
#include "serve/connection.h"
#include "serve/settings.h"
#include "serve/yaml_json.h"

/* None names a program or a path, or decides how the process runs. */
static const char *const open_keys[] = {"name",
										"source",
										"target",
										"primary",
										"copy-from",
										"certificates",
										"jobs",
										"apply-jobs",
										"batch-rows",
										"existing-rows",
										"decoder",
										"ddl",
										"two-way",
										"split-size",
										"max-rate",
										"snapshot-age",
										"conflict-log-age",
										"conflict-log-size",
										"roles",
										"create-database",
										"recover",
										"long-transaction",
										"network-timeout",
										"verbose",
										"include",
										"exclude",
										"schemas",
										"conflicts",
										"on-error",
										"tables",
										"mask-key",
										"add-columns"};

static const char *const sides[] = {"source", "target"};

static const struct
{
	const char *key;
	const char *side; /* whose certificates it uses */
} connections[] = {
	{"source", "source"}, {"target", "target"}, {"primary", "source"}, {"copy-from", "source"}};

/* The config's reader takes keys in any letter case. */
static const char *
find_open_key(const char *key)
{
	for (size_t i = 0; i < lengthof(open_keys); i++)
	{
		if (pg_strcasecmp(key, open_keys[i]) == 0)
			return open_keys[i];
	}
	return NULL;
}

static json_t *
load(const SettingsPlace *place, Error *error)
{
	json_auto_t *written = yaml_load_json(place->path, error);
	json_t *config = written != NULL ? json_object() : NULL;
	const char *key;
	json_t *value;

	json_object_foreach (written, key, value)
		json_object_set(config, find_open_key(key) != NULL ? find_open_key(key) : key, value);
	return config;
}

static const char *
certificate_path(Arena *arena, const SettingsPlace *place, const char *side, int kind)
{
	return arena_printf(arena, "%s/%s-%s.pem", place->folder, side, certificate_kinds[kind].name);
}

static json_t *
list_certificates(Arena *arena, const SettingsPlace *place)
{
	json_t *all = json_object();

	foreach_item (side, sides, lengthof(sides))
	{
		json_auto_t *kinds = json_object();

		for (int kind = 0; kind < CERTIFICATE_KINDS; kind++)
		{
			if (access(certificate_path(arena, place, *side, kind), F_OK) == 0)
				json_object_set_new(kinds, certificate_kinds[kind].name, json_true());
		}
		if (json_object_size(kinds) > 0)
			json_object_set(all, *side, kinds);
	}
	return all;
}

json_t *
settings_show(const SettingsPlace *place, Error *error)
{
	scoped(arena_free) Arena arena = {0};
	json_auto_t *certificates = list_certificates(&arena, place);
	json_auto_t *stored = load(place, error);
	json_t *shown = stored != NULL ? json_pack("{ss}", "name", place->name) : NULL;
	const char *key;
	json_t *value;

	json_object_foreach (stored, key, value)
	{
		if (find_open_key(key) != NULL && strcmp(key, "name") != 0 && strcmp(key, "mask-key") != 0)
			json_object_set(shown, key, value);
	}
	foreach_item (connection, connections, lengthof(connections))
	{
		const char *text = field_text(stored, connection->key);

		if (text != NULL)
			json_object_set_new(shown, connection->key,
								text_to_json(connection_shown(&arena, text)));
	}
	if (json_object_size(certificates) > 0)
		json_object_set(shown, "certificates", certificates);
	return shown;
}

static bool
refuse_key(const char *key, Error *error)
{
	Suggestion suggestion = {.word = key};

	for (size_t i = 0; i < lengthof(open_keys); i++)
		suggest_offer(&suggestion, open_keys[i]);
	error_set_kind(error, ERROR_USAGE, "the API takes no key \"%.*s\"", text_clip(key, NAMEDATALEN),
				   key);
	if (suggestion.best != NULL)
		return error_hint(error, "Did you mean \"%s\"?", suggestion.best);
	return error_hint(
		error,
		"Keys that name a program or a path, or say how the process runs, can be set only in the config file on the server.");
}

static bool
check_keys(const SettingsPlace *place, json_t *given, Error *error)
{
	json_t *certificates = json_object_get(given, "certificates");
	const json_t *name = json_object_get(given, "name");
	size_t known = 0;
	const char *key;
	json_t *value;

	json_object_foreach (given, key, value)
	{
		if (find_open_key(key) == NULL || strcmp(find_open_key(key), key) != 0)
			return refuse_key(key, error);
	}
	if (name != NULL &&
		!(json_is_string(name) && strcmp(json_string_value(name), place->name) == 0))
	{
		error_set_kind(error, ERROR_USAGE, "a replication cannot change its name");
		return error_hint(error, "Leave out \"name\".");
	}
	foreach_item (side, sides, lengthof(sides))
	{
		known += json_object_get(certificates, *side) != NULL;
		if (!connection_check_certificates(json_object_get(certificates, *side), error))
			return false;
	}
	if (certificates == NULL ||
		(json_is_object(certificates) && known == json_object_size(certificates)))
		return true;
	error_set_kind(error, ERROR_USAGE, "the certificates are not valid");
	return error_hint(error, "Give an object with \"source\" or \"target\".");
}

typedef struct SettingsEdit
{
	Arena arena;
	const SettingsPlace *place;
	json_t *given;
	json_t *stored; /* NULL if there is no file */
	json_t *config; /* what is to be stored */
	bool allow_sockets;
} SettingsEdit;

static const json_t *
given_certificate(const SettingsEdit *change, const char *side, int kind)
{
	return json_object_get(json_object_get(json_object_get(change->given, "certificates"), side),
						   certificate_kinds[kind].name);
}

/* A stored password goes only where it has gone before. */
static bool
set_connection(SettingsEdit *change, const char *key, const char *side, Error *error)
{
	const char *text = field_text(change->given, key);
	const char *before = field_text(change->stored, key);
	scoped_string(conninfo);

	if (json_object_get(change->given, key) == NULL && strcmp(key, side) != 0)
		return true;
	if (text == NULL)
	{
		error_set_kind(error, ERROR_USAGE, "\"%s\" needs a connection string", key);
		return error_hint(error, "Write it as \"postgresql://app:password@db.example/shop\".");
	}
	if (before != NULL && strcmp(text, connection_shown(&change->arena, before)) == 0)
		text = text[0] == '\0'
				   ? before
				   : connection_without_files(&change->arena, before, change->place->folder);
	else if ((text = connection_accept(&change->arena, text, key, change->allow_sockets, error)) ==
			 NULL)
		return false;
	appendStringInfoString(&conninfo, text);
	for (int kind = 0; kind < CERTIFICATE_KINDS; kind++)
	{
		if (given_certificate(change, side, kind) == NULL)
			continue;
		appendStringInfoChar(&conninfo, ' ');
		conninfo_append(&conninfo, certificate_kinds[kind].keyword,
						certificate_path(&change->arena, change->place, side, kind));
		conninfo.data[--conninfo.len] = '\0';
	}
	json_object_set_new(change->config, key, text_to_json(conninfo.data));
	return true;
}

static bool
merge(SettingsEdit *change, Error *error)
{
	const char *key;
	json_t *value;

	json_object_update(change->config, change->given);
	json_object_del(change->config, "certificates");
	json_object_foreach (change->stored, key, value)
	{
		if (find_open_key(key) == NULL ||
			(strcmp(key, "mask-key") == 0 && json_object_get(change->given, key) == NULL))
			json_object_set(change->config, key, value);
	}
	foreach_item (connection, connections, lengthof(connections))
	{
		if (!set_connection(change, connection->key, connection->side, error))
			return false;
	}
	return true;
}

static bool
store_certificates(SettingsEdit *change, Error *error)
{
	foreach_item (side, sides, lengthof(sides))
	{
		for (int kind = 0; kind < CERTIFICATE_KINDS; kind++)
		{
			const json_t *given = given_certificate(change, *side, kind);
			const char *path = certificate_path(&change->arena, change->place, *side, kind);

			if (given == NULL
					? !file_remove(path, error)
					: json_is_string(given) && !file_replace(path, json_string_value(given), error))
				return false;
		}
	}
	return true;
}

/* The caller has never seen the file, so its name and line would say nothing. */
static bool
check_file(const char *path, CommandCheck check, Error *error)
{
	const char *const arguments[] = {"walferry", "run", "--config", path, NULL};
	char *rest = error->message + strlen(path);

	if (check(arguments, error))
		return true;
	if (strncmp(error->message, path, strlen(path)) == 0)
	{
		rest += strspn(rest, ":0123456789");
		rest += strspn(rest, " ");
		memmove(error->message, rest, strlen(rest) + 1);
	}
	return false;
}

bool
settings_store(const SettingsPlace *place, json_t *given, bool allow_sockets, CommandCheck check,
			   Error *error)
{
	SettingsEdit change = {.place = place, .given = given, .allow_sockets = allow_sockets};
	const char *next = arena_printf(&change.arena, "%s/config.new", place->folder);
	scoped_string(text);
	Error left;
	bool ok;

	change.config =
		arena_own(&change.arena, json_pack("{ss}", "name", place->name), text_release_json);
	ok = check_keys(place, given, error) &&
		 (access(place->path, F_OK) != 0 ||
		  (change.stored = arena_own(&change.arena, load(place, error), text_release_json)) !=
			  NULL) &&
		 merge(&change, error) && yaml_append_json(&text, change.config, error) &&
		 file_write(next, text.data, error) && check_file(next, check, error) &&
		 store_certificates(&change, error) && folder_move(next, place->path, error);
	if (!ok && !file_remove(next, &left))
		error_detail(error, "%s", left.message);
	arena_free(&change.arena);
	return ok;
}
