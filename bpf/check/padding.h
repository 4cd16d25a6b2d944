/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the padding in an IOMMU map call. To keep a scatterlist segment from crossing a device's
 * boundary, iommu_dma_map_sg() lengthens the previous segment, and so maps whatever pages follow
 * that one. The device is never told of them and no driver is at fault, so they are not counted.
 */
#ifndef DMG_CHECK_PADDING_H
#define DMG_CHECK_PADDING_H

#include "lib/context.h"
#include "lib/scatterlist.h"
#include "state/map_calls.h"

/* No I/O is long enough to cross a boundary of this size. */
#define WIDE_BOUNDARY 0xffffffffULL

struct segments {
	u64 first;
	u64 count;
};

/* The scatterlists being mapped for devices with a narrow boundary, by running_context(). */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, u64);
	__type(value, struct segments);
} padded_lists SEC(".maps");

INLINE u64 running_context(void)
{
	return mix((u64)current_task(), interrupt_level());
}

INLINE bool device_needs_padding(struct device *device)
{
	u64 mask = BPF_CORE_READ(device, dma_parms, segment_boundary_mask);

	return mask && mask < WIDE_BOUNDARY;
}

INLINE void list_map_begin(u64 device, u64 first, u32 segment_count)
{
	if (!device_needs_padding((struct device *)device))
		return;

	struct segments segments = { first, segment_count };
	u64 context = running_context();

	bpf_map_update_elem(&padded_lists, &context, &segments, BPF_ANY);
}

INLINE void list_map_end(u64 device)
{
	if (!device_needs_padding((struct device *)device))
		return;

	u64 context = running_context();

	bpf_map_delete_elem(&padded_lists, &context);
}

struct trimming {
	u64 segment;
	u64 start; /* pfns */
	u64 end;
	u64 padding_start;
	u64 padding_end;
};

/* Until the list is mapped, its DMA fields hold each segment's true offset and length. */
GLOBAL_FUNC int trim_at_segment(struct trimming *trimming)
{
	if (!trimming)
		return 0;

	u64 first;
	struct scatterlist *segment = next_segment(&trimming->segment, &first);
	u64 used =
		pages_in(BPF_CORE_READ(segment, dma_address) + BPF_CORE_READ(segment, dma_length));
	u64 padded = BPF_CORE_READ(segment, length) >> PAGE_SHIFT;

	if (used < padded && first >= trimming->start && first + padded <= trimming->end) {
		trimming->padding_start = trimming->padding_start ?: first + used;
		trimming->padding_end = max_u64(trimming->padding_end, first + padded);
	}
	return 0;
}

static long trim_callback(u32 iter, struct trimming *trimming)
{
	trim_at_segment(trimming);
	return LOOP_ON;
}

/* The next segment may lie right behind the padding, and is then mapped by the same call. */
GLOBAL_FUNC int leave_out_padding(struct map_call *call)
{
	u64 context = running_context();
	struct segments *segments = bpf_map_lookup_elem(&padded_lists, &context);

	if (!call || !segments || !bpf_core_field_exists(struct scatterlist, dma_length))
		return 0;

	struct trimming trimming = {
		.segment = segments->first,
		.start = call->mapping.pfn,
		.end = call->mapping.pfn + call->pages,
	};
	u64 others = segments->count - 1;

	trim_at_segment(&trimming);
	bpf_loop(others, trim_callback, &trimming, 0);
	call->padding_start = trimming.padding_start;
	call->padding_pages = trimming.padding_end - trimming.padding_start;
	return 0;
}

#endif
