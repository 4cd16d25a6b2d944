/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The IOMMU domains that have been seen. A domain's id is its place in this array, and is part of
 * its mappings' tokens.
 *
 * No hook is needed to see a domain end. The top page of its table gets an owner tag, which the
 * free of that page clears.
 */
#ifndef DMG_STATE_DOMAINS_H
#define DMG_STATE_DOMAINS_H

#include "lib/iommu_group.h"
#include "lib/kernel.h"
#include "state/iommu_tables.h"
#include "state/page.h"

#define MAX_DOMAINS    (1U << (PLACE_BITS - PLACE_IOVA_BITS))
#define DOMAIN_PROBES  16
#define LOW_WINDOWS    64
#define DOMAIN_WINDOWS 3
#define NO_DOMAIN      (~0U)

/* How many holes are skipped to learn whether a table is empty: more than one level has. */
#define EMPTINESS_READS 1024

struct domain {
	u64 address; /* of the struct iommu_domain, or 0 for a free slot */
	u64 ops;     /* written last: the rest is ready */
	u64 root_pfn;
	u64 top;	 /* see radix_top(); kept only for the DMA API, whose table never shrinks */
	u64 low_windows; /* a bit for each value in use of the iova bits above a place's */
	u32 windows[DOMAIN_WINDOWS]; /* the values from LOW_WINDOWS on */
	u8 format;
	u8 levels;
	u8 more_windows;
	u8 is_dma_api;
	u8 has_small_pages; /* smaller than the CPU's */
	u8 carries_disk;
	u8 pads;      /* see check/padding.h */
	u8 unadopted; /* it may have entries older than this slot, and waits for a walk */
	u8 has_unfiltered_details; /* see details.h */

	u64 group;	/* the struct iommu_group that it was last seen in, which may have gone */
	u64 generation; /* see occasion_of() */
	u64 graced_generation; /* plus one, at the last free that got a grace */
	u64 stacks_paid_until;
	u64 incomplete;	 /* its table cannot be read, and may have entries that are not tracked */
	u32 noted;	 /* a bit for each habit that has had its note */
	u8 wants_stacks; /* it has had a violation whose map stack was not known */
	u8 generation_was_read;
	u64 graces; /* how many are open. One may outlast its domain, so this stays at the end */
} __attribute__((aligned(64)));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, CACHE_ALIGNED);
	__uint(max_entries, MAX_DOMAINS);
	__type(key, u32);
	__type(value, struct domain);
} domains SEC(".maps");

INLINE struct domain *domain_at(u32 id)
{
	return bpf_map_lookup_elem(&domains, &id);
}

INLINE u32 domain_probe(u64 address, u32 probe)
{
	return (hash_pointer(address) + probe) & settings.last_domain;
}

INLINE u32 domain_id_inline(u64 address)
{
#pragma nounroll
	for (u32 probe = 0; address && probe < DOMAIN_PROBES; probe++) {
		u32 id = domain_probe(address, probe);
		struct domain *domain = domain_at(id);

		if (domain && READ_ONCE(domain->address) == address)
			return id;
	}
	return NO_DOMAIN;
}

GLOBAL_FUNC u32 domain_id(u64 address)
{
	return domain_id_inline(address);
}

/* The group whose devices use the domain, or NULL. */
INLINE struct iommu_group *group_of_domain(u64 address)
{
	struct domain *domain = domain_at(domain_id_inline(address));
	struct iommu_group *group = domain ? (void *)domain->group : NULL;

	if (!HAS_IOMMU_GROUPS || !group)
		return NULL;
	return (u64)BPF_CORE_READ(group, domain) == address ||
			       (u64)BPF_CORE_READ(group, default_domain) == address ?
		       group :
		       NULL;
}

INLINE struct domain *domain_find(u64 address)
{
	return domain_at(domain_id(address));
}

INLINE bool domain_is_readable(const struct domain *domain)
{
	return domain && domain->format != TABLE_UNREADABLE;
}

INLINE u64 domain_generation(struct domain *domain)
{
	WRITE_ONCE(domain->generation_was_read, true);
	return READ_ONCE(domain->generation);
}

