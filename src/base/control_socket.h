/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's sockets. They read nothing: to connect is to ask. */
#ifndef DMG_BASE_CONTROL_SOCKET_H
#define DMG_BASE_CONTROL_SOCKET_H

#define RUN_DIRECTORY  "/run/dmguard"
#define DEFAULT_ALERTS "/var/log/dmguard/alerts.jsonl"

enum control_request {
	CONTROL_STATUS,
	CONTROL_SELFTEST, /* the hooks are tested first */
	CONTROL_TRACE,	  /* events, in place of the status */
	CONTROL_RELOAD,	  /* the answer is the record of what became of the policy */
	CONTROL_DETACH,	  /* no answer: the lock is free once the daemon has detached */
	CONTROL_REQUEST_COUNT,
};

/* Each returns a descriptor or a negative errno. The lock is -EWOULDBLOCK while a daemon runs. */
int control_lock(void);
int control_listen(enum control_request request);
int control_connect(enum control_request request);

/* What to tell the user when connecting has failed. */
const char *control_failure(int err);

void control_remove(void);

/* For whoever made RUN_DIRECTORY and holds its lock. */
void control_remove_directory(void);

/* Takes the file's lock, and gives a holder that was just killed the time to end. */
int lock_patiently(int file);

/* Makes the missing directories above a file. */
int make_parents(const char *path);

#endif
