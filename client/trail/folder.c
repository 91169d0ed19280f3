/*
 * A trail's folder.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "trail/folder.h"

#define NUMBER_DIGITS 12
#define LOCK_FILE "%s/capture.lock"
#define SEALED_SUFFIX ".trail"
#define OPEN_SUFFIX ".open"

char *
folder_path(const char *folder, uint64 number, bool sealed)
{
	return psprintf("%s/%0*llu%s", folder, NUMBER_DIGITS, (unsigned long long) number,
					sealed ? SEALED_SUFFIX : OPEN_SUFFIX);
}

/* 0 unless it names a segment. */
static uint64
segment_number(const char *name)
{
	if (strspn(name, "0123456789") != NUMBER_DIGITS ||
		(strcmp(name + NUMBER_DIGITS, SEALED_SUFFIX) != 0 &&
		 strcmp(name + NUMBER_DIGITS, OPEN_SUFFIX) != 0))
		return 0;
	return strtoull(name, NULL, 10);
}

static int
compare_numbers(const void *left, const void *right)
{
	uint64 a = *(const uint64 *) left;
	uint64 b = *(const uint64 *) right;

	return (a > b) - (a < b);
}

bool
folder_list(const char *folder, SegmentList *list, Error *error)
{
	DIR *dir = opendir(folder);
	const struct dirent *entry;
	int capacity = 64;
	int found = 0;
	bool ok;

	*list = (SegmentList){0};
	if (dir == NULL)
		return folder_error(error, "open trail", folder);
	list->numbers = pg_malloc(sizeof(uint64) * capacity);
	while (errno = 0, (entry = readdir(dir)) != NULL)
	{
		uint64 number = segment_number(entry->d_name);

		if (number == 0)
			continue;
		if (found == capacity)
		{
			capacity *= 2;
			list->numbers = pg_realloc(list->numbers, sizeof(uint64) * capacity);
		}
		list->numbers[found++] = number;
	}
	ok = errno == 0 || folder_error(error, "read trail", folder);
	closedir(dir);

	qsort(list->numbers, found, sizeof(uint64), compare_numbers);
	for (int i = 0; ok && i < found; i++)
		if (list->count == 0 || list->numbers[i] != list->numbers[list->count - 1])
			list->numbers[list->count++] = list->numbers[i];
	return ok;
}

bool
folder_remove_lock(const char *folder, Error *error)
{
	scoped_text char *path = psprintf(LOCK_FILE, folder);

	if (unlink(path) != 0)
		return folder_error(error, "remove", path);
	return rmdir(folder) == 0 || errno == ENOTEMPTY || errno == EBUSY ||
		   folder_error(error, "remove", folder);
}

bool
folder_try_lock(const char *folder, int *fd, Error *error)
{
	scoped_text char *path = NULL;
	bool ok = true;

	*fd = -1;
	if (!folder_create(folder, 0750, error))
		return false;

	/* A file rather than the folder: NFS locks only what is open for writing. */
	path = psprintf(LOCK_FILE, folder);
	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0640);
	if (*fd < 0)
		ok = folder_error(error, "create", path);
	else if (flock(*fd, LOCK_EX | LOCK_NB) != 0)
	{
		ok = errno == EWOULDBLOCK || folder_error(error, "lock", path);
		close(*fd);
		*fd = -1;
	}
	return ok;
}
