// SPDX-License-Identifier: GPL-2.0
#include "drivers.h"

#include <malloc.h>
#include <string.h>

#include "driver_programs.h"
#include "log.h"
#include "text.h"
#include "util.h"

const char *watch_loss(const struct watch *watch)
{
	if (watch->state == PROFILE_IS_REFUSED)
		return PROFILE_REFUSED;
	return watch->slot && watch->slot->ungated.text[0] ? PROFILE_UNGATED : NULL;
}

static json_object *begin_record(const struct drivers *drivers, const struct watch *watch,
				 const char *kind, const char *cause)
{
	json_object *record =
		journal_begin(drivers->journal, kind,
			      strcmp(kind, "coverage-lost") ? SEVERITY_LOW : SEVERITY_MEDIUM, 0);

	json_set_text(record, "dmguard.profile", watch->entry->profile.name);
	if (cause)
		json_set_text(record, "dmguard.cause", cause);
	return record;
}

static void report_loss(const struct drivers *drivers, const struct watch *watch,
			const char *reason)
{
	json_object *record = begin_record(drivers, watch, "coverage-lost", watch_loss(watch));

	json_set_format(record, "message", "coverage lost: profile %s%s: %s",
			watch->entry->profile.name, watch->slot ? "" : " is refused", reason);
	journal_write(drivers->journal, record);
}

static void report_change(const struct drivers *drivers, const struct watch *watch,
			  const char *kind, const char *cause, const char *what)
{
	json_object *record = begin_record(drivers, watch, kind, cause);

	json_set_format(record, "message", "profile %s %s", watch->entry->profile.name, what);
	journal_write(drivers->journal, record);
}

static void refuse_profile(const struct drivers *drivers, struct watch *watch, const char *reason)
{
	watch->state = PROFILE_IS_REFUSED;
	watch->reason = strdup(reason);
	report_loss(drivers, watch, reason);
}

static uint64_t instance_of(const struct profile *profile)
{
	bool is_wanted = !json_flag_at(profile->root, "needs_driver");

	for (size_t i = 0; !is_wanted && profile_driver(profile, i); i++)
		is_wanted = module_instance(profile_driver(profile, i));
	return is_wanted && profile->module ? module_instance(profile->module) : is_wanted;
}

static void release_slot(struct drivers *drivers, struct watch *watch)
{
	if (!watch->slot)
		return;
	watch->missed += slot_unsettled_losses(watch->slot);
	slot_detach(watch->slot);
	drivers->by_slot[watch->slot->number] = NULL;
	free(watch->slot);
	watch->slot = NULL;
}

static void let_go(struct drivers *drivers, struct watch *watch)
{
	const char *cause = watch_loss(watch);

	release_slot(drivers, watch);
	if (watch->state == PROFILE_IS_LIVE)
		report_change(drivers, watch, "profile-detached", NULL, "has gone with its driver");
	if (cause)
		report_change(drivers, watch, "coverage-restored", cause,
			      "is missed no longer, since its driver has gone");
	free(watch->reason);
	watch->reason = NULL;
	watch->state = PROFILE_IS_WAITING;
}

static int compile(const struct drivers *drivers, const struct profile *profile,
		   struct kernel *kernel, struct rules *rules, struct obstacle *obstacle)
{
	struct btf *btf = NULL;
	int error = kernel->btf ? 0 : kernel_open_btf(kernel, drivers->btf_path, obstacle);

	error = error ?:
			module_open_btf(profile->module, drivers->btfs, kernel->btf, &btf,
					obstacle);
	error = error ?: profile_compile(profile, btf, rules, obstacle);
	module_close_btf(btf, kernel->btf);
	return error;
}

static int attach(struct drivers *drivers, struct watch *watch, struct kernel *kernel,
		  struct obstacle *obstacle)
{
	const struct profile *profile = &watch->entry->profile;
	bool is_loadable = profile->module && !module_is_built_in(profile->module);
	struct module_name module = module_name(profile->module ?: "");
	auto_free struct profile_slot *slot = calloc(1, sizeof(*slot));

	if (!slot)
		return refuse(obstacle, "out of memory");
	slot->monitor = drivers->monitor;
	while (drivers->by_slot[slot->number])
		if (++slot->number == DMG_PROFILE_SLOTS)
			return refuse(obstacle,
				      "%d profiles are attached already: disable one in the policy",
				      DMG_PROFILE_SLOTS);

	int error = compile(drivers, profile, kernel, &slot->rules, obstacle);

