#include "postgres_fe.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define OPEN_FOLDERS 4

bool
folder_error(Error *error, const char *action, const char *path)
{
	int reason = errno;

	error_set(error, "could not %s \"%s\": %s", action, path, strerror(reason));
	error->retry = error->no_room = reason == ENOSPC || reason == EDQUOT || reason == EFBIG;

	/* Not as a hint, which a retry replaces. */
	if (error->no_room)
		error_detail(error, "The source keeps its WAL until there is room.");
	errno = reason;
	return false;
}

bool
folder_sync(const char *folder, Error *error)
{
	int fd = open(folder, O_RDONLY | O_CLOEXEC);
	bool ok = (fd >= 0 && fsync(fd) == 0) || folder_error(error, "sync", folder);

	if (fd >= 0)
		close(fd);
	return ok;
}

static int
sync_entry(const char *path, const struct stat *file pg_attribute_unused(),
		   int kind pg_attribute_unused(), struct FTW *place pg_attribute_unused())
{
	Error error;

	return folder_sync(path, &error) ? 0 : -1;
}

bool
folder_sync_tree(const char *folder, Error *error)
{
	return nftw(folder, sync_entry, OPEN_FOLDERS, FTW_PHYS) == 0 ||
		   folder_error(error, "sync", folder);
}

bool
folder_move(const char *from, const char *to, Error *error)
{
	scoped_text char *folder = pg_strdup(to);

	get_parent_directory(folder);
	return folder_sync(from, error) &&
		   (rename(from, to) == 0 || folder_error(error, "rename", from)) &&
		   folder_sync(folder, error);
}

bool
folder_write_json(const char *path, const json_t *json, Error *error)
{
	scoped_text char *next = psprintf("%s.new", path);

	return (json_dump_file(json, next, JSON_COMPACT) == 0 || folder_error(error, "write", next)) &&
		   folder_move(next, path, error);
}

bool
folder_create(const char *folder, int mode, Error *error)
{
	scoped_text char *path = pg_strdup(folder);
	scoped_text char *parent = psprintf("%s/..", folder);

	return access(folder, F_OK) == 0 ||
		   ((pg_mkdir_p(path, mode) == 0 || folder_error(error, "create", folder)) &&
			folder_sync(parent, error));
}

bool
file_read(const char *path, int most, StringInfo out, Error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat file;
	ssize_t length = -1;
	int failure;

	if (fd >= 0 && fstat(fd, &file) == 0)
	{
		int wanted = (int) Min(file.st_size, most);

		enlargeStringInfo(out, wanted);
		length = pread(fd, out->data + out->len, wanted, file.st_size - wanted);
		out->len += (int) Max(length, 0);
		out->data[out->len] = '\0';
	}
	failure = errno;
	if (length < 0)
		folder_error(error, "read", path);
	if (fd >= 0)
		close(fd);
	errno = failure;
	return length >= 0;
}

bool
file_write(const char *path, const char *text, Error *error)
{
	FILE *file = fopen(path, "we");
	bool ok = file != NULL && fputs(text, file) >= 0;

	if (file != NULL && fclose(file) != 0)
		ok = false;
	return ok || folder_error(error, "write", path);
}

bool
file_replace(const char *path, const char *text, Error *error)
{
	scoped_text char *next = psprintf("%s.new", path);

	return file_write(next, text, error) && folder_move(next, path, error);
}

bool
file_remove(const char *path, Error *error)
{
	return unlink(path) == 0 || errno == ENOENT || folder_error(error, "remove", path);
}
