/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps each profile attached for as long as its driver is loaded. */
#ifndef DMG_DRIVERS_DRIVERS_H
#define DMG_DRIVERS_DRIVERS_H

#include "alert/output.h"
#include "drivers/early_use.h"
#include "drivers/profile_slot.h"
#include "kernel/modules.h"
#include "profile/library.h"

#define PROFILE_REFUSED "profile_refused"
#define PROFILE_UNGATED "profile_ungated"
#define PROFILE_LATE	"profile_late"
#define STATE_REBUILT	"state_rebuilt"

/* What the command line says about profiles. */
struct profile_options {
	const char *files[MAX_PROFILES];
	size_t count;
	struct module_btfs btfs;
};

enum profile_state {
	PROFILE_IS_WAITING,
	PROFILE_IS_LIVE,
	PROFILE_IS_REFUSED,
	PROFILE_IS_DISABLED,
};

/* The state of one profile of the library. */
struct watch {
	const struct library_entry *entry;
	enum profile_state state;
	bool enforces;
	uint64_t load_id; /* the load of the module that `state` refers to */
	struct profile_slot *slot;
	char *reason; /* why it is refused */
	uint64_t missed;
	uint64_t attachments;
	bool is_late; /* until the early files are closed */
	struct early_files early_files;
	json_object *past_functions; /* what it saw before it was last detached */
};

struct drivers {
	struct monitor *monitor;
	struct output *output;
	const struct module_btfs *btfs;
	const char *btf_path;
	struct profile_library library;
	struct watch watches[MAX_PROFILES];
	struct watch *by_slot[DMG_PROFILE_SLOTS];
};

/*
 * The caller first sets monitor, output and btf_path. Profiles that are already attached are
 * resumed: those of `previous`, whose maps the monitor shares, or if that is NULL the monitor's
 * own.
 */
int drivers_start(struct drivers *drivers, const struct profile_options *options,
		  const struct policy *policy, const struct instance *previous,
		  struct error *error);

/* Fails if a profile's file has become malformed since the start. */
int drivers_check_files(const struct drivers *drivers, const struct profile_options *options,
			struct error *error);

/* The profiles stay attached for as long as the monitor's instance exists. */
void drivers_free(struct drivers *drivers);

/* Attaches and detaches profiles for the modules that have loaded or unloaded. */
void drivers_update(struct drivers *drivers);

/* Restores the coverage of late profiles whose early files are closed. */
void drivers_review_late(struct drivers *drivers);
bool drivers_are_late(const struct drivers *drivers);

/* The first counts the events that profiles missed. The second resets those that missed any. */
uint64_t drivers_missed_events(const struct drivers *drivers);
void drivers_repair_misses(struct drivers *drivers);

/* NULL for a slot that is not in use. */
const struct watch *drivers_in_slot(const struct drivers *drivers, uint32_t slot);

/* A new list of its functions, with their calls and pages over all loads of the driver. */
json_object *watch_functions(const struct watch *watch);

/* The cause of lost coverage that the profile amounts to, or NULL. */
const char *watch_loss(const struct watch *watch);

#endif
