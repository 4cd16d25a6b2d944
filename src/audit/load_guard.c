// SPDX-License-Identifier: GPL-2.0
/*
 * seccomp tells of a load before it begins, and ptrace then holds the loader at the end of that one
 * call. A SIGSTOP would be simpler, but sudo and shells stop too when their child does.
 */
#include "audit/load_guard.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "audit/alert_source.h"
#include "base/util.h"

#ifdef __aarch64__
#define NATIVE_CALLS AUDIT_ARCH_AARCH64
#else
#define NATIVE_CALLS AUDIT_ARCH_X86_64
#endif

#define SYSCALL_STOP (SIGTRAP | 0x80)

static int filter_module_calls(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_CALLS, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_finit_module, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_init_module, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_delete_module, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
	};

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			    SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
			    &(struct sock_fprog){ ARRAY_SIZE(code), code });
}

/* The monitor answers once it has attached the profiles and written the alerts that waited. */
static void await_monitor(void)
{
	json_object_put(alert_source_status());
}

static void take_call(int listener)
{
	struct seccomp_notif call = {};

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
		return;
	/* An alert needs the module's build id, which goes with the module. */
	if (call.data.nr == SYS_delete_module)
		await_monitor();
	/* The interrupt restarts the call. The second time, it is traced already and goes ahead. */
	else if (!ptrace(PTRACE_SEIZE, call.pid, NULL, (long)PTRACE_O_TRACESYSGOOD) &&
		 !ptrace(PTRACE_INTERRUPT, call.pid, NULL, NULL))
		return;
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call.id,
					    .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

static void take_stop(pid_t loader, int status)
{
	struct __ptrace_syscall_info call = {};
	bool is_event = status >> 16 == PTRACE_EVENT_STOP;
	long stop = WSTOPSIG(status);

	if (stop == SYSCALL_STOP)
		ptrace(PTRACE_GET_SYSCALL_INFO, loader, sizeof(call), &call);
	if (call.op == PTRACE_SYSCALL_INFO_EXIT)
		await_monitor();
	/* A loader that job control has stopped comes here again when it goes on. */
	if (call.op == PTRACE_SYSCALL_INFO_EXIT || (is_event && stop != SIGTRAP))
		ptrace(PTRACE_DETACH, loader, NULL, NULL);
	else
		ptrace(PTRACE_SYSCALL, loader, NULL, is_event || stop == SYSCALL_STOP ? 0 : stop);
}

/* It keeps no descriptor of the command's, since a pipeline waits for those to close. */
static _Noreturn void guard(int listener)
{
	struct signalfd_siginfo caught;
	sigset_t all;
	int status;

	setsid();
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	if (chdir("/") || dup2(listener, STDIN_FILENO) < 0)
		_exit(EXIT_FAILURE);
	closefrom(STDIN_FILENO + 1);

	struct pollfd sources[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				    { .fd = signalfd(-1, &all, SFD_NONBLOCK), .events = POLLIN } };

	while (!(sources[0].revents & POLLHUP)) {
		if (poll(sources, ARRAY_SIZE(sources), -1) <= 0)
			continue;
		while (read(sources[1].fd, &caught, sizeof(caught)) > 0)
			continue;
		if (sources[0].revents & POLLIN)
			take_call(STDIN_FILENO);
		for (pid_t loader; (loader = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
			if (WIFSTOPPED(status))
				take_stop(loader, status);
	}
	_exit(EXIT_SUCCESS);
}

/* A message with one descriptor. */
struct parcel {
	char byte;
	struct iovec data;
	struct msghdr message;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *prepare_parcel(struct parcel *parcel)
{
	*parcel = (struct parcel){
		.data = { &parcel->byte, sizeof(parcel->byte) },
		.message = { .msg_iov = &parcel->data,
			     .msg_iovlen = 1,
			     .msg_control = parcel->control,
			     .msg_controllen = sizeof(parcel->control) },
	};
	return (struct cmsghdr *)parcel->control;
}

/* The guard is no child of the command, which might wait for all of those. */
static _Noreturn void fork_guard(int channel)
{
	struct parcel parcel;
	struct cmsghdr *rights = prepare_parcel(&parcel);
	pid_t child = fork();
	int listener;

	if (child || recvmsg(channel, &parcel.message, 0) <= 0)
		_exit(child < 0);
	memcpy(&listener, CMSG_DATA(rights), sizeof(listener));
	guard(listener);
}

/* The guard starts first, since the filter must have no user but the command. */
void load_guard_start(void)
{
	int channel[2];
	int status = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel))
		return;

	pid_t child = fork();

	if (!child) {
		close(channel[0]);
		fork_guard(channel[1]);
	}
	close(channel[1]);

	auto_close int listener =
		child > 0 && waitpid(child, &status, 0) > 0 && !status ? filter_module_calls() : -1;
	struct parcel parcel;
	struct cmsghdr *rights = prepare_parcel(&parcel);

	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(listener)),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &listener, sizeof(listener));
	if (listener >= 0)
		sendmsg(channel[0], &parcel.message, MSG_NOSIGNAL);
	close(channel[0]);
}
