// SPDX-License-Identifier: GPL-2.0
#include "ship/config.h"

#include <string.h>

#include "alert/output_settings.h"
#include "base/json_file.h"
#include "base/json_keys.h"
#include "base/log.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"
#include "ship/secret.h"
#include "ship/webhook_config.h"

#define DAY_SECONDS	   86400L
#define MESSAGE_MAX_BYTES  131072
#define DATAGRAM_MAX_BYTES 65000
#define DEFAULT_FACILITY   2 /* "auth" in facility_names */
#define SYSLOG_KEYS	   "framing facility resend_seconds"
#define HTTP_KEYS	   "username password_file token_file batch_records index"
#define TLS_KEYS	   "ca_file certificate_file key_file verify_certificate"
#define INDEX_CHARACTERS   "abcdefghijklmnopqrstuvwxyz0123456789._-"

const char *const sink_type_names[SINK_TYPE_COUNT] = { "syslog", "elasticsearch", "opensearch",
						       "splunk", "webhook" };
const char *const format_names[FORMAT_COUNT] = { "ecs", "ocsf" };
static const char *const form_names[FORM_COUNT] = { "slack", "pagerduty" };
static const char *const severity_names[] = { "low", "medium", "high" };
static const char *const framing_names[FRAMING_COUNT] = { "octet-count", "newline" };
static const char *const facility_names[] = { "user",	"daemon", "auth",   "authpriv",
					      "local0", "local1", "local2", "local3",
					      "local4", "local5", "local6", "local7" };
static const int facility_numbers[ARRAY_SIZE(facility_names)] = { 1,  3,  4,  10, 16, 17,
								  18, 19, 20, 21, 22, 23 };

#define IN_CONFIG(member) KEY_FIELD(struct config, member)
#define IN_SINK(member)	  KEY_FIELD(struct sink_config, member)

static const struct json_key top_keys[] = {
	{ "$schema", .type = &key_comment },
	{ "version", &key_number, .min = CONFIG_VERSION, .max = CONFIG_VERSION, .required = true },
	{ "log", &key_string, IN_CONFIG(log) },
	{ "heartbeat_seconds", &key_number, IN_CONFIG(heartbeat_seconds), 0, DAY_SECONDS },
	{ "silence_seconds", &key_number, IN_CONFIG(silence_seconds), 0, 7 * DAY_SECONDS },
	{ "sinks", &key_list, .min = 1, .max = MAX_SINKS, .required = true },
	{},
};

static const struct json_key sink_keys[] = {
	{ "name", &key_name, IN_SINK(name), .required = true },
	{ "type", &key_choice, IN_SINK(type), KEY_CHOICES(sink_type_names), .required = true },
	{ "url", .type = &key_string },
	{ "url_file", .type = &key_string },
	{ "format", &key_choice, IN_SINK(format), KEY_CHOICES(format_names) },
	{ "only_alerts", &key_flag, IN_SINK(only_alerts) },
	{ "min_severity", &key_choice, IN_SINK(min_severity), KEY_CHOICES(severity_names) },
	{ "timeout_seconds", &key_number, IN_SINK(timeout_seconds), 1, 600 },
	{ "max_bytes", &key_number, IN_SINK(max_bytes), SHORTEST_MESSAGE_BYTES, MESSAGE_MAX_BYTES },
	{ "ca_file", &key_string, IN_SINK(ca_file) },
	{ "certificate_file", &key_string, IN_SINK(certificate_file) },
	{ "key_file", &key_string, IN_SINK(key_file) },
	{ "verify_certificate", &key_flag, IN_SINK(verify_certificate) },
	{ "username", &key_string, IN_SINK(username) },
	{ "password_file", &key_string, IN_SINK(secret_file) },
	{ "token_file", &key_string, IN_SINK(secret_file) },
	{ "batch_records", &key_number, IN_SINK(batch_records), 1, 1000 },
	{ "index", &key_string, IN_SINK(index) },
	{ "headers", .type = &key_object },
	{ "body", .type = &key_object },
	{ "form", &key_choice, IN_SINK(form), KEY_CHOICES(form_names) },
	{ "framing", &key_choice, IN_SINK(framing), KEY_CHOICES(framing_names) },
	{ "facility", &key_choice, IN_SINK(facility), KEY_CHOICES(facility_names) },
	{ "resend_seconds", &key_number, IN_SINK(resend_seconds), 0, 60 },
	{},
};

static int forbid(json_object *object, const char *keys, const char *where, struct error *error)
{
	for (const struct json_key *key = sink_keys; key->path; key++)
		if (text_has_word(keys, " ", key->path) && json_at(object, key->path))
			return error_set(error, "\"%s\" has no meaning for %s", key->path, where);
	return 0;
}

static int read_endpoint(json_object *object, struct sink_config *sink, struct error *error)
{
	const char *url = json_string_of(json_at(object, "url"));
	const char *file = json_string_of(json_at(object, "url_file"));
	auto_free char *secret = NULL;

	if (!url == !file)
		return error_set(error, "give either \"url\" or \"url_file\"");
	if (file && secret_read("url_file", file, &secret, error))
		return -EINVAL;
	return endpoint_parse(url ?: secret, sink->type, &sink->endpoint, error);
}

static int check_tls(json_object *object, const struct sink_config *sink, struct error *error)
{
	if (!sink->endpoint.has_tls)
		return forbid(object, TLS_KEYS, "a URL without TLS", error);
	if (sink->key_file && !sink->certificate_file)
		return error_set(error, "\"key_file\" needs a \"certificate_file\"");
	return 0;
}

