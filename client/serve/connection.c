#include "postgres_fe.h"

#include <unistd.h>

#include "base/conn.h"
#include "base/scratch.h"
#include "config/conninfo.h"
#include "serve/connection.h"
#include "serve/probe.sql.h"

#define NOWHERE "/nonexistent"
#define PROBE_SECONDS 5

const CertificateKind certificate_kinds[CERTIFICATE_KINDS] = {
	{"root", "sslrootcert"}, {"cert", "sslcert"}, {"key", "sslkey"}};

/* A list of the harmless ones, since libpq gets new keywords that name files. */
static const char plain_keywords[] =
	" host hostaddr port dbname user connect_timeout application_name options client_encoding"
	" keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout sslmode"
	" sslsni sslnegotiation ssl_min_protocol_version ssl_max_protocol_version channel_binding"
	" require_auth target_session_attrs load_balance_hosts ";

void
connection_forget_credentials(void)
{
	static const char *const files[] = {"PGPASSFILE",		 "PGSSLCERT", "PGSSLKEY",
										"PGSSLROOTCERT",	 "PGSSLCRL",  "KRB5CCNAME",
										"KRB5_CLIENT_KTNAME"};

	for (int i = 0; environ[i] != NULL; i++)
	{
		scoped_text char *name = pnstrdup(environ[i], strcspn(environ[i], "="));

		if ((strncmp(name, "PG", 2) == 0 || strncmp(name, "WALFERRY_", strlen("WALFERRY_")) == 0) &&
			environ[i][strlen(name)] == '=' && unsetenv(name) == 0)
			i = -1;
	}
	for (size_t i = 0; i < lengthof(files); i++)
		setenv(files[i], NOWHERE, true);
	setenv("PGGSSENCMODE", "disable", true);
}

static bool
is_plain(const PQconninfoOption *option)
{
	scoped_text char *word = psprintf(" %s ", option->keyword);

	return strstr(plain_keywords, word) != NULL ||
		   (strcmp(option->keyword, "sslrootcert") == 0 && strcmp(option->val, "system") == 0);
}

static bool
is_secret(const PQconninfoOption *option)
{
	return strcmp(option->keyword, "password") == 0 || strcmp(option->keyword, "sslpassword") == 0;
}

static void
free_options(PQconninfoOption **options)
{
	PQconninfoFree(*options);
}

static const char *
value_of(const PQconninfoOption *options, const char *keyword)
{
	for (; options->keyword != NULL; options++)
	{
		if (strcmp(options->keyword, keyword) == 0 && options->val != NULL)
			return options->val;
	}
	return "";
}

/* libpq takes an empty entry for its default socket. */
static bool
names_socket(const char *hosts)
{
	for (;; hosts++)
	{
		if (*hosts == '/' || *hosts == '@' || *hosts == ',' || *hosts == '\0')
			return true;
		if ((hosts = strchr(hosts, ',')) == NULL)
			return false;
	}
}

static bool
check_options(const PQconninfoOption *options, const char *side, bool allow_sockets, Error *error)
{
	const char *host = value_of(options, "host");
	const char *database = value_of(options, "dbname");

	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (option->val == NULL || is_plain(option) || is_secret(option))
			continue;
		error_set_kind(error, ERROR_USAGE, "the connection string of the %s may not have \"%s\"",
					   side, option->keyword);
		return error_hint(
			error,
			"The server lends none of its files or credentials. Put the password into the string, and upload certificates under \"certificates\".");
	}
	if (host[0] == '\0' || database[0] == '\0' || value_of(options, "user")[0] == '\0')
	{
		error_set_kind(error, ERROR_USAGE,
					   "the connection string of the %s must name a host, a user and a database",
					   side);
		return error_hint(error, "Write it as \"postgresql://app:password@db.example/shop\".");
	}
	if (!allow_sockets && names_socket(host))
	{
		error_set_kind(error, ERROR_USAGE, "the connection string of the %s names a Unix socket",
					   side);
		return error_hint(
			error,
			"Over a socket, a database may take the server's own user for proof. Give a host name or an address, or start the server with --allow-sockets.");
	}

	/* A program that the name is passed on to could read it as a connection string. */
	if (strchr(database, '=') == NULL && strstr(database, "://") == NULL)
		return true;
	error_set_kind(error, ERROR_USAGE, "the database's name in the %s holds \"=\" or \"://\"",
				   side);
	return error_hint(error, "Give the name alone.");
}

typedef bool (*Keeps)(const PQconninfoOption *option, const char *folder);

