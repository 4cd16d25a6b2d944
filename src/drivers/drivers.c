// SPDX-License-Identifier: GPL-2.0
#include "drivers/drivers.h"

#include <string.h>

#include "base/json_list.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"
#include "drivers/driver_programs.h"
#include "kernel/footprint.h"

const char *watch_loss(const struct watch *watch)
{
	if (watch->state == PROFILE_IS_REFUSED)
		return PROFILE_REFUSED;
	return watch->slot && watch->enforces && pinned_slot(watch->slot)->ungated.text[0] ?
		       PROFILE_UNGATED :
		       NULL;
}

json_object *watch_functions(const struct watch *watch)
{
	const struct profile_slot *slot = watch->slot;

	if (!slot)
		return json_object_get(watch->past_functions) ?: json_object_new_array();

	json_object *functions = json_object_new_array();

	for (unsigned int i = 0; i < slot->rules.count; i++) {
		const struct rule *rule = &slot->rules.all[i];
		struct dmg_rule_counter counter = slot_counter(slot, i);
		json_object *past = json_item_with(watch->past_functions, "name", rule->function);
		json_object *function = json_object_new_object();

		json_set_text(function, "name", rule->function);
		json_set_text(function, "event", rule_event_names[rule->compiled.event]);
		json_set_text(function, "by", pinned_slot(slot)->gated[i] ? "gate" : "kprobe");
		json_set_number(function, "calls", counter.calls + json_number_at(past, "calls"));
		json_set_number(function, "pages", counter.pages + json_number_at(past, "pages"));
		json_object_array_add(functions, function);
	}
	return functions;
}

static json_object *begin_record(const struct drivers *drivers, const char *profile,
				 const char *kind, const char *cause)
{
	json_object *record =
		output_begin(drivers->output, kind,
			     strcmp(kind, "coverage-lost") ? SEVERITY_LOW : SEVERITY_MEDIUM, 0);

	json_set_text(record, "dmguard.profile", profile);
	if (cause)
		json_set_text(record, "dmguard.cause", cause);
	return record;
}

static void report_loss(const struct drivers *drivers, const struct watch *watch,
			const char *reason)
{
	json_object *record = begin_record(drivers, watch->entry->profile.name, "coverage-lost",
					   watch_loss(watch));

	json_set_format(record, "message", "coverage lost: profile %s%s: %s",
			watch->entry->profile.name, watch->slot ? "" : " is refused", reason);
	output_write(drivers->output, record);
}

static void report_change(const struct drivers *drivers, const char *profile, const char *kind,
			  const char *cause, const char *what)
{
	json_object *record = begin_record(drivers, profile, kind, cause);

	json_set_format(record, "message", "profile %s %s", profile, what);
	output_write(drivers->output, record);
}

static void refuse_profile(const struct drivers *drivers, struct watch *watch, const char *reason)
{
	watch->state = PROFILE_IS_REFUSED;
	watch->reason = strdup(reason);
	report_loss(drivers, watch, reason);
}

static uint64_t load_id_of(const struct profile *profile)
{
	bool is_wanted = !json_flag_at(profile->root, "needs_driver");

	for (size_t i = 0; !is_wanted && profile_driver(profile, i); i++)
		is_wanted = module_load_id(profile_driver(profile, i));
	return is_wanted && profile->module ? module_load_id(profile->module) : is_wanted;
}

static void empty_slot(struct drivers *drivers, struct watch *watch)
{
	if (watch->slot)
		drivers->by_slot[watch->slot->number] = NULL;
	free(watch->slot);
	watch->slot = NULL;
}

static void release_slot(struct drivers *drivers, struct watch *watch)
{
	if (!watch->slot)
		return;

	json_object *functions = watch_functions(watch);

	json_object_put(watch->past_functions);
	watch->past_functions = functions;
	watch->missed += slot_unhandled_losses(watch->slot);
	slot_clear(drivers->monitor, watch->slot->number, NULL);
	empty_slot(drivers, watch);
}

