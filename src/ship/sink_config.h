/* SPDX-License-Identifier: GPL-2.0 */
/* The settings of one sink. */
#ifndef DMG_SHIP_SINK_CONFIG_H
#define DMG_SHIP_SINK_CONFIG_H

#include "base/json.h"
#include "ship/endpoint.h"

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

#endif
