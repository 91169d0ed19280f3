/*
 * For targets whose inputs are JSON. Most changes of bytes would only break the syntax, so this
 * mostly changes one node of the tree: it goes, or gets another node's value, or another kind's.
 */
#ifndef FUZZ_JSON_MUTATOR_H
#define FUZZ_JSON_MUTATOR_H

#include "base/text.h"

#define MOST_NODES 2048
#define LONGEST_STRING 512

extern size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
extern size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed);

typedef struct JsonPlace
{
	json_t *parent;
	const char *key; /* NULL in an array */
	size_t index;
	json_t *value;
} JsonPlace;

/* NOLINTBEGIN(misc-no-recursion): jansson has a limit on nesting */
static inline int
list_places(json_t *json, JsonPlace *places, int count)
{
	const char *key;
	json_t *value;

	json_object_foreach (json, key, value)
	{
		if (count == MOST_NODES)
			break;
		places[count] = (JsonPlace){json, key, 0, value};
		count = list_places(value, places, count + 1);
	}
	for (size_t i = 0; i < json_array_size(json) && count < MOST_NODES; i++)
	{
		places[count] = (JsonPlace){json, NULL, i, json_array_get(json, i)};
		count = list_places(json_array_get(json, i), places, count + 1);
	}
	return count;
}
/* NOLINTEND(misc-no-recursion) */

/* NULL if the result is not UTF-8. */
static inline json_t *
mutate_string(const char *text)
{
	char changed[LONGEST_STRING];
	size_t length = Min(strlcpy(changed, text, sizeof(changed)), sizeof(changed) - 1);

	length = LLVMFuzzerMutate((uint8_t *) changed, Max(length, 1), sizeof(changed) - 1);
	changed[length] = '\0';
	return json_string(changed);
}

static inline json_t *
any_value(unsigned int *seed)
{
	static const char values[] = "[null, true, false, 0, 1, 2, -1, 2147483648, 9223372036854775807,"
								 " -9223372036854775808, \"\", [], {}, [null], [{}]]";
	json_auto_t *all = json_loads(values, 0, NULL);

	return json_incref(json_array_get(all, rand_r(seed) % json_array_size(all)));
}

static inline void
put_value(JsonPlace place, json_t *value)
{
	if (place.key != NULL)
		json_object_set_new(place.parent, place.key, value);
	else
		json_array_set_new(place.parent, place.index, value);
}

static inline void
mutate_place(JsonPlace place, JsonPlace other, unsigned int *seed)
{
	int choice = rand_r(seed) % 6;

	if (choice == 0 && place.key != NULL)
		json_object_del(place.parent, place.key);
	else if (choice == 0)
		json_array_remove(place.parent, place.index);
	else if (choice == 1 && place.key == NULL)
		json_array_append_new(place.parent, json_deep_copy(place.value));
	else if (choice == 1 && other.key != NULL)
		json_object_set_new(place.parent, other.key, json_deep_copy(other.value));
	else if (choice == 2)
		put_value(place, json_deep_copy(other.value));
	else if (choice > 3 && json_is_string(place.value))
		put_value(place, mutate_string(json_string_value(place.value)));
	else
		put_value(place, any_value(seed));
}

size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
	static JsonPlace places[MOST_NODES];
	json_auto_t *root = json_loadb((const char *) data, size, 0, NULL);
	int count = list_places(root, places, 0);
	scoped_text char *text = NULL;

	if (count == 0 || rand_r(&seed) % 16 == 0)
		return LLVMFuzzerMutate(data, size, most);
	mutate_place(places[rand_r(&seed) % count], places[rand_r(&seed) % count], &seed);
	text = json_dumps(root, JSON_COMPACT);
	if (text == NULL || strlen(text) > most)
		return size;
	size = strlen(text);
	memcpy(data, text, size);
	return size;
}

#endif
