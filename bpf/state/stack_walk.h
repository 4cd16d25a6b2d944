/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Recognizes a stack that is already stored, for a fifth of what the kernel's unwinder costs.
 *
 * At a given call site a function's frame always has the same size, so one return address tells how
 * far away the next one is. That distance is a step, and steps are learnt from stacks that the
 * unwinder produced. A walk follows the steps and hashes every return address, and matches only a
 * stored stack with exactly those addresses.
 */
#ifndef DMG_STATE_STACK_WALK_H
#define DMG_STATE_STACK_WALK_H

#include "lib/arch.h"
#include "state/stacks.h"

#define STEP_SLOTS     2048
#define SHORTCUT_SLOTS 2048
#define LEARN_ONE_IN   32
#define SCANNED_WORDS  1024

/* A step: | return address: 48 | words to the next one: 16 | */
#define STEP_SHIFT    16
#define LAST_STEP     0xffff
#define OFF_THE_STACK 0xfffe /* the end of an interrupt's stack */

/* An interrupt's stack has this many words above its outermost return address, at most. */
#define WORDS_AT_THE_TOP 4
#define AMBIGUOUS	 0xffff

static u64 steps[STEP_SLOTS];
static u32 shortcuts[SHORTCUT_SLOTS];

/* How many frames of a map's stack are not the monitor's own. */
static u32 walked_frames;

/* KMSAN would report the scan for reading uninitialized words of the stack. */
INLINE bool stacks_are_walked(void)
{
	return ARCH_UNWINDS_SLOWLY && settings.kernel_has_btf &&
	       !bpf_core_field_exists(struct task_struct, kmsan_ctx);
}

/* An address has two buckets, so that two addresses that collide do not evict each other. */
INLINE u64 *step_bucket(u64 address, u64 which)
{
	return &steps[index_below(mix(0, address) >> 40 ^ which, STEP_SLOTS)];
}

INLINE bool is_step_of(u64 step, u64 address)
{
	return !((step ^ address << STEP_SHIFT) >> STEP_SHIFT);
}

INLINE u32 *shortcut_for(u64 walk)
{
	return &shortcuts[index_below(walk, SHORTCUT_SLOTS)];
}

INLINE u64 *pick_step_bucket(u64 address)
{
	u64 first = READ_ONCE(*step_bucket(address, 0));
	u64 second = READ_ONCE(*step_bucket(address, 1));

	if (is_step_of(first, address) || is_step_of(second, address))
		return step_bucket(address, !is_step_of(first, address));
	return step_bucket(address, first && (!second || bpf_get_prandom_u32() & 1));
}

