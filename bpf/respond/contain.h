/* SPDX-License-Identifier: GPL-2.0 */
/* Sentences on the holders of dangling mappings, and bars on users who filled the quarantine. */
#ifndef DMG_RESPOND_CONTAIN_H
#define DMG_RESPOND_CONTAIN_H

#include "lib/globals.h"
#include "lib/task.h"

#define INIT_PID 1

/*
 * A CPU mapping belongs to an address space, so that is the key; a device mapping's key is the
 * process word of whoever asked for it. Neither can come to mean another process.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2048);
	__type(key, u64);
	__type(value, struct dmg_sentence);
} condemned SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, struct dmg_bar);
	__type(value, u32);
} barred SEC(".maps");

INLINE bool enforcing(void)
{
	return settings.mode != DMG_MODE_AUDIT;
}

INLINE bool anyone_denied(void)
{
	return enforcing() && READ_ONCE(state.denials) && READ_ONCE(state.live);
}

INLINE bool process_is_protected(u64 process)
{
	return DMG_PROCESS_PID(process) == INIT_PID || process == state.daemon;
}

INLINE u64 key_cookie(u64 key)
{
	return (s64)key < 0 ? mm_cookie(key) : 0;
}

INLINE struct dmg_sentence *sentence_on(u64 key)
{
	struct dmg_sentence *sentence = bpf_map_lookup_elem(&condemned, &key);

	return sentence && sentence->cookie == key_cookie(key) ? sentence : NULL;
}

/* Finds the sentence that applies to a task, and its key. */
INLINE struct dmg_sentence *task_sentence(struct task_struct *task, u64 *key)
{
	u64 process = process_word(task);

	*key = task_own_mm(task);
	if (!*key || process_is_protected(process))
		return NULL;

	struct dmg_sentence *sentence = sentence_on(*key);

	if (sentence)
		return sentence;
	*key = process;
	return sentence_on(process);
}

INLINE void lift_sentence(u64 key)
{
	if (!bpf_map_delete_elem(&condemned, &key))
		ordered_add(&state.denials, -1);
}

INLINE bool pass_sentence(u64 key, u32 device, bool kill)
{
	struct dmg_sentence sentence = { .cookie = key_cookie(key),
					 .device = device,
					 .kill = kill };

	if (!sentence_on(key))
		lift_sentence(key);
	ordered_add(&state.denials, 1);

	int error = insert_element(&condemned, &key, &sentence);

	if (error) {
		ordered_add(&state.denials, -1);
		return error == -EEXIST;
	}
	count(DMG_COUNT_CONDEMNED, 1);
	ring_bell(DMG_BELL_CONDEMNED);
	return true;
}

INLINE bool kill_is_within_limit(void)
{
	u64 now = bpf_ktime_get_boot_ns();
	u64 started = READ_ONCE(state.kill_window_start);

	if ((!started || now - started >= 60 * NS_PER_SECOND) &&
	    replace(&state.kill_window_start, started, now))
		exchange(&state.kills_in_window, 0);

	u64 kills = ordered_add(&state.kills_in_window, 1);

	if (kills < policy()->kills_per_minute)
		return true;
	count(DMG_COUNT_KILLS_WITHHELD, 1);
	if (kills == policy()->kills_per_minute)
		ring_bell(DMG_BELL_KILL_LIMIT);
	return false;
}

/* Kills the holder if it is running here, and leaves any other to the daemon and the LSM hooks. */
VERIFIED_ALONE int condemn(u64 key, u32 device)
{
	struct dmg_sentence *sentence = sentence_on(key);
	struct task_struct *task = current_task();
	bool kill = sentence ? sentence->kill : kill_is_within_limit();
	bool noted = sentence || pass_sentence(key, device, kill);

	if (!kill)
		return DMG_SPARED_KILL_LIMIT;
	if ((key == task_own_mm(task) || key == process_word(task)) && !bpf_send_signal(SIGKILL))
		return DMG_SPARED_NOBODY;
	return noted ? DMG_SPARED_NOBODY : DMG_SPARED_TABLE_FULL;
}

/* A child inherits the dangling mapping, and with it the sentence. */
VERIFIED_ALONE int inherit_sentence(u64 parent, u64 child)
{
	struct dmg_sentence *sentence = sentence_on(parent);

	if (sentence)
		pass_sentence(child, sentence->device, sentence->kill);
	else /* The end of an earlier address space at this address may have been missed. */
		lift_sentence(child);
	return 0;
}

INLINE void bar_user(u32 uid, u32 device)
{
	struct dmg_bar bar = { .uid = uid, .device = device };
	u32 present = true;

	if (!insert_element(&barred, &bar, &present)) {
		ordered_add(&state.denials, 1);
		ring_bell(DMG_BELL_QUARANTINE);
	}
}

INLINE bool user_is_barred(u32 uid, u32 device)
{
	struct dmg_bar bar = { .uid = uid, .device = device };

	return device && bpf_map_lookup_elem(&barred, &bar);
}

INLINE bool request_is_barred(const struct dmg_mapping *request)
{
	return anyone_denied() && user_is_barred(request->uid, request->device) &&
	       !process_is_protected(process_word(current_task()));
}

/* A condemned task that comes to any file is killed there, whether or not the daemon runs. */
VERIFIED_ALONE int current_is_denied(u64 file)
{
	struct task_struct *task = current_task();
	u32 device = file_device((struct file *)file);
	u64 key;
	struct dmg_sentence *sentence = task_sentence(task, &key);

	if (sentence && sentence->kill)
		bpf_send_signal(SIGKILL);
	if (!device || !task_own_mm(task) || process_is_protected(process_word(task)))
		return false;
	/* Where the device of the mapping is not known, every character device is denied. */
	if (sentence &&
	    (sentence->device ? sentence->device == device : !(device & DEVICE_IS_INODE)))
		return true;
	return user_is_barred(task_uid(task), device);
}

#endif
