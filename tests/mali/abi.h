/* SPDX-License-Identifier: GPL-2.0 */
/* As much of kbase's interface for CSF GPUs as these programs use. */
#ifndef MALI_ABI_H
#define MALI_ABI_H

#include <stdint.h>
#include <sys/ioctl.h>

#define MALI_PAGE 4096UL

#define CPU_READS      (1 << 0)
#define CPU_WRITES     (1 << 1)
#define GPU_READS      (1 << 2)
#define GPU_WRITES     (1 << 3)
#define GPU_EXECUTES   (1 << 4)
#define CPU_CACHES     (1 << 12)
#define SAME_ADDRESS   (1 << 13)
#define EVICTABLE      (1 << 17)
#define ALL_MAY_ACCESS (CPU_READS | CPU_WRITES | GPU_READS | GPU_WRITES)

#define SINK_HANDLE	  (4 * MALI_PAGE)
#define QUEUE_AREA_PAGES  3 /* a doorbell, then one page each way */
#define IMPORT_DMA_BUF	  2
#define IMPORT_USER_PAGES 3
#define COMMAND_JIT_ALLOC 9
#define COMMAND_JIT_FREE  10

struct version {
	uint16_t major, minor;
};

/* Where the GPU shares the CPU's address, the answer is an offset for mmap. */
struct placement {
	uint64_t flags, address;
};

union allocation {
	struct {
		uint64_t pages, committed, growth, flags;
	};
	struct placement answer;
};

struct alias_part {
	uint64_t address, first_page, pages;
};

union alias {
	struct {
		uint64_t flags, stride, count, parts;
	};
	struct placement answer;
};

union import {
	struct {
		uint64_t flags, source, kind;
	};
	struct placement answer;
};

struct commitment {
	uint64_t address, pages;
};

struct flag_change {
	uint64_t address, flags, mask;
};

struct address_list {
	uint64_t count, addresses;
};

struct ring {
	uint64_t address;
	uint32_t bytes, priority;
};

union binding {
	struct {
		uint64_t ring;
		uint8_t group, slot;
	};
	uint64_t offset;
};

union group {
	struct {
		uint64_t core_masks[3];
		uint8_t streams, priority, most_cores[3];
	};
	uint8_t handle;
};

union tiler_heap {
	struct {
		uint32_t chunk_bytes, chunks, most_chunks, passes;
	};
	uint64_t address;
};

struct jit_zone {
	uint64_t pages, most_allocations, most_committed;
};

struct jit_request {
	uint64_t answer_at, pages, committed, growth, id, heap;
};

struct command {
	uint64_t type, items, count;
};

struct submission {
	uint64_t commands;
	uint32_t count, queue;
};

#define MALI_IOCTL 0x80

#define SET_FLAGS	 _IOW(MALI_IOCTL, 1, uint32_t)
#define ALLOCATE	 _IOWR(MALI_IOCTL, 5, union allocation)
#define FREE		 _IOW(MALI_IOCTL, 7, uint64_t)
#define START_JIT	 _IOW(MALI_IOCTL, 14, struct jit_zone)
#define COMMIT		 _IOW(MALI_IOCTL, 20, struct commitment)
#define ALIAS		 _IOWR(MALI_IOCTL, 21, union alias)
#define IMPORT		 _IOWR(MALI_IOCTL, 22, union import)
#define CHANGE_FLAGS	 _IOW(MALI_IOCTL, 23, struct flag_change)
#define MAP_IMPORTS	 _IOW(MALI_IOCTL, 29, struct address_list)
#define UNMAP_IMPORTS	 _IOW(MALI_IOCTL, 30, struct address_list)
#define ADD_QUEUE	 _IOW(MALI_IOCTL, 36, struct ring)
#define KICK_QUEUE	 _IOW(MALI_IOCTL, 37, uint64_t)
#define BIND_QUEUE	 _IOWR(MALI_IOCTL, 39, union binding)
#define END_QUEUE	 _IOW(MALI_IOCTL, 41, uint64_t)
#define ADD_GROUP	 _IOWR(MALI_IOCTL, 42, union group)
#define END_GROUP	 _IOW(MALI_IOCTL, 43, uint64_t)
#define ADD_KERNEL_QUEUE _IOR(MALI_IOCTL, 45, uint64_t)
#define END_KERNEL_QUEUE _IOW(MALI_IOCTL, 46, uint64_t)
#define SUBMIT		 _IOW(MALI_IOCTL, 47, struct submission)
#define ADD_TILER_HEAP	 _IOWR(MALI_IOCTL, 48, union tiler_heap)
#define END_TILER_HEAP	 _IOW(MALI_IOCTL, 49, uint64_t)
#define AGREE_ON_VERSION _IOWR(MALI_IOCTL, 52, struct version)

#endif