	error = error ?: driver_programs_load(drivers->monitor, obstacle);
	error = error ?:
			slot_attach(slot, is_loadable ? module.text : NULL,
				    profile->flags | (watch->enforces ? DMG_PROFILE_ENFORCES : 0),
				    obstacle);
	if (error)
		return error;
	drivers->by_slot[slot->number] = watch;
	watch->slot = slot;
	slot = NULL;
	return 0;
}

static void take_up(struct drivers *drivers, struct watch *watch, struct kernel *kernel)
{
	struct obstacle obstacle;
	int error = attach(drivers, watch, kernel, &obstacle);

	/* The rules may be for a module that has gone meanwhile. Its going has rung the bell. */
	if (instance_of(&watch->entry->profile) != watch->instance) {
		release_slot(drivers, watch);
		watch->instance = 0;
	} else if (error) {
		refuse_profile(drivers, watch, obstacle.text);
	} else {
		watch->state = PROFILE_IS_LIVE;
		report_change(drivers, watch, "profile-attached", NULL,
			      watch->enforces ? "is attached" : "is attached, and only reports");
		if (watch_loss(watch))
			report_loss(drivers, watch, watch->slot->ungated.text);
	}
}

void drivers_update(struct drivers *drivers)
{
	struct kernel kernel = {};

	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];

		if (watch->state == PROFILE_IS_DISABLED || !watch->entry->profile.root)
			continue;

		uint64_t instance = instance_of(&watch->entry->profile);

		if (instance == watch->instance)
			continue;
		let_go(drivers, watch);
		watch->instance = instance;
		if (instance)
			take_up(drivers, watch, &kernel);
	}
	kernel_close(&kernel);
	/* Loading takes far more memory than running. */
	malloc_trim(0);
}

static void warn_of_unknown_names(const struct drivers *drivers, const char *names)
{
	auto_free char *copy = strdup(names);

	for (char *rest = copy, *name; (name = strsep(&rest, " ")) && *name;)
		if (!library_find(&drivers->library, name))
			log_line("the policy names a profile %s, but there is none", name);
}

int drivers_start(struct drivers *drivers, const struct profile_options *options,
		  const struct policy *policy)
{
	int error =
		library_open(&drivers->library) ?: driver_programs_watch_modules(drivers->monitor);

	if (error)
		return fail(error, "cannot watch for drivers: %s", strerror(-error));
	drivers->btfs = &options->btfs;
	for (size_t i = 0; i < options->count; i++)
		library_add_file(&drivers->library, options->files[i]);
	warn_of_unknown_names(drivers, policy->enforced_profiles);
	warn_of_unknown_names(drivers, policy->disabled_profiles);
	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];
		const struct library_entry *entry = drivers->library.entries[i];

		watch->entry = entry;
		watch->enforces =
			entry->profile.proof == PROVED_BY_RUNNING ||
			text_has_word(policy->enforced_profiles, " ", entry->profile.name);
		if (!entry->profile.root)
			refuse_profile(drivers, watch, entry->fault.text);
		else if (text_has_word(policy->disabled_profiles, " ", entry->profile.name))
			watch->state = PROFILE_IS_DISABLED;
	}
	drivers_update(drivers);
	return 0;
}

void drivers_free(struct drivers *drivers)
{
	for (size_t i = 0; i < drivers->library.count; i++) {
		release_slot(drivers, &drivers->watches[i]);
		free(drivers->watches[i].reason);
	}
	library_close(&drivers->library);
}

uint64_t drivers_missed_events(const struct drivers *drivers)
{
	uint64_t missed = 0;

	for (size_t i = 0; i < drivers->library.count; i++) {
		const struct watch *watch = &drivers->watches[i];

		missed += watch->missed + (watch->slot ? slot_unsettled_losses(watch->slot) : 0);
	}
	return missed;
}

void drivers_make_up_for_misses(struct drivers *drivers)
{
	for (size_t slot = 0; slot < DMG_PROFILE_SLOTS; slot++) {
		struct watch *watch = drivers->by_slot[slot];

		if (watch && slot_unsettled_losses(watch->slot))
			watch->missed += slot_begin_anew(watch->slot);
	}
}

const struct watch *drivers_in_slot(const struct drivers *drivers, uint32_t slot)
{
	return slot < DMG_PROFILE_SLOTS ? drivers->by_slot[slot] : NULL;
}

bool drivers_watch_function(const struct drivers *drivers, const char *function)
{
	for (size_t slot = 0; slot < DMG_PROFILE_SLOTS; slot++) {
		const struct watch *watch = drivers->by_slot[slot];
		const struct rule *rule = watch ? rules_find(&watch->slot->rules, function) : NULL;

		if (rule && rule_can_be_refused(rule))
			return true;
	}
	return false;
}
