/* SPDX-License-Identifier: GPL-2.0 */
/* What the command line of `dmguard audit` asks for. */
#ifndef DMG_AUDIT_OPTIONS_H
#define DMG_AUDIT_OPTIONS_H

#include "base/names.h"
#include "daemon/daemon.h"
#include "inspect/source_lines.h"

struct audit_options {
	bool as_json;
	bool heap;
	bool watches; /* for a time, or for a command */
	uint64_t watch_ns;
	char **command;
	uint64_t settle_ns;
	enum severity fail_on;
	bool fails_on_habits; /* of correct drivers: only if `low` was asked for */
	struct debug_paths debug_paths;
	struct daemon_options daemon;
	const char *own_monitor_option; /* a given option that a running daemon would ignore */
};

#endif
