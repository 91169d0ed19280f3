/*
 * Opening a connection and pinning its session's settings.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/conn_wait.h"
#include "base/encoding.h"
#include "base/hash.h"
#include "base/log.h"

#define SETTING_TRIES 10
#define SECONDS_PER_DAY 86400

/* The timeouts come first, since a database's default could end the rest. */
static const struct
{
	int since;
	const char *sql;
} session_settings[] = {
	{0, "SET statement_timeout = 0; SET lock_timeout = 0;"
		"SET idle_in_transaction_session_timeout = 0;"},
	{140000, "SET idle_session_timeout = 0;"},
	{170000, "SET transaction_timeout = 0;"},
	{0, "SET search_path = " CONN_SEARCH_PATH
		"; SET row_security = off; SET client_min_messages = warning;"
		"SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = 'UTC';"
		"SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';"
		"SET xmloption = content; SET array_nulls = on; SET quote_all_identifiers = off;"
		"SET standard_conforming_strings = on; SET transform_null_equals = off; SET jit = off;"
		"SET default_transaction_isolation = 'read committed';"
		"SET default_transaction_read_only = off; SET default_transaction_deferrable = off;"
		/* A fence lets such a session through. */
		"SET walferry_state.writer = on;"
		/* So that the server frees a dead client's locks and slot. */
		"SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;"
		"SET tcp_keepalives_count = 3;"},
};

/*
 * A role default serves where SET is not granted, so look first. A server that cannot notice a
 * closed socket refuses the check interval, which is why Windows is left out.
 */
static const char conditional_settings[] =
	"SELECT current_setting('session_replication_role') = 'replica', pg_is_in_recovery(),"
	" pg_postmaster_start_time(), now(),"
	" CASE WHEN current_setting('client_connection_check_interval', true) = '0'"
	"  AND version() ~* 'linux|darwin|bsd'"
	" THEN set_config('client_connection_check_interval', '1s', false) END;";

static void
log_notice(void *context, const PGresult *notice)
{
	const Conn *conn = context;
	const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);

	if (message != NULL)
		log_debug("%s: %s", conn->side, message);
}

static bool
invalid_conninfo(const Conn *conn, const char *problem, Error *error)
{
	/* libpq's message quotes the string or a piece of it, which may be a password. */
	bool secret = strstr(conn->endpoint->conninfo, "pass") != NULL ||
				  strchr(conn->endpoint->conninfo, '@') != NULL;

	error_set_kind(error, ERROR_USAGE, "the connection string of the %s is not valid", conn->side);
	if (problem != NULL && !(secret && strchr(problem, '"') != NULL))
		error_detail(error, "%.*s", (int) strcspn(problem, "\n"), problem);
	return error_hint(error, "Write it as \"host=db.example dbname=shop user=app\" or as "
							 "\"postgresql://app@db.example/shop\".");
}

/* The name of a socket may hold an "@", and begins with one if it is abstract. */
static bool
is_stray_host(const char *conninfo, const char *host)
{
	if (host[0] == '/' || host[0] == '\0')
		return false;
	return strchr(host + 1, '@') != NULL || (host[0] == '@' && strstr(conninfo, "@@") != NULL);
}

bool
conn_has_stray_password(const char *conninfo, const PQconninfoOption *options)
{
	if (strstr(conninfo, "://") == NULL || strchr(conninfo, '@') == NULL)
		return false;
	for (; options->keyword != NULL; options++)
	{
		const char *value = options->val != NULL ? options->val : "";

		if (strcmp(options->keyword, "host") == 0 && is_stray_host(conninfo, value))
			return true;
		if (strcmp(options->keyword, "port") == 0 && value[strspn(value, "0123456789,")] != '\0')
			return true;
	}
	return false;
}

