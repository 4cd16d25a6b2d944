/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Recovers or counts the events that the hooks miss. The kernel skips a BPF program that is already
 * running on the CPU, so an interrupt or a preemption loses events even on a healthy machine.
 */
#ifndef DMG_STATE_MISSES_H
#define DMG_STATE_MISSES_H

#include "lib/per_cpu.h"

#define NOTE_SLOTS	   2048
#define MISS_CHECK_JIFFIES 256
#define MAX_LOSSES	   0x7fffffff

/*
 * A hook with a backup has two programs in one trampoline. The first leaves a note under the
 * address of the context that they share, and the backup does the work only if it finds no note.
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

INLINE bool backup_must_run(void *ctx, enum dmg_hook hook)
{
	u64 call = address_of(ctx);
	u64 *note = note_for(call);

	if (READ_ONCE(*note) == call) {
		WRITE_ONCE(*note, 0);
		return false;
	}
	if (!READ_ONCE(state.live))
		return false;
	atomic_fetch_add(&own_state.rescued[hook], 1);
	return true;
}

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DMG_PROBE_SLOTS);
	__type(key, u32);
	__type(value, struct dmg_probe_runs);
} probe_runs SEC(".maps");

INLINE bool hook_is_probed(u64 hook)
{
	return hook >= DMG_HOOK_VM_END || (settings.probed && settings.probed >> hook & 1);
}

INLINE struct dmg_probe_counters *probe_counters(u32 probe)
{
	return &own_state.probes[index_below(probe, DMG_PROBE_SLOTS)];
}

/* The kernel's hit count on the CPU with this offset, plus one. 0 until watch_probe has run. */
INLINE u64 probe_hits(u32 probe, u64 offset)
{
	u64 counter = READ_ONCE(probe_counters(probe)->hits);

	return counter ? read_kernel_u64(counter + offset) + 1 : 0;
}

/* When the kernel skips a kprobe's program, the only trace is a hit without a run. */
INLINE u64 probe_gap(u32 probe, u32 cpu, u64 offset)
{
	u64 hits = probe_hits(probe, offset);
	struct dmg_probe_runs *counter = bpf_map_lookup_percpu_elem(&probe_runs, &probe, cpu);
	u64 seen = counter ? READ_ONCE(counter->hits) : 0;

	return seen && hits > seen ? hits - seen : 0;
}

/* The two nmissed counts: hits inside another kprobe, and returns with no kretprobe instance. */
INLINE u64 probe_misses(u32 probe)
{
	struct dmg_probe_counters *kernel_counts = probe_counters(probe);

	return kernel_counts->hits ? read_kernel_u64(kernel_counts->nested) +
					     (u32)read_kernel_s32(kernel_counts->unreturned) :
				     0;
}

INLINE void count_skips(u32 hook, u64 skips)
{
	atomic_fetch_add(&own_state.probe_skips[index_below(hook, DMG_COUNTED_SLOTS)], skips);
	wake_daemon(DMG_WAKEUP_LOSS);
}

GLOBAL_FUNC int count_probe_run(u32 probe)
{
	u64 hits = probe_hits(probe, own_cpu_offset());
	struct dmg_probe_runs *counter = bpf_map_lookup_elem(&probe_runs, &probe);

	if (!counter)
		return 0;

	u64 seen = hits ? xchg(&counter->hits, hits) : 0;

	counter->runs++;
	if (seen && hits > seen + 1)
		count_skips(probe / 2, hits - seen - 1);
	return 0;
}

INLINE void count_another_loss(u32 hook)
{
	if (READ_ONCE(own_state.retiring))
		return;
	atomic_fetch_add(&own_state.extra_losses[index_below(hook, DMG_HOOK_SLOTS)], 1);
	wake_daemon(DMG_WAKEUP_LOSS);
}

/* In a test build: acts as if the kernel had skipped the hook, or another tracer had hidden it. */
INLINE bool skipped_on_purpose(enum dmg_hook hook)
{
	if (!hook_is_to_be_skipped(hook))
		return false;
	if (skips_are_counted())
		atomic_fetch_add(&own_state.extra_losses[hook], 1);
	return true;
}

