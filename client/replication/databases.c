#include "postgres_fe.h"

#include <ctype.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/thread.h"
#include "check/check.h"
#include "common/hashfn.h"
#include "config/conninfo.h"
#include "copy/roles.h"
#include "replication/databases.h"
#include "check/patterns.h"

/* So that "_reverse" can follow. */
#define LONGEST_NAME 40
#define HASH_LENGTH 9
#define TICK_MS 100
#define LOOK_MICROS (5 * MICROS_PER_SECOND)

/* The last three belong to hosted services, which let nobody in. */
static const char list_query[] =
	"SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2"
	" AND datname NOT IN ('rdsadmin', 'cloudsqladmin', 'azure_maintenance') ORDER BY 1";

/* Slots are the server's, so each database needs a name of its own. A hash stands for what a name
 * cannot hold. */
static const char *
replication_name(Arena *arena, const char *name, const char *database)
{
	char *text = arena_printf(arena, "%s_%s", name, database);
	uint32 hash = hash_bytes((const unsigned char *) text, (int) strlen(text));
	bool exact = strlen(text) <= LONGEST_NAME;

	for (char *c = text; *c != '\0'; c++)
	{
		if ((*c >= 'a' && *c <= 'z') || (*c >= '0' && *c <= '9') || *c == '_')
			continue;
		*c = (char) (*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : '_');
		exact = false;
	}
	return exact ? text : arena_printf(arena, "%.*s_%08x", LONGEST_NAME - HASH_LENGTH, text, hash);
}

/* The ways back of a server's databases are together the server's way back. */
static const char *
member_name(Arena *arena, const char *name, const char *database)
{
	size_t length = strlen(name);
	size_t forward = length - strlen(REVERSE_SUFFIX);

	if (length <= strlen(REVERSE_SUFFIX) || strcmp(name + forward, REVERSE_SUFFIX) != 0)
		return replication_name(arena, name, database);
	return arena_printf(arena, "%s" REVERSE_SUFFIX,
						replication_name(arena, arena_strndup(arena, name, forward), database));
}

static const Endpoint *
endpoint_of(Arena *arena, const Endpoint *server, const char *database)
{
	Endpoint *endpoint = server != NULL ? arena_array(arena, Endpoint, 1) : NULL;

	if (server != NULL)
		*endpoint = (Endpoint){
			conninfo_with_database(arena, server->conninfo, database),
			server->timeout,
			server->abort,
			server->primary != NULL ? conninfo_with_database(arena, server->primary, database)
									: NULL,
			server->copy_from != NULL ? conninfo_with_database(arena, server->copy_from, database)
									  : NULL,
			server->has_masks,
			server->needs_utf8,
			server->mask_key};
	return endpoint;
}

static ReplicationSpec
spec_of(Arena *arena, const ReplicationSpec *server, const char *database)
{
	ReplicationSpec spec = *server;

	spec.all_databases = false;
	spec.roles = spec.create_database = true;
	spec.database = arena_strdup(arena, database);
	spec.name = member_name(arena, server->name, database);
	spec.source = endpoint_of(arena, server->source, database);
	spec.target = endpoint_of(arena, server->target, database);
	return spec;
}

/* A misspelt name would leave a database behind, or take one that was to stay. */
static bool
check_names(const Patterns *patterns, const PGresult *names, Error *error)
{
	foreach_item (wanted, patterns->names, patterns->name_count)
	{
		bool found = false;

		for (int row = 0; !found && row < PQntuples(names); row++)
			found =
				wanted->schema[0] == '\0' && strcmp(wanted->name, result_text(names, row, 0)) == 0;
		if (!found)
			return error_set_kind(error, ERROR_USAGE, "the server has no database \"%s%s%s\"",
								  wanted->schema, wanted->schema[0] != '\0' ? "." : "",
								  wanted->name);
	}
	return true;
}

static Patterns
compile(Arena *arena, const char *list)
{
	return patterns_compile(arena, patterns_split(arena, &(NameList){list != NULL, &list, 0}));
}

static void
share_names(Databases *databases)
{
	NameList all = {databases->count,
					arena_array(&databases->arena, const char *, databases->count), 0};

	for (int i = 0; i < databases->count; i++)
	{
		all.names[i] = databases->specs[i].database;
		databases->specs[i].databases = all;
	}
}

bool
databases_list(const ReplicationSpec *server, Databases *databases, Error *error)
{
	Arena *arena = &databases->arena;
	scoped_conn Conn *conn = NULL;
	scoped_result PGresult *names = NULL;
	Patterns included;
	Patterns excluded;

	*databases = (Databases){0};
	if (!server->all_databases)
	{
		databases->specs = memcpy(arena_alloc(arena, sizeof(*server)), server, sizeof(*server));
		databases->count = 1;
		return true;
	}
	included = compile(arena, server->include_databases);
	excluded = compile(arena, server->exclude_databases);
	conn = server->source != NULL ? conn_open(server->source, CONN_SOURCE, error)
								  : conn_open(server->target, CONN_TARGET, error);
	if (conn == NULL || (names = conn_select(conn, error, list_query)) == NULL)
		return false;
	if (server->source != NULL &&
		!(check_names(&included, names, error) && check_names(&excluded, names, error)))
		return false;
	databases->specs = arena_array(arena, ReplicationSpec, PQntuples(names));
	for (int row = 0; row < PQntuples(names); row++)
	{
		TableName name = {"", result_text(names, row, 0)};

		if (patterns_take(&included, (Lineage){1, &name}) &&
			!patterns_match(&excluded, (Lineage){1, &name}))
			databases->specs[databases->count++] = spec_of(arena, server, name.name);
	}
	share_names(databases);
	return databases->count > 0 ||
		   error_set_kind(error, ERROR_USAGE, "no database of the %s is included", conn->side);
}

