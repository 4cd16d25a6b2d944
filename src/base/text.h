/* SPDX-License-Identifier: GPL-2.0 */
/* Makes bytes that others chose safe to store and to show. */
#ifndef DMG_BASE_TEXT_H
#define DMG_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Both return a new string, or NULL without memory. A byte that is unfit is spelled \xNN. */
char *text_as_utf8(const char *bytes);
char *text_for_terminal(const char *bytes);

/* The same for one line of JSON, which keeps its meaning: it spells characters \uNNNN. */
char *text_json_for_terminal(const char *json);

/* Reads the first line of a small file, without its end. Leaves the text empty on failure. */
bool text_read_line(const char *path, char *text, size_t size);

/* Whether the word is one of those that the separators divide the list into. */
bool text_has_word(const char *list, const char *separators, const char *word);

/* Whether it is 1 to 55 letters, digits, - and _, as the name of a module is. NULL is not. */
bool text_is_name(const char *text);
int text_check_name(const char *text, struct error *error);

/* Joins names that come from the leaf up, each ended by NUL, into an absolute path. */
void text_join_path(const char *names, size_t length, char *path, size_t size);

/* Finds the innermost run of exactly 64 hexadecimal digits, as container runtimes name cgroups. */
bool text_container_id(const char *cgroup, char id[65]);

/* Finds the outermost pod that the kubelet named, since a pod can name the cgroups within it. */
bool text_pod_uid(const char *cgroup, char uid[37]);

#endif
