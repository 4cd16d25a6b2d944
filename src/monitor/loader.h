/* SPDX-License-Identifier: GPL-2.0 */
/* Loads the BPF object, on tables that exist already, and gives all to a generation. */
#ifndef DMG_MONITOR_LOADER_H
#define DMG_MONITOR_LOADER_H

#include "kernel/kernel.h"
#include "monitor/instance.h"

/* It needs the types above. */
#include "dmguard.skel.h"

#define STATE_MAP     "bss"
#define OWN_STATE_MAP "data_own"

struct loader {
	struct dmguard_bpf *bpf;
	int excerpt; /* a file with the kernel's types that the programs use */
};

#define auto_loader __attribute__((cleanup(loader_close)))

/* What this build writes into a ledger's header. The formats are 0 without memory. */
struct metadata_header loader_identity(void);

/* Where the state lies in its map. */
size_t loader_state_offset(void);

int loader_open(struct loader *loader, const struct kernel *kernel);
void loader_close(struct loader *loader);

/* The name under which a generation has the map. */
const char *loader_map_name(const struct bpf_map *map, char name[32]);

/* Has the programs use the generation's map of that name. */
int loader_share(struct bpf_map *map, const struct instance *instance);

/* The generation gets each map and program for whose name it has none yet. */
int loader_load(struct loader *loader, struct instance *instance);

#endif
