// SPDX-License-Identifier: GPL-2.0
#include "alert/alert_text.h"

#include <string.h>

#include "alert/alert_filter.h"
#include "alert/frame.h"
#include "base/json_list.h"
#include "base/terminal.h"
#include "base/util.h"

#define ID_AND_TIME "%-20s  %-20s  "
#define KIND	    "%-17s"
#define REST	    "  %-6s  %-9s  %s"

static enum style style_of(json_object *record)
{
	return severity_style(json_text_at(record, "dmguard.severity"));
}

void alert_print_header(void)
{
	print_styled(STYLE_TITLE, ID_AND_TIME KIND REST, "ID", "TIME", "KIND", "DOMAIN", "RESPONSE",
		     "FUNCTION");
}

void alert_print_row(json_object *record)
{
	print_part(STYLE_PLAIN, ID_AND_TIME, json_text_at(record, "event.id"),
		   timestamp_to_the_second(json_text_at(record, "@timestamp")).text);
	print_part(style_of(record), KIND, json_text_at(record, "dmguard.kind"));
	if (is_alert(record))
		print_line(REST, json_text_at(record, "dmguard.domain"),
			   json_text_at(record, "dmguard.response"),
			   json_text_at(record, "dmguard.guilty.function"));
	else
		print_line("  %s", json_text_at(record, "message"));
}

/* Appends to the current line, if the object has that key. */
static void print_detail(const char *before, json_object *object, const char *key)
{
	if (json_at(object, key))
		print_part(STYLE_PLAIN, "%s%s", before, json_text_at(object, key));
}

static void print_process(const char *role, json_object *process)
{
	const char *context = json_text_at(process, "context");

	if (!process)
		return;
	if (!strcmp(context, "interrupt")) {
		print_line("  %-9s an interrupt", role);
		return;
	}
	print_part(STYLE_PLAIN, "  %-9s %s%s (pid %s", role,
		   strcmp(context, "kernel-thread") ? "" : "kernel thread ",
		   json_at(process, "name") ? json_text_at(process, "name") : "a process",
		   json_text_at(process, "pid"));
	print_detail(", uid ", process, "uid");
	print_detail(", cgroup ", process, "cgroup");
	print_detail(", pod ", process, "pod_uid");
	print_line(")");
}

static void print_page(json_object *body)
{
	print_part(STYLE_PLAIN, "  page      %s", json_text_at(body, "pfn"));
	print_detail(", order ", body, "order");
	if (json_number_at(body, "pages") > 1)
		print_detail(", first of ", body, "pages");
	print_detail(", now ", body, "page_state");
	print_detail(", freed to the ", body, "freed_to");
	print_line("%s", "");
	print_part(STYLE_PLAIN, "  mapping   %s address %s, %s", json_text_at(body, "domain"),
		   json_at(body, "address") ? json_text_at(body, "address") : "unknown",
		   json_flag_at(body, "confirmed") ? "confirmed" : "not confirmed");
	print_detail(", ", body, "mapping");
	print_line("%s", "");
}

static void print_holders(json_object *pids, bool killed)
{
	if (!json_length(pids))
		return;
	print_part(STYLE_PLAIN, "  %s pid", killed ? "killed   " : "contain   would kill");
	for (size_t i = 0; i < json_length(pids); i++)
		print_part(STYLE_PLAIN, "%s %s", i ? "," : "", json_text_in(pids, i));
	print_line("%s", "");
}

static void print_response(json_object *body)
{
	print_part(STYLE_PLAIN, "  response  %s", json_text_at(body, "response"));
	print_detail(", mode ", body, "mode");
	print_detail(", holder spared: ", body, "spared");
	print_line("%s", "");
	if (json_at(body, "rule"))
		print_line("  rule      %s, so it is only reported", json_text_at(body, "rule"));
	print_holders(json_at(body, "holders"), json_flag_at(body, "holders_killed"));
}

