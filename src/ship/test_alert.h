/* SPDX-License-Identifier: GPL-2.0 */
/* Sends one marked alert to a sink, and touches no cursor. */
#ifndef DMG_SHIP_TEST_ALERT_H
#define DMG_SHIP_TEST_ALERT_H

#include "ship/config.h"

/* After a success, the error holds the sink's response. */
int test_alert_send(const struct sink_config *sink, json_object *alert, struct error *error);

#endif
