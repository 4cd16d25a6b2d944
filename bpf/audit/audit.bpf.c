// SPDX-License-Identifier: GPL-2.0
/*
 * The BPF side of `dmguard audit`, which scans the page tables of running processes and of IOMMU
 * domains for dangling PTEs. It is attached to nothing and only reads: the command runs it one
 * slice at a time. It shares the monitor's headers, but none of its maps.
 */
#include "state/actors.h"
#include "audit/check.h"
#include "audit/devices.h"
#include "audit/kernel_pages.h"

#define ENTRIES_AT_ONCE 64

char LICENSE[] SEC("license") = "GPL";

/* A copy of the page table entries from audit.next on, all from one table. */
static struct {
	u64 entries[ENTRIES_AT_ONCE];
	u64 index;
	u64 count;
	u64 shift;
} copied KEPT_WHOLE;

static u64 walk_end;

GLOBAL_FUNC int list_step(void)
{
	u64 id = audit.next;

	if (id >= TASK_IDS || audit.count == DMG_AUDIT_BATCH)
		return LOOP_STOP;

	struct task_struct *task = (void *)task_with_id(id, &audit.next);
	u64 mm = task ? task_own_mm(task) : 0;

	if (mm)
		audit.tasks[index_below(audit.count++, DMG_AUDIT_BATCH)] =
			(struct dmg_audit_task){ mm, process_cookie(task), id };
	return LOOP_ON;
}

static long list_callback(u32 iter, void *unused)
{
	return stop_if(list_step());
}

GLOBAL_FUNC int kernel_page_step(void)
{
	struct dmg_kernel_page *at = &audit.kernel_page;
	u64 next_task = 0;
	u64 next_place = 0;

	if (at->task >= TASK_IDS || audit.count == DMG_AUDIT_BATCH)
		return LOOP_STOP;

	u64 task = task_with_id(at->task, &next_task);

	at->pfn = kernel_page_pfn(task, at->page_state, at->place, &next_place);
	if (at->pfn)
		audit.kernel_pages[index_below(audit.count++, DMG_AUDIT_BATCH)] = *at;
	at->place = next_place == NO_PLACE ? 0 : next_place;
	if (next_place == NO_PLACE)
		at->task = next_task;
	return LOOP_ON;
}

static long kernel_page_callback(u32 iter, void *unused)
{
	return stop_if(kernel_page_step());
}

GLOBAL_FUNC int copy_entries(void)
{
	struct leaf leaf = {};

	find_leaf(audit.task.space, audit.next, &leaf);

	u64 first = audit.next >> (leaf.shift & 63);
	u64 more = ((walk_end - 1) >> (leaf.shift & 63)) - first;

	more = index_below(min_u64(more, ~first % ENTRIES_AT_ONCE), ENTRIES_AT_ONCE);
	bpf_probe_read_kernel(copied.entries, (more + 1) * sizeof(u64), (void *)leaf.ptep);
	copied.index = 0;
	copied.count = more + 1;
	copied.shift = leaf.shift;
	return 0;
}

/* Checks the page at audit.next. Returns how many pages of the entry that check covers. */
GLOBAL_FUNC u64 check_entry(u64 entry, u64 shift, u64 limit)
{
	struct dmg_suspect suspect = { .address = audit.next,
				       .pfn = leaf_pfn(entry, shift, audit.next) };
	u64 pages = 1;

	if (!pfn_is_ram(suspect.pfn)) {
		pages = min_u64(limit, stretch.end - suspect.pfn);
		audit.totals.device_pages += pages;
		return pages;
	}
	if (suspect.address >= around.end)
		enter_vma(audit.task.space, suspect.address);

	enum entry_kind kind = kind_of_entry(entry, shift);
	bool is_raw = kind == KIND_RAW || kind == KIND_UNMARKED;
	bool is_suspect;

	if (state_of_page(suspect.pfn, kind) == DMG_PAGE_LIVE) {
		pages = limit > 1 ? min_u64(limit, pages_left_in_compound(suspect.pfn)) : 1;
		is_suspect = is_raw && may_be_a_kernel_page(suspect.pfn);
	} else {
		is_suspect = check_suspect(&suspect, audit.task.space);
	}
	if (is_suspect)
		audit.suspects[index_below(audit.count++, DMG_AUDIT_BATCH)] = suspect;
	audit.totals.pages += pages;
	if (is_raw)
		audit.totals.raw_pages += pages;
	return pages;
}

GLOBAL_FUNC int walk_step(void)
{
	if (audit.next >= walk_end || audit.count == DMG_AUDIT_BATCH)
		return LOOP_STOP;
	if (copied.index >= copied.count)
		copy_entries();

	u64 entry = copied.entries[index_below(copied.index, ENTRIES_AT_ONCE)];
	u64 shift = copied.shift & 63;
	u64 end = (audit.next | ((1ULL << shift) - 1)) + 1;

	if (!entry_in_use(entry))
		audit.next = end;
	else if (shift > PAGE_SHIFT && !entry_is_huge(entry))
		copied.count = 0; /* the next copy is of the table below */
	else
		audit.next += check_entry(entry, shift, (end - audit.next) >> PAGE_SHIFT)
			      << PAGE_SHIFT;
	if (audit.next >= end)
		copied.index++;
	return LOOP_ON;
}