static bool
check_conninfo(const Conn *conn, int *timeout, Error *error)
{
	PQconninfoOption *options;
	char *problem = NULL;
	bool ok;

	/* libpq takes anything else as the name of a database. */
	if (strpbrk(conn->endpoint->conninfo, "=@:") == NULL)
		return true;
	options = PQconninfoParse(conn->endpoint->conninfo, &problem);
	ok = options != NULL || invalid_conninfo(conn, problem, error);
	for (const PQconninfoOption *option = options; ok && option != NULL && option->keyword != NULL;
		 option++)
	{
		if (option->val != NULL && strcmp(option->keyword, "connect_timeout") == 0)
			*timeout = (int) strtol(option->val, NULL, 10);
	}
	if (options != NULL && conn_has_stray_password(conn->endpoint->conninfo, options))
		ok = invalid_conninfo(
			conn, "Its host or port is not valid. In a password, write @ as %40 and / as %2F.",
			error);
	PQfreemem(problem);
	PQconninfoFree(options);
	return ok;
}

/*
 * libpq has no field for the SQLSTATE of a refused connection, but its verbose messages hold it,
 * after a severity that may be translated. This moves it from the line to the error.
 */
static void
take_sqlstate(char *line, char *sqlstate)
{
	static const size_t length = 5;

	for (char *at = strstr(line, ":  "); at != NULL; at = strstr(at + 1, ":  "))
	{
		char *code = at + strlen(":  ");

		if (strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length && code[length] == ':' &&
			code[length + 1] == ' ')
		{
			strlcpy(sqlstate, code, length + 1);
			memmove(code, code + length + 2, strlen(code + length + 2) + 1);
			return;
		}
	}
}

static bool
connect_failed(const Conn *conn, const char *reason, Error *error)
{
	scoped_text char *lines = pg_strdup(reason);
	char sqlstate[sizeof(error->sqlstate)] = "";
	char *rest = NULL;
	bool first = true;

	error_set(error, "could not connect to the %s", conn->side);
	for (char *line = strtok_r(lines, "\n\t", &rest); line != NULL;
		 line = strtok_r(NULL, "\n\t", &rest))
	{
		take_sqlstate(line, sqlstate);
		if (first)
			error_set(error, "could not connect to the %s: %s", conn->side, line);
		else if (strncmp(line, "LOCATION:", strlen("LOCATION:")) != 0)
			error_detail(error, "%s", line);
		first = false;
	}
	strlcpy(error->sqlstate, sqlstate, sizeof(error->sqlstate));
	error->retry = true;
	/* PgBouncer gives one SQLSTATE for every refusal, and does not translate its messages. */
	if (strstr(error->message, "unsupported startup parameter") != NULL)
	{
		error->retry = false;
		return error_hint(
			error,
			"This is a pooler such as PgBouncer, which breaks replication connections and sessions. Point --%s at the server itself.",
			conn->side);
	}
	if (error_is(error, "3D000"))
		return error_hint(error, "Check the name of the database in --%s%s.", conn->side,
						  conn->flags & CONN_TARGET ? ", or create it there with CREATE DATABASE"
													: "");
	if (error_is(error, "28"))
		return error_hint(
			error,
			"Check the role and the password in --%s, and that the server's pg_hba.conf lets this role in.",
			conn->side);
	if (error_is(error, "53300"))
		return error_hint(
			error, "The server has no connection to spare: lower --jobs, or raise its limit.");
	if (error_is(error, "57P03"))
		return error_hint(error, "Try again when the server accepts connections.");
	return error_hint(error, "Check --%s, and that the server is running.", conn->side);
}

/* The keywords whose values list one entry for each host. */
typedef enum HostField
{
	HOST_NAME,
	HOST_ADDRESS,
	HOST_PORT,
	HOST_FIELDS
} HostField;

static const char *const host_keywords[HOST_FIELDS] = {"host", "hostaddr", "port"};

/* The entry of a list with commas. A list of one entry serves every host. */
static char *
list_entry(const char *list, int place)
{
	for (const char *comma; place > 0 && (comma = strchr(list, ',')) != NULL; place--)
		list = comma + 1;
	return pnstrdup(list, strcspn(list, ","));
}

