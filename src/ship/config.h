/* SPDX-License-Identifier: GPL-2.0 */
/* The shipper's configuration: which log goes to which sinks. */
#ifndef DMG_SHIP_CONFIG_H
#define DMG_SHIP_CONFIG_H

#include "base/error.h"
#include "base/json.h"
#include "ship/sink_config.h"

#define CONFIG_VERSION 1
#define MAX_SINKS      8

struct config {
	json_object *root;
	const char *log;
	const char *state_folder;
	int heartbeat_seconds;
	int silence_seconds;
	size_t sink_count;
	struct sink_config sinks[MAX_SINKS];
};

extern const char *const sink_type_names[SINK_TYPE_COUNT];
extern const char *const format_names[FORMAT_COUNT];

/* The caller frees it, even after a failure. */
int config_load(const char *path, struct config *config, struct error *error);
void config_free(struct config *config);

/* Checks that the secrets and certificates can be read now. */
int config_try_files(const struct config *config, struct error *error);
int config_try_files_of(const struct sink_config *sink, struct error *error);

#endif
