// SPDX-License-Identifier: GPL-2.0
/* Tells an audit what dangles in the pools and GPU tables, which only the profiles can see. */
#include "daemon/daemon_internal.h"

#include <stdlib.h>

#include "base/finding.h"
#include "base/names.h"
#include "base/util.h"

#define MAX_FINDINGS 256

static int by_place(const void *one, const void *other)
{
	const struct dmg_mapping *left = &((const struct dmg_dangling *)one)->mapping;
	const struct dmg_mapping *right = &((const struct dmg_dangling *)other)->mapping;

	if (left->space != right->space)
		return left->space < right->space ? -1 : 1;
	return (left->address > right->address) - (left->address < right->address);
}

static bool continues(const struct dmg_dangling *next, const struct dmg_dangling *last)
{
	return next->mapping.space == last->mapping.space && next->page_state == last->page_state &&
	       next->profile == last->profile &&
	       next->mapping.address == last->mapping.address + getpagesize();
}

static json_object *describe(const struct daemon *daemon, const struct dmg_dangling *run,
			     size_t pages)
{
	const struct watch *watch = drivers_in_slot(&daemon->drivers, run->profile - 1);
	json_object *finding = json_object_new_object();

	json_set_text(finding, "page_state", page_state_names[run->page_state]);
	json_set_text(finding, "domain", domain_names[run->mapping.domain]);
	json_set_text(finding, "mapping", "raw");
	finding_set_range(finding, run->mapping.address, pages, run->mapping.pfn);
	for (size_t i = 0; i < pages; i++)
		finding_add_pfn(finding, run[i].mapping.pfn);
	json_set_text(finding, "profile", watch ? watch->entry->profile.name : "");
	if (run->holder.process) {
		json_set_number(finding, "process.pid", DMG_PROCESS_PID(run->holder.process));
		json_set_format(finding, "process.name", "%.*s", DMG_NAME_TEXT, run->holder.name);
		json_set_number(finding, "process.uid", run->holder.uid);
	}
	return finding;
}

static int add_findings(struct daemon *daemon, enum monitor_iterator table, json_object *reply)
{
	auto_free void *output = NULL;
	size_t size = 0;
	int err = monitor_iterate(daemon->monitor, table, &output, &size);
	struct dmg_dangling *all = output;
	size_t count = size / sizeof(*all);

	if (err || !count)
		return err;
	qsort(all, count, sizeof(*all), by_place);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && continues(&all[end], &all[end - 1]);)
			end++;
		if (json_length(json_at(reply, "findings")) < MAX_FINDINGS)
			json_append(reply, "findings", describe(daemon, &all[first], end - first));
		else
			json_set_number(reply, "unlisted",
					json_number_at(reply, "unlisted") + end - first);
	}
	return 0;
}

json_object *daemon_dangling(struct daemon *daemon)
{
	auto_json json_object *reply = json_object_new_object();

	json_set(reply, "findings", json_object_new_array());
	if (add_findings(daemon, ITERATE_DANGLING, reply) ||
	    add_findings(daemon, ITERATE_DANGLING_RESERVE, reply))
		return NULL;
	return json_object_get(reply);
}