static int
list_length(const char *list)
{
	int length = 1;

	for (; *list != '\0'; list++)
		length += *list == ',';
	return length;
}

static bool
is_current_host(const PGconn *pg, const char *const *lists, int place)
{
	scoped_text char *name = list_entry(lists[HOST_NAME], place);
	scoped_text char *address = list_entry(lists[HOST_ADDRESS], place);
	scoped_text char *port = list_entry(lists[HOST_PORT], place);

	return strcmp(name[0] != '\0' ? name : address, PQhost(pg)) == 0 &&
		   (port[0] == '\0' || strcmp(port, PQport(pg)) == 0);
}

/*
 * Only libpq's blocking call goes on to the next host when one does not answer. This gives the
 * lists of the other hosts, and is false if there are none.
 */
static bool
list_other_hosts(PGconn *pg, StringInfoData *others)
{
	PQconninfoOption *options = PQconninfo(pg);
	const char *lists[HOST_FIELDS] = {"", "", ""};
	int count;
	int kept = 0;

	for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
		 option++)
	{
		for (HostField field = 0; field < HOST_FIELDS; field++)
		{
			if (option->val != NULL && strcmp(option->keyword, host_keywords[field]) == 0)
				lists[field] = option->val;
		}
	}
	count = Max(list_length(lists[HOST_NAME]), list_length(lists[HOST_ADDRESS]));
	for (int place = 0; place < count; place++)
	{
		if (is_current_host(pg, lists, place))
			continue;
		for (HostField field = 0; field < HOST_FIELDS; field++)
		{
			scoped_text char *entry = list_entry(lists[field], place);

			if (kept == 0)
				resetStringInfo(&others[field]);
			appendStringInfo(&others[field], "%s%s", kept > 0 && lists[field][0] != '\0' ? "," : "",
							 entry);
		}
		kept++;
	}
	PQconninfoFree(options);
	return kept > 0 && kept < count;
}

/* Connects without blocking, so that a signal ends the wait. */
static bool
try_hosts(Conn *conn, const StringInfoData *hosts, const char *attributes, int timeout,
		  bool *silent, Error *error)
{
	/* A pooler refuses the parameter, so it is sent only to overrule the user's. */
	const char *ordinary = strstr(conn->endpoint->conninfo, "replication") != NULL ? "false" : NULL;
	/* What comes before "dbname" is a default, and what comes after it is forced unless it is
	 * empty. */
	const char *const keywords[] = {"fallback_application_name",
									"keepalives_idle",
									"keepalives_interval",
									"keepalives_count",
									"target_session_attrs",
									"dbname",
									"client_encoding",
									"replication",
									"host",
									"hostaddr",
									"port",
									NULL};
	const char *const values[] = {"walferry",
								  "30",
								  "10",
								  "3",
								  attributes,
								  conn->endpoint->conninfo,
								  "UTF8",
								  conn->flags & CONN_REPLICATION ? "database" : ordinary,
								  hosts[HOST_NAME].data,
								  hosts[HOST_ADDRESS].data,
								  hosts[HOST_PORT].data,
								  NULL};
	PostgresPollingStatusType state = PGRES_POLLING_WRITING;

	*silent = false;
	PQfinish(conn->pg);
	conn->pg = PQconnectStartParams(keywords, values, true);
	if (PQstatus(conn->pg) == CONNECTION_BAD)
		state = PGRES_POLLING_FAILED;
	PQsetErrorVerbosity(conn->pg, PQERRORS_VERBOSE);
	while (state != PGRES_POLLING_OK)
	{
		bool ready;

		if (state == PGRES_POLLING_FAILED)
			return connect_failed(conn, PQerrorMessage(conn->pg), error);
		if (!conn_wait_socket(conn, state == PGRES_POLLING_READING ? POLLIN : POLLOUT,
							  timeout * 1000, &ready, error))
			return false;
		*silent = !ready;
		if (*silent)
			return connect_failed(conn, "no answer in time", error);
		state = PQconnectPoll(conn->pg);
	}
	PQsetErrorVerbosity(conn->pg, PQERRORS_DEFAULT);
	return true;
}

