#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hashfn.h"

#include "base/interrupt.h"
#include "base/scratch.h"
#include "trail/folder.h"
#include "trail/key_index.h"

/* Above the offset, a slot has bits of the hash, which spare most looks at the file. */
#define OFFSET_MASK ((UINT64CONST(1) << 48) - 1)

int
key_index_line(const KeyIndex *index, int64 offset)
{
	const char *line = index->keys + offset;

	return (int) ((const char *) memchr(line, '\n', index->length - offset) - line) + 1;
}

static uint64 *
find_slot(const KeyIndex *index, const char *key, int length, uint64 *tag)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) key, length, 0);

	*tag = hash & ~OFFSET_MASK;
	for (uint64 place = hash % index->slot_count;; place = (place + 1) % index->slot_count)
	{
		uint64 slot = index->slots[place];
		int64 offset = (int64) (slot & OFFSET_MASK) - 1;

		if (slot == 0 || ((slot & ~OFFSET_MASK) == *tag && length <= index->length - offset &&
						  memcmp(index->keys + offset, key, length) == 0))
			return &index->slots[place];
	}
}

int64
key_index_find(const KeyIndex *index, const char *key, int length)
{
	uint64 tag;

	return index->slots == NULL ? -1
								: (int64) (*find_slot(index, key, length, &tag) & OFFSET_MASK) - 1;
}

bool
key_index_damaged(const char *folder, Error *error)
{
	error_set(error, "a file of keys in \"%s\" is damaged", folder);
	return error_hint(error, "Remove that folder, and run again. The copy then starts afresh.");
}

static bool
map_keys(KeyIndex *index, const char *path, int64 end, const char *folder, Error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *keys = fd >= 0 ? mmap(NULL, end, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
	struct stat file = {0};
	bool ok = (keys != MAP_FAILED && fstat(fd, &file) == 0) || folder_error(error, "read", path);

	if (keys != MAP_FAILED)
		*index = (KeyIndex){.keys = keys, .length = end};
	if (ok && (file.st_size < end || index->keys[end - 1] != '\n'))
		ok = key_index_damaged(folder, error);
	if (fd >= 0)
		close(fd);
	return ok;
}

/* The space is taken first, or a full disk would be a signal. */
static bool
map_slots(KeyIndex *index, uint64 count, const char *folder, Error *error)
{
	FILE *file = scratch_create(folder, error);
	void *slots = MAP_FAILED;

	if (file == NULL)
		return false;
	errno = posix_fallocate(fileno(file), 0, (off_t) (count * sizeof(uint64)));
	if (errno == 0)
		slots =
			mmap(NULL, count * sizeof(uint64), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	if (slots == MAP_FAILED)
		scratch_failed(folder, error);
	else
	{
		index->slots = slots;
		index->slot_count = count;
	}
	(void) fclose(file);
	return slots != MAP_FAILED;
}

bool
key_index_open(KeyIndex *index, const char *path, int64 first, int64 end, const char *folder,
			   Error *error)
{
	uint64 lines = 0;

	*index = (KeyIndex){0};
	if (first == end)
		return true;
	if (!map_keys(index, path, end, folder, error))
		return false;
	for (int64 at = first; at < end; at += key_index_line(index, at))
		lines++;
	if (!map_slots(index, 2 * lines + 1, folder, error))
		return false;
	for (int64 at = first; at < end && !interrupt_requested(); at += key_index_line(index, at))
	{
		uint64 tag;
		uint64 *slot = find_slot(index, index->keys + at, key_index_line(index, at), &tag);

		*slot = tag | (uint64) (at + 1);
	}
	return !interrupt_requested() || interrupt_error(error);
}

void
key_index_close(KeyIndex *index)
{
	if (index->keys != NULL)
		munmap((void *) index->keys, index->length);
	if (index->slots != NULL)
		munmap(index->slots, index->slot_count * sizeof(uint64));
	*index = (KeyIndex){0};
}
