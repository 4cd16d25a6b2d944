// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "alert/alert_groups.h"
#include "alert/alert_text.h"
#include "alert/log_reader.h"
#include "alert/output_settings.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "inspect/source_lines.h"

static struct {
	const char *path;
	bool as_json;
	bool follow;
	bool is_filtered;
	struct alert_filter filter;
	struct alert_groups groups;
	size_t listed;
	json_object *counted; /* a set of ids */
	/* For show. */
	const char *id;
	struct debug_paths debug_paths;
	json_object *alert;
	uint64_t repeats;
} query = { .path = DEFAULT_ALERTS };

static void list_record(json_object *record)
{
	if (!alert_filter_takes(&query.filter, record))
		return;
	if (!query.listed++ && !query.as_json)
		alert_print_header();
	if (query.as_json)
		print_json(record);
	else
		alert_print_row(record);
}

/* Delivery is at least once, so a gathered log can hold a record twice. */
static bool is_first_copy(json_object *record)
{
	const char *id = json_text_at(record, "event.id");

	query.counted = query.counted ?: json_object_new_object();
	if (!*id || !query.counted)
		return true;
	if (json_object_object_get_ex(query.counted, id, NULL))
		return false;
	json_object_object_add(query.counted, id, NULL);
	return true;
}

static void collect_for_show(json_object *record)
{
	if (!query.alert && is_alert(record) && !strcmp(json_text_at(record, "event.id"), query.id))
		query.alert = json_object_get(record);
	else if (!strcmp(json_text_at(record, "dmguard.alert_id"), query.id) &&
		 json_number_at(record, "process.pid") ==
			 json_number_at(query.alert, "process.pid") &&
		 is_first_copy(record))
		query.repeats += json_number_at(record, "dmguard.count");
}

static void take_record(json_object *record)
{
	if (query.id)
		collect_for_show(record);
	else if (!query.groups.by_count)
		list_record(record);
	else if (is_first_copy(record))
		alert_groups_count(&query.groups, &query.filter, record);
}

static int read_log(struct error *error)
{
	auto_log_reader struct log_reader *reader = NULL;
	struct log_entry entry;

	if (log_reader_open(&reader, query.path, query.follow ? LOG_FOLLOW : LOG_ONCE, error))
		return -EIO;
	if (query.follow && access(query.path, F_OK) && errno == ENOENT)
		log_line("%s does not exist yet: waiting for it", query.path);
	while (!ferror(stdout)) {
		int item = log_reader_next(reader, &entry);

		if (item < 0)
			return error_set(error, "%s", entry.notice.text);
		if (item == LOG_RECORD)
			take_record(entry.record);
		else if (item != LOG_END)
			log_line("%s", entry.notice.text);
		else if (!query.follow)
			break;
		else if (!fflush(stdout))
			log_reader_wait(reader, -1, -1);
	}
	return 0;
}

static void show(void)
{
	auto_json json_object *notes = json_object_new_object();
	struct source_lines source_lines = { .paths = query.debug_paths };

	json_set_number(notes, "repeats", query.repeats);
	if (!query.as_json || query.debug_paths.count)
		source_lines_find(&source_lines, query.alert, notes);
	source_lines_close(&source_lines);
	if (query.as_json && query.debug_paths.count)
		json_set(query.alert, "story", json_object_get(notes));
	if (query.as_json)
		print_json(query.alert);
	else
		alert_print_story(query.alert, notes);
}

static int cmd_alerts(void)
{
	struct error error;

	if (read_log(&error)) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}
	if (query.id && !query.alert) {
		log_line("%s has no alert %s: `dmguard alerts` lists the ids", query.path,
			 query.id);
		return EXIT_FAILURE;
	}
	if (query.id) {
		show();
		return EXIT_SUCCESS;
	}
	if (query.groups.by_count)
		query.listed = alert_groups_print(&query.groups, query.as_json);
	if (!query.listed && !query.as_json)
		print_line("No %s%s.", query.filter.all ? "records" : "alerts",
			   query.is_filtered ? " match" : "");
	return EXIT_SUCCESS;
}

static int add_groups(const struct option_spec *option, const char *fields, struct error *error)
{
	return alert_groups_by(option->destination, fields, error);
}

static int parse_time(const struct option_spec *option, const char *value, struct error *error)
{
	return timestamp_parse(value, clock_ns(CLOCK_REALTIME), option->destination, error);
}