/* Ends the loss of a late profile, unless a process still has what it opened early. */
static void review_lateness(const struct drivers *drivers, struct watch *watch)
{
	if (!watch->slot)
		early_files_free(&watch->early_files);

	bool lasts = watch->early_files.count || watch->early_files.are_unknown;

	if (watch->is_late && !lasts)
		report_change(drivers, watch->entry->profile.name, "coverage-restored",
			      PROFILE_LATE, "now covers all who have its driver open");
	watch->is_late = lasts;
	if (watch->slot)
		slot_state(watch->slot)->is_late = lasts;
}

/* For a profile that has just attached, or whose driver came and went before it could. */
static bool is_late(const struct drivers *drivers, struct watch *watch)
{
	const struct profile *profile = &watch->entry->profile;
	bool was_used = false;

	/* A profile's other drivers can be loaded without its own module. */
	for (size_t i = 0; profile_module(profile, i) && (watch->slot || !i); i++)
		was_used |= module_was_used_early(drivers->monitor, profile_module(profile, i));
	if (watch->slot)
		early_files_find(&watch->early_files, drivers->monitor, profile);
	return was_used || watch->early_files.count || watch->early_files.are_unknown;
}

static void report_late(const struct drivers *drivers, struct watch *watch)
{
	watch->is_late = true;
	report_change(
		drivers, watch->entry->profile.name, "coverage-lost", PROFILE_LATE,
		"was not attached yet when its driver was opened, and knows nothing of what the driver did until then");
	review_lateness(drivers, watch);
}

void drivers_review_late(struct drivers *drivers)
{
	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];

		if (!watch->is_late)
			continue;
		early_files_drop_closed(&watch->early_files, drivers->monitor,
					&watch->entry->profile);
		review_lateness(drivers, watch);
	}
}

bool drivers_are_late(const struct drivers *drivers)
{
	for (size_t i = 0; i < drivers->library.count; i++)
		if (drivers->watches[i].is_late)
			return true;
	return false;
}

static void deactivate(struct drivers *drivers, struct watch *watch)
{
	const char *cause = watch_loss(watch);

	release_slot(drivers, watch);
	review_lateness(drivers, watch);
	if (watch->state == PROFILE_IS_LIVE)
		report_change(drivers, watch->entry->profile.name, "profile-detached", NULL,
			      "has gone with its driver");
	if (cause)
		report_change(drivers, watch->entry->profile.name, "coverage-restored", cause,
			      "is missed no longer, since its driver has gone");
	free(watch->reason);
	watch->reason = NULL;
	watch->state = PROFILE_IS_WAITING;
}

static int compile(const struct drivers *drivers, const struct profile *profile,
		   struct kernel *kernel, struct rules *rules, struct error *error)
{
	struct btf *btf = NULL;
	int err = kernel->btf ? 0 : kernel_open_btf(kernel, drivers->btf_path, error);

	err = err ?: module_open_btf(profile->module, drivers->btfs, kernel->btf, &btf, error);
	err = err ?: profile_compile(profile, btf, rules, error);
	module_close_btf(btf, kernel->btf);
	return err;
}

/* Gives the watch a slot that is ready to attach or to resume. */
static int fill_slot(struct drivers *drivers, struct watch *watch, unsigned int number,
		     struct kernel *kernel, struct error *error)
{
	const struct profile *profile = &watch->entry->profile;
	struct profile_slot *slot = calloc(1, sizeof(*slot));

	if (!slot)
		return error_set(error, "out of memory");
	slot->monitor = drivers->monitor;
	slot->number = number;
	slot->profile = profile;
	slot->flags = profile->flags | (watch->enforces ? DMG_PROFILE_ENFORCES : 0);
	slot->load_id = watch->load_id;
	drivers->by_slot[number] = watch;
	watch->slot = slot;
	return compile(drivers, profile, kernel, &slot->rules, error) ?:
		       driver_programs_load(drivers->monitor, kernel, error);
}

