// SPDX-License-Identifier: GPL-2.0
/* The one-shot audit's report, for a person. */
#include "audit/pages.h"

#include <inttypes.h>
#include <string.h>

#include "base/terminal.h"
#include "base/util.h"

static const char *meaning_of(const char *page_state)
{
	static const char *const meanings[][2] = {
		{ "free", "free memory" },
		{ "page-table", "a page table" },
		{ "anonymous", "anonymous memory that it has no claim to" },
		{ "page-cache", "a file's cache that it has no claim to" },
		{ "slab", "a slab of kernel objects" },
		{ "kernel-stack", "a task's kernel stack" },
		{ "pipe", "a pipe's buffer" },
		{ "quarantined", "freed memory, which the gate holds in quarantine" },
		{ "pooled", "memory that has gone back to its driver's pool" },
		{ "live", "freed memory that has a new owner" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (!strcmp(page_state, meanings[i][0]))
			return meanings[i][1];
	return page_state;
}

static void print_field(json_object *finding, const char *label, const char *path)
{
	if (json_at(finding, path))
		print_line("  %-10s %s", label, json_text_at(finding, path));
}

static void print_place(json_object *finding, const char *label)
{
	int64_t pages = json_number_at(finding, "pages");

	print_line("  %-10s %s, %" PRId64 " page%s from pfn %s", label,
		   json_text_at(finding, "address"), pages, pages == 1 ? "" : "s",
		   json_text_at(finding, "pfn"));
}

static void print_device_finding(json_object *finding)
{
	json_object *devices = json_at(finding, "devices");
	const char *name =
		json_at(finding, "device") ? json_text_at(finding, "device") : "(removed)";

	print_styled(STYLE_BAD, "Device %s maps %s", name,
		     meaning_of(json_text_at(finding, "page_state")));
	print_place(finding, "iova");
	print_field(finding, "driver", "driver");
	print_field(finding, "module", "module");
	for (size_t i = 0; i < json_length(devices); i++) {
		json_object *device = json_object_array_get_idx(devices, i);

		if (strcmp(json_text_at(device, "name"), name) != 0)
			print_line("  %-10s %s (%s)", "shared by", json_text_at(device, "name"),
				   json_at(device, "driver") ? json_text_at(device, "driver") :
							       "no driver");
	}
	print_line("%s", "");
}

static void print_finding_of_daemon(json_object *finding)
{
	print_styled(STYLE_BAD, "A table (%s) that dmguardd watches maps %s",
		     json_text_at(finding, "domain"),
		     meaning_of(json_text_at(finding, "page_state")));
	print_place(finding, "address");
	print_field(finding, "profile", "profile");
	print_field(finding, "pid", "process.pid");
	print_field(finding, "process", "process.name");
	print_field(finding, "user", "process.uid");
	print_line("%s", "");
}

static void print_finding(json_object *finding)
{
	int64_t pages = json_number_at(finding, "pages");

	print_styled(STYLE_BAD, "Process %s (%s) maps %s", json_text_at(finding, "process.pid"),
		     json_at(finding, "process.name") ? json_text_at(finding, "process.name") :
							"ended",
		     meaning_of(json_text_at(finding, "page_state")));
	print_line("  %-10s %s, %" PRId64 " %s page%s from pfn %s", "address",
		   json_text_at(finding, "address"), pages, json_text_at(finding, "mapping"),
		   pages == 1 ? "" : "s", json_text_at(finding, "pfn"));
	print_field(finding, "device", "device");
	print_field(finding, "module", "module");
	print_field(finding, "user", "process.uid");
	print_field(finding, "cgroup", "process.cgroup");
	print_field(finding, "shared by", "shared_with");
	print_line("%s", "");
}

void pages_print(const struct outcome *outcome)
{
	json_object *findings = json_at(outcome->report, "findings");
	json_object *examined = json_at(outcome->report, "examined");
	size_t count = json_length(findings);
	int64_t domains = json_number_at(examined, "iommu_domains");
	char of_devices[96] = "";

	if (!examined)
		return;
	if (domains)
		snprintf(of_devices, sizeof(of_devices),
			 ", and in %" PRId64 " IOMMU domain%s, which map%s %" PRId64, domains,
			 domains == 1 ? "" : "s", domains == 1 ? "s" : "",
			 json_number_at(examined, "iommu_pages"));
	for (size_t i = 0; i < count; i++) {
		json_object *finding = json_object_array_get_idx(findings, i);

		if (json_at(finding, "devices"))
			print_device_finding(finding);
		else if (json_at(finding, "profile"))
			print_finding_of_daemon(finding);
		else
			print_finding(finding);
	}
	if (count)
		print_part(STYLE_BAD, "%zu dangling mapping%s", count, count == 1 ? "" : "s");
	else
		print_part(STYLE_GOOD, "No dangling mapping");
	print_line(" in %s processes, which map %s pages, %s of them raw%s.",
		   json_text_at(examined, "processes"), json_text_at(examined, "pages"),
		   json_text_at(examined, "raw_pages"), of_devices);
	outcome_print_limits(outcome);
}
