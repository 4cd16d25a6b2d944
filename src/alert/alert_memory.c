// SPDX-License-Identifier: GPL-2.0
#include "alert/alert_memory.h"

void alert_memory_add(struct alert_memory *memory, struct past_alert alert)
{
	memory->alerts[memory->added % ALERT_MEMORY_SIZE] = alert;
	__atomic_add_fetch(&memory->added, 1, __ATOMIC_RELEASE);
}

static const struct past_alert *by_age(const struct alert_memory *memory, size_t age)
{
	if (age >= memory->added || age >= ALERT_MEMORY_SIZE)
		return NULL;
	return &memory->alerts[(memory->added - 1 - age) % ALERT_MEMORY_SIZE];
}

const struct past_alert *alert_memory_by_bug(const struct alert_memory *memory, uint64_t bug,
					     uint64_t process)
{
	const struct past_alert *latest = NULL;
	const struct past_alert *alert;

	for (size_t age = 0; (alert = by_age(memory, age)); age++) {
		if (alert->bug != bug)
			continue;
		if (alert->process == process)
			return alert;
		latest = latest ?: alert;
	}
	return latest;
}

const struct past_alert *alert_memory_by_signature(const struct alert_memory *memory,
						   uint64_t signature, uint64_t process)
{
	const struct past_alert *alert;

	for (size_t age = 0; (alert = by_age(memory, age)); age++)
		if (alert->signature == signature && alert->process == process)
			return alert;
	return NULL;
}