static const char *
rewrite(Arena *arena, const char *text, Keeps keeps, const char *folder)
{
	scoped(free_options) PQconninfoOption *options = PQconninfoParse(text, NULL);
	scoped_string(out);

	for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
		 option++)
	{
		if (option->val == NULL || !keeps(option, folder))
			continue;
		if (option->val[0] != '\0' && strpbrk(option->val, " \t\n\r\f\v'\\") == NULL)
			appendStringInfo(&out, "%s=%s ", option->keyword, option->val);
		else
			conninfo_append(&out, option->keyword, option->val);
	}
	return arena_strndup(arena, out.data, Max(out.len - 1, 0));
}

static bool
keeps_plain(const PQconninfoOption *option, const char *folder pg_attribute_unused())
{
	return is_plain(option);
}

static bool
keeps_outside(const PQconninfoOption *option, const char *folder)
{
	return folder == NULL || is_plain(option) || is_secret(option) ||
		   !path_is_prefix_of_path(folder, option->val);
}

const char *
connection_shown(Arena *arena, const char *text)
{
	return rewrite(arena, text, keeps_plain, NULL);
}

const char *
connection_without_files(Arena *arena, const char *text, const char *folder)
{
	return rewrite(arena, text, keeps_outside, folder);
}

/* After a bare "/" in a URI's password, the rest is taken for the database, which the API shows. */
static bool
would_show_password(const char *text, const PQconninfoOption *options)
{
	const char *database = value_of(options, "dbname");

	return conn_has_stray_password(text, options) ||
		   (strstr(text, "://") != NULL && strchr(database, '@') != NULL &&
			strstr(text, database) != NULL);
}

const char *
connection_accept(Arena *arena, const char *text, const char *side, bool allow_sockets,
				  Error *error)
{
	scoped(free_options) PQconninfoOption *options = PQconninfoParse(text, NULL);
	const char *accepted = rewrite(arena, text, keeps_outside, NULL);
	json_auto_t *as_utf8 = json_string(accepted);

	if (!conninfo_check(text, side, error))
		return NULL;
	if (options != NULL && as_utf8 != NULL && !would_show_password(text, options))
		return check_options(options, side, allow_sockets, error) ? accepted : NULL;
	error_set_kind(error, ERROR_USAGE, "the connection string of the %s is not valid", side);
	error_hint(
		error,
		"Write it as \"host=db.example dbname=shop user=app password=...\" or as \"postgresql://app:password@db.example/shop\". In the password of a URI, write @ as %%40 and / as %%2F.");
	return NULL;
}

bool
connection_check_certificates(json_t *certificates, Error *error)
{
	size_t known = 0;

	for (int i = 0; i < CERTIFICATE_KINDS; i++)
	{
		const json_t *value = json_object_get(certificates, certificate_kinds[i].name);

		known += json_is_true(value) ||
				 (json_is_string(value) && strstr(json_string_value(value), "-----BEGIN ") != NULL);
	}
	if (certificates == NULL ||
		(json_is_object(certificates) && known == json_object_size(certificates)))
		return true;
	error_set_kind(error, ERROR_USAGE, "the certificates are not valid");
	return error_hint(error, "Give \"root\", \"cert\" or \"key\", each as the text of a PEM file.");
}

/* The files have no name, and go with the process. */
static bool
append_certificates(StringInfo conninfo, const json_t *certificates, Error *error)
{
	for (int i = 0; i < CERTIFICATE_KINDS; i++)
	{
		const char *text = field_text(certificates, certificate_kinds[i].name);
		FILE *file;

		if (text == NULL)
			continue;
		if ((file = scratch_create(NULL, error)) == NULL ||
			!scratch_write(NULL, fileno(file), text, (int64) strlen(text), 0, error))
			return false;
		appendStringInfo(conninfo, " %s=/dev/fd/%d", certificate_kinds[i].keyword, fileno(file));
	}
	return true;
}

json_t *
connection_probe(const void *probe, Error *error)
{
	const Probe *self = probe;
	Endpoint endpoint = {.timeout = PROBE_SECONDS};
	scoped_string(conninfo);
	scoped_conn Conn *conn = NULL;
	scoped_result PGresult *result = NULL;
	json_t *description;

	appendStringInfoString(&conninfo, self->conninfo);
	if (!append_certificates(&conninfo, self->certificates, error))
		return NULL;
	endpoint.conninfo = conninfo.data;
	if ((conn = conn_open(&endpoint, self->is_source ? CONN_SOURCE : CONN_TARGET, error)) == NULL ||
		(result = conn_script(conn, probe_sql, error)) == NULL)
		return NULL;
	description = json_loads(result_text(result, 0, 0), 0, NULL);
	if (description == NULL)
		error_set(error, "could not read the description of the database");
	return description;
}
