/*
 * Memory that is handed out in pieces and given back whole. A zeroed Arena is an empty one.
 * Like pg_malloc, it exits when memory runs out.
 */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

typedef struct Arena
{
	struct ArenaBlock *blocks;
	struct ArenaBlock *spare;
	char *next;
	size_t left;
	size_t used; /* bytes handed out since the last reset */
} Arena;

extern void *arena_alloc_block(Arena *arena, size_t size);

static inline void *
arena_alloc(Arena *arena, size_t size)
{
	char *piece = arena->next;

	size = MAXALIGN(size);
	arena->used += size;
	if (unlikely(size >= arena->left))
		return arena_alloc_block(arena, size);
	arena->next += size;
	arena->left -= size;
	return piece;
}

extern void *arena_alloc0(Arena *arena, size_t size);
#define arena_array(arena, type, count)                                                            \
	((type *) arena_alloc0((arena), sizeof(type) * (size_t) (count)))
/* NULL gives NULL. */
extern char *arena_strdup(Arena *arena, const char *text);
extern char *arena_strndup(Arena *arena, const char *text, size_t length);

/* Empties the arena, and keeps its ordinary blocks for the next use. */
extern void arena_reset(Arena *arena);
extern void arena_free(Arena *arena);

#endif
