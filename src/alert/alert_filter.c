// SPDX-License-Identifier: GPL-2.0
#include "alert/alert_filter.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/json_list.h"
#include "base/names.h"
#include "base/util.h"

#define MAX_PATHS 5

enum comparison {
	SAME_TEXT,
	SAME_NAME, /* ignores case, and takes - for _ as modprobe does */
	SAME_NUMBER,
	SAME_START,
	AS_SEVERE,
};

#define OF_ANY_PROCESS(key) "dmguard.holder." key, "dmguard.freer." key, "dmguard.mapper." key

/* A filter matches on any of the paths. Grouping uses only the first. */
static const struct {
	const char *name;
	enum comparison comparison;
	const char *paths[MAX_PATHS + 1];
} fields[FIELD_COUNT] = {
	[FIELD_KIND] = { "kind", SAME_NAME, { "dmguard.kind" } },
	[FIELD_SEVERITY] = { "severity", AS_SEVERE, { "dmguard.severity" } },
	[FIELD_DOMAIN] = { "domain", SAME_NAME, { "dmguard.domain" } },
	[FIELD_RESPONSE] = { "response", SAME_NAME, { "dmguard.response" } },
	[FIELD_FINGERPRINT] = { "fingerprint", SAME_START, { "dmguard.fingerprint" } },
	[FIELD_MODULE] = { "module", SAME_NAME, { "dmguard.guilty.module" } },
	[FIELD_FUNCTION] = { "function", SAME_TEXT, { "dmguard.guilty.function" } },
	[FIELD_PROFILE] = { "profile", SAME_NAME, { "dmguard.profile" } },
	[FIELD_HOST] = { "host", SAME_NAME, { "host.name" } },
	[FIELD_PID] = { "pid",
			SAME_NUMBER,
			{ "process.pid", OF_ANY_PROCESS("pid"), "dmguard.holders" } },
	[FIELD_PROCESS] = { "process", SAME_TEXT, { "process.name", OF_ANY_PROCESS("name") } },
	[FIELD_UID] = { "uid", SAME_NUMBER, { "user.id", OF_ANY_PROCESS("uid") } },
	[FIELD_CONTAINER] = { "container",
			      SAME_START,
			      { "container.id", OF_ANY_PROCESS("container_id") } },
	[FIELD_POD] = { "pod", SAME_START, { "kubernetes.pod.uid", OF_ANY_PROCESS("pod_uid") } },
};

const char *alert_field_name(enum alert_field field)
{
	return fields[field].name;
}

const char *alert_field_text(json_object *record, enum alert_field field)
{
	return json_text_at(record, fields[field].paths[0]);
}

void alert_field_copy(json_object *to, json_object *from, enum alert_field field)
{
	for (const char *const *path = fields[field].paths; *path; path++)
		if (json_at(from, *path))
			json_set(to, *path, json_object_get(json_at(from, *path)));
}

void alert_filter_free(struct alert_filter *filter)
{
	for (int field = 0; field < FIELD_COUNT; field++)
		json_object_put(filter->wanted[field]);
}

int alert_filter_add(struct alert_filter *filter, enum alert_field field, const char *values,
		     struct error *error)
{
	auto_free char *copy = strdup(values);
	char *rest = copy;

	filter->wanted[field] = filter->wanted[field] ?: json_object_new_array();
	if (!copy || !filter->wanted[field])
		return error_set(error, "out of memory");
	for (const char *value; (value = strsep(&rest, ","));) {
		if (!*value)
			return error_set(error, "--%s has an empty value", fields[field].name);
		json_object_array_add(filter->wanted[field], json_text(value));
	}
	return 0;
}

static int name_letter(char letter)
{
	return letter == '-' ? '_' : tolower((unsigned char)letter);
}

