// SPDX-License-Identifier: GPL-2.0
#include "report.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "alert/actor.h"
#include "alert/build_id.h"
#include "alert/stack.h"
#include "base/cgroup_path.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"
#include "kernel/iommu_groups.h"
#include "monitor/policy_table.h"

static json_object *actor_to_json(const struct dmg_actor *actor)
{
	json_object *object = json_object_new_object();
	char path[ACTOR_PATH_TEXT];
	char container[65];
	char pod[37];

	json_set_number(object, "pid", DMG_PROCESS_PID(actor->process));
	json_set_number(object, "uid", actor->uid);
	/* For a device mapping that was made long ago, only the pid and uid may be known. */
	if (!actor->cgroup_id)
		return object;
	json_set_format(object, "name", "%.*s", DMG_NAME_TEXT, actor->name);

	bool has_root = actor_cgroup_path(actor, path);

	json_set_text(object, "cgroup", path);
	if (has_root && cgroup_container_id(path, container))
		json_set_text(object, "container_id", container);
	if (has_root && cgroup_pod_uid(path, pod))
		json_set_text(object, "pod_uid", pod);
	return object;
}

static void copy_field(json_object *record, const char *path, json_object *from, const char *key)
{
	if (json_at(from, key))
		json_set_text(record, path, json_text_at(from, key));
}

/* The ECS fields name the holder or, if there is none, the task that was running. */
static void add_processes(json_object *record, const struct dmg_violation_event *event)
{
	const char *role =
		event->violation.kind == DMG_FREE_BEFORE_UNMAP ? "dmguard.freer" : "dmguard.mapper";
	json_object *running = json_set(record, role, actor_to_json(&event->actor));
	/* A walk may find a violation whose event no hook has seen. */
	bool is_known = event->actor.process || event->context != DMG_CONTEXT_TASK;
	json_object *main_one =
		event->context == DMG_CONTEXT_INTERRUPT || !is_known ? NULL : running;

	if (is_known)
		json_set_text(running, "context", context_names[event->context]);
	if (event->holder.process)
		main_one = json_set(record, "dmguard.holder", actor_to_json(&event->holder));
	if (!main_one)
		return;
	json_set_number(record, "process.pid", json_number_at(main_one, "pid"));
	copy_field(record, "process.name", main_one, "name");
	copy_field(record, "user.id", main_one, "uid");
	copy_field(record, "container.id", main_one, "container_id");
	if (!json_at(main_one, "pod_uid"))
		return;
	json_set_text(record, "orchestrator.type", "kubernetes");
	json_set_text(record, "orchestrator.resource.type", "pod");
	copy_field(record, "orchestrator.resource.id", main_one, "pod_uid");
	copy_field(record, "kubernetes.pod.uid", main_one, "pod_uid");
}

static void add_stack(json_object *record, const char *path, struct stack stack, bool addresses)
{
	for (size_t i = 0; i < stack.depth; i++) {
		const struct dmg_frame *frame = &stack.frames[i];
		/* For a frame without a symbol the kernel prints the address. */
		const char *name = strncmp(frame->text, "0x", 2) ? frame->text : "(no symbol)";
		char text[DMG_FRAME_TEXT + 32];

		if (stack_frame_is_a_hooks(stack, i))
			continue;
		if (addresses)
			snprintf(text, sizeof(text), "%s at 0x%llx", name, frame->address);
		else
			snprintf(text, sizeof(text), "%s", name);
		json_append(record, path, json_text(text));
	}
}

static void add_guilty(json_object *record, const struct site *site)
{
	static const char *const version_files[] = { "version", "srcversion" };
	char version[128] = "";

	if (!site->function[0])
		return;
	json_set_text(record, "dmguard.guilty.function", site->function);
	json_set_text(record, "dmguard.guilty.module", site->module[0] ? site->module : "kernel");
	for (size_t i = 0; site->module[0] && !version[0] && i < ARRAY_SIZE(version_files); i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "/sys/module/%s/%s", site->module, version_files[i]);
		text_read_line(path, version, sizeof(version));
	}
	/* Code without a version of its own is taken to ship with the kernel. */
	json_set_text(record, "dmguard.guilty.version",
		      version[0] ? version : json_text_at(record, "host.os.kernel"));
}

