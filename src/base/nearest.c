// SPDX-License-Identifier: GPL-2.0
#include "base/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define MAX_NAME_LENGTH 64
#define MIN_SUBSTRING	3

static bool same_letter(char one, char other)
{
	return tolower((unsigned char)one) == tolower((unsigned char)other);
}

/* Counts the insertions, deletions, substitutions and transpositions between two strings. */
static size_t edit_distance(const char *word, size_t rows, const char *name, size_t columns)
{
	unsigned char cost[MAX_NAME_LENGTH + 1][MAX_NAME_LENGTH + 1];

	for (size_t i = 0; i <= rows; i++)
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] =
				MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
				    cost[i - 1][j - 1] + !same_letter(word[i - 1], name[j - 1]));
			if (i > 1 && j > 1 && same_letter(word[i - 1], name[j - 2]) &&
			    same_letter(word[i - 2], name[j - 1]))
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	return cost[rows][columns];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
	size_t typed = strlen(nearest->word);
	size_t length = strlen(name);

	if (MAX(typed, length) > MAX_NAME_LENGTH)
		return;

	size_t distance = edit_distance(nearest->word, typed, name, length);
	bool is_substring = MIN(typed, length) >= MIN_SUBSTRING &&
			    (strcasestr(name, nearest->word) || strcasestr(nearest->word, name));

	if ((is_substring || distance <= (length + 2) / 3) &&
	    (!nearest->name || distance < nearest->distance)) {
		nearest->name = name;
		nearest->distance = distance;
	}
}

int nearest_suggest(const struct nearest *nearest, struct error *error)
{
	if (!nearest->name)
		return -EINVAL;
	return error_set(error, "%s; did you mean \"%s\"?", error->text, nearest->name);
}