/* And says nothing of which is wanted. */
static bool
has_several_hosts(const char *conninfo)
{
	PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
	bool several = false;
	bool chooses = false;

	for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
		 option++)
	{
		if (option->val == NULL)
			continue;
		several |= strncmp(option->keyword, "host", strlen("host")) == 0 &&
				   strchr(option->val, ',') != NULL;
		chooses |= strcmp(option->keyword, "target_session_attrs") == 0 ||
				   strcmp(option->keyword, "service") == 0;
	}
	PQconninfoFree(options);
	return several && !chooses;
}

static bool
connect_any_host(Conn *conn, const char *attributes, int timeout, Error *error)
{
	StringInfoData hosts[HOST_FIELDS];
	bool silent;
	bool ok;

	for (HostField field = 0; field < HOST_FIELDS; field++)
		initStringInfo(&hosts[field]);
	do
		ok = try_hosts(conn, hosts, attributes, timeout, &silent, error);
	while (!ok && silent && list_other_hosts(conn->pg, hosts));
	for (HostField field = 0; field < HOST_FIELDS; field++)
		pfree(hosts[field].data);
	return ok;
}

static bool
connect_server(Conn *conn, Error *error)
{
	const char *variable = getenv("PGCONNECT_TIMEOUT");
	int timeout = variable != NULL ? (int) strtol(variable, NULL, 10) : 0;
	bool prefers_primary =
		getenv("PGTARGETSESSIONATTRS") == NULL && has_several_hosts(conn->endpoint->conninfo);

	if (!check_conninfo(conn, &timeout, error))
		return false;
	timeout = timeout > 0 ? Min(timeout, SECONDS_PER_DAY) : conn->endpoint->timeout;

	/* A list of standbys serves too, but after a failover the first host may have become one. */
	if (!(prefers_primary && connect_any_host(conn, "primary", timeout, error)) &&
		((prefers_primary && error->kind == ERROR_INTERRUPTED) ||
		 !connect_any_host(conn, NULL, timeout, error)))
		return false;

	PQsetNoticeReceiver(conn->pg, log_notice, conn);
	PQsetnonblocking(conn->pg, true);
	conn->version = PQserverVersion(conn->pg);
	if (conn->version < 130000)
		return error_set(error, "the %s runs PostgreSQL %s, and walferry needs 13 or later",
						 conn->side, PQparameterStatus(conn->pg, "server_version"));
	return true;
}

/* By SET, since hosted services that allow that refuse set_config(). */
static bool
become_replica(Conn *conn, Error *error)
{
	scoped_text char *role = NULL;

	if (conn_run_script(conn, "SET session_replication_role = replica", error))
		return true;
	if (!error_is(error, "42501"))
		return false;
	role = sql_name(PQuser(conn->pg));
	error_wrap(error, "cannot write to the %s without firing its triggers", conn->side);
	if (conn->version >= 150000)
		error_hint(error,
				   "As a superuser there: GRANT SET ON PARAMETER session_replication_role TO %s;",
				   role);
	else
		error_hint(error,
				   "As a superuser there: ALTER ROLE %s SET session_replication_role = replica;",
				   role);
	return false;
}

