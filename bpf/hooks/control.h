/* SPDX-License-Identifier: GPL-2.0 */
/* Programs that the daemon runs when it needs them. */
#ifndef DMG_HOOKS_CONTROL_H
#define DMG_HOOKS_CONTROL_H

#include "core/free.h"
#include "state/forget.h"
#include "core/map_call.h"

/* Under a kprobe interrupts may be off, and the kernel refills a table's memory in an interrupt. */
#define PROBED_SLICE_CHUNKS 8

VERIFIED_ALONE int adopt_slice(struct work *work, u64 end)
{
	if (!work || work->cursor.next >= end)
		return LOOP_STOP;
	work->cursor.end = end;
	if (hook_is_probed(DMG_HOOK_CORE_FIRST))
		work->cursor.end = min_u64(end, chunk_start(work->cursor.next) +
							PROBED_SLICE_CHUNKS * CHUNK_BYTES);
	return !call_core(NOT_A_HOOK, work, OPERATION_TRACK);
}

struct adoption {
	struct work *work;
	u64 end;
};

static long adopt_callback(u32 round, struct adoption *adoption)
{
	return stop_if(adopt_slice(adoption->work, adoption->end));
}

/* Records the raw mappings that were made while no hook was looking. */
SEC("iter/task_vma")
int adopt_mappings(struct bpf_iter__task_vma *ctx)
{
	struct vm_area_struct *area = ctx->vma;
	struct task_struct *task = ctx->task;

	if (!area || !task || !(area->vm_flags & (VM_PFNMAP | VM_MIXEDMAP)))
		return 0;

	SCOPED_WORK(work);

	if (!work)
		return 0;
	work->origin = (struct dmg_mapping){
		.space = address_of(area->vm_mm),
		.uid = task_uid(task),
		.device = area_device(address_of(area)),
		.domain = DMG_DOMAIN_CPU,
	};
	cursor_set(work, area->vm_start, area->vm_end);
	work->cursor.huge_is_raw = true;

	struct adoption adoption = { work, area->vm_end };

	bpf_loop(MAX_LOOPS, adopt_callback, &adoption, 0);
	return 0;
}

/* Makes up for missed events: mends outdated records, and finds pages that were freed unseen. */
SEC("iter/bpf_map_elem")
int review_records(struct bpf_iter__bpf_map_elem *ctx)
{
	struct chunk *chunk = ctx->value;

	if (!chunk)
		return 0;

	u64 space = chunk->space;
	u64 address = chunk->address;
	SCOPED_WORK(work);

	if (!work)
		return 0;
	work->origin.space = space;
	cursor_set(work, address, address + CHUNK_BYTES);
	call_core(NOT_A_HOOK, work, OPERATION_REVIEW);
	return 0;
}

/* The search that the daemon has chosen, in one area. A sighting goes out for each holder. */
struct dmg_sighting sighting;

SEC("iter/task_vma")
int search_holders(struct bpf_iter__task_vma *ctx)
{
	const struct dmg_search *search = &state.searching;
	struct vm_area_struct *area = ctx->vma;
	struct task_struct *task = ctx->task;

	if (!area || !task)
		return 0;

	SCOPED_WORK(work);

	if (!work)
		return 0;
	cursor_set(work, area->vm_start, area->vm_end);
	if (!seek_block(work, address_of(area->vm_mm), search->pfn, search->pages, MAX_LOOPS) ||
	    !area_held_block((void *)address_of(area), &work->record, search))
		return 0;

	work->record.device = area_device(address_of(area));
	work->stack = search->free_stack;
	work->judgement.pool = 0;
	rule_on_free(work, true);
	if (take_exception(work))
		return 0;
	work->ruling.mode = search->contain ? DMG_MODE_CONTAIN : DMG_MODE_AUDIT;
	finding_open(work, &work->record, DMG_FREE_BEFORE_UNMAP, false);
	work->finding.killing = search->contain;
	finding_add_holder(work, true);

	sighting.address = work->record.address;
	sighting.response = work->finding.response;
	sighting.spared = work->finding.spared;
	describe_task(&sighting.holder, address_of(task));
	bpf_seq_write(ctx->meta->seq, &sighting, sizeof(sighting));
	return 0;
}