static void add_mapper(json_object *record, const struct site *site)
{
	if (!site->function[0])
		return;
	json_set_text(record, "dmguard.mapped_by.function", site->function);
	json_set_text(record, "dmguard.mapped_by.module",
		      site->module[0] ? site->module : "kernel");
}

/* The device whose table had the mapping, or NULL. The caller puts it. */
static json_object *device_of(const struct dmg_violation *violation)
{
	auto_json json_object *devices = json_object_new_array();

	if (violation->group)
		iommu_group_list_devices(devices, violation->group - 1);
	return json_object_get(iommu_likeliest_device(devices));
}

static void add_page(json_object *record, const struct dmg_violation *violation,
		     bool kernel_addresses)
{
	json_set_format(record, "dmguard.pfn", "0x%llx", violation->mapping.pfn);
	json_set_number(record, "dmguard.order", violation->order);
	json_set_number(record, "dmguard.pages", violation->pages);
	if (violation->kind == DMG_MAP_AFTER_FREE)
		json_set_text(record, "dmguard.page_state",
			      page_state_names[violation->page_state]);
	json_set_text(record, "dmguard.domain", domain_names[violation->mapping.domain]);
	json_set_text(record, "dmguard.mapping", violation->ordinary ? "ordinary" : "raw");
	if (violation->located &&
	    (kernel_addresses || violation->mapping.domain != DMG_DOMAIN_KERNEL))
		json_set_format(record, "dmguard.address", "0x%llx", violation->mapping.address);
	json_set_flag(record, "dmguard.confirmed", violation->confirmed);
}

static void add_response(json_object *record, const struct dmg_violation *violation)
{
	json_set_text(record, "dmguard.mode", mode_names[violation->mode]);
	json_set_text(record, "dmguard.response", response_names[violation->response]);
	if (violation->response != DMG_REPORTED)
		json_object_array_put_idx(json_at(record, "event.type"), 0, json_text("denied"));
	json_set(record, "dmguard.holders", json_object_new_array());
	for (uint32_t i = 0; i < violation->holder_count; i++)
		json_append(record, "dmguard.holders",
			    json_object_new_int64(violation->holders[i]));
	json_set_flag(record, "dmguard.holders_killed",
		      violation->killing && violation->holder_count);
	if (violation->spared)
		json_set_text(record, "dmguard.spared", spared_names[violation->spared]);
}

/* Names the profile of the page's pool, or else that of the GPU table. */
static void add_profile(json_object *record, const struct dmg_violation *violation,
			const struct pinned_slot *slots)
{
	uint32_t slot = violation->profile ? violation->profile - 1U :
					     DMG_SPACE_PROFILE(violation->mapping.space);
	bool has_profile = violation->profile || violation->mapping.domain == DMG_DOMAIN_GPU;

	if (violation->kind == DMG_FREE_BEFORE_UNMAP)
		json_set_text(record, "dmguard.freed_to",
			      violation->profile ? "pool" : "allocator");
	if (has_profile && slot < DMG_PROFILE_SLOTS && slots[slot].epoch)
		json_set_text(record, "dmguard.profile", slots[slot].name);
}

static void add_rule(json_object *record, const struct dmg_violation *violation)
{
	static const char *const rules[] = {
		[DMG_UNPROVED] = "unproved-profile", [DMG_CLOSING] = "closing-table",
		[DMG_DOUBTFUL] = "unproved-profile", [DMG_BRIEF] = "brief-mapping",
		[DMG_STOPPED] = "stopped-device",
	};

	if (violation->report_only && violation->report_only < ARRAY_SIZE(rules))
		json_set_text(record, "dmguard.rule", rules[violation->report_only]);
}

static enum severity severity_of(const struct dmg_violation *violation)
{
	if (violation->report_only == DMG_CLOSING || violation->report_only >= DMG_BRIEF)
		return SEVERITY_LOW;
	return violation->confirmed && !violation->report_only ? SEVERITY_HIGH : SEVERITY_MEDIUM;
}