/* The destination is the field's element of the filter. */
static int add_filter(const struct option_spec *option, const char *values, struct error *error)
{
	enum alert_field field = (json_object **)option->destination - query.filter.wanted;

	return alert_filter_add(&query.filter, field, values, error);
}

static int check_query(char **operands, struct error *error)
{
	bool only_for_lists = query.follow || query.filter.all;

	if (operands[0] && (strcmp(operands[0], "show") != 0 || !operands[1]))
		return error_set(error, "only `show ID` may follow the options");
	query.id = operands[0] ? operands[1] : NULL;
	if (query.id && (only_for_lists || query.is_filtered || query.groups.by_count))
		return error_set(error, "show takes only --log, --json and --debug-info");
	if (query.groups.by_count && only_for_lists)
		return error_set(error, "--group-by goes with neither --follow nor --all");
	if (query.debug_paths.count && !query.id)
		return error_set(error, "--debug-info goes with show ID");
	return alert_filter_check(&query.filter, error);
}

#define BY_TIME(bound) \
	.given = &query.is_filtered, .parse = parse_time, .destination = &query.filter.bound
#define BY_FIELD(field) \
	.given = &query.is_filtered, .parse = add_filter, .destination = &query.filter.wanted[field]

static const struct option_spec options[] = {
	{ "log", "FILE", .text = &query.path,
	  .help = "Read FILE and its rotated files, not " DEFAULT_ALERTS "." },
	OPTION_JSON(query.as_json, "one JSON object per line"),
	{ "follow", .letter = 'f', .given = &query.follow,
	  .help = "Go on as the log grows and rotates. Add --since now for news only." },
	{ "all", .given = &query.filter.all,
	  .help = "List the other records too, such as coverage-lost and heartbeat." },
	{ "group-by", "FIELDS", .parse = add_groups, .destination = &query.groups,
	  .help = "Count violations, folded repeats included, by any of the filters\n"
		  "below but --since and --until: --group-by fingerprint,host" },
	{ .help = "For show:" },
	OPTION_DEBUG_INFO(query.debug_paths),
	{ .help = "Every filter must match. Commas divide values, of which one must." },
	{ "since", "TIME", BY_TIME(since),
	  .help = "From 2026-01-31, 2026-01-31T08:00 (UTC, or add +01:00), now,\n"
		  "or an age such as 30m, 2h or 7d." },
	{ "until", "TIME", BY_TIME(until), .help = "Before that time." },
	{ "kind", "KIND", BY_FIELD(FIELD_KIND),
	  .help = "free-before-unmap or map-after-free; with --all, any record's." },
	{ "severity", "LEVEL", BY_FIELD(FIELD_SEVERITY), .help = "At least low, medium or high." },
	{ "domain", "DOMAIN", BY_FIELD(FIELD_DOMAIN), .help = "cpu, iommu, gpu, kernel or kvm." },
	{ "response", "WORD", BY_FIELD(FIELD_RESPONSE), .help = "reported, contained or blocked." },
	{ "fingerprint", "HEX", BY_FIELD(FIELD_FINGERPRINT),
	  .help = "One bug. The first digits are enough." },
	{ "module", "NAME", BY_FIELD(FIELD_MODULE), .help = "The guilty module, or kernel." },
	{ "function", "NAME", BY_FIELD(FIELD_FUNCTION), .help = "The guilty function." },
	{ "profile", "NAME", BY_FIELD(FIELD_PROFILE), .help = "The driver profile." },
	{ "host", "NAME", BY_FIELD(FIELD_HOST),
	  .help = "The host, in a log that was gathered from several." },
	{ "pid", "PID", BY_FIELD(FIELD_PID),
	  .help = "A process that held, freed or mapped the page." },
	{ "process", "NAME", BY_FIELD(FIELD_PROCESS), .help = "The name of such a process." },
	{ "uid", "UID", BY_FIELD(FIELD_UID), .help = "Its user." },
	{ "container", "ID", BY_FIELD(FIELD_CONTAINER),
	  .help = "Its container. The first digits are enough." },
	{ "pod", "UID", BY_FIELD(FIELD_POD),
	  .help = "Its Kubernetes pod. The first digits are enough." },
	{ .help = "Exits 1 if show finds no such alert, and 2 for a bad option or an unreadable log." },
	{},
};

COMMAND(alerts, cmd_alerts,
	.synopsis =
		"[--log FILE] [--json] [--follow] [--all] [--group-by FIELDS] [FILTER]... | show ID",
	.summary = "List, follow, filter or group the alerts in the log, or show one in full.",
	.options = options, .max_operands = 2, .finish = check_query);
