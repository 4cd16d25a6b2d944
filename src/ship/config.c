// SPDX-License-Identifier: GPL-2.0
#include "ship/config.h"

#include <string.h>

#include "base/control_socket.h"
#include "base/json_keys.h"
#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "ship/secret.h"

#define DAY_SECONDS	 86400
#define SYSLOG_KEYS	 "framing facility resend_seconds"
#define HTTP_KEYS	 "username password_file token_file batch_records index"
#define TLS_KEYS	 "ca_file certificate_file key_file verify_certificate"
#define INDEX_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"

const char *const sink_type_names[SINK_TYPE_COUNT] = { "syslog", "elasticsearch", "opensearch",
						       "splunk", "webhook" };
const char *const format_names[FORMAT_COUNT] = { "ecs", "ocsf" };
static const char *const framing_names[FRAMING_COUNT] = { "octet-count", "newline" };
static const char *const facility_names[] = { "user",	"daemon", "auth",   "authpriv",
					      "local0", "local1", "local2", "local3",
					      "local4", "local5", "local6", "local7" };
static const int facility_numbers[ARRAY_SIZE(facility_names)] = { 1,  3,  4,  10, 16, 17,
								  18, 19, 20, 21, 22, 23 };

static const struct json_key top_keys[] = {
	{ "$schema", SHAPE_TEXT },
	{ "version", SHAPE_NUMBER },
	{ "log", SHAPE_TEXT },
	{ "heartbeat_seconds", SHAPE_NUMBER },
	{ "silence_seconds", SHAPE_NUMBER },
	{ "sinks", SHAPE_LIST },
	{},
};

static const struct json_key sink_keys[] = {
	{ "name", SHAPE_NAME },
	{ "type", SHAPE_TEXT },
	{ "url", SHAPE_TEXT },
	{ "url_file", SHAPE_TEXT },
	{ "format", SHAPE_TEXT },
	{ "only_alerts", SHAPE_FLAG },
	{ "timeout_seconds", SHAPE_NUMBER },
	{ "max_bytes", SHAPE_NUMBER },
	{ "ca_file", SHAPE_TEXT },
	{ "certificate_file", SHAPE_TEXT },
	{ "key_file", SHAPE_TEXT },
	{ "verify_certificate", SHAPE_FLAG },
	{ "username", SHAPE_TEXT },
	{ "password_file", SHAPE_TEXT },
	{ "token_file", SHAPE_TEXT },
	{ "batch_records", SHAPE_NUMBER },
	{ "index", SHAPE_TEXT },
	{ "framing", SHAPE_TEXT },
	{ "facility", SHAPE_TEXT },
	{ "resend_seconds", SHAPE_NUMBER },
	{},
};

static const char *text_or_null(json_object *object, const char *key)
{
	return json_string_of(json_at(object, key));
}

/* Leaves the number as it is if the key is absent. */
static int read_number(json_object *object, const char *key, int least, int most, int *number,
		       struct error *error)
{
	int64_t value = json_at(object, key) ? json_number_at(object, key) : *number;

	if (value < least || value > most)
		return error_set(error, "\"%s\" must be from %d to %d", key, least, most);
	*number = (int)value;
	return 0;
}

static int forbid(json_object *object, const char *keys, const char *where, struct error *error)
{
	for (const struct json_key *key = sink_keys; key->name; key++)
		if (text_has_word(keys, " ", key->name) && json_at(object, key->name))
			return error_set(error, "\"%s\" has no meaning for %s", key->name, where);
	return 0;
}

static int read_endpoint(json_object *object, struct sink_config *sink, struct error *error)
{
	const char *url = text_or_null(object, "url"), *file = text_or_null(object, "url_file");
	auto_free char *secret = NULL;

	if (!url == !file)
		return error_set(error, "give either \"url\" or \"url_file\"");
	if (file && secret_read("url_file", file, &secret, error))
		return -EINVAL;
	return endpoint_parse(url ?: secret, sink->type, &sink->endpoint, error);
}