/* The address of the task's pt_regs. Its outermost return address lies just below them. */
INLINE u64 saved_registers(void)
{
	return address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

/* A trampoline keeps the arguments, the result and a frame pointer below its return address. */
INLINE u64 first_return_slot(void *ctx)
{
	return address_of(ctx) + (bpf_get_func_arg_cnt(ctx) + 2) * sizeof(u64);
}

/* The id of the stack whose innermost return address is in the slot, or 0. */
GLOBAL_FUNC u32 recognize_stack(u64 slot)
{
	u32 frames = READ_ONCE(walked_frames);
	u64 outermost = saved_registers() - sizeof(u64);
	u64 walk = 0;

#pragma nounroll
	for (u32 i = 0; i < DMG_MAP_FRAMES; i++) {
		u64 address = read_kernel_u64(slot);
		u64 step = READ_ONCE(*step_bucket(address, 0));

		walk = mix(walk, address);
		if (i + 1 >= frames || slot == outermost)
			break;
		if (!is_step_of(step, address))
			step = READ_ONCE(*step_bucket(address, 1));
		if (!is_step_of(step, address))
			return 0;
		/* A policy rule may name a function in the stack that was interrupted. */
		if ((u16)step == OFF_THE_STACK && policy()->conditions & DMG_IF_CODE)
			return 0;
		if ((u16)step >= OFF_THE_STACK)
			break;
		slot += (u16)step * sizeof(u64);
	}

	u32 id = READ_ONCE(*shortcut_for(walk));
	struct stack *stack = bpf_map_lookup_elem(&stacks, &id);

	return stack && READ_ONCE(stack->walk) == walk ? id : 0;
}

struct stack_sample {
	struct stack stack;
	u16 places[DMG_FREE_FRAMES]; /* of each frame, in words from the slot, plus one */
	u64 slot;
	u32 words;	/* readable words from the slot up */
	u32 task_words; /* the same, up to the task's saved registers */
};

GLOBAL_FUNC int scan_word(struct stack_sample *sample, u32 iter)
{
	u64 word;

	if (!sample || iter == sample->task_words ||
	    bpf_probe_read_kernel(&word, sizeof(word), (u64 *)sample->slot + iter))
		return LOOP_STOP;
	sample->words = iter + 1;
	for (u32 i = 0; word >> 32 == ~0U && i < DMG_MAP_FRAMES; i++)
		if (sample->stack.frames[i] == word)
			sample->places[i] = sample->places[i] ? AMBIGUOUS : iter + 1;
	return LOOP_ON;
}

static long scan_callback(u32 iter, struct stack_sample *sample)
{
	return stop_if(scan_word(sample, iter));
}

/*
 * Returns the step from this frame to the next, or 0. Earlier calls leave old return addresses on
 * the stack, so only an address that occurs once has a certain position.
 */
GLOBAL_FUNC u32 learn_step(struct stack_sample *sample, u32 frame)
{
	if (!sample)
		return 0;

	u64 address = sample->stack.frames[index_below(frame, DMG_FREE_FRAMES)];
	u32 place = sample->places[index_below(frame, DMG_FREE_FRAMES)];
	u32 next = sample->places[index_below(frame + 1, DMG_FREE_FRAMES)];
	u64 *known = pick_step_bucket(address);
	u64 step = next - place;

	if (!place || place == AMBIGUOUS || next == AMBIGUOUS)
		return 0;
	if (!next && sample->words < min_u64(sample->task_words, SCANNED_WORDS) &&
	    place + WORDS_AT_THE_TOP > sample->words)
		step = OFF_THE_STACK;
	else if (next <= place)
		return 0;
	/*
	 * The system call entry lies at a random offset, but is always the same frame: stop here.
	 */
	if (next == sample->task_words && is_step_of(*known, address) && (u16)*known != step)
		step = LAST_STEP;
	WRITE_ONCE(*known, address << STEP_SHIFT | step);
	return step;
}

/* Returns the hash of a walk over the sample, or 0. Frames beyond an interrupt are cut off. */
GLOBAL_FUNC u64 learn_steps(struct stack_sample *sample)
{
	u32 first = 0;
	u64 walk = 0;

	if (!sample)
		return 0;
	while (sample->places[first] != 1)
		if (++first == DMG_MAP_FRAMES / 2)
			return 0;
	if (READ_ONCE(walked_frames) != DMG_MAP_FRAMES - first)
		WRITE_ONCE(walked_frames, DMG_MAP_FRAMES - first);

#pragma nounroll
	for (u32 i = first; i < DMG_MAP_FRAMES; i++) {
		walk = mix(walk, sample->stack.frames[i]);
		if (i + 1 == DMG_MAP_FRAMES || sample->places[i] == sample->task_words)
			break;

		u32 step = learn_step(sample, i);

		if (!step)
			return 0;
		if (step < OFF_THE_STACK)
			continue;
		for (u32 cut = i + 1; step == OFF_THE_STACK && cut < DMG_MAP_FRAMES; cut++)
			sample->stack.frames[cut] = 0;
		break;
	}
	return walk;
}

/* Teaches recognize_stack() the running stack, which the unwinder has just stored under the id. */
GLOBAL_FUNC int learn_stack(u32 id, u64 slot)
{
	struct stack *stored = bpf_map_lookup_elem(&stacks, &id);

	if (!stored)
		return 0;

	struct stack_sample sample = {
		.stack = *stored,
		.slot = slot,
		.task_words = min_u64((saved_registers() - slot) / sizeof(u64), SCANNED_WORDS + 1),
	};

	bpf_loop(SCANNED_WORDS, scan_callback, &sample, 0);

	u64 walk = learn_steps(&sample);

	id = walk ? store_stack(&sample.stack) : 0;
	stored = bpf_map_lookup_elem(&stacks, &id);
	if (stored) {
		WRITE_ONCE(stored->walk, walk);
		WRITE_ONCE(*shortcut_for(walk), id);
	}
	return 0;
}

#endif
