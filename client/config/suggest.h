/*
 * "Did you mean ...": the nearest of several names to one that is unknown.
 *
 *		Suggestion suggestion = {.word = typed};
 *		suggest_offer(&suggestion, name);	for each name; then look at suggestion.best
 */
#ifndef CONFIG_SUGGEST_H
#define CONFIG_SUGGEST_H

typedef struct Suggestion
{
	const char *word;
	const char *best; /* NULL while nothing is near enough */
	int distance;
} Suggestion;

extern void suggest_offer(Suggestion *suggestion, const char *name);

#endif
