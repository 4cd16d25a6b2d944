// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <string.h>

#include "alert/alert_text.h"
#include "alert/log_reader.h"
#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "alert/alert_groups.h"
#include "cli/commands.h"
#include "cli/source_lines.h"

#define SEE_HELP ": see dmguard alerts --help"

struct query {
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
};

static void free_query(struct query *query)
{
	alert_filter_free(&query->filter);
	alert_groups_free(&query->groups);
	json_object_put(query->counted);
	json_object_put(query->alert);
}

static void list_record(struct query *query, json_object *record)
{
	if (!alert_filter_takes(&query->filter, record))
		return;
	if (!query->listed++ && !query->as_json)
		alert_print_header();
	if (query->as_json)
		print_json(record);
	else
		alert_print_row(record);
}

/* Delivery is at least once, so a gathered log can hold a record twice. */
static bool is_first_copy(struct query *query, json_object *record)
{
	const char *id = json_text_at(record, "event.id");

	query->counted = query->counted ?: json_object_new_object();
	if (!*id || !query->counted)
		return true;
	if (json_object_object_get_ex(query->counted, id, NULL))
		return false;
	json_object_object_add(query->counted, id, NULL);
	return true;
}

static void note_record(struct query *query, json_object *record)
{
	if (!query->alert && is_alert(record) &&
	    !strcmp(json_text_at(record, "event.id"), query->id))
		query->alert = json_object_get(record);
	else if (!strcmp(json_text_at(record, "dmguard.alert_id"), query->id) &&
		 json_number_at(record, "process.pid") ==
			 json_number_at(query->alert, "process.pid") &&
		 is_first_copy(query, record))
		query->repeats += json_number_at(record, "dmguard.count");
}

static void take_record(struct query *query, json_object *record)
{
	if (query->id)
		note_record(query, record);
	else if (!query->groups.by_count)
		list_record(query, record);
	else if (is_first_copy(query, record))
		alert_groups_count(&query->groups, &query->filter, record);
}

static int read_log(struct query *query)
{
	auto_log_reader struct log_reader *reader = NULL;
	struct log_entry entry;

	if (log_reader_open(&reader, query->path, query->follow ? LOG_FOLLOW : LOG_ONCE,
			    &entry.notice))
		return fail(-EIO, "%s", entry.notice.text);
	if (query->follow && access(query->path, F_OK) && errno == ENOENT)
		log_line("%s does not exist yet: waiting for it", query->path);
	while (!ferror(stdout)) {
		int item = log_reader_next(reader, &entry);

		if (item < 0)
			return fail(item, "%s", entry.notice.text);
		if (item == LOG_RECORD)
			take_record(query, entry.record);
		else if (item != LOG_END)
			log_line("%s", entry.notice.text);
		else if (!query->follow)
			break;
		else if (!fflush(stdout))
			log_reader_wait(reader, -1, -1);
	}
	return 0;
}

static int show(const struct query *query)
{
	auto_json json_object *notes = json_object_new_object();

	if (!query->alert)
		return fail(EXIT_FAILURE, "%s has no alert %s: `dmguard alerts` lists the ids",
			    query->path, query->id);
	json_set_number(notes, "repeats", query->repeats);
	if (!query->as_json || query->debug_paths.count)
		source_lines_find(query->alert, &query->debug_paths, notes);
	if (query->as_json && query->debug_paths.count)
		json_set(query->alert, "story", json_object_get(notes));
	if (query->as_json)
		print_json(query->alert);
	else
		alert_print_story(query->alert, notes);
	return EXIT_SUCCESS;
}

static int add_debug_path(struct debug_paths *paths, char *path, struct error *error)
{
	if (paths->count == MOST_DEBUG_PATHS)
		return error_set(error, "--debug-info can be given %d times", MOST_DEBUG_PATHS);
	if (access(path, R_OK))
		return error_set(error, "cannot read %s: %s", path, strerror(errno));
	paths->all[paths->count++] = path;
	return 0;
}

static int take_option(struct query *query, int option, struct error *error)
{
	query->is_filtered |= option < FIELD_COUNT || option == 's' || option == 'u';
	switch (option) {
	case 'l':
		query->path = optarg;
		return 0;
	case 'j':
		query->as_json = true;
		return 0;
	case 'f':
		query->follow = true;
		return 0;
	case 'a':
		query->filter.all = true;
		return 0;
	case 's':
	case 'u':
		return timestamp_parse(optarg, clock_ns(CLOCK_REALTIME),
				       option == 's' ? &query->filter.since : &query->filter.until,
				       error);
	case 'g':
		return alert_groups_by(&query->groups, optarg, error);
	case 'd':
		return add_debug_path(&query->debug_paths, optarg, error);
	default:
		return alert_filter_add(&query->filter, option, optarg, error);
	}
}

