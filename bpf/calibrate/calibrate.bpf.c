// SPDX-License-Identifier: GPL-2.0
/*
 * Measures the kernel's memory layout from one page whose address, pfn and content the daemon
 * knows. This needs no kernel symbol, so it also works where addresses are hidden from root.
 */
#include "lib/arch.h"
#include "layout.h"
#include "lib/task.h"

#define MIN_TABLE_LEVELS 2
#define MAX_TABLE_LEVELS 5

char LICENSE[] SEC("license") = "GPL";

struct dmg_calibration calibration;

static u64 own_top_table(void)
{
	return (u64)BPF_CORE_READ(current_task(), mm, pgd);
}

/* Guesses rise towards the true offset, so no read lands above the known page. */
static long try_direct_map(u32 step, void *unused)
{
	u64 lowest = (own_top_table() - calibration.ram_end) & ~(ARCH_DIRECT_MAP_ALIGN - 1);
	u64 guess = lowest + step * ARCH_DIRECT_MAP_ALIGN;

	if (read_kernel_u64(guess + (calibration.pfn << calibration.layout.page_shift)) !=
	    calibration.magic)
		return LOOP_ON;
	calibration.layout.direct_map = guess;
	return LOOP_STOP;
}

/* The address bits that RAM can have. Memory encryption sets one above them. */
static u64 ram_address_mask(void)
{
	u64 mask = calibration.ram_end - 1;

	for (int shift = 1; shift < 64; shift *= 2)
		mask |= mask >> shift;
	return (mask & ARCH_ADDRESS_MASK) >> calibration.layout.page_shift
						     << calibration.layout.page_shift;
}

/* Depths are tried from the shallowest, so a data page is never taken for a table. */
GLOBAL_FUNC int try_depth(u32 levels)
{
	struct dmg_layout *layout = &calibration.layout;
	u64 mask = ram_address_mask();
	u32 bits = layout->page_shift - 3;
	u64 table = own_top_table();
	u64 last_table = 0;
	u64 entry = 0;

	for (int level = MAX_TABLE_LEVELS - 1; level >= 0; level--) {
		u64 index = calibration.address >> (layout->page_shift + level * bits);

		if ((u32)level >= levels)
			continue;
		last_table = table;
		entry = read_kernel_u64(table + (index & ((1ULL << bits) - 1)) * sizeof(entry));
		if (level && (!(entry & 1) || entry_is_huge(entry)))
			return false;
		table = layout->direct_map + (entry & mask);
	}
	layout->inaccessible_bit = inaccessible_bit_of(entry);
	if (!entry_has_page(entry, layout->inaccessible_bit) ||
	    entry_address(entry, mask) >> layout->page_shift != calibration.pfn)
		return false;

	u64 table_pfn = (last_table - layout->direct_map) >> layout->page_shift;
	struct page *page = (void *)(layout->vmemmap + table_pfn * bpf_core_type_size(struct page));

	calibration.table_type = BPF_CORE_READ(page, _mapcount.counter);
	layout->address_mask = (ARCH_ADDRESS_MASK & ~entry_address(entry, ~mask)) >>
			       layout->page_shift << layout->page_shift;
	layout->table_levels = levels;
	return true;
}

SEC("raw_tp")
int calibrate(void *ctx)
{
	struct file *file = file_of_fd((int)calibration.pipe_fd);
	struct pipe_inode_info *pipe = BPF_CORE_READ(file, private_data);
	u64 page = (u64)BPF_CORE_READ(pipe, bufs, page);

	if (!page)
		return 0;
	calibration.layout.vmemmap = page - calibration.pfn * bpf_core_type_size(struct page);

	bpf_loop(calibration.ram_end / ARCH_DIRECT_MAP_ALIGN + 3, try_direct_map, NULL, 0);
	if (!calibration.layout.direct_map)
		return 0;

	for (u32 levels = MIN_TABLE_LEVELS; levels <= MAX_TABLE_LEVELS; levels++)
		if (try_depth(levels))
			break;
	return 0;
}