static int attach(struct drivers *drivers, struct watch *watch, struct kernel *kernel,
		  struct error *error)
{
	unsigned int number = 0;

	while (drivers->by_slot[number])
		if (++number == DMG_PROFILE_SLOTS)
			return error_set(
				error,
				"%d profiles are attached already: disable one in the policy",
				DMG_PROFILE_SLOTS);

	int err =
		fill_slot(drivers, watch, number, kernel, error) ?: slot_attach(watch->slot, error);

	if (err)
		empty_slot(drivers, watch);
	return err;
}

static void activate(struct drivers *drivers, struct watch *watch, struct kernel *kernel)
{
	struct error error;
	int err = attach(drivers, watch, kernel, &error);

	/* The module may have unloaded meanwhile. If so, DMG_WAKEUP_MODULES is set for a retry. */
	if (load_id_of(&watch->entry->profile) != watch->load_id) {
		release_slot(drivers, watch);
		watch->load_id = 0;
	} else if (err) {
		refuse_profile(drivers, watch, error.text);
	} else {
		/* First, since whoever waits for the record may open the driver at once. */
		bool was_late = is_late(drivers, watch);

		watch->state = PROFILE_IS_LIVE;
		watch->attachments++;
		report_change(drivers, watch->entry->profile.name, "profile-attached", NULL,
			      watch->enforces ? "is attached" : "is attached, and only reports");
		if (watch_loss(watch))
			report_loss(drivers, watch, pinned_slot(watch->slot)->ungated.text);
		if (was_late)
			report_late(drivers, watch);
	}
}

void drivers_update(struct drivers *drivers)
{
	struct kernel kernel = {};
	struct early_uses round;

	early_use_begin_round(drivers->monitor, &round);
	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];

		if (watch->state == PROFILE_IS_DISABLED || !watch->entry->profile.root)
			continue;

		uint64_t load_id = load_id_of(&watch->entry->profile);

		if (load_id != watch->load_id) {
			deactivate(drivers, watch);
			watch->load_id = load_id;
			if (load_id)
				activate(drivers, watch, &kernel);
		}
		if (!load_id && is_late(drivers, watch))
			report_late(drivers, watch);
	}
	early_use_end_round(drivers->monitor, &round);
	if (!kernel.btf)
		return;
	kernel_close(&kernel);
	/* Give back the memory that the kernel's BTF took. */
	footprint_shrink();
}

static struct watch *watch_named(struct drivers *drivers, const char *name)
{
	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];

		if (watch->state == PROFILE_IS_WAITING && !strcmp(watch->entry->profile.name, name))
			return watch;
	}
	return NULL;
}

static void resume_slot(struct drivers *drivers, unsigned int number, struct kernel *kernel,
			const struct instance *previous)
{
	const struct pinned_slot pinned =
		monitor_instance(drivers->monitor)->metadata->slots[number];
	struct watch *watch = watch_named(drivers, pinned.name);
	struct error error;

	if (watch)
		watch->load_id = load_id_of(&watch->entry->profile);
	if (watch && watch->load_id == pinned.load_id &&
	    !fill_slot(drivers, watch, number, kernel, &error) &&
	    slot_resume(watch->slot, previous)) {
		watch->state = PROFILE_IS_LIVE;
		watch->attachments++;
		/* Which files were the early ones is no longer known. */
		watch->is_late = slot_state(watch->slot)->is_late;
		watch->early_files.are_unknown = watch->is_late;
		return;
	}
	slot_clear(drivers->monitor, number, previous);
	if (!watch || !watch->load_id)
		report_change(drivers, pinned.name, "profile-detached", NULL,
			      watch ? "has gone with its driver" : "is no longer wanted");
	else
		report_change(
			drivers, pinned.name, "coverage-lost", STATE_REBUILT,
			"or its driver has changed, or it has missed events: it begins anew, and knows nothing of what the driver did before");
	if (watch) {
		empty_slot(drivers, watch);
		watch->load_id = 0;
	}
}