static int read_tls(json_object *object, struct sink_config *sink, struct error *error)
{
	if (!sink->endpoint.has_tls)
		return forbid(object, TLS_KEYS, "a URL without TLS", error);
	sink->ca_file = text_or_null(object, "ca_file");
	sink->certificate_file = text_or_null(object, "certificate_file");
	sink->key_file = text_or_null(object, "key_file");
	sink->verify_certificate = !json_at(object, "verify_certificate") ||
				   json_flag_at(object, "verify_certificate");
	if (sink->key_file && !sink->certificate_file)
		return error_set(error, "\"key_file\" needs a \"certificate_file\"");
	return 0;
}

static int read_syslog(json_object *object, struct sink_config *sink, struct error *error)
{
	const int auth = 2;
	int framing = json_choice(object, "framing", framing_names, FRAMING_COUNT,
				  FRAMING_OCTET_COUNT, error);
	int facility = json_choice(object, "facility", facility_names, ARRAY_SIZE(facility_names),
				   auth, error);

	if (framing < 0 || facility < 0 || forbid(object, HTTP_KEYS, "syslog", error) ||
	    (sink->endpoint.is_udp && forbid(object, "framing", "UDP", error)))
		return -EINVAL;
	sink->framing = framing;
	sink->facility = facility_numbers[facility];
	/* What RFC 5426 asks a receiver to take, and what rsyslog takes. */
	sink->max_bytes = sink->endpoint.is_udp ? 2048 : 8000;
	sink->batch_records = 256;
	sink->resend_seconds = 5;
	return read_number(object, "resend_seconds", 0, 60, &sink->resend_seconds, error);
}

static int read_login(json_object *object, struct sink_config *sink, struct error *error)
{
	sink->username = text_or_null(object, "username");
	sink->secret_key = sink->username ? "password_file" : "token_file";
	sink->secret_file = text_or_null(object, sink->secret_key);
	if (!sink->username != !json_at(object, "password_file"))
		return error_set(error, "\"username\" and \"password_file\" go together");
	if (sink->username && json_at(object, "token_file"))
		return error_set(error, "give either \"password_file\" or \"token_file\"");
	if (sink->type == SINK_SPLUNK && !json_at(object, "token_file"))
		return error_set(error, "\"token_file\" is missing");
	return 0;
}

static int read_http(json_object *object, struct sink_config *sink, struct error *error)
{
	const char *index = text_or_null(object, "index");

	if (forbid(object, SYSLOG_KEYS, sink_type_names[sink->type], error) ||
	    (sink->type == SINK_WEBHOOK && forbid(object, "index", "webhook", error)))
		return -EINVAL;
	if (index && (!*index || strchr("._-", *index) || strlen(index) > 100 ||
		      index[strspn(index, INDEX_CHARACTERS)]))
		return error_set(
			error,
			"\"index\" must be 1 to 100 small letters and digits, with . - and _ after the first");
	if (!index && (sink->type == SINK_ELASTICSEARCH || sink->type == SINK_OPENSEARCH))
		index = sink->format == FORMAT_ECS ? "logs-dmguard-default" : "ocsf-dmguard";
	sink->index = index;
	sink->max_bytes = 131072;
	sink->batch_records = sink->type == SINK_WEBHOOK ? 1 : 500;
	return read_number(object, "batch_records", 1, 1000, &sink->batch_records, error) ?:
		       read_login(object, sink, error);
}

