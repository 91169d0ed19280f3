#include "postgres_fe.h"

#include "serve/http.h"

#ifdef HAVE_MICROHTTPD

#include <microhttpd.h>
#include <unistd.h>

#include "base/files.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "monitor/listen.h"

#define MOST_CONNECTIONS 256U
#define MOST_WAITING 32
#define IDLE_SECONDS 10U
#define TICK_MS 100
#define WAITING_TICK_MS 10
#define LAST_PASSES 3 /* of the library's loop, in which the last answers go out */
#define MOST_PEM_BYTES (1024 * 1024)

typedef struct Exchange
{
	Request *request;
	struct MHD_Connection *connection;
	char client[NI_MAXHOST];
	bool answered;
	size_t received;	   /* of the body */
	struct Exchange *next; /* of those that wait */
} Exchange;

typedef struct Http
{
	Supervisor *supervisor;
	const Tokens *tokens;
	struct MHD_Daemon *daemon;
	unsigned int connections;
	Exchange *waiting;
	int waiting_count;
} Http;

static const char *const fixed_headers[][2] = {
	{"Content-Security-Policy",
	 "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
	 "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
	{"X-Content-Type-Options", "nosniff"},
	{"Referrer-Policy", "same-origin"},
	{"Cache-Control", "no-store"}};

static void
mark_answered(Exchange *exchange)
{
	exchange->answered = true;
	routes_log(exchange->request, exchange->client);
}

static enum MHD_Result
send_answer(const Exchange *exchange)
{
	const Request *request = exchange->request;
	struct MHD_Response *response = MHD_create_response_from_buffer(
		request->answer.len, request->answer.data, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	if (response == NULL)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, request->type);
	for (size_t i = 0; i < lengthof(fixed_headers); i++)
		MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
	if (request->location != NULL)
		MHD_add_response_header(response, MHD_HTTP_HEADER_LOCATION, request->location);
	if (request->status == HTTP_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, request->allow);
	if (request->status == HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	result = MHD_queue_response(exchange->connection, request->status, response);
	MHD_destroy_response(response);
	return result;
}

static void
refuse_size(Exchange *exchange)
{
	Error error;

	request_refuse(exchange->request, HTTP_TOO_LARGE, &error, "the body is larger than 1 MB",
				   "Name tables by patterns, or put so large a config into the server's folder.");
	request_answer_error(exchange->request, &error);
	mark_answered(exchange);
}

static enum MHD_Result
keep_argument(void *query, enum MHD_ValueKind kind pg_attribute_unused(), const char *key,
			  const char *value)
{
	json_object_set_new_nocheck(query, key, text_to_json(value != NULL ? value : ""));
	return MHD_YES;
}

static const char *
header(const Exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

/* A request that has a body and is refused is answered at once, which closes the connection. */
static enum MHD_Result
begin_exchange(const Http *http, Exchange *exchange)
{
	const struct sockaddr *client =
		MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;
	const char *length = header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
	Credentials credentials = {header(exchange, MHD_HTTP_HEADER_HOST),
							   header(exchange, MHD_HTTP_HEADER_ORIGIN),
							   header(exchange, MHD_HTTP_HEADER_AUTHORIZATION)};
	bool large = length != NULL && strtoll(length, NULL, 10) > (long long) MOST_BODY_BYTES;

	if (getnameinfo(client,
					client->sa_family == AF_INET ? sizeof(struct sockaddr_in)
												 : sizeof(struct sockaddr_in6),
					exchange->client, sizeof(exchange->client), NULL, 0, NI_NUMERICHOST) != 0)
		strlcpy(exchange->client, "an unknown address", sizeof(exchange->client));
	MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, keep_argument,
							  exchange->request->query);
	if (!routes_admit(exchange->request, credentials, http->tokens))
		mark_answered(exchange);
	else if (large)
		refuse_size(exchange);
	return large ? send_answer(exchange) : MHD_YES;
}

/* Nothing can be answered in the midst of a body in chunks: a little more is read, and no more. */
static enum MHD_Result
take_body(Exchange *exchange, const char *bytes, size_t *size)
{
	exchange->received += *size;
	if (!exchange->answered && exchange->received > (size_t) MOST_BODY_BYTES)
		refuse_size(exchange);
	if (!exchange->answered)
		appendBinaryStringInfo(&exchange->request->body, bytes, (int) *size);
	*size = 0;
	return exchange->received > (size_t) MOST_BODY_BYTES * 4 ? MHD_NO : MHD_YES;
}

static enum MHD_Result
handle(void *context, struct MHD_Connection *connection, const char *path, const char *method,
	   const char *version pg_attribute_unused(), const char *upload, size_t *upload_size,
	   void **state)
{
	Http *http = context;
	Exchange *exchange = *state;

	if (exchange == NULL)
	{
		*state = exchange = pg_malloc0(sizeof(Exchange));
		exchange->request = request_create(http->supervisor, method, path);
		exchange->connection = connection;
		return begin_exchange(http, exchange);
	}
	if (*upload_size > 0)
		return take_body(exchange, upload, upload_size);
	if (!exchange->answered &&
		routes_proceed(exchange->request, http->waiting_count < MOST_WAITING))
		mark_answered(exchange);
	if (exchange->answered)
		return send_answer(exchange);
	MHD_suspend_connection(connection);
	exchange->next = http->waiting;
	http->waiting = exchange;
	http->waiting_count++;
	return MHD_YES;
}

static void
end_exchange(void *context pg_attribute_unused(),
			 struct MHD_Connection *connection pg_attribute_unused(), void **state,
			 enum MHD_RequestTerminationCode why pg_attribute_unused())
{
	Exchange *exchange = *state;

	if (exchange != NULL)
		request_free(exchange->request);
	pg_free(exchange);
}

/* At its own limit the library would leave new connections waiting. These are closed at once. */
static enum MHD_Result
has_room(void *context, const struct sockaddr *address pg_attribute_unused(),
		 socklen_t length pg_attribute_unused())
{
	const Http *http = context;

	return http->connections < MOST_CONNECTIONS ? MHD_YES : MHD_NO;
}

static void
count_connection(void *context, struct MHD_Connection *connection pg_attribute_unused(),
				 void **state pg_attribute_unused(), enum MHD_ConnectionNotificationCode event)
{
	Http *http = context;

	if (event == MHD_CONNECTION_NOTIFY_STARTED)
		http->connections++;
	else
		http->connections--;
}

/* The library cannot be stopped while a connection is suspended. */
static void
resume_waiting(Http *http, bool ending)
{
	for (Exchange **link = &http->waiting; *link != NULL;)
	{
		Exchange *exchange = *link;
		Error error;

		if (ending)
		{
			error_set(&error, "the server is shutting down");
			error_hint(&error, "Try again when it is back.");
			request_answer_error(exchange->request, &error);
		}
		else if (!routes_proceed(exchange->request, true))
		{
			link = &exchange->next;
			continue;
		}
		*link = exchange->next;
		http->waiting_count--;
		mark_answered(exchange);
		MHD_resume_connection(exchange->connection);
	}
}

static bool
start_daemon(Http *http, const char *certificate, const char *key, Error *error)
{
	const ServeSpec *spec = http->supervisor->spec;
	bool tls = spec->tls_cert != NULL;
	Listener listener;

	if (!listen_open(spec->listen, "--listen", &listener, error))
		return false;
	if (!listener.loopback && !tls && !spec->insecure_http)
	{
		close(listener.fd);
		error_set_kind(error, ERROR_USAGE,
					   "without TLS, tokens and passwords would cross the network in the clear");
		return error_hint(
			error,
			"Pass --tls-cert and --tls-key, or --insecure-http behind a proxy that has TLS.");
	}
	http->daemon = MHD_start_daemon(
		MHD_USE_AUTO | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, has_room, http,
		handle, http, MHD_OPTION_LISTEN_SOCKET, listener.fd, MHD_OPTION_CONNECTION_LIMIT,
		2 * MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
		MHD_OPTION_NOTIFY_COMPLETED, end_exchange, NULL, MHD_OPTION_NOTIFY_CONNECTION,
		count_connection, http, tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END,
		"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1", MHD_OPTION_HTTPS_MEM_CERT, certificate,
		MHD_OPTION_HTTPS_MEM_KEY, key, MHD_OPTION_END);
	if (http->daemon == NULL && tls)
	{
		error_set_kind(error, ERROR_USAGE, "could not serve HTTPS with \"%s\" and \"%s\"",
					   spec->tls_cert, spec->tls_key);
		return error_hint(error,
						  "Give a certificate and its key in PEM, the key without a password.");
	}
	if (http->daemon == NULL)
		return error_set(error, "could not start the server");
	log_info("serving at %s://%s/, with the token in \"%s/token\"", tls ? "https" : "http",
			 listener.address, http->supervisor->folder);
	return true;
}

bool
http_serve(Supervisor *supervisor, const Tokens *tokens, Error *error)
{
	const ServeSpec *spec = supervisor->spec;
	Http http = {.supervisor = supervisor, .tokens = tokens};
	scoped_string(certificate);
	scoped_string(key);
	int64 tend_at = 0;
	bool ok = true;

	if (spec->tls_cert != NULL &&
		!(file_read(spec->tls_cert, MOST_PEM_BYTES, &certificate, error) &&
		  file_read(spec->tls_key, MOST_PEM_BYTES, &key, error)))
	{
		error->kind = ERROR_USAGE;
		return false;
	}
	if (!start_daemon(&http, certificate.data, key.data, error))
		return false;
	while (ok && !interrupt_requested())
	{
		if (clock_steady() >= tend_at)
		{
			supervisor_tend(supervisor);
			tend_at = clock_steady() + TICK_MS * MICROS_PER_MS / 2;
		}
		resume_waiting(&http, false);
		ok = MHD_run_wait(http.daemon, http.waiting != NULL ? WAITING_TICK_MS : TICK_MS) ==
				 MHD_YES ||
			 error_set(error, "could not wait for requests");
	}
	for (int pass = 0; pass < LAST_PASSES; pass++)
	{
		resume_waiting(&http, true);
		MHD_run(http.daemon);
	}
	resume_waiting(&http, true);
	MHD_stop_daemon(http.daemon);
	return ok;
}

#else

bool
http_serve(Supervisor *supervisor pg_attribute_unused(), const Tokens *tokens pg_attribute_unused(),
		   Error *error)
{
	error_set_kind(error, ERROR_USAGE, "this build of walferry has no server");
	return error_hint(error, "Install libmicrohttpd's development package, and build it again.");
}

#endif