static void add_message(json_object *record, const struct dmg_violation *violation)
{
	static const char *const tables[DMG_DOMAIN_COUNT] = { "CPU", "IOMMU", "GPU", "kernel",
							      "VM" };
	const char *function = json_text_at(record, "dmguard.guilty.function");
	const char *mapper = json_text_at(record, "dmguard.mapped_by.function");

	json_set_format(record, "message", "%s in %s: page 0x%llx %s the %s (%s)",
			kind_names[violation->kind], *function ? function : "an unknown function",
			violation->mapping.pfn,
			violation->kind == DMG_FREE_BEFORE_UNMAP ? "freed while mapped by" :
								   "mapped after its free by",
			tables[violation->mapping.domain], response_names[violation->response]);
	if (*mapper && strcmp(mapper, function) != 0)
		json_set_format(record, "message", "%s, from a map in %s",
				json_text_at(record, "message"), mapper);
	if (violation->report_only >= DMG_BRIEF)
		json_set_format(record, "message", "%s; harmless, since %s",
				json_text_at(record, "message"),
				violation->report_only == DMG_BRIEF ?
					"the unmap followed at once" :
					"this driver stops its device first");
}

static bool is_profiled(const struct site *site, const void *context)
{
	const struct pinned_slot *slots = context;
	uint64_t function = hash_text(FNV_SEED, site->function);

	for (size_t slot = 0; slot < DMG_PROFILE_SLOTS; slot++)
		for (size_t rule = 0; slots[slot].epoch && rule < DMG_PROFILE_RULES; rule++)
			if (slots[slot].refusable[rule] == function)
				return true;
	return false;
}

static void name_event(const struct reporter *reporter, uint64_t serial, char id[EVENT_ID_TEXT])
{
	snprintf(id, EVENT_ID_TEXT, "%016" PRIx64 "-%" PRIu64, reporter->event_prefix, serial);
}

static struct stack free_stack_of(const struct dmg_violation_event *event)
{
	return stack_without_tracing(event->free_stack, event->free_frames);
}

static struct stack map_stack_of(const struct dmg_violation_event *event)
{
	return stack_without_tracing(event->map_stack, event->map_frames);
}

static struct blame blame_for(const struct reporter *reporter,
			      const struct dmg_violation_event *event, json_object *device)
{
	const struct dmg_violation *violation = &event->violation;
	/* In a map-after-free the earlier free was legitimate, so only the map stack is blamed. */
	struct stack guilty_free =
		violation->kind == DMG_FREE_BEFORE_UNMAP ? free_stack_of(event) : (struct stack){};

	if (!violation->profile)
		guilty_free = stack_past_allocator(guilty_free);
	return stack_blame(kind_names[violation->kind], domain_names[violation->mapping.domain],
			   stack_past(guilty_free, is_profiled, reporter->slots),
			   stack_past(map_stack_of(event), is_profiled, reporter->slots),
			   json_text_at(device, "module"));
}

static json_object *alert_of(struct reporter *reporter, const struct dmg_violation_event *event,
			     const struct blame *blame, json_object *device)
{
	const struct dmg_violation *violation = &event->violation;
	bool addresses = reporter->policy->kernel_addresses;
	json_object *record = output_begin(reporter->output, kind_names[violation->kind],
					   severity_of(violation), event->boot_time_ns);

	json_set_text(record, "event.kind", "alert");
	json_set_format(record, "dmguard.fingerprint", "%016" PRIx64, blame->fingerprint);
	json_set_number(record, "dmguard.cpu", event->cpu);
	add_page(record, violation, addresses);
	add_response(record, violation);
	add_profile(record, violation, reporter->slots);
	add_rule(record, violation);
	add_guilty(record, &blame->guilty);
	add_mapper(record, &blame->mapper);
	if (device)
		json_set(record, "dmguard.device", json_object_get(device));
	add_processes(record, event);
	add_stack(record, "dmguard.alloc_stack",
		  stack_without_tracing(event->alloc_stack, event->alloc_frames), addresses);
	add_stack(record, "dmguard.free_stack", free_stack_of(event), addresses);
	add_stack(record, "dmguard.map_stack", map_stack_of(event), addresses);
	build_ids_add(record);
	add_message(record, violation);
	return record;
}