INLINE u64 program_stats(u64 hook)
{
	return own_state.program_stats[index_below(hook, DMG_HOOK_SLOTS)];
}

struct miss_sum {
	u64 first_hook;
	u64 total;
};

/* Each iteration covers one CPU of one hook. */
GLOBAL_FUNC int add_misses(u32 iter, struct miss_sum *sum)
{
	if (!sum)
		return 0;

	u32 cpu = iter % settings.cpus;
	u64 offset = cpu_offset(cpu);
	u64 hook = index_below(sum->first_hook + iter / settings.cpus, DMG_COUNTED_SLOTS);

	/* Read before the gaps, since a run moves its CPU's gap into probe_skips. */
	if (!cpu && hook_is_probed(hook))
		sum->total += READ_ONCE(own_state.probe_skips[hook]) +
			      probe_misses(DMG_PROBE(hook, false)) +
			      probe_misses(DMG_PROBE(hook, true));
	if (!offset)
		return 0;
	if (!hook_is_probed(hook)) {
		sum->total += read_kernel_u64(program_stats(hook) + offset +
					      bpf_core_field_offset(struct bpf_prog_stats, misses));
		return 0;
	}

	u64 gaps = probe_gap(DMG_PROBE(hook, false), cpu, offset) +
		   probe_gap(DMG_PROBE(hook, true), cpu, offset);

	/* Another CPU may be between one hit and its run. A skipped call is two hits. */
	sum->total += gaps - (gaps && cpu != bpf_get_smp_processor_id());
	return 0;
}

static long misses_callback(u32 iter, struct miss_sum *sum)
{
	add_misses(iter + 1, sum);
	return LOOP_ON;
}

/* The first iteration is outside the loop, so that the 6.1 verifier sees the sum change. */
INLINE u64 misses_of(u32 first_hook, u32 hooks)
{
	struct miss_sum sum = { .first_hook = first_hook };

	if (!hooks)
		return 0;
	add_misses(0, &sum);
	/* 6.12 drops the callback of a loop that it knows to be empty, and then warns of its
	 * absence. */
	if (hooks * settings.cpus > 1)
		bpf_loop(hooks * settings.cpus - 1, misses_callback, &sum, 0);
	return sum.total;
}

/* The events that neither the hook nor its backup program saw. */
INLINE u64 hook_losses_inline(u32 hook)
{
	u64 index = index_below(hook, DMG_HOOK_SLOTS);
	u64 misses = misses_of(index, hook_is_probed(index) || program_stats(index));
	u64 rescued = READ_ONCE(own_state.rescued[index]);

	return own_state.extra_losses[index] + (misses > rescued ? misses - rescued : 0);
}

/* The same, for a caller that can afford another call frame. */
GLOBAL_FUNC u64 hook_losses(u32 hook)
{
	return hook_losses_inline(hook);
}

INLINE struct dmg_profile_state *profile_state(u64 slot)
{
	return &state.profiles[index_below(slot, DMG_PROFILE_SLOTS)];
}

INLINE struct dmg_profile_probes *profile_probes(u64 slot)
{
	return &own_state.profiles[index_below(slot, DMG_PROFILE_SLOTS)];
}

/* The events that the probes of a profile did not see. */
GLOBAL_FUNC u64 profile_losses(u32 slot)
{
	return misses_of(DMG_RULE_HOOK(slot * DMG_PROFILE_RULES), profile_probes(slot)->rules);
}

/* After a miss, a profile's mappings and tags may be stale until the daemon has reset them. */
INLINE void check_profile(u32 slot)
{
	u64 losses = profile_losses(slot);

	/* Frees run this, so avoid dirtying a cache line that all CPUs share. */
	if (losses != READ_ONCE(profile_probes(slot)->losses_seen))
		WRITE_ONCE(profile_probes(slot)->losses_seen, losses);
	if (losses > READ_ONCE(profile_probes(slot)->losses_handled))
		wake_daemon(DMG_WAKEUP_LOSS);
}

