// SPDX-License-Identifier: GPL-2.0
#include "ship/shorten.h"

#include <string.h>
#include <unistr.h>

#include "base/util.h"
#include "ship/fields.h"

#define ELLIPSIS       "..."
#define TEXT_MAX_BYTES 4096

enum extent {
	EVERY_FIELD,
	MAIN_FIELDS,
	IDENTITY,
};

/* A stack keeps its innermost frames. No text is cut below the length of an id. */
static const struct step {
	enum extent extent;
	size_t items;
	size_t text_bytes;
} steps[] = {
	{ EVERY_FIELD, 64, TEXT_MAX_BYTES },
	{ EVERY_FIELD, 32, 1024 },
	{ EVERY_FIELD, 24, 256 },
	{ EVERY_FIELD, 16, 256 },
	{ EVERY_FIELD, 12, 256 },
	{ EVERY_FIELD, 8, 256 },
	{ EVERY_FIELD, 6, 160 },
	{ EVERY_FIELD, 4, 160 },
	{ EVERY_FIELD, 2, 160 },
	{ EVERY_FIELD, 1, TOKEN_MAX_BYTES },
	{ MAIN_FIELDS, 1, 160 },
	{ MAIN_FIELDS, 1, TOKEN_MAX_BYTES },
	{ IDENTITY, 1, TOKEN_MAX_BYTES },
};

static const char *const identity[] = { "@timestamp", "event.id", "event.kind", "event.ingested",
					"dmguard.kind" };
static const char *const main_fields[] = {
	"message",
	"event.severity",
	"event.module",
	"host.name",
	"process.pid",
	"process.name",
	"user.id",
	"container.id",
	"kubernetes.pod.uid",
	"dmguard.schema",
	"dmguard.severity",
	"dmguard.fingerprint",
	"dmguard.pfn",
	"dmguard.domain",
	"dmguard.confirmed",
	"dmguard.response",
	"dmguard.guilty.function",
	"dmguard.guilty.module",
	"dmguard.guilty.version",
};

static json_object *clip_text(json_object *value, size_t max)
{
	const char *text = json_object_get_string(value);
	size_t length = json_object_get_string_len(value), kept = 0;
	char clipped[TEXT_MAX_BYTES + 1];
	ucs4_t character;

	if (length <= max)
		return json_object_get(value);
	/* Cut between two characters. */
	for (size_t next = 0; next <= max - strlen(ELLIPSIS);
	     next += u8_mbtouc(&character, (const uint8_t *)text + next, length - next))
		kept = next;
	snprintf(clipped, sizeof(clipped), "%.*s" ELLIPSIS, (int)kept, text);
	return json_object_new_string(clipped);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth. */
static json_object *clip(json_object *value, const struct step *step)
{
	json_object *copy;

	switch (json_object_get_type(value)) {
	case json_type_string:
		return clip_text(value, step->text_bytes);
	case json_type_array:
		copy = json_object_new_array();
		for (size_t i = 0; copy && i < json_length(value) && i < step->items; i++)
			json_object_array_add(copy,
					      clip(json_object_array_get_idx(value, i), step));
		return copy;
	case json_type_object:
		copy = json_object_new_object();
		json_object_object_foreach(value, key, member)
			if (copy)
				json_object_object_add(copy, key, clip(member, step));
		return copy;
	default:
		return json_object_get(value);
	}
}

static json_object *select_fields(json_object *record, enum extent extent)
{
	json_object *selected = json_object_new_object();

	for (size_t i = 0; i < ARRAY_SIZE(identity); i++)
		if (field_token(record, identity[i], TOKEN_MAX_BYTES))
			field_copy(selected, identity[i], record, identity[i]);
	for (size_t i = 0; extent == MAIN_FIELDS && i < ARRAY_SIZE(main_fields); i++)
		field_copy(selected, main_fields[i], record, main_fields[i]);
	/* No test may pass for a real alert. */
	if (json_flag_at(record, "dmguard.test"))
		json_set_flag(selected, "dmguard.test", true);
	return selected;
}

json_object *shorten(json_object *record, size_t original_bytes, size_t step)
{
	if (step >= ARRAY_SIZE(steps))
		return NULL;

	auto_json json_object *kept = steps[step].extent == EVERY_FIELD ?
					      json_object_get(record) :
					      select_fields(record, steps[step].extent);
	json_object *shorter = clip(kept, &steps[step]);

	json_set_flag(shorter, "dmguard.truncated", true);
	json_set_number(shorter, "dmguard.original_bytes", original_bytes);
	return shorter;
}
