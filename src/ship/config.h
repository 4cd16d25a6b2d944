/* SPDX-License-Identifier: GPL-2.0 */
/* The shipper's configuration: which log goes to which sinks. */
#ifndef DMG_SHIP_CONFIG_H
#define DMG_SHIP_CONFIG_H

#include "base/error.h"
#include "base/json.h"
#include "ship/endpoint.h"

#define CONFIG_VERSION 1
#define MAX_SINKS      8
/* A record at its last step of shortening always fits into this. */
#define SHORTEST_MESSAGE_BYTES 1024

enum format {
	FORMAT_ECS,
	FORMAT_OCSF,
	FORMAT_COUNT,
};

enum form {
	FORM_NONE = -1,
	FORM_SLACK,
	FORM_PAGERDUTY,
	FORM_COUNT,
};

enum framing {
	FRAMING_OCTET_COUNT,
	FRAMING_NEWLINE,
	FRAMING_COUNT,
};

/* The strings point into the configuration's JSON. One that was not given is NULL. */
struct sink_config {
	const char *name;
	enum sink_type type;
	struct endpoint endpoint;
	enum format format;
	bool only_alerts;
	int min_severity; /* an enum severity */
	int timeout_seconds;
	int max_bytes;
	int batch_records;

	const char *ca_file;
	const char *certificate_file;
	const char *key_file;
	bool verify_certificate;

	const char *username;
	const char *secret_key; /* the JSON key that named secret_file, for errors */
	const char *secret_file;
	const char *index;

	enum form form;
	json_object *headers;
	json_object *body;

	enum framing framing;
	int facility;
	int resend_seconds;
};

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
