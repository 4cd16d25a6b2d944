// SPDX-License-Identifier: GPL-2.0
#include "ship/encode.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "alert/log_reader.h"
#include "base/text.h"
#include "base/util.h"
#include "ship/ocsf.h"
#include "ship/protocol.h"
#include "ship/shorten.h"

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

/* With the record's own text, if there is one, most records need not be written out again. */
static int frame(struct parcel *parcel, const struct sink_config *sink, json_object *record,
		 const char *text)
{
	auto_json json_object *ocsf = sink->format == FORMAT_OCSF ? ocsf_from_record(record) : NULL;
	auto_free char *escaped = NULL;

	if (ocsf || !text || !is_printable_ascii(text))
		text = json_object_to_json_string_ext(ocsf ?: record, JSON_ONE_LINE);
	/* Some receivers end a line at U+0085 or U+2028, which json-c leaves as they are. */
	if (text && !is_printable_ascii(text)) {
		escaped = text_json_for_terminal(text);
		text = escaped;
	}

	char *wire;
	int length = text ? protocol_of(sink)->frame(&wire, sink, record, text) : -1;

	if (length < 0)
		return -ENOMEM;
	free(parcel->wire);
	parcel->wire = wire;
	parcel->length = length;
	return 0;
}

static int fit(struct parcel *parcel, const struct sink_config *sink, json_object *record,
	       size_t most)
{
	int err = 0;

	for (size_t step = 0; !err && parcel->length > most; step++) {
		auto_json json_object *shorter = shorten(record, strlen(parcel->line), step);

		if (!shorter)
			break;
		err = frame(parcel, sink, shorter, NULL);
	}
	return err;
}

/* The same line always gets the same id. Returns whether the record was changed. */
static bool give_id(struct parcel *parcel, json_object *record)
{
	const char *id = field_token(record, "event.id", TOKEN_MAX_BYTES);

	if (id) {
		snprintf(parcel->id, sizeof(parcel->id), "%s", id);
		return false;
	}
	snprintf(parcel->id, sizeof(parcel->id), "line-%016" PRIx64,
		 hash_text(FNV_SEED, parcel->line));
	json_set_text(record, "event.id", parcel->id);
	return true;
}

/* json-c aborts when a member is added to anything but an object. */
static bool drop_unless_object(json_object *record, const char *key)
{
	json_object *value;

	if (!json_object_object_get_ex(record, key, &value) ||
	    json_object_is_type(value, json_type_object))
		return false;
	json_object_object_del(record, key);
	return true;
}

static bool mend(struct parcel *parcel, json_object *record)
{
	int changes = drop_unless_object(record, "event") + drop_unless_object(record, "dmguard");

	return give_id(parcel, record) || changes;
}

int parcel_pack(struct parcel *parcel, const struct sink_config *sink, json_object *record,
		const char *line, size_t length)
{
	*parcel = (struct parcel){ .is_own = !line };
	parcel->line = line ? strndup(line, length) :
			      strdup(json_object_to_json_string_ext(record, JSON_ONE_LINE) ?: "{}");
	if (!parcel->line)
		return -ENOMEM;

	int err = frame(parcel, sink, record, mend(parcel, record) ? NULL : parcel->line) ?:
			  fit(parcel, sink, record, sink->max_bytes);

	if (err)
		parcel_free(parcel);
	return err;
}

bool parcel_halve(struct parcel *parcel, const struct sink_config *sink)
{
	auto_json json_object *record = log_parse_line(parcel->line, strlen(parcel->line));
	size_t before = parcel->length;

	if (!record)
		return false;
	mend(parcel, record);
	return !fit(parcel, sink, record, MAX(before / 2, LEAST_MAX_BYTES)) &&
	       parcel->length < before;
}
