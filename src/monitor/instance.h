/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One load of the monitor: its maps, programs and links, each a descriptor under a name.
 * Once it is pinned, they stay when the descriptors are closed.
 */
#ifndef DMG_MONITOR_INSTANCE_H
#define DMG_MONITOR_INSTANCE_H

#include <stddef.h>

#include "monitor/pinned_metadata.h"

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

struct generation {
	uint64_t number; /* names its folder */
	bool pinned;
	struct part *parts;
	size_t count;
	struct ledger *ledger; /* of another state format, only the header may be read */
	size_t ledger_bytes;
};

/* With an empty ledger. Returns NULL and sets errno on failure. */
struct generation *generation_new(uint64_t number);

/* The newest complete one that is pinned, or NULL. Removes all others. The folder is locked. */
struct generation *generation_find(void);

/* The descriptor stays the generation's. Returns -ENOENT for none. */
int generation_get(const struct generation *generation, enum part_type type, const char *name);

size_t generation_count(const struct generation *generation, enum part_type type);

/* Takes over the descriptor. One that is negative is returned as the error. */
int generation_put(struct generation *generation, enum part_type type, const char *name,
		   int descriptor);
int generation_put_copy(struct generation *generation, enum part_type type, const char *name,
			int descriptor);

/* A link that was pinned goes a little later. */
void generation_drop(struct generation *generation, enum part_type type, const char *name);

/* Pins what there is, and from then on what is put. On failure nothing is pinned. */
int generation_pin(struct generation *generation);

/* Maps a map's value into memory. Returns NULL on failure. */
void *generation_map_memory(const struct generation *generation, const char *name, size_t *bytes);

/* Both take NULL. The second unpins first, and returns once the programs have left the kernel. */
void generation_close(struct generation *generation);
void generation_retire(struct generation *generation);

#endif