static int read_sink(json_object *object, struct sink_config *sink, struct error *error)
{
	if (json_at(object, "password") || json_at(object, "token"))
		return error_set(
			error,
			"a secret does not belong here: name its file with \"password_file\" or \"token_file\"");
	if (json_check_keys(object, sink_keys, "name type", error))
		return -EINVAL;

	int type = json_choice(object, "type", sink_type_names, SINK_TYPE_COUNT, 0, error);
	int format = json_choice(object, "format", format_names, FORMAT_COUNT, FORMAT_ECS, error);

	if (type < 0 || format < 0)
		return -EINVAL;
	sink->name = json_text_at(object, "name");
	sink->type = type;
	sink->format = format;
	sink->only_alerts = json_flag_at(object, "only_alerts");
	sink->timeout_seconds = 30;
	if (read_endpoint(object, sink, error) || read_tls(object, sink, error) ||
	    (type == SINK_SYSLOG ? read_syslog : read_http)(object, sink, error))
		return -EINVAL;
	return read_number(object, "timeout_seconds", 1, 600, &sink->timeout_seconds, error) ?:
		       read_number(object, "max_bytes", LEAST_MAX_BYTES,
				   sink->endpoint.is_udp ? 65000 : 131072, &sink->max_bytes, error);
}

static int read_sinks(json_object *list, struct config *config, struct error *error)
{
	if (!json_length(list) || json_length(list) > MOST_SINKS)
		return error_set(error, "\"sinks\" must list 1 to %d sinks", MOST_SINKS);
	for (size_t i = 0; i < json_length(list); i++) {
		struct sink_config *sink = &config->sinks[config->sink_count++];

		if (read_sink(json_object_array_get_idx(list, i), sink, error))
			return error_set(error, "sink %zu: %s", i + 1, error->text);
		for (const struct sink_config *other = config->sinks; other < sink; other++)
			if (!strcmp(other->name, sink->name))
				return error_set(error, "two sinks are named \"%s\"", sink->name);
	}
	return 0;
}

int config_load(const char *path, struct config *config, struct error *error)
{
	struct error exposure;

	/* The silence is three of the daemon's own heartbeats. */
	*config = (struct config){ .heartbeat_seconds = 300, .silence_seconds = 900 };
	if (json_file_load_judged(path, &config->root, &exposure, error))
		return -EINVAL;
	if (exposure.text[0])
		log_line("warning: %s: %s", path, exposure.text);

	json_object *root = config->root;

	/* Before the keys, which another version may have added. */
	if (json_object_is_type(json_at(root, "version"), json_type_int) &&
	    json_number_at(root, "version") != CONFIG_VERSION)
		return error_set(error,
				 "\"version\" is %s, and this dmguard-ship reads only version %d",
				 json_text_at(root, "version"), CONFIG_VERSION);
	if (json_check_keys(root, top_keys, "version sinks", error) ||
	    read_number(root, "heartbeat_seconds", 0, DAY_SECONDS, &config->heartbeat_seconds,
			error) ||
	    read_number(root, "silence_seconds", 0, 7 * DAY_SECONDS, &config->silence_seconds,
			error))
		return -EINVAL;
	config->log = text_or_null(root, "log") ?: DEFAULT_ALERTS;
	if (config->log[0] != '/')
		return error_set(error, "\"log\" must be an absolute path");
	return read_sinks(json_at(root, "sinks"), config, error);
}

static int try_file(const char *key, const char *name, struct error *error)
{
	char path[PATH_MAX];

	return name ? secret_path(key, name, path, error) : 0;
}

int config_try_files(const struct config *config, struct error *error)
{
	for (size_t i = 0; i < config->sink_count; i++) {
		const struct sink_config *sink = &config->sinks[i];
		auto_free char *secret = NULL;

		if (try_file("ca_file", sink->ca_file, error) ||
		    try_file("certificate_file", sink->certificate_file, error) ||
		    try_file("key_file", sink->key_file, error) ||
		    (sink->secret_file &&
		     secret_read(sink->secret_key, sink->secret_file, &secret, error)))
			return error_set(error, "sink %zu: %s", i + 1, error->text);
	}
	return 0;
}

void config_free(struct config *config)
{
	for (size_t i = 0; i < config->sink_count; i++)
		endpoint_free(&config->sinks[i].endpoint);
	json_object_put(config->root);
}
