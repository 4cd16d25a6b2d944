/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel skips a program that is already running on the CPU, so an interrupt or a preemption
 * loses events on a healthy machine. This file catches what it can and notices the rest.
 */
#ifndef DMG_MISSES_H
#define DMG_MISSES_H

#include "per_cpu.h"

#define NOTE_SLOTS	   2048
#define MISS_CHECK_JIFFIES 256

/*
 * A hook with a twin has two programs in one trampoline. The first leaves a note under the address
 * of their common arguments, and the twin does the work only when it finds none.
 */
static u64 notes[NOTE_SLOTS];

INLINE u64 *note_for(u64 call)
{
	return &notes[index_below(mix(0, call), NOTE_SLOTS)];
}

INLINE void leave_note(void *ctx)
{
	u64 call = address_of(ctx);

	WRITE_ONCE(*note_for(call), call);
}

INLINE bool twin_must_step_in(void *ctx, enum dmg_hook hook)
{
	u64 call = address_of(ctx);
	u64 *note = note_for(call);

	if (READ_ONCE(*note) == call) {
		WRITE_ONCE(*note, 0);
		return false;
	}
	if (!READ_ONCE(state.live))
		return false;
	ordered_add(&state.rescued[hook], 1);
	return true;
}

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DMG_PROBE_SLOTS);
	__type(key, u32);
	__type(value, struct dmg_probe_tally);
} probe_tallies SEC(".maps");

INLINE bool hook_is_probed(u64 hook)
{
	return settings.probed && settings.probed >> hook & 1;
}

INLINE struct dmg_probe_counters *probe_counters(u32 probe)
{
	return &state.probes[index_below(probe, DMG_PROBE_SLOTS)];
}

/* The kernel's count of hits on the CPU with this offset, plus one. 0 until it is known where. */
INLINE u64 probe_hits(u32 probe, u64 offset)
{
	u64 counter = READ_ONCE(probe_counters(probe)->hits);

	return counter ? peek64(counter + offset) + 1 : 0;
}

/* A hit whose program the kernel skips shows only as a gap between its hits and the runs. */
INLINE u64 probe_gap(u32 probe, u32 cpu, u64 offset)
{
	u64 hits = probe_hits(probe, offset);
	struct dmg_probe_tally *tally = bpf_map_lookup_percpu_elem(&probe_tallies, &probe, cpu);
	u64 seen = tally ? READ_ONCE(tally->hits) : 0;

	return seen && hits > seen ? hits - seen : 0;
}

/* The kernel counts a kprobe that hits inside another, and a return that it has no room for. */
INLINE u64 probe_misses(u32 probe)
{
	struct dmg_probe_counters *kernel = probe_counters(probe);

	return kernel->hits ? peek64(kernel->nested) + (u32)peek32(kernel->unreturned) : 0;
}

struct miss_sum {
	u64 hook;
	u64 total;
};

VERIFIED_ALONE int add_cpu_misses(u32 cpu, struct miss_sum *sum)
{
	u64 offset = cpu_offset(cpu);

	if (!sum || !offset)
		return 0;

	u64 hook = index_below(sum->hook, DMG_HOOK_SLOTS);

	if (!hook_is_probed(hook)) {
		sum->total += peek64(state.program_stats[hook] + offset +
				     bpf_core_field_offset(struct bpf_prog_stats, misses));
		return 0;
	}

	u64 gaps = probe_gap(DMG_PROBE(hook, false), cpu, offset) +
		   probe_gap(DMG_PROBE(hook, true), cpu, offset);

	/* Another CPU may be between one hit and its run. A skipped call is two hits. */
	sum->total += gaps - (gaps && cpu != bpf_get_smp_processor_id());
	return 0;
}

static long cpu_misses_step(u32 cpu, struct miss_sum *sum)
{
	add_cpu_misses(cpu, sum);
	return LOOP_ON;
}

/* The events that neither the hook nor its twin saw. */
VERIFIED_ALONE u64 hook_losses(u32 hook)
{
	u64 index = index_below(hook, DMG_HOOK_SLOTS);
	struct miss_sum sum = { .hook = index };

	if (!state.program_stats[index] && !hook_is_probed(index))
		return 0;
	add_cpu_misses(0, &sum);
	sum.total = keep(0);
	/* Read before the gaps, since a run moves its CPU's gap there. */
	if (hook_is_probed(index))
		sum.total = READ_ONCE(state.probe_skips[index]) +
			    probe_misses(DMG_PROBE(index, false)) +
			    probe_misses(DMG_PROBE(index, true));
	bpf_loop(settings.cpus, cpu_misses_step, &sum, 0);

	u64 rescued = READ_ONCE(state.rescued[index]);

	return sum.total > rescued ? sum.total - rescued : 0;
}

/* Once an unmap is missed, a record of a device mapping may have outlived its entry. */
INLINE void check_device_records(void)
{
	if (READ_ONCE(state.unanswered_calls) | hook_losses(DMG_HOOK_IOMMU_UNMAP) |
	    hook_losses(DMG_HOOK_DOMAIN_FREE))
		WRITE_ONCE(state.device_records_doubtful, true);
}

INLINE bool miss_check_is_due(void)
{
	return bpf_jiffies64() >= READ_ONCE(state.next_miss_check);
}

/* Riding on other work, about once a second, spares the daemon a timer on an idle machine. */
VERIFIED_ALONE int look_for_misses_now_and_then(void)
{
	u64 losses = 0;

	if (!miss_check_is_due())
		return 0;
	WRITE_ONCE(state.next_miss_check, bpf_jiffies64() + MISS_CHECK_JIFFIES);
	for (u32 hook = 0; hook < DMG_HOOK_COUNT; hook++)
		losses += hook_losses(hook);
	if (exchange(&state.misses_seen, losses) < losses)
		ring_bell(DMG_BELL_LOSS);
	return 0;
}

#endif