static bool
pin_settings(Conn *conn, Error *error)
{
	const char *superuser = PQparameterStatus(conn->pg, "is_superuser");
	PGresult *result = NULL;
	scoped_string(sql);
	bool replica;

	for (size_t i = 0; i < lengthof(session_settings); i++)
	{
		if (conn->version >= session_settings[i].since)
			appendStringInfoString(&sql, session_settings[i].sql);
	}
	/* As a replica, a session does not fire the user's event triggers either. */
	if (superuser != NULL && strcmp(superuser, "on") == 0)
		appendStringInfoString(&sql, "SET session_replication_role = replica;");
	appendStringInfoString(&sql, conditional_settings);

	/* A very short default statement_timeout can cancel even the command that turns it off. */
	for (int i = 0; i < SETTING_TRIES && result == NULL; i++)
	{
		result = conn_script(conn, sql.data, error);
		if (result == NULL && !error_is(error, "57014"))
			break;
	}
	if (result == NULL)
		return false;
	replica = result_bool(result, 0, 0);
	conn->began_in_recovery = result_bool(result, 0, 1);
	strlcpy(conn->server_started, result_text(result, 0, 2), sizeof(conn->server_started));
	strlcpy(conn->began, result_text(result, 0, 3), sizeof(conn->began));
	PQclear(result);
	return replica || !(conn->flags & CONN_WRITER) || become_replica(conn, error);
}

/* As a parameter, so that it shows in no statement's text. */
static bool
lend_mask_key(Conn *conn, Error *error)
{
	return conn->endpoint->mask_key == NULL || (conn->flags & CONN_REPLICATION) != 0 ||
		   conn_run(conn, error, "SELECT set_config('" CONN_MASK_KEY "', $1, false) IS NULL",
					conn->endpoint->mask_key);
}

Conn *
conn_open(const Endpoint *endpoint, int flags, Error *error)
{
	Conn *conn = pg_malloc0(sizeof(Conn));

	conn->endpoint = endpoint;
	conn->flags = flags;
	conn->round_trip = PG_INT32_MAX;
	conn->side = flags & CONN_TARGET ? "target" : "source";
	if (connect_server(conn, error) && pin_settings(conn, error) && lend_mask_key(conn, error))
		return conn;
	conn_close(conn);
	return NULL;
}

Conn *
conn_primary(Conn *conn, Error *error)
{
	static const char identity[] =
		"SELECT concat(system_identifier, ' ', current_database()) FROM pg_control_system()";
	scoped_text char *own = NULL;
	scoped_text char *other = NULL;
	scoped_conn Conn *primary = NULL;

	if (conn->endpoint->primary == NULL || !conn_is_standby(conn))
		return conn;
	if (conn->primary != NULL)
		return conn->primary;
	conn->primary_endpoint = (Endpoint){.conninfo = conn->endpoint->primary,
										.timeout = conn->endpoint->timeout,
										.abort = conn->endpoint->abort};
	primary = conn_open(&conn->primary_endpoint, conn->flags & CONN_CLEANUP, error);
	if (primary == NULL || !result_copy(conn_select(conn, error, identity), &own) ||
		!result_copy(conn_select(primary, error, identity), &other))
	{
		error_wrap(error, "could not use --primary");
		return NULL;
	}
	if (strcmp(own, other) != 0 || conn_is_standby(primary))
	{
		error_set(error, "--primary is not the primary of the source's database");
		error->retry = strcmp(own, other) == 0;
		return NULL;
	}
	conn->primary = primary;
	primary = NULL;
	return conn->primary;
}

void
conn_pair(Conn *source, Conn *target)
{
	source->kept_encoding = target->kept_encoding =
		source->endpoint->needs_utf8
			? NULL
			: encoding_kept(PQparameterStatus(source->pg, "server_encoding"),
							PQparameterStatus(target->pg, "server_encoding"));
}

void
conn_hang_up(Conn *conn)
{
	if (conn == NULL)
		return;
	conn_hang_up(conn->primary);
	if (PQsocket(conn->pg) >= 0)
		(void) shutdown(PQsocket(conn->pg), SHUT_RDWR);
}

void
conn_close(Conn *conn)
{
	if (conn == NULL)
		return;
	conn_close(conn->primary);
	PQfinish(conn->pg);
	pg_free(conn->source_paths);
	pg_free(conn->own_paths);
	if (conn->keywords != NULL)
		hash_free(conn->keywords, NULL);
	pg_free(conn);
}
