/*
 * The server's readers. An input is an object with the parts of a request, or with the contents of
 * a replication's files. No handler is called, since those start processes.
 */
#include "postgres_fe.h"

#include "json_mutator.h"
#include "scratch_folder.h"
#include "command/verbs.h"
#include "serve/jobs.h"
#include "serve/journal.h"
#include "serve/routes.h"
#include "serve/yaml_json.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *
scalar_text(const json_t *json)
{
	return json_is_string(json) ? pg_strdup(json_string_value(json))
								: json_dumps(json, JSON_ENCODE_ANY);
}

/* NOLINTBEGIN(misc-no-recursion): requests have a limit on nesting */
/* YAML does not tell a number or a truth value from its text. */
static bool
means_the_same(json_t *a, json_t *b)
{
	scoped_text char *first = NULL;
	scoped_text char *second = NULL;
	bool same = b != NULL && json_is_null(a) == json_is_null(b) &&
				json_is_array(a) == json_is_array(b) && json_is_object(a) == json_is_object(b) &&
				json_array_size(a) == json_array_size(b) &&
				json_object_size(a) == json_object_size(b);
	const char *key;
	json_t *value;

	foreach_json (item, a)
		same = same && means_the_same(item, json_array_get(b, item_index));
	json_object_foreach (a, key, value)
		same = same && means_the_same(value, json_object_get(b, key));
	if (!same || json_is_array(a) || json_is_object(a))
		return same;
	first = scalar_text(a);
	second = scalar_text(b);
	return strcmp(first, second) == 0;
}
/* NOLINTEND(misc-no-recursion) */

/* The config's reader may refuse what is written, but must not read it as something else. */
static void
round_trip_yaml(json_t *object)
{
	scoped_text char *path = psprintf("%s/written.yaml", scratch_folder());
	json_auto_t *read = NULL;
	scoped_string(text);
	Error error;

	if (!yaml_append_json(&text, object, &error) || !file_remove(path, &error) ||
		!file_write(path, text.data, &error))
		abort();
	read = yaml_load_json(path, &error);
	if (read != NULL && !means_the_same(object, read))
		abort();
}

/* It refuses in the end, since to store a config waits for the disk. */
static bool
check_command(const char *const *arguments, Error *error)
{
	return command_line_check(arguments, error) && error_set(error, "not stored");
}

static void
take_request(const json_t *input)
{
	static char full[] = "full";
	static char read_only[] = "read";
	static const ServeSpec spec = {.hosts = "a.example"};
	static Supervisor supervisor = {.spec = &spec};
	scoped_text char *body = scalar_text(json_object_get(input, "body"));
	scoped_text char *path = psprintf("%s/new.yaml", scratch_folder());
	Request *request =
		request_create(&supervisor, field_text(input, "method"), field_text(input, "path"));
	Credentials credentials = {field_text(input, "host"), field_text(input, "origin"),
							   field_text(input, "authorization")};
	Error error;

	json_object_update(request->query, json_object_get(input, "query"));
	appendStringInfoString(&request->body, body != NULL ? body : "");
	if (routes_admit(request, credentials, &(Tokens){full, read_only}) &&
		request_read_paging(request, &error) && request_read_body(request, &error))
	{
		round_trip_yaml(request->input);
		settings_store(&(SettingsPlace){"new", path, scratch_folder()}, request->input, false,
					   check_command, &error);
		request_answer_error(request, &error);
		if (request->answer.len == 0)
			abort();
	}
	request_free(request);
}

static void
describe_stored(Supervised *one)
{
	json_auto_t *families = json_object();
	scoped_string(page);
	Error error;

	figures_read(&one->figures, one->metrics);
	figures_gather(families, one->metrics);
	figures_append_gathered(&page, families);
	json_decref(supervised_describe(one));
	json_decref(figures_history(&one->figures, 0, 1));
	job_find(one, "one-1");
	foreach_json (job, one->jobs)
		json_decref(job_describe(one, job, &error));
}

static void
open_stored(const json_t *input)
{
	Supervised *one;
	Error error;

	scratch_folder_put("one.yaml", json_object_get(input, "config"));
	scratch_folder_put("one.d/state.json", json_object_get(input, "state"));
	scratch_folder_put("one.d/job-1.log", json_object_get(input, "log"));
	one = supervised_open(scratch_folder(), "one", "unused", &error);
	if (one == NULL)
		return;
	scratch_folder_put("one.d/metrics", json_object_get(input, "metrics"));
	describe_stored(one);
	supervised_free(one);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *input = json_loadb((const char *) data, size, 0, NULL);

	if (field_text(input, "method") != NULL && field_text(input, "path") != NULL)
		take_request(input);
	else if (input != NULL)
		open_stored(input);
	return 0;
}