static long walk_callback(u32 iter, void *unused)
{
	return stop_if(walk_step());
}

/* The task in audit.task, or 0 once it has exited or left its mm. */
GLOBAL_FUNC u64 named_task(void)
{
	u64 next = 0;
	struct task_struct *task = (void *)task_with_id(audit.task.id, &next);

	if (!task || task_own_mm(task) != audit.task.space ||
	    process_cookie(task) != audit.task.process)
		return 0;
	return (u64)task;
}

GLOBAL_FUNC int describe_vma(u64 mm, u64 address)
{
	struct vm_area_struct *vma = (void *)vma_at(mm, address);
	struct file *file = vma ? BPF_CORE_READ(vma, vm_file) : NULL;
	struct dmg_audit_vma *out = &audit.vma;

	*out = (struct dmg_audit_vma){ .end = vma ? BPF_CORE_READ(vma, vm_end) : 0 };
	if (!file)
		return 0;

	struct dentry___audit *dentry = BPF_CORE_READ((struct file___audit *)file, f_path.dentry);
	struct module *module = BPF_CORE_READ(file, f_op, owner);

	out->is_device = file_type(file) == S_IFCHR;
	out->device = BPF_CORE_READ(file, f_inode, i_rdev);
	bpf_probe_read_kernel_str(out->file, sizeof(out->file), BPF_CORE_READ(dentry, d_name.name));
	bpf_probe_read_kernel_str(out->filesystem, sizeof(out->filesystem),
				  BPF_CORE_READ(dentry, d_sb, s_type, name));

	struct dma_buf___audit *shared = BPF_CORE_READ(file, private_data);

	/* Every dma-buf's file has the same name and operations, so its exporter tells more. */
	if (bpf_core_type_exists(struct dma_buf___audit) &&
	    !bpf_strncmp(out->filesystem, sizeof(out->filesystem), "dmabuf")) {
		bpf_probe_read_kernel_str(out->file, sizeof(out->file),
					  BPF_CORE_READ(shared, exp_name));
		module = BPF_CORE_READ(shared, owner);
	}
	if (module)
		BPF_CORE_READ_STR_INTO(&out->module, module, name);
	return 0;
}

/* If the kernel's trees have changed, the audit must fail rather than find nothing. */
GLOBAL_FUNC int self_check(u64 address)
{
	struct task_struct *task = current_task();
	u64 id = BPF_CORE_READ((struct task_struct___audit *)task, pid);
	u64 mm = task_own_mm(task);
	struct leaf leaf = {};
	u64 next = 0;

	enter_vma(mm, address);
	find_leaf(mm, address, &leaf);

	u64 pfn = leaf_pfn(leaf.entry, leaf.shift, address);

	return task_with_id(id, &next) == (u64)task && around.anon_root && pfn_is_ram(pfn) &&
	       vma_owns_anonymous_page(page_head(page_of(pfn)));
}

SEC("raw_tp")
int audit_call(u64 *ctx)
{
	u64 command = ctx[0];

	audit.count = 0;
	if (command == DMG_AUDIT_SELF_CHECK)
		return self_check(audit.next) ? DMG_AUDIT_DONE : DMG_AUDIT_GONE;
	if (command == DMG_AUDIT_LIST) {
		bpf_loop(STEPS_IN_A_SLICE, list_callback, NULL, 0);
		return audit.next < TASK_IDS ? DMG_AUDIT_MORE : DMG_AUDIT_DONE;
	}
	if (command == DMG_AUDIT_KERNEL_PAGES) {
		bpf_loop(STEPS_IN_A_SLICE, kernel_page_callback, NULL, 0);
		return audit.kernel_page.task < TASK_IDS ? DMG_AUDIT_MORE : DMG_AUDIT_DONE;
	}
	if (command == DMG_AUDIT_FIND_DOMAIN)
		return find_domain() ? DMG_AUDIT_DONE : DMG_AUDIT_GONE;
	if (command == DMG_AUDIT_WALK_DOMAIN || command == DMG_AUDIT_RECHECK_DOMAIN)
		return run_in_domain(command);

	u64 task = named_task();

	if (!task)
		return DMG_AUDIT_GONE;
	if (command == DMG_AUDIT_WALK) {
		walk_end = user_end();
		copied.count = 0;
		around.end = 0;
		bpf_loop(STEPS_IN_A_SLICE, walk_callback, NULL, 0);
	} else if (command == DMG_AUDIT_RECHECK) {
		if (!check_suspect(&audit.suspect, audit.task.space) &&
		    audit.kernel_page.page_state &&
		    kernel_page_is_there(&audit.kernel_page, audit.task.space,
					 audit.suspect.address))
			audit.suspect.page_state = audit.kernel_page.page_state;
	} else {
		describe_task(&audit.holder, task);
		describe_vma(audit.task.space, audit.suspect.address);
	}
	/* Once the task has left the mm, its page tables harm nobody and may have been reused. */
	if (!named_task())
		return DMG_AUDIT_GONE;
	return command == DMG_AUDIT_WALK && audit.next < walk_end ? DMG_AUDIT_MORE : DMG_AUDIT_DONE;
}
