/* SPDX-License-Identifier: GPL-2.0 */
/* Where records go: the "outputs" of the policy. */
#ifndef DMG_ALERT_OUTPUT_SETTINGS_H
#define DMG_ALERT_OUTPUT_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/names.h"

#define DEFAULT_ALERTS "/var/log/dmguard/alerts.jsonl"
#define LOG_PATH_TEXT  512

struct output_settings {
	char log_path[LOG_PATH_TEXT];
	uint64_t log_max_bytes;
	uint64_t log_keep;
	bool journald;
	bool kmsg;
	enum severity kmsg_severity;
	uint64_t heartbeat_seconds; /* 0: none */
};

#endif
