// SPDX-License-Identifier: GPL-2.0
#include "alert/kmsg_text.h"

#include <ctype.h>
#include <string.h>

#include "base/crash_words.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"

#define CRASH "BUG: dmguard: "

/*
 * Linux 6.1 accepts 992 bytes per write. The console adds a prefix to each line, and the result has
 * to fit in 1024.
 */
#define WRITE_BYTES	  960
#define LINE_PREFIX_BYTES 32
#define LINE_BYTES	  800
#define WORD_BYTES	  128

/* Adds exactly one line. Whatever `text` holds, it cannot read as a crash. */
static void put_line(FILE *out, const char *prefix, const char *text)
{
	auto_free char *printable = text_for_terminal(text);
	auto_free char *defused = printable ? crash_words_defuse(printable) : NULL;

	fprintf(out, "%s%.*s\n", prefix, LINE_BYTES, defused ?: "(out of memory)");
}

/*
 * Escapes a name, so that it cannot combine with its neighbours into a phrase that reads as a
 * crash. A colon after a digit is kept: kworkers' names have one, and no such phrase does.
 */
static void put_word(FILE *out, const char *name)
{
	for (size_t i = 0; name[i] && i < WORD_BYTES; i++) {
		unsigned char byte = name[i];

		if (isalnum(byte) || strchr("._-+/", byte) ||
		    (byte == ':' && i && isdigit((unsigned char)name[i - 1])))
			fputc(byte, out);
		else
			fprintf(out, "\\x%02x", byte);
	}
}

/* Syzkaller blames the first " Comm: NAME " that names one of its own programs. */
static void put_task(FILE *out, json_object *task)
{
	fprintf(out, "UID: %lld PID: %lld Comm: ", (long long)json_number_at(task, "uid"),
		(long long)json_number_at(task, "pid"));
	put_word(out, *json_text_at(task, "name") ? json_text_at(task, "name") : "unknown");
}

static bool is_in_stack(const char *function, json_object *frames)
{
	for (size_t i = 0; i < json_length(frames); i++) {
		const char *frame =
			json_object_get_string(json_object_array_get_idx(frames, i)) ?: "";

		if (strcspn(frame, ".+ ") == strlen(function) &&
		    !strncmp(frame, function, strlen(function)))
			return true;
	}
	return false;
}

/*
 * Names the likeliest culprit first. A kworker, an interrupt or a task in reclaim acts for somebody
 * else, and then the holder of the mapping is the only lead.
 */
static void put_tasks(FILE *out, json_object *body)
{
	json_object *running = json_at(body, "freer") ?: json_at(body, "mapper");
	json_object *holder = json_at(body, "holder");
	const char *context = json_text_at(running, "context");
	bool is_bystander = !strcmp(context, context_names[DMG_CONTEXT_INTERRUPT]);
	bool is_blamed =
		!json_at(body, "freer") ||
		is_in_stack(json_text_at(body, "guilty.function"), json_at(body, "free_stack"));
	bool acts_for_itself = is_blamed && !strcmp(context, context_names[DMG_CONTEXT_TASK]);
	json_object *actor = is_bystander ? NULL : running;
	json_object *suspect = acts_for_itself || !holder ? actor : holder;
	json_object *other = suspect == holder ? actor : holder;

	if (json_at(body, "cpu"))
		fprintf(out, "CPU: %lld ", (long long)json_number_at(body, "cpu"));
	if (suspect) {
		put_task(out, suspect);
		fputc(' ', out);
	}
	fputs("dmguard " DMG_VERSION "\n", out);
	if (other && json_number_at(other, "pid") != json_number_at(suspect, "pid")) {
		put_task(out, other);
		fputs(other == holder ? " holds the mapping\n" : " did the work\n", out);
	}
	if (is_bystander)
		fputs("It happened in an interrupt\n", out);
}

static void put_fields(FILE *out, json_object *body)
{
	static const char *const keys[] = { "pfn",	"order",      "pages",	    "domain",
					    "address",	"page_state", "freed_to",   "profile",
					    "severity", "response",   "fingerprint" };
	const char *separator = "";

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!json_at(body, keys[i]))
			continue;
		fprintf(out, "%s%s=", separator, keys[i]);
		put_word(out, json_text_at(body, keys[i]));
		separator = " ";
	}
	fputc('\n', out);
}

static void put_stack(FILE *out, const char *heading, json_object *frames)
{
	if (json_length(frames))
		fprintf(out, "%s:\n", heading);
	for (size_t i = 0; i < json_length(frames); i++)
		put_line(out, " ",
			 json_object_get_string(json_object_array_get_idx(frames, i)) ?: "");
}

static void put_alert(FILE *out, json_object *record)
{
	json_object *body = json_at(record, "dmguard");
	const char *kind = json_text_at(body, "kind");
	const char *function = json_text_at(body, "guilty.function");

	fputs(CRASH, out);
	put_word(out, kind);
	fputs(" in ", out);
	put_word(out, *function ? function : "unknown_function");
	fputc('\n', out);
	put_tasks(out, body);
	put_fields(out, body);
	if (!strcmp(kind, kind_names[DMG_MAP_AFTER_FREE])) {
		put_stack(out, "Call Trace", json_at(body, "map_stack"));
		put_stack(out, "Freed at", json_at(body, "free_stack"));
	} else {
		put_stack(out, "Call Trace", json_at(body, "free_stack"));
		put_stack(out, "Mapped at", json_at(body, "map_stack"));
	}
	put_stack(out, "Allocated at", json_at(body, "alloc_stack"));
	put_line(out, "End of dmguard alert ", json_text_at(record, "event.id"));
}

static char *finish(FILE *out, char **text)
{
	if (!fclose(out))
		return *text;
	free(*text);
	return NULL;
}

char *kmsg_text_of_alert(json_object *record)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	put_alert(out, record);
	return finish(out, &text);
}

char *kmsg_text_of_failure(const char *title, const char *details)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (title)
		put_line(out, CRASH, title);
	put_line(out, "dmguard: ", details);
	return finish(out, &text);
}

char *kmsg_text_of_note(const char *message)
{
	return kmsg_text_of_failure(NULL, message);
}

size_t kmsg_text_next_write(const char *text)
{
	size_t length = 0;

	for (size_t lines = 1; text[length]; lines++) {
		size_t end = length + strcspn(text + length, "\n");

		end += text[end] == '\n';
		if (length && end + lines * LINE_PREFIX_BYTES > WRITE_BYTES)
			break;
		length = end;
	}
	return length;
}
