/* SPDX-License-Identifier: GPL-2.0 */
/* Sends a violation to the daemon as an event, folding repeats and limiting the rate. */
#ifndef DMG_RESPOND_REPORT_H
#define DMG_RESPOND_REPORT_H

#include "respond/pack.h"
#include "state/actors.h"
#include "state/stacks.h"
#include "state/mappings.h"

#define RING_SHARE 4

struct fold_key {
	u64 bug;
	u64 process;
};

/* The repeats of one bug by one process, which are counted instead of sent. */
struct fold {
	u64 alerted;
	u64 occasion;
	u64 repeats;
	u64 pages;
};

struct rate_key {
	u64 bug;
	u64 cgroup_id;
	u64 uid;
};

struct rate {
	u64 paid_until;
	u64 suppressed;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct fold_key);
	__type(value, struct fold);
} folds SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct rate_key);
	__type(value, struct rate);
} rates SEC(".maps");

/* One user's alerts in the last eighth of the ring. */
struct ring_share {
	u64 alerts;
	u64 last_at; /* in bytes since the ring was made */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 256);
	__type(key, u32);
	__type(value, struct ring_share);
} ring_shares SEC(".maps");

/* While the daemon is slow or absent, one user's flood must leave room for the others. */
INLINE bool ring_allows(u32 uid)
{
	struct ring_share fresh = {};

	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) <
	    bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / 8 * 7)
		return true;
	insert_element(&ring_shares, &uid, &fresh);

	struct ring_share *share = bpf_map_lookup_elem(&ring_shares, &uid);

	if (!share)
		return true;
	if (READ_ONCE(share->last_at) < bpf_ringbuf_query(&events, BPF_RB_CONS_POS))
		xchg(&share->alerts, 0);
	if (atomic_fetch_add(&share->alerts, 1) >= RING_SHARE)
		return false;
	WRITE_ONCE(share->last_at, bpf_ringbuf_query(&events, BPF_RB_PROD_POS));
	return true;
}

/* A token bucket in one u64: each alert advances paid_until, which may run a burst ahead of now. */
GLOBAL_FUNC int rate_allows(u64 bug, u64 cgroup_id, u32 uid)
{
	struct rate_key key = { .bug = bug, .cgroup_id = cgroup_id, .uid = uid };
	struct rate fresh = {};
	u64 interval = 60 * NS_PER_SECOND / policy()->alerts_per_minute;
	u64 now = bpf_ktime_get_boot_ns();

	if (!bpf_map_lookup_elem(&rates, &key))
		insert_element(&rates, &key, &fresh);

	struct rate *rate = bpf_map_lookup_elem(&rates, &key);

	if (!rate)
		return true;

	u64 paid_until = READ_ONCE(rate->paid_until);

	if (paid_until < now)
		cmpxchg(&rate->paid_until, paid_until, now);
	if (atomic_fetch_add(&rate->paid_until, interval) <=
	    now + (policy()->alert_burst - 1) * interval)
		return true;
	atomic_fetch_add(&rate->paid_until, -interval);
	atomic_fetch_add(&rate->suppressed, 1);
	wake_daemon(DMG_WAKEUP_COUNTS);
	return false;
}

/* A free stack is longer than symbolize_stack() takes, so it is done in two overlapping parts. */
INLINE void symbolize_stacks(struct dmg_violation_event *event)
{
	const u32 rest = DMG_FREE_FRAMES - DMG_MAP_FRAMES;

	u32 free = event->violation.free_stack | event->violation.past_free_stack;

	event->free_frames = symbolize_stack(free, (void *)event->free_stack, 0);
	if (event->free_frames == DMG_MAP_FRAMES)
		event->free_frames =
			rest + symbolize_stack(free, (void *)&event->free_stack[rest], rest);
	event->map_frames = symbolize_stack(event->violation.mapping.stack, &event->map_stack, 0);
	event->alloc_frames =
		symbolize_stack(event->violation.past_alloc_stack, &event->alloc_stack, 0);
}

INLINE void describe_moment(struct dmg_violation_event *event, const struct scratch *scratch)
{
	const struct witness *past = &scratch->past.freer;

	if (scratch->is_late) {
		event->context = past->context;
		event->boot_time_ns = past->boot_time_ns ?: bpf_ktime_get_boot_ns();
		event->cpu = past->cpu;
		describe_known_process(&event->actor, past->process, past->uid);
		return;
	}
	event->context = current_context();
	event->boot_time_ns = bpf_ktime_get_boot_ns();
	event->cpu = bpf_get_smp_processor_id();
	describe_task(&event->actor, (u64)current_task());
}

GLOBAL_FUNC int describe_violation(struct dmg_violation_event *event, const struct scratch *scratch)
{
	if (!event || !scratch)
		return 0;

	const struct dmg_violation *violation = &scratch->violation;
	struct iommu_group *group = violation->mapping.domain == DMG_DOMAIN_IOMMU ?
					    group_of_domain(violation->mapping.space) :
					    NULL;

	event->type = DMG_EVENT_VIOLATION;
	event->serial = atomic_fetch_add(&state.events, 1);
	event->violation = *violation;
	event->violation.group = HAS_IOMMU_GROUPS && group ? BPF_CORE_READ(group, id) + 1 : 0;
	describe_holder(&event->holder, violation);
	describe_moment(event, scratch);
	symbolize_stacks(event);
	return 0;
}

