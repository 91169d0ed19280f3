#include "postgres_fe.h"

#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "serve/connection.h"
#include "serve/http.h"
#include "trail/folder.h"

#define TOKEN_BYTES 32
#define SHORTEST_TOKEN 16
#define LONGEST_TOKEN 1024

static bool
create_token(const char *path, Error *error)
{
	unsigned char bytes[TOKEN_BYTES];
	scoped_string(text);

	if (RAND_bytes(bytes, sizeof(bytes)) != 1)
		return error_set(error, "could not get random bytes for a token");
	for (size_t i = 0; i < sizeof(bytes); i++)
		appendStringInfo(&text, "%02x", bytes[i]);
	appendStringInfoChar(&text, '\n');
	return file_replace(path, text.data, error);
}

static bool
load_token(const char *folder, const char *name, char **token, Error *error)
{
	static const char byte_order_mark[] = "\xEF\xBB\xBF";
	scoped_text char *path = psprintf("%s/%s", folder, name);
	scoped_string(text);
	const char *start;
	size_t length = 0;

	if ((access(path, F_OK) != 0 && !create_token(path, error)) ||
		!file_read(path, 2 * LONGEST_TOKEN, &text, error))
		return false;
	start = text.data + (strncmp(text.data, byte_order_mark, strlen(byte_order_mark)) == 0
							 ? strlen(byte_order_mark)
							 : 0);
	start += strspn(start, " \t\r\n");
	while (start[length] > ' ' && start[length] <= '~')
		length++;
	*token = pnstrdup(start, length);
	if (length >= SHORTEST_TOKEN && length <= LONGEST_TOKEN &&
		start[length + strspn(start + length, " \t\r\n")] == '\0')
		return true;
	error_set_kind(error, ERROR_USAGE, "\"%s\" must hold one word of %d to %d ASCII characters",
				   path, SHORTEST_TOKEN, LONGEST_TOKEN);
	return error_hint(error, "Remove the file, and the server makes a new token.");
}

static bool
load_tokens(const char *folder, Tokens *tokens, Error *error)
{
	return load_token(folder, "token", &tokens->full, error) &&
		   load_token(folder, "read-token", &tokens->read_only, error) &&
		   (strcmp(tokens->full, tokens->read_only) != 0 ||
			error_set_kind(error, ERROR_USAGE,
						   "\"token\" and \"read-token\" in \"%s\" are the same", folder));
}

/* The configs hold passwords, and whoever can add one can have a program run. */
static bool
take_folder(Supervisor *supervisor, int *lock, Error *error)
{
	const char *folder = supervisor->spec->folder;
	struct stat status;

	if (!folder_create(folder, S_IRWXU, error))
		return false;
	if ((supervisor->folder = realpath(folder, NULL)) == NULL || stat(folder, &status) != 0)
		return folder_error(error, "find", folder);
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & S_ISVTX) != 0)
	{
		error_set_kind(error, ERROR_USAGE, "\"%s\" is not a folder of this user alone", folder);
		return error_hint(error, "Name a new folder, which the server creates.");
	}
	if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && chmod(folder, S_IRWXU) != 0)
		return folder_error(error, "protect", folder);
	if (!folder_try_lock(folder, lock, error))
		return false;
	if (*lock < 0)
		error_set_kind(error, ERROR_IN_USE, "another server has \"%s\"", folder);
	return *lock >= 0 || error_hint(error, "Stop it, or choose another --dir.");
}

bool
serve_run(const ServeSpec *spec, CommandCheck check, Error *error)
{
	Supervisor supervisor = {.spec = spec, .check = check};
	Tokens tokens = {0};
	int lock = -1;
	bool ok;

	if ((spec->tls_cert == NULL) != (spec->tls_key == NULL))
		return error_set_kind(error, ERROR_USAGE, "--tls-cert and --tls-key go together");
	if (readlink("/proc/self/exe", supervisor.program, sizeof(supervisor.program) - 1) < 0)
		return error_set(error, "could not find the program's own file: %m");
	umask(S_IRWXG | S_IRWXO);
	interrupt_at_hangup();
	connection_forget_credentials();
	ok = take_folder(&supervisor, &lock, error) && load_tokens(supervisor.folder, &tokens, error) &&
		 supervisor_scan(&supervisor, error) && http_serve(&supervisor, &tokens, error);
	supervisor_end(&supervisor);
	if (ok)
		log_info("stopped by a signal");
	if (lock >= 0)
		close(lock);
	pg_free(tokens.full);
	pg_free(tokens.read_only);
	free(supervisor.folder);
	return ok;
}