GLOBAL_FUNC int check_live_profile(u32 slot)
{
	if (READ_ONCE(profile_state(slot)->live))
		check_profile(slot);
	return 0;
}

INLINE void check_profiles(void)
{
#pragma nounroll
	for (u32 slot = 0; slot < DMG_PROFILE_SLOTS; slot++)
		check_live_profile(slot);
}

/* Uses the result of the last check_profile(), since the callers are too deep to call it. */
INLINE enum dmg_report_only profile_report_only(u32 slot)
{
	struct dmg_profile_state *profile = profile_state(slot);
	struct dmg_profile_probes *probes = profile_probes(slot);

	if (!READ_ONCE(profile->live) ||
	    READ_ONCE(probes->losses_seen) > READ_ONCE(probes->losses_handled))
		return DMG_DOUBTFUL;
	return profile->flags & DMG_PROFILE_ENFORCES ? DMG_STRICT : DMG_UNPROVED;
}

/* Skipped forks and moves, each of which may have left a copy of a PTE that nothing counts. */
INLINE u64 copy_losses(void)
{
	return hook_losses(DMG_HOOK_FORK) + hook_losses(DMG_HOOK_MOVE_ENTRY) +
	       READ_ONCE(state.lost_calls);
}

/* Whether a map call in such a table may have gone unseen since the last walk began. */
INLINE bool maps_were_skipped(enum dmg_domain domain)
{
	u64 losses = READ_ONCE(state.lost_calls);

	if (domain == DMG_DOMAIN_KERNEL)
		return false; /* a walk meets only aliases with a slot, or of pages with no owner */
	if (domain == DMG_DOMAIN_KVM)
		return true; /* its hook comes just after the entry */
	if (domain == DMG_DOMAIN_IOMMU)
		return losses + hook_losses(DMG_HOOK_IOMMU_MAP_ENTRY) + hook_losses(DMG_HOOK_SPTE) >
		       READ_ONCE(state.walks.mended_maps[DMG_DOMAIN_IOMMU]);
#pragma nounroll
	for (u32 hook = DMG_HOOK_REMAP_ENTRY; hook <= DMG_HOOK_INSERT_PUD_ENTRY; hook += 2)
		losses += hook_losses(hook);
	return losses > READ_ONCE(state.walks.mended_maps[DMG_DOMAIN_CPU]);
}

/* Brings up to date what tells whether unreadable tables and graces have missed an unmap. */
INLINE void check_device_losses(void)
{
	u64 losses = hook_losses(DMG_HOOK_IOMMU_UNMAP) + hook_losses(DMG_HOOK_DOMAIN_FREE) +
		     hook_losses(DMG_HOOK_GROUP_FREE);
	u64 known = READ_ONCE(state.device_losses);

	if (losses > known)
		cmpxchg(&state.device_losses, known, losses);
	losses += hook_losses(DMG_HOOK_ALIAS_UNMAP);
	known = READ_ONCE(state.unmap_losses);
	if (losses > known)
		cmpxchg(&state.unmap_losses, known, losses);
}

GLOBAL_FUNC int check_device_events(void)
{
	check_device_losses();
	check_profiles();
	return 0;
}

INLINE bool miss_check_is_due(void)
{
	return bpf_jiffies64() >= READ_ONCE(state.next_miss_check);
}

/*
 * Looks for new misses about once a second. Doing so from other hooks spares the daemon a timer on
 * an idle machine.
 */
GLOBAL_FUNC int poll_misses(void)
{
	u64 losses = 0;

	if (!miss_check_is_due())
		return 0;
	WRITE_ONCE(state.next_miss_check, bpf_jiffies64() + MISS_CHECK_JIFFIES);
	for (u32 hook = 0; hook < DMG_HOOK_COUNT; hook++)
		losses += hook_losses(hook);
	check_device_events();
	if (xchg(&state.misses_seen, losses) < losses)
		wake_daemon(DMG_WAKEUP_LOSS);
	return 0;
}

#endif
