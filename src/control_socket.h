/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's socket. It reads nothing: whoever connects is sent the status. */
#ifndef DMG_CONTROL_SOCKET_H
#define DMG_CONTROL_SOCKET_H

#define RUN_DIRECTORY  "/run/dmguard"
#define DEFAULT_ALERTS "/var/log/dmguard/alerts.jsonl"

/* Each returns a descriptor or a negative errno. The lock is -EWOULDBLOCK while a daemon runs. */
int control_lock(void);
int control_listen(void);
int control_connect(void);

void control_remove(void);

/* Makes the missing directories above a file. */
int make_parents(const char *path);

#endif
