/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Marks the pages that a VM's second-stage table maps. KVM tells of each change just after it has
 * made it, but under its mmu_lock, which whoever frees the page rightly must take first. A map is
 * not checked: KVM takes its pages from a CPU's table, whose entries are.
 *
 * The daemon loads these programs only when KVM is there. They run on kprobes, which pin no module,
 * and they need no core: the free and the search do the accusing.
 */
#ifndef DMG_HOOKS_KVM_H
#define DMG_HOOKS_KVM_H

#include "core/iommu_unmap.h"

#define SPTE_WRITABLE	    2
#define ANON_INODE_FS_MAGIC 0x09041934

struct spte_run {
	u64 space;
	u64 gfn;
	u64 pfn;
	u32 id;
	u32 may_be_unadopted; /* for an unmap: the token may never have been added */
};

GLOBAL_FUNC u32 vm_domain_id(u64 space)
{
	u32 id = domain_id_inline(space);

	if (id == NO_DOMAIN)
		id = domain_add(space);

	struct domain *domain = domain_at(id);

	if (domain && !READ_ONCE(domain->ops)) {
		domain->format = TABLE_KVM;
		domain->unadopted = !READ_ONCE(state.kvm.are_vms_listed);
		xchg(&domain->ops, space);
	}
	return id;
}

GLOBAL_FUNC int mark_guest_page(const struct spte_run *run, u32 index)
{
	u64 *word = run ? boot_page_meta(run->pfn + index) : NULL;

	if (!run)
		return 0;

	u64 token = iommu_token(run->id, run->gfn + index);

	if (!word || !page_map_quickly(word, READ_ONCE(*word), token))
		page_map(run->pfn + index, token, META_BLIND);
	return 0;
}

static long mark_guest_callback(u32 iter, struct spte_run *run)
{
	mark_guest_page(run, iter);
	return LOOP_ON;
}

GLOBAL_FUNC int unmark_guest_page(const struct spte_run *run, u32 index)
{
	if (!run)
		return 0;

	u64 token = iommu_token(run->id, run->gfn + index);
	u64 *word = boot_page_meta(run->pfn + index);
	u64 meta = word ? READ_ONCE(*word) : meta_read(run->pfn + index);

	if (word && (meta & META_TOKENS) == token &&
	    cmpxchg(word, meta, minus_token(meta, token, 0)) == meta)
		return 0;
	if ((meta & META_TOKENS) == token ||
	    is_counted_beside_an_entry(meta, token, run->pfn + index))
		page_unmap(run->pfn + index, token, 0);
	else if (!run->may_be_unadopted) /* Blind, since the token may not be among those. */
		page_unmap(run->pfn + index, token, META_BLIND);
	return 0;
}

static long unmark_guest_callback(u32 iter, struct spte_run *run)
{
	unmark_guest_page(run, iter);
	return LOOP_ON;
}

/* Only an entry that has had an alert has a slot. */
GLOBAL_FUNC int drop_guest_slot(const struct spte_run *run, u32 index)
{
	struct dmg_mapping mapping;

	return run && mapping_get(run->space, (run->gfn + index) << PAGE_SHIFT, &mapping) &&
	       mapping_retract(&mapping);
}

static long drop_guest_slot_callback(u32 iter, struct spte_run *run)
{
	drop_guest_slot(run, iter);
	return LOOP_ON;
}

INLINE bool spte_is_leaf(u64 spte, u32 level)
{
	return spte & KVM_PRESENT && (level == 1 || entry_is_huge(spte));
}

INLINE u64 first_pfn_of(u64 spte, u64 pages)
{
	return radix_address(spte) >> PAGE_SHIFT & -pages;
}

INLINE void unmap_spte(struct spte_run *run, const struct domain *domain, u64 pages)
{
	run->may_be_unadopted = awaits_adoption(domain) | READ_ONCE(state.doubled);
	unmark_guest_page(run, 0);
	if (READ_ONCE(domain->has_unfiltered_details))
		bpf_loop(pages, drop_guest_slot_callback, run, 0);
	count(DMG_COUNT_KVM_UNMAPPED, pages);
	run->gfn++;
	run->pfn++;
	if (pages > 1)
		bpf_loop(pages - 1, unmark_guest_callback, run, 0);
}