static int finish_syslog(json_object *object, struct sink_config *sink, struct error *error)
{
	bool is_udp = sink->endpoint.is_udp;

	if (forbid(object, HTTP_KEYS, "syslog", error) ||
	    (is_udp && forbid(object, "framing", "UDP", error)))
		return -EINVAL;
	if (is_udp && sink->max_bytes > DATAGRAM_MAX_BYTES)
		return error_set(error, "\"max_bytes\" must be from %d to %d for UDP",
				 SHORTEST_MESSAGE_BYTES, DATAGRAM_MAX_BYTES);
	sink->facility = facility_numbers[sink->facility];
	/* What RFC 5426 asks a receiver to accept, and what rsyslog accepts. */
	sink->max_bytes = sink->max_bytes ?: is_udp ? 2048 : 8000;
	sink->batch_records = 256;
	if (!json_at(object, "resend_seconds"))
		sink->resend_seconds = 5;
	return 0;
}

static int check_login(json_object *object, const struct sink_config *sink, struct error *error)
{
	if (!sink->username != !json_at(object, "password_file"))
		return error_set(error, "\"username\" and \"password_file\" go together");
	if (sink->username && json_at(object, "token_file"))
		return error_set(error, "give either \"password_file\" or \"token_file\"");
	return sink->type == SINK_SPLUNK ? json_key_require(object, "token_file", error) : 0;
}

static int finish_http(json_object *object, struct sink_config *sink, struct error *error)
{
	const char *index = sink->index;

	if (forbid(object, SYSLOG_KEYS, sink_type_names[sink->type], error) ||
	    (sink->type == SINK_WEBHOOK && forbid(object, "index", "webhook", error)))
		return -EINVAL;
	if (index && (!*index || strchr("._-", *index) || strlen(index) > 100 ||
		      index[strspn(index, INDEX_CHARACTERS)]))
		return error_set(
			error,
			"\"index\" must be 1 to 100 small letters and digits, with . - and _ after the first");
	if (!index && (sink->type == SINK_ELASTICSEARCH || sink->type == SINK_OPENSEARCH))
		sink->index = sink->format == FORMAT_ECS ? "logs-dmguard-default" : "ocsf-dmguard";
	sink->max_bytes = sink->max_bytes ?: MESSAGE_MAX_BYTES;
	sink->batch_records = sink->batch_records ?: sink->type == SINK_WEBHOOK ? 1 : 500;
	sink->secret_key = sink->username ? "password_file" : "token_file";
	return check_login(object, sink, error);
}

static int read_sink(json_object *object, struct sink_config *sink, struct error *error)
{
	if (json_at(object, "password") || json_at(object, "token"))
		return error_set(
			error,
			"a secret does not belong here: name its file with \"password_file\" or \"token_file\"");
	/* The other defaults depend on the sink's type. */
	*sink = (struct sink_config){ .format = FORMAT_ECS,
				      .form = FORM_NONE,
				      .timeout_seconds = 30,
				      .verify_certificate = true,
				      .framing = FRAMING_OCTET_COUNT,
				      .facility = DEFAULT_FACILITY };
	if (json_keys_read(sink_keys, object, sink, error) || read_endpoint(object, sink, error) ||
	    check_tls(object, sink, error))
		return -EINVAL;
	sink->min_severity = severity_by_name(severity_names[sink->min_severity]);
	if (sink->type == SINK_WEBHOOK ?
		    webhook_config_read(object, sink, error) :
		    forbid(object, WEBHOOK_KEYS, sink_type_names[sink->type], error))
		return -EINVAL;
	return (sink->type == SINK_SYSLOG ? finish_syslog : finish_http)(object, sink, error);
}

static int read_sinks(json_object *list, struct config *config, struct error *error)
{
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
	struct error untrusted;

	/* The monitor counts as silent once it has missed three of its default heartbeats. */
	*config = (struct config){ .log = DEFAULT_ALERTS,
				   .heartbeat_seconds = 300,
				   .silence_seconds = 900 };
	if (json_file_load(path, &config->root, &untrusted, error))
		return -EINVAL;
	if (untrusted.text[0])
		log_line("warning: %s: %s", path, untrusted.text);
	if (json_keys_read(top_keys, config->root, config, error))
		return -EINVAL;
	if (config->log[0] != '/')
		return error_set(error, "\"log\" must be an absolute path");
	return read_sinks(json_at(config->root, "sinks"), config, error);
}

static int try_file(const char *key, const char *name, struct error *error)
{
	char path[PATH_MAX];

	return name ? secret_path(key, name, path, error) : 0;
}

int config_try_files_of(const struct sink_config *sink, struct error *error)
{
	auto_free char *secret = NULL;

	if (try_file("ca_file", sink->ca_file, error) ||
	    try_file("certificate_file", sink->certificate_file, error) ||
	    try_file("key_file", sink->key_file, error))
		return -EINVAL;
	return sink->secret_file ?
		       secret_read(sink->secret_key, sink->secret_file, &secret, error) :
		       0;
}

int config_try_files(const struct config *config, struct error *error)
{
	for (size_t i = 0; i < config->sink_count; i++)
		if (config_try_files_of(&config->sinks[i], error))
			return error_set(error, "sink %zu: %s", i + 1, error->text);
	return 0;
}

void config_free(struct config *config)
{
	for (size_t i = 0; i < config->sink_count; i++)
		endpoint_free(&config->sinks[i].endpoint);
	json_object_put(config->root);
}