/* Only a violation or a grace reads the generation, so the maps of most drivers never write it. */
INLINE void domain_note_mapping(struct domain *domain)
{
	if (!READ_ONCE(domain->generation_was_read))
		return;
	WRITE_ONCE(domain->generation_was_read, false);
	atomic_fetch_add(&domain->generation, 1);
}

INLINE bool root_is_tagged(const struct domain *domain)
{
	u64 *root = domain->root_pfn ? page_meta(domain->root_pfn) : NULL;

	return !root || owner_state_of(READ_ONCE(*root)) == OWNER_IOMMU;
}

INLINE u64 ops_of(u64 address)
{
	if (address == KERNEL_SPACE || is_kvm_space(address))
		return address;
	if (!bpf_core_type_exists(struct iommu_domain_ops))
		return 0;
	return (u64)BPF_CORE_READ((struct iommu_domain *)address, ops);
}

/*
 * For a caller that does not know whether the domain lives. A table that grows keeps its old top,
 * but VT-d before 6.12 frees the top of one that an attach makes shallower.
 */
INLINE bool open_if_alive(struct iommu_table *table, const struct domain *domain)
{
	u64 address = READ_ONCE(domain->address);

	if (!address || ops_of(address) != READ_ONCE(domain->ops) ||
	    !iommu_table_open(table, address, domain->format))
		return false;
	return root_is_tagged(domain) ||
	       (domain->format == TABLE_VTD && table->levels < domain->levels);
}

/* No walk can mend such a domain, so this lasts until its end. Without a slot that is never seen.
 */
INLINE void note_incomplete_domain(struct domain *domain)
{
	if (!domain || !xchg(&domain->incomplete, true))
		atomic_fetch_add(&state.incomplete_domains, 1);
	wake_daemon(DMG_WAKEUP_LOSS);
}

INLINE void domain_end(struct domain *domain)
{
	if (xchg(&domain->incomplete, false)) {
		atomic_fetch_add(&state.incomplete_domains, -1);
		wake_daemon(DMG_WAKEUP_LOSS);
	}
	__builtin_memset(&domain->ops, 0,
			 __builtin_offsetof(struct domain, graces) - sizeof(domain->address));
	xchg(&domain->address, 0);
}

GLOBAL_FUNC int skip_hole(struct iommu_table *table)
{
	if (!table || table->last == ~0ULL)
		return LOOP_STOP;
	if (iommu_table_read(table, table->last + 1) == PTE_GONE)
		return LOOP_ON;
	table->last = 0;
	return LOOP_STOP;
}

static long hole_callback(u32 iter, struct iommu_table *table)
{
	return stop_if(skip_hole(table));
}

/* The caller knows that the domain lives. Two CPUs may do this at once, with the same result. */
GLOBAL_FUNC int domain_prepare(struct domain *domain, u64 address)
{
	struct iommu_domain *real = (struct iommu_domain *)address;
	struct iommu_table table = {};

	if (!domain || !bpf_core_type_exists(struct iommu_domain_ops))
		return 0;
	domain->format = iommu_is_unreadable() ? TABLE_UNREADABLE : iommu_table_format(address);
	domain->is_dma_api = !!(BPF_CORE_READ(real, type) & IOMMU_DOMAIN_DMA_API);
	domain->has_small_pages = !!(BPF_CORE_READ(real, pgsize_bitmap) & (PAGE_SIZE - 1));
	if (domain_is_readable(domain) && !iommu_table_open(&table, address, domain->format))
		return 0;
	domain->levels = table.levels;
	domain->top = 0;
	domain->root_pfn = table.root ? (table.root - settings.layout.direct_map) >> PAGE_SHIFT : 0;
	if (table.root &&
	    meta_is_foreign(set_ownership(domain->root_pfn, ownership(OWNER_IOMMU, 0, 0))))
		domain->root_pfn = 0;
	if (domain_is_readable(domain) && iommu_table_read(&table, 0) == PTE_GONE)
		bpf_loop(EMPTINESS_READS, hole_callback, &table, 0);
	if (domain_is_readable(domain) && table.last != ~0ULL) {
		domain->unadopted = true;
		wake_daemon(DMG_WAKEUP_WALK);
	}
	if (domain->is_dma_api && !domain->group) {
		WRITE_ONCE(state.walks.lacks_groups, true);
		wake_daemon(DMG_WAKEUP_WALK);
	}
	xchg(&domain->ops, ops_of(address));
	return 0;
}

