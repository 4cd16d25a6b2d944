// SPDX-License-Identifier: GPL-2.0
#include "alert/alert_groups.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/terminal.h"
#include "base/util.h"

#define GROUPS_SCHEMA	 1
#define MAX_COLUMN_WIDTH 64
#define COUNTS		 "%10s  %6s  %7s  %10s  %-20s"

void alert_groups_free(struct alert_groups *groups)
{
	json_object_put(groups->groups);
	json_object_put(groups->alerts);
}

static bool is_grouped_by(const struct alert_groups *groups, enum alert_field field)
{
	for (size_t i = 0; i < groups->by_count; i++)
		if (groups->by[i] == field)
			return true;
	return false;
}

int alert_groups_by(struct alert_groups *groups, const char *names, struct error *error)
{
	auto_free char *copy = strdup(names);
	char *rest = copy;

	groups->groups = groups->groups ?: json_object_new_object();
	groups->alerts = groups->alerts ?: json_object_new_object();
	if (!copy || !groups->groups || !groups->alerts)
		return error_set(error, "out of memory");
	for (const char *name; (name = strsep(&rest, ","));) {
		int field = 0;

		while (field < FIELD_COUNT && strcasecmp(name, alert_field_name(field)) != 0)
			field++;
		if (field == FIELD_COUNT)
			return error_set(error, "cannot group by \"%s\": see dmguard alerts --help",
					 name);
		if (!is_grouped_by(groups, field))
			groups->by[groups->by_count++] = field;
	}
	return 0;
}

static json_object *find_group(struct alert_groups *groups, json_object *fields)
{
	auto_json json_object *key = json_object_new_object();

	for (size_t i = 0; i < groups->by_count; i++)
		json_set_text(key, alert_field_name(groups->by[i]),
			      alert_field_text(fields, groups->by[i]));

	const char *name = json_object_to_json_string_ext(key, JSON_ONE_LINE) ?: "";
	json_object *group = json_object_object_get(groups->groups, name);

	if (group)
		return group;
	group = json_object_new_object();
	json_set_number(group, "schema", GROUPS_SCHEMA);
	json_set(group, "group", json_object_get(key));
	json_object_object_add(groups->groups, name, group);
	return group;
}

static void add(json_object *group, const char *key, int64_t more)
{
	if (!json_at(group, key))
		json_set_number(group, key, 0);
	json_object_int_inc(json_at(group, key), more > 0 ? more : 0);
}

static void count(json_object *group, json_object *fields, json_object *record)
{
	struct timestamp time = timestamp_in_utc(json_text_at(record, "@timestamp"));
	int64_t alerts = is_alert(record);
	int64_t repeats = alerts ? 0 : json_number_at(record, "dmguard.count");
	int64_t suppressed = alerts ? 0 : json_number_at(record, "dmguard.suppressed");

	add(group, "violations", alerts);
	add(group, "violations", repeats);
	add(group, "violations", suppressed);
	add(group, "alerts", alerts);
	add(group, "repeats", repeats);
	add(group, "suppressed", suppressed);
	if (!json_at(group, "first") || strcmp(time.text, json_text_at(group, "first")) < 0)
		json_set_text(group, "first", time.text);
	if (strcmp(time.text, json_text_at(group, "last")) >= 0)
		json_set_text(group, "last", time.text);
	if (json_at(fields, "event.id") && (alerts || !json_at(group, "example"))) {
		json_set_text(group, "example.id", json_text_at(fields, "event.id"));
		json_set_text(group, "example.kind", alert_field_text(fields, FIELD_KIND));
		json_set_text(group, "example.function", alert_field_text(fields, FIELD_FUNCTION));
	}
}

static void remember(struct alert_groups *groups, const struct alert_filter *filter,
		     json_object *alert)
{
	auto_json json_object *fields = json_object_new_object();

	for (int field = 0; field < FIELD_COUNT; field++)
		if (filter->wanted[field] || is_grouped_by(groups, field) || field == FIELD_KIND ||
		    field == FIELD_FUNCTION)
			alert_field_copy(fields, alert, field);
	if (json_at(alert, "process.pid"))
		json_set_number(fields, "process.pid", json_number_at(alert, "process.pid"));
	json_object_object_add(
		groups->alerts, json_text_at(alert, "event.id"),
		json_text(json_object_to_json_string_ext(fields, JSON_ONE_LINE) ?: ""));
}

/*
 * A `repeats` record inherits the bug's fields from its alert, and the process's fields too if the
 * pids agree. If the alert has left the log, the record has only its own fields.
 */
