/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Child processes that make system calls and touch memory on the supervisor's behalf, one at a
 * time. They hold the mappings and take the kills, so the supervisor always lives to report.
 */
#ifndef SCENARIO_ACTOR_H
#define SCENARIO_ACTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Results besides a value or a negative errno. They lie past every errno. */
#define ACTOR_SIGBUS  (-2001)
#define ACTOR_SIGSEGV (-2002)
#define ACTOR_DEAD    (-2003)

struct actor {
	const char *role;
	pid_t pid;
	bool has_ended;
	int wait_status;
	const char *died_in; /* the step that it never returned from */
	bool holds_mapping;
	struct mailbox *mailbox;
};

/* Who the actors are. A NULL member is inherited. */
struct identity {
	pid_t pid; /* 0 for any */
	uid_t uid;
	const char *cgroup;
	const char *name;
};

struct actor *actor_spawn(const char *role, const struct identity *identity);
/* Has `parent` fork. The copy is a child of the supervisor too. */
struct actor *actor_fork(struct actor *parent, const char *role);
/* Every actor so far, oldest first; NULL past the last. */
struct actor *actor_at(unsigned int index);

long actor_syscall(struct actor *actor, const char *step, long number, const long arguments[6]);
long actor_ioctl(struct actor *actor, const char *step, int file, unsigned long command,
		 void *request);
long actor_read(struct actor *actor, uintptr_t address, uint64_t *word);
long actor_write(struct actor *actor, uintptr_t address, uint64_t word);

void actor_exit(struct actor *actor);
/* Gives somebody else time to kill the actor. */
void actor_await_end(struct actor *actor);

/* "EFAULT", "SIGBUS" and so on. */
const char *actor_result_name(long result);

#endif