static void print_circumstances(json_object *alert, json_object *notes)
{
	print_line("  alert     %s at %s, fingerprint %s", json_text_at(alert, "event.id"),
		   json_text_at(alert, "@timestamp"), json_text_at(alert, "dmguard.fingerprint"));
	print_line("  severity  %s", json_text_at(alert, "dmguard.severity"));
	if (json_number_at(notes, "repeats"))
		print_line("  repeats   %s more by this process", json_text_at(notes, "repeats"));
	print_part(STYLE_PLAIN, "  host      %s", json_text_at(alert, "host.name"));
	print_detail(", Linux ", alert, "host.os.kernel");
	print_detail(" on ", alert, "host.architecture");
	print_detail(", CPU ", alert, "dmguard.cpu");
	print_line("%s", "");
}

static void print_stack(const char *title, json_object *body, const char *key, json_object *notes)
{
	json_object *frames = json_at(body, key);

	if (json_length(frames)) {
		print_line("%s", "");
		print_styled(STYLE_TITLE, "  %s", title);
	}
	for (size_t i = 0; i < json_length(frames); i++) {
		const char *frame = json_text_in(frames, i);
		json_object *places = json_object_object_get(json_at(notes, "source"), frame);
		bool guilty = frame_is_of(frame, json_text_at(body, "guilty.function"));

		print_styled(guilty ? STYLE_BAD : STYLE_PLAIN, "    %s", frame);
		for (size_t depth = 0; depth < json_length(places); depth++) {
			json_object *place = json_object_array_get_idx(places, depth);

			print_part(STYLE_PLAIN, "        %s:%s", json_text_at(place, "file"),
				   json_text_at(place, "line"));
			if (depth + 1 < json_length(places))
				print_detail(" in inlined ", place, "function");
			print_line("%s", "");
		}
	}
}

/* As in KFENCE, the offending call comes first, and the page's history after it. */
static void print_stacks(json_object *body, json_object *notes)
{
	json_object *reasons = json_at(notes, "without_source");

	if (json_at(body, "mapper")) {
		print_stack("Mapped at:", body, "map_stack", notes);
		print_stack("Allocated at:", body, "alloc_stack", notes);
		print_stack("Freed at:", body, "free_stack", notes);
	} else {
		print_stack("Freed at:", body, "free_stack", notes);
		print_stack("Allocated at:", body, "alloc_stack", notes);
		print_stack("Mapped at:", body, "map_stack", notes);
	}
	if (json_length(reasons))
		print_line("%s", "");
	for (size_t i = 0; i < json_length(reasons); i++)
		print_line("  %s", json_text_in(reasons, i));
}

void alert_print_story(json_object *alert, json_object *notes)
{
	json_object *body = json_at(alert, "dmguard");

	print_styled(style_of(alert), "%s", json_text_at(alert, "message"));
	print_page(body);
	if (json_at(body, "guilty"))
		print_line("  guilty    %s in %s %s", json_text_at(body, "guilty.function"),
			   json_text_at(body, "guilty.module"),
			   json_text_at(body, "guilty.version"));
	if (json_at(notes, "location"))
		print_line("  at        %s:%s", json_text_at(notes, "location.file"),
			   json_text_at(notes, "location.line"));
	if (json_at(body, "mapped_by"))
		print_line("  map in    %s in %s", json_text_at(body, "mapped_by.function"),
			   json_text_at(body, "mapped_by.module"));
	if (json_at(body, "device")) {
		print_part(STYLE_PLAIN, "  device    %s", json_text_at(body, "device.name"));
		print_detail(", driver ", body, "device.driver");
		print_line("%s", "");
	}
	if (json_at(body, "profile"))
		print_line("  profile   %s", json_text_at(body, "profile"));
	print_process("held by", json_at(body, "holder"));
	print_process("freed by", json_at(body, "freer"));
	print_process("mapped by", json_at(body, "mapper"));
	print_response(body);
	print_circumstances(alert, notes);
	print_stacks(body, notes);
}