void
databases_free(Databases *databases)
{
	arena_free(&databases->arena);
}

typedef struct Member
{
	struct Member *next;
	ReplicationSpec spec;
	json_t *result;
	bool streams; /* in a thread of its own */
	pthread_t thread;
	atomic_bool ended;
	bool ok;
	Error error;
	atomic_bool *stopping;
} Member;

typedef struct Server
{
	ReplicationSpec spec; /* its endpoints end with "stopping" */
	Endpoint endpoints[2];
	atomic_bool stopping;
	Arena arena;
	Member *first;
} Server;

static void *
run_member(void *argument)
{
	Member *member = argument;

	log_set_database(member->spec.database);
	member->ok = replication_run(&member->spec, member->result, &member->error);
	log_set_database(NULL);
	if (!member->ok)
		*member->stopping = true;
	member->ended = true;
	return NULL;
}

/* One database is copied at a time, while those before it stream. */
static void
start_member(Server *server, const ReplicationSpec *listed)
{
	const char *database = listed->database;
	NameList all = listed->databases;
	Member **end = &server->first;
	Member *member;

	for (; *end != NULL; end = &(*end)->next)
	{
		if (strcmp((*end)->spec.database, database) == 0)
			return;
	}
	member = *end = arena_array(&server->arena, Member, 1);
	member->spec = spec_of(&server->arena, &server->spec, database);
	member->spec.databases =
		(NameList){all.count, arena_array(&server->arena, const char *, all.count), 0};
	for (int i = 0; i < all.count; i++)
		member->spec.databases.names[i] = arena_strdup(&server->arena, all.names[i]);
	member->result = json_pack("{so}", "database", text_to_json(database));
	member->stopping = &server->stopping;
	if (server->spec.until == UNTIL_NEVER)
		member->spec.until = UNTIL_SET_UP;
	if (!(server->spec.until == UNTIL_NEVER && server->spec.standby))
		run_member(member);
	if (server->spec.until != UNTIL_NEVER || server->stopping)
		return;
	member->spec.until = UNTIL_NEVER;
	member->spec.warned = member->ended;
	member->ended = false;
	member->streams = thread_start(&member->thread, run_member, member, &member->error);
	if (member->streams)
		return;
	member->ok = false;
	server->stopping = true;
}

static bool
all_have_ended(const Server *server)
{
	for (const Member *member = server->first; member != NULL; member = member->next)
	{
		if (!member->ended)
			return false;
	}
	return true;
}

/* It looks for new databases now and then. While the source is away, those that run wait for it. */
static bool
supervise(Server *server, Error *error)
{
	for (int64 looked_at = 0; !server->stopping && !interrupt_requested();)
	{
		scoped(databases_free) Databases databases = {0};

		if (looked_at == 0 || clock_steady() - looked_at >= LOOK_MICROS)
		{
			if (!databases_list(&server->spec, &databases, error) && looked_at == 0)
				return false;
			looked_at = clock_steady();
		}
		for (int i = 0; i < databases.count && !server->stopping; i++)
			start_member(server, &databases.specs[i]);
		if (all_have_ended(server))
			break;
		(void) interrupt_sleep(TICK_MS, error);
	}
	return true;
}

bool
databases_run(const ReplicationSpec *spec, json_t *result, Error *error)
{
	Server server = {.spec = *spec, .endpoints = {*spec->source, *spec->target}};
	json_t *results = json_array();
	bool ok;

	server.endpoints[0].abort = server.endpoints[1].abort = &server.stopping;
	server.spec.source = &server.endpoints[0];
	server.spec.target = &server.endpoints[1];
	ok = supervise(&server, error);
	server.stopping = true;
	for (Member *member = server.first; member != NULL; member = member->next)
	{
		if (member->streams)
			pthread_join(member->thread, NULL);
		json_array_append_new(results, member->result);
		if (member->ok ||
			(member->error.kind == ERROR_INTERRUPTED && (!ok || spec->until == UNTIL_NEVER)))
			continue;
		*error = member->error;
		ok = error_wrap(error, "%s", member->spec.database);
	}
	if (ok && spec->until != UNTIL_NEVER && interrupt_requested())
		ok = interrupt_error(error);
	json_object_set_new(result, "databases", results);
	arena_free(&server.arena);
	return ok;
}

bool
databases_check(const ReplicationSpec *server, const Databases *databases, json_t *result,
				Error *error)
{
	Check check = {.spec = server};
	scoped_conn Conn *source =
		server->source != NULL ? conn_open(server->source, CONN_SOURCE, error) : NULL;
	scoped_conn Conn *target =
		server->target != NULL ? conn_open(server->target, CONN_TARGET, error) : NULL;
	scoped_string(names);
	bool ok;

	/* A side that does not answer is a finding of each database. */
	foreach_item (spec, databases->specs, databases->count)
		sql_array_add(&names, spec->name);
	check.source = source;
	check.target = target;
	ok = check_capacity(&check, sql_array(&names), error);
	if (ok)
		findings_to_json(&check.findings, result);
	if (ok && check.findings.problems > 0)
		ok = error_set_kind(error, ERROR_FOUND, "the check found %d problem%s",
							check.findings.problems, text_plural(check.findings.problems));
	check_free(&check);
	return ok;
}