INLINE u32 pid_as_daemon_sees_it(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	u32 level = BPF_CORE_READ(current_task(), thread_pid, level);
	struct upid *number = (void *)pid + bpf_core_field_offset(struct pid, numbers) +
			      (u64)level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(number, nr);
}

/* The iterator shows only the tasks of the daemon's PID namespace and those below it. */
SEC("iter/task")
int list_convicts(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct dmg_convict convict = {};

	if (!task)
		return 0;

	struct dmg_sentence *sentence = task_sentence(task, &convict.key);

	if (!sentence)
		return 0;
	convict.process = process_word(task);
	convict.pid = pid_as_daemon_sees_it(task);
	convict.kill = sentence->kill;
	bpf_seq_write(ctx->meta->seq, &convict, sizeof(convict));
	return 0;
}

/* Parts of the kernel's image are given to the allocator after boot, and lose the flag then. */
static long exclude_page(u32 round, u64 *first)
{
	u64 flags;

	if (bpf_probe_read_kernel(&flags, sizeof(flags), (void *)page_of(*first + round)) ||
	    flags & PAGE_FLAG(PG_reserved))
		word_set_tag(*first + round, TAG_FOREIGN);
	return LOOP_ON;
}

static long lift_bar(void *map, struct dmg_bar *bar, u32 *present, void *unused)
{
	if (!bpf_map_delete_elem(&barred, bar))
		ordered_add(&state.denials, -1);
	return LOOP_ON;
}

INLINE void watch_program(u64 hook, int descriptor)
{
	struct bpf_prog *program = BPF_CORE_READ(file_of_descriptor(descriptor), private_data);

	own_state.program_stats[index_below(hook, DMG_HOOK_SLOTS)] =
		(u64)BPF_CORE_READ(program, stats);
}

INLINE bool core_answers(void)
{
	SCOPED_WORK(work);

	return work && call_core(NOT_A_HOOK, work, OPERATION_LOOK_FOR_MISSES);
}

/* (command, first argument, second argument) */
SEC("raw_tp")
int control(u64 *ctx)
{
	u64 first = ctx[1];
	u64 second = ctx[2];

	switch (ctx[0]) {
	case DMG_COMMAND_INTRODUCE:
		state.daemon = process_word(current_task());
		return account_for(KERNEL_ACCOUNT) != KERNEL_ACCOUNT;
	case DMG_COMMAND_WATCH_PROGRAM:
		watch_program(first, (int)second);
		return 0;
	case DMG_COMMAND_COUNT_LOSSES:
		return (int)min_u64(hook_losses(first), MOST_LOSSES);
	case DMG_COMMAND_EXCLUDE:
		return bpf_loop(second, exclude_page, &first, 0) < 0;
	case DMG_COMMAND_CALL_CORE:
		return !core_answers();
	case DMG_COMMAND_DRAIN_TALLIES:
		drain_tallies();
		return 0;
	case DMG_COMMAND_EXPIRE_CLAIMS:
		expire_claims();
		return 0;
	case DMG_COMMAND_FORGET_TAKERS:
		forget_doubtful_takers();
		return 0;
	case DMG_COMMAND_LIFT_SENTENCE:
		if (second && !process_has_ended(first))
			return 1;
		lift_sentence(first);
		return 0;
	case DMG_COMMAND_LIFT_BARS:
		WRITE_ONCE(state.over_limit, false);
		for_each_element(&barred, lift_bar, NULL);
		return 0;
	case DMG_COMMAND_IDENTIFY:
		state.identified = file_identity(file_of_descriptor((int)first));
		return 0;
	case DMG_COMMAND_ABANDON_QUARANTINE:
		forget_tags(HELD_PAGES);
		ordered_add(&state.kept_pages, exchange(&state.held_pages, 0));
		return 0;
	default:
		return 1;
	}
}

#endif
