// SPDX-License-Identifier: GPL-2.0
#include "drivers/gpu_status.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "kernel/iommu_groups.h"
#include "kernel/sysfs.h"

#define PCI_DISPLAY_CLASS "0x03"

static const char *const state_names[] = {
	[PROFILE_IS_WAITING] = "waiting",
	[PROFILE_IS_LIVE] = "live",
	[PROFILE_IS_REFUSED] = "refused",
	[PROFILE_IS_DISABLED] = "disabled",
};

static const char *reason_of(const struct watch *watch)
{
	return watch->slot && watch_loss(watch) ? pinned_slot(watch->slot)->ungated.text :
						  watch->reason;
}

void status_add_profiles(json_object *status, const struct drivers *drivers)
{
	json_set(status, "profiles", json_object_new_array());
	for (size_t i = 0; i < drivers->library.count; i++) {
		const struct watch *watch = &drivers->watches[i];
		json_object *description = library_describe(watch->entry);

		json_set_text(description, "state", state_names[watch->state]);
		json_set_flag(description, "enforces", watch->enforces);
		if (reason_of(watch))
			json_set_text(description, "reason", reason_of(watch));
		json_set_number(description, "attachments", watch->attachments);
		json_set_flag(description, "late", watch->is_late);
		json_set(description, "functions", watch_functions(watch));
		json_append(status, "profiles", description);
	}
}

static void add_coverage(json_object *gpu, bool is_covered, const char *what, const char *why_not)
{
	char text[1024];

	snprintf(text, sizeof(text), "%s%s%s", what, is_covered ? "" : ": ",
		 is_covered ? "" : why_not);
	json_append(gpu, is_covered ? "covered" : "not_covered", json_text(text));
}

static bool serves(const struct profile *profile, const char *module)
{
	for (size_t i = 0; profile->root && profile_driver(profile, i); i++)
		if (!strcmp(module_name(profile_driver(profile, i)).text, module))
			return true;
	return false;
}

static void add_profile_coverage(json_object *gpu, const struct drivers *drivers,
				 const char *module)
{
	bool pool = false;
	bool tables = false;

	for (size_t i = 0; i < drivers->library.count; i++) {
		const struct watch *watch = &drivers->watches[i];
		const struct profile *profile = &watch->entry->profile;

		if (!serves(profile, module))
			continue;
		if (watch->state != PROFILE_IS_LIVE || reason_of(watch))
			add_coverage(gpu, false, profile->name,
				     reason_of(watch) ?: state_names[watch->state]);
		if (!watch->slot)
			continue;
		json_append(gpu, "profiles", json_text(profile->name));
		pool |= rules_have(&watch->slot->rules, DMG_RULE_FREE);
		tables |= rules_have(&watch->slot->rules, DMG_RULE_MAP);
		if (watch->is_late)
			add_coverage(gpu, false, profile->name,
				     "a process has had the driver open since before it attached");
		if (!watch->enforces)
			add_coverage(
				gpu, false, profile->name,
				"it lacks \"proof\": \"run\", so it only reports unless the policy has it in profiles.enforce");
		json_append_texts(gpu, "not_covered", json_at(profile->root, "not_covered"));
	}
	add_coverage(gpu, pool, "the driver's pool", "no attached profile names one");
	add_coverage(gpu, tables, "GPU tables", "no attached profile names any");
}

static void add_gpu(json_object *status, const struct drivers *drivers, const char *link)
{
	const struct hook_plan *plan = monitor_hooks(drivers->monitor);
	json_object *gpus = json_at(status, "gpus");
	char device[PATH_MAX];

	if (!realpath(link, device))
		return;
	/* Skip a GPU that is listed already, and the parent device of one that is. */
	for (size_t i = 0; i < json_length(gpus); i++) {
		const char *known = json_text_at(json_object_array_get_idx(gpus, i), "path");

		if (!strncmp(known, device, strlen(device)) && strchr("/", known[strlen(device)]))
			return;
	}

	json_object *gpu = json_object_new_object();
	struct sysfs_text module = sysfs_link_name(device, "driver/module");
	bool translated = iommu_translates(device);
	enum hook_state unmap = plan->all[DMG_HOOK_IOMMU_UNMAP].state;

	if (!module.text[0])
		module = sysfs_link_name(device, "driver");
	json_set_text(gpu, "device", strrchr(device, '/') + 1);
	json_set_text(gpu, "path", device);
	json_set_text(gpu, "driver", module.text[0] ? module.text : "none");
	json_set(gpu, "profiles", json_object_new_array());
	json_set(gpu, "covered", json_object_new_array());
	json_set(gpu, "not_covered", json_object_new_array());
	add_coverage(gpu, !plan_vital_gap(plan, GROUP_CPU), "CPU mappings", "a hook is missing");
	add_coverage(gpu, translated && (unmap == HOOK_LIVE || unmap == HOOK_GATED),
		     "IOMMU mappings",
		     translated ? "a hook is missing" : "no IOMMU translates its DMA");
	add_profile_coverage(gpu, drivers, module.text);
	json_append(status, "gpus", gpu);
}

/*
 * Adds the device whose sysfs folder has a file that matches the pattern. With `text`, the file
 * must also start with that.
 */
static void add_matches(json_object *status, const struct drivers *drivers, const char *pattern,
			const char *text)
{
	glob_t found = {};

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char line[32];

		if (text && (!text_read_line(found.gl_pathv[i], line, sizeof(line)) ||
			     strncmp(line, text, strlen(text)) != 0))
			continue;
		*strrchr(found.gl_pathv[i], '/') = '\0';
		add_gpu(status, drivers, found.gl_pathv[i]);
	}
	globfree(&found);
}

void status_add_gpus(json_object *status, const struct drivers *drivers)
{
	json_set(status, "gpus", json_object_new_array());
	for (size_t i = 0; i < drivers->library.count; i++) {
		const struct profile *profile = &drivers->watches[i].entry->profile;
		char pattern[PATH_MAX];

		for (size_t n = 0; profile->root && profile_driver(profile, n); n++) {
			snprintf(pattern, sizeof(pattern), "/sys/module/%s/drivers/*/*/driver",
				 module_name(profile_driver(profile, n)).text);
			add_matches(status, drivers, pattern, NULL);
		}
	}
	add_matches(status, drivers, "/sys/class/drm/renderD*/device/uevent", NULL);
	add_matches(status, drivers, "/sys/bus/pci/devices/*/class", PCI_DISPLAY_CLASS);
}
