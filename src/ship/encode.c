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

/* It keeps the room for the time of each attempt, since a batch may wait out an outage. */
#define NO_TIME "0000-00-00T00:00:00.000Z"

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

/* The text is the record's log line, or NULL. It saves serializing most records again. */
static int frame(struct message *message, const struct sink_config *sink, json_object *record,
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
	free(message->wire);
	message->wire = wire;
	message->length = length;

	const char *time =
		protocol_of(sink)->sets_ingested ? strstr(wire, "\"ingested\":\"" NO_TIME) : NULL;

	message->ingested_at = time ? time - wire + strlen("\"ingested\":\"") : 0;
	return 0;
}

static int fit(struct message *message, const struct sink_config *sink, json_object *record,
	       size_t max)
{
	int err = 0;

	for (size_t step = 0; !err && message->length > max; step++) {
		auto_json json_object *shorter = shorten(record, strlen(message->line), step);

		if (!shorter)
			break;
		err = frame(message, sink, shorter, NULL);
	}
	return err;
}

/* The same line always gets the same id. Returns whether the record was changed. */
static bool ensure_id(struct message *message, json_object *record)
{
	const char *id = field_token(record, "event.id", TOKEN_MAX_BYTES);

	if (id) {
		snprintf(message->id, sizeof(message->id), "%s", id);
		return false;
	}
	snprintf(message->id, sizeof(message->id), "line-%016" PRIx64,
		 hash_text(FNV_SEED, message->line));
	json_set_text(record, "event.id", message->id);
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

static bool normalize(struct message *message, const struct sink_config *sink, json_object *record)
{
	int changes = drop_unless_object(record, "event") + drop_unless_object(record, "dmguard");

	if (protocol_of(sink)->sets_ingested && sink->format != FORMAT_OCSF) {
		json_set_text(record, "event.ingested", NO_TIME);
		changes++;
	}
	return ensure_id(message, record) || changes;
}

int message_encode(struct message *message, const struct sink_config *sink, json_object *record,
		   const char *line, size_t length)
{
	*message = (struct message){ .is_own = !line };
	message->line =
		line ? strndup(line, length) :
		       strdup(json_object_to_json_string_ext(record, JSON_ONE_LINE) ?: "{}");
	if (!message->line)
		return -ENOMEM;

	int err =
		frame(message, sink, record, normalize(message, sink, record) ? NULL : message->line) ?:
			fit(message, sink, record, sink->max_bytes);

	if (err)
		message_free(message);
	return err;
}

bool message_halve(struct message *message, const struct sink_config *sink)
{
	auto_json json_object *record = log_parse_line(message->line, strlen(message->line));
	size_t before = message->length;

	if (!record)
		return false;
	normalize(message, sink, record);
	return !fit(message, sink, record, MAX(before / 2, SHORTEST_MESSAGE_BYTES)) &&
	       message->length < before;
}

void messages_set_ingested(struct message *messages, size_t count)
{
	uint64_t now = clock_ns(CLOCK_REALTIME) / 1000000;
	time_t seconds = (time_t)(now / 1000);
	char text[64];
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &(struct tm){}));

	snprintf(text + length, sizeof(text) - length, ".%03dZ", (int)(now % 1000));
	for (size_t i = 0; i < count; i++)
		if (messages[i].ingested_at)
			memcpy(messages[i].wire + messages[i].ingested_at, text,
			       sizeof(NO_TIME) - 1);
}
