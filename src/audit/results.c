// SPDX-License-Identifier: GPL-2.0
#include "audit/results.h"

#include <string.h>

#include "base/json_list.h"
#include "base/util.h"

static void add_place(json_object *result, json_object *place, const char *root)
{
	const char *file = json_text_at(place, "file");
	size_t length = strlen(root);

	if (!*file)
		return;
	while (length && root[length - 1] == '/')
		length--;
	if (length && !strncmp(file, root, length) && file[length] == '/')
		file += length + 1;
	json_set_text(result, "file", file);
	json_set_number(result, "line", json_number_at(place, "line"));
}

static void add_stack(json_object *result, json_object *alert, const char *path, const char *title,
		      const char *root)
{
	json_object *texts = json_at(alert, path);
	json_object *stack = json_length(texts) ? json_object_new_object() : NULL;

	if (!stack)
		return;
	json_set_text(stack, "title", title);
	for (size_t i = 0; i < json_length(texts); i++) {
		json_object *places = json_object_object_get(json_at(alert, "story.source"),
							     json_text_in(texts, i));
		json_object *frame = json_object_new_object();

		json_set_text(frame, "text", json_text_in(texts, i));
		if (json_length(places))
			add_place(frame, json_object_array_get_idx(places, json_length(places) - 1),
				  root);
		json_append(stack, "frames", frame);
	}
	json_append(result, "stacks", stack);
}

static void describe_record(json_object *result, json_object *record, const char *root)
{
	const char *kind = json_text_at(record, "dmguard.kind");

	json_set_text(result, "rule", kind);
	json_set_text(result, "message", json_text_at(record, "message"));
	json_set_text(result, "name", kind);
	if (json_at(record, "dmguard.fingerprint"))
		json_set_text(result, "fingerprint", json_text_at(record, "dmguard.fingerprint"));
	if (json_at(record, "dmguard.guilty")) {
		json_set_text(result, "function", json_text_at(record, "dmguard.guilty.function"));
		json_set_text(result, "module", json_text_at(record, "dmguard.guilty.module"));
		json_set_format(result, "name", "%s in %s (%s)", kind,
				json_text_at(result, "function"),
				json_text_at(record, "dmguard.domain"));
	}
	add_place(result, json_at(record, "story.location"), root);
	add_stack(result, record, "dmguard.free_stack", "Freed at", root);
	add_stack(result, record, "dmguard.map_stack", "Mapped at", root);
	add_stack(result, record, "dmguard.alloc_stack", "Allocated at", root);
}

static void describe_mapping(json_object *result, json_object *finding)
{
	const char *holder = json_at(finding, "process.name") ?
				     json_text_at(finding, "process.name") :
				     json_text_at(finding, "device");

	json_set_text(result, "rule", "dangling-mapping");
	json_set_format(result, "name", "dangling-mapping of %s at %s",
			*holder ? holder : "a table", json_text_at(finding, "address"));
	json_set_format(result, "message", "%s: %s pages from pfn %s (%s) are now %s",
			json_text_at(result, "name"), json_text_at(finding, "pages"),
			json_text_at(finding, "pfn"), json_text_at(finding, "domain"),
			json_text_at(finding, "page_state"));
	if (json_at(finding, "module"))
		json_set_text(result, "module", json_text_at(finding, "module"));
}

/* Two bugs in one function have one fingerprint, but not one line. */
static bool is_listed(json_object *results, json_object *result)
{
	for (size_t i = 0; json_at(result, "fingerprint") && i < json_length(results); i++) {
		json_object *known = json_object_array_get_idx(results, i);

		if (!strcmp(json_text_at(known, "fingerprint"),
			    json_text_at(result, "fingerprint")) &&
		    (!json_at(result, "line") ||
		     json_number_at(known, "line") == json_number_at(result, "line")))
			return true;
	}
	return false;
}

/* One bug is one result, however many processes hit it and however often. */
static void add_results(json_object *results, json_object *findings, bool fail, const char *root)
{
	for (size_t i = 0; i < json_length(findings); i++) {
		json_object *finding = json_object_array_get_idx(findings, i);
		json_object *result = json_object_new_object();

		if (json_at(finding, "dmguard"))
			describe_record(result, finding, root);
		else
			describe_mapping(result, finding);
		json_set_flag(result, "fails", fail);
		if (is_listed(results, result))
			json_object_put(result);
		else
			json_object_array_add(results, result);
	}
}

json_object *results_of(json_object *report, const char *source_root)
{
	json_object *results = json_object_new_array();

	add_results(results, json_at(report, "findings"), true, source_root);
	/* The heap audit and the counts of habits have no list, and must not look clean. */
	if (!json_length(results) && !strcmp(json_text_at(report, "result"), "findings")) {
		json_object *result = json_object_new_object();

		json_set_text(result, "rule", "other");
		json_set_text(result, "name", "other findings");
		json_set_text(result, "message",
			      "The audit has findings that only its text and its JSON describe.");
		json_set_flag(result, "fails", true);
		json_object_array_add(results, result);
	}
	add_results(results, json_at(report, "below_threshold"), false, source_root);
	return results;
}