static void resume_slots(struct drivers *drivers, const struct instance *previous)
{
	auto_kernel struct kernel kernel = {};

	for (unsigned int number = 0; number < DMG_PROFILE_SLOTS; number++)
		if (monitor_instance(drivers->monitor)->metadata->slots[number].epoch)
			resume_slot(drivers, number, &kernel, previous);
}

static int open_library(struct profile_library *library, const struct profile_options *options,
			struct error *error)
{
	library->trusted_only = true;

	int err = library_open(library, error);

	for (size_t i = 0; !err && i < options->count; i++)
		library_add_file_or_warn(library, options->files[i]);
	return err;
}

int drivers_check_files(const struct drivers *drivers, const struct profile_options *options,
			struct error *error)
{
	auto_library struct profile_library now = {};

	if (open_library(&now, options, error))
		return -ENOMEM;
	/* A malformed profile has its source as its name, so one that is known already is found. */
	for (size_t i = 0; i < now.count; i++)
		if (!now.entries[i]->profile.root &&
		    !library_find(&drivers->library, now.entries[i]->source))
			return error_set(error, "%s: %s", now.entries[i]->source,
					 now.entries[i]->error.text);
	return 0;
}

int drivers_start(struct drivers *drivers, const struct profile_options *options,
		  const struct policy *policy, const struct instance *previous, struct error *error)
{
	if (open_library(&drivers->library, options, error))
		return error_set(error, "cannot watch for drivers: %s", error->text);

	int err = driver_programs_watch_modules(drivers->monitor);

	if (err)
		return error_set(error, "cannot watch for drivers: %s", strerror(-err));
	drivers->btfs = &options->btfs;
	library_warn_of_unknown(&drivers->library, policy->enforced_profiles);
	library_warn_of_unknown(&drivers->library, policy->disabled_profiles);
	library_warn_of_unknown(&drivers->library, policy->required_profiles);
	for (size_t i = 0; i < drivers->library.count; i++) {
		struct watch *watch = &drivers->watches[i];
		const struct library_entry *entry = drivers->library.entries[i];

		watch->entry = entry;
		watch->enforces =
			entry->profile.proof == PROVED_BY_RUNNING ||
			text_has_word(policy->enforced_profiles, " ", entry->profile.name);
		if (!entry->profile.root)
			refuse_profile(drivers, watch, entry->error.text);
		else if (text_has_word(policy->disabled_profiles, " ", entry->profile.name))
			watch->state = PROFILE_IS_DISABLED;
		else
			early_use_watch(drivers->monitor, &entry->profile);
	}
	resume_slots(drivers, previous);
	drivers_review_late(drivers);
	drivers_update(drivers);
	return 0;
}

void drivers_free(struct drivers *drivers)
{
	for (size_t i = 0; i < drivers->library.count; i++) {
		empty_slot(drivers, &drivers->watches[i]);
		free(drivers->watches[i].reason);
		early_files_free(&drivers->watches[i].early_files);
		json_object_put(drivers->watches[i].past_functions);
	}
	library_close(&drivers->library);
	memset(drivers, 0, sizeof(*drivers));
}

uint64_t drivers_missed_events(const struct drivers *drivers)
{
	uint64_t missed = 0;

	for (size_t i = 0; i < drivers->library.count; i++) {
		const struct watch *watch = &drivers->watches[i];

		missed += watch->missed + (watch->slot ? slot_unhandled_losses(watch->slot) : 0);
	}
	return missed;
}

void drivers_repair_misses(struct drivers *drivers)
{
	for (size_t slot = 0; slot < DMG_PROFILE_SLOTS; slot++) {
		struct watch *watch = drivers->by_slot[slot];

		if (watch && slot_unhandled_losses(watch->slot))
			watch->missed += slot_reset(watch->slot);
	}
}

const struct watch *drivers_in_slot(const struct drivers *drivers, uint32_t slot)
{
	return slot < DMG_PROFILE_SLOTS ? drivers->by_slot[slot] : NULL;
}