INLINE void map_spte(struct spte_run *run, struct domain *domain, u64 pages)
{
	if (!domain_knows_window(domain, run->gfn << PAGE_SHIFT))
		domain_note_window(domain, run->gfn << PAGE_SHIFT);
	domain_note_mapping(domain);
	mark_guest_page(run, 0);
	count(DMG_COUNT_KVM_MAPPED, pages);
	run->gfn++;
	run->pfn++;
	if (pages > 1)
		bpf_loop(pages - 1, mark_guest_callback, run, 0);
}

/* (kvm, its address space or table, gfn, old SPTE, new SPTE, level) */
SEC("kprobe")
int spte_probe(struct pt_regs *regs)
{
	u64 arguments[PROBE_ARGUMENTS];

	count_probe_run(DMG_PROBE(DMG_HOOK_SPTE, false));
	probed_arguments(regs, arguments);

	u64 old = arguments[3];
	u64 new = arguments[4];
	u32 level = arguments[5];
	bool is_leaf = spte_is_leaf(new, level);

	/* A leaf that stays present keeps its pages, also if it is split into a table. */
	if (!READ_ONCE(state.live) || skipped_on_purpose(DMG_HOOK_SPTE) ||
	    (spte_is_leaf(old, level) ? new &KVM_PRESENT : !is_leaf))
		return 0;

	u64 pages = 1ULL << ((level - 1) * X86_IOMMU_TABLE_BITS & 31);
	struct spte_run run = {
		.space = arguments[0] + KVM_SPACE_TAG,
		.gfn = arguments[2],
		.pfn = first_pfn_of(is_leaf ? new : old, pages),
	};

	/* A device's BAR is mapped by the gigabyte, and has no word. */
	if (pages > 1 && !range_may_hold_ram(run.pfn, pages))
		return 0;
	/* KSM shares a page more often than a word can count. */
	if (is_leaf && !(new &SPTE_WRITABLE) && page_is_ksm(page_of(run.pfn)))
		return 0;
	run.id = domain_id_if_ready(run.space);
	if (run.id == NO_DOMAIN && is_leaf)
		run.id = vm_domain_id(run.space);

	struct domain *domain = domain_at(run.id);

	if (domain && is_leaf)
		map_spte(&run, domain, pages);
	else if (domain)
		unmap_spte(&run, domain, pages);
	return 0;
}

/* (kvm). The release of its MMU notifier has zapped every leaf by now. */
SEC("kprobe")
int vm_end_probe(struct pt_regs *regs)
{
	u64 arguments[PROBE_ARGUMENTS];

	count_probe_run(DMG_PROBE(DMG_HOOK_VM_END, false));
	probed_arguments(regs, arguments);

	struct domain *domain = domain_find(arguments[0] + KVM_SPACE_TAG);

	if (domain)
		domain_end(domain);
	return 0;
}

/* Finds the VMs that are older than the probes, and leaves their tables to the next walk. */
SEC("iter/task_file")
int list_vms(struct bpf_iter__task_file *ctx)
{
	struct file *file = (struct file *)address_of(ctx->file);
	u64 release = (u64)BPF_CORE_READ(file, f_op, release);
	char name[sizeof("kvm_vm_release ")] = {};

	/* Naming a function is slow. */
	if (!release || BPF_CORE_READ(file, f_inode, i_sb, s_magic) != ANON_INODE_FS_MAGIC)
		return 0;
	bpf_snprintf(name, sizeof(name), "%ps", &release, sizeof(release));
	if (bpf_strncmp(name, sizeof(name), "kvm_vm_release ") &&
	    bpf_strncmp(name, sizeof(name), "kvm_vm_release"))
		return 0;

	struct domain *domain =
		domain_at(vm_domain_id((u64)BPF_CORE_READ(file, private_data) + KVM_SPACE_TAG));

	if (domain)
		domain->unadopted = true;
	return 0;
}

#endif