void report_draft(struct reporter *reporter, const struct dmg_violation_event *event)
{
	auto_json json_object *device = device_of(&event->violation);
	struct blame blame = blame_for(reporter, event, device);
	json_object *record = alert_of(reporter, event, &blame, device);
	char id[EVENT_ID_TEXT];

	name_event(reporter, event->serial, id);
	json_set_text(record, "event.id", id);
	output_draft(reporter->output, record);
}

static bool is_excepted(struct reporter *reporter, const struct past_alert *alert, uint64_t hits)
{
	if (!reporter->monitor ||
	    !policy_table_excepts(reporter->monitor, alert->fingerprint, hits))
		return false;
	if (!alert->is_habit)
		monitor_state(reporter->monitor)->excepted_by_daemon += hits;
	return true;
}

void report_violation(struct reporter *reporter, const struct dmg_violation_event *event)
{
	const struct dmg_violation *violation = &event->violation;
	auto_json json_object *device = device_of(&event->violation);
	struct blame blame = blame_for(reporter, event, device);
	struct past_alert alert = {
		.bug = event->bug,
		.process = event->process,
		.signature = hash_text(blame.signature, response_names[violation->response]) +
			     violation->report_only +
			     (reporter->policy->fold_repeats ? 0 : event->occasion),
		.fingerprint = blame.fingerprint,
		.is_minor = severity_of(violation) == SEVERITY_LOW,
		.is_habit = violation->report_only >= DMG_BRIEF,
	};

	/* What was enforced on is never kept out of the log. */
	if (violation->response == DMG_REPORTED && !violation->killing &&
	    is_excepted(reporter, &alert, 1)) {
		alert_memory_add(reporter->memory, alert);
		return;
	}

	const struct past_alert *same =
		alert_memory_by_signature(reporter->memory, alert.signature, alert.process);

	name_event(reporter, event->serial, alert.id);
	/*
	 * Core mm can free the pages of one violation along different paths, which the monitor
	 * takes for different bugs. Count the later ones under the first alert.
	 */
	if (same && *same->id && strcmp(same->id, alert.id) != 0) {
		struct dmg_counts_event counts = { .serial = event->serial,
						   .bug = alert.bug,
						   .process = alert.process,
						   .pages = violation->pages };

		memcpy(alert.id, same->id, sizeof(alert.id));
		alert_memory_add(reporter->memory, alert);
		report_counts(reporter, &counts);
		return;
	}
	alert_memory_add(reporter->memory, alert);
	output_write_once(reporter->output, alert_of(reporter, event, &blame, device), alert.id);
}

void report_counts(struct reporter *reporter, const struct dmg_counts_event *counts)
{
	const struct past_alert *alert =
		alert_memory_by_bug(reporter->memory, counts->bug, counts->process);

	if (alert && !*alert->id &&
	    is_excepted(reporter, alert, counts->repeats + counts->suppressed))
		return;

	json_object *record =
		output_begin(reporter->output, "repeats",
			     alert && alert->is_minor ? SEVERITY_LOW : SEVERITY_MEDIUM, 0);
	char id[EVENT_ID_TEXT];
	const char *alert_id = alert && *alert->id ? alert->id : NULL;

	if (alert)
		json_set_format(record, "dmguard.fingerprint", "%016" PRIx64, alert->fingerprint);
	if (alert_id)
		json_set_text(record, "dmguard.alert_id", alert_id);
	json_set_number(record, "dmguard.count", counts->repeats);
	json_set_number(record, "dmguard.pages", counts->pages);
	json_set_number(record, "dmguard.suppressed", counts->suppressed);
	if (counts->process)
		json_set_number(record, "process.pid", DMG_PROCESS_PID(counts->process));
	if (counts->suppressed) {
		json_set_format(record, "user.id", "%u", counts->uid);
		json_set_format(record, "message",
				"%llu alerts of one bug from user %u were over the rate limit",
				counts->suppressed, counts->uid);
	} else if (counts->repeats) {
		json_set_format(record, "message", "%llu repeats and %llu more pages of alert %s",
				counts->repeats, counts->pages, alert_id ?: "(no longer known)");
	} else {
		json_set_format(record, "message", "%llu more pages of alert %s", counts->pages,
				alert_id ?: "(no longer known)");
	}
	name_event(reporter, counts->serial, id);
	output_write_once(reporter->output, record, id);
}