static json_object *fields_of_repeats(const struct alert_groups *groups, json_object *repeats)
{
	const char *id = json_text_at(repeats, "dmguard.alert_id");
	json_object *text = json_object_object_get(groups->alerts, id);
	auto_json json_object *alert = json_tokener_parse(json_object_get_string(text) ?: "");
	json_object *fields = json_object_new_object();
	int64_t pid = json_number_at(repeats, "process.pid");
	bool same_process = pid && pid == json_number_at(alert, "process.pid");

	for (int field = 0; field < FIELD_COUNT; field++) {
		if (field != FIELD_KIND)
			alert_field_copy(fields, repeats, field);
		if (field < FIELD_PID || same_process)
			alert_field_copy(fields, alert, field);
	}
	if (alert)
		json_set_text(fields, "event.id", id);
	return fields;
}

void alert_groups_count(struct alert_groups *groups, const struct alert_filter *filter,
			json_object *record)
{
	auto_json json_object *fields = NULL;

	if (is_alert(record)) {
		remember(groups, filter, record);
		fields = json_object_get(record);
	} else if (!strcmp(alert_field_text(record, FIELD_KIND), "repeats")) {
		fields = fields_of_repeats(groups, record);
	}
	if (fields && alert_filter_takes_time(filter, record) &&
	    alert_filter_takes_fields(filter, fields))
		count(find_group(groups, fields), fields, record);
}

static int by_size(const void *first, const void *second)
{
	json_object *one = *(json_object *const *)first;
	json_object *other = *(json_object *const *)second;
	int64_t size = json_number_at(one, "violations");
	int64_t other_size = json_number_at(other, "violations");

	if (size != other_size)
		return size > other_size ? -1 : 1;
	return strcmp(json_text_at(other, "last"), json_text_at(one, "last"));
}

static const char *value_of(json_object *group, enum alert_field field)
{
	const char *value = json_text_at(json_at(group, "group"), alert_field_name(field));

	return *value ? value : "-";
}

static int column_width(json_object *sorted, enum alert_field field)
{
	size_t width = strlen(alert_field_name(field));

	for (size_t i = 0; i < json_length(sorted); i++) {
		size_t length = strnlen(value_of(json_object_array_get_idx(sorted, i), field),
					MAX_COLUMN_WIDTH);

		width = length > width ? length : width;
	}
	return (int)width;
}

static void print_table(const struct alert_groups *groups, json_object *sorted)
{
	int widths[FIELD_COUNT] = {};

	for (size_t i = 0; i < groups->by_count; i++) {
		char title[16];

		widths[i] = column_width(sorted, groups->by[i]);
		snprintf(title, sizeof(title), "%s", alert_field_name(groups->by[i]));
		for (char *letter = title; *letter; letter++)
			*letter = (char)toupper((unsigned char)*letter);
		print_part(STYLE_TITLE, "%-*s  ", widths[i], title);
	}
	print_styled(STYLE_TITLE, COUNTS "  EXAMPLE", "VIOLATIONS", "ALERTS", "REPEATS",
		     "SUPPRESSED", "LAST");
	for (size_t row = 0; row < json_length(sorted); row++) {
		json_object *group = json_object_array_get_idx(sorted, row);

		for (size_t i = 0; i < groups->by_count; i++)
			print_part(STYLE_PLAIN, "%-*s  ", widths[i],
				   value_of(group, groups->by[i]));
		print_part(STYLE_PLAIN, COUNTS, json_text_at(group, "violations"),
			   json_text_at(group, "alerts"), json_text_at(group, "repeats"),
			   json_text_at(group, "suppressed"),
			   timestamp_to_the_second(json_text_at(group, "last")).text);
		if (json_at(group, "example"))
			print_line("  %s %s %s", json_text_at(group, "example.id"),
				   json_text_at(group, "example.kind"),
				   json_text_at(group, "example.function"));
		else
			print_line("  (its alert is no longer in the log)");
	}
}

size_t alert_groups_print(const struct alert_groups *groups, bool as_json)
{
	auto_json json_object *sorted = json_object_new_array();

	json_object_object_foreach(groups->groups, key, group) {
		(void)key;
		json_object_array_add(sorted, json_object_get(group));
	}
	json_object_array_sort(sorted, by_size);
	for (size_t i = 0; as_json && i < json_length(sorted); i++)
		print_json(json_object_array_get_idx(sorted, i));
	if (!as_json && json_length(sorted))
		print_table(groups, sorted);
	return json_length(sorted);
}