GLOBAL_FUNC int send_violation(const struct scratch *scratch, u64 bug, u64 process, u64 occasion,
			       u32 uid)
{
	bool is_sent = false;

	if (!ring_allows(uid))
		goto out;
	if (begin_packing()) {
		unpacked.occasion = occasion;
		unpacked.bug = bug;
		unpacked.process = process;
		describe_violation(&unpacked, scratch);
		is_sent = send_packed();
		goto out;
	}

	struct dmg_violation_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

	if (!event)
		goto out;
	event->occasion = occasion;
	event->bug = bug;
	event->process = process;
	describe_violation(event, scratch);
	bpf_ringbuf_submit(event, 0);
	is_sent = true;
out:
	if (!is_sent)
		count_loss(DMG_COUNT_RING_FULL);
	return is_sent;
}

/*
 * An occasion groups frees into one violation, so that a buffer freed page by page counts once. It
 * lasts until something new is mapped in the holder's space.
 */
INLINE u64 occasion_of(const struct dmg_violation *violation)
{
	const struct dmg_mapping *mapping = &violation->mapping;

	if (violation->kind == DMG_MAP_AFTER_FREE || violation->ordinary)
		return mix(bpf_get_prandom_u32(), 0);

	struct domain *domain =
		lies_in_a_domain(mapping->domain) ? domain_find(mapping->space) : NULL;

	if (domain)
		return mix(mapping->space, domain_generation(domain));

	struct space *space = space_find(mapping->space);

	WRITE_ONCE(*had_occasion_slot(mapping->space), true);
	return mix(mapping->space,
		   space ? READ_ONCE(space->generation) : READ_ONCE(state.walks.number));
}

INLINE u64 known_tenant(u64 process, u32 uid, struct rate_key *tenant)
{
	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	tenant->uid = uid;
	tenant->cgroup_id = known ? known->actor.cgroup_id : 0;
	return process;
}

/* The process that folding and rate limits charge: the holder or, without one, the caller. */
INLINE u64 responsible_process(const struct scratch *scratch, struct rate_key *tenant)
{
	const struct dmg_violation *violation = &scratch->violation;
	const struct dmg_mapping *mapping = &violation->mapping;
	const struct witness *freer = &scratch->past.freer;
	struct task_struct *task = (struct task_struct *)violation->holder_task;

	if (mapping->process)
		return known_tenant(mapping->process, mapping->uid, tenant);
	if (scratch->occasions && freer->context == DMG_CONTEXT_TASK)
		return known_tenant(freer->process, freer->uid, tenant);
	if (!task && (scratch->is_late || current_context() != DMG_CONTEXT_TASK))
		return 0;
	task = task ?: current_task();
	tenant->uid = task_uid(task);
	tenant->cgroup_id = task_cgroup_id(task);
	return process_cookie(task);
}

/* Holders must be contained even if their violation gets no alert to carry the search. */
INLINE void queue_search(const struct dmg_search *search)
{
	for (int i = 0; i < DMG_MAX_SEARCHES; i++) {
		struct dmg_queued_search *queued = &state.searches[i];

		if (xchg(&queued->taken, true))
			continue;
		queued->search = *search;
		xchg(&queued->ready, true);
		wake_daemon(DMG_WAKEUP_SEARCH);
		return;
	}
	count_full(DMG_TABLE_SEARCHES);
}

/*
 * What a correct driver does all day is counted, and gets one note for each device. Only a watch or
 * a fuzzer, which keep every stack, get it as any other violation.
 */
INLINE bool is_only_counted(const struct dmg_violation *violation, struct domain *domain)
{
	u8 rule = violation->report_only == DMG_BRIEF ? 1 : 2;

	count(violation->report_only == DMG_BRIEF ? DMG_COUNT_BRIEF_MAPPINGS :
						    DMG_COUNT_STOPPED_MAPPINGS,
	      violation->pages);
	/* No device can use an alias behind its owner's back, and io_uring has the habit. */
	if (violation->mapping.domain == DMG_DOMAIN_KERNEL)
		return true;
	if (!domain || READ_ONCE(state.exact_stacks))
		return false;
	return READ_ONCE(domain->noted) & rule || __sync_fetch_and_or(&domain->noted, rule) & rule;
}

INLINE void add_repeats(struct fold *fold, u64 repeats, u64 pages)
{
	atomic_fetch_add(&fold->repeats, repeats);
	atomic_fetch_add(&fold->pages, pages);
	wake_daemon(DMG_WAKEUP_COUNTS);
}

/*
 * The daemon and a late unmap may each report a part of one grace, and only one of them has its
 * occasions. If the other comes first with a new bug, it borrows one, and notes that in bit 0.
 */
