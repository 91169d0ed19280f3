/*
 * The bounds-checked reader for binary data, in network byte order. Reading past the end yields
 * zeros and sets "overrun", so a caller can read a whole record and check once.
 */
#ifndef BASE_CURSOR_H
#define BASE_CURSOR_H

typedef struct Cursor
{
	const char *next;
	size_t left;
	bool overrun;
} Cursor;

static inline Cursor
cursor_make(const char *data, size_t length)
{
	return (Cursor){.next = data, .left = length};
}

/* NULL if there are not that many. */
static inline const char *
cursor_bytes(Cursor *cursor, size_t length)
{
	const char *bytes = cursor->next;

	if (length > cursor->left)
	{
		cursor->overrun = true;
		cursor->left = 0;
		return NULL;
	}
	cursor->next += length;
	cursor->left -= length;
	return bytes;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64
cursor_uint(Cursor *cursor, size_t width)
{
	const unsigned char *bytes = (const unsigned char *) cursor_bytes(cursor, width);
	uint64 value = 0;

	for (size_t i = 0; bytes != NULL && i < width; i++)
		value = value << 8 | bytes[i];
	return value;
}

/* A string that ends in a zero byte; empty if there is none. */
static inline const char *
cursor_string(Cursor *cursor)
{
	const char *text = cursor_bytes(cursor, strnlen(cursor->next, cursor->left) + 1);

	return text != NULL ? text : "";
}

#endif
