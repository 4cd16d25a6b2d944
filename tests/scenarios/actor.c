// SPDX-License-Identifier: GPL-2.0
/* An actor is stopped between steps, so one waitpid tells whether a step returned or killed it. */
#include "system.h"

#include <linux/sched.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "actor.h"

#define MAX_ACTORS		32
#define AWAIT_POLLS		10000
#define AWAIT_POLL_MICROSECONDS 2000

enum order {
	MAKE_SYSCALL,
	READ_WORD,
	WRITE_WORD,
	FORK,
	EXIT
};

struct mailbox {
	enum order order;
	long number;
	long arguments[6];
	long result;
	uint64_t word;
	volatile bool is_inside;
	uint64_t request[32];
};

static struct actor actors[MAX_ACTORS];
static unsigned int actor_count;
static struct mailbox *mailboxes;
static sigjmp_buf after_fault;

static void on_fault(int signal_number)
{
	siglongjmp(after_fault, signal_number);
}

static long touch_word(struct mailbox *mailbox)
{
	volatile uint64_t *word = (uint64_t *)mailbox->arguments[0];

	switch (sigsetjmp(after_fault, true)) {
	case 0:
		break;
	case SIGBUS:
		return ACTOR_SIGBUS;
	default:
		return ACTOR_SIGSEGV;
	}
	if (mailbox->order == READ_WORD)
		mailbox->word = *word;
	else
		*word = mailbox->word;
	return 0;
}

static long obey(struct mailbox *mailbox)
{
	const long *arguments = mailbox->arguments;
	long result;

	if (mailbox->order == EXIT)
		_exit(0);
	if (mailbox->order == READ_WORD || mailbox->order == WRITE_WORD)
		return touch_word(mailbox);
	if (mailbox->order == FORK)
		result = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
	else
		result = syscall(mailbox->number, arguments[0], arguments[1], arguments[2],
				 arguments[3], arguments[4], arguments[5]);
	return result == -1 ? -errno : result;
}

static _Noreturn void serve(struct mailbox *mailbox)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		long result;

		kill(getpid(), SIGSTOP);
		mailbox->is_inside = true;
		result = obey(mailbox);
		if (mailbox->order == FORK && !result) {
			mailbox = &mailboxes[mailbox->arguments[0]];
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			continue;
		}
		mailbox->is_inside = false;
		mailbox->result = result;
	}
}

static void assume_identity(const struct identity *identity)
{
	char path[4096];

	if (identity->cgroup) {
		snprintf(path, sizeof(path), "%s/cgroup.procs", identity->cgroup);
		write_number(path, getpid());
	}
	if (identity->name && prctl(PR_SET_NAME, identity->name))
		err(EXIT_BROKEN, "cannot set the process name");
	if (setuid(identity->uid))
		err(EXIT_BROKEN, "cannot become user %u", identity->uid);
	signal(SIGBUS, on_fault);
	signal(SIGSEGV, on_fault);
}

static void wait_for(struct actor *actor, int options)
{
	int status;
	pid_t found = waitpid(actor->pid, &status, options);

	if (found < 0)
		err(EXIT_BROKEN, "cannot wait for the %s", actor->role);
	if (found && !WIFSTOPPED(status)) {
		actor->has_ended = true;
		actor->wait_status = status;
	}
}

static struct actor *new_actor(const char *role)
{
	if (!mailboxes)
		mailboxes = mmap(NULL, MAX_ACTORS * sizeof(*mailboxes), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (mailboxes == MAP_FAILED || actor_count == MAX_ACTORS)
		errx(EXIT_BROKEN, "no room for another process");
	actors[actor_count] = (struct actor){ .role = role, .mailbox = &mailboxes[actor_count] };
	return &actors[actor_count++];
}

static pid_t fork_with_pid(pid_t pid)
{
	struct clone_args wish = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)&pid,
				   .set_tid_size = 1 };

	return (pid_t)syscall(SYS_clone3, &wish, sizeof(wish));
}

struct actor *actor_spawn(const char *role, const struct identity *identity)
{
	struct actor *actor = new_actor(role);

	actor->pid = identity->pid ? fork_with_pid(identity->pid) : fork();
	if (actor->pid < 0)
		err(EXIT_BROKEN, "cannot fork");
	if (!actor->pid) {
		assume_identity(identity);
		serve(actor->mailbox);
	}
	wait_for(actor, WUNTRACED);
	if (actor->has_ended)
		errx(EXIT_BROKEN, "the %s did not start", role);
	return actor;
}

struct actor *actor_at(unsigned int index)
{
	return index < actor_count ? &actors[index] : NULL;
}

static long perform(struct actor *actor, const char *step, enum order order)
{
	if (actor->has_ended)
		return ACTOR_DEAD;
	actor->mailbox->order = order;
	kill(actor->pid, SIGCONT);
	wait_for(actor, WUNTRACED);
	if (!actor->has_ended)
		return actor->mailbox->result;
	if (actor->mailbox->is_inside && order != EXIT)
		actor->died_in = step;
	return ACTOR_DEAD;
}

struct actor *actor_fork(struct actor *parent, const char *role)
{
	static struct mailbox unused;
	static struct actor never_born = { .has_ended = true, .mailbox = &unused };
	struct actor *copy = new_actor(role);

	parent->mailbox->arguments[0] = copy - actors;
	copy->pid = (pid_t)perform(parent, "fork", FORK);
	if (copy->pid == ACTOR_DEAD) {
		actor_count--;
		return &never_born;
	}
	if (copy->pid < 0)
		errx(EXIT_BROKEN, "cannot fork: %s", actor_result_name(copy->pid));
	wait_for(copy, WUNTRACED);
	return copy;
}

long actor_syscall(struct actor *actor, const char *step, long number, const long arguments[6])
{
	actor->mailbox->number = number;
	memcpy(actor->mailbox->arguments, arguments, sizeof(actor->mailbox->arguments));
	return perform(actor, step, MAKE_SYSCALL);
}

long actor_ioctl(struct actor *actor, const char *step, int file, unsigned long command,
		 void *request)
{
	void *shared = actor->mailbox->request;
	long result;

	memcpy(shared, request, _IOC_SIZE(command));
	result = actor_syscall(actor, step, SYS_ioctl,
			       (long[6]){ file, (long)command, (long)shared });
	memcpy(request, shared, _IOC_SIZE(command));
	return result;
}

long actor_read(struct actor *actor, uintptr_t address, uint64_t *word)
{
	long result;

	actor->mailbox->arguments[0] = (long)address;
	result = perform(actor, "read", READ_WORD);
	*word = result ? 0 : actor->mailbox->word;
	return result;
}

long actor_write(struct actor *actor, uintptr_t address, uint64_t word)
{
	actor->mailbox->arguments[0] = (long)address;
	actor->mailbox->word = word;
	return perform(actor, "write", WRITE_WORD);
}

void actor_exit(struct actor *actor)
{
	perform(actor, "exit", EXIT);
}

void actor_await_end(struct actor *actor)
{
	for (int poll = 0; poll < AWAIT_POLLS && !actor->has_ended; poll++) {
		usleep(AWAIT_POLL_MICROSECONDS);
		wait_for(actor, WNOHANG);
	}
}

const char *actor_result_name(long result)
{
	switch (result) {
	case ACTOR_SIGBUS:
		return "SIGBUS";
	case ACTOR_SIGSEGV:
		return "SIGSEGV";
	case ACTOR_DEAD:
		return "killed";
	default:
		return result < 0 ? strerrorname_np((int)-result) : "ok";
	}
}
