// SPDX-License-Identifier: GPL-2.0
#include "audit/pages.h"

#include <string.h>

#include "alert/actor.h"
#include "audit/devices.h"
#include "audit/progress.h"
#include "audit/scan.h"
#include "base/cgroup_path.h"
#include "base/control_socket.h"
#include "base/text.h"
#include "base/util.h"

#define KERNEL_MINOR_BITS 20

static bool is_new_process(const struct address_space *space, size_t task)
{
	return !task || space->tasks[task].process != space->tasks[task - 1].process;
}

/* The holder is NULL if the process has exited since its pages were confirmed. */
static void add_process(json_object *finding, const struct address_space *space,
			const struct dmg_actor *holder)
{
	uint64_t process = holder ? holder->process : space->tasks->process;
	char path[ACTOR_PATH_TEXT];
	char container[CONTAINER_ID_TEXT];

	json_set_number(finding, "process.pid", DMG_PROCESS_PID(process));
	for (size_t i = space->tasks_gone; i < space->task_count; i++)
		if (is_new_process(space, i) && space->tasks[i].process != process)
			json_append(
				finding, "shared_with",
				json_object_new_int64(DMG_PROCESS_PID(space->tasks[i].process)));
	if (!holder)
		return;
	json_set_format(finding, "process.name", "%.*s", DMG_NAME_TEXT, holder->name);
	json_set_number(finding, "process.uid", holder->uid);

	bool has_root = actor_cgroup_path(holder, path);

	json_set_text(finding, "process.cgroup", path);
	if (has_root && cgroup_container_id(path, container))
		json_set_text(finding, "process.container_id", container);
}

/* The kernel's name for a device, since a process may have opened it under any other. */
static bool add_device_node(json_object *finding, const char *number)
{
	char line[256];

	snprintf(line, sizeof(line), "/sys/dev/char/%s/uevent", number);

	auto_fclose FILE *properties = fopen(line, "re");

	while (properties && fgets(line, sizeof(line), properties)) {
		line[strcspn(line, "\n")] = '\0';
		if (strstr(line, "DEVNAME=") == line) {
			json_set_format(finding, "device", "/dev/%s", line + strlen("DEVNAME="));
			return true;
		}
	}
	return false;
}

static void add_device(json_object *finding, const struct dmg_audit_vma *vma)
{
	if (vma->is_device)
		json_set_format(finding, "device_number", "%u:%u", vma->device >> KERNEL_MINOR_BITS,
				vma->device & ((1U << KERNEL_MINOR_BITS) - 1));
	if (vma->filesystem[0] &&
	    !(vma->is_device && add_device_node(finding, json_text_at(finding, "device_number"))))
		json_set_format(finding, "device", "%s:%s", vma->filesystem, vma->file);
	if (vma->module[0])
		json_set_text(finding, "module", vma->module);
}

/* Returns how many of the suspects, from this one on, the finding covers. */
static size_t add_finding(json_object *report, const struct scan *scan, struct address_space *space,
			  size_t index)
{
	struct dmg_audit *shared = scan->program.shared;
	const struct suspect *first = &space->suspects[index];
	json_object *finding = json_object_new_object();

	shared->suspect = first->seen;

	bool described = scan_run_in_space(scan, space, DMG_AUDIT_DESCRIBE) == DMG_AUDIT_DONE;
	size_t pages =
		suspects_describe(finding, DMG_DOMAIN_CPU, first, space->suspect_count - index,
				  described ? shared->vma.end : 0);

	add_process(finding, space, described ? &shared->holder : NULL);
	if (described)
		add_device(finding, &shared->vma);
	json_append(report, "findings", finding);
	return pages;
}

