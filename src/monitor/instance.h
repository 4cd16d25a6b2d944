/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One load of the monitor: its maps, programs and links, each a descriptor under a name.
 * Once it is pinned, they stay when the descriptors are closed.
 */
#ifndef DMG_MONITOR_INSTANCE_H
#define DMG_MONITOR_INSTANCE_H

#include <stddef.h>

#include "monitor/pinned_metadata.h"

#define STATE_MAP     "bss"
#define OWN_STATE_MAP "data_own"

enum part_type {
	PART_MAP,
	PART_PROGRAM,
	PART_LINK,
	PART_TYPE_COUNT,
};

struct part {
	enum part_type type;
	int descriptor;
	char name[48];
};

struct instance {
	uint64_t number; /* names its folder */
	bool pinned;
	struct part *parts;
	size_t count;
	struct pinned_metadata *metadata; /* its header says how much of it this build can read */
	size_t metadata_bytes;
};

/* With empty metadata. Returns NULL and sets errno on failure. */
struct instance *instance_new(uint64_t number);

/* The newest complete one that is pinned, or NULL. Removes all others. The folder is locked. */
struct instance *instance_find(void);

/* The descriptor stays the instance's. Returns -ENOENT for none. */
int instance_get(const struct instance *instance, enum part_type type, const char *name);

size_t instance_count(const struct instance *instance, enum part_type type);

/* Takes over the descriptor. One that is negative is returned as the error. */
int instance_put(struct instance *instance, enum part_type type, const char *name, int descriptor);
int instance_put_copy(struct instance *instance, enum part_type type, const char *name,
		      int descriptor);

/* A link that was pinned goes a little later. */
void instance_drop(struct instance *instance, enum part_type type, const char *name);

/* Pins what there is, and from then on what is put. On failure nothing is pinned. */
int instance_pin(struct instance *instance);

/* Maps a map's value into memory. Returns NULL on failure. */
void *instance_map_memory(const struct instance *instance, const char *name, size_t *bytes);

/* Both take NULL. The second unpins first, and returns once the programs have left the kernel. */
void instance_close(struct instance *instance);
void instance_retire(struct instance *instance);

#endif