/* Takes a free slot. Returns its id, or NO_DOMAIN. VMs leave every other one to the IOMMUs. */
INLINE u32 domain_add(u64 address)
{
#pragma nounroll
	for (u32 probe = 0; probe < DOMAIN_PROBES; probe++) {
		u32 id = domain_probe(address, probe);

		if (is_kvm_space(address) && id & 1)
			continue;

		struct domain *domain = domain_at(id);
		u64 earlier = domain ? cmpxchg(&domain->address, 0, address) : 0;

		if (!earlier || earlier == address)
			return id;
	}
	count_full(DMG_TABLE_DOMAINS);
	return NO_DOMAIN;
}

/* The id of a domain that is known to live, or NO_DOMAIN if it needs domain_use(). */
INLINE u32 domain_id_if_ready(u64 address)
{
	u32 id = domain_probe(address, 0);
	struct domain *domain = domain_at(id);

	if (domain && READ_ONCE(domain->address) != address) {
		id = domain_id(address);
		domain = domain_at(id);
	}
	return domain && READ_ONCE(domain->ops) && root_is_tagged(domain) ? id : NO_DOMAIN;
}

/* The id of a domain that is known to live, which gets one now if it has none. */
GLOBAL_FUNC u32 domain_use(u64 address)
{
	u32 id = domain_id(address);

	if (id == NO_DOMAIN)
		id = domain_add(address);

	struct domain *domain = domain_at(id);

	if (domain && (!READ_ONCE(domain->ops) || !root_is_tagged(domain)))
		domain_prepare(domain, address);
	return id;
}

INLINE u32 domain_use_quickly(u64 address)
{
	u32 id = domain_id_if_ready(address);

	return id == NO_DOMAIN ? domain_use(address) : id;
}

/* An SMMU's domain gets its table at its first attach, and so may become readable only then. */
INLINE void domain_attach(u64 address, u64 group, bool has_mappings)
{
	struct domain *domain = domain_at(domain_use(address));

	if (domain)
		domain->group = group;
	if (domain && !domain_is_readable(domain) && !has_mappings)
		domain_prepare(domain, address);
}

#define NO_WINDOW (~0ULL)

/* Goes through the high windows in use, and then through the low ones up to the last in use. */
GLOBAL_FUNC u64 window_in_turn(const struct domain *domain, u32 turn)
{
	if (!domain)
		return NO_WINDOW;
	for (u32 i = 0; i < DOMAIN_WINDOWS && domain->windows[i]; i++, turn--)
		if (!turn)
			return domain->windows[i];
	return turn < LOW_WINDOWS && READ_ONCE(domain->low_windows) >> turn ? turn : NO_WINDOW;
}

INLINE u64 window_of(u64 iova)
{
	return iova >> PAGE_SHIFT >> PLACE_IOVA_BITS;
}

/* For the two windows that the DMA API begins with. */
INLINE bool domain_knows_window(const struct domain *domain, u64 iova)
{
	return window_of(iova) ? window_of(iova) == READ_ONCE(domain->windows[0]) :
				 READ_ONCE(domain->low_windows) & 1;
}

/* Before a token is added, so that whoever sees the token can work out the iova. */
GLOBAL_FUNC int domain_note_window(struct domain *domain, u64 iova)
{
	u64 window = window_of(iova);

	if (!domain)
		return 0;
	if (window < LOW_WINDOWS) {
		if (!(READ_ONCE(domain->low_windows) >> window & 1))
			atomic_fetch_or(&domain->low_windows, 1ULL << window);
		return 0;
	}
	for (int i = 0; i < DOMAIN_WINDOWS; i++) {
		u64 there =
			READ_ONCE(domain->windows[i]) ?:
				__sync_val_compare_and_swap(&domain->windows[i], 0, (u32)window);

		if (!there || there == window)
			return 0;
	}
	if (!domain->more_windows)
		domain->more_windows = true;
	return 0;
}

#endif
