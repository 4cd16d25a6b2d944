// SPDX-License-Identifier: GPL-2.0
#include "ship/webhook_config.h"

#include <ctype.h>
#include <string.h>

#include "base/json_keys.h"
#include "ship/template.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static const char *const forms[FORM_COUNT] = {
	/* Slack reads mentions and links in "text", so a process's words go only into plain_text.
	 */
	[FORM_SLACK] =
		"{\"text\":\"dmguard: {{dmguard.kind}}\",\"blocks\":["
		"{\"type\":\"section\",\"text\":{\"type\":\"plain_text\",\"emoji\":false,"
		"\"text\":\"{{host.name}}: {{message}}\"}},"
		"{\"type\":\"context\",\"elements\":[{\"type\":\"plain_text\",\"emoji\":false,"
		"\"text\":\"{{dmguard.severity}} severity, {{@timestamp}}, id {{event.id}}\"}]}]}",
	/* One incident for each bug on each host. */
	[FORM_PAGERDUTY] =
		"{\"event_action\":\"trigger\","
		"\"dedup_key\":\"dmguard/{{host.name}}/{{dmguard.kind}}/{{dmguard.fingerprint}}\","
		"\"payload\":{\"summary\":\"{{host.name}}: {{message}}\",\"source\":\"{{host.name}}\","
		"\"class\":\"{{dmguard.kind}}\",\"custom_details\":{\"id\":\"{{event.id}}\","
		"\"time\":\"{{@timestamp}}\",\"response\":\"{{dmguard.response}}\","
		"\"function\":\"{{dmguard.guilty.function}}\",\"module\":\"{{dmguard.guilty.module}}\","
		"\"process\":\"{{process.name}}\",\"pid\":\"{{process.pid}}\"}}}",
};

static const char *const own_headers[] = { "Connection",       "Content-Length", "Content-Type",
					   "Expect",	       "Host",		 "Idempotency-Key",
					   "Transfer-Encoding" };

static int check_header(const char *name, const char *value, struct error *error)
{
	if (!*name || name[strspn(name, NAME_CHARACTERS)])
		return error_set(error, "a header's name must be letters, digits, - and _");
	if (strcasestr(name, "Authorization"))
		return error_set(
			error,
			"a secret does not belong in \"headers\": name its file with \"token_file\"");
	for (size_t i = 0; i < ARRAY_SIZE(own_headers); i++)
		if (!strcasecmp(name, own_headers[i]))
			return error_set(error, "the shipper sets the header %s itself",
					 own_headers[i]);

	bool is_line = value && value[strspn(value, " ")] &&
		       strlen(name) + strlen(value) <= HEADER_MAX_BYTES;

	for (const char *letter = value; is_line && *letter; letter++)
		is_line = isprint((unsigned char)*letter);
	return is_line ?
		       0 :
		       error_set(
			       error,
			       "the header %.60s must be one line of ASCII text, of at most %d bytes with its name",
			       name, HEADER_MAX_BYTES);
}

static int check_headers(json_object *headers, struct error *error)
{
	if (json_object_object_length(headers) > MAX_HEADERS)
		return error_set(error, "\"headers\" takes at most %d", MAX_HEADERS);
	json_object_object_foreach(headers, name, value) {
		if (check_header(name, json_string_of(value), error))
			return -EINVAL;
	}
	return 0;
}

static int take_form(json_object *object, struct sink_config *sink, struct error *error)
{
	if (json_at(object, "body"))
		return error_set(error, "give either \"form\" or \"body\"");
	if (sink->form == FORM_PAGERDUTY && json_key_require(object, "token_file", error))
		return -EINVAL;
	json_set(object, "body", json_parse_strict(forms[sink->form], strlen(forms[sink->form])));
	/* Nobody wants a page for each heartbeat. */
	if (!json_at(object, "only_alerts"))
		sink->only_alerts = true;
	return json_at(object, "body") ? 0 : error_set(error, "out of memory");
}

int webhook_config_read(json_object *object, struct sink_config *sink, struct error *error)
{
	if (sink->form != FORM_NONE && take_form(object, sink, error))
		return -EINVAL;
	sink->headers = json_at(object, "headers");
	sink->body = json_at(object, "body");
	if (sink->headers && check_headers(sink->headers, error))
		return -EINVAL;
	if (sink->body && (sink->batch_records > 1 || sink->format != FORMAT_ECS))
		return error_set(
			error,
			"a \"body\" or \"form\" is filled from one ECS record: leave out \"batch_records\" and \"format\"");
	return sink->body ? template_check(sink->body, error) : 0;
}