static bool matches(enum comparison comparison, const char *value, const char *wanted)
{
	switch (comparison) {
	case SAME_NAME:
		for (; *value && name_letter(*value) == name_letter(*wanted); value++)
			wanted++;
		return !*value && !*wanted;
	case SAME_NUMBER:
		return isdigit((unsigned char)*value) &&
		       strtoull(value, NULL, 10) == strtoull(wanted, NULL, 10);
	case SAME_START:
		return !strncasecmp(value, wanted, strlen(wanted));
	case AS_SEVERE:
		return severity_by_name(value) >= severity_by_name(wanted);
	default:
		return !strcmp(value, wanted);
	}
}

static int check_name(enum alert_field field, const char *value, const char *const *names,
		      size_t count, struct error *error)
{
	char list[256] = "";

	for (size_t i = 0; i < count; i++) {
		if (matches(SAME_NAME, names[i], value))
			return 0;
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s", i ? ", " : "",
			 names[i]);
	}
	return error_set(error, "no alert has the %s \"%s\": there are %s%s", fields[field].name,
			 value, list, field == FIELD_KIND ? ", and other records with --all" : "");
}

static int check_value(const struct alert_filter *filter, enum alert_field field, const char *value,
		       struct error *error)
{
	static const char *const severities[] = { "low", "medium", "high" };

	if (field == FIELD_KIND && !filter->all)
		return check_name(field, value, kind_names, DMG_KIND_COUNT, error);
	if (field == FIELD_SEVERITY)
		return check_name(field, value, severities, ARRAY_SIZE(severities), error);
	if (field == FIELD_DOMAIN)
		return check_name(field, value, domain_names, DMG_DOMAIN_COUNT, error);
	if (field == FIELD_RESPONSE)
		return check_name(field, value, response_names, DMG_RESPONSE_COUNT, error);
	if (fields[field].comparison == SAME_NUMBER && value[strspn(value, "0123456789")])
		return error_set(error, "--%s takes a number, not \"%s\"", fields[field].name,
				 value);
	return 0;
}

int alert_filter_check(const struct alert_filter *filter, struct error *error)
{
	for (int field = 0; field < FIELD_COUNT; field++)
		for (size_t i = 0; i < json_length(filter->wanted[field]); i++)
			if (check_value(filter, field, json_text_in(filter->wanted[field], i),
					error))
				return -EINVAL;
	if (filter->until.text[0] && strcmp(filter->since.text, filter->until.text) >= 0)
		return error_set(error, "--since %s is not before --until %s", filter->since.text,
				 filter->until.text);
	return 0;
}

static bool holds(json_object *value, enum comparison comparison, const char *wanted)
{
	if (!json_object_is_type(value, json_type_array))
		return value && matches(comparison, json_object_get_string(value) ?: "", wanted);
	for (size_t i = 0; i < json_length(value); i++)
		if (matches(comparison, json_text_in(value, i), wanted))
			return true;
	return false;
}

static bool takes_field(json_object *wanted, json_object *record, enum alert_field field)
{
	for (const char *const *path = fields[field].paths; *path; path++)
		for (size_t i = 0; i < json_length(wanted); i++)
			if (holds(json_at(record, *path), fields[field].comparison,
				  json_text_in(wanted, i)))
				return true;
	return !wanted;
}

bool alert_filter_takes_fields(const struct alert_filter *filter, json_object *record)
{
	for (int field = 0; field < FIELD_COUNT; field++)
		if (!takes_field(filter->wanted[field], record, field))
			return false;
	return true;
}

bool alert_filter_takes_time(const struct alert_filter *filter, json_object *record)
{
	struct timestamp time = timestamp_in_utc(json_text_at(record, "@timestamp"));

	return strcmp(time.text, filter->since.text) >= 0 &&
	       (!filter->until.text[0] || strcmp(time.text, filter->until.text) < 0);
}

bool is_alert(json_object *record)
{
	return !strcmp(json_text_at(record, "event.kind"), "alert");
}

bool alert_filter_takes(const struct alert_filter *filter, json_object *record)
{
	return (filter->all || is_alert(record)) && alert_filter_takes_time(filter, record) &&
	       alert_filter_takes_fields(filter, record);
}
