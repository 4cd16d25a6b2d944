/* SPDX-License-Identifier: GPL-2.0 */
/* What only a webhook has in the configuration: headers, and a body or a ready form. */
#ifndef DMG_SHIP_WEBHOOK_CONFIG_H
#define DMG_SHIP_WEBHOOK_CONFIG_H

#include "ship/sink_config.h"

#define WEBHOOK_KEYS	 "headers body form"
#define MAX_HEADERS	 16
#define HEADER_MAX_BYTES 1024

/* A form becomes a "body" of the object, which so owns it. */
int webhook_config_read(json_object *object, struct sink_config *sink, struct error *error);

#endif