static void add_findings(struct outcome *outcome, const struct scan *scan)
{
	size_t unlisted = scan->suspects_over_limit;

	for (size_t i = 0; i < scan->space_count; i++) {
		struct address_space *space = &scan->spaces[i];
		size_t listed = 0;

		for (int n = 0; n < MAX_FINDINGS_OF_SPACE && listed < space->suspect_count; n++)
			listed += add_finding(outcome->report, scan, space, listed);
		unlisted += space->suspect_count - listed;
	}
	outcome->has_findings |= scan->suspects_kept != 0;
	if (scan->suspects_unconfirmed)
		outcome_add_gap(
			outcome, "unconfirmed",
			"%zu pages seemed to dangle, but their processes, such as %u, ended before that was confirmed: audit again, or use --watch",
			scan->suspects_unconfirmed, scan->unconfirmed_pid);
	if (unlisted)
		outcome_add_gap(outcome, "too_many",
				"%zu further suspect pages are not listed, as they are too many",
				unlisted);
}

static void add_examined(json_object *report, const struct scan *scan)
{
	const struct dmg_audit_totals *totals = &scan->program.shared->totals;
	size_t processes = 0;

	for (size_t i = 0; i < scan->space_count; i++)
		for (size_t task = 0; task < scan->spaces[i].task_count; task++)
			processes += is_new_process(&scan->spaces[i], task);
	json_set_number(report, "examined.processes", processes);
	json_set_number(report, "examined.address_spaces", scan->space_count);
	json_set_number(report, "examined.pages", totals->pages);
	json_set_number(report, "examined.raw_pages", totals->raw_pages);
	json_set_number(report, "examined.device_pages", totals->device_pages);
	json_set_number(report, "examined.ended_meanwhile", scan->spaces_ended);
	json_set_number(report, "examined.dismissed", scan->suspects_dismissed);
}

/* Only a running daemon knows the pools and GPU tables. Returns whether one answered. */
static bool add_findings_of_daemon(struct outcome *outcome)
{
	auto_close int daemon = control_connect(CONTROL_DANGLING);

	if (daemon < 0)
		return false;

	auto_json json_object *reply = json_object_from_fd(daemon);
	json_object *findings = json_at(reply, "findings");

	if (!findings) {
		outcome_add_gap(
			outcome, "daemon",
			"dmguardd does not say what dangles in pools and GPU tables: see whether it is stopped or stuck");
		return false;
	}
	for (size_t i = 0; i < json_length(findings); i++)
		json_append(outcome->report, "findings",
			    json_object_get(json_object_array_get_idx(findings, i)));
	outcome->has_findings |= json_length(findings) != 0;
	if (json_number_at(reply, "unlisted"))
		outcome_add_gap(
			outcome, "too_many",
			"%s further pages that dmguardd knows of are not listed, as they are too many",
			json_text_at(reply, "unlisted"));
	return true;
}

static void add_limits(struct outcome *outcome, const struct scan *scan, bool asked_daemon)
{
	const struct dmg_audit_totals *totals = &scan->program.shared->totals;
	char message[128];

	outcome_add_limit(
		outcome, "device_tables",
		asked_daemon ?
			"GPU tables without a profile, and IOMMU domains without a device" :
			"the tables of GPUs and VMs, and IOMMU domains without a device; dmguardd and `dmguard audit --watch` see their changes");
	outcome_add_limit(
		outcome, "no_history",
		asked_daemon ?
			"whether a page lies in a pool without a profile, or has gone to an owner that leaves no mark on it" :
			"whether a page lies in a driver's pool, or has gone to an owner that leaves no mark on it");
	snprintf(message, sizeof(message), "%llu mapped pages of device memory",
		 totals->device_pages);
	if (totals->device_pages)
		outcome_add_limit(outcome, "device_memory", message);
	snprintf(message, sizeof(message), "%zu address spaces that ended during the audit",
		 scan->spaces_ended);
	if (scan->spaces_ended)
		outcome_add_limit(outcome, "ended", message);
}

void pages_audit(struct outcome *outcome, const char *btf_path)
{
	auto_scan struct scan scan;
	struct error error;
	int err = scan_run(&scan, btf_path, &error);

	progress_clear();
	if (err) {
		outcome_add_gap(outcome, "cannot_audit", "%s", error.text);
		return;
	}
	add_examined(outcome->report, &scan);
	add_findings(outcome, &scan);
	add_limits(outcome, &scan, add_findings_of_daemon(outcome));
	devices_audit(outcome, &scan.program);
}