INLINE u64 begun_in_grace(struct fold *fold, bool is_first, u64 grace, u64 occasions)
{
	if (!fold)
		return occasions ?: 1;

	bool borrows = is_first && !occasions;
	u64 last = xchg(&fold->occasion, grace | borrows);

	if (borrows)
		return last != grace;
	return occasions && last == (grace | 1) ? occasions - 1 : occasions;
}

/* Reports scratch->violation, if one is open. */
GLOBAL_FUNC int report(const struct scratch *scratch)
{
	if (!scratch || !scratch->violation.pages)
		return 0;

	const struct dmg_violation *violation = &scratch->violation;
	struct domain *domain = lies_in_a_domain(violation->mapping.domain) ?
					domain_find(violation->mapping.space) :
					NULL;
	bool is_habit = violation->report_only >= DMG_BRIEF;

	if (is_habit && is_only_counted(violation, domain))
		return 0;
	/* The gate only delayed these frees, and now they stay held. */
	if (scratch->is_late && violation->kind == DMG_FREE_BEFORE_UNMAP &&
	    violation->response == DMG_BLOCKED && !is_habit)
		count(DMG_COUNT_FREES_REFUSED,
		      ((violation->pages - 1) >> violation->order % 32) + 1);
	/* So that its next alert has a map stack. */
	if (domain && !is_habit && !violation->mapping.stack)
		domain->wants_stacks = true;

	/* A different response deserves its own alert, so it is part of the bug's hash. */
	u64 traits = violation->kind | violation->mapping.domain << 8 | violation->response << 16 |
		     violation->report_only << 24 | (u64)violation->mode << 32;
	/* The daemon must judge a bug anew when the excepted fingerprints change. */
	u64 bug = mix(mix(traits ^ policy()->fingerprints, stack_site(violation->free_stack)),
		      stack_site(violation->mapping.stack));
	struct rate_key tenant = {};
	struct fold_key key = { .bug = bug, .process = responsible_process(scratch, &tenant) };
	struct fold fresh = {};
	bool is_first = !bpf_map_lookup_elem(&folds, &key) && !insert_element(&folds, &key, &fresh);
	struct fold *fold = bpf_map_lookup_elem(&folds, &key);
	u64 occasion =
		scratch->occasions ? scratch->past.freer.boot_time_ns << 1 : occasion_of(violation);
	u64 begun = scratch->occasions ?
			    begun_in_grace(fold, is_first, occasion, scratch->occasions - 1) :
			    !fold || xchg(&fold->occasion, occasion) != occasion;

	count(DMG_COUNT_VIOLATIONS, is_habit ? 0 : begun);
	count(DMG_COUNT_VIOLATING_PAGES, is_habit ? 0 : violation->pages);
	if (fold && begun && !policy()->fold_repeats)
		xchg(&fold->alerted, false);
	if (fold && READ_ONCE(fold->alerted)) {
		add_repeats(fold, begun, violation->pages);
	} else if (begun && rate_allows(bug, tenant.cgroup_id, tenant.uid) &&
		   send_violation(scratch, bug, key.process, occasion, tenant.uid)) {
		if (fold)
			xchg(&fold->alerted, true);
		if (fold && begun > 1)
			add_repeats(fold, begun - 1, 0);
		return 0;
	}
	if (violation->search.contain)
		queue_search(&violation->search);
	return 0;
}

/* On a full ring this sets the wakeup flag again, so that the counts are flushed later. */
INLINE struct dmg_counts_event *begin_counts_event(u64 bug)
{
	struct dmg_counts_event *counts = bpf_ringbuf_reserve(&events, sizeof(*counts), 0);

	if (counts)
		*counts = (struct dmg_counts_event){ .type = DMG_EVENT_COUNTS,
						     .serial = atomic_fetch_add(&state.events, 1),
						     .bug = bug };
	else
		wake_daemon(DMG_WAKEUP_COUNTS);
	return counts;
}

static long flush_fold(void *map, struct fold_key *key, struct fold *fold, void *unused)
{
	if (!READ_ONCE(fold->pages) && !READ_ONCE(fold->repeats))
		return LOOP_ON;

	struct dmg_counts_event *counts = begin_counts_event(key->bug);

	if (!counts)
		return LOOP_STOP;
	counts->process = key->process;
	counts->repeats = xchg(&fold->repeats, 0);
	counts->pages = xchg(&fold->pages, 0);
	bpf_ringbuf_submit(counts, 0);
	return LOOP_ON;
}

static long flush_rate(void *map, struct rate_key *key, struct rate *rate, void *unused)
{
	if (!READ_ONCE(rate->suppressed))
		return LOOP_ON;

	struct dmg_counts_event *counts = begin_counts_event(key->bug);

	if (!counts)
		return LOOP_STOP;
	counts->uid = key->uid;
	counts->suppressed = xchg(&rate->suppressed, 0);
	bpf_ringbuf_submit(counts, 0);
	return LOOP_ON;
}

INLINE void flush_counts(void)
{
	for_each_element(&folds, flush_fold, NULL);
	for_each_element(&rates, flush_rate, NULL);
}

#endif