static int check_query(const struct query *query, struct error *error)
{
	bool only_for_lists = query->follow || query->filter.all;

	if (query->id && (only_for_lists || query->is_filtered || query->groups.by_count))
		return error_set(error, "show takes only --log, --json and --debug-info");
	if (query->groups.by_count && only_for_lists)
		return error_set(error, "--group-by goes with neither --follow nor --all");
	if (query->debug_paths.count && !query->id)
		return error_set(error, "--debug-info goes with show ID");
	return alert_filter_check(&query->filter, error);
}

static int parse_query(int argc, char **argv, struct query *query, struct error *error)
{
	struct option options[] = {
		[FIELD_COUNT] = { "log", required_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "follow", no_argument, NULL, 'f' },
		{ "all", no_argument, NULL, 'a' },
		{ "since", required_argument, NULL, 's' },
		{ "until", required_argument, NULL, 'u' },
		{ "group-by", required_argument, NULL, 'g' },
		{ "debug-info", required_argument, NULL, 'd' },
		{},
	};

	for (int field = 0; field < FIELD_COUNT; field++)
		options[field] =
			(struct option){ alert_field_name(field), required_argument, NULL, field };
	for (int option; (option = getopt_long(argc, argv, "f", options, NULL)) != -1;) {
		if (option == '?')
			return error_set(error, "bad option" SEE_HELP);
		if (take_option(query, option, error))
			return -EINVAL;
	}
	if (argc - optind == 2 && !strcmp(argv[optind], "show"))
		query->id = argv[optind + 1];
	else if (optind < argc)
		return error_set(error, "only `show ID` may follow the options" SEE_HELP);
	return check_query(query, error);
}

static int cmd_alerts(int argc, char **argv)
{
	__attribute__((cleanup(free_query))) struct query query = { .path = DEFAULT_ALERTS };
	struct error error;

	if (parse_query(argc, argv, &query, &error))
		return fail(EXIT_USAGE, "%s", error.text);
	if (read_log(&query))
		return EXIT_USAGE;
	if (query.id)
		return show(&query);
	if (query.groups.by_count)
		query.listed = alert_groups_print(&query.groups, query.as_json);
	if (!query.listed && !query.as_json)
		print_line("No %s%s.", query.filter.all ? "records" : "alerts",
			   query.is_filtered ? " match" : "");
	return EXIT_SUCCESS;
}

COMMAND(alerts, cmd_alerts,
	"[--log FILE] [--json] [--follow] [--all] [--group-by FIELDS] [FILTER]... | show ID",
	"List, follow, filter or group the alerts in the log, or tell the story of one.",
	"  --log FILE          Read FILE and its rotated files, not " DEFAULT_ALERTS ".\n"
	"  --json              Print one JSON object per line.\n"
	"  -f, --follow        Go on as the log grows and rotates. Add --since now for news only.\n"
	"  --all               List the other records too, such as coverage-lost and heartbeat.\n"
	"  --group-by FIELDS   Count violations, folded repeats included, by any of the filters\n"
	"                      below but --since and --until: --group-by fingerprint,host\n"
	"  --debug-info PATH   For show: a vmlinux, module or folder with debug info, besides\n"
	"                      /usr/lib/debug and /lib/modules. Only the same build is used.\n"
	"\n"
	"Every filter must match. Commas divide values, of which one must.\n"
	"  --since TIME        From 2026-01-31, 2026-01-31T08:00 (UTC, or add +01:00), now,\n"
	"                      or an age such as 30m, 2h or 7d.\n"
	"  --until TIME        Before that time.\n"
	"  --kind KIND         free-before-unmap or map-after-free; with --all, any record's.\n"
	"  --severity LEVEL    At least low, medium or high.\n"
	"  --domain DOMAIN     cpu, iommu or gpu.\n"
	"  --response WORD     reported, contained or blocked.\n"
	"  --fingerprint HEX   One bug. The first digits are enough.\n"
	"  --module NAME       The guilty module, or kernel.\n"
	"  --function NAME     The guilty function.\n"
	"  --profile NAME      The driver profile.\n"
	"  --host NAME         The host, in a log that was gathered from several.\n"
	"  --pid PID           A process that held, freed or mapped the page.\n"
	"  --process NAME      The name of such a process.\n"
	"  --uid UID           Its user.\n"
	"  --container ID      Its container. The first digits are enough.\n"
	"  --pod UID           Its Kubernetes pod. The first digits are enough.\n"
	"\n"
	"Exits 1 if show finds no such alert, and 2 for a bad option or an unreadable log.\n");
